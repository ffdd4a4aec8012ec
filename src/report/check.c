/* What every form of the check report says about a plan. */
#include "report/check.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/shell.h"
#include "report/prose.h"
#include "report/target_table.h"

#define LONGEST_HINT 100

tn_status tn_read_gates(const tn_options *options, const tn_target *target, tn_gates *out,
                        tn_error *err)
{
    TN_TRY(tn_option_bool(options, "strict", &out->is_strict, err));
    TN_TRY(tn_option_number(options, "min-accelerated", 0, 1, &out->min_accelerated, err));
    if (out->min_accelerated > 0 && target && !target->is_accelerator)
        return tn_fail(err, TN_INVALID_ARGUMENT,
                       "min-accelerated needs a target with an accelerator, and %s has none",
                       target->name);
    return TN_OK;
}

static tn_status list_unsupported(tn_check_result *result, tn_error *err)
{
    const tn_plan *plan = result->plan;
    tn_arena *arena = &plan->graph->module->arena;
    tn_words *ops = &result->unsupported_ops;
    for (size_t i = 0; i < plan->all_outcome_count; i++) {
        const tn_outcome *outcome = plan->all_outcomes[i];
        if (!tn_is_taken(&outcome->finding) && !tn_words_add(ops, arena, outcome->op))
            return tn_out_of_memory(err);
        if (outcome->placement == TN_NOWHERE &&
            !tn_words_add(&result->stranded_ops, arena, outcome->op))
            return tn_out_of_memory(err);
    }
    tn_words_sort(&result->stranded_ops);
    tn_words_sort(ops);
    return TN_OK;
}

static tn_status list_exceptions(tn_check_result *result, tn_error *err)
{
    const tn_plan *plan = result->plan;
    bool is_observed = plan->request.target->evidence->tool != NULL;
    for (size_t i = 0; i < plan->all_outcome_count; i++) {
        const tn_outcome *outcome = plan->all_outcomes[i];
        const tn_evidence *evidence = outcome->finding.evidence;
        if (evidence && (evidence->tool != NULL) != is_observed &&
            !tn_words_add(&result->exceptions, &plan->graph->module->arena, outcome->op))
            return tn_out_of_memory(err);
    }
    tn_words_sort(&result->exceptions);
    return TN_OK;
}

static void count_nodes(tn_check_result *result)
{
    const tn_plan *plan = result->plan;
    for (size_t i = 0; i < plan->outcome_count; i++) {
        const tn_outcome *outcome = plan->outcomes[i];
        result->added_cost += outcome->added_cost;
        result->folded_count += outcome->is_folded;
        if (outcome->is_folded)
            continue;
        result->unsupported_count += !tn_is_taken(&outcome->finding);
        result->rewritten_count += outcome->finding.verdict == TN_VERDICT_REWRITTEN;
        result->placed_counts[outcome->placement]++;
        result->part_counts[outcome->part]++;
    }
}

tn_status tn_summarize_plan(const char *model, const tn_plan *plan, tn_gates gates,
                            tn_check_result *out, tn_error *err)
{
    *out = (tn_check_result){.model = model, .plan = plan, .gates = gates};
    for (int topic = 0; topic < TN_TOPIC_COUNT; topic++)
        TN_TRY(tn_group_outcomes(plan, (tn_topic)topic, &out->groups[topic], err));
    TN_TRY(tn_rank_blockers(plan, &out->groups[TN_TOPIC_MISFIT], err));
    count_nodes(out);
    tn_count_crossings(plan, &out->entering_bytes, &out->leaving_bytes);
    out->accelerated_share = plan->cost > 0 ? fmin(plan->accelerated_cost / plan->cost, 1) : 0;
    out->misses_strict = gates.is_strict && plan->fallback_count > 0;
    out->misses_share =
        plan->request.target->is_accelerator && out->accelerated_share < gates.min_accelerated;
    out->passed = plan->fits && !out->misses_strict && !out->misses_share;
    TN_TRY(list_exceptions(out, err));
    return list_unsupported(out, err);
}

const char *tn_placement_name(tn_placement placement)
{
    static const char *const names[] = {"host", "accelerator", "none"};
    return names[placement];
}

void tn_print_reason(tn_text *text, const tn_outcome *outcome)
{
    const tn_finding *finding = &outcome->finding;
    size_t start = text->length;
    tn_text_add(text, finding->cause ? finding->cause : "");
    if (finding->detail)
        tn_text_format(text, ": %s", finding->detail);
    if (finding->condition)
        tn_text_format(text, "; the condition is %s", finding->condition);
    if (outcome->blocked_by) {
        tn_text_add(text, text->length > start ? "; " : "");
        tn_text_add(text, "kept on the host by ");
        tn_print_outcome(text, outcome->blocked_by);
    }
    if (finding->doubt)
        tn_text_format(text, "%suncertain: %s", text->length > start ? "; " : "", finding->doubt);
}

void tn_print_share(tn_text *text, double share)
{
    long tenths = lround(share * 1000);
    if (tenths == 0 && share > 0)
        tn_text_add(text, "<0.1%");
    else if (tenths == 1000 && share < 1)
        tn_text_add(text, ">99.9%");
    else if (tenths % 1000 == 0)
        tn_text_format(text, "%ld%%", tenths / 10);
    else
        tn_text_format(text, "%ld.%ld%%", tenths / 10, tenths % 10);
}

static void print_operators(tn_text *text, const tn_words *ops)
{
    size_t shown = TN_MIN(ops->count, 6);
    for (size_t i = 0; i < shown; i++) {
        tn_text_add(text, i > 0 ? ", " : " (");
        tn_text_name(text, ops->items[i]);
    }
    if (shown > 0)
        tn_text_add(text, shown < ops->count ? ", ...)" : ")");
}

void tn_print_basis(tn_text *text, const tn_check_result *result)
{
    const tn_evidence *evidence = result->plan->request.target->evidence;
    tn_print_evidence(text, evidence);
    if (result->exceptions.count == 0)
        return;
    tn_text_add(text, " Some verdicts");
    print_operators(text, &result->exceptions);
    tn_text_add(text, evidence->tool ? " follow documents alone." : " were observed from a tool.");
}

/* The flags that would fix the sizes of the model's inputs. */
static void print_size_flags(tn_text *text, const tn_graph *graph)
{
    size_t start = text->length;
    for (int i = 0; i < graph->input_count && text->length - start < LONGEST_HINT; i++) {
        const tn_value *input = graph->inputs[i];
        for (int axis = 0; axis < input->tensor.rank; axis++) {
            const tn_dim_info *size = tn_dim_lookup(&graph->module->dims, input->tensor.dims[axis]);
            if (!size)
                continue;
            char flag[sizeof(tn_shell_text) + 16];
            snprintf(flag, sizeof flag, size->name ? " --dim %s=N" : " --shape %s=AxBxC",
                     tn_shell_word(size->name ? size->name : input->name).text);
            if (!strstr(tn_text_string(text) + start, flag))
                tn_text_name(text, flag);
        }
    }
}

static bool waits_for_sizes(const tn_check_result *result)
{
    const tn_groups *misfits = &result->groups[TN_TOPIC_MISFIT];
    return misfits->count > 0 && tn_has_open_inputs(result->plan->graph) &&
           misfits->items[0]->examples[0]->misfit->verdict == TN_VERDICT_DEPENDS;
}

void tn_print_answer(tn_text *text, const tn_check_result *result)
{
    const tn_plan *plan = result->plan;
    if (plan->breach_count > 0) {
        tn_text_add(text, "does not fit: ");
        tn_text_name(text, plan->breaches[0].cause);
        if (plan->breach_count > 1)
            tn_text_format(text, ", and %zu more", plan->breach_count - 1);
        return;
    }
    if (waits_for_sizes(result)) {
        tn_text_add(text, plan->fits ? "is only partly accelerated" : "does not fit");
        tn_text_add(text, " until its sizes are fixed:");
        print_size_flags(text, plan->graph);
        return;
    }
    if (plan->accelerates_nothing) {
        tn_text_add(text, "does not fit: nothing would be accelerated");
        return;
    }
    if (!plan->fits) {
        size_t count = 0;
        for (size_t i = 0; i < plan->all_outcome_count; i++)
            count += plan->all_outcomes[i]->placement == TN_NOWHERE;
        tn_text_format(text, "does not fit: %zu node%s cannot run", count, count == 1 ? "" : "s");
        print_operators(text, &result->stranded_ops);
        return;
    }
    if (!plan->request.target->is_accelerator) {
        tn_text_add(text, "fits");
    } else if (plan->fallback_count == 0) {
        tn_text_add(text, "fits, wholly on the accelerator");
    } else {
        tn_text_add(text, "fits, with ");
        tn_print_share(text, result->accelerated_share);
        tn_text_add(text, " of the compute accelerated");
    }
    if (plan->partition_count > 1)
        tn_text_format(text, ", in %d partitions", plan->partition_count);
}

void tn_print_stake(tn_text *text, const tn_plan *plan, const tn_group *group)
{
    tn_text_format(text, "%zu node%s", group->count, tn_plural(group->count));
    for (int i = 0; i < TN_GROUP_EXAMPLES && group->modules[i]; i++)
        tn_text_format(text, "%s%s", i == 0 ? " in " : ", ", group->modules[i]);
    tn_text_add(text, ", with ");
    tn_print_share(text, plan->cost > 0 ? group->cost / plan->cost : 0);
    tn_text_add(text, " of the compute.");
    if (group->blocked_count > 0)
        tn_text_format(text, " %zu more fit, but wait behind %s.", group->blocked_count,
                       group->count == 1 ? "it" : "them");
    if (!group->is_ranked || plan->cost == 0)
        return;
    tn_text_add(text, " Fixing this gains ");
    tn_print_share(text, group->gain / plan->cost);
    tn_text_add(text, ", which makes ");
    tn_print_share(text, fmin(group->reached / plan->cost, 1));
    tn_text_add(text, ".");
}

void tn_print_missed_gates(tn_text *text, const tn_check_result *result)
{
    size_t count = result->plan->fallback_count;
    if (result->regression)
        tn_text_format(text, "It is worse than the baseline: %s.%s", result->regression,
                       result->misses_strict || result->misses_share ? " " : "");
    if (result->misses_strict)
        tn_text_format(text, "--strict is missed: %zu node%s of the fitted model %s on the host.",
                       count, tn_plural(count), count == 1 ? "is" : "are");
    if (!result->misses_share)
        return;
    tn_text_format(text, "%s--min-accelerated is missed: ", result->misses_strict ? " " : "");
    tn_print_share(text, result->accelerated_share);
    tn_text_add(text, " is accelerated, not ");
    tn_print_share(text, result->gates.min_accelerated);
    tn_text_add(text, ".");
}
