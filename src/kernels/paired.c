/* Decides when to pair the terms of a matrix product, and divides one among threads. */
#include "kernels/paired.h"

#include <stdalign.h>
#include <stdint.h>

#define LEAST_DEPTH 192
#define LEAST_COLUMNS 192
#define LEAST_ROWS 16

/* The floats of `a` in a block, which stays in the second-level cache while the weights pass. */
#define BLOCK_FLOATS 81920
#define LEAST_BLOCK_ROWS 64
#define TASKS_PER_THREAD 12
#define LEAST_TASK_WORK 500000

/* From Zen 3 on, AMD's cores start two additions in the same cycle as two multiply-adds. */
static bool has_spare_adders(tn_isa isa)
{
#ifdef __x86_64__
    return isa == TN_ISA_AVX2 && __builtin_cpu_is("amd") && __builtin_cpu_supports("vpclmulqdq");
#else
    (void)isa;
    return false;
#endif
}

bool tn_pairing_suits_weights(tn_isa isa, size_t depth, size_t columns)
{
    return depth % TN_PAIRED_DEPTH_UNIT == 0 && depth >= LEAST_DEPTH && columns >= LEAST_COLUMNS &&
           has_spare_adders(isa);
}

bool tn_pairing_suits_rows(size_t rows)
{
    return rows >= LEAST_ROWS;
}

/* One thread's workspace starts with this, and goes on with a tn_paired_rows. */
typedef struct held_block {
    alignas(64) size_t index;
} held_block;

typedef struct division {
    const tn_paired_kernels *kernels;
    const tn_gemm *gemm;
    const tn_pairing *pairing;
    size_t row_blocks, column_parts;
    char *workspace;
    size_t workspace_each;
} division;

static division divide(const tn_gemm *g, size_t threads)
{
    size_t most = TN_MIN(TN_MAX(BLOCK_FLOATS / g->depth, LEAST_BLOCK_ROWS), TN_PAIRED_MAX_ROWS);
    size_t tiles = tn_ceil_div(g->rows, TN_PAIRED_ROW_UNIT);
    division d = {.gemm = g, .row_blocks = tn_ceil_div(tiles, most / TN_PAIRED_ROW_UNIT)};
    /* Threads that share a block each arrange it, so give each its own if there are rows enough. */
    if (g->rows >= threads * LEAST_BLOCK_ROWS)
        d.row_blocks = tn_round_up(d.row_blocks, threads);

    double work = (double)g->rows * (double)g->columns * (double)g->depth;
    size_t tasks = (size_t)TN_MIN(work / LEAST_TASK_WORK + 1, (double)threads * TASKS_PER_THREAD);
    d.column_parts = threads == 1 ? 1 : tn_ceil_div(tasks, d.row_blocks);
    d.column_parts = TN_MIN(d.column_parts, tn_ceil_div(g->columns, 2 * TN_PANEL));

    size_t elements = tn_ceil_div(tiles, d.row_blocks) * TN_PAIRED_ROW_UNIT * g->depth;
    d.workspace_each = sizeof(held_block) + sizeof(tn_paired_rows) + elements * sizeof(float);
    return d;
}

size_t tn_paired_workspace(const tn_gemm *gemm, const tn_pool *pool)
{
    size_t threads = (size_t)tn_pool_threads(pool);
    return threads * divide(gemm, threads).workspace_each;
}

static held_block *held_by(const division *d, int thread)
{
    return (held_block *)(d->workspace + (size_t)thread * d->workspace_each);
}

/* Where part `index` of `parts` nearly equal ones starts. */
static size_t cut(size_t size, size_t unit, size_t parts, size_t index)
{
    return TN_MIN(tn_ceil_div(size, unit) * index / parts * unit, size);
}

static void multiply_part(void *context, size_t task, int thread)
{
    const division *d = context;
    const tn_gemm *g = d->gemm;
    size_t i = task / d->column_parts, j = task % d->column_parts;
    size_t row = cut(g->rows, TN_PAIRED_ROW_UNIT, d->row_blocks, i);
    size_t rows = cut(g->rows, TN_PAIRED_ROW_UNIT, d->row_blocks, i + 1) - row;
    size_t column = cut(g->columns, TN_PANEL, d->column_parts, j);
    size_t columns = cut(g->columns, TN_PANEL, d->column_parts, j + 1) - column;
    tn_gemm part = tn_gemm_part(g, row, rows, column, columns);

    held_block *held = held_by(d, thread);
    tn_paired_rows *arranged = (tn_paired_rows *)(held + 1);
    if (held->index != i)
        d->kernels->arrange(&part, d->pairing->mean_square, arranged);
    held->index = i;
    d->kernels->multiply(&part, d->pairing->column_terms + column, arranged);
}

void tn_paired_parallel(const tn_paired_kernels *kernels, const tn_gemm *gemm,
                        const tn_pairing *pairing, void *workspace, tn_pool *pool)
{
    division d = divide(gemm, (size_t)tn_pool_threads(pool));
    d.kernels = kernels;
    d.pairing = pairing;
    d.workspace = workspace;
    for (int thread = 0; thread < tn_pool_threads(pool); thread++)
        held_by(&d, thread)->index = SIZE_MAX;
    tn_parallel(pool, d.row_blocks * d.column_parts, multiply_part, &d);
}
