/* softmax(masks(scale * queries * keys')) * values, without ever holding all the scores.
 *
 * The results are those of the separate operators, within rounding, for infinities and NaN too. */
#pragma once

#include <stdint.h>

#include "kernels/isa.h"
#include "kernels/layout.h"

#define TN_MAX_MASKS 3

/* The tiled kernel takes queries in groups, and keys in blocks. */
#define TN_QUERY_GROUP 16
#define TN_KEY_BLOCK 64
#define TN_MAX_TILED_QUERIES 256

/* Element (i, j) is at data[i * row_stride + j * column_stride]. */
typedef struct tn_strided {
    const float *data;
    size_t row_stride, column_stride;
} tn_strided;

typedef enum tn_mask_kind {
    TN_MASK_ADD,        /* adds `factor` times a float */
    TN_MASK_ADD_EITHER, /* adds `if_true` or `if_false`, as a boolean says */
    TN_MASK_REPLACE,    /* the score becomes `fill` where a boolean is `replaced_when` */
    TN_MASK_CAUSAL,     /* the score becomes `fill` where key > query + `offset` */
    TN_MASK_RECENT      /* the score becomes `fill` where key <= query + `offset` */
} tn_mask_kind;

typedef struct tn_mask {
    tn_mask_kind kind;
    const void *data;
    size_t query_stride, key_stride; /* in elements; the second is 0 or 1 */
    float factor, if_true, if_false, fill;
    bool replaced_when;
    int64_t offset;
} tn_mask;

/* Whether the mask follows from the positions, and has no data. */
static inline bool tn_mask_is_diagonal(const tn_mask *mask)
{
    return mask->kind == TN_MASK_CAUSAL || mask->kind == TN_MASK_RECENT;
}

/* Which weights are 0 where a plain softmax gives NaN. */
typedef enum tn_guard { TN_GUARD_NONE, TN_GUARD_FULLY_MASKED, TN_GUARD_ANY_NAN } tn_guard;

/* One head. */
typedef struct tn_attention {
    size_t query_count, key_count, depth, value_depth; /* the second is not 0 */
    tn_strided queries, keys, values;                  /* each has a row for each position */
    float *out;
    size_t out_stride;

    float scale;
    float softcap; /* if not 0, scores become softcap * tanh(score / softcap) before the masks */
    tn_mask masks[TN_MAX_MASKS];
    int mask_count;
    tn_guard guard;
} tn_attention;

typedef struct tn_attention_kernels {
    /* Each computes the results of `count` queries from `first` on, whose bits do not depend on
     * that range. The first takes up to TN_MAX_TILED_QUERIES from the start of a group. The second
     * takes one query at a time, which is quicker when there are very few. */
    void (*attend_tiled)(const tn_attention *head, size_t first, size_t count, float *workspace);
    void (*attend_singly)(const tn_attention *head, size_t first, size_t count, float *workspace);
} tn_attention_kernels;

TN_DECLARE_KERNELS(tn_attention_kernels, tn_attention_kernels_for)

/* The floats of aligned workspace that either kernel needs for `count` queries. */
static inline size_t tn_attention_workspace(const tn_attention *head, size_t count)
{
    size_t depths = tn_round_up(head->depth, 16) + tn_round_up(head->value_depth, 16);
    size_t rows = tn_round_up(count, TN_QUERY_GROUP) + TN_KEY_BLOCK;
    return rows * depths + tn_round_up(head->key_count, 16);
}
