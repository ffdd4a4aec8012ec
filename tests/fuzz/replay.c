/* Gives a harness each file that is named, in a build without libFuzzer. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "harness.h"

int main(int argc, char **argv)
{
    if (argc < 2)
        fuzz_fail("there are inputs to replay", argv[0]);
    for (int i = 1; i < argc; i++) {
        tn_arena arena = {0};
        tn_file file;
        tn_error err;
        fprintf(stderr, "%s\n", argv[i]);
        if (tn_file_read(&arena, argv[i], SIZE_MAX, &file, &err) != TN_OK)
            fuzz_fail(argv[i], err.message);
        /* A sanitizer sees a read past the end of the heap's copy, but not of reserved pages. */
        uint8_t *copy = malloc(TN_MAX(file.size, 1));
        if (!copy)
            fuzz_fail(argv[i], "out of memory");
        LLVMFuzzerTestOneInput(memcpy(copy, file.bytes, file.size), file.size);
        free(copy);
        tn_arena_free(&arena);
    }
    return 0;
}
