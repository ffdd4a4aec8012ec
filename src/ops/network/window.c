/* Reads the attributes of a sliding window, and works out its pads and output sizes. */
#include "ops/network/window.h"

#include <string.h>

/* These bounds keep every position that a kernel computes far inside int64_t. */
#define LARGEST_SETTING INT32_MAX
#define LARGEST_SIZE (INT64_C(1) << 48)

typedef enum padding { EXPLICIT, VALID, SAME_UPPER, SAME_LOWER } padding;

typedef struct reader {
    const tn_node *node;
    tn_dims *dims;
    tn_error *err;
    padding padding;
} reader;

#define invalid(r, ...) tn_fail((r)->err, TN_INVALID_MODEL, __VA_ARGS__)

static tn_status read_list(const reader *r, const char *name, int count, int64_t least,
                           int64_t fallback, int64_t *out)
{
    size_t given;
    const int64_t *values = tn_attr_ints(r->node, name, &given);
    if (given != 0 && given != (size_t)count)
        return invalid(r, "%s has %zu values, but the input's spatial axes need %d", name, given,
                       count);
    for (int i = 0; i < count; i++) {
        out[i] = given ? values[i] : fallback;
        if (given && (out[i] < least || out[i] > LARGEST_SETTING))
            return invalid(r, "%s holds %" PRId64 ", but must be from %" PRId64 " to %d", name,
                           out[i], least, LARGEST_SETTING);
    }
    return TN_OK;
}

static tn_status read_padding(reader *r)
{
    static const char *const names[] = {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"};
    const char *name = tn_attr_string(r->node, "auto_pad");
    for (size_t i = 0; i < TN_COUNT(names); i++)
        if (!*name || strcmp(name, names[i]) == 0) {
            r->padding = (padding)i;
            return TN_OK;
        }
    return invalid(r, "auto_pad is '%s', but must be NOTSET, VALID, SAME_UPPER or SAME_LOWER",
                   name);
}

static tn_status read_rank(const reader *r, const tn_tensor *x, const tn_tensor *weights, int *out)
{
    int weight_rank = weights ? weights->rank : TN_UNKNOWN_RANK;
    int rank = x->rank != TN_UNKNOWN_RANK ? x->rank : weight_rank;
    if (weight_rank != TN_UNKNOWN_RANK && weight_rank != rank)
        return invalid(r, "the input has %d axes, but the weights have %d", rank, weight_rank);
    if (rank != TN_UNKNOWN_RANK && rank < 3)
        return invalid(r, "the input has %d axes, but needs a batch, channels and a spatial axis",
                       rank);

    size_t listed;
    tn_attr_ints(r->node, "kernel_shape", &listed);
    if (!weights && listed == 0)
        return invalid(r, "kernel_shape is empty, but needs a size for each spatial axis");
    if (rank != TN_UNKNOWN_RANK)
        *out = rank - 2;
    else
        *out = listed > 0 && listed <= TN_MAX_SPATIAL ? (int)listed : TN_UNKNOWN_RANK;
    return TN_OK;
}

/* The inputs that one window spans. */
static tn_dim extent_of(const reader *r, const tn_window_axis *axis)
{
    tn_dim gaps = tn_dim_sub(r->dims, axis->kernel, 1);
    return tn_dim_add(r->dims, tn_dim_mul(r->dims, gaps, axis->dilation), 1);
}

static tn_status check_sizes(const reader *r, const tn_window_axis *axis)
{
    if (axis->kernel == 0)
        return invalid(r, "the kernel is empty, but needs a size of at least 1");
    if (axis->kernel > LARGEST_SETTING || extent_of(r, axis) > LARGEST_SETTING)
        return invalid(r, "the kernel spans more than %d elements", LARGEST_SETTING);
    if (axis->input > LARGEST_SIZE)
        return invalid(r, "a spatial size of %" PRId64 " is too large", axis->input);
    return TN_OK;
}

/* Everything but the outputs, and the pads that depend on them. */
static tn_status read_settings(reader *r, const tn_tensor *x, const tn_tensor *weights,
                               tn_window *window)
{
    TN_TRY(read_padding(r));
    TN_TRY(read_rank(r, x, weights, &window->rank));
    int rank = window->rank;
    if (rank == TN_UNKNOWN_RANK)
        return TN_OK;

    int64_t kernel[TN_MAX_SPATIAL], strides[TN_MAX_SPATIAL], dilations[TN_MAX_SPATIAL];
    int64_t pads[2 * TN_MAX_SPATIAL] = {0};
    TN_TRY(read_list(r, "kernel_shape", rank, 1, TN_DIM_UNKNOWN, kernel));
    TN_TRY(read_list(r, "strides", rank, 1, 1, strides));
    TN_TRY(read_list(r, "dilations", rank, 1, 1, dilations));
    if (r->padding == EXPLICIT)
        TN_TRY(read_list(r, "pads", 2 * rank, 0, 0, pads));

    for (int i = 0; i < rank; i++) {
        tn_dim stored = weights && weights->rank > 0 ? weights->dims[2 + i] : TN_DIM_UNKNOWN;
        if (tn_dim_differs(kernel[i], stored))
            return invalid(r, "kernel_shape is %s, but the weights are %s",
                           tn_shape_label(r->dims, rank, kernel).text,
                           tn_tensor_label(r->dims, weights).text);
        window->axes[i] = (tn_window_axis){
            .input = x->rank > 0 ? x->dims[2 + i] : TN_DIM_UNKNOWN,
            .kernel = tn_dim_merge(kernel[i], stored),
            .pad_begin = pads[i],
            .pad_end = pads[rank + i],
            .stride = strides[i],
            .dilation = dilations[i],
        };
        TN_TRY(check_sizes(r, &window->axes[i]));
    }
    return TN_OK;
}

/* An odd total leaves its extra element at the end for SAME_UPPER, and otherwise at the start. */
static tn_dim leading_half(const reader *r, tn_dim total)
{
    tn_dim padded = tn_dim_max(r->dims, total, 0);
    return r->padding == SAME_UPPER ? tn_dim_div(r->dims, padded, 2)
                                    : tn_dim_ceil_div(r->dims, padded, 2);
}

static void keep_size(const reader *r, tn_window_axis *axis)
{
    tn_dims *d = r->dims;
    axis->output = tn_dim_ceil_div(d, axis->input, axis->stride);
    tn_dim overshoot = 0;
    if (axis->stride > 1)
        overshoot = tn_dim_sub(d, tn_dim_mul(d, axis->output, axis->stride), axis->input);
    tn_dim total = tn_dim_add(d, overshoot, tn_dim_sub(d, extent_of(r, axis), axis->stride));
    axis->pad_begin = leading_half(r, total);
    axis->pad_end = tn_dim_sub(d, tn_dim_max(d, total, 0), axis->pad_begin);
}

static tn_status count_windows(const reader *r, tn_window_axis *axis, bool ceil_mode)
{
    tn_dims *d = r->dims;
    tn_dim extent = extent_of(r, axis);
    int64_t pads = axis->pad_begin + axis->pad_end;
    int64_t rounding = ceil_mode ? axis->stride - 1 : 0;
    tn_dim slack = tn_dim_sub(d, pads + axis->stride + rounding, extent);
    axis->output = tn_dim_div(d, tn_dim_add(d, axis->input, slack), axis->stride);

    /* Rounding up must not add a window that starts in the padding at the end. */
    if (ceil_mode && axis->pad_end + rounding >= extent) {
        tn_dim starts = tn_dim_add(d, axis->input, axis->pad_begin);
        axis->output = tn_dim_min(d, axis->output, tn_dim_ceil_div(d, starts, axis->stride));
    }
    if (!tn_dim_is_number(axis->output) || axis->output > 0)
        return TN_OK;
    axis->output = 0;
    if (axis->input > 0)
        return invalid(r,
                       "the kernel spans %" PRId64 " elements, but the input has only %" PRId64
                       " with its padding",
                       extent, axis->input + pads);
    return TN_OK;
}

/* ONNX forbids pads beside auto_pad. Exporters write both, with zeros or with the same pads. */
static tn_status check_pads_agree(const reader *r, const tn_window *window)
{
    size_t count;
    const int64_t *stated = tn_attr_ints(r->node, "pads", &count);
    int64_t pads[2 * TN_MAX_SPATIAL];
    if (r->padding == EXPLICIT || !tn_window_pads(window, pads))
        return TN_OK;
    bool are_zeros = true, agree = count == 2 * (size_t)window->rank;
    for (size_t i = 0; i < count; i++) {
        are_zeros = are_zeros && stated[i] == 0;
        agree = agree && stated[i] == pads[i];
    }
    if (are_zeros || agree)
        return TN_OK;
    return invalid(r, "pads differs from what auto_pad %s gives; remove one of them",
                   tn_attr_string(r->node, "auto_pad"));
}

tn_status tn_window_read(const tn_node *node, tn_dims *dims, const tn_tensor *x,
                         const tn_tensor *weights, tn_window *out, tn_error *err)
{
    reader r = {.node = node, .dims = dims, .err = err};
    TN_TRY(read_settings(&r, x, weights, out));
    for (int i = 0; i < out->rank; i++) {
        if (r.padding == SAME_UPPER || r.padding == SAME_LOWER)
            keep_size(&r, &out->axes[i]);
        else
            TN_TRY(count_windows(&r, &out->axes[i], tn_attr_int(node, "ceil_mode") != 0));
    }
    return check_pads_agree(&r, out);
}

/* `wanted` is the size from output_shape, or -1. */
static tn_status spread_axis(const reader *r, tn_window_axis *axis, int64_t extra, int64_t wanted)
{
    tn_dims *d = r->dims;
    tn_dim spread = tn_dim_mul(d, axis->input, axis->stride);
    if (spread == TN_DIM_INVALID || spread > LARGEST_SIZE)
        return invalid(r, "a stride of %" PRId64 " makes the output too large", axis->stride);
    tn_dim overhang = tn_dim_add(d, extent_of(r, axis), extra - axis->stride);

    tn_dim total = axis->pad_begin + axis->pad_end;
    /* SAME never pads outward: ONNX's inference and ONNX Runtime give the shorter output. */
    bool falls_short = tn_dim_is_number(overhang) && overhang < 0;
    if (wanted >= 0 || ((r->padding == SAME_UPPER || r->padding == SAME_LOWER) && !falls_short)) {
        total = wanted >= 0 ? tn_dim_add(d, spread, tn_dim_sub(d, overhang, wanted)) : overhang;
        axis->output = wanted >= 0 ? wanted : spread;
        axis->pad_begin = leading_half(r, total);
    } else {
        axis->output = tn_dim_add(d, spread, tn_dim_sub(d, overhang, total));
    }
    axis->pad_end = tn_dim_sub(d, tn_dim_sub(d, total, extra), axis->pad_begin);
    if (tn_dim_is_number(axis->output) && axis->output < 0)
        return invalid(r, "the pads leave an output size of %" PRId64, axis->output);
    return TN_OK;
}

tn_status tn_window_read_transposed(const tn_node *node, tn_dims *dims, const tn_tensor *x,
                                    const tn_tensor *weights, tn_window *out, tn_error *err)
{
    reader r = {.node = node, .dims = dims, .err = err};
    TN_TRY(read_settings(&r, x, weights, out));
    if (out->rank == TN_UNKNOWN_RANK)
        return TN_OK;

    /* Some exporters also list the batch and the channels in output_shape. */
    size_t listed;
    tn_attr_ints(node, "output_shape", &listed);
    int skipped = listed == (size_t)out->rank + 2 ? 2 : 0;
    int64_t extra[TN_MAX_SPATIAL], wanted[TN_MAX_RANK];
    TN_TRY(read_list(&r, "output_padding", out->rank, 0, 0, extra));
    TN_TRY(read_list(&r, "output_shape", skipped + out->rank, 0, -1, wanted));
    for (int i = 0; i < out->rank; i++)
        TN_TRY(spread_axis(&r, &out->axes[i], extra[i], wanted[skipped + i]));
    return listed > 0 ? TN_OK : check_pads_agree(&r, out);
}

void tn_window_set_shape(const tn_window *window, tn_dim batch, tn_dim channels, tn_tensor *out)
{
    if (window->rank == TN_UNKNOWN_RANK)
        return;
    out->rank = 2 + window->rank;
    out->dims[0] = batch;
    out->dims[1] = channels;
    for (int i = 0; i < window->rank; i++)
        out->dims[2 + i] = window->axes[i].output;
}

bool tn_window_pads(const tn_window *window, int64_t *pads)
{
    bool known = window->rank != TN_UNKNOWN_RANK;
    for (int i = 0; i < window->rank; i++) {
        pads[i] = window->axes[i].pad_begin;
        pads[window->rank + i] = window->axes[i].pad_end;
        known = known && tn_dim_is_number(pads[i]) && tn_dim_is_number(pads[window->rank + i]);
    }
    return known;
}
