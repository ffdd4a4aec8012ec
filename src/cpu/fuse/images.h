/* The passes that convolutional networks rest on, in the order that they run. */
#pragma once

#include "graph/graph.h"

/* Lets a Conv do the padding with zeros that comes before it. */
tn_status tn_absorb_padding(tn_graph *graph, tn_error *err);
/* Turns convolutions and pools into steps on channels-last tensors, and carries that order through
 * the nodes between them, so that few Transposes are left. */
tn_status tn_move_channels_last(tn_graph *graph, tn_error *err);
/* Lets those steps take over the nodes before and after them. */
tn_status tn_fuse_convolutions(tn_graph *graph, tn_error *err);
/* These give vector kernels to linear Resize, and to Transposes that swap two runs of axes. */
tn_status tn_tune_resizes(tn_graph *graph, tn_error *err);
tn_status tn_tune_transposes(tn_graph *graph, tn_error *err);

/* The layout in which those passes want an input of the node; id 0 if they do not pack it. */
tn_weight_layout tn_conv_weight_layout(const tn_node *node, int input);
