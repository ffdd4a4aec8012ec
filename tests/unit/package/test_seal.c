/* The seal's two ways of reading a body. */
#include "../kernels/kernel_test.h"
#include "package/body.h"
#include "package/seal.h"

#define CHUNK ((size_t)256 << 10)

static uint8_t *random_bytes(uint64_t *seed, size_t size)
{
    uint8_t *bytes = malloc(size);
    assert_non_null(bytes);
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)random_bits(seed);
    return bytes;
}

static void check_body(const uint8_t *bytes, size_t size)
{
    const tn_header header = {.version = 1};
    tn_sealer sealer;
    tn_sealer_start(&sealer);
    tn_sealer_add(&sealer, bytes + sizeof header, size);
    tn_digest want = tn_sealer_finish(&sealer, &header), got;

    tn_file file = {.bytes = bytes, .size = sizeof header + size};
    FOR_EACH_ISA (isa) {
        setenv("TENON_ISA", tn_isa_name(isa), 1);
        tn_arena arena = {0};
        tn_file body;
        assert_int_equal(tn_read_body(&arena, &file, &header, true, &body, &got, NULL), TN_OK);
        tn_arena_free(&arena);
        assert_memory_equal(&got, &want, sizeof want);
    }
}

static void a_whole_file_has_the_digest_that_was_written(void **state)
{
    (void)state;
    uint64_t seed = 2;
    const size_t chunks[] = {0, 1, 3, 4, 7, 8, 9, 16, 17, 33};
    uint8_t *bytes = random_bytes(&seed, sizeof(tn_header) + 34 * CHUNK);
    for (size_t i = 0; i < TN_COUNT(chunks); i++) {
        check_body(bytes, chunks[i] * CHUNK);
        check_body(bytes, chunks[i] * CHUNK + (i % 2 ? 1 : CHUNK - 1));
    }
    free(bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_whole_file_has_the_digest_that_was_written),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
