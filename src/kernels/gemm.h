/* The matrix product of activations and packed weights. Strides count floats.
 *
 * Each result is summed in order of depth, so its bits do not depend on the other rows and columns
 * of the call, nor on how the work is divided. Nothing outside the operands is read or written. */
#pragma once

#include "base/pool.h"
#include "kernels/activation.h"
#include "kernels/isa.h"
#include "kernels/layout.h"

/* A multiple of every set's tile: cut large products at multiples of these. */
#define TN_GEMM_ROW_UNIT 6
#define TN_GEMM_COLUMN_UNIT 64

/* `depth` consecutive terms of the sum: where they start in a row of `a`, and in a panel of `w`. */
typedef struct tn_gemm_segment {
    size_t a_offset, w_offset;
} tn_gemm_segment;

/* c[rows][columns] = epilogue(a[rows][depth] * w[depth][columns]). Leave unused fields zero. */
typedef struct tn_gemm {
    size_t rows, columns, depth;
    const float *a;
    size_t a_stride;
    const float *w;      /* whole panels, as in layout.h */
    size_t panel_stride; /* depth * TN_PANEL, unless this is a part of a deeper matrix */
    float *c;
    size_t c_stride;
    bool accumulate; /* adds what `c` holds, before the epilogue */
    tn_epilogue epilogue;

    /* For convolutions, which gather their rows: row i starts at a + row_offsets[i], and the sum
     * runs over several segments of it. */
    const size_t *row_offsets;
    const tn_gemm_segment *segments;
    size_t segment_count;
    /* They may also scatter them: row i is row row_targets[i] of `c` and of the residual. */
    const size_t *row_targets;
    /* What `c` skips after each TN_PANEL columns. With it, the activation may only be a clip, there
     * is no residual, and the product is not cut into parts. */
    size_t c_gap;
} tn_gemm;

typedef struct tn_gemm_kernels {
    size_t tile_panels; /* a narrower product leaves registers idle */
    /* A product of any size, on this thread. One of few rows takes several panels at a time. */
    void (*multiply)(const tn_gemm *gemm);
    /* Does all of the epilogue but its bias, to results that something else has written. */
    void (*finish)(const tn_gemm *gemm);
    /* Packs from[depth][columns] into tn_packed_count(depth, columns) floats. */
    void (*pack)(size_t depth, size_t columns, const float *from, size_t stride, float *packed);
    /* The same for from[columns][depth]. */
    void (*pack_transposed)(size_t depth, size_t columns, const float *from, size_t stride,
                            float *packed);
    /* to[columns][rows] = from[rows][columns]. It moves any 32-bit elements exactly. */
    void (*transpose)(size_t rows, size_t columns, const float *from, size_t from_stride, float *to,
                      size_t to_stride);
} tn_gemm_kernels;

TN_DECLARE_KERNELS(tn_gemm_kernels, tn_gemm_kernels_for)

/* A product by a whole packed matrix, with dense rows. It still needs `rows`, `a` and `c`. */
static inline tn_gemm tn_dense_gemm(const float *w, size_t depth, size_t columns)
{
    return (tn_gemm){.columns = columns,
                     .depth = depth,
                     .a_stride = depth,
                     .w = w,
                     .panel_stride = depth * TN_PANEL,
                     .c_stride = columns};
}

/* Those rows and columns of a product. `column` is a multiple of TN_PANEL. */
tn_gemm tn_gemm_part(const tn_gemm *gemm, size_t row, size_t rows, size_t column, size_t columns);

/* A product on this thread, which may be in a task. A long one gives up if the pool is stopped. */
void tn_gemm_serial(const tn_gemm_kernels *kernels, const tn_gemm *gemm, const tn_pool *pool);

/* A product on the pool's threads, if it is large enough to gain from them. */
void tn_gemm_parallel(const tn_gemm_kernels *kernels, const tn_gemm *gemm, tn_pool *pool);
