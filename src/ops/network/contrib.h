/* Writing the entries of ONNX Runtime's own operators, whose signatures ONNX does not have. */
#pragma once

#include "ops/builder.h"
#include "ops/handled.h"

#define TN_MICROSOFT "com.microsoft"

#define FLOATS TN_TYPES_FLOAT
#define FLOAT32 TN_TYPE(TN_FLOAT32)
#define BYTES (TN_TYPE(TN_INT8) | TN_TYPE(TN_UINT8))
#define INT32 TN_TYPE(TN_INT32)

/* clang-format off */
#define FORMALS(...) (const tn_formal[]){__VA_ARGS__, {0}}
#define ONE(name, types, group) {name, types, group, TN_REQUIRED}
#define MAYBE(name, types, group) {name, types, group, TN_OPTIONAL}
#define UNHANDLED(name) {name, 0, 0, TN_UNHANDLED}
/* In the operator's one float type. */
#define DATA(name) ONE(name, FLOATS, 1)
#define MAYBE_DATA(name) MAYBE(name, FLOATS, 1)

#define ATTRS(...) (const tn_attr_spec[]){__VA_ARGS__, {.need = TN_MAY_BE_ABSENT}}
#define NEEDED(name, kind) {{name, TN_ATTR_##kind, .i = 0}, TN_MUST_BE_GIVEN, NULL}
#define FREE(name, kind) {{name, TN_ATTR_##kind, .i = 0}, TN_MAY_BE_ABSENT, NULL}
#define INT(name, value) {{name, TN_ATTR_INT, .i = (value)}, TN_HAS_DEFAULT, NULL}
#define FLOAT(name, value) {{name, TN_ATTR_FLOAT, .f = (value)}, TN_HAS_DEFAULT, NULL}
/* With the values that the entry handles. Any other is refused by name. */
#define INT_OF(name, value, values) {{name, TN_ATTR_INT, .i = (value)}, TN_HAS_DEFAULT, values}
#define FLAG(name, value) INT_OF(name, value, "0|1")
#define CHOICE(name, values) {{name, TN_ATTR_STRING, .i = 0}, TN_MAY_BE_ABSENT, values}
#define PRODUCT_ATTRS FLOAT("alpha", 1), FLAG("transA", 0), FLAG("transB", 0)
#define WINDOW_ATTRS \
    CHOICE("auto_pad", TN_AUTO_PADS), FREE("kernel_shape", INTS), FREE("pads", INTS), \
    FREE("strides", INTS)

/* The entry of an operator that is one rule. Further arguments set other members. */
#define MICROSOFT_RULE(op, rule, inputs, outputs, attrs, ...) \
    {.domain = TN_MICROSOFT, .name = (op), .since = 1, .rules = {TN_RULE(rule)}, \
     .signature = &(const tn_signature){op, 1, inputs, outputs, attrs}, __VA_ARGS__}
/* clang-format on */

/* x @ weights as float32, from 8-bit tensors. Each zero point may be NULL. */
tn_value *tn_dequantized_product(tn_builder *b, tn_inputs x_scale_zero,
                                 tn_inputs weights_scale_zero);
/* Each byte as its fields of that many bits, the lowest first. */
tn_value *tn_unpack_bytes(tn_builder *b, tn_value *bytes, int64_t bits);

/* Fails the builder if the node has only one of the two inputs. */
void tn_expect_together(tn_builder *b, const tn_node *node, int first, int second);
/* An attribute that counts heads; 1 after failure. */
int64_t tn_head_count(tn_builder *b, const tn_node *node, const char *name);
/* The attribute `scale` for ONNX's Attention. Here a scale of 0 asks for the usual one. */
tn_attr tn_score_scale(const tn_node *node);
double tn_cached_attention_cost(const tn_call *c);
