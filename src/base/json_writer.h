/* Writes compact JSON into a tn_text: `tn_json json = {.text = &text};`. `key` is the member's name
 * inside an object, and NULL elsewhere. Output does not depend on the locale. */
#pragma once

#include "base/text.h"

typedef struct tn_json {
    tn_text *text;
    bool needs_comma;
} tn_json;

void tn_json_object(tn_json *json, const char *key);
void tn_json_end_object(tn_json *json);
void tn_json_array(tn_json *json, const char *key);
void tn_json_end_array(tn_json *json);

/* A NULL string is null. Invalid UTF-8 becomes U+FFFD, and `<` is escaped so that the text can sit
 * in a script element. */
void tn_json_string(tn_json *json, const char *key, const char *value);
void tn_json_bytes(tn_json *json, const char *key, const char *bytes, size_t length);
void tn_json_int(tn_json *json, const char *key, int64_t value);
void tn_json_uint(tn_json *json, const char *key, uint64_t value);
void tn_json_bool(tn_json *json, const char *key, bool value);
/* Enough digits to read back exactly; null if not finite. */
void tn_json_number(tn_json *json, const char *key, double value);
/* Text that is JSON already. */
void tn_json_raw(tn_json *json, const char *key, const char *value);
