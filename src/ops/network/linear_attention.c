/* LinearAttention: a matrix of state for each head, updated by every token and read by queries. */
#include "ops/network/expect.h"
#include "ops/network/idioms.h"
#include "ops/network/lanes.h"

#include <math.h>

enum { IN_QUERY, IN_KEY, IN_VALUE, IN_STATE, IN_DECAY, IN_RATE };
enum { OUT_Y, OUT_STATE, OUT_STATES };
enum { GATED = 1, DELTA = 2 }; /* the bits of update_rule's position among its choices */

#define MOST_UNROLLED_TOKENS 256

typedef struct memory {
    const tn_call *c;
    tn_dim batch, tokens, depth, width;
    tn_dim query_heads, key_heads, heads; /* the last counts values and states */
    double scale;
} memory;

static tn_status read_head_size(tn_call *c, int input, int64_t heads, tn_dim *out)
{
    tn_dim packed = tn_size_at(c->in[input], 2);
    if (packed == 0 || (packed > 0 && packed % heads != 0))
        return tn_bad_shape(c, input, "its last size must divide into %" PRId64 " heads", heads);
    *out = tn_dim_div(c->dims, packed, heads);
    return TN_OK;
}

static tn_status read_memory(tn_call *c, memory *m)
{
    *m = (memory){c, tn_size_at(c->in[IN_QUERY], 0), .tokens = tn_size_at(c->in[IN_QUERY], 1)};
    TN_TRY(tn_expect_setting(c, "q_num_heads", 1, &m->query_heads));
    TN_TRY(tn_expect_setting(c, "kv_num_heads", 1, &m->key_heads));
    TN_TRY(tn_expect_setting(c, "v_num_heads", 0, &m->heads));
    if (m->query_heads % m->key_heads != 0)
        return tn_bad_node(c, "q_num_heads is %" PRId64 ", but must be a multiple of %" PRId64,
                           m->query_heads, m->key_heads);
    if (m->heads > 0 && (m->query_heads != m->key_heads || m->heads % m->key_heads != 0))
        return tn_bad_node(c,
                           "v_num_heads is %" PRId64 ", but must be a multiple of q_num_heads, "
                           "which must then equal kv_num_heads",
                           m->heads);
    if (m->heads == 0)
        m->heads = m->key_heads;
    TN_TRY(read_head_size(c, IN_QUERY, m->query_heads, &m->depth));
    return read_head_size(c, IN_VALUE, m->heads, &m->width);
}

/* An input with one of two last sizes, which is there exactly if the update rule uses it. */
static tn_status expect_gate(tn_call *c, const memory *m, int input, bool used, tn_dim other_size)
{
    if (used != (tn_in(c, input) != NULL))
        return tn_bad_node(c, "the update rule '%s' %s the input '%s'",
                           tn_attr_string(c->node, "update_rule"), used ? "needs" : "does not take",
                           input == IN_DECAY ? "decay" : "beta");
    bool per_head = !tn_dim_differs(tn_size_at(tn_in(c, input), 2), m->heads);
    return tn_expect_shape(c, input,
                           TN_INTS(m->batch, m->tokens, per_head ? m->heads : other_size));
}

static tn_status infer_linear_attention(tn_call *c)
{
    memory m;
    int rule;
    TN_TRY(tn_expect_choice(c, "update_rule", "linear, gated, delta, gated_delta", &rule));
    TN_TRY(tn_expect_rank(c, IN_QUERY, 3, 3));
    TN_TRY(read_memory(c, &m));
    tn_dim keys = tn_dim_mul(c->dims, m.key_heads, m.depth);
    TN_TRY(tn_expect_shape(c, IN_KEY, TN_INTS(m.batch, m.tokens, keys)));
    TN_TRY(tn_expect_shape(c, IN_VALUE, TN_INTS(m.batch, m.tokens, TN_DIM_UNKNOWN)));
    TN_TRY(tn_expect_shape(c, IN_STATE, TN_INTS(m.batch, m.heads, m.depth, m.width)));
    TN_TRY(expect_gate(c, &m, IN_DECAY, rule & GATED, tn_dim_mul(c->dims, m.heads, m.depth)));
    TN_TRY(expect_gate(c, &m, IN_RATE, rule & DELTA, 1));

    tn_dim features = tn_dim_mul(c->dims, TN_MAX(m.query_heads, m.heads), m.width);
    tn_shape_output(c, OUT_Y, TN_INTS(m.batch, m.tokens, features));
    tn_shape_output(c, OUT_STATE, TN_INTS(m.batch, m.heads, m.depth, m.width));
    tn_shape_output(c, OUT_STATES, TN_INTS(m.batch, m.tokens, m.heads, m.depth, m.width));
    for (int i = OUT_STATE; i < c->out_count; i++)
        c->out[i]->dtype = c->in[tn_in(c, IN_STATE) ? IN_STATE : IN_QUERY]->dtype;
    return TN_OK;
}

static double linear_attention_cost(const tn_call *c)
{
    double updates = (double)tn_count(c->out[1]) * (double)tn_size_at(c->in[IN_QUERY], 1);
    return 2 * ((tn_in(c, IN_RATE) ? 2 : 1) * updates +
                (double)tn_count(c->out[0]) * (double)tn_size_at(c->out[1], 2));
}

/* out += factor * vector @ state */
static void read_state(const memory *m, const double *state, double factor, const double *vector,
                       double *out)
{
    for (size_t i = 0, width = (size_t)m->width; i < (size_t)m->depth; i++)
        tn_add_scaled(out, factor * vector[i], state + i * width, width);
}

/* `slot` counts the heads of every token. */
static void decay_state(const memory *m, size_t slot, double *state)
{
    const tn_tensor *decay = m->c->in[IN_DECAY];
    size_t depth = (size_t)m->depth, width = (size_t)m->width;
    for (size_t i = 0; i < depth; i++) {
        double kept =
            exp(tn_get_double(decay, decay->dims[2] == m->heads ? slot : slot * depth + i));
        for (size_t k = 0; k < width; k++)
            state[i * width + k] *= kept;
    }
}

static void update_state(const memory *m, size_t slot, double *state, double *key, double *value)
{
    const tn_tensor *rates = tn_in(m->c, IN_RATE);
    size_t depth = (size_t)m->depth, width = (size_t)m->width;
    tn_load_line(m->c->in[IN_KEY], slot / (size_t)(m->heads / m->key_heads) * depth, 1, depth, key);
    tn_load_line(m->c->in[IN_VALUE], slot * width, 1, width, value);
    if (tn_in(m->c, IN_DECAY))
        decay_state(m, slot, state);
    double rate = 1;
    if (rates) {
        rate = tn_get_double(rates, rates->dims[2] == 1 ? slot / (size_t)m->heads : slot);
        read_state(m, state, -1, key, value);
    }
    for (size_t i = 0; i < depth; i++)
        tn_add_scaled(state + i * width, rate * key[i], value, width);
}

static void run_head(const void *context, size_t head, double *state)
{
    const memory *m = context;
    size_t depth = (size_t)m->depth, width = (size_t)m->width, size = depth * width;
    size_t heads = (size_t)m->heads, tokens = (size_t)m->tokens;
    size_t sharing = (size_t)(m->query_heads / m->key_heads);
    size_t repeats = heads / (size_t)m->key_heads; /* one of the two is 1 */
    double *vector = state + size, *value = vector + depth;
    tn_fill_lanes(state, size, 0);
    if (tn_in(m->c, IN_STATE))
        tn_load_line(m->c->in[IN_STATE], head * size, 1, size, state);

    for (size_t token = 0; token < tokens && !tn_pool_is_stopped(m->c->pool); token++) {
        size_t slot = (head / heads * tokens + token) * heads + head % heads;
        update_state(m, slot, state, vector, value);
        if (m->c->out_count > OUT_STATES)
            tn_store_line(m->c->out[OUT_STATES], slot * size, 1, size, state);
        for (size_t query = slot * sharing; query < (slot + 1) * sharing; query++) {
            tn_load_line(m->c->in[IN_QUERY], query / repeats * depth, 1, depth, vector);
            tn_fill_lanes(value, width, 0);
            read_state(m, state, m->scale, vector, value);
            tn_store_line(m->c->out[0], query * width, 1, width, value);
        }
    }
    tn_store_line(m->c->out[1], head * size, 1, size, state);
}

static tn_status run_linear_attention(tn_call *c)
{
    memory m;
    TN_TRY(read_memory(c, &m));
    m.scale = tn_attr_float(c->node, "scale");
    if (m.scale == 0)
        m.scale = 1 / sqrt((double)m.depth);
    size_t heads = (size_t)(m.batch * m.heads);
    size_t lanes = (size_t)(m.depth * m.width + m.depth + m.width);
    return tn_run_lane_tasks(
        c, (tn_lane_tasks){heads, linear_attention_cost(c) / (double)heads, lanes, run_head, &m});
}

/* (batch, tokens, heads * size) as (batch, tokens, wanted, size), where neighbours repeat a head.
 */
static tn_value *unpacked(tn_builder *b, tn_value *x, int64_t heads, int64_t wanted)
{
    x = tn_split_last_axis(b, tn_at_least_float32(b, x), heads);
    if (heads == wanted)
        return x;
    tn_value *all = tn_iota(b, tn_int_scalar(b, TN_INT64, wanted));
    return tn_gather(b, x, tn_div(b, all, tn_int_scalar(b, TN_INT64, wanted / heads)), 2);
}

/* One token's (batch, heads, size), or its (batch, heads, queries, size). */
static tn_value *at_token(tn_builder *b, tn_value *x, int64_t token)
{
    return tn_gather(b, x, tn_int_scalar(b, TN_INT64, token), 1);
}

static void unroll_linear_attention(tn_builder *b, const tn_node *node)
{
    tn_value *decay = tn_input(node, IN_DECAY), *rate = tn_input(node, IN_RATE);
    int64_t tokens = tn_fixed_size(b, tn_input(node, IN_QUERY), 1);
    if (tokens < 1 || tokens > MOST_UNROLLED_TOKENS) {
        tn_builder_fail(b, TN_UNSUPPORTED, "only 1 to %d tokens can be written out",
                        MOST_UNROLLED_TOKENS);
        return;
    }
    int64_t key_heads = tn_attr_int(node, "kv_num_heads");
    int64_t heads = TN_MAX(key_heads, tn_attr_int(node, "v_num_heads"));
    /* Keys and decays are columns. The queries of a head, and values, are rows. */
    tn_value *q = tn_split_last_axis(b, unpacked(b, tn_input(node, IN_QUERY), key_heads, heads),
                                     tn_attr_int(node, "q_num_heads") / key_heads);
    tn_value *k =
        tn_unsqueeze(b, unpacked(b, tn_input(node, IN_KEY), key_heads, heads), TN_INTS(4));
    tn_value *v = tn_unsqueeze(b, unpacked(b, tn_input(node, IN_VALUE), heads, heads), TN_INTS(3));
    if (decay)
        decay = tn_unsqueeze(b, tn_unary(b, "Exp", unpacked(b, decay, heads, heads)), TN_INTS(4));
    if (rate)
        rate = tn_unsqueeze(b, tn_at_least_float32(b, rate), TN_INTS(3, 4));
    double scale = tn_attr_float(node, "scale");
    q = tn_scaled_by(b, q, scale != 0 ? scale : 1 / sqrt((double)tn_fixed_size(b, q, 4)));

    tn_value *state = tn_at_least_float32(b, tn_input(node, IN_STATE));
    tn_value *reads[MOST_UNROLLED_TOKENS], *states[MOST_UNROLLED_TOKENS];
    for (int64_t t = 0; t < tokens; t++) {
        tn_value *key = at_token(b, k, t), *update = at_token(b, v, t);
        if (state && decay)
            state = tn_mul(b, state, at_token(b, decay, t));
        if (state && rate)
            update = tn_sub(b, update, tn_matmul(b, tn_swap_last_axes(b, key), state));
        if (rate)
            update = tn_mul(b, update, at_token(b, rate, t));
        state = tn_add_optional(b, tn_mul(b, key, update), state);
        reads[t] = tn_unsqueeze(b, tn_matmul(b, at_token(b, q, t), state), TN_INTS(1));
        states[t] = node->output_count > OUT_STATES ? tn_unsqueeze(b, state, TN_INTS(1)) : NULL;
    }
    tn_value *y = tn_concat(b, (tn_inputs){reads, (int)tokens}, 1);
    tn_set_result(b, node, OUT_Y, tn_join_last_axes(b, tn_join_last_axes(b, y)));
    tn_set_result(b, node, OUT_STATE, state);
    if (node->output_count > OUT_STATES)
        tn_set_result(b, node, OUT_STATES, tn_concat(b, (tn_inputs){states, (int)tokens}, 1));
}

/* Before opset 29, each head of values needs its own queries and keys. */
static void linear_attention_with_equal_heads(tn_builder *b, const tn_node *node)
{
    int64_t heads = tn_attr_int(node, "v_num_heads");
    if (heads == 0 || node->output_count > OUT_STATES)
        return;
    tn_value *in[IN_RATE + 1];
    for (int i = 0; i <= IN_RATE; i++) {
        in[i] = tn_input(node, i);
        if (i <= IN_KEY) {
            tn_value *repeated = unpacked(b, in[i], tn_attr_int(node, "kv_num_heads"), heads);
            in[i] = tn_cast(b, tn_join_last_axes(b, repeated), in[i]->tensor.dtype);
        }
    }
    tn_emit_instead(b, node, "LinearAttention",
                    (tn_inputs){in, TN_MIN(node->input_count, IN_RATE + 1)},
                    TN_ATTRS(tn_int("q_num_heads", heads), tn_int("kv_num_heads", heads),
                             tn_attr_of(node, "update_rule"), tn_attr_of(node, "scale")));
}

static const tn_op ops[] = {
    {.name = "LinearAttention",
     .since = 27,
     .flags = TN_OP_ANY_TYPE,
     .infer = infer_linear_attention,
     .run = run_linear_attention,
     .rules = {TN_RULE(linear_attention_with_equal_heads), TN_RULE(unroll_linear_attention)},
     .cost = linear_attention_cost},
};

TN_OP_FAMILY(tn_linear_attention_ops, ops);
