/* Runs the digits example on a drawn 1. Usage: classify digits.tenon */
#include <stdio.h>
#include <tenon.h>

int main(int argc, char **argv)
{
    float pixels[8 * 8];
    for (int i = 0; i < 8 * 8; i++)
        pixels[i] = i % 8 == 3 || i % 8 == 4 ? 0.0F : 1.0F; /* a stroke of ink on paper */
    tn_array image = {TN_FLOAT32, 4, (int64_t[]){1, 1, 8, 8}, pixels, TN_ARRAY_TENSOR};

    tn_model *model = NULL;
    tn_session *session = NULL;
    tn_error err;
    bool failed = tn_model_open(argc > 1 ? argv[1] : "digits.tenon", NULL, &model, &err) ||
                  tn_session_create(model, NULL, &session, &err) ||
                  tn_session_run(session, &image, 1, &err);
    if (failed) {
        fprintf(stderr, "%s\n", err.message);
    } else {
        const float *probabilities = tn_session_output(session, 0)->data;
        int best = 0;
        for (int digit = 1; digit < 10; digit++)
            best = probabilities[digit] > probabilities[best] ? digit : best;
        printf("It is a %d (%.0f%%)\n", best, 100 * probabilities[best]);
    }
    tn_session_free(session);
    tn_model_free(model);
    return failed;
}
