/* Matrix products. */
#include "mlx/emit.h"

/* Multiplying by every expert may cost this many times the arithmetic, and still beat copying. */
#define MOST_WASTE 64
#define HADAMARD_BLOCK 64

static bool expect_matrices(tn_builder *b, const tn_value *x, const tn_value *y)
{
    return tn_mlx_expect(
        b, x->tensor.rank != 0 && x->tensor.rank != 1 && y->tensor.rank != 0 && y->tensor.rank != 1,
        "each input must have at least two axes");
}

/* MLX flattens the leading axes for a product with weights. ONNX needs no such thing, and without
 * it no size is written into the model. A feature map that is only squeezed stays a matrix. */
static tn_value *before_flattening(tn_value *x, const tn_value *weights)
{
    const tn_node *reshape = tn_made_by(x, "Reshape");
    if (!reshape || x->tensor.rank != 2 || weights->tensor.rank != 2)
        return x;
    const tn_tensor *full = &reshape->inputs[0]->tensor;
    bool keeps_rows = full->rank > 2 &&
                      tn_dim_same(full->dims[full->rank - 1], x->tensor.dims[1]) &&
                      (full->rank == 3 || !tn_dim_same(full->dims[0], x->tensor.dims[0]));
    return keeps_rows ? reshape->inputs[0] : x;
}

static void finish_product(tn_builder *b, const tn_node *node, const tn_value *left,
                           tn_value *result)
{
    const tn_value *x = node->inputs[0], *y = node->inputs[1];
    if (left != x)
        result = tn_reshape_sizes(b, result, (tn_dim[]){x->tensor.dims[0], y->tensor.dims[1]}, 2);
    tn_set_output(b, 0, result);
}

void tn_mlx_matmul(tn_builder *b, const tn_node *node)
{
    expect_matrices(b, node->inputs[0], node->inputs[1]);
    tn_value *left = before_flattening(node->inputs[0], node->inputs[1]);
    finish_product(b, node, left, tn_matmul(b, left, node->inputs[1]));
}

void tn_mlx_addmm(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0], *y = node->inputs[1], *addend = node->inputs[2];
    double alpha = tn_attr_float(node, "alpha"), beta = tn_attr_float(node, "beta");
    expect_matrices(b, x, y);
    tn_value *left = addend->tensor.rank <= 1 ? before_flattening(x, y) : x;
    if (left->tensor.rank == 2 && y->tensor.rank == 2) {
        tn_emit_instead(b, node, "Gemm", tn_inputs_of(node), tn_attrs_of(node));
        return;
    }
    tn_value *product = tn_matmul(b, left, y);
    product = alpha == 1 ? product : tn_with_number(b, "Mul", product, alpha);
    addend = beta == 1 ? addend : tn_with_number(b, "Mul", addend, beta);
    finish_product(b, node, left, tn_add(b, product, addend));
}

/* ---- Mixtures of experts --------------------------------------------------------------------- */

static tn_value *as_stack(tn_builder *b, tn_value *x)
{
    int rank = tn_rank(b, x);
    if (!expect_matrices(b, x, x))
        return x;
    const tn_dim *dims = x->tensor.dims;
    tn_dim stack[] = {tn_dim_product(tn_mlx_dims(b), dims, rank - 2), dims[rank - 2],
                      dims[rank - 1]};
    return tn_reshape_sizes(b, x, stack, 3);
}

tn_value *tn_mlx_pick_matrices(tn_builder *b, tn_value *x, tn_value *indices)
{
    tn_value *stack = as_stack(b, x);
    return tn_gather(b, stack, tn_mlx_indices(b, indices), 0);
}

/* Picking copies an expert's weights for every token. With many tokens of one row each, it is
 * faster and takes less memory to let every expert multiply all of them, and pick the results. */
static bool prefers_all_products(const tn_tensor *left, const tn_tensor *right, tn_dim picks)
{
    tn_dim experts = right->dims[0], rows = left->dims[1];
    return experts >= 0 && experts <= MOST_WASTE && rows == 1 && experts <= right->dims[1] &&
           (picks < 0 || (picks >= experts && left->dims[0] <= picks));
}

void tn_mlx_gather_mm(tn_builder *b, const tn_node *node)
{
    tn_dims *dims = tn_mlx_dims(b);
    tn_value *left = as_stack(b, node->inputs[0]);
    tn_value *right = as_stack(b, node->inputs[1]);
    tn_value *rows = node->inputs[2], *experts = node->inputs[3];
    if (!tn_mlx_expect_shape(b, experts, tn_rank(b, rows), rows->tensor.dims, "the last input"))
        return;
    const tn_dim *l = left->tensor.dims, *r = right->tensor.dims;
    if (!prefers_all_products(&left->tensor, &right->tensor,
                              tn_dim_product(dims, rows->tensor.dims, rows->tensor.rank))) {
        left = tn_mlx_pick_matrices(b, left, rows);
        tn_set_output(b, 0, tn_matmul(b, left, tn_mlx_pick_matrices(b, right, experts)));
        return;
    }
    tn_value *all = tn_matmul(b, tn_reshape_sizes(b, left, (tn_dim[]){l[0], l[2]}, 2), right);
    all = tn_reshape_sizes(b, all, (tn_dim[]){tn_dim_mul(dims, r[0], l[0]), 1, r[2]}, 3);
    tn_value *positions = tn_cast(b, experts, TN_INT32);
    positions = tn_mul(b, positions, tn_cast(b, tn_size_value(b, l[0]), TN_INT32));
    positions = tn_add(b, positions, tn_cast(b, rows, TN_INT32));
    tn_set_output(b, 0, tn_gather(b, all, positions, 0));
}

/* ---- Others ---------------------------------------------------------------------------------- */

/* Each element of `mask`, which may be NULL, keeps or scales one square block of `x`. */
static tn_value *mask_blocks(tn_builder *b, tn_value *x, tn_value *mask, int64_t block)
{
    if (!mask)
        return x;
    for (int axis = -2; axis < 0; axis++) {
        tn_value *elements = tn_mlx_iota(b, x->tensor.dims[tn_axis(b, x, axis)]);
        mask = tn_gather(b, mask, tn_with_number(b, "Div", elements, (double)block), axis);
    }
    if (mask->tensor.dtype == TN_BOOL)
        return tn_where(b, mask, x, tn_scalar_like(b, x, 0));
    return tn_mul(b, x, tn_cast(b, mask, x->tensor.dtype));
}

/* The masks are the result's, or those of the two factors, or all three. */
void tn_mlx_block_masked_mm(tn_builder *b, const tn_node *node)
{
    int64_t block = tn_attr_int(node, "block");
    int factor_masks = node->input_count == 4 ? 2 : 3;
    tn_mlx_expect(b, block > 0, "the block size must be positive");
    tn_value *left = mask_blocks(b, node->inputs[0], tn_input(node, factor_masks), block);
    tn_value *right = mask_blocks(b, node->inputs[1], tn_input(node, factor_masks + 1), block);
    tn_value *result_mask = factor_masks == 3 ? node->inputs[2] : NULL;
    tn_set_output(b, 0, mask_blocks(b, tn_matmul(b, left, right), result_mask, block));
}

static tn_value *sylvester_matrix(tn_builder *b, tn_dtype dtype, int64_t size)
{
    tn_value *matrix = tn_constant(b, dtype, 2, (int64_t[]){size, size}, NULL);
    for (int64_t i = 0; i < size * size && b->status == TN_OK; i++)
        tn_set_double(&matrix->tensor, (size_t)i,
                      __builtin_parityll((uint64_t)(i / size & i % size)) ? -1 : 1);
    return matrix;
}

/* The large matrix is a Kronecker product of small ones. */
void tn_mlx_hadamard(tn_builder *b, const tn_node *node)
{
    const tn_tensor *in = &node->inputs[0]->tensor;
    int64_t size = tn_fixed_size(b, node->inputs[0], -1);
    if (size & (size - 1))
        tn_builder_fail(b, TN_UNSUPPORTED, "its size, %" PRId64 ", is no power of two", size);
    tn_value *x = tn_mlx_precise(b, node->inputs[0]);
    tn_dim total = tn_dim_product(tn_mlx_dims(b), in->dims, tn_rank(b, x));
    for (int64_t inner = 1; inner < size && b->status == TN_OK; inner *= HADAMARD_BLOCK) {
        int64_t block = TN_MIN(size / inner, HADAMARD_BLOCK);
        tn_dim shape[] = {tn_dim_div(tn_mlx_dims(b), total, block * inner), block, inner};
        tn_value *matrix = sylvester_matrix(b, x->tensor.dtype, block);
        x = inner == 1 ? tn_matmul(b, tn_reshape_sizes(b, x, shape, 2), matrix)
                       : tn_matmul(b, matrix, tn_reshape_sizes(b, x, shape, 3));
    }
    x = tn_with_number(b, "Mul", x, tn_attr_float(node, "scale"));
    tn_mlx_finish(b, tn_reshape_sizes(b, x, in->dims, in->rank), node->inputs[0]);
}
