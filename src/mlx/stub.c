/* Writes a graph as `onnx_stub_v1`, the JSON form of an ONNX model. */
#include "mlx/stub.h"

#include <math.h>
#include <string.h>

#include "base/json_writer.h"
#include "base/number.h"
#include "onnx/writer.h"
#include "ops/constant.h"
#include "ops/table.h"

typedef struct writer {
    tn_json json;
    tn_module *module;
    tn_error *err;
} writer;

static void write_onnx_type(tn_json *json, const char *key, tn_dtype dtype)
{
    const char *name = dtype == TN_FLOAT32   ? "float"
                       : dtype == TN_FLOAT64 ? "double"
                                             : tn_dtype_name(dtype);
    char capitals[32];
    size_t length = 0;
    for (; *name && length < sizeof capitals; name++)
        if (*name != '_')
            capitals[length++] = (char)(*name >= 'a' ? *name - 'a' + 'A' : *name);
    tn_json_bytes(json, key, capitals, length);
}

/* Whole floats keep their point, and those that JSON lacks are "inf", "-inf" and "nan". */
static void write_float(tn_json *json, const char *key, double value)
{
    char text[TN_NUMBER_TEXT + 2];
    size_t length = strlen(tn_format_double(text, value, false));
    if (!isfinite(value)) {
        tn_json_string(json, key, text);
        return;
    }
    if (!strpbrk(text, ".e"))
        memcpy(text + length, ".0", 3);
    tn_json_raw(json, key, text);
}

static tn_status write_type(writer *w, const char *name, const tn_tensor *type)
{
    if (type->rank < 0 || type->is_sequence || type->is_optional || type->dtype == TN_STRING)
        return tn_fail(w->err, TN_UNSUPPORTED,
                       "the JSON form has only numeric tensors of a known rank, and '%s' is none; "
                       "write an .onnx file",
                       name);
    tn_json_string(&w->json, "name", name);
    tn_json_array(&w->json, "shape");
    for (int i = 0; i < type->rank; i++) {
        const tn_dim_info *symbol = tn_dim_lookup(&w->module->dims, type->dims[i]);
        if (type->dims[i] >= 0)
            tn_json_int(&w->json, NULL, type->dims[i]);
        else
            tn_json_string(&w->json, NULL, symbol ? symbol->name : NULL);
    }
    tn_json_end_array(&w->json);
    tn_json_string(&w->json, "dtype", tn_dtype_name(type->dtype));
    write_onnx_type(&w->json, "onnx_elem_type", type->dtype);
    return TN_OK;
}

static void write_element(tn_json *json, const char *key, const tn_tensor *tensor, size_t index)
{
    if (tensor->dtype == TN_BOOL)
        tn_json_bool(json, key, tn_get_int(tensor, index));
    else if (tensor->dtype == TN_UINT64)
        tn_json_uint(json, key, (uint64_t)tn_get_int(tensor, index));
    else if (tn_dtype_is_float(tensor->dtype))
        write_float(json, key, tn_get_double(tensor, index));
    else
        tn_json_int(json, key, tn_get_int(tensor, index));
}

static tn_status write_constant(writer *w, const char *key, tn_value *value)
{
    const tn_tensor *tensor = &value->tensor;
    const char *name = value->name ? value->name : "";
    if (tn_dtype_in(tensor->dtype, TN_TYPES_COMPLEX))
        return tn_fail(w->err, TN_UNSUPPORTED, "the constant '%s' is complex; write an .onnx file",
                       name);
    tn_json_object(&w->json, key);
    TN_TRY(write_type(w, name, tensor));
    TN_TRY(tn_materialize(w->module, value, w->err));
    if (tensor->rank == 0) {
        write_element(&w->json, "values", tensor, 0);
    } else {
        tn_json_array(&w->json, "values");
        for (size_t i = 0; i < tn_count(tensor); i++)
            write_element(&w->json, NULL, tensor, i);
        tn_json_end_array(&w->json);
    }
    tn_json_end_object(&w->json);
    return TN_OK;
}

static tn_status write_port(writer *w, const tn_value *value, const tn_tensor *declared)
{
    tn_tensor type = tn_onnx_declared_type(&w->module->dims, value, declared);
    tn_json_object(&w->json, NULL);
    TN_TRY(write_type(w, value->name, &type));
    tn_json_end_object(&w->json);
    return TN_OK;
}

static void write_list_attribute(tn_json *json, const tn_attr *attr)
{
    tn_json_array(json, attr->name);
    for (size_t i = 0; i < attr->count; i++)
        if (attr->kind == TN_ATTR_INTS)
            tn_json_int(json, NULL, attr->ints[i]);
        else if (attr->kind == TN_ATTR_FLOATS)
            write_float(json, NULL, attr->floats[i]);
        else
            tn_json_bytes(json, NULL, attr->strings[i].bytes, attr->strings[i].length);
    tn_json_end_array(json);
}

static tn_status write_attribute(writer *w, const tn_node *node, const tn_attr *attr)
{
    if (tn_is(node, "Cast") && !strcmp(attr->name, "to") && attr->kind == TN_ATTR_INT)
        write_onnx_type(&w->json, attr->name, (tn_dtype)attr->i);
    else if (attr->kind == TN_ATTR_INT)
        tn_json_int(&w->json, attr->name, attr->i);
    else if (attr->kind == TN_ATTR_FLOAT)
        write_float(&w->json, attr->name, attr->f);
    else if (attr->kind == TN_ATTR_STRING)
        tn_json_bytes(&w->json, attr->name, attr->s, attr->count);
    else if (attr->kind == TN_ATTR_INTS || attr->kind == TN_ATTR_FLOATS ||
             attr->kind == TN_ATTR_STRINGS)
        write_list_attribute(&w->json, attr);
    else if (attr->kind == TN_ATTR_TENSOR)
        return write_constant(w, attr->name, attr->tensor);
    else
        return tn_fail(w->err, TN_UNSUPPORTED,
                       "%s: the JSON form cannot hold its attribute '%s'; write an .onnx file",
                       tn_node_label(node).text, attr->name);
    return TN_OK;
}

static void write_names(tn_json *json, const char *key, tn_value *const *values, int count)
{
    tn_json_array(json, key);
    for (int i = 0; i < count; i++)
        tn_json_string(json, NULL, values[i] && values[i]->name ? values[i]->name : "");
    tn_json_end_array(json);
}

static tn_status write_node(writer *w, const tn_node *node, int opset)
{
    tn_json_object(&w->json, NULL);
    tn_json_string(&w->json, "name", node->name);
    tn_json_string(&w->json, "op_type", node->type);
    write_names(&w->json, "inputs", node->inputs, node->input_count);
    write_names(&w->json, "outputs", node->outputs, tn_onnx_output_count(node));
    tn_json_object(&w->json, "attributes");
    for (int i = 0; i < node->attr_count; i++)
        if (tn_opset_has_attr(node, opset, node->attrs[i].name))
            TN_TRY(write_attribute(w, node, &node->attrs[i]));
    tn_json_end_object(&w->json);
    if (node->domain[0])
        tn_json_string(&w->json, "domain", node->domain);
    tn_json_end_object(&w->json);
    return TN_OK;
}

static tn_status write_graph(writer *w, const tn_named_graph *named, int opset)
{
    const tn_graph *graph = named->graph;
    tn_json_string(&w->json, "name", graph->name);
    tn_json_array(&w->json, "inputs");
    for (int i = 0; i < graph->input_count; i++)
        TN_TRY(write_port(w, graph->inputs[i], graph->inputs[i]->declared));
    tn_json_end_array(&w->json);
    tn_json_array(&w->json, "outputs");
    for (int i = 0; i < tn_output_count(graph); i++)
        TN_TRY(write_port(w, tn_output(graph, i), graph->declared_outputs[i]));
    tn_json_end_array(&w->json);

    size_t count;
    tn_value *const *initializers = tn_onnx_initializers(named, graph, &count);
    tn_json_array(&w->json, "initializers");
    for (size_t i = 0; i < count; i++)
        TN_TRY(write_constant(w, NULL, initializers[i]));
    tn_json_end_array(&w->json);
    tn_json_array(&w->json, "nodes");
    for (const tn_node *node = graph->first; node; node = node->next)
        TN_TRY(write_node(w, node, opset));
    tn_json_end_array(&w->json);
    return TN_OK;
}

static bool name_added(tn_arena *arena, tn_value *value, size_t index, const char *label)
{
    if (!value || value->name || !value->uses)
        return true;
    value->name = tn_arena_format(arena, "__mlxir_aux_node%zu_%s", index, label);
    return value->name != NULL;
}

/* The naming step then makes these distinct. */
static bool name_as_mlx_onnx_does(tn_graph *graph)
{
    tn_arena *arena = &graph->module->arena;
    bool is_named = true;
    for (tn_node *node = graph->first; node && is_named; node = node->next) {
        size_t index = node->origin ? node->origin->index : 0;
        const char *name =
            node->name[0] ? node->name : tn_arena_format(arena, "node_%zu_%s", index, node->type);
        is_named = name != NULL;
        node->name = name ? name : "";
        for (int i = 0; i < node->input_count; i++)
            is_named &= name_added(arena, node->inputs[i], index, "constant");
        for (int i = 0; i < node->output_count; i++)
            is_named &= name_added(arena, node->outputs[i], index, node->type);
    }
    return is_named;
}

tn_status tn_onnx_encode_stub(tn_graph *graph, int opset, tn_text *out, tn_error *err)
{
    writer w = {{.text = out}, graph->module, err};
    tn_named_graph named;
    if (!name_as_mlx_onnx_does(graph))
        return tn_out_of_memory(err);
    TN_TRY(tn_onnx_name_graph(graph, opset, &named, err));
    tn_json_object(&w.json, NULL);
    tn_json_string(&w.json, "format", "onnx_stub_v1");
    tn_json_int(&w.json, "ir_version", 1);
    tn_json_int(&w.json, "opset", opset);
    tn_json_string(&w.json, "producer_name", "mlx-ruby"); /* a fixed part of the format */
    tn_json_object(&w.json, "graph");
    TN_TRY(write_graph(&w, &named, opset));
    tn_json_end_object(&w.json);
    tn_json_end_object(&w.json);
    tn_text_add(out, "\n");
    return out->failed ? tn_out_of_memory(err) : TN_OK;
}
