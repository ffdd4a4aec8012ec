/* What Attention shares with its fused kernels and with FlexAttention. */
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

tn_status tn_infer_attention(tn_call *c);
double tn_attention_cost(const tn_call *c);

/* The keys or the values for each head of the queries, in the type of those. */
tn_value *tn_heads_for_queries(tn_builder *b, tn_value *x, tn_value *q);
/* By the node's `scale`, or else by the inverse root of the head size. */
tn_value *tn_scale_queries(tn_builder *b, const tn_node *node, tn_value *q);

/* Whether an Attention states head counts that its inputs of rank 4 show. Opset 25 forbids it. */
bool tn_counts_split_heads(const tn_node *node);
