/* The matrix product: tiles that live in registers, and blocks of them that suit the caches. */
#include "kernels/gemm.h"
#include "kernels/simd/vec_activation.h"

/* A tile of one or two rows is widened to this many sums, to have enough in flight. */
#define WIDE_NV 8
#define UNROLLED_DEPTH 4
#define LINE_FLOATS 16

/* The floats of `a` in a block, which stays in the second-level cache while the weights pass. */
#define BLOCK_FLOATS 49152
#define BLOCK_ROWS 192
/* Weights up to this size stay in the cache instead, and results are written row by row. */
#define SMALL_WEIGHTS 16384
#define SMALL_BLOCK_FLOATS 4096
/* The terms in each stage of a deep product. */
#define STAGE_DEPTH 1024

/* Some rows, shared evenly among tiles, since a tile of few rows waits on its own sums. */
typedef struct row_block {
    size_t count, height, tall_tiles, short_tiles; /* tall ones have one row more than `height` */
    struct block_row {
        const float *a, *residual;
        float *c;
    } rows[BLOCK_ROWS * 3 / 2];
} row_block;

/* One column of tiles. */
typedef struct strip {
    const tn_gemm *gemm;
    const tn_gemm_segment *segments, *segments_end;
    bool adds_residual, clips_below, clips_above;
    size_t column;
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
    TN_UNROLL
    for (int i = 0; i < rows; i++) {
        TN_UNROLL
        for (int j = 0; j < vectors; j++)
            tn_vf_add_product(&sums[i][j], tn_vf_splat(a[i][k]),
                              tn_vf_load(w + vector_offset(j, panel_stride)));
    }
}

TN_INLINE void add_products(int rows, int vectors, tile_sums sums, strip *s,
                            const struct block_row *row)
{
    const float *a[TN_MR], *upcoming = s->upcoming;
    size_t depth = s->gemm->depth, panel_stride = s->gemm->panel_stride;
    TN_UNROLL
    for (int i = 0; i < rows; i++)
        a[i] = row[i].a;
    for (const tn_gemm_segment *segment = s->segments; segment < s->segments_end; segment++) {
        const float *w = s->w + segment->w_offset;
        size_t k = segment->a_offset, end = k + depth;
        for (; k + UNROLLED_DEPTH <= end; k += UNROLLED_DEPTH) {
            tn_prefetch_far(upcoming);
            upcoming += LINE_FLOATS;
            TN_UNROLL
            for (int u = 0; u < UNROLLED_DEPTH; u++, w += TN_PANEL)
                add_term(rows, vectors, sums, a, k + u, w, panel_stride);
        }
        for (; k < end; k++, w += TN_PANEL)
            add_term(rows, vectors, sums, a, k, w, panel_stride);
    }
    s->upcoming = upcoming < s->upcoming_end ? upcoming : s->w;
}

/* Runs the statement for each sum of the tile, which is for row[i] and the columns from `at` on. */
#define FOR_EACH_SUM(statement)                                                                    \
    TN_UNROLL                                                                                      \
    for (int i = 0; i < rows; i++) {                                                               \
        TN_UNROLL                                                                                  \
        for (int j = 0; j < vectors; j++) {                                                        \
            __attribute__((unused)) size_t at = column + (size_t)j * TN_LANES;                     \
            statement;                                                                             \
        }                                                                                          \
    }

/* Only a tile of one vector may pass the last column. */
TN_INLINE void multiply_tile(int rows, int vectors, strip *s, const struct block_row *row)
{
    const tn_epilogue *e = &s->gemm->epilogue;
    size_t column = s->column, width = vectors == 1 ? s->gemm->columns - column : TN_LANES;
    tile_sums sums;
    FOR_EACH_SUM(sums[i][j] = e->bias ? tn_vf_load_upto(e->bias + at, width) : tn_vf_zero())
    if (s->gemm->accumulate)
        FOR_EACH_SUM(sums[i][j] += tn_vf_load_upto(row[i].c + at, width))
    TN_UNROLL
    for (int i = 0; i < rows; i++) {
        tn_prefetch(row[i].c + column);
        if (s->adds_residual)
            tn_prefetch(row[i].residual + column);
    }

    add_products(rows, vectors, sums, s, row);

    if (s->adds_residual)
        FOR_EACH_SUM(sums[i][j] += tn_vf_load_upto(row[i].residual + at, width))
    if (s->clips_below)
        FOR_EACH_SUM(sums[i][j] = tn_vf_max(tn_vf_splat(e->activation.alpha), sums[i][j]))
    if (s->clips_above)
        FOR_EACH_SUM(sums[i][j] = tn_vf_min(tn_vf_splat(e->activation.beta), sums[i][j]))
    FOR_EACH_SUM(tn_vf_store_upto(row[i].c + at, sums[i][j], width))
}

/* Multiplies `count` tiles, one below the other. */
typedef void (*tiles_fn)(strip *s, const struct block_row *row, size_t count);

#define TILES(rows, vectors)                                                                       \
    static void tiles_##rows##_by_##vectors(strip *s, const struct block_row *row, size_t count)   \
    {                                                                                              \
        for (; (rows) <= TN_MR && count > 0; count--, row += (rows))                               \
            multiply_tile(TN_MIN(rows, TN_MR), vectors, s, row);                                   \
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
TILES(1, 8)
static const tiles_fn tiles_by_8[] = {tiles_1_by_8};

/* For 1, 2, 4 and 8 vectors, and then for each height. */
static const tiles_fn *const tiles_by_width[] = {tiles_by_1, tiles_by_2, tiles_by_4, tiles_by_8};

static size_t target_row(const tn_gemm *g, size_t row)
{
    return g->row_targets ? g->row_targets[row] : row;
}

static void list_rows(const tn_gemm *gemm, size_t first, size_t count, row_block *block)
{
    const tn_gemm g = *gemm;
    size_t tiles = tn_ceil_div(count, TN_MR);
    block->count = count;
    block->height = count / tiles;
    block->tall_tiles = count % tiles;
    block->short_tiles = tiles - block->tall_tiles;
    struct block_row *rows = block->rows;
    if (g.row_offsets)
        for (size_t i = 0; i < count; i++)
            rows[i].a = g.a + g.row_offsets[first + i];
    else
        for (size_t i = 0; i < count; i++)
            rows[i].a = g.a + (first + i) * g.a_stride;
    for (size_t i = 0; i < count; i++)
        rows[i].c = g.c + target_row(&g, first + i) * g.c_stride;
    for (size_t i = 0; g.epilogue.residual && i < count; i++)
        rows[i].residual =
            g.epilogue.residual + target_row(&g, first + i) * g.epilogue.residual_stride;
}

static void multiply_block(strip *s, const row_block *block)
{
    const tn_gemm *g = s->gemm;
    size_t widest = block->count <= 2 ? WIDE_NV / block->count : TN_NV;
    for (s->column = 0; s->column < g->columns;) {
        size_t left = TN_MIN((g->columns - s->column) / TN_LANES, widest);
        int doublings = (left >= 2) + (left >= 4) + (left >= 8);
        const tiles_fn *tiles = tiles_by_width[doublings];
        size_t vectors = (size_t)1 << doublings;

        size_t span = tn_ceil_div(vectors * TN_LANES, TN_PANEL) * g->panel_stride;
        s->w = g->w + s->column / TN_PANEL * g->panel_stride + s->column % TN_PANEL;
        s->upcoming = s->w + span;
        s->upcoming_end = s->upcoming + span;
        if (block->tall_tiles)
            tiles[block->height](s, block->rows, block->tall_tiles);
        tiles[block->height - 1](s, block->rows + block->tall_tiles * (block->height + 1),
                                 block->short_tiles);
        s->column += vectors * TN_LANES;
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

static void multiply_shallow(const tn_gemm *g)
{
    static const tn_gemm_segment whole = {0, 0};
    const tn_epilogue *e = &g->epilogue;
    bool clips = e->activation.kind == TN_ACTIVATION_CLIP;
    size_t segments = g->segments ? g->segment_count : 1, depth = TN_MAX(g->depth * segments, 1);
    strip s = {.gemm = g,
               .segments = g->segments ? g->segments : &whole,
               .adds_residual = e->residual && !e->residual_last,
               .clips_below = clips,
               .clips_above = clips && e->activation.beta < INFINITY};
    s.segments_end = s.segments + segments;

    size_t most = BLOCK_FLOATS / depth;
    if (depth * g->columns <= SMALL_WEIGHTS)
        most = SMALL_BLOCK_FLOATS / (depth + g->columns);
    most = TN_MAX(TN_MIN(most, BLOCK_ROWS) / TN_MR, 4) * TN_MR;
    row_block block;
    for (size_t row = 0; row < g->rows; row += block.count) {
        size_t left = g->rows - row;
        list_rows(g, row, left < most + most / 2 ? left : most, &block);
        multiply_block(&s, &block);
        if (tn_epilogue_needs_finish(e))
            finish_block(g, row, block.count);
    }
}

/* A deep product goes in stages, so that a block keeps enough rows. Each resumes the last's sums.
 */
static void multiply(const tn_gemm *g)
{
    size_t segments = g->segments ? g->segment_count : 1;
    if (g->depth * segments <= 2 * STAGE_DEPTH || g->rows <= 4 * TN_MR) {
        multiply_shallow(g);
        return;
    }
    size_t joined = TN_MAX(STAGE_DEPTH / g->depth, 1);
    size_t step = tn_round_up(g->depth / tn_ceil_div(g->depth, STAGE_DEPTH) + 1, LINE_FLOATS);
    for (size_t first = 0; first < segments; first += joined)
        for (size_t k = 0; k < g->depth; k += step) {
            tn_gemm stage = *g;
            stage.a += k;
            stage.w += k * TN_PANEL;
            stage.depth = TN_MIN(g->depth - k, step);
            stage.segments = g->segments ? g->segments + first : NULL;
            stage.segment_count = TN_MIN(segments - first, joined);
            if (first + joined < segments || k + step < g->depth)
                stage.epilogue = (tn_epilogue){.bias = g->epilogue.bias};
            if (first > 0 || k > 0) {
                stage.accumulate = true;
                stage.epilogue.bias = NULL;
            }
            multiply_shallow(&stage);
        }
}

static void pack(size_t depth, size_t columns, const float *from, size_t stride, float *packed)
{
    for (size_t column = 0; column < columns; column += TN_PANEL)
        for (size_t k = 0; k < depth; k++) {
            TN_UNROLL
            for (size_t j = 0; j < TN_PANEL; j += TN_LANES, packed += TN_LANES) {
                size_t at = TN_MIN(column + j, columns);
                tn_vf_store(packed, tn_vf_load_upto(from + k * stride + at, columns - at));
            }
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
