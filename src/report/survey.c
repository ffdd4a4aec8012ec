/* What `check` found for each of its models on each of its targets. */
#include "report/survey.h"

#include "report/prose.h"
#include "report/target_table.h"

/* Frees `text`. NULL when out of memory. */
static const char *keep(tn_arena *arena, tn_text *text)
{
    const char *kept =
        text->failed ? NULL : tn_arena_string(arena, tn_text_string(text), text->length);
    tn_text_free(text);
    return kept;
}

tn_status tn_survey_add(tn_survey *survey, tn_arena *arena, const tn_check_result *result,
                        bool with_json, tn_error *err)
{
    tn_text answer = {0}, text = {0};
    tn_print_answer(&answer, result);
    if (with_json)
        tn_write_check_json(&text, result);
    tn_cell cell = {tn_arena_format(arena, "%s", result->model),
                    result->plan->request.target,
                    keep(arena, &answer),
                    keep(arena, &text),
                    result->plan->fits,
                    result->passed,
                    result->misses_strict,
                    result->misses_share};
    survey->cells = tn_arena_grow(arena, survey->cells, survey->count, sizeof cell);
    bool is_whole = survey->cells && cell.model && cell.answer && cell.json;
    for (size_t i = 0; i < result->unsupported_ops.count && is_whole; i++)
        is_whole = tn_words_add(&survey->unsupported_ops, arena,
                                tn_arena_format(arena, "%s", result->unsupported_ops.items[i]));
    if (!is_whole)
        return tn_out_of_memory(err);
    survey->cells[survey->count++] = cell;
    return TN_OK;
}

void tn_write_glances(tn_text *text, const tn_survey *survey, bool color)
{
    tn_prose lines = {.out = text, .color = color};
    tn_prose_heading(&lines, "Other targets (--target NAME says why)");
    for (const tn_cell *cell = survey->cells; cell < survey->cells + survey->count; cell++) {
        tn_text_format(&lines.line, "%-13s %s", cell->target->label, cell->answer);
        tn_prose_end(&lines, 2, 16);
    }
    tn_prose_finish(&lines);
}

void tn_write_survey_text(tn_text *text, const tn_survey *survey, bool color)
{
    for (const tn_cell *cell = survey->cells; cell < survey->cells + survey->count; cell++) {
        tn_text_name(text, cell->model);
        tn_text_format(text, ": %s%s\n", cell->answer,
                       cell->misses_strict  ? "; --strict is missed"
                       : cell->misses_share ? "; --min-accelerated is missed"
                                            : "");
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

void tn_write_survey_json(tn_text *text, const tn_survey *survey)
{
    tn_json json = {.text = text};
    bool fits = true, passed = true;
    tn_json_object(&json, NULL);
    tn_json_string(&json, "format", "tenon_coverage_v1");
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
