/* The paired matrix product. Of every eight terms, 0 pairs with 1 and 4 with 5. The second pair
 * subtracts where the first adds, so that the surplus products cancel in data that is not centred.
 */
#include "kernels/paired.h"

#include <stdalign.h>

#include "kernels/simd/vec_activation.h"

#define STEP TN_PAIRED_DEPTH_UNIT
#define ROWS TN_PAIRED_ROW_UNIT
#define VECTORS (TN_PANEL / TN_LANES)

/* This much of a panel stays in the first-level cache while the rows pass. */
#define DEPTH_BLOCK 256
#define LINE_FLOATS 16
#define ROWS_AHEAD 128 /* floats */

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

static void study_panel(size_t depth, size_t columns, const float *w, float *terms, weight_sums *s)
{
    tn_vf squares[VECTORS] = {0}, magnitudes[VECTORS] = {0}, surplus[VECTORS] = {0};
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
            surplus[v] += x[0] * x[1] - x[4] * x[5];
        }
    }
    for (size_t j = 0; j < TN_PANEL; j++) {
        terms[j] = surplus[j / TN_LANES][j % TN_LANES];
        s->squares += squares[j / TN_LANES][j % TN_LANES];
        s->magnitudes += magnitudes[j / TN_LANES][j % TN_LANES];
        if (j < columns)
            s->least_column = TN_MIN(s->least_column, squares[j / TN_LANES][j % TN_LANES]);
    }
}

static float study(size_t depth, size_t columns, const float *w, float *column_terms,
                   float *workspace)
{
    weight_sums s = {.least_column = INFINITY, .rows = workspace};
    memset(s.rows, 0, depth * TN_LANES * sizeof(float));
    for (size_t j = 0; j < columns; j += TN_PANEL)
        study_panel(depth, columns - j, w + j * depth, column_terms + j, &s);

    double count = (double)depth * (double)columns;
    double mean_square = s.squares / count, magnitude = s.magnitudes / count;
    bool suits = is_moderate(mean_square) && magnitude * magnitude >= LEAST_DENSITY * mean_square &&
                 s.least_column >= LEAST_SHARE * mean_square * (double)depth;
    for (size_t k = 0; suits && k < depth; k++)
        suits = tn_vf_sum(tn_vf_load(s.rows + k * TN_LANES)) >=
                LEAST_SHARE * mean_square * (double)columns;
    return suits ? (float)mean_square : 0;
}

/* ---- Rows ------------------------------------------------------------------------------------ */

/* The elements are stored as [depth block][tile][step][row][STEP], in the order of their use. */
static size_t block_depth(size_t depth)
{
    return tn_round_up(tn_ceil_div(depth, tn_ceil_div(depth, DEPTH_BLOCK)), STEP);
}

/* The power of two nearest to the square root of `ratio`. */
static float matching_scale(float ratio)
{
    int32_t bits;
    memcpy(&bits, &ratio, sizeof bits);
    return tn_vi_exp2((tn_vi){0} + (((bits >> 23) - 126) >> 1))[0];
}

typedef struct row_sums {
    float squares, surplus;
} row_sums;

static void measure_rows(const float *const a[ROWS], size_t depth, row_sums sums[ROWS])
{
    tn_vf squares[ROWS] = {0}, products[ROWS] = {0};
    for (size_t k = 0; k < depth; k += TN_LANES) {
        tn_vi place = (tn_vi_iota() + (int32_t)(k % STEP)) & (STEP - 1);
        tn_vf signs = tn_vi_to_float((place == 4) - (place == 0));
        TN_UNROLL
        for (size_t i = 0; i < ROWS; i++) {
            tn_vf x = tn_vf_load_upto(a[i] + k, depth - k);
            squares[i] = tn_vf_fma(x, x, squares[i]);
            products[i] = tn_vf_fma(x * signs, tn_vf_permute(x, tn_vi_iota() ^ 1), products[i]);
        }
    }
    TN_UNROLL
    for (size_t i = 0; i < ROWS; i++)
        sums[i] = (row_sums){tn_vf_sum(squares[i]), tn_vf_sum(products[i])};
}

static void arrange_tile(const tn_gemm *g, size_t row, float mean_square, tn_paired_rows *out)
{
    const float *a[ROWS];
    for (size_t i = 0; i < ROWS; i++) {
        size_t at = TN_MIN(row + i, g->rows - 1);
        a[i] = g->a + (g->row_offsets ? g->row_offsets[at] : at * g->a_stride);
    }
    row_sums sums[ROWS];
    measure_rows(a, g->depth, sums);
    float scales[ROWS];
    for (size_t i = 0; i < ROWS; i++) {
        float of_row = sums[i].squares / (float)g->depth;
        scales[i] = is_moderate(of_row) ? matching_scale(mean_square / of_row) : 0;
        out->inverse_scales[row + i] = scales[i] != 0 ? 1 / scales[i] : 0;
        out->terms[row + i] = -sums[i].surplus * scales[i] * scales[i];
    }

    size_t block = block_depth(g->depth), all_rows = tn_round_up(g->rows, ROWS);
    for (size_t first = 0; first < g->depth; first += block) {
        size_t end = TN_MIN(first + block, g->depth);
        float *to = out->elements + first * all_rows + row * (end - first);
        for (size_t k = first; k < end; k += STEP) {
            TN_UNROLL
            for (size_t i = 0; i < ROWS; i++, to += STEP) {
                TN_UNROLL
                for (size_t j = 0; j < STEP; j += TN_LANES)
                    tn_vf_store_upto(to + j, tn_vf_load_upto(a[i] + k + j, STEP) * scales[i], STEP);
            }
        }
    }
}

static void arrange(const tn_gemm *g, float mean_square, tn_paired_rows *rows)
{
    for (size_t row = 0; row < g->rows; row += ROWS)
        arrange_tile(g, row, mean_square, rows);
}

/* ---- The product ----------------------------------------------------------------------------- */

typedef tn_vf tile[ROWS][VECTORS];

TN_INLINE void add_term(tile sums, const float *a, const float *w)
{
    tn_vf weights[VECTORS];
    TN_UNROLL
    for (size_t v = 0; v < VECTORS; v++)
        weights[v] = tn_vf_load(w + v * TN_LANES);
    TN_UNROLL
    for (size_t i = 0; i < ROWS; i++) {
        TN_UNROLL
        for (size_t v = 0; v < VECTORS; v++)
            tn_vf_add_product(&sums[i][v], tn_vf_splat(a[i * STEP]), weights[v]);
    }
}

TN_INLINE void add_pair(tile sums, const float *a, const float *w, bool subtracts)
{
    tn_vf w0[VECTORS], w1[VECTORS];
    TN_UNROLL
    for (size_t v = 0; v < VECTORS; v++) {
        w0[v] = tn_vf_load(w + v * TN_LANES);
        w1[v] = tn_vf_load(w + TN_PANEL + v * TN_LANES);
    }
    TN_UNROLL
    for (size_t i = 0; i < ROWS; i++) {
        tn_vf a0 = tn_vf_splat(a[i * STEP]), a1 = tn_vf_splat(a[i * STEP + 1]);
        TN_UNROLL
        for (size_t v = 0; v < VECTORS; v++) {
            tn_vf left = subtracts ? a0 - w1[v] : a0 + w1[v];
            tn_vf right = subtracts ? w0[v] - a1 : w0[v] + a1;
            tn_vf_add_product(&sums[i][v], left, right);
        }
    }
}

/* One panel of a product, whose columns and epilogue start there. */
typedef struct strip {
    tn_gemm gemm;
    const float *column_terms;
    const tn_paired_rows *rows;
    tile partial[TN_PAIRED_MAX_ROWS / ROWS]; /* between blocks of depth */
} strip;

TN_INLINE void start_tile(const strip *s, size_t row, bool is_first, tile sums)
{
    TN_UNROLL
    for (size_t i = 0; i < ROWS; i++) {
        TN_UNROLL
        for (size_t v = 0; v < VECTORS; v++)
            sums[i][v] = is_first
                             ? s->rows->terms[row + i] - tn_vf_load(s->column_terms + v * TN_LANES)
                             : s->partial[row / ROWS][i][v];
    }
}

TN_INLINE void prefetch_results(const tn_gemm *g, size_t row)
{
    TN_UNROLL
    for (size_t i = row; i < row + ROWS; i++) {
        tn_prefetch(g->c + i * g->c_stride);
        if (g->epilogue.residual)
            tn_prefetch(g->epilogue.residual + i * g->epilogue.residual_stride);
    }
}

/* Undoes the scales, and does as much of the epilogue as the plain product does in registers. */
TN_INLINE void store_tile(const strip *s, size_t row, size_t rows, size_t columns, tile sums)
{
    const tn_epilogue e = tn_epilogue_at(s->gemm.epilogue, row, 0);
    size_t stride = s->gemm.c_stride;
    float *c = s->gemm.c + row * stride;
    TN_UNROLL
    for (size_t j = 0; j < TN_PANEL; j += TN_LANES) {
        tn_vf bias =
            e.bias && j < columns ? tn_vf_load_upto(e.bias + j, columns - j) : tn_vf_zero();
        TN_UNROLL
        for (size_t i = 0; i < ROWS; i++) {
            if (i >= rows || j >= columns)
                continue;
            tn_vf scale = tn_vf_splat(s->rows->inverse_scales[row + i]);
            tn_vf y = tn_vf_fma(sums[i][j / TN_LANES], scale, bias);
            if (e.residual && !e.residual_last)
                y += tn_vf_load_upto(e.residual + i * e.residual_stride + j, columns - j);
            if (e.activation.kind == TN_ACTIVATION_CLIP)
                y = tn_vf_activate(y, &e.activation);
            tn_vf_store_upto(c + i * stride + j, y, columns - j);
        }
    }
}

TN_NOINLINE void store_edge_tile(strip *s, size_t row)
{
    store_tile(s, row, s->gemm.rows - row, s->gemm.columns, s->partial[row / ROWS]);
}

/* Adds one block of depth to every tile, and meanwhile fetches the next block's weights. */
TN_NOINLINE void add_block(strip *s, size_t first, size_t depth)
{
    const tn_gemm *g = &s->gemm;
    size_t count = tn_ceil_div(g->rows, ROWS);
    const float *a = s->rows->elements + first * count * ROWS;
    const float *start = g->w + first * TN_PANEL, *end = start + depth * TN_PANEL, *upcoming = end;
    size_t pace = TN_MIN(STEP * TN_PANEL / count + 1, 2 * LINE_FLOATS);
    bool is_last = first + depth == g->depth;
    for (size_t row = 0; row < g->rows; row += ROWS) {
        tile sums;
        start_tile(s, row, first == 0, sums);
        if (is_last)
            prefetch_results(g, row);
        for (const float *w = start; w < end; w += STEP * TN_PANEL, a += ROWS * STEP) {
            tn_prefetch_far(upcoming);
            tn_prefetch_far(upcoming + LINE_FLOATS);
            upcoming += pace;
            tn_prefetch(a + ROWS_AHEAD);
            TN_UNROLL
            for (size_t k = 0; k < STEP; k += 4) {
                add_pair(sums, a + k, w + k * TN_PANEL, k != 0);
                add_term(sums, a + k + 2, w + (k + 2) * TN_PANEL);
                add_term(sums, a + k + 3, w + (k + 3) * TN_PANEL);
            }
        }
        if (is_last && row + ROWS <= g->rows && g->columns == TN_PANEL) {
            store_tile(s, row, ROWS, TN_PANEL, sums);
            continue;
        }
        TN_UNROLL
        for (size_t i = 0; i < ROWS; i++) {
            TN_UNROLL
            for (size_t v = 0; v < VECTORS; v++)
                s->partial[row / ROWS][i][v] = sums[i][v];
        }
        if (is_last)
            store_edge_tile(s, row);
    }
}

static void redo_unscaled_rows(const tn_gemm *g, const tn_paired_rows *rows)
{
    for (size_t first = 0, end; first < g->rows; first = end + 1) {
        for (end = first; end < g->rows && rows->inverse_scales[end] == 0;)
            end++;
        if (end > first) {
            tn_gemm plain = tn_gemm_part(g, first, end - first, 0, g->columns);
            TN_ISA(tn_gemm_kernels_for).multiply(&plain);
        }
    }
}

static void multiply(const tn_gemm *g, const float *column_terms, const tn_paired_rows *rows)
{
    strip s;
    s.rows = rows;
    size_t block = block_depth(g->depth);
    for (size_t column = 0; column < g->columns; column += TN_PANEL) {
        s.gemm = tn_gemm_part(g, 0, g->rows, column, TN_MIN(g->columns - column, TN_PANEL));
        s.column_terms = column_terms + column;
        for (size_t k = 0; k < g->depth; k += block)
            add_block(&s, k, TN_MIN(block, g->depth - k));
    }
    if (tn_epilogue_needs_finish(&g->epilogue))
        TN_ISA(tn_finish_epilogue)(&g->epilogue, g->rows, g->columns, g->c, g->c_stride);
    redo_unscaled_rows(g, rows);
}

const tn_paired_kernels TN_ISA(tn_paired_kernels_for) = {
    .study = study,
    .arrange = arrange,
    .multiply = multiply,
};
