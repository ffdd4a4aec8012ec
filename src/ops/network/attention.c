/* Attention and RotaryEmbedding.
 *
 * A query whose keys are all masked gives zeros, as in PyTorch, and not the NaN of a plain softmax:
 * one padded position would otherwise spoil every later layer. */
#include "ops/network/attention.h"

#include "ops/network/expect.h"
#include "ops/network/idioms.h"
#include "ops/network/lanes.h"

#include <math.h>
#include <string.h>

enum { IN_Q, IN_K, IN_V, IN_MASK, IN_PAST_K, IN_PAST_V, IN_LENGTHS };
enum { OUT_Y, OUT_K, OUT_V, OUT_SCORES };
/* The values of qk_matmul_output_mode. */
enum { AFTER_PRODUCT, AFTER_SOFTCAP, AFTER_MASK, AFTER_SOFTMAX };

tn_reach tn_attention_reach(const tn_node *node)
{
    /* No tensor is this long, and sums with it cannot overflow. */
    const int64_t far = INT64_MAX / 4;
    int64_t right = tn_attr_int(node, "is_causal") ? 0 : tn_attr_int(node, "right_window_size");
    return (tn_reach){TN_MIN(tn_attr_int(node, "left_window_size"), far), TN_MIN(right, far)};
}

/* ---- Inference ------------------------------------------------------------------------------- */

/* An input's sizes, whether it is (batch, heads, length, size) or (batch, length, heads * size). */
typedef struct heads {
    tn_dim batch, count, length, size;
} heads;

typedef struct attention {
    heads q, k, v;
    tn_dim past, total;
} attention;

static tn_status read_heads(tn_call *c, int input, heads *out)
{
    const tn_tensor *t = c->in[input];
    *out = (heads){tn_size_at(t, 0), tn_size_at(t, 1), tn_size_at(t, 2), tn_size_at(t, 3)};
    TN_TRY(tn_expect_rank(c, input, 3, 4));
    const char *stated = input == IN_Q ? "q_num_heads" : "kv_num_heads";
    if (t->rank == 4 && tn_attr_int(c->node, stated) > 0 &&
        tn_dim_differs(out->count, tn_attr_int(c->node, stated)))
        return tn_bad_shape(c, input, "%s is %" PRId64, stated, tn_attr_int(c->node, stated));
    if (t->rank != 3)
        return TN_OK;
    TN_TRY(tn_expect_setting(c, stated, 1, &out->count));
    if (t->dims[2] >= 0 && t->dims[2] % out->count != 0)
        return tn_bad_shape(c, input, "its last size must divide into %" PRId64 " heads",
                            out->count);
    out->length = t->dims[1];
    out->size = tn_dim_div(c->dims, t->dims[2], out->count);
    return TN_OK;
}

static tn_status read_attention(tn_call *c, attention *a)
{
    TN_TRY(read_heads(c, IN_Q, &a->q));
    TN_TRY(read_heads(c, IN_K, &a->k));
    TN_TRY(read_heads(c, IN_V, &a->v));
    if (tn_dim_differs(a->k.batch, a->q.batch) || tn_dim_differs(a->k.size, a->q.size))
        return tn_bad_shape(c, IN_K, "needs the batch and the head size of the queries");
    if (tn_dim_differs(a->v.batch, a->k.batch) || tn_dim_differs(a->v.count, a->k.count) ||
        tn_dim_differs(a->v.length, a->k.length))
        return tn_bad_shape(c, IN_V, "needs the batch, the heads and the length of the keys");
    if (a->k.count == 0 || (a->k.count > 0 && a->q.count >= 0 && a->q.count % a->k.count != 0))
        return tn_bad_shape(c, IN_K, "its heads must divide those of the queries");
    if (!tn_in(c, IN_PAST_K) != !tn_in(c, IN_PAST_V))
        return tn_bad_node(c, "past_key and past_value must be given together");
    a->past = tn_in(c, IN_PAST_K) ? tn_size_at(c->in[IN_PAST_K], 2) : 0;
    a->total = tn_dim_add(c->dims, a->past, a->k.length);
    return TN_OK;
}

/* The mask may stop short of the last keys, which are then hidden. */
static tn_tensor masked_scores(const attention *a, const tn_tensor *mask)
{
    tn_dim width = tn_size_at(mask, -1);
    bool is_short = width != 1 && width >= 0 && (width < a->total || a->total < 0);
    return (tn_tensor){.rank = 4,
                       .dims = {a->q.batch, a->q.count, a->q.length, is_short ? width : a->total}};
}

static tn_status check_settings(tn_call *c)
{
    static const char *const sides[] = {"left_window_size", "right_window_size"};
    for (size_t i = 0; i < TN_COUNT(sides); i++)
        if (tn_attr_int(c->node, sides[i]) < -1)
            return tn_bad_node(c, "%s is %" PRId64 ", but must be -1 for no bound, or more",
                               sides[i], tn_attr_int(c->node, sides[i]));
    return tn_expect_float_type(c, "softmax_precision");
}

tn_status tn_infer_attention(tn_call *c)
{
    attention a;
    TN_TRY(read_attention(c, &a));
    tn_tensor masked = masked_scores(&a, tn_in(c, IN_MASK));
    TN_TRY(tn_expect_broadcasts_to(c, IN_MASK, &masked));
    TN_TRY(tn_expect_shape(c, IN_PAST_K, TN_INTS(a.k.batch, a.k.count, a.past, a.k.size)));
    TN_TRY(tn_expect_shape(c, IN_PAST_V, TN_INTS(a.v.batch, a.v.count, a.past, a.v.size)));
    TN_TRY(tn_expect_shape(c, IN_LENGTHS, &a.q.batch, 1));
    TN_TRY(check_settings(c));

    if (c->in[IN_Q]->rank == 3)
        tn_shape_output(c, OUT_Y,
                        TN_INTS(a.q.batch, a.q.length, tn_dim_mul(c->dims, a.q.count, a.v.size)));
    else if (c->in[IN_Q]->rank == 4)
        tn_shape_output(c, OUT_Y, TN_INTS(a.q.batch, a.q.count, a.q.length, a.v.size));
    tn_shape_output(c, OUT_K, TN_INTS(a.k.batch, a.k.count, a.total, a.k.size));
    tn_shape_output(c, OUT_V, TN_INTS(a.v.batch, a.v.count, a.total, a.v.size));
    tn_shape_output(c, OUT_SCORES, TN_INTS(a.q.batch, a.q.count, a.q.length, a.total));
    return TN_OK;
}

double tn_attention_cost(const tn_call *c)
{
    double keys = (double)tn_size_at(c->in[IN_K], -2);
    if (tn_in(c, IN_PAST_K))
        keys += (double)tn_size_at(c->in[IN_PAST_K], -2);
    return 2 * keys * ((double)tn_count(c->in[IN_Q]) + (double)tn_count(c->out[OUT_Y]));
}

/* ---- Kernel ---------------------------------------------------------------------------------- */

typedef struct attending {
    const tn_call *c;
    attention a;
    double *keys, *values; /* past and new, as (batch, heads, total, size) */
    double scale, softcap;
    int64_t stage;
    tn_reach reach;
} attending;

/* The first element of one position of one head; `head` counts those of the whole batch. */
static size_t offset_of(const tn_tensor *t, const heads *h, size_t head, size_t position)
{
    size_t count = (size_t)h->count, length = (size_t)h->length;
    size_t row = t->rank == 4 ? head * length + position
                              : (head / count * length + position) * count + head % count;
    return row * (size_t)h->size;
}

static tn_status join_cache(tn_call *c, const attention *a, int input, double **out)
{
    const heads *h = input == IN_K ? &a->k : &a->v;
    size_t size = (size_t)h->size, past = (size_t)a->past * size;
    size_t count = tn_count(c->in[input]), present = past + (size_t)h->length * size;
    const tn_tensor *cache = tn_in(c, input == IN_K ? IN_PAST_K : IN_PAST_V);
    count += cache ? tn_count(cache) : 0;
    *out = tn_scratch(c, count, sizeof(double));
    if (!*out)
        return c->err->status;

    for (size_t head = 0; head * present < count; head++) {
        double *joined = *out + head * present;
        if (cache)
            tn_load_line(cache, head * past, 1, past, joined);
        for (size_t i = 0; i < (size_t)h->length; i++)
            tn_load_line(c->in[input], offset_of(c->in[input], h, head, i), 1, size,
                         joined + past + i * size);
    }
    int output = input == IN_K ? OUT_K : OUT_V;
    if (output < c->out_count)
        tn_store_line(c->out[output], 0, 1, count, *out);
    return TN_OK;
}

static void report_scores(const attending *t, int stage, size_t query, const double *scores)
{
    size_t total = (size_t)t->a.total;
    if (t->c->out_count > OUT_SCORES && stage == t->stage)
        tn_store_line(t->c->out[OUT_SCORES], query * total, 1, total, scores);
}

typedef struct span {
    size_t first, end;
} span;

/* The keys that a query may see before the mask's own numbers count. */
static span visible_keys(const attending *t, size_t query)
{
    const attention *a = &t->a;
    int64_t end = masked_scores(a, tn_in(t->c, IN_MASK)).dims[3];
    int64_t position = a->past + (int64_t)(query % (size_t)a->q.length);
    if (tn_in(t->c, IN_LENGTHS)) {
        int64_t length =
            tn_get_int(t->c->in[IN_LENGTHS], query / (size_t)(a->q.count * a->q.length));
        end = TN_MIN(end, length);
        if (!tn_in(t->c, IN_PAST_K))
            position += length - a->q.length;
    }
    if (t->reach.right >= 0)
        end = TN_MAX(TN_MIN(end, position + t->reach.right + 1), 0);
    int64_t first = t->reach.left >= 0 ? TN_MAX(position - t->reach.left, 0) : 0;
    return (span){(size_t)TN_MIN(first, end), (size_t)end};
}

/* Gives whether any key is left. */
static bool apply_mask(const attending *t, size_t query, span visible, double *scores, double *bias)
{
    const tn_tensor *mask = tn_in(t->c, IN_MASK);
    tn_fill_lanes(scores, visible.first, -INFINITY);
    tn_fill_lanes(scores + visible.end, (size_t)t->a.total - visible.end, -INFINITY);
    if (!mask)
        return visible.first < visible.end;

    tn_tensor masked = masked_scores(&t->a, mask);
    tn_load_broadcast(mask, &masked, query * (size_t)masked.dims[3], visible.end, bias);
    bool any = false, in_doubles = t->c->in[IN_Q]->dtype == TN_FLOAT64;
    for (size_t i = visible.first; i < visible.end; i++) {
        if (mask->dtype == TN_BOOL)
            bias[i] = bias[i] != 0 ? 0 : -INFINITY;
        /* A padded position's row may hold only -1e9, which absorbs a float32 score. */
        scores[i] = in_doubles ? scores[i] + bias[i] : (float)(scores[i] + bias[i]);
        any = any || bias[i] != -INFINITY;
    }
    return any;
}

static void attend(const void *context, size_t query, double *lanes)
{
    const attending *t = context;
    const attention *a = &t->a;
    size_t total = (size_t)a->total, depth = (size_t)a->q.size, width = (size_t)a->v.size;
    size_t head = query / (size_t)a->q.length, position = query % (size_t)a->q.length;
    size_t first_key = head / (size_t)(a->q.count / a->k.count) * total;
    double *scores = lanes, *spare = lanes + total;

    tn_load_line(t->c->in[IN_Q], offset_of(t->c->in[IN_Q], &a->q, head, position), 1, depth, spare);
    for (size_t i = 0; i < total; i++)
        scores[i] = t->scale * tn_dot_lanes(spare, t->keys + (first_key + i) * depth, depth);
    report_scores(t, AFTER_PRODUCT, query, scores);
    for (size_t i = 0; t->softcap > 0 && i < total; i++)
        scores[i] = t->softcap * tanh(scores[i] / t->softcap);
    report_scores(t, AFTER_SOFTCAP, query, scores);
    span visible = visible_keys(t, query);
    bool sees_any = apply_mask(t, query, visible, scores, spare);
    report_scores(t, AFTER_MASK, query, scores);
    if (sees_any)
        tn_softmax_lanes(scores, total);
    else
        tn_fill_lanes(scores, total, 0);
    report_scores(t, AFTER_SOFTMAX, query, scores);

    tn_fill_lanes(spare, width, 0);
    for (size_t i = visible.first; i < visible.end; i++)
        tn_add_scaled(spare, scores[i], t->values + (first_key + i) * width, width);
    heads y = {a->q.batch, a->q.count, a->q.length, a->v.size};
    tn_store_line(t->c->out[OUT_Y], offset_of(t->c->out[OUT_Y], &y, head, position), 1, width,
                  spare);
}

tn_status tn_check_key_counts(tn_call *c, size_t total)
{
    const tn_tensor *lengths = tn_in(c, IN_LENGTHS);
    for (size_t i = 0; lengths && i < tn_count(lengths); i++)
        if ((uint64_t)tn_get_int(lengths, i) > total)
            return tn_bad_data(c, "nonpad_kv_seqlen[%zu] is %" PRId64 ", but there are %zu keys", i,
                               tn_get_int(lengths, i), total);
    return TN_OK;
}

static tn_status run_attention(tn_call *c)
{
    attending t = {
        .c = c,
        .softcap = tn_attr_float(c->node, "softcap"),
        .stage = tn_attr_int(c->node, "qk_matmul_output_mode"),
        .reach = tn_attention_reach(c->node),
    };
    TN_TRY(read_attention(c, &t.a));
    TN_TRY(tn_check_key_counts(c, (size_t)t.a.total));
    TN_TRY(join_cache(c, &t.a, IN_K, &t.keys));
    TN_TRY(join_cache(c, &t.a, IN_V, &t.values));
    t.scale = tn_attr_given(c->node, "scale") ? tn_attr_float(c->node, "scale")
                                              : 1 / sqrt((double)t.a.q.size);
    size_t total = (size_t)t.a.total, sizes = (size_t)t.a.q.size + (size_t)t.a.v.size;
    size_t queries = (size_t)t.a.q.batch * (size_t)t.a.q.count * (size_t)t.a.q.length;
    return tn_run_lane_tasks(c, (tn_lane_tasks){queries, (double)total * ((double)sizes + 20),
                                                2 * total + sizes, attend, &t});
}

/* ---- Rules ----------------------------------------------------------------------------------- */

static tn_value *input_heads(tn_builder *b, const tn_node *node, int input)
{
    tn_value *x = tn_input(node, input);
    if (tn_rank(b, x) != 3)
        return x;
    return tn_split_heads(b, x, tn_attr_int(node, input == IN_Q ? "q_num_heads" : "kv_num_heads"));
}

tn_value *tn_heads_for_queries(tn_builder *b, tn_value *x, tn_value *q)
{
    x = tn_cast(b, x, q->tensor.dtype);
    if (tn_dim_same(tn_size_at(&x->tensor, 1), tn_size_at(&q->tensor, 1)))
        return x;

    tn_value *count = tn_size_of(b, q, 1);
    tn_value *sharing = tn_div(b, count, tn_size_of(b, x, 1));
    return tn_gather(b, x, tn_div(b, tn_iota(b, count), sharing), 1);
}

static tn_value *cached_heads(tn_builder *b, const tn_node *node, int input, tn_value *q)
{
    tn_value *x = input_heads(b, node, input);
    tn_value *past = tn_input(node, input == IN_K ? IN_PAST_K : IN_PAST_V);
    if (past)
        x = tn_concat(b, TN_IN(past, x), 2);
    tn_set_result(b, node, input == IN_K ? OUT_K : OUT_V, x);
    return tn_heads_for_queries(b, x, q);
}

tn_value *tn_scale_queries(tn_builder *b, const tn_node *node, tn_value *q)
{
    if (tn_attr_given(node, "scale"))
        return tn_scaled_by(b, q, tn_attr_float(node, "scale"));
    return tn_div(b, q, tn_unary(b, "Sqrt", tn_cast(b, tn_size_of(b, q, 3), q->tensor.dtype)));
}

static tn_value *bias_where(tn_builder *b, tn_value *visible, const tn_value *scores)
{
    tn_value *nothing = tn_scalar_like(b, scores, 0);
    return tn_where(b, visible, nothing, tn_scalar_like(b, scores, -INFINITY));
}

static bool mask_may_be_short(const tn_tensor *mask, tn_dim total)
{
    tn_dim width = tn_size_at(mask, -1);
    return mask->rank != 0 && width != 1 && !tn_dim_same(width, total);
}

static tn_value *mask_bias(tn_builder *b, tn_value *mask, tn_value *scores)
{
    tn_value *bias = mask->tensor.dtype == TN_BOOL ? bias_where(b, mask, scores)
                                                   : tn_cast(b, mask, scores->tensor.dtype);
    if (!mask_may_be_short(&mask->tensor, tn_size_at(&scores->tensor, 3)))
        return bias;

    /* A width of 1 broadcasts; any other is filled up. */
    tn_value *width = tn_size_list(b, mask, -1, TN_MAX_RANK);
    tn_value *missing = tn_sub(b, tn_size_list(b, scores, 3, 4), width);
    tn_value *broadcasts = tn_with_number(b, "Equal", width, 1);
    missing = tn_where(b, broadcasts, tn_int_list(b, TN_INTS(0)), missing);
    tn_value *others = tn_int_list(b, (int64_t[2 * TN_MAX_RANK]){0}, 2 * tn_rank(b, mask) - 1);
    tn_value *pads = tn_concat(b, TN_IN(others, missing), 0);
    return tn_emit(b, "Pad", TN_IN(bias, pads, tn_scalar_like(b, bias, -INFINITY)), TN_NO_ATTRS);
}

/* Where each query stands among the keys, as a column. */
static tn_value *query_positions(tn_builder *b, const tn_node *node, tn_value *scores)
{
    tn_value *past = tn_input(node, IN_PAST_K), *lengths = tn_input(node, IN_LENGTHS);
    tn_value *count = tn_size_of(b, scores, 2);
    tn_value *queries = tn_unsqueeze(b, tn_iota(b, count), TN_INTS(1));
    if (past)
        return tn_add(b, queries, tn_size_of(b, past, 2));
    if (lengths)
        return tn_add(b, queries, tn_along_axis(b, tn_sub(b, lengths, count), scores, -4));
    return queries;
}

/* All that hides keys, to be added to the scores; NULL if nothing does. */
static tn_value *attention_bias(tn_builder *b, const tn_node *node, tn_value *scores)
{
    tn_value *mask = tn_input(node, IN_MASK), *lengths = tn_input(node, IN_LENGTHS);
    tn_value *bias = mask ? mask_bias(b, mask, scores) : NULL;
    tn_reach reach = tn_attention_reach(node);
    if (reach.left >= 0 || reach.right >= 0) {
        tn_value *queries = query_positions(b, node, scores);
        tn_value *keys = tn_iota(b, tn_size_of(b, scores, 3)), *near = NULL;
        if (reach.right >= 0) {
            tn_value *last =
                reach.right ? tn_with_number(b, "Add", queries, (double)reach.right) : queries;
            near = tn_binary(b, "LessOrEqual", keys, last);
        }
        if (reach.left >= 0) {
            tn_value *first = tn_with_number(b, "Sub", queries, (double)reach.left);
            tn_value *recent = tn_binary(b, "LessOrEqual", first, keys);
            near = near ? tn_binary(b, "And", near, recent) : recent;
        }
        bias = tn_add_optional(b, bias_where(b, near, scores), bias);
    }
    if (lengths) {
        tn_value *keys = tn_iota(b, tn_size_of(b, scores, 3));
        tn_value *filled = tn_binary(b, "Less", keys, tn_along_axis(b, lengths, scores, -4));
        bias = tn_add_optional(b, bias_where(b, filled, scores), bias);
    }
    return bias;
}

static void decompose_attention(tn_builder *b, const tn_node *node)
{
    tn_value *q = tn_at_least_float32(b, input_heads(b, node, IN_Q));
    tn_value *k = tn_swap_last_axes(b, cached_heads(b, node, IN_K, q));
    tn_value *v = cached_heads(b, node, IN_V, q);
    double softcap = tn_attr_float(node, "softcap");

    tn_value *product = tn_matmul(b, tn_scale_queries(b, node, q), k), *capped = product;
    if (softcap > 0)
        capped = tn_scaled_by(b, tn_unary(b, "Tanh", tn_with_number(b, "Div", product, softcap)),
                              softcap);
    tn_value *bias = attention_bias(b, node, capped);
    tn_value *masked = tn_add_optional(b, capped, bias);
    bool in_doubles = tn_attr_int(node, "softmax_precision") == TN_FLOAT64;
    tn_value *weights =
        tn_unary(b, "Softmax", in_doubles ? tn_cast(b, masked, TN_FLOAT64) : masked);
    weights = tn_cast(b, weights, q->tensor.dtype);
    if (tn_input(node, IN_MASK) || tn_input(node, IN_LENGTHS) ||
        tn_attention_reach(node).left >= 0) {
        tn_value *hidden = tn_with_number(b, "Equal", bias, -INFINITY);
        weights = tn_where(b, hidden, tn_scalar_like(b, weights, 0), weights);
    }

    tn_value *y = tn_matmul(b, weights, v);
    tn_value *stages[] = {product, capped, masked, weights};
    tn_set_result(b, node, OUT_Y, tn_input(node, IN_Q)->tensor.rank == 3 ? tn_join_heads(b, y) : y);
    tn_set_result(b, node, OUT_SCORES, stages[tn_attr_int(node, "qk_matmul_output_mode")]);
}

/* A short mask came with opset 24. */
static int attention_first_opset(const tn_node *node)
{
    const tn_value *mask = tn_input(node, IN_MASK), *past = tn_input(node, IN_PAST_K);
    tn_dim width = mask ? tn_size_at(&mask->tensor, -1) : 1;
    tn_dim total = tn_dim_add(NULL, tn_size_at(&tn_input(node, IN_K)->tensor, -2),
                              past ? tn_size_at(&past->tensor, 2) : 0);
    return width != 1 && tn_dim_differs(width, total) ? 24 : 0;
}

bool tn_counts_split_heads(const tn_node *node)
{
    return tn_is(node, "Attention") && tn_input(node, IN_Q)->tensor.rank == 4 &&
           (tn_attr_given(node, "q_num_heads") || tn_attr_given(node, "kv_num_heads"));
}

static void attention_without_head_counts(tn_builder *b, const tn_node *node)
{
    tn_attr *attrs = tn_builder_allocate(b, (size_t)node->attr_count, sizeof *attrs);
    if (!attrs || !tn_counts_split_heads(node))
        return;
    for (int i = 0; i < node->attr_count; i++)
        if (!strstr(node->attrs[i].name, "_num_heads"))
            attrs[i] = node->attrs[i];
    tn_emit_instead(b, node, "Attention", tn_inputs_of(node), (tn_attrs){attrs, node->attr_count});
}

static tn_value *every_other(tn_builder *b, tn_value *x, int64_t start)
{
    tn_value *starts = tn_int_list(b, &start, 1), *ends = tn_int_list(b, TN_INTS(INT64_MAX));
    tn_value *axes = tn_int_list(b, TN_INTS(-1)), *steps = tn_int_list(b, TN_INTS(2));
    return tn_emit(b, "Slice", TN_IN(x, starts, ends, axes, steps), TN_NO_ATTRS);
}

/* Turns pairs of features, which are neighbours if interleaved and otherwise half a head apart. */
static tn_value *rotate(tn_builder *b, tn_value *x, tn_value *cos, tn_value *sin, bool interleaved)
{
    tn_value *halves[2];
    if (interleaved)
        for (int i = 0; i < 2; i++)
            halves[i] = every_other(b, x, i);
    else
        tn_emit_many(b, "Split", TN_IN(x), TN_ATTRS(tn_int("axis", -1), tn_int("num_outputs", 2)),
                     halves, 2);

    tn_value *real = tn_mul(b, halves[0], cos);
    real = tn_sub(b, real, tn_mul(b, halves[1], sin));
    tn_value *imaginary = tn_mul(b, halves[0], sin);
    imaginary = tn_add(b, imaginary, tn_mul(b, halves[1], cos));
    if (!interleaved)
        return tn_concat(b, TN_IN(real, imaginary), -1);
    real = tn_unsqueeze(b, real, TN_INTS(-1));
    imaginary = tn_unsqueeze(b, imaginary, TN_INTS(-1));
    return tn_join_last_axes(b, tn_concat(b, TN_IN(real, imaginary), -1));
}

static tn_value *angles_for_heads(tn_builder *b, const tn_node *node, int input, int64_t head_axis)
{
    tn_value *angles = tn_input(node, input), *positions = tn_input(node, 3);
    if (positions)
        angles = tn_gather(b, angles, positions, 0);
    return tn_unsqueeze(b, tn_at_least_float32(b, angles), &head_axis, 1);
}

static void decompose_rotary_embedding(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_at_least_float32(b, tn_input(node, 0));
    int64_t turned = tn_attr_int(node, "rotary_embedding_dim");
    bool packed = tn_rank(b, x) == 3;
    if (packed && tn_attr_int(node, "num_heads") < 1)
        tn_builder_fail(b, TN_INVALID_MODEL, "an input of rank 3 needs num_heads");
    if (packed)
        x = tn_split_last_axis(b, x, tn_attr_int(node, "num_heads"));
    if (turned == tn_size_at(&x->tensor, -1))
        turned = 0;

    tn_value *cos = angles_for_heads(b, node, 1, packed ? -2 : -3);
    tn_value *sin = angles_for_heads(b, node, 2, packed ? -2 : -3);
    tn_value *y = rotate(b, turned ? tn_slice(b, x, -1, 0, turned) : x, cos, sin,
                         tn_attr_int(node, "interleaved") != 0);
    if (turned)
        y = tn_concat(b, TN_IN(y, tn_slice(b, x, -1, turned, INT64_MAX)), -1);
    tn_set_result(b, node, 0, packed ? tn_join_last_axes(b, y) : y);
}

static const tn_op ops[] = {
    {.name = "Attention",
     .since = 23,
     .infer = tn_infer_attention,
     .run = run_attention,
     .rules = {TN_RULE(attention_without_head_counts), TN_RULE(decompose_attention)},
     .first_opset = attention_first_opset,
     .cost = tn_attention_cost},
    {.name = "RotaryEmbedding",
     .since = 23,
     .infer = tn_infer_like_input,
     .rules = {TN_RULE(decompose_rotary_embedding)}},
};

TN_OP_FAMILY(tn_attention_ops, ops);
