/* ArgMax, ArgMin and TopK. Among equal elements, the earlier one wins. */
#include "ops/tensor/order.h"

#include <math.h>

#include "ops/tensor/common.h"
#include "ops/tensor/lanes.h"

#define SIGN_BIT (UINT64_C(1) << 63)
#define SCREENED 32

/* Flips all bits of a negative number, and the sign of any other. Adding 0 makes -0 positive. */
static uint64_t float_key(tn_lane x)
{
    x.f += 0.0;
    return isnan(x.f) ? UINT64_MAX : x.u ^ ((0 - (x.u >> 63)) | SIGN_BIT);
}

void tn_order_keys(tn_dtype dtype, const tn_view *view, int64_t shift, size_t first, size_t count,
                   uint64_t *keys)
{
    bool is_float = tn_dtype_is_float(dtype);
    uint64_t bias = dtype == TN_UINT64 ? 0 : SIGN_BIT;
    tn_lane lanes[TN_BLOCK];
    for (size_t done = 0; done < count; done += TN_BLOCK) {
        size_t length = TN_MIN(TN_BLOCK, count - done);
        tn_load_view(is_float, dtype, view, shift, first + done, length, lanes);
        for (size_t i = 0; i < length; i++)
            keys[done + i] = is_float ? float_key(lanes[i]) : lanes[i].u ^ bias;
    }
}

/* The lines of a tensor along one axis. */
typedef struct lines {
    tn_dtype dtype;
    tn_view starts, along;
} lines;

static void find_lines(lines *l, const tn_tensor *x, int axis)
{
    int64_t inner = (int64_t)tn_count_between(x, axis + 1, x->rank);
    l->dtype = x->dtype;
    tn_view_begin(&l->along, x->data, tn_element_size(x));
    tn_view_add_axis(&l->along, x->dims[axis], inner);
    tn_view_begin(&l->starts, x->data, tn_element_size(x));
    tn_view_add_axis(&l->starts, (int64_t)tn_count_between(x, 0, axis), x->dims[axis] * inner);
    tn_view_add_axis(&l->starts, inner, 1);
}

static tn_status infer_arg_extreme(tn_call *c)
{
    const tn_tensor *in = c->in[0];
    tn_tensor *out = c->out[0];
    if (in->rank == TN_UNKNOWN_RANK)
        return TN_OK;
    int searched;
    TN_TRY(tn_check_axis(c, tn_attr_int(c->node, "axis"), in->rank, &searched));
    out->rank = 0;
    for (int axis = 0; axis < in->rank; axis++)
        if (axis != searched || tn_attr_int(c->node, "keepdims"))
            out->dims[out->rank++] = axis == searched ? 1 : in->dims[axis];
    return TN_OK;
}

typedef struct search {
    lines in;
    bool smallest, takes_last;
    int64_t *out;
} search;

/* The highest score wins. As in NumPy and PyTorch, a NaN is found in both directions. */
static void load_scores(const search *s, const tn_view *view, int64_t shift, size_t first,
                        size_t count, uint64_t *scores)
{
    tn_order_keys(s->in.dtype, view, shift, first, count, scores);
    bool may_be_nan = tn_dtype_is_float(s->in.dtype);
    for (size_t i = 0; i < count && s->smallest; i++)
        scores[i] = may_be_nan && scores[i] == UINT64_MAX ? UINT64_MAX : ~scores[i];
}

static void search_each_line(void *context, size_t begin, size_t end)
{
    const search *s = context;
    uint64_t scores[TN_BLOCK];
    for (size_t line = begin; line < end; line++) {
        int64_t shift = tn_view_offset(&s->in.starts, line);
        uint64_t best = 0;
        size_t found = 0;
        for (size_t first = 0; first < s->in.along.count; first += TN_BLOCK) {
            size_t count = TN_MIN(TN_BLOCK, s->in.along.count - first);
            load_scores(s, &s->in.along, shift, first, count, scores);
            for (size_t i = 0; i < count; i++) {
                if (scores[i] >= best && (scores[i] > best || s->takes_last)) {
                    best = scores[i];
                    found = first + i;
                }
            }
        }
        s->out[line] = (int64_t)found;
    }
}

/* One lane for each line. */
static void search_across_lines(void *context, size_t begin, size_t end)
{
    const search *s = context;
    size_t length = s->in.along.count;
    for (size_t first = begin; first < end; first += TN_BLOCK) {
        size_t count = TN_MIN(TN_BLOCK, end - first);
        uint64_t scores[TN_BLOCK], best[TN_BLOCK] = {0};
        int64_t found[TN_BLOCK] = {0};
        for (size_t step = 0; step < length; step++) {
            /* A later step takes a tie, so the steps run toward the element that should. */
            size_t index = s->takes_last ? step : length - 1 - step;
            load_scores(s, &s->in.starts, tn_view_offset(&s->in.along, index), first, count,
                        scores);
            for (size_t i = 0; i < count; i++) {
                found[i] += (scores[i] >= best[i]) * ((int64_t)index - found[i]);
                best[i] = TN_MAX(best[i], scores[i]);
            }
        }
        tn_store_ints(TN_INT64, s->out, first, count, found);
    }
}

static tn_status run_arg_extreme(tn_call *c)
{
    int axis = tn_checked_axis(c, c->in[0]->rank);
    if (c->in[0]->dims[axis] == 0)
        return tn_bad_data(c, "axis %d is empty, so it has no extreme element", axis);
    search s = {.smallest = tn_is(c->node, "ArgMin"),
                .takes_last = tn_attr_int(c->node, "select_last_index"),
                .out = c->out[0]->data};
    find_lines(&s.in, c->in[0], axis);
    tn_range_fn work =
        tn_suits_lanes_across(&s.in.starts, &s.in.along) ? search_across_lines : search_each_line;
    tn_for_ranges(c->pool, s.in.starts.count, s.in.along.count * sizeof(tn_lane), work, &s);
    return TN_OK;
}

static tn_status infer_top_k(tn_call *c)
{
    const tn_tensor *in = c->in[0];
    TN_TRY(tn_check_single(c, 1, "K"));
    if (in->rank == TN_UNKNOWN_RANK)
        return TN_OK;
    int axis;
    TN_TRY(tn_check_axis(c, tn_attr_int(c->node, "axis"), in->rank, &axis));
    tn_dim k = TN_DIM_UNKNOWN;
    tn_read_dims(c->in[1], &k, 1);
    if (tn_dim_is_number(k) && (k < 0 || (in->dims[axis] >= 0 && k > in->dims[axis])))
        return tn_bad_node(c, "cannot take %" PRId64 " elements from axis %d of %s", k, axis,
                           tn_tensor_label(c->dims, in).text);
    for (int i = 0; i < c->out_count; i++) {
        tn_set_shape(c->out[i], in->rank, in->dims);
        c->out[i]->dims[axis] = k;
    }
    return TN_OK;
}

typedef struct candidate {
    uint64_t key;
    size_t index;
} candidate;

static bool is_worse(candidate a, candidate b)
{
    return a.key != b.key ? a.key < b.key : a.index > b.index;
}

/* Puts `item` at `place` or below it, in a heap that has its worst item on top. */
static void sink(candidate *heap, size_t size, size_t place, candidate item)
{
    for (size_t child; (child = 2 * place + 1) < size; place = child) {
        if (child + 1 < size && is_worse(heap[child + 1], heap[child]))
            child++;
        if (!is_worse(heap[child], item))
            break;
        heap[place] = heap[child];
    }
    heap[place] = item;
}

/* Whether SCREENED floats are all numbers that cannot displace `worst`, as most are in a long line.
 */
static bool are_no_better(const float *x, float worst, bool largest)
{
    int better = 0;
    float sign = largest ? 1 : -1;
    for (size_t i = 0; i < SCREENED; i++)
        better |= !(sign * x[i] <= sign * worst);
    return !better;
}

/* Leaves a line's k highest keys, after `flip` is applied to their bits, in `best` from the
 * highest. */
static tn_status select_best(tn_call *c, const lines *in, int64_t shift, uint64_t flip,
                             candidate *best, size_t k)
{
    uint64_t keys[SCREENED];
    size_t count = in->along.count;
    for (size_t first = 0; first < k; first += SCREENED) {
        TN_TRY(tn_check_interrupt_at(c, first / SCREENED));
        tn_order_keys(in->dtype, &in->along, shift, first, TN_MIN(k - first, SCREENED), keys);
        for (size_t i = first; i < TN_MIN(first + SCREENED, k); i++)
            best[i] = (candidate){keys[i - first] ^ flip, i};
    }
    for (size_t i = k / 2; i-- > 0;) {
        TN_TRY(tn_check_interrupt_at(c, i));
        sink(best, k, i, best[i]);
    }
    bool screens = in->dtype == TN_FLOAT32 && in->along.strides[0] == sizeof(float);
    const float *floats = screens ? (const float *)(in->along.data + shift) : NULL;
    for (size_t first = k; first < count; first += SCREENED) {
        size_t length = TN_MIN(count - first, SCREENED);
        TN_TRY(tn_check_interrupt_at(c, first / SCREENED));
        if (floats && length == SCREENED &&
            are_no_better(floats + first, floats[best[0].index], !flip))
            continue;
        tn_order_keys(in->dtype, &in->along, shift, first, length, keys);
        for (size_t i = 0; i < length; i++)
            if ((keys[i] ^ flip) > best[0].key)
                sink(best, k, 0, (candidate){keys[i] ^ flip, first + i});
    }
    for (size_t size = k; size-- > 1;) {
        TN_TRY(tn_check_interrupt_at(c, size));
        candidate worst = best[0];
        sink(best, size, 0, best[size]);
        best[size] = worst;
    }
    return tn_check_interrupt(c);
}

static tn_status run_top_k(tn_call *c)
{
    int axis = tn_checked_axis(c, c->in[0]->rank);
    lines in, out;
    find_lines(&in, c->in[0], axis);
    find_lines(&out, c->out[0], axis);
    size_t k = out.along.count, size = in.along.size;
    candidate *best = tn_scratch(c, k, sizeof *best);
    if (!best)
        return c->err->status;

    uint64_t flip = tn_attr_int(c->node, "largest") ? 0 : UINT64_MAX;
    for (size_t line = 0; line < in.starts.count; line++) {
        int64_t from = tn_view_offset(&in.starts, line), to = tn_view_offset(&out.starts, line);
        TN_TRY(select_best(c, &in, from, flip, best, k));
        for (size_t i = 0; i < k; i++) {
            TN_TRY(tn_check_interrupt_at(c, i));
            size_t place = (size_t)(to + tn_view_offset(&out.along, i));
            const char *value = in.along.data + from + tn_view_offset(&in.along, best[i].index);
            tn_copy_run((char *)c->out[0]->data + place, value, 1, 0, size);
            ((int64_t *)c->out[1]->data)[place / size] = (int64_t)best[i].index;
        }
    }
    return TN_OK;
}

static void top_k_count_as_input(tn_builder *b, const tn_node *node)
{
    tn_value *k = tn_int_list(b, TN_INTS(tn_attr_int(node, "k")));
    tn_emit_instead(b, node, "TopK", TN_IN(tn_input(node, 0), k),
                    TN_ATTRS(tn_attr_of(node, "axis")));
}

static const tn_op ops[] = {
    {.name = "ArgMax",
     .since = 1,
     .traits = TN_ALONG_AXIS,
     .infer = infer_arg_extreme,
     .run = run_arg_extreme,
     .cost = tn_cost_of_reading},
    {.name = "ArgMin",
     .since = 1,
     .traits = TN_ALONG_AXIS,
     .infer = infer_arg_extreme,
     .run = run_arg_extreme,
     .cost = tn_cost_of_reading},
    {.name = "TopK", .since = 1, .traits = TN_ALONG_AXIS, .rules = {TN_RULE(top_k_count_as_input)}},
    {.name = "TopK",
     .since = 10,
     .traits = TN_ALONG_AXIS,
     .infer = infer_top_k,
     .run = run_top_k,
     .cost = tn_cost_of_reading},
};

TN_OP_FAMILY(tn_order_ops, ops);
