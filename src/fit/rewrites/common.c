/* What the files of rewrites share, and the order in which they are tried. */
#include "fit/rewrites/common.h"

#include <string.h>

#include "base/options.h"

#define MOST_VIEWS_BACK 4

#define CHEAP_REWRITES                                                                             \
    tn_window_rewrites, tn_arithmetic_rewrites, tn_activation_rewrites, tn_matrix_rewrites,        \
        tn_movement_rewrites, tn_resize_rewrites, tn_recurrence_rewrites, tn_index_rewrites,       \
        tn_rank_rewrites, tn_channel_rewrites
/* They make many nodes, or copy much. */
#define COSTLY_REWRITES                                                                            \
    tn_piece_rewrites, tn_expanding_rewrites, tn_large_window_rewrites, tn_fewer_axes_rewrites,    \
        tn_pool_rewrites, tn_negating_rewrites

tn_rewrite_lists tn_target_rewrites(bool is_quantized)
{
    static const tn_rewrite *const in_floats[] = {CHEAP_REWRITES, tn_float_activation_rewrites,
                                                  COSTLY_REWRITES, NULL};
    static const tn_rewrite *const quantized[] = {
        CHEAP_REWRITES, tn_sparse_rewrites, tn_finite_activation_rewrites, COSTLY_REWRITES, NULL};
    return is_quantized ? quantized : in_floats;
}

tn_rewrite_lists tn_target_merges(void)
{
    static const tn_rewrite *const merges[] = {tn_window_merges, tn_arithmetic_merges,
                                               tn_matrix_merges, tn_index_merges,
                                               tn_move_merges,   NULL};
    return merges;
}

/* ---- Reading nodes ---- */

bool tn_is_one_of(const tn_node *node, const char *types)
{
    return node && tn_is(node, node->type) && tn_word_index(types, node->type) >= 0;
}

bool tn_is_fixed(const tn_value *value)
{
    return !value->tensor.is_sequence && tn_shape_is_known(&value->tensor) &&
           tn_count(&value->tensor) > 0;
}

bool tn_holds_floats(const tn_value *value)
{
    return tn_dtype_in(value->tensor.dtype, TN_TYPES_FLOAT);
}

bool tn_single_number(tn_builder *b, tn_value *value, double *out)
{
    tn_types numbers = TN_TYPES_FLOAT | TN_TYPES_INTEGER | TN_TYPE(TN_BOOL);
    if (!value || !tn_is_fixed(value) || tn_count(&value->tensor) != 1 ||
        !tn_dtype_in(value->tensor.dtype, numbers) || !tn_constant_data(b, value))
        return false;
    *out = tn_get_double(&value->tensor, 0);
    return true;
}

int tn_constant_ints(tn_builder *b, tn_value *value, int64_t *out, int capacity)
{
    if (!value || !tn_shape_is_known(&value->tensor) || tn_count(&value->tensor) > (size_t)capacity)
        return -1;
    tn_constant_data(b, value);
    return tn_read_ints(&value->tensor, out, capacity);
}

/* ---- Views ---- */

tn_value *tn_as_glue(tn_value *value)
{
    if (value->producer)
        value->producer->only_reshapes = true;
    return value;
}

static bool has_shape(const tn_value *value, const tn_dim *shape, int rank)
{
    tn_tensor wanted = {0};
    tn_set_shape(&wanted, rank, shape);
    return tn_shape_same(&value->tensor, &wanted);
}

tn_value *tn_view(tn_builder *b, tn_value *x, const tn_dim *shape, int rank)
{
    tn_value *earlier = x;
    for (int i = 0; i < MOST_VIEWS_BACK; i++) {
        if (has_shape(earlier, shape, rank))
            return earlier;
        if (!tn_has_trait(earlier->producer, TN_RESHAPES))
            break;
        earlier = earlier->producer->inputs[0];
    }
    int64_t sizes[TN_MAX_RANK];
    int open = 0;
    for (int i = 0; i < rank; i++) {
        sizes[i] = shape[i] > 0 ? shape[i] : -1;
        open += shape[i] <= 0;
    }
    if (open > 1 || rank < 0)
        tn_builder_fail(b, TN_UNSUPPORTED,
                        "its sizes are not fixed; fix them with --shape or --dim");
    return tn_as_glue(tn_reshape(b, x, sizes, TN_MAX(rank, 0)));
}

void tn_set_viewed_output(tn_builder *b, const tn_node *node, tn_value *value)
{
    const tn_tensor *out = &node->outputs[0]->tensor;
    tn_set_output(b, 0, tn_view(b, value, out->dims, out->rank));
}

/* ---- The same operator again ---- */

tn_attr tn_without(const char *name)
{
    return (tn_attr){.name = name};
}

tn_attrs tn_attrs_with(tn_builder *b, const tn_node *node, tn_attrs changes)
{
    tn_attr *items =
        tn_builder_allocate(b, (size_t)node->attr_count + (size_t)changes.count, sizeof(tn_attr));
    int count = 0;
    for (int i = 0; items && i < node->attr_count; i++) {
        bool is_changed = false;
        for (int k = 0; k < changes.count; k++)
            is_changed |= !strcmp(changes.items[k].name, node->attrs[i].name);
        if (!is_changed)
            items[count++] = node->attrs[i];
    }
    for (int k = 0; items && k < changes.count; k++)
        items[count++] = changes.items[k];
    return (tn_attrs){items, count};
}

tn_inputs tn_inputs_with(tn_builder *b, const tn_node *node, int index, tn_value *value)
{
    int count = TN_MAX(node->input_count, index + 1);
    tn_value **items = tn_builder_allocate(b, (size_t)count, sizeof(tn_value *));
    for (int i = 0; items && i < count; i++)
        items[i] = i == index ? value : tn_input(node, i);
    return (tn_inputs){items, items ? count : 0};
}

void tn_restate(tn_builder *b, const tn_node *node, tn_inputs inputs, tn_attrs changes)
{
    tn_emit_instead(b, node, node->type, inputs, tn_attrs_with(b, node, changes));
    if (b->status != TN_OK)
        return;
    const tn_tensor *old = &node->outputs[0]->tensor, *made = &b->results->inputs[0]->tensor;
    for (int i = 0; i < TN_MIN(old->rank, made->rank); i++)
        if (old->rank != made->rank || tn_dim_differs(old->dims[i], made->dims[i]))
            tn_set_output(b, 0, NULL);
}

tn_value *tn_blank(tn_builder *b, tn_dtype dtype, const int64_t *shape, int rank)
{
    double count = 1;
    for (int i = 0; i < rank; i++)
        count *= (double)TN_MAX(shape[i], 1);
    if (count > TN_MOST_MADE_ELEMENTS)
        tn_builder_fail(b, TN_UNSUPPORTED, "it would need a constant of more than %d elements",
                        TN_MOST_MADE_ELEMENTS);
    return tn_constant(b, dtype, rank, shape, NULL);
}
