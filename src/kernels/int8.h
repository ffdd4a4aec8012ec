/* Convolutions and matrix products of 8-bit integers. Sums are exact in 32 bits: nothing ever
 * saturates. Kernels take codes as unsigned, and reach signed ones by flipping the top
 * bit. */
#pragma once

#include "kernels/image.h"

#define TN_SIGNED_FLIP 0x80
/* With more terms than this, a sum could overflow. */
#define TN_INT8_MOST_DEPTH 32768
/* Depthwise sums are kept in floats, which hold them exactly up to this many taps. */
#define TN_INT8_MOST_TAPS 256
/* This float plus an integer of less than 2^22 in size has these bits plus that integer. */
#define TN_ROUNDER 0x1.8p23F
#define TN_ROUNDER_BITS 0x4b400000

/* Sums are made in tiles of at most this size. Lists with an entry for each output
 * channel need TN_INT8_COLUMNS spare entries at the end. */
#define TN_INT8_ROWS 6
#define TN_INT8_COLUMNS 64
/* Bytes after a gathered row that may be overwritten. */
#define TN_INT8_SLACK 64

/* x = ((code ^ flip) - zero) * scale. */
typedef struct tn_coding {
    float scale;
    int zero;
    uint8_t flip;
} tn_coding;

typedef enum tn_int8_result { TN_GIVE_SUMS, TN_GIVE_FLOATS, TN_GIVE_CODES } tn_int8_result;

/* What becomes of a sum: it gets its offset and, unless sums are wanted, its scale and bias. */
typedef struct tn_int8_output {
    tn_int8_result result;
    void *data;
    size_t stride;
    const int32_t *offsets;
    const int32_t *weight_zeros; /* NULL if all are 0; a sum loses its own times the row's sum */
    const float *scales;
    /* Its bias is never NULL. Codes take no residual and at most a clip, and all is already divided
     * by their scale. */
    tn_epilogue epilogue;
    tn_coding coding;
} tn_int8_output;

/* sums[rows][stride], for the output's rows and columns from `row` and `column` on. */
typedef struct tn_int8_tile {
    const int32_t *sums, *row_sums;
    size_t stride, row, rows, column, columns;
} tn_int8_tile;

/* Two weights that were taken out of one lane of a column. */
typedef struct tn_int8_extra {
    int16_t weights[2];
    uint16_t lane, column; /* the latter within its TN_INT8_COLUMNS */
} tn_int8_extra;

/* A channels-last convolution on two axes. A matrix product is one of a single tap. */
typedef struct tn_int8_layer {
    const uint8_t *input;
    tn_coding coding;
    size_t batch, height, width;
    tn_slide down, across;
    size_t groups, group_inputs, group_outputs;
    const void *weights; /* from tn_int8_pack() */
    /* From tn_int8_take_extras(). Those of each group's nth TN_INT8_COLUMNS columns start at
     * extra_starts[group * tn_int8_chunks() + n]. */
    const tn_int8_extra *extras;
    const size_t *extra_starts;
    tn_int8_output output;
} tn_int8_layer;

static inline size_t tn_int8_depth(const tn_int8_layer *layer)
{
    return layer->down.kernel * layer->across.kernel * layer->group_inputs;
}

static inline size_t tn_int8_chunks(const tn_int8_layer *layer)
{
    return tn_ceil_div(layer->group_outputs, TN_INT8_COLUMNS);
}

/* The pixels that the windows of that many outputs cover. */
static inline size_t tn_int8_span(const tn_slide *axis, size_t outputs)
{
    return (outputs - 1) * axis->stride + (axis->kernel - 1) * axis->dilation + 1;
}

static inline bool tn_int8_is_depthwise(const tn_int8_layer *layer)
{
    return layer->groups > 1 && layer->group_inputs == 1 && layer->group_outputs == 1 &&
           tn_int8_depth(layer) <= TN_INT8_MOST_TAPS;
}

/* Without VNNI, x86 multiplies bytes only by an instruction that adds two products in 16 bits. That
 * could saturate where two neighbouring weights sum to more than 128 in size, as a few in a hundred
 * do. So the second of those is taken out, and multiplied apart with a lane for each row. */
typedef struct tn_int8_extra_kernels {
    /* Counts the extras in one panel of weights, which starts at that column. Unless `out` is NULL,
     * it moves them there. */
    size_t (*take)(int8_t *panel, size_t lanes, size_t column, tn_int8_extra *out);
    /* Lays the terms that extras multiply out as turned[lanes][rows, padded to a vector]. */
    void (*turn)(size_t rows, size_t lanes, const int32_t *a, size_t stride, int32_t *turned);
    /* Sets sums[rows, padded to a vector][TN_INT8_COLUMNS] to the products of `count` extras. */
    void (*multiply)(size_t rows, size_t columns, const int32_t *turned,
                     const tn_int8_extra *extras, size_t count, int32_t *sums);
} tn_int8_extra_kernels;

#define TN_INT8_MOST_TURNED_ROWS 64

/* Each 32-bit lane multiplies two 16-bit terms at a time or, on processors that can, four bytes. */
typedef struct tn_int8_product_kernels {
    size_t terms; /* weights lie as [column / TN_PANEL][depth / terms][TN_PANEL][terms] */
    int shift;    /* what is taken from each code on its way into a gathered row */
    /* Gathers the windows of `count` output pixels for one group. Strides count lanes. `row_sums`,
     * if not NULL, gets the sum of each. */
    void (*gather)(const tn_int8_layer *layer, size_t group, size_t pixel, size_t count,
                   int32_t *rows, size_t stride, int32_t *row_sums);
    /* Sets sums[rows][TN_INT8_COLUMNS], from whole panels. */
    void (*multiply)(size_t rows, size_t columns, size_t lanes, const int32_t *a, size_t stride,
                     const void *w, int32_t *sums);
    /* NULL, unless the weights must lose their extras. `multiply` then adds to the sums. */
    const tn_int8_extra_kernels *extras;
} tn_int8_product_kernels;

TN_DECLARE_KERNELS(tn_int8_product_kernels, tn_int8_pair_kernels_for)
TN_DECLARE_KERNELS(tn_int8_product_kernels, tn_int8_quad_kernels_for)
TN_DECLARE_KERNELS(tn_int8_product_kernels, tn_int8_capped_kernels_for)

/* Whether the processor has that set's product of four bytes: VNNI, or Neon's dot product. */
bool tn_has_quad_products(tn_isa isa);

/* Winograd's F(2x2, 3x3) needs 4/9 of the products, and on integers it is exact. It turns each
 * square of four outputs into TN_INT8_POINTS products of 16-bit terms. */
#define TN_INT8_POINTS 16

typedef struct tn_int8_winograd_kernels {
    /* Transforms the pixels that a square reads into points[point][stride]. */
    void (*spread)(const tn_int8_layer *layer, size_t square, int32_t *points, size_t stride);
    /* As for pairs, but on weights of 16 bits. */
    void (*multiply)(size_t rows, size_t columns, size_t lanes, const int32_t *a, size_t stride,
                     const void *w, int32_t *sums);
    /* Turns one square's products, `stride` apart, into its two upper and two lower sums. */
    void (*collect)(size_t columns, const int32_t *products, size_t stride, int32_t *upper,
                    int32_t *lower);
} tn_int8_winograd_kernels;

TN_DECLARE_KERNELS(tn_int8_winograd_kernels, tn_int8_winograd_kernels_for)

/* It needs the layer's kernel, strides, dilations and channels. With more inputs, four times a sum
 * could overflow; larger weights would no longer stay in the cache. */
static inline bool tn_int8_suits_winograd(const tn_int8_product_kernels *kernels,
                                          const tn_int8_layer *l)
{
    return kernels->terms == 2 && l->groups == 1 && l->down.kernel == 3 && l->across.kernel == 3 &&
           l->down.stride * l->across.stride * l->down.dilation * l->across.dilation == 1 &&
           l->group_inputs >= 16 && l->group_inputs <= 896 &&
           l->group_inputs * l->group_outputs <= 1U << 17;
}

typedef struct tn_int8_kernels {
    void (*finish)(const tn_int8_output *output, const tn_int8_tile *tile);
    /* Sets floats[rows][columns][TN_PANEL] to a patch's codes less their zero point. */
    void (*decode)(const tn_int8_layer *layer, const tn_patch *patch, float *floats);
    /* Makes each float, which must be whole, TN_ROUNDER_BITS more than the integer that it is. */
    void (*make_whole)(size_t count, float *floats);

    /* These give the very bits that ONNX's operators do one by one. */
    void (*quantize)(size_t count, const float *x, tn_coding coding, uint8_t *y);
    void (*dequantize)(size_t count, const uint8_t *x, tn_coding coding, float *y);
    /* `codings` are those of a, b and y. `clip` is a clip or none. */
    void (*add)(size_t count, const uint8_t *a, const uint8_t *b, const tn_coding *codings,
                tn_activation clip, uint8_t *y);
    /* Widens range[0] and range[1] to cover 0 and the numbers in `x`. */
    void (*cover)(size_t count, const float *x, float *range);
} tn_int8_kernels;

TN_DECLARE_KERNELS(tn_int8_kernels, tn_int8_kernels_for)

/* Weights where they lie: that of an output, a tap and an input is at the sum of each times its
 * stride. `zeros`, one for each output, are unsigned like the flipped codes. */
typedef struct tn_int8_source {
    const uint8_t *codes;
    uint8_t flip;
    size_t output_stride, tap_stride, input_stride;
    const uint8_t *zeros;
} tn_int8_source;

/* All of these take a layer whose kernel, strides, dilations and channels are set. */

/* The fastest product for a usable set, unless tn_int8_extras_pay() then says otherwise. */
const tn_int8_product_kernels *tn_choose_int8_products(tn_isa isa, const tn_int8_layer *layer);

/* `sums` gets the sum of each output's packed weights, and `zeros` what is still to be taken from
 * each of those weights. */
size_t tn_int8_packed_size(const tn_int8_product_kernels *kernels, const tn_int8_layer *layer);
void tn_int8_pack(const tn_int8_product_kernels *kernels, const tn_int8_layer *layer,
                  const tn_int8_source *source, void *packed, int32_t *sums, int32_t *zeros);

/* Counts the extras of packed weights. Unless `extras` is NULL, it moves them there and fills
 * `starts`, which has one entry more than the groups have chunks. */
size_t tn_int8_take_extras(const tn_int8_product_kernels *kernels, const tn_int8_layer *layer,
                           void *packed, tn_int8_extra *extras, size_t *starts);
/* Whether a product with that many is quicker than the one on pairs. */
bool tn_int8_extras_pay(const tn_int8_layer *layer, size_t count);

/* Sets the offsets that make up for the input's zero point and add `bias`, which may be NULL. */
void tn_int8_offsets(const tn_int8_product_kernels *kernels, const tn_int8_layer *layer,
                     const int32_t *sums, const int32_t *zeros, const int32_t *bias,
                     int32_t *offsets);

/* False if it gets no memory. The output must have at least one element. */
bool tn_int8_convolve(const tn_int8_product_kernels *kernels, const tn_int8_layer *layer,
                      const tn_workspace *space);
/* The part of that which takes depthwise layers. */
bool tn_int8_convolve_depthwise(const tn_int8_layer *layer, const tn_workspace *space);
