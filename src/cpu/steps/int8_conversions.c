/* Element-wise work on codes. */
#include "cpu/steps/int8_conversions.h"

#include <math.h>

#include "cpu/fuse/int8_operand.h"
#include "cpu/step.h"

#define TASK_ELEMENTS ((size_t)32 << 10)

typedef struct work {
    const tn_int8_kernels *kernels;
    const void *x, *other;
    void *y;
    size_t count;
    tn_coding codings[3];
    tn_activation clip;
    float *ranges; /* two for each task */
} work;

static size_t length_of(const work *w, size_t task)
{
    return TN_MIN(w->count - task * TASK_ELEMENTS, TASK_ELEMENTS);
}

static void quantize_task(void *context, size_t task, int thread)
{
    (void)thread;
    const work *w = context;
    size_t first = task * TASK_ELEMENTS;
    w->kernels->quantize(length_of(w, task), (const float *)w->x + first, w->codings[0],
                         (uint8_t *)w->y + first);
}

static void dequantize_task(void *context, size_t task, int thread)
{
    (void)thread;
    const work *w = context;
    size_t first = task * TASK_ELEMENTS;
    w->kernels->dequantize(length_of(w, task), (const uint8_t *)w->x + first, w->codings[0],
                           (float *)w->y + first);
}

static void add_task(void *context, size_t task, int thread)
{
    (void)thread;
    const work *w = context;
    size_t first = task * TASK_ELEMENTS;
    w->kernels->add(length_of(w, task), (const uint8_t *)w->x + first,
                    (const uint8_t *)w->other + first, w->codings, w->clip,
                    (uint8_t *)w->y + first);
}

static void cover_task(void *context, size_t task, int thread)
{
    (void)thread;
    const work *w = context;
    float *range = w->ranges + 2 * task;
    range[0] = range[1] = 0;
    w->kernels->cover(length_of(w, task), (const float *)w->x + task * TASK_ELEMENTS, range);
}

static tn_status run_tasks(tn_call *c, work *w, tn_task_fn task)
{
    w->x = c->in[0]->data;
    w->y = c->out[0]->data;
    w->count = tn_count(c->out[0]);
    tn_parallel(c->pool, tn_ceil_div(w->count, TASK_ELEMENTS), task, w);
    return TN_OK;
}

static tn_status run_quantize(tn_call *c)
{
    work w = {tn_swapped_kernels(c),
              .codings = {tn_coding_of(c->out[0]->dtype, c->in[1], tn_in(c, 2))}};
    return run_tasks(c, &w, quantize_task);
}

static tn_status run_dequantize(tn_call *c)
{
    work w = {tn_swapped_kernels(c),
              .codings = {tn_coding_of(c->in[0]->dtype, c->in[1], tn_in(c, 2))}};
    return run_tasks(c, &w, dequantize_task);
}

static tn_status run_dynamic_quantize(tn_call *c)
{
    size_t tasks = tn_ceil_div(tn_count(c->in[0]), TASK_ELEMENTS);
    work w = {tn_swapped_kernels(c), .ranges = tn_scratch(c, 2 * tasks, sizeof(float))};
    float range[2] = {0, 0};
    if (!w.ranges)
        return c->err->status;
    TN_TRY(run_tasks(c, &w, cover_task));
    w.kernels->cover(2 * tasks, w.ranges, range);
    float scale = range[0] == range[1] ? 1 : (range[1] - range[0]) / UINT8_MAX;
    w.codings[0] =
        (tn_coding){scale, (int)nearbyintf(fminf(fmaxf(-range[0] / scale, 0), UINT8_MAX)), 0};
    tn_set_double(c->out[1], 0, scale);
    tn_set_int(c->out[2], 0, w.codings[0].zero);
    return run_tasks(c, &w, quantize_task);
}

void tn_tune_conversion(tn_builder *b, tn_node *node)
{
    tn_quantized q;
    int axis = 0;
    tn_kernel_fn run = NULL;
    if (tn_is(node, "DynamicQuantizeLinear"))
        run = run_dynamic_quantize;
    else if (tn_is(node, "DequantizeLinear") && tn_read_dequantized(node->outputs[0], &q, &axis) &&
             axis < 0 && tn_is_bytes(q.codes))
        run = run_dequantize;
    else if (tn_is(node, "QuantizeLinear") && tn_is_float32(node->inputs[0], 0) &&
             tn_is_float32(node->inputs[1], 0) && tn_is_bytes(node->outputs[0]) &&
             tn_is_single(node->inputs[1]) && tn_is_single(tn_input(node, 2)) &&
             tn_attr_int(node, "precision") <= TN_FLOAT32)
        run = run_quantize;
    if (run)
        tn_swap_kernel(b, node, run, 0, tn_int8_kernels_for(tn_choose_isa()));
}

static tn_status infer_sum(tn_call *c)
{
    const work *w = c->node->state;
    if (!c->dims && !tn_shape_same(c->in[0], c->in[1]))
        return tn_bad_node(c, "the shapes %s and %s must be the same",
                           tn_tensor_label(NULL, c->in[0]).text,
                           tn_tensor_label(NULL, c->in[1]).text);
    c->out[0]->dtype = w->codings[2].flip ? TN_INT8 : TN_UINT8;
    return tn_infer_like_input(c);
}

static tn_status run_sum(tn_call *c)
{
    work w = *(const work *)c->node->state;
    w.other = c->in[1]->data;
    return run_tasks(c, &w, add_task);
}

static const tn_op sum_step = {
    .name = "Int8Add", .flags = TN_OP_IN_PLACE, .infer = infer_sum, .run = run_sum};

void tn_fuse_int8_sum(tn_builder *b, tn_node *node)
{
    if (!tn_is(node, "Add") || !tn_shape_same(&node->inputs[0]->tensor, &node->inputs[1]->tensor))
        return;
    work w = {0};
    tn_quantized q[2];
    for (int i = 0, axis; i < 2; i++)
        if (!tn_read_dequantized(node->inputs[i], &q[i], &axis) || !tn_is_bytes(q[i].codes) ||
            !tn_read_coding(q[i].codes->tensor.dtype, q[i].scale, q[i].zero, &w.codings[i]))
            return;
    tn_value *result = tn_match_quantizing(node->outputs[0], &w.clip, &w.codings[2]);
    if (!result)
        return;
    w.kernels = tn_int8_kernels_for(tn_choose_isa());
    tn_build_at(b, result);
    tn_substitute(
        b, result,
        tn_emit_step(b, &sum_step, tn_keep_state(b, &w, sizeof w), TN_IN(q[0].codes, q[1].codes)));
}
