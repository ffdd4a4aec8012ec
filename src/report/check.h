/* The reports of `check`, as text, JSON and a page. */
#pragma once

#include "base/json_writer.h"
#include "fit/problems.h"

#define TN_TOPIC_COUNT (TN_TOPIC_DATA_DEPENDENT + 1)

typedef struct tn_gates {
    bool is_strict;
    double min_accelerated;
} tn_gates;

#define TN_GATE_OPTIONS " strict min-accelerated baseline "

/* Also refuses a gate that means nothing on the target. */
tn_status tn_read_gates(const tn_options *options, const tn_target *target, tn_gates *out,
                        tn_error *err);

/* A plan, with what every form of the report says about it. */
typedef struct tn_check_result {
    const char *model;
    const tn_plan *plan;
    tn_gates gates;
    tn_groups groups[TN_TOPIC_COUNT];
    tn_words unsupported_ops, stranded_ops; /* sorted; the second cannot run at all */
    /* Nodes of the main graph. Those that run and those that are folded add up to all. */
    size_t unsupported_count, rewritten_count, folded_count, placed_counts[TN_NOWHERE + 1];
    tn_words exceptions; /* operators whose verdicts have other evidence than the target */
    size_t part_counts[TN_PART_COUNT];
    double accelerated_share, entering_bytes, leaving_bytes, added_cost;
    bool misses_strict, misses_share, passed;
    const char *regression; /* against a baseline, or NULL */
} tn_check_result;

/* The result lives in the plan's module. */
tn_status tn_summarize_plan(const char *model, const tn_plan *plan, tn_gates gates,
                            tn_check_result *out, tn_error *err);

const char *tn_placement_name(tn_placement placement);
/* Appends all that there is to say of why the node is where it is; nothing for a plain one. */
void tn_print_reason(tn_text *text, const tn_outcome *outcome);
/* Appends "99.9%", never rounding to 0% or 100% what is not. */
void tn_print_share(tn_text *text, double share);
/* Appends the answer in one sentence with no full stop: "fits, with 99% of the compute...". */
void tn_print_answer(tn_text *text, const tn_check_result *result);

/* Appends, as sentences, what the verdicts rest on: a tool that was observed, or documents. */
void tn_print_basis(tn_text *text, const tn_check_result *result);
/* The same as a line of its own. */
void tn_write_basis(tn_text *text, const tn_check_result *result);

/* Appends how many nodes the blocker has, where they are, and what fixing them would gain. */
void tn_print_stake(tn_text *text, const tn_plan *plan, const tn_group *group);

void tn_json_words(tn_json *json, const char *key, const tn_words *words);

/* Appends a sentence for each gate that is missed. */
void tn_print_missed_gates(tn_text *text, const tn_check_result *result);

void tn_write_check_text(tn_text *text, const tn_check_result *result, bool color);
void tn_write_check_json(tn_text *text, const tn_check_result *result);
void tn_write_check_page(tn_text *text, const tn_check_result *result);
