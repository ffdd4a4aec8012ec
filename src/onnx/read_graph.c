/* Reading a graph: its initializers, inputs, declarations and outputs. */
#include <string.h>

#include "onnx/scope.h"
#include "ops/infer.h"

/* Before this version every initializer had to be listed as an input, so that meant nothing. */
#define FIRST_IR_WITH_DEFAULTS 4

typedef struct declaration {
    tn_string name;
    const tn_tensor *type; /* NULL if none is given */
    bool is_frozen;
} declaration;

static tn_status read_initializers(tn_reader *r, tn_scope *scope, const tn_message *graph,
                                   int field)
{
    tn_string bytes;
    TN_EACH_ITEM (bytes, graph, field) {
        tn_value *value;
        TN_TRY(tn_reader_spend(r, 0));
        TN_TRY(field == GRAPH_INITIALIZER ? tn_decode_tensor(&r->decoder, bytes, &value, r->err)
                                          : tn_decode_sparse(&r->decoder, bytes, &value, r->err));
        tn_string name = {value->name, value->name ? strlen(value->name) : 0};
        tn_binding *earlier = tn_scope_own(scope, name);
        if (earlier)
            earlier->value = value; /* ONNX Runtime too takes the last that is listed */
        else
            TN_TRY(tn_scope_define(r, scope, name, (tn_binding){value, scope->frame, false}));
        if (r->decoder.weights && value->name && value->name[0] == TN_UNNAMED_MARK)
            value->name = NULL;
    }
    return TN_OK;
}

static tn_status keep_foreign_type(tn_reader *r, tn_string encoded, tn_tensor *type)
{
    tn_arena *arena = &r->module->arena;
    encoded.bytes = tn_arena_copy(arena, encoded.bytes, encoded.length);
    type->foreign_type = encoded.bytes ? tn_arena_copy(arena, &encoded, sizeof encoded) : NULL;
    return type->foreign_type ? TN_OK : tn_out_of_memory(r->err);
}

static tn_status read_declaration(tn_reader *r, tn_string bytes, declaration *out)
{
    tn_message info;
    TN_TRY(tn_message_parse(bytes, &tn_info_schema, &info, r->err));
    *out = (declaration){info.fields[INFO_NAME].bytes, NULL,
                         r->decoder.weights &&
                             tn_bytes_are(info.fields[INFO_DOC].bytes, TN_FROZEN_MARK)};
    if (info.fields[INFO_TYPE].bytes.length == 0)
        return TN_OK;
    tn_tensor *type = TN_NEW(&r->module->arena, tn_tensor, 1);
    if (!type)
        return tn_out_of_memory(r->err);
    out->type = type;
    tn_string encoded = info.fields[INFO_TYPE].bytes;
    tn_status status = tn_decode_type(&r->decoder, encoded, type, r->err);
    if (status != TN_OK)
        return tn_wrap(r->err, status, "tensor '%.*s'", TN_SHOWN(out->name));
    return type->dtype == TN_UNDEFINED ? keep_foreign_type(r, encoded, type) : TN_OK;
}

static tn_status check_model_input(tn_reader *r, const tn_value *input)
{
    if (!input->declared)
        return tn_fail(r->err, TN_INVALID_MODEL, "input '%s' has no type", input->name);
    if (input->declared->dtype == TN_UNDEFINED ||
        (input->declared->key_dtype && !input->declared->is_sequence))
        return tn_fail(
            r->err, TN_UNSUPPORTED,
            "input '%s' is not a tensor, sequence, map or optional of a known element type",
            input->name);
    return TN_OK;
}

/* Where the default contradicts the declaration, the size is left free. */
static void cover_default(tn_dims *dims, tn_tensor *type, const tn_tensor *given)
{
    if (type->dtype != given->dtype || type->is_sequence || type->is_optional ||
        (type->rank >= 0 && type->rank != given->rank))
        tn_set_like(type, given);
    for (int i = 0; i < type->rank; i++)
        if (tn_dim_differs(type->dims[i], given->dims[i]))
            type->dims[i] = tn_dim_fresh(dims);
}

static tn_status add_frozen(tn_reader *r, tn_graph *graph, const declaration *input,
                            const tn_tensor *type)
{
    tn_frozen_input frozen = {.type = type};
    TN_TRY(tn_copy_name(&r->module->arena, input->name, &frozen.name, r->err));
    return tn_graph_add_frozen(graph, frozen) ? TN_OK : tn_out_of_memory(r->err);
}

static tn_status read_input(tn_reader *r, tn_scope *scope, tn_string bytes)
{
    declaration input;
    TN_TRY(read_declaration(r, bytes, &input));
    tn_graph *graph = scope->frame->graph;
    tn_binding *earlier = tn_scope_own(scope, input.name);
    tn_value *initializer = earlier && earlier->value->is_constant ? earlier->value : NULL;
    if ((initializer && scope->outer) || (earlier && earlier->value->default_value))
        return TN_OK;
    if (initializer && !r->decoder.weights && r->module->ir_version < FIRST_IR_WITH_DEFAULTS)
        return add_frozen(r, graph, &input, &initializer->tensor);

    const char *name;
    TN_TRY(tn_copy_name(&r->module->arena, input.name, &name, r->err));
    tn_value *value = tn_value_create(r->module, name);
    if (!value || !tn_graph_add_input(graph, value))
        return tn_out_of_memory(r->err);
    if ((value->declared = input.type))
        value->tensor = *input.type;
    if (scope->outer && !value->tensor.is_sequence)
        value->tensor.rank = TN_UNKNOWN_RANK; /* the node that owns the subgraph decides */
    if (initializer) {
        cover_default(&r->module->dims, &value->tensor, &initializer->tensor);
        value->default_value = initializer;
        earlier->value = value;
        return TN_OK;
    }
    TN_TRY(tn_scope_define(r, scope, input.name, (tn_binding){value, scope->frame, false}));
    return scope->outer ? TN_OK : check_model_input(r, value);
}

static void declare(const tn_reader *r, const tn_scope *scope, const declaration *declared)
{
    const tn_binding *binding = tn_scope_own(scope, declared->name);
    tn_value *value = binding ? binding->value : NULL;
    if (!value || !declared->type || value->is_input || value->is_constant || value->is_assured)
        return;
    value->declared = declared->type;
    /* A package's nodes may rest on what it says of a custom operator's result. */
    value->is_assured = r->decoder.weights && value->uses && tn_is_of_unknown_operator(value);
}

static tn_status read_value_info(tn_reader *r, const tn_scope *scope, tn_string bytes)
{
    declaration info;
    TN_TRY(read_declaration(r, bytes, &info));
    if (info.is_frozen && info.type)
        return add_frozen(r, scope->frame->graph, &info, info.type);
    declare(r, scope, &info);
    return TN_OK;
}

static tn_status read_output(tn_reader *r, const tn_scope *scope, tn_string bytes)
{
    declaration output;
    const char *name;
    tn_value *value;
    TN_TRY(read_declaration(r, bytes, &output));
    TN_TRY(tn_copy_name(&r->module->arena, output.name, &name, r->err));
    declare(r, scope, &output);
    tn_status status = tn_scope_read(r, scope, output.name, &value);
    if (status != TN_OK)
        return tn_wrap(r->err, status, "the graph's outputs");
    if (!value)
        return tn_fail(r->err, TN_INVALID_MODEL, "output %d of the graph has no name or no value",
                       tn_output_count(scope->frame->graph));
    return tn_graph_add_output(scope->frame->graph, value, name, output.type)
               ? TN_OK
               : tn_out_of_memory(r->err);
}

static tn_status create_graph(tn_reader *r, const tn_message *message, tn_frame *frame)
{
    tn_arena *arena = &r->module->arena;
    tn_string name = message->fields[GRAPH_NAME].bytes, doc = message->fields[GRAPH_DOC].bytes;
    const char *kept = tn_arena_string(arena, name.bytes, name.length);
    frame->graph = kept ? tn_graph_create(r->module, kept) : NULL;
    if (!frame->graph ||
        (doc.length > 0 && !(frame->graph->doc = tn_arena_string(arena, doc.bytes, doc.length))))
        return tn_out_of_memory(r->err);
    return TN_OK;
}

tn_status tn_read_graph(tn_reader *r, tn_string bytes, const tn_scope *outer, tn_frame *frame)
{
    tn_scope scope = {
        .names = {.arena = r->scratch},
        .outer = outer,
        .invocation = outer ? outer->invocation : NULL,
        .frame = frame,
    };
    tn_message graph;
    tn_string item;
    TN_TRY(tn_message_parse(bytes, &tn_graph_schema, &graph, r->err));
    TN_TRY(create_graph(r, &graph, frame));
    TN_TRY(read_initializers(r, &scope, &graph, GRAPH_INITIALIZER));
    TN_TRY(read_initializers(r, &scope, &graph, GRAPH_SPARSE_INITIALIZER));
    TN_EACH_ITEM (item, &graph, GRAPH_INPUT)
        TN_TRY(read_input(r, &scope, item));
    TN_TRY(tn_declare_nodes(r, &scope, &graph, GRAPH_NODE));
    TN_TRY(tn_read_nodes(r, &scope, &graph, GRAPH_NODE));
    TN_EACH_ITEM (item, &graph, GRAPH_VALUE_INFO)
        TN_TRY(read_value_info(r, &scope, item));
    TN_EACH_ITEM (item, &graph, GRAPH_OUTPUT)
        TN_TRY(read_output(r, &scope, item));
    return tn_graph_sort(frame->graph, r->err);
}
