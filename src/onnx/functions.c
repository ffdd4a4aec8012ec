/* Model-local functions, which are inlined as they are read. */
#include "onnx/scope.h"
#include "ops/table.h"

/* Sizes stop growing here, far above any limit, so that adding two cannot overflow. */
#define HUGE_SIZE (UINT64_C(1) << 60)

/* Each call parses the function again, so its length counts against the limit on nodes too. */
#define BYTES_PER_NODE 1024

static tn_text function_key(tn_string domain, tn_string name, tn_string overload)
{
    const tn_string parts[] = {tn_plain_domain(domain), name, overload};
    tn_text key = {0};
    for (size_t i = 0; i < TN_COUNT(parts); i++) {
        tn_text_append(&key, &parts[i].length, sizeof parts[i].length);
        tn_text_append(&key, parts[i].length ? parts[i].bytes : "", parts[i].length);
    }
    return key;
}

static tn_status store_function(tn_reader *r, const tn_text *key, tn_function *function)
{
    if (key->failed)
        return tn_out_of_memory(r->err);
    if (tn_map_find(&r->functions, key->bytes, key->length))
        return tn_fail(r->err, TN_INVALID_MODEL, "function '%s' is defined twice", function->name);
    return tn_map_store(&r->functions, key->bytes, key->length, function)
               ? TN_OK
               : tn_out_of_memory(r->err);
}

tn_status tn_declare_function(tn_reader *r, tn_string bytes)
{
    tn_message message;
    TN_TRY(tn_message_parse(bytes, &tn_function_schema, &message, r->err));
    const tn_field *fields = message.fields;
    tn_function *function = TN_NEW(r->scratch, tn_function, 1);
    if (!function)
        return tn_out_of_memory(r->err);
    *function = (tn_function){.bytes = bytes, .opsets = {.arena = r->scratch}};
    TN_TRY(tn_copy_name(r->scratch, fields[FUNCTION_NAME].bytes, &function->name, r->err));
    TN_TRY(tn_read_opsets(r, &message, FUNCTION_OPSET, &function->opsets));

    /* ONNX's own operators mean what the specification says, whatever a model defines. */
    const tn_opset *own = tn_map_get(&r->opsets, "");
    if (own && tn_plain_domain(fields[FUNCTION_DOMAIN].bytes).length == 0 &&
        tn_find_signature(function->name, own->version))
        return TN_OK;
    tn_text key = function_key(fields[FUNCTION_DOMAIN].bytes, fields[FUNCTION_NAME].bytes,
                               fields[FUNCTION_OVERLOAD].bytes);
    tn_status status = store_function(r, &key, function);
    tn_text_free(&key);
    return status;
}

tn_status tn_find_function(tn_reader *r, const tn_message *node, tn_function **out)
{
    *out = NULL;
    if (r->functions.count == 0)
        return TN_OK;
    tn_text key = function_key(node->fields[NODE_DOMAIN].bytes, node->fields[NODE_TYPE].bytes,
                               node->fields[NODE_OVERLOAD].bytes);
    tn_status status = key.failed ? tn_out_of_memory(r->err) : TN_OK;
    if (status == TN_OK)
        *out = tn_map_find(&r->functions, key.bytes, key.length);
    tn_text_free(&key);
    return status;
}

/* ---- Counting first, so that calls which double at every level are refused at once ---- */

static tn_status count_function(tn_reader *r, tn_function *function);
static tn_status count_body(tn_reader *r, tn_string bytes, const tn_schema *schema, int field,
                            uint64_t *size);

static tn_status count_node(tn_reader *r, tn_string bytes, uint64_t *size)
{
    tn_message node, attr;
    tn_function *callee;
    TN_TRY(tn_message_parse(bytes, &tn_node_schema, &node, r->err));
    TN_TRY(tn_find_function(r, &node, &callee));
    if (callee)
        TN_TRY(count_function(r, callee));
    *size = TN_MIN(*size + 1 + (callee ? callee->size : 0), HUGE_SIZE);
    tn_string item;
    TN_EACH_ITEM (item, &node, NODE_ATTRIBUTE) {
        TN_TRY(tn_message_parse(item, &tn_attr_schema, &attr, r->err));
        if (attr.fields[ATTR_G].count > 0)
            TN_TRY(count_body(r, attr.fields[ATTR_G].bytes, &tn_graph_schema, GRAPH_NODE, size));
    }
    return TN_OK;
}

static tn_status count_body(tn_reader *r, tn_string bytes, const tn_schema *schema, int field,
                            uint64_t *size)
{
    tn_message body;
    TN_TRY(tn_message_parse(bytes, schema, &body, r->err));
    TN_TRY(tn_reader_descend(r));
    tn_status status = TN_OK;
    tn_items nodes = tn_items_of(&body, field);
    for (tn_string node; status == TN_OK && tn_next_bytes(&nodes, &node);)
        status = count_node(r, node, size);
    r->depth--;
    return status;
}

static tn_status count_function(tn_reader *r, tn_function *function)
{
    if (function->is_being_counted)
        return tn_fail(r->err, TN_INVALID_MODEL,
                       "function '%s' calls itself, but ONNX allows no recursion", function->name);
    if (function->size > 0)
        return TN_OK;
    function->is_being_counted = true;
    TN_TRY(count_body(r, function->bytes, &tn_function_schema, FUNCTION_NODE, &function->size));
    function->is_being_counted = false;
    return TN_OK;
}

/* ---- Inlining ---- */

/* The first attribute of a name wins, so the call's own come before the function's defaults. */
static tn_status bind_arguments(tn_reader *r, const tn_scope *scope, const tn_message *parent,
                                int field, tn_map *arguments)
{
    tn_string bytes, name;
    TN_EACH_ITEM (bytes, parent, field) {
        tn_argument argument;
        TN_TRY(tn_resolve_argument(r, scope, bytes, &name, &argument));
        if (!argument.scope || tn_map_find(arguments, name.bytes, name.length))
            continue;
        tn_argument *kept = tn_arena_copy(r->scratch, &argument, sizeof argument);
        if (!kept || !tn_map_store(arguments, name.bytes, name.length, kept))
            return tn_out_of_memory(r->err);
    }
    return TN_OK;
}

static tn_status bind_inputs(tn_reader *r, const tn_scope *caller, const tn_message *node,
                             const tn_message *function, tn_scope *body)
{
    tn_items actuals = tn_items_of(node, NODE_INPUT);
    tn_string formal, actual;
    TN_EACH_ITEM (formal, function, FUNCTION_INPUT) {
        tn_binding input = {.frame = caller->frame};
        if (tn_next_bytes(&actuals, &actual))
            TN_TRY(tn_scope_read(r, caller, actual, &input.value));
        TN_TRY(tn_scope_define(r, body, formal, input));
    }
    return TN_OK;
}

/* For an output that is one of the function's inputs, or repeats another output. */
static tn_status copy_output(tn_reader *r, const tn_scope *body, tn_value *from, tn_value *to)
{
    tn_node *identity;
    TN_TRY(tn_append_node(r, body, "", "Identity", 1, 1, &identity));
    tn_node_set_input(identity, 0, from);
    tn_claim_output(identity, 0, to);
    return TN_OK;
}

/* The body's nodes will make the very values that the call declared. */
static tn_status bind_outputs(tn_reader *r, const tn_scope *caller, const tn_message *node,
                              const tn_message *function, tn_scope *body)
{
    tn_items formals = tn_items_of(function, FUNCTION_OUTPUT);
    tn_string formal, actual;
    TN_EACH_ITEM (actual, node, NODE_OUTPUT) {
        const tn_binding *result = tn_scope_own(caller, actual);
        if (!tn_next_bytes(&formals, &formal) || !result)
            continue;
        const tn_binding *known = tn_scope_own(body, formal);
        TN_TRY(known ? copy_output(r, body, known->value, result->value)
                     : tn_scope_define(r, body, formal,
                                       (tn_binding){result->value, body->frame, true}));
    }
    return TN_OK;
}

static tn_status check_outputs_made(tn_reader *r, const tn_message *function, const tn_scope *body)
{
    tn_string formal;
    TN_EACH_ITEM (formal, function, FUNCTION_OUTPUT) {
        const tn_binding *binding = tn_scope_own(body, formal);
        if (binding && binding->is_pending)
            return tn_fail(r->err, TN_INVALID_MODEL,
                           "no node of the function makes its output '%.*s'", TN_SHOWN(formal));
    }
    return TN_OK;
}

static tn_status check_counts(tn_reader *r, const tn_message *node, const tn_message *function)
{
    size_t inputs = function->fields[FUNCTION_INPUT].count;
    size_t outputs = function->fields[FUNCTION_OUTPUT].count;
    if (node->fields[NODE_INPUT].count <= inputs && node->fields[NODE_OUTPUT].count <= outputs)
        return TN_OK;
    return tn_fail(r->err, TN_INVALID_MODEL,
                   "it has %zu inputs and %zu outputs, but the function has %zu and %zu",
                   node->fields[NODE_INPUT].count, node->fields[NODE_OUTPUT].count, inputs,
                   outputs);
}

tn_status tn_inline_call(tn_reader *r, const tn_scope *caller, const tn_message *node,
                         tn_function *function, tn_origin *origin)
{
    TN_TRY(count_function(r, function));
    TN_TRY(tn_limit_check(r->work_done + function->size, r->module->limits.max_nodes,
                          "nodes once functions are inlined", "max-nodes", r->err));
    TN_TRY(tn_reader_spend(r, function->bytes.length / BYTES_PER_NODE));
    tn_invocation invocation = {function, {.arena = r->scratch}};
    tn_scope body = {
        .names = {.arena = r->scratch},
        .invocation = &invocation,
        .frame = caller->frame,
        .call = origin,
    };
    tn_message message;
    TN_TRY(tn_message_parse(function->bytes, &tn_function_schema, &message, r->err));
    TN_TRY(check_counts(r, node, &message));
    TN_TRY(bind_arguments(r, caller, node, NODE_ATTRIBUTE, &invocation.arguments));
    TN_TRY(bind_arguments(r, &body, &message, FUNCTION_DEFAULT, &invocation.arguments));
    TN_TRY(bind_inputs(r, caller, node, &message, &body));
    TN_TRY(bind_outputs(r, caller, node, &message, &body));
    TN_TRY(tn_declare_nodes(r, &body, &message, FUNCTION_NODE));
    TN_TRY(check_outputs_made(r, &message, &body));

    TN_TRY(tn_reader_descend(r));
    tn_status status = tn_read_nodes(r, &body, &message, FUNCTION_NODE);
    r->depth--;
    return status;
}
