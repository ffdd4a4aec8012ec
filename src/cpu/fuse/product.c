/* MatMul, Gemm and MatMulNBits: a linear layer where the right factor is a matrix of weights, and
 * otherwise a product of stacks of matrices. */
#include "ops/network/product.h"

#include "cpu/compact_weights.h"
#include "cpu/fuse/epilogue.h"
#include "cpu/fuse/sequence.h"
#include "cpu/step.h"
#include "cpu/steps/linear.h"
#include "cpu/steps/unpacked_product.h"
#include "cpu/weights.h"
#include "kernels/gemm.h"
#include "ops/formula.h"
#include "passes/canonical.h"

/* ---- Linear layers --------------------------------------------------------------------------- */

enum { NBITS_BIAS = 5 };

static bool is_product(const tn_node *node)
{
    return (tn_is(node, "MatMul") || tn_is(node, "Gemm")) && tn_is_float32(node->inputs[0], 1) &&
           tn_is_float32(node->inputs[1], 2);
}

/* A table that is also gathered from, as tied embeddings are, stays as it is and is not doubled. */
tn_weight_layout tn_product_weight_layout(const tn_node *node, int input)
{
    if (input != 1 || !is_product(node) || !tn_is_float_weight(node->inputs[1]) ||
        node->inputs[1]->tensor.rank != 2 || tn_is_gathered(node->inputs[1]))
        return (tn_weight_layout){0};
    return (tn_weight_layout){tn_attr_int(node, "transB") ? TN_LAYOUT_TRANSPOSED : TN_LAYOUT_MATRIX,
                              1};
}

static bool is_bias_for(const tn_value *bias, const tn_value *y)
{
    return tn_is_float_weight(bias) && bias->tensor.rank <= y->tensor.rank &&
           tn_dim_same(tn_row_length(bias), tn_row_length(y)) &&
           (tn_dim)tn_count(&bias->tensor) == tn_row_length(y);
}

/* What a linear step takes over from the nodes after its product. */
typedef struct tail {
    const tn_node *reshape; /* of the leading axes, which then follows the step; may be NULL */
    tn_value *bias;
    tn_epilogue_match epilogue;
} tail;

static tail match_tail(tn_value *y, tn_value *bias)
{
    tail t = {.bias = bias};
    const tn_node *next = tn_only_consumer(y);
    if (next && next->output_count == 1 && tn_reshaped_from(next->outputs[0]) == y &&
        tn_dim_same(tn_row_length(next->outputs[0]), tn_row_length(y))) {
        t.reshape = next;
        y = next->outputs[0];
        next = tn_only_consumer(y);
    }
    if (!bias && tn_is(next, "Add") &&
        is_bias_for(tn_unexpanded(tn_other_operand(next, y), y), y)) {
        t.bias = tn_unexpanded(tn_other_operand(next, y), y);
        y = next->outputs[0];
    }
    t.epilogue = tn_match_epilogue(y);
    return t;
}

static tn_linear_step pack_weights(tn_builder *b, const tn_node *node)
{
    tn_isa isa = tn_choose_isa();
    tn_weight_layout layout = tn_product_weight_layout(node, 1);
    bool is_transposed = layout.id == TN_LAYOUT_TRANSPOSED;
    tn_value *halves = tn_half_factor(node, &is_transposed), *matrix = node->inputs[1];
    uint32_t order = is_transposed ? TN_LAYOUT_TRANSPOSED : TN_LAYOUT_MATRIX;
    tn_compact w = is_product(node) ? tn_half_weights(b, halves ? halves : matrix, order)
                                    : tn_block_weights(b, node);
    const float *floats = w.panels ? NULL : tn_packed_weight(b, matrix, layout);
    tn_linear_step step = {tn_gemm_kernels_for(isa),
                           .gemm = tn_dense_gemm(floats, w.depth, w.columns)};
    if (w.panels)
        step.compact = tn_compact_product_of(isa, w);
    return step;
}

static tn_value *emit_linear(tn_builder *b, const tn_node *node, tn_value *x, const tail *t)
{
    tn_linear_step step = pack_weights(b, node);
    step.gemm.epilogue = (tn_epilogue){.bias = tn_constant_data(b, t->bias),
                                       .residual_last = t->epilogue.residual_last,
                                       .activation = t->epilogue.activation};
    tn_value *y = tn_emit_step(b, &tn_linear_op, tn_keep_state(b, &step, sizeof step),
                               TN_IN(x, t->epilogue.residual));
    if (t->reshape)
        tn_emit_like(b, t->reshape, TN_IN(y, tn_input(t->reshape, 1)), &y);
    return y;
}

/* ---- Stacks of matrices ---------------------------------------------------------------------- */

typedef struct stacked_step {
    tn_isa isa;
    tn_operand left, right;
} stacked_step;

static tn_status infer_stacked(tn_call *c)
{
    const stacked_step *step = c->node->state;
    tn_tensor left = tn_operand_shape(c->dims, &step->left, c->in[0]);
    tn_tensor right = tn_operand_shape(c->dims, &step->right, c->in[1]);
    c->out[0]->dtype = TN_FLOAT32;
    return tn_infer_product(c, &left, &right);
}

static double stacked_cost(const tn_call *c)
{
    const stacked_step *step = c->node->state;
    tn_tensor left = tn_operand_shape(NULL, &step->left, c->in[0]);
    return 2 * (double)tn_count(c->out[0]) * (double)left.dims[left.rank - 1];
}

/* If all share one right factor and the left ones lie evenly, they are one tall matrix. */
static void join_rows(tn_unpacked_product *p)
{
    size_t span = p->left.rows * p->left.columns;
    bool is_even = tn_stack_size(&p->right) == 1 &&
                   (p->left.rows == 1 || p->left.row_stride == p->left.columns);
    for (int i = p->left.tensor.rank - 3; is_even && i >= 0;
         span *= (size_t)p->left.tensor.dims[i--])
        is_even =
            p->left.tensor.dims[i] == 1 || (p->left.strides[i] == span && p->left.repeats[i] == 1);
    if (is_even) {
        p->left = tn_rows_of(&p->left.tensor);
        p->out = tn_rows_of(&p->out.tensor);
        p->right.tensor.rank = 2;
    }
}

static tn_status run_stacked(tn_call *c)
{
    const stacked_step *step = c->node->state;
    tn_operand whole = tn_whole_operand(c->out[0]->rank);
    tn_unpacked_product product = {
        .isa = step->isa,
        .left = tn_stack_of(&step->left, c->in[0]),
        .right = tn_stack_of(&step->right, c->in[1]),
        .out = tn_stack_of(&whole, c->out[0]),
    };
    join_rows(&product);
    return tn_multiply_unpacked(c, &product);
}

static const tn_op stacked_op = {
    .name = "StackedMatMul", .infer = infer_stacked, .run = run_stacked, .cost = stacked_cost};

static tn_value *emit_stacked(tn_builder *b, const tn_node *node, tn_value *x)
{
    stacked_step step = {.isa = tn_choose_isa(), .right = tn_whole_operand(2)};
    tn_value *right = node->inputs[1];
    if (tn_attr_int(node, "transB")) {
        step.right.axes[0] = 1;
        step.right.axes[1] = 0;
    } else {
        tn_trace trace = {TN_DENSE_ROWS | TN_DENSE_COLUMNS, &x->tensor, 2, NULL};
        right = tn_trace_operand(right, trace, &step.right);
    }
    tn_value *left = tn_trace_operand(x, (tn_trace){.dense = TN_DENSE_ROWS}, &step.left);
    return tn_emit_step(b, &stacked_op, tn_keep_state(b, &step, sizeof step), TN_IN(left, right));
}

/* ---- The pass -------------------------------------------------------------------------------- */

static tn_value *times(tn_builder *b, tn_value *x, double factor)
{
    return factor == 1 ? x : tn_with_number(b, "Mul", x, factor);
}

static void fuse_layer(tn_builder *b, const tn_node *node, tn_value *x, tn_value *bias)
{
    tail t = match_tail(node->outputs[0], bias);
    tn_build_at(b, t.epilogue.result);
    tn_substitute(b, t.epilogue.result, emit_linear(b, node, x, &t));
}

/* A Gemm that is more than a linear layer leaves the rest to element-wise nodes. */
static void fuse_product(tn_builder *b, tn_node *node)
{
    if (tn_has_block_weights(node))
        fuse_layer(b, node, node->inputs[0], tn_input(node, NBITS_BIAS));
    if (!is_product(node))
        return;
    bool is_transposed, has_weights = tn_product_weight_layout(node, 1).id != TN_LAYOUT_RAW ||
                                      tn_half_factor(node, &is_transposed);
    tn_value *x = node->inputs[0], *y = node->outputs[0];
    if (!has_weights && x->tensor.rank < 2)
        return;
    double alpha = tn_is(node, "Gemm") ? tn_attr_float(node, "alpha") : 1;
    double beta = tn_attr_float(node, "beta");
    tn_value *addend = beta != 0 ? tn_input(node, 2) : NULL;
    if (tn_attr_int(node, "transA"))
        x = tn_transpose(b, x, TN_INTS(1, 0));

    if (has_weights && alpha == 1 && (!addend || (beta == 1 && is_bias_for(addend, y)))) {
        fuse_layer(b, node, x, addend);
        return;
    }
    tn_value *made = has_weights ? emit_linear(b, node, x, &(tail){0}) : emit_stacked(b, node, x);
    made = times(b, made, alpha);
    tn_substitute(b, y, addend ? tn_add(b, made, times(b, addend, beta)) : made);
}

tn_status tn_fuse_products(tn_graph *graph, tn_error *err)
{
    return tn_fuse_each(graph, fuse_product, err);
}
