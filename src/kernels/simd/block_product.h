/* The product of rounded rows and blocks of integers, for files that define:
 *     TARGET                              what its functions need of the processor
 *     add_products(sums, codes, levels)   adds four products to each lane's share of `sums`
 *     total_of(sums)                      those shares as 32-bit integers */
#include "kernels/compact.h"

#define VECTORS (TN_PANEL / TN_LANES)
#define ROWS 4
#define FETCHED_AHEAD (32 * TN_PANEL)

typedef struct tile {
    const tn_compact *w;
    const uint32_t *panel;
    const tn_rounded_run *rows;
    size_t row_runs, columns;
    const float *bias;
    float *c;
    size_t c_stride;
} tile;

#define FOR_EACH_SUM(statement)                                                                    \
    TN_UNROLL                                                                                      \
    for (size_t i = 0; i < rows; i++) {                                                            \
        TN_UNROLL                                                                                  \
        for (size_t v = 0; v < VECTORS; v++) {                                                     \
            statement;                                                                             \
        }                                                                                          \
    }

TARGET TN_INLINE void add_run(size_t rows, size_t lines, const uint32_t *words,
                              const tn_rounded_run *runs, size_t row_runs,
                              tn_vi sums[ROWS][VECTORS])
{
    TN_UNROLL
    for (size_t quad = 0; quad < 2 * lines; quad++) {
        tn_vi codes[VECTORS];
        if (quad % 2 == 0 && rows == 1)
            tn_prefetch(words + quad / 2 * TN_PANEL + FETCHED_AHEAD);
        TN_UNROLL
        for (size_t v = 0; v < VECTORS; v++) {
            tn_vu both = (tn_vu)tn_vi_load(words + quad / 2 * TN_PANEL + v * TN_LANES);
            codes[v] = (tn_vi)(both >> quad % 2 * 4 & 0x0f0f0f0f);
        }
        int32_t levels;
        FOR_EACH_SUM(
            sums[i][v] = add_products(
                sums[i][v], codes[v],
                (tn_vi){0} + *(int32_t *)memcpy(&levels, runs[i * row_runs].levels + 4 * quad, 4)))
    }
}

TARGET TN_INLINE void multiply_tile(size_t rows, size_t lines, const tile *t)
{
    const tn_compact w = *t->w;
    const uint32_t *words = t->panel;
    size_t row_runs = t->row_runs, block_runs = w.block_size / (8 * lines);
    tn_vf totals[ROWS][VECTORS] = {0};
    FOR_EACH_SUM(if (t->bias && v * TN_LANES < t->columns) totals[i][v] =
                     tn_vf_load_upto(t->bias + v * TN_LANES, t->columns - v * TN_LANES))
    for (const tn_rounded_run *block = t->rows; block < t->rows + row_runs; block += block_runs) {
        const uint32_t *head = words;
        words += (1 + w.has_zeros) * TN_PANEL;
        for (size_t plane = 0; plane < w.planes; plane++) {
            /* The higher of two planes counts sixteen times, and carries the zero point. */
            float weight = plane + 1 < w.planes ? 16 : 1;
            float share = plane > 0 ? 0 : w.planes > 1 ? 1.F / 16 : 1;
            for (const tn_rounded_run *run = block; run < block + block_runs; run++) {
                tn_vi sums[ROWS][VECTORS] = {0};
                add_run(rows, lines, words, run, row_runs, sums);
                words += lines * TN_PANEL;
                tn_vf scales[VECTORS], zeros[VECTORS];
                TN_UNROLL
                for (size_t v = 0; v < VECTORS; v++) {
                    scales[v] = (tn_vf)tn_vi_load(head + v * TN_LANES);
                    zeros[v] = w.has_zeros ? (tn_vf)tn_vi_load(head + TN_PANEL + v * TN_LANES)
                                           : tn_vf_splat(w.zero);
                    if (w.planes > 1) {
                        scales[v] *= weight;
                        zeros[v] *= share;
                    }
                }
                FOR_EACH_SUM(totals[i][v] =
                                 tn_vf_fma(tn_vf_fnma(zeros[v], tn_vf_splat(run[i * row_runs].sum),
                                                      tn_vi_to_float(total_of(sums[i][v]))),
                                           scales[v] * run[i * row_runs].step, totals[i][v]))
            }
        }
    }
    FOR_EACH_SUM(if (v * TN_LANES < t->columns) tn_vf_store_upto(
        t->c + i * t->c_stride + v * TN_LANES, totals[i][v], t->columns - v * TN_LANES))
}

#define TILE(name, rows, lines)                                                                    \
    TARGET TN_NOINLINE void name(const tile *t)                                                    \
    {                                                                                              \
        multiply_tile(rows, lines, t);                                                             \
    }
TILE(one_row, 1, 4)
TILE(many_rows, ROWS, 4)
TILE(one_row_of_short_runs, 1, 2)
TILE(many_rows_of_short_runs, ROWS, 2)

static void multiply(const tn_compact *w, const tn_rounded_run *rows, size_t column,
                     const tn_gemm *g)
{
    tile t = {w, .row_runs = tn_runs_in_row(w), .c_stride = g->c_stride};
    bool is_short = w->block_size < TN_RUN_LENGTH;
    for (size_t j = 0; j < g->columns; j += TN_PANEL) {
        t.panel = tn_compact_panel(w, column + j);
        t.columns = g->columns - j;
        t.bias = tn_epilogue_at(g->epilogue, 0, j).bias;
        for (size_t i = 0, count; i < g->rows; i += count) {
            count = g->rows - i >= ROWS ? ROWS : 1;
            t.rows = rows + i * t.row_runs;
            t.c = g->c + i * g->c_stride + j;
            if (count == 1)
                (is_short ? one_row_of_short_runs : one_row)(&t);
            else
                (is_short ? many_rows_of_short_runs : many_rows)(&t);
        }
    }
}
