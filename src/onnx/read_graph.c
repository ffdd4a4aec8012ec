/* Reading a graph: its initializers, inputs, declarations and outputs. */
#include <string.h>

#include "onnx/scope.h"

typedef struct declaration {
    tn_string name;
    const tn_tensor *type; /* NULL if none is given */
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
    *out = (declaration){info.fields[INFO_NAME].bytes, NULL};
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
    if (input->declared->dtype == TN_UNDEFINED)
        return tn_fail(r->err, TN_UNSUPPORTED,
                       "input '%s' is not a tensor, sequence or optional of a known element type",
                       input->name);
    return TN_OK;
}

static tn_status read_input(tn_reader *r, tn_scope *scope, tn_string bytes)
{
    declaration input;
    TN_TRY(read_declaration(r, bytes, &input));
    const tn_binding *earlier = tn_scope_own(scope, input.name);
    if (earlier && earlier->value->is_constant)
        return TN_OK; /* old exporters list every weight as an input too */

    const char *name;
    TN_TRY(tn_copy_name(&r->module->arena, input.name, &name, r->err));
    tn_value *value = tn_value_create(r->module, name);
    if (!value || !tn_graph_add_input(scope->frame->graph, value))
        return tn_out_of_memory(r->err);
    if ((value->declared = input.type))
        value->tensor = *input.type;
    TN_TRY(tn_scope_define(r, scope, input.name, (tn_binding){value, scope->frame, false}));
    return scope->outer ? TN_OK : check_model_input(r, value);
}

static void declare(const tn_scope *scope, const declaration *declared)
{
    const tn_binding *binding = tn_scope_own(scope, declared->name);
    if (binding && declared->type && !binding->value->is_input && !binding->value->is_constant)
        binding->value->declared = declared->type;
}

/* Exporters declare the rank that they traced, though a Squeeze or an If may give another. Where
 * no node needs that rank, it is not assumed. */
static tn_status leave_rank_open(tn_reader *r, tn_value *output)
{
    const tn_tensor *declared = output->declared;
    if (output->uses || !output->producer || output->producer->domain[0] || !declared ||
        declared->is_sequence)
        return TN_OK;
    tn_tensor *open = tn_arena_copy(&r->module->arena, declared, sizeof *declared);
    if (!open)
        return tn_out_of_memory(r->err);
    open->rank = TN_UNKNOWN_RANK;
    output->declared = open;
    return TN_OK;
}

static tn_status read_output(tn_reader *r, const tn_scope *scope, tn_string bytes)
{
    declaration output;
    const char *name;
    tn_value *value;
    TN_TRY(read_declaration(r, bytes, &output));
    TN_TRY(tn_copy_name(&r->module->arena, output.name, &name, r->err));
    declare(scope, &output);
    tn_status status = tn_scope_read(r, scope, output.name, &value);
    if (status != TN_OK)
        return tn_wrap(r->err, status, "the graph's outputs");
    if (!value)
        return tn_fail(r->err, TN_INVALID_MODEL, "output %d of the graph has no name or no value",
                       tn_output_count(scope->frame->graph));
    if (!scope->outer)
        TN_TRY(leave_rank_open(r, value));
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
    TN_EACH_ITEM (item, &graph, GRAPH_VALUE_INFO) {
        declaration info;
        TN_TRY(read_declaration(r, item, &info));
        declare(&scope, &info);
    }
    TN_TRY(tn_read_nodes(r, &scope, &graph, GRAPH_NODE));
    TN_EACH_ITEM (item, &graph, GRAPH_OUTPUT)
        TN_TRY(read_output(r, &scope, item));
    return tn_graph_sort(frame->graph, r->err);
}
