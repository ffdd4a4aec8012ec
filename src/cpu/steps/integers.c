/* Vector kernels for the element-wise operators that no chain of floats has taken. */
#include "kernels/integers.h"

#include <stdatomic.h>

#include "cpu/fuse/sequence.h"
#include "cpu/step.h"
#include "ops/tensor/view.h"

#define BLOCK 1024
#define LEAST_LONG_ROW 128

typedef struct job {
    tn_typed_loop loop;
    tn_view inputs[2];
    int input_count;
    size_t span; /* no block passes a multiple of this, so that rows are read where they lie */
    const tn_tensor *out;
    atomic_bool has_failed;
} job;

static void run_blocks(void *context, size_t first, size_t end)
{
    job *j = context;
    uint64_t buffers[2][BLOCK];
    const void *operands[2] = {0};
    size_t size = tn_element_size(j->out);
    for (size_t count; first < end; first += count) {
        count = TN_MIN(TN_MIN(end - first, BLOCK), j->span - first % j->span);
        for (int i = 0; i < j->input_count; i++)
            operands[i] = tn_view_read(&j->inputs[i], 0, first, count, buffers[i]);
        if (!j->loop(operands[0], operands[j->input_count - 1], count,
                     (char *)j->out->data + first * size))
            j->has_failed = true;
    }
}

static tn_status run_loop(tn_call *c)
{
    const tn_integer_loop *loop = tn_swapped_kernels(c);
    size_t count = tn_count(c->out[0]);
    job j = {loop->run, .input_count = c->in_count, .span = count, .out = c->out[0]};
    for (int i = 0; i < c->in_count; i++) {
        tn_view *view = &j.inputs[i];
        tn_view_broadcast(view, c->in[i], c->out[0]);
        if (view->dims[view->rank - 1] >= LEAST_LONG_ROW)
            j.span = TN_MIN(j.span, (size_t)view->dims[view->rank - 1]);
    }
    tn_for_ranges(c->pool, count, 2 * j.inputs[0].size, run_blocks, &j);
    return j.has_failed ? tn_run_plain_kernel(c) : TN_OK;
}

static void tune(tn_builder *b, tn_node *node)
{
    if (!tn_has_trait(node, TN_ELEMENTWISE) || node->input_count > 2 || node->output_count != 1 ||
        !tn_input(node, node->input_count - 1) ||
        node->inputs[0]->tensor.dtype != node->inputs[node->input_count - 1]->tensor.dtype ||
        (node->input_count == 1 && (tn_is(node, "Min") || tn_is(node, "Max"))))
        return;
    const tn_integer_kernels *kernels = tn_integer_kernels_for(tn_choose_isa());
    for (const tn_integer_loop *loop = kernels->loops; loop < kernels->loops + kernels->count;
         loop++)
        if (loop->from == (int)node->inputs[0]->tensor.dtype &&
            loop->to == (int)node->outputs[0]->tensor.dtype && tn_is(node, loop->op)) {
            tn_swap_kernel(b, node, run_loop, 0, loop);
            if (b->status == TN_OK && loop->may_give_up)
                tn_keep_swapped_inputs(node);
        }
}

tn_status tn_tune_integers(tn_graph *graph, tn_error *err)
{
    return tn_fuse_each(graph, tune, err);
}
