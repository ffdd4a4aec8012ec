/* What the operators of ONNX's domain for classical machine learning share. */
#pragma once

#include "ops/network/contrib.h"

#define TN_ML "ai.onnx.ml"

#define INT64 TN_TYPE(TN_INT64)
#define TEXT TN_TYPE(TN_STRING)
#define FEATURES (FLOAT32 | TN_TYPE(TN_FLOAT64) | INT32 | INT64)

#define TN_TRANSFORMS "NONE|SOFTMAX|LOGISTIC|SOFTMAX_ZERO|PROBIT"
#define POST_TRANSFORM CHOICE("post_transform", TN_TRANSFORMS)

/* clang-format off */
#define ML_OP(op, inputs, outputs, attrs, ...) \
    {.domain = TN_ML, .name = (op), .since = 1, \
     .signature = &(const tn_signature){op, 1, inputs, outputs, attrs}, __VA_ARGS__}
/* clang-format on */

/* In the order of TN_TRANSFORMS, which is TreeEnsemble's numbering. */
typedef enum tn_transform {
    TN_NO_TRANSFORM,
    TN_SOFTMAX,
    TN_LOGISTIC,
    TN_SOFTMAX_ZERO,
    TN_PROBIT
} tn_transform;

/* A score this small counts as absent for SOFTMAX_ZERO. */
#define TN_ZERO_SCORE 1e-7
/* The constant of Winitzki's inverse error function, by which ONNX's reference defines PROBIT. */
#define TN_WINITZKI 0.147

tn_transform tn_transform_of(const tn_node *node);
void tn_transform_scores(tn_transform transform, double *scores, size_t count);

/* A list or tensor attribute as a tensor of one axis: the first of the `names`, separated by
 * spaces, that is given and not empty. Its dtype is TN_UNDEFINED if there is none, and its data
 * NULL for a tensor that is still in its file. */
tn_tensor tn_listed(const tn_node *node, const char *names);
/* The same with its data, for a rule or for `prepare`. */
tn_status tn_load_listed(const tn_node *node, const char *names, tn_tensor *out, tn_error *err);
/* The classes of a classifier, or the keys of a ZipMap. */
tn_tensor tn_class_labels(const tn_node *node);
void tn_copy_element(const tn_tensor *from, size_t at, const tn_tensor *to, size_t index);

/* A vector is one row. The result may be unknown while compiling. */
tn_status tn_count_rows(tn_call *c, tn_dim *rows, tn_dim *features);
/* A label for each row, and that many scores. */
tn_status tn_infer_classes(tn_call *c, tn_dim scores);
