/* What the fuzzing harnesses share. */
#include "harness.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/map.h"
#include "graph/elements.h"

#define MOST_INPUT_ELEMENTS 200000

_Noreturn void fuzz_fail(const char *promise, const char *detail)
{
    fprintf(stderr, "broken promise: %s: %s\n", promise, detail);
    abort();
}

bool fuzz_succeeded(tn_status status, const tn_error *err)
{
    if (status == TN_OK)
        return true;
    if (!err->message[0])
        fuzz_fail("every failure has a message", "");
    for (const char *at = err->message; *at; at++)
        if ((unsigned char)*at < ' ' && *at != '\n')
            fuzz_fail("messages have no control characters", err->message);
    return false;
}

void fuzz_set(tn_options *options, const char *name, const char *value)
{
    if (!options || tn_options_set(options, name, value, NULL) != TN_OK)
        fuzz_fail("options can be set", name);
}

tn_options *fuzz_options(void)
{
    tn_options *options = tn_options_create();
    fuzz_set(options, "max-memory", "16M");
    fuzz_set(options, "max-decompressed", "16M");
    fuzz_set(options, "max-fold-growth", "1M");
    fuzz_set(options, "max-nodes", "20000");
    fuzz_set(options, "max-unroll", "64");
    fuzz_set(options, "timeout", "0.2");
    return options;
}

fuzz_path fuzz_scratch_path(void)
{
    fuzz_path path;
    const char *folder = getenv("TMPDIR");
    snprintf(path.text, sizeof path.text, "%s/tenon-fuzz-%ld", folder ? folder : "/tmp",
             (long)getpid());
    return path;
}

/* ---- Running ---- */

typedef struct maker {
    tn_arena arena;
    uint64_t random;
    int64_t free_size; /* for every dimension that may vary */
} maker;

static uint64_t next_random(maker *m)
{
    return m->random = tn_hash(NULL, 0, m->random);
}

/* Mostly small numbers, which are valid axes and indices, and now and then an extreme one. */
static void fill(maker *m, const tn_tensor *tensor, size_t index)
{
    static const int64_t ordinary[] = {0, 0, 1, 1, 2, -1};
    static const int64_t integers[] = {INT64_MIN, INT64_MAX, INT32_MIN, INT32_MAX, -3, 100};
    static const double reals[] = {NAN, INFINITY, -INFINITY, 3e38, -3e38, 1e-40};
    uint64_t random = next_random(m), choice = (random >> 8) % 6;
    bool is_extreme = m->free_size > 1 && random % 8 == 0;
    if (tensor->dtype == TN_STRING)
        ((tn_string *)tensor->data)[index] = (tn_string){"1 b\xc3\xa9 c", choice};
    else if (tn_dtype_is_float(tensor->dtype))
        tn_set_double(tensor, index, is_extreme ? reals[choice] : (double)choice / 2 - 0.5);
    else if (!tn_dtype_in(tensor->dtype, TN_TYPES_COMPLEX))
        tn_set_int(tensor, index, is_extreme ? integers[choice] : ordinary[choice]);
}

static bool make_tensor(maker *m, const tn_port *port, tn_array *out)
{
    int rank = port->rank < 0 ? 2 : port->rank;
    int64_t *shape = TN_NEW(&m->arena, int64_t, rank);
    double count = 1;
    for (int i = 0; shape && i < rank; i++) {
        shape[i] = port->rank < 0 || port->shape[i] < 0 ? m->free_size : port->shape[i];
        count *= (double)shape[i];
    }
    if (!shape || count > MOST_INPUT_ELEMENTS)
        return false;
    void *data = tn_arena_zeroed(&m->arena, (size_t)count, tn_dtype_size(port->dtype));
    *out = (tn_array){port->dtype, rank, shape, data, TN_ARRAY_TENSOR};
    for (size_t i = 0; data && i < (size_t)count; i++)
        fill(m, &(tn_tensor){.dtype = port->dtype, .data = data}, i);
    return data != NULL;
}

static bool make_input(maker *m, const tn_port *port, tn_array *out)
{
    if (port->is_optional && next_random(m) % 2) {
        *out = (tn_array){.dtype = port->dtype, .kind = TN_ARRAY_NONE};
        return true;
    }
    if (!port->is_sequence)
        return make_tensor(m, port, out);
    tn_array *items = TN_NEW(&m->arena, tn_array, m->free_size);
    *out = (tn_array){port->dtype, 1, &m->free_size, items, TN_ARRAY_SEQUENCE};
    for (int64_t i = 0; items && i < m->free_size; i++)
        if (!make_tensor(m, port, &items[i]))
            return false;
    return items != NULL;
}

/* Encoding reads every element, so the sanitizers see an output that is too short or freed. */
static void read_outputs(const tn_model *model, const tn_session *session)
{
    for (size_t i = 0; i < tn_model_output_count(model); i++) {
        const tn_port *port = tn_model_output(model, i);
        tn_error err = {0};
        if (tn_arrays_encode("pb", &port, tn_session_output(session, i), 1, NULL, &err) != TN_OK)
            fuzz_fail("a run gives valid outputs", err.message);
    }
}

static void run_once(const tn_model *model, tn_session *session, maker m)
{
    size_t count = tn_model_input_count(model);
    tn_array *inputs = TN_NEW(&m.arena, tn_array, count);
    bool is_made = inputs != NULL;
    for (size_t i = 0; i < count && is_made; i++)
        is_made = make_input(&m, tn_model_input(model, i), &inputs[i]);
    tn_error err = {0};
    if (is_made && fuzz_succeeded(tn_session_run(session, inputs, count, &err), &err))
        read_outputs(model, session);
    tn_arena_free(&m.arena);
}

/* False if the model is malformed. */
static bool run(const void *bytes, size_t size, bool optimize)
{
    tn_options *options = fuzz_options(), *run_options = tn_options_create();
    fuzz_set(options, "optimize", optimize ? "true" : "false");
    fuzz_set(run_options, "threads", "1");
    fuzz_set(run_options, "max-memory", "16M");
    fuzz_set(run_options, "timeout", "0.2");
    tn_model *model;
    tn_session *session = NULL;
    tn_error err = {0};
    if (fuzz_succeeded(tn_model_open_memory(bytes, size, options, &model, &err), &err) &&
        fuzz_succeeded(tn_session_create(model, run_options, &session, &err), &err)) {
        uint64_t seed = tn_hash(bytes, size, 0);
        run_once(model, session, (maker){.random = seed, .free_size = 1});
        run_once(model, session, (maker){.random = seed, .free_size = (int64_t)(seed % 5)});
    }
    tn_session_free(session);
    tn_model_free(model);
    tn_options_free(run_options);
    tn_options_free(options);
    return err.status != TN_INVALID_MODEL;
}

/* ---- Tools ---- */

/* What tenon writes may be beyond a limit, but is never malformed. */
static void read_back(const tn_source *written)
{
    tn_options *options = fuzz_options();
    tn_report *report;
    tn_error err = {0};
    if (tn_inspect(written, options, &report, &err) == TN_INVALID_MODEL)
        fuzz_fail("tenon reads what it writes", err.message);
    tn_report_free(report);
    tn_options_free(options);
}

static void package(const tn_source *source, const tn_options *options)
{
    fuzz_path path = fuzz_scratch_path();
    tn_error err = {0};
    if (fuzz_succeeded(tn_package(source, path.text, options, NULL, &err), &err))
        read_back(&(tn_source){.path = path.text});
    unlink(path.text);
}

static void convert(const tn_source *source, const tn_options *options)
{
    tn_report *report;
    tn_error err = {0};
    if (!fuzz_succeeded(tn_convert(source, NULL, options, &report, &err), &err))
        return;
    tn_source written = {0};
    written.bytes = tn_report_content(report, &written.size);
    read_back(&written);
    tn_report_free(report);
}

static void use_tool(const void *bytes, size_t size, size_t choice)
{
    static const char *const targets[] = {"cpu", "metis", "coelanox", "webgpu"};
    tn_source source = {.bytes = bytes, .size = size};
    tn_options *options = fuzz_options();
    tn_report *report = NULL;
    tn_error err = {0};
    size_t tool = choice % 4;
    if (tool != 0)
        fuzz_set(options, "target", targets[choice / 4 % TN_COUNT(targets)]);
    if (tool == 0)
        fuzz_succeeded(tn_inspect(&source, options, &report, &err), &err);
    else if (tool == 1)
        fuzz_succeeded(tn_check(&source, 1, options, &report, &err), &err);
    else
        (tool == 2 ? convert : package)(&source, options);
    tn_report_free(report);
    tn_options_free(options);
}

void fuzz_model(const void *bytes, size_t size)
{
#ifdef WITH_LIBFUZZER
    uint64_t choice = tn_hash(bytes, size, 1);
    if (run(bytes, size, choice % 5 > 0) && choice / 5 % 4 == 0)
        use_tool(bytes, size, choice / 20);
#else
    run(bytes, size, false);
    for (size_t choice = 0, count = run(bytes, size, true) ? 16 : 4; choice < count; choice++)
        use_tool(bytes, size, choice);
#endif
}
