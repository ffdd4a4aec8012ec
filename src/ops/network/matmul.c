/* MatMul, Gemm, GroupedMatMul and Det. */
#include "ops/network/expect.h"
#include "ops/network/idioms.h"
#include "ops/network/lanes.h"
#include "ops/network/product.h"

#include <math.h>

static tn_status infer_matmul(tn_call *c)
{
    return tn_infer_product(c, c->in[0], c->in[1]);
}

static tn_status run_matmul(tn_call *c)
{
    return tn_run_product(c, &(tn_product){.left.tensor = c->in[0], .right.tensor = c->in[1]});
}

/* The first opset in which A need not be a matrix. */
#define STACKED_GEMM_OPSET 29

static bool is_transposed(const tn_node *node, int input, int rank)
{
    return rank != 1 && tn_attr_int(node, input == 0 ? "transA" : "transB");
}

static tn_tensor gemm_factor(const tn_call *c, int input)
{
    const tn_tensor *x = c->in[input];
    tn_tensor factor = {.dtype = x->dtype, .rank = x->rank};
    if (x->rank == TN_UNKNOWN_RANK && (input == 1 || c->node->opset < STACKED_GEMM_OPSET))
        factor.rank = 2;
    bool swaps = is_transposed(c->node, input, factor.rank);
    for (int i = 0; i < factor.rank; i++)
        factor.dims[i] = tn_size_at(x, swaps && i >= factor.rank - 2 ? 2 * factor.rank - 3 - i : i);
    return factor;
}

static tn_status infer_gemm(tn_call *c)
{
    bool stacks = c->node->opset >= STACKED_GEMM_OPSET;
    TN_TRY(tn_expect_rank(c, 0, stacks ? 1 : 2, stacks ? TN_MAX_RANK : 2));
    TN_TRY(tn_expect_rank(c, 1, 2, 2));
    tn_tensor left = gemm_factor(c, 0), right = gemm_factor(c, 1);
    TN_TRY(tn_infer_product(c, &left, &right));
    return tn_expect_broadcasts_to(c, 2, c->out[0]);
}

static int gemm_first_opset(const tn_node *node)
{
    return tn_input(node, 0)->tensor.rank == 2 || node->opset < STACKED_GEMM_OPSET
               ? 0
               : STACKED_GEMM_OPSET;
}

static double gemm_cost(const tn_call *c)
{
    return 2.0 * (double)tn_count(c->out[0]) * (double)gemm_factor(c, 1).dims[0];
}

/* As in BLAS, a beta of 0 ignores C even where it is not finite. */
static void finish_gemm(const tn_call *c, size_t first, size_t count, double *sums)
{
    double alpha = tn_attr_float(c->node, "alpha"), beta = tn_attr_float(c->node, "beta");
    for (size_t i = 0; i < count; i++)
        sums[i] *= alpha;
    if (tn_in(c, 2) && beta != 0) {
        double addend[TN_PRODUCT_TILE];
        tn_load_broadcast(c->in[2], c->out[0], first, count, addend);
        tn_add_scaled(sums, beta, addend, count);
    }
}

static tn_status run_gemm(tn_call *c)
{
    tn_product product = {
        .left = {.tensor = c->in[0], .transposed = is_transposed(c->node, 0, c->in[0]->rank)},
        .right = {.tensor = c->in[1], .transposed = is_transposed(c->node, 1, 2)},
        .finish = finish_gemm,
    };
    return tn_run_product(c, &product);
}

static bool has_floats(const tn_node *node)
{
    return !tn_dtype_in(tn_input(node, 0)->tensor.dtype, TN_TYPES_INTEGER);
}

/* The fused steps take a Gemm for a product of two matrices, so a stack becomes a MatMul. */
static bool can_run_gemm(const tn_node *node)
{
    int rank = tn_input(node, 0)->tensor.rank;
    return has_floats(node) && (rank == 2 || rank == TN_UNKNOWN_RANK);
}

static void decompose_gemm(tn_builder *b, const tn_node *node)
{
    tn_value *left = tn_input(node, 0), *right = tn_input(node, 1), *addend = tn_input(node, 2);
    double alpha = tn_attr_float(node, "alpha"), beta = addend ? tn_attr_float(node, "beta") : 0;
    if (!has_floats(node) && (alpha != trunc(alpha) || beta != trunc(beta))) {
        tn_builder_fail(b, TN_UNSUPPORTED, "on integers, alpha and beta must be whole numbers");
        return;
    }
    if (tn_attr_int(node, "transA"))
        left = gemm_first_opset(node) ? tn_swap_last_axes(b, left)
                                      : tn_transpose(b, left, TN_INTS(1, 0));
    if (tn_attr_int(node, "transB"))
        right = tn_transpose(b, right, TN_INTS(1, 0));

    tn_value *y = tn_scaled_by(b, tn_matmul(b, left, right), alpha);
    tn_set_output(b, 0, beta == 0 ? y : tn_add(b, y, tn_scaled_by(b, addend, beta)));
}

static void upgrade_gemm(tn_builder *b, const tn_node *node)
{
    tn_emit_instead(b, node, "Gemm@13", tn_inputs_of(node),
                    tn_attrs_except(b, node, "broadcast", TN_SKIPPED_ATTR));
}

enum { IN_TOKENS, IN_EXPERTS, IN_CHOICES, IN_BIAS };

static tn_status infer_grouped_matmul(tn_call *c)
{
    bool transposed = tn_attr_int(c->node, "transB") != 0;
    const tn_tensor *experts = c->in[IN_EXPERTS];
    tn_dim rows = tn_size_at(c->in[IN_TOKENS], 0), width = tn_size_at(experts, transposed ? 1 : 2);
    TN_TRY(tn_expect_rank(c, IN_EXPERTS, 3, 3));
    TN_TRY(tn_expect_shape(c, IN_TOKENS, TN_INTS(rows, tn_size_at(experts, transposed ? 2 : 1))));
    TN_TRY(tn_expect_shape(c, IN_CHOICES, TN_INTS(rows, TN_DIM_UNKNOWN)));
    TN_TRY(tn_expect_shape(c, IN_BIAS, TN_INTS(tn_size_at(experts, 0), width)));
    tn_shape_output(c, 0, TN_INTS(rows, tn_size_at(c->in[IN_CHOICES], 1), width));
    return TN_OK;
}

/* Every token meets every group, because gathering would copy a matrix for each choice. */
static void grouped_matmul_by_selection(tn_builder *b, const tn_node *node)
{
    tn_value *tokens = tn_at_least_float32(b, tn_input(node, IN_TOKENS));
    tn_value *experts = tn_at_least_float32(b, tn_input(node, IN_EXPERTS));
    if (tn_attr_int(node, "transB"))
        experts = tn_transpose(b, experts, TN_INTS(0, 2, 1));
    tn_value *all = tn_transpose(b, tn_matmul(b, tokens, experts), TN_INTS(1, 0, 2));
    all = tn_add_optional(b, all, tn_at_least_float32(b, tn_input(node, IN_BIAS)));
    tn_value *choices =
        tn_unsqueeze(b, tn_cast(b, tn_input(node, IN_CHOICES), TN_INT64), TN_INTS(2));
    tn_set_result(b, node, 0,
                  tn_emit(b, "GatherND", TN_IN(all, choices), TN_ATTRS(tn_int("batch_dims", 1))));
}

static tn_status infer_det(tn_call *c)
{
    const tn_tensor *x = c->in[0];
    TN_TRY(tn_expect_rank(c, 0, 2, TN_MAX_RANK));
    if (tn_dim_differs(tn_size_at(x, -1), tn_size_at(x, -2)))
        return tn_bad_shape(c, 0, "its matrices must be square");
    if (x->rank != TN_UNKNOWN_RANK)
        tn_set_shape(c->out[0], x->rank - 2, x->dims);
    return TN_OK;
}

static double det_cost(const tn_call *c)
{
    return 2.0 / 3 * (double)tn_count(c->in[0]) * (double)tn_size_at(c->in[0], -1);
}

/* Brings up the row with the largest entry in column k. Gives the determinant's change of sign. */
static double choose_pivot(double *matrix, size_t n, size_t k)
{
    size_t best = k;
    for (size_t i = k + 1; i < n; i++)
        if (fabs(matrix[i * n + k]) > fabs(matrix[best * n + k]))
            best = i;
    for (size_t i = k; i < n; i++) {
        double held = matrix[k * n + i];
        matrix[k * n + i] = matrix[best * n + i];
        matrix[best * n + i] = held;
    }
    return best == k ? 1 : -1;
}

static void eliminate(const void *context, size_t index, double *matrix)
{
    const tn_call *c = context;
    size_t n = (size_t)tn_size_at(c->in[0], -1);
    tn_load_line(c->in[0], index * n * n, 1, n * n, matrix);
    double determinant = 1;
    for (size_t k = 0; k < n && !tn_pool_is_stopped(c->pool); k++) {
        determinant *= choose_pivot(matrix, n, k);
        const double *pivot = matrix + k * n + k;
        determinant *= *pivot;
        for (size_t i = k + 1; i < n && *pivot != 0; i++)
            tn_add_scaled(matrix + i * n + k, -matrix[i * n + k] / *pivot, pivot, n - k);
    }
    tn_set_double(c->out[0], index, determinant);
}

static tn_status run_det(tn_call *c)
{
    size_t count = tn_count(c->out[0]);
    return tn_run_lane_tasks(c, (tn_lane_tasks){count, det_cost(c) / (double)count,
                                                tn_count(c->in[0]) / count, eliminate, c});
}

static const tn_op ops[] = {
    {.name = "MatMul",
     .since = 1,
     .infer = infer_matmul,
     .run = run_matmul,
     .cost = tn_product_cost},
    {.name = "Gemm",
     .since = 1,
     .infer = infer_gemm,
     .rules = {TN_RULE(upgrade_gemm)},
     .cost = gemm_cost},
    {.name = "Gemm",
     .since = 7,
     .infer = infer_gemm,
     .run = run_gemm,
     .can_run = can_run_gemm,
     .first_opset = gemm_first_opset,
     .rules = {TN_RULE(decompose_gemm)},
     .cost = gemm_cost},
    {.name = "GroupedMatMul",
     .since = 29,
     .infer = infer_grouped_matmul,
     .rules = {TN_RULE(grouped_matmul_by_selection)}},
    {.name = "Det", .since = 11, .infer = infer_det, .run = run_det, .cost = det_cost},
};

TN_OP_FAMILY(tn_matmul_ops, ops);
