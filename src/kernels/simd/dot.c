/* Dot products of one row with many. A band of rows goes at once, to have enough sums in flight;
 * a short last band repeats its last row. */
#include "kernels/dot.h"

#include "kernels/simd/vec.h"

#define BAND 4

static void dot(const float *x, size_t depth, const float *w, size_t w_stride, size_t count,
                float *y)
{
    for (size_t j = 0; j < count; j += BAND) {
        const float *rows[BAND];
        tn_vf sums[BAND] = {0};
        TN_UNROLL
        for (size_t i = 0; i < BAND; i++)
            rows[i] = w + TN_MIN(j + i, count - 1) * w_stride;
        for (size_t k = 0; k < depth; k += TN_LANES) {
            tn_vf terms = tn_vf_load_upto(x + k, depth - k);
            TN_UNROLL
            for (size_t i = 0; i < BAND; i++) {
                tn_prefetch_far(rows[i] + BAND * w_stride + k);
                sums[i] = tn_vf_fma(terms, tn_vf_load_upto(rows[i] + k, depth - k), sums[i]);
            }
        }
        TN_UNROLL
        for (size_t i = 0; i < BAND; i++)
            y[TN_MIN(j + i, count - 1)] = tn_vf_sum(sums[i]);
    }
}

const tn_dot_kernels TN_ISA(tn_dot_kernels_for) = {dot};
