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
#define PART_UNIT 32 /* columns, which activations take in one batch */
#define TASKS_PER_THREAD 12
#define LEAST_TASK_WORK 500000

/* From Zen 3 on, AMD's cores start two additions in the same cycle as two multiply-adds. They are
 * also the first of AMD's to have VPCLMULQDQ, by which they are known here. */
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
    float mean_square; /* that its rows are scaled to; 0 while it holds none */
} held_block;

/* A task is one part of the columns of one product, for one block of rows. */
typedef struct division {
    const tn_paired_kernels *kernels;
    const tn_paired_gemm *products;
    size_t row_blocks, part_columns, parts; /* the last counts those of all products */
    char *workspace;
    size_t workspace_each;
} division;

static division divide_rows(const tn_gemm *g, size_t threads)
{
    size_t most = TN_MIN(TN_MAX(BLOCK_FLOATS / g->depth, LEAST_BLOCK_ROWS), TN_PAIRED_MAX_ROWS);
    size_t tiles = tn_ceil_div(g->rows, TN_PAIRED_ROW_UNIT);
    division d = {.row_blocks = tn_ceil_div(tiles, most / TN_PAIRED_ROW_UNIT)};
    /* Threads that share a block each arrange it, so give each its own if there are rows enough. */
    if (g->rows >= threads * LEAST_BLOCK_ROWS)
        d.row_blocks = tn_round_up(d.row_blocks, threads);
    size_t elements = tn_ceil_div(tiles, d.row_blocks) * TN_PAIRED_ROW_UNIT * g->depth;
    d.workspace_each = sizeof(held_block) + sizeof(tn_paired_rows) + elements * sizeof(float);
    return d;
}

static void divide_columns(division *d, size_t count, size_t threads)
{
    const tn_gemm *first = &d->products[0].gemm;
    size_t columns = 0;
    for (size_t i = 0; i < count; i++)
        columns += d->products[i].gemm.columns;
    double work = (double)first->rows * (double)columns * (double)first->depth;
    size_t tasks = (size_t)TN_MIN(work / LEAST_TASK_WORK + 1, (double)threads * TASKS_PER_THREAD);
    size_t parts = threads == 1 ? 1 : tn_ceil_div(tasks, d->row_blocks);
    d->part_columns = tn_round_up(tn_ceil_div(columns, parts), PART_UNIT);
    for (size_t i = 0; i < count; i++)
        d->parts += tn_ceil_div(d->products[i].gemm.columns, d->part_columns);
}

size_t tn_paired_workspace(const tn_gemm *gemm, const tn_pool *pool)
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
    size_t rows = d->products[0].gemm.rows, tiles = tn_ceil_div(rows, TN_PAIRED_ROW_UNIT);
    return TN_MIN(tiles * block / d->row_blocks * TN_PAIRED_ROW_UNIT, rows);
}

static void multiply_part(void *context, size_t task, int thread)
{
    const division *d = context;
    const tn_paired_gemm *p = d->products;
    size_t block = task / d->parts, column = task % d->parts * d->part_columns;
    for (; column >= p->gemm.columns; p++)
        column -= tn_round_up(p->gemm.columns, d->part_columns);
    size_t row = first_row_of(d, block), rows = first_row_of(d, block + 1) - row;
    tn_gemm part = tn_gemm_part(&p->gemm, row, rows, column,
                                TN_MIN(p->gemm.columns - column, d->part_columns));

    held_block *held = held_by(d, thread);
    tn_paired_rows *arranged = (tn_paired_rows *)(held + 1);
    if (held->index != block || held->mean_square != p->pairing.mean_square)
        d->kernels->arrange(&part, p->pairing.mean_square, arranged);
    *held = (held_block){block, p->pairing.mean_square};
    d->kernels->multiply(&part, p->pairing.column_terms + column, arranged);
}

void tn_paired_parallel(const tn_paired_kernels *kernels, const tn_paired_gemm *products,
                        size_t count, void *workspace, tn_pool *pool)
{
    size_t threads = (size_t)tn_pool_threads(pool);
    division d = divide_rows(&products[0].gemm, threads);
    d.kernels = kernels;
    d.products = products;
    d.workspace = workspace;
    divide_columns(&d, count, threads);
    for (int thread = 0; thread < (int)threads; thread++)
        *held_by(&d, thread) = (held_block){0};
    tn_parallel(pool, d.row_blocks * d.parts, multiply_part, &d);
}
