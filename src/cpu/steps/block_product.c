/* MatMulNBits on vector kernels. The weights stay as the integers that they are. */
#include "cpu/fuse/sequence.h"
#include "cpu/step.h"
#include "cpu/steps/unpacked_product.h"
#include "ops/network/low_bit.h"

#include <string.h>

enum { IN_X, IN_CODES, IN_SCALES, IN_ZEROS, IN_GROUPS, IN_BIAS };

static tn_status run_block_product(tn_call *c)
{
    tn_tensor x;
    TN_TRY(tn_nbits_left_factor(c, &x));
    const tn_tensor *zeros = tn_in(c, IN_ZEROS), *bias = tn_in(c, IN_BIAS);
    tn_block_weights weights = {
        .depth = (size_t)tn_attr_int(c->node, "K"),
        .block_size = (size_t)tn_attr_int(c->node, "block_size"),
        .bits = (int)tn_attr_int(c->node, "bits"),
        .codes = c->in[IN_CODES]->data,
        .scales = c->in[IN_SCALES]->data,
        .zero_codes = zeros && zeros->dtype == TN_UINT8 ? zeros->data : NULL,
        .zeros = zeros && zeros->dtype == TN_FLOAT32 ? zeros->data : NULL,
    };
    tn_unpacked_product product = {
        .isa = *(const tn_isa *)tn_swapped_kernels(c),
        .left = tn_rows_of(&x),
        .out = tn_rows_of(c->out[0]),
        .blocks = &weights,
        .bias = bias ? bias->data : NULL,
    };
    return tn_multiply_unpacked(c, &product);
}

static bool has_type(const tn_node *node, int input, tn_types types)
{
    return !tn_input(node, input) || tn_dtype_in(node->inputs[input]->tensor.dtype, types);
}

static void tune_block_product(tn_builder *b, tn_node *node)
{
    if (strcmp(node->type, "MatMulNBits") != 0 || strcmp(node->domain, "com.microsoft") != 0)
        return;
    const tn_tensor *packed = &node->inputs[IN_CODES]->tensor;
    if (!tn_shape_is_known(packed) || tn_count(packed) == 0)
        return;
    const tn_types floats = TN_TYPE(TN_FLOAT32);
    int64_t bits = tn_attr_int(node, "bits");
    tn_isa isa = tn_choose_isa();
    if ((bits == 2 || bits == 4 || bits == 8) && tn_attr_int(node, "block_size") % 16 == 0 &&
        has_type(node, IN_X, floats) && has_type(node, IN_SCALES, floats) &&
        has_type(node, IN_ZEROS, floats | TN_TYPE(TN_UINT8)) && has_type(node, IN_BIAS, floats) &&
        !tn_input(node, IN_GROUPS))
        tn_swap_kernel(b, node, run_block_product, 0, tn_keep_state(b, &isa, sizeof isa));
}

tn_status tn_tune_block_products(tn_graph *graph, tn_error *err)
{
    return tn_fuse_each(graph, tune_block_product, err);
}
