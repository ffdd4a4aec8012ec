/* The step for a channel shuffle: Reshape to groups, Transpose them with their members, Reshape. */
#include "cpu/fuse/channels_last.h"
#include "cpu/step.h"
#include "cpu/steps/image.h"

/* The floats that are gathered at a time. */
#define RUN_FLOATS 4096

typedef struct shuffle_state {
    tn_image_recipe image;
    size_t groups;
} shuffle_state;

typedef struct job {
    const tn_image_kernels *kernels;
    tn_image image;
    size_t groups, run_pixels, tasks;
    tn_thread_buffers buffers;
    float *output;
} job;

static tn_status infer_shuffle(tn_call *c)
{
    tn_tensor shape;
    TN_TRY(tn_infer_image(c, &shape));
    tn_set_shape_last(c->out[0], &shape);
    return TN_OK;
}

static void shuffle_part(void *context, size_t task, int thread)
{
    const job *j = context;
    size_t channels = j->image.channels;
    float *gathered = tn_buffer_of(j->buffers, thread);
    tn_span pixels = tn_share(j->image.height, j->tasks, task);
    for (size_t pixel = pixels.first; pixel < pixels.end; pixel += j->run_pixels) {
        tn_patch run = {.y = (ptrdiff_t)pixel,
                        .rows = TN_MIN(pixels.end - pixel, j->run_pixels),
                        .columns = 1,
                        .step = 1,
                        .channels = channels};
        j->kernels->gather(&j->image, &run, gathered, channels);
        j->kernels->shuffle(run.rows, j->groups, channels / j->groups, gathered,
                            j->output + pixel * channels);
    }
}

static tn_status run_shuffle(tn_call *c)
{
    const shuffle_state *state = c->node->state;
    tn_workspace space = tn_workspace_of(c, state->image.isa);
    tn_image_part parts[TN_MAX_IMAGE_PARTS];
    job j = {tn_image_kernels_for(space.isa), tn_image_as_sequence(tn_image_of(c, parts)),
             state->groups, .output = c->out[0]->data};
    j.run_pixels = tn_ceil_div(RUN_FLOATS, j.image.channels);
    j.tasks = tn_task_count(&space, 2 * TN_MOVE_WORK * (double)tn_count(c->out[0]));
    if (!tn_take_buffers(&space, j.run_pixels * j.image.channels, &j.buffers))
        return c->err->status;
    tn_parallel(c->pool, j.tasks, shuffle_part, &j);
    return TN_OK;
}

static const tn_op shuffle_op = {
    .name = "ChannelShuffle", .infer = infer_shuffle, .run = run_shuffle};

static bool swaps_groups_and_members(const tn_node *transpose)
{
    int64_t perm[TN_MAX_RANK], rank = transpose->outputs[0]->tensor.rank;
    tn_read_perm(transpose, perm);
    for (int i = 0; i < rank; i++)
        if (perm[i] != (i == 1 || i == 2 ? 3 - i : i))
            return false;
    return rank > 3;
}

bool tn_make_shuffle_step(tn_builder *b, tn_node *node)
{
    const tn_node *transpose =
        tn_is(node, "Reshape") ? tn_made_by(node->inputs[0], "Transpose") : NULL;
    tn_value *x = transpose ? tn_reshaped_from(transpose->inputs[0]) : NULL;
    tn_value *last = tn_moved_from_last(x), *result;
    if (!tn_is_image(last) || !swaps_groups_and_members(transpose) ||
        !tn_shape_same(&x->tensor, &node->outputs[0]->tensor))
        return false;
    const tn_dim *grouped = transpose->inputs[0]->tensor.dims;
    tn_dim channels = tn_row_length(last);
    if (!tn_dim_same(grouped[0], x->tensor.dims[0]) || grouped[1] <= 0 ||
        channels % grouped[1] != 0 || channels / grouped[1] != grouped[2])
        return false;

    shuffle_state state = {{.rank = last->tensor.rank}, (size_t)grouped[1]};
    tn_image_parts parts = tn_find_image_parts(last, (size_t)channels);
    tn_emit_image_step(b, &shuffle_op, tn_keep_state(b, &state, sizeof state), TN_NO_INPUTS, &parts,
                       TN_NO_ATTRS, &result, 1);
    tn_substitute_last(b, node->outputs[0], result);
    return true;
}
