/* Makes a checked, inferred graph of a Graph IR document. */
#include "mlx/reader.h"

#include <stdlib.h>
#include <string.h>

#include "base/options.h"
#include "graph/stored.h"
#include "mlx/trace.h"
#include "ops/table.h"
#include "ops/tensor/view.h"

#define FIELDS "ir_version shapeless inputs keyword_inputs outputs constants nodes"
#define LARGE_WEIGHTS 65536 /* bytes */

typedef struct reader {
    tn_module *module;
    tn_arena *scratch;
    tn_mlx_document document;
    tn_graph *graph;
    tn_map values; /* by name */
    tn_value **constants;
    const tn_json_value **inputs; /* their descriptions */
    tn_node *node;                /* the next one to connect */
} reader;

typedef tn_status (*item_reader)(reader *r, const tn_json_value *item, size_t index, tn_error *err);

bool tn_mlx_recognize(const void *bytes, size_t size)
{
    return (size >= TN_MLX_MAGIC_SIZE && memcmp(bytes, TN_MLX_MAGIC, TN_MLX_MAGIC_SIZE) == 0) ||
           tn_json_first_character(bytes, size) == '{';
}

static size_t count_of(const reader *r, const char *field)
{
    const tn_json_value *list = tn_json_member(r->document.root, field);
    return list ? list->count : 0;
}

/* Calls `read` on each item of a top-level list. `what` names an item in errors. */
static tn_status read_list(reader *r, const char *field, const char *what, item_reader read,
                           tn_error *err)
{
    const tn_json_value *list;
    TN_TRY(tn_mlx_field(r->document.root, field, TN_JSON_ARRAY, &list, err));
    size_t index = 0;
    for (const tn_json_value *item = list->first; item; item = item->next, index++) {
        tn_status status = read(r, item, index, err);
        if (status == TN_OK)
            continue;
        const tn_json_value *name = tn_json_member(item, "name"), *op = tn_json_member(item, "op");
        if (op && op->length)
            return tn_wrap(err, status, "%s %zu (%s)", what, index, op->text);
        if (name && name->length)
            return tn_wrap(err, status, "%s '%s'", what, name->text);
        return tn_wrap(err, status, "%s %zu", what, index);
    }
    return TN_OK;
}

/* ---- Tensors --------------------------------------------------------------------------------- */

static tn_status define(reader *r, const tn_json_value *name, tn_value *value, tn_error *err)
{
    TN_TRY(tn_mlx_check_name(name, err));
    const tn_value *earlier = tn_map_get(&r->values, name->text);
    if (earlier)
        return tn_mlx_malformed(err, "the tensor '%s' is defined twice; it already comes from %s",
                                name->text,
                                earlier->producer   ? tn_node_label(earlier->producer).text
                                : earlier->is_input ? "an input"
                                                    : "a constant");
    if (!value || !(value->name = tn_arena_string(&r->module->arena, name->text, name->length)) ||
        !tn_map_put(&r->values, name->text, value))
        return tn_out_of_memory(err);
    return TN_OK;
}

static tn_status look_up(const reader *r, const tn_json_value *name, tn_value **out, tn_error *err)
{
    TN_TRY(tn_mlx_check_name(name, err));
    *out = tn_map_get(&r->values, name->text);
    if (!*out)
        return tn_mlx_malformed(err,
                                "the tensor '%s' is undefined: it is no input or constant, and no "
                                "node produces it",
                                name->text);
    return TN_OK;
}

static tn_status declare(reader *r, const tn_json_value *item, tn_value *value, tn_error *err)
{
    tn_tensor type;
    TN_TRY(tn_mlx_read_type(item, &type, err));
    TN_TRY(tn_limit_check((uint64_t)type.rank, r->module->limits.max_rank, "axes in one tensor",
                          "max-rank", err));
    if (value->declared)
        return tn_mlx_check_declared(&type, value->declared, err);
    value->declared = tn_arena_copy(&r->module->arena, &type, sizeof type);
    return value->declared ? TN_OK : tn_out_of_memory(err);
}

static tn_status read_leaf(reader *r, const tn_json_value *item, const char *fields, tn_value **out,
                           tn_error *err)
{
    const tn_json_value *name;
    TN_TRY(tn_mlx_check_fields(item, fields, err));
    TN_TRY(tn_mlx_field(item, "name", TN_JSON_STRING, &name, err));
    *out = tn_value_create(r->module, NULL);
    TN_TRY(define(r, name, *out, err));
    return declare(r, item, *out, err);
}

static tn_status read_input(reader *r, const tn_json_value *item, size_t index, tn_error *err)
{
    tn_value *input;
    const char *fields =
        r->document.is_binary ? "name shape dtype axis_names may_be_empty" : "name shape dtype";
    TN_TRY(read_leaf(r, item, fields, &input, err));
    input->tensor = *input->declared;
    input->tensor.dtype = tn_mlx_widen(input->tensor.dtype);
    r->inputs[index] = item;
    return tn_graph_add_input(r->graph, input) ? TN_OK : tn_out_of_memory(err);
}

static tn_status read_constant(reader *r, const tn_json_value *item, size_t index, tn_error *err)
{
    const char *fields =
        r->document.is_binary ? "name shape dtype offset" : "name shape dtype values";
    TN_TRY(read_leaf(r, item, fields, &r->constants[index], err));
    const tn_mlx_constant *constant = &r->document.constants[index];
    if (!constant->tensor.data && !tn_is_stored(&constant->stored))
        return tn_mlx_malformed(err, "the field 'values' is missing");
    r->constants[index]->tensor = constant->tensor;
    r->constants[index]->stored = constant->stored;
    r->constants[index]->is_constant = true;
    return TN_OK;
}

static tn_status read_keyword(reader *r, const tn_json_value *item, size_t index, tn_error *err)
{
    (void)index;
    const tn_json_value *name, *tensor;
    TN_TRY(tn_mlx_check_fields(item, "name tensor", err));
    TN_TRY(tn_mlx_field(item, "name", TN_JSON_STRING, &name, err));
    TN_TRY(tn_mlx_field(item, "tensor", TN_JSON_STRING, &tensor, err));
    const tn_value *value = tn_map_get(&r->values, tensor->text);
    if (!value || !value->is_input)
        return tn_mlx_malformed(err, "it names the tensor '%s', which is no input", tensor->text);
    return TN_OK;
}

static tn_status describe(reader *r, const tn_json_value *item, tn_value **out, tn_error *err)
{
    const tn_json_value *name;
    TN_TRY(tn_mlx_check_fields(item, "name shape dtype", err));
    TN_TRY(tn_mlx_field(item, "name", TN_JSON_STRING, &name, err));
    TN_TRY(look_up(r, name, out, err));
    return declare(r, item, *out, err);
}

static tn_status read_intermediate(reader *r, const tn_json_value *item, size_t index,
                                   tn_error *err)
{
    (void)index;
    tn_value *value;
    return describe(r, item, &value, err);
}

static tn_status read_output(reader *r, const tn_json_value *item, size_t index, tn_error *err)
{
    (void)index;
    tn_value *value;
    TN_TRY(describe(r, item, &value, err));
    return tn_graph_add_output(r->graph, value, value->name, NULL) ? TN_OK : tn_out_of_memory(err);
}

/* ---- Nodes ----------------------------------------------------------------------------------- */

static tn_status check_count(const char *pattern, size_t count, const char *what, tn_error *err)
{
    int least, most;
    tn_mlx_operand_range(pattern, &least, &most);
    if (count >= (size_t)least && count <= (size_t)most)
        return TN_OK;
    bool is_short = count < (size_t)least;
    return tn_mlx_malformed(err, "has %zu %s%s, but needs %s%d", count, what, count == 1 ? "" : "s",
                            least == most ? ""
                            : is_short    ? "at least "
                                          : "at most ",
                            is_short ? least : most);
}

static tn_status add_node(reader *r, const tn_json_value *op, size_t input_count,
                          size_t output_count, size_t index, tn_error *err)
{
    tn_arena *arena = &r->module->arena;
    const tn_mlx_primitive *primitive = tn_mlx_find(op->text);
    TN_TRY(check_count(primitive ? primitive->inputs : "?*", input_count, "input", err));
    TN_TRY(check_count(primitive ? primitive->outputs : "??*", output_count, "output", err));
    const char *type = primitive ? primitive->name : tn_arena_string(arena, op->text, op->length);
    tn_node *node =
        tn_node_create(r->module, TN_MLX_DOMAIN, type, (int)input_count, (int)output_count);
    tn_origin origin = {"", TN_MLX_DOMAIN, type, index, NULL};
    if (!type || !node || !(node->origin = tn_arena_copy(arena, &origin, sizeof origin)))
        return tn_out_of_memory(err);
    node->opset = 1;
    tn_node_insert(r->graph, node, NULL);
    return tn_resolve(r->module, node, err);
}

static tn_status read_node(reader *r, const tn_json_value *item, size_t index, tn_error *err)
{
    const tn_json_value *op, *inputs, *outputs, *arguments = NULL;
    TN_TRY(tn_mlx_check_fields(item, "op inputs outputs arguments", err));
    TN_TRY(tn_mlx_field(item, "op", TN_JSON_STRING, &op, err));
    TN_TRY(tn_mlx_check_name(op, err));
    TN_TRY(tn_mlx_field(item, "inputs", TN_JSON_ARRAY, &inputs, err));
    TN_TRY(tn_mlx_field(item, "outputs", TN_JSON_ARRAY, &outputs, err));
    if (tn_json_member(item, "arguments"))
        TN_TRY(tn_mlx_field(item, "arguments", TN_JSON_ARRAY, &arguments, err));

    TN_TRY(add_node(r, op, inputs->count, outputs->count, index, err));
    tn_node *node = r->graph->last;
    tn_value **output = node->outputs;
    for (const tn_json_value *name = outputs->first; name; name = name->next)
        TN_TRY(define(r, name, *output++, err));
    return node->op ? tn_mlx_read_arguments(r->module, node, arguments, r->scratch, err) : TN_OK;
}

static tn_status connect_node(reader *r, const tn_json_value *item, size_t index, tn_error *err)
{
    r->node = index == 0 ? r->graph->first : r->node->next;
    const tn_json_value *name = tn_json_member(item, "inputs")->first;
    for (int i = 0; name; name = name->next, i++) {
        tn_value *input;
        TN_TRY(look_up(r, name, &input, err));
        tn_node_set_input(r->node, i, input);
    }
    return TN_OK;
}

/* ---- The whole ------------------------------------------------------------------------------- */

static tn_status check_head(const tn_mlx_document *document, tn_error *err)
{
    const tn_json_value *root = document->root, *field;
    if (!tn_json_member(root, "nodes") && !tn_json_member(root, "inputs"))
        return tn_mlx_malformed(err, "this JSON is not MLX Graph IR: it has neither of the fields "
                                     "'inputs' and 'nodes'");
    int64_t version;
    if (tn_json_member(root, "ir_version")) {
        TN_TRY(tn_mlx_field(root, "ir_version", TN_JSON_NUMBER, &field, err));
        if (!tn_json_to_int(field->text, field->length, &version) || version != 1)
            return tn_mlx_malformed(err, "ir_version is %.20s, but tenon reads only version 1",
                                    field->text);
    }
    TN_TRY(tn_mlx_check_fields(
        root, document->is_binary ? FIELDS " tensors shares_weights" : FIELDS, err));
    return tn_mlx_field(root, "shapeless", TN_JSON_TRUE, &field, err);
}

static tn_status build(reader *r, tn_error *err)
{
    TN_TRY(tn_limit_check(count_of(r, "nodes"), r->module->limits.max_nodes, "nodes", "max-nodes",
                          err));
    r->graph = tn_graph_create(r->module, "mlx_graph");
    r->constants = TN_NEW(r->scratch, tn_value *, count_of(r, "constants"));
    r->inputs = TN_NEW(r->scratch, const tn_json_value *, count_of(r, "inputs"));
    if (!r->graph || !r->constants || !r->inputs)
        return tn_out_of_memory(err);
    TN_TRY(read_list(r, "inputs", "input", read_input, err));
    TN_TRY(read_list(r, "keyword_inputs", "keyword input", read_keyword, err));
    TN_TRY(read_list(r, "constants", "constant", read_constant, err));
    TN_TRY(read_list(r, "nodes", "node", read_node, err));
    TN_TRY(read_list(r, "nodes", "node", connect_node, err));
    TN_TRY(read_list(r, "outputs", "output", read_output, err));
    if (tn_json_member(r->document.root, "tensors"))
        TN_TRY(read_list(r, "tensors", "tensor", read_intermediate, err));
    return tn_graph_sort(r->graph, err);
}

/* MLX keeps a dense layer's weights transposed. Turning them in their own memory, which only this
 * reader knows to be unshared, saves folding from making a second copy of most of a model. */
static tn_status transpose_in_place(tn_module *module, tn_value *weights, tn_error *err)
{
    tn_node *node = tn_only_consumer(weights);
    tn_tensor *tensor = &weights->tensor;
    tn_attr swap = tn_ints("perm", (const int64_t[]){1, 0}, 2);
    if (!tn_mlx_is(node, "Transpose") || !tn_attr_equal(tn_attr_given(node, "perm"), &swap) ||
        tensor->rank != 2 || tn_byte_size(tensor) < LARGE_WEIGHTS)
        return TN_OK;
    void *old = malloc(tn_byte_size(tensor));
    if (!old || !tn_node_set_attr(module, node, tn_ints("perm", (const int64_t[]){0, 1}, 2))) {
        free(old);
        return tn_out_of_memory(err);
    }
    tn_view view;
    tn_view_begin(&view, memcpy(old, tensor->data, tn_byte_size(tensor)), tn_element_size(tensor));
    tn_view_add_axis(&view, tensor->dims[1], 1);
    tn_view_add_axis(&view, tensor->dims[0], tensor->dims[1]);
    tn_view_copy(NULL, &view, tensor->data);
    free(old);
    tn_set_shape(tensor, 2, (const tn_dim[]){tensor->dims[1], tensor->dims[0]});
    weights->declared = NULL;
    return TN_OK;
}

/* Large bfloat16 weights stay as they are, behind a cast. */
static tn_status widen_by_cast(reader *r, tn_value *weights, tn_error *err)
{
    tn_node *cast = tn_node_create(r->module, TN_MLX_DOMAIN, "AsType", 1, 1);
    tn_origin origin = {"", TN_MLX_DOMAIN, "AsType", 0, NULL};
    if (!cast || !tn_node_set_attr(r->module, cast, tn_int("dtype", TN_FLOAT32)) ||
        !(cast->origin = tn_arena_copy(&r->module->arena, &origin, sizeof origin)))
        return tn_out_of_memory(err);
    cast->opset = 1;
    weights->tensor.dtype = TN_BFLOAT16;
    weights->declared = NULL;
    tn_replace_uses(weights, cast->outputs[0]);
    weights->name = NULL;
    tn_node_set_input(cast, 0, weights);
    tn_node_insert(r->graph, cast, r->graph->first);
    return tn_resolve(r->module, cast, err);
}

static tn_status read_trace(reader *r, const tn_file *file, const tn_mlx_document *first,
                            tn_error *err)
{
    TN_TRY(tn_mlx_parse(r->module, r->scratch, file, first, &r->document, err));
    TN_TRY(check_head(&r->document, err));
    TN_TRY(build(r, err));
    TN_TRY(tn_mlx_settle_types(r->graph, r->scratch, err));
    TN_TRY(tn_mlx_fill_nulls(&r->document, r->constants, r->module, err));
    for (size_t i = 0; i < r->document.constant_count && !r->document.is_binary; i++)
        TN_TRY(transpose_in_place(r->module, r->constants[i], err));
    for (int i = 0; i < tn_output_count(r->graph); i++)
        r->graph->declared_outputs[i] = tn_output(r->graph, i)->declared;
    for (size_t i = 0; i < r->document.constant_count; i++)
        if (r->document.constants[i].is_bfloat16)
            TN_TRY(widen_by_cast(r, r->constants[i], err));
    return tn_mlx_infer_trace(r->graph, r->scratch, err);
}

static tn_status merge_with(const reader *first, const char *path, tn_error *err)
{
    reader r = {first->module, first->scratch, .values.arena = first->scratch};
    tn_file file;
    TN_TRY(tn_open_model_file(r.module, path, &file, err));
    if (!tn_mlx_recognize(file.bytes, file.size))
        return tn_mlx_malformed(err, "it is not MLX Graph IR");
    TN_TRY(read_trace(&r, &file, &first->document, err));
    tn_file_close(&file);
    return tn_mlx_merge_traces(first->graph, r.graph, first->inputs, r.scratch, &r.module->graph,
                               err);
}

tn_status tn_mlx_read(tn_module *module, const tn_file *file, tn_error *err)
{
    if (!tn_module_set_opset(module, "", TN_MLX_OPSET) ||
        !tn_module_set_opset(module, TN_MLX_DOMAIN, 1))
        return tn_out_of_memory(err);
    tn_arena scratch = {0};
    reader r = {module, &scratch, .values.arena = &scratch};
    tn_status status = read_trace(&r, file, NULL, err);
    module->graph = r.graph;
    const char *second = tn_option_text(module->options, "second-trace", NULL);
    if (status == TN_OK && second && (status = merge_with(&r, second, err)) != TN_OK)
        tn_error_prefix(err, "second trace %s", second);
    tn_arena_free(&scratch);
    return status;
}
