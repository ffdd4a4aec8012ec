/* What the operators of ONNX's domain for classical machine learning share. */
#include "ops/ml/ml.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/options.h"
#include "ops/constant.h"
#include "ops/table.h"

extern const tn_op_family tn_ml_encoder_ops, tn_ml_linear_ops, tn_ml_map_ops, tn_ml_svm_ops,
    tn_ml_tree_ops, tn_microsoft_feature_ops;

const tn_op_family *const tn_ml_families[] = {&tn_ml_encoder_ops,
                                              &tn_ml_linear_ops,
                                              &tn_ml_map_ops,
                                              &tn_ml_svm_ops,
                                              &tn_ml_tree_ops,
                                              &tn_microsoft_feature_ops,
                                              NULL};

tn_transform tn_transform_of(const tn_node *node)
{
    const tn_attr *attr = tn_attr_given(node, "post_transform");
    if (!attr)
        return TN_NO_TRANSFORM;
    return (
        tn_transform)(attr->kind == TN_ATTR_INT
                          ? attr->i
                          : tn_word_index("NONE SOFTMAX LOGISTIC SOFTMAX_ZERO PROBIT", attr->s));
}

static double probit(double p)
{
    double x = 2 * p - 1, logarithm = log((1 - x) * (1 + x));
    double middle = 2 / (M_PI * TN_WINITZKI) + logarithm / 2;
    return copysign(sqrt(2 * (sqrt(middle * middle - logarithm / TN_WINITZKI) - middle)), x);
}

void tn_transform_scores(tn_transform transform, double *scores, size_t count)
{
    if (transform == TN_SOFTMAX || transform == TN_SOFTMAX_ZERO) {
        double top = -INFINITY, sum = 0;
        for (size_t i = 0; i < count; i++)
            top = TN_MAX(scores[i], top);
        for (size_t i = 0; i < count; i++) {
            bool is_absent = transform == TN_SOFTMAX_ZERO && fabs(scores[i]) <= TN_ZERO_SCORE;
            sum += scores[i] = is_absent ? 0 : exp(scores[i] - top);
        }
        for (size_t i = 0; i < count; i++)
            scores[i] /= sum;
    }
    for (size_t i = 0; i < count && transform == TN_LOGISTIC; i++)
        scores[i] = 1 / (1 + exp(-scores[i]));
    for (size_t i = 0; i < count && transform == TN_PROBIT; i++)
        scores[i] = probit(scores[i]);
}

static tn_tensor as_tensor(const tn_attr *attr)
{
    tn_tensor list = {.rank = 1, .dims = {(tn_dim)attr->count}, .data = (void *)attr->ints};
    if (attr->kind == TN_ATTR_TENSOR) {
        list.dims[0] = (tn_dim)tn_count(&attr->tensor->tensor);
        list.data = attr->tensor->tensor.data;
    }
    list.dtype = attr->kind == TN_ATTR_TENSOR    ? attr->tensor->tensor.dtype
                 : attr->kind == TN_ATTR_INTS    ? TN_INT64
                 : attr->kind == TN_ATTR_FLOATS  ? TN_FLOAT32
                 : attr->kind == TN_ATTR_STRINGS ? TN_STRING
                                                 : TN_UNDEFINED;
    return list;
}

static const tn_attr *first_listed(const tn_node *node, const char *names)
{
    for (size_t length; *names; names += length + (names[length] != '\0')) {
        char name[64];
        length = strcspn(names, " ");
        snprintf(name, sizeof name, "%.*s", (int)length, names);
        const tn_attr *attr = tn_attr_given(node, name);
        if (attr && as_tensor(attr).dims[0] > 0)
            return attr;
    }
    return NULL;
}

tn_tensor tn_listed(const tn_node *node, const char *names)
{
    const tn_attr *attr = first_listed(node, names);
    return attr ? as_tensor(attr) : (tn_tensor){.rank = 1};
}

tn_status tn_load_listed(const tn_node *node, const char *names, tn_tensor *out, tn_error *err)
{
    const tn_attr *attr = first_listed(node, names);
    if (attr && attr->kind == TN_ATTR_TENSOR)
        TN_TRY(tn_materialize(node->graph->module, attr->tensor, err));
    *out = tn_listed(node, names);
    return TN_OK;
}

tn_tensor tn_class_labels(const tn_node *node)
{
    const tn_attr *attr = NULL;
    for (int i = 0; i < node->attr_count; i++)
        if (!strncmp(node->attrs[i].name, "classlabels_", strlen("classlabels_")) &&
            node->attrs[i].count > 0 && (!attr || node->attrs[i].kind == TN_ATTR_STRINGS))
            attr = &node->attrs[i];
    return attr ? as_tensor(attr) : (tn_tensor){.rank = 1};
}

void tn_copy_element(const tn_tensor *from, size_t at, const tn_tensor *to, size_t index)
{
    size_t size = tn_element_size(to);
    memcpy((char *)to->data + index * size, (const char *)from->data + at * size, size);
}

tn_status tn_count_rows(tn_call *c, tn_dim *rows, tn_dim *features)
{
    const tn_tensor *x = c->in[0];
    if (x->rank == 0 || x->rank > 2)
        return tn_bad_node(c, "the input has %d axes, but must be a row or rows of features",
                           x->rank);
    *rows = x->rank < 0 ? TN_DIM_UNKNOWN : x->rank == 1 ? 1 : x->dims[0];
    *features = x->rank < 0 ? TN_DIM_UNKNOWN : x->dims[x->rank - 1];
    return TN_OK;
}

tn_status tn_infer_classes(tn_call *c, tn_dim scores)
{
    tn_dim shape[] = {0, scores}, features;
    TN_TRY(tn_count_rows(c, &shape[0], &features));
    if (!(c->out[0]->dtype = tn_class_labels(c->node).dtype))
        return tn_bad_node(c, "it has no class labels");
    tn_set_shape(c->out[0], 1, shape);
    tn_set_shape(c->out[1], 2, shape);
    return TN_OK;
}
