/* Rewriting a float32 graph as int8, with QuantizeLinear and DequantizeLinear around its nodes. */
#pragma once

#include "quantize/moments.h"

/* x is about (q - zero_point) * scale, for a signed 8-bit q. */
typedef struct tn_scale {
    float scale;
    int zero_point;
} tn_scale;

/* What quantizing a graph did. It lives in the module. */
typedef struct tn_scales {
    tn_map by_name; /* the scale of each quantized input and output */
    tn_map layers;  /* the names of the results that are computed in int8 */
} tn_scales;

/* NULL for a tensor that was not quantized. */
static inline const tn_scale *tn_scale_of(const tn_scales *scales, const char *name)
{
    return tn_map_get(&scales->by_name, name);
}

/* An activation that becomes int8. */
typedef struct tn_quantized_tensor {
    tn_value *value;
    int same_as;    /* an earlier one whose scale it shares, or -1: it needs measuring */
    bool is_stored; /* an accelerator made it, so no reader can see it unrounded */

    /* For the caller to fill in. */
    tn_scale scale;
    const tn_scale *channel_scales; /* in its place, along axis 1; or NULL */
    double noise;                   /* in the answers, when it alone is rounded */
    bool is_spared;                 /* it is not rounded after all; its readers keep int8 weights */
} tn_quantized_tensor;

typedef struct tn_quantize_request {
    bool every_node; /* as on an int8 accelerator; otherwise only where a CPU gains by it */
    bool weights_per_channel;
    bool fuses_activations; /* any activation function, and not only Relu and Clip */
    bool (*keeps_float)(void *context, const tn_node *node);
    bool (*spares)(void *context, const tn_value *value);
    void *context;
} tn_quantize_request;

typedef struct tn_quantize_plan {
    tn_graph *graph;
    tn_quantize_request request;
    tn_quantized_tensor *tensors;
    int tensor_count;
    tn_node **nodes; /* those that compute in int8, in order */
    int node_count;
    tn_moments **moments; /* by node, for the caller to fill in; with NULL, weights round plainly */
    int *tensor_of;       /* by value: one more than its place in `tensors`, or 0 */
    double work;          /* the operations of its layers with weights; at least 1 */
    bool is_ranked;       /* each tensor has its noise */
} tn_quantize_plan;

/* The place in `tensors` of a value, which may be NULL, that the graph had when it was chosen; or
 * -1. */
int tn_tensor_index(const tn_quantize_plan *plan, const tn_value *value);
/* The place of the tensor that is measured for this one. */
int tn_scale_owner(const tn_quantize_plan *plan, int index);
/* Spares a tensor, and all that share its scale. */
void tn_spare(tn_quantize_plan *plan, int index);

/* Names the results that have no name by their place, so that each layer can be spoken of. */
tn_status tn_name_layers(tn_graph *graph, tn_error *err);

/* Chooses the nodes and tensors of a graph whose constants are folded. */
tn_status tn_quantize_choose(tn_graph *graph, const tn_quantize_request *request,
                             tn_quantize_plan *out, tn_error *err);

/* Rewrites the graph, once each tensor has its scale. */
tn_status tn_quantize_apply(tn_quantize_plan *plan, tn_scales *scales, tn_error *err);
