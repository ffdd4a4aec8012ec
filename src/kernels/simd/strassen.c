/* Strassen's product. The blocks of `a` are its even and odd rows over each half of the depth, and
 * those of the weights are two neighbouring panels over each half. */
#include "kernels/strassen.h"

#if !defined(TN_VEC_AVX2) && !defined(TN_NO_UNROLLING)
#define TN_NO_UNROLLING /* models take this way only on AVX2, so other copies stay small */
#endif
#include "kernels/simd/vec_activation.h"

#define PRODUCTS TN_STRASSEN_PRODUCTS
#define STEP (TN_STRASSEN_DEPTH_UNIT / 2)
#define VECTORS (TN_PANEL / TN_LANES)
#define LEAST_TILE_ROWS (TN_MR - 2) /* that an even share of the least rows can give */
#define LINE_FLOATS 16

/* No row or column of the weights may have less than this share of the mean square. */
#define LEAST_SHARE (1.0f / 256)
/* The least squared mean magnitude, over the mean square. A normal distribution has 0.64. */
#define LEAST_DENSITY 0.25

/* Sums and products of numbers whose squares are within this factor of 1 stay far inside range. */
static bool is_moderate(double mean_square)
{
    return mean_square > 1e-16 && mean_square < 1e16;
}

/* ---- Weights --------------------------------------------------------------------------------- */

typedef struct weight_sums {
    double squares, magnitudes;
    float least_column; /* of the sums of squares */
    float *rows;        /* a vector of sums of squares for each */
} weight_sums;

static void study_panel(size_t depth, size_t columns, const float *w, weight_sums *s)
{
    tn_vf squares[VECTORS] = {0}, magnitudes[VECTORS] = {0};
    for (float *rows = s->rows; depth > 0;
         depth -= STEP, w += STEP * TN_PANEL, rows += STEP * TN_LANES) {
        TN_UNROLL
        for (size_t v = 0; v < VECTORS; v++) {
            tn_vf x[STEP], of_step = tn_vf_zero(), sizes = tn_vf_zero();
            TN_UNROLL
            for (size_t k = 0; k < STEP; k++) {
                x[k] = tn_vf_load(w + k * TN_PANEL + v * TN_LANES);
                of_step += x[k] * x[k];
                sizes += tn_vf_abs(x[k]);
                tn_vf_store(rows + k * TN_LANES, tn_vf_load(rows + k * TN_LANES) + x[k] * x[k]);
            }
            squares[v] += of_step;
            magnitudes[v] += sizes;
        }
    }
    for (size_t j = 0; j < TN_PANEL; j++) {
        s->squares += squares[j / TN_LANES][j % TN_LANES];
        s->magnitudes += magnitudes[j / TN_LANES][j % TN_LANES];
        if (j < columns)
            s->least_column = TN_MIN(s->least_column, squares[j / TN_LANES][j % TN_LANES]);
    }
}

static bool accepts(size_t depth, size_t columns, const float *w, float *workspace)
{
    weight_sums s = {.least_column = INFINITY, .rows = workspace};
    memset(s.rows, 0, depth * TN_LANES * sizeof(float));
    for (size_t j = 0; j < columns; j += TN_PANEL)
        study_panel(depth, columns - j, w + j * depth, &s);

    double count = (double)depth * (double)columns;
    double mean_square = s.squares / count, magnitude = s.magnitudes / count;
    bool suits = is_moderate(mean_square) && magnitude * magnitude >= LEAST_DENSITY * mean_square &&
                 s.least_column >= LEAST_SHARE * mean_square * (double)depth;
    for (size_t k = 0; suits && k < depth; k++)
        suits = tn_vf_sum(tn_vf_load(s.rows + k * TN_LANES)) >=
                LEAST_SHARE * mean_square * (double)columns;
    return suits;
}

/* ---- The method ------------------------------------------------------------------------------ */

/* first + sign * second, where the four blocks of a matrix are numbered row by row. */
typedef struct block_sum {
    int first, sign, second;
} block_sum;

static const block_sum of_rows[PRODUCTS] = {{0, 1, 3}, {2, 1, 3},  {0, 0, 0}, {3, 0, 0},
                                            {0, 1, 1}, {2, -1, 0}, {1, -1, 3}};
static const block_sum of_weights[PRODUCTS] = {{0, 1, 3}, {0, 0, 0}, {1, -1, 3}, {2, -1, 0},
                                               {3, 0, 0}, {0, 1, 1}, {2, 1, 3}};

TN_INLINE tn_vf add_signed(tn_vf first, int sign, tn_vf second)
{
    return sign == 0 ? first : sign > 0 ? first + second : first - second;
}

TN_INLINE void combine(const tn_vf m[PRODUCTS], tn_vf blocks[4])
{
    blocks[0] = m[0] + m[3] + m[6] - m[4];
    blocks[1] = m[2] + m[4];
    blocks[2] = m[1] + m[3];
    blocks[3] = m[0] + m[2] + m[5] - m[1];
}

/* The size of each of the seven. Its rows are shared evenly among tiles, the tall ones first. */
typedef struct shape {
    size_t rows, depth;
    size_t tiles, height, tall_tiles;
    size_t sums_stride, products_stride;
} shape;

static shape shape_of(const tn_gemm *g)
{
    shape s = {.rows = tn_ceil_div(g->rows, 2), .depth = g->depth / 2};
    s.tiles = tn_ceil_div(s.rows, TN_MR);
    s.height = s.rows / s.tiles;
    s.tall_tiles = s.rows % s.tiles;
    s.sums_stride = tn_strassen_stride(g->rows, g->depth);
    s.products_stride = (s.rows | 1) * TN_PANEL;
    return s;
}

/* ---- Rows ------------------------------------------------------------------------------------ */

/* The power of two nearest to the square root of `ratio`. */
static float matching_scale(float ratio)
{
    int32_t bits;
    memcpy(&bits, &ratio, sizeof bits);
    return tn_vi_exp2((tn_vi){0} + (((bits >> 23) - 126) >> 1))[0];
}

/* Two rows that are mixed. One that takes no part is read as zeros. */
typedef struct twins {
    const float *a[2];
    float scales[2];
} twins;

TN_INLINE twins scale_twins(const tn_gemm *g, size_t first, float *inverse_scales)
{
    static const float zeros[TN_STRASSEN_MOST_DEPTH];
    twins t = {.a = {g->a + first * g->a_stride}};
    t.a[1] = first + 1 < g->rows ? t.a[0] + g->a_stride : zeros;
    tn_vf squares[4] = {0};
    for (size_t k = 0, half = g->depth / 2; k < half; k += TN_MIN(TN_LANES, STEP)) {
        TN_UNROLL
        for (size_t i = 0; i < 4; i++) {
            tn_vf x = tn_vf_load_upto(t.a[i / 2] + i % 2 * half + k, STEP);
            squares[i] = tn_vf_fma(x, x, squares[i]);
        }
    }
    TN_UNROLL
    for (size_t i = 0; i < 2; i++) {
        float mean_square = tn_vf_sum(squares[2 * i] + squares[2 * i + 1]) / (float)g->depth;
        bool takes_part = is_moderate(mean_square);
        t.scales[i] = takes_part ? matching_scale(1 / mean_square) : 0;
        inverse_scales[first + i] = takes_part ? 1 / t.scales[i] : 0;
        t.a[i] = takes_part ? t.a[i] : zeros;
    }
    return t;
}

/* It fetches the two rows at `next` meanwhile. */
TN_INLINE void sum_twins(twins t, shape s, size_t height, const float *next, size_t stride,
                         float *to)
{
    for (size_t k = 0; k < s.depth; k += STEP, to += height * STEP) {
        tn_prefetch(next + 2 * k);
        tn_prefetch(next + stride + 2 * k);
        TN_UNROLL
        for (size_t j = 0; j < STEP; j += TN_LANES) {
            tn_vf blocks[4];
            TN_UNROLL
            for (size_t i = 0; i < 4; i++)
                blocks[i] =
                    tn_vf_load_upto(t.a[i / 2] + i % 2 * s.depth + k + j, STEP) * t.scales[i / 2];
            TN_UNROLL
            for (size_t p = 0; p < PRODUCTS; p++)
                tn_vf_store_upto(to + p * s.sums_stride + j,
                                 add_signed(blocks[of_rows[p].first], of_rows[p].sign,
                                            blocks[of_rows[p].second]),
                                 STEP);
        }
    }
}

/* The sums lie as [product][tile][step][row][STEP], in the order of their use. */
static void arrange(const tn_gemm *g, tn_strassen_block *b)
{
    const shape s = shape_of(g);
    for (size_t tile = 0, first = 0, height; tile < s.tiles; tile++, first += height) {
        height = s.height + (tile < s.tall_tiles);
        for (size_t i = 0; i < height; i++) {
            size_t row = 2 * (first + i);
            sum_twins(scale_twins(g, row, b->inverse_scales), s, height,
                      g->a + (row + 2) * g->a_stride, g->a_stride,
                      b->row_sums + first * s.depth + i * STEP);
        }
    }
}

/* ---- The seven products ---------------------------------------------------------------------- */

typedef struct product {
    const tn_gemm *gemm;
    size_t depth;
    const float *a;
    const float *w, *other_w; /* the two blocks, or their sum once the first tile has made it */
    float *weight_sums, *c;

    const float *upcoming; /* the next panels' weights, which are fetched meanwhile */
    size_t pace, fetched_rows;
} product;

TN_INLINE void prefetch_rows(const float *matrix, size_t stride, size_t row)
{
    TN_UNROLL
    for (size_t i = 0; i < 4; i++)
        tn_prefetch_far(matrix + (row + i / 2) * stride + i % 2 * LINE_FLOATS);
}

/* Each tile also fetches two rows of the results, so that collect() need not wait for them. */
TN_INLINE void prefetch_results(product *p)
{
    const tn_gemm *g = p->gemm;
    if (p->fetched_rows >= g->rows)
        return;
    prefetch_rows(g->c, g->c_stride, p->fetched_rows);
    if (g->epilogue.residual)
        prefetch_rows(g->epilogue.residual, g->epilogue.residual_stride, p->fetched_rows);
    p->fetched_rows += 2;
}

/* With a sign, it sums the weights on its way, and keeps them for the other tiles. */
TN_INLINE void multiply_tile(int rows, int sign, product *p)
{
    tn_vf sums[TN_MR][VECTORS] = {0};
    const float *a = p->a, *end = a + p->depth * (size_t)rows, *upcoming = p->upcoming;
    const float *w = p->w, *other_w = p->other_w;
    float *kept = p->weight_sums;
    size_t pace = p->pace;
    prefetch_results(p);
    do {
        tn_prefetch_far(upcoming);
        upcoming += pace;
        TN_UNROLL
        for (size_t k = 0; k < STEP; k++) {
            tn_vf weights[VECTORS];
            TN_UNROLL
            for (size_t v = 0, at = k * TN_PANEL; v < VECTORS; v++, at += TN_LANES) {
                weights[v] =
                    tn_vf_in_order(add_signed(tn_vf_load(w + at), sign, tn_vf_load(other_w + at)));
                if (sign != 0)
                    tn_vf_store(kept + at, weights[v]);
            }
            TN_UNROLL
            for (int i = 0; i < rows * VECTORS; i++)
                tn_vf_add_product(&sums[i / VECTORS][i % VECTORS],
                                  tn_vf_splat(a[i / VECTORS * STEP + k]), weights[i % VECTORS]);
        }
        a += rows * STEP;
        w += STEP * TN_PANEL;
        other_w += STEP * TN_PANEL;
        kept += STEP * TN_PANEL;
    } while (a < end);
    float *c = p->c;
    TN_UNROLL
    for (int i = 0; i < rows * VECTORS; i++)
        tn_vf_store(c + i * TN_LANES, sums[i / VECTORS][i % VECTORS]);
    p->a = a;
    p->c = c + rows * TN_PANEL;
    p->upcoming = upcoming;
}

/* Each height gets its own unrolled copy. */
TN_INLINE void multiply_tiles(int sign, size_t height, size_t count, product *p)
{
    TN_UNROLL
    for (int rows = LEAST_TILE_ROWS; rows <= TN_MR; rows++)
        for (; height == (size_t)rows && count > 0; count--)
            multiply_tile(rows, sign, p);
}

TN_NOINLINE void multiply_first_tile(int sign, size_t height, product *p)
{
    if (sign > 0)
        multiply_tiles(1, height, 1, p);
    else
        multiply_tiles(-1, height, 1, p);
    p->w = p->weight_sums;
}

TN_NOINLINE void multiply_other_tiles(size_t height, size_t count, product *p)
{
    multiply_tiles(0, height, count, p);
}

static const float *block_of_weights(const tn_gemm *g, const shape *s, int block)
{
    return g->w + (size_t)block / 2 * s->depth * TN_PANEL + (size_t)block % 2 * g->panel_stride;
}

static void multiply_blocks(const tn_gemm *g, const shape *s, tn_strassen_block *b)
{
    /* Each of the next two panels is fetched during three of the products. */
    product p = {.gemm = g,
                 .depth = s->depth,
                 .weight_sums = b->weight_sums,
                 .pace = tn_ceil_div(2 * STEP * TN_PANEL, 3 * s->tiles)};
    for (size_t i = 0; i < PRODUCTS; i++) {
        if (i % 3 == 0)
            p.upcoming = g->w + (2 + i / 3 % 2) * g->panel_stride;
        p.w = block_of_weights(g, s, of_weights[i].first);
        p.other_w = block_of_weights(g, s, of_weights[i].second);
        p.a = b->row_sums + i * s->sums_stride;
        p.c = b->products + i * s->products_stride;
        size_t tall = s->tall_tiles, others = s->tiles - tall;
        if (of_weights[i].sign != 0) {
            multiply_first_tile(of_weights[i].sign, s->height + (tall > 0), &p);
            others -= tall == 0;
            tall -= tall > 0;
        }
        multiply_other_tiles(s->height + 1, tall, &p);
        multiply_other_tiles(s->height, others, &p);
    }
}

/* ---- Results --------------------------------------------------------------------------------- */

#define EACH_RESULT(statement)                                                                     \
    TN_UNROLL                                                                                      \
    for (size_t v = 0; v < 2 * VECTORS; v++)                                                       \
    statement

/* Undoes the scale, and does as much of the epilogue as the plain product does in registers. */
TN_INLINE void store_row(const tn_gemm *g, size_t row, float scale, tn_vf *y)
{
    const tn_epilogue *e = &g->epilogue;
    float *c = g->c + row * g->c_stride;
    EACH_RESULT(y[v] *= scale);
    if (e->bias) {
        EACH_RESULT(y[v] += tn_vf_load(e->bias + v * TN_LANES));
    }
    if (g->accumulate) {
        EACH_RESULT(y[v] += tn_vf_load(c + v * TN_LANES));
    }
    if (e->residual && !e->residual_last) {
        EACH_RESULT(y[v] += tn_vf_load(e->residual + row * e->residual_stride + v * TN_LANES));
    }
    if (e->activation.kind == TN_ACTIVATION_CLIP) {
        tn_bounds bounds = tn_bounds_of(&e->activation);
        EACH_RESULT(y[v] = tn_vf_clamp(y[v], bounds.low, bounds.high));
    }
    EACH_RESULT(tn_vf_store(c + v * TN_LANES, y[v]));
}

TN_NOINLINE void collect(const tn_gemm *shared, const shape *s, const tn_strassen_block *b)
{
    const tn_gemm g = *shared; /* which no store can change */
    for (size_t twin = 0, count = s->rows, stride = s->products_stride; twin < count; twin++) {
        tn_vf y[2][2 * VECTORS];
        TN_UNROLL
        for (size_t v = 0; v < VECTORS; v++) {
            tn_vf m[PRODUCTS], blocks[4];
            TN_UNROLL
            for (size_t p = 0; p < PRODUCTS; p++)
                m[p] = tn_vf_load(b->products + p * stride + twin * TN_PANEL + v * TN_LANES);
            combine(m, blocks);
            TN_UNROLL
            for (size_t i = 0; i < 4; i++)
                y[i / 2][i % 2 * VECTORS + v] = blocks[i];
        }
        TN_UNROLL
        for (size_t i = 0; i < 2; i++)
            if (b->inverse_scales[2 * twin + i] != 0)
                store_row(&g, 2 * twin + i, b->inverse_scales[2 * twin + i], y[i]);
    }
}

/* Finishes the rows that took part, and multiplies the others. */
static void complete_rows(const tn_gemm *g, const tn_strassen_block *b)
{
    for (size_t first = 0, end = 0; first < g->rows; first = end) {
        bool took_part = b->inverse_scales[first] != 0;
        while (end < g->rows && (b->inverse_scales[end] != 0) == took_part)
            end++;
        tn_gemm part = tn_gemm_part(g, first, end - first, 0, g->columns);
        if (!took_part)
            TN_ISA(tn_gemm_kernels_for).multiply(&part);
        else if (tn_epilogue_needs_finish(&part.epilogue))
            tn_finish_epilogue(&part.epilogue, part.rows, part.columns, part.c, part.c_stride);
    }
}

static void multiply(const tn_gemm *g, tn_strassen_block *b)
{
    const shape s = shape_of(g);
    for (size_t column = 0; column < g->columns; column += TN_STRASSEN_COLUMN_UNIT) {
        tn_gemm part = tn_gemm_part(g, 0, g->rows, column,
                                    TN_MIN(g->columns - column, TN_STRASSEN_COLUMN_UNIT));
        if (part.columns < TN_STRASSEN_COLUMN_UNIT) {
            TN_ISA(tn_gemm_kernels_for).multiply(&part);
            break;
        }
        multiply_blocks(&part, &s, b);
        collect(&part, &s, b);
        complete_rows(&part, b);
    }
}

const tn_strassen_kernels TN_ISA(tn_strassen_kernels_for) = {accepts, arrange, multiply};
