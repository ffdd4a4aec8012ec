/* Stacks the inputs of several requests, and gives each its own rows of the outputs. */
#include "serve/batch.h"

#include <string.h>

#include "data/array.h"

int64_t serve_rows(const serve_request *request)
{
    int64_t rows = 0;
    for (const tn_array *x = request->inputs; x < request->inputs + request->input_count; x++) {
        if (x->kind == TN_ARRAY_NONE)
            continue;
        if (x->rank == 0 || x->shape[0] == 0 || (rows > 0 && x->shape[0] != rows))
            return 0;
        rows = x->shape[0];
    }
    return rows;
}

bool serve_can_join(const serve_job *leader, const serve_job *job)
{
    if (job->version != leader->version || serve_rows(job->request) == 0)
        return false;
    for (size_t i = 0; i < job->request->input_count; i++) {
        const tn_array *a = &leader->request->inputs[i], *b = &job->request->inputs[i];
        bool replaces_default = i >= tn_model_input_count(job->version->model);
        if (a->kind != b->kind || a->rank != b->rank || (replaces_default && a->rank > 0) ||
            (a->rank > 1 &&
             memcmp(a->shape + 1, b->shape + 1, (size_t)(a->rank - 1) * sizeof *a->shape) != 0))
            return false;
    }
    return true;
}

static tn_array with_rows(cli_arena *arena, tn_array array, int64_t rows)
{
    int64_t *shape = cli_copy(arena, array.shape, (size_t)array.rank, sizeof *shape);
    shape[0] = rows;
    array.shape = shape;
    return array;
}

static size_t bytes_of(const tn_array *array)
{
    return tn_array_count(array) * tn_dtype_size(array->dtype);
}

static tn_array stack(cli_arena *arena, const serve_job *first, size_t input, int64_t rows)
{
    tn_array all = first->request->inputs[input];
    if (all.kind == TN_ARRAY_NONE)
        return all;
    all = with_rows(arena, all, rows);
    char *to = all.data = cli_alloc(arena, bytes_of(&all), 1);
    for (const serve_job *job = first; job && bytes_of(&all) > 0; job = job->next) {
        const tn_array *own = &job->request->inputs[input];
        memcpy(to, own->data, bytes_of(own));
        to += bytes_of(own);
    }
    return all;
}

static void answer(const serve_job *job, tn_status status, const tn_array *outputs, tn_error *err)
{
    if (status == TN_OK)
        status = serve_reply_outputs(job->reply, job->name, job->version->model, job->request,
                                     outputs, err);
    if (status == TN_INVALID_INPUT || status == TN_INVALID_ARGUMENT)
        serve_reply_error(job->reply, 400, "%s", err->message);
    else if (status != TN_OK)
        serve_reply_error(job->reply, status == TN_LIMIT || status == TN_NO_MEMORY ? 503 : 500,
                          "%s", err->message);
}

static bool run_together(cli_arena *arena, tn_session *session, const serve_job *first,
                         tn_array *outputs, size_t output_count)
{
    int64_t rows = 0, done = 0;
    for (const serve_job *job = first; job; job = job->next)
        rows += serve_rows(job->request);
    size_t count = first->request->input_count;
    tn_array *inputs = CLI_NEW(arena, tn_array, count);
    for (size_t i = 0; i < count; i++)
        inputs[i] = stack(arena, first, i, rows);
    tn_error err;
    if (tn_session_run(session, inputs, count, &err) != TN_OK)
        return false;
    for (size_t i = 0; i < output_count; i++) {
        const tn_array *all = tn_session_output(session, i);
        if (all->kind != TN_ARRAY_TENSOR || all->rank == 0 || all->shape[0] != rows)
            return false;
    }
    for (const serve_job *job = first; job; done += serve_rows(job->request), job = job->next) {
        for (size_t i = 0; i < output_count; i++) {
            const tn_array *all = tn_session_output(session, i);
            outputs[i] = with_rows(arena, *all, serve_rows(job->request));
            outputs[i].data = (char *)all->data + bytes_of(all) / (size_t)rows * (size_t)done;
        }
        answer(job, TN_OK, outputs, &err);
    }
    return true;
}

/* If a batch fails, each request runs alone, so that only the one at fault is refused. */
void serve_run_batch(tn_session *session, const serve_job *first)
{
    cli_arena arena = {0};
    size_t count = tn_model_output_count(first->version->model);
    tn_array *outputs = CLI_NEW(&arena, tn_array, count);
    bool is_done = first->next && run_together(&arena, session, first, outputs, count);
    for (const serve_job *job = first; job && !is_done; job = job->next) {
        tn_error err;
        tn_status status =
            tn_session_run(session, job->request->inputs, job->request->input_count, &err);
        for (size_t i = 0; i < count && status == TN_OK; i++)
            outputs[i] = *tn_session_output(session, i);
        answer(job, status, outputs, &err);
    }
    cli_arena_free(&arena);
}
