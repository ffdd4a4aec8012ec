/* What `check` found for each of its models on each of its targets. It outlives the models, so
 * that one at a time is in memory. */
#pragma once

#include "report/check.h"

typedef struct tn_blocker {
    const char *cause, *stake;
    const char *node, *fix; /* these two may be NULL */
    bool is_fatal;          /* else its nodes run on the host */
} tn_blocker;

/* One model on one target. */
typedef struct tn_cell {
    const char *model;
    const tn_target *target;
    const char *answer, *brief;
    const char *json;    /* its `tenon_check_v1`, if that is wanted */
    const char *failure; /* why it does not pass, or "" */
    bool fits, passed;
    tn_blocker *blockers;
    size_t blocker_count;
} tn_cell;

typedef struct tn_survey {
    tn_cell *cells; /* by model, then by target */
    size_t count, target_count;
    tn_words unsupported_ops; /* of all cells */
} tn_survey;

/* Adds a cell that lives in `arena`, as the result's target must. */
tn_status tn_survey_add(tn_survey *survey, tn_arena *arena, const tn_check_result *result,
                        bool with_json, tn_error *err);

void tn_write_survey_text(tn_text *text, const tn_survey *survey, bool color);
void tn_write_survey_json(tn_text *text, const tn_survey *survey);
/* A line for each target, for one model. */
void tn_write_glances(tn_text *text, const tn_survey *survey, const char *title, bool color);

/* For a pull request, a test runner's page, and code scanning. */
void tn_write_survey_markdown(tn_text *text, const tn_survey *survey);
void tn_write_survey_junit(tn_text *text, const tn_survey *survey);
void tn_write_survey_sarif(tn_text *text, const tn_survey *survey);
