/* Decoding the boxes of a detector's head that has no non-maximum suppression, as YOLO's has not.
 */
#pragma once

#include "base/arena.h"
#include "graph/graph.h"

/* Each anchor has a centre, a width and a height, then scores, and perhaps more. */
typedef struct tn_raw_head {
    size_t score_count;
    bool has_anchors_last; /* else anchors come first, and the first score is an objectness */
} tn_raw_head;

/* Whether the graph takes a picture, and `output` holds such anchors. */
bool tn_find_raw_head(const tn_graph *graph, const tn_array *output, tn_raw_head *out);

/* The boxes that an application would draw for one of the batch's pictures, as rows of corners, a
 * score and a class. False when out of memory. */
bool tn_decode_boxes(tn_arena *arena, const tn_raw_head *head, const tn_array *output,
                     size_t picture, tn_array *out);
