/* Visiting nodes, and putting steps in their place. */
#include "cpu/step.h"

#include <stdlib.h>
#include <string.h>

static tn_status visit(tn_graph *graph, bool backward, tn_fuse_fn fuse, tn_error *err)
{
    size_t count = 0;
    tn_node **nodes = calloc(graph->node_count + 1, sizeof(tn_node *));
    if (!nodes)
        return tn_out_of_memory(err);
    for (tn_node *node = graph->first; node; node = node->next)
        nodes[count++] = node;

    tn_error unread;
    tn_status status = TN_OK;
    for (size_t i = 0; i < count && status == TN_OK; i++) {
        tn_node *node = nodes[backward ? count - 1 - i : i];
        if (!node->graph || !node->op)
            continue;
        tn_builder b;
        tn_builder_begin(&b, node, err ? err : &unread);
        fuse(&b, node);
        status = b.status;
        if (status != TN_OK)
            tn_error_prefix(err, "%s", tn_node_label(node).text);
    }
    free(nodes);
    return status;
}

tn_status tn_fuse_each(tn_graph *graph, tn_fuse_fn fuse, tn_error *err)
{
    return visit(graph, false, fuse, err);
}

tn_status tn_fuse_each_backward(tn_graph *graph, tn_fuse_fn fuse, tn_error *err)
{
    return visit(graph, true, fuse, err);
}

void tn_build_at(tn_builder *b, const tn_value *result)
{
    b->before = result->producer;
    b->after = result->producer->previous;
}

tn_value *tn_emit_step(tn_builder *b, const tn_op *op, const void *state, tn_inputs inputs)
{
    tn_value *result;
    tn_emit_internal(b, op, state, inputs, TN_NO_ATTRS, &result, 1);
    return result;
}

void tn_substitute(tn_builder *b, tn_value *old, tn_value *made)
{
    if (b->status != TN_OK)
        return;
    if (old->tensor.rank == made->tensor.rank && !tn_shape_is_known(&made->tensor))
        tn_set_shape(&made->tensor, old->tensor.rank, old->tensor.dims);
    made->declared = old->declared;
    tn_replace_uses(old, made);
    tn_remove_if_dead(old);
}

void *tn_keep_state(tn_builder *b, const void *state, size_t size)
{
    void *kept = tn_builder_allocate(b, 1, size);
    return kept ? memcpy(kept, state, size) : NULL;
}

typedef struct swapped_op {
    tn_op op;
    tn_kernel_fn plain;
    const void *kernels;
} swapped_op;

void tn_swap_kernel(tn_builder *b, tn_node *node, tn_kernel_fn run, unsigned more_flags,
                    const void *kernels)
{
    swapped_op *swapped = tn_builder_allocate(b, 1, sizeof *swapped);
    if (!swapped)
        return;
    *swapped = (swapped_op){*node->op, node->op->run, kernels};
    swapped->op.run = run;
    swapped->op.flags |= more_flags;
    node->op = &swapped->op;
    node->state = swapped;
}

void tn_keep_swapped_inputs(tn_node *node)
{
    ((swapped_op *)node->state)->op.flags &= ~(unsigned)TN_OP_IN_PLACE;
}

const void *tn_swapped_kernels(const tn_call *c)
{
    return ((const swapped_op *)c->node->state)->kernels;
}

tn_status tn_run_plain_kernel(tn_call *c)
{
    return ((const swapped_op *)c->node->state)->plain(c);
}
