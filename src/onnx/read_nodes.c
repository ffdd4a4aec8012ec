/* Reading the nodes of a graph or a function. */
#include "onnx/scope.h"

/* Keeps counts within an int, with room for captures. */
#define MOST_EDGES (1 << 24)

static tn_status declare_output(tn_reader *r, tn_scope *scope, tn_string name, bool is_weight)
{
    tn_binding *binding = tn_scope_own(scope, name);
    if (binding && binding->is_pending) {
        binding->is_pending = false;
        return TN_OK;
    }
    /* Names inside a function repeat with every call, so they name no tensor of the model. */
    const char *kept = NULL;
    if (!scope->invocation && !(r->decoder.weights && name.bytes[0] == TN_UNNAMED_MARK))
        TN_TRY(tn_copy_name(&r->module->arena, name, &kept, r->err));
    tn_value *value = tn_value_create(r->module, kept);
    if (!value)
        return tn_out_of_memory(r->err);
    /* To ONNX Runtime a Constant node is one more initializer, and the last of a name counts. */
    if (is_weight && binding && !scope->invocation && binding->value->is_constant) {
        binding->value = value;
        return TN_OK;
    }
    return tn_scope_define(r, scope, name, (tn_binding){value, scope->frame, false});
}

tn_status tn_declare_nodes(tn_reader *r, tn_scope *scope, const tn_message *parent, int field)
{
    TN_TRY(tn_reader_spend(r, parent->fields[field].count));
    tn_string bytes, name;
    TN_EACH_ITEM (bytes, parent, field) {
        tn_message node;
        TN_TRY(tn_message_parse(bytes, &tn_node_schema, &node, r->err));
        bool is_weight = tn_bytes_are(node.fields[NODE_TYPE].bytes, "Constant");
        TN_EACH_ITEM (name, &node, NODE_OUTPUT)
            if (name.length > 0)
                TN_TRY(declare_output(r, scope, name, is_weight));
    }
    return TN_OK;
}

static tn_status find_opset(tn_reader *r, const tn_scope *scope, const char *domain, int *out)
{
    const tn_opset *opset =
        scope->invocation ? tn_map_get(&scope->invocation->function->opsets, domain) : NULL;
    if (!opset)
        opset = tn_map_get(&r->opsets, domain);
    if (!opset && !domain[0])
        return tn_fail(r->err, TN_INVALID_MODEL,
                       "the model does not say which opset of ONNX it uses; the file may be "
                       "truncated, or its exporter left out opset_import");
    *out = opset ? opset->version : 1;
    return TN_OK;
}

tn_status tn_append_node(tn_reader *r, const tn_scope *scope, const char *domain, const char *type,
                         size_t input_count, size_t output_count, tn_node **out)
{
    if (input_count > MOST_EDGES || output_count > MOST_EDGES)
        return tn_fail(r->err, TN_LIMIT, "it has more than the limit of %d inputs or outputs",
                       MOST_EDGES);
    tn_node *node = *out = tn_node_create(r->module, domain, type, (int)input_count, 0);
    if (!node || !(node->outputs = TN_NEW(&r->module->arena, tn_value *, output_count)))
        return tn_out_of_memory(r->err);
    node->output_count = (int)output_count;
    node->origin = scope->call;
    tn_node_insert(scope->frame->graph, node, NULL);
    return find_opset(r, scope, domain, &node->opset);
}

void tn_claim_output(tn_node *node, int index, tn_value *value)
{
    value->producer = node;
    value->output_index = index;
    node->outputs[index] = value;
}

static tn_status connect(tn_reader *r, const tn_scope *scope, const tn_message *message,
                         tn_node *node)
{
    tn_string name;
    int index = 0;
    TN_EACH_ITEM (name, message, NODE_INPUT) {
        tn_value *input;
        TN_TRY(tn_scope_read(r, scope, name, &input));
        tn_node_set_input(node, index++, input);
    }
    index = 0;
    TN_EACH_ITEM (name, message, NODE_OUTPUT) {
        const tn_binding *binding = tn_scope_own(scope, name);
        tn_value *output = binding ? binding->value : tn_value_create(r->module, NULL);
        if (!output)
            return tn_out_of_memory(r->err);
        tn_claim_output(node, index++, output);
    }
    return TN_OK;
}

static tn_status read_node(tn_reader *r, const tn_scope *scope, const tn_message *message,
                           tn_origin *own)
{
    if (!own->type[0])
        return tn_fail(r->err, TN_INVALID_MODEL, "it names no operator");
    tn_origin *origin = scope->call ? scope->call : own;
    tn_function *function;
    TN_TRY(tn_find_function(r, message, &function));
    if (function)
        return tn_inline_call(r, scope, message, function, origin);

    tn_node *node;
    TN_TRY(tn_append_node(r, scope, own->domain, own->type, message->fields[NODE_INPUT].count,
                          message->fields[NODE_OUTPUT].count, &node));
    node->origin = origin;
    node->name = scope->call ? "" : own->name;
    TN_TRY(connect(r, scope, message, node));
    return tn_read_attrs(r, scope, message, node);
}

static tn_status read_origin(tn_reader *r, const tn_message *node, tn_origin **out)
{
    tn_arena *arena = &r->module->arena;
    tn_origin *origin = *out = TN_NEW(arena, tn_origin, 1);
    if (!origin)
        return tn_out_of_memory(r->err);
    tn_string domain = tn_plain_domain(node->fields[NODE_DOMAIN].bytes);
    TN_TRY(tn_copy_name(arena, node->fields[NODE_NAME].bytes, &origin->name, r->err));
    TN_TRY(tn_copy_name(arena, node->fields[NODE_TYPE].bytes, &origin->type, r->err));
    return tn_copy_name(arena, domain, &origin->domain, r->err);
}

tn_status tn_read_nodes(tn_reader *r, tn_scope *scope, const tn_message *parent, int field)
{
    tn_string bytes;
    size_t index = 0;
    TN_EACH_ITEM (bytes, parent, field) {
        tn_message message;
        tn_origin *origin;
        TN_TRY(tn_message_parse(bytes, &tn_node_schema, &message, r->err));
        TN_TRY(read_origin(r, &message, &origin));
        origin->index = index++;
        tn_status status = read_node(r, scope, &message, origin);
        if (status != TN_OK)
            return tn_reader_wrap(r, status, "%s",
                                  tn_node_label(&(tn_node){.origin = origin}).text);
    }
    return TN_OK;
}
