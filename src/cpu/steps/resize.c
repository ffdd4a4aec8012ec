/* A vector kernel for the linear Resize of float32 along one axis or two neighbouring ones. */
#include "cpu/fuse/images.h"
#include "cpu/step.h"
#include "cpu/steps/image.h"
#include "kernels/bilinear.h"
#include "ops/network/resample.h"

typedef struct job {
    const tn_bilinear_kernels *kernels;
    tn_bilinear bilinear;
    size_t tasks;
    tn_thread_buffers buffers;
} job;

static bool changes(const tn_resize_axis *a)
{
    return a->scale != 1 || a->input != a->output;
}

/* Finds the first of two neighbouring axes that hold all those that change. */
static bool find_rows(const tn_resizing *r, int rank, int *rows)
{
    int columns = rank - 1;
    while (columns > 1 && !changes(&r->axes[columns]))
        columns--;
    *rows = columns - 1;
    for (int axis = 0; axis < *rows; axis++)
        if (changes(&r->axes[axis]))
            return false;
    return r->axes[*rows].input <= UINT32_MAX && r->axes[*rows + 1].input <= UINT32_MAX;
}

static const tn_blend *list_blends(tn_call *c, const tn_resizing *r, const tn_resize_axis *a)
{
    tn_blend *blends = tn_scratch(c, (size_t)a->output, sizeof *blends);
    for (size_t i = 0; blends && i < (size_t)a->output; i++) {
        tn_filter_tap taps[2] = {{i, 0.5}, {i, 0.5}};
        if (changes(a))
            tn_find_filter_taps(r, a, i, 2, taps);
        blends[i] = (tn_blend){{(uint32_t)taps[0].source, (uint32_t)taps[1].source},
                               {(float)taps[0].weight, (float)taps[1].weight}};
    }
    return blends;
}

static void resize_part(void *context, size_t task, int thread)
{
    const job *j = context;
    tn_span rows = tn_share(j->bilinear.planes * j->bilinear.height, j->tasks, task);
    j->kernels->resize(&j->bilinear, rows, tn_buffer_of(j->buffers, thread));
}

static tn_status run_resize(tn_call *c)
{
    const tn_tensor *x = c->in[0], *y = c->out[0];
    tn_resizing r;
    int rows;
    TN_TRY(tn_read_resizing(c, &r));
    if (r.mode != TN_RESIZE_LINEAR || r.antialias || r.coordinates == TN_CROP_AND_RESIZE ||
        !find_rows(&r, x->rank, &rows))
        return tn_run_plain_kernel(c);

    const tn_isa *isa = tn_swapped_kernels(c);
    job j = {tn_bilinear_kernels_for(*isa),
             .bilinear = {.planes = tn_count_between(x, 0, rows),
                          .input_height = (size_t)x->dims[rows],
                          .input_width = (size_t)x->dims[rows + 1],
                          .height = (size_t)y->dims[rows],
                          .width = (size_t)y->dims[rows + 1],
                          .channels = tn_count_between(x, rows + 2, x->rank),
                          .input = x->data,
                          .output = y->data}};
    j.bilinear.rows = list_blends(c, &r, &r.axes[rows]);
    j.bilinear.columns = list_blends(c, &r, &r.axes[rows + 1]);
    tn_workspace space = tn_workspace_of(c, *isa);
    if (!j.bilinear.rows || !j.bilinear.columns ||
        !tn_take_buffers(&space, 2 * j.bilinear.width * j.bilinear.channels, &j.buffers))
        return c->err->status;
    j.tasks = tn_task_count(&space, TN_MOVE_WORK * (double)tn_count(y));
    tn_parallel(c->pool, j.tasks, resize_part, &j);
    return TN_OK;
}

static void tune_resize(tn_builder *b, tn_node *node)
{
    tn_isa isa = tn_choose_isa();
    if (tn_is(node, "Resize") && tn_is_float32(node->inputs[0], 2) &&
        tn_attr_is(node, "mode", "linear"))
        tn_swap_kernel(b, node, run_resize, 0, tn_keep_state(b, &isa, sizeof isa));
}

tn_status tn_tune_resizes(tn_graph *graph, tn_error *err)
{
    return tn_fuse_each(graph, tune_resize, err);
}
