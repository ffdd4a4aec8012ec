/* ONNX Runtime's attention operators, as ONNX's Attention and RotaryEmbedding. */
#include "ops/network/contrib.h"
#include "ops/network/expect.h"
#include "ops/network/idioms.h"

static void refuse_setting(tn_builder *b, const tn_node *node, const char *name)
{
    if (tn_attr_int(node, name) > 0)
        tn_builder_fail(b, TN_UNSUPPORTED, "its attribute '%s' is not supported", name);
}

static void refuse_inputs_from(tn_builder *b, const tn_node *node, int first)
{
    for (int i = first; i < node->input_count; i++)
        if (tn_input(node, i))
            tn_builder_fail(b, TN_UNSUPPORTED, "its input '%s' is not supported",
                            node->signature->inputs[i].name);
}

static int64_t head_count(tn_builder *b, const tn_node *node, const char *name)
{
    int64_t count = tn_attr_int(node, name);
    if (count < 1 || count > INT32_MAX)
        tn_builder_fail(b, TN_INVALID_MODEL, "%s is %" PRId64 ", but must be from 1 to %d", name,
                        count, INT32_MAX);
    return b->status == TN_OK ? count : 1;
}

/* A scale of 0 asks for the usual one. */
static tn_attr scale_of(const tn_node *node)
{
    return tn_attr_float(node, "scale") != 0 ? tn_attr_of(node, "scale") : TN_SKIPPED_ATTR;
}

/* ---- Attention, QAttention and MultiHeadAttention -------------------------------------------- */

/* A mask of rank 1 lists where each sequence ends, and may go on to list where each starts. */
static tn_value *keys_within(tn_builder *b, tn_value *bounds, tn_value *batch, tn_value *key_count)
{
    tn_value *keys = tn_cast(b, tn_iota(b, key_count), TN_INT32);
    tn_value *ends = tn_slice_between(b, bounds, 0, tn_int_list(b, TN_INTS(0)), batch);
    tn_value *padded = tn_concat(b, TN_IN(bounds, tn_zeros_shaped(b, TN_INT32, batch)), 0);
    tn_value *starts = tn_slice_between(b, padded, 0, batch, tn_add(b, batch, batch));

    tn_value *before_end = tn_binary(b, "Less", keys, tn_unsqueeze(b, ends, TN_INTS(1)));
    tn_value *started = tn_binary(b, "GreaterOrEqual", keys, tn_unsqueeze(b, starts, TN_INTS(1)));
    return tn_binary(b, "And", started, before_end);
}

typedef struct multi_head {
    tn_value *q, *k, *v;                     /* split into heads */
    tn_value *past_k, *past_v, *mask, *bias; /* each may be NULL */
} multi_head;

static tn_value *padding_bias(tn_builder *b, const tn_node *node, const multi_head *m)
{
    int rank = tn_rank(b, m->mask);
    if (rank < 1 || rank > 3)
        tn_builder_fail(b, TN_UNSUPPORTED, "a mask of rank %d is not supported", rank);
    tn_value *visible;
    if (rank == 1) {
        tn_value *count = tn_size_of(b, m->k, 2);
        count = tn_add_optional(b, count, m->past_k ? tn_size_of(b, m->past_k, 2) : NULL);
        visible = keys_within(b, m->mask, tn_size_list(b, m->q, 0, 1), count);
    } else {
        visible = tn_with_number(b, "Greater", m->mask, 0);
    }
    visible = tn_unsqueeze(b, visible, (const int64_t[]){1, 2}, rank == 3 ? 1 : 2);
    tn_value *nothing = tn_scalar_like(b, m->q, 0);
    tn_value *penalty = tn_scalar_like(b, m->q, tn_attr_float(node, "mask_filter_value"));
    return tn_where(b, visible, nothing, penalty);
}

/* Sets output 0, and gives the keys and the values to cache in `present` if that is not NULL. */
static void attend(tn_builder *b, const tn_node *node, const multi_head *m, tn_value **present)
{
    tn_value *bias = m->mask ? tn_add_optional(b, padding_bias(b, node, m), m->bias) : m->bias;
    tn_value *results[3];
    tn_emit_many(b, "Attention", TN_IN(m->q, m->k, m->v, bias, m->past_k, m->past_v),
                 TN_ATTRS(scale_of(node), tn_int("is_causal", tn_attr_int(node, "unidirectional"))),
                 results, present ? 3 : 1);
    tn_set_result(b, node, 0, tn_join_heads(b, results[0]));
    for (int i = 0; present && i < 2; i++)
        present[i] = results[1 + i];
}

/* The queries, keys and values lie side by side, and the two halves of the cache are stacked. */
static void attend_packed(tn_builder *b, const tn_node *node, tn_value *packed, tn_value *past,
                          multi_head m)
{
    refuse_setting(b, node, "do_rotary");
    refuse_setting(b, node, "past_present_share_buffer");
    size_t listed;
    const int64_t *sizes = tn_attr_ints(node, "qkv_hidden_sizes", &listed);
    tn_value *parts[3], *present[2];
    if (listed == 3)
        tn_emit_many(b, "Split", TN_IN(packed, tn_int_list(b, sizes, 3)),
                     TN_ATTRS(tn_int("axis", 2)), parts, 3);
    else
        tn_emit_many(b, "Split", TN_IN(packed),
                     TN_ATTRS(tn_int("axis", 2), tn_int("num_outputs", 3)), parts, 3);
    int64_t heads = head_count(b, node, "num_heads");
    m.q = tn_split_heads(b, parts[0], heads);
    m.k = tn_split_heads(b, parts[1], heads);
    m.v = tn_split_heads(b, parts[2], heads);
    if (past) {
        m.past_k = tn_gather(b, past, tn_int_scalar(b, TN_INT64, 0), 0);
        m.past_v = tn_gather(b, past, tn_int_scalar(b, TN_INT64, 1), 0);
    }

    attend(b, node, &m, node->output_count > 1 ? present : NULL);
    if (node->output_count > 1) {
        for (int i = 0; i < 2; i++)
            present[i] = tn_unsqueeze(b, present[i], TN_INTS(0));
        tn_set_output(b, 1, tn_concat(b, (tn_inputs){present, 2}, 0));
    }
}

static void unfuse_attention(tn_builder *b, const tn_node *node)
{
    enum { INPUT, WEIGHTS, BIAS, MASK, PAST, SCORE_BIAS };
    tn_value *packed = tn_matmul(b, tn_input(node, INPUT), tn_input(node, WEIGHTS));
    attend_packed(b, node, tn_add_optional(b, packed, tn_input(node, BIAS)), tn_input(node, PAST),
                  (multi_head){.mask = tn_input(node, MASK), .bias = tn_input(node, SCORE_BIAS)});
}

static void unfuse_quantized_attention(tn_builder *b, const tn_node *node)
{
    enum { INPUT, WEIGHTS, BIAS, INPUT_SCALE, WEIGHT_SCALE, MASK, INPUT_ZERO, WEIGHT_ZERO, PAST };
    tn_value *packed = tn_dequantized_product(
        b, TN_IN(tn_input(node, INPUT), tn_input(node, INPUT_SCALE), tn_input(node, INPUT_ZERO)),
        TN_IN(tn_input(node, WEIGHTS), tn_input(node, WEIGHT_SCALE), tn_input(node, WEIGHT_ZERO)));
    packed = tn_cast(b, packed, tn_input(node, BIAS)->tensor.dtype);
    attend_packed(b, node, tn_add(b, packed, tn_input(node, BIAS)), tn_input(node, PAST),
                  (multi_head){.mask = tn_input(node, MASK)});
}

/* The projection, and scores over the input's own length. */
static double packed_attention_cost(const tn_call *c)
{
    double projected = (double)TN_MAX(tn_size_at(c->in[1], 1), 0);
    double length = (double)TN_MAX(tn_size_at(c->in[0], 1), 0);
    return 2 * (double)tn_count(c->in[0]) * projected + 4 * (double)tn_count(c->out[0]) * length;
}

static void unfuse_multi_head(tn_builder *b, const tn_node *node)
{
    enum { QUERY, KEY, VALUE, BIAS, MASK, SCORE_BIAS, PAST_KEY, PAST_VALUE, PAST_LENGTH };
    refuse_inputs_from(b, node, PAST_LENGTH);
    if (!tn_input(node, KEY) || !tn_input(node, VALUE) || tn_output_is_used(node, 3)) {
        tn_builder_fail(b, TN_UNSUPPORTED, "packed inputs and the output 'qk' are not supported");
        return;
    }

    /* Keys and values that come split into heads have their bias already. */
    tn_value *parts[3], *present[2], *start = tn_int_list(b, TN_INTS(0));
    for (int i = QUERY; i <= VALUE; i++) {
        parts[i] = tn_input(node, i);
        if (tn_rank(b, parts[i]) == 4)
            continue;
        if (tn_input(node, BIAS)) {
            tn_value *end = tn_add(b, start, tn_size_list(b, parts[i], 2, 3));
            parts[i] =
                tn_add(b, parts[i], tn_slice_between(b, tn_input(node, BIAS), 0, start, end));
            start = end;
        }
        parts[i] = tn_split_heads(b, parts[i], head_count(b, node, "num_heads"));
    }
    multi_head m = {parts[QUERY],
                    parts[KEY],
                    parts[VALUE],
                    tn_input(node, PAST_KEY),
                    tn_input(node, PAST_VALUE),
                    tn_input(node, MASK),
                    tn_input(node, SCORE_BIAS)};
    attend(b, node, &m, node->output_count > 1 ? present : NULL);
    for (int i = 0; i < 2 && node->output_count > 1; i++)
        tn_set_result(b, node, 1 + i, present[i]);
}

static double cached_attention_cost(const tn_call *c)
{
    const tn_tensor *keys = c->out_count > 1 ? c->out[1] : tn_in(c, 1);
    return 4 * (double)tn_count(c->out[0]) * (double)TN_MAX(tn_size_at(keys, -2), 0);
}

/* ---- RotaryEmbedding and GroupQueryAttention ------------------------------------------------- */

/* The caches are half as wide as the part of a head that turns. */
static tn_value *rotate(tn_builder *b, tn_inputs x_cos_sin_positions, int64_t heads,
                        int64_t interleaved)
{
    int64_t turned = 2 * tn_fixed_size(b, x_cos_sin_positions.items[1], 1);
    return tn_emit(b, "RotaryEmbedding", x_cos_sin_positions,
                   TN_ATTRS(tn_int("interleaved", interleaved), tn_int("num_heads", heads),
                            tn_int("rotary_embedding_dim", turned)));
}

static void convert_rotary_embedding(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_input(node, 0), *positions = tn_input(node, 1), *cos = tn_input(node, 2);
    int64_t heads = tn_attr_int(node, "num_heads"), half = tn_fixed_size(b, cos, 1);
    int64_t turned = tn_attr_int(node, "rotary_embedding_dim");
    refuse_setting(b, node, "is_packed_batching");
    if ((turned != 0 && turned != 2 * half) || tn_attr_float(node, "scale") != 1)
        tn_builder_fail(
            b, TN_UNSUPPORTED,
            "it needs a scale of 1, and caches that are half as wide as rotary_embedding_dim");
    if (heads == 0 && half > 0 && tn_rank(b, x) == 3)
        heads = tn_fixed_size(b, x, 2) / (2 * half);

    /* A single position is that of the first token. */
    if (tn_rank(b, positions) < 2) {
        tn_value *firsts = tn_binary(b, "Expand", positions, tn_size_list(b, x, 0, 1));
        firsts = tn_unsqueeze(b, firsts, TN_INTS(1));
        positions = tn_add(b, firsts, tn_iota(b, tn_size_of(b, x, -2)));
    }
    tn_set_output(b, 0,
                  rotate(b, TN_IN(x, cos, tn_input(node, 3), positions), heads,
                         tn_attr_int(node, "interleaved")));
}

enum {
    G_QUERY,
    G_KEY,
    G_VALUE,
    G_PAST_KEY,
    G_PAST_VALUE,
    G_LAST_POSITIONS,
    G_TOTAL,
    G_COS,
    G_SIN,
    G_POSITIONS,
    G_BIAS,
    G_SINK
};

static void split_groups(tn_builder *b, const tn_node *node, tn_value **parts)
{
    int64_t heads = head_count(b, node, "num_heads"), groups = head_count(b, node, "kv_num_heads");
    if (tn_input(node, G_KEY) && tn_input(node, G_VALUE)) {
        for (int i = G_QUERY; i <= G_VALUE; i++)
            parts[i] = tn_split_heads(b, tn_input(node, i), i == G_QUERY ? heads : groups);
        return;
    }
    tn_value *packed = tn_split_heads(b, tn_input(node, G_QUERY), heads + 2 * groups);
    tn_emit_many(b, "Split", TN_IN(packed, tn_int_list(b, TN_INTS(heads, groups, groups))),
                 TN_ATTRS(tn_int("axis", 1)), parts, 3);
}

/* The cache grows to the total length if need be, and each sequence goes on where it ended. */
static tn_value *extend_cache(tn_builder *b, const tn_node *node, tn_value *past, tn_value *fresh,
                              tn_value *starts)
{
    if (!past)
        return fresh;
    tn_value *total = tn_reshape(b, tn_cast(b, tn_input(node, G_TOTAL), TN_INT64), TN_INTS(1));
    tn_value *missing = tn_with_number(b, "Max", tn_sub(b, total, tn_size_list(b, past, 2, 3)), 0);
    tn_value *before = tn_int_list(b, TN_INTS(0, 0, 0, 0, 0, 0));
    tn_value *pads = tn_concat(b, TN_IN(before, missing, tn_int_list(b, TN_INTS(0))), 0);
    tn_value *room = tn_binary(b, "Pad", past, pads);
    return tn_emit(b, "TensorScatter", TN_IN(room, fresh, starts), TN_NO_ATTRS);
}

static tn_value *causal_mask(tn_builder *b, const tn_node *node, tn_value *positions,
                             tn_value *keys)
{
    tn_value *own = tn_unsqueeze(b, positions, TN_INTS(1, 3));
    tn_value *ages = tn_sub(b, own, tn_iota(b, tn_size_of(b, keys, 2)));
    tn_value *visible = tn_with_number(b, "GreaterOrEqual", ages, 0);
    int64_t window = tn_attr_int(node, "local_window_size");
    if (window >= 0)
        visible = tn_binary(b, "And", visible, tn_with_number(b, "Less", ages, (double)window));
    return visible;
}

static void unfuse_group_query(tn_builder *b, const tn_node *node)
{
    refuse_inputs_from(b, node, G_BIAS);
    refuse_setting(b, node, "smooth_softmax");
    refuse_setting(b, node, "qk_output");
    tn_value *parts[3];
    split_groups(b, node, parts);

    tn_value *length = tn_size_of(b, parts[G_QUERY], 2);
    tn_value *lasts =
        tn_reshape(b, tn_cast(b, tn_input(node, G_LAST_POSITIONS), TN_INT64), TN_INTS(-1));
    tn_value *starts =
        tn_with_number(b, "Max", tn_sub(b, tn_with_number(b, "Add", lasts, 1), length), 0);
    tn_value *positions = tn_unsqueeze(b, starts, TN_INTS(1));
    positions = tn_add(b, positions, tn_iota(b, length));

    tn_value *cos = tn_input(node, G_COS), *sin = tn_input(node, G_SIN);
    tn_value *angles = tn_input(node, G_POSITIONS) ? tn_input(node, G_POSITIONS) : positions;
    if (tn_attr_int(node, "do_rotary") && !cos)
        tn_builder_fail(b, TN_INVALID_MODEL, "do_rotary needs the input 'cos_cache'");
    for (int i = G_QUERY; i <= G_KEY && cos && tn_attr_int(node, "do_rotary"); i++)
        parts[i] = rotate(b, TN_IN(parts[i], cos, sin, angles), 0,
                          tn_attr_int(node, "rotary_interleaved"));

    tn_value *keys = extend_cache(b, node, tn_input(node, G_PAST_KEY), parts[G_KEY], starts);
    tn_value *values = extend_cache(b, node, tn_input(node, G_PAST_VALUE), parts[G_VALUE], starts);
    tn_value *mask = causal_mask(b, node, positions, keys);
    tn_value *y = tn_emit(b, "Attention", TN_IN(parts[G_QUERY], keys, values, mask),
                          TN_ATTRS(scale_of(node), tn_attr_of(node, "softcap")));
    tn_set_result(b, node, 0, tn_join_heads(b, y));
    tn_set_result(b, node, 1, keys);
    tn_set_result(b, node, 2, values);
}

#define HEAD_ATTRS                                                                                 \
    NEEDED("num_heads", INT), FREE("scale", FLOAT), FLOAT("mask_filter_value", -10000),            \
        INT("unidirectional", 0)
#define PACKED_ATTRS                                                                               \
    ATTRS(HEAD_ATTRS, FREE("qkv_hidden_sizes", INTS), INT("do_rotary", 0),                         \
          INT("rotary_embedding_dim", 0), INT("past_present_share_buffer", 0))
#define POSITIONS TN_TYPE(TN_INT64)

static const tn_op ops[] = {
    MICROSOFT_RULE("Attention", unfuse_attention,
                   FORMALS(DATA("input"), DATA("weights"), MAYBE_DATA("bias"),
                           MAYBE("mask_index", INT32, 0), MAYBE_DATA("past"),
                           MAYBE_DATA("attention_bias"), MAYBE("past_sequence_length", INT32, 0)),
                   FORMALS(DATA("output"), MAYBE_DATA("present")), PACKED_ATTRS,
                   .cost = packed_attention_cost),
    MICROSOFT_RULE("QAttention", unfuse_quantized_attention,
                   FORMALS(ONE("input", BYTES, 2), ONE("weight", BYTES, 3), DATA("bias"),
                           DATA("input_scale"), DATA("weight_scale"), MAYBE("mask_index", INT32, 0),
                           MAYBE("input_zero_point", BYTES, 2),
                           MAYBE("weight_zero_point", BYTES, 3), MAYBE_DATA("past")),
                   FORMALS(DATA("output"), MAYBE_DATA("present")), PACKED_ATTRS,
                   .cost = packed_attention_cost),
    MICROSOFT_RULE("MultiHeadAttention", unfuse_multi_head,
                   FORMALS(DATA("query"), MAYBE_DATA("key"), MAYBE_DATA("value"),
                           MAYBE_DATA("bias"), MAYBE("key_padding_mask", INT32, 0),
                           MAYBE_DATA("attention_bias"), MAYBE_DATA("past_key"),
                           MAYBE_DATA("past_value"), MAYBE("past_sequence_length", INT32, 0),
                           MAYBE("cache_indirection", INT32, 0)),
                   FORMALS(DATA("output"), MAYBE_DATA("present_key"), MAYBE_DATA("present_value"),
                           MAYBE_DATA("qk")),
                   ATTRS(HEAD_ATTRS), .cost = cached_attention_cost),
    MICROSOFT_RULE("RotaryEmbedding", convert_rotary_embedding,
                   FORMALS(DATA("input"), ONE("position_ids", POSITIONS, 0), DATA("cos_cache"),
                           DATA("sin_cache")),
                   FORMALS(DATA("output")),
                   ATTRS(INT("interleaved", 0), INT("num_heads", 0), INT("rotary_embedding_dim", 0),
                         INT("is_packed_batching", 0), FLOAT("scale", 1))),
    MICROSOFT_RULE(
        "GroupQueryAttention", unfuse_group_query,
        FORMALS(DATA("query"), MAYBE_DATA("key"), MAYBE_DATA("value"), MAYBE_DATA("past_key"),
                MAYBE_DATA("past_value"), ONE("seqlens_k", INT32, 0),
                ONE("total_sequence_length", INT32, 0), MAYBE_DATA("cos_cache"),
                MAYBE_DATA("sin_cache"), MAYBE("position_ids", POSITIONS, 0),
                MAYBE_DATA("attention_bias"), MAYBE_DATA("head_sink"), MAYBE("k_scale", FLOAT32, 0),
                MAYBE("v_scale", FLOAT32, 0)),
        FORMALS(DATA("output"), MAYBE_DATA("present_key"), MAYBE_DATA("present_value"),
                MAYBE_DATA("output_qk")),
        ATTRS(NEEDED("num_heads", INT), NEEDED("kv_num_heads", INT), FREE("scale", FLOAT),
              FREE("softcap", FLOAT), INT("do_rotary", 0), INT("rotary_interleaved", 0),
              INT("local_window_size", -1), INT("smooth_softmax", -1), INT("qk_output", 0),
              FREE("k_quant_type", STRING), FREE("v_quant_type", STRING),
              FREE("kv_cache_bit_width", INT)),
        .cost = cached_attention_cost),
};

TN_OP_FAMILY(tn_microsoft_attention_ops, ops);
