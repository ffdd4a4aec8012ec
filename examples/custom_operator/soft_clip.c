/* Supplies an operator that tenon lacks: com.example:SoftClip, y = limit * tanh(x / limit).
 *
 *     python make_model.py model.onnx
 *     tenon package model.onnx -o model.tenon --allow-custom com.example:SoftClip
 *     cc soft_clip.c $(pkg-config --cflags --libs tenon) -lm -o soft_clip
 *     ./soft_clip model.tenon
 */
#include <math.h>
#include <stdio.h>
#include <tenon.h>

static tn_status soft_clip_shape(void *context, tn_custom_call *call, tn_error *err)
{
    (void)context;
    const tn_array *x = tn_custom_input(call, 0), *limit = tn_custom_attribute(call, "limit");
    if (!x || x->dtype != TN_FLOAT32 || !limit || limit->dtype != TN_FLOAT32 || limit->rank != 0) {
        snprintf(err->message, sizeof err->message, "expected a float32 input and a float 'limit'");
        return TN_INVALID_MODEL;
    }
    return tn_custom_set_output(call, 0, TN_FLOAT32, x->rank, x->shape, NULL, err);
}

static tn_status soft_clip(void *context, tn_custom_call *call, tn_error *err)
{
    (void)context;
    const tn_array *x = tn_custom_input(call, 0);
    float limit = *(const float *)tn_custom_attribute(call, "limit")->data;
    void *y;
    tn_status status = tn_custom_set_output(call, 0, TN_FLOAT32, x->rank, x->shape, &y, err);
    for (size_t i = 0; status == TN_OK && i < tn_array_count(x); i++)
        ((float *)y)[i] = limit * tanhf(((const float *)x->data)[i] / limit);
    return status;
}

int main(int argc, char **argv)
{
    float numbers[] = {-100, -1, 0, 1, 100};
    tn_array input = {TN_FLOAT32, 1, (int64_t[]){5}, numbers, TN_ARRAY_TENSOR};

    tn_options *options = tn_options_create();
    tn_model *model = NULL;
    tn_session *session = NULL;
    tn_error err;
    bool failed = tn_options_add_operator(options, "com.example", "SoftClip", soft_clip_shape,
                                          soft_clip, NULL, &err) ||
                  tn_model_open(argc > 1 ? argv[1] : "model.tenon", options, &model, &err) ||
                  tn_session_create(model, NULL, &session, &err) ||
                  tn_session_run(session, &input, 1, &err);
    if (failed)
        fprintf(stderr, "%s\n", err.message);
    for (size_t i = 0; !failed && i < tn_array_count(&input); i++)
        printf("%g -> %g\n", numbers[i], ((const float *)tn_session_output(session, 0)->data)[i]);

    tn_session_free(session);
    tn_model_free(model);
    tn_options_free(options);
    return failed;
}
