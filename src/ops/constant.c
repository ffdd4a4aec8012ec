/* The elements of constants: unpacking them, computing them, and folding their nodes away. */
#include "ops/constant.h"

#include <string.h>

#include "graph/stored.h"
#include "kernels/layout.h"
#include "ops/evaluate.h"
#include "ops/infer.h"
#include "ops/table.h"

bool tn_has_elements(const tn_value *value)
{
    return value->tensor.data || tn_is_stored(&value->stored);
}

bool tn_is_constant_node(const tn_node *node)
{
    bool has_constant = false;
    for (int i = 0; i < node->output_count; i++) {
        if (node->outputs[i]->uses && !node->outputs[i]->is_constant)
            return false;
        has_constant |= node->outputs[i]->is_constant;
    }
    return has_constant;
}

bool tn_scalar_value(const tn_value *value, double *out)
{
    const tn_tensor *tensor = value ? &value->tensor : NULL;
    if (!tensor || !tensor->data || tensor->is_sequence || tn_count(tensor) != 1 ||
        tn_dtype_in(tensor->dtype, TN_TYPE(TN_STRING) | TN_TYPES_COMPLEX))
        return false;
    *out = tn_get_double(tensor, 0);
    return true;
}

/* In pieces, so that a large weight of a mapped file is never in memory twice. */
static tn_status copy_stored(const tn_arena *arena, const tn_stored *stored, uint8_t *to,
                             tn_error *err)
{
    const size_t piece = (size_t)4 << 20;
    for (size_t at = 0; at < stored->size; at += piece) {
        size_t size = TN_MIN(stored->size - at, piece);
        TN_TRY(tn_read_stored(stored, at, size, to + at, err));
        if (stored->bytes)
            tn_release_if_mapped(arena, (const char *)stored->bytes + at, size);
    }
    return TN_OK;
}

static void unpack_narrow(const tn_tensor *tensor, const uint8_t *raw)
{
    size_t count = tn_count(tensor);
    int bits = tn_dtype_bits(tensor->dtype);
    uint8_t *bytes = tensor->data;
    if (tensor->dtype == TN_BOOL) {
        for (size_t i = 0; i < count; i++)
            bytes[i] = raw[i] != 0;
    } else {
        unsigned sign = tn_dtype_in(tensor->dtype, TN_TYPES_SIGNED) ? 1U << (bits - 1) : 0;
        for (size_t i = 0; i < count; i++) {
            size_t at = i * bits / 8, shift = i * bits % 8;
            unsigned pair = raw[at] | (shift + bits > 8 ? raw[at + 1] << 8 : 0);
            unsigned code = (pair >> shift) & ((1U << bits) - 1);
            bytes[i] = (uint8_t)((code ^ sign) - sign);
        }
    }
}

static tn_status fill(tn_module *module, const tn_stored *stored, const tn_tensor *tensor,
                      tn_arena *scratch, tn_error *err)
{
    tn_weight_layout layout = stored->layout;
    if (layout.id == TN_LAYOUT_RAW && tensor->dtype != TN_BOOL && tn_dtype_bits(tensor->dtype) >= 8)
        return copy_stored(&module->arena, stored, tensor->data, err);
    const void *bytes;
    TN_TRY(tn_borrow_stored(stored, scratch, &bytes, err));
    if (layout.id == TN_LAYOUT_RAW)
        unpack_narrow(tensor, bytes);
    else
        tn_layout_unpack(layout.id, layout.groups, tn_element_size(tensor), tensor->rank,
                         tensor->dims, bytes, tensor->data);
    return TN_OK;
}

static tn_status unpack(tn_module *module, tn_value *value, tn_error *err)
{
    tn_tensor tensor = value->tensor;
    tn_arena scratch = {0};
    TN_TRY(tn_module_allocate(module, tn_byte_size(&tensor), &tensor.data, err));
    tn_status status = fill(module, &value->stored, &tensor, &scratch, err);
    tn_arena_free(&scratch);
    if (status == TN_OK)
        value->tensor.data = tensor.data;
    return status;
}

static tn_status compute_results(tn_node *node, const tn_builder *built, tn_error *err)
{
    for (int i = 0; i < node->output_count; i++) {
        tn_value *result = built->results->inputs[i];
        if (result)
            TN_TRY(tn_materialize(built->module, result, err));
    }
    for (int i = 0; i < node->output_count; i++)
        if (built->results->inputs[i])
            node->outputs[i]->tensor = built->results->inputs[i]->tensor;
    return TN_OK;
}

static tn_status compute(tn_node *node, const tn_value *wanted, tn_error *err)
{
    tn_status status = tn_is_primitive(node) ? tn_evaluate_primitive(node, err)
                                             : tn_try_rules(node, compute_results, err);
    if (status == TN_OK && !wanted->tensor.data)
        status = tn_fail(err, TN_UNSUPPORTED, "its constant output cannot be computed");
    if (status == TN_INVALID_INPUT)
        status = err->status = TN_INVALID_MODEL;
    if (status != TN_OK && !node->graph->module->trial)
        return tn_wrap(err, status, "%s", tn_node_label(node).text);
    return status;
}

static tn_value *first_missing_input(const tn_node *node)
{
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] && !node->inputs[i]->tensor.data)
            return node->inputs[i];
    return NULL;
}

static bool is_computable(const tn_node *node)
{
    return node && node->graph && node->op && !(node->op->flags & TN_OP_IMPURE) &&
           !tn_has_subgraphs(node);
}

/* A chain of constants may be longer than the call stack is deep. */
typedef struct pending {
    tn_value *value;
    struct pending *below;
    struct pending *made, *next_made; /* the inputs that were computed for this value */
    bool has_own_bytes;
} pending;

static bool shares_bytes(const tn_value *value, tn_value *const *others, int count)
{
    for (int i = 0; i < count; i++)
        if (others[i] && others[i]->tensor.data == value->tensor.data)
            return true;
    return false;
}

/* A step on the way to a weight is as large as the weight, and can be computed again. */
static void drop_intermediates(tn_module *module, const pending *done)
{
    const tn_node *node = done->value->producer;
    for (const pending *input = done->made; input; input = input->next_made) {
        tn_tensor *tensor = &input->value->tensor;
        if (input->has_own_bytes && tn_count(tensor) > TN_SMALL_CONSTANT &&
            tn_only_consumer(input->value) &&
            !shares_bytes(input->value, node->outputs, node->output_count)) {
            tn_module_discard(module, tensor->data, tn_byte_size(tensor));
            tensor->data = NULL;
        }
    }
}

static tn_status work_down(tn_module *module, pending *top, tn_arena *stack, tn_error *err)
{
    while (top) {
        tn_value *value = top->value, *missing;
        tn_node *node = value->producer;
        if (value->tensor.data) {
            top = top->below;
        } else if (tn_is_stored(&value->stored)) {
            TN_TRY(unpack(module, value, err));
            top->has_own_bytes = true;
        } else if (!is_computable(node)) {
            return tn_fail(err, TN_UNSUPPORTED, "'%s' is no constant",
                           value->name ? value->name : "");
        } else if ((missing = first_missing_input(node))) {
            pending input = {.value = missing, .below = top, .next_made = top->made};
            top->made = tn_arena_copy(stack, &input, sizeof input);
            top = top->made;
            if (!top)
                return tn_out_of_memory(err);
        } else {
            TN_TRY(compute(node, value, err));
            top->has_own_bytes =
                node->output_count == 1 && !shares_bytes(value, node->inputs, node->input_count);
            drop_intermediates(module, top);
        }
    }
    return TN_OK;
}

tn_status tn_materialize(tn_module *module, tn_value *value, tn_error *err)
{
    tn_error unread;
    tn_arena stack = {0};
    tn_status status = work_down(module, &(pending){.value = value}, &stack, err ? err : &unread);
    tn_arena_free(&stack);
    return status;
}

tn_status tn_detach_constant(tn_module *module, tn_value *value, tn_error *err)
{
    tn_value *plain = tn_constant_like(module, value);
    if (!plain)
        return tn_out_of_memory(err);
    tn_replace_uses(value, plain);
    return TN_OK;
}

static tn_status fold_graph(tn_graph *graph, void *context, tn_error *err)
{
    /* Going backward, only values that the rest of the graph reads are asked for. */
    for (tn_node *node = graph->last; node; node = node->previous) {
        bool is_used = node->output_count == 0;
        for (int i = 0; i < node->output_count; i++) {
            tn_value *output = node->outputs[i];
            if (output->is_constant && output->uses) {
                if (!tn_has_elements(output))
                    TN_TRY(tn_materialize(graph->module, output, err));
                TN_TRY(tn_detach_constant(graph->module, output, err));
            }
            is_used |= output->uses != NULL;
        }
        if (!is_used && tn_is_constant_node(node))
            tn_node_remove(node);
        else
            TN_TRY(tn_each_subgraph(node, fold_graph, context, err));
    }
    return TN_OK;
}

tn_status tn_fold_constants(tn_graph *graph, tn_error *err)
{
    TN_TRY(fold_graph(graph, NULL, err));
    tn_remove_dead_nodes(graph);
    return TN_OK;
}
