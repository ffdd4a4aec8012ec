/* Element types. */
#include "graph/dtype.h"

#include <float.h>
#include <string.h>

typedef struct dtype_facts {
    const char *name;
    int bits;
    double lowest, highest;
} dtype_facts;

static const dtype_facts facts[TN_DTYPE_COUNT] = {
    [TN_UNDEFINED] = {"undefined", 0, 0, 0},
    [TN_FLOAT32] = {"float32", 32, -FLT_MAX, FLT_MAX},
    [TN_UINT8] = {"uint8", 8, 0, UINT8_MAX},
    [TN_INT8] = {"int8", 8, INT8_MIN, INT8_MAX},
    [TN_UINT16] = {"uint16", 16, 0, UINT16_MAX},
    [TN_INT16] = {"int16", 16, INT16_MIN, INT16_MAX},
    [TN_INT32] = {"int32", 32, INT32_MIN, INT32_MAX},
    [TN_INT64] = {"int64", 64, -0x1p63, 0x1p63},
    [TN_STRING] = {"string", 8 * sizeof(tn_string), 0, 0},
    [TN_BOOL] = {"bool", 8, 0, 1},
    [TN_FLOAT16] = {"float16", 16, -65504, 65504},
    [TN_FLOAT64] = {"float64", 64, -DBL_MAX, DBL_MAX},
    [TN_UINT32] = {"uint32", 32, 0, UINT32_MAX},
    [TN_UINT64] = {"uint64", 64, 0, 0x1p64},
    [TN_COMPLEX64] = {"complex64", 64, 0, 0},
    [TN_COMPLEX128] = {"complex128", 128, 0, 0},
    [TN_BFLOAT16] = {"bfloat16", 16, -0x1.fep127, 0x1.fep127},
    [TN_FLOAT8_E4M3FN] = {"float8_e4m3fn", 8, -448, 448},
    [TN_FLOAT8_E4M3FNUZ] = {"float8_e4m3fnuz", 8, -240, 240},
    [TN_FLOAT8_E5M2] = {"float8_e5m2", 8, -57344, 57344},
    [TN_FLOAT8_E5M2FNUZ] = {"float8_e5m2fnuz", 8, -57344, 57344},
    [TN_UINT4] = {"uint4", 4, 0, 15},
    [TN_INT4] = {"int4", 4, -8, 7},
    [TN_FLOAT4_E2M1] = {"float4_e2m1", 4, -6, 6},
    [TN_FLOAT8_E8M0] = {"float8_e8m0", 8, 0x1p-127, 0x1p127},
    [TN_UINT2] = {"uint2", 2, 0, 3},
    [TN_INT2] = {"int2", 2, -2, 1},
    [TN_FLOAT6_E2M3] = {"float6_e2m3", 6, -7.5, 7.5},
    [TN_FLOAT6_E3M2] = {"float6_e3m2", 6, -28, 28},
};

static const dtype_facts *facts_of(tn_dtype dtype)
{
    return &facts[tn_dtype_is_valid(dtype) ? dtype : TN_UNDEFINED];
}

const char *tn_dtype_name(tn_dtype dtype)
{
    return facts_of(dtype)->name;
}

int tn_dtype_bits(tn_dtype dtype)
{
    return facts_of(dtype)->bits;
}

size_t tn_dtype_size(tn_dtype dtype)
{
    return (size_t)(facts_of(dtype)->bits + 7) / 8;
}

double tn_dtype_lowest(tn_dtype dtype)
{
    return facts_of(dtype)->lowest;
}

double tn_dtype_highest(tn_dtype dtype)
{
    return facts_of(dtype)->highest;
}

tn_dtype tn_dtype_from_name(const char *name)
{
    for (int dtype = 1; dtype < TN_DTYPE_COUNT; dtype++)
        if (!strcmp(facts[dtype].name, name))
            return (tn_dtype)dtype;
    return TN_UNDEFINED;
}
