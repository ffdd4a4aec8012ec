/* How a device holds a model's tensors: channels first or last, with a batch axis or without. */
#pragma once

#include "graph/graph.h"
#include "target/target.h"

/* The tensor's axes in the device's order. Gives their count. The rank must be known. */
int tn_device_axes(const tn_target *target, const tn_tensor *tensor, int out[TN_MAX_RANK]);

/* Whether the node is a Transpose at an edge of the model that only undoes the device's own. */
bool tn_is_free_transpose(const tn_target *target, const tn_node *node);

/* Whether the node's `axis`, `axes` or `perm` involves the first axis of its data. */
bool tn_works_along_batch(tn_module *module, const tn_node *node);
