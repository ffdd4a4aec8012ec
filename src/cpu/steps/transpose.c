/* A vector kernel for float32 Transposes that swap two runs of axes, as moving channels does. */
#include <string.h>

#include "cpu/fuse/images.h"
#include "cpu/step.h"
#include "kernels/gemm.h"

/* The longer side of a matrix is cut into pieces of about this many floats. */
#define PIECE_FLOATS 16384

/* From [matrices][rows][columns] to [matrices][columns][rows]. */
typedef struct job {
    const tn_gemm_kernels *kernels;
    size_t rows, columns, piece, pieces;
    const float *from;
    float *to;
} job;

/* Finds the first axis that moves and the axis that comes to its place, if all from there on are
 * only rotated. */
static bool is_rotation(const tn_node *node, int rank, int *first, int *middle)
{
    int64_t perm[TN_MAX_RANK];
    tn_read_perm(node, perm);
    for (*first = 0; *first < rank && perm[*first] == *first;)
        ++*first;
    if (*first == rank)
        return false;
    *middle = (int)perm[*first];
    for (int i = *first; i < rank; i++)
        if (perm[i] != *first + (*middle + i - 2 * *first) % (rank - *first))
            return false;
    return true;
}

static void transpose_piece(void *context, size_t task, int thread)
{
    (void)thread;
    const job *j = context;
    size_t matrix = task / j->pieces * j->rows * j->columns, start = task % j->pieces * j->piece;
    size_t row = j->rows > j->columns ? start : 0, column = start - row;
    size_t rows = j->rows > j->columns ? TN_MIN(j->rows - row, j->piece) : j->rows;
    size_t columns = j->rows > j->columns ? j->columns : TN_MIN(j->columns - column, j->piece);
    j->kernels->transpose(rows, columns, j->from + matrix + row * j->columns + column, j->columns,
                          j->to + matrix + column * j->rows + row, j->rows);
}

static tn_status run_transpose(tn_call *c)
{
    const tn_tensor *x = c->in[0];
    int first, middle;
    if (!is_rotation(c->node, x->rank, &first, &middle))
        return tn_run_plain_kernel(c);
    job j = {tn_swapped_kernels(c), tn_count_between(x, first, middle),
             tn_count_between(x, middle, x->rank), .from = x->data, .to = c->out[0]->data};
    size_t shorter = TN_MIN(j.rows, j.columns), longer = TN_MAX(j.rows, j.columns);
    if (shorter == 1) {
        memcpy(j.to, j.from, tn_byte_size(x));
        return TN_OK;
    }
    if (shorter * longer < TN_PANEL * TN_PANEL)
        return tn_run_plain_kernel(c);
    j.piece = tn_round_up(tn_ceil_div(PIECE_FLOATS, shorter), 4 * TN_PANEL);
    j.pieces = tn_ceil_div(longer, j.piece);
    tn_parallel(tn_count(x) > 2 * PIECE_FLOATS ? c->pool : NULL,
                tn_count_between(x, 0, first) * j.pieces, transpose_piece, &j);
    return TN_OK;
}

static void tune_transpose(tn_builder *b, tn_node *node)
{
    if (tn_is(node, "Transpose") && tn_is_float32(node->inputs[0], 2) &&
        !node->outputs[0]->is_constant)
        tn_swap_kernel(b, node, run_transpose, 0, tn_gemm_kernels_for(tn_choose_isa()));
}

tn_status tn_tune_transposes(tn_graph *graph, tn_error *err)
{
    return tn_fuse_each(graph, tune_transpose, err);
}
