/* Gather, GatherElements, GatherND, and the operators that are one of those in disguise. */
#include <string.h>

#include "ops/tensor/common.h"
#include "ops/tensor/indices.h"
#include "ops/tensor/lanes.h"
#include "ops/tensor/symbols.h"

/* Copies pieces of `size` bytes. */
typedef struct gathering {
    const char *in;
    char *out;
    size_t size;
} gathering;

static inline void copy_pieces(char *out, const char *in, const int64_t *positions, size_t count,
                               size_t size)
{
    for (size_t i = 0; i < count; i++)
        memcpy(out + i * size, in + (size_t)positions[i] * size, size);
}

static void gather_pieces(void *context, size_t first, size_t count, const int64_t *positions)
{
    const gathering *g = context;
    char *out = g->out + first * g->size;
    if (g->size == 4)
        copy_pieces(out, g->in, positions, count, 4);
    else if (g->size == 8)
        copy_pieces(out, g->in, positions, count, 8);
    else
        copy_pieces(out, g->in, positions, count, g->size);
}

typedef struct axis_gathering {
    gathering pieces;
    const tn_tensor *indices;
    size_t index_count;
    int64_t axis_size;
} axis_gathering;

/* The range counts pieces of the output. */
static void gather_range(void *context, size_t begin, size_t end)
{
    axis_gathering *g = context;
    int64_t positions[TN_BLOCK];
    for (size_t first = begin, count; first < end; first += count) {
        size_t index = first % g->index_count;
        int64_t start = (int64_t)(first / g->index_count) * g->axis_size;
        count = TN_MIN(TN_MIN(TN_BLOCK, end - first), g->index_count - index);
        tn_load_ints(g->indices->dtype, g->indices->data, index, count, positions);
        for (size_t i = 0; i < count; i++)
            positions[i] += start + (positions[i] < 0 ? g->axis_size : 0);
        gather_pieces(&g->pieces, first, count, positions);
    }
}

static tn_status run_gather(tn_call *c)
{
    const tn_tensor *data = c->in[0], *indices = c->in[1];
    int axis = tn_checked_axis(c, data->rank);
    size_t piece = tn_count_between(data, axis + 1, data->rank) * tn_element_size(data);
    axis_gathering g = {
        {data->data, c->out[0]->data, piece}, indices, tn_count(indices), data->dims[axis]};
    int64_t index = 0;
    for (size_t i = 0; i < g.index_count; i++) {
        TN_TRY(tn_check_interrupt_at(c, i));
        index = tn_get_int(indices, i);
        TN_TRY(tn_check_index(c, &index, g.axis_size, axis));
    }
    size_t rows = tn_count_between(data, 0, axis);
    if (g.index_count == 1)
        tn_copy_rows(c->pool, g.pieces.out, piece, g.pieces.in + (size_t)index * piece,
                     (size_t)g.axis_size * piece, rows, piece);
    else
        tn_for_ranges(c->pool, rows * g.index_count, piece + sizeof index, gather_range, &g);
    return TN_OK;
}

static tn_status infer_gather(tn_call *c)
{
    const tn_tensor *data = c->in[0], *indices = c->in[1];
    tn_tensor *out = c->out[0];
    if (data->rank == TN_UNKNOWN_RANK || indices->rank == TN_UNKNOWN_RANK)
        return TN_OK;
    int indexed;
    TN_TRY(tn_check_axis(c, tn_attr_int(c->node, "axis"), data->rank, &indexed));
    TN_TRY(tn_check_rank(c, data->rank - 1 + indices->rank));
    tn_set_shape(out, indexed, data->dims);
    for (int axis = 0; axis < indices->rank; axis++)
        out->dims[out->rank++] = indices->dims[axis];
    for (int axis = indexed + 1; axis < data->rank; axis++)
        out->dims[out->rank++] = data->dims[axis];
    return tn_move_symbols(c, run_gather, 1);
}

static tn_status infer_gather_elements(tn_call *c)
{
    tn_set_shape(c->out[0], c->in[1]->rank, c->in[1]->dims);
    return tn_check_element_indices(c);
}

static tn_status run_gather_elements(tn_call *c)
{
    gathering g = {c->in[0]->data, c->out[0]->data, tn_element_size(c->in[0])};
    return tn_visit_elements(c, gather_pieces, &g);
}

static tn_status infer_gather_nd(tn_call *c)
{
    return tn_infer_slices(c, tn_attr_int(c->node, "batch_dims"), c->out[0]);
}

static tn_status run_gather_nd(tn_call *c)
{
    int batch_dims = (int)tn_attr_int(c->node, "batch_dims");
    size_t piece = tn_slice_length(c, batch_dims) * tn_element_size(c->in[0]);
    gathering g = {c->in[0]->data, c->out[0]->data, piece};
    return tn_visit_slices(c, batch_dims, gather_pieces, &g);
}

static void compress_as_gather(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_input(node, 0), *condition = tn_input(node, 1);
    if (condition->tensor.rank != TN_UNKNOWN_RANK && condition->tensor.rank != 1)
        tn_builder_fail(b, TN_INVALID_MODEL, "'condition' has %d axes, but must be a list",
                        condition->tensor.rank);
    if (!tn_attr_given(node, "axis"))
        x = tn_reshape(b, x, TN_INTS(-1));
    tn_value *chosen = tn_squeeze(b, tn_unary(b, "NonZero", condition), TN_INTS(0));
    tn_set_output(b, 0, tn_gather(b, x, chosen, tn_attr_int(node, "axis")));
}

/* Step t of a sequence of length n comes from step n - 1 - t, or stays if it is beyond n. */
static void reverse_sequence_as_gather(tn_builder *b, const tn_node *node)
{
    int64_t time_axis = tn_attr_int(node, "time_axis"),
            batch_axis = tn_attr_int(node, "batch_axis");
    if (!(time_axis == 0 && batch_axis == 1) && !(time_axis == 1 && batch_axis == 0)) {
        tn_builder_fail(b, TN_INVALID_MODEL, "'time_axis' and 'batch_axis' must be 0 and 1");
        return;
    }
    tn_value *x = tn_input(node, 0);
    int rank = tn_rank(b, x);
    tn_value *steps =
        tn_append_axes(b, tn_iota(b, tn_size_of(b, x, time_axis)), rank - 1 - time_axis);
    tn_value *lengths = tn_append_axes(b, tn_input(node, 1), rank - 1 - batch_axis);
    tn_value *mirrored = tn_sub(b, tn_with_number(b, "Sub", lengths, 1), steps);
    tn_value *sources = tn_where(b, tn_binary(b, "Less", steps, lengths), mirrored, steps);
    sources = tn_binary(b, "Expand", sources, tn_shape_of(b, x));
    tn_emit_instead(b, node, "GatherElements", TN_IN(x, sources),
                    TN_ATTRS(tn_int("axis", time_axis)));
}

static const tn_op ops[] = {
    {.name = "Gather",
     .since = 1,
     .traits = TN_NAMES_AXIS | TN_SELECTS,
     .flags = TN_OP_ANY_TYPE,
     .infer = infer_gather,
     .run = run_gather},
    {.name = "GatherElements",
     .since = 11,
     .traits = TN_NAMES_AXIS | TN_SELECTS,
     .flags = TN_OP_ANY_TYPE,
     .infer = infer_gather_elements,
     .run = run_gather_elements},
    {.name = "GatherND",
     .since = 11,
     .traits = TN_SELECTS,
     .flags = TN_OP_ANY_TYPE,
     .infer = infer_gather_nd,
     .run = run_gather_nd,
     .rules = {TN_RULE(tn_tuples_as_int64)}},
    {.name = "Compress",
     .since = 9,
     .flags = TN_OP_DATA_DEPENDENT,
     .rules = {TN_RULE(compress_as_gather)}},
    TN_UNARY_FORMULA("ReverseSequence", 10, reverse_sequence_as_gather),
};

TN_OP_FAMILY(tn_gather_ops, ops);
