/* Each thread packs a band of the right factor's columns, and multiplies by it while it is in the
 * cache. A product of very few rows would not repay that, and takes dot products where it can. */
#include "cpu/steps/unpacked_product.h"

#include <string.h>

#define MOST_DOTTED_ROWS 3
#define LEAST_BAND_FLOATS 16384
#define LEAST_PART_ROWS 48
#define LEAST_TASK_WORK 100000
#define TASKS_PER_THREAD 8

/* An item is one band of columns, for one part of the rows, of one matrix. */
typedef struct job {
    const tn_unpacked_product *product;
    const tn_gemm_kernels *gemm;
    const tn_dot_kernels *dot;
    const tn_pool *pool;
    bool takes_dots;
    size_t band, bands, part_rows, parts, items, tasks;
    float *workspace;
    size_t workspace_each;
} job;

static bool has_dense_columns(const tn_unpacked_product *p)
{
    return p->right.row_stride == 1 || p->right.rows == 1;
}

static void take_dots(const job *j, const tn_gemm *g, const float *right)
{
    for (size_t i = 0; i < g->rows; i++)
        j->dot->dot(g->a + i * g->a_stride, g->depth, right, j->product->right.column_stride,
                    g->columns, g->c + i * g->c_stride);
}

static void pack_band(const job *j, const tn_gemm *g, const float *right, float *packed)
{
    const tn_unpacked_product *p = j->product;
    if (has_dense_columns(p))
        j->gemm->pack_transposed(g->depth, g->columns, right, p->right.column_stride, packed);
    else
        j->gemm->pack(g->depth, g->columns, right, p->right.row_stride, packed);
}

static void multiply_item(const job *j, size_t item, float *workspace)
{
    const tn_unpacked_product *p = j->product;
    size_t matrix = item / j->bands / j->parts, row = item / j->bands % j->parts * j->part_rows;
    size_t column = item % j->bands * j->band;
    tn_gemm g = {
        .rows = TN_MIN(p->out.rows - row, j->part_rows),
        .columns = TN_MIN(p->out.columns - column, j->band),
        .depth = p->left.columns,
        .a = (float *)tn_stack_matrix(&p->left, &p->out, matrix) + row * p->left.row_stride,
        .a_stride = p->left.row_stride,
        .w = workspace,
        .panel_stride = p->left.columns * TN_PANEL,
        .c = (float *)tn_stack_matrix(&p->out, &p->out, matrix) + row * p->out.row_stride + column,
        .c_stride = p->out.row_stride,
    };
    const float *right =
        (float *)tn_stack_matrix(&p->right, &p->out, matrix) + column * p->right.column_stride;
    if (j->takes_dots) {
        take_dots(j, &g, right);
    } else {
        pack_band(j, &g, right, workspace);
        tn_gemm_serial(j->gemm, &g, j->pool);
    }
}

static void multiply_items(void *context, size_t task, int thread)
{
    const job *j = context;
    size_t end = j->items * (task + 1) / j->tasks;
    for (size_t item = j->items * task / j->tasks; item < end && !tn_pool_is_stopped(j->pool);
         item++)
        multiply_item(j, item, j->workspace + (size_t)thread * j->workspace_each);
}

/* Rows are divided only if there are too few bands for the threads, since each part packs anew. */
static void divide(job *j, size_t threads)
{
    const tn_stack *out = &j->product->out;
    size_t depth = j->product->left.columns, matrices = tn_stack_size(out);
    j->band = tn_round_up(tn_ceil_div(LEAST_BAND_FLOATS, depth), TN_GEMM_COLUMN_UNIT);
    j->band = TN_MIN(j->band, tn_round_up(out->columns, TN_PANEL));
    j->bands = tn_ceil_div(out->columns, j->band);

    size_t parts = threads == 1 ? 1 : tn_ceil_div(2 * threads, matrices * j->bands);
    j->part_rows = tn_round_up(tn_ceil_div(out->rows, parts), TN_GEMM_ROW_UNIT);
    j->part_rows = TN_MAX(j->part_rows, LEAST_PART_ROWS);
    j->parts = tn_ceil_div(out->rows, j->part_rows);
    j->items = matrices * j->parts * j->bands;

    /* Reading the right factor takes about as long as a tile of rows. */
    double work =
        (double)(matrices * out->columns) * (double)(out->rows + TN_GEMM_ROW_UNIT) * (double)depth;
    size_t most = TN_MIN(j->items, threads * TASKS_PER_THREAD);
    j->tasks = (size_t)TN_MIN(work / LEAST_TASK_WORK + 1, (double)most);
}

tn_status tn_multiply_unpacked(tn_call *c, const tn_unpacked_product *p)
{
    size_t depth = p->left.columns, threads = (size_t)tn_pool_threads(c->pool);
    if (depth == 0) {
        memset(p->out.tensor.data, 0, tn_byte_size(&p->out.tensor));
        return TN_OK;
    }
    job j = {.product = p, .gemm = tn_gemm_kernels_for(p->isa), .dot = tn_dot_kernels_for(p->isa)};
    j.pool = c->pool;
    j.takes_dots = has_dense_columns(p) && (p->out.rows <= MOST_DOTTED_ROWS || p->out.columns == 1);
    divide(&j, threads);
    j.workspace_each = j.takes_dots ? 0 : j.band * depth;
    j.workspace = tn_scratch(c, threads, j.workspace_each * sizeof(float));
    if (!j.workspace)
        return c->err->status;
    tn_parallel(c->pool, j.tasks, multiply_items, &j);
    return TN_OK;
}
