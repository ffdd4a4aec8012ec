/* Rewrites of Resize between fixed sizes. */
#include "fit/rewrites/pieces.h"
#include "ops/network/resample.h"

#define MOST_TAPS 4

/* False unless all about the node is fixed, and each output blends a few inputs. */
static bool read_resizing(tn_builder *b, const tn_node *node, tn_resizing *r)
{
    const tn_tensor *inputs[4] = {NULL};
    if (!tn_is_fixed(node->inputs[0]) || !tn_is_fixed(node->outputs[0]) ||
        tn_count(&node->outputs[0]->tensor) > UINT32_MAX)
        return false;
    for (int i = 0; i < node->input_count; i++) {
        if (i > 1 && node->inputs[i] && !tn_constant_data(b, node->inputs[i]))
            return false;
        inputs[i] = node->inputs[i] ? &node->inputs[i]->tensor : NULL;
    }
    tn_error unread;
    tn_call call = {.node = node, .in = inputs, .in_count = node->input_count, .err = &unread};
    if (tn_read_resizing(&call, r) != TN_OK || r->coordinates == TN_CROP_AND_RESIZE || r->antialias)
        return false;
    for (int i = 0; i < inputs[0]->rank; i++)
        if (r->axes[i].output > TN_MOST_MADE_ELEMENTS)
            return false;
    return true;
}

static size_t tap_count(const tn_resizing *r)
{
    return r->mode == TN_RESIZE_NEAREST ? 1 : r->mode == TN_RESIZE_LINEAR ? 2 : MOST_TAPS;
}

/* The nearest input is one of the two that a linear filter would blend. */
static void find_taps(const tn_resizing *r, int axis, int64_t x, tn_filter_tap *taps)
{
    if (r->mode != TN_RESIZE_NEAREST) {
        tn_find_filter_taps(r, &r->axes[axis], (size_t)x, tap_count(r), taps);
        return;
    }
    tn_resizing linear = {.mode = TN_RESIZE_LINEAR, .coordinates = r->coordinates};
    tn_find_filter_taps(&linear, &r->axes[axis], (size_t)x, 2, taps);
    double fraction = taps[1].weight;
    bool rounds_up = r->rounding == TN_ROUND_CEIL           ? fraction > 0
                     : r->rounding == TN_ROUND_PREFER_CEIL  ? fraction >= 0.5
                     : r->rounding == TN_ROUND_PREFER_FLOOR ? fraction > 0.5
                                                            : false;
    taps[0] = (tn_filter_tap){taps[rounds_up].source, 1};
}

/* Whether the axis only repeats each input a whole number of times. */
static bool only_repeats(const tn_resizing *r, int axis)
{
    const tn_resize_axis *a = &r->axes[axis];
    if (a->output % a->input != 0)
        return false;
    for (int64_t x = 0; x < a->output; x++) {
        tn_filter_tap taps[MOST_TAPS];
        find_taps(r, axis, x, taps);
        for (size_t i = 0; i < tap_count(r); i++)
            if (taps[i].weight != 0 && (int64_t)taps[i].source != x / (a->output / a->input))
                return false;
    }
    return true;
}

static void resize_as_plain_repeats(tn_builder *b, const tn_node *node)
{
    tn_resizing r;
    tn_value *x = node->inputs[0];
    if (!read_resizing(b, node, &r))
        return;
    float factors[TN_MAX_RANK];
    for (int axis = 0; axis < x->tensor.rank; axis++) {
        if (!only_repeats(&r, axis))
            return;
        int64_t factor = r.axes[axis].output / r.axes[axis].input;
        factors[axis] = (float)factor;
    }
    if (!tn_shape_same(&x->tensor, &node->outputs[0]->tensor)) {
        tn_value *scales = tn_constant(b, TN_FLOAT32, 1, &(int64_t){x->tensor.rank}, factors);
        x = tn_emit(b, "Resize", TN_IN(x, NULL, scales),
                    TN_ATTRS(tn_str("coordinate_transformation_mode", "asymmetric"),
                             tn_str("nearest_mode", "floor")));
    }
    tn_set_output(b, 0, x);
}

static void drop_idle_resize_settings(tn_builder *b, const tn_node *node)
{
    if (tn_attr_is(node, "coordinate_transformation_mode", "tf_crop_and_resize"))
        return;
    bool rounds = tn_attr_is(node, "mode", "nearest");
    tn_value *scales = tn_input(node, 2);
    if (scales && scales->tensor.rank == 1 && scales->tensor.dims[0] == 0)
        scales = NULL;
    tn_restate(b, node, TN_IN(node->inputs[0], NULL, scales, tn_input(node, 3)),
               rounds ? TN_NO_ATTRS : TN_ATTRS(tn_without("nearest_mode")));
}

/* Tap number `tap` of every output along the axis, times its weight. */
static tn_value *gather_tap(tn_builder *b, const tn_resizing *r, tn_value *x, int axis, size_t tap)
{
    int64_t length = r->axes[axis].output, shape[TN_MAX_RANK];
    for (int i = 0; i < x->tensor.rank; i++)
        shape[i] = i == axis ? length : 1;
    bool blends = tap_count(r) > 1;
    tn_value *indices = tn_blank(b, TN_INT64, &length, 1);
    tn_value *weights = blends ? tn_blank(b, x->tensor.dtype, shape, x->tensor.rank) : NULL;
    for (int64_t i = 0; i < length && b->status == TN_OK; i++) {
        tn_filter_tap taps[MOST_TAPS];
        find_taps(r, axis, i, taps);
        tn_set_int(&indices->tensor, (size_t)i, (int64_t)taps[tap].source);
        if (blends)
            tn_set_double(&weights->tensor, (size_t)i, taps[tap].weight);
    }
    tn_value *picked = tn_gather(b, x, indices, axis);
    return blends ? tn_mul(b, picked, weights) : picked;
}

static tn_value *gather_along(tn_builder *b, const tn_resizing *r, tn_value *x, int axis)
{
    tn_value *sum = gather_tap(b, r, x, axis, 0);
    for (size_t tap = 1; tap < tap_count(r); tap++)
        sum = tn_add(b, sum, gather_tap(b, r, x, axis, tap));
    return sum;
}

/* Output line number `at`, from the input's lines. Taps at an edge may read the same one. */
static tn_value *blend_line(tn_builder *b, const tn_resizing *r, tn_value *const *lines, int axis,
                            int64_t at)
{
    tn_filter_tap taps[MOST_TAPS];
    find_taps(r, axis, at, taps);
    tn_value *sum = NULL;
    for (size_t i = 0; i < tap_count(r); i++) {
        if (i + 1 < tap_count(r) && taps[i + 1].source == taps[i].source) {
            taps[i + 1].weight += taps[i].weight;
        } else if (taps[i].weight != 0) {
            tn_value *term = lines[taps[i].source];
            term = taps[i].weight == 1 ? term : tn_with_number(b, "Mul", term, taps[i].weight);
            sum = sum ? tn_add(b, sum, term) : term;
        }
    }
    return sum ? sum : tn_with_number(b, "Mul", lines[0], 0);
}

static tn_value *blend_along(tn_builder *b, const tn_resizing *r, tn_value *x, int axis)
{
    int64_t count = r->axes[axis].output;
    if (count > TN_MOST_PIECES)
        tn_builder_fail(b, TN_UNSUPPORTED, "it gives more than %d rows or columns", TN_MOST_PIECES);
    tn_value **lines = tn_split_evenly(b, x, axis, r->axes[axis].input);
    tn_value **blends = lines ? tn_builder_allocate(b, (size_t)count, sizeof(tn_value *)) : NULL;
    for (int64_t i = 0; blends && i < count; i++)
        blends[i] = blend_line(b, r, lines, axis, i);
    return tn_join(b, blends, count, axis);
}

typedef tn_value *(*axis_fn)(tn_builder *b, const tn_resizing *r, tn_value *x, int axis);

static void resize_each_axis(tn_builder *b, const tn_node *node, axis_fn resize)
{
    tn_resizing r;
    tn_value *x = node->inputs[0];
    if (!read_resizing(b, node, &r) || (tap_count(&r) > 1 && !tn_holds_floats(x)))
        return;
    for (int axis = x->tensor.rank - 1; axis >= 0 && b->status == TN_OK; axis--)
        if (r.axes[axis].output != r.axes[axis].input || !only_repeats(&r, axis))
            x = resize(b, &r, x, axis);
    tn_set_output(b, 0, x);
}

static void resize_by_gathering(tn_builder *b, const tn_node *node)
{
    resize_each_axis(b, node, gather_along);
}

static void resize_line_by_line(tn_builder *b, const tn_node *node)
{
    resize_each_axis(b, node, blend_along);
}

const tn_rewrite tn_resize_rewrites[] = {
    TN_RESTATEMENT("Resize", drop_idle_resize_settings, "settings with no effect are dropped"),
    TN_RESTATEMENT("Resize", resize_as_plain_repeats, "it is written as plain repeats"),
    TN_REWRITE("Resize", resize_by_gathering, NULL),
    TN_REWRITE("Resize", resize_line_by_line,
               "each row and column is a fixed blend of its neighbours"),
    TN_END_OF_REWRITES};
