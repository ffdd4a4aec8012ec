/* Refusing, by name, whatever a node has that its entry does not handle. */
#pragma once

#include "ops/op.h"

/* The empty one, which old exporters write, means NOTSET. */
#define TN_AUTO_PADS "NOTSET|VALID|SAME_UPPER|SAME_LOWER|"

/* TN_UNSUPPORTED for an attribute, a value of one, an input or an output that is not handled;
 * TN_INVALID_MODEL for a value that ONNX does not define. The node's signatures must be set. */
tn_status tn_check_handled(const tn_node *node, tn_error *err);

/* What the entries of one of ONNX's own operators handle: words like `axis` and `mode=DCR|CRD`. */
const char *tn_handled_words(const char *op);
