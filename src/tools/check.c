/* Checking models against a target. */
#include "base/reads.h"
#include "fit/lower_mlx.h"
#include "report/prose.h"
#include "report/survey.h"
#include "tools/job.h"

#define CHECK_OPTIONS TN_LOAD_OPTIONS TN_PLAN_OPTIONS "as-written strict min-accelerated"

typedef struct checker {
    tn_job job;
    tn_plan_request request;
    tn_gates gates;

    tn_check_result only; /* its plan is NULL if there are several models */
    tn_survey survey, glances;
    const char *compat_report;
} checker;

static tn_status read_options(checker *c, tn_error *err)
{
    tn_job *job = &c->job;
    const tn_options *options = job->options;
    if (job->source_count == 0)
        return tn_fail(err, TN_INVALID_ARGUMENT, "there is no model to check");
    TN_TRY(tn_option_bool(options, "strict", &c->gates.is_strict, err));
    TN_TRY(tn_option_number(options, "min-accelerated", 0, 1, &c->gates.min_accelerated, err));
    if (!tn_watch_reads(&job->arena, options))
        return tn_out_of_memory(err);
    TN_TRY(tn_plan_request_read(&job->arena, options, &c->request, err));
    TN_TRY(tn_option_bool(options, "as-written", &c->request.as_written, err));
    if (job->source_count > 1 && (tn_job_wants(job, "html") || tn_job_wants(job, "compat-report")))
        return tn_fail(err, TN_INVALID_ARGUMENT, "%s is for one model, but %zu are given",
                       tn_job_wants(job, "html") ? "a page" : "a compat report", job->source_count);
    if (c->gates.min_accelerated > 0 && !c->request.target->is_accelerator)
        return tn_fail(err, TN_INVALID_ARGUMENT,
                       "min-accelerated needs a target with an accelerator, and %s has none",
                       c->request.target->name);
    return TN_OK;
}

static tn_status check_graph(const checker *c, const tn_loaded *loaded, tn_graph *graph,
                             const tn_plan_request *request, tn_check_result *out, tn_error *err)
{
    if (!graph)
        return tn_out_of_memory(err);
    tn_plan *plan;
    TN_TRY(tn_plan_create(graph, request, &plan, err));
    return tn_summarize_plan(loaded->label, plan, c->gates, out, err);
}

/* A built-in target, on a copy of the graph. */
static tn_status add_glance(checker *c, const tn_loaded *loaded, const char *name, tn_error *err)
{
    tn_module *module = loaded->module;
    tn_plan_request request = c->request;
    request.opset = 0;
    TN_TRY(tn_target_load(&c->job.arena, name, &request.target, err));
    if (request.target->is_runtime)
        return TN_OK;
    uint64_t nodes_made = module->nodes_made, fold_growth = module->fold_growth;
    tn_check_result result;
    TN_TRY(check_graph(c, loaded, tn_graph_clone(module->graph), &request, &result, err));
    module->nodes_made = nodes_made;
    module->fold_growth = fold_growth;
    return tn_survey_add(&c->glances, &c->job.arena, &result, false, err);
}

static tn_status make_compat_report(checker *c, const tn_loaded *loaded, tn_error *err)
{
    if (loaded->format != TN_FORMAT_MLX)
        return tn_fail(err, TN_INVALID_ARGUMENT,
                       "a compat report is for MLX Graph IR; for this model use --target webgpu");
    tn_text text = {0};
    bool is_ready = false;
    tn_status status = tn_mlx_compat_report(loaded->module->graph, &text, &is_ready, err);
    c->job.failed |= !is_ready;
    c->compat_report = tn_arena_format(&c->job.arena, "%s", tn_text_string(&text));
    tn_text_free(&text);
    return status == TN_OK && !c->compat_report ? tn_out_of_memory(err) : status;
}

static tn_status check_loaded(checker *c, const tn_loaded *loaded, tn_error *err)
{
    tn_job *job = &c->job;
    bool is_alone = job->source_count == 1;
    if (tn_job_wants(job, "compat-report")) {
        TN_TRY(make_compat_report(c, loaded, err));
        if (job->view_count == 1)
            return TN_OK;
    }
    bool glances =
        is_alone && tn_job_wants(job, "text") && !tn_option_text(job->options, "target", NULL);
    for (size_t i = 0; glances && tn_builtin_target(i); i++)
        TN_TRY(add_glance(c, loaded, tn_builtin_target(i), err));
    tn_check_result result;
    TN_TRY(check_graph(c, loaded, loaded->module->graph, &c->request, &result, err));
    job->failed |= !result.passed;
    if (is_alone)
        c->only = result;
    return tn_survey_add(&c->survey, &job->arena, &result, tn_job_wants(job, "json"), err);
}

static tn_status check_model(checker *c, const tn_source *model, tn_error *err)
{
    tn_loaded loaded;
    TN_TRY(tn_load(model, c->job.options, &loaded, err));
    tn_status status = check_loaded(c, &loaded, err);
    if (status != TN_OK)
        tn_error_prefix(err, "%s", loaded.label);
    else if (c->only.plan)
        return tn_job_keep(&c->job, loaded.module, err);
    tn_module_free(loaded.module);
    return status;
}

static tn_status check(void *state, tn_error *err)
{
    checker *c = state;
    TN_TRY(read_options(c, err));
    for (size_t i = 0; i < c->job.source_count; i++)
        TN_TRY(check_model(c, &c->job.sources[i], err));
    tn_words_sort(&c->survey.unsupported_ops);
    return TN_OK;
}

/* ---- Views ---- */

static void as_text(const void *state, tn_text *out)
{
    const checker *c = state;
    if (c->only.plan)
        tn_write_check_text(out, &c->only, c->job.color);
    else
        tn_write_survey_text(out, &c->survey, c->job.color);
    if (c->glances.count > 0)
        tn_write_glances(out, &c->glances, c->job.color);
}

static void as_json(const void *state, tn_text *out)
{
    const checker *c = state;
    if (c->only.plan)
        tn_text_add(out, c->survey.cells->json);
    else
        tn_write_survey_json(out, &c->survey);
    tn_text_add(out, "\n");
}

static void as_html(const void *state, tn_text *out)
{
    tn_write_check_page(out, &((const checker *)state)->only);
}

static void as_compat_report(const void *state, tn_text *out)
{
    tn_text_add(out, ((const checker *)state)->compat_report);
}

const tn_tool tn_check_tool = {CHECK_OPTIONS, sizeof(checker), check,
    {{"text", as_text}, {"json", as_json}, {"html", as_html}, {"compat-report", as_compat_report}}};
