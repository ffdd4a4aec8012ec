/* Element types, and sets of them. */
#pragma once

#include "tenon.h"

#define TN_DTYPE_COUNT 29

typedef uint32_t tn_types;
#define TN_TYPE(dtype) ((tn_types)1 << (dtype))
#define TN_TYPES_HALF (TN_TYPE(TN_FLOAT16) | TN_TYPE(TN_BFLOAT16))
#define TN_TYPES_FLOAT (TN_TYPES_HALF | TN_TYPE(TN_FLOAT32) | TN_TYPE(TN_FLOAT64))
/* Floats with no code for infinity or NaN. */
#define TN_TYPES_FINITE_FLOAT                                                                      \
    (TN_TYPE(TN_FLOAT4_E2M1) | TN_TYPE(TN_FLOAT6_E2M3) | TN_TYPE(TN_FLOAT6_E3M2))
#define TN_TYPES_TINY_FLOAT                                                                        \
    (TN_TYPE(TN_FLOAT8_E4M3FN) | TN_TYPE(TN_FLOAT8_E4M3FNUZ) | TN_TYPE(TN_FLOAT8_E5M2) |           \
     TN_TYPE(TN_FLOAT8_E5M2FNUZ) | TN_TYPE(TN_FLOAT8_E8M0) | TN_TYPES_FINITE_FLOAT)
#define TN_TYPES_SIGNED                                                                            \
    (TN_TYPE(TN_INT2) | TN_TYPE(TN_INT4) | TN_TYPE(TN_INT8) | TN_TYPE(TN_INT16) |                  \
     TN_TYPE(TN_INT32) | TN_TYPE(TN_INT64))
#define TN_TYPES_UNSIGNED                                                                          \
    (TN_TYPE(TN_UINT2) | TN_TYPE(TN_UINT4) | TN_TYPE(TN_UINT8) | TN_TYPE(TN_UINT16) |              \
     TN_TYPE(TN_UINT32) | TN_TYPE(TN_UINT64))
#define TN_TYPES_INTEGER (TN_TYPES_SIGNED | TN_TYPES_UNSIGNED)
#define TN_TYPES_INDEX (TN_TYPE(TN_INT32) | TN_TYPE(TN_INT64))
#define TN_TYPES_COMPLEX (TN_TYPE(TN_COMPLEX64) | TN_TYPE(TN_COMPLEX128))
#define TN_TYPES_ANY (TN_TYPE(TN_DTYPE_COUNT) - 2)

static inline bool tn_dtype_is_valid(int64_t number)
{
    return number > 0 && number < TN_DTYPE_COUNT;
}

static inline bool tn_dtype_in(tn_dtype dtype, tn_types types)
{
    return (TN_TYPE(dtype) & types) != 0;
}

/* Of any width, down to 4 bits. */
static inline bool tn_dtype_is_float(tn_dtype dtype)
{
    return tn_dtype_in(dtype, TN_TYPES_FLOAT | TN_TYPES_TINY_FLOAT);
}

/* The width in a file, which is below 8 for the packed types. */
int tn_dtype_bits(tn_dtype dtype);

/* The reverse of tn_dtype_name(); TN_UNDEFINED for any other text. */
tn_dtype tn_dtype_from_name(const char *name);

/* The lowest and highest finite values. They are rounded for 64-bit integers. */
double tn_dtype_lowest(tn_dtype dtype);
double tn_dtype_highest(tn_dtype dtype);
