/* Running a model. */
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "runtime/executor.h"
#include "runtime/taps.h"
#include "session/model.h"

typedef struct output {
    tn_tensor tensor;
    tn_array array;
    void *buffer; /* the caller's, or NULL */
    size_t capacity;
} output;

struct tn_session {
    const tn_model *model;
    tn_run run;
    tn_executor *executors[TN_MOST_STAGES];
    tn_arena fixed;
    tn_tensor *inputs;
    tn_tensor *stage_inputs[TN_MOST_STAGES];
    output *outputs;
    tn_arena views; /* the arrays of sequences, until the next run */
    bool has_results;
};

static tn_status read_options(tn_session *session, const tn_options *options, tn_error *err)
{
    int64_t threads = 0, seed = -1;
    tn_run *run = &session->run;
    run->limits = session->model->module->limits;
    run->limits.stop = &run->stop;
    TN_TRY(tn_options_allow(options, "threads timeout max-memory seed", err));
    TN_TRY(tn_limits_read(options, &run->limits, err));
    TN_TRY(tn_option_int(options, "threads", 0, TN_MOST_THREADS, &threads, err));
    TN_TRY(tn_option_int(options, "seed", 0, INT64_MAX, &seed, err));
    double now = tn_now_ms();
    run->random_state =
        seed >= 0 ? tn_hash(&seed, sizeof seed, 0) : tn_hash(&now, sizeof now, (uintptr_t)session);
    run->random_state <<= 32;
    TN_TRY(tn_pool_create(threads > 0 ? (int)threads : tn_default_threads(), &run->pool, err));
    tn_pool_set_stop(run->pool, &run->stop);
    return TN_OK;
}

static tn_status prepare(tn_session *session, const tn_options *options, tn_error *err)
{
    const tn_model *model = session->model;
    TN_TRY(read_options(session, options, err));
    session->inputs = TN_NEW(&session->fixed, tn_tensor, model->input_count + model->default_count);
    session->outputs = TN_NEW(&session->fixed, output, model->output_count);
    if (!session->inputs || !session->outputs)
        return tn_out_of_memory(err);
    for (int i = 0; i < model->stage_count; i++) {
        const tn_program *program = model->stages[i].program;
        session->stage_inputs[i] = TN_NEW(&session->fixed, tn_tensor, program->input_count);
        if (!session->stage_inputs[i])
            return tn_out_of_memory(err);
        for (int j = 0; j < program->step_count; j++)
            session->run.reports_taps_only |= tn_tapped_name(program->steps[j].node) != NULL;
        TN_TRY(tn_executor_create(program, &session->run, &session->executors[i], err));
    }
    return TN_OK;
}

tn_status tn_session_create(const tn_model *model, const tn_options *options, tn_session **out,
                            tn_error *err)
{
    if (out)
        *out = NULL;
    if (!model || !out)
        return tn_fail(err, TN_INVALID_ARGUMENT, "a session needs a model and a place to go");
    tn_session *session = calloc(1, sizeof *session);
    if (!session)
        return tn_out_of_memory(err);
    session->model = model;
    tn_status status = prepare(session, options, err);
    if (status == TN_OK)
        *out = session;
    else
        tn_session_free(session);
    return status;
}

void tn_session_trim(tn_session *session)
{
    if (!session)
        return;
    for (int i = 0; i < TN_MOST_STAGES && session->executors[i]; i++)
        tn_executor_trim(session->executors[i]);
    tn_run_free_arena(&session->run, &session->run.kept);
    tn_arena_free(&session->views);
    session->has_results = false;
}

void tn_session_free(tn_session *session)
{
    if (!session)
        return;
    tn_session_trim(session);
    for (int i = 0; i < TN_MOST_STAGES; i++)
        tn_executor_free(session->executors[i]);
    tn_pool_free(session->run.pool);
    tn_arena_free(&session->fixed);
    free(session);
}

static const tn_tensor *fed_by(const tn_session *session, tn_feed feed)
{
    return feed.stage == TN_MODEL_INPUT
               ? &session->inputs[feed.index]
               : tn_executor_output(session->executors[feed.stage], feed.index);
}

static tn_status run_stage(tn_session *session, int index, tn_error *err)
{
    const tn_stage *stage = &session->model->stages[index];
    for (int i = 0; i < stage->program->input_count; i++)
        session->stage_inputs[index][i] = *fed_by(session, stage->feeds[i]);
    session->run.part = stage->part;
    return tn_execute(session->executors[index], session->stage_inputs[index], err);
}

/* ---- Results, which must not depend on the caller's inputs staying alive ---- */

static tn_status own_bytes(tn_session *session, void **data, size_t size, tn_error *err)
{
    void *copy = tn_run_take(&session->run, &session->run.kept, size, err);
    if (!copy)
        return err->status;
    *data = size > 0 ? memcpy(copy, *data, size) : copy;
    return TN_OK;
}

static tn_status own_tensor(tn_session *session, tn_tensor *tensor, tn_error *err)
{
    TN_TRY(own_bytes(session, &tensor->data, tn_byte_size(tensor), err));
    for (size_t i = 0; tensor->is_sequence && i < tn_count(tensor); i++) {
        void **item = (void **)tensor->data + i;
        TN_TRY(own_bytes(session, item, sizeof(tn_tensor), err));
        TN_TRY(own_tensor(session, *item, err));
    }
    for (size_t i = 0; !tensor->is_sequence && tensor->dtype == TN_STRING && i < tn_count(tensor);
         i++) {
        tn_string *string = (tn_string *)tensor->data + i;
        void *bytes = (void *)string->bytes;
        TN_TRY(own_bytes(session, &bytes, string->length, err));
        string->bytes = bytes;
    }
    return TN_OK;
}

static bool may_borrow_from_inputs(const tn_session *session, const tn_tensor *tensor)
{
    for (size_t i = 0; i < session->model->input_count + session->model->default_count; i++)
        if (tensor->data == session->inputs[i].data)
            return true;
    return tensor->is_sequence || tensor->dtype == TN_STRING;
}

static tn_status deliver(tn_session *session, size_t index, tn_error *err)
{
    output *out = &session->outputs[index];
    tn_tensor *tensor = &out->tensor;
    *tensor = *fed_by(session, session->model->results[index]);
    if (out->buffer) {
        if (tn_byte_size(tensor) > out->capacity)
            return tn_fail(err, TN_INVALID_ARGUMENT,
                           "output '%s' is %s and needs %zu bytes, but its buffer has %zu",
                           session->model->outputs[index].name, tn_tensor_label(NULL, tensor).text,
                           tn_byte_size(tensor), out->capacity);
        tensor->data = memmove(out->buffer, tensor->data, tn_byte_size(tensor));
    } else if (may_borrow_from_inputs(session, tensor)) {
        TN_TRY(own_tensor(session, tensor, err));
    }
    return tn_tensor_to_array(tensor, &session->views, &out->array, err);
}

static tn_status check_count(const tn_session *session, const tn_array *inputs, size_t count,
                             tn_error *err)
{
    if (!session || (count > 0 && !inputs))
        return tn_fail(err, TN_INVALID_ARGUMENT, "a run needs a session and its inputs");
    const tn_model *model = session->model;
    if (count != model->input_count && count != model->input_count + model->default_count)
        return tn_fail(err, TN_INVALID_INPUT, "%zu inputs were given, but the model has %zu", count,
                       model->input_count);
    return TN_OK;
}

static tn_status run_stages(tn_session *session, const tn_array *inputs, size_t count,
                            tn_error *err)
{
    const tn_model *model = session->model;
    session->has_results = false;
    tn_arena_reset(&session->views);
    tn_run_begin(&session->run);
    TN_TRY(tn_stop_check(&session->run.stop, err));
    TN_TRY(tn_take_inputs(model, inputs, count, &session->views, session->inputs, err));
    for (int i = 0; i < model->stage_count; i++)
        TN_TRY(run_stage(session, i, err));
    return TN_OK;
}

tn_status tn_session_run(tn_session *session, const tn_array *inputs, size_t input_count,
                         tn_error *err)
{
    tn_error unread;
    err = err ? err : &unread;
    if (session)
        session->has_results = false;
    TN_TRY(check_count(session, inputs, input_count, err));
    tn_status status = run_stages(session, inputs, input_count, err);
    for (size_t i = 0; i < session->model->output_count && status == TN_OK; i++)
        status = deliver(session, i, err);
    TN_TRY(tn_run_end(&session->run, status, err));
    session->has_results = true;
    return TN_OK;
}

static tn_status make_zeros(tn_session *session, const tn_array *like, tn_arena *arena,
                            tn_array *out, tn_error *err)
{
    static const max_align_t unread;
    tn_tensor tensor;
    *out = *like;
    if (like->kind != TN_ARRAY_TENSOR) {
        static const int64_t empty = 0;
        *out = (tn_array){like->dtype, 1, &empty, NULL, like->kind};
        return TN_OK;
    }
    out->data = (void *)&unread;
    TN_TRY(tn_tensor_from_array(out, arena, &tensor, err));
    TN_TRY(tn_limit_check(tn_byte_size(&tensor), session->run.limits.max_memory,
                          "bytes for an input", "max-memory", err));
    out->data = tn_arena_zeroed(arena, 1, tn_byte_size(&tensor));
    return out->data ? TN_OK : tn_out_of_memory(err);
}

tn_status tn_session_reserve(tn_session *session, const tn_array *inputs, size_t input_count,
                             tn_error *err)
{
    tn_error unread;
    err = err ? err : &unread;
    TN_TRY(check_count(session, inputs, input_count, err));
    tn_arena arena = {0};
    tn_array *zeros = TN_NEW(&arena, tn_array, input_count);
    tn_status status = zeros ? TN_OK : tn_out_of_memory(err);
    for (size_t i = 0; i < input_count && status == TN_OK; i++)
        status = make_zeros(session, &inputs[i], &arena, &zeros[i], err);
    tn_step_fn on_step = session->run.on_step;
    session->run.on_step = NULL;
    if (status == TN_OK)
        status = tn_run_end(&session->run, run_stages(session, zeros, input_count, err), err);
    for (int i = 0; i < session->model->stage_count && status == TN_OK; i++)
        status = tn_executor_add_headroom(session->executors[i], err);
    session->run.on_step = on_step;
    tn_arena_free(&arena);
    return status;
}

const tn_array *tn_session_output(const tn_session *session, size_t index)
{
    bool exists = session && session->has_results && index < session->model->output_count;
    return exists ? &session->outputs[index].array : NULL;
}

tn_status tn_session_set_output_buffer(tn_session *session, size_t index, void *buffer,
                                       size_t capacity, tn_error *err)
{
    const tn_port *port = session ? tn_model_output(session->model, index) : NULL;
    if (!port)
        return tn_fail(err, TN_INVALID_ARGUMENT, "there is no output %zu", index);
    if (buffer && (port->is_sequence || port->dtype == TN_STRING))
        return tn_fail(err, TN_INVALID_ARGUMENT,
                       "output '%s' is no numeric tensor, so it cannot use your buffer",
                       port->name);
    session->outputs[index].buffer = buffer;
    session->outputs[index].capacity = capacity;
    return TN_OK;
}

void tn_session_on_output_memory(tn_session *session, tn_output_memory_fn take, void *context)
{
    if (!session)
        return;
    session->run.take_output = take;
    session->run.output_context = context;
}

size_t tn_session_memory(const tn_session *session)
{
    return session ? session->run.memory : 0;
}

void tn_session_cancel(tn_session *session)
{
    if (session)
        atomic_store(&session->run.stop.cancelled, true);
}

void tn_session_withdraw_cancel(tn_session *session)
{
    if (session)
        atomic_store(&session->run.stop.cancelled, false);
}

void tn_session_on_poll(tn_session *session, tn_poll_fn poll, void *context)
{
    if (!session)
        return;
    session->run.stop.poll = poll;
    session->run.stop.poll_context = context;
}

void tn_session_observe(tn_session *session, tn_step_fn on_step, void *context)
{
    if (!session)
        return;
    session->run.on_step = on_step;
    session->run.step_context = context;
}
