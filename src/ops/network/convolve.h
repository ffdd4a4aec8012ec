/* The reference convolution, behind Conv, ConvTranspose, Col2Im and the quantized forms. */
#pragma once

#include "ops/network/window.h"
#include "ops/op.h"

/* Input 0 is the image. Zero points are subtracted first; that of the weights may be a list. */
typedef struct tn_convolution {
    const tn_tensor *weights;
    const tn_tensor *bias, *image_zero, *weight_zero; /* each may be NULL */
    bool transposed;
    /* Optional. Changes the sums of one output channel before they are stored. */
    void (*finish)(const tn_call *c, size_t channel, size_t count, double *sums);
} tn_convolution;

/* Checks input 0 against the weights and any bias, given by position, and shapes output 0. */
tn_status tn_infer_convolution(tn_call *c, int weights, int bias, bool transposed);
tn_status tn_run_convolution(tn_call *c, const tn_convolution *convolution);
double tn_convolution_cost(const tn_tensor *result, const tn_tensor *weights);

/* The elements that one tap of a window connects, as nested strided loops. */
typedef struct tn_tap {
    int rank;
    size_t from, to; /* the first of them */
    struct tn_tap_axis {
        size_t count, from_step, to_step;
    } axes[TN_MAX_SPATIAL];
} tn_tap;

/* Tap number `index` in row-major order. False if it meets only padding. */
bool tn_find_tap(const tn_window *window, bool transposed, size_t index, tn_tap *out);
/* Adds `weight` times each element of the plane `from` to its counterpart in the plane `to`. */
void tn_apply_tap(const tn_tap *tap, double weight, const double *from, double *to);
