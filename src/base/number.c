/* Numbers as text, whatever the application's locale. */
#include "base/number.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/c_locale.h"

bool tn_parse_int(const char *text, size_t length, int64_t *out)
{
    bool negative = length > 0 && text[0] == '-';
    size_t at = negative || (length > 0 && text[0] == '+') ? 1 : 0;
    if (at == length)
        return false;
    int64_t value = 0; /* negated, because INT64_MIN has no positive twin */
    for (; at < length; at++)
        if (text[at] < '0' || text[at] > '9' || __builtin_mul_overflow(value, 10, &value) ||
            __builtin_sub_overflow(value, text[at] - '0', &value))
            return false;
    if (!negative && value == INT64_MIN)
        return false;
    *out = negative ? value : -value;
    return true;
}

/* Numbers of up to 15 digits with a small exponent need one exact operation. */
static bool parse_short(const char *text, size_t length, double *out)
{
    static const double tens[] = {1,   1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                  1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
    size_t first = text[0] == '-' ? 1 : 0, point = 0;
    if (length == first || length - first > 15)
        return false;
    int64_t digits = 0;
    for (size_t at = first; at < length; at++) {
        if (text[at] == '.' && !point && at > first)
            point = at + 1;
        else if (text[at] >= '0' && text[at] <= '9')
            digits = 10 * digits + (text[at] - '0');
        else
            return false;
    }
    double value = (double)digits / tens[point ? length - point : 0];
    *out = first ? -value : value;
    return true;
}

bool tn_parse_double(const char *text, size_t length, double *out)
{
    char copy[1200]; /* enough for any double written out in full */
    if (length == 0 || length >= sizeof copy || isspace((unsigned char)text[0]))
        return false;
    if (parse_short(text, length, out))
        return true;
    memcpy(copy, text, length);
    copy[length] = '\0';
    char *end;
    *out = strtod(copy, &end);
    return end == copy + length;
}

char *tn_format_double(char text[TN_NUMBER_TEXT], double value, bool single)
{
    if (!isfinite(value)) {
        snprintf(text, TN_NUMBER_TEXT, "%s", isnan(value) ? "nan" : value > 0 ? "inf" : "-inf");
        return text;
    }
    for (int digits = single ? 6 : 15; digits <= 17; digits++) {
        snprintf(text, TN_NUMBER_TEXT, "%.*g", digits, value);
        double back = strtod(text, NULL);
        if (single ? (float)back == (float)value : back == value)
            break;
    }
    return text;
}
