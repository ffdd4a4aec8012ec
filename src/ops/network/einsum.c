/* Einsum, as diagonals, sums and matrix products of one pair of operands at a time. */
#include "ops/network/expect.h"
#include "ops/network/idioms.h"

#include <string.h>

/* Labels are the 52 letters in ASCII order, then the axes of the ellipsis, aligned at the end. */
#define LETTERS 52
#define LABELS (LETTERS + TN_MAX_RANK)

typedef uint64_t label_set;
#define LABEL(label) ((label_set)1 << (label))

typedef struct subscripts {
    int count;
    uint8_t labels[TN_MAX_RANK];
} subscripts;

typedef struct term {
    tn_value *value;
    subscripts axes;
} term;

/* ---- The equation ---------------------------------------------------------------------------- */

static label_set set_of(const subscripts *s)
{
    label_set set = 0;
    for (int i = 0; i < s->count; i++)
        set |= LABEL(s->labels[i]);
    return set;
}

static int position_of(const subscripts *s, int label)
{
    for (int i = 0; i < s->count; i++)
        if (s->labels[i] == label)
            return i;
    return -1;
}

static bool append(subscripts *s, int label)
{
    if (s->count == TN_MAX_RANK)
        return false;
    s->labels[s->count++] = (uint8_t)label;
    return true;
}

static int letter_label(char c)
{
    if (c >= 'A' && c <= 'Z')
        return c - 'A';
    return c >= 'a' && c <= 'z' ? 26 + c - 'a' : -1;
}

static size_t term_length(const char *text)
{
    return strcspn(text, ",-");
}

static int letters_in(const char *text)
{
    int count = 0;
    for (size_t i = 0, length = term_length(text); i < length && count <= TN_MAX_RANK; i++)
        count += letter_label(text[i]) >= 0;
    return count;
}

/* Reads one term, whose ellipsis stands for `spare` axes. */
static bool parse_term(const char *text, int spare, subscripts *out)
{
    out->count = 0;
    for (const char *end = text + term_length(text); text < end; text++) {
        if (strncmp(text, "...", 3) == 0) {
            text += 2;
            for (; spare > 0; spare--)
                if (!append(out, LABELS - spare))
                    return false;
        } else if (*text != ' ' && (letter_label(*text) < 0 || !append(out, letter_label(*text)))) {
            return false;
        }
    }
    return true;
}

/* Reads the next operand's term and moves past it. An unknown rank leaves the ellipsis empty. */
static bool parse_operand(const char **text, int rank, subscripts *out)
{
    bool valid = parse_term(*text, rank - letters_in(*text), out);
    *text += term_length(*text);
    return valid && (rank == TN_UNKNOWN_RANK || out->count == rank);
}

/* Without an arrow, the result has the ellipsis and then the letters that occur once, in order. */
static bool parse_result(const char *text, const term *terms, int count, subscripts *out)
{
    label_set seen = 0, repeated = 0;
    for (int i = 0; i < count; i++)
        for (int axis = 0; axis < terms[i].axes.count; axis++) {
            repeated |= seen & LABEL(terms[i].axes.labels[axis]);
            seen |= LABEL(terms[i].axes.labels[axis]);
        }
    int spare = __builtin_popcountll(seen >> LETTERS);
    if (*text)
        return strncmp(text, "->", 2) == 0 && !text[2 + term_length(text + 2)] &&
               parse_term(text + 2, spare, out) && !(set_of(out) & ~seen) &&
               __builtin_popcountll(set_of(out)) == out->count;

    bool fits = parse_term("...", spare, out);
    for (int label = 0; label < LETTERS; label++)
        if (seen & ~repeated & LABEL(label))
            fits = fits && append(out, label);
    return fits;
}

static bool parse_equation(tn_builder *b, const tn_node *node, term *terms, subscripts *result)
{
    const char *equation = tn_attr_string(node, "equation"), *text = equation;
    bool valid = true;
    for (int i = 0; valid && i < node->input_count; i++) {
        terms[i].value = tn_input(node, i);
        int rank = strchr(equation, '.') ? tn_rank(b, terms[i].value) : terms[i].value->tensor.rank;
        valid = (i == 0 || *text++ == ',') && parse_operand(&text, rank, &terms[i].axes);
    }
    if (!valid || !parse_result(text, terms, node->input_count, result))
        tn_builder_fail(b, TN_INVALID_MODEL,
                        "the equation '%s' is malformed, or does not suit the inputs' number and "
                        "ranks",
                        equation);
    return b->status == TN_OK;
}

/* Every combination of the labels once: exact for two operands, and an upper bound for more. */
static double einsum_cost(const tn_call *c)
{
    const char *text = tn_attr_string(c->node, "equation");
    tn_dim sizes[LABELS] = {0};
    for (int i = 0; i < c->in_count; i++) {
        subscripts axes;
        bool valid = parse_operand(&text, c->in[i]->rank, &axes);
        for (int axis = 0; valid && axis < axes.count; axis++)
            sizes[axes.labels[axis]] = TN_MAX(sizes[axes.labels[axis]], tn_size_at(c->in[i], axis));
        text += *text == ',';
    }
    double cost = c->in_count;
    for (int label = 0; label < LABELS; label++)
        cost *= (double)TN_MAX(sizes[label], 1);
    return cost;
}

/* ---- Steps ----------------------------------------------------------------------------------- */

/* Adds the labels of `from` that are in `set`, in their order. */
static void append_those(tn_builder *b, subscripts *to, const subscripts *from, label_set set)
{
    for (int i = 0; i < from->count; i++)
        if ((set & LABEL(from->labels[i])) && !append(to, from->labels[i]))
            tn_builder_fail(b, TN_UNSUPPORTED, "a partial product has more than %d axes",
                            TN_MAX_RANK);
}

static void arrange(tn_builder *b, term *t, const subscripts *order)
{
    int64_t perm[TN_MAX_RANK];
    bool moves = false;
    for (int i = 0; i < order->count; i++) {
        perm[i] = position_of(&t->axes, order->labels[i]);
        moves = moves || perm[i] != i;
    }
    if (moves)
        t->value = tn_transpose(b, t->value, perm, order->count);
    t->axes = *order;
}

/* With the two axes joined at the end, the diagonal is every (n + 1)th element. */
static void take_diagonal(tn_builder *b, term *t, int first, int second)
{
    if (tn_dim_differs(tn_size_at(&t->value->tensor, first), tn_size_at(&t->value->tensor, second)))
        tn_builder_fail(b, TN_INVALID_MODEL, "a repeated label stands for axes of different sizes");
    int64_t perm[TN_MAX_RANK];
    subscripts kept = {0};
    for (int i = 0; i < t->axes.count; i++)
        if (i != first && i != second) {
            perm[kept.count] = i;
            append(&kept, t->axes.labels[i]);
        }
    perm[kept.count] = first;
    perm[kept.count + 1] = second;
    append(&kept, t->axes.labels[first]);

    tn_value *size = tn_size_of(b, t->value, first);
    tn_value *step = tn_with_number(b, "Add", size, 1);
    tn_value *joined = tn_join_last_axes(b, tn_transpose(b, t->value, perm, t->axes.count));
    *t = (term){tn_gather(b, joined, tn_mul(b, tn_iota(b, size), step), -1), kept};
}

static void take_diagonals(tn_builder *b, term *t)
{
    for (int axis = 1; axis < t->axes.count; axis++) {
        int first = position_of(&t->axes, t->axes.labels[axis]);
        if (first != axis) {
            take_diagonal(b, t, first, axis);
            axis = 0;
        }
    }
}

static void sum_all_but(tn_builder *b, term *t, label_set needed)
{
    int64_t axes[TN_MAX_RANK];
    int count = 0;
    subscripts kept = {0};
    append_those(b, &kept, &t->axes, needed);
    for (int i = 0; i < t->axes.count; i++)
        if (!(needed & LABEL(t->axes.labels[i])))
            axes[count++] = i;
    if (count > 0)
        *t = (term){tn_reduce(b, "ReduceSum", t->value, axes, count, TN_DROP_DIMS), kept};
}

/* The labels that two terms share, but for those where just one has a size of 1 and broadcasts. */
static label_set matching_labels(const term *x, const term *y)
{
    label_set set = 0;
    for (int i = 0; i < x->axes.count; i++) {
        int other = position_of(&y->axes, x->axes.labels[i]);
        if (other >= 0 &&
            (tn_size_at(&x->value->tensor, i) == 1) == (tn_size_at(&y->value->tensor, other) == 1))
            set |= LABEL(x->axes.labels[i]);
    }
    return set;
}

static tn_value *size_product(tn_builder *b, tn_value *x, int first, int end)
{
    tn_value *product =
        first < end ? tn_size_list(b, x, first, first + 1) : tn_int_list(b, TN_INTS(1));
    for (int axis = first + 1; axis < end; axis++)
        product = tn_mul(b, product, tn_size_list(b, x, axis, axis + 1));
    return product;
}

/* Arranges a term as (batch, rows, columns), and gives it with each of the last two as one axis. */
static tn_value *as_matrices(tn_builder *b, term *t, const subscripts *batch,
                             const subscripts *rows, const subscripts *columns)
{
    subscripts order = *batch;
    append_those(b, &order, rows, set_of(rows));
    append_those(b, &order, columns, set_of(columns));
    arrange(b, t, &order);
    if (rows->count == 1 && columns->count == 1)
        return t->value;
    int split = batch->count + rows->count;
    tn_value *height = size_product(b, t->value, batch->count, split);
    tn_value *width = size_product(b, t->value, split, order.count);
    return tn_reshape_tail(b, t->value, batch->count, tn_concat(b, TN_IN(height, width), 0));
}

/* `needed` are the labels that later operands or the result have. */
static term contract(tn_builder *b, term x, term y, label_set needed)
{
    label_set matching = matching_labels(&x, &y);
    sum_all_but(b, &x, needed | matching);
    sum_all_but(b, &y, needed | matching);
    label_set shared = set_of(&x.axes) & set_of(&y.axes);
    subscripts batch = {0}, rows = {0}, depth = {0}, columns = {0};
    append_those(b, &batch, &x.axes, shared & needed);
    append_those(b, &rows, &x.axes, ~shared);
    append_those(b, &depth, &x.axes, shared & ~needed);
    append_those(b, &columns, &y.axes, ~shared);

    tn_value *left = as_matrices(b, &x, &batch, &rows, &depth);
    tn_value *right = as_matrices(b, &y, &batch, &depth, &columns);
    term product = {tn_matmul(b, left, right), batch};
    append_those(b, &product.axes, &rows, ~shared);
    append_those(b, &product.axes, &columns, ~shared);
    if (rows.count != 1 || columns.count != 1) {
        tn_value *heights = tn_size_list(b, x.value, batch.count, batch.count + rows.count);
        tn_value *widths = tn_size_list(b, y.value, batch.count + depth.count, y.axes.count);
        tn_value *tail = tn_concat(b, TN_IN(heights, widths), 0);
        product.value = tn_reshape_tail(b, product.value, batch.count, tail);
    }
    return product;
}

/* MatMul and ReduceSum take no integers below 32 bits. Wrapping once at the end is the same. */
static tn_value *widened(tn_builder *b, tn_value *x)
{
    bool is_small =
        tn_dtype_in(x->tensor.dtype, TN_TYPES_INTEGER) && tn_dtype_bits(x->tensor.dtype) < 32;
    return is_small ? tn_cast(b, x, TN_INT64) : tn_at_least_float32(b, x);
}

static void decompose_einsum(tn_builder *b, const tn_node *node)
{
    int count = node->input_count;
    term *terms = tn_builder_allocate(b, (size_t)count, sizeof *terms);
    label_set *needed_after = tn_builder_allocate(b, (size_t)count, sizeof *needed_after);
    subscripts result = {0};
    if (!terms || !needed_after || !parse_equation(b, node, terms, &result))
        return;
    needed_after[count - 1] = set_of(&result);
    for (int i = count - 1; i > 0; i--)
        needed_after[i - 1] = needed_after[i] | set_of(&terms[i].axes);

    term total = {0};
    for (int i = 0; i < count; i++) {
        terms[i].value = widened(b, terms[i].value);
        take_diagonals(b, &terms[i]);
        total = i == 0 ? terms[i] : contract(b, total, terms[i], needed_after[i]);
    }
    sum_all_but(b, &total, set_of(&result));
    arrange(b, &total, &result);
    tn_set_output(b, 0, tn_cast(b, total.value, tn_input(node, 0)->tensor.dtype));
}

static const tn_op ops[] = {
    {.name = "Einsum", .since = 12, .rules = {TN_RULE(decompose_einsum)}, .cost = einsum_cost},
};

TN_OP_FAMILY(tn_einsum_ops, ops);
