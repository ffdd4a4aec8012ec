/* MatMulNBits and MatMulBnb4: products with weights of a few bits, which stay packed. Each task
 * unpacks a few columns into floats and hands them to the vector kernels. */
#include "ops/network/low_bit.h"

#include "kernels/gemm.h"
#include "ops/network/contrib.h"
#include "ops/network/expect.h"
#include "ops/network/idioms.h"
#include "ops/network/lanes.h"
#include "ops/network/product.h"

#include <float.h>
#include <math.h>

enum { IN_A, IN_PACKED, IN_SCALES, IN_ZEROS, IN_GROUPS, IN_BIAS };

#define SMALLEST_BLOCK 16
#define LEAST_PEAK (INT8_MAX * FLT_MIN) /* so that a block of zeros has a step */
#define COLUMNS_PER_TASK ((size_t)TN_GEMM_COLUMN_UNIT)

typedef struct packing {
    int64_t depth, columns, bits, block, blocks;
} packing;

typedef struct job job;
struct job {
    const tn_call *c;
    packing p;
    const tn_gemm_kernels *kernels;
    size_t rows;
    tn_tensor left;
    const float *levels;
    void (*unpack)(const job *j, size_t column, float *out);
};

/* ---- Inference ------------------------------------------------------------------------------- */

static tn_status read_packing(tn_call *c, packing *p)
{
    TN_TRY(tn_expect_setting(c, "K", 1, &p->depth));
    TN_TRY(tn_expect_setting(c, "N", 1, &p->columns));
    TN_TRY(tn_expect_setting(c, "block_size", SMALLEST_BLOCK, &p->block));
    p->bits = tn_attr_given(c->node, "bits") ? tn_attr_int(c->node, "bits") : 4;
    if (p->bits != 2 && p->bits != 4 && p->bits != 8)
        return tn_bad_node(c, "bits is %" PRId64 ", but must be 2, 4 or 8", p->bits);
    if (p->block & (p->block - 1))
        return tn_bad_node(c, "block_size is %" PRId64 ", but must be a power of two", p->block);
    p->blocks = (p->depth - 1) / p->block + 1;
    return TN_OK;
}

/* Exporters differ in how they shape these inputs, so only the count matters. */
static tn_status expect_elements(tn_call *c, int input, int64_t count)
{
    if (tn_dim_differs(tn_total_size(c, tn_in(c, input)), count))
        return tn_bad_shape(c, input, "must have %" PRId64 " elements", count);
    return TN_OK;
}

static tn_status infer_product(tn_call *c, packing *p)
{
    TN_TRY(read_packing(c, p));
    tn_tensor weights = {.dtype = c->in[IN_A]->dtype, .rank = 2, .dims = {p->depth, p->columns}};
    return tn_infer_product(c, c->in[IN_A], &weights);
}

static int64_t bytes_for(const packing *p, int64_t count)
{
    return (count * p->bits + 7) / 8;
}

/* Empty weights leave the product out, so that a model can have optional ones. */
static tn_status infer_nbits(tn_call *c)
{
    packing p;
    TN_TRY(infer_product(c, &p));
    TN_TRY(tn_expect_shape(c, IN_BIAS, &p.columns, 1));
    if (tn_total_size(c, c->in[IN_PACKED]) == 0)
        return TN_OK;
    bool packs_zeros = tn_in(c, IN_ZEROS) && c->in[IN_ZEROS]->dtype == TN_UINT8;
    TN_TRY(expect_elements(c, IN_PACKED, p.columns * bytes_for(&p, p.blocks * p.block)));
    TN_TRY(expect_elements(c, IN_SCALES, p.columns * p.blocks));
    TN_TRY(expect_elements(c, IN_ZEROS,
                           p.columns * (packs_zeros ? bytes_for(&p, p.blocks) : p.blocks)));
    if (tn_dim_differs(tn_total_size(c, tn_in(c, IN_GROUPS)), p.blocks * p.block))
        TN_TRY(expect_elements(c, IN_GROUPS, p.depth));
    return TN_OK;
}

static tn_status infer_bnb4(tn_call *c)
{
    packing p;
    int64_t kind = tn_attr_int(c->node, "quant_type");
    if (kind != 0 && kind != 1)
        return tn_bad_node(c, "quant_type is %" PRId64 ", but must be 0 (FP4) or 1 (NF4)", kind);
    TN_TRY(infer_product(c, &p));
    TN_TRY(expect_elements(c, IN_PACKED, (p.columns * p.depth + 1) / 2));
    return expect_elements(c, IN_SCALES, (p.columns * p.depth - 1) / p.block + 1);
}

/* An accuracy_level of 4 allows 8-bit activations. These are the nodes for which ONNX Runtime's CPU
 * kernels take that up. */
bool tn_nbits_rounds_activations(const tn_node *node)
{
    const tn_value *zeros = tn_input(node, IN_ZEROS);
    int64_t block = tn_attr_int(node, "block_size");
    return tn_attr_int(node, "accuracy_level") == 4 && node->inputs[IN_PACKED]->is_constant &&
           !tn_input(node, IN_GROUPS) && (!zeros || zeros->tensor.dtype == TN_UINT8) &&
           (tn_attr_int(node, "bits") == 2 ? block >= 32 && block <= 128 : block <= 256);
}

/* ---- Kernels --------------------------------------------------------------------------------- */

static void round_block(const float *x, size_t count, float *out)
{
    const float rounder = 0x1.8p23F; /* adding it leaves no fraction */
    float peak = LEAST_PEAK;
    for (size_t i = 0; i < count; i++)
        peak = TN_MAX(fabsf(x[i]), peak);
    float step = peak / INT8_MAX, steps_in_one = INT8_MAX / peak;
    for (size_t i = 0; i < count; i++)
        out[i] = (x[i] * steps_in_one + rounder - rounder) * step;
}

/* Input A as it enters the product, which may be a rounded copy. */
static tn_status left_factor(tn_call *c, tn_tensor *out)
{
    *out = *c->in[IN_A];
    if (!tn_nbits_rounds_activations(c->node))
        return TN_OK;
    size_t count = tn_count(out), depth = (size_t)tn_size_at(out, -1);
    size_t block = (size_t)tn_attr_int(c->node, "block_size");
    const float *x = out->data;
    float *rounded = tn_scratch(c, count, sizeof *rounded);
    if (!rounded)
        return c->err->status;
    for (size_t row = 0; row < count; row += depth)
        for (size_t k = 0; k < depth; k += block)
            round_block(x + row + k, TN_MIN(block, depth - k), rounded + row + k);
    out->data = rounded;
    return TN_OK;
}

static int field_at(const uint8_t *bytes, size_t index, size_t bits)
{
    return bytes[index * bits / 8] >> (index * bits % 8) & ((1 << bits) - 1);
}

static float zero_point(const job *j, size_t column, size_t block)
{
    const tn_tensor *zeros = tn_in(j->c, IN_ZEROS);
    if (!zeros)
        return (float)(1 << (j->p.bits - 1));
    if (zeros->dtype != TN_UINT8)
        return ((const float *)zeros->data)[column * (size_t)j->p.blocks + block];
    const uint8_t *bytes = zeros->data;
    return (float)field_at(bytes + column * (size_t)bytes_for(&j->p, j->p.blocks), block,
                           (size_t)j->p.bits);
}

static void unpack_nbits(const job *j, size_t column, float *out)
{
    size_t bits = (size_t)j->p.bits, size = (size_t)j->p.block, blocks = (size_t)j->p.blocks;
    const uint8_t *bytes = j->c->in[IN_PACKED]->data;
    const float *scales = (const float *)j->c->in[IN_SCALES]->data + column * blocks;
    const int32_t *groups = tn_in(j->c, IN_GROUPS) ? j->c->in[IN_GROUPS]->data : NULL;
    for (size_t k = 0; k < (size_t)j->p.depth; k++) {
        size_t block = groups ? (size_t)groups[k] : k / size;
        float level = (float)field_at(bytes, column * blocks * size + k, bits);
        out[k] = (level - zero_point(j, column, block)) * scales[block];
    }
}

/* Here blocks run on across columns, and the high half of a byte comes first. */
static void unpack_bnb4(const job *j, size_t column, float *out)
{
    const uint8_t *bytes = j->c->in[IN_PACKED]->data;
    const float *scales = j->c->in[IN_SCALES]->data;
    size_t depth = (size_t)j->p.depth;
    int block_shift = __builtin_ctzll((uint64_t)j->p.block);
    for (size_t k = 0, index = column * depth; k < depth; k++, index++)
        out[k] = j->levels[field_at(bytes, index ^ 1, 4)] * scales[index >> block_shift];
}

static void multiply_columns(const void *context, size_t task, double *lanes)
{
    const job *j = context;
    size_t depth = (size_t)j->p.depth, first = task * COLUMNS_PER_TASK;
    size_t columns = TN_MIN(COLUMNS_PER_TASK, (size_t)j->p.columns - first);
    float *panels = (float *)lanes, *unpacked = panels + COLUMNS_PER_TASK * depth;
    for (size_t done = 0; done < columns; done += TN_PANEL) {
        size_t count = TN_MIN((size_t)TN_PANEL, columns - done);
        for (size_t i = 0; i < count; i++)
            j->unpack(j, first + done + i, unpacked + i * depth);
        j->kernels->pack_transposed(depth, count, unpacked, depth, panels + done * depth);
    }

    const tn_tensor *bias = tn_in(j->c, IN_BIAS);
    tn_gemm gemm = {
        .rows = j->rows,
        .columns = columns,
        .depth = depth,
        .a = j->left.data,
        .a_stride = depth,
        .w = panels,
        .panel_stride = depth * TN_PANEL,
        .c = (float *)j->c->out[0]->data + first,
        .c_stride = (size_t)j->p.columns,
        .epilogue.bias = bias ? (const float *)bias->data + first : NULL,
    };
    tn_gemm_serial(j->kernels, &gemm, j->c->pool);
}

static tn_status multiply(tn_call *c, job j)
{
    TN_TRY(read_packing(c, &j.p));
    TN_TRY(left_factor(c, &j.left));
    j.c = c;
    j.kernels = tn_gemm_kernels_for(tn_choose_isa());
    j.rows = tn_count(c->in[IN_A]) / (size_t)j.p.depth;
    size_t floats = (COLUMNS_PER_TASK + TN_PANEL) * (size_t)j.p.depth;
    return tn_run_lane_tasks(c, (tn_lane_tasks){((size_t)j.p.columns - 1) / COLUMNS_PER_TASK + 1,
                                                (double)floats * (1 + (double)j.rows / 16),
                                                floats / 2, multiply_columns, &j});
}

static tn_status run_nbits(tn_call *c)
{
    if (tn_count(c->in[IN_PACKED]) == 0) {
        const tn_tensor *bias = tn_in(c, IN_BIAS);
        float *y = c->out[0]->data;
        for (size_t i = 0, count = tn_count(c->out[0]); i < count; i++)
            y[i] = bias ? ((const float *)bias->data)[i % tn_count(bias)] : 0;
        return TN_OK;
    }
    const tn_tensor *groups = tn_in(c, IN_GROUPS);
    int64_t blocks = (int64_t)tn_count(c->in[IN_SCALES]) / tn_attr_int(c->node, "N");
    for (size_t k = 0; groups && k < (size_t)tn_size_at(c->in[IN_A], -1); k++)
        if (tn_get_int(groups, k) < 0 || tn_get_int(groups, k) >= blocks)
            return tn_bad_data(c, "g_idx holds %" PRId64 ", but a column has %" PRId64 " blocks",
                               tn_get_int(groups, k), blocks);
    return multiply(c, (job){.unpack = unpack_nbits});
}

/* The two code books of bitsandbytes: 4-bit floats, and quantiles of the normal distribution. */
static const float bnb4_levels[2][16] = {
    {0, 1 / 192.f, 2 / 3.f, 1, 1 / 3.f, 0.5f, 1 / 6.f, 0.25f, 0, -1 / 192.f, -2 / 3.f, -1, -1 / 3.f,
     -0.5f, -1 / 6.f, -0.25f},
    {-1, -0.69619280f, -0.52507305f, -0.39491749f, -0.28444138f, -0.18477343f, -0.09105004f, 0,
     0.07958030f, 0.16093020f, 0.24611230f, 0.33791524f, 0.44070983f, 0.56261700f, 0.72295684f, 1},
};

static tn_status run_bnb4(tn_call *c)
{
    const float *levels = bnb4_levels[tn_attr_int(c->node, "quant_type")];
    return multiply(c, (job){.unpack = unpack_bnb4, .levels = levels});
}

/* ---- Rules ----------------------------------------------------------------------------------- */

/* The fields of packed bytes as float32, with a row for each column of the weights. They start from
 * DequantizeLinear, which is never folded, so a written model stays small. */
static tn_value *field_rows(tn_builder *b, tn_value *bytes, int64_t columns, int64_t bits)
{
    tn_value *fields = tn_binary(b, "DequantizeLinear", bytes, tn_scalar(b, TN_FLOAT32, 1));
    if (bits < 8) {
        int64_t count = 8 / bits;
        float units[4];
        for (int64_t i = 0; i < count; i++)
            units[i] = (float)(1 << (i * bits));
        tn_value *column = tn_unsqueeze(b, fields, TN_INTS(-1));
        tn_value *shifted =
            tn_unary(b, "Floor", tn_div(b, column, tn_constant(b, TN_FLOAT32, 1, &count, units)));
        tn_value *higher = tn_unary(b, "Floor", tn_with_number(b, "Div", shifted, 1 << bits));
        fields = tn_sub(b, shifted, tn_scaled_by(b, higher, 1 << bits));
    }
    return tn_reshape(b, fields, TN_INTS(columns, -1));
}

static tn_value *block_zeros(tn_builder *b, const tn_node *node, const packing *p)
{
    tn_value *zeros = tn_input(node, IN_ZEROS);
    if (!zeros)
        return tn_scalar(b, TN_FLOAT32, 1 << (p->bits - 1));
    if (zeros->tensor.dtype == TN_UINT8)
        zeros = tn_slice(b, field_rows(b, zeros, p->columns, p->bits), 1, 0, p->blocks);
    return tn_reshape(b, tn_cast(b, zeros, TN_FLOAT32), TN_INTS(p->columns, p->blocks, 1));
}

static tn_value *rounded_activations(tn_builder *b, tn_value *a, const packing *p)
{
    tn_value *x = tn_at_least_float32(b, a);
    if (p->depth % p->block != 0) {
        tn_value *pads = tn_int_list(b, TN_INTS(0, p->blocks * p->block - p->depth));
        x = tn_emit(b, "Pad", TN_IN(x, pads, NULL, tn_int_list(b, TN_INTS(-1))), TN_NO_ATTRS);
    }
    x = tn_split_last_axis(b, x, p->blocks);
    tn_value *peak = tn_with_number(b, "Max", tn_peak_magnitude(b, x, TN_INTS(-1)), LEAST_PEAK);
    x = tn_unary(b, "Round", tn_mul(b, x, tn_div(b, tn_scalar_like(b, x, INT8_MAX), peak)));
    x = tn_join_last_axes(b, tn_mul(b, x, tn_with_number(b, "Div", peak, INT8_MAX)));
    return tn_cast(b, p->depth % p->block ? tn_slice(b, x, -1, 0, p->depth) : x, a->tensor.dtype);
}

static void multiply_by_dequantized(tn_builder *b, const tn_node *node, bool rounds)
{
    packing p;
    const tn_tensor *packed = &tn_input(node, IN_PACKED)->tensor;
    if (tn_input(node, IN_GROUPS) || !tn_shape_is_known(packed) || tn_count(packed) == 0 ||
        read_packing(&(tn_call){.node = node, .err = b->err}, &p) != TN_OK)
        return;
    tn_value *a = rounds ? rounded_activations(b, tn_input(node, IN_A), &p) : tn_input(node, IN_A);
    tn_value *levels = field_rows(b, tn_input(node, IN_PACKED), p.columns, p.bits);
    levels = tn_reshape(b, levels, TN_INTS(p.columns, p.blocks, p.block));
    levels = tn_sub(b, levels, block_zeros(b, node, &p));
    tn_value *scales = tn_cast(b, tn_input(node, IN_SCALES), TN_FLOAT32);
    scales = tn_reshape(b, scales, TN_INTS(p.columns, p.blocks, 1));

    tn_value *rows = tn_reshape(b, tn_mul(b, levels, scales), TN_INTS(p.columns, -1));
    if (p.depth % p.block != 0)
        rows = tn_slice(b, rows, 1, 0, p.depth);
    tn_value *weights = tn_cast(b, tn_transpose(b, rows, TN_INTS(1, 0)), a->tensor.dtype);
    tn_set_output(b, 0, tn_add_optional(b, tn_matmul(b, a, weights), tn_input(node, IN_BIAS)));
}

/* These two are for targets that have only ONNX's own operators. One that cannot round gets the
 * exact product, which every accuracy_level allows. */
static void round_then_multiply(tn_builder *b, const tn_node *node)
{
    if (tn_nbits_rounds_activations(node))
        multiply_by_dequantized(b, node, true);
}

static void dequantize_then_multiply(tn_builder *b, const tn_node *node)
{
    multiply_by_dequantized(b, node, false);
}

#define SINGLES (TN_TYPES_HALF | FLOAT32)
#define PACKING_ATTRS NEEDED("K", INT), NEEDED("N", INT), NEEDED("block_size", INT)

static const tn_signature nbits = {
    "MatMulNBits",
    1,
    FORMALS(ONE("A", SINGLES, 1), ONE("B", TN_TYPE(TN_UINT8), 0), ONE("scales", SINGLES, 1),
            MAYBE("zero_points", SINGLES | TN_TYPE(TN_UINT8), 0), MAYBE("g_idx", INT32, 0),
            MAYBE("bias", SINGLES, 1)),
    FORMALS(ONE("Y", SINGLES, 1)),
    ATTRS(PACKING_ATTRS, INT("bits", 4), INT_OF("accuracy_level", 0, "0|1|2|3|4"),
          INT_OF("weight_prepacked", 0, "0")),
};

static const tn_signature bnb4 = {
    "MatMulBnb4",
    1,
    FORMALS(ONE("A", SINGLES, 1), ONE("B", TN_TYPE(TN_UINT8), 0), ONE("absmax", SINGLES, 1)),
    FORMALS(ONE("Y", SINGLES, 1)),
    ATTRS(PACKING_ATTRS, NEEDED("quant_type", INT), INT_OF("transB", 1, "1"),
          FLAG("training_mode", 0)),
};

static const tn_op ops[] = {
    {.domain = TN_MICROSOFT,
     .name = "MatMulNBits",
     .since = 1,
     .signature = &nbits,
     .infer = infer_nbits,
     .run = run_nbits,
     .rules = {TN_RULE(round_then_multiply), TN_RULE(dequantize_then_multiply)},
     .cost = tn_product_cost},
    {.domain = TN_MICROSOFT,
     .name = "MatMulBnb4",
     .since = 1,
     .signature = &bnb4,
     .infer = infer_bnb4,
     .run = run_bnb4,
     .cost = tn_product_cost},
};

TN_OP_FAMILY(tn_low_bit_ops, ops);
