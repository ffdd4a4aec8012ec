/* NumPy's .npy files. What is read must be written, and read again as the same array. */
#include <string.h>

#include "data/npy.h"
#include "harness.h"

static void write_and_read(cli_arena *arena, const tn_array *array)
{
    cli_bytes parts[2];
    tn_error err = {0};
    if (cli_npy_encode(arena, array, parts, &err) != TN_OK)
        return;
    char *file = cli_alloc(arena, parts[0].size + parts[1].size, 1);
    memcpy(file, parts[0].data, parts[0].size);
    if (parts[1].size > 0)
        memcpy(file + parts[0].size, parts[1].data, parts[1].size);
    tn_array again;
    if (cli_npy_decode(arena, (cli_bytes){file, parts[0].size + parts[1].size}, &again, &err) !=
        TN_OK)
        fuzz_fail("tenon reads what it writes", err.message);
    size_t size = tn_array_count(array) * tn_dtype_size(array->dtype);
    bool has_same_bytes = again.dtype == array->dtype && array->dtype != TN_STRING;
    if (again.dtype != cli_npy_dtype(array->dtype) || again.rank != array->rank ||
        (has_same_bytes && size > 0 && memcmp(again.data, array->data, size) != 0))
        fuzz_fail("an array survives being written", tn_dtype_name(array->dtype));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    cli_arena arena = {0};
    tn_array array;
    tn_error err = {0};
    if (cli_npy_decode(&arena, (cli_bytes){data, size}, &array, &err) == TN_OK)
        write_and_read(&arena, &array);
    cli_arena_free(&arena);
    return 0;
}
