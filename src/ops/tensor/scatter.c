/* Scatter, ScatterElements, ScatterND and TensorScatter. Updates apply in order. */
#include <string.h>

#include "ops/tensor/common.h"
#include "ops/tensor/indices.h"
#include "ops/tensor/lanes.h"

enum { UPDATES = 2 };

/* `*op` is NULL if updates replace what is there. */
static tn_status read_reduction(tn_call *c, const tn_lane_op **op)
{
    static const struct {
        const char *name;
        const tn_lane_op *op;
    } reductions[] = {{"none", NULL},         {"add", &tn_lanes_add}, {"mul", &tn_lanes_mul},
                      {"min", &tn_lanes_min}, {"max", &tn_lanes_max}, {"mean", &tn_lanes_add}};
    const char *name = tn_attr_string(c->node, "reduction");
    for (size_t i = 0; i < TN_COUNT(reductions); i++) {
        if (strcmp(name, reductions[i].name) != 0)
            continue;
        *op = reductions[i].op;
        if (*op && tn_dtype_in(c->in[0]->dtype, TN_TYPE(TN_STRING) | TN_TYPES_COMPLEX))
            return tn_fail(c->err, TN_UNSUPPORTED, "the reduction '%s' needs real numbers, not %s",
                           name, tn_dtype_name(c->in[0]->dtype));
        return TN_OK;
    }
    return tn_bad_node(c, "'reduction' is '%s', but must be none, add, mul, min, max or mean",
                       name);
}

static bool has_kernel(const tn_node *node)
{
    return !tn_attr_is(node, "reduction", "mean");
}

static int scatter_first_opset(const tn_node *node)
{
    if (tn_attr_is(node, "reduction", "mean"))
        return 29;
    return tn_attr_is(node, "reduction", "min") || tn_attr_is(node, "reduction", "max") ? 18 : 11;
}

static tn_status infer_scatter(tn_call *c, const tn_tensor *expected)
{
    const tn_tensor *updates = c->in[UPDATES];
    if (expected->rank != TN_UNKNOWN_RANK && updates->rank != TN_UNKNOWN_RANK) {
        bool matches = expected->rank == updates->rank;
        for (int axis = 0; axis < updates->rank && matches; axis++)
            matches = !tn_dim_differs(expected->dims[axis], updates->dims[axis]);
        if (!matches)
            return tn_bad_node(c, "the updates have the shape %s, but the indices call for %s",
                               tn_shape_label(c->dims, updates->rank, updates->dims).text,
                               tn_shape_label(c->dims, expected->rank, expected->dims).text);
    }
    const tn_lane_op *op;
    TN_TRY(read_reduction(c, &op));
    return tn_infer_like_input(c);
}

static tn_status infer_scatter_elements(tn_call *c)
{
    TN_TRY(tn_check_element_indices(c));
    return infer_scatter(c, c->in[1]);
}

static tn_status infer_scatter_nd(tn_call *c)
{
    tn_tensor slices = {.rank = TN_UNKNOWN_RANK};
    TN_TRY(tn_infer_slices(c, 0, &slices));
    return infer_scatter(c, &slices);
}

/* Writes pieces of `length` elements. */
typedef struct scattering {
    const tn_tensor *updates, *out;
    size_t length;
    const tn_lane_op *op;
} scattering;

static void combine_piece(const scattering *s, size_t to, size_t from)
{
    tn_dtype dtype = s->out->dtype;
    tn_lane_choice lanes = tn_choose_lanes(s->op, dtype);
    tn_lane xs[TN_BLOCK], ys[TN_BLOCK];
    for (size_t done = 0; done < s->length; done += TN_BLOCK) {
        size_t count = TN_MIN(TN_BLOCK, s->length - done);
        tn_load_lanes(lanes.as_floats, dtype, s->out->data, to + done, count, xs);
        tn_load_lanes(lanes.as_floats, dtype, s->updates->data, from + done, count, ys);
        lanes.apply(xs, ys, count, (tn_settings){0});
        tn_store_lanes(lanes.as_floats, dtype, s->out->data, to + done, count, xs);
    }
}

/* How graph networks sum their messages. */
static void add_floats(const scattering *s, size_t first, size_t count, const int64_t *positions)
{
    const float *updates = (const float *)s->updates->data + first * s->length;
    for (size_t i = 0; i < count; i++, updates += s->length) {
        float *sums = (float *)s->out->data + (size_t)positions[i] * s->length;
        for (size_t k = 0; k < s->length; k++)
            sums[k] += updates[k];
    }
}

static void scatter_pieces(void *context, size_t first, size_t count, const int64_t *positions)
{
    const scattering *s = context;
    if (s->op == &tn_lanes_add && s->out->dtype == TN_FLOAT32) {
        add_floats(s, first, count, positions);
        return;
    }
    size_t size = s->length * tn_element_size(s->out);
    for (size_t i = 0; i < count; i++) {
        size_t to = (size_t)positions[i], from = first + i;
        if (s->op)
            combine_piece(s, to * s->length, from * s->length);
        else
            memcpy((char *)s->out->data + to * size, (char *)s->updates->data + from * size, size);
    }
}

static tn_status run_scatter_elements(tn_call *c)
{
    scattering s = {c->in[UPDATES], c->out[0], 1, NULL};
    TN_TRY(read_reduction(c, &s.op));
    TN_TRY(tn_run_copy(c));
    return tn_visit_elements(c, scatter_pieces, &s);
}

static tn_status run_scatter_nd(tn_call *c)
{
    scattering s = {c->in[UPDATES], c->out[0], tn_slice_length(c, 0), NULL};
    TN_TRY(read_reduction(c, &s.op));
    TN_TRY(tn_run_copy(c));
    return tn_visit_slices(c, 0, scatter_pieces, &s);
}

static void scatter_as_scatter_elements(tn_builder *b, const tn_node *node)
{
    tn_emit_instead(b, node, "ScatterElements", tn_inputs_of(node), tn_attrs_of(node));
}

static tn_value *scatter_sum(tn_builder *b, const tn_node *node, tn_value *data, tn_value *updates)
{
    return tn_emit(b, node->type, TN_IN(data, tn_input(node, 1), updates),
                   TN_ATTRS(tn_attr_of(node, "axis"), tn_str("reduction", "add")));
}

static tn_value *ones_like(tn_builder *b, tn_value *x)
{
    tn_value *one = tn_scalar_like(b, x, 1);
    return tn_binary(b, "Expand", one, tn_shape_of(b, x));
}

/* Dividing first keeps the sum from overflowing. Integers add up their remainders apart. */
static void scatter_mean_as_sum_of_shares(tn_builder *b, const tn_node *node)
{
    tn_dtype dtype = tn_input(node, 0)->tensor.dtype;
    if (has_kernel(node))
        return;
    if (dtype == TN_BOOL)
        tn_builder_fail(b, TN_INVALID_MODEL, "the reduction 'mean' needs numbers, not bool");
    tn_dtype wide = tn_dtype_bits(dtype) == 64 ? dtype
                    : tn_dtype_is_float(dtype) ? TN_FLOAT32
                                               : TN_INT64;
    tn_value *data = tn_cast(b, tn_input(node, 0), wide);
    tn_value *updates = tn_cast(b, tn_input(node, UPDATES), wide);
    tn_value *counts = ones_like(b, data);
    counts = scatter_sum(b, node, counts, ones_like(b, updates));
    tn_value *sharing =
        tn_emit(b, tn_is(node, "ScatterND") ? "GatherND" : "GatherElements",
                TN_IN(counts, tn_input(node, 1)), TN_ATTRS(tn_attr_of(node, "axis")));

    tn_value *own = tn_div(b, data, counts), *shares = tn_div(b, updates, sharing);
    tn_value *mean = scatter_sum(b, node, own, shares);
    if (!tn_dtype_is_float(dtype)) {
        tn_value *rest = tn_sub(b, data, tn_mul(b, own, counts));
        rest = scatter_sum(b, node, rest, tn_sub(b, updates, tn_mul(b, shares, sharing)));
        tn_value *whole = tn_sub(b, rest, tn_binary(b, "Mod", rest, counts));
        mean = tn_add(b, mean, tn_div(b, whole, counts));
    }
    tn_set_output(b, 0, tn_cast(b, mean, dtype));
}

static void tensor_scatter_by_elements(tn_builder *b, const tn_node *node)
{
    tn_value *cache = tn_input(node, 0), *update = tn_input(node, 1), *starts = tn_input(node, 2);
    int rank = tn_rank(b, cache);
    int axis = tn_axis(b, cache, tn_attr_int(node, "axis"));
    bool circular = tn_attr_is(node, "mode", "circular");
    if (axis == 0)
        tn_builder_fail(b, TN_INVALID_MODEL, "'axis' cannot be 0, which is the batch");

    tn_value *places = tn_append_axes(b, tn_iota(b, tn_size_of(b, update, axis)), rank - 1 - axis);
    if (starts)
        places = tn_add(b, places, tn_append_axes(b, starts, rank - 1));
    if (circular)
        places = tn_binary(b, "Mod", places, tn_size_of(b, cache, axis));
    places = tn_binary(b, "Expand", places, tn_shape_of(b, update));
    tn_emit_instead(b, node, "ScatterElements", TN_IN(cache, places, update),
                    TN_ATTRS(tn_int("axis", axis)));
}

static const tn_op ops[] = {
    TN_UNARY_FORMULA("Scatter", 9, scatter_as_scatter_elements),
    TN_UNARY_FORMULA("TensorScatter", 24, tensor_scatter_by_elements),
    {.name = "ScatterElements",
     .since = 11,
     .traits = TN_NAMES_AXIS,
     .flags = TN_OP_ANY_TYPE,
     .infer = infer_scatter_elements,
     .run = run_scatter_elements,
     .can_run = has_kernel,
     .rules = {TN_RULE(scatter_mean_as_sum_of_shares)},
     .first_opset = scatter_first_opset},
    {.name = "ScatterND",
     .since = 11,
     .flags = TN_OP_ANY_TYPE,
     .infer = infer_scatter_nd,
     .run = run_scatter_nd,
     .can_run = has_kernel,
     .rules = {TN_RULE(scatter_mean_as_sum_of_shares), TN_RULE(tn_tuples_as_int64)},
     .first_opset = scatter_first_opset},
};

TN_OP_FAMILY(tn_scatter_ops, ops);
