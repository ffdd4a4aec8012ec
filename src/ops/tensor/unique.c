/* Unique and NonZero, whose output sizes depend on the data. */
#include <string.h>

#include "ops/tensor/common.h"
#include "ops/tensor/order.h"

enum { VALUES, FIRST_INDICES, INVERSE, COUNTS };

static tn_status refuse_complex(tn_call *c)
{
    if (tn_dtype_in(c->in[0]->dtype, TN_TYPES_COMPLEX))
        return tn_fail(c->err, TN_UNSUPPORTED, "it takes no complex numbers");
    return TN_OK;
}

static tn_status infer_non_zero(tn_call *c)
{
    tn_set_rank(c->out[0], 2);
    if (c->in[0]->rank != TN_UNKNOWN_RANK)
        c->out[0]->dims[0] = c->in[0]->rank;
    return refuse_complex(c);
}

static size_t mark_non_zero(const tn_tensor *x, uint8_t *marks)
{
    size_t count = tn_count(x), total = 0;
    if (x->dtype != TN_STRING)
        tn_convert_elements(x->dtype, x->data, TN_BOOL, marks, count);
    for (size_t i = 0; i < count; i++) {
        if (x->dtype == TN_STRING)
            marks[i] = ((const tn_string *)x->data)[i].length > 0;
        total += marks[i] != 0;
    }
    return total;
}

static tn_status run_non_zero(tn_call *c)
{
    const tn_tensor *in = c->in[0];
    uint8_t *marks = tn_scratch(c, tn_count(in), 1);
    if (!marks)
        return c->err->status;
    size_t total = mark_non_zero(in, marks);
    tn_set_shape(c->out[0], 2, (tn_dim[]){in->rank, (tn_dim)total});
    TN_TRY(tn_allocate_output(c, 0));

    int64_t *coordinates = c->out[0]->data;
    for (size_t i = 0, found = 0; found < total; i++) {
        if (!marks[i])
            continue;
        TN_TRY(tn_check_interrupt_at(c, found));
        size_t rest = i;
        for (int axis = in->rank - 1; axis >= 0; axis--) {
            coordinates[(size_t)axis * total + found] = (int64_t)(rest % (size_t)in->dims[axis]);
            rest /= (size_t)in->dims[axis];
        }
        found++;
    }
    return TN_OK;
}

static tn_status infer_unique(tn_call *c)
{
    const tn_tensor *in = c->in[0];
    for (int i = 0; i < c->out_count; i++)
        tn_set_rank(c->out[i], 1);
    if (tn_attr_given(c->node, "axis")) {
        tn_set_shape(c->out[VALUES], in->rank, in->dims);
        int axis;
        if (in->rank != TN_UNKNOWN_RANK) {
            TN_TRY(tn_check_axis(c, tn_attr_int(c->node, "axis"), in->rank, &axis));
            c->out[VALUES]->dims[axis] = TN_DIM_UNKNOWN;
        }
    }
    return refuse_complex(c);
}

/* The input as `count` slices, each of `outer` runs of `inner` elements. */
typedef struct slices {
    size_t outer, count, inner;
    const tn_string *strings; /* or, for numbers: */
    const uint64_t *keys;
} slices;

/* A slice, and once they are grouped, the first of `repeats` equal ones. */
typedef struct entry {
    size_t index, repeats;
    const struct entry *members;
} entry;

static int compare_slices(const slices *s, size_t a, size_t b)
{
    for (size_t run = 0; run < s->outer && s->inner > 0; run++) {
        size_t x = (run * s->count + a) * s->inner, y = (run * s->count + b) * s->inner;
        for (size_t end = x + s->inner; x < end; x++, y++) {
            int order = s->strings ? tn_compare_strings(s->strings[x], s->strings[y])
                                   : (s->keys[x] > s->keys[y]) - (s->keys[x] < s->keys[y]);
            if (order != 0)
                return order;
        }
    }
    return 0;
}

/* By the slices' values, or with no `s` by index. It is stable and, unlike qsort(), can be stopped.
 */
static tn_status merge_sort(tn_call *c, const slices *s, entry *items, size_t count, entry *spare)
{
    if (count < 2)
        return TN_OK;
    size_t half = count / 2;
    TN_TRY(merge_sort(c, s, items, half, spare));
    TN_TRY(merge_sort(c, s, items + half, count - half, spare));
    TN_TRY(tn_check_interrupt(c));
    memcpy(spare, items, half * sizeof *items);
    for (size_t to = 0, left = 0, right = half; left < half; to++) {
        TN_TRY(tn_check_interrupt_at(c, to));
        size_t a = spare[left].index, b = right < count ? items[right].index : a;
        bool takes_right = right < count && (s ? compare_slices(s, a, b) > 0 : a > b);
        items[to] = takes_right ? items[right++] : spare[left++];
    }
    return TN_OK;
}

/* Counts the groups of equal slices. */
static tn_status group_slices(tn_call *c, const slices *s, entry *sorted, entry *groups,
                              size_t *count)
{
    for (size_t i = 0; i < s->count; i++) {
        TN_TRY(tn_check_interrupt_at(c, i));
        sorted[i] = (entry){.index = i};
    }
    TN_TRY(merge_sort(c, s, sorted, s->count, groups));
    for (size_t i = 0; i < s->count; i++) {
        TN_TRY(tn_check_interrupt_at(c, i));
        if (i == 0 || compare_slices(s, sorted[i - 1].index, sorted[i].index) != 0)
            groups[(*count)++] = (entry){.index = sorted[i].index, .members = &sorted[i]};
        groups[*count - 1].repeats++;
    }
    return TN_OK;
}

static void write_group(tn_call *c, const slices *s, const entry *group, size_t place, size_t count)
{
    size_t run = s->inner * tn_element_size(c->in[0]);
    if (s->outer > 0)
        tn_copy_rows(NULL, (char *)c->out[VALUES]->data + place * run, count * run,
                     (const char *)c->in[0]->data + group->index * run, s->count * run, s->outer,
                     run);
    if (c->out_count > FIRST_INDICES)
        tn_set_int(c->out[FIRST_INDICES], place, (int64_t)group->index);
    for (size_t i = 0; i < group->repeats && c->out_count > INVERSE; i++)
        tn_set_int(c->out[INVERSE], group->members[i].index, (int64_t)place);
    if (c->out_count > COUNTS)
        tn_set_int(c->out[COUNTS], place, (int64_t)group->repeats);
}

static tn_status read_slices(tn_call *c, const tn_tensor *x, int axis, slices *s)
{
    *s = (slices){.outer = tn_count_between(x, 0, axis),
                  .count = (size_t)x->dims[axis],
                  .inner = tn_count_between(x, axis + 1, x->rank)};
    if (x->dtype == TN_STRING) {
        s->strings = x->data;
        return TN_OK;
    }
    uint64_t *keys = tn_scratch(c, tn_count(x), sizeof *keys);
    if (!keys)
        return c->err->status;
    tn_view all;
    tn_view_broadcast(&all, x, x);
    tn_order_keys(x->dtype, &all, 0, 0, all.count, keys);
    s->keys = keys;
    return TN_OK;
}

static tn_status run_unique(tn_call *c)
{
    tn_tensor x = *c->in[0];
    int axis = tn_checked_axis(c, x.rank);
    if (!tn_attr_given(c->node, "axis"))
        tn_set_shape(&x, 1, (tn_dim[]){(tn_dim)tn_count(&x)});
    slices s;
    TN_TRY(read_slices(c, &x, axis, &s));
    entry *sorted = tn_scratch(c, 2 * s.count + s.count / 2, sizeof *sorted);
    if (!sorted)
        return c->err->status;
    entry *groups = sorted + s.count;
    size_t count = 0;
    TN_TRY(group_slices(c, &s, sorted, groups, &count));
    if (!tn_attr_int(c->node, "sorted"))
        TN_TRY(merge_sort(c, NULL, groups, count, groups + s.count));

    x.dims[axis] = (tn_dim)count;
    tn_set_shape(c->out[VALUES], x.rank, x.dims);
    for (int i = 0; i < c->out_count; i++) {
        if (i != VALUES)
            tn_set_shape(c->out[i], 1, (tn_dim[]){(tn_dim)(i == INVERSE ? s.count : count)});
        TN_TRY(tn_allocate_output(c, i));
    }
    for (size_t place = 0; place < count; place++) {
        TN_TRY(tn_check_interrupt_at(c, place));
        write_group(c, &s, &groups[place], place, count);
    }
    return TN_OK;
}

#define FLAGS (TN_OP_DATA_DEPENDENT | TN_OP_ANY_TYPE)

static const tn_op ops[] = {
    {.name = "NonZero",
     .since = 9,
     .flags = FLAGS,
     .infer = infer_non_zero,
     .run = run_non_zero,
     .cost = tn_cost_of_reading},
    {.name = "Unique",
     .since = 11,
     .flags = FLAGS,
     .infer = infer_unique,
     .run = run_unique,
     .cost = tn_cost_of_reading},
};

TN_OP_FAMILY(tn_unique_ops, ops);
