/* What `check` found for each of its models on each of its targets. */
#include "report/survey.h"

#include <string.h>

#include "report/prose.h"
#include "report/target_table.h"

#define WIDEST_NAME 40

typedef struct keeper {
    tn_arena *arena;
    tn_text text;
    bool failed;
} keeper;

/* Takes what has been written to the keeper's text. */
static const char *keep(keeper *k)
{
    const char *kept = tn_arena_string(k->arena, tn_text_string(&k->text), k->text.length);
    k->failed |= k->text.failed || !kept;
    tn_text_free(&k->text);
    return kept ? kept : "";
}

static const char *keep_copy(keeper *k, const char *text)
{
    tn_text_add(&k->text, text ? text : "");
    return text ? keep(k) : NULL;
}

static void keep_blockers(keeper *k, const tn_check_result *result, tn_cell *cell)
{
    const tn_plan *plan = result->plan;
    const tn_groups *misfits = &result->groups[TN_TOPIC_MISFIT];
    tn_blocker *next = cell->blockers =
        TN_NEW(k->arena, tn_blocker, plan->breach_count + misfits->count);
    k->failed |= !next;
    for (size_t i = 0; next && i < plan->breach_count; i++, next++) {
        *next = (tn_blocker){.stake = "", .is_fatal = true};
        tn_print_breach(&k->text, &plan->breaches[i]);
        next->cause = keep(k);
        next->fix = keep_copy(k, plan->breaches[i].fix);
    }
    for (size_t i = 0; next && i < misfits->count; i++, next++) {
        const tn_outcome *first = misfits->items[i]->examples[0];
        next->cause = keep_copy(k, misfits->items[i]->text);
        next->fix = keep_copy(k, first->misfit->fix);
        next->node = keep_copy(k, first->name[0] ? first->name : NULL);
        tn_print_stake(&k->text, plan, misfits->items[i]);
        next->stake = keep(k);
        next->is_fatal = first->placement == TN_NOWHERE;
    }
    cell->blocker_count = next ? (size_t)(next - cell->blockers) : 0;
}

static void print_brief(tn_text *text, const tn_check_result *result)
{
    const tn_plan *plan = result->plan;
    if (plan->fits && plan->fallback_count > 0)
        tn_print_share(text, result->accelerated_share);
    else
        tn_text_add(text, plan->fits ? "yes" : "no");
}

tn_status tn_survey_add(tn_survey *survey, tn_arena *arena, const tn_check_result *result,
                        bool with_json, tn_error *err)
{
    keeper k = {.arena = arena};
    tn_cell cell = {keep_copy(&k, result->model), result->plan->request.target,
                    .fits = result->plan->fits, .passed = result->passed};
    tn_print_answer(&k.text, result);
    cell.answer = keep(&k);
    print_brief(&k.text, result);
    cell.brief = keep(&k);
    if (with_json)
        tn_write_check_json(&k.text, result);
    cell.json = keep(&k);
    tn_print_missed_gates(&k.text, result);
    if (!cell.passed && k.text.length == 0)
        tn_text_format(&k.text, "It %s.", cell.answer);
    cell.failure = keep(&k);
    keep_blockers(&k, result, &cell);
    for (size_t i = 0; i < result->unsupported_ops.count; i++)
        k.failed |= !tn_words_add(&survey->unsupported_ops, arena,
                                  keep_copy(&k, result->unsupported_ops.items[i]));
    survey->cells = tn_arena_grow(arena, survey->cells, survey->count, sizeof cell);
    if (k.failed || !survey->cells)
        return tn_out_of_memory(err);
    survey->cells[survey->count++] = cell;
    return TN_OK;
}

static void write_evidence(tn_prose *prose, const tn_survey *survey)
{
    for (int is_observed = 1; is_observed >= 0; is_observed--) {
        size_t named = 0;
        for (const tn_cell *cell = survey->cells; cell < survey->cells + survey->target_count;
             cell++)
            if (!cell->target->is_runtime && (cell->target->evidence->tool != NULL) == is_observed)
                tn_text_format(&prose->line, "%s%s",
                               named++              ? ", "
                               : is_observed        ? "Proved against their tools: "
                               : prose->line.length ? " From documents: "
                                                    : "From documents: ",
                               cell->target->name);
        tn_text_add(&prose->line, named ? "." : "");
    }
    tn_text_add(prose->out, "\n");
    tn_prose_end_styled(prose, TN_FAINT, 0, 0);
}

void tn_write_glances(tn_text *text, const tn_survey *survey, const char *title, bool color)
{
    tn_prose lines = {.out = text, .color = color};
    int width = 0;
    for (const tn_cell *cell = survey->cells; cell < survey->cells + survey->count; cell++)
        width = TN_MAX(width, (int)TN_MIN(strlen(cell->target->label), WIDEST_NAME));
    tn_text_add(text, text->length > 0 ? "\n" : "");
    tn_text_format(&lines.line, "%s (--target NAME says why)", title);
    tn_prose_end_styled(&lines, TN_BOLD, 0, 0);
    for (const tn_cell *cell = survey->cells; cell < survey->cells + survey->count; cell++) {
        tn_text_format(&lines.line, "%-*s  %s", width, cell->target->label, cell->answer);
        if (cell->fits && cell->failure[0])
            tn_text_format(&lines.line, ". %s", cell->failure);
        tn_prose_end(&lines, 2, width + 4);
    }
    write_evidence(&lines, survey);
    tn_prose_finish(&lines);
}

static void add_column(tn_text *text, const char *entry, size_t width, bool is_right)
{
    int padding = (int)(width - TN_MIN(strlen(entry), width));
    tn_text_format(text, "%*s", is_right ? padding + 2 : 0, "");
    tn_text_name(text, entry);
    tn_text_format(text, "%*s", is_right ? 0 : padding, "");
}

static void write_table(tn_text *text, const tn_survey *survey, bool color)
{
    size_t width = 0, columns = survey->target_count;
    for (size_t i = 0; i < survey->count; i++)
        width = TN_MAX(width, strlen(survey->cells[i].model));
    for (size_t row = 0; row <= survey->count / columns; row++) {
        const tn_cell *cells = survey->cells + (row > 0 ? row - 1 : 0) * columns;
        add_column(text, row > 0 ? cells->model : "", width, false);
        for (size_t i = 0; i < columns; i++)
            add_column(text, row > 0 ? cells[i].brief : cells[i].target->name,
                       TN_MAX(strlen(cells[i].target->name), strlen(">99.9%")), true);
        tn_text_add(text, "\n");
    }
    tn_prose prose = {.out = text, .color = color};
    tn_text_add(&prose.line, "A share is the compute that is accelerated. ");
    write_evidence(&prose, survey);
    for (const tn_cell *cell = survey->cells; cell < survey->cells + survey->count; cell++)
        if (cell->fits && cell->failure[0]) {
            tn_text_format(&prose.line, "%s on %s: %s", cell->model, cell->target->label,
                           cell->failure);
            tn_prose_end_styled(&prose, TN_BAD, 0, 2);
        }
    tn_prose_finish(&prose);
}

static void write_models(tn_text *text, const tn_survey *survey, bool color)
{
    for (const tn_cell *cell = survey->cells; cell < survey->cells + survey->count; cell++) {
        tn_text_name(text, cell->model);
        tn_text_add(text, ": ");
        tn_text_name(text, cell->answer);
        tn_text_add(text, cell->fits && cell->failure[0] ? "; " : "");
        tn_text_name(text, cell->fits ? cell->failure : "");
        tn_text_add(text, "\n");
    }
    const tn_words *ops = &survey->unsupported_ops;
    tn_text_add(text, "\nunsupported_ops_union on ");
    tn_text_name(text, survey->cells->target->label);
    for (size_t i = 0; i < ops->count; i++) {
        tn_text_add(text, i > 0 ? ", " : ": ");
        tn_text_name(text, ops->items[i]);
    }
    tn_text_add(text, ops->count > 0 ? "\n" : ": none\n");
    tn_prose evidence = {.out = text, .color = color};
    tn_print_evidence(&evidence.line, survey->cells->target->evidence);
    tn_prose_end_styled(&evidence, TN_FAINT, 0, 0);
    tn_prose_finish(&evidence);
}

void tn_write_survey_text(tn_text *text, const tn_survey *survey, bool color)
{
    if (survey->target_count == 1)
        write_models(text, survey, color);
    else if (survey->count == survey->target_count)
        tn_write_glances(text, survey, survey->cells->model, color);
    else
        write_table(text, survey, color);
}

void tn_write_survey_json(tn_text *text, const tn_survey *survey)
{
    tn_json json = {.text = text};
    bool fits = true, passed = true;
    tn_json_object(&json, NULL);
    tn_json_string(&json, "format", "tenon_coverage_v1");
    if (survey->target_count == 1)
        tn_write_target_used(&json, survey->cells->target);
    tn_json_array(&json, "models");
    for (const tn_cell *cell = survey->cells; cell < survey->cells + survey->count; cell++) {
        tn_json_raw(&json, NULL, cell->json);
        fits &= cell->fits;
        passed &= cell->passed;
    }
    tn_json_end_array(&json);
    tn_json_bool(&json, "fits", fits);
    tn_json_bool(&json, "passed", passed);
    tn_json_words(&json, "unsupported_ops_union", &survey->unsupported_ops);
    tn_json_end_object(&json);
}
