/* What the passes share: visiting nodes, and putting steps in their place. */
#pragma once

#include "ops/match.h"

/* Looks at one node, where the builder stands. It may change any part of the graph. */
typedef void (*tn_fuse_fn)(tn_builder *b, tn_node *node);

/* Calls `fuse` on each node that the graph has now and still has by then, first to last or last to
 * first. It stops at the first error of a builder. */
tn_status tn_fuse_each(tn_graph *graph, tn_fuse_fn fuse, tn_error *err);
tn_status tn_fuse_each_backward(tn_graph *graph, tn_fuse_fn fuse, tn_error *err);

/* Moves the builder to the producer of `result`, before which all of a pattern's inputs are made.
 * It keeps its origin. */
void tn_build_at(tn_builder *b, const tn_value *result);
/* Emits a step of one output. */
tn_value *tn_emit_step(tn_builder *b, const tn_op *op, const void *state, tn_inputs inputs);
/* Puts `made` in the place of `old`, with all that is known of its shape, and removes the nodes
 * that only led to `old`. It does nothing after a failure. */
void tn_substitute(tn_builder *b, tn_value *old, tn_value *made);
/* A lasting copy, to be a step's state; NULL after a failure. */
void *tn_keep_state(tn_builder *b, const void *state, size_t size);

/* Gives a primitive another kernel, and leaves all else about the node as it is. */
void tn_swap_kernel(tn_builder *b, tn_node *node, tn_kernel_fn run, unsigned more_flags,
                    const void *kernels);
/* For a kernel that may give up halfway: its output then does not take an input's place. */
void tn_keep_swapped_inputs(tn_node *node);
/* In that kernel: those `kernels`; and the primitive's own, for what it does not cover. */
const void *tn_swapped_kernels(const tn_call *c);
tn_status tn_run_plain_kernel(tn_call *c);
