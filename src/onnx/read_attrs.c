/* Reading a node's attributes, subgraphs among them. */
#include <string.h>

#include "onnx/scope.h"

/* Attributes are looked up one by one, so a file must not choose how many there are. */
#define MOST_ATTRIBUTES 1024

tn_status tn_resolve_argument(tn_reader *r, const tn_scope *scope, tn_string bytes, tn_string *name,
                              tn_argument *out)
{
    tn_message attr;
    TN_TRY(tn_message_parse(bytes, &tn_attr_schema, &attr, r->err));
    *name = attr.fields[ATTR_NAME].bytes;
    *out = (tn_argument){bytes, scope};
    if (name->length == 0)
        return tn_fail(r->err, TN_INVALID_MODEL, "an attribute has no name");
    tn_string reference = attr.fields[ATTR_REFERENCE].bytes;
    if (reference.length == 0)
        return TN_OK;
    if (!scope->invocation)
        return tn_fail(r->err, TN_INVALID_MODEL,
                       "attribute '%.*s' refers to '%.*s', but is not inside a function",
                       TN_SHOWN(*name), TN_SHOWN(reference));
    const tn_argument *given =
        tn_map_find(&scope->invocation->arguments, reference.bytes, reference.length);
    *out = given ? *given : (tn_argument){0};
    return TN_OK;
}

/* The earliest files leave the kind to be told from the field that is set. */
static uint64_t kind_of(const tn_message *attr)
{
    static const uint8_t kinds[TN_FIELD_LIMIT] = {
        [ATTR_F] = TN_ATTR_FLOAT,   [ATTR_I] = TN_ATTR_INT,
        [ATTR_S] = TN_ATTR_STRING,  [ATTR_T] = TN_ATTR_TENSOR,
        [ATTR_G] = TN_ATTR_GRAPH,   [ATTR_FLOATS] = TN_ATTR_FLOATS,
        [ATTR_INTS] = TN_ATTR_INTS, [ATTR_STRINGS] = TN_ATTR_STRINGS,
    };
    uint64_t kind = attr->fields[ATTR_TYPE].number;
    for (int field = 0; field < TN_FIELD_LIMIT && !kind; field++)
        if (attr->fields[field].count > 0)
            kind = kinds[field];
    return kind;
}

static float float_from_bits(uint64_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static bool read_list(tn_arena *arena, const tn_message *message, tn_attr *attr)
{
    tn_items items = tn_items_of(message, attr->kind == TN_ATTR_INTS     ? ATTR_INTS
                                          : attr->kind == TN_ATTR_FLOATS ? ATTR_FLOATS
                                                                         : ATTR_STRINGS);
    attr->count = items.left;
    if (attr->kind == TN_ATTR_INTS) {
        int64_t *ints = TN_NEW(arena, int64_t, attr->count);
        for (size_t i = 0; ints && i < attr->count; i++)
            ints[i] = (int64_t)tn_next_number(&items);
        return (attr->ints = ints) != NULL;
    }
    if (attr->kind == TN_ATTR_FLOATS) {
        float *floats = TN_NEW(arena, float, attr->count);
        for (size_t i = 0; floats && i < attr->count; i++)
            floats[i] = float_from_bits(tn_next_number(&items));
        return (attr->floats = floats) != NULL;
    }
    tn_string *strings = TN_NEW(arena, tn_string, attr->count);
    for (size_t i = 0; strings && i < attr->count; i++)
        tn_next_bytes(&items, &strings[i]);
    return (attr->strings = strings) != NULL;
}

static tn_status read_subgraph(tn_reader *r, tn_string bytes, const tn_scope *names, tn_frame frame,
                               tn_attr *attr)
{
    TN_TRY(tn_reader_descend(r));
    tn_status status = tn_read_graph(r, bytes, names, &frame);
    r->depth--;
    attr->graph = frame.graph;
    return status;
}

static void set_bytes(tn_attr *attr, tn_string bytes)
{
    attr->s = bytes.length > 0 ? bytes.bytes : "";
    attr->count = bytes.length;
}

/* `frame` is what a subgraph of this node starts from. */
static tn_status read_value(tn_reader *r, const tn_argument *argument, const tn_frame *frame,
                            tn_attr *attr)
{
    tn_message message;
    TN_TRY(tn_message_parse(argument->bytes, &tn_attr_schema, &message, r->err));
    const tn_field *fields = message.fields;
    uint64_t kind = kind_of(&message);
    attr->kind = (tn_attr_kind)kind;
    switch (kind) {
    case TN_ATTR_NONE:
        return tn_fail(r->err, TN_INVALID_MODEL, "it has neither a type nor a value");
    case TN_ATTR_FLOAT:
        attr->f = float_from_bits(fields[ATTR_F].number);
        return TN_OK;
    case TN_ATTR_INT:
        attr->i = (int64_t)fields[ATTR_I].number;
        return TN_OK;
    case TN_ATTR_STRING:
        set_bytes(attr, fields[ATTR_S].bytes);
        return TN_OK;
    case TN_ATTR_FLOATS:
    case TN_ATTR_INTS:
    case TN_ATTR_STRINGS:
        return read_list(r->scratch, &message, attr) ? TN_OK : tn_out_of_memory(r->err);
    case TN_ATTR_TENSOR:
        return tn_decode_tensor(&r->decoder, fields[ATTR_T].bytes, &attr->tensor, r->err);
    case ATTR_TYPE_SPARSE:
        attr->kind = TN_ATTR_TENSOR;
        return tn_decode_sparse(&r->decoder, fields[ATTR_SPARSE].bytes, &attr->tensor, r->err);
    case TN_ATTR_TYPE: {
        tn_tensor *type = TN_NEW(&r->module->arena, tn_tensor, 1);
        attr->type = type;
        return type ? tn_decode_type(&r->decoder, fields[ATTR_TP].bytes, type, r->err)
                    : tn_out_of_memory(r->err);
    }
    case TN_ATTR_GRAPH:
        return read_subgraph(r, fields[ATTR_G].bytes, argument->scope, *frame, attr);
    case ATTR_TYPE_GRAPHS:
        return tn_fail(r->err, TN_UNSUPPORTED, "it is a list of graphs, which is not supported");
    default:
        attr->kind = TN_ATTR_OPAQUE;
        set_bytes(attr, argument->bytes);
        return TN_OK;
    }
}

static tn_status read_attr(tn_reader *r, const tn_scope *scope, tn_string bytes,
                           const tn_frame *frame)
{
    tn_string name;
    tn_argument argument;
    tn_attr attr = {0};
    TN_TRY(tn_resolve_argument(r, scope, bytes, &name, &argument));
    if (!argument.scope)
        return TN_OK;
    TN_TRY(tn_copy_name(&r->module->arena, name, &attr.name, r->err));
    if (tn_attr_given(frame->owner, attr.name))
        return tn_fail(r->err, TN_INVALID_MODEL, "attribute '%s' is given twice", attr.name);
    tn_status status = read_value(r, &argument, frame, &attr);
    if (status != TN_OK)
        return tn_reader_wrap(r, status, "attribute '%s'", attr.name);
    if (!tn_node_set_attr(r->module, frame->owner, attr))
        return tn_out_of_memory(r->err);
    return tn_reader_spend(r, 0);
}

tn_status tn_read_attrs(tn_reader *r, const tn_scope *scope, const tn_message *message,
                        tn_node *node)
{
    if (message->fields[NODE_ATTRIBUTE].count > MOST_ATTRIBUTES)
        return tn_fail(r->err, TN_LIMIT, "it has %zu attributes, but the limit is %d",
                       message->fields[NODE_ATTRIBUTE].count, MOST_ATTRIBUTES);
    tn_map captured = {.arena = r->scratch};
    tn_frame frame = {.outer = scope->frame, .owner = node, .captured = &captured};
    tn_string bytes;
    TN_EACH_ITEM (bytes, message, NODE_ATTRIBUTE)
        TN_TRY(read_attr(r, scope, bytes, &frame));
    for (int i = 0; i < node->attr_count; i++)
        if (node->attrs[i].kind == TN_ATTR_GRAPH)
            TN_TRY(tn_match_captures(r, node->attrs[i].graph, node));
    return TN_OK;
}
