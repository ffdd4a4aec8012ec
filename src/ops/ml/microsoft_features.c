/* ONNX Runtime's operators that scikit-learn's pipelines are converted to. */
#include <string.h>

#include "ops/formula.h"
#include "ops/ml/ml.h"
#include "ops/tensor/regex.h"
#include "ops/tensor/utf8.h"

/* ---- Tokenizer ---- */

typedef struct token {
    tn_string text;
    size_t source; /* the element that it is from */
} token;

/* No round makes more tokens than the texts have bytes, or than there are texts. */
typedef struct tokens {
    token *items;
    size_t count;
} tokens;

static tn_status infer_tokens(tn_call *c)
{
    const tn_tensor *x = c->in[0];
    if (!tn_listed(c->node, "separators").dtype == !tn_attr_string(c->node, "tokenexp")[0])
        return tn_bad_node(c, "it needs either separators or tokenexp");
    if (x->rank == 0 || x->rank > 2)
        return tn_bad_node(c, "the input has %d axes, but needs 1 or 2", x->rank);
    if (x->rank > 0) {
        tn_set_shape(c->out[0], x->rank, x->dims);
        c->out[0]->dims[c->out[0]->rank++] = TN_DIM_UNKNOWN;
    }
    return TN_OK;
}

static bool add_token(tokens *to, token from, size_t start, size_t end, int64_t least)
{
    tn_string text = {from.text.bytes + start, end - start};
    for (size_t at = 0; at < text.length && least > 0; least--)
        tn_next_character(text, &at);
    bool is_kept = least <= 0 && text.length > 0;
    if (is_kept)
        to->items[to->count++] = (token){text, from.source};
    return is_kept;
}

/* Keeps the matches, or with `separates` what lies between them. */
static void cut(tn_call *c, tn_regex *regex, bool separates, token from, tokens *to)
{
    int64_t least = tn_attr_int(c->node, "mincharnum");
    size_t piece = 0, at = 0;
    while (at < from.text.length && !tn_pool_is_stopped(c->pool)) {
        size_t end = tn_regex_longest(regex, from.text, at, c->pool);
        bool is_match = end != TN_NO_MATCH && end > at;
        if (is_match && separates) {
            add_token(to, from, piece, at, least);
            piece = at = end;
        } else if (is_match && add_token(to, from, at, end, least)) {
            at = end;
        } else {
            tn_next_character(from.text, &at);
        }
    }
    if (separates)
        add_token(to, from, piece, from.text.length, least);
}

static tn_status write_tokens(tn_call *c, const tokens *found)
{
    tn_tensor *out = c->out[0];
    size_t marks = tn_attr_int(c->node, "mark") != 0, width = 0, count = tn_count(c->in[0]);
    for (size_t i = 0, run = 0; i < found->count; i++) {
        run = i > 0 && found->items[i].source == found->items[i - 1].source ? run + 1 : 1;
        width = TN_MAX(width, run);
    }
    width += width > 0 ? 2 * marks : 0;
    out->dims[out->rank - 1] = (tn_dim)width;
    TN_TRY(tn_allocate_output(c, 0));
    const tn_attr *pad = tn_attr_given(c->node, "pad_value");
    for (size_t source = 0, next = 0; source < count && width > 0; source++) {
        tn_string *at = (tn_string *)out->data + source * width, *end = at + width;
        if (marks)
            *at++ = (tn_string){"\x02", 1};
        while (next < found->count && found->items[next].source == source)
            *at++ = found->items[next++].text;
        if (marks)
            *at++ = (tn_string){"\x03", 1};
        while (at < end)
            *at++ = (tn_string){pad->s, pad->count};
    }
    return TN_OK;
}

static tn_status run_tokenizer(tn_call *c)
{
    const tn_string *texts = c->in[0]->data;
    size_t count = tn_count(c->in[0]), room = count;
    for (size_t i = 0; i < count; room += texts[i++].length)
        for (size_t at = 0; at < texts[i].length;)
            if (tn_next_character(texts[i], &at) < 0)
                return tn_bad_data(c, "element %zu is not UTF-8", i);
    tn_regex *regex = tn_scratch(c, 1, sizeof *regex);
    token *items = regex ? tn_scratch(c, 2 * room, sizeof *items) : NULL;
    if (!items)
        return c->err->status;
    tokens now = {items, count}, next = {items + room, 0};
    for (size_t i = 0; i < count; i++)
        items[i] = (token){texts[i], i};
    tn_tensor separators = tn_listed(c->node, "separators");
    const tn_attr *wanted = tn_attr_given(c->node, "tokenexp");
    for (size_t round = 0; round < TN_MAX(tn_count(&separators), 1); round++) {
        tn_string pattern = separators.dtype ? ((const tn_string *)separators.data)[round]
                                             : (tn_string){wanted->s, wanted->count};
        bool takes_characters =
            pattern.length == 0 || (!separators.dtype && !strcmp(wanted->s, "."));
        TN_TRY(tn_regex_compile(regex, takes_characters ? (tn_string){"[\\s\\S]", 6} : pattern,
                                c->err));
        for (size_t i = 0; i < now.count; i++)
            cut(c, regex, separators.dtype && !takes_characters, now.items[i], &next);
        tokens done = next;
        next = (tokens){now.items, 0};
        now = done;
    }
    return write_tokens(c, &now);
}

/* ---- MurmurHash3, in its 32-bit form ---- */

static uint32_t rotate(uint32_t x, int by)
{
    return x << by | x >> (32 - by);
}

static uint32_t murmur(tn_string key, uint32_t hash)
{
    for (size_t at = 0; at < key.length; at += 4) {
        uint32_t word = 0;
        memcpy(&word, key.bytes + at, TN_MIN(key.length - at, 4));
        hash ^= rotate(word * 0xcc9e2d51U, 15) * 0x1b873593U;
        hash = at + 4 <= key.length ? rotate(hash, 13) * 5 + 0xe6546b64U : hash;
    }
    hash ^= (uint32_t)key.length;
    hash = (hash ^ hash >> 16) * 0x85ebca6bU;
    hash = (hash ^ hash >> 13) * 0xc2b2ae35U;
    return hash ^ hash >> 16;
}

static tn_status infer_hashes(tn_call *c)
{
    c->out[0]->dtype = tn_attr_int(c->node, "positive") ? TN_UINT32 : TN_INT32;
    return tn_infer_like_input(c);
}

static tn_status run_murmur(tn_call *c)
{
    const tn_tensor *x = c->in[0];
    uint32_t seed = (uint32_t)tn_attr_int(c->node, "seed"), *hashes = c->out[0]->data;
    size_t size = tn_element_size(x);
    for (size_t i = 0; i < tn_count(x); i++)
        hashes[i] =
            murmur(x->dtype == TN_STRING ? ((const tn_string *)x->data)[i]
                                         : (tn_string){(const char *)x->data + i * size, size},
                   seed);
    return TN_OK;
}

/* ---- Those that ONNX's own operators can say ---- */

static void distances_by_product(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_cast(b, node->inputs[0], TN_FLOAT64);
    tn_value *y = tn_transpose(b, tn_cast(b, node->inputs[1], TN_FLOAT64), TN_INTS(1, 0));
    tn_value *squares = tn_reduce(b, "ReduceSumSquare", x, TN_INTS(1), TN_KEEP_DIMS);
    squares = tn_add(b, squares, tn_reduce(b, "ReduceSumSquare", y, TN_INTS(0), TN_KEEP_DIMS));
    squares = tn_sub(b, squares, tn_with_number(b, "Mul", tn_matmul(b, x, y), 2));
    squares = tn_with_number(b, "Max", squares, 0);
    if (tn_attr_is(node, "metric", "euclidean"))
        squares = tn_unary(b, "Sqrt", squares);
    tn_set_output(b, 0, tn_cast(b, squares, node->inputs[0]->tensor.dtype));
}

static void expand_dims_as_unsqueeze(tn_builder *b, const tn_node *node)
{
    tn_value *axes = tn_reshape(b, tn_cast(b, node->inputs[1], TN_INT64), TN_INTS(1));
    tn_set_output(b, 0, tn_binary(b, "Unsqueeze", node->inputs[0], axes));
}

static void as_standard_operator(tn_builder *b, const tn_node *node)
{
    tn_emit_instead(b, node, node->type, tn_inputs_of(node), tn_attrs_of(node));
}

#define ANY(name) ONE(name, TN_TYPES_ANY, 1)
#define HASHED (FEATURES | TEXT | TN_TYPE(TN_UINT32) | TN_TYPE(TN_UINT64))

static const tn_signature murmur_hash = {"MurmurHash3", 1, FORMALS(ONE("X", HASHED, 0)),
                                         FORMALS(ONE("Y", INT32 | TN_TYPE(TN_UINT32), 0)),
                                         ATTRS(FLAG("positive", 1), INT("seed", 0))};
static const tn_signature tokenizer = {
    "Tokenizer", 1, FORMALS(ONE("X", TEXT, 0)), FORMALS(ONE("Y", TEXT, 0)),
    ATTRS(NEEDED("mark", INT), NEEDED("mincharnum", INT), NEEDED("pad_value", STRING),
          FREE("separators", STRINGS), FREE("tokenexp", STRING))};

static const tn_op ops[] = {
    MICROSOFT_RULE("CDist", distances_by_product, FORMALS(DATA("A"), DATA("B")), FORMALS(DATA("C")),
                   ATTRS(CHOICE("metric", "sqeuclidean|euclidean")), ),
    MICROSOFT_RULE("ExpandDims", expand_dims_as_unsqueeze, FORMALS(ANY("X"), ONE("axis", INT32, 0)),
                   FORMALS(ANY("Y")), NULL, ),
    MICROSOFT_RULE("Trilu", as_standard_operator, FORMALS(ANY("X"), MAYBE("k", INT64, 0)),
                   FORMALS(ANY("Y")), ATTRS(FLAG("upper", 1)), ),
    {TN_MICROSOFT, "MurmurHash3", 1, .signature = &murmur_hash, .infer = infer_hashes,
     .run = run_murmur},
    {TN_MICROSOFT, "Tokenizer", 1, .signature = &tokenizer, .infer = infer_tokens,
     .run = run_tokenizer},
};

TN_OP_FAMILY(tn_microsoft_feature_ops, ops);
