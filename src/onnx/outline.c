/* Reading an ONNX file without its weights. */
#include "onnx/outline.h"

#include "onnx/proto.h"

#define READ_AHEAD ((size_t)4 << 10)
#define MOST_DEPTH 128

typedef enum part { OTHER, MODEL, GRAPH, NODE, ATTRIBUTE, TENSOR, ELEMENTS } part;

/* The ways from a model to its weights. */
static const uint8_t field_parts[ELEMENTS][TN_FIELD_LIMIT] = {
    [MODEL] = {[MODEL_GRAPH] = GRAPH},
    [GRAPH] = {[GRAPH_NODE] = NODE, [GRAPH_INITIALIZER] = TENSOR},
    [NODE] = {[NODE_ATTRIBUTE] = ATTRIBUTE},
    [ATTRIBUTE] = {[ATTR_T] = TENSOR, [ATTR_G] = GRAPH},
    [TENSOR] = {[TENSOR_RAW] = ELEMENTS, [TENSOR_FLOATS] = ELEMENTS},
};

typedef struct walk {
    const tn_file *file;
    size_t fetched; /* the end of the last fetch */
    tn_error *err;
} walk;

static tn_status need(walk *w, const char *bytes, size_t size)
{
    size_t start = (size_t)(bytes - (const char *)w->file->bytes), end = start + size;
    if (end <= w->fetched)
        return TN_OK;
    start = TN_MAX(start, w->fetched);
    w->fetched = TN_MIN(end + READ_AHEAD, w->file->size);
    return tn_file_fetch(w->file, start, w->fetched - start, w->err);
}

static tn_status fetch_message(walk *w, tn_string rest, part kind, int depth)
{
    while (rest.length > 0) {
        uint64_t field;
        tn_string content;
        TN_TRY(need(w, rest.bytes, TN_MIN(rest.length, TN_LONGEST_FIELD_HEAD)));
        if (!tn_take_field(&rest, &field, &content))
            break;
        bool is_large = content.length >= TN_LEAST_LEFT_IN_FILE;
        part inner = is_large && field < TN_FIELD_LIMIT && depth < MOST_DEPTH
                         ? (part)field_parts[kind][field]
                         : OTHER;
        if (inner == OTHER && content.length > 0)
            TN_TRY(need(w, content.bytes, content.length));
        else if (inner != OTHER && inner != ELEMENTS)
            TN_TRY(fetch_message(w, content, inner, depth + 1));
    }
    return TN_OK;
}

tn_status tn_fetch_outline(const tn_file *file, tn_error *err)
{
    if (!file->store)
        return TN_OK;
    return fetch_message(&(walk){file, 0, err}, (tn_string){file->bytes, file->size}, MODEL, 0);
}
