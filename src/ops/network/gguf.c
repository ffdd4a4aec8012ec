/* DequantizePacked: the block formats of GGUF files. Every format is decoded in float32. */
#include <math.h>
#include <string.h>

#include "ops/network/expect.h"
#include "ops/network/lanes.h"

#define LONGEST_BLOCK 256

/* Element `i` of one block. */
typedef float (*decoder)(const uint8_t *block, int i);

static float half_at(const uint8_t *bytes)
{
    return (float)tn_narrow_float_value(TN_FLOAT16, (uint16_t)(bytes[0] | bytes[1] << 8));
}

/* Field `i`, where each run of `span` bytes holds its first `span` fields in their lowest `bits`
 * bits, the next in the bits above those, and so on. */
static int field(const uint8_t *bytes, int bits, int span, int i)
{
    int per_run = span * 8 / bits;
    return bytes[i / per_run * span + i % span] >> (i % per_run / span * bits) & ((1 << bits) - 1);
}

static int five_bits(const uint8_t *high_then_low, int i)
{
    return field(high_then_low, 1, 1, i) << 4 | field(high_then_low + 4, 4, 16, i);
}

static float nonlinear(int code)
{
    static const int8_t levels[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                    1,    13,   25,  38,  53,  69,  89,  113};
    return levels[code];
}

/* Twice a float4, whose scale is halved instead. It has no negative zero. */
static float doubled_float4(int code)
{
    return code == 8 ? 0 : 2 * (float)tn_narrow_float_value(TN_FLOAT4_E2M1, (uint16_t)code);
}

/* Eight runs of 32 codes, each with a 6-bit scale and a 6-bit minimum. */
static float scaled_above_minimum(const uint8_t *b, int i, int code)
{
    int run = i / 32, factors[2];
    for (int which = 0; which < 2; which++) {
        int shared = b[4 + 4 * which + run % 4];
        factors[which] =
            run < 4 ? shared & 63 : (shared >> 6) << 4 | (b[8 + run] >> 4 * which & 15);
    }
    return half_at(b) * (float)factors[0] * (float)code - half_at(b + 2) * (float)factors[1];
}

static float q4_0(const uint8_t *b, int i)
{
    return half_at(b) * (float)(field(b + 2, 4, 16, i) - 8);
}

static float q4_1(const uint8_t *b, int i)
{
    return half_at(b) * (float)field(b + 4, 4, 16, i) + half_at(b + 2);
}

static float q5_0(const uint8_t *b, int i)
{
    return half_at(b) * (float)(five_bits(b + 2, i) - 16);
}

static float q5_1(const uint8_t *b, int i)
{
    return half_at(b) * (float)five_bits(b + 4, i) + half_at(b + 2);
}

static float q8_0(const uint8_t *b, int i)
{
    return half_at(b) * (float)(int8_t)b[2 + i];
}

static float q8_1(const uint8_t *b, int i)
{
    return half_at(b) * (float)(int8_t)b[4 + i];
}

static float q2_k(const uint8_t *b, int i)
{
    int factors = b[i / 16];
    return half_at(b + 80) * (float)(factors & 15) * (float)field(b + 16, 2, 32, i) -
           half_at(b + 82) * (float)(factors >> 4);
}

static float q3_k(const uint8_t *b, int i)
{
    int scale = (field(b + 104, 2, 4, i / 16) << 4 | field(b + 96, 4, 8, i / 16)) - 32;
    int code = (field(b, 1, 32, i) << 2 | field(b + 32, 2, 32, i)) - 4;
    return half_at(b + 108) * (float)scale * (float)code;
}

static float q4_k(const uint8_t *b, int i)
{
    return scaled_above_minimum(b, i, field(b + 16, 4, 32, i));
}

static float q5_k(const uint8_t *b, int i)
{
    return scaled_above_minimum(b, i, field(b + 16, 1, 32, i) << 4 | field(b + 48, 4, 32, i));
}

static float q6_k(const uint8_t *b, int i)
{
    int code = (field(b + 128, 2, 32, i) << 4 | field(b, 4, 64, i)) - 32;
    return half_at(b + 208) * (float)(int8_t)b[192 + i / 16] * (float)code;
}

static float q8_k(const uint8_t *b, int i)
{
    float scale;
    memcpy(&scale, b, sizeof scale);
    return scale * (float)(int8_t)b[4 + i];
}

static float iq4_nl(const uint8_t *b, int i)
{
    return half_at(b) * nonlinear(field(b + 2, 4, 16, i));
}

static float iq4_xs(const uint8_t *b, int i)
{
    int scale = (field(b + 2, 2, 1, i / 32) << 4 | field(b + 4, 4, 1, i / 32)) - 32;
    return half_at(b) * (float)scale * nonlinear(field(b + 8, 4, 16, i));
}

/* A byte is a fraction, whose digits in base 3 are the codes. They come in runs of 32, 16 and 4. */
static float tq1_0(const uint8_t *b, int i)
{
    static const int powers[] = {1, 3, 9, 27, 81};
    int first = i < 160 ? 0 : i < 240 ? 160 : 240, span = i < 160 ? 32 : i < 240 ? 16 : 4;
    int fraction = b[first / 5 + i % span] * powers[(i - first) / span] & 255;
    return half_at(b + 52) * (float)((fraction * 3 >> 8) - 1);
}

static float tq2_0(const uint8_t *b, int i)
{
    return half_at(b + 64) * (float)(field(b, 2, 32, i) - 1);
}

static float mxfp4(const uint8_t *b, int i)
{
    return ldexpf(1, b[0] - 128) * doubled_float4(field(b + 1, 4, 16, i));
}

/* The scale is a float8_e4m3 without a sign, whose NaN stands for zero. */
static float nvfp4(const uint8_t *b, int i)
{
    int code = b[i / 16], exponent = code >> 3 & 15, steps = (code & 7) + (exponent ? 8 : 0);
    float scale = code == 127 ? 0 : ldexpf((float)steps, TN_MAX(exponent, 1) - 11);
    return scale * doubled_float4(field(b + 4, 4, 8, i));
}

static float q1_0(const uint8_t *b, int i)
{
    return field(b + 2, 1, 1, i) ? half_at(b) : -half_at(b);
}

static float q2_0(const uint8_t *b, int i)
{
    return half_at(b) * (float)(field(b + 2, 2, 1, i) - 1);
}

typedef struct format {
    const char *name;
    int elements, bytes;
    decoder decode; /* NULL where the codes point into a codebook */
} format;

static const format *format_of(const tn_node *node)
{
    static const format formats[] = {
        {"gguf:q4_0", 32, 18, q4_0},     {"gguf:q4_1", 32, 20, q4_1},
        {"gguf:q5_0", 32, 22, q5_0},     {"gguf:q5_1", 32, 24, q5_1},
        {"gguf:q8_0", 32, 34, q8_0},     {"gguf:q8_1", 32, 36, q8_1},
        {"gguf:q2_k", 256, 84, q2_k},    {"gguf:q3_k", 256, 110, q3_k},
        {"gguf:q4_k", 256, 144, q4_k},   {"gguf:q5_k", 256, 176, q5_k},
        {"gguf:q6_k", 256, 210, q6_k},   {"gguf:q8_k", 256, 292, q8_k},
        {"gguf:iq4_nl", 32, 18, iq4_nl}, {"gguf:iq4_xs", 256, 136, iq4_xs},
        {"gguf:tq1_0", 256, 54, tq1_0},  {"gguf:tq2_0", 256, 66, tq2_0},
        {"gguf:mxfp4", 32, 17, mxfp4},   {"gguf:nvfp4", 64, 36, nvfp4},
        {"gguf:q1_0", 128, 18, q1_0},    {"gguf:q2_0", 64, 18, q2_0},
        {"gguf:iq1_s", 256, 50, NULL},   {"gguf:iq1_m", 256, 56, NULL},
        {"gguf:iq2_xxs", 256, 66, NULL}, {"gguf:iq2_xs", 256, 74, NULL},
        {"gguf:iq2_s", 256, 82, NULL},   {"gguf:iq3_xxs", 256, 98, NULL},
        {"gguf:iq3_s", 256, 110, NULL},
    };
    for (size_t i = 0; i < TN_COUNT(formats); i++)
        if (tn_attr_is(node, "format", formats[i].name))
            return &formats[i];
    return NULL;
}

static tn_status infer_dequantize_packed(tn_call *c)
{
    const format *f = format_of(c->node);
    if (!f)
        return tn_bad_node(c,
                           "format is '%s', but must be one that ONNX defines, such as gguf:q4_0",
                           tn_attr_string(c->node, "format"));
    TN_TRY(tn_expect_float_type(c, "output_dtype"));
    tn_tensor *y = c->out[0];
    y->dtype = (tn_dtype)tn_attr_int(c->node, "output_dtype");
    size_t rank;
    const int64_t *shape = tn_attr_ints(c->node, "shape", &rank);
    TN_TRY(tn_check_rank(c, (int64_t)rank));
    bool is_valid = rank > 0 && shape[rank - 1] % f->elements == 0;
    for (size_t i = 0; i < rank; i++)
        is_valid = is_valid && shape[i] >= 0;
    if (!is_valid)
        return tn_bad_node(c, "shape must list sizes, the last of them a multiple of %d",
                           f->elements);
    tn_set_shape(y, (int)rank, shape);
    TN_TRY(tn_shape_check(y, c->err));
    return tn_expect_shape(c, 0, TN_INTS((int64_t)tn_count(y) / f->elements * f->bytes));
}

typedef struct decoding {
    const format *format;
    const uint8_t *bytes;
    const tn_tensor *out;
} decoding;

static void decode_block(const void *context, size_t block, double *lanes)
{
    const decoding *d = context;
    size_t count = (size_t)d->format->elements;
    for (size_t i = 0; i < count; i++)
        lanes[i] = d->format->decode(d->bytes + block * (size_t)d->format->bytes, (int)i);
    tn_store_line(d->out, block * count, 1, count, lanes);
}

static bool has_decoder(const tn_node *node)
{
    return format_of(node) && format_of(node)->decode;
}

static tn_status run_dequantize_packed(tn_call *c)
{
    decoding d = {format_of(c->node), c->in[0]->data, c->out[0]};
    size_t count = (size_t)d.format->elements;
    return tn_run_lane_tasks(
        c, (tn_lane_tasks){tn_count(d.out) / count, 20.0 * (double)count, count, decode_block, &d});
}

static void decode_packed_weights(tn_builder *b, const tn_node *node)
{
    const tn_tensor *y = &node->outputs[0]->tensor;
    if (!has_decoder(node)) {
        tn_builder_fail(b, TN_UNSUPPORTED,
                        "tenon has no codebook for the format %s; quantize to "
                        "another, such as gguf:q2_k",
                        tn_attr_string(node, "format"));
        return;
    }
    const uint8_t *bytes = tn_constant_data(b, tn_input(node, 0));
    if (!bytes)
        return;
    tn_value *plain = tn_constant(b, y->dtype, y->rank, y->dims, NULL);
    decoding d = {format_of(node), bytes, &plain->tensor};
    double lanes[LONGEST_BLOCK];
    for (size_t block = 0; b->status == TN_OK && block * (size_t)d.format->elements < tn_count(y);
         block++)
        decode_block(&d, block, lanes);
    tn_set_output(b, 0, plain);
}

static const tn_op ops[] = {
    {.name = "DequantizePacked",
     .since = 29,
     .flags = TN_OP_KEEPS_WEIGHTS,
     .infer = infer_dequantize_packed,
     .run = run_dequantize_packed,
     .can_run = has_decoder,
     .rules = {TN_RULE(decode_packed_weights)}},
};

TN_OP_FAMILY(tn_gguf_ops, ops);
