/* Operators and hardware that the application supplies. */
#include "session/custom.h"

#include <stdlib.h>
#include <string.h>

#include "base/options.h"
#include "onnx/writer.h"
#include "ops/builder.h"
#include "ops/constant.h"
#include "ops/table.h"

/* The state of a node that the application runs. */
typedef struct binding {
    tn_custom_fn shape, kernel;
    void *context;
    tn_array *attrs; /* one for each of the node's */
    const void *onnx;
    size_t onnx_size;
} binding;

struct tn_custom_call {
    tn_call *call;
    tn_array *inputs;
    bool is_running;
};

static tn_status describe_input(const tn_tensor *tensor, tn_arena *arena, tn_array *out,
                                tn_error *err)
{
    *out = (tn_array){.kind = TN_ARRAY_NONE};
    if (!tensor)
        return TN_OK;
    TN_TRY(tn_tensor_to_array(tensor, arena, out, err));
    int64_t *shape = TN_NEW(arena, int64_t, TN_MAX_RANK);
    if (!shape)
        return tn_out_of_memory(err);
    for (int i = 0; i < tensor->rank; i++)
        shape[i] = TN_MAX(tensor->dims[i], -1);
    out->shape = shape;
    return TN_OK;
}

static tn_status call_application(tn_call *c, tn_custom_fn function, bool is_running)
{
    tn_arena arena = {0};
    tn_custom_call call = {c, TN_NEW(&arena, tn_array, c->in_count), is_running};
    tn_status status = call.inputs ? TN_OK : tn_out_of_memory(c->err);
    for (int i = 0; i < c->in_count && status == TN_OK; i++)
        status = describe_input(c->in[i], &arena, &call.inputs[i], c->err);
    if (status == TN_OK) {
        tn_error theirs;
        theirs.message[0] = '\0';
        status = function(((const binding *)c->node->state)->context, &call, &theirs);
        theirs.message[sizeof theirs.message - 1] = '\0';
        if (status != TN_OK) {
            tn_error_set(c->err, status, "%s",
                         theirs.message[0] ? "" : "the application's function failed");
            tn_error_append(c->err, theirs.message);
        }
    }
    tn_arena_free(&arena);
    return status;
}

/* Takes over `onnx`, whose encoding ended with `status`. */
static tn_status keep_onnx(tn_module *module, binding *bound, tn_text *onnx, tn_status status,
                           tn_error *err)
{
    bound->onnx = onnx->bytes;
    bound->onnx_size = onnx->length;
    bool is_kept = tn_arena_defer(&module->arena, free, onnx->bytes);
    return status == TN_OK && (!is_kept || onnx->failed) ? tn_out_of_memory(err) : status;
}

static tn_status encode_node(const tn_node *node, binding *bound, tn_error *err)
{
    tn_text onnx = {0};
    return keep_onnx(node->graph->module, bound, &onnx, tn_onnx_encode_node(node, &onnx, err), err);
}

static tn_status infer_custom(tn_call *c)
{
    binding *bound = (binding *)c->node->state;
    if (c->dims &&
        bound->shape) /* only while compiling, when the input types have just become known */
        TN_TRY(encode_node(c->node, bound, c->err));
    return bound->shape ? call_application(c, bound->shape, false) : TN_OK;
}

static tn_status run_custom(tn_call *c)
{
    return call_application(c, ((const binding *)c->node->state)->kernel, true);
}

#define CUSTOM_FLAGS (TN_OP_IMPURE | TN_OP_ANY_TYPE)
static const tn_op shape_only = {.name = "Custom", .flags = CUSTOM_FLAGS, .infer = infer_custom};
static const tn_op runnable = {
    .name = "Custom", .flags = CUSTOM_FLAGS, .infer = infer_custom, .run = run_custom};

/* ---- The application's side ---- */

size_t tn_custom_input_count(const tn_custom_call *call)
{
    return (size_t)call->call->in_count;
}

size_t tn_custom_output_count(const tn_custom_call *call)
{
    return (size_t)call->call->out_count;
}

const tn_array *tn_custom_input(const tn_custom_call *call, size_t index)
{
    return index < tn_custom_input_count(call) ? &call->inputs[index] : NULL;
}

const tn_array *tn_custom_attribute(const tn_custom_call *call, const char *name)
{
    const tn_node *node = call->call->node;
    const tn_attr *attr = tn_attr_given(node, name);
    const tn_array *array =
        attr ? &((const binding *)node->state)->attrs[attr - node->attrs] : NULL;
    return array && array->dtype != TN_UNDEFINED ? array : NULL;
}

const void *tn_custom_onnx(const tn_custom_call *call, size_t *size)
{
    const binding *bound = call->call->node->state;
    if (size)
        *size = bound->onnx_size;
    return bound->onnx;
}

static tn_status allocate(tn_call *c, int index, const tn_tensor *wanted, void **data)
{
    tn_tensor *out = c->out[index];
    if (out->data && (out->dtype != wanted->dtype || !tn_shape_same(out, wanted)))
        return tn_fail(c->err, TN_INVALID_ARGUMENT, "output %d is %s, but was declared as %s",
                       index, tn_tensor_label(NULL, wanted).text, tn_tensor_label(NULL, out).text);
    if (!out->data) {
        tn_set_like(out, wanted);
        TN_TRY(tn_allocate_output(c, index));
    }
    if (data)
        *data = out->data;
    return TN_OK;
}

tn_status tn_custom_set_output(tn_custom_call *call, size_t index, tn_dtype dtype, int rank,
                               const int64_t *shape, void **data, tn_error *err)
{
    tn_call *c = call->call;
    if (index >= (size_t)c->out_count || !tn_dtype_is_valid(dtype) || rank < -1 ||
        rank > TN_MAX_RANK || (rank > 0 && !shape))
        return tn_fail(err, TN_INVALID_ARGUMENT,
                       "cannot set output %zu of %d to type %d and rank %d", index, c->out_count,
                       (int)dtype, rank);
    tn_tensor wanted = {.dtype = dtype, .rank = rank};
    for (int i = 0; i < rank; i++)
        wanted.dims[i] = shape[i] < 0 ? TN_DIM_UNKNOWN : shape[i];
    if (!call->is_running) {
        tn_set_like(c->out[index], &wanted);
        return TN_OK;
    }
    tn_status status = allocate(c, (int)index, &wanted, data);
    if (status != TN_OK && err)
        *err = *c->err;
    return status;
}

/* ---- Binding nodes ---- */

static tn_status describe_attr(tn_module *module, const tn_attr *attr, tn_array *out, tn_error *err)
{
    struct {
        int64_t count;
        float number;
        tn_string text;
    } *kept = tn_arena_zeroed(&module->arena, 1, sizeof *kept);
    if (!kept)
        return tn_out_of_memory(err);
    kept->count = (int64_t)attr->count;
    switch (attr->kind) {
    case TN_ATTR_INT:
        *out = (tn_array){.dtype = TN_INT64, .data = (void *)&attr->i};
        return TN_OK;
    case TN_ATTR_FLOAT:
        kept->number = (float)attr->f;
        *out = (tn_array){.dtype = TN_FLOAT32, .data = &kept->number};
        return TN_OK;
    case TN_ATTR_STRING:
        kept->text = (tn_string){attr->s, attr->count};
        *out = (tn_array){.dtype = TN_STRING, .data = &kept->text};
        return TN_OK;
    case TN_ATTR_INTS:
        *out = (tn_array){TN_INT64, 1, &kept->count, .data = (void *)attr->ints};
        return TN_OK;
    case TN_ATTR_FLOATS:
        *out = (tn_array){TN_FLOAT32, 1, &kept->count, .data = (void *)attr->floats};
        return TN_OK;
    case TN_ATTR_STRINGS:
        *out = (tn_array){TN_STRING, 1, &kept->count, .data = (void *)attr->strings};
        return TN_OK;
    case TN_ATTR_TENSOR:
        TN_TRY(tn_materialize(module, attr->tensor, err));
        return tn_tensor_to_array(&attr->tensor->tensor, &module->arena, out, err);
    default:
        return TN_OK;
    }
}

static tn_status bind_node(tn_node *node, const tn_custom_operator *custom, const tn_op *op,
                           tn_error *err)
{
    tn_module *module = node->graph->module;
    binding *bound = TN_NEW(&module->arena, binding, 1);
    tn_array *attrs = TN_NEW(&module->arena, tn_array, node->attr_count);
    if (!bound || !attrs)
        return tn_out_of_memory(err);
    *bound = (binding){custom->shape, custom->kernel, custom->context, .attrs = attrs};
    for (int i = 0; i < node->attr_count; i++)
        TN_TRY(describe_attr(module, &node->attrs[i], &attrs[i], err));
    if (op == &runnable) {
        TN_TRY(encode_node(node, bound, err));
        node->domain = "custom"; /* so that no fusion takes it for the standard operator */
    }
    node->op = op;
    node->state = bound;
    return TN_OK;
}

static tn_status add_shapes(tn_graph *graph, void *context, tn_error *err)
{
    const tn_module *module = graph->module;
    for (tn_node *node = graph->first; node; node = node->next) {
        const tn_custom_operator *custom =
            tn_options_find_operator(module->options, node->domain, node->type);
        if (tn_has_subgraphs(node))
            TN_TRY(tn_each_subgraph(node, add_shapes, context, err));
        else if (custom && custom->shape &&
                 !tn_find_op(module->ops, node->domain, node->type, node->opset))
            TN_TRY(bind_node(node, custom, &shape_only, err));
    }
    return TN_OK;
}

tn_status tn_add_custom_shapes(tn_graph *graph, tn_error *err)
{
    const tn_options *options = graph->module->options;
    return options && options->operator_count > 0 ? add_shapes(graph, NULL, err) : TN_OK;
}

static void note_missing(tn_text *missing, const tn_node *node)
{
    tn_text line = {0};
    tn_text_add(&line, "\n  Custom(\"");
    tn_text_name(&line, node->type);
    tn_text_add(&line, "\"), domain ");
    tn_text_name(&line, node->domain[0] ? node->domain : "ai.onnx");
    tn_text_add(&line, ", first at ");
    if (missing->length < 3000 && !strstr(tn_text_string(missing), tn_text_string(&line))) {
        tn_text_add(missing, tn_text_string(&line));
        tn_text_name(missing, tn_node_label(node).text);
    }
    missing->failed |= line.failed;
    tn_text_free(&line);
}

typedef struct roll {
    tn_text missing, *bound;
} roll;

static tn_status add_kernels(tn_graph *graph, void *context, tn_error *err)
{
    roll *nodes = context;
    for (tn_node *node = graph->first; node; node = node->next) {
        if (tn_is_primitive(node)) {
            TN_TRY(tn_each_subgraph(node, add_kernels, context, err));
            continue;
        }
        const tn_custom_operator *custom =
            tn_options_find_operator(graph->module->options, node->domain, node->type);
        if (!custom || tn_has_subgraphs(node)) {
            note_missing(&nodes->missing, node);
            continue;
        }
        tn_text_name(nodes->bound, node->domain[0] ? node->domain : "ai.onnx");
        tn_text_add(nodes->bound, ":");
        tn_text_name(nodes->bound, node->type);
        tn_text_add(nodes->bound, " (node '");
        tn_text_name(nodes->bound, node->name);
        tn_text_add(nodes->bound, "')\n");
        TN_TRY(bind_node(node, custom, &runnable, err));
    }
    return TN_OK;
}

tn_status tn_add_custom_kernels(tn_graph *graph, tn_text *bound, tn_error *err)
{
    roll nodes = {.bound = bound};
    tn_status status = add_kernels(graph, &nodes, err);
    if (status == TN_OK && (nodes.missing.failed || bound->failed))
        status = tn_out_of_memory(err);
    if (status == TN_OK && nodes.missing.length > 0) {
        status = tn_fail(err, TN_UNSUPPORTED, "the model needs operators that are not registered:");
        tn_error_append(err, nodes.missing.bytes);
        tn_error_append(err,
                        "\nRegister each with tn_options_add_operator() before opening the model.");
    }
    tn_text_free(&nodes.missing);
    return status;
}

tn_status tn_hand_over_core(tn_graph *core, int opset, tn_error *err)
{
    tn_module *module = core->module;
    int count = tn_output_count(core);
    binding *bound = TN_NEW(&module->arena, binding, 1);
    tn_value **outputs = TN_NEW(&module->arena, tn_value *, count);
    if (!bound || !outputs)
        return tn_out_of_memory(err);
    *bound = (binding){.kernel = module->options->core_executor,
                       .context = module->options->core_context};
    tn_text onnx = {0};
    TN_TRY(keep_onnx(module, bound, &onnx, tn_onnx_encode(core, opset, &onnx, err), err));

    tn_builder b;
    tn_builder_append(&b, core, err);
    tn_node *node =
        tn_emit_internal(&b, &runnable, bound, (tn_inputs){core->inputs, core->input_count},
                         TN_NO_ATTRS, outputs, count);
    if (!node)
        return b.status;
    node->name = "core";
    for (int i = 0; i < count; i++) {
        tn_set_like(&outputs[i]->tensor, &tn_output(core, i)->tensor);
        outputs[i]->name = core->output_names[i];
        tn_node_set_input(core->result, i, outputs[i]);
    }
    tn_remove_dead_nodes(core);
    return TN_OK;
}
