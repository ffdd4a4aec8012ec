/* The packed layouts of weights. Packages store these ids, so none may ever change its meaning.
 *
 * A packed weight is a list of matrices with `depth` rows and `columns` columns. Each is cut into
 * panels of TN_PANEL columns and stored as [panel][depth][TN_PANEL], the last panel filled with
 * zero bytes. Elements may have 1, 2, 4 or 8 bytes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TN_PANEL 16

enum {
    /* Row-major, as in ONNX. The functions below take only the other ids. */
    TN_LAYOUT_RAW = 0,
    /* [..., K, N], as for MatMul: one matrix for each leading index. `groups` is 1. */
    TN_LAYOUT_MATRIX = 1,
    /* [..., N, K], as for a transposed Gemm, LSTM and GRU. For each leading index, N is divided
     * into `groups` matrices. */
    TN_LAYOUT_TRANSPOSED = 2,
    /* [M, C, kernel...], as for Conv. M is divided into `groups` matrices, whose depth runs over
     * the taps and, within each, over C. Depthwise weights are stored as one group. */
    TN_LAYOUT_CONV = 3,
    /* [C, M, kernel...], as for ConvTranspose. C is divided into `groups` matrices of M columns,
     * whose depth runs over the taps and, within each, over that part of C. */
    TN_LAYOUT_CONV_TRANSPOSE = 4
};

static inline size_t tn_ceil_div(size_t count, size_t unit)
{
    return (count + unit - 1) / unit;
}

static inline size_t tn_round_up(size_t count, size_t unit)
{
    return tn_ceil_div(count, unit) * unit;
}

typedef struct tn_span {
    size_t first, end;
} tn_span;

/* Part `index` of `count` things divided into `parts` nearly equal ones. */
static inline tn_span tn_share(size_t count, size_t parts, size_t index)
{
    return (tn_span){count * index / parts, count * (index + 1) / parts};
}

/* The elements of one packed matrix. */
static inline size_t tn_packed_count(size_t depth, size_t columns)
{
    return depth * tn_round_up(columns, TN_PANEL);
}

/* The packed bytes of a weight of that logical shape. False if the id is unknown, the shape is
 * empty or does not suit it, or the size overflows. The other functions need it to hold. */
bool tn_layout_size(uint32_t id, uint32_t groups, size_t element_size, int rank,
                    const int64_t *dims, size_t *size);

/* Pieces start at multiples of this many bytes. */
#define TN_LAYOUT_PIECE_UNIT 128

/* Writes `size` bytes of the packed form, from `offset` on, to `piece`. The piece ends at a
 * multiple of TN_LAYOUT_PIECE_UNIT or at the end. No pointer need be aligned. */
void tn_layout_pack(uint32_t id, uint32_t groups, size_t element_size, int rank,
                    const int64_t *dims, const void *plain, size_t offset, size_t size,
                    void *piece);

/* For packing a weight that is never whole in memory. A band is a run of the plain bytes: the first
 * gives the size of the one at `offset`, which is about `wanted`, and the second packs it into its
 * places in the whole packed form. */
size_t tn_layout_band(uint32_t id, uint32_t groups, size_t element_size, int rank,
                      const int64_t *dims, size_t offset, size_t wanted);
void tn_layout_pack_band(uint32_t id, uint32_t groups, size_t element_size, int rank,
                         const int64_t *dims, const void *band, size_t offset, size_t size,
                         void *packed);

void tn_layout_unpack(uint32_t id, uint32_t groups, size_t element_size, int rank,
                      const int64_t *dims, const void *packed, void *plain);
