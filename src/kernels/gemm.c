/* Divides a matrix product among threads. */
#include "kernels/gemm.h"

#include <math.h>

/* Multiply-adds below which a task does not repay handing it out. */
#define LEAST_TASK_WORK 100000
/* More tasks than threads let the others make up for one that is held up. */
#define TASKS_PER_THREAD 4
#define MOST_WORK_BETWEEN_STOPS 2e9

tn_gemm tn_gemm_part(const tn_gemm *gemm, size_t row, size_t rows, size_t column, size_t columns)
{
    tn_gemm part = *gemm;
    part.rows = rows;
    part.columns = columns;
    if (gemm->row_offsets)
        part.row_offsets += row;
    else
        part.a += row * gemm->a_stride;
    part.w += column / TN_PANEL * gemm->panel_stride;
    if (gemm->row_targets)
        part.row_targets += row;
    size_t target = gemm->row_targets ? 0 : row;
    part.c += target * gemm->c_stride + column;
    part.epilogue = tn_epilogue_at(gemm->epilogue, target, column);
    return part;
}

void tn_gemm_serial(const tn_gemm_kernels *kernels, const tn_gemm *gemm, const tn_pool *pool)
{
    double terms = (double)gemm->depth * (double)TN_MAX(gemm->segment_count, 1);
    double width = (double)tn_round_up(gemm->columns, TN_PANEL);
    if ((double)gemm->rows * width * terms <= MOST_WORK_BETWEEN_STOPS) {
        kernels->multiply(gemm);
        return;
    }
    /* Pieces as square as the product allows read the least. */
    double area = MOST_WORK_BETWEEN_STOPS / terms;
    size_t columns = (size_t)TN_MAX(sqrt(area), area / (double)gemm->rows) + 1;
    columns = tn_round_up(columns, TN_GEMM_COLUMN_UNIT);
    size_t rows =
        tn_round_up((size_t)(area / TN_MIN((double)columns, width)) + 1, TN_GEMM_ROW_UNIT);
    for (size_t row = 0; row < gemm->rows; row += rows)
        for (size_t column = 0; column < gemm->columns; column += columns) {
            if (tn_pool_is_stopped(pool))
                return;
            tn_gemm piece = tn_gemm_part(gemm, row, TN_MIN(rows, gemm->rows - row), column,
                                         TN_MIN(columns, gemm->columns - column));
            kernels->multiply(&piece);
        }
}

typedef struct divided_gemm {
    const tn_gemm_kernels *kernels;
    const tn_gemm *gemm;
    const tn_pool *pool;
    size_t row_parts, column_parts, column_unit;
} divided_gemm;

/* Where part `index` of `parts` nearly equal ones starts. */
static size_t cut(size_t size, size_t unit, size_t parts, size_t index)
{
    return TN_MIN(tn_ceil_div(size, unit) * index / parts * unit, size);
}

static void multiply_part(void *context, size_t task, int thread)
{
    (void)thread;
    const divided_gemm *d = context;
    const tn_gemm *g = d->gemm;
    size_t i = task / d->column_parts, j = task % d->column_parts;
    size_t row = cut(g->rows, TN_GEMM_ROW_UNIT, d->row_parts, i);
    size_t rows = cut(g->rows, TN_GEMM_ROW_UNIT, d->row_parts, i + 1) - row;
    size_t column = cut(g->columns, d->column_unit, d->column_parts, j);
    size_t columns = cut(g->columns, d->column_unit, d->column_parts, j + 1) - column;
    tn_gemm part = tn_gemm_part(g, row, rows, column, columns);
    tn_gemm_serial(d->kernels, &part, d->pool);
}

void tn_gemm_parallel(const tn_gemm_kernels *kernels, const tn_gemm *gemm, tn_pool *pool)
{
    size_t threads = (size_t)tn_pool_threads(pool);
    /* With few rows, fetching the weights takes as long as a whole tile of rows would. */
    double work = (double)TN_MAX(gemm->rows, TN_GEMM_ROW_UNIT) * (double)gemm->columns *
                  (double)gemm->depth * (double)TN_MAX(gemm->segment_count, 1);
    size_t tasks = (size_t)TN_MIN(work / LEAST_TASK_WORK, (double)(threads * TASKS_PER_THREAD));
    if (threads == 1 || tasks < 2 || gemm->rows == 0) {
        tn_gemm_serial(kernels, gemm, pool);
        return;
    }
    if (tasks > threads)
        tasks -= tasks % threads;

    /* Cutting the longer side makes each thread read the least. */
    divided_gemm d = {kernels, gemm, pool, 1, 1, TN_PANEL};
    if (gemm->columns % (tasks * TN_GEMM_COLUMN_UNIT) == 0)
        d.column_unit = TN_GEMM_COLUMN_UNIT;
    size_t row_units = tn_ceil_div(gemm->rows, TN_GEMM_ROW_UNIT);
    size_t column_units = tn_ceil_div(gemm->columns, d.column_unit);
    if (gemm->rows > gemm->columns) {
        d.row_parts = TN_MIN(tasks, row_units);
        d.column_parts = TN_MIN(tasks / d.row_parts, column_units);
    } else {
        d.column_parts = TN_MIN(tasks, column_units);
        d.row_parts = TN_MIN(tasks / d.column_parts, row_units);
    }
    tn_parallel(pool, d.row_parts * d.column_parts, multiply_part, &d);
}
