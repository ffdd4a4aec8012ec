/* Comparing two lists of detections. */
#include "report/detections.h"

#include <math.h>
#include <stdlib.h>

#define LEAST_OVERLAP 0.5

static bool selects(const tn_graph *graph)
{
    for (const tn_node *node = graph->first; node; node = node->next) {
        if (tn_is(node, "NonMaxSuppression") || tn_is(node, "TopK"))
            return true;
        for (int i = 0; i < node->attr_count; i++)
            if (node->attrs[i].kind == TN_ATTR_GRAPH && selects(node->attrs[i].graph))
                return true;
    }
    return false;
}

static const tn_tensor *output_type(const tn_graph *graph, int index)
{
    const tn_tensor *inferred = &tn_output(graph, index)->tensor;
    const tn_tensor *declared = graph->declared_outputs[index];
    bool is_vague =
        inferred->rank < 0 || (inferred->rank > 0 && inferred->dims[inferred->rank - 1] < 0);
    return is_vague && declared ? declared : inferred;
}

bool tn_find_detector(const tn_graph *graph, tn_detector *out)
{
    *out = (tn_detector){TN_NO_OUTPUT, TN_NO_OUTPUT, TN_NO_OUTPUT};
    for (int i = tn_output_count(graph) - 1; i >= 0; i--) {
        const tn_tensor *type = output_type(graph, i);
        if (tn_dtype_is_float(type->dtype) && (type->rank == 2 || type->rank == 3) &&
            (type->dims[type->rank - 1] == 4 || type->dims[type->rank - 1] == 6))
            out->boxes = i;
    }
    if (out->boxes == TN_NO_OUTPUT || !selects(graph))
        return false;
    const tn_tensor *boxes = output_type(graph, out->boxes);
    for (int i = tn_output_count(graph) - 1; i >= 0; i--) {
        const tn_tensor *type = output_type(graph, i);
        if (type->rank != boxes->rank - 1 || type->is_sequence ||
            tn_dim_differs(type->dims[type->rank - 1], boxes->dims[type->rank - 1]))
            continue;
        if (tn_dtype_is_float(type->dtype))
            out->scores = i;
        else if (tn_dtype_in(type->dtype, TN_TYPES_INTEGER))
            out->classes = i;
    }
    return true;
}

typedef struct list {
    const tn_detector *detector;
    const tn_array *outputs, *boxes;
    size_t count, width, per_picture;
} list;

static list list_of(const tn_detector *detector, const tn_array *outputs)
{
    const tn_array *boxes = &outputs[detector->boxes];
    list found = {detector, outputs, boxes, 0, 4, 1};
    if (boxes->rank >= 2 && boxes->shape[boxes->rank - 1] >= 4) {
        found.width = (size_t)boxes->shape[boxes->rank - 1];
        found.count = tn_array_count(boxes) / found.width;
        found.per_picture = TN_MAX((size_t)boxes->shape[boxes->rank - 2], 1);
    }
    return found;
}

/* From an output of its own, or else from a column of the boxes; 0 if there is neither. */
static double field(const list *from, size_t index, int output, size_t column)
{
    if (output != TN_NO_OUTPUT && index < tn_array_count(&from->outputs[output]))
        return tn_array_number(&from->outputs[output], index);
    return column < from->width ? tn_array_number(from->boxes, index * from->width + column) : 0;
}

static double score_of(const list *from, size_t index)
{
    return field(from, index, from->detector->scores, 4);
}

static double class_of(const list *from, size_t index)
{
    return field(from, index, from->detector->classes, 5);
}

static double overlap(const list *a, size_t i, const list *b, size_t j)
{
    double common = 1, first = 1, second = 1;
    bool is_same = true;
    for (size_t axis = 0; axis < 2; axis++) {
        double a0 = field(a, i, TN_NO_OUTPUT, axis), a1 = field(a, i, TN_NO_OUTPUT, axis + 2);
        double b0 = field(b, j, TN_NO_OUTPUT, axis), b1 = field(b, j, TN_NO_OUTPUT, axis + 2);
        common *= fmax(fmin(fmax(a0, a1), fmax(b0, b1)) - fmax(fmin(a0, a1), fmin(b0, b1)), 0);
        first *= fabs(a1 - a0);
        second *= fabs(b1 - b0);
        is_same &= a0 == b0 && a1 == b1;
    }
    return is_same ? 1 : common > 0 ? common / (first + second - common) : 0;
}

static void add_pair(const list *a, size_t i, const list *b, size_t j, tn_difference *differences)
{
    const tn_detector *detector = a->detector;
    for (size_t column = 0; column < a->width; column++)
        tn_difference_add_pair(&differences[detector->boxes], field(a, i, TN_NO_OUTPUT, column),
                               field(b, j, TN_NO_OUTPUT, column));
    if (detector->scores != TN_NO_OUTPUT)
        tn_difference_add_pair(&differences[detector->scores], score_of(a, i), score_of(b, j));
    if (detector->classes != TN_NO_OUTPUT)
        tn_difference_add_pair(&differences[detector->classes], class_of(a, i), class_of(b, j));
}

bool tn_match_detections(const tn_detector *detector, const tn_array *reference,
                         const tn_array *other, tn_difference *differences, uint64_t *matched,
                         uint64_t *total)
{
    list a = list_of(detector, reference), b = list_of(detector, other);
    bool *is_used = calloc(b.count + 1, sizeof *is_used);
    if (!is_used)
        return false;
    for (size_t i = 0; i < a.count; i++) {
        size_t best = b.count;
        double most = nextafter(LEAST_OVERLAP, 0);
        for (size_t j = 0; j < b.count; j++) {
            bool may_pair = !is_used[j] && i / a.per_picture == j / b.per_picture &&
                            class_of(&a, i) == class_of(&b, j);
            double shared = may_pair ? overlap(&a, i, &b, j) : 0;
            best = shared > most ? j : best;
            most = TN_MAX(shared, most);
        }
        if (best < b.count) {
            is_used[best] = true;
            ++*matched;
            add_pair(&a, i, &b, best, differences);
        }
    }
    *total += TN_MAX(a.count, b.count);
    free(is_used);
    return true;
}

int64_t tn_best_detection(const tn_detector *detector, const tn_array *outputs)
{
    list found = list_of(detector, outputs);
    size_t best = 0;
    for (size_t i = 1; i < found.count; i++)
        best = score_of(&found, i) > score_of(&found, best) ? i : best;
    double class = found.count > 0 ? class_of(&found, best) : -1;
    return class >= 0 && class < 0x1p53 ? (int64_t) class : -1;
}
