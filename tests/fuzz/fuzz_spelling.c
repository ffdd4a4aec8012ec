/* The spellings of the operator table. */
#include "harness.h"
#include "passes/spelling.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    tn_arena arena = {0};
    tn_error err = {0};
    tn_spelling spelling;
    const char *text = tn_arena_string(&arena, (const char *)data, size);
    if (text)
        fuzz_succeeded(tn_parse_spelling(&arena, text, &spelling, &err), &err);
    tn_arena_free(&arena);
    return 0;
}
