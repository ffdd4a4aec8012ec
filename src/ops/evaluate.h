/* Calling an entry's functions while compiling. For the files of this folder. */
#pragma once

#include "ops/builder.h"

/* Runs `function` on the node's own tensors. With `on_numbers`, it sees no symbols. */
tn_status tn_call_on_node(const tn_node *node, tn_status (*function)(tn_call *), bool on_numbers,
                          tn_error *err);

/* Runs a primitive whose inputs all have data, into the module's memory. On failure the outputs are
 * as they were. */
tn_status tn_evaluate_primitive(tn_node *node, tn_error *err);

/* Expands the node's rules in turn, and calls `read` on the first expansion that is complete, which
 * is then discarded. TN_UNSUPPORTED, from `read` too, means that no rule would do. */
typedef tn_status (*tn_expansion_reader)(tn_node *node, const tn_builder *built, tn_error *err);
tn_status tn_try_rules(tn_node *node, tn_expansion_reader read, tn_error *err);
