/* Turning dimensions, which may be symbols, into values and reshapes. */
#include "ops/sizes.h"

#include "ops/formula.h"

tn_dim tn_dim_apply(tn_dims *dims, tn_dim_op op, tn_dim a, tn_dim b)
{
    static tn_dim (*const operations[])(tn_dims *, tn_dim, tn_dim) = {
        NULL,       tn_dim_add, tn_dim_sub, tn_dim_mul,
        tn_dim_div, tn_dim_min, tn_dim_max, tn_dim_broadcast};
    return operations[op](dims, a, b);
}

static tn_value *read_from(tn_builder *b, tn_value *const *holders, int count, tn_dim size)
{
    for (int i = 0; i < count; i++)
        for (int axis = 0; holders[i] && axis < holders[i]->tensor.rank; axis++)
            if (tn_dim_same(holders[i]->tensor.dims[axis], size) && !holders[i]->tensor.is_sequence)
                return tn_size_list(b, holders[i], axis, axis + 1);
    return NULL;
}

/* A list of one. Expressions are short, which bounds the recursion. */
static tn_value *compute(tn_builder *b, tn_dim size)
{
    static const char *const operators[] = {NULL, "Add", "Sub", "Mul", "Div", "Min", "Max"};
    if (tn_dim_is_number(size))
        return tn_int_list(b, &size, 1);
    tn_value *read = read_from(b, b->graph->inputs, b->graph->input_count, size);
    if (!read && b->before)
        read = read_from(b, b->before->inputs, b->before->input_count, size);
    if (read)
        return read;

    const tn_dim_info *found = tn_dim_lookup(&b->module->dims, size);
    /* ONNX's Div rounds toward zero, and a dimension's rounds down. */
    if (!found || found->op == TN_DIM_SYMBOL ||
        (found->op == TN_DIM_DIV && tn_dim_least(&b->module->dims, found->a) < 0)) {
        tn_builder_fail(b, TN_UNSUPPORTED, "a size is not fixed; fix it with --shape or --dim");
        return &b->placeholder;
    }
    tn_dim_info info = *found;
    tn_value *left = compute(b, info.a);
    tn_value *right = compute(b, info.b);
    if (info.op == TN_DIM_BROADCAST)
        return tn_where(b, tn_with_number(b, "Equal", left, 1), right, left);
    return tn_binary(b, operators[info.op], left, right);
}

tn_value *tn_sizes_value(tn_builder *b, const tn_dim *sizes, int count)
{
    tn_value *parts[2 * TN_MAX_RANK];
    int part_count = 0, start = 0;
    for (int i = 0; i < count; i++) {
        if (tn_dim_is_number(sizes[i]))
            continue;
        if (part_count + 3 > (int)TN_COUNT(parts)) {
            parts[0] = tn_concat(b, (tn_inputs){parts, part_count}, 0);
            part_count = 1;
        }
        if (i > start)
            parts[part_count++] = tn_int_list(b, sizes + start, i - start);
        parts[part_count++] = compute(b, sizes[i]);
        start = i + 1;
    }
    if (start < count || count == 0)
        parts[part_count++] = tn_int_list(b, sizes + start, count - start);
    return tn_concat(b, (tn_inputs){parts, part_count}, 0);
}

tn_value *tn_size_value(tn_builder *b, tn_dim size)
{
    if (tn_dim_is_number(size))
        return tn_int_scalar(b, TN_INT64, size);
    return tn_squeeze(b, compute(b, size), TN_INTS(0));
}

/* Otherwise inference would not find the wanted size behind a -1. */
static bool has_same_count(tn_builder *b, const tn_tensor *x, const tn_dim *sizes, int count)
{
    tn_dims *dims = &b->module->dims;
    return x->rank >= 0 &&
           tn_dim_same(tn_dim_product(dims, x->dims, x->rank), tn_dim_product(dims, sizes, count));
}

tn_value *tn_reshape_sizes(tn_builder *b, tn_value *x, const tn_dim *sizes, int count)
{
    int64_t pattern[TN_MAX_RANK];
    int open = 0;
    bool is_same = x->tensor.rank == count, may_be_empty = false;
    if (count > TN_MAX_RANK) {
        tn_builder_fail(b, TN_UNSUPPORTED, "it needs more than %d axes", TN_MAX_RANK);
        return &b->placeholder;
    }
    for (int i = 0; i < count; i++) {
        bool is_kept = i < x->tensor.rank && tn_dim_same(sizes[i], x->tensor.dims[i]);
        is_same &= is_kept;
        pattern[i] = tn_dim_is_number(sizes[i]) ? sizes[i] : is_kept ? 0 : -1;
        open += pattern[i] == -1;
        may_be_empty |= pattern[i] != -1 && tn_dim_least(&b->module->dims, sizes[i]) < 1;
    }
    if (is_same)
        return x;
    if (open > 1 || may_be_empty || (open == 1 && !has_same_count(b, &x->tensor, sizes, count)))
        return tn_reshape_to(b, x, tn_sizes_value(b, sizes, count));
    return tn_binary(b, "Reshape", x, tn_int_list(b, pattern, count));
}
