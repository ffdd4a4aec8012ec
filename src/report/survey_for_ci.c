/* A survey in the formats that CI services show: Markdown, JUnit and SARIF. */
#include <string.h>

#include "report/markdown.h"
#include "report/survey.h"
#include "report/target_table.h"

#define MOST_LISTED 10

static void print_blocker(tn_text *text, const tn_blocker *blocker)
{
    tn_text_format(text, "%s.%s%s", blocker->cause, blocker->stake[0] ? " " : "", blocker->stake);
    if (blocker->fix)
        tn_text_format(text, " Fix: %s.", blocker->fix);
}

/* ---- Markdown ---- */

/* Frees `part`. */
static void add_markdown(tn_text *text, tn_text *part)
{
    tn_markdown_text(text, tn_text_string(part), false);
    text->failed |= part->failed;
    tn_text_free(part);
}

static void write_markdown_table(tn_text *text, const tn_survey *survey)
{
    tn_text_add(text, "| Model |");
    for (size_t i = 0; i < survey->target_count; i++) {
        tn_text_add(text, " ");
        tn_markdown_text(text, survey->cells[i].target->label, true);
        tn_text_add(text, " |");
    }
    tn_text_add(text, "\n|---|");
    for (size_t i = 0; i < survey->target_count; i++)
        tn_text_add(text, "--:|");
    for (size_t i = 0; i < survey->count; i++) {
        const tn_cell *cell = &survey->cells[i];
        if (i % survey->target_count == 0) {
            tn_text_add(text, "\n| ");
            tn_markdown_text(text, cell->model, true);
            tn_text_add(text, " |");
        }
        tn_text_add(text, " ");
        tn_markdown_text(text, cell->brief, true);
        tn_text_add(text, cell->passed ? " |" : ", **failed** |");
    }
    tn_text_add(text, "\n\nA share is the compute that is accelerated.\n");
}

void tn_write_survey_markdown(tn_text *text, const tn_survey *survey)
{
    write_markdown_table(text, survey);
    for (const tn_cell *cell = survey->cells; cell < survey->cells + survey->count; cell++) {
        if (cell->blocker_count == 0 && cell->passed)
            continue;
        tn_text line = {0};
        tn_text_add(text, "\n### ");
        tn_text_format(&line, "%s on %s: %s", cell->model, cell->target->label, cell->answer);
        add_markdown(text, &line);
        tn_text_add(text, "\n\n");
        tn_text_format(&line, "%s%s", cell->failure, cell->failure[0] ? " " : "");
        tn_print_evidence(&line, cell->target->evidence);
        add_markdown(text, &line);
        tn_text_add(text, "\n\n");
        for (size_t i = 0; i < TN_MIN(cell->blocker_count, MOST_LISTED); i++) {
            tn_text_format(text, "%zu. ", i + 1);
            print_blocker(&line, &cell->blockers[i]);
            add_markdown(text, &line);
            tn_text_add(text, "\n");
        }
        if (cell->blocker_count > MOST_LISTED)
            tn_text_format(text, "\nAnd %zu more.\n", cell->blocker_count - MOST_LISTED);
    }
}

/* ---- JUnit ---- */

/* What XML 1.0 cannot hold at all becomes \xNN, as on a terminal. */
static void add_xml(tn_text *text, const char *plain)
{
    tn_text safe = {0};
    tn_text_name(&safe, plain);
    for (const char *at = tn_text_string(&safe); *at; at++) {
        if (!strncmp(at, "\xEF\xBF\xBE", 3) || !strncmp(at, "\xEF\xBF\xBF", 3)) {
            tn_text_add(text, "&#xFFFD;");
            at += 2;
        } else if (strchr("<>&\"", *at)) {
            tn_text_format(text, "&#%d;", *at);
        } else {
            tn_text_append(text, at, 1);
        }
    }
    text->failed |= safe.failed;
    tn_text_free(&safe);
}

static void write_test_case(tn_text *text, const tn_cell *cell)
{
    tn_text_add(text, "    <testcase classname=\"");
    add_xml(text, cell->target->label);
    tn_text_add(text, "\" name=\"");
    add_xml(text, cell->model);
    tn_text_add(text, "\" time=\"0\">\n");
    if (!cell->passed) {
        tn_text_add(text, "      <failure type=\"fit\" message=\"");
        add_xml(text, cell->failure);
        tn_text_add(text, "\"/>\n");
    }
    tn_text_add(text, "      <system-out>");
    add_xml(text, cell->answer);
    for (size_t i = 0; i < cell->blocker_count; i++) {
        tn_text line = {0};
        print_blocker(&line, &cell->blockers[i]);
        tn_text_add(text, "\n");
        add_xml(text, tn_text_string(&line));
        text->failed |= line.failed;
        tn_text_free(&line);
    }
    tn_text_add(text, "</system-out>\n    </testcase>\n");
}

void tn_write_survey_junit(tn_text *text, const tn_survey *survey)
{
    size_t failures = 0;
    for (size_t i = 0; i < survey->count; i++)
        failures += !survey->cells[i].passed;
    tn_text_format(text,
                   "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  <testsuite "
                   "name=\"tenon check\" tests=\"%zu\" failures=\"%zu\" errors=\"0\">\n",
                   survey->count, failures);
    for (size_t i = 0; i < survey->count; i++)
        write_test_case(text, &survey->cells[i]);
    tn_text_add(text, "  </testsuite>\n</testsuites>\n");
}

/* ---- SARIF 2.1.0 ---- */

static void write_location(tn_json *json, const char *model, const char *node)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~/";
    tn_text uri = {0};
    tn_text_add(&uri, model[0] == '/' ? "file://" : "");
    for (const char *at = model; *at; at++)
        tn_text_format(&uri, strchr(plain, *at) ? "%c" : "%%%02X", (unsigned char)*at);
    tn_json_array(json, "locations");
    tn_json_object(json, NULL);
    tn_json_object(json, "physicalLocation");
    tn_json_object(json, "artifactLocation");
    tn_json_string(json, "uri", tn_text_string(&uri));
    tn_json_end_object(json);
    tn_json_raw(json, "region", "{\"startLine\":1}"); /* code scanning wants one */
    tn_json_end_object(json);
    if (node) {
        tn_json_array(json, "logicalLocations");
        tn_json_object(json, NULL);
        tn_json_string(json, "fullyQualifiedName", node);
        tn_json_end_object(json);
        tn_json_end_array(json);
    }
    tn_json_end_object(json);
    tn_json_end_array(json);
    json->text->failed |= uri.failed;
    tn_text_free(&uri);
}

/* Square brackets would make a link, and braces a placeholder. */
static void write_message(tn_json *json, const tn_text *plain)
{
    tn_text escaped = {.failed = plain->failed};
    for (const char *at = tn_text_string(plain); *at; at++) {
        tn_text_append(&escaped, strchr("[]", *at) ? "\\" : at, strchr("[]{}", *at) != NULL);
        tn_text_append(&escaped, at, 1);
    }
    tn_json_object(json, "message");
    tn_json_string(json, "text", tn_text_string(&escaped));
    tn_json_end_object(json);
    json->text->failed |= escaped.failed;
    tn_text_free(&escaped);
}

/* A NULL blocker stands for the cell's failure. */
static void write_result(tn_json *json, const tn_cell *cell, const tn_blocker *blocker)
{
    bool is_fatal = blocker && blocker->is_fatal;
    tn_text message = {0};
    tn_text_format(&message, "On %s: %s", cell->target->label, blocker ? "" : cell->failure);
    if (blocker)
        print_blocker(&message, blocker);
    tn_json_object(json, NULL);
    tn_json_string(json, "ruleId", !blocker ? "gate" : is_fatal ? "cannot-run" : "on-host");
    tn_json_string(json, "level", !blocker || (is_fatal && !cell->passed) ? "error" : "warning");
    write_message(json, &message);
    write_location(json, cell->model, blocker ? blocker->node : NULL);
    tn_json_end_object(json);
    tn_text_free(&message);
}

void tn_write_survey_sarif(tn_text *text, const tn_survey *survey)
{
    tn_json json = {.text = text};
    tn_json_object(&json, NULL);
    tn_json_string(&json, "version", "2.1.0");
    tn_json_array(&json, "runs");
    tn_json_object(&json, NULL);
    tn_json_object(&json, "tool");
    tn_json_object(&json, "driver");
    tn_json_string(&json, "name", "tenon");
    tn_json_string(&json, "version", tn_version());
    tn_json_raw(&json, "rules",
                "[{\"id\":\"cannot-run\",\"shortDescription\":{\"text\":\"The target cannot run "
                "this\"}},{\"id\":\"on-host\",\"shortDescription\":{\"text\":\"This falls back to "
                "the host\"}},{\"id\":\"gate\",\"shortDescription\":{\"text\":\"The model does not "
                "pass\"}}]");
    tn_json_end_object(&json);
    tn_json_end_object(&json);
    tn_json_array(&json, "results");
    for (const tn_cell *cell = survey->cells; cell < survey->cells + survey->count; cell++) {
        if (!cell->passed)
            write_result(&json, cell, NULL);
        for (size_t i = 0; i < cell->blocker_count; i++)
            write_result(&json, cell, &cell->blockers[i]);
    }
    tn_json_end_array(&json);
    tn_json_end_object(&json);
    tn_json_end_array(&json);
    tn_json_end_object(&json);
    tn_text_add(text, "\n");
}
