/* Threads share one model, each with sessions of its own, and must all get the same answers. Built
 * with ThreadSanitizer, it also shows that they share nothing that changes. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "base/map.h"
#include "fuzz/harness.h"

#define THREADS 4
#define RUNS 40
#define LARGEST_BATCH 3
#define GOLDEN TESTS_FOLDER "/golden/1/"

typedef struct shared {
    const char *path;
    const tn_model *model;
    const tn_options *options;
    float *numbers;
    _Atomic uint64_t answers[LARGEST_BATCH + 1]; /* a hash for each batch size; 0 until known */
    atomic_bool is_over;
    tn_session *cancelled;
} shared;

static void expect(tn_status status, const tn_error *err)
{
    if (status != TN_OK)
        fuzz_fail("the call succeeds", err->message);
}

static tn_status run(shared *s, tn_session *session, int round, tn_error *err)
{
    const tn_port *port = tn_model_input(s->model, 0);
    int64_t shape[8];
    memcpy(shape, port->shape, (size_t)port->rank * sizeof *shape);
    shape[0] = shape[0] < 0 ? round % LARGEST_BATCH + 1 : shape[0];
    tn_array inputs[] = {{TN_FLOAT32, port->rank, shape, s->numbers, TN_ARRAY_TENSOR},
                         {TN_BOOL, 0, NULL, &(bool){true}, TN_ARRAY_TENSOR}};
    TN_TRY(tn_session_run(session, inputs, tn_model_input_count(s->model), err));

    const tn_array *output = tn_session_output(session, 0);
    uint64_t answer = tn_hash(output->data, tn_array_count(output) * sizeof(float), 0);
    uint64_t earlier = atomic_exchange(&s->answers[shape[0]], answer);
    if (earlier != 0 && earlier != answer)
        fuzz_fail("every session gives the same answer", s->path);
    return TN_OK;
}

static void *serve(void *context)
{
    shared *s = context;
    tn_error err;
    tn_session *session;
    tn_model *another; /* loading shares no state with running, or with other loading */
    expect(tn_model_open(s->path, NULL, &another, &err), &err);
    tn_model_free(another);
    expect(tn_session_create(s->model, s->options, &session, &err), &err);
    for (int round = 0; round < RUNS; round++) {
        expect(run(s, session, round, &err), &err);
        if (round % 16 == 7)
            tn_session_trim(session);
    }
    tn_session_free(session);
    return NULL;
}

static void *keep_cancelling(void *context)
{
    shared *s = context;
    while (!s->is_over) {
        tn_session_cancel(s->cancelled);
        nanosleep(&(struct timespec){.tv_nsec = 50000}, NULL);
    }
    return NULL;
}

static void start(pthread_t *thread, void *(*work)(void *), shared *s)
{
    if (pthread_create(thread, NULL, work, s) != 0)
        fuzz_fail("a thread starts", "");
}

static void share(const char *path, const tn_options *options)
{
    tn_error err;
    tn_model *model;
    expect(tn_model_open(path, NULL, &model, &err), &err);
    static float numbers[1 << 20];
    shared s = {.path = path, .model = model, .options = options, .numbers = numbers};
    for (size_t i = 0; i < TN_COUNT(numbers); i++)
        s.numbers[i] = (float)(i % 11) / 11;
    expect(tn_session_create(model, NULL, &s.cancelled, &err), &err);

    pthread_t threads[THREADS], canceller;
    start(&canceller, keep_cancelling, &s);
    for (int i = 0; i < THREADS; i++)
        start(&threads[i], serve, &s);
    for (int round = 0; round < RUNS; round++) {
        tn_status status = run(&s, s.cancelled, round, &err);
        expect(status == TN_CANCELLED ? TN_OK : status, &err);
    }
    s.is_over = true;
    pthread_join(canceller, NULL);
    tn_session_withdraw_cancel(s.cancelled);
    expect(run(&s, s.cancelled, 0, &err), &err);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    tn_session_free(s.cancelled);
    tn_model_free(model);
}

/* Other models may be named, if they take one float tensor of up to a million elements. */
int main(int argc, char **argv)
{
    static const char *const paths[] = {GOLDEN "source.onnx", GOLDEN "compressed.tenon",
                                        GOLDEN "partitioned.tenon", GOLDEN "quantized.tenon",
                                        TESTS_FOLDER "/fuzz/inputs/onnx/control_flow.onnx"};
    tn_options *options = tn_options_create();
    fuzz_set(options, "threads", "2");
    for (size_t i = 0; argc == 1 && i < TN_COUNT(paths); i++)
        share(paths[i], options);
    for (int i = 1; i < argc; i++)
        share(argv[i], options);
    tn_options_free(options);
    return 0;
}
