/* Making nodes and constants, and putting them in the place of a node. */
#include "ops/builder.h"

#include <stdlib.h>
#include <string.h>

#include "ops/constant.h"
#include "ops/infer.h"
#include "ops/table.h"

static void start(tn_builder *b, tn_graph *graph, tn_node *before, tn_error *err)
{
    *b = (tn_builder){
        .module = graph->module,
        .graph = graph,
        .before = before,
        .after = before ? before->previous : graph->last,
        .origin = before ? before->origin : NULL,
        .err = err,
        .placeholder.tensor = {.dtype = TN_FLOAT32, .rank = 1},
    };
    for (int i = 0; i < TN_MAX_RANK; i++)
        b->placeholder.tensor.dims[i] = 1;
}

void tn_builder_begin(tn_builder *b, tn_node *node, tn_error *err)
{
    start(b, node->graph, node, err);
}

void tn_builder_append(tn_builder *b, tn_graph *graph, tn_error *err)
{
    start(b, graph, NULL, err);
}

void tn_builder_fail(tn_builder *b, tn_status status, const char *format, ...)
{
    if (b->status != TN_OK)
        return;
    va_list args;
    va_start(args, format);
    tn_error_vset(b->err, status, format, args);
    va_end(args);
    b->status = status;
}

/* Gives whether `memory` is there, and fails the builder if not. */
static bool got(tn_builder *b, const void *memory)
{
    if (!memory)
        tn_builder_fail(b, TN_NO_MEMORY, "out of memory");
    return memory != NULL;
}

void tn_set_output(tn_builder *b, int index, tn_value *value)
{
    if (b->status != TN_OK || index >= b->before->output_count)
        return;
    if (!b->results) {
        b->results = tn_node_create(b->module, "tenon", "Results", b->before->output_count, 0);
        if (!got(b, b->results))
            return;
        b->module->nodes_made--;
        b->results->replaces = b->before;
    }
    tn_node_set_input(b->results, index, value);
}

bool tn_builder_is_complete(const tn_builder *b)
{
    if (b->status != TN_OK || !b->results)
        return false;
    for (int i = 0; i < b->before->output_count; i++)
        if (b->before->outputs[i]->uses && !b->results->inputs[i])
            return false;
    return true;
}

tn_node *tn_builder_first(const tn_builder *b)
{
    return b->after ? b->after->next : b->graph->first;
}

void tn_builder_discard(tn_builder *b)
{
    if (b->results)
        tn_node_remove(b->results);
    b->results = NULL;
    while (tn_builder_first(b) != b->before)
        tn_node_remove(tn_builder_first(b));
}

/* The two are one value, so a new one keeps what was known of the old. */
static void inherit(tn_value *made, const tn_value *old)
{
    if (!made->producer || made->name || made->producer->origin != old->producer->origin)
        return;
    if (!made->producer->name[0] && old->output_index == 0)
        made->producer->name = old->producer->name;
    made->declared = old->declared;
    if (made->tensor.rank < 0)
        tn_set_shape(&made->tensor, old->tensor.rank, old->tensor.dims);
    for (int i = 0; i < made->tensor.rank && made->tensor.rank == old->tensor.rank; i++)
        if (made->tensor.dims[i] < 0 && old->tensor.dims[i] >= 0)
            made->tensor.dims[i] = old->tensor.dims[i];
}

tn_status tn_builder_commit(tn_builder *b)
{
    if (!tn_builder_is_complete(b)) {
        tn_builder_discard(b);
        return b->status;
    }
    tn_node *node = b->before;
    for (int i = 0; i < node->output_count; i++) {
        tn_value *made = b->results->inputs[i];
        if (made) {
            inherit(made, node->outputs[i]);
            tn_replace_uses(node->outputs[i], made);
        }
    }
    tn_node_remove(b->results);
    b->results = NULL;
    b->before = node->next;
    tn_node_remove(node);
    return TN_OK;
}

tn_inputs tn_inputs_of(const tn_node *node)
{
    return (tn_inputs){node->inputs, node->input_count};
}

tn_attrs tn_attrs_of(const tn_node *node)
{
    return (tn_attrs){node->attrs, node->attr_count};
}

tn_attr tn_attr_of(const tn_node *node, const char *name)
{
    const tn_attr *attr = tn_attr_find(node, name);
    return attr ? *attr : (tn_attr){.name = name};
}

typedef struct request {
    const tn_op *op;
    int opset;
    bool is_internal;
    const void *state;
    tn_inputs inputs, captures;
    tn_attrs attrs;
} request;

static tn_node *create(tn_builder *b, request r, int output_count)
{
    while (r.inputs.count > 0 && !r.inputs.items[r.inputs.count - 1])
        r.inputs.count--;
    const char *domain = r.is_internal && !r.op->domain ? "tenon" : r.op->domain;
    tn_node *node = tn_node_create(b->module, domain, r.op->name, r.inputs.count, output_count);
    if (!got(b, node))
        return NULL;
    node->opset = r.opset;
    node->origin = b->origin;
    node->state = r.state;
    if (r.is_internal) {
        node->op = r.op;
        node->signature = node->newest_signature = r.op->signature;
    }
    tn_node_insert(b->graph, node, b->before);
    for (int i = 0; i < r.inputs.count; i++)
        tn_node_set_input(node, i, r.inputs.items[i]);
    bool is_whole = true;
    for (int i = 0; i < r.captures.count && is_whole; i++)
        is_whole = tn_node_add_capture(b->module, node, r.captures.items[i]);
    for (int i = 0; i < r.attrs.count && is_whole; i++)
        is_whole = tn_node_set_attr(b->module, node, r.attrs.items[i]);
    return got(b, is_whole ? node : NULL) ? node : NULL;
}

static tn_node *emit(tn_builder *b, request r, tn_value **outputs, int output_count)
{
    if (b->status == TN_OK)
        b->status = tn_limit_check(b->module->nodes_made + 1, b->module->limits.max_nodes, "nodes",
                                   "max-nodes", b->err);
    tn_node *node = b->status == TN_OK ? create(b, r, output_count) : NULL;
    if (node)
        b->status = tn_infer_node(node, b->err);
    for (int i = 0; i < output_count; i++)
        outputs[i] = node && b->status == TN_OK ? node->outputs[i] : &b->placeholder;
    return b->status == TN_OK ? node : NULL;
}

/* Reads "domain:Name@opset", in which the domain and the opset are optional. */
static request find_operator(tn_builder *b, const char *spelling)
{
    char text[96] = "";
    strncat(text, spelling, sizeof text - 1);
    char *colon = strchr(text, ':'), *at = strchr(text, '@');
    request r = {.opset = at ? (int)strtol(at + 1, NULL, 10) : TN_NEWEST_OPSET};
    if (at)
        *at = '\0';
    if (colon)
        *colon = '\0';
    r.op = tn_find_op(b->module->ops, colon ? text : "", colon ? colon + 1 : text, r.opset);
    if (!r.op)
        tn_builder_fail(b, TN_UNSUPPORTED, "there is no operator %s", spelling);
    else if (colon && !at)
        r.opset = TN_MAX(r.op->since, 1);
    return r;
}

tn_node *tn_emit_control(tn_builder *b, const char *op, tn_inputs inputs, tn_inputs captures,
                         tn_attrs attrs, tn_value **outputs, int output_count)
{
    request r = find_operator(b, op);
    r.inputs = inputs;
    r.captures = captures;
    r.attrs = attrs;
    return emit(b, r, outputs, output_count);
}

tn_node *tn_emit_many(tn_builder *b, const char *op, tn_inputs inputs, tn_attrs attrs,
                      tn_value **outputs, int output_count)
{
    return tn_emit_control(b, op, inputs, TN_NO_INPUTS, attrs, outputs, output_count);
}

tn_value *tn_emit(tn_builder *b, const char *op, tn_inputs inputs, tn_attrs attrs)
{
    tn_value *output;
    tn_emit_many(b, op, inputs, attrs, &output, 1);
    return output;
}

tn_node *tn_emit_internal(tn_builder *b, const tn_op *op, const void *state, tn_inputs inputs,
                          tn_attrs attrs, tn_value **outputs, int output_count)
{
    request r = {op, 1, true, state, .inputs = inputs, .attrs = attrs};
    return emit(b, r, outputs, output_count);
}

tn_node *tn_emit_like(tn_builder *b, const tn_node *node, tn_inputs inputs, tn_value **outputs)
{
    bool is_internal =
        node->op != tn_find_op(b->module->ops, node->domain, node->type, node->opset);
    request r = {node->op,    node->opset,      is_internal,
                 node->state, .inputs = inputs, .attrs = tn_attrs_of(node)};
    return emit(b, r, outputs, node->output_count);
}

void tn_emit_instead(tn_builder *b, const tn_node *node, const char *op, tn_inputs inputs,
                     tn_attrs attrs)
{
    tn_value **outputs = tn_builder_allocate(b, (size_t)node->output_count, sizeof(tn_value *));
    if (!outputs)
        return;
    tn_emit_many(b, op, inputs, attrs, outputs, node->output_count);
    for (int i = 0; i < node->output_count; i++)
        tn_set_output(b, i, outputs[i]);
}

void *tn_builder_allocate(tn_builder *b, size_t count, size_t size)
{
    size_t total;
    if (__builtin_mul_overflow(count, size, &total))
        total = SIZE_MAX;
    void *memory = NULL;
    if (b->status == TN_OK)
        b->status = tn_module_allocate(b->module, total, &memory, b->err);
    return memory ? memset(memory, 0, total) : NULL;
}

const void *tn_constant_data(tn_builder *b, tn_value *value)
{
    if (b->status != TN_OK || !value || !value->is_constant)
        return NULL;
    b->status = tn_materialize(b->module, value, b->err);
    return b->status == TN_OK ? value->tensor.data : NULL;
}

tn_value *tn_constant(tn_builder *b, tn_dtype dtype, int rank, const int64_t *dims,
                      const void *data)
{
    if (rank < 0 || rank > TN_MAX_RANK || !tn_dtype_is_valid(dtype))
        tn_builder_fail(b, TN_UNSUPPORTED, "a type or a rank is not known");
    tn_value *value = b->status == TN_OK ? tn_value_create(b->module, NULL) : NULL;
    if (!got(b, value))
        return &b->placeholder;
    tn_tensor *tensor = &value->tensor;
    tensor->dtype = dtype;
    tn_set_shape(tensor, rank, dims);
    b->status = tn_shape_check(tensor, b->err);
    if (!tn_shape_is_known(tensor))
        tn_builder_fail(b, TN_UNSUPPORTED, "a size is not fixed; fix it with --shape or --dim");
    tensor->data = tn_builder_allocate(b, tn_count(tensor), tn_element_size(tensor));
    if (!tensor->data)
        return &b->placeholder;
    if (data)
        memcpy(tensor->data, data, tn_byte_size(tensor));
    value->is_constant = true;
    return value;
}

tn_value *tn_scalar(tn_builder *b, tn_dtype dtype, double value)
{
    tn_value *scalar = tn_constant(b, dtype, 0, NULL, NULL);
    if (scalar->tensor.data)
        tn_set_double(&scalar->tensor, 0, value);
    return scalar;
}

tn_value *tn_scalar_like(tn_builder *b, const tn_value *like, double value)
{
    return tn_scalar(b, like->tensor.dtype, value);
}

tn_value *tn_int_scalar(tn_builder *b, tn_dtype dtype, int64_t value)
{
    tn_value *scalar = tn_constant(b, dtype, 0, NULL, NULL);
    if (scalar->tensor.data)
        tn_set_int(&scalar->tensor, 0, value);
    return scalar;
}

tn_value *tn_int_list(tn_builder *b, const int64_t *values, int count)
{
    for (int i = 0; values && i < count; i++)
        if (!tn_dim_is_number(values[i]))
            tn_builder_fail(b, TN_UNSUPPORTED, "a size is not fixed; fix it with --shape or --dim");
    return tn_constant(b, TN_INT64, 1, &(int64_t){count}, values);
}
