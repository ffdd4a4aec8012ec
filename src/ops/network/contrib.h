/* Writing the entries of ONNX Runtime's own operators, whose signatures ONNX does not have. */
#pragma once

#include "ops/builder.h"

#define TN_MICROSOFT "com.microsoft"

#define FLOATS TN_TYPES_FLOAT
#define FLOAT32 TN_TYPE(TN_FLOAT32)
#define BYTES (TN_TYPE(TN_INT8) | TN_TYPE(TN_UINT8))
#define INT32 TN_TYPE(TN_INT32)

/* clang-format off */
#define FORMALS(...) (const tn_formal[]){__VA_ARGS__, {0}}
#define ONE(name, types, group) {name, types, group, TN_REQUIRED}
#define MAYBE(name, types, group) {name, types, group, TN_OPTIONAL}
/* In the operator's one float type. */
#define DATA(name) ONE(name, FLOATS, 1)
#define MAYBE_DATA(name) MAYBE(name, FLOATS, 1)

#define ATTRS(...) (const tn_attr_spec[]){__VA_ARGS__, {.need = TN_MAY_BE_ABSENT}}
#define NEEDED(name, kind) {{name, TN_ATTR_##kind, .i = 0}, TN_MUST_BE_GIVEN}
#define FREE(name, kind) {{name, TN_ATTR_##kind, .i = 0}, TN_MAY_BE_ABSENT}
#define INT(name, value) {{name, TN_ATTR_INT, .i = (value)}, TN_HAS_DEFAULT}
#define FLOAT(name, value) {{name, TN_ATTR_FLOAT, .f = (value)}, TN_HAS_DEFAULT}

/* The entry of an operator that is one rule. Further arguments set other members. */
#define MICROSOFT_RULE(op, rule, inputs, outputs, attrs, ...) \
    {.domain = TN_MICROSOFT, .name = (op), .since = 1, .rules = {TN_RULE(rule)}, \
     .signature = &(const tn_signature){op, 1, inputs, outputs, attrs}, __VA_ARGS__}
/* clang-format on */

/* x @ weights as float32, from 8-bit tensors. Each zero point may be NULL. */
tn_value *tn_dequantized_product(tn_builder *b, tn_inputs x_scale_zero,
                                 tn_inputs weights_scale_zero);
