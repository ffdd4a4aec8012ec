/* Decoding the boxes of a detector's head that has no non-maximum suppression. */
#include "report/raw_head.h"

#include <math.h>
#include <stdlib.h>

#include "report/difference.h"

/* The defaults of YOLO's own tools. */
#define LEAST_SCORE 0.25
#define MOST_OVERLAP 0.45
#define MOST_BOXES 300
#define LEAST_ANCHORS 64

enum { LEFT, TOP, RIGHT, BOTTOM, SCORE, CLASS, COLUMNS };
typedef double box[COLUMNS];

static size_t anchor_count(const tn_raw_head *head, const tn_array *output)
{
    return (size_t)output->shape[1 + head->has_anchors_last];
}

static double field(const tn_raw_head *head, const tn_array *output, size_t picture, size_t anchor,
                    size_t index)
{
    size_t rows = (size_t)output->shape[1], columns = (size_t)output->shape[2];
    size_t at = head->has_anchors_last ? index * columns + anchor : anchor * columns + index;
    return tn_array_number(output, picture * rows * columns + at);
}

static bool lies_within(const tn_raw_head *head, const tn_array *output, size_t index, double most)
{
    for (size_t anchor = 0; anchor < anchor_count(head, output); anchor++) {
        double value = field(head, output, 0, anchor, index);
        if (!(value >= -1e-6 && value <= most))
            return false;
    }
    return true;
}

bool tn_find_raw_head(const tn_graph *graph, const tn_array *output, tn_raw_head *out)
{
    if (graph->input_count == 0 || graph->inputs[0]->tensor.rank != 4 || output->rank != 3 ||
        output->kind != TN_ARRAY_TENSOR || !tn_dtype_is_float(output->dtype) ||
        tn_array_count(output) == 0)
        return false;
    *out = (tn_raw_head){.has_anchors_last = output->shape[2] > output->shape[1]};
    size_t fields = (size_t)output->shape[2 - out->has_anchors_last];
    while (4 + out->score_count < fields && lies_within(out, output, 4 + out->score_count, 1))
        out->score_count++;
    return out->score_count > 0 && anchor_count(out, output) >= LEAST_ANCHORS &&
           !lies_within(out, output, 0, 1) && lies_within(out, output, 2, INFINITY) &&
           lies_within(out, output, 3, INFINITY);
}

static void decode(const tn_raw_head *head, const tn_array *output, size_t picture, size_t anchor,
                   box out)
{
    for (size_t axis = 0; axis < 2; axis++) {
        double centre = field(head, output, picture, anchor, axis);
        double half = field(head, output, picture, anchor, 2 + axis) / 2;
        out[LEFT + axis] = centre - half;
        out[RIGHT + axis] = centre + half;
    }
    size_t first = !head->has_anchors_last && head->score_count > 1;
    out[SCORE] = out[CLASS] = 0;
    for (size_t i = first; i < head->score_count; i++) {
        double score = field(head, output, picture, anchor, 4 + i);
        out[CLASS] = score > out[SCORE] ? (double)(i - first) : out[CLASS];
        out[SCORE] = fmax(score, out[SCORE]);
    }
    out[SCORE] *= first ? field(head, output, picture, anchor, 4) : 1;
}

static int by_falling_score(const void *a, const void *b)
{
    double left = ((const double *)a)[SCORE], right = ((const double *)b)[SCORE];
    return (left < right) - (left > right);
}

static bool suppresses(const box a, const box b)
{
    double common = fmax(fmin(a[RIGHT], b[RIGHT]) - fmax(a[LEFT], b[LEFT]), 0) *
                    fmax(fmin(a[BOTTOM], b[BOTTOM]) - fmax(a[TOP], b[TOP]), 0);
    double both =
        (a[RIGHT] - a[LEFT]) * (a[BOTTOM] - a[TOP]) + (b[RIGHT] - b[LEFT]) * (b[BOTTOM] - b[TOP]);
    return a[CLASS] == b[CLASS] && common > MOST_OVERLAP * (both - common);
}

bool tn_decode_boxes(tn_arena *arena, const tn_raw_head *head, const tn_array *output,
                     size_t picture, tn_array *out)
{
    box *boxes = TN_NEW(arena, box, anchor_count(head, output));
    int64_t *shape = TN_NEW(arena, int64_t, 2);
    if (!boxes || !shape)
        return false;
    size_t count = 0, kept = 0;
    for (size_t anchor = 0; anchor < anchor_count(head, output); anchor++) {
        decode(head, output, picture, anchor, boxes[count]);
        count += boxes[count][SCORE] >= LEAST_SCORE;
    }
    qsort(boxes, count, sizeof *boxes, by_falling_score);
    for (size_t i = 0; i < count && kept < MOST_BOXES; i++) {
        size_t better = 0;
        while (better < kept && !suppresses(boxes[better], boxes[i]))
            better++;
        for (int column = 0; column < COLUMNS && better == kept; column++)
            boxes[kept][column] = boxes[i][column];
        kept += better == kept;
    }
    shape[0] = (int64_t)kept;
    shape[1] = COLUMNS;
    *out = (tn_array){.dtype = TN_FLOAT64, .rank = 2, .shape = shape, .data = boxes};
    return true;
}
