/* The matrix product: tiles that live in registers, and blocks of them that suit the caches. */
#include "kernels/gemm.h"
#include "kernels/simd/vec_activation.h"

#define TILE_COLUMNS (TN_NV * TN_LANES)
/* A tile of one or two rows takes this many vectors, to have enough sums in flight. */
#define WIDE_NV 4
#define UNROLLED_DEPTH 4
#define LINE_FLOATS 16

/* The floats of `a` in a block, which stays in the second-level cache while the weights pass. */
#define BLOCK_FLOATS 49152
#define BLOCK_ROWS 192
/* Weights up to this size stay in the cache instead, and results are written row by row. */
#define SMALL_WEIGHTS 16384

/* One column of tiles. */
typedef struct strip {
    const tn_gemm *gemm;
    size_t column;
    tn_epilogue epilogue; /* from that column on */
    const float *w;
    const float *upcoming, *upcoming_end; /* weights to fetch meanwhile, for the next strip */
} strip;

typedef tn_vf tile_sums[TN_MR][WIDE_NV];

/* Where vector j of a strip lies, at depth 0. */
TN_INLINE size_t vector_offset(int j, size_t panel_stride)
{
    size_t column = (size_t)j * TN_LANES;
    return column / TN_PANEL * panel_stride + column % TN_PANEL;
}

TN_INLINE void add_term(int rows, int vectors, tile_sums sums, const float *const *a, size_t k,
                        const float *w, size_t panel_stride)
{
    tn_vf weights[WIDE_NV];
    TN_UNROLL
    for (int j = 0; j < vectors; j++)
        weights[j] = tn_vf_load(w + vector_offset(j, panel_stride));
    TN_UNROLL
    for (int i = 0; i < rows; i++) {
        tn_vf x = tn_vf_splat(a[i][k]);
        TN_UNROLL
        for (int j = 0; j < vectors; j++)
            sums[i][j] = tn_vf_fma(x, weights[j], sums[i][j]);
    }
}

TN_INLINE void add_products(int rows, int vectors, tile_sums sums, strip *s, size_t row)
{
    static const tn_gemm_segment whole = {0, 0};
    const tn_gemm *g = s->gemm;
    const float *a[TN_MR], *upcoming = s->upcoming;
    TN_UNROLL
    for (int i = 0; i < rows; i++)
        a[i] = g->a + (g->row_offsets ? g->row_offsets[row + i] : (row + i) * g->a_stride);

    const tn_gemm_segment *segment = g->segments ? g->segments : &whole;
    for (size_t left = g->segments ? g->segment_count : 1; left > 0; left--, segment++) {
        const float *w = s->w + segment->w_offset;
        size_t k = segment->a_offset, end = k + g->depth;
        for (size_t stop = end - g->depth % UNROLLED_DEPTH; k < stop; k += UNROLLED_DEPTH) {
            tn_prefetch_far(upcoming);
            upcoming += LINE_FLOATS;
            TN_UNROLL
            for (int u = 0; u < UNROLLED_DEPTH; u++, w += TN_PANEL)
                add_term(rows, vectors, sums, a, k + u, w, g->panel_stride);
        }
        for (; k < end; k++, w += TN_PANEL)
            add_term(rows, vectors, sums, a, k, w, g->panel_stride);
    }
    s->upcoming = upcoming < s->upcoming_end ? upcoming : s->w;
}

TN_INLINE size_t target_row(const tn_gemm *g, size_t row)
{
    return g->row_targets ? g->row_targets[row] : row;
}

/* `width` is the columns in each vector. */
TN_INLINE void add_rows(int rows, int vectors, tile_sums sums, const float *from,
                        const size_t *targets, size_t stride, size_t width)
{
    TN_UNROLL
    for (int i = 0; i < rows; i++)
        TN_UNROLL
    for (int j = 0; j < vectors; j++)
        sums[i][j] += tn_vf_load_upto(from + targets[i] * stride + j * TN_LANES, width);
}

/* Only a tile of one vector may pass the last column. */
TN_INLINE void multiply_tile(int rows, int vectors, strip *s, size_t row)
{
    const tn_gemm *g = s->gemm;
    const tn_epilogue *e = &s->epilogue;
    size_t width = vectors == 1 ? g->columns - s->column : TN_LANES, stride = g->c_stride;
    size_t targets[TN_MR];
    float *c = g->c + s->column;

    tile_sums sums;
    TN_UNROLL
    for (int j = 0; j < vectors; j++) {
        tn_vf bias = e->bias ? tn_vf_load_upto(e->bias + j * TN_LANES, width) : tn_vf_zero();
        TN_UNROLL
        for (int i = 0; i < rows; i++)
            sums[i][j] = bias;
    }
    TN_UNROLL
    for (int i = 0; i < rows; i++) {
        targets[i] = target_row(g, row + i);
        tn_prefetch(c + targets[i] * stride);
        if (e->residual)
            tn_prefetch(e->residual + targets[i] * e->residual_stride);
    }

    add_products(rows, vectors, sums, s, row);

    if (g->accumulate)
        add_rows(rows, vectors, sums, c, targets, stride, width);
    if (e->residual && !e->residual_last)
        add_rows(rows, vectors, sums, e->residual, targets, e->residual_stride, width);
    if (e->activation.kind == TN_ACTIVATION_CLIP) {
        tn_vf low = tn_vf_splat(e->activation.alpha), high = tn_vf_splat(e->activation.beta);
        TN_UNROLL
        for (int i = 0; i < rows; i++)
            TN_UNROLL
        for (int j = 0; j < vectors; j++)
            sums[i][j] = tn_vf_clamp(sums[i][j], low, high);
    }
    TN_UNROLL
    for (int i = 0; i < rows; i++)
        TN_UNROLL
    for (int j = 0; j < vectors; j++)
        tn_vf_store_upto(c + targets[i] * stride + j * TN_LANES, sums[i][j], width);
}

/* Multiplies `count` tiles, one below the other. */
typedef void (*tiles_fn)(strip *s, size_t row, size_t count);

#define TILES(rows, vectors)                                                                       \
    static void tiles_##rows##_by_##vectors(strip *s, size_t row, size_t count)                    \
    {                                                                                              \
        for (size_t end = row + count * (rows); (rows) <= TN_MR && row < end; row += (rows))       \
            multiply_tile((rows) <= TN_MR ? (rows) : 0, vectors, s, row);                          \
    }
#define TILES_OF_EACH_HEIGHT(vectors)                                                              \
    TILES(1, vectors)                                                                              \
    TILES(2, vectors)                                                                              \
    TILES(3, vectors)                                                                              \
    TILES(4, vectors)                                                                              \
    TILES(5, vectors)                                                                              \
    TILES(6, vectors)                                                                              \
    static const tiles_fn tiles_by_##vectors[] = {tiles_1_by_##vectors, tiles_2_by_##vectors,      \
                                                  tiles_3_by_##vectors, tiles_4_by_##vectors,      \
                                                  tiles_5_by_##vectors, tiles_6_by_##vectors};

TILES_OF_EACH_HEIGHT(1)
TILES_OF_EACH_HEIGHT(2)
#if TN_NV == 4
TILES_OF_EACH_HEIGHT(4)
#else
TILES(1, 4)
TILES(2, 4)
static const tiles_fn tiles_by_4[] = {tiles_1_by_4, tiles_2_by_4};
#endif

/* Rows shared evenly among tiles, since a tile of few rows waits on its own sums. */
typedef struct row_block {
    size_t first, count;
    size_t height, tall_tiles, short_tiles; /* tall ones have one row more than `height` */
} row_block;

static row_block divide_rows(size_t first, size_t count)
{
    size_t tiles = tn_ceil_div(count, TN_MR);
    return (row_block){first, count, count / tiles, count % tiles, tiles - count % tiles};
}

static void multiply_block(const tn_gemm *g, row_block block)
{
    size_t widest = block.count <= 2 ? WIDE_NV : TN_NV;
    for (size_t column = 0; column < g->columns;) {
        size_t vectors = (g->columns - column) / TN_LANES;
        vectors = vectors >= widest ? widest : vectors >= 2 ? 2 : 1;
        const tiles_fn *tiles = vectors == 4 ? tiles_by_4 : vectors == 2 ? tiles_by_2 : tiles_by_1;

        const float *w = g->w + column / TN_PANEL * g->panel_stride + column % TN_PANEL;
        size_t span = tn_ceil_div(vectors * TN_LANES, TN_PANEL) * g->panel_stride;
        strip s = {g, column, tn_epilogue_at(g->epilogue, 0, column), w, w + span, w + 2 * span};
        if (block.tall_tiles)
            tiles[block.height](&s, block.first, block.tall_tiles);
        tiles[block.height - 1](&s, block.first + block.tall_tiles * (block.height + 1),
                                block.short_tiles);
        column += vectors * TN_LANES;
    }
}

static void finish_block(const tn_gemm *g, size_t first, size_t count)
{
    size_t adjacent = g->row_targets ? 1 : count;
    for (size_t row = first; row < first + count; row += adjacent) {
        size_t target = target_row(g, row);
        tn_epilogue rest = tn_epilogue_at(g->epilogue, target, 0);
        tn_finish_epilogue(&rest, adjacent, g->columns, g->c + target * g->c_stride, g->c_stride);
    }
}

static void multiply(const tn_gemm *g)
{
    size_t depth = TN_MAX(g->depth * (g->segments ? g->segment_count : 1), 1);
    size_t most = depth * g->columns <= SMALL_WEIGHTS ? 0 : BLOCK_FLOATS / depth;
    most = TN_MAX(TN_MIN(most, BLOCK_ROWS) / TN_MR, 4) * TN_MR;
    for (size_t row = 0; row < g->rows;) {
        size_t left = g->rows - row;
        size_t count = left < most + most / 2 ? left : most;
        multiply_block(g, divide_rows(row, count));
        if (tn_epilogue_needs_finish(&g->epilogue))
            finish_block(g, row, count);
        row += count;
    }
}

static void pack(size_t depth, size_t columns, const float *from, size_t stride, float *packed)
{
    for (size_t column = 0; column < columns; column += TN_PANEL)
        for (size_t k = 0; k < depth; k++)
            TN_UNROLL
    for (size_t j = 0; j < TN_PANEL; j += TN_LANES, packed += TN_LANES) {
        size_t at = TN_MIN(column + j, columns);
        tn_vf_store(packed, tn_vf_load_upto(from + k * stride + at, columns - at));
    }
}

/* A square of at most TN_LANES. Lanes from `rows` up to `stored_rows` get zeros. */
TN_INLINE void transpose_square(size_t rows, size_t columns, const float *from, size_t from_stride,
                                float *to, size_t to_stride, size_t stored_rows)
{
    tn_vf square[TN_LANES];
    TN_UNROLL
    for (size_t i = 0; i < TN_LANES; i++)
        square[i] = i < rows ? tn_vf_load_upto(from + i * from_stride, columns) : tn_vf_zero();
    tn_vf_transpose(square);
    TN_UNROLL
    for (size_t j = 0; j < TN_LANES; j++)
        if (j < columns)
            tn_vf_store_upto(to + j * to_stride, square[j], stored_rows);
}

/* Transposes up to TN_PANEL rows, so that whole cache lines are written. */
static void transpose_band(size_t rows, size_t columns, const float *from, size_t from_stride,
                           float *to, size_t to_stride, size_t stored_rows)
{
    for (size_t j = 0; j < columns; j += TN_LANES)
        for (size_t i = 0; i < stored_rows; i += TN_LANES) {
            const float *in = from + TN_MIN(i, rows) * from_stride + j;
            float *out = to + j * to_stride + i;
            if (i + TN_LANES <= rows && j + TN_LANES <= columns)
                transpose_square(TN_LANES, TN_LANES, in, from_stride, out, to_stride, TN_LANES);
            else
                transpose_square(rows - TN_MIN(i, rows), columns - j, in, from_stride, out,
                                 to_stride, stored_rows - i);
        }
}

static void pack_transposed(size_t depth, size_t columns, const float *from, size_t stride,
                            float *packed)
{
    for (size_t column = 0; column < columns; column += TN_PANEL)
        transpose_band(TN_MIN(columns - column, TN_PANEL), depth, from + column * stride, stride,
                       packed + column * depth, TN_PANEL, TN_PANEL);
}

static void transpose(size_t rows, size_t columns, const float *from, size_t from_stride, float *to,
                      size_t to_stride)
{
    const size_t block = 256; /* columns, whose lines of `to` stay in the cache */
    for (size_t j = 0; j < columns; j += block)
        for (size_t i = 0; i < rows; i += TN_PANEL) {
            size_t count = TN_MIN(rows - i, TN_PANEL);
            transpose_band(count, TN_MIN(columns - j, block), from + i * from_stride + j,
                           from_stride, to + j * to_stride + i, to_stride, count);
        }
}

const tn_gemm_kernels TN_ISA(tn_gemm_kernels_for) = {multiply, pack, pack_transposed, transpose};
