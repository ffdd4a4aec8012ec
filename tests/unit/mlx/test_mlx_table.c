/* docs/mlx.md ends with the table of primitives. TENON_WRITE_DOCS=1 brings it up to date. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/file.h"
#include "mlx/primitives.h"

#define MARKER "<!-- The rest is written by tests/unit/mlx/test_mlx_table.c. -->\n"

static int by_name(const void *a, const void *b)
{
    return strcmp(((const tn_mlx_primitive *)a)->name, ((const tn_mlx_primitive *)b)->name);
}

static void write_table(tn_arena *arena, tn_text *text)
{
    size_t count;
    const tn_mlx_primitive *table = tn_mlx_primitives(&count);
    tn_mlx_primitive *sorted = tn_arena_copy(arena, table, count * sizeof *table);
    assert_non_null(sorted);
    qsort(sorted, count, sizeof *sorted, by_name);
    tn_text_add(text, "\n| Primitive | In tenon | In mlx-onnx's table |\n|---|---|---|\n");
    for (const tn_mlx_primitive *p = sorted; p < sorted + count; p++)
        if (p->becomes)
            tn_text_format(text, "| `%s` | %s | %s |\n", p->name, p->becomes,
                           p->listed ? p->listed : "-");
}

static void the_page_shows_the_table(void **state)
{
    (void)state;
    tn_arena arena = {0};
    const char *path = "docs/mlx.md"; /* tests run in the project's root */
    tn_file file;
    assert_int_equal(tn_file_read(&arena, path, SIZE_MAX, &file, NULL), TN_OK);
    const char *page = tn_arena_string(&arena, file.bytes, file.size),
               *marker = strstr(page, MARKER);
    assert_non_null(marker);

    tn_text wanted = {0};
    tn_text_append(&wanted, page, (size_t)(marker - page) + strlen(MARKER));
    write_table(&arena, &wanted);
    if (getenv("TENON_WRITE_DOCS")) {
        tn_outfiles *files;
        assert_int_equal(tn_outfiles_begin(NULL, &files, NULL), TN_OK);
        tn_status added =
            tn_outfiles_add(files, path, &(tn_string){wanted.bytes, wanted.length}, 1, NULL);
        assert_int_equal(tn_outfiles_finish(files, added, NULL), TN_OK);
    } else {
        assert_string_equal(page, tn_text_string(&wanted));
    }
    tn_text_free(&wanted);
    tn_arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_page_shows_the_table)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
