/* The order of the tidying rules, and what they share. */
#include "passes/tidy/tidy.h"

#include <stdio.h>
#include <string.h>

#include "fit/for_cpu.h"
#include "ops/sweep.h"

bool tn_is_elementwise(const tn_node *node)
{
    static const char names[] =
        " Abs Acos Acosh Add And Asin Asinh Atan Atanh BitShift BitwiseAnd BitwiseNot BitwiseOr"
        " BitwiseXor Cast Ceil Celu Clip Cos Cosh Div Elu Equal Erf Exp Floor Gelu Greater"
        " GreaterOrEqual HardSigmoid HardSwish Identity IsInf IsNaN LeakyRelu Less LessOrEqual Log"
        " Max Mean Min Mish Mod Mul Neg Not Or Pow PRelu Reciprocal Relu Round Selu Sigmoid Sign "
        "Sin"
        " Sinh Softplus Softsign Sqrt Sub Sum Tan Tanh Where Xor ";
    char word[24];
    /* Broadcasting meant something else before opset 8. */
    return node && node->op && !node->domain[0] && node->opset >= 8 &&
           snprintf(word, sizeof word, " %s ", node->type) < (int)sizeof word &&
           strstr(names, word) && !node->outputs[0]->tensor.is_sequence;
}

void tn_permutation_of(const tn_node *transpose, int64_t *perm)
{
    size_t count;
    const int64_t *given = tn_attr_ints(transpose, "perm", &count);
    int rank = transpose->inputs[0]->tensor.rank;
    for (int i = 0; i < rank; i++)
        perm[i] = count == (size_t)rank ? (given[i] + rank) % rank : rank - 1 - i;
}

bool tn_moves_only_units(const tn_tensor *x, const int64_t *perm)
{
    int64_t last = -1;
    for (int i = 0; i < x->rank; i++) {
        if (x->dims[perm[i]] == 1)
            continue;
        if (perm[i] < last)
            return false;
        last = perm[i];
    }
    return x->rank >= 0;
}

unsigned tn_kept_axes(const tn_node *reduction)
{
    if (!reduction || !reduction->op || reduction->domain[0] ||
        strncmp(reduction->type, "Reduce", 6) != 0 || !tn_attr_int(reduction, "keepdims") ||
        !tn_input(reduction, 1))
        return 0;
    int64_t axes[TN_MAX_RANK];
    int rank = reduction->inputs[0]->tensor.rank;
    int count = rank > 0 ? tn_read_ints(&reduction->inputs[1]->tensor, axes, TN_MAX_RANK) : 0;
    unsigned bits = 0;
    for (int i = 0; i < count; i++)
        bits |= 1U << (axes[i] + rank) % rank;
    return bits;
}

tn_status tn_tidy(tn_graph *graph, tn_error *err)
{
    /* These read nodes on small constants, which tn_simplify() would fold. */
    static const tn_rule_fn first[] = {tn_drop_expands, tn_make_gemm};
    static const tn_rule_fn layers[] = {tn_join_reshapes, tn_find_activation, tn_find_layer_norm};
    static const tn_rule_fn last[] = {tn_join_reshapes, tn_find_global_pooling,
                                      tn_flatten_into_gemm};
    TN_TRY(tn_sweep(graph, first, TN_COUNT(first), err));
    TN_TRY(tn_simplify(graph, err));
    TN_TRY(tn_sweep(graph, layers, TN_COUNT(layers), err));
    TN_TRY(tn_simplify(graph, err));
    TN_TRY(tn_sink_transposes(graph, err));
    TN_TRY(tn_simplify(graph, err));
    TN_TRY(tn_sweep(graph, last, TN_COUNT(last), err));
    return tn_simplify(graph, err);
}
