/* Floats of 16 bits or fewer, all from one description of their formats. */
#include <math.h>
#include <string.h>

#include "graph/elements.h"

#define NONE (-1)

typedef struct format {
    int mantissa_bits, bias;
    int sign;          /* the sign's bit */
    int largest;       /* code of the largest finite value */
    int infinity, nan; /* codes, or NONE. A NaN of `sign` takes the place of negative zero. */
} format;

static const format formats[TN_DTYPE_COUNT] = {
    [TN_FLOAT16] = {10, 15, 0x8000, 0x7bff, 0x7c00, 0x7e00},
    [TN_BFLOAT16] = {7, 127, 0x8000, 0x7f7f, 0x7f80, 0x7fc0},
    [TN_FLOAT8_E4M3FN] = {3, 7, 0x80, 0x7e, NONE, 0x7f},
    [TN_FLOAT8_E4M3FNUZ] = {3, 8, 0x80, 0x7f, NONE, 0x80},
    [TN_FLOAT8_E5M2] = {2, 15, 0x80, 0x7b, 0x7c, 0x7e},
    [TN_FLOAT8_E5M2FNUZ] = {2, 16, 0x80, 0x7f, NONE, 0x80},
    [TN_FLOAT6_E2M3] = {3, 1, 0x20, 0x1f, NONE, NONE},
    [TN_FLOAT6_E3M2] = {2, 3, 0x20, 0x1f, NONE, NONE},
    [TN_FLOAT4_E2M1] = {1, 1, 0x8, 0x7, NONE, NONE},
};

static double power_of_two(int exponent)
{
    uint64_t bits = (uint64_t)(exponent + 1023) << 52;
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static uint16_t exponent_only_bits(double value, bool saturate)
{
    if (isnan(value))
        return 0xff;
    int exponent = 0;
    double fraction = frexp(fabs(value), &exponent);
    int code = isinf(value) ? 255 : value == 0 ? -1 : exponent + 126 + (fraction >= 0.75);
    if (code < 0 || code > 254)
        return !saturate ? 0xff : code < 0 ? 0 : 0xfe;
    return (uint16_t)code;
}

/* The code of the nearest magnitude, as if the exponent had no upper bound. */
static int64_t round_magnitude(const format *f, double magnitude)
{
    uint64_t bits;
    memcpy(&bits, &magnitude, sizeof bits);
    int exponent = TN_MAX((int)(bits >> 52) - 1023, 1 - f->bias);
    if (exponent > 200)
        return INT32_MAX;
    /* Adding 2^52 rounds to a whole number, ties to even. */
    double steps = (magnitude * power_of_two(f->mantissa_bits - exponent) + 0x1p52) - 0x1p52;
    return ((int64_t)(exponent + f->bias - 1) << f->mantissa_bits) + (int64_t)steps;
}

uint16_t tn_narrow_float_bits(tn_dtype dtype, double value, bool saturate)
{
    if (dtype == TN_FLOAT8_E8M0)
        return exponent_only_bits(value, saturate);
    const format *f = &formats[dtype];
    int sign = signbit(value) ? f->sign : 0;
    if (isnan(value))
        return (uint16_t)(f->nan == NONE ? f->sign : f->nan | sign);

    int64_t code = round_magnitude(f, fabs(value));
    if (code > f->largest)
        code = saturate || f->nan == NONE ? f->largest : f->infinity != NONE ? f->infinity : f->nan;
    if (code == 0 && f->nan == f->sign)
        return 0;
    return (uint16_t)(code | sign);
}

double tn_narrow_float_value(tn_dtype dtype, uint16_t bits)
{
    if (dtype == TN_FLOAT8_E8M0)
        return bits >= 0xff ? NAN : power_of_two(bits - 127);
    const format *f = &formats[dtype];
    int code = bits & (f->sign - 1), one = 1 << f->mantissa_bits;
    int field = code >> f->mantissa_bits;
    double magnitude;
    if (code > f->largest || bits == f->nan)
        magnitude = code == f->infinity ? INFINITY : NAN;
    else
        magnitude = ((code & (one - 1)) + (field ? one : 0)) *
                    power_of_two(TN_MAX(field, 1) - f->bias - f->mantissa_bits);
    return bits & f->sign ? -magnitude : magnitude;
}
