/* Inputs that have a default: which stay inputs, and which become constants. */
#pragma once

#include "graph/graph.h"

/* Applies the options "overridable" and "freeze" to a graph that has just been read. A default that
 * neither names stays an input, unless the model lists its weights as inputs wholesale. With
 * `is_compiled`, that was decided before. */
tn_status tn_settle_defaults(tn_graph *graph, const tn_options *options, bool is_compiled,
                             tn_error *err);

/* Moves the inputs that have a default behind the others, keeping the order otherwise. */
tn_status tn_put_defaults_last(tn_graph *graph, tn_error *err);

/* For a tool that writes the graph: tells the user of inputs that the result will lack. */
void tn_note_frozen_inputs(const tn_graph *graph, const tn_options *options);
