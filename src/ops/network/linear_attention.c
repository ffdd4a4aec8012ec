/* LinearAttention: a matrix of state for each head, updated by every token and read by queries. */
#include "ops/network/expect.h"
#include "ops/network/lanes.h"

#include <math.h>

enum { IN_QUERY, IN_KEY, IN_VALUE, IN_STATE, IN_DECAY, IN_RATE };
enum { GATED = 1, DELTA = 2 }; /* the bits of update_rule's position among its choices */

typedef struct memory {
    const tn_call *c;
    tn_dim batch, tokens, query_heads, heads, depth, width;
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
    TN_TRY(tn_expect_setting(c, "kv_num_heads", 1, &m->heads));
    if (m->query_heads % m->heads != 0)
        return tn_bad_node(c, "q_num_heads is %" PRId64 ", but must be a multiple of %" PRId64,
                           m->query_heads, m->heads);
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
    tn_dim keys = tn_dim_mul(c->dims, m.heads, m.depth);
    TN_TRY(tn_expect_shape(c, IN_KEY, TN_INTS(m.batch, m.tokens, keys)));
    TN_TRY(tn_expect_shape(c, IN_VALUE, TN_INTS(m.batch, m.tokens, TN_DIM_UNKNOWN)));
    TN_TRY(tn_expect_shape(c, IN_STATE, TN_INTS(m.batch, m.heads, m.depth, m.width)));
    TN_TRY(expect_gate(c, &m, IN_DECAY, rule & GATED, keys));
    TN_TRY(expect_gate(c, &m, IN_RATE, rule & DELTA, 1));

    tn_shape_output(c, 0, TN_INTS(m.batch, m.tokens, tn_dim_mul(c->dims, m.query_heads, m.width)));
    tn_shape_output(c, 1, TN_INTS(m.batch, m.heads, m.depth, m.width));
    c->out[1]->dtype = c->in[tn_in(c, IN_STATE) ? IN_STATE : IN_QUERY]->dtype;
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
    tn_load_line(m->c->in[IN_KEY], slot * depth, 1, depth, key);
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
    size_t sharing = (size_t)m->query_heads / heads;
    double *vector = state + size, *value = vector + depth;
    tn_fill_lanes(state, size, 0);
    if (tn_in(m->c, IN_STATE))
        tn_load_line(m->c->in[IN_STATE], head * size, 1, size, state);

    for (size_t token = 0; token < tokens; token++) {
        size_t slot = (head / heads * tokens + token) * heads + head % heads;
        update_state(m, slot, state, vector, value);
        for (size_t query = slot * sharing; query < (slot + 1) * sharing; query++) {
            tn_load_line(m->c->in[IN_QUERY], query * depth, 1, depth, vector);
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

static const tn_op ops[] = {
    {.name = "LinearAttention",
     .since = 27,
     .flags = TN_OP_ANY_TYPE,
     .infer = infer_linear_attention,
     .run = run_linear_attention,
     .cost = linear_attention_cost},
};

TN_OP_FAMILY(tn_linear_attention_ops, ops);
