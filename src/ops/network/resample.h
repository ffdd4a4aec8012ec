/* The kernel of Resize, once its inputs have been read into one mapping for each axis. */
#pragma once

#include "ops/op.h"

typedef enum tn_resize_mode { TN_RESIZE_NEAREST, TN_RESIZE_LINEAR, TN_RESIZE_CUBIC } tn_resize_mode;

typedef enum tn_resize_coordinates {
    TN_HALF_PIXEL,
    TN_HALF_PIXEL_SYMMETRIC,
    TN_PYTORCH_HALF_PIXEL,
    TN_ALIGN_CORNERS,
    TN_ASYMMETRIC,
    TN_HALF_PIXEL_FOR_NN,
    TN_CROP_AND_RESIZE
} tn_resize_coordinates;

typedef enum tn_resize_rounding {
    TN_ROUND_PREFER_FLOOR,
    TN_ROUND_PREFER_CEIL,
    TN_ROUND_FLOOR,
    TN_ROUND_CEIL
} tn_resize_rounding;

typedef struct tn_resize_axis {
    tn_dim input, output;
    double scale;
    double length; /* the output's size before it is rounded down */
    double roi_start, roi_end;
} tn_resize_axis;

typedef struct tn_resizing {
    tn_resize_mode mode;
    tn_resize_coordinates coordinates;
    tn_resize_rounding rounding;
    bool antialias, exclude_outside;
    double cubic_a, extrapolation;
    tn_resize_axis axes[TN_MAX_RANK];
} tn_resizing;

/* Reads and checks a Resize node's attributes and inputs. */
tn_status tn_read_resizing(tn_call *c, tn_resizing *r);

/* Whether the node is a Resize whose scale, such as 0.9 for a size of 10, reaches a whole number
 * only in float32. Runtimes give that size, but ONNX's checker infers one less. */
bool tn_resizes_to_disputed_size(const tn_node *node);

/* Fills output 0 from input 0, which is not empty. */
tn_status tn_resample(tn_call *c, const tn_resizing *resizing);

typedef struct tn_filter_tap {
    size_t source;
    double weight;
} tn_filter_tap;

/* The `width` inputs that output `x` of one axis blends. Outside a crop, the first is SIZE_MAX. */
void tn_find_filter_taps(const tn_resizing *r, const tn_resize_axis *a, size_t x, size_t width,
                         tn_filter_tap *taps);

/* Rounds as float32 arithmetic does. Exporters and other runtimes work out sizes and coordinates in
 * that type, which decides ties; only an axis too long for it gets more precision. */
static inline double tn_resize_round(const tn_resize_axis *axis, double value)
{
    bool fits = axis->input < (1 << 22) && value > -(1 << 22) && value < (1 << 22);
    return fits ? (float)value : value;
}

/* The cubic convolution kernel with the parameter `a`. */
double tn_cubic_weight(double distance, double a);
