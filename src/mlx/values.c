/* One value of a constant, from JSON to its element type. */
#include <math.h>
#include <string.h>

#include "graph/elements.h"
#include "mlx/document.h"

static tn_status refuse(const tn_json_event *event, const char *expected, tn_error *err)
{
    if (event->kind == TN_JSON_STRING || event->kind == TN_JSON_NUMBER)
        return tn_mlx_malformed(err, "the value '%.*s' is not %s", (int)TN_MIN(event->length, 40),
                                event->text, expected);
    return tn_mlx_malformed(err, "a value is %s, but must be %s", tn_json_kind_name(event->kind),
                            expected);
}

/* Only the values that JSON has no number for may be strings. */
static bool read_float(const tn_json_event *event, double *out)
{
    if (event->kind == TN_JSON_NUMBER)
        return tn_json_to_double(event->text, event->length, out);
    return event->kind == TN_JSON_STRING && event->length > 0 &&
           event->text[event->length - 1] > '9' &&
           tn_json_to_double(event->text, event->length, out) && !isfinite(*out);
}

static bool read_integer(tn_dtype dtype, const tn_json_event *event, int64_t *out)
{
    if (dtype == TN_BOOL && (event->kind == TN_JSON_TRUE || event->kind == TN_JSON_FALSE)) {
        *out = event->kind == TN_JSON_TRUE;
        return true;
    }
    if (event->kind != TN_JSON_NUMBER)
        return false;
    if (dtype == TN_UINT64)
        return tn_json_to_uint(event->text, event->length, (uint64_t *)out);
    return tn_json_to_int(event->text, event->length, out) &&
           (double)*out >= tn_dtype_lowest(dtype) && (double)*out <= tn_dtype_highest(dtype);
}

/* "1.5", "2i" or "1.5-2i". */
static bool read_complex(const char *text, size_t length, double *real, double *imaginary)
{
    *real = *imaginary = 0;
    if (length == 0 || (text[length - 1] != 'i' && text[length - 1] != 'j'))
        return tn_json_to_double(text, length, real);
    size_t sign = --length;
    while (sign > 0 &&
           !((text[sign] == '+' || text[sign] == '-') && (text[sign - 1] | 0x20) != 'e'))
        sign--;
    return (sign == 0 || tn_json_to_double(text, sign, real)) &&
           tn_json_to_double(text + sign, length - sign, imaginary);
}

tn_status tn_mlx_store_value(const tn_tensor *tensor, size_t index, const tn_json_event *event,
                             tn_error *err)
{
    double parts[2];
    int64_t whole;
    if (tensor->dtype == TN_COMPLEX64) {
        if (!read_complex(event->text, event->length, &parts[0], &parts[1]))
            return refuse(event, "a complex number", err);
        tn_store_doubles(TN_FLOAT32, tensor->data, 2 * index, 2, parts);
    } else if (tensor->dtype == TN_FLOAT32 && event->kind == TN_JSON_NUMBER) {
        if (!tn_json_to_float(event->text, event->length, (float *)tensor->data + index))
            return refuse(event, "a number", err);
    } else if (tn_dtype_is_float(tensor->dtype)) {
        if (!read_float(event, parts))
            return refuse(event, "a number", err);
        tn_set_double(tensor, index, parts[0]);
    } else {
        if (!read_integer(tensor->dtype, event, &whole))
            return refuse(event,
                          tensor->dtype == TN_BOOL ? "true or false"
                                                   : "a whole number that the dtype can hold",
                          err);
        tn_set_int(tensor, index, whole);
    }
    return TN_OK;
}
