/* What the kernels of Attention share. */
#pragma once

#include "ops/op.h"

/* How many keys before and after its own position a query sees; -1 for all. That position follows
 * the past keys or, without those, is such that the last query stands at the last filled key. */
typedef struct tn_reach {
    int64_t left, right;
} tn_reach;

tn_reach tn_attention_reach(const tn_node *node);

/* Refuses a nonpad_kv_seqlen that is not from 0 to `total`. */
tn_status tn_check_key_counts(tn_call *c, size_t total);
