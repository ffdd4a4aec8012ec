/* Inference of types, shapes and small values, while compiling. */
#include "ops/infer.h"

#include "ops/constant.h"
#include "ops/evaluate.h"
#include "ops/table.h"

/* A node may make this much from next to nothing, as Range does, and still be folded. */
#define MOST_GENERATED_BYTES ((size_t)1 << 20)
#define MOST_SEED_ELEMENTS 256
#define MOST_EAGER_OPERATIONS 1e6

static void forget_outputs(tn_node *node, bool keep_types)
{
    for (int i = 0; i < node->output_count; i++) {
        tn_value *output = node->outputs[i];
        tn_dtype dtype = keep_types ? output->tensor.dtype : TN_UNDEFINED;
        output->tensor = (tn_tensor){.dtype = dtype, .rank = TN_UNKNOWN_RANK};
        output->is_constant = false;
        output->stored = (tn_stored){0};
    }
}

bool tn_has_untyped_input(const tn_node *node)
{
    for (int i = 0; i < node->input_count + node->capture_count; i++)
        if (node->inputs[i] && node->inputs[i]->tensor.dtype == TN_UNDEFINED)
            return true;
    return false;
}

bool tn_is_of_unknown_operator(const tn_value *value)
{
    const tn_node *node = value->producer;
    return node && !tn_find_op(node->graph->module->ops, node->domain, node->type, node->opset);
}

static void copy_elements(tn_value *to, const tn_value *from)
{
    to->tensor = from->tensor;
    to->stored = from->stored;
    to->is_constant = from->is_constant;
}

static tn_status copy_results(tn_node *node, const tn_builder *built, tn_error *err)
{
    (void)err;
    for (int i = 0; i < node->output_count; i++)
        if (built->results->inputs[i])
            copy_elements(node->outputs[i], built->results->inputs[i]);
    return TN_OK;
}

/* The same, but only for results whose elements came out known. */
static tn_status copy_known_results(tn_node *node, const tn_builder *built, tn_error *err)
{
    (void)err;
    for (int i = 0; i < node->output_count; i++) {
        const tn_value *result = built->results->inputs[i];
        if (result && result->is_constant && tn_has_elements(result))
            copy_elements(node->outputs[i], result);
    }
    return TN_OK;
}

static tn_status infer_shapes(tn_node *node, tn_error *err)
{
    TN_TRY(tn_apply_signature(node, err));
    tn_status status = node->op->infer ? tn_call_on_node(node, node->op->infer, false, err)
                                       : tn_try_rules(node, copy_results, err);
    /* Inside another rule's expansion, giving up lets that operator try its next rule. */
    bool may_stay_unknown = (status == TN_UNSUPPORTED && !node->graph->module->trial) ||
                            (status == TN_INVALID_MODEL && tn_has_untyped_input(node));
    if (!may_stay_unknown)
        return status;
    forget_outputs(node, true);
    return TN_OK;
}

/* A file's word is taken only for a type that nothing else tells. A run checks it. */
static void fall_back_on_declared(tn_value *output)
{
    const tn_tensor *declared = output->declared;
    tn_tensor *tensor = &output->tensor;
    if (!declared || tensor->rank >= 0)
        return;
    if (tensor->dtype == TN_UNDEFINED) {
        tn_set_like(tensor, declared);
        tensor->rank = TN_UNKNOWN_RANK;
    }
    if (!output->is_assured || tensor->is_sequence || tensor->is_optional)
        return;
    tensor->rank = declared->rank;
    for (int i = 0; i < declared->rank; i++)
        tensor->dims[i] = declared->dims[i] >= 0 ? declared->dims[i] : TN_DIM_UNKNOWN;
}

static tn_status settle_elements(tn_module *module, tn_value *output, tn_error *err)
{
    tn_tensor *tensor = &output->tensor;
    if (tensor->is_sequence || tensor->is_optional)
        return TN_OK;
    int64_t numbers[TN_MAX_SYMBOLIC];
    int count =
        tensor->symbolic && !tensor->data ? tn_read_ints(tensor, numbers, TN_MAX_SYMBOLIC) : -1;
    if (count >= 0) {
        tensor->data = TN_NEW(&module->arena, int64_t, count);
        if (!tensor->data)
            return tn_out_of_memory(err);
        tn_store_ints(tensor->dtype, tensor->data, 0, (size_t)count, numbers);
    }
    if (tensor->data) {
        tensor->symbolic = NULL;
        output->is_constant = true;
    }
    return TN_OK;
}

static tn_status settle_output(const tn_node *node, tn_value *output, tn_error *err)
{
    tn_module *module = node->graph->module;
    tn_tensor *tensor = &output->tensor;
    fall_back_on_declared(output);
    if (tensor->is_sequence && tensor->rank != 1)
        tn_set_rank(tensor, 1);
    TN_TRY(tn_shape_check(tensor, err));
    TN_TRY(tn_limit_check((uint64_t)TN_MAX(tensor->rank, 0), module->limits.max_rank,
                          "axes in one tensor", "max-rank", err));
    for (int i = 0; i < tensor->rank; i++)
        if (tensor->dims[i] == TN_DIM_UNKNOWN)
            tensor->dims[i] = tn_dim_fresh(&module->dims);
    return settle_elements(module, output, err);
}

typedef struct extent {
    bool is_known, has_data;
    double bytes;
    size_t most_elements;
} extent;

static extent measure(tn_value *const *values, int count)
{
    extent total = {.is_known = true, .has_data = true};
    for (int i = 0; i < count; i++) {
        const tn_tensor *tensor = values[i] ? &values[i]->tensor : NULL;
        if (!tensor)
            continue;
        total.has_data &= tensor->data != NULL;
        total.is_known &= tn_shape_is_known(tensor);
        if (total.is_known) {
            total.bytes += (double)tn_byte_size(tensor);
            total.most_elements = TN_MAX(total.most_elements, tn_count(tensor));
        }
    }
    return total;
}

static bool may_fold(const tn_node *node)
{
    if (node->op->flags & (TN_OP_IMPURE | TN_OP_KEEPS_WEIGHTS) || tn_has_subgraphs(node) ||
        node->input_count == 0 || node->state || node->op->prepare)
        return false;
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] && !node->inputs[i]->is_constant)
            return false;
    bool is_done = true;
    for (int i = 0; i < node->output_count; i++) {
        const tn_tensor *tensor = &node->outputs[i]->tensor;
        if (tensor->is_sequence || tensor->is_optional || tensor->dtype == TN_UNDEFINED)
            return false;
        is_done &= tn_has_elements(node->outputs[i]);
    }
    return !is_done;
}

static void mark_constant(tn_node *node)
{
    for (int i = 0; i < node->output_count; i++)
        node->outputs[i]->is_constant = true;
}

/* A fault in the data is left for the run, which may never reach this node. */
static tn_status fold_now(tn_node *node, tn_error *err)
{
    bool is_primitive = tn_is_primitive(node);
    tn_status status = is_primitive ? tn_evaluate_primitive(node, err)
                                    : tn_try_rules(node, copy_known_results, err);
    if (status == TN_OK && is_primitive)
        mark_constant(node);
    return tn_is_fatal(status) ? status : TN_OK;
}

static tn_status find_constants(tn_node *node, tn_error *err)
{
    if (!may_fold(node))
        return TN_OK;
    tn_value *first = node->outputs[0];
    extent in = measure(node->inputs, node->input_count);
    extent out = measure(node->outputs, node->output_count);
    if (node->op->flags & TN_OP_VIEW && out.is_known &&
        first->tensor.dtype == node->inputs[0]->tensor.dtype) {
        first->is_constant = true;
        first->tensor.data = node->inputs[0]->tensor.data;
        if (node->inputs[0]->stored.layout.id == 0)
            first->stored = node->inputs[0]->stored;
        return TN_OK;
    }
    if (!node->op->infer)
        return TN_OK; /* its rule has said all there is */

    bool is_small =
        out.is_known
            ? out.most_elements <= TN_SMALL_CONSTANT && tn_node_cost(node) <= MOST_EAGER_OPERATIONS
            : in.most_elements <= TN_SMALL_CONSTANT && node->op->flags & TN_OP_DATA_DEPENDENT;
    if (in.has_data && is_small)
        return fold_now(node, err);
    bool is_generated = in.most_elements <= MOST_SEED_ELEMENTS && out.bytes <= MOST_GENERATED_BYTES;
    if (out.is_known && (out.bytes <= 2 * in.bytes || is_generated))
        mark_constant(node);
    return TN_OK;
}

/* The inputs of an unknown operator's subgraphs have only their declared types. */
static tn_status infer_unknown_subgraphs(const tn_node *node, tn_error *err)
{
    for (int i = 0; i < node->attr_count; i++)
        if (node->attrs[i].kind == TN_ATTR_GRAPH) {
            tn_share_captures(node, node->attrs[i].graph);
            TN_TRY(tn_infer_graph(node->attrs[i].graph, err));
        }
    return TN_OK;
}

tn_status tn_infer_node(tn_node *node, tn_error *err)
{
    tn_error unread;
    err = err ? err : &unread;
    TN_TRY(tn_stop_check(node->graph->module->limits.stop, err));
    if (!node->op)
        TN_TRY(tn_resolve(node->graph->module, node, err));
    forget_outputs(node, false);
    if (node->op)
        TN_TRY(infer_shapes(node, err));
    else
        TN_TRY(infer_unknown_subgraphs(node, err));
    for (int i = 0; i < node->output_count; i++)
        TN_TRY(settle_output(node, node->outputs[i], err));
    if (node->graph->module->dims.failed)
        return tn_out_of_memory(err);
    return node->op ? find_constants(node, err) : TN_OK;
}

tn_status tn_infer_graph(tn_graph *graph, tn_error *err)
{
    for (tn_node *node = graph->first; node; node = node->next) {
        tn_status status = tn_infer_node(node, err);
        if (status != TN_OK)
            return tn_wrap(err, status, "%s", tn_node_label(node).text);
    }
    return TN_OK;
}

void tn_share_captures(const tn_node *node, tn_graph *subgraph)
{
    for (int i = 0; i < subgraph->capture_count && i < node->capture_count; i++) {
        const tn_value *outer = node->inputs[node->input_count + i];
        tn_value *inner = subgraph->inputs[subgraph->input_count + i];
        copy_elements(inner, outer);
        inner->is_constant &= tn_has_elements(outer); /* its producer is out of reach */
    }
}
