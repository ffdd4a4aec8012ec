/* Visiting nodes, reading patterns, and putting steps in their place. */
#include "runtime/fusion/step.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ops/constant.h"

/* Every reader of a value may ask about the others, which must not take quadratic time. */
#define MOST_USES_SEEN 64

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

const void *tn_swapped_kernels(const tn_call *c)
{
    return ((const swapped_op *)c->node->state)->kernels;
}

tn_status tn_run_plain_kernel(tn_call *c)
{
    return ((const swapped_op *)c->node->state)->plain(c);
}

bool tn_is_float32(const tn_value *value, int rank)
{
    return value && value->tensor.dtype == TN_FLOAT32 && value->tensor.rank >= rank &&
           !value->tensor.is_sequence && !value->tensor.is_optional;
}

tn_dim tn_row_length(const tn_value *x)
{
    return x->tensor.rank > 0 ? x->tensor.dims[x->tensor.rank - 1] : TN_DIM_UNKNOWN;
}

tn_value *tn_unexpanded(const tn_value *value, const tn_value *like)
{
    const tn_node *expand = tn_made_by(value, "Expand");
    return expand && tn_shape_same(&value->tensor, &like->tensor) ? expand->inputs[0]
                                                                  : (tn_value *)value;
}

bool tn_is_number_for(const tn_value *value, const tn_value *x, double *number)
{
    value = tn_unexpanded(value, x);
    return tn_scalar_value(value, number) && value->tensor.rank <= TN_MAX(x->tensor.rank, 0);
}

tn_value *tn_match_number(const tn_value *value, const char *op, double *number)
{
    const tn_node *node = tn_made_by(value, op);
    if (!node)
        return NULL;
    if (tn_is_number_for(node->inputs[1], node->inputs[0], number))
        return node->inputs[0];
    bool commutes = tn_is(node, "Add") || tn_is(node, "Mul");
    return commutes && tn_is_number_for(node->inputs[0], node->inputs[1], number) ? node->inputs[1]
                                                                                  : NULL;
}

tn_value *tn_match_scaling(const tn_value *value, double *factor)
{
    tn_value *x = tn_match_number(value, "Mul", factor);
    if (!x && (x = tn_match_number(value, "Div", factor)))
        *factor = 1 / *factor;
    return x && isnormal((float)*factor) ? x : NULL;
}

tn_value *tn_reshaped_from(const tn_value *value)
{
    const tn_node *node = value ? value->producer : NULL;
    bool reshapes = tn_is(node, "Reshape") || tn_is(node, "Squeeze") || tn_is(node, "Unsqueeze");
    return reshapes ? node->inputs[0] : NULL;
}

bool tn_is_gathered(const tn_value *value)
{
    const tn_use *use = value->uses;
    for (int seen = 0; use && seen < MOST_USES_SEEN; seen++, use = use->next)
        if (tn_is(use->node, "Gather"))
            return true;
    return false;
}

bool tn_is_on_last_axis(const tn_node *node)
{
    int64_t axis = tn_attr_int(node, "axis");
    return axis == -1 || (axis >= 0 && axis == node->inputs[0]->tensor.rank - 1);
}

void tn_read_perm(const tn_node *node, int *perm)
{
    size_t count;
    const int64_t *given = tn_attr_ints(node, "perm", &count);
    int rank = node->outputs[0]->tensor.rank;
    for (int i = 0; i < rank; i++)
        perm[i] = (size_t)i < count ? (int)(given[i] + rank) % rank : rank - 1 - i;
}
