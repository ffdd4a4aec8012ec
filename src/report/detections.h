/* Comparing two lists of detections. Their order and length change with the slightest noise, so
 * they are matched by overlap. */
#pragma once

#include "graph/graph.h"
#include "report/difference.h"

#define TN_NO_OUTPUT (-1)

/* Which outputs hold what. `boxes` has rows of four corners, or of six numbers: the corners, a
 * score and a class. */
typedef struct tn_detector {
    int boxes, scores, classes;
} tn_detector;

/* Whether the graph ends in a selection of boxes. */
bool tn_find_detector(const tn_graph *graph, tn_detector *out);

/* Pairs each reference detection with the unused one of its class that overlaps it most, and by at
 * least half. Adds the pairs to `differences`, which is by output. Counts the pairs, and the
 * detections of the longer list. False when out of memory. */
bool tn_match_detections(const tn_detector *detector, const tn_array *reference,
                         const tn_array *other, tn_difference *differences, uint64_t *matched,
                         uint64_t *total);

/* The class of the detection with the highest score, or -1. */
int64_t tn_best_detection(const tn_detector *detector, const tn_array *outputs);
