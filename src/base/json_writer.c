/* Writes compact JSON. */
#include "base/json_writer.h"

#include <math.h>
#include <string.h>

#include "base/number.h"

static void quote(tn_text *text, const char *bytes, size_t left)
{
    tn_text_add(text, "\"");
    while (left > 0) {
        size_t length = tn_utf8_length(bytes, left);
        unsigned char first = (unsigned char)*bytes;
        if (length == 0)
            tn_text_add(text, "\\ufffd");
        else if (first == '"' || first == '\\')
            tn_text_format(text, "\\%c", first);
        else if (first < 0x20 || first == 0x7f || first == '<')
            tn_text_format(text, "\\u%04x", first);
        else if (length == 2 && !tn_printable_length(bytes, left))
            tn_text_format(text, "\\u%04x", (unsigned char)bytes[1]);
        else
            tn_text_append(text, bytes, length);
        bytes += TN_MAX(length, 1);
        left -= TN_MAX(length, 1);
    }
    tn_text_add(text, "\"");
}

static void begin_value(tn_json *json, const char *key)
{
    if (json->needs_comma)
        tn_text_add(json->text, ",");
    if (key) {
        quote(json->text, key, strlen(key));
        tn_text_add(json->text, ":");
    }
    json->needs_comma = true;
}

void tn_json_raw(tn_json *json, const char *key, const char *value)
{
    begin_value(json, key);
    tn_text_add(json->text, value);
}

void tn_json_object(tn_json *json, const char *key)
{
    tn_json_raw(json, key, "{");
    json->needs_comma = false;
}

void tn_json_end_object(tn_json *json)
{
    tn_text_add(json->text, "}");
    json->needs_comma = true;
}

void tn_json_array(tn_json *json, const char *key)
{
    tn_json_raw(json, key, "[");
    json->needs_comma = false;
}

void tn_json_end_array(tn_json *json)
{
    tn_text_add(json->text, "]");
    json->needs_comma = true;
}

void tn_json_bytes(tn_json *json, const char *key, const char *bytes, size_t length)
{
    begin_value(json, key);
    quote(json->text, bytes, length);
}

void tn_json_string(tn_json *json, const char *key, const char *value)
{
    if (value)
        tn_json_bytes(json, key, value, strlen(value));
    else
        tn_json_raw(json, key, "null");
}

void tn_json_int(tn_json *json, const char *key, int64_t value)
{
    begin_value(json, key);
    tn_text_format(json->text, "%" PRId64, value);
}

void tn_json_uint(tn_json *json, const char *key, uint64_t value)
{
    begin_value(json, key);
    tn_text_format(json->text, "%" PRIu64, value);
}

void tn_json_bool(tn_json *json, const char *key, bool value)
{
    tn_json_raw(json, key, value ? "true" : "false");
}

void tn_json_number(tn_json *json, const char *key, double value)
{
    char text[TN_NUMBER_TEXT];
    tn_json_raw(json, key, isfinite(value) ? tn_format_double(text, value, false) : "null");
}
