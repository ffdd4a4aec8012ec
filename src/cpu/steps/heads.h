/* Running the attention kernels over every head of a step. */
#pragma once

#include "cpu/fuse/operand.h"
#include "kernels/attention.h"

typedef struct tn_heads {
    const tn_attention_kernels *kernels;
    tn_attention settings; /* all but the sizes, the pointers and the strides */
    tn_stack out;          /* the others are broadcast to its leading axes */
    tn_stack queries, keys, values, masks[TN_MAX_MASKS]; /* the first three have a row a position */

    size_t key_count;
    const int64_t *key_counts; /* if not NULL, lower counts for each index of the first axis */
    bool queries_come_last;    /* diagonal masks shift, so that the last query meets the last key */
} tn_heads;

tn_status tn_attend(tn_call *c, const tn_heads *heads);
