/* NonMaxSuppression. */
#include "ops/network/expect.h"

#include <math.h>

enum { IN_BOXES, IN_SCORES, IN_LIMIT, IN_OVERLAP, IN_THRESHOLD };

typedef struct box {
    float low[2], high[2], area;
} box;

/* Kept boxes are compared a batch at a time, in a loop that becomes vector code. Unused places
 * hold boxes of no size, which overlap nothing. */
#define BATCH 16

typedef struct box_batch {
    float low[2][BATCH], high[2][BATCH], area[BATCH];
} box_batch;

typedef struct candidate {
    float score;
    size_t index;
} candidate;

typedef struct selection {
    tn_call *c;
    size_t boxes, limit;
    float overlap;
    bool centred;
    candidate *heap;
    box_batch *kept;
    size_t *chosen, chosen_count; /* as positions among all the scores */
} selection;

static tn_status infer_suppression(tn_call *c)
{
    const tn_tensor *boxes = c->in[IN_BOXES];
    TN_TRY(tn_expect_shape(c, IN_BOXES, TN_INTS(TN_DIM_UNKNOWN, TN_DIM_UNKNOWN, 4)));
    TN_TRY(tn_expect_shape(c, IN_SCORES,
                           TN_INTS(tn_size_at(boxes, 0), TN_DIM_UNKNOWN, tn_size_at(boxes, 1))));
    for (int input = IN_LIMIT; input <= IN_THRESHOLD; input++)
        TN_TRY(tn_expect_single(c, input));
    tn_shape_output(c, 0, TN_INTS(TN_DIM_UNKNOWN, 3));
    return TN_OK;
}

static box read_box(const float *numbers, bool centred)
{
    box b;
    for (int i = 0; i < 2; i++) {
        float first = numbers[i], second = numbers[2 + i];
        b.low[i] = centred ? first - second / 2 : TN_MIN(first, second);
        b.high[i] = centred ? first + second / 2 : TN_MAX(first, second);
    }
    b.area = (b.high[0] - b.low[0]) * (b.high[1] - b.low[1]);
    return b;
}

static bool overlaps_batch(box b, const box_batch *others, float limit)
{
    int found = 0;
    for (int i = 0; i < BATCH; i++) {
        float height = TN_MIN(b.high[0], others->high[0][i]) - TN_MAX(b.low[0], others->low[0][i]);
        float width = TN_MIN(b.high[1], others->high[1][i]) - TN_MAX(b.low[1], others->low[1][i]);
        float shared = height * width;
        found |=
            (height > 0) & (width > 0) & (shared / (b.area + others->area[i] - shared) > limit);
    }
    return found;
}

static bool overlaps_any(box b, const box_batch *kept, size_t count, float limit)
{
    for (size_t i = 0; i * BATCH < count; i++)
        if (overlaps_batch(b, &kept[i], limit))
            return true;
    return false;
}

static void keep_box(box b, box_batch *kept, size_t index)
{
    box_batch *batch = &kept[index / BATCH];
    size_t place = index % BATCH;
    if (place == 0)
        *batch = (box_batch){0};
    for (int i = 0; i < 2; i++) {
        batch->low[i][place] = b.low[i];
        batch->high[i][place] = b.high[i];
    }
    batch->area[place] = b.area;
}

static bool ranks_before(candidate a, candidate b)
{
    return a.score > b.score || (a.score == b.score && a.index < b.index);
}

static void sift_down(candidate *heap, size_t count, size_t at)
{
    candidate moving = heap[at];
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        if (child + 1 < count && ranks_before(heap[child + 1], heap[child]))
            child++;
        if (!ranks_before(heap[child], moving))
            break;
        heap[at] = heap[child];
    }
    heap[at] = moving;
}

/* A heap, because the limit is usually reached long before every candidate has been ranked. */
static size_t rank_candidates(const selection *s, const float *scores)
{
    const tn_tensor *threshold = tn_in(s->c, IN_THRESHOLD);
    float least = threshold ? *(const float *)threshold->data : 0;
    size_t count = 0;
    for (size_t i = 0; i < s->boxes; i++)
        if (!threshold || scores[i] > least)
            s->heap[count++] = (candidate){scores[i], i};
    for (size_t i = count / 2; i-- > 0;)
        sift_down(s->heap, count, i);
    return count;
}

/* `list` counts the classes of every image. */
static tn_status select_boxes(selection *s, size_t list)
{
    const tn_tensor *scores = s->c->in[IN_SCORES];
    size_t image = list / (size_t)scores->dims[1];
    const float *boxes = (const float *)s->c->in[IN_BOXES]->data + image * s->boxes * 4;
    size_t left = rank_candidates(s, (const float *)scores->data + list * s->boxes);

    TN_TRY(tn_check_interrupt(s->c));
    for (size_t kept = 0; left > 0 && kept < s->limit;) {
        if (left % 256 == 0)
            TN_TRY(tn_check_interrupt(s->c));
        size_t best = s->heap[0].index;
        s->heap[0] = s->heap[--left];
        sift_down(s->heap, left, 0);
        box b = read_box(boxes + 4 * best, s->centred);
        if (!overlaps_any(b, s->kept, kept, s->overlap)) {
            keep_box(b, s->kept, kept++);
            s->chosen[s->chosen_count++] = list * s->boxes + best;
        }
    }
    return TN_OK;
}

static tn_status write_choices(const selection *s)
{
    size_t classes = (size_t)s->c->in[IN_SCORES]->dims[1];
    s->c->out[0]->dims[0] = (tn_dim)s->chosen_count;
    TN_TRY(tn_allocate_output(s->c, 0));
    int64_t *row = s->c->out[0]->data;
    for (size_t i = 0; i < s->chosen_count; i++, row += 3) {
        row[0] = (int64_t)(s->chosen[i] / s->boxes / classes);
        row[1] = (int64_t)(s->chosen[i] / s->boxes % classes);
        row[2] = (int64_t)(s->chosen[i] % s->boxes);
    }
    return TN_OK;
}

static tn_status run_suppression(tn_call *c)
{
    const tn_tensor *scores = c->in[IN_SCORES];
    int64_t limit = tn_in(c, IN_LIMIT) ? tn_get_int(c->in[IN_LIMIT], 0) : 0;
    selection s = {
        .c = c,
        .boxes = (size_t)scores->dims[2],
        .limit = (size_t)TN_MAX(TN_MIN(limit, scores->dims[2]), 0),
        .overlap = tn_in(c, IN_OVERLAP) ? *(const float *)c->in[IN_OVERLAP]->data : 0,
        .centred = tn_attr_int(c->node, "center_point_box") != 0,
    };
    if (!(s.overlap >= 0 && s.overlap <= 1))
        return tn_bad_data(c, "iou_threshold is %g, but must be from 0 to 1", s.overlap);
    if (s.limit == 0 || tn_count(scores) == 0)
        return write_choices(&s);

    size_t lists = tn_count_between(scores, 0, 2);
    s.heap = tn_scratch(c, s.boxes, sizeof *s.heap);
    s.kept = tn_scratch(c, s.limit / BATCH + 1, sizeof *s.kept);
    s.chosen = tn_scratch(c, lists * s.limit, sizeof *s.chosen);
    if (!s.heap || !s.kept || !s.chosen)
        return c->err->status;
    for (size_t list = 0; list < lists; list++)
        TN_TRY(select_boxes(&s, list));
    return write_choices(&s);
}

static const tn_op ops[] = {
    {.name = "NonMaxSuppression",
     .since = 10,
     .flags = TN_OP_DATA_DEPENDENT,
     .infer = infer_suppression,
     .run = run_suppression},
};

TN_OP_FAMILY(tn_suppression_ops, ops);
