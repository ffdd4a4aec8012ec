/* Fails each allocation of a call in turn. The call must report TN_NO_MEMORY or give its usual
 * result, and never crash or leak. The linker routes the arena's functions here too, since an arena
 * seldom calls malloc.
 *
 *     failing_allocations [MOST [JOB]]
 *
 * tries at most MOST evenly spread allocations of each job; 0 tries every one. */
#include <errno.h>
#include <execinfo.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/file.h"
#include "base/map.h"
#include "fuzz/harness.h"

#define QUICK_COUNT 60
#define GOLDEN TESTS_FOLDER "/golden/1/"
#define INPUTS TESTS_FOLDER "/fuzz/inputs/"

static atomic_long calls, doomed;
static void *callers[8]; /* of the allocation that failed, for addr2line */
static int caller_count;

static bool fails(void)
{
    if (++calls != doomed)
        return false;
    caller_count = backtrace(callers, TN_COUNT(callers));
    errno = ENOMEM;
    return true;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses): the linker's names */
#define WRAP(type, name, failure, parameters, arguments)                                           \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters                                                                  \
    {                                                                                              \
        return fails() ? (failure) : __real_##name arguments;                                      \
    }

/* clang-format off */
WRAP(void *, malloc, NULL, (size_t size), (size))
WRAP(void *, calloc, NULL, (size_t count, size_t size), (count, size))
WRAP(void *, realloc, NULL, (void *old, size_t size), (old, size))
WRAP(void *, aligned_alloc, NULL, (size_t alignment, size_t size), (alignment, size))
WRAP(char *, strdup, NULL, (const char *text), (text))
WRAP(void *, mmap, MAP_FAILED, (void *at, size_t size, int access, int flags, int file, off_t from),
     (at, size, access, flags, file, from))
WRAP(void *, tn_arena_zeroed, NULL, (tn_arena *a, size_t count, size_t size), (a, count, size))
WRAP(void *, tn_arena_buffer, NULL, (tn_arena *a, size_t size), (a, size))
WRAP(void *, tn_arena_copy, NULL, (tn_arena *a, const void *from, size_t size), (a, from, size))
WRAP(char *, tn_arena_string, NULL, (tn_arena *a, const char *from, size_t size), (a, from, size))
WRAP(void *, tn_arena_grow, NULL, (tn_arena *a, void *items, size_t count, size_t size),
     (a, items, count, size))
WRAP(bool, tn_arena_defer, (release(object), false),
     (tn_arena *a, void (*release)(void *), void *object), (a, release, object))
/* clang-format on */

char *__wrap_tn_arena_format(tn_arena *arena, const char *format, ...)
{
    char text[8192];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    return tn_arena_string(arena, text, strlen(text));
}
/* NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses) */

/* ---- The jobs. Each sums its result up in a number. ---- */

typedef struct job {
    const char *name;
    tn_status (*work)(const tn_source *source, const tn_options *options, double *result,
                      tn_error *err);
    const char *path;
    const char *settings[3][2];
} job;

static tn_status run_model(const tn_model *model, tn_session *session, double *result,
                           tn_error *err)
{
    static float numbers[4096];
    static bool truth = true;
    for (size_t i = 0; i < TN_COUNT(numbers); i++)
        numbers[i] = (float)(i % 7) / 7;
    tn_array inputs[4];
    int64_t shapes[4][8];
    for (size_t i = 0; i < tn_model_input_count(model); i++) {
        const tn_port *port = tn_model_input(model, i);
        for (int axis = 0; axis < port->rank; axis++)
            shapes[i][axis] = port->shape[axis] < 0 ? 2 : port->shape[axis];
        void *data = port->dtype == TN_BOOL ? (void *)&truth : numbers;
        inputs[i] = (tn_array){port->dtype, port->rank, shapes[i], data, TN_ARRAY_TENSOR};
    }
    TN_TRY(tn_session_run(session, inputs, tn_model_input_count(model), err));
    const tn_array *output = tn_session_output(session, 0);
    for (size_t i = 0; i < tn_array_count(output); i++)
        *result += (double)(i + 1) * ((const float *)output->data)[i];
    return TN_OK;
}

static tn_status run(const tn_source *source, const tn_options *options, double *result,
                     tn_error *err)
{
    tn_model *model;
    tn_session *session;
    TN_TRY(tn_model_open(source->path, options, &model, err));
    tn_status status = tn_session_create(model, NULL, &session, err);
    if (status == TN_OK && (status = run_model(model, session, result, err)) == TN_NO_MEMORY)
        status = run_model(model, session, result, err); /* a failed run leaves it usable */
    tn_session_free(session);
    tn_model_free(model);
    return status;
}

static tn_status sum_up(tn_status status, tn_report *report, double *result)
{
    size_t size = 0;
    const char *content = status == TN_OK ? tn_report_content(report, &size) : "";
    *result = (double)(uint32_t)tn_hash(content, size, 0);
    tn_report_free(report);
    return status;
}

static tn_status inspect(const tn_source *source, const tn_options *options, double *result,
                         tn_error *err)
{
    tn_report *report;
    tn_status status = tn_inspect(source, options, &report, err);
    return sum_up(status, report, result);
}

static tn_status check(const tn_source *source, const tn_options *options, double *result,
                       tn_error *err)
{
    tn_report *report;
    tn_status status = tn_check(source, 1, options, &report, err);
    return sum_up(status, report, result);
}

static tn_status convert(const tn_source *source, const tn_options *options, double *result,
                         tn_error *err)
{
    tn_report *report;
    tn_status status = tn_convert(source, NULL, options, &report, err);
    return sum_up(status, report, result);
}

static tn_status package(const tn_source *source, const tn_options *options, double *result,
                         tn_error *err)
{
    fuzz_path path = fuzz_scratch_path();
    tn_report *report;
    TN_TRY(tn_package(source, path.text, options, NULL, err));
    tn_status status = tn_verify(&(tn_source){.path = path.text}, NULL, &report, err);
    remove(path.text);
    return sum_up(status, report, result);
}

static const job jobs[] = {
    {"run", run, GOLDEN "source.onnx", {{0}}},
    {"run-control-flow", run, INPUTS "onnx/control_flow.onnx", {{0}}},
    {"run-graph-ir", run, INPUTS "graph_ir/layer.json", {{0}}},
    {"run-compressed", run, GOLDEN "compressed.tenon", {{0}}},
    {"run-signed", run, GOLDEN "signed.tenon", {{"key", GOLDEN "key.pub.pem"}}},
    {"run-partitioned", run, GOLDEN "partitioned.tenon", {{0}}},
    {"run-quantized", run, GOLDEN "quantized.tenon", {{0}}},
    {"inspect", inspect, GOLDEN "plain.tenon", {{0}}},
    {"check", check, GOLDEN "source.onnx", {{"target", "metis"}, {"dim", "batch=1"}}},
    {"convert", convert, GOLDEN "source.onnx", {{"target", "webgpu"}}},
    {"convert-control-flow", convert, INPUTS "onnx/control_flow.onnx", {{"opset", "21"}}},
    {"package", package, GOLDEN "source.onnx", {{"compress", "true"}}},
    {"package-parts", package, GOLDEN "source.onnx", {{"target", "metis"}, {"dim", "batch=1"}}},
};

/* ---- The trial ---- */

static tn_status attempt(const job *j, const tn_options *options, long failing, double *result,
                         tn_error *err)
{
    *result = 0;
    calls = 0;
    doomed = failing;
    tn_status status = j->work(&(tn_source){.path = j->path}, options, result, err);
    doomed = 0;
    return status;
}

/* Gives the number of failures that were mishandled. */
static long try_job(const job *j, long most)
{
    tn_options *options = tn_options_create();
    for (size_t i = 0; i < TN_COUNT(j->settings) && j->settings[i][0]; i++)
        fuzz_set(options, j->settings[i][0], j->settings[i][1]);
    double usual, result;
    tn_error err;
    if (attempt(j, options, 0, &usual, &err) != TN_OK)
        fuzz_fail(j->name, err.message);

    long total = calls, step = most > 0 ? total / most + 1 : 1, refused = 0, faults = 0;
    for (long failing = 1; failing <= total; failing += step) {
        tn_status status = attempt(j, options, failing, &result, &err);
        refused += status == TN_NO_MEMORY;
        if (status == TN_OK ? result == usual : status == TN_NO_MEMORY)
            continue;
        fprintf(stderr, "%s: failing allocation %ld gave %.300s\n", j->name, failing,
                status == TN_OK ? "another result" : err.message);
        backtrace_symbols_fd(callers, caller_count, fileno(stderr));
        faults++;
    }
    printf("%s: %ld allocations, every %ld failed, %ld mishandled\n", j->name, total, step, faults);
    if (refused == 0)
        fuzz_fail("the failures reach the library", j->name);
    tn_options_free(options);
    return faults;
}

int main(int argc, char **argv)
{
    long most = argc > 1 ? strtol(argv[1], NULL, 10) : QUICK_COUNT, faults = 0;
    for (size_t i = 0; i < TN_COUNT(jobs); i++)
        if (argc < 3 || !strcmp(argv[2], jobs[i].name))
            faults += try_job(&jobs[i], most);
    return faults > 0;
}
