/* Labels as text. What is accepted must give every sample a class, or -1 for none. */
#include <string.h>

#include "data/label_lines.h"
#include "harness.h"

static void parse(const uint8_t *data, size_t size, const char *const *files)
{
    cli_arena arena = {0};
    char *text = memcpy(cli_alloc(&arena, size + 1, 1), data, size);
    int64_t labels[] = {-2, -2, -2};
    bool is_by_name;
    tn_error err = {0};
    if (cli_parse_labels(&arena, text, files, 3, labels, &is_by_name, &err) == TN_OK &&
        (labels[0] < -1 || labels[1] < -1 || labels[2] < -1))
        fuzz_fail("every sample gets a label", "one has none");
    cli_arena_free(&arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    parse(data, size, NULL);
    parse(data, size, (const char *const[]){"a/0.png", "b/0.png", "1.npy"});
    return 0;
}
