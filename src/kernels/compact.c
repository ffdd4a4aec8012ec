/* Divides a product with compact weights among threads. Few rows read the weights as they are. For
 * more, each thread widens a band of them, and multiplies by it while it is in the cache. */
#include "kernels/compact.h"

#include "kernels/int8.h"

#define MOST_DIRECT_ROWS 2
#define BAND_FLOATS 327680 /* a narrower band would have the rows read too often */
#define BLOCK_RUNS 2048    /* of rounded rows, which stay in the cache while the weights pass */
#define LEAST_PART_ROWS 48
#define LEAST_TASK_WORK 100000
#define TASKS_PER_THREAD 4

typedef struct job {
    const tn_compact_product *product;
    const tn_gemm *gemm;
    const tn_pool *pool;
    void *workspace;
    size_t column_unit, column_parts, row_parts;
} job;

tn_compact_product tn_compact_product_of(tn_isa isa, tn_compact weights)
{
    return (tn_compact_product){weights, tn_gemm_kernels_for(isa), tn_compact_kernels_for(isa),
                                tn_has_quad_products(isa) ? tn_quad_block_kernels_for(isa)
                                                          : tn_block_kernels_for(isa)};
}

static size_t band_columns(const tn_compact_product *p)
{
    size_t columns = TN_MIN(tn_ceil_div(BAND_FLOATS, p->weights.depth), p->weights.columns);
    return tn_round_up(columns, TN_GEMM_COLUMN_UNIT);
}

static size_t band_floats(const tn_compact_product *p)
{
    return band_columns(p) * tn_compact_depth(&p->weights);
}

size_t tn_compact_workspace(const tn_compact_product *p, size_t rows, const tn_pool *pool)
{
    if (p->weights.rounds_inputs)
        return rows * tn_runs_in_row(&p->weights) * sizeof(tn_rounded_run);
    size_t bands = rows <= MOST_DIRECT_ROWS ? 0 : (size_t)tn_pool_threads(pool);
    return bands * band_floats(p) * sizeof(float);
}

static void multiply_directly(const job *j, const tn_gemm *g, size_t column)
{
    const tn_compact_product *p = j->product;
    size_t band = g->rows == 1 ? g->columns : TN_COMPACT_COLUMNS;
    for (size_t at = 0; at < g->columns; at += band)
        for (size_t i = 0; i < g->rows; i++)
            p->compact->multiply_row(
                &p->weights, g->a + i * g->a_stride, column + at, TN_MIN(band, g->columns - at),
                tn_epilogue_at(g->epilogue, 0, at).bias, g->c + i * g->c_stride + at);
    p->floats->finish(g);
}

static void multiply_widened(const job *j, const tn_gemm *g, size_t column, float *band)
{
    const tn_compact_product *p = j->product;
    /* Few rows are cheap to read again, so their band may be narrow enough for the nearer cache. */
    size_t width = TN_MIN(band_columns(p), tn_round_up(g->rows, TN_GEMM_COLUMN_UNIT));
    for (size_t at = 0; at < g->columns && !tn_pool_is_stopped(j->pool); at += width) {
        tn_gemm part = tn_gemm_part(g, 0, g->rows, at, TN_MIN(width, g->columns - at));
        p->compact->widen(&p->weights, column + at, part.columns, band);
        part.w = band;
        part.panel_stride = tn_compact_depth(&p->weights) * TN_PANEL;
        tn_gemm_serial(p->floats, &part, j->pool);
    }
}

static void multiply_rounded(const job *j, const tn_gemm *g, size_t row, size_t column)
{
    const tn_compact_product *p = j->product;
    size_t runs = tn_runs_in_row(&p->weights), height = tn_round_up(BLOCK_RUNS / runs + 1, 4);
    for (size_t i = 0; i < g->rows && !tn_pool_is_stopped(j->pool); i += height) {
        tn_gemm part = tn_gemm_part(g, i, TN_MIN(height, g->rows - i), 0, g->columns);
        p->blocks->multiply(&p->weights, (tn_rounded_run *)j->workspace + (row + i) * runs, column,
                            &part);
        p->floats->finish(&part);
    }
}

static void multiply_part(void *context, size_t task, int thread)
{
    const job *j = context;
    const tn_gemm *g = j->gemm;
    size_t units = tn_ceil_div(g->columns, j->column_unit);
    tn_span rows = tn_share(g->rows, j->row_parts, task / j->column_parts);
    tn_span own = tn_share(units, j->column_parts, task % j->column_parts);
    size_t column = own.first * j->column_unit, end = TN_MIN(own.end * j->column_unit, g->columns);
    tn_gemm part = tn_gemm_part(g, rows.first, rows.end - rows.first, column, end - column);
    if (j->product->weights.rounds_inputs)
        multiply_rounded(j, &part, rows.first, column);
    else if (g->rows <= MOST_DIRECT_ROWS)
        multiply_directly(j, &part, column);
    else
        multiply_widened(j, &part, column,
                         (float *)j->workspace + (size_t)thread * band_floats(j->product));
}

static void round_rows(void *context, size_t task, int thread)
{
    (void)thread;
    const job *j = context;
    const tn_compact *w = &j->product->weights;
    size_t end = TN_MIN((task + 1) * LEAST_PART_ROWS, j->gemm->rows);
    for (size_t i = task * LEAST_PART_ROWS; i < end; i++)
        j->product->compact->round_row(w, j->gemm->a + i * j->gemm->a_stride,
                                       (tn_rounded_run *)j->workspace + i * tn_runs_in_row(w));
}

void tn_multiply_compact(const tn_compact_product *p, const tn_gemm *gemm, void *workspace,
                         tn_pool *pool)
{
    tn_gemm g = *gemm;
    g.w = p->weights.panels; /* parts of the product move this pointer, by a stride of 0 */
    g.panel_stride = 0;
    job j = {p, &g, pool, workspace, TN_COMPACT_COLUMNS, 1, 1};
    if (p->weights.rounds_inputs)
        tn_parallel(pool, tn_ceil_div(g.rows, LEAST_PART_ROWS), round_rows, &j);
    else if (g.rows > MOST_DIRECT_ROWS)
        j.column_unit = p->floats->tile_panels * TN_PANEL;

    size_t threads = (size_t)tn_pool_threads(pool);
    double work = (double)(g.rows + 1) * (double)g.columns * (double)g.depth;
    size_t most = g.rows <= MOST_DIRECT_ROWS ? threads : threads * TASKS_PER_THREAD;
    size_t tasks = threads == 1 ? 1 : (size_t)TN_MIN(work / LEAST_TASK_WORK + 1, (double)most);
    j.row_parts = TN_MAX(TN_MIN(g.rows / (4 * LEAST_PART_ROWS), tasks), 1);
    j.column_parts = TN_MIN(tn_ceil_div(tasks, j.row_parts), tn_ceil_div(g.columns, j.column_unit));
    j.row_parts = TN_MAX(TN_MIN(g.rows / LEAST_PART_ROWS, tasks / j.column_parts), 1);
    tn_parallel(pool, j.row_parts * j.column_parts, multiply_part, &j);
}
