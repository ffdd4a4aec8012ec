/* Running graphs on the options' samples. */
#include "session/sample_run.h"

#include <string.h>

tn_status tn_sample_run_open(tn_sample_run *trial, tn_graph *whole, tn_graph *const *parts,
                             size_t count, tn_error *err)
{
    tn_stop *stop = whole->module->limits.stop;
    tn_stop_extend(stop);
    TN_TRY(tn_model_of_parts(whole, parts, count, &trial->model, err));
    trial->inputs = TN_NEW(&whole->module->arena, tn_array, whole->input_count);
    tn_options *options = tn_options_select(whole->module->options, "threads");
    tn_status status = trial->inputs && options
                           ? tn_session_create(trial->model, options, &trial->session, err)
                           : tn_out_of_memory(err);
    tn_options_free(options);
    tn_session_on_poll(trial->session, stop->poll, stop->poll_context);
    return status;
}

void tn_sample_run_close(tn_sample_run *trial)
{
    if (trial->session)
        tn_stop_extend(trial->model->module->limits.stop);
    tn_session_free(trial->session);
    trial->session = NULL;
}

tn_status tn_sample_run_fetch(tn_sample_run *trial, size_t index, int64_t *label, tn_error *err)
{
    /* Each run has a timeout of its own, so samples take nothing from the time for loading. */
    tn_stop_extend(trial->model->module->limits.stop);
    TN_TRY(tn_stop_check(trial->model->module->limits.stop, err));
    const tn_samples *samples = &trial->model->module->options->samples;
    int64_t given = -1;
    tn_error theirs;
    theirs.message[0] = '\0';
    tn_status status =
        samples->get(samples->context, trial->model, index, trial->inputs, &given, &theirs);
    theirs.message[sizeof theirs.message - 1] = '\0';
    if (label)
        *label = given;
    if (status == TN_OK)
        return TN_OK;
    if (!theirs.message[0])
        return tn_fail(err, status, "sample %zu cannot be read", index + 1);
    tn_error_set(err, status, "%s", "");
    tn_error_append(err, theirs.message);
    return status;
}

static tn_status copy_inputs(tn_sample_run *trial, const tn_sample_run *source, tn_error *err)
{
    const tn_model *own = trial->model, *other = source->model;
    for (size_t i = 0; i < own->input_count; i++) {
        size_t at = 0;
        while (at < other->input_count && strcmp(other->inputs[at].name, own->inputs[i].name) != 0)
            at++;
        if (at == other->input_count && own->input_count != other->input_count)
            return tn_fail(err, TN_INVALID_ARGUMENT,
                           "the second model has the input '%s', which the first lacks",
                           own->inputs[i].name);
        trial->inputs[i] = source->inputs[at < other->input_count ? at : i];
    }
    return TN_OK;
}

tn_status tn_sample_run_execute(tn_sample_run *trial, const tn_sample_run *source, size_t index,
                                tn_error *err)
{
    if (source != trial)
        TN_TRY(copy_inputs(trial, source, err));
    tn_status status =
        tn_session_run(trial->session, trial->inputs, trial->model->input_count, err);
    return status == TN_OK ? TN_OK : tn_wrap(err, status, "sample %zu", index + 1);
}
