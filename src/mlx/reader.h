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
 * the binary form lie in `file`, which must last as long as the module. */
tn_status tn_mlx_read(tn_module *module, const tn_file *file, tn_error *err);
