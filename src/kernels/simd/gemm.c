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
/* The terms in each stage of a deep product. Two strips of weights must fit beside the block. */
#define STAGE_DEPTH (TN_LANES == 16 ? 512 : 1024)

/* AVX-512 takes weights faster than Intel's first-level cache asks for them. So a strip that is too
 * deep to stay there is fetched some terms ahead. */
#define STREAMS_WEIGHTS(rows, vectors) (TN_LANES == 16 && (rows) > 3 && (vectors) > 2)
#define MOST_RESIDENT_DEPTH 128
#define FETCHED_AHEAD (8 * TN_PANEL)
/* With fewer tiles than this, a line in each turn would leave much of a strip unfetched. */
#define TILES_TO_COVER 14

/* The next strip's weights, which are fetched meanwhile: a line in each turn of the unrolled loop,
 * panel after panel. Fetching a line twice is costly, so it stands still once it is done. */
typedef struct lookahead {
    const float *line, *panel_end;
    size_t pace, panel_floats, panels_left;
    size_t
        twin; /* the offset of a second line to fetch, where too few tiles would cover them all */
} lookahead;

/* One column of tiles. The operands and the epilogue start at its first column. */
typedef struct strip {
    tn_gemm gemm;
    const tn_gemm_segment *segments_end;
    size_t whole_depth; /* what the unrolled loop takes of each segment */
    bool streams, adds_residual, clips_below, clips_above;
    size_t row; /* of the next tile */
    lookahead upcoming;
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

TN_INLINE void prefetch_term(int vectors, const float *w, size_t panel_stride)
{
    TN_UNROLL
    for (int j = 0; j < vectors; j += TN_PANEL / TN_LANES)
        tn_prefetch(w + vector_offset(j, panel_stride));
}

/* Notes that a tile has fetched up to `line`, and turns to the next panel if that ends one. */
TN_INLINE void advance(lookahead *l, const float *line, size_t panel_stride)
{
    l->line = line;
    if (line < l->panel_end || l->pace == 0)
        return;
    if (--l->panels_left == 0) {
        l->line = (const float *)l;
        l->pace = l->twin = 0;
        return;
    }
    l->panel_end += panel_stride;
    l->line = l->panel_end - l->panel_floats;
}

/* Finds a tile's rows in a matrix: rows `first` and on, or those that `list` names there. */
TN_INLINE void find_rows(int rows, const float *matrix, size_t stride, const size_t *list,
                         size_t first, const float **found)
{
    if (list) {
        TN_UNROLL
        for (int i = 0; i < rows; i++)
            found[i] = matrix + list[first + (size_t)i] * stride;
        return;
    }
    TN_UNROLL
    for (int i = 0; i < rows; i++)
        found[i] = i == 0 ? matrix + first * stride : tn_opaque(found[i - 1] + stride);
}

TN_INLINE void add_products(int rows, int vectors, bool streams, tile_sums sums, strip *s)
{
    const tn_gemm *g = &s->gemm;
    const float *a[TN_MR], *upcoming = s->upcoming.line;
    if (g->row_offsets)
        find_rows(rows, g->a, 1, g->row_offsets, s->row, a);
    else
        find_rows(rows, g->a, g->a_stride, NULL, s->row, a);
    size_t panel_stride = g->panel_stride, pace = s->upcoming.pace, twin = s->upcoming.twin;
    const tn_gemm_segment *segment = g->segments;
    do {
        const float *w = g->w + segment->w_offset;
        size_t k = segment->a_offset, end = k + s->whole_depth;
        for (; k != end; k += UNROLLED_DEPTH) {
            tn_prefetch_far(upcoming);
            if (streams)
                tn_prefetch_far(upcoming + twin);
            upcoming += pace;
            TN_UNROLL
            for (int u = 0; u < UNROLLED_DEPTH; u++, w += TN_PANEL) {
                if (streams)
                    prefetch_term(vectors, w + FETCHED_AHEAD, panel_stride);
                add_term(rows, vectors, sums, a, k + u, w, panel_stride);
            }
        }
        for (size_t left = g->depth % UNROLLED_DEPTH; left > 0; left--, k++, w += TN_PANEL)
            add_term(rows, vectors, sums, a, k, w, panel_stride);
    } while (++segment < s->segments_end);
    advance(&s->upcoming, upcoming, panel_stride);
}

/* Runs the statement for each sum of the tile, which is for row i and up to `width` columns from
 * `at` on. Those lie at `c_at` in a row of `c`. */
#define FOR_EACH_SUM(statement)                                                                    \
    TN_UNROLL                                                                                      \
    for (int i = 0; i < rows; i++) {                                                               \
        TN_UNROLL                                                                                  \
        for (int j = 0; j < vectors; j++) {                                                        \
            __attribute__((unused)) size_t at = (size_t)j * TN_LANES;                              \
            __attribute__((unused)) size_t c_at = at + at / TN_PANEL * c_gap;                      \
            __attribute__((unused)) size_t width = j + 1 == vectors ? last_width : TN_LANES;       \
            statement;                                                                             \
        }                                                                                          \
    }

/* Whether a tile's last vector may pass the last column. Only AVX-512 masks it at no cost. */
#define MAY_BE_RAGGED(vectors) ((vectors) == 1 || TN_LANES == 16)

/* A shallow tile spends much of its time outside the sum, so rows are found anew after it: keeping
 * them would fill the stack. */
TN_INLINE void multiply_tile(int rows, int vectors, strip *s)
{
    const tn_gemm *g = &s->gemm;
    const tn_epilogue *e = &g->epilogue;
    size_t last_width = MAY_BE_RAGGED(vectors) ? g->columns - (vectors - 1) * TN_LANES : TN_LANES;
    size_t c_gap = g->c_gap;
    const float *c[TN_MR], *residual[TN_MR];
    tile_sums sums;
    FOR_EACH_SUM(sums[i][j] = e->bias ? tn_vf_load_upto(e->bias + at, width) : tn_vf_zero())
    if (s->adds_residual) {
        find_rows(rows, e->residual, e->residual_stride, g->row_targets, s->row, residual);
        FOR_EACH_SUM(if (at % LINE_FLOATS == 0) tn_prefetch(residual[i] + at))
    }
    if (g->c_stride > TN_PANEL || g->accumulate) { /* narrower results need no fetching */
        find_rows(rows, g->c, g->c_stride, g->row_targets, s->row, c);
        FOR_EACH_SUM(if (at % LINE_FLOATS == 0) tn_prefetch(c[i] + c_at))
        if (g->accumulate)
            FOR_EACH_SUM(sums[i][j] += tn_vf_load_upto(c[i] + c_at, width))
    }

    if (STREAMS_WEIGHTS(rows, vectors) && s->streams)
        add_products(rows, vectors, true, sums, s);
    else
        add_products(rows, vectors, false, sums, s);

    s = tn_opaque(s);
    g = &s->gemm;
    e = &g->epilogue;
    if (s->adds_residual) {
        find_rows(rows, e->residual, e->residual_stride, g->row_targets, s->row, residual);
        FOR_EACH_SUM(sums[i][j] += tn_vf_load_upto(residual[i] + at, width))
    }
    if (s->clips_below)
        FOR_EACH_SUM(sums[i][j] = tn_vf_max(tn_vf_splat(e->activation.alpha), sums[i][j]))
    if (s->clips_above)
        FOR_EACH_SUM(sums[i][j] = tn_vf_min(tn_vf_splat(e->activation.beta), sums[i][j]))
    find_rows(rows, g->c, g->c_stride, g->row_targets, s->row, c);
    s->row += (size_t)rows;
    FOR_EACH_SUM(tn_vf_store_upto((float *)c[i] + c_at, sums[i][j], width))
}

/* Multiplies `count` tiles, one below the other. */
typedef void (*tiles_fn)(strip *s, size_t count);

#define TILES(rows, vectors)                                                                       \
    static void tiles_##rows##_by_##vectors(strip *s, size_t count)                                \
    {                                                                                              \
        for (; (rows) <= TN_MR && count > 0; count--)                                              \
            multiply_tile(TN_MIN(rows, TN_MR), vectors, tn_opaque(s));                             \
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
#if TN_LANES == 16
TILES_OF_EACH_HEIGHT(3)
#else
#define tiles_by_3 NULL
#endif
#if TN_NV == 4
TILES_OF_EACH_HEIGHT(4)
#else
TILES(1, 4)
TILES(2, 4)
static const tiles_fn tiles_by_4[] = {tiles_1_by_4, tiles_2_by_4};
#endif
TILES(1, 8)
static const tiles_fn tiles_by_8[] = {tiles_1_by_8};

/* For each count of vectors, and then for each height. */
static const tiles_fn *const tiles_by_width[] = {
    [1] = tiles_by_1, tiles_by_2, tiles_by_3, tiles_by_4, [8] = tiles_by_8};

/* The vectors of the next strip. Five go as three and two, since one alone waits on its sums. */
static size_t strip_vectors(size_t rows, size_t columns)
{
    size_t left = MAY_BE_RAGGED(2) ? tn_ceil_div(columns, TN_LANES) : TN_MAX(columns / TN_LANES, 1);
    if (rows == 1 && left >= WIDE_NV)
        return WIDE_NV;
    if (TN_LANES == 16)
        return left == 5 ? 3 : TN_MIN(left, 4);
    return left >= 4 && (rows <= 2 || TN_NV == 4) ? 4 : TN_MIN(left, 2);
}

static size_t target_row(const tn_gemm *g, size_t row)
{
    return g->row_targets ? g->row_targets[row] : row;
}

static lookahead look_ahead(const strip *s, const float *weights, size_t panels, size_t tiles)
{
    const tn_gemm *g = &s->gemm;
    size_t floats = (size_t)(s->segments_end - g->segments) * g->depth * TN_PANEL;
    lookahead l = {weights, weights + floats, LINE_FLOATS, floats, panels, 0};
    if (s->streams && panels == 4 && tiles < TILES_TO_COVER) {
        l.panels_left = 2;
        l.twin = 2 * g->panel_stride;
    }
    return l;
}

/* The rows are shared evenly among tiles, since a tile of few rows waits on its own sums. */
static void multiply_block(const tn_gemm *g, strip *s, size_t first, size_t count,
                           const float *next_weights)
{
    size_t all_tiles = tn_ceil_div(count, TN_MR);
    size_t height = count / all_tiles, tall_tiles = count % all_tiles;
    for (size_t column = 0; column < g->columns;) {
        size_t vectors = strip_vectors(count, g->columns - column), width = vectors * TN_LANES;
        const tiles_fn *tiles = tiles_by_width[vectors];

        s->gemm.columns = g->columns - column;
        s->gemm.w = g->w + column / TN_PANEL * g->panel_stride + column % TN_PANEL;
        s->gemm.c = g->c + column + column / TN_PANEL * g->c_gap;
        s->gemm.epilogue = tn_epilogue_at(g->epilogue, 0, column);
        s->row = first;
        size_t panels = tn_ceil_div(width, TN_PANEL);
        const float *next = s->gemm.w + panels * g->panel_stride + s->gemm.segments->w_offset;
        s->upcoming =
            look_ahead(s, column + width < g->columns ? next : next_weights, panels, all_tiles);
        if (tall_tiles)
            tiles[height](s, tall_tiles);
        tiles[height - 1](s, all_tiles - tall_tiles);
        column += width;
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

static size_t block_rows(size_t floats, size_t row_floats)
{
    return TN_MAX(TN_MIN(floats / row_floats, BLOCK_ROWS) / TN_MR, 4) * TN_MR;
}

/* The last block is made larger, so that none is small. */
static size_t next_block(size_t rows_left, size_t most)
{
    return rows_left < most + most / 2 ? rows_left : most;
}

/* `next_weights` are those that will probably be needed afterwards. */
static void multiply_shallow(const tn_gemm *g, const float *next_weights)
{
    static const tn_gemm_segment whole = {0, 0};
    const tn_epilogue *e = &g->epilogue;
    bool clips = e->activation.kind == TN_ACTIVATION_CLIP;
    size_t segments = g->segments ? g->segment_count : 1, depth = TN_MAX(g->depth * segments, 1);
    strip s = {.gemm = *g,
               .streams = depth > MOST_RESIDENT_DEPTH,
               .adds_residual = e->residual && !e->residual_last,
               .clips_below = clips,
               .clips_above = clips && e->activation.beta < INFINITY};
    /* Tiles take at least one segment, so a product of none gets an empty one. */
    s.gemm.segments = g->segments && segments ? g->segments : &whole;
    s.gemm.depth = segments ? g->depth : 0;
    s.whole_depth = s.gemm.depth - s.gemm.depth % UNROLLED_DEPTH;
    s.segments_end = s.gemm.segments + segments;

    size_t most = block_rows(BLOCK_FLOATS, depth);
    if (depth * g->columns <= SMALL_WEIGHTS)
        most = block_rows(SMALL_BLOCK_FLOATS, depth + g->columns);
    if (g->columns <= TN_NV * TN_LANES && !tn_epilogue_needs_finish(e))
        most = g->rows;
    for (size_t row = 0, count; row < g->rows; row += count) {
        count = next_block(g->rows - row, most);
        multiply_block(g, &s, row, count, row + count < g->rows ? g->w : next_weights);
        if (tn_epilogue_needs_finish(e))
            finish_block(g, row, count);
    }
}

/* Those terms of a product, or of each of its segments. In order, such stages make the whole. */
static tn_gemm stage_of(const tn_gemm *gemm, size_t first, size_t depth)
{
    tn_gemm stage = *gemm;
    stage.a += first;
    stage.w += first * TN_PANEL;
    stage.depth = depth;
    if (first + depth < gemm->depth)
        stage.epilogue = (tn_epilogue){.bias = gemm->epilogue.bias};
    if (first > 0) {
        stage.accumulate = true;
        stage.epilogue.bias = NULL;
    }
    return stage;
}

/* Each stage takes `step` terms of `joined` segments, and resumes the last one's sums. */
static void multiply_in_stages(const tn_gemm *g, size_t joined, size_t step)
{
    size_t segments = g->segments ? g->segment_count : 1;
    for (size_t first = 0; first < segments; first += joined) {
        tn_gemm some = *g;
        const float *w = g->w, *after = g->w;
        if (g->segments) {
            some.segments += first;
            some.segment_count = TN_MIN(segments - first, joined);
            w += some.segments->w_offset;
        }
        if (first + joined < segments) {
            some.epilogue = (tn_epilogue){.bias = g->epilogue.bias};
            after += some.segments[joined].w_offset;
        }
        if (first > 0) {
            some.accumulate = true;
            some.epilogue.bias = NULL;
        }
        for (size_t k = 0; k < g->depth; k += step) {
            tn_gemm stage = stage_of(&some, k, TN_MIN(g->depth - k, step));
            multiply_shallow(&stage, k + step < g->depth ? w + (k + step) * TN_PANEL : after);
        }
    }
}

/* A deep product goes in stages, so that a block keeps enough rows. */
static void multiply(const tn_gemm *g)
{
    size_t segments = g->segments ? g->segment_count : 1;
    if (g->depth * segments <= STAGE_DEPTH * 3 / 2 || g->rows <= 4 * TN_MR) {
        multiply_shallow(g, g->w + tn_ceil_div(g->columns, TN_PANEL) * g->panel_stride);
        return;
    }
    size_t joined = TN_MAX(STAGE_DEPTH / g->depth, 1);
    size_t step =
        tn_round_up(tn_ceil_div(g->depth, tn_ceil_div(g->depth, STAGE_DEPTH)), LINE_FLOATS);
    size_t most = block_rows(BLOCK_FLOATS, joined * step);
    for (size_t row = 0, count; row < g->rows; row += count) {
        count = next_block(g->rows - row, most);
        tn_gemm block = tn_gemm_part(g, row, count, 0, g->columns);
        multiply_in_stages(&block, joined, step);
    }
}

static void finish(const tn_gemm *g)
{
    const tn_epilogue *e = &g->epilogue;
    bool adds = e->residual && !e->residual_last;
    tn_bounds bounds = tn_bounds_of(&e->activation);
    for (size_t i = 0; i < g->rows && (adds || e->activation.kind == TN_ACTIVATION_CLIP); i++)
        for (size_t j = 0; j < g->columns; j += TN_LANES) {
            float *c = g->c + i * g->c_stride + j;
            tn_vf v = tn_vf_load_upto(c, g->columns - j);
            if (adds)
                v += tn_vf_load_upto(e->residual + i * e->residual_stride + j, g->columns - j);
            tn_vf_store_upto(c, tn_vf_clamp(v, bounds.low, bounds.high), g->columns - j);
        }
    if (tn_epilogue_needs_finish(e))
        tn_finish_epilogue(e, g->rows, g->columns, g->c, g->c_stride);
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

const tn_gemm_kernels TN_ISA(tn_gemm_kernels_for) = {
    TN_NV * TN_LANES / TN_PANEL, multiply, finish, pack, pack_transposed, transpose};
