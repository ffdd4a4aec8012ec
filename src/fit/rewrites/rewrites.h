/* Rewrites that bring nodes into the forms that accelerators ask for. None knows any target: one is
 * tried on a node that the target does not take, and kept if the target takes the result. */
#pragma once

#include "fit/search.h"

/* In order of preference. `is_quantized` adds those that are exact only for finite data, as an int8
 * core has, and leaves out those whose steps 8 bits cannot hold. */
tn_rewrite_lists tn_target_rewrites(bool is_quantized);
/* The same for rewrites that replace a node together with its producers. */
tn_rewrite_lists tn_target_merges(void);

/* Makes an element-wise node work in the shape that a rewrite left its input in, so that the views
 * between two rewritten nodes cancel. */
extern const tn_rewrite tn_follow_views;
/* The list that puts a node between views with fewer axes. */
extern const tn_rewrite tn_fewer_axes_rewrites[];

/* Whether a pooling node has ceil_mode, and yet leaves out a window that would start in the
 * padding. Runtimes do that at every opset, but ONNX's checker agrees only from
 * TN_DROPPED_WINDOW_OPSET. */
bool tn_drops_last_window(const tn_node *node);
#define TN_DROPPED_WINDOW_OPSET 22
/* The rewrites that take pooling with ceil_mode to an earlier opset. */
extern const tn_rewrite tn_opset_rewrites[];
