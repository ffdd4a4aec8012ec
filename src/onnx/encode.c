/* Encoding a named graph as ONNX's messages. */
#include "onnx/encode.h"

#include "ops/constant.h"
#include "ops/table.h"

typedef struct model_encoder {
    tn_encoder *e;
    const tn_named_graph *named;
    const tn_dims *dims;
    const tn_placer *placer;
    tn_error *err;
} model_encoder;

static tn_status put_graph(const model_encoder *m, int field, const tn_graph *graph);

/* ---- Types ---- */

static const char *dim_name(const tn_dims *dims, tn_dim dim)
{
    const tn_dim_info *info = tn_dim_lookup(dims, dim);
    return info ? info->name : NULL;
}

/* A declared number is not used: exporters leave the sizes of their example input there. */
static tn_dim best_dim(const tn_dims *dims, tn_dim inferred, tn_dim declared)
{
    if (inferred >= 0)
        return inferred;
    return dim_name(dims, declared)   ? declared
           : dim_name(dims, inferred) ? inferred
                                      : TN_DIM_UNKNOWN;
}

tn_tensor tn_onnx_declared_type(const tn_dims *dims, const tn_value *value,
                                const tn_tensor *declared)
{
    tn_tensor type = {0};
    tn_set_like(&type, &value->tensor);
    if (type.dtype == TN_UNDEFINED && declared) {
        tn_set_like(&type, declared);
        type.rank = TN_UNKNOWN_RANK;
    }
    if (type.is_absent && !type.is_sequence)
        type.rank = TN_UNKNOWN_RANK;
    if (declared && type.rank == TN_UNKNOWN_RANK && !declared->is_sequence)
        tn_set_rank(&type, declared->rank);
    bool same_rank = declared && declared->rank == type.rank;
    for (int i = 0; i < type.rank; i++)
        type.dims[i] = best_dim(dims, type.dims[i], same_rank ? declared->dims[i] : TN_DIM_UNKNOWN);
    return type;
}

/* Whether the symbol stands for every axis of its name, as in MLX's traces and older packages. */
static bool is_tied(const tn_dims *dims, tn_dim dim)
{
    const tn_dim *named = tn_map_get(&dims->interned, dim_name(dims, dim));
    return named && *named == dim;
}

static void put_shape(const model_encoder *m, const tn_tensor *type)
{
    tn_nesting shape = tn_begin_message(m->e, TENSOR_TYPE_SHAPE);
    for (int i = 0; i < type->rank; i++) {
        tn_nesting dim = tn_begin_message(m->e, WRAPPER_ITEM);
        const char *name = dim_name(m->dims, type->dims[i]);
        if (type->dims[i] >= 0)
            tn_put_int(m->e, DIM_VALUE, type->dims[i]);
        tn_put_string(m->e, DIM_PARAM, name);
        if (name && m->named->is_for_package && !is_tied(m->dims, type->dims[i]))
            tn_put_string(m->e, DIM_DENOTATION, TN_OWN_SIZE_MARK);
        tn_end_message(m->e, dim);
    }
    tn_end_message(m->e, shape);
}

static void put_type(const model_encoder *m, int field, tn_tensor type)
{
    tn_nesting outer = tn_begin_message(m->e, field);
    int kind = type.key_dtype     ? (type.is_sequence ? TYPE_MAP : TYPE_SEQUENCE)
               : type.is_optional ? TYPE_OPTIONAL
               : type.is_sequence ? TYPE_SEQUENCE
                                  : TYPE_TENSOR;
    tn_nesting inner = tn_begin_message(m->e, kind);
    if (kind == TYPE_MAP) {
        tn_put_int(m->e, MAP_KEY, type.key_dtype);
        put_type(m, MAP_VALUE, (tn_tensor){.dtype = type.dtype});
    } else if (type.key_dtype) {
        type.is_sequence = true;
        put_type(m, WRAPPER_ITEM, type);
    } else if (type.is_optional) {
        type.is_optional = false;
        put_type(m, WRAPPER_ITEM, type);
    } else if (type.is_sequence) {
        put_type(m, WRAPPER_ITEM, (tn_tensor){.dtype = type.dtype, .rank = TN_UNKNOWN_RANK});
    } else {
        tn_put_int(m->e, TENSOR_TYPE_ELEMENT, type.dtype);
        if (type.rank != TN_UNKNOWN_RANK)
            put_shape(m, &type);
    }
    tn_end_message(m->e, inner);
    tn_end_message(m->e, outer);
}

/* False if the element type is unknown, which leaves the name and what the source declared. Other
 * runtimes trust shapes, so only a model's outputs, which must have one, pass the source's on. */
static bool put_declaration(const model_encoder *m, int field, const tn_value *value,
                            const tn_tensor *declared, bool passes_shape_on)
{
    bool uses_declared = passes_shape_on || value->tensor.dtype == TN_UNDEFINED;
    tn_tensor type = tn_onnx_declared_type(m->dims, value, uses_declared ? declared : NULL);
    if (uses_declared && !passes_shape_on)
        type.rank = TN_UNKNOWN_RANK;
    const tn_string *foreign = declared ? declared->foreign_type : NULL;
    tn_nesting info = tn_begin_message(m->e, field);
    tn_put_string(m->e, INFO_NAME, value->name);
    if (type.dtype != TN_UNDEFINED)
        put_type(m, INFO_TYPE, type);
    else if (foreign)
        tn_put_bytes(m->e, INFO_TYPE, foreign->bytes, foreign->length);
    tn_end_message(m->e, info);
    return type.dtype != TN_UNDEFINED;
}

/* ---- Tensors ---- */

tn_status tn_encode_tensor(tn_encoder *e, const tn_value *value, const char *name,
                           const tn_placer *placer, tn_error *err)
{
    const tn_tensor *tensor = &value->tensor;
    if (tensor->is_sequence || tensor->is_absent || !tn_has_elements(value))
        return tn_fail(err, TN_UNSUPPORTED, "the constant '%s' is %s, which ONNX cannot store",
                       name ? name : "", tn_tensor_label(NULL, tensor).text);
    for (int i = 0; i < tensor->rank; i++)
        tn_put_int(e, TENSOR_DIMS, tensor->dims[i]);
    tn_put_int(e, TENSOR_DTYPE, tensor->dtype);
    tn_put_string(e, TENSOR_NAME, name);
    if (tensor->dtype == TN_STRING) {
        const tn_string *strings = tensor->data;
        for (size_t i = 0; i < tn_count(tensor); i++)
            tn_put_bytes(e, TENSOR_STRINGS, strings[i].bytes, strings[i].length);
        return TN_OK;
    }
    bool placed = false;
    if (placer)
        TN_TRY(placer->place(placer->context, value, e, &placed, err));
    if (placed)
        tn_put_int(e, TENSOR_LOCATION, LOCATION_EXTERNAL);
    else
        tn_put_weight(e, TENSOR_RAW, value);
    return TN_OK;
}

static tn_status put_tensor(const model_encoder *m, int field, const tn_value *value,
                            const char *name)
{
    tn_nesting tensor = tn_begin_message(m->e, field);
    TN_TRY(tn_encode_tensor(m->e, value, name, m->placer, m->err));
    tn_end_message(m->e, tensor);
    return TN_OK;
}

/* ---- Nodes ---- */

static tn_status put_attr_value(const model_encoder *m, const tn_attr *attr)
{
    tn_encoder *e = m->e;
    switch (attr->kind) {
    case TN_ATTR_FLOAT:
        tn_put_float(e, ATTR_F, (float)attr->f);
        break;
    case TN_ATTR_INT:
        tn_put_int(e, ATTR_I, attr->i);
        break;
    case TN_ATTR_STRING:
        tn_put_bytes(e, ATTR_S, attr->s, attr->count);
        break;
    case TN_ATTR_FLOATS:
        for (size_t i = 0; i < attr->count; i++)
            tn_put_float(e, ATTR_FLOATS, attr->floats[i]);
        break;
    case TN_ATTR_INTS:
        for (size_t i = 0; i < attr->count; i++)
            tn_put_int(e, ATTR_INTS, attr->ints[i]);
        break;
    case TN_ATTR_STRINGS:
        for (size_t i = 0; i < attr->count; i++)
            tn_put_bytes(e, ATTR_STRINGS, attr->strings[i].bytes, attr->strings[i].length);
        break;
    case TN_ATTR_TYPE:
        put_type(m, ATTR_TP, *attr->type);
        break;
    case TN_ATTR_TENSOR:
        return put_tensor(m, ATTR_T, attr->tensor, NULL);
    case TN_ATTR_GRAPH:
        return put_graph(m, ATTR_G, attr->graph);
    case TN_ATTR_OPAQUE:
        tn_text_append(&e->bytes, attr->s, attr->count);
        break;
    case TN_ATTR_NONE:
        break;
    }
    return TN_OK;
}

static tn_status put_attr(const model_encoder *m, const tn_attr *attr)
{
    tn_nesting message = tn_begin_message(m->e, NODE_ATTRIBUTE);
    TN_TRY(put_attr_value(m, attr));
    /* After the value, so that it overrides the name that an opaque attribute was read with. */
    tn_put_string(m->e, ATTR_NAME, attr->name);
    if (attr->kind != TN_ATTR_OPAQUE)
        tn_put_int(m->e, ATTR_TYPE, attr->kind);
    tn_end_message(m->e, message);
    return TN_OK;
}

static const char *edge_name(const tn_value *value)
{
    return value && value->name ? value->name : "";
}

/* An older opset may lack an optional input altogether, so omitted ones at the end are left out. */
static int listed_input_count(const tn_node *node)
{
    int count = node->input_count;
    while (node->op && count > 0 && !node->inputs[count - 1] && !tn_has_subgraphs(node))
        count--;
    return count;
}

static tn_status put_node(const model_encoder *m, const tn_node *node)
{
    tn_encoder *e = m->e;
    tn_nesting message = tn_begin_message(e, GRAPH_NODE);
    for (int i = 0, count = listed_input_count(node); i < count; i++)
        tn_put_string(e, NODE_INPUT, edge_name(node->inputs[i]));
    for (int i = 0, count = tn_onnx_output_count(node); i < count; i++)
        tn_put_string(e, NODE_OUTPUT, edge_name(node->outputs[i]));
    tn_put_string(e, NODE_NAME, node->name[0] ? node->name : NULL);
    tn_put_string(e, NODE_TYPE, node->type);
    for (int i = 0; i < node->attr_count; i++)
        if (!node->op || node->domain[0] ||
            tn_opset_has_attr(node, m->named->imports[0].version, node->attrs[i].name))
            TN_TRY(put_attr(m, &node->attrs[i]));
    tn_put_string(e, NODE_DOMAIN, node->domain[0] ? node->domain : NULL);
    tn_end_message(e, message);
    return TN_OK;
}

/* ---- Graphs ---- */

/* Readers can infer the types of ONNX's own operators, but not of the others. */
static void put_foreign_types(const model_encoder *m, const tn_node *node)
{
    for (int i = 0; (node->domain[0] || !node->signature) && i < node->output_count; i++) {
        const tn_value *output = node->outputs[i];
        if (output->name && output->tensor.dtype != TN_UNDEFINED && !tn_is_graph_output(output))
            put_declaration(m, GRAPH_VALUE_INFO, output, output->declared, false);
    }
}

static void put_frozen_inputs(const model_encoder *m, const tn_graph *graph)
{
    for (size_t i = 0; i < graph->frozen_count; i++) {
        tn_nesting info = tn_begin_message(m->e, GRAPH_VALUE_INFO);
        tn_put_string(m->e, INFO_NAME, graph->frozen_inputs[i].name);
        put_type(m, INFO_TYPE, *graph->frozen_inputs[i].type);
        tn_put_string(m->e, INFO_DOC, TN_FROZEN_MARK);
        tn_end_message(m->e, info);
    }
}

static tn_status put_interface(const model_encoder *m, const tn_graph *graph)
{
    bool is_main = graph == m->named->graph;
    for (int i = 0; i < graph->input_count; i++) {
        const tn_value *input = graph->inputs[i];
        if (input->default_value)
            TN_TRY(put_tensor(m, GRAPH_INITIALIZER, input->default_value, input->name));
        if (!put_declaration(m, GRAPH_INPUT, input, input->declared, false) && is_main)
            return tn_fail(m->err, TN_UNSUPPORTED,
                           "the type of '%s' is unknown, so it cannot be an input; declare it in "
                           "the model's value_info",
                           input->name);
    }
    for (int i = 0; i < tn_output_count(graph); i++)
        put_declaration(m, GRAPH_OUTPUT, tn_output(graph, i), graph->declared_outputs[i], is_main);
    if (m->named->is_for_package)
        put_frozen_inputs(m, graph);
    return TN_OK;
}

static tn_status put_graph(const model_encoder *m, int field, const tn_graph *graph)
{
    tn_nesting message = tn_begin_message(m->e, field);
    for (const tn_node *node = graph->first; node; node = node->next)
        TN_TRY(put_node(m, node));
    tn_put_string(m->e, GRAPH_NAME, graph->name);
    size_t count;
    tn_value *const *constants = tn_onnx_initializers(m->named, graph, &count);
    for (size_t i = 0; i < count; i++)
        TN_TRY(put_tensor(m, GRAPH_INITIALIZER, constants[i], constants[i]->name));
    tn_put_string(m->e, GRAPH_DOC, graph->doc);
    TN_TRY(put_interface(m, graph));
    for (const tn_node *node = graph->first; node; node = node->next)
        put_foreign_types(m, node);
    tn_end_message(m->e, message);
    return TN_OK;
}

tn_status tn_encode_model(tn_encoder *e, const tn_named_graph *named, const tn_placer *placer,
                          tn_error *err)
{
    const tn_module *module = named->graph->module;
    tn_put_int(e, MODEL_IR_VERSION, named->ir_version);
    tn_put_string(e, MODEL_PRODUCER, "tenon");
    tn_put_string(e, MODEL_PRODUCER_VERSION, TN_VERSION);
    tn_put_string(e, MODEL_DOMAIN, module->domain);
    if (module->model_version != 0)
        tn_put_int(e, MODEL_VERSION, module->model_version);
    tn_put_string(e, MODEL_DOC, module->doc);
    TN_TRY(put_graph(&(model_encoder){e, named, &module->dims, placer, err}, MODEL_GRAPH,
                     named->graph));
    for (size_t i = 0; i < named->import_count; i++) {
        tn_nesting import = tn_begin_message(e, MODEL_OPSET);
        tn_put_string(e, OPSET_DOMAIN, named->imports[i].domain);
        tn_put_int(e, OPSET_VERSION, named->imports[i].version);
        tn_end_message(e, import);
    }
    for (size_t i = 0; i < module->metadata_count; i++)
        tn_put_entry(e, MODEL_METADATA, module->metadata[i].key, module->metadata[i].value);
    return TN_OK;
}
