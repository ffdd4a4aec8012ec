/* Linear models and scalers, which are rules and so fit any target that has the arithmetic. */
#include <math.h>

#include "ops/formula.h"
#include "ops/ml/ml.h"

static tn_value *constant_of(tn_builder *b, tn_tensor list)
{
    return tn_constant(b, list.dtype ? list.dtype : TN_FLOAT32, 1, list.dims, list.data);
}

static tn_value *listed(tn_builder *b, const tn_node *node, const char *names)
{
    return constant_of(b, tn_listed(node, names));
}

static bool expect(tn_builder *b, bool holds, const char *fault)
{
    if (!holds)
        tn_builder_fail(b, TN_INVALID_MODEL, "%s", fault);
    return b->status == TN_OK;
}

static tn_value *as_rows(tn_builder *b, tn_value *x)
{
    x = tn_cast(b, x, TN_FLOAT32);
    return x->tensor.rank == 1 ? tn_unsqueeze(b, x, TN_INTS(0)) : x;
}

static tn_value *emit_probit(tn_builder *b, tn_value *p)
{
    tn_value *x = tn_with_number(b, "Sub", tn_with_number(b, "Mul", p, 2), 1);
    tn_value *logarithm = tn_unary(b, "Log", tn_sub(b, tn_scalar_like(b, x, 1), tn_mul(b, x, x)));
    tn_value *middle = tn_with_number(b, "Mul", logarithm, 0.5);
    middle = tn_with_number(b, "Add", middle, 2 / (M_PI * TN_WINITZKI));
    tn_value *square = tn_mul(b, middle, middle);
    square = tn_sub(b, square, tn_with_number(b, "Div", logarithm, TN_WINITZKI));
    tn_value *size = tn_with_number(b, "Mul", tn_sub(b, tn_unary(b, "Sqrt", square), middle), 2);
    size = tn_unary(b, "Sqrt", tn_unary(b, "Relu", size));
    return tn_mul(b, size, tn_unary(b, "Sign", x));
}

static tn_value *emit_transform(tn_builder *b, tn_transform transform, tn_value *scores)
{
    if (transform == TN_SOFTMAX_ZERO) {
        tn_value *counts = tn_with_number(b, "Greater", tn_unary(b, "Abs", scores), TN_ZERO_SCORE);
        scores = tn_where(b, counts, scores, tn_scalar_like(b, scores, -INFINITY));
    }
    return transform == TN_NO_TRANSFORM ? scores
           : transform == TN_LOGISTIC   ? tn_unary(b, "Sigmoid", scores)
           : transform == TN_PROBIT
               ? emit_probit(b, scores)
               : tn_emit(b, "Softmax", TN_IN(scores), TN_ATTRS(tn_int("axis", -1)));
}

static tn_value *emit_scores(tn_builder *b, const tn_node *node, int64_t targets)
{
    tn_tensor weights = tn_listed(node, "coefficients"), bias = tn_listed(node, "intercepts");
    if (!expect(b,
                targets > 0 && weights.dtype && weights.dims[0] % targets == 0 &&
                    (!bias.dtype || bias.dims[0] == targets),
                "it needs a row of coefficients, and an intercept if any, for each score"))
        return &b->placeholder;
    tn_value *matrix = tn_constant(
        b, TN_FLOAT32, 2, (const int64_t[]){targets, weights.dims[0] / targets}, weights.data);
    tn_value *intercepts = bias.dtype ? constant_of(b, bias) : NULL;
    return tn_emit(b, "Gemm", TN_IN(as_rows(b, node->inputs[0]), matrix, intercepts),
                   TN_ATTRS(tn_int("transB", 1)));
}

static void regress_by_gemm(tn_builder *b, const tn_node *node)
{
    tn_value *scores = emit_scores(b, node, tn_attr_int(node, "targets"));
    tn_set_output(b, 0, emit_transform(b, tn_transform_of(node), scores));
}

/* One score for two classes is that of the second. */
static void classify_by_gemm(tn_builder *b, const tn_node *node)
{
    tn_tensor labels = tn_class_labels(node), bias = tn_listed(node, "intercepts");
    int64_t targets = bias.dtype ? bias.dims[0] : labels.dims[0];
    bool is_binary = targets == 1 && labels.dims[0] == 2;
    if (!expect(b, labels.dtype && (is_binary || targets == labels.dims[0]),
                "it needs a class label for each score"))
        return;
    tn_value *scores = emit_scores(b, node, targets), *ranked = scores;
    tn_transform transform = tn_transform_of(node);
    if (is_binary) {
        ranked = tn_concat(b, TN_IN(tn_unary(b, "Neg", scores), scores), 1);
        scores =
            transform == TN_NO_TRANSFORM
                ? tn_concat(b, TN_IN(tn_sub(b, tn_scalar_like(b, scores, 1), scores), scores), 1)
                : ranked;
    }
    tn_value *best =
        tn_emit(b, "ArgMax", TN_IN(ranked), TN_ATTRS(tn_int("axis", 1), tn_int("keepdims", 0)));
    tn_set_output(b, 0, tn_gather(b, constant_of(b, labels), best, 0));
    tn_set_output(b, 1, emit_transform(b, transform, scores));
}

/* Doubles and integers are shifted in their own precision. */
static void scale_as_arithmetic(tn_builder *b, const tn_node *node)
{
    tn_dtype dtype = node->inputs[0]->tensor.dtype == TN_FLOAT64 ? TN_FLOAT64 : TN_FLOAT32;
    tn_value *x = tn_cast(b, node->inputs[0], dtype);
    if (tn_listed(node, "offset").dtype)
        x = tn_sub(b, x, tn_cast(b, listed(b, node, "offset"), dtype));
    if (tn_listed(node, "scale").dtype)
        x = tn_mul(b, x, tn_cast(b, listed(b, node, "scale"), dtype));
    tn_set_output(b, 0, tn_cast(b, x, TN_FLOAT32));
}

static void normalize_by_reducing(tn_builder *b, const tn_node *node)
{
    const char *op = tn_attr_is(node, "norm", "L1")   ? "ReduceL1"
                     : tn_attr_is(node, "norm", "L2") ? "ReduceL2"
                                                      : "ReduceMax";
    tn_value *x = tn_cast(b, node->inputs[0], TN_FLOAT32);
    tn_value *norm = tn_reduce(b, op, x, TN_INTS(-1), TN_KEEP_DIMS);
    tn_value *is_zero = tn_cast(b, tn_with_number(b, "Equal", norm, 0), TN_FLOAT32);
    tn_set_output(b, 0, tn_div(b, x, tn_add(b, norm, is_zero)));
}

static void binarize_by_comparing(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0];
    tn_value *number = tn_dtype_is_float(x->tensor.dtype) ? x : tn_cast(b, x, TN_FLOAT64);
    tn_value *is_above = tn_with_number(b, "Greater", number, tn_attr_float(node, "threshold"));
    tn_set_output(b, 0, tn_cast(b, is_above, x->tensor.dtype));
}

static void impute_by_choosing(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0];
    bool has_floats = tn_listed(node, "imputed_value_floats").dtype;
    if (!expect(b, has_floats || tn_listed(node, "imputed_value_int64s").dtype,
                "it has no imputed values"))
        return;
    double gap = tn_attr_float(node, "replaced_value_float");
    tn_value *is_gap;
    if (has_floats && isnan(gap)) {
        is_gap = tn_unary(b, "IsNaN", x);
    } else {
        tn_value *mark = has_floats ? tn_scalar_like(b, x, gap)
                                    : tn_int_scalar(b, x->tensor.dtype,
                                                    tn_attr_int(node, "replaced_value_int64"));
        is_gap = tn_binary(b, "Equal", x, mark);
    }
    tn_value *fill = listed(b, node, "imputed_value_floats imputed_value_int64s");
    tn_set_output(b, 0, tn_where(b, is_gap, tn_cast(b, fill, x->tensor.dtype), x));
}

static void extract_by_gathering(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0];
    tn_value *picked = tn_gather(b, x, tn_reshape(b, node->inputs[1], TN_INTS(-1)), -1);
    tn_set_output(b, 0, tn_rank(b, x) == 1 ? tn_unsqueeze(b, picked, TN_INTS(0)) : picked);
}

/* Each input is cut, or filled with zeros, to its stated width. */
static void vectorize_by_joining(tn_builder *b, const tn_node *node)
{
    size_t count;
    const int64_t *widths = tn_attr_ints(node, "inputdimensions", &count);
    tn_value **parts = tn_builder_allocate(b, (size_t)node->input_count, sizeof(tn_value *));
    if (!expect(b, count == (size_t)node->input_count, "it needs a dimension for each input"))
        return;
    for (size_t i = 0; i < count && expect(b, widths[i] >= 0, "a dimension is negative"); i++) {
        tn_value *x = tn_emit(b, "Flatten", TN_IN(as_rows(b, node->inputs[i])), TN_NO_ATTRS);
        if (x->tensor.rank != 2 || x->tensor.dims[1] != widths[i]) {
            tn_value *pads = tn_int_list(b, TN_INTS(0, 0, 0, widths[i]));
            x = tn_slice(b, tn_emit(b, "Pad", TN_IN(x, pads), TN_NO_ATTRS), 1, 0, widths[i]);
        }
        parts[i] = x;
    }
    if (b->status == TN_OK)
        tn_set_output(b, 0, tn_concat(b, (tn_inputs){parts, node->input_count}, 1));
}

#define IN FORMALS(ONE("X", FEATURES, 1))
#define SAME_OUT FORMALS(ONE("Y", FEATURES, 1))
#define FLOATS_OUT FORMALS(ONE("Y", FLOAT32, 0))

static const tn_op ops[] = {
    ML_OP("ArrayFeatureExtractor", FORMALS(ONE("X", FEATURES | TEXT, 1), ONE("Y", INT64, 0)),
          FORMALS(ONE("Z", FEATURES | TEXT, 1)), NULL, .rules = {TN_RULE(extract_by_gathering)}),
    ML_OP("Binarizer", IN, SAME_OUT, ATTRS(FLOAT("threshold", 0)),
          .rules = {TN_RULE(binarize_by_comparing)}),
    ML_OP("FeatureVectorizer", FORMALS({"X", FEATURES, 0, TN_VARIADIC}), FLOATS_OUT,
          ATTRS(FREE("inputdimensions", INTS)), .rules = {TN_RULE(vectorize_by_joining)}),
    ML_OP("Imputer", IN, SAME_OUT,
          ATTRS(FREE("imputed_value_floats", FLOATS), FREE("imputed_value_int64s", INTS),
                FLOAT("replaced_value_float", 0), INT("replaced_value_int64", 0)),
          .rules = {TN_RULE(impute_by_choosing)}),
    ML_OP("LinearClassifier", IN, FORMALS(ONE("Y", TEXT | INT64, 0), ONE("Z", FLOAT32, 0)),
          ATTRS(FREE("classlabels_ints", INTS), FREE("classlabels_strings", STRINGS),
                NEEDED("coefficients", FLOATS), FREE("intercepts", FLOATS), INT("multi_class", 0),
                POST_TRANSFORM),
          .rules = {TN_RULE(classify_by_gemm)}),
    ML_OP("LinearRegressor", IN, FLOATS_OUT,
          ATTRS(FREE("coefficients", FLOATS), FREE("intercepts", FLOATS), INT("targets", 1),
                POST_TRANSFORM),
          .rules = {TN_RULE(regress_by_gemm)}),
    ML_OP("Normalizer", IN, FLOATS_OUT, ATTRS(CHOICE("norm", "MAX|L1|L2")),
          .rules = {TN_RULE(normalize_by_reducing)}),
    ML_OP("Scaler", IN, FLOATS_OUT, ATTRS(FREE("offset", FLOATS), FREE("scale", FLOATS)),
          .rules = {TN_RULE(scale_as_arithmetic)}),
};

TN_OP_FAMILY(tn_ml_linear_ops, ops);
