/* Checking models against targets. */
#include <string.h>
#include <unistd.h>

#include "base/reads.h"
#include "fit/lower_mlx.h"
#include "report/baseline.h"
#include "report/prose.h"
#include "report/survey.h"
#include "tools/job.h"

#define CHECK_OPTIONS TN_LOAD_OPTIONS TN_PLAN_OPTIONS TN_GATE_OPTIONS "as-written"

typedef struct target_list {
    const tn_target **items;
    size_t count;
} target_list;

typedef struct checker {
    tn_job job;
    tn_plan_request request; /* but for the target */
    target_list targets, others;
    bool only_asks; /* where a model runs, so that it is no failure if it does not run somewhere */
    tn_gates gates;
    tn_baseline baseline;

    tn_check_result only; /* its plan is NULL if there are several models or targets */
    tn_survey survey, glances;
    const char *compat_report;
} checker;

static tn_status add_target(checker *c, target_list *list, const char *name, tn_error *err)
{
    list->items =
        tn_arena_grow(&c->job.arena, (void *)list->items, list->count, sizeof(tn_target *));
    if (!list->items || !name)
        return tn_out_of_memory(err);
    return tn_target_load(&c->job.arena, name, &list->items[list->count++], err);
}

static tn_status add_built_in(checker *c, target_list *list, const char *but, tn_error *err)
{
    for (size_t i = 0; tn_builtin_target(i); i++)
        if (strcmp(tn_builtin_target(i), but) != 0)
            TN_TRY(add_target(c, list, tn_builtin_target(i), err));
    return TN_OK;
}

/* Each value of the option is one path or, failing that, several targets with commas between. */
static tn_status read_targets(checker *c, tn_error *err)
{
    size_t cursor = 0;
    for (const char *text; (text = tn_option_next(c->job.options, "target", &cursor));)
        for (size_t length; *text; text += length + (text[length] != '\0')) {
            length = access(text, F_OK) == 0 ? strlen(text) : strcspn(text, ",");
            const char *name = tn_arena_string(&c->job.arena, text, length);
            bool is_all = name && !strcmp(name, "all");
            c->only_asks |= is_all;
            TN_TRY(is_all ? add_built_in(c, &c->targets, "", err)
                          : add_target(c, &c->targets, name, err));
        }
    if (c->targets.count > 0)
        return TN_OK;
    if (c->job.source_count == 1 && tn_job_wants(&c->job, "text"))
        TN_TRY(add_built_in(c, &c->others, "cpu", err));
    return add_target(c, &c->targets, "cpu", err);
}

static bool is_single(const checker *c)
{
    return c->job.source_count == 1 && c->targets.count == 1;
}

static tn_status read_options(checker *c, tn_error *err)
{
    tn_job *job = &c->job;
    const tn_options *options = job->options;
    if (job->source_count == 0)
        return tn_fail(err, TN_INVALID_ARGUMENT, "there is no model to check");
    if (!tn_watch_reads(&job->arena, options))
        return tn_out_of_memory(err);
    TN_TRY(read_targets(c, err));
    for (size_t i = 0; i < c->targets.count; i++)
        TN_TRY(tn_plan_request_for(c->targets.items[i], options, &c->request, err));
    TN_TRY(tn_option_bool(options, "as-written", &c->request.as_written, err));
    TN_TRY(
        tn_read_gates(options, c->targets.count == 1 ? c->request.target : NULL, &c->gates, err));
    c->survey.target_count = c->targets.count;
    c->glances.target_count = c->others.count;
    if (!is_single(c) && (tn_job_wants(job, "html") || tn_job_wants(job, "compat-report")))
        return tn_fail(err, TN_INVALID_ARGUMENT,
                       "%s is for one model and one target, but %zu are given",
                       tn_job_wants(job, "html") ? "a page" : "a compat report",
                       TN_MAX(job->source_count, c->targets.count));
    return tn_read_baseline(&job->arena, options, &c->baseline, err);
}

/* It works on a copy of the graph, unless nothing else needs that. */
static tn_status check_on(checker *c, const tn_loaded *loaded, const tn_plan_request *request,
                          bool is_last, tn_check_result *out, tn_error *err)
{
    tn_module *module = loaded->module;
    uint64_t nodes_made = module->nodes_made, fold_growth = module->fold_growth;
    tn_graph *graph = is_last ? module->graph : tn_graph_clone(module->graph);
    if (!graph)
        return tn_out_of_memory(err);
    tn_plan *plan;
    TN_TRY(tn_plan_create(graph, request, &plan, err));
    module->nodes_made = nodes_made;
    module->fold_growth = fold_growth;
    return tn_summarize_plan(loaded->label, plan, c->gates, out, err);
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
    if (tn_job_wants(job, "compat-report")) {
        TN_TRY(make_compat_report(c, loaded, err));
        if (job->view_count == 1)
            return TN_OK;
    }
    tn_check_result result;
    for (size_t i = 0; i < c->others.count; i++) {
        tn_plan_request request = c->request;
        request.target = c->others.items[i];
        request.opset = 0;
        TN_TRY(check_on(c, loaded, &request, false, &result, err));
        TN_TRY(tn_survey_add(&c->glances, &job->arena, &result, false, err));
    }
    for (size_t i = 0; i < c->targets.count; i++) {
        c->request.target = c->targets.items[i];
        TN_TRY(check_on(c, loaded, &c->request, i + 1 == c->targets.count, &result, err));
        TN_TRY(tn_apply_baseline(&c->baseline, job->source_count == 1, &result, err));
        job->failed |= c->only_asks
                           ? result.regression || result.misses_strict || result.misses_share
                           : !result.passed;
        TN_TRY(tn_survey_add(&c->survey, &job->arena, &result, tn_job_wants(job, "json"), err));
        if (is_single(c))
            c->only = result;
    }
    return TN_OK;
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
        tn_write_glances(out, &c->glances, "Other targets", c->job.color);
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

static void as_markdown(const void *state, tn_text *out)
{
    tn_write_survey_markdown(out, &((const checker *)state)->survey);
}

static void as_junit(const void *state, tn_text *out)
{
    tn_write_survey_junit(out, &((const checker *)state)->survey);
}

static void as_sarif(const void *state, tn_text *out)
{
    tn_write_survey_sarif(out, &((const checker *)state)->survey);
}

const tn_tool tn_check_tool = {CHECK_OPTIONS,
                               sizeof(checker),
                               check,
                               {{"text", as_text},
                                {"json", as_json},
                                {"html", as_html},
                                {"markdown", as_markdown},
                                {"junit", as_junit},
                                {"sarif", as_sarif},
                                {"compat-report", as_compat_report}}};
