/* The check report for a person to read and act on. */
#include "report/check.h"
#include "report/prose.h"

#define MOST_GROUPS 12

typedef struct report {
    tn_prose prose;
    tn_text *line;
    const tn_check_result *result;
    const tn_plan *plan;
    const tn_target *target;
} report;

/* ---- The answer ---- */

static void write_row(report *r, const char *name, const char *place, size_t count, double cost)
{
    if (count == 0 && cost == 0)
        return;
    size_t running = r->plan->outcome_count - r->result->folded_count;
    tn_text nodes = {0}, work = {0}, share = {0};
    tn_print_share(&nodes, (double)count / (double)TN_MAX(running, 1));
    tn_text_quantity(&work, cost, "FLOP");
    tn_print_share(&share, r->plan->cost > 0 ? cost / r->plan->cost : 0);
    tn_text_format(r->line, "%-12s%-*s%6zu node%-1s %6s  %12s %6s", name, *place ? 16 : 0, place,
                   count, tn_plural(count), tn_text_string(&nodes), tn_text_string(&work),
                   tn_text_string(&share));
    tn_prose_end(&r->prose, 2, 2);
    tn_text_absorb(r->prose.out, &nodes);
    tn_text_absorb(r->prose.out, &work);
    tn_text_absorb(r->prose.out, &share);
}

static void write_shares(report *r)
{
    const tn_check_result *result = r->result;
    const tn_plan *plan = r->plan;
    if (r->target->fallback == TN_FALLBACK_SPLIT && plan->fits) {
        for (tn_part part = TN_PREAMBLE; part < TN_PART_COUNT; part++)
            write_row(r, tn_part_name(part), part == TN_CORE ? "on accelerator" : "on host",
                      result->part_counts[part], plan->part_costs[part]);
        return;
    }
    double costs[TN_NOWHERE + 1] = {0};
    for (size_t i = 0; i < plan->piece_count; i++)
        costs[plan->pieces[i].placement] += plan->pieces[i].cost;
    write_row(r, "accelerator", "", result->placed_counts[TN_ON_ACCELERATOR],
              costs[TN_ON_ACCELERATOR]);
    write_row(r, "host", "", result->placed_counts[TN_ON_HOST], costs[TN_ON_HOST]);
    write_row(r, "cannot run", "", result->placed_counts[TN_NOWHERE], costs[TN_NOWHERE]);
}

static void write_answer(report *r)
{
    const tn_check_result *result = r->result;
    const tn_plan *plan = r->plan;
    tn_text_format(r->line, "%s on %s (opset %d%s): ", result->model, r->target->label, plan->opset,
                   plan->request.as_written ? ", as written" : "");
    tn_print_answer(r->line, result);
    tn_style style = !result->passed ? TN_BAD : plan->fallback_count > 0 ? TN_CAUTION : TN_GOOD;
    tn_prose_end_styled(&r->prose, style, 0, 2);
    tn_text_add(r->prose.out, "\n");
    write_shares(r);
    tn_text_format(r->line, "%zu node%s in all: %zu rewritten, %zu folded away, %zu unsupported.",
                   plan->outcome_count, tn_plural(plan->outcome_count), result->rewritten_count,
                   result->folded_count, result->unsupported_count);
    if (plan->partition_count > 0 && r->target->fallback != TN_FALLBACK_NONE) {
        tn_text_add(r->line, " ");
        tn_text_quantity(r->line, result->entering_bytes, "B");
        tn_text_add(r->line, " cross to the accelerator, and ");
        tn_text_quantity(r->line, result->leaving_bytes, "B");
        tn_text_add(r->line, " come back.");
    }
    if (tn_has_open_inputs(plan->graph))
        tn_text_add(r->line, " Sizes that are not fixed count as 1.");
    tn_prose_end_styled(&r->prose, TN_FAINT, 2, 2);
}

static void write_gates(report *r)
{
    tn_print_missed_gates(r->line, r->result);
    if (r->line->length == 0)
        return;
    tn_text_add(r->prose.out, "\n");
    tn_prose_end_styled(&r->prose, TN_BAD, 0, 0);
}

/* ---- Groups ---- */

static void print_members(report *r, const tn_group *group)
{
    tn_print_outcome(r->line, group->examples[0]);
    if (group->count > 1)
        tn_text_format(r->line, " and %zu more", group->count - 1);
}

static void write_examples(report *r, const tn_group *group)
{
    size_t shown = TN_MIN(group->count, group->modules[0] ? 1 : TN_GROUP_EXAMPLES);
    for (size_t i = 0; i < shown; i++) {
        const tn_finding *finding = group->examples[i]->misfit;
        tn_print_outcome(r->line, group->examples[i]);
        if (finding->detail && finding->verdict != TN_VERDICT_REJECTED)
            tn_text_format(r->line, ": %s", finding->detail);
        tn_prose_end(&r->prose, 4, 6);
    }
    if (shown < group->count && !group->modules[0]) {
        tn_text_format(r->line, "and %zu more", group->count - shown);
        tn_prose_end_styled(&r->prose, TN_FAINT, 4, 4);
    }
}

static void write_misfit(report *r, const tn_group *group)
{
    tn_text_add(r->line, group->text);
    tn_prose_end_styled(&r->prose,
                        group->examples[0]->placement == TN_NOWHERE ? TN_BAD : TN_CAUTION, 2, 4);
    tn_print_stake(r->line, r->plan, group);
    tn_prose_end_styled(&r->prose, TN_FAINT, 4, 4);
    write_examples(r, group);
    if (group->examples[0]->misfit->fix) {
        tn_text_format(r->line, "Fix: %s.", group->examples[0]->misfit->fix);
        tn_prose_end(&r->prose, 4, 9);
    }
}

static void write_breaches(report *r)
{
    if (r->plan->breach_count > 0)
        tn_prose_heading(&r->prose, "The model as a whole");
    for (size_t i = 0; i < r->plan->breach_count; i++) {
        tn_print_breach(r->line, &r->plan->breaches[i]);
        tn_prose_end_styled(&r->prose, TN_BAD, 2, 4);
        tn_text_format(r->line, "Fix: %s.", r->plan->breaches[i].fix);
        tn_prose_end(&r->prose, 4, 9);
    }
}

static const char *title_of_misfits(const report *r)
{
    const tn_groups *groups = &r->result->groups[TN_TOPIC_MISFIT];
    if (r->result->stranded_ops.count == 0)
        return "Blockers, best fixed in this order";
    bool are_all = groups->count == 0 ||
                   groups->items[groups->count - 1]->examples[0]->placement == TN_NOWHERE;
    return are_all ? "Cannot run" : "Cannot run, or on the host";
}

static void write_rewrite(report *r, const tn_group *group)
{
    tn_text_format(r->line, "%zu %s: %s", group->count, group->examples[0]->op, group->text);
    if (group->added_cost >= r->plan->cost / 1000) {
        tn_text_add(r->line, "; this adds ");
        tn_text_quantity(r->line, group->added_cost, "FLOP");
    }
    tn_prose_end(&r->prose, 2, 4);
}

static void write_remark(report *r, const tn_group *group)
{
    print_members(r, group);
    tn_text_format(r->line, ": %s", group->text);
    tn_prose_end(&r->prose, 2, 4);
}

static void write_topic(report *r, tn_topic topic, const char *title,
                        void (*write)(report *, const tn_group *))
{
    const tn_groups *groups = &r->result->groups[topic];
    if (groups->count == 0)
        return;
    tn_prose_heading(&r->prose, title);
    bool must_list_all = !r->plan->fits || topic >= TN_TOPIC_APPROXIMATION;
    size_t shown = must_list_all ? groups->count : TN_MIN(groups->count, MOST_GROUPS);
    for (size_t i = 0; i < shown; i++) {
        tn_text_add(r->prose.out, i > 0 && topic == TN_TOPIC_MISFIT ? "\n" : "");
        write(r, groups->items[i]);
    }
    if (shown < groups->count) {
        tn_text_format(r->line, "and %zu more with less compute; --html and --json have them all",
                       groups->count - shown);
        tn_prose_end_styled(&r->prose, TN_FAINT, 2, 2);
    }
}

static void write_data_dependent(report *r)
{
    const tn_groups *groups = &r->result->groups[TN_TOPIC_DATA_DEPENDENT];
    if (groups->count == 0)
        return;
    tn_text_add(r->prose.out, "\n");
    tn_text_add(r->line, "Warning: " TN_DATA_DEPENDENT_WARNING ":");
    for (size_t i = 0; i < groups->count; i++)
        tn_text_format(r->line, " %zu %s%s", groups->items[i]->count, groups->items[i]->text,
                       i + 1 < groups->count ? "," : ". Measure it with `tenon bench --profile`.");
    tn_prose_end_styled(&r->prose, TN_CAUTION, 0, 2);
}

static void write_notes(report *r)
{
    tn_print_basis(r->line, r->result);
    for (size_t i = 0; i < r->target->notes.count; i++)
        tn_text_format(r->line, " %s", r->target->notes.items[i]);
    tn_text_add(r->prose.out, "\n");
    tn_prose_end_styled(&r->prose, TN_FAINT, 0, 0);
}

void tn_write_basis(tn_text *text, const tn_check_result *result)
{
    tn_prose prose = {.out = text};
    tn_print_basis(&prose.line, result);
    tn_prose_end(&prose, 0, 0);
    tn_prose_finish(&prose);
}

void tn_write_check_text(tn_text *text, const tn_check_result *result, bool color)
{
    const tn_plan *plan = result->plan;
    report r = {{text, color, {0}}, &r.prose.line, result, plan, plan->request.target};
    write_answer(&r);
    write_breaches(&r);
    write_topic(&r, TN_TOPIC_MISFIT, title_of_misfits(&r), write_misfit);
    if (!r.target->is_runtime)
        write_topic(&r, TN_TOPIC_REWRITE, "Rewritten", write_rewrite);
    write_topic(&r, TN_TOPIC_APPROXIMATION, "Approximated", write_remark);
    write_topic(&r, TN_TOPIC_DOUBT, "Uncertain verdicts", write_remark);
    write_topic(&r, TN_TOPIC_WARNING, "Warnings", write_remark);
    write_data_dependent(&r);
    write_notes(&r);
    write_gates(&r);
    tn_prose_finish(&r.prose);
}
