/* The values of JSON numbers. */
#include <math.h>

#include "base/json_reader.h"
#include "base/number.h"

/* strtod() knows NaN and Infinity too. */
bool tn_json_to_double(const char *text, size_t length, double *out)
{
    return tn_parse_double(text, length, out);
}

/* The power of ten that starts with the "e" at `text`, held within a range that no whole number
 * leaves. */
static int64_t read_exponent(const char *text, const char *end)
{
    bool negative = end - text > 1 && text[1] == '-';
    int64_t exponent = 0;
    for (; text < end; text++)
        if (*text >= '0' && *text <= '9')
            exponent = TN_MIN(exponent * 10 + (*text - '0'), INT64_C(1) << 48);
    return negative ? -exponent : exponent;
}

/* Within a few units in a double's last place; NaN for what is not a plain, short number. */
static double estimate(const char *text, size_t length)
{
    static const double tens[] = {1,    1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                  1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                  1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    const char *end = text + length, *point = NULL;
    bool negative = length && *text == '-';
    uint64_t digits = 0;
    const char *at = text + negative;
    for (; at < end && digits < UINT64_MAX / 10 - 1; at++)
        if (*at >= '0' && *at <= '9')
            digits = 10 * digits + (uint64_t)(*at - '0');
        else if (*at == '.' && !point)
            point = at + 1;
        else
            break;
    size_t decimals = point ? (size_t)(at - point) : 0;
    if (at < end || digits == 0 || decimals >= TN_COUNT(tens))
        return NAN;
    return (negative ? -1 : 1) * (double)digits / tens[decimals];
}

/* Weights are float32 values printed with 17 digits, for which strtod() is slow. An estimate will
 * do unless it is next to the middle between two floats. */
bool tn_json_to_float(const char *text, size_t length, float *out)
{
    double value = estimate(text, length);
    if ((float)(value * (1 - 1e-14)) != (float)(value * (1 + 1e-14)) &&
        !tn_json_to_double(text, length, &value))
        return false;
    *out = (float)value;
    return true;
}

/* Works on the digits, because a double would round above 2^53. */
static bool read_magnitude(const char *text, size_t length, uint64_t *out)
{
    const char *end = text + length, *digits_end = text;
    int64_t whole_digits = -1;
    for (; digits_end < end && *digits_end != 'e' && *digits_end != 'E'; digits_end++)
        if (*digits_end == '.')
            whole_digits = digits_end - text;
    if (whole_digits < 0)
        whole_digits = digits_end - text;
    whole_digits += read_exponent(digits_end, end);

    *out = 0;
    for (const char *at = text; at < digits_end || (whole_digits > 0 && *out);) {
        char c = (char)(at < digits_end ? *at++ : '0');
        if (c == '.')
            continue;
        if (c < '0' || c > '9' || (whole_digits <= 0 && c != '0'))
            return false;
        if (whole_digits-- > 0 &&
            (__builtin_mul_overflow(*out, 10, out) || __builtin_add_overflow(*out, c - '0', out)))
            return false;
    }
    return digits_end > text;
}

bool tn_json_to_uint(const char *text, size_t length, uint64_t *out)
{
    bool negative = length && text[0] == '-';
    return read_magnitude(text + negative, length - negative, out) && !(negative && *out);
}

bool tn_json_to_int(const char *text, size_t length, int64_t *out)
{
    bool negative = length && text[0] == '-';
    uint64_t magnitude;
    if (!read_magnitude(text + negative, length - negative, &magnitude) ||
        magnitude > (uint64_t)INT64_MAX + negative)
        return false;
    *out = (int64_t)(negative ? 0 - magnitude : magnitude);
    return true;
}
