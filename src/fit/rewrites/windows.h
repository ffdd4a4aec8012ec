/* The window of a convolution or pooling node as plain lists, for rewrites to change. */
#pragma once

#include "fit/rewrites/common.h"
#include "ops/network/window.h"

typedef struct tn_geometry {
    tn_window window;
    size_t rank;
    int64_t kernel[TN_MAX_SPATIAL], strides[TN_MAX_SPATIAL], dilations[TN_MAX_SPATIAL];
    int64_t pads[2 * TN_MAX_SPATIAL]; /* a ConvTranspose's ends are net of its output_padding */
} tn_geometry;

/* False if the node has no window, or its pads or kernel are not fixed. */
bool tn_read_geometry(tn_builder *b, const tn_node *node, tn_geometry *out);

/* The node's attributes with that geometry in them, and `change` too. */
tn_attrs tn_attrs_for(tn_builder *b, const tn_node *node, const tn_geometry *g, tn_attr change);
#define TN_NO_CHANGE tn_without("")

/* `x` with the padding of `g`, which then no longer has it. A `fill` of NULL is 0. */
tn_value *tn_take_pads(tn_builder *b, tn_value *x, tn_geometry *g, tn_value *fill);
