/* Recognizes Gelu and the norms in the arithmetic that older opsets and MLX write for them. */
#include <math.h>

#include "cpu/fuse/epilogue.h"
#include "cpu/fuse/sequence.h"
#include "cpu/step.h"

/* Constants are the same if they differ only as their float32 roundings may. */
static bool is_about(double number, double wanted)
{
    return fabs(number - wanted) <= 1e-6 * fabs(wanted);
}

/* ---- Gelu ------------------------------------------------------------------------------------ */

#define MOST_DEPTH 6
#define MOST_PRODUCTS 3 /* between the gate of a Gelu and its result */

typedef struct cubic {
    double terms[4];
} cubic;

static bool multiply_cubics(cubic a, cubic b, cubic *out)
{
    *out = (cubic){0};
    for (int i = 0; i < 4; i++)
        for (int j = 0; j < 4; j++)
            if (i + j < 4)
                out->terms[i + j] += a.terms[i] * b.terms[j];
            else if (a.terms[i] != 0 && b.terms[j] != 0)
                return false;
    return true;
}

/* Whether `value` is a polynomial in `x` of at most the third degree, however it is arranged. */
static bool read_cubic(const tn_value *value, const tn_value *x, int depth, cubic *out)
{
    *out = (cubic){.terms[1] = value == x};
    if (value == x || tn_is_number_for(value, x, &out->terms[0]))
        return true;
    double number;
    if (tn_match_number(value, "Pow", &number) == x && (number == 2 || number == 3)) {
        out->terms[(int)number] = 1;
        return true;
    }
    const tn_node *node = value->producer;
    cubic a, b;
    if (depth == 0 || !(tn_is(node, "Add") || tn_is(node, "Mul") || tn_is(node, "Div")) ||
        !read_cubic(node->inputs[0], x, depth - 1, &a))
        return false;
    if (tn_is(node, "Div"))
        return tn_match_scaling(value, &number) && multiply_cubics(a, (cubic){{number}}, out);
    if (!read_cubic(node->inputs[1], x, depth - 1, &b))
        return false;
    for (int i = 0; i < 4; i++)
        out->terms[i] = a.terms[i] + b.terms[i];
    return tn_is(node, "Add") || multiply_cubics(a, b, out);
}

static bool is_gelu_argument(const tn_node *curve, const tn_value *x)
{
    const double slope = sqrt(M_2_PI);
    cubic got, wanted = {{0, M_SQRT1_2}};
    if (tn_is(curve, "Tanh"))
        wanted = (cubic){{0, slope, 0, slope * 0.044715}};
    bool matches = read_cubic(curve->inputs[0], x, MOST_DEPTH, &got);
    for (int i = 0; matches && i < 4; i++)
        matches = is_about(got.terms[i], wanted.terms[i]);
    return matches;
}

/* From an Erf or a Tanh on: 1 is added, and that is multiplied by x and by a half, in any order. */
static void recognize_gelu(tn_builder *b, const tn_node *curve)
{
    const tn_node *node = tn_only_consumer(curve->outputs[0]);
    double number, factor = 1;
    if (!tn_is(node, "Add") || !tn_match_number(node->outputs[0], "Add", &number) || number != 1)
        return;
    tn_value *product = node->outputs[0], *x = NULL;
    for (int i = 0; i < MOST_PRODUCTS && !(x && is_about(factor, 0.5)); i++) {
        node = tn_only_consumer(product);
        if (!tn_is(node, "Mul") && !tn_is(node, "Div"))
            return;
        if (tn_match_scaling(node->outputs[0], &number) == product) {
            factor *= number;
        } else if (tn_is(node, "Mul") && !x) {
            x = tn_other_operand(node, product);
            tn_value *unscaled = tn_match_scaling(x, &number);
            if (unscaled && !is_gelu_argument(curve, x)) {
                x = unscaled;
                factor *= number;
            }
        } else {
            return;
        }
        product = node->outputs[0];
    }
    if (!x || !is_about(factor, 0.5) || !is_gelu_argument(curve, x))
        return;
    tn_build_at(b, product);
    tn_attr approximate = tn_str("approximate", tn_is(curve, "Tanh") ? "tanh" : "none");
    tn_substitute(b, product, tn_emit(b, "Gelu", TN_IN(x), TN_ATTRS(approximate)));
}

/* ---- Norms ----------------------------------------------------------------------------------- */

static tn_value *match_reduction(const tn_value *value, const char *op)
{
    const tn_node *node = tn_made_by(value, op);
    int64_t axis;
    if (!node || !tn_attr_int(node, "keepdims") || !tn_input(node, 1) ||
        tn_read_ints(&node->inputs[1]->tensor, &axis, 1) != 1)
        return NULL;
    tn_value *x = node->inputs[0];
    return tn_row_length(x) > 0 && (axis == -1 || axis == x->tensor.rank - 1) ? x : NULL;
}

/* If `value` is the mean of each row of x, gives x. */
static tn_value *match_mean(const tn_value *value)
{
    double factor;
    const tn_value *sum = tn_match_scaling(value, &factor);
    if (!sum)
        return match_reduction(value, "ReduceMean");
    tn_value *x = match_reduction(sum, "ReduceSum");
    return x && is_about(factor * (double)tn_row_length(x), 1) ? x : NULL;
}

static bool is_square_of(const tn_value *value, const tn_value *x)
{
    const tn_node *product = tn_made_by(value, "Mul");
    double power;
    return product ? product->inputs[0] == x && product->inputs[1] == x
                   : tn_match_number(value, "Pow", &power) == x && power == 2;
}

/* If `value` is y to the power of a half, or if `inverse` of minus a half, gives y. */
static const tn_value *match_root(const tn_value *value, bool inverse)
{
    const tn_node *root = tn_made_by(value, "Sqrt"), *quotient = tn_made_by(value, "Div");
    double number;
    if (root)
        return inverse ? NULL : root->inputs[0];
    if (quotient && inverse)
        return tn_is_number_for(quotient->inputs[0], quotient->inputs[1], &number) && number == 1
                   ? match_root(quotient->inputs[1], false)
                   : NULL;
    const tn_value *base = tn_match_number(value, "Pow", &number);
    return base && number == (inverse ? -0.5 : 0.5) ? base : NULL;
}

/* If `node` is x / sqrt(mean(x * x) + epsilon) in some form, gives x. */
static tn_value *match_standardizing(const tn_node *node, double *epsilon)
{
    bool multiplies = tn_is(node, "Mul");
    for (int side = 0; side <= multiplies; side++) {
        tn_value *x = node->inputs[side];
        const tn_value *radicand = match_root(tn_unexpanded(node->inputs[1 - side], x), multiplies);
        const tn_value *variance = tn_match_number(radicand, "Add", epsilon);
        if (variance && is_square_of(match_mean(variance), x))
            return x;
    }
    return NULL;
}

/* If `value` is x - mean(x), gives x. */
static tn_value *match_centring(const tn_value *value)
{
    const tn_node *node = tn_made_by(value, "Sub");
    tn_value *x = node ? node->inputs[0] : NULL;
    return x && match_mean(tn_unexpanded(node->inputs[1], x)) == x ? x : NULL;
}

/* If `*result` feeds only an `op` with one row of numbers, moves on to its result and gives them.
 */
static tn_value *take_row_operand(tn_value **result, const char *op)
{
    const tn_node *node = tn_only_consumer(*result);
    if (!tn_is(node, op))
        return NULL;
    tn_value *row = tn_unexpanded(tn_other_operand(node, *result), *result);
    const tn_tensor *t = &row->tensor;
    if (!tn_shape_is_known(t) || t->rank > (*result)->tensor.rank ||
        tn_row_length(row) != tn_row_length(*result) || (tn_dim)tn_count(t) != tn_row_length(row))
        return NULL;
    *result = node->outputs[0];
    return row;
}

static void recognize_norm(tn_builder *b, const tn_node *node)
{
    double epsilon;
    tn_value *spread = match_standardizing(node, &epsilon);
    if (!spread)
        return;
    tn_value *x = match_centring(spread), *result = node->outputs[0];
    tn_value *scale = take_row_operand(&result, "Mul");
    tn_value *bias = x ? take_row_operand(&result, "Add") : NULL;

    tn_build_at(b, result);
    if (!scale)
        scale = tn_scalar(b, TN_FLOAT32, 1);
    tn_substitute(b, result,
                  tn_emit(b, x ? "LayerNormalization" : "RMSNormalization",
                          TN_IN(x ? x : spread, scale, bias),
                          TN_ATTRS(tn_float("epsilon", epsilon))));
}

static void recognize(tn_builder *b, tn_node *node)
{
    if (node->output_count != 1 || !tn_is_float32(node->outputs[0], 0))
        return;
    if (tn_is(node, "Erf") || tn_is(node, "Tanh"))
        recognize_gelu(b, node);
    else if (tn_is(node, "Mul") || tn_is(node, "Div"))
        recognize_norm(b, node);
}

tn_status tn_recognize_formulas(tn_graph *graph, tn_error *err)
{
    return tn_fuse_each(graph, recognize, err);
}
