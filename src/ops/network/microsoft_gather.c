/* ONNX Runtime's GatherBlockQuantized: a table whose rows are dequantized when asked for. */
#include "ops/network/contrib.h"
#include "ops/network/expect.h"
#include "ops/network/idioms.h"
#include "ops/tensor/common.h"

enum { TABLE, INDICES, SCALES, ZEROS };

#define INTEGERS (TN_TYPE(TN_INT4) | TN_TYPE(TN_UINT4) | TN_TYPE(TN_UINT8))
#define SMALL_FLOATS                                                                               \
    (TN_TYPE(TN_FLOAT8_E4M3FN) | TN_TYPE(TN_FLOAT8_E4M3FNUZ) | TN_TYPE(TN_FLOAT8_E5M2) |           \
     TN_TYPE(TN_FLOAT8_E5M2FNUZ) | TN_TYPE(TN_FLOAT4_E2M1))

tn_value *tn_unpack_bytes(tn_builder *b, tn_value *bytes, int64_t bits)
{
    uint8_t shifts[4];
    int64_t fields = 8 / bits;
    for (int64_t i = 0; i < fields; i++)
        shifts[i] = (uint8_t)(i * bits);
    tn_value *column = tn_unsqueeze(b, bytes, TN_INTS(-1));
    tn_value *shifted =
        tn_emit(b, "BitShift", TN_IN(column, tn_constant(b, TN_UINT8, 1, &fields, shifts)),
                TN_ATTRS(tn_str("direction", "RIGHT")));
    return tn_join_last_axes(b, tn_with_number(b, "BitwiseAnd", shifted, (1 << bits) - 1));
}

typedef struct lookup {
    int axis, blocked_axis;
    int64_t bits;
    tn_value *length, *block; /* of the blocked axis, once unpacked */
} lookup;

static lookup read_lookup(tn_builder *b, const tn_node *node)
{
    tn_value *table = tn_input(node, TABLE);
    bool is_bytes = table->tensor.dtype == TN_UINT8;
    lookup l = {.bits = tn_attr_int(node, "bits")};
    l.axis = tn_axis(b, table, tn_attr_int(node, "gather_axis"));
    l.blocked_axis = tn_axis(b, table, tn_attr_int(node, "quantize_axis"));
    if (is_bytes && (l.blocked_axis != table->tensor.rank - 1 || l.axis == l.blocked_axis))
        tn_builder_fail(b, TN_INVALID_MODEL,
                        "bytes must be quantized along the last axis, and gathered along another");
    int64_t block = tn_attr_int(node, "block_size"), fields = is_bytes ? 8 / l.bits : 1;
    l.length = tn_scaled_by(b, tn_size_of(b, table, l.blocked_axis), (double)fields);
    l.block = block ? tn_int_scalar(b, TN_INT64, block) : tn_with_number(b, "Max", l.length, 1);

    tn_dim length = tn_dim_mul(NULL, tn_size_at(&table->tensor, l.blocked_axis), fields);
    tn_dim blocks = tn_size_at(&tn_input(node, SCALES)->tensor, l.blocked_axis);
    if (block < 0 || (length > 0 && tn_dim_differs(blocks, block ? (length - 1) / block + 1 : 1)))
        tn_builder_fail(b, TN_INVALID_MODEL,
                        "has %" PRId64 " scales for %" PRId64 " elements in blocks of %" PRId64,
                        blocks, length, block);
    return l;
}

/* As float32. Gather takes none of the narrow types, so those are widened first. */
static tn_value *gather_numbers(tn_builder *b, const lookup *l, tn_value *table, tn_value *indices)
{
    if (tn_dtype_in(table->tensor.dtype, SMALL_FLOATS))
        table = tn_cast(b, table, TN_FLOAT16);
    else if (tn_dtype_in(table->tensor.dtype, INTEGERS) && table->tensor.dtype != TN_UINT8)
        table = tn_cast(b, table, TN_INT8);
    tn_value *rows = tn_gather(b, table, indices, l->axis);
    return tn_cast(b, table->tensor.dtype == TN_UINT8 ? tn_unpack_bytes(b, rows, l->bits) : rows,
                   TN_FLOAT32);
}

/* The scale or the zero point of each element that is gathered. An axis of size 1 broadcasts. */
static tn_value *gather_parameters(tn_builder *b, const lookup *l, tn_value *table,
                                   tn_value *indices)
{
    if (l->axis == l->blocked_axis)
        return gather_numbers(b, l, table, tn_div(b, indices, l->block));
    tn_value *broadcasts = tn_with_number(b, "Equal", tn_size_of(b, table, l->axis), 1);
    indices = tn_where(b, broadcasts, tn_scalar_like(b, indices, 0), indices);
    tn_value *rows = gather_numbers(b, l, table, indices);
    tn_value *blocks = tn_div(b, tn_iota(b, l->length), l->block);
    int from_end = l->blocked_axis - tn_rank(b, table);
    return tn_gather(b, rows, blocks, l->blocked_axis < l->axis ? l->blocked_axis : from_end);
}

/* An index out of range gives zeros. */
static void gather_then_dequantize(tn_builder *b, const tn_node *node)
{
    lookup l = read_lookup(b, node);
    tn_value *table = tn_input(node, TABLE), *given = tn_cast(b, tn_input(node, INDICES), TN_INT64);
    tn_value *size = tn_size_of(b, table, l.axis);
    tn_value *indices = tn_binary(b, "Mod", given, size);

    tn_value *y = gather_numbers(b, &l, table, indices);
    if (tn_input(node, ZEROS))
        y = tn_sub(b, y, gather_parameters(b, &l, tn_input(node, ZEROS), indices));
    else if (table->tensor.dtype == TN_UINT8)
        y = tn_with_number(b, "Sub", y, 1 << (l.bits - 1));
    y = tn_mul(b, y, gather_parameters(b, &l, tn_input(node, SCALES), indices));

    tn_value *exists = tn_binary(b, "Less", given, size), *least = tn_unary(b, "Neg", size);
    exists = tn_binary(b, "And", exists, tn_binary(b, "GreaterOrEqual", given, least));
    exists = tn_append_axes(b, exists, tn_rank(b, table) - 1 - l.axis);
    tn_set_result(b, node, 0, tn_where(b, exists, y, tn_scalar_like(b, y, 0)));
}

static const tn_op ops[] = {
    MICROSOFT_RULE("GatherBlockQuantized", gather_then_dequantize,
                   FORMALS(ONE("data", INTEGERS | SMALL_FLOATS, 2),
                           ONE("indices", TN_TYPES_INDEX, 0), DATA("scales"),
                           MAYBE("zero_points", INTEGERS, 2)),
                   FORMALS(DATA("output")),
                   ATTRS(INT_OF("bits", 4, "2|4|8"), INT("block_size", 128), INT("gather_axis", 0),
                         INT("quantize_axis", 1))),
};

TN_OP_FAMILY(tn_microsoft_gather_ops, ops);
