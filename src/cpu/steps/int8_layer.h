/* The step that runs a quantized convolution or matrix product. */
#pragma once

#include "cpu/fuse/int8_operand.h"

/* What a pattern was found to compute. */
typedef struct tn_int8_match {
    const tn_node *node; /* a convolution's attributes are here */
    bool is_conv;
    tn_quantized x;          /* with single parameters; a convolution's is channels-last */
    tn_quantized w;          /* constants, with single parameters or one for each output */
    bool w_is_transposed;    /* of a product: [outputs][depth] */
    const int32_t *sum_bias; /* each of the two has one for each output, or is NULL */
    const float *bias;

    tn_int8_result result;
    tn_activation activation;
    tn_coding coding; /* of a result in codes */
    tn_value *residual;
    bool residual_last;
} tn_int8_match;

/* The layer's output channels; 0 if the kernels cannot take its weights. */
size_t tn_int8_outputs(const tn_int8_match *match);

/* Gives the step's result, which for a convolution is channels-last. */
tn_value *tn_emit_int8_layer(tn_builder *b, const tn_int8_match *match);
