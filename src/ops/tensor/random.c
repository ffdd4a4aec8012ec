/* Random operators and Dropout. ONNX fixes their distributions, but not their numbers. */
#include <math.h>

#include "base/map.h"
#include "ops/constant.h"
#include "ops/tensor/common.h"

#define RANDOM_LIKE (TN_OP_IMPURE | TN_OP_SHAPE_ONLY | TN_OP_ANY_TYPE)

/* With a seed, only the count of calls goes in: sessions then repeat, but a node in a loop does
 * not. */
static uint64_t first_state(tn_call *c)
{
    double seed = tn_attr_float(c->node, "seed");
    uint64_t call = tn_random_seed(c);
    return tn_hash(&seed, sizeof seed, tn_attr_given(c->node, "seed") ? (uint32_t)call : call);
}

/* In [0, 1), by the SplitMix64 generator. */
static double next_uniform(uint64_t *state)
{
    uint64_t bits = *state += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return (double)((bits ^ bits >> 31) >> 11) * 0x1p-53;
}

static tn_status infer_random_like(tn_call *c)
{
    tn_tensor *out = c->out[0];
    TN_TRY(tn_infer_like_input(c));
    out->dtype = c->in[0]->dtype;
    if (tn_attr_given(c->node, "dtype"))
        TN_TRY(tn_read_dtype(c, "dtype", &out->dtype));
    if (out->dtype != TN_UNDEFINED && !tn_dtype_in(out->dtype, TN_TYPES_FLOAT))
        return tn_bad_node(c, "random numbers are floats, not %s; set 'dtype'",
                           tn_dtype_name(out->dtype));
    return TN_OK;
}

static tn_status run_uniform(tn_call *c)
{
    const tn_tensor *out = c->out[0];
    double low = tn_attr_float(c->node, "low"), high = tn_attr_float(c->node, "high");
    uint64_t state = first_state(c);
    for (size_t i = 0, count = tn_count(out); i < count; i++) {
        TN_TRY(tn_check_interrupt_at(c, i));
        tn_set_double(out, i, low + (high - low) * next_uniform(&state));
        if (tn_get_double(out, i) == high) /* rounded up to the bound that is excluded */
            tn_set_double(out, i, low);
    }
    return TN_OK;
}

/* By the Box-Muller transform. */
static tn_status run_normal(tn_call *c)
{
    const tn_tensor *out = c->out[0];
    double mean = tn_attr_float(c->node, "mean"), scale = tn_attr_float(c->node, "scale");
    uint64_t state = first_state(c);
    for (size_t i = 0, count = tn_count(out); i < count; i += 2) {
        TN_TRY(tn_check_interrupt_at(c, i / 2));
        double radius = scale * sqrt(-2 * log(1 - next_uniform(&state)));
        double angle = 2 * M_PI * next_uniform(&state);
        tn_set_double(out, i, mean + radius * cos(angle));
        if (i + 1 < count)
            tn_set_double(out, i + 1, mean + radius * sin(angle));
    }
    return TN_OK;
}

static tn_value *zeros_of_shape(tn_builder *b, tn_value *shape)
{
    return tn_binary(b, "Expand", tn_scalar(b, TN_FLOAT32, 0), shape);
}

static void random_like_a_shape(tn_builder *b, const tn_node *node)
{
    tn_value *like = zeros_of_shape(b, tn_attr_as_input(b, node, "shape"));
    bool is_normal = tn_is(node, "RandomNormal");
    tn_emit_instead(b, node, is_normal ? "RandomNormalLike" : "RandomUniformLike", TN_IN(like),
                    TN_ATTRS(tn_attr_of(node, is_normal ? "mean" : "low"),
                             tn_attr_of(node, is_normal ? "scale" : "high"),
                             tn_attr_of(node, "dtype"), tn_attr_of(node, "seed")));
}

/* float32 in [0, 1), in the shape of `like`. */
static tn_value *uniform_like(tn_builder *b, const tn_node *node, tn_value *like)
{
    tn_attr seed = tn_attr_of(node, "seed");
    if (seed.kind == TN_ATTR_INT)
        seed = tn_float("seed", (double)seed.i);
    return tn_emit(b, "RandomUniformLike", TN_IN(like),
                   TN_ATTRS(tn_int("dtype", TN_FLOAT32), seed));
}

static void bernoulli_as_comparison(tn_builder *b, const tn_node *node)
{
    tn_value *chance = tn_cast(b, tn_input(node, 0), TN_FLOAT32);
    tn_value *is_one = tn_binary(b, "Less", uniform_like(b, node, chance), chance);
    tn_set_output(b, 0, tn_cast(b, is_one, tn_dtype_or_input(b, node)));
}

/* The largest of the logits plus Gumbel noise, -log(-log(u)), is a sample of their softmax. */
static void multinomial_by_gumbel_noise(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_input(node, 0);
    if (x->tensor.rank != TN_UNKNOWN_RANK && x->tensor.rank != 2)
        tn_builder_fail(b, TN_INVALID_MODEL, "the input has %d axes, but needs 2", x->tensor.rank);
    tn_value *logits = tn_unsqueeze(b, tn_cast(b, x, TN_FLOAT32), TN_INTS(1));
    tn_value *samples = tn_int_list(b, TN_INTS(1, tn_attr_int(node, "sample_size"), 1));
    logits = tn_binary(b, "Expand", logits, samples);
    tn_value *waits = tn_unary(b, "Neg", tn_unary(b, "Log", uniform_like(b, node, logits)));
    tn_value *scores = tn_sub(b, logits, tn_unary(b, "Log", waits));
    tn_value *classes =
        tn_emit(b, "ArgMax", TN_IN(scores), TN_ATTRS(tn_int("axis", 2), tn_int("keepdims", 0)));
    tn_set_output(b, 0, tn_cast(b, classes, tn_dtype_or_input(b, node)));
}

static void set_mask(tn_builder *b, const tn_node *node, tn_value *kept)
{
    enum { FIRST_BOOL_MASK = 10 };
    if (node->output_count < 2)
        return;
    tn_value *x = tn_input(node, 0);
    if (!kept) {
        tn_value *yes = tn_int_scalar(b, TN_BOOL, 1);
        kept = tn_binary(b, "Expand", yes, tn_shape_of(b, x));
    }
    tn_set_output(b, 1, node->opset < FIRST_BOOL_MASK ? tn_cast(b, kept, x->tensor.dtype) : kept);
}

static void drop(tn_builder *b, const tn_node *node, tn_value *ratio)
{
    tn_value *x = tn_input(node, 0);
    tn_value *kept = tn_binary(b, "LessOrEqual", ratio, uniform_like(b, node, x));
    tn_value *share = tn_cast(b, tn_sub(b, tn_scalar_like(b, ratio, 1), ratio), x->tensor.dtype);
    tn_value *scaled = tn_div(b, x, share);
    tn_set_output(b, 0, tn_where(b, kept, scaled, tn_zero_like(b, x)));
    set_mask(b, node, kept);
}

static void dropout_at_inference(tn_builder *b, const tn_node *node)
{
    double training = tn_attr_find(node, "is_test") && !tn_attr_int(node, "is_test");
    if (tn_input(node, 2) && !tn_scalar_value(tn_input(node, 2), &training))
        return;
    if (training == 0) {
        tn_set_output(b, 0, tn_input(node, 0));
        set_mask(b, node, NULL);
    }
}

/* A ratio of 0 keeps everything, which is what a false `training_mode` asks for. */
static void dropout_by_mask(tn_builder *b, const tn_node *node)
{
    tn_value *ratio = tn_input(node, 1), *training = tn_input(node, 2);
    if (!training && (!tn_attr_find(node, "is_test") || tn_attr_int(node, "is_test")))
        return;
    if (ratio)
        ratio = tn_cast(b, tn_as_scalar(b, ratio), TN_FLOAT32);
    else
        ratio = tn_scalar(b, TN_FLOAT32, training ? 0.5 : tn_attr_float(node, "ratio"));
    if (training)
        ratio = tn_mul(b, ratio, tn_cast(b, tn_as_scalar(b, training), TN_FLOAT32));
    drop(b, node, ratio);
}

#define RANDOM(op, opset, ...)                                                                     \
    {                                                                                              \
        .name = (op), .since = (opset), .flags = TN_OP_IMPURE, .rules = { __VA_ARGS__ }            \
    }

static const tn_op ops[] = {
    {.name = "RandomUniformLike",
     .since = 1,
     .flags = RANDOM_LIKE,
     .infer = infer_random_like,
     .run = run_uniform},
    {.name = "RandomNormalLike",
     .since = 1,
     .flags = RANDOM_LIKE,
     .infer = infer_random_like,
     .run = run_normal},
    RANDOM("RandomUniform", 1, TN_RULE(random_like_a_shape)),
    RANDOM("RandomNormal", 1, TN_RULE(random_like_a_shape)),
    RANDOM("Bernoulli", 15, TN_RULE(bernoulli_as_comparison)),
    RANDOM("Multinomial", 7, TN_RULE(multinomial_by_gumbel_noise)),
    RANDOM("Dropout", 1, TN_RULE(dropout_at_inference), TN_RULE(dropout_by_mask)),
    RANDOM("Dropout", 7, TN_RULE(dropout_at_inference)),
    RANDOM("Dropout", 12, TN_RULE(dropout_at_inference), TN_RULE(dropout_by_mask)),
};

TN_OP_FAMILY(tn_random_ops, ops);
