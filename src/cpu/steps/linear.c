/* The step of a dense layer. */
#include "cpu/steps/linear.h"

#include "ops/network/product.h"

enum { LINEAR_X, LINEAR_RESIDUAL };

static tn_status infer_linear(tn_call *c)
{
    const tn_linear_step *step = c->node->state;
    tn_tensor weights = {TN_FLOAT32, 2,
                         .dims = {(tn_dim)step->gemm.depth, (tn_dim)step->gemm.columns}};
    c->out[0]->dtype = TN_FLOAT32;
    return tn_infer_product(c, c->in[LINEAR_X], &weights);
}

static double linear_cost(const tn_call *c)
{
    const tn_linear_step *step = c->node->state;
    return 2 * (double)tn_count(c->out[0]) * (double)step->gemm.depth;
}

static tn_status run_linear(tn_call *c)
{
    const tn_linear_step *step = c->node->state;
    const tn_tensor *x = c->in[LINEAR_X], *residual = tn_in(c, LINEAR_RESIDUAL);
    tn_gemm gemm = step->gemm;
    gemm.rows = tn_count(x) / gemm.depth;
    gemm.a = x->data;
    gemm.c = c->out[0]->data;
    if (residual) {
        if (tn_count(residual) != tn_count(c->out[0]))
            return tn_bad_data(c, "its result is %s, but is added to %s",
                               tn_tensor_label(NULL, c->out[0]).text,
                               tn_tensor_label(NULL, residual).text);
        gemm.epilogue.residual = residual->data;
        gemm.epilogue.residual_stride = gemm.columns;
    }
    if (gemm.w) {
        tn_gemm_parallel(step->kernels, &gemm, c->pool);
        return TN_OK;
    }
    void *workspace = tn_scratch(c, tn_compact_workspace(&step->compact, gemm.rows, c->pool), 1);
    if (!workspace)
        return c->err->status;
    tn_multiply_compact(&step->compact, &gemm, workspace, c->pool);
    return TN_OK;
}

const tn_op tn_linear_op = {
    .name = "Linear", .infer = infer_linear, .run = run_linear, .cost = linear_cost};
