/* Packages, with the seal recomputed as an attacker would, so that the parsers are reached. */
#include <string.h>

#include "harness.h"
#include "package/seal.h"

static void reseal(void *bytes, size_t size)
{
    tn_header header;
    memcpy(&header, bytes, sizeof header);
    header.file_size = size;
    tn_sealer sealer;
    tn_sealer_start(&sealer);
    tn_sealer_add(&sealer, (const char *)bytes + sizeof header, size - sizeof header);
    header.seal = tn_seal_of(tn_sealer_finish(&sealer, &header), &header);
    memcpy(bytes, &header, sizeof header);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    tn_arena arena = {0};
    void *copy = tn_arena_buffer(&arena, size);
    if (copy) {
        memcpy(copy, data, size);
        if (size >= sizeof(tn_header))
            reseal(copy, size);
        fuzz_model(copy, size);
    }
    tn_arena_free(&arena);
    return 0;
}
