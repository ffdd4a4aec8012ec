/* The symbols of a graph's inputs, and the values that follow from them alone. */
#include "runtime/sizes.h"

#include <stdlib.h>

#include "ops/builder.h"

static bool has_own_shape(const tn_tensor *tensor)
{
    return !tensor->is_sequence && !tensor->is_optional;
}

static bool is_symbol(const tn_dims *dims, tn_dim dim)
{
    const tn_dim_info *info = tn_dim_lookup(dims, dim);
    return info && info->op == TN_DIM_SYMBOL;
}

static void set_input_symbols(const tn_graph *graph, tn_dim *symbols, tn_dim value)
{
    for (int i = 0; i < graph->input_count; i++) {
        const tn_tensor *tensor = &graph->inputs[i]->tensor;
        for (int axis = 0; axis < tensor->rank && has_own_shape(tensor); axis++)
            if (is_symbol(&graph->module->dims, tensor->dims[axis]))
                symbols[tn_dim_index(tensor->dims[axis])] = value;
    }
}

/* ---- The step; its state is the tensor as it was inferred ---- */

static tn_status infer_sizes(tn_call *c)
{
    const tn_tensor *formula = c->node->state;
    tn_set_like(c->out[0], formula);
    return tn_set_symbolic(c, c->out[0], formula->symbolic);
}

static tn_status run_sizes(tn_call *c)
{
    const tn_tensor *formula = c->node->state;
    for (size_t i = 0; i < tn_count(formula); i++) {
        tn_dim size = tn_dim_evaluate(&c->node->graph->module->dims, formula->symbolic[i],
                                      tn_call_symbols(c));
        if (!tn_dim_is_number(size))
            return tn_bad_data(
                c, "a size computed from those of the inputs overflows or divides by zero");
        tn_set_int(c->out[0], i, size);
    }
    return TN_OK;
}

static const tn_op sizes = {
    .domain = "tenon", .name = "Sizes", .infer = infer_sizes, .run = run_sizes};

static bool follows_from_inputs(const tn_dims *dims, const tn_tensor *tensor, const tn_dim *symbols)
{
    if (!tensor->symbolic || tensor->data)
        return false;
    for (size_t i = 0; i < tn_count(tensor); i++)
        if (!tn_dim_is_number(tn_dim_evaluate(dims, tensor->symbolic[i], symbols)))
            return false;
    return true;
}

static tn_status replace_node(tn_node *node, tn_error *err)
{
    tn_builder b;
    tn_builder_begin(&b, node, err);
    tn_tensor *formula = tn_builder_allocate(&b, 1, sizeof *formula);
    if (formula)
        *formula = node->outputs[0]->tensor;
    tn_value *value;
    tn_emit_internal(&b, &sizes, formula, TN_NO_INPUTS, TN_NO_ATTRS, &value, 1);
    tn_set_output(&b, 0, value);
    return tn_builder_commit(&b);
}

tn_status tn_compute_sizes_directly(tn_graph *graph, tn_error *err)
{
    const tn_dims *dims = &graph->module->dims;
    if (dims->count == 0)
        return TN_OK;
    tn_dim *symbols = malloc(dims->count * sizeof *symbols);
    if (!symbols)
        return tn_out_of_memory(err);
    for (size_t i = 0; i < dims->count; i++)
        symbols[i] = TN_DIM_UNKNOWN;
    set_input_symbols(graph, symbols, 1); /* any number shows whether a formula needs others */

    tn_status status = TN_OK;
    for (tn_node *node = graph->last, *previous; node && status == TN_OK; node = previous) {
        previous = node->previous;
        if (node->output_count != 1 ||
            !follows_from_inputs(dims, &node->outputs[0]->tensor, symbols))
            continue;
        if (node->outputs[0]->uses)
            status = replace_node(node, err);
        else
            tn_node_remove(node);
    }
    free(symbols);
    tn_remove_dead_nodes(graph);
    return status;
}

/* ---- Checking the inputs of a run ---- */

static tn_status refuse_input(const tn_dims *dims, const tn_value *input, const tn_tensor *given,
                              tn_error *err)
{
    return tn_fail(err, TN_INVALID_INPUT, "input '%s' is %s, but the model expects %s", input->name,
                   tn_tensor_label(NULL, given).text, tn_tensor_label(dims, &input->tensor).text);
}

static tn_status bind_symbol(const tn_dims *dims, const tn_value *input, int axis, int64_t size,
                             tn_dim *symbols, tn_error *err)
{
    const tn_dim_info *info = tn_dim_lookup(dims, input->tensor.dims[axis]);
    tn_dim *bound = &symbols[tn_dim_index(input->tensor.dims[axis])];
    const char *name = info->name ? info->name : "?";
    if (size < info->least || size > info->most)
        return tn_fail(err, TN_INVALID_INPUT,
                       "input '%s' has %s = %" PRId64 " on axis %d, but the model was bounded to "
                       "%s=%" PRId64 "..%" PRId64 "; give it a wider --dim",
                       input->name, name, size, axis, name, info->least, info->most);
    if (*bound != TN_DIM_UNKNOWN && *bound != size)
        return tn_fail(err, TN_INVALID_INPUT,
                       "input '%s' has %s = %" PRId64 " on axis %d, but %s is %" PRId64
                       " elsewhere in the inputs; if they may differ, fix each with --shape",
                       input->name, name, size, axis, name, *bound);
    *bound = size;
    return TN_OK;
}

static tn_status bind_input(const tn_dims *dims, const tn_value *input, const tn_tensor *given,
                            tn_dim *symbols, tn_error *err)
{
    const tn_tensor *wanted = &input->tensor;
    if (given->is_absent)
        return wanted->is_optional ? TN_OK : refuse_input(dims, input, given, err);
    bool is_untyped = given->is_sequence && tn_count(given) == 0;
    if (given->key_dtype != wanted->key_dtype || given->is_sequence != wanted->is_sequence ||
        (given->dtype != wanted->dtype && !is_untyped))
        return refuse_input(dims, input, given, err);
    if (wanted->is_sequence || wanted->rank < 0)
        return TN_OK;
    if (given->rank != wanted->rank)
        return refuse_input(dims, input, given, err);
    for (int axis = 0; axis < wanted->rank; axis++)
        if (tn_dim_differs(wanted->dims[axis], given->dims[axis]))
            return refuse_input(dims, input, given, err);
    for (int axis = 0; axis < wanted->rank && has_own_shape(wanted); axis++)
        if (is_symbol(dims, wanted->dims[axis]))
            TN_TRY(bind_symbol(dims, input, axis, given->dims[axis], symbols, err));
    return TN_OK;
}

tn_status tn_bind_symbols(const tn_graph *graph, const tn_tensor *inputs, tn_dim *symbols,
                          tn_error *err)
{
    set_input_symbols(graph, symbols, TN_DIM_UNKNOWN);
    for (int i = 0; i < graph->input_count; i++)
        TN_TRY(bind_input(&graph->module->dims, graph->inputs[i], &inputs[i], symbols, err));
    return TN_OK;
}
