/* The 8-bit product on four bytes at a time without VNNI, and the extras that its weights lose. */
#if defined(TN_VEC_PORTABLE) && !defined(TN_NO_UNROLLING)
#define TN_NO_UNROLLING /* no model takes this way in plain C, so that copy stays small */
#endif
#include "kernels/simd/vec_integer.h"

#define TERMS 4
#define SHIFT 0
#define TARGET
#define ACCUMULATES

typedef uint8_t term;
#define store_terms(p, codes) tn_codes_store(p, codes, 16)
#define add_products tn_vi_add_capped_quads

#include "kernels/simd/int8_product.h"

#define CAP 128
#define MOST_VECTORS (TN_INT8_MOST_TURNED_ROWS / TN_LANES)

TN_INLINE tn_vi signed_byte(tn_vi words, int index)
{
    return (tn_vi)((tn_vu)words << (24 - 8 * index)) >> 24;
}

TN_INLINE tn_vi passes_cap(tn_vi words, int pair)
{
    tn_vi sum = signed_byte(words, 2 * pair) + signed_byte(words, 2 * pair + 1);
    return (sum > CAP) | (sum < -CAP);
}

static size_t take(int8_t *panel, size_t lanes, size_t column, tn_int8_extra *out)
{
    size_t count = 0;
    for (size_t at = 0; at < lanes * TN_PANEL; at += TN_LANES, panel += sizeof(tn_vi)) {
        tn_vi words = tn_vi_load(panel), first = passes_cap(words, 0), last = passes_cap(words, 1);
        if (!tn_vi_any(first | last))
            continue;
        tn_vi taken = words & ((first & 0xff00) | (tn_vi)((tn_vu)last << 24));
        for (size_t i = 0; i < TN_LANES; i++) {
            if (out && taken[i])
                out[count] = (tn_int8_extra){
                    {(int16_t)signed_byte(taken, 1)[i], (int16_t)signed_byte(taken, 3)[i]},
                    (uint16_t)(at / TN_PANEL),
                    (uint16_t)(column + at % TN_PANEL + i)};
            count += taken[i] != 0;
        }
        if (out)
            tn_vi_store(panel, words ^ taken);
    }
    return count;
}

/* Spare lanes repeat the last row. */
static void turn(size_t rows, size_t lanes, const int32_t *a, size_t stride, int32_t *turned)
{
    size_t height = tn_round_up(rows, TN_LANES);
    for (size_t row = 0; row < rows; row += TN_LANES)
        for (size_t k = 0; k < lanes; k += TN_LANES) {
            tn_vf square[TN_LANES];
            TN_UNROLL
            for (size_t i = 0; i < TN_LANES; i++)
                square[i] = (tn_vf)tn_vi_load(a + TN_MIN(row + i, rows - 1) * stride + k);
            tn_vf_transpose(square);
            TN_UNROLL
            for (size_t i = 0; i < TN_LANES; i++)
                tn_vi_store(turned + (k + i) * height + row, (tn_vi)square[i] >> 8 & 0xff00ff);
        }
}

TN_INLINE void add_extras(size_t vectors, const int32_t *turned, const tn_int8_extra *extras,
                          size_t count, tn_vi *by_column)
{
    for (const tn_int8_extra *extra = extras; extra < extras + count; extra++) {
        const int32_t *terms = turned + extra->lane * vectors * TN_LANES;
        tn_vi *sums = by_column + extra->column * vectors;
        int32_t weights;
        memcpy(&weights, extra->weights, sizeof weights);
        TN_UNROLL
        for (size_t v = 0; v < vectors; v++)
            sums[v] =
                tn_vi_add_pairs(sums[v], tn_vi_load(terms + v * TN_LANES), (tn_vi){0} + weights);
    }
}

static void multiply_extras(size_t rows, size_t columns, const int32_t *turned,
                            const tn_int8_extra *extras, size_t count, int32_t *sums)
{
    size_t vectors = tn_ceil_div(rows, TN_LANES);
    tn_vi by_column[TN_INT8_COLUMNS * MOST_VECTORS];
    columns = tn_round_up(columns, TN_PANEL);
    memset(by_column, 0, columns * vectors * sizeof *by_column);
    /* Each count of vectors gets its own unrolled copy. */
    TN_UNROLL
    for (size_t n = 1; n <= MOST_VECTORS; n++)
        if (vectors == n)
            add_extras(n, turned, extras, count, by_column);

    for (size_t v = 0; v < vectors; v++, sums += (size_t)TN_LANES * TN_INT8_COLUMNS)
        for (size_t column = 0; column < columns; column += TN_LANES) {
            tn_vf square[TN_LANES];
            TN_UNROLL
            for (size_t i = 0; i < TN_LANES; i++)
                square[i] = (tn_vf)by_column[(column + i) * vectors + v];
            tn_vf_transpose(square);
            TN_UNROLL
            for (size_t i = 0; i < TN_LANES; i++)
                tn_vi_store(sums + i * TN_INT8_COLUMNS + column, (tn_vi)square[i]);
        }
}

static const tn_int8_extra_kernels extra_kernels = {take, turn, multiply_extras};

const tn_int8_product_kernels TN_ISA(tn_int8_capped_kernels_for) = {TERMS, SHIFT, gather, multiply,
                                                                    &extra_kernels};
