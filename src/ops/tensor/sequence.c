/* Sequences of tensors. Their items live as long as the run's results, so sequences share them. */
#include <string.h>

#include "ops/tensor/common.h"
#include "ops/tensor/join.h"

typedef const tn_tensor *item;

static void set_sequence(tn_tensor *out, tn_dtype dtype, tn_dim length)
{
    out->dtype = dtype;
    out->is_sequence = true;
    out->is_optional = false;
    tn_set_shape(out, 1, &length);
}

static tn_dim length_of(const tn_tensor *sequence)
{
    return sequence->rank == 1 ? sequence->dims[0] : TN_DIM_UNKNOWN;
}

static const item *items_of(const tn_tensor *sequence)
{
    return (const item *)sequence->data;
}

/* Reads a position from -length to `most`, counted from the front. Omitted, it is `most`. */
static tn_status read_position(tn_call *c, int input, int64_t most, size_t *out)
{
    int64_t length = length_of(c->in[0]);
    int64_t position = tn_in(c, input) ? tn_get_int(c->in[input], 0) : most;
    if (position < -length || position > most)
        return tn_bad_data(c, "position %" PRId64 " is outside a sequence of %" PRId64 " items",
                           position, length);
    *out = (size_t)(position < 0 ? position + length : position);
    return TN_OK;
}

static tn_status infer_empty(tn_call *c)
{
    tn_dtype dtype = TN_FLOAT32;
    if (tn_attr_given(c->node, "dtype"))
        TN_TRY(tn_read_dtype(c, "dtype", &dtype));
    set_sequence(c->out[0], dtype, 0);
    return TN_OK;
}

static tn_status infer_construct(tn_call *c)
{
    set_sequence(c->out[0], c->in[0]->dtype, c->in_count);
    return TN_OK;
}

static tn_status run_construct(tn_call *c)
{
    item *items = (item *)c->out[0]->data;
    for (int i = 0; i < c->in_count; i++) {
        items[i] = tn_keep_tensor(c, c->in[i]);
        if (!items[i])
            return c->err->status;
    }
    return TN_OK;
}

static tn_status infer_insert(tn_call *c)
{
    tn_dtype held = c->in[0]->dtype, added = c->in[1]->dtype;
    if (held != added && held != TN_UNDEFINED && added != TN_UNDEFINED)
        return tn_bad_node(c, "a sequence of %s cannot hold a tensor of %s", tn_dtype_name(held),
                           tn_dtype_name(added));
    set_sequence(c->out[0], added, tn_dim_add(c->dims, length_of(c->in[0]), 1));
    return tn_check_single(c, 2, "position");
}

static tn_status run_insert(tn_call *c)
{
    size_t length = tn_count(c->in[0]), position;
    TN_TRY(read_position(c, 2, (int64_t)length, &position));
    item *items = (item *)c->out[0]->data;
    for (size_t i = 0; i < length; i++)
        items[i + (i >= position)] = items_of(c->in[0])[i];
    items[position] = tn_keep_tensor(c, c->in[1]);
    return items[position] ? TN_OK : c->err->status;
}

/* The length is left to the kernel, so that it also checks a position that empties the sequence. */
static tn_status infer_erase(tn_call *c)
{
    set_sequence(c->out[0], c->in[0]->dtype, TN_DIM_UNKNOWN);
    return tn_check_single(c, 1, "position");
}

static tn_status run_erase(tn_call *c)
{
    int64_t last = length_of(c->in[0]) - 1;
    size_t position;
    TN_TRY(read_position(c, 1, last, &position));
    c->out[0]->dims[0] = last;
    TN_TRY(tn_allocate_output(c, 0));
    for (size_t i = 0; i < (size_t)last; i++)
        ((item *)c->out[0]->data)[i] = items_of(c->in[0])[i + (i >= position)];
    return TN_OK;
}

static tn_status infer_length(tn_call *c)
{
    tn_set_rank(c->out[0], 0);
    return tn_set_symbolic(c, c->out[0], &(tn_dim){length_of(c->in[0])});
}

static tn_status run_length(tn_call *c)
{
    tn_set_int(c->out[0], 0, length_of(c->in[0]));
    return TN_OK;
}

static void remove_axis(tn_tensor *x, int axis)
{
    x->rank--;
    memmove(x->dims + axis, x->dims + axis + 1, (size_t)(x->rank - axis) * sizeof(tn_dim));
}

static bool drops_axis(const tn_node *split)
{
    return !tn_input(split, 1) && !tn_attr_int(split, "keepdims");
}

/* The position that SequenceAt reads, counted from the front; -1 unless it is provably inside. */
static int64_t fixed_position(const tn_node *node)
{
    int64_t count = length_of(&tn_input(node, 0)->tensor), position;
    if (count < 0 || tn_read_ints(&tn_input(node, 1)->tensor, &position, 1) != 1 ||
        position < -count || position >= count)
        return -1;
    return position < 0 ? position + count : position;
}

static tn_dim part_length(const tn_node *split, tn_dim whole, int64_t position)
{
    const tn_tensor *sizes = tn_input(split, 1) ? &tn_input(split, 1)->tensor : NULL;
    if (!sizes)
        return 1;
    if (position < 0 || !sizes->data || (sizes->rank == 0 && whole < 0))
        return TN_DIM_UNKNOWN;
    int64_t size = tn_get_int(sizes, sizes->rank == 0 ? 0 : (size_t)position);
    return sizes->rank == 0 ? TN_MIN(size, whole - position * size)
           : size < 0       ? TN_DIM_UNKNOWN
                            : size;
}

/* While compiling: the shape of the item at `position`, or of any if that is -1, as far as the
 * node that made the sequence tells. */
static void describe_item(const tn_value *sequence, int64_t position, tn_tensor *out)
{
    const tn_node *maker = sequence->producer;
    if (tn_is(maker, "SequenceConstruct")) {
        const tn_tensor *first = &maker->inputs[TN_MAX(position, 0)]->tensor;
        tn_set_shape(out, first->rank, first->dims);
        for (int i = 1; i < maker->input_count && position < 0; i++)
            if (!tn_shape_same(out, &maker->inputs[i]->tensor))
                tn_set_rank(out, maker->inputs[i]->tensor.rank == out->rank ? out->rank
                                                                            : TN_UNKNOWN_RANK);
    } else if (tn_is(maker, "SplitToSequence") && maker->inputs[0]->tensor.rank > 0) {
        tn_set_shape(out, maker->inputs[0]->tensor.rank, maker->inputs[0]->tensor.dims);
        int64_t axis = tn_attr_int(maker, "axis");
        axis += axis < 0 ? out->rank : 0;
        out->dims[axis] = part_length(maker, out->dims[axis], position);
        if (drops_axis(maker))
            remove_axis(out, (int)axis);
    }
}

static tn_status infer_at(tn_call *c)
{
    c->out[0]->dtype = c->in[0]->dtype;
    TN_TRY(tn_check_single(c, 1, "position"));
    if (c->in[0]->data && c->in[1]->data) {
        size_t position;
        TN_TRY(read_position(c, 1, length_of(c->in[0]) - 1, &position));
        item found = items_of(c->in[0])[position];
        tn_set_shape(c->out[0], found->rank, found->dims);
    } else if (c->dims) {
        describe_item(tn_input(c->node, 0), fixed_position(c->node), c->out[0]);
    }
    return TN_OK;
}

static tn_status run_at(tn_call *c)
{
    size_t position;
    TN_TRY(read_position(c, 1, length_of(c->in[0]) - 1, &position));
    memcpy(c->out[0]->data, items_of(c->in[0])[position]->data, tn_byte_size(c->out[0]));
    return TN_OK;
}

static void item_of_construct(tn_builder *b, const tn_node *node)
{
    const tn_node *construct = tn_made_by(tn_input(node, 0), "SequenceConstruct");
    if (construct && fixed_position(node) >= 0)
        tn_set_output(b, 0, construct->inputs[fixed_position(node)]);
}

/* PyTorch exports split() and unbind() so. */
static void item_of_split(tn_builder *b, const tn_node *node)
{
    const tn_node *split = tn_made_by(tn_input(node, 0), "SplitToSequence");
    int64_t count = length_of(&tn_input(node, 0)->tensor), position = fixed_position(node),
            length = 1;
    if (!split || position < 0)
        return;
    tn_value *x = tn_input(split, 0), *sizes = tn_input(split, 1);
    tn_attr axis = tn_attr_of(split, "axis");
    if (sizes && sizes->tensor.rank == 1) {
        tn_value **parts = (tn_value **)tn_builder_allocate(b, (size_t)count, sizeof(tn_value *));
        if (parts && count <= INT32_MAX) {
            tn_emit_many(b, "Split", TN_IN(x, tn_cast(b, sizes, TN_INT64)), TN_ATTRS(axis), parts,
                         (int)count);
            tn_set_output(b, 0, parts[position]);
        }
    } else if (!sizes || tn_read_ints(&sizes->tensor, &length, 1) == 1) {
        tn_value *part = tn_slice(b, x, axis.i, position * length, (position + 1) * length);
        tn_set_output(b, 0, drops_axis(split) ? tn_squeeze(b, part, &axis.i, 1) : part);
    }
}

/* The length of each part, unless `split` lists them. */
static int64_t chunk_length(const tn_call *c)
{
    return tn_in(c, 1) ? tn_get_int(c->in[1], 0) : 1;
}

static bool lists_sizes(const tn_call *c)
{
    return tn_in(c, 1) && c->in[1]->rank == 1;
}

static tn_status infer_split(tn_call *c)
{
    const tn_tensor *in = c->in[0], *split = tn_in(c, 1);
    set_sequence(c->out[0], in->dtype, TN_DIM_UNKNOWN);
    if (split && split->rank > 1)
        return tn_bad_node(c, "'split' has %d axes, but must be a size or a list", split->rank);
    if (in->rank == TN_UNKNOWN_RANK)
        return TN_OK;
    int axis;
    TN_TRY(tn_check_axis(c, tn_attr_int(c->node, "axis"), in->rank, &axis));
    if (lists_sizes(c)) {
        c->out[0]->dims[0] = split->dims[0];
    } else if (!split || split->data) {
        if (chunk_length(c) < 1)
            return tn_bad_node(c, "'split' is %" PRId64 ", but must be positive", chunk_length(c));
        c->out[0]->dims[0] = tn_dim_ceil_div(c->dims, in->dims[axis], chunk_length(c));
    }
    return TN_OK;
}

static tn_status run_split(tn_call *c)
{
    const tn_tensor *in = c->in[0];
    int axis = tn_checked_axis(c, in->rank);
    size_t count = tn_count(c->out[0]);
    tn_tensor *parts = tn_keep(c, count, sizeof *parts);
    if (!parts)
        return c->err->status;
    item *items = (item *)c->out[0]->data;
    int64_t left = in->dims[axis];
    for (size_t i = 0; i < count; i++) {
        int64_t size = lists_sizes(c) ? tn_get_int(c->in[1], i) : TN_MIN(chunk_length(c), left);
        if (size < 0 || size > left || (i + 1 == count && size != left))
            return tn_bad_data(c, "the sizes in 'split' do not add up to axis %d of %s", axis,
                               tn_tensor_label(NULL, in).text);
        left -= size;
        parts[i] = (tn_tensor){.dtype = in->dtype};
        tn_set_shape(&parts[i], in->rank, in->dims);
        parts[i].dims[axis] = size;
        if (drops_axis(c->node))
            remove_axis(&parts[i], axis);
        parts[i].data = tn_keep(c, tn_count(&parts[i]), tn_element_size(in));
        if (!parts[i].data)
            return c->err->status;
        items[i] = &parts[i];
    }
    tn_cut_parts(c->pool, in, axis, items, count);
    return TN_OK;
}

static tn_status infer_stacked(tn_call *c, const item *items, size_t count)
{
    tn_tensor *out = c->out[0];
    for (size_t i = 1; i < count; i++)
        if (!tn_shape_same(items[0], items[i]))
            return tn_bad_data(c, "cannot stack %s on %s", tn_tensor_label(NULL, items[i]).text,
                               tn_tensor_label(NULL, items[0]).text);
    int stacked;
    TN_TRY(tn_check_rank(c, items[0]->rank + 1));
    tn_set_rank(out, items[0]->rank + 1);
    TN_TRY(tn_check_axis(c, tn_attr_int(c->node, "axis"), out->rank, &stacked));
    for (int axis = 0, next = 0; axis < out->rank; axis++)
        out->dims[axis] = axis == stacked ? (tn_dim)count : items[0]->dims[next++];
    return TN_OK;
}

static tn_status infer_concat(tn_call *c)
{
    const tn_tensor *sequence = c->in[0];
    bool stacks = tn_attr_int(c->node, "new_axis");
    c->out[0]->dtype = sequence->dtype;
    if (!sequence->data || (c->dims && tn_count(sequence) == 0)) {
        tn_tensor any = {.rank = TN_UNKNOWN_RANK};
        if (c->dims)
            describe_item(tn_input(c->node, 0), -1, &any);
        if (any.rank != TN_UNKNOWN_RANK && any.rank < TN_MAX_RANK)
            tn_set_rank(c->out[0], any.rank + stacks);
        return TN_OK;
    }
    size_t count = tn_count(sequence);
    if (count == 0)
        return tn_bad_data(c, "the sequence is empty, so the result has no shape");
    if (stacks)
        return infer_stacked(c, items_of(sequence), count);
    return tn_infer_joined(c, items_of(sequence), count, tn_attr_int(c->node, "axis"), c->out[0]);
}

static tn_status run_concat(tn_call *c)
{
    int axis = tn_checked_axis(c, c->out[0]->rank);
    tn_join_parts(c->pool, items_of(c->in[0]), tn_count(c->in[0]), axis, c->out[0]);
    return TN_OK;
}

#define SEQUENCE(op, infer_fn, kernel)                                                             \
    {                                                                                              \
        .name = (op), .since = 11, .flags = TN_OP_ANY_TYPE, .infer = (infer_fn), .run = (kernel)   \
    }

static const tn_op ops[] = {
    SEQUENCE("SequenceEmpty", infer_empty, run_construct),
    SEQUENCE("SequenceConstruct", infer_construct, run_construct),
    SEQUENCE("SequenceInsert", infer_insert, run_insert),
    SEQUENCE("SequenceErase", infer_erase, run_erase),
    SEQUENCE("SequenceLength", infer_length, run_length),
    SEQUENCE("SplitToSequence", infer_split, run_split),
    SEQUENCE("ConcatFromSequence", infer_concat, run_concat),
    {.name = "SequenceAt",
     .since = 11,
     .flags = TN_OP_ANY_TYPE,
     .infer = infer_at,
     .run = run_at,
     .rules = {TN_RULE(item_of_construct), TN_RULE(item_of_split)}},
};

TN_OP_FAMILY(tn_sequence_ops, ops);
