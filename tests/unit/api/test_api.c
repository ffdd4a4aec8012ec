/* The public API as a service uses it, on the digits example. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tenon.h"

#define MODEL "examples/digits/model.onnx"

enum { PIXELS = 64, CLASSES = 10, MOST_BATCH = 32 };

/* Shows the message of a call that should have worked. */
#define assert_ok(call)                                                                            \
    do {                                                                                           \
        if ((call) != TN_OK)                                                                       \
            fail_msg("%s", err.message);                                                           \
    } while (0)

static _Thread_local tn_error err;

typedef struct fixture {
    tn_model *model;
    tn_session *session;
    char package[32];
} fixture;

typedef struct batch {
    int64_t shape[4];
    float pixels[MOST_BATCH * PIXELS];
    tn_array array;
} batch;

/* Each picture is a stroke down the middle: a 1. */
static const tn_array *draw_ones(batch *out, int64_t count)
{
    *out = (batch){.shape = {count, 1, 8, 8}};
    for (size_t i = 0; i < MOST_BATCH * PIXELS; i++)
        out->pixels[i] = i % 8 == 3 || i % 8 == 4 ? 0 : 1;
    out->array = (tn_array){TN_FLOAT32, 4, out->shape, out->pixels, TN_ARRAY_TENSOR};
    return &out->array;
}

static tn_status run_ones(tn_session *session, int64_t count)
{
    batch input;
    return tn_session_run(session, draw_ones(&input, count), 1, &err);
}

static bool saw_ones(const tn_session *session, int64_t count)
{
    const tn_array *output = tn_session_output(session, 0);
    bool right = output && output->rank == 2 && output->shape[0] == count;
    for (int64_t i = 0; right && i < count; i++)
        right = ((const float *)output->data)[i * CLASSES + 1] > 0.5F;
    return right;
}

/* Takes names and values in turn, up to a NULL. */
static tn_options *options_of(const char *const *words)
{
    tn_options *options = tn_options_create();
    for (; *words; words += 2)
        assert_ok(tn_options_set(options, words[0], words[1], &err));
    return options;
}
#define OPTIONS(...) options_of((const char *const[]){__VA_ARGS__, NULL})

static int set_up(void **state)
{
    fixture *f = *state = calloc(1, sizeof *f);
    snprintf(f->package, sizeof f->package, "/tmp/tenon-test-XXXXXX");
    close(mkstemp(f->package));
    assert_ok(tn_model_open(MODEL, NULL, &f->model, &err));
    assert_ok(tn_session_create(f->model, NULL, &f->session, &err));
    return 0;
}

static int tear_down(void **state)
{
    fixture *f = *state;
    tn_session_free(f->session);
    tn_model_free(f->model);
    unlink(f->package);
    free(f);
    return 0;
}

static void reopen_as_package(fixture *f, tn_options *packaging, const tn_options *opening)
{
    tn_session_free(f->session);
    tn_model_free(f->model);
    f->session = NULL;
    f->model = NULL;
    assert_ok(tn_package(&(tn_source){.path = MODEL}, f->package, packaging, NULL, &err));
    tn_options_free(packaging);
    assert_ok(tn_model_open(f->package, opening, &f->model, &err));
    assert_ok(tn_session_create(f->model, NULL, &f->session, &err));
}

static void ports_describe_the_model(void **state)
{
    fixture *f = *state;
    reopen_as_package(f, OPTIONS("dim", "batch=1..4"), NULL);
    assert_int_equal(tn_model_input_count(f->model), 1);
    const tn_port *image = tn_model_input(f->model, 0);
    assert_string_equal(image->name, "image");
    assert_int_equal(image->dtype, TN_FLOAT32);
    assert_memory_equal(image->shape, ((int64_t[]){-1, 1, 8, 8}), 4 * sizeof(int64_t));
    assert_string_equal(image->dim_names[0], "batch");
    assert_int_equal(image->most[0], 4);
    assert_string_equal(tn_model_output(f->model, 0)->name, "probabilities");
    assert_null(tn_model_input(f->model, 1));
    assert_string_equal(tn_model_property(f->model, "format"), "package");
    assert_null(tn_model_property(f->model, "colour"));

    assert_int_equal(run_ones(f->session, 5), TN_INVALID_INPUT);
    assert_non_null(strstr(err.message, "batch"));
}

static void failures_have_a_status_and_a_message(void **state)
{
    const fixture *f = *state;
    tn_model *model = f->model;
    assert_int_equal(tn_model_open("absent.onnx", NULL, &model, &err), TN_IO);
    assert_null(model);
    assert_int_equal(err.status, TN_IO);
    assert_non_null(strstr(err.message, "absent.onnx"));
    assert_int_equal(tn_model_open_memory("<html>", 6, NULL, &model, NULL), TN_INVALID_MODEL);

    tn_options *misspelt = OPTIONS("thraeds", "2");
    tn_session *session;
    assert_int_equal(tn_session_create(f->model, misspelt, &session, &err), TN_INVALID_ARGUMENT);
    assert_non_null(strstr(err.message, "thraeds"));
    tn_options_free(misspelt);
}

static void a_failed_run_leaves_the_session_usable(void **state)
{
    const fixture *f = *state;
    batch input;
    assert_ok(run_ones(f->session, 2));
    assert_int_equal(tn_session_run(f->session, draw_ones(&input, 1), 0, NULL), TN_INVALID_INPUT);
    assert_null(tn_session_output(f->session, 0));
    input.array.dtype = TN_INT32;
    assert_int_equal(tn_session_run(f->session, &input.array, 1, NULL), TN_INVALID_INPUT);
    assert_ok(run_ones(f->session, 3));
    assert_true(saw_ones(f->session, 3));
}

static void a_package_opens_from_memory_at_any_alignment(void **state)
{
    fixture *f = *state;
    reopen_as_package(f, NULL, NULL);
    enum { ROOM = 1 << 20 };
    char *room = malloc(ROOM), *bytes = room + 1;
    FILE *file = fopen(f->package, "rb");
    size_t size = fread(bytes, 1, ROOM - 1, file);
    fclose(file);

    tn_model *model;
    tn_session *session;
    assert_ok(tn_model_open_memory(bytes, size, NULL, &model, &err));
    assert_ok(tn_session_create(model, NULL, &session, &err));
    assert_ok(run_ones(session, 1));
    assert_true(saw_ones(session, 1));
    tn_session_free(session);
    tn_model_free(model);

    bytes[size / 2] ^= 1;
    assert_int_equal(tn_model_open_memory(bytes, size, NULL, &model, &err), TN_CORRUPT);
    free(room);
}

static void outputs_can_go_to_the_caller_s_buffer(void **state)
{
    const fixture *f = *state;
    float buffer[2 * CLASSES + 1] = {[2 * CLASSES] = 42};
    assert_ok(tn_session_set_output_buffer(f->session, 0, buffer, sizeof buffer - 4, &err));
    assert_ok(run_ones(f->session, 2));
    assert_ptr_equal(tn_session_output(f->session, 0)->data, buffer);
    assert_true(saw_ones(f->session, 2));
    assert_int_equal(run_ones(f->session, 3), TN_INVALID_ARGUMENT);
    assert_true(buffer[2 * CLASSES] == 42);

    assert_ok(tn_session_set_output_buffer(f->session, 0, NULL, 0, &err));
    assert_ok(run_ones(f->session, 3));
    assert_true(saw_ones(f->session, 3));
}

static void memory_is_reserved_ahead_and_given_back(void **state)
{
    const fixture *f = *state;
    const tn_array largest = {TN_FLOAT32, 4, (int64_t[]){MOST_BATCH, 1, 8, 8}, NULL, 0};
    assert_ok(tn_session_reserve(f->session, &largest, 1, &err));
    size_t reserved = tn_session_memory(f->session);
    assert_true(reserved > 0);
    for (int64_t count = 1; count <= MOST_BATCH; count++) {
        assert_ok(run_ones(f->session, count));
        assert_true(saw_ones(f->session, count));
        assert_int_equal(tn_session_memory(f->session), reserved);
    }
    tn_session_trim(f->session);
    assert_int_equal(tn_session_memory(f->session), 0);
    assert_ok(run_ones(f->session, 1));
    assert_true(saw_ones(f->session, 1));
}

static bool cancel_at_once(void *session, const tn_step *step)
{
    (void)step;
    tn_session_cancel(session);
    return true;
}

static void a_run_can_be_cancelled(void **state)
{
    const fixture *f = *state;
    tn_session_observe(f->session, cancel_at_once, f->session);
    assert_int_equal(run_ones(f->session, 1), TN_CANCELLED);
    tn_session_observe(f->session, NULL, NULL);
    assert_ok(run_ones(f->session, 1));
    assert_true(saw_ones(f->session, 1));
}

static void a_cancel_before_a_run_ends_that_run_alone(void **state)
{
    const fixture *f = *state;
    tn_session_cancel(f->session);
    assert_int_equal(run_ones(f->session, 1), TN_CANCELLED);
    assert_null(tn_session_output(f->session, 0));
    assert_ok(run_ones(f->session, 1));
    tn_session_cancel(f->session);
    tn_session_withdraw_cancel(f->session);
    assert_ok(run_ones(f->session, 1));
    assert_true(saw_ones(f->session, 1));
}

/* Gives the model back if every answer was right. */
static void *serve(void *model)
{
    tn_session *session;
    bool right = tn_session_create(model, NULL, &session, &err) == TN_OK;
    for (int64_t count = 1; right && count <= 8; count++)
        right = run_ones(session, count) == TN_OK && saw_ones(session, count);
    tn_session_free(session);
    return right ? model : NULL;
}

static void threads_share_a_model(void **state)
{
    const fixture *f = *state;
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, serve, f->model), 0);
    for (int i = 0; i < 4; i++) {
        void *result;
        pthread_join(threads[i], &result);
        assert_non_null(result);
    }
}

/* Plays the accelerator: it gets the core as ONNX, and claims that every digit is a 4. */
static tn_status answer_four(void *calls, tn_custom_call *call, tn_error *failure)
{
    size_t size;
    const void *onnx = tn_custom_onnx(call, &size);
    tn_model *core;
    tn_status status = tn_model_open_memory(onnx, size, NULL, &core, failure);
    if (status != TN_OK)
        return status;
    const tn_port *port = tn_model_output(core, 0);
    void *scores;
    status = tn_custom_set_output(call, 0, port->dtype, port->rank, port->shape, &scores, failure);
    for (int i = 0; status == TN_OK && i < CLASSES; i++)
        ((float *)scores)[i] = i == 4 ? logf(9) : 0;
    tn_model_free(core);
    ++*(int *)calls;
    return status;
}

static void an_application_can_run_the_core(void **state)
{
    fixture *f = *state;
    int calls = 0;
    tn_options *hardware = tn_options_create();
    tn_options_set_core_executor(hardware, answer_four, &calls);
    reopen_as_package(f, OPTIONS("target", "metis", "dim", "batch=1"), hardware);
    tn_options_free(hardware);
    assert_ok(run_ones(f->session, 1));
    assert_int_equal(calls, 1);
    const float *probabilities = tn_session_output(f->session, 0)->data;
    assert_true(fabsf(probabilities[4] - 0.5F) < 1e-6F); /* the host's Softmax: 9 / (9 + 9 * 1) */
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(ports_describe_the_model),
        TEST(failures_have_a_status_and_a_message),
        TEST(a_failed_run_leaves_the_session_usable),
        TEST(a_package_opens_from_memory_at_any_alignment),
        TEST(outputs_can_go_to_the_caller_s_buffer),
        TEST(memory_is_reserved_ahead_and_given_back),
        TEST(a_run_can_be_cancelled),
        TEST(a_cancel_before_a_run_ends_that_run_alone),
        TEST(threads_share_a_model),
        TEST(an_application_can_run_the_core),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
