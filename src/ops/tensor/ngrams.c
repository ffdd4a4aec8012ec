/* TfIdfVectorizer: counts the n-grams of each row that a pool lists. */
#include <string.h>

#include "ops/tensor/common.h"

/* The pool, and its n-grams from the bytes of their items to their place in `indexes`. */
typedef struct vocabulary {
    tn_tensor pool;
    const int64_t *starts, *indexes; /* of the n-grams of each length; of each n-gram's output */
    size_t lengths, ngram_count;
    tn_map ngrams;
    tn_text key;
} vocabulary;

static tn_status read_vocabulary(tn_call *c, vocabulary *v)
{
    bool of_strings = c->in[0]->dtype == TN_STRING;
    const char *name = of_strings ? "pool_strings" : "pool_int64s";
    const tn_attr *pool = tn_attr_given(c->node, name);
    if (!pool)
        return tn_bad_node(c, "an input of %s needs '%s'", tn_dtype_name(c->in[0]->dtype), name);
    v->pool = (tn_tensor){
        .dtype = of_strings ? TN_STRING : TN_INT64, .rank = 1, .dims = {(tn_dim)pool->count}};
    v->pool.data = of_strings ? (void *)pool->strings : (void *)pool->ints;
    v->starts = tn_attr_ints(c->node, "ngram_counts", &v->lengths);
    v->indexes = tn_attr_ints(c->node, "ngram_indexes", &v->ngram_count);
    return TN_OK;
}

static int64_t end_of_length(const vocabulary *v, size_t length)
{
    return length < v->lengths ? v->starts[length] : v->pool.dims[0];
}

static tn_status check_vocabulary(tn_call *c, const vocabulary *v)
{
    size_t listed = 0, weight_count;
    for (size_t length = 1; length <= v->lengths; length++) {
        int64_t start = v->starts[length - 1], end = end_of_length(v, length);
        if (start < 0 || end < start || (size_t)(end - start) % length != 0)
            return tn_bad_node(c, "'ngram_counts' does not divide the pool into %zu-grams", length);
        listed += (size_t)(end - start) / length;
    }
    tn_attr_floats(c->node, "weights", &weight_count);
    if (listed != v->ngram_count || (weight_count != 0 && weight_count != listed))
        return tn_bad_node(
            c, "the pool has %zu n-grams, but 'ngram_indexes' has %zu and 'weights' %zu", listed,
            v->ngram_count, weight_count);
    return TN_OK;
}

static tn_status infer_vectorizer(tn_call *c)
{
    const tn_tensor *in = c->in[0];
    const char *mode = tn_attr_string(c->node, "mode");
    if (strcmp(mode, "TF") != 0 && strcmp(mode, "IDF") != 0 && strcmp(mode, "TFIDF") != 0)
        return tn_bad_node(c, "'mode' is '%s', but must be TF, IDF or TFIDF", mode);
    if (tn_attr_int(c->node, "min_gram_length") < 1 || tn_attr_int(c->node, "max_skip_count") < 0)
        return tn_bad_node(c,
                           "'min_gram_length' must be at least 1, and 'max_skip_count' at least 0");
    if (in->rank == TN_UNKNOWN_RANK || in->dtype == TN_UNDEFINED)
        return TN_OK;
    if (in->rank != 1 && in->rank != 2)
        return tn_bad_node(c, "the input has %d axes, but needs 1 or 2", in->rank);
    vocabulary v;
    TN_TRY(read_vocabulary(c, &v));
    TN_TRY(check_vocabulary(c, &v));
    tn_dim width = 0;
    for (size_t i = 0; i < v.ngram_count; i++) {
        if (v.indexes[i] < 0 || v.indexes[i] >= INT32_MAX)
            return tn_bad_node(c, "'ngram_indexes' holds %" PRId64 ", which is no position",
                               v.indexes[i]);
        width = TN_MAX(width, v.indexes[i] + 1);
    }
    tn_set_shape(c->out[0], in->rank, in->dims);
    c->out[0]->dims[in->rank - 1] = width;
    return TN_OK;
}

/* A string goes in after its length, so that no two n-grams have one key. */
static void extend_key(tn_text *key, const tn_tensor *items, size_t index)
{
    if (items->dtype != TN_STRING) {
        tn_text_append(key, &(int64_t){tn_get_int(items, index)}, sizeof(int64_t));
        return;
    }
    tn_string word = ((const tn_string *)items->data)[index];
    tn_text_append(key, &word.length, sizeof word.length);
    if (word.length > 0)
        tn_text_append(key, word.bytes, word.length);
}

static bool index_pool(vocabulary *v)
{
    const int64_t *index = v->indexes;
    for (size_t length = 1; length <= v->lengths; length++) {
        for (size_t at = (size_t)v->starts[length - 1]; at < (size_t)end_of_length(v, length);
             at += length) {
            v->key.length = 0;
            for (size_t i = 0; i < length; i++)
                extend_key(&v->key, &v->pool, at + i);
            if (v->key.failed ||
                !tn_map_store(&v->ngrams, v->key.bytes, v->key.length, (void *)index++))
                return false;
        }
    }
    return true;
}

/* Counts the n-grams whose items are `step` apart, in the input from `begin` to `end`. */
static void count_ngrams(tn_call *c, vocabulary *v, size_t begin, size_t end, size_t step,
                         float *counts)
{
    /* A single item is the same whatever is skipped, so it counts once. */
    int64_t shortest = TN_MAX(tn_attr_int(c->node, "min_gram_length"), step > 1 ? 2 : 1);
    int64_t longest = TN_MIN(tn_attr_int(c->node, "max_gram_length"), (int64_t)v->lengths);
    for (size_t start = begin; start < end; start++) {
        v->key.length = 0;
        int64_t length = 1;
        for (size_t at = start; at < end && length <= longest; at += step, length++) {
            extend_key(&v->key, c->in[0], at);
            const int64_t *index =
                length < shortest ? NULL : tn_map_find(&v->ngrams, v->key.bytes, v->key.length);
            if (index)
                counts[*index]++;
        }
    }
}

/* ONNX Runtime and scikit-learn's converter give each output its weight, not each n-gram. */
static void weigh(const tn_node *node, float *counts, size_t width)
{
    size_t weight_count;
    const float *weights = tn_attr_floats(node, "weights", &weight_count);
    bool only_presence = tn_attr_is(node, "mode", "IDF");
    for (size_t i = 0; i < width; i++)
        if (counts[i] > 0)
            counts[i] = (only_presence ? 1 : counts[i]) * (i < weight_count ? weights[i] : 1);
}

static tn_status vectorize(tn_call *c, vocabulary *v)
{
    const tn_tensor *in = c->in[0], *out = c->out[0];
    TN_TRY(read_vocabulary(c, v));
    if (!index_pool(v))
        return tn_out_of_memory(c->err);
    size_t items = (size_t)in->dims[in->rank - 1], width = (size_t)out->dims[out->rank - 1];
    size_t most_skipped = (size_t)tn_attr_int(c->node, "max_skip_count");
    memset(out->data, 0, tn_byte_size(out));
    for (size_t row = 0; row < tn_count(out) / width; row++) {
        float *counts = (float *)out->data + row * width;
        for (size_t skipped = 0; skipped <= most_skipped && skipped < items; skipped++) {
            TN_TRY(tn_check_interrupt(c));
            count_ngrams(c, v, row * items, (row + 1) * items, skipped + 1, counts);
        }
        if (!tn_attr_is(c->node, "mode", "TF"))
            weigh(c->node, counts, width);
    }
    return v->key.failed ? tn_out_of_memory(c->err) : TN_OK;
}

static tn_status run_vectorizer(tn_call *c)
{
    tn_arena arena = {0};
    vocabulary v = {.ngrams = {.arena = &arena}};
    tn_status status = vectorize(c, &v);
    tn_text_free(&v.key);
    tn_arena_free(&arena);
    return status;
}

static const tn_op ops[] = {
    {.name = "TfIdfVectorizer", .since = 9, .infer = infer_vectorizer, .run = run_vectorizer},
};

TN_OP_FAMILY(tn_ngram_ops, ops);
