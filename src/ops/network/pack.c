/* Pack and Unpack. A group of codes is the digits of one number, and the numbers of a row lie
 * bit against bit in its words. Everything starts from the least significant end. */
#include "ops/network/idioms.h"
#include "ops/tensor/common.h"

typedef struct packing {
    int64_t radix, group;
    uint64_t limit; /* above every group's number */
    int width;      /* of that number, in bits */
    int word_bits;
} packing;

static bool is_pack(const tn_node *node)
{
    return tn_is(node, "Pack");
}

static tn_status read_packing(const tn_node *node, packing *p, tn_error *err)
{
    bool by_bits = tn_attr_given(node, "bits");
    if (by_bits == !!tn_attr_given(node, "radix") || by_bits == !!tn_attr_given(node, "group_size"))
        return tn_fail(err, TN_INVALID_MODEL, "needs either 'bits', or 'radix' and 'group_size'");
    int64_t bits = tn_attr_int(node, "bits");
    if (by_bits && (bits < 1 || bits > 8))
        return tn_fail(err, TN_INVALID_MODEL, "'bits' is %" PRId64 ", but must be from 1 to 8",
                       bits);
    int64_t words =
        is_pack(node) ? tn_attr_int(node, "output_type") : tn_input(node, 0)->tensor.dtype;
    if (is_pack(node) && words != TN_UINT8 && words != TN_UINT32)
        return tn_fail(err, TN_INVALID_MODEL,
                       "'output_type' is %" PRId64 ", but must be 2 (uint8) or 12 (uint32)", words);
    *p = (packing){by_bits ? 1 << bits : tn_attr_int(node, "radix"),
                   by_bits ? 1 : tn_attr_int(node, "group_size"), .limit = 1,
                   .word_bits = words == TN_UINT32 ? 32 : 8};
    bool fits = p->radix >= 2 && p->radix <= 256 && p->group >= 1;
    for (int64_t i = 0; fits && i < p->group; i++) {
        fits = p->limit <= (uint64_t)(INT64_MAX / p->radix);
        p->limit *= (uint64_t)p->radix;
    }
    if (!fits)
        return tn_fail(err, TN_INVALID_MODEL,
                       "'radix' is %" PRId64 " and 'group_size' is %" PRId64
                       ", but the radix must be from 2 to "
                       "256, and its power by the size from 2 to 2^63 - 1",
                       p->radix, p->group);
    p->width = 64 - __builtin_clzll(p->limit - 1);
    return TN_OK;
}

static tn_dim ceil_div(tn_dims *dims, tn_dim x, int64_t y)
{
    return tn_dim_div(dims, tn_dim_add(dims, x, y - 1), y);
}

static tn_dim word_count(tn_dims *dims, const packing *p, tn_dim codes)
{
    return ceil_div(dims, tn_dim_mul(dims, ceil_div(dims, codes, p->group), p->width),
                    p->word_bits);
}

static tn_status infer_packing(tn_call *c)
{
    const tn_tensor *x = c->in[0];
    tn_tensor *y = c->out[0];
    packing p;
    int axis;
    TN_TRY(read_packing(c->node, &p, c->err));
    TN_TRY(tn_check_single(c, 1, "count"));
    TN_TRY(tn_infer_like_input(c));
    y->dtype = is_pack(c->node) && p.word_bits == 32 ? TN_UINT32 : TN_UINT8;
    if (x->rank == TN_UNKNOWN_RANK)
        return TN_OK;
    TN_TRY(tn_check_axis(c, tn_attr_int(c->node, "axis"), x->rank, &axis));
    if (is_pack(c->node)) {
        y->dims[axis] = word_count(c->dims, &p, x->dims[axis]);
        return TN_OK;
    }
    tn_dim count = TN_DIM_UNKNOWN;
    if (c->in[1]->data && tn_get_int(c->in[1], 0) < 0)
        return tn_bad_data(c, "count is %" PRId64 ", but cannot be negative",
                           tn_get_int(c->in[1], 0));
    tn_read_dims(c->in[1], &count, 1);
    if (count >= 0 && x->dims[axis] >= 0 && word_count(c->dims, &p, count) != x->dims[axis])
        return tn_bad_data(
            c, "axis %d has %" PRId64 " words, which is not what %" PRId64 " codes take", axis,
            x->dims[axis], count);
    y->dims[axis] = count;
    return TN_OK;
}

/* One line along the axis, in the codes and in the words. */
typedef struct row {
    uint8_t *codes;
    const tn_tensor *words;
    size_t first_word, stride, length;
} row;

static tn_status pack_row(tn_call *c, const packing *p, row r)
{
    uint64_t word = 0;
    int filled = 0;
    for (size_t first = 0; first < r.length; first += (size_t)p->group) {
        uint64_t number = 0;
        for (size_t i = TN_MIN(first + (size_t)p->group, r.length); i-- > first;) {
            if (r.codes[i * r.stride] >= p->radix)
                return tn_bad_data(c, "a code is %d, but all must be below %" PRId64,
                                   r.codes[i * r.stride], p->radix);
            number = number * (uint64_t)p->radix + r.codes[i * r.stride];
        }
        for (int left = p->width, taken; left > 0; left -= taken, number >>= taken) {
            taken = TN_MIN(left, p->word_bits - filled);
            word |= number << filled;
            tn_set_int(r.words, r.first_word, (int64_t)(word & UINT32_MAX));
            filled = (filled + taken) % p->word_bits;
            if (filled == 0) {
                word = 0;
                r.first_word += r.stride;
            }
        }
    }
    return TN_OK;
}

static tn_status unpack_row(tn_call *c, const packing *p, row r)
{
    uint64_t word = 0;
    int left = 0;
    for (size_t first = 0; first < r.length; first += (size_t)p->group) {
        uint64_t number = 0;
        for (int filled = 0, taken; filled < p->width;
             filled += taken, left -= taken, word >>= taken) {
            if (left == 0) {
                word = (uint64_t)tn_get_int(r.words, r.first_word);
                r.first_word += r.stride;
                left = p->word_bits;
            }
            taken = TN_MIN(left, p->width - filled);
            number |= (word & ((UINT64_C(1) << taken) - 1)) << filled;
        }
        if (number >= p->limit)
            return tn_bad_data(c, "a group is %" PRIu64 ", but all must be below %" PRIu64, number,
                               p->limit);
        for (size_t i = first; i < TN_MIN(first + (size_t)p->group, r.length); i++) {
            r.codes[i * r.stride] = (uint8_t)(number % (uint64_t)p->radix);
            number /= (uint64_t)p->radix;
        }
    }
    return TN_OK;
}

static tn_status run_packing(tn_call *c)
{
    bool packs = is_pack(c->node);
    const tn_tensor *codes = packs ? c->in[0] : c->out[0], *words = packs ? c->out[0] : c->in[0];
    packing p;
    TN_TRY(read_packing(c->node, &p, c->err));
    int axis = tn_checked_axis(c, codes->rank);
    size_t stride = tn_count_between(codes, axis + 1, codes->rank),
           length = (size_t)codes->dims[axis];
    for (size_t i = 0, rows = tn_count(codes) / length; i < rows; i++) {
        size_t outer = i / stride * stride, inner = i % stride;
        row r = {(uint8_t *)codes->data + outer * length + inner, words,
                 outer * (size_t)words->dims[axis] + inner, stride, length};
        TN_TRY(packs ? pack_row(c, &p, r) : unpack_row(c, &p, r));
    }
    return TN_OK;
}

/* ---- The rule, whose helpers work on the last axis of int64 tensors ---- */

static tn_value *powers(tn_builder *b, int64_t radix, int64_t count)
{
    int64_t values[64] = {1};
    for (int i = 1; i < count; i++)
        values[i] = values[i - 1] * radix;
    return tn_int_list(b, values, (int)count);
}

static tn_value *split_into_digits(tn_builder *b, tn_value *x, int64_t radix, int64_t count)
{
    if (count == 1)
        return x;
    tn_value *column = tn_append_axes(b, x, 1);
    tn_value *digits =
        tn_with_number(b, "Mod", tn_div(b, column, powers(b, radix, count)), (double)radix);
    return tn_join_last_axes(b, digits);
}

/* Zeros fill up the last number. */
static tn_value *join_digits(tn_builder *b, tn_value *x, int64_t radix, int64_t count)
{
    if (count == 1)
        return x;
    tn_value *length = tn_size_list(b, x, -1, TN_MAX_RANK), *each = tn_int_list(b, &count, 1);
    tn_value *numbers = tn_div(b, tn_with_number(b, "Add", length, (double)count - 1), each);
    tn_value *missing = tn_sub(b, tn_mul(b, numbers, each), length);
    tn_value *others = tn_int_list(b, (int64_t[2 * TN_MAX_RANK]){0}, 2 * tn_rank(b, x) - 1);
    x = tn_binary(b, "Pad", x, tn_concat(b, TN_IN(others, missing), 0));
    x = tn_reshape_tail(b, x, -1, tn_concat(b, TN_IN(numbers, each), 0));
    return tn_matmul(b, x, powers(b, radix, count));
}

static tn_value *swap_with_last_axis(tn_builder *b, tn_value *x, int axis)
{
    int64_t perm[TN_MAX_RANK];
    int last = tn_rank(b, x) - 1;
    for (int i = 0; i <= last; i++)
        perm[i] = i == axis ? last : i == last ? axis : i;
    return axis == last ? x : tn_transpose(b, x, perm, last + 1);
}

static void packing_by_single_bits(tn_builder *b, const tn_node *node)
{
    packing p;
    if (read_packing(node, &p, NULL) != TN_OK)
        return;
    int axis = tn_axis(b, tn_input(node, 0), tn_attr_int(node, "axis"));
    tn_value *x = tn_cast(b, swap_with_last_axis(b, tn_input(node, 0), axis), TN_INT64);
    if (is_pack(node)) {
        x = split_into_digits(b, join_digits(b, x, p.radix, p.group), 2, p.width);
        x = join_digits(b, x, 2, p.word_bits);
    } else {
        x = join_digits(b, split_into_digits(b, x, 2, p.word_bits), 2, p.width);
        x = split_into_digits(b, x, p.radix, p.group);
        tn_value *count = tn_reshape(b, tn_input(node, 1), TN_INTS(1));
        x = tn_slice_between(b, x, -1, tn_int_list(b, TN_INTS(0)), count);
    }
    tn_set_output(b, 0,
                  swap_with_last_axis(b, tn_cast(b, x, node->outputs[0]->tensor.dtype), axis));
}

static const tn_op ops[] = {
    {.name = "Pack",
     .since = 29,
     .infer = infer_packing,
     .run = run_packing,
     .rules = {TN_RULE(packing_by_single_bits)}},
    {.name = "Unpack",
     .since = 29,
     .infer = infer_packing,
     .run = run_packing,
     .rules = {TN_RULE(packing_by_single_bits)}},
};

TN_OP_FAMILY(tn_pack_ops, ops);
