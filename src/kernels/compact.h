/* Products with weights that stay smaller than float32 in memory. A product of one row is as fast
 * as its weights can be read, so that is what decoding a language model rests on. */
#pragma once

#include "kernels/gemm.h"

/* Panels come in pairs; the columns that fill the last are zeros. */
#define TN_COMPACT_COLUMNS (2 * TN_PANEL)

typedef enum tn_compact_format {
    /* A panel is [depth][TN_PANEL] of float16. The depth is even. */
    TN_COMPACT_FLOAT16,
    /* A panel is [depth / 2][TN_PANEL] words, with an even row's bfloat16 in the low half. */
    TN_COMPACT_BFLOAT16,
    /* For each block, a panel has TN_PANEL scales, as many zero points if `has_zeros`, and then
     * [plane][block_size / 8][TN_PANEL] words. A plane has four bits of each code, the highest
     * first. The low halves of a word's bytes are four rows, and the high halves the next four. */
    TN_COMPACT_BLOCKS
} tn_compact_format;

typedef struct tn_compact {
    tn_compact_format format;
    size_t depth, columns;
    const void *panels;
    size_t block_size; /* 16, or a multiple of 32 */
    size_t planes;
    bool has_zeros;
    float zero;         /* of all blocks, unless `has_zeros` */
    bool rounds_inputs; /* each block of a row to 8 bits, so that products are of integers */
} tn_compact;

/* The depth with the padding of the last block. */
static inline size_t tn_compact_depth(const tn_compact *w)
{
    return w->format == TN_COMPACT_BLOCKS ? tn_round_up(w->depth, w->block_size) : w->depth;
}

/* In 32-bit words. */
static inline size_t tn_compact_panel_size(const tn_compact *w)
{
    if (w->format != TN_COMPACT_BLOCKS)
        return w->depth / 2 * TN_PANEL;
    size_t lines = 1 + w->has_zeros + w->planes * w->block_size / 8;
    return tn_ceil_div(w->depth, w->block_size) * lines * TN_PANEL;
}

static inline size_t tn_compact_bytes(const tn_compact *w)
{
    size_t panels = tn_round_up(w->columns, TN_COMPACT_COLUMNS) / TN_PANEL;
    return panels * tn_compact_panel_size(w) * sizeof(uint32_t);
}

static inline const uint32_t *tn_compact_panel(const tn_compact *w, size_t column)
{
    return (const uint32_t *)w->panels + column / TN_PANEL * tn_compact_panel_size(w);
}

/* As many rounded inputs as can be summed in 16 bits; a block of 16 fills half of one. */
#define TN_RUN_LENGTH 32
#define TN_LEAST_PEAK (127 * 0x1p-126F) /* so that a block of zeros has a step */
typedef struct tn_rounded_run {
    float step, sum; /* the second of the levels */
    int8_t levels[TN_RUN_LENGTH];
} tn_rounded_run;

static inline size_t tn_runs_in_row(const tn_compact *w)
{
    return tn_compact_depth(w) / TN_MIN(w->block_size, TN_RUN_LENGTH);
}

/* `column` is where the result starts among the weights' columns. */
typedef struct tn_compact_kernels {
    /* y = bias + x * w, for TN_COMPACT_COLUMNS columns at a time. `bias` may be NULL. */
    void (*multiply_row)(const tn_compact *w, const float *x, size_t column, size_t count,
                         const float *bias, float *y);
    /* Into float panels of tn_compact_depth() rows. */
    void (*widen)(const tn_compact *w, size_t column, size_t count, float *packed);
    void (*round_row)(const tn_compact *w, const float *x, tn_rounded_run *runs);
} tn_compact_kernels;

TN_DECLARE_KERNELS(tn_compact_kernels, tn_compact_kernels_for)

typedef struct tn_block_kernels {
    /* Writes bias + rows * w where `result` says. */
    void (*multiply)(const tn_compact *w, const tn_rounded_run *rows, size_t column,
                     const tn_gemm *result);
} tn_block_kernels;

TN_DECLARE_KERNELS(tn_block_kernels, tn_block_kernels_for)
/* These need tn_has_quad_products(). */
TN_DECLARE_KERNELS(tn_block_kernels, tn_quad_block_kernels_for)

typedef struct tn_compact_product {
    tn_compact weights;
    const tn_gemm_kernels *floats;
    const tn_compact_kernels *compact;
    const tn_block_kernels *blocks;
} tn_compact_product;

tn_compact_product tn_compact_product_of(tn_isa isa, tn_compact weights);
size_t tn_compact_workspace(const tn_compact_product *p, size_t rows, const tn_pool *pool);
/* `gemm` has dense rows, and gives all but the weights. */
void tn_multiply_compact(const tn_compact_product *p, const tn_gemm *gemm, void *workspace,
                         tn_pool *pool);

/* ---- Packing ---- */

/* Rows of integers, in blocks that each have a scale and a zero point, as for MatMulNBits. No
 * pointer need be aligned. */
typedef struct tn_block_source {
    size_t depth, columns, block_size;
    int bits;             /* 2, 4 or 8 */
    const uint8_t *codes; /* [column][block][block_size * bits / 8] */
    const void *scales;   /* floats, [column][block] */
    /* At most one of these. With neither, the zero point is the middle code. */
    const uint8_t *zero_codes; /* packed like `codes`, each column starting a byte */
    const void *zeros;         /* floats, [column][block] */
} tn_block_source;

/* Without its panels. */
tn_compact tn_compact_blocks(const tn_block_source *source);
void tn_pack_blocks(const tn_block_source *source, uint32_t *panels);

/* Writes the floats in that 16-bit format, and gives whether that has changed none of them. */
bool tn_narrow_floats(tn_compact_format format, const void *floats, size_t count, uint16_t *out);
/* Makes the panels of `w` out of 16-bit ones as in layout.h, in place. */
void tn_pair_rows(const tn_compact *w, void *panels);
