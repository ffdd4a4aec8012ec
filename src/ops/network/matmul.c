/* MatMul, Gemm and Det. */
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

static tn_tensor gemm_factor(const tn_call *c, int input, const char *transposed)
{
    int first = tn_attr_int(c->node, transposed) != 0;
    return (tn_tensor){
        .dtype = c->in[input]->dtype,
        .rank = 2,
        .dims = {tn_size_at(c->in[input], first), tn_size_at(c->in[input], 1 - first)},
    };
}

static tn_status infer_gemm(tn_call *c)
{
    TN_TRY(tn_expect_rank(c, 0, 2, 2));
    TN_TRY(tn_expect_rank(c, 1, 2, 2));
    tn_tensor left = gemm_factor(c, 0, "transA"), right = gemm_factor(c, 1, "transB");
    TN_TRY(tn_infer_product(c, &left, &right));
    return tn_expect_broadcasts_to(c, 2, c->out[0]);
}

static double gemm_cost(const tn_call *c)
{
    return 2.0 * (double)tn_count(c->out[0]) * (double)gemm_factor(c, 0, "transA").dims[1];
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
        .left = {.tensor = c->in[0], .transposed = tn_attr_int(c->node, "transA") != 0},
        .right = {.tensor = c->in[1], .transposed = tn_attr_int(c->node, "transB") != 0},
        .finish = finish_gemm,
    };
    return tn_run_product(c, &product);
}

static bool has_floats(const tn_node *node)
{
    return !tn_dtype_in(tn_input(node, 0)->tensor.dtype, TN_TYPES_INTEGER);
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
        left = tn_transpose(b, left, TN_INTS(1, 0));
    if (tn_attr_int(node, "transB"))
        right = tn_transpose(b, right, TN_INTS(1, 0));

    tn_value *y = tn_scaled_by(b, tn_matmul(b, left, right), alpha);
    tn_set_output(b, 0, beta == 0 ? y : tn_add(b, y, tn_scaled_by(b, addend, beta)));
}

static void upgrade_gemm(tn_builder *b, const tn_node *node)
{
    tn_emit_instead(b, node, "Gemm", tn_inputs_of(node),
                    tn_attrs_except(b, node, "broadcast", TN_SKIPPED_ATTR));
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
    for (size_t k = 0; k < n; k++) {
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
     .can_run = has_floats,
     .rules = {TN_RULE(decompose_gemm)},
     .cost = gemm_cost},
    {.name = "Det", .since = 11, .infer = infer_det, .run = run_det, .cost = det_cost},
};

TN_OP_FAMILY(tn_matmul_ops, ops);
