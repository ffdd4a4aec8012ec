/* ONNX Runtime's Attention, QAttention and MultiHeadAttention, as ONNX's Attention. */
#include "ops/network/contrib.h"
#include "ops/network/expect.h"
#include "ops/network/idioms.h"

#include <float.h>
#include <math.h>

void tn_expect_together(tn_builder *b, const tn_node *node, int first, int second)
{
    if (!tn_input(node, first) != !tn_input(node, second))
        tn_builder_fail(b, TN_INVALID_MODEL, "%s and %s must be given together",
                        node->signature->inputs[first].name, node->signature->inputs[second].name);
}

int64_t tn_head_count(tn_builder *b, const tn_node *node, const char *name)
{
    int64_t count = tn_attr_int(node, name);
    if (count < 1 || count > INT32_MAX)
        tn_builder_fail(b, TN_INVALID_MODEL, "%s is %" PRId64 ", but must be from 1 to %d", name,
                        count, INT32_MAX);
    return b->status == TN_OK ? count : 1;
}

tn_attr tn_score_scale(const tn_node *node)
{
    return tn_attr_float(node, "scale") != 0 ? tn_attr_of(node, "scale") : TN_SKIPPED_ATTR;
}

/* ---- Masks ----------------------------------------------------------------------------------- */

typedef struct multi_head {
    tn_value *q, *k, *v;                     /* split into heads */
    tn_value *past_k, *past_v, *mask, *bias; /* each may be NULL */
} multi_head;

/* The positions of all keys, past and new. */
static tn_value *key_positions(tn_builder *b, const multi_head *m)
{
    tn_value *count = tn_size_of(b, m->k, 2);
    return tn_iota(b, tn_add_optional(b, count, m->past_k ? tn_size_of(b, m->past_k, 2) : NULL));
}

/* A mask of rank 1 lists where each sequence ends. If it is twice as long as the batch, it goes on
 * to list where each starts; in one of 3 * batch + 2, the rest are offsets for GPU kernels. */
static tn_value *keys_within(tn_builder *b, const multi_head *m)
{
    tn_dim count = tn_size_at(&m->mask->tensor, 0), size = tn_size_at(&m->q->tensor, 0);
    if (count >= 0 && size >= 0 && count != size && count != 2 * size && count != 3 * size + 2)
        tn_builder_fail(b, TN_INVALID_MODEL,
                        "a mask of rank 1 has %" PRId64 " elements, but a batch of %" PRId64
                        " needs as many, twice as many, or three times as many and 2",
                        count, size);
    tn_value *keys = tn_cast(b, key_positions(b, m), TN_INT32);
    tn_value *batch = tn_size_list(b, m->q, 0, 1), *twice = tn_add(b, batch, batch);
    tn_value *ends = tn_slice_between(b, m->mask, 0, tn_int_list(b, TN_INTS(0)), batch);
    tn_value *zeros = tn_zeros_shaped(b, TN_INT32, batch);
    tn_value *starts = tn_slice_between(b, tn_concat(b, TN_IN(m->mask, zeros), 0), 0, batch, twice);
    starts = tn_where(b, tn_binary(b, "Equal", tn_shape_of(b, m->mask), twice), starts, zeros);

    tn_value *before_end = tn_binary(b, "Less", keys, tn_unsqueeze(b, ends, TN_INTS(1)));
    tn_value *started = tn_binary(b, "GreaterOrEqual", keys, tn_unsqueeze(b, starts, TN_INTS(1)));
    return tn_binary(b, "And", started, before_end);
}

static tn_value *padding_bias(tn_builder *b, const tn_node *node, const multi_head *m)
{
    int rank = tn_rank(b, m->mask);
    if (rank < 1 || rank > 3)
        tn_builder_fail(b, TN_UNSUPPORTED, "tenon does not handle a mask of rank %d", rank);
    tn_value *visible = rank == 1 ? keys_within(b, m) : tn_with_number(b, "Greater", m->mask, 0);
    visible = tn_unsqueeze(b, visible, (const int64_t[]){1, 2}, rank == 3 ? 1 : 2);
    tn_value *nothing = tn_scalar_like(b, m->q, 0);
    tn_value *penalty = tn_scalar_like(b, m->q, tn_attr_float(node, "mask_filter_value"));
    return tn_where(b, visible, nothing, penalty);
}

/* The last query sees every key. That differs from ONNX's is_causal if there are more new keys than
 * queries. */
static tn_value *hide_later_keys(tn_builder *b, const multi_head *m, tn_value *bias)
{
    tn_value *count = tn_size_of(b, m->q, 2);
    tn_value *queries = tn_unsqueeze(b, tn_iota(b, count), TN_INTS(1));
    tn_value *is_last = tn_binary(b, "Equal", queries, tn_with_number(b, "Sub", count, 1));
    queries = tn_add_optional(b, queries, m->past_k ? tn_size_of(b, m->past_k, 2) : NULL);
    tn_value *visible = tn_binary(b, "LessOrEqual", key_positions(b, m), queries);
    visible = tn_binary(b, "Or", visible, is_last);
    return bias ? tn_where(b, visible, bias, tn_scalar_like(b, bias, -INFINITY)) : visible;
}

/* ---- Rules ----------------------------------------------------------------------------------- */

/* Sets output 0, and gives the first `count` results of ONNX's Attention. */
static void attend(tn_builder *b, const tn_node *node, const multi_head *m, tn_value **results,
                   int count)
{
    tn_value *bias = m->mask ? tn_add_optional(b, padding_bias(b, node, m), m->bias) : m->bias;
    bool is_causal = tn_attr_int(node, "unidirectional");
    if (is_causal && !tn_dim_same(tn_size_at(&m->q->tensor, 2), tn_size_at(&m->k->tensor, 2))) {
        bias = hide_later_keys(b, m, bias);
        is_causal = false;
    }
    tn_emit_many(b, "Attention", TN_IN(m->q, m->k, m->v, bias, m->past_k, m->past_v),
                 TN_ATTRS(tn_score_scale(node), tn_int("is_causal", is_causal),
                          tn_int("qk_matmul_output_mode", count > 3 ? 2 : 0)),
                 results, count);
    tn_set_result(b, node, 0, tn_join_heads(b, results[0]));
}

/* The queries, keys and values lie side by side, and the two halves of the cache are stacked. */
static void attend_packed(tn_builder *b, const tn_node *node, tn_value *packed, tn_value *past,
                          multi_head m)
{
    size_t listed;
    const int64_t *sizes = tn_attr_ints(node, "qkv_hidden_sizes", &listed);
    if (listed != 0 && listed != 3)
        tn_builder_fail(b, TN_INVALID_MODEL, "qkv_hidden_sizes has %zu sizes, but needs 3", listed);
    if (m.mask && m.mask->tensor.rank == 2 && m.mask->tensor.dims[1] == 1)
        m.mask = NULL; /* it would lower all of a query's scores alike */
    tn_value *parts[3], *results[3];
    if (listed == 3)
        tn_emit_many(b, "Split", TN_IN(packed, tn_int_list(b, sizes, 3)),
                     TN_ATTRS(tn_int("axis", 2)), parts, 3);
    else
        tn_emit_many(b, "Split", TN_IN(packed),
                     TN_ATTRS(tn_int("axis", 2), tn_int("num_outputs", 3)), parts, 3);
    int64_t heads = tn_head_count(b, node, "num_heads");
    m.q = tn_split_heads(b, parts[0], heads);
    m.k = tn_split_heads(b, parts[1], heads);
    m.v = tn_split_heads(b, parts[2], heads);
    if (past) {
        m.past_k = tn_gather(b, past, tn_int_scalar(b, TN_INT64, 0), 0);
        m.past_v = tn_gather(b, past, tn_int_scalar(b, TN_INT64, 1), 0);
    }

    attend(b, node, &m, results, node->output_count > 1 ? 3 : 1);
    if (node->output_count > 1) {
        for (int i = 1; i <= 2; i++)
            results[i] = tn_unsqueeze(b, results[i], TN_INTS(0));
        tn_set_output(b, 1, tn_concat(b, (tn_inputs){results + 1, 2}, 0));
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

enum { QUERY, KEY, VALUE, BIAS, MASK, SCORE_BIAS, PAST_KEY, PAST_VALUE, PAST_LENGTH };

/* The query may hold all three parts, and the key the last two, as (batch, length, heads, part,
 * size). */
static tn_value *unpacked_part(tn_builder *b, const tn_node *node, int part)
{
    int holder = part;
    while (!tn_input(node, holder))
        holder--;
    tn_value *x = tn_input(node, holder);
    if (tn_rank(b, x) == 5)
        return tn_join_last_axes(b, tn_gather(b, x, tn_int_scalar(b, TN_INT64, part - holder), 3));
    if (holder != part)
        tn_builder_fail(b, TN_INVALID_MODEL, "lacks its %s, and its %s is not packed",
                        node->signature->inputs[part].name, node->signature->inputs[holder].name);
    return x;
}

/* Keys and values that come split into heads have their bias already. */
static void read_parts(tn_builder *b, const tn_node *node, tn_value **parts)
{
    tn_value *start = tn_int_list(b, TN_INTS(0)), *bias = tn_input(node, BIAS);
    for (int i = QUERY; i <= VALUE; i++) {
        parts[i] = unpacked_part(b, node, i);
        if (tn_rank(b, parts[i]) == 4)
            continue;
        if (bias) {
            tn_value *end = tn_add(b, start, tn_size_list(b, parts[i], 2, 3));
            parts[i] = tn_add(b, parts[i], tn_slice_between(b, bias, 0, start, end));
            start = end;
        }
        parts[i] = tn_split_heads(b, parts[i], tn_head_count(b, node, "num_heads"));
    }
}

/* With past_sequence_length the caches keep their size, and are filled up to that length. This sets
 * the present cache, and gives the filled part of the past. */
static tn_value *fill_cache(tn_builder *b, const tn_node *node, int part, tn_value *fresh)
{
    tn_value *cache = tn_input(node, PAST_KEY + part - KEY);
    tn_value *length = tn_reshape(b, tn_cast(b, tn_input(node, PAST_LENGTH), TN_INT64), TN_INTS(1));
    tn_value *starts = tn_binary(b, "Expand", length, tn_size_list(b, cache, 0, 1));
    tn_set_result(b, node, part,
                  tn_emit(b, "TensorScatter", TN_IN(cache, fresh, starts), TN_NO_ATTRS));
    return tn_slice_between(b, cache, 2, tn_int_list(b, TN_INTS(0)), length);
}

static void unfuse_multi_head(tn_builder *b, const tn_node *node)
{
    tn_value *parts[3], *results[4];
    read_parts(b, node, parts);
    multi_head m = {parts[QUERY],
                    parts[KEY],
                    parts[VALUE],
                    tn_input(node, PAST_KEY),
                    tn_input(node, PAST_VALUE),
                    tn_input(node, MASK),
                    tn_input(node, SCORE_BIAS)};
    bool is_fixed = tn_input(node, PAST_LENGTH) && m.past_k && m.past_v;
    if (is_fixed) {
        m.past_k = fill_cache(b, node, KEY, m.k);
        m.past_v = fill_cache(b, node, VALUE, m.v);
    }
    bool gives_cache = node->output_count > 1 && !is_fixed, reports = tn_output_is_used(node, 3);
    attend(b, node, &m, results, reports ? 4 : gives_cache ? 3 : 1);
    for (int i = KEY; i <= VALUE && gives_cache; i++)
        tn_set_result(b, node, i, results[i]);
    if (reports) /* a later key shows the lowest float */
        tn_set_result(b, node, 3, tn_with_number(b, "Max", results[3], -FLT_MAX));
}

double tn_cached_attention_cost(const tn_call *c)
{
    const tn_tensor *keys = c->out_count > 1 ? c->out[1] : tn_in(c, 1);
    return 4 * (double)tn_count(c->out[0]) * (double)TN_MAX(tn_size_at(keys, -2), 0);
}

#define HEAD_ATTRS                                                                                 \
    NEEDED("num_heads", INT), FREE("scale", FLOAT), FLOAT("mask_filter_value", -10000),            \
        FLAG("unidirectional", 0)
/* ONNX Runtime has rotation and a shared buffer only on GPUs. */
#define PACKED_ATTRS                                                                               \
    ATTRS(HEAD_ATTRS, FREE("qkv_hidden_sizes", INTS), INT_OF("do_rotary", 0, "0"),                 \
          INT("rotary_embedding_dim", 0), INT_OF("past_present_share_buffer", 0, "0"))

static const tn_op ops[] = {
    MICROSOFT_RULE("Attention", unfuse_attention,
                   FORMALS(DATA("input"), DATA("weights"), MAYBE_DATA("bias"),
                           MAYBE("mask_index", INT32, 0), MAYBE_DATA("past"),
                           MAYBE_DATA("attention_bias"), UNHANDLED("past_sequence_length")),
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
                           UNHANDLED("cache_indirection")),
                   FORMALS(DATA("output"), MAYBE_DATA("present_key"), MAYBE_DATA("present_value"),
                           MAYBE_DATA("qk")),
                   ATTRS(HEAD_ATTRS), .cost = tn_cached_attention_cost),
};

TN_OP_FAMILY(tn_microsoft_attention_ops, ops);
