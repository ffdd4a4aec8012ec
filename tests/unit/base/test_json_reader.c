/* The JSON reader: exact numbers, encodings, and pieces that end anywhere. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/json_reader.h"
#include "base/text.h"

#define TEXT(literal) literal, sizeof(literal) - 1

static tn_status parse(tn_arena *arena, const char *text, size_t size, const tn_json_value **root,
                       tn_error *err)
{
    return tn_json_parse(&(tn_json_input){text, size, TN_INVALID_INPUT, NULL}, arena, root, err);
}

static void integers_are_exact(void **state)
{
    (void)state;
    int64_t value;
    uint64_t natural;
    assert_true(tn_json_to_int(TEXT("-9223372036854775808"), &value) && value == INT64_MIN);
    assert_true(tn_json_to_int(TEXT("9007199254740993.000"), &value) && value == 9007199254740993);
    assert_true(tn_json_to_int(TEXT("1.25e+2"), &value) && value == 125);
    assert_true(tn_json_to_int(TEXT("1200E-2"), &value) && value == 12);
    assert_true(tn_json_to_int(TEXT("0e99999999999999999999"), &value) && value == 0);
    assert_true(tn_json_to_uint(TEXT("18446744073709551615"), &natural) && natural == UINT64_MAX);
    assert_false(tn_json_to_int(TEXT("9223372036854775808"), &value));
    assert_false(tn_json_to_int(TEXT("1e-1"), &value));
    assert_false(tn_json_to_int(TEXT("NaN"), &value));
    assert_false(tn_json_to_uint(TEXT("18446744073709551616"), &natural));
    assert_false(tn_json_to_uint(TEXT("-1"), &natural));
}

static void floats_are_those_of_strtod(void **state)
{
    (void)state;
    uint32_t bits = 1;
    for (int i = 0; i < 200000; i++) {
        bits = bits * 1664525 + 1013904223;
        float single, got;
        memcpy(&single, &bits, sizeof single);
        char text[48];
        double value = i % 2 ? single : ((double)single + nextafterf(single, 0)) / 2;
        int length = snprintf(text, sizeof text, "%.*g", 17 - i % 5 * (i % 3), value);
        assert_true(tn_json_to_float(text, (size_t)length, &got));
        float want = (float)strtod(text, NULL);
        assert_true(isnan(want) ? isnan(got) : got == want && signbit(got) == signbit(want));
    }
}

static void utf16_becomes_utf8(void **state)
{
    (void)state;
    tn_arena arena = {0};
    const tn_json_value *root;
    assert_int_equal(parse(&arena, TEXT("\xFE\xFF\0\"\0\xE9\xD8\x3D\xDE\x00\0\""), &root, NULL),
                     TN_OK);
    assert_string_equal(root->text, "\xC3\xA9\xF0\x9F\x98\x80");
    assert_int_equal(parse(&arena, TEXT("\xFE\xFF\0\"\xD8\x3D\0\""), &root, NULL),
                     TN_INVALID_INPUT);
    tn_arena_free(&arena);
}

static void a_long_document_keeps_its_values_and_lines(void **state)
{
    (void)state;
    enum { ROWS = 100000 };
    tn_text text = {0};
    tn_text_add(&text, "[");
    for (int i = 0; i < ROWS; i++)
        tn_text_format(&text, "%d,\"NaN,\\\"I,\",%s,\n", i, i == ROWS - 1 ? "-Infinity" : "true");
    tn_text_add(&text, "0]");
    tn_arena arena = {0};
    const tn_json_value *root;
    assert_int_equal(parse(&arena, text.bytes, text.length, &root, NULL), TN_OK);
    int64_t number;
    const tn_json_value *item = root->first;
    for (int i = 0; i < ROWS; i++, item = item->next->next->next) {
        assert_true(tn_json_to_int(item->text, item->length, &number) && number == i);
        assert_string_equal(item->next->text, "NaN,\"I,");
        assert_string_equal(item->next->next->text, i == ROWS - 1 ? "-Infinity" : "");
    }

    tn_error err;
    text.bytes[text.length - 1] = '?';
    assert_int_equal(parse(&arena, text.bytes, text.length, &root, &err), TN_INVALID_INPUT);
    assert_non_null(strstr(err.message, "line 100001, column 2: not valid JSON"));
    tn_arena_free(&arena);
    tn_text_free(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integers_are_exact),
        cmocka_unit_test(floats_are_those_of_strtod),
        cmocka_unit_test(utf16_becomes_utf8),
        cmocka_unit_test(a_long_document_keeps_its_values_and_lines),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
