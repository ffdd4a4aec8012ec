/* A session's memory, and the process's, stay flat over many runs with changing shapes.
 *
 *     flat_memory [RUNS] */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/error.h"
#include "fuzz/harness.h"

#define WARM_UP 200
#define LARGEST_BATCH 5
/* Below three bytes for each of 100,000 runs. */
#define ALLOWED_GROWTH (256 << 10)

#if defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define IS_SANITIZED
#endif
#endif

/* A sanitizer runs slowly, holds on to freed memory, and finds leaks itself. */
#if defined(IS_SANITIZED) || defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
static const bool is_sanitized = true;
#else
static const bool is_sanitized = false;
#endif

static long resident_bytes(void)
{
    char line[256], *rest;
    FILE *file = fopen("/proc/self/statm", "r");
    if (!file || !fgets(line, sizeof line, file))
        fuzz_fail("the process's size can be read", "");
    fclose(file);
    (void)strtol(line, &rest, 10);
    return strtol(rest, NULL, 10) * sysconf(_SC_PAGESIZE);
}

static void run(const tn_model *model, tn_session *session, long count)
{
    static float numbers[4096] = {1, -2, 3};
    const tn_port *port = tn_model_input(model, 0);
    for (long i = 0; i < count; i++) {
        int64_t shape[8];
        for (int axis = 0; axis < port->rank; axis++)
            shape[axis] = port->shape[axis] < 0 ? i * 7 % LARGEST_BATCH + 1 : port->shape[axis];
        tn_array inputs[] = {{TN_FLOAT32, port->rank, shape, numbers, TN_ARRAY_TENSOR},
                             {TN_BOOL, 0, NULL, &(bool){i % 2}, TN_ARRAY_TENSOR}};
        tn_error err;
        if (tn_session_run(session, inputs, tn_model_input_count(model), &err) != TN_OK)
            fuzz_fail("the run succeeds", err.message);
    }
}

static void measure(const char *path, long runs)
{
    tn_options *options = tn_options_create();
    fuzz_set(options, "threads", "1");
    tn_model *model;
    tn_session *session;
    tn_error err;
    if (tn_model_open(path, NULL, &model, &err) != TN_OK ||
        tn_session_create(model, options, &session, &err) != TN_OK)
        fuzz_fail("the model opens", err.message);
    run(model, session, WARM_UP);
    size_t held = tn_session_memory(session);
    long resident = resident_bytes();
    run(model, session, runs);
    long growth = resident_bytes() - resident;
    printf("%s: %ld runs; the session went from %zu to %zu bytes, the process grew by %ld\n", path,
           runs, held, tn_session_memory(session), growth);
    if (tn_session_memory(session) > held || (growth > ALLOWED_GROWTH && !is_sanitized))
        fuzz_fail("memory stays flat", path);
    tn_session_free(session);
    tn_model_free(model);
    tn_options_free(options);
}

int main(int argc, char **argv)
{
    long runs = argc > 1 ? strtol(argv[1], NULL, 10) : is_sanitized ? 200 : 100000;
    measure(TESTS_FOLDER "/fuzz/inputs/onnx/control_flow.onnx", runs);
    measure(TESTS_FOLDER "/golden/1/plain.tenon", argc > 1 ? runs : runs / 10);
    return 0;
}
