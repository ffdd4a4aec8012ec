/* ONNX Runtime's operators for language models, GroupQueryAttention and RotaryEmbedding, as ONNX's
 * Attention and RotaryEmbedding. */
#include "ops/network/contrib.h"
#include "ops/network/expect.h"
#include "ops/network/idioms.h"

#include <math.h>

/* ---- RotaryEmbedding ------------------------------------------------------------------------- */

/* The caches are half as wide as the part of a head that turns. */
static tn_value *rotate(tn_builder *b, tn_inputs x_cos_sin_positions, int64_t heads,
                        int64_t interleaved)
{
    int64_t turned = 2 * tn_fixed_size(b, x_cos_sin_positions.items[1], 1);
    return tn_emit(b, "RotaryEmbedding", x_cos_sin_positions,
                   TN_ATTRS(tn_int("interleaved", interleaved), tn_int("num_heads", heads),
                            tn_int("rotary_embedding_dim", turned)));
}

/* The first elements of x, in their order in memory, in another shape. */
static tn_value *leading_elements(tn_builder *b, tn_value *x, tn_value *shape)
{
    tn_value *count = tn_reduce(b, "ReduceProd", shape, NULL, 0, TN_KEEP_DIMS);
    tn_value *flat = tn_reshape(b, x, TN_INTS(-1));
    flat = tn_slice_between(b, flat, 0, tn_int_list(b, TN_INTS(0)), count);
    return tn_reshape_to(b, flat, shape);
}

/* ONNX Runtime finds a position's angles by the width that turns, however wide the cache is. */
static tn_value *angle_rows(tn_builder *b, tn_value *cache, int64_t turned)
{
    int64_t width = tn_fixed_size(b, cache, 1);
    if (turned == 0 || turned == 2 * width)
        return cache;
    if (turned < 0 || turned % 2 != 0 || turned / 2 > width)
        tn_builder_fail(b, TN_INVALID_MODEL,
                        "rotary_embedding_dim is %" PRId64 ", but must be even and at most %" PRId64
                        ", twice the width of the caches",
                        turned, 2 * width);
    tn_value *rows = tn_size_list(b, cache, 0, 1);
    tn_value *shape = tn_concat(b, TN_IN(rows, tn_int_list(b, TN_INTS(turned / 2))), 0);
    return leading_elements(b, cache, shape);
}

/* No kernel of ONNX Runtime reads `scale`, and is_packed_batching only relaxes a check. */
static void convert_rotary_embedding(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_input(node, 0), *positions = tn_input(node, 1);
    int64_t heads = tn_attr_int(node, "num_heads");
    int64_t turned = tn_attr_int(node, "rotary_embedding_dim");
    tn_value *cos = angle_rows(b, tn_input(node, 2), turned);
    tn_value *sin = angle_rows(b, tn_input(node, 3), turned);
    int64_t half = tn_fixed_size(b, cos, 1);
    if (heads == 0 && half > 0 && tn_rank(b, x) == 3) {
        if (turned != 0)
            tn_builder_fail(b, TN_INVALID_MODEL, "rotary_embedding_dim needs num_heads");
        heads = tn_fixed_size(b, x, 2) / (2 * half);
    }

    /* A single position is that of the first token. */
    if (tn_rank(b, positions) < 2) {
        tn_value *firsts = tn_binary(b, "Expand", positions, tn_size_list(b, x, 0, 1));
        firsts = tn_unsqueeze(b, firsts, TN_INTS(1));
        positions = tn_add(b, firsts, tn_iota(b, tn_size_of(b, x, -2)));
    }
    tn_set_output(
        b, 0, rotate(b, TN_IN(x, cos, sin, positions), heads, tn_attr_int(node, "interleaved")));
}

/* ---- GroupQueryAttention: the tokens of one step --------------------------------------------- */

enum {
    QUERY,
    KEY,
    VALUE,
    PAST_KEY,
    PAST_VALUE,
    LAST_POSITIONS,
    TOTAL,
    COS,
    SIN,
    POSITION_IDS,
    BIAS,
    SINK,
    KEY_SCALE,
    VALUE_SCALE,
    QUERY_NORM,
    KEY_NORM,
    QUERY_LENGTHS
};
enum { OUT_SCORES = 3 };
/* The values of qk_output. */
enum { BEFORE_SOFTMAX = 1, AFTER_SOFTMAX };

/* Positions count a sequence's tokens from its first, and have a row for each sequence. */
typedef struct step {
    const tn_node *node;
    tn_value *parts[3];            /* the queries and the new keys and values, split into heads */
    tn_value *total;               /* a scalar */
    tn_value *is_prompt;           /* whether there is no past; NULL with query_seqlens */
    tn_value *ends;                /* of the sequences, after this step */
    tn_value *queries;             /* their positions */
    tn_value *new_start, *new_end; /* of the keys that are added to the cache */
} step;

static void split_groups(tn_builder *b, step *s)
{
    const tn_node *node = s->node;
    int64_t heads = tn_head_count(b, node, "num_heads");
    int64_t groups = tn_head_count(b, node, "kv_num_heads");
    tn_expect_together(b, node, KEY, VALUE);
    if (tn_input(node, KEY) && tn_input(node, VALUE)) {
        tn_dim added = tn_size_at(&tn_input(node, KEY)->tensor, 1);
        if (added > 0 && tn_dim_differs(added, tn_size_at(&tn_input(node, QUERY)->tensor, 1)))
            tn_builder_fail(b, TN_INVALID_MODEL, "needs as many new keys as queries, or none");
        for (int i = QUERY; i <= VALUE; i++)
            s->parts[i] = tn_split_heads(b, tn_input(node, i), i == QUERY ? heads : groups);
        return;
    }
    tn_value *packed = tn_split_heads(b, tn_input(node, QUERY), heads + 2 * groups);
    tn_emit_many(b, "Split", TN_IN(packed, tn_int_list(b, TN_INTS(heads, groups, groups))),
                 TN_ATTRS(tn_int("axis", 1)), s->parts, 3);
}

static tn_value *as_column(tn_builder *b, tn_value *counts)
{
    return tn_reshape(b, tn_cast(b, counts, TN_INT64), TN_INTS(-1, 1));
}

/* Where the last `count` tokens begin. A prompt is padded on the right, and begins at 0. */
static tn_value *start_of_last(tn_builder *b, const step *s, tn_value *count)
{
    tn_value *start = tn_with_number(b, "Max", tn_sub(b, s->ends, count), 0);
    if (!s->is_prompt)
        return start;
    return tn_where(b, tn_binary(b, "Equal", s->total, count), tn_scalar_like(b, start, 0), start);
}

static void place_tokens(tn_builder *b, step *s)
{
    tn_value *length = tn_size_of(b, s->parts[QUERY], 2), *added = tn_size_of(b, s->parts[KEY], 2);
    tn_value *asking = length, *lengths = tn_input(s->node, QUERY_LENGTHS);
    s->total = tn_reshape(b, tn_cast(b, tn_input(s->node, TOTAL), TN_INT64), NULL, 0);
    s->ends = tn_with_number(b, "Add", as_column(b, tn_input(s->node, LAST_POSITIONS)), 1);
    if (lengths)
        asking = added = as_column(b, lengths);
    else
        s->is_prompt = tn_binary(b, "Equal", s->total, length);
    s->new_start = start_of_last(b, s, added);
    s->new_end = tn_add(b, s->new_start, added);
    s->queries = start_of_last(b, s, asking);
    s->queries = tn_add(b, s->queries, tn_iota(b, length));
    if (lengths) /* padding must not reach past the table of angles */
        s->queries = tn_binary(b, "Min", s->queries, tn_with_number(b, "Sub", s->ends, 1));
}

static void normalize_heads(tn_builder *b, step *s)
{
    tn_expect_together(b, s->node, QUERY_NORM, KEY_NORM);
    for (int i = QUERY; i <= KEY && tn_input(s->node, QUERY_NORM); i++) {
        const char *name = i == QUERY ? "q_norm_epsilon" : "k_norm_epsilon";
        double epsilon =
            tn_attr_float(s->node, tn_attr_given(s->node, name) ? name : "qk_norm_epsilon");
        s->parts[i] =
            tn_emit(b, "RMSNormalization", TN_IN(s->parts[i], tn_input(s->node, QUERY_NORM + i)),
                    TN_ATTRS(tn_float("epsilon", epsilon)));
    }
}

/* Of a prompt's position_ids only the first counts: every sequence goes on from it. */
static tn_value *turning_positions(tn_builder *b, const step *s)
{
    tn_value *ids = tn_input(s->node, POSITION_IDS);
    if (!ids)
        return s->queries;
    ids = leading_elements(b, ids, tn_shape_of(b, s->queries));
    if (!s->is_prompt)
        return ids;
    tn_value *first = tn_slice(b, tn_slice(b, ids, 0, 0, 1), 1, 0, 1);
    return tn_where(b, s->is_prompt, tn_add(b, first, s->queries), ids);
}

static void rotate_heads(tn_builder *b, step *s)
{
    tn_value *cos = tn_input(s->node, COS), *sin = tn_input(s->node, SIN);
    if (!cos || !sin) {
        tn_builder_fail(b, TN_INVALID_MODEL, "do_rotary needs the inputs cos_cache and sin_cache");
        return;
    }
    tn_value *positions = turning_positions(b, s), *zero = tn_int_list(b, TN_INTS(0));
    for (int i = QUERY; i <= KEY; i++) {
        /* A layer that shares another's cache has no keys of its own. */
        tn_value *own = tn_slice_between(b, positions, 1, zero, tn_size_list(b, s->parts[i], 2, 3));
        s->parts[i] = rotate(b, TN_IN(s->parts[i], cos, sin, own), 0,
                             tn_attr_int(s->node, "rotary_interleaved"));
    }
}

/* ---- GroupQueryAttention: the cache ---------------------------------------------------------- */

/* What a quantized cache's levels are multiplied by; NULL if the cache is in floats. */
static tn_value *cache_scale(tn_builder *b, const tn_node *node, int part)
{
    const char *name = part == KEY ? "k_quant_type" : "v_quant_type";
    tn_value *scale = tn_input(node, KEY_SCALE + part - KEY);
    if (!tn_attr_given(node, name) || tn_attr_is(node, name, "NONE"))
        return NULL;
    if (!scale || tn_attr_int(node, "kv_cache_bit_width") == 0) {
        tn_builder_fail(b, TN_INVALID_MODEL, "%s needs its scale and kv_cache_bit_width", name);
        return NULL;
    }
    if (tn_attr_is(node, name, "PER_TENSOR"))
        return tn_reshape(b, scale, TN_INTS(1));
    return tn_reshape(b, scale, TN_INTS(tn_attr_int(node, "kv_num_heads"), 1, -1));
}

/* Levels of 4 bits are stored plus 8, two in a byte. */
static tn_value *encode(tn_builder *b, tn_value *x, tn_value *scale, int64_t bits)
{
    double half = bits == 4 ? 8 : 128;
    tn_value *levels = tn_unary(b, "Round", tn_div(b, tn_cast(b, x, TN_FLOAT32), scale));
    levels = tn_with_number(b, "Min", tn_with_number(b, "Max", levels, -half), half - 1);
    if (bits != 4)
        return tn_cast(b, levels, TN_INT8);
    levels = tn_with_number(b, "Add", levels, half);
    tn_value *count = tn_with_number(b, "Div", tn_size_list(b, levels, 3, 4), 2);
    tn_value *tail = tn_concat(b, TN_IN(count, tn_int_list(b, TN_INTS(2))), 0);
    tn_value *pairs = tn_reshape_tail(b, levels, 3, tail);
    pairs = tn_mul(b, pairs, tn_constant(b, TN_FLOAT32, 1, (int64_t[]){2}, (float[]){1, 16}));
    return tn_cast(b, tn_reduce(b, "ReduceSum", pairs, TN_INTS(-1), TN_DROP_DIMS), TN_UINT8);
}

static tn_value *decode(tn_builder *b, tn_value *cache, tn_value *scale, int64_t bits)
{
    tn_value *levels = tn_cast(b, bits == 4 ? tn_unpack_bytes(b, cache, 4) : cache, TN_FLOAT32);
    return tn_mul(b, bits == 4 ? tn_with_number(b, "Sub", levels, 8) : levels, scale);
}

/* The position in row 0 of a sliding cache that has taken that many tokens. When it is full, it
 * drops all that the window no longer needs. */
static tn_value *first_kept(tn_builder *b, const step *s, tn_value *capacity, tn_value *count)
{
    double window = (double)tn_attr_int(s->node, "local_window_size");
    tn_value *slack = tn_with_number(b, "Sub", capacity, window);
    tn_value *dropped = tn_with_number(b, "Max", tn_with_number(b, "Add", slack, 1), 0);
    tn_value *excess = tn_with_number(b, "Max", tn_sub(b, count, capacity), 0);
    return tn_mul(b, tn_div(b, tn_add(b, excess, slack), dropped), dropped);
}

/* The positions that the rows of each tensor hold. */
typedef struct layout {
    tn_value *past_start; /* of its row 0 */
    tn_value *present, *attended;
} layout;

static layout lay_out_cache(tn_builder *b, const step *s)
{
    tn_value *past = tn_input(s->node, PAST_KEY), *zero = tn_int_scalar(b, TN_INT64, 0);
    tn_value *capacity = past ? tn_size_of(b, past, 2) : zero;
    if (!tn_attr_int(s->node, "sliding_window_cache")) {
        tn_value *longest = tn_reduce(b, "ReduceMax", s->new_end, NULL, 0, TN_DROP_DIMS);
        tn_value *rows =
            tn_iota(b, tn_emit(b, "Max", TN_IN(capacity, s->total, longest), TN_NO_ATTRS));
        rows = tn_add(b, tn_mul(b, s->ends, zero), rows);
        return (layout){zero, rows, rows};
    }
    if (!past || tn_attr_int(s->node, "local_window_size") < 1)
        tn_builder_fail(b, TN_INVALID_MODEL,
                        "sliding_window_cache needs past_key, and a local_window_size above 0");
    layout l = {.past_start = first_kept(b, s, capacity, s->new_start)};
    l.present = first_kept(b, s, capacity, s->ends);
    l.present = tn_add(b, l.present, tn_iota(b, capacity));
    tn_value *both = tn_add(b, capacity, tn_size_of(b, s->parts[KEY], 2));
    l.attended = tn_add(b, l.past_start, tn_iota(b, both));
    return l;
}

/* A row of zeros, the new rows, and then the past, so that reading beyond that is an error. */
static tn_value *known_rows(tn_builder *b, tn_value *fresh, tn_value *past)
{
    tn_value *rows = tn_binary(b, "Pad", fresh, tn_int_list(b, TN_INTS(0, 0, 1, 0, 0, 0, 0, 0)));
    return past ? tn_concat(b, TN_IN(rows, past), 2) : rows;
}

/* Takes the rows at those positions out of known_rows(); zeros where there is no token yet. */
static tn_value *rows_at(tn_builder *b, const step *s, const layout *l, tn_value *known,
                         tn_value *positions)
{
    tn_value *old = tn_sub(b, positions, l->past_start);
    old = tn_add(b, old, tn_size_of(b, s->parts[KEY], 2));
    tn_value *is_old = tn_binary(b, "Less", positions, s->new_start);
    tn_value *rows = tn_where(b, is_old, old, tn_sub(b, positions, s->new_start));
    rows = tn_with_number(b, "Add", rows, 1);
    tn_value *exists = tn_binary(b, "Less", positions, s->new_end);
    rows = tn_unsqueeze(b, tn_where(b, exists, rows, tn_scalar_like(b, rows, 0)), TN_INTS(1, 3));
    tn_value *heads = tn_int_list(b, TN_INTS(tn_attr_int(s->node, "kv_num_heads"), 1, 1));
    return tn_emit(b, "GatherND", TN_IN(known, tn_binary(b, "Expand", rows, heads)),
                   TN_ATTRS(tn_int("batch_dims", 2)));
}

/* Sets the present keys or values, and gives those to attend to. */
static tn_value *update_cache(tn_builder *b, const step *s, const layout *l, int part)
{
    tn_value *scale = cache_scale(b, s->node, part), *fresh = s->parts[part];
    int64_t bits = tn_attr_int(s->node, "kv_cache_bit_width");
    tn_value *known = known_rows(b, scale ? encode(b, fresh, scale, bits) : fresh,
                                 tn_input(s->node, PAST_KEY + part - KEY));
    tn_value *cache = rows_at(b, s, l, known, l->present);
    tn_set_result(b, s->node, part, cache);
    if (l->attended != l->present)
        cache = rows_at(b, s, l, known, l->attended);
    return scale ? tn_cast(b, decode(b, cache, scale, bits), fresh->tensor.dtype) : cache;
}

/* ---- GroupQueryAttention: the scores --------------------------------------------------------- */

static tn_value *visible_keys(tn_builder *b, const step *s, tn_value *keys)
{
    int64_t window = tn_attr_int(s->node, "local_window_size");
    if (!tn_attr_int(s->node, "causal")) {
        if (window >= 0)
            tn_builder_fail(b, TN_INVALID_MODEL, "local_window_size needs causal to be 1");
        return tn_unsqueeze(b, tn_binary(b, "Less", keys, s->ends), TN_INTS(1, 2));
    }
    /* Each bound is found for the queries alone, so that it takes one pass over the whole mask. */
    keys = tn_unsqueeze(b, keys, TN_INTS(1, 2));
    tn_value *ends = tn_binary(b, "Min", tn_with_number(b, "Add", s->queries, 1), s->ends);
    tn_value *visible = tn_binary(b, "Less", keys, tn_unsqueeze(b, ends, TN_INTS(1, 3)));
    if (window < 0)
        return visible;
    tn_value *too_old = tn_with_number(b, "Sub", s->queries, (double)window);
    too_old = tn_unsqueeze(b, too_old, TN_INTS(1, 3));
    return tn_binary(b, "And", visible, tn_binary(b, "Less", too_old, keys));
}

/* The bias has a column for each position below the total. */
static tn_value *bias_at(tn_builder *b, const step *s, tn_value *keys)
{
    tn_value *bias = tn_input(s->node, BIAS), *last = tn_with_number(b, "Sub", s->total, 1);
    tn_value *columns = tn_unsqueeze(b, tn_binary(b, "Min", keys, last), TN_INTS(1, 2));
    tn_value *one = tn_int_list(b, TN_INTS(1));
    tn_value *batch = tn_size_list(b, keys, 0, 1), *rows = tn_size_list(b, bias, 1, 3);
    tn_value *shape = tn_concat(b, TN_IN(batch, rows, one), 0);
    bias = tn_binary(b, "Expand", bias, shape);
    return tn_emit(b, "GatherElements", TN_IN(bias, tn_binary(b, "Expand", columns, shape)),
                   TN_ATTRS(tn_int("axis", 3)));
}

/* A sink is one more key, of zeros and with a value of zeros, whose score is given. */
static tn_value *add_sink(tn_builder *b, const step *s, tn_value *bias, tn_value **cache)
{
    tn_value *sink = tn_input(s->node, SINK);
    sink = sink ? tn_unsqueeze(b, sink, TN_INTS(1, 2)) : tn_scalar_like(b, bias, 0);
    for (int i = 0; i < 2; i++)
        cache[i] = tn_binary(b, "Pad", cache[i], tn_int_list(b, TN_INTS(0, 0, 0, 0, 0, 0, 1, 0)));
    tn_value *rows = tn_size_list(b, s->parts[QUERY], 0, 3);
    tn_value *shape = tn_concat(b, TN_IN(rows, tn_int_list(b, TN_INTS(1))), 0);
    bias = tn_binary(b, "Expand", bias, shape);
    return tn_concat(b, TN_IN(bias, tn_binary(b, "Expand", sink, shape)), 3);
}

/* Hidden keys show a score of 0. */
static void report_scores(tn_builder *b, const step *s, tn_value *scores, tn_value *visible)
{
    if (tn_attr_int(s->node, "qk_output") == 0)
        tn_builder_fail(b, TN_INVALID_MODEL, "the output 'output_qk' needs qk_output");
    if (tn_attr_int(s->node, "sliding_window_cache"))
        tn_builder_fail(b, TN_UNSUPPORTED,
                        "tenon does not handle its output 'output_qk' with sliding_window_cache");
    tn_value *zero = tn_int_list(b, TN_INTS(0)), *total = tn_unsqueeze(b, s->total, TN_INTS(0));
    scores = tn_slice_between(b, scores, 3, zero, total);
    visible = tn_slice_between(b, visible, 3, zero, total);
    tn_set_result(b, s->node, OUT_SCORES,
                  tn_where(b, visible, scores, tn_scalar_like(b, scores, 0)));
}

static void attend(tn_builder *b, const step *s, tn_value *keys, tn_value **cache)
{
    const tn_node *node = s->node;
    tn_value *q = s->parts[QUERY], *visible = visible_keys(b, s, keys), *mask = visible;
    bool has_sink = tn_input(node, SINK) || tn_attr_int(node, "smooth_softmax") == 1;
    if (tn_input(node, BIAS) || has_sink) {
        tn_value *bias = tn_input(node, BIAS) ? bias_at(b, s, keys) : tn_scalar_like(b, q, 0);
        mask = tn_where(b, visible, bias, tn_scalar_like(b, q, -INFINITY));
    }
    if (has_sink)
        mask = add_sink(b, s, mask, cache);

    bool reports = tn_output_is_used(node, OUT_SCORES);
    int64_t stage = !reports ? 0 : tn_attr_int(node, "qk_output") == AFTER_SOFTMAX ? 3 : 2;
    tn_value *results[4];
    tn_emit_many(b, "Attention", TN_IN(q, cache[0], cache[1], mask),
                 TN_ATTRS(tn_score_scale(node), tn_attr_of(node, "softcap"),
                          tn_int("qk_matmul_output_mode", stage)),
                 results, reports ? 4 : 1);
    tn_set_result(b, node, 0, tn_join_heads(b, results[0]));
    if (reports)
        report_scores(b, s, results[OUT_SCORES], visible);
}

static void unfuse_group_query(tn_builder *b, const tn_node *node)
{
    step s = {.node = node};
    tn_expect_together(b, node, PAST_KEY, PAST_VALUE);
    split_groups(b, &s);
    place_tokens(b, &s);
    normalize_heads(b, &s);
    if (tn_attr_int(node, "do_rotary"))
        rotate_heads(b, &s);
    layout l = lay_out_cache(b, &s);
    tn_value *cache[2];
    for (int part = KEY; part <= VALUE; part++)
        cache[part - KEY] = update_cache(b, &s, &l, part);
    attend(b, &s, l.attended, cache);
}

#define POSITIONS TN_TYPE(TN_INT64)
#define CACHE(name) MAYBE(name, FLOATS | BYTES, 2)
#define QUANTIZATION(name) CHOICE(name, "NONE|PER_TENSOR|PER_CHANNEL")

static const tn_op ops[] = {
    MICROSOFT_RULE("RotaryEmbedding", convert_rotary_embedding,
                   FORMALS(DATA("input"), ONE("position_ids", POSITIONS, 0), DATA("cos_cache"),
                           DATA("sin_cache")),
                   FORMALS(DATA("output")),
                   ATTRS(FLAG("interleaved", 0), INT("num_heads", 0),
                         INT("rotary_embedding_dim", 0), FLAG("is_packed_batching", 0),
                         FLOAT("scale", 1))),
    MICROSOFT_RULE("GroupQueryAttention", unfuse_group_query,
                   FORMALS(DATA("query"), MAYBE_DATA("key"), MAYBE_DATA("value"), CACHE("past_key"),
                           CACHE("past_value"), ONE("seqlens_k", INT32, 0),
                           ONE("total_sequence_length", INT32, 0), MAYBE_DATA("cos_cache"),
                           MAYBE_DATA("sin_cache"), MAYBE("position_ids", POSITIONS, 0),
                           MAYBE_DATA("attention_bias"), MAYBE_DATA("head_sink"),
                           MAYBE("k_scale", FLOAT32, 0), MAYBE("v_scale", FLOAT32, 0),
                           MAYBE_DATA("q_norm_weight"), MAYBE_DATA("k_norm_weight"),
                           MAYBE("query_seqlens", INT32, 0)),
                   FORMALS(DATA("output"), CACHE("present_key"), CACHE("present_value"),
                           MAYBE_DATA("output_qk")),
                   ATTRS(NEEDED("num_heads", INT), NEEDED("kv_num_heads", INT),
                         FREE("scale", FLOAT), FREE("softcap", FLOAT), FLAG("causal", 1),
                         FLAG("do_rotary", 0), FLAG("rotary_interleaved", 0),
                         INT("local_window_size", -1), FLAG("sliding_window_cache", 0),
                         INT_OF("smooth_softmax", -1, "-1|0|1"), INT_OF("qk_output", 0, "0|1|2"),
                         QUANTIZATION("k_quant_type"), QUANTIZATION("v_quant_type"),
                         INT_OF("kv_cache_bit_width", 0, "0|4|8"), FLOAT("qk_norm_epsilon", 1e-6f),
                         FREE("q_norm_epsilon", FLOAT), FREE("k_norm_epsilon", FLOAT)),
                   .cost = tn_cached_attention_cost),
};

TN_OP_FAMILY(tn_microsoft_group_query_ops, ops);
