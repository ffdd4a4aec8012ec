/* The geometry of a sliding window: auto_pad, pads, strides, dilations and ceil_mode as numbers. */
#pragma once

#include "graph/graph.h"

#define TN_MAX_SPATIAL (TN_MAX_RANK - 2)

/* Tap k of output o reads input o * stride + k * dilation - pad_begin. In a transposed window, tap
 * k of input i adds to output i * stride + k * dilation - pad_begin.
 *
 * Everything is a number when the shapes are known. Otherwise sizes may be symbols, and so may the
 * pads that auto_pad or output_shape imply. With ceil_mode the last window may pass `pad_end`. The
 * `pad_end` of a transposed window is net of output_padding, and so may be negative. */
typedef struct tn_window_axis {
    tn_dim input, output, kernel;
    tn_dim pad_begin, pad_end;
    int64_t stride, dilation;
} tn_window_axis;

typedef struct tn_window {
    int rank; /* spatial axes; TN_UNKNOWN_RANK if neither shapes nor attributes tell */
    tn_window_axis axes[TN_MAX_SPATIAL];
} tn_window;

/* Reads and checks the attributes of a convolution or pooling node, or of any node that has copies
 * of them. `x` is shaped (N, C, spatial...). `weights` gives the kernel's sizes from its third axis
 * on; it is NULL for pooling. `dims` may be NULL. */
tn_status tn_window_read(const tn_node *node, tn_dims *dims, const tn_tensor *x,
                         const tn_tensor *weights, tn_window *out, tn_error *err);
/* The same for ConvTranspose, with its output_padding and output_shape. */
tn_status tn_window_read_transposed(const tn_node *node, tn_dims *dims, const tn_tensor *x,
                                    const tn_tensor *weights, tn_window *out, tn_error *err);

/* Sets the shape of `out` to (batch, channels, the window's outputs...). */
void tn_window_set_shape(const tn_window *window, tn_dim batch, tn_dim channels, tn_tensor *out);

/* Writes the pads as ONNX's attribute lists them: 2 * rank numbers. False if any is no number. */
bool tn_window_pads(const tn_window *window, int64_t *pads);

/* How far the last window passes the end of an input whose size is a number. */
static inline int64_t tn_window_reach(const tn_window_axis *a)
{
    int64_t end = (a->output - 1) * a->stride + (a->kernel - 1) * a->dilation + 1;
    return TN_MAX(end - a->pad_begin - a->input, 0);
}

typedef struct tn_index_range {
    int64_t first, end; /* never reversed */
} tn_index_range;

/* The i in [0, count) for which start + i * step lies in [0, size). With a tap's offset and the
 * stride it gives the outputs that miss the padding; with an output's offset and the dilation, the
 * taps that do. */
static inline tn_index_range tn_steps_inside(int64_t start, int64_t step, int64_t count,
                                             int64_t size)
{
    int64_t first = start < 0 ? (step - 1 - start) / step : 0;
    int64_t end = start < size ? (size - 1 - start) / step + 1 : 0;
    end = TN_MIN(end, count);
    return (tn_index_range){TN_MIN(first, end), end};
}
