/* Reads MLX Graph IR, as JSON or in the binary form that docs/mlx.md describes. */
#pragma once

#include "ops/op.h"

#define TN_MLX_DOMAIN "mlx"
/* The version of ONNX that the rules aim at. */
#define TN_MLX_OPSET 18

/* The entries of that domain, for tn_module_add_operators(). Their rules lead to ONNX. */
extern const tn_op_family *const tn_mlx_families[];

/* Whether the bytes start as a JSON object or as the binary form. */
bool tn_mlx_recognize(const void *bytes, size_t size);

/* Fills module->graph with one node for each of the file's; tn_infer_graph() comes next. The module
 * needs its operator table already. It reads the options "null-as" and "second-trace". Weights of
 * the binary form point into `bytes`. With `is_mapping`, which is only for a read-only mapping of a
 * file, pages are given back once parsed. */
tn_status tn_mlx_read(tn_module *module, const void *bytes, size_t size, bool is_mapping,
                      tn_error *err);
