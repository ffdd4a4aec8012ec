/* Decides when to use Strassen's product, and divides one among threads. */
#include "kernels/strassen.h"

#include <stdalign.h>
#include <stdint.h>

#define LEAST_DEPTH 192
#define LEAST_COLUMNS 192

/* The floats of `a` in a block, unless that leaves too few rows to repay summing the weights. */
#define BLOCK_FLOATS 81920
#define LEAST_BLOCK_ROWS ((size_t)2 * TN_STRASSEN_LEAST_ROWS)
#define TASKS_PER_THREAD 12
#define LEAST_TASK_WORK 500000

/* With AVX-512 it was no quicker, even in tiles that fill the registers. Neon was not timed. */
bool tn_strassen_suits_weights(tn_isa isa, size_t depth, size_t columns)
{
    return isa == TN_ISA_AVX2 && depth % TN_STRASSEN_DEPTH_UNIT == 0 && depth >= LEAST_DEPTH &&
           columns >= LEAST_COLUMNS;
}

bool tn_strassen_suits_rows(size_t rows)
{
    return rows >= TN_STRASSEN_LEAST_ROWS;
}

/* One thread's workspace starts with this, and goes on with a tn_strassen_block. */
typedef struct held_block {
    alignas(64) size_t index; /* SIZE_MAX while it holds none */
} held_block;

/* A deep product goes in stages. A task is one part of the columns of one product, for one block of
 * rows, in one stage. */
typedef struct division {
    const tn_strassen_kernels *kernels;
    const tn_gemm *products;
    size_t stage_depth, first_term;
    size_t row_blocks, part_columns, parts; /* the last counts those of all products */
    char *workspace;
    size_t workspace_each;
} division;

static division divide_rows(const tn_gemm *g, size_t threads)
{
    size_t stages = tn_ceil_div(g->depth, TN_STRASSEN_MOST_DEPTH), twins = tn_ceil_div(g->rows, 2);
    division d = {.stage_depth =
                      tn_round_up(tn_ceil_div(g->depth, stages), TN_STRASSEN_DEPTH_UNIT)};
    size_t most = TN_MIN(BLOCK_FLOATS / d.stage_depth, TN_STRASSEN_MOST_ROWS);
    d.row_blocks = tn_ceil_div(twins, TN_MAX(most, LEAST_BLOCK_ROWS) / 2);
    /* Threads that share a block each arrange it, so give each its own if there are rows enough. */
    if (g->rows >= threads * LEAST_BLOCK_ROWS)
        d.row_blocks = tn_round_up(d.row_blocks, threads);
    size_t stride = tn_strassen_stride(2 * tn_ceil_div(twins, d.row_blocks), d.stage_depth);
    d.workspace_each = sizeof(held_block) + sizeof(tn_strassen_block) +
                       TN_STRASSEN_PRODUCTS * stride * sizeof(float);
    return d;
}

static void divide_columns(division *d, size_t count, size_t threads)
{
    size_t columns = 0;
    for (size_t i = 0; i < count; i++)
        columns += d->products[i].columns;
    double work = (double)d->products->rows * (double)columns * (double)d->stage_depth;
    size_t tasks = (size_t)TN_MIN(work / LEAST_TASK_WORK + 1, (double)threads * TASKS_PER_THREAD);
    size_t parts = threads == 1 ? 1 : tn_ceil_div(tasks, d->row_blocks);
    d->part_columns = tn_round_up(tn_ceil_div(columns, parts), TN_STRASSEN_COLUMN_UNIT);
    for (size_t i = 0; i < count; i++)
        d->parts += tn_ceil_div(d->products[i].columns, d->part_columns);
}

size_t tn_strassen_workspace(const tn_gemm *gemm, const tn_pool *pool)
{
    size_t threads = (size_t)tn_pool_threads(pool);
    return threads * divide_rows(gemm, threads).workspace_each;
}

static held_block *held_by(const division *d, int thread)
{
    return (held_block *)(d->workspace + (size_t)thread * d->workspace_each);
}

static size_t first_row_of(const division *d, size_t block)
{
    size_t rows = d->products->rows;
    return TN_MIN(tn_ceil_div(rows, 2) * block / d->row_blocks * 2, rows);
}

static void multiply_part(void *context, size_t task, int thread)
{
    const division *d = context;
    const tn_gemm *p = d->products;
    size_t block = task / d->parts, column = task % d->parts * d->part_columns;
    for (; column >= p->columns; p++)
        column -= tn_round_up(p->columns, d->part_columns);
    size_t row = first_row_of(d, block), rows = first_row_of(d, block + 1) - row;
    tn_gemm part = tn_gemm_part(p, row, rows, column, TN_MIN(p->columns - column, d->part_columns));
    part = tn_gemm_stage(&part, d->first_term, TN_MIN(p->depth - d->first_term, d->stage_depth));

    held_block *held = held_by(d, thread);
    tn_strassen_block *arranged = (tn_strassen_block *)(held + 1);
    if (held->index != block)
        d->kernels->arrange(&part, arranged);
    held->index = block;
    d->kernels->multiply(&part, arranged);
}

void tn_strassen_parallel(const tn_strassen_kernels *kernels, const tn_gemm *products, size_t count,
                          void *workspace, tn_pool *pool)
{
    size_t threads = (size_t)tn_pool_threads(pool);
    division d = divide_rows(products, threads);
    d.kernels = kernels;
    d.products = products;
    d.workspace = workspace;
    divide_columns(&d, count, threads);
    for (; d.first_term < products->depth; d.first_term += d.stage_depth) {
        for (int thread = 0; thread < (int)threads; thread++)
            held_by(&d, thread)->index = SIZE_MAX;
        tn_parallel(pool, d.row_blocks * d.parts, multiply_part, &d);
    }
}
