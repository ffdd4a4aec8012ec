/* One call of a tool. */
#include "tools/job.h"

#include <stdlib.h>
#include <string.h>

int tn_find_view(const tn_tool *tool, const char *format)
{
    for (int i = 0; i < TN_MOST_VIEWS && tool->views[i].format; i++)
        if (!strcmp(tool->views[i].format, format))
            return i;
    return -1;
}

bool tn_job_wants(const tn_job *job, const char *format)
{
    int view = tn_find_view(job->tool, format);
    return view >= 0 && job->wanted[view];
}

static void free_module(void *module)
{
    tn_module_free(module);
}

tn_status tn_job_keep(tn_job *job, tn_module *module, tn_error *err)
{
    return tn_arena_defer(&job->arena, free_module, module) ? TN_OK : tn_out_of_memory(err);
}

tn_status tn_job_load(tn_job *job, size_t index, tn_loaded *out, tn_error *err)
{
    TN_TRY(tn_load(job->sources ? &job->sources[index] : NULL, job->options, out, err));
    return tn_job_keep(job, out->module, err);
}

static tn_status want(tn_job *job, const char *option, const char *format, int *view, tn_error *err)
{
    if ((*view = tn_find_view(job->tool, format)) >= 0) {
        job->view_count += !job->wanted[*view];
        job->wanted[*view] = true;
        return TN_OK;
    }
    tn_text formats = {0};
    for (int i = 0; i < TN_MOST_VIEWS && job->tool->views[i].format; i++)
        tn_text_format(&formats, " %s", job->tool->views[i].format);
    tn_error_set(err, TN_INVALID_ARGUMENT, "%s is '%s', but must be one of:%s", option, format,
                 tn_text_string(&formats));
    tn_text_free(&formats);
    return TN_INVALID_ARGUMENT;
}

static tn_status read_options(tn_job *job, int *main, tn_error *err)
{
    const char *known = tn_arena_format(&job->arena, "%s format view color", job->tool->options);
    if (!known)
        return tn_out_of_memory(err);
    TN_TRY(tn_options_allow(job->options, known, err));
    size_t cursor = 0;
    for (const char *format; (format = tn_option_next(job->options, "view", &cursor));)
        TN_TRY(want(job, "view", format, main, err));
    TN_TRY(want(job, "format", tn_option_text(job->options, "format", "text"), main, err));
    return tn_option_bool(job->options, "color", &job->color, err);
}

static tn_status work(tn_job *job, tn_report *report, tn_error *err)
{
    TN_TRY(read_options(job, &report->main, err));
    TN_TRY(job->tool->run(job, err));
    report->tool = job->tool;
    report->passed = !job->failed;
    for (int i = 0; i < TN_MOST_VIEWS; i++) {
        report->has[i] = job->wanted[i];
        if (i == report->main && job->product.length > 0) {
            report->texts[i] = job->product;
            job->product = (tn_text){0};
        } else if (job->wanted[i]) {
            job->tool->views[i].write(job, &report->texts[i]);
        }
        if (report->texts[i].failed)
            return tn_out_of_memory(err);
    }
    return TN_OK;
}

tn_status tn_run_tool(const tn_tool *tool, tn_job job, tn_report **out, tn_error *err)
{
    tn_error unread;
    tn_report *report = calloc(1, sizeof *report);
    tn_job *state = calloc(1, tool->state_size);
    tn_status status = report && state ? TN_OK : tn_out_of_memory(err);
    if (status == TN_OK) {
        *state = job;
        state->tool = tool;
        status = work(state, report, err ? err : &unread);
        tn_text_free(&state->product);
        tn_arena_free(&state->arena);
    }
    free(state);
    if (out)
        *out = status == TN_OK ? report : NULL;
    if (!out || status != TN_OK)
        tn_report_free(report);
    return status;
}
