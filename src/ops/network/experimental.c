/* The experimental operators that ONNX dropped at opset 10. Old exporters wrote them, and ONNX
 * Runtime, which still runs them, defines what they mean. */
#include "ops/network/contrib.h"
#include "ops/network/idioms.h"

static tn_value *times(tn_builder *b, const tn_node *node, tn_value *x, const char *attr)
{
    return tn_scaled_by(b, x, tn_attr_float(node, attr));
}

static void scale_as_product(tn_builder *b, const tn_node *node)
{
    tn_set_output(b, 0, times(b, node, tn_input(node, 0), "scale"));
}

static void affine_as_arithmetic(tn_builder *b, const tn_node *node)
{
    tn_value *scaled = times(b, node, tn_input(node, 0), "alpha");
    tn_set_output(b, 0, tn_with_number(b, "Add", scaled, tn_attr_float(node, "beta")));
}

/* alpha * f(beta * x) */
static void scale_around_activation(tn_builder *b, const tn_node *node)
{
    const char *function = tn_is(node, "ScaledTanh") ? "Tanh" : "Softplus";
    tn_value *y = tn_unary(b, function, times(b, node, tn_input(node, 0), "beta"));
    tn_set_output(b, 0, times(b, node, y, "alpha"));
}

static void upgrade_thresholded_relu(tn_builder *b, const tn_node *node)
{
    tn_emit_instead(b, node, "ThresholdedRelu", tn_inputs_of(node), tn_attrs_of(node));
}

static void upgrade_dynamic_slice(tn_builder *b, const tn_node *node)
{
    tn_emit_instead(b, node, "Slice", tn_inputs_of(node), TN_NO_ATTRS);
}

/* The size of an axis of input 0, which must be a batch of images, as far as it is known. */
static tn_dim image_size(tn_builder *b, const tn_node *node, int axis)
{
    const tn_tensor *x = &tn_input(node, 0)->tensor;
    if (x->rank >= 0 && x->rank != 4)
        tn_builder_fail(b, TN_INVALID_MODEL, "the input is %s, but must have 4 axes",
                        tn_tensor_label(&b->module->dims, x).text);
    return x->rank == 4 ? x->dims[axis] : TN_DIM_UNKNOWN;
}

static void image_scaler_as_arithmetic(tn_builder *b, const tn_node *node)
{
    size_t count;
    const float *bias = tn_attr_floats(node, "bias", &count);
    tn_dim channels = image_size(b, node, 1);
    if (count > 0 && tn_dim_differs(channels, (tn_dim)count))
        tn_builder_fail(b, TN_INVALID_MODEL,
                        "'bias' has %zu items, but the input has %" PRId64 " channels", count,
                        channels);
    tn_value *y = times(b, node, tn_input(node, 0), "scale");
    if (count > 0) {
        tn_value *shift = tn_constant(b, TN_FLOAT32, 4, (int64_t[]){1, (int64_t)count, 1, 1}, bias);
        y = tn_add(b, y, tn_cast(b, shift, y->tensor.dtype));
    }
    tn_set_output(b, 0, y);
}

/* `border` is left, top, right and bottom. A `scale`, the height and the width, overrules the last
 * two. */
static void crop_as_slice(tn_builder *b, const tn_node *node)
{
    size_t borders, sizes;
    const int64_t *border = tn_attr_ints(node, "border", &borders);
    const int64_t *size = tn_attr_ints(node, "scale", &sizes);
    if (borders != 4 || (sizes != 0 && sizes != 2)) {
        tn_builder_fail(b, TN_INVALID_MODEL,
                        "'border' has %zu items and 'scale' %zu, but they need 4 and 2", borders,
                        sizes);
        return;
    }
    tn_value *y = tn_input(node, 0);
    for (int i = 0; i < 2; i++) {
        int64_t start = border[1 - i], rest = sizes ? size[i] : border[3 - i];
        tn_dim whole = image_size(b, node, 2 + i);
        if (start < 0 || rest < 0 || rest > (whole >= 0 ? whole : INT64_MAX) - start) {
            tn_builder_fail(b, TN_INVALID_MODEL, "the crop does not lie within axis %d of %s",
                            2 + i, tn_tensor_label(&b->module->dims, &y->tensor).text);
            return;
        }
        y = tn_slice(b, y, 2 + i, start, sizes ? start + rest : rest ? -rest : INT64_MAX);
    }
    tn_set_output(b, 0, y);
}

static void upgrade_mean_variance_norm(tn_builder *b, const tn_node *node)
{
    static const int64_t axes[] = {0, 2, 3, 1};
    int count = tn_attr_int(node, "across_channels") ? 4 : 3;
    tn_value *x = tn_input(node, 0);
    image_size(b, node, 0);
    tn_set_output(
        b, 0,
        tn_attr_int(node, "normalize_variance")
            ? tn_emit(b, node->type, TN_IN(x), TN_ATTRS(tn_ints("axes", axes, (size_t)count)))
            : tn_sub(b, x, tn_reduce(b, "ReduceMean", x, axes, count, TN_KEEP_DIMS)));
}

/* clang-format off */
#define EXPERIMENTAL(op, rule, inputs, outputs, attrs) \
    {.name = (op), .since = 1, .rules = {TN_RULE(rule)}, \
     .signature = &(const tn_signature){op, 1, inputs, outputs, attrs}}
#define ON_FLOATS(op, rule, ...) \
    EXPERIMENTAL(op, rule, FORMALS(DATA("X")), FORMALS(DATA("Y")), ATTRS(__VA_ARGS__))
/* clang-format on */

static const tn_op ops[] = {
    ON_FLOATS("Affine", affine_as_arithmetic, FLOAT("alpha", 1), FLOAT("beta", 0)),
    ON_FLOATS("Crop", crop_as_slice, NEEDED("border", INTS), FREE("scale", INTS)),
    EXPERIMENTAL("DynamicSlice", upgrade_dynamic_slice,
                 FORMALS(ONE("data", TN_TYPES_ANY, 1), ONE("starts", TN_TYPES_INDEX, 2),
                         ONE("ends", TN_TYPES_INDEX, 2), MAYBE("axes", TN_TYPES_INDEX, 2)),
                 FORMALS(ONE("output", TN_TYPES_ANY, 1)), NULL),
    ON_FLOATS("ImageScaler", image_scaler_as_arithmetic, FLOAT("scale", 1), FREE("bias", FLOATS)),
    ON_FLOATS("MeanVarianceNormalization", upgrade_mean_variance_norm, INT("across_channels", 0),
              INT("normalize_variance", 1)),
    ON_FLOATS("ParametricSoftplus", scale_around_activation, NEEDED("alpha", FLOAT),
              NEEDED("beta", FLOAT)),
    ON_FLOATS("Scale", scale_as_product, FLOAT("scale", 1)),
    ON_FLOATS("ScaledTanh", scale_around_activation, NEEDED("alpha", FLOAT), NEEDED("beta", FLOAT)),
    ON_FLOATS("ThresholdedRelu", upgrade_thresholded_relu, FLOAT("alpha", 1)),
};

TN_OP_FAMILY(tn_experimental_ops, ops);
