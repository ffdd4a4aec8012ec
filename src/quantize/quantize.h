/* Rewriting a float32 graph as int8, with QuantizeLinear and DequantizeLinear around its nodes. */
#pragma once

#include "graph/graph.h"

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
    tn_scale scale; /* for the caller to fill in */
} tn_quantized_tensor;

typedef struct tn_quantize_request {
    bool every_node; /* as on an int8 accelerator; otherwise only where a CPU gains by it */
    bool weights_per_channel;
    bool (*keeps_float)(void *context, const tn_node *node);
    void *context;
} tn_quantize_request;

typedef struct tn_quantize_plan {
    tn_graph *graph;
    tn_quantize_request request;
    tn_quantized_tensor *tensors;
    int tensor_count;
    tn_node **nodes; /* those that compute in int8, in order */
    int node_count;
} tn_quantize_plan;

/* Names the results that have no name by their place, so that each layer can be spoken of. */
tn_status tn_name_layers(tn_graph *graph, tn_error *err);

/* Chooses the nodes and tensors of a graph whose constants are folded. */
tn_status tn_quantize_choose(tn_graph *graph, const tn_quantize_request *request,
                             tn_quantize_plan *out, tn_error *err);

/* Rewrites the graph, once each tensor that needs measuring has its scale. */
tn_status tn_quantize_apply(tn_quantize_plan *plan, tn_scales *scales, tn_error *err);
