/* Elements of any numeric type, widened and narrowed. */
#include "graph/elements.h"

#include <math.h>
#include <string.h>

#define BLOCK 256

#define LOAD(type, expression)                                                                     \
    for (size_t i = 0; i < count; i++) {                                                           \
        type x = ((const type *)data)[first + i];                                                  \
        out[i] = (expression);                                                                     \
    }                                                                                              \
    break

#define STORE(type, expression)                                                                    \
    for (size_t i = 0; i < count; i++)                                                             \
        ((type *)data)[first + i] = (type)(expression);                                            \
    break

static int64_t truncate(double x)
{
    return isnan(x) ? 0 : x >= 0x1p63 ? INT64_MAX : x <= -0x1p63 ? INT64_MIN : (int64_t)x;
}

static int64_t sign_extend(int64_t x, int bits)
{
    int64_t sign = 1 << (bits - 1);
    return ((x & (2 * sign - 1)) ^ sign) - sign;
}

/* clang-format off */
void tn_load_doubles(tn_dtype dtype, const void *data, size_t first, size_t count, double *out)
{
    switch (dtype) {
    case TN_FLOAT32: LOAD(float, x);
    case TN_FLOAT64: LOAD(double, x);
    case TN_FLOAT16: case TN_BFLOAT16: LOAD(uint16_t, tn_narrow_float_value(dtype, x));
    case TN_BOOL: LOAD(uint8_t, x != 0);
    case TN_UINT2: case TN_UINT4: case TN_UINT8: LOAD(uint8_t, x);
    case TN_INT2: case TN_INT4: case TN_INT8: LOAD(int8_t, x);
    case TN_UINT16: LOAD(uint16_t, x);
    case TN_INT16: LOAD(int16_t, x);
    case TN_UINT32: LOAD(uint32_t, x);
    case TN_INT32: LOAD(int32_t, x);
    case TN_UINT64: LOAD(uint64_t, (double)x);
    case TN_INT64: LOAD(int64_t, (double)x);
    default: LOAD(uint8_t, tn_dtype_is_float(dtype) ? tn_narrow_float_value(dtype, x) : NAN);
    }
}

void tn_load_ints(tn_dtype dtype, const void *data, size_t first, size_t count, int64_t *out)
{
    switch (dtype) {
    case TN_BOOL: LOAD(uint8_t, x != 0);
    case TN_UINT2: case TN_UINT4: case TN_UINT8: LOAD(uint8_t, x);
    case TN_INT2: case TN_INT4: case TN_INT8: LOAD(int8_t, (int64_t)x);
    case TN_UINT16: LOAD(uint16_t, x);
    case TN_INT16: LOAD(int16_t, x);
    case TN_UINT32: LOAD(uint32_t, x);
    case TN_INT32: LOAD(int32_t, x);
    case TN_UINT64: case TN_INT64: LOAD(int64_t, x);
    default:
        for (size_t i = 0; i < count; i++) {
            double x;
            tn_load_doubles(dtype, data, first + i, 1, &x);
            out[i] = truncate(x);
        }
    }
}

void tn_store_doubles(tn_dtype dtype, void *data, size_t first, size_t count, const double *in)
{
    if (tn_dtype_in(dtype, TN_TYPES_TINY_FLOAT)) {
        for (size_t i = 0; i < count; i++)
            ((uint8_t *)data)[first + i] = (uint8_t)tn_narrow_float_bits(dtype, in[i], true);
        return;
    }
    switch (dtype) {
    case TN_FLOAT32: STORE(float, in[i]);
    case TN_FLOAT64: STORE(double, in[i]);
    case TN_FLOAT16: case TN_BFLOAT16: STORE(uint16_t, tn_narrow_float_bits(dtype, in[i], false));
    case TN_BOOL: STORE(uint8_t, in[i] != 0);
    case TN_UINT2: STORE(uint8_t, truncate(in[i]) & 3);
    case TN_UINT4: STORE(uint8_t, truncate(in[i]) & 15);
    case TN_INT2: STORE(int8_t, sign_extend(truncate(in[i]), 2));
    case TN_INT4: STORE(int8_t, sign_extend(truncate(in[i]), 4));
    case TN_UINT8: case TN_INT8: STORE(uint8_t, truncate(in[i]));
    case TN_UINT16: case TN_INT16: STORE(uint16_t, truncate(in[i]));
    case TN_UINT32: case TN_INT32: STORE(uint32_t, truncate(in[i]));
    case TN_INT64: STORE(int64_t, truncate(in[i]));
    case TN_UINT64:
        STORE(uint64_t, in[i] >= 0x1p64 ? UINT64_MAX
                        : in[i] >= 0x1p63 ? (uint64_t)in[i] : (uint64_t)truncate(in[i]));
    default: break;
    }
}

void tn_store_ints(tn_dtype dtype, void *data, size_t first, size_t count, const int64_t *in)
{
    switch (dtype) {
    case TN_BOOL: STORE(uint8_t, in[i] != 0);
    case TN_UINT2: STORE(uint8_t, in[i] & 3);
    case TN_UINT4: STORE(uint8_t, in[i] & 15);
    case TN_INT2: STORE(int8_t, sign_extend(in[i], 2));
    case TN_INT4: STORE(int8_t, sign_extend(in[i], 4));
    case TN_UINT8: case TN_INT8: STORE(uint8_t, in[i]);
    case TN_UINT16: case TN_INT16: STORE(uint16_t, in[i]);
    case TN_UINT32: case TN_INT32: STORE(uint32_t, in[i]);
    case TN_UINT64: case TN_INT64: STORE(int64_t, in[i]);
    case TN_FLOAT32: STORE(float, in[i]);
    default:
        for (size_t i = 0; i < count; i++)
            tn_store_doubles(dtype, data, first + i, 1, &(double){(double)in[i]});
    }
}
/* clang-format on */

double tn_get_double(const tn_tensor *tensor, size_t index)
{
    double value;
    tn_load_doubles(tensor->dtype, tensor->data, index, 1, &value);
    return value;
}

int64_t tn_get_int(const tn_tensor *tensor, size_t index)
{
    int64_t value;
    tn_load_ints(tensor->dtype, tensor->data, index, 1, &value);
    return value;
}

void tn_set_double(const tn_tensor *tensor, size_t index, double value)
{
    tn_store_doubles(tensor->dtype, tensor->data, index, 1, &value);
}

void tn_set_int(const tn_tensor *tensor, size_t index, int64_t value)
{
    tn_store_ints(tensor->dtype, tensor->data, index, 1, &value);
}

void tn_convert_elements(tn_dtype from, const void *in, tn_dtype to, void *out, size_t count)
{
    if (from == to) {
        if (count > 0)
            memmove(out, in, count * tn_dtype_size(from));
        return;
    }
    bool as_doubles = tn_dtype_is_float(from) || (from == TN_UINT64 && tn_dtype_is_float(to));
    for (size_t first = 0; first < count; first += BLOCK) {
        size_t length = TN_MIN(count - first, BLOCK);
        if (as_doubles) {
            double wide[BLOCK];
            tn_load_doubles(from, in, first, length, wide);
            tn_store_doubles(to, out, first, length, wide);
        } else {
            int64_t wide[BLOCK];
            tn_load_ints(from, in, first, length, wide);
            tn_store_ints(to, out, first, length, wide);
        }
    }
}
