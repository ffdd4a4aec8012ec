/* ONNX Runtime's DynamicQuantizeLSTM: an LSTM with 8-bit weights, whose input and hidden states are
 * rounded to 8 bits before each product. */
#include "ops/network/contrib.h"
#include "ops/network/expect.h"
#include "ops/network/idioms.h"
#include "ops/network/lanes.h"
#include "ops/network/recurrent.h"

#include <math.h>
#include <string.h>

enum { IN_X, IN_W, IN_R, IN_LENGTHS = 4, PLAIN_INPUTS = 8 };

/* The weights are stored transposed, with a scale for each direction or for each of its columns.
 * The zero point follows the scale. */
static int scale_of(int weights)
{
    return PLAIN_INPUTS + 2 * (weights - IN_W);
}

/* The call as that of a plain LSTM. */
typedef struct plain_call {
    tn_call call;
    const tn_tensor *in[PLAIN_INPUTS];
    tn_tensor own[IN_R + 1];
} plain_call;

static void view_as_plain(const tn_call *c, plain_call *plain)
{
    memcpy((void *)plain->in, (const void *)c->in, sizeof plain->in);
    for (int i = IN_X; i <= IN_R; i++) {
        const tn_tensor *given = c->in[i];
        plain->own[i] = i == IN_X ? *given
                                  : (tn_tensor){.dtype = TN_FLOAT32,
                                                .rank = 3,
                                                .dims = {tn_size_at(given, 0), tn_size_at(given, 2),
                                                         tn_size_at(given, 1)}};
        plain->in[i] = &plain->own[i];
    }
    plain->call = *c;
    plain->call.in = plain->in;
    plain->call.in_count = PLAIN_INPUTS;
}

static tn_status infer_quantized_lstm(tn_call *c)
{
    for (int i = IN_W; i <= IN_R; i++) {
        const tn_dim sizes[] = {tn_size_at(c->in[i], 0), tn_size_at(c->in[i], 2)};
        TN_TRY(tn_expect_rank(c, i, 3, 3));
        for (int k = scale_of(i); k <= scale_of(i) + 1; k++)
            TN_TRY(tn_expect_shape(c, k, sizes, c->in[k]->rank == 1 ? 1 : 2));
    }
    plain_call plain;
    view_as_plain(c, &plain);
    return tn_infer_recurrent_layer(&plain.call);
}

/* As DynamicQuantizeLinear and then DequantizeLinear would. */
static void round_to_bytes(double *values, size_t count)
{
    float lowest = 0, highest = 0;
    for (size_t i = 0; i < count; i++) {
        lowest = fminf(lowest, (float)values[i]);
        highest = fmaxf(highest, (float)values[i]);
    }
    float scale = highest == lowest ? 1 : (highest - lowest) / UINT8_MAX;
    float zero = nearbyintf(-lowest / scale);
    for (size_t i = 0; i < count; i++) {
        float steps = nearbyintf((float)values[i] / scale);
        values[i] = (double)scale * (steps < -zero ? -zero : TN_MIN(UINT8_MAX - zero, steps));
    }
}

/* The steps that no sequence reaches do not count for the range. */
static tn_status round_input(tn_call *c, tn_tensor *x)
{
    const tn_tensor *lengths = tn_in(c, IN_LENGTHS);
    int64_t steps = lengths ? 0 : x->dims[0];
    for (size_t i = 0; lengths && i < tn_count(lengths); i++)
        steps = TN_MAX(steps, TN_MIN(tn_get_int(lengths, i), x->dims[0]));
    double *values;
    TN_TRY(tn_widen_tensor(c, x, &values));
    round_to_bytes(values, (size_t)steps * tn_count_between(x, 1, 3));
    x->dtype = TN_FLOAT64;
    x->data = values;
    return TN_OK;
}

static tn_status dequantize_weights(tn_call *c, int input, tn_tensor *out)
{
    const tn_tensor *scales = c->in[scale_of(input)], *zeros = c->in[scale_of(input) + 1];
    size_t rows = (size_t)out->dims[1], depth = (size_t)out->dims[2];
    float *weights = out->data = tn_scratch(c, tn_count(out), sizeof *weights);
    double *levels = weights ? tn_scratch(c, depth, sizeof *levels) : NULL;
    if (!levels)
        return c->err->status;
    for (size_t row = 0; row < (size_t)out->dims[0] * rows; row++) {
        size_t way = row / rows;
        double scale = tn_get_double(scales, scales->rank == 1 ? way : row);
        double zero = tn_get_double(zeros, zeros->rank == 1 ? way : row);
        tn_load_line(c->in[input], way * depth * rows + row % rows, rows, depth, levels);
        for (size_t k = 0; k < depth; k++)
            weights[row * depth + k] = (float)((levels[k] - zero) * scale);
    }
    return TN_OK;
}

static tn_status run_quantized_lstm(tn_call *c)
{
    plain_call plain;
    view_as_plain(c, &plain);
    TN_TRY(round_input(c, &plain.own[IN_X]));
    for (int i = IN_W; i <= IN_R; i++)
        TN_TRY(dequantize_weights(c, i, &plain.own[i]));
    return tn_run_recurrent_layer(&plain.call, round_to_bytes);
}

static tn_value *float_weights(tn_builder *b, const tn_node *node, int input)
{
    tn_value *scales = tn_input(node, scale_of(input));
    tn_value *levels = tn_cast(b, tn_swap_last_axes(b, tn_input(node, input)), TN_FLOAT32);
    int new_axes = tn_rank(b, scales) == 1 ? 2 : 1;
    tn_value *zeros = tn_cast(b, tn_input(node, scale_of(input) + 1), TN_FLOAT32);
    levels = tn_sub(b, levels, tn_unsqueeze(b, zeros, (const int64_t[]){-1, -2}, new_axes));
    return tn_mul(b, levels, tn_unsqueeze(b, scales, (const int64_t[]){-1, -2}, new_axes));
}

/* For other targets. It leaves out the rounding. */
static void lstm_in_floats(tn_builder *b, const tn_node *node)
{
    tn_value *inputs[PLAIN_INPUTS];
    for (int i = 0; i < PLAIN_INPUTS; i++)
        inputs[i] = i == IN_W || i == IN_R ? float_weights(b, node, i) : tn_input(node, i);
    tn_emit_instead(b, node, "LSTM", (tn_inputs){inputs, PLAIN_INPUTS}, tn_attrs_of(node));
}

static const tn_signature quantized_lstm = {
    "DynamicQuantizeLSTM",
    1,
    FORMALS(DATA("X"), ONE("W", BYTES, 2), ONE("R", BYTES, 2), MAYBE_DATA("B"),
            MAYBE("sequence_lens", INT32, 0), MAYBE_DATA("initial_h"), MAYBE_DATA("initial_c"),
            MAYBE_DATA("P"), DATA("W_scale"), ONE("W_zero_point", BYTES, 2), DATA("R_scale"),
            ONE("R_zero_point", BYTES, 2)),
    FORMALS(MAYBE_DATA("Y"), MAYBE_DATA("Y_h"), MAYBE_DATA("Y_c")),
    ATTRS(CHOICE("direction", "forward|reverse|bidirectional"), FREE("hidden_size", INT),
          FLAG("input_forget", 0), FREE("clip", FLOAT), FREE("activations", STRINGS),
          FREE("activation_alpha", FLOATS), FREE("activation_beta", FLOATS)),
};

static const tn_op ops[] = {
    {.domain = TN_MICROSOFT,
     .name = "DynamicQuantizeLSTM",
     .since = 1,
     .signature = &quantized_lstm,
     .infer = infer_quantized_lstm,
     .run = run_quantized_lstm,
     .rules = {TN_APPROXIMATE_RULE(lstm_in_floats)},
     .cost = tn_recurrent_layer_cost},
};

TN_OP_FAMILY(tn_microsoft_recurrent_ops, ops);
