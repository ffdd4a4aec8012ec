/* Packed weight layouts. Packages depend on these bytes, so the positions are spelled out. */
#include "kernel_test.h"
#include "kernels/layout.h"

/* Packs the numbers 1, 2, 3... of that shape, and gives the one at that place of the result. */
static int packed_at(uint32_t id, uint32_t groups, int rank, const int64_t *dims, size_t line,
                     size_t lane)
{
    static int16_t plain[1000], packed[4000];
    for (size_t i = 0; i < TN_COUNT(plain); i++)
        plain[i] = (int16_t)(i + 1);
    size_t size = 0;
    assert_true(tn_layout_size(id, groups, sizeof *plain, rank, dims, &size));
    assert_true(size <= sizeof packed && (line + 1) * TN_PANEL * sizeof *plain <= size);
    tn_layout_pack(id, groups, sizeof *plain, rank, dims, plain, 0, size, packed);
    return packed[line * TN_PANEL + lane];
}

static void positions_are_fixed(void **state)
{
    (void)state;
    /* [1][k = 2][n = 17] */
    const int64_t matrix[] = {2, 3, 18};
    assert_int_equal(packed_at(TN_LAYOUT_MATRIX, 1, 3, matrix, 6 + 3 + 2, 1), 1 + 54 + 2 * 18 + 17);
    assert_int_equal(packed_at(TN_LAYOUT_MATRIX, 1, 3, matrix, 6 + 3 + 2, 2), 0);
    /* [n = 18 + 17][k = 2], in the second group */
    const int64_t transposed[] = {36, 3};
    assert_int_equal(packed_at(TN_LAYOUT_TRANSPOSED, 2, 2, transposed, 6 + 3 + 2, 1),
                     1 + 35 * 3 + 2);
    /* [m = 2 + 1][c = 2][tap = 4], in the second group */
    const int64_t conv[] = {4, 3, 5};
    assert_int_equal(packed_at(TN_LAYOUT_CONV, 2, 3, conv, 15 + 4 * 3 + 2, 1),
                     1 + 3 * 15 + 2 * 5 + 4);
    /* [c = 2 + 1][m = 2][tap = 4], in the second group */
    assert_int_equal(packed_at(TN_LAYOUT_CONV_TRANSPOSE, 2, 3, conv, 10 + 4 * 2 + 1, 2),
                     1 + 3 * 15 + 2 * 5 + 4);
}

static void pieces_and_bands_unpack_exactly(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int i = 0; i < 200; i++) {
        uint32_t id = (uint32_t)random_size(&seed, TN_LAYOUT_MATRIX, TN_LAYOUT_CONV_TRANSPOSE);
        uint32_t groups = id == TN_LAYOUT_MATRIX ? 1 : (uint32_t)random_size(&seed, 1, 2);
        size_t element_size = (size_t)1 << random_size(&seed, 0, 3), plain_size = element_size,
               size = 0;
        int64_t dims[3];
        for (int axis = 0; axis < 3; axis++) {
            dims[axis] = (int64_t)(groups * random_size(&seed, 1, 18));
            plain_size *= (size_t)dims[axis];
        }
        assert_true(tn_layout_size(id, groups, element_size, 3, dims, &size));

        float *plain = random_floats(&seed, plain_size / 4 + 2),
              *packed = random_floats(&seed, size / 4);
        float *unpacked = random_floats(&seed, tn_ceil_div(plain_size, 4));
        const char *misaligned = (const char *)plain + 1;
        for (size_t offset = 0, piece; offset < size; offset += piece) {
            piece = random_size(&seed, 1, 9) * TN_LAYOUT_PIECE_UNIT;
            tn_layout_pack(id, groups, element_size, 3, dims, misaligned, offset,
                           TN_MIN(piece, size - offset), (char *)packed + offset);
        }
        tn_layout_unpack(id, groups, element_size, 3, dims, packed, unpacked);
        assert_memory_equal(unpacked, misaligned, plain_size);

        float *banded = random_floats(&seed, size / 4);
        size_t wanted = random_size(&seed, 1, plain_size);
        for (size_t offset = 0, band; offset < plain_size; offset += band) {
            band = tn_layout_band(id, groups, element_size, 3, dims, offset, wanted);
            void *alone = memcpy(malloc(band), misaligned + offset, band);
            tn_layout_pack_band(id, groups, element_size, 3, dims, alone, offset, band, banded);
            free(alone);
        }
        assert_memory_equal(banded, packed, size);
        free_floats(banded, size / 4);
        free_floats(plain, plain_size / 4 + 2);
        free_floats(packed, size / 4);
        free_floats(unpacked, tn_ceil_div(plain_size, 4));
    }
}

static void unsuitable_shapes_are_refused(void **state)
{
    (void)state;
    size_t size;
    const int64_t dims[] = {6, 4}, empty[] = {6, 0}, huge[] = {INT64_C(1) << 58, 1};
    assert_true(tn_layout_size(TN_LAYOUT_CONV, 3, 4, 2, dims, &size));
    assert_false(tn_layout_size(TN_LAYOUT_RAW, 1, 4, 2, dims, &size));
    assert_false(tn_layout_size(TN_LAYOUT_CONV_TRANSPOSE + 1, 1, 4, 2, dims, &size));
    assert_false(tn_layout_size(TN_LAYOUT_CONV, 0, 4, 2, dims, &size));
    assert_false(tn_layout_size(TN_LAYOUT_CONV, 4, 4, 2, dims, &size));
    assert_false(tn_layout_size(TN_LAYOUT_MATRIX, 2, 4, 2, dims, &size));
    assert_false(tn_layout_size(TN_LAYOUT_MATRIX, 1, 3, 2, dims, &size));
    assert_false(tn_layout_size(TN_LAYOUT_MATRIX, 1, 4, 1, dims, &size));
    assert_false(tn_layout_size(TN_LAYOUT_MATRIX, 1, 4, 2, empty, &size));
    assert_false(tn_layout_size(TN_LAYOUT_MATRIX, 1, 4, 2, huge, &size));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(positions_are_fixed),
        cmocka_unit_test(pieces_and_bands_unpack_exactly),
        cmocka_unit_test(unsuitable_shapes_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
