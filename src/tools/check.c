/* Checking models against a target. */
#include "report/check.h"
#include "base/reads.h"
#include "fit/lower_mlx.h"
#include "report/prose.h"
#include "report/target_table.h"
#include "session/load.h"
#include "tools/report.h"

#define CHECK_OPTIONS                                                                              \
    TN_LOAD_OPTIONS TN_PLAN_OPTIONS "as-written strict min-accelerated format color"

typedef enum form { AS_TEXT, AS_JSON, AS_PAGE, AS_COMPAT_REPORT } form;

typedef struct checker {
    const tn_options *options;
    tn_arena arena;
    tn_plan_request request;
    tn_gates gates;
    form form;
    bool color, is_one_of_several;

    tn_text text;
    tn_json json;
    tn_words unsupported_union;
    bool all_fit, passed;
} checker;

static tn_status read_options(checker *c, size_t model_count, tn_error *err)
{
    const tn_options *options = c->options;
    int chosen = AS_TEXT;
    TN_TRY(tn_options_allow(options, CHECK_OPTIONS, err));
    TN_TRY(tn_option_choice(options, "format", "text json html compat-report", &chosen, err));
    TN_TRY(tn_option_bool(options, "color", &c->color, err));
    TN_TRY(tn_option_bool(options, "strict", &c->gates.is_strict, err));
    TN_TRY(tn_option_number(options, "min-accelerated", 0, 1, &c->gates.min_accelerated, err));
    if (!tn_watch_reads(&c->arena, options))
        return tn_out_of_memory(err);
    TN_TRY(tn_plan_request_read(&c->arena, options, &c->request, err));
    TN_TRY(tn_option_bool(options, "as-written", &c->request.as_written, err));
    c->form = (form)chosen;
    c->is_one_of_several = model_count > 1;
    if (c->is_one_of_several && c->form > AS_JSON)
        return tn_fail(err, TN_INVALID_ARGUMENT, "%s is for one model, but %zu are given",
                       c->form == AS_PAGE ? "a page" : "a compat report", model_count);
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

/* One line for a built-in target, from a copy of the graph. */
static tn_status add_glance(checker *c, const tn_loaded *loaded, const char *name, tn_prose *lines,
                            tn_error *err)
{
    tn_module *module = loaded->module;
    tn_plan_request request = c->request;
    request.opset = 0;
    TN_TRY(tn_target_load(&module->arena, name, &request.target, err));
    if (request.target->is_runtime)
        return TN_OK;
    uint64_t nodes_made = module->nodes_made, fold_growth = module->fold_growth;
    tn_check_result result;
    TN_TRY(check_graph(c, loaded, tn_graph_clone(module->graph), &request, &result, err));
    module->nodes_made = nodes_made;
    module->fold_growth = fold_growth;

    tn_text_format(&lines->line, "%-13s ", request.target->label);
    tn_print_answer(&lines->line, &result);
    tn_prose_end(lines, 2, 16);
    return TN_OK;
}

static tn_status write_glances(checker *c, const tn_loaded *loaded, tn_text *text, tn_error *err)
{
    tn_prose lines = {.out = text, .color = c->color};
    tn_prose_heading(&lines, "Other targets (--target NAME says why)");
    tn_status status = TN_OK;
    for (size_t i = 0; tn_builtin_target(i) && status == TN_OK; i++)
        status = add_glance(c, loaded, tn_builtin_target(i), &lines, err);
    tn_prose_finish(&lines);
    return status;
}

static void write_result(checker *c, const tn_check_result *result)
{
    if (c->form == AS_PAGE) {
        tn_write_check_page(&c->text, result);
    } else if (c->form == AS_JSON) {
        tn_json_object(&c->json, NULL);
        tn_write_check_json(&c->json, result, false);
        tn_json_end_object(&c->json);
    } else if (!c->is_one_of_several) {
        tn_write_check_text(&c->text, result, c->color);
    } else {
        tn_text_name(&c->text, result->model);
        tn_text_add(&c->text, ": ");
        tn_print_answer(&c->text, result);
        tn_text_add(&c->text, result->misses_strict  ? "; --strict is missed\n"
                              : result->misses_share ? "; --min-accelerated is missed\n"
                                                     : "\n");
    }
}

static tn_status add_result(checker *c, const tn_loaded *loaded, tn_error *err)
{
    tn_check_result result;
    TN_TRY(check_graph(c, loaded, loaded->module->graph, &c->request, &result, err));
    write_result(c, &result);
    c->passed &= result.passed;
    c->all_fit &= result.plan->fits;
    for (size_t i = 0; i < result.unsupported_ops.count; i++) {
        const char *op = tn_arena_format(&c->arena, "%s", result.unsupported_ops.items[i]);
        if (!tn_words_add(&c->unsupported_union, &c->arena, op))
            return tn_out_of_memory(err);
    }
    return TN_OK;
}

static tn_status check_loaded(checker *c, const tn_loaded *loaded, tn_error *err)
{
    if (c->form == AS_COMPAT_REPORT && loaded->format != TN_FORMAT_MLX)
        return tn_fail(err, TN_INVALID_ARGUMENT,
                       "a compat report is for MLX Graph IR; for this model use --target webgpu");
    if (c->form == AS_COMPAT_REPORT)
        return tn_mlx_compat_report(loaded->module->graph, &c->text, &c->passed, err);

    tn_text glances = {0};
    tn_status status = TN_OK;
    if (c->form == AS_TEXT && !c->is_one_of_several && !tn_option_text(c->options, "target", NULL))
        status = write_glances(c, loaded, &glances, err);
    if (status == TN_OK)
        status = add_result(c, loaded, err);
    tn_text_add(&c->text, tn_text_string(&glances));
    tn_text_absorb(&c->text, &glances);
    return status;
}

static tn_status check_model(checker *c, const tn_source *model, tn_error *err)
{
    tn_loaded loaded;
    TN_TRY(tn_load(model, c->options, &loaded, err));
    tn_status status = check_loaded(c, &loaded, err);
    if (status != TN_OK)
        tn_error_prefix(err, "%s", loaded.label);
    tn_module_free(loaded.module);
    return status;
}

static void begin_coverage(checker *c)
{
    if (c->form != AS_JSON)
        return;
    tn_json_object(&c->json, NULL);
    tn_json_string(&c->json, "format", "tenon_coverage_v1");
    tn_write_target_used(&c->json, c->request.target);
    tn_json_array(&c->json, "models");
}

static void end_coverage(checker *c)
{
    tn_words *ops = &c->unsupported_union;
    tn_words_sort(ops);
    if (c->form == AS_JSON) {
        tn_json_end_array(&c->json);
        tn_json_bool(&c->json, "fits", c->all_fit);
        tn_json_bool(&c->json, "passed", c->passed);
        tn_json_words(&c->json, "unsupported_ops_union", ops);
        tn_json_end_object(&c->json);
        return;
    }
    tn_text_add(&c->text, "\nunsupported_ops_union on ");
    tn_text_name(&c->text, c->request.target->label);
    for (size_t i = 0; i < ops->count; i++) {
        tn_text_add(&c->text, i > 0 ? ", " : ": ");
        tn_text_name(&c->text, ops->items[i]);
    }
    tn_text_add(&c->text, ops->count > 0 ? "\n" : ": none\n");
    tn_prose evidence = {.out = &c->text, .color = c->color};
    tn_print_evidence(&evidence.line, c->request.target->evidence);
    tn_prose_end_styled(&evidence, TN_FAINT, 0, 0);
    tn_prose_finish(&evidence);
}

static tn_status check_all(checker *c, const tn_source *models, size_t count, tn_error *err)
{
    TN_TRY(read_options(c, count, err));
    if (c->is_one_of_several)
        begin_coverage(c);
    for (size_t i = 0; i < count; i++)
        TN_TRY(check_model(c, &models[i], err));
    if (c->is_one_of_several)
        end_coverage(c);
    tn_text_add(&c->text, c->form == AS_JSON ? "\n" : "");
    return TN_OK;
}

tn_status tn_check(const tn_source *models, size_t model_count, const tn_options *options,
                   tn_report **out, tn_error *err)
{
    tn_error unread;
    err = err ? err : &unread;
    if (out)
        *out = NULL;
    if (!models || model_count == 0)
        return tn_fail(err, TN_INVALID_ARGUMENT, "there is no model to check");
    checker c = {.options = options, .json = {.text = &c.text}, .all_fit = true, .passed = true};
    tn_status status = check_all(&c, models, model_count, err);
    if (status == TN_OK)
        status = tn_report_create(&c.text, c.passed, out, err);
    tn_text_free(&c.text);
    tn_arena_free(&c.arena);
    return status;
}
