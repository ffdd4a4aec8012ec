/* Reading a stack of matrices from where its elements already lie. The transposes, broadcasts and
 * repeats of heads that lead to a step's operand become strides. */
#pragma once

#include "ops/op.h"

#define TN_UNIT_AXIS (-1)

/* How an operand, of rank 2 or more, lies in its source. */
typedef struct tn_operand {
    int rank;
    int axes[TN_MAX_RANK];        /* of the source, or TN_UNIT_AXIS */
    int64_t repeats[TN_MAX_RANK]; /* how many times over each index of the source counts */
} tn_operand;

/* Along which of its last two axes a step can take consecutive elements. */
enum { TN_DENSE_ROWS = 1, TN_DENSE_COLUMNS = 2 };

typedef struct tn_trace {
    unsigned dense;
    /* A shape that the step broadcasts the operand to in any case, apart from its last
     * `exact_axes`. It may be NULL. */
    const tn_tensor *frame;
    int exact_axes;
    double *scale; /* if not NULL, it takes up the numbers that the operand is multiplied by */
} tn_trace;

/* Follows `value`, of known rank, as far back as the step can read it, and gives that source. */
tn_value *tn_trace_operand(tn_value *value, tn_trace trace, tn_operand *operand);
/* The operand that is all of a tensor of that rank, as it is. */
tn_operand tn_whole_operand(int rank);

/* The operand's shape, with the source's type and data. */
tn_tensor tn_operand_shape(tn_dims *dims, const tn_operand *operand, const tn_tensor *source);

/* An operand at run time. Strides count elements, and are 0 along axes of size 1. */
typedef struct tn_stack {
    tn_tensor tensor;
    size_t strides[TN_MAX_RANK], repeats[TN_MAX_RANK];
    size_t rows, columns, row_stride, column_stride;
} tn_stack;

tn_stack tn_stack_of(const tn_operand *operand, const tn_tensor *source);
/* All the rows of a tensor of rank 1 or more, as one matrix. */
tn_stack tn_rows_of(const tn_tensor *tensor);
/* The number of matrices. */
size_t tn_stack_size(const tn_stack *stack);
/* The first element of the matrix that goes with matrix `index` of `frame`, whose leading axes
 * the stack's are broadcast to. */
void *tn_stack_matrix(const tn_stack *stack, const tn_stack *frame, size_t index);
