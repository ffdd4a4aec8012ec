/* One tile of an integer product, for a file that defines TERMS, TARGET, the type `weight`,
 * load_weights() and add_products(). */
#pragma once

#include "kernels/int8.h"

#define PANEL (TN_LANES == 16 ? 32 : 16)
#define VECTORS (PANEL / TN_LANES)

TARGET TN_INLINE void multiply_panel(int rows, size_t lanes, const int32_t *a, size_t stride,
                                     const weight *w, int32_t *sums)
{
    tn_vi acc[TN_INT8_ROWS][VECTORS] = {0};
    for (size_t k = 0; k < lanes; k++, w += (ptrdiff_t)PANEL * TERMS) {
        tn_vi weights[VECTORS];
        TN_UNROLL
        for (int j = 0; j < VECTORS; j++)
            weights[j] = load_weights(w + (ptrdiff_t)j * TN_LANES * TERMS);
        TN_UNROLL
        for (int i = 0; i < rows; i++) {
            int32_t lane;
            memcpy(&lane, a + i * stride + k, sizeof lane);
            TN_UNROLL
            for (int j = 0; j < VECTORS; j++)
                acc[i][j] = add_products(acc[i][j], (tn_vi){0} + lane, weights[j]);
        }
    }
    TN_UNROLL
    for (int i = 0; i < rows; i++) {
        TN_UNROLL
        for (int j = 0; j < VECTORS; j++)
            tn_vi_store(&sums[i * TN_INT8_COLUMNS + j * TN_LANES], acc[i][j]);
    }
}

TARGET static void multiply(size_t rows, size_t columns, size_t lanes, const int32_t *a,
                            size_t stride, const void *weights, int32_t *sums)
{
    const weight *w = weights;
    for (size_t column = 0; column < columns; column += PANEL, w += lanes * PANEL * TERMS) {
        /* Each count of rows gets its own unrolled copy. */
        TN_UNROLL
        for (int count = TN_INT8_ROWS; count > 0; count--)
            if (rows == (size_t)count)
                multiply_panel(count, lanes, a, stride, w, sums + column);
    }
}
