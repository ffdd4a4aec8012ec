/* Grouping a plan's outcomes, and refusing a model that does not fit. */
#include "fit/problems.h"

#include <stdlib.h>
#include <string.h>

void tn_print_outcome(tn_text *text, const tn_outcome *outcome)
{
    if (outcome->name[0]) {
        tn_text_add(text, "'");
        tn_text_name(text, outcome->name);
        tn_text_add(text, "' (");
    } else {
        tn_text_format(text, "node %zu (", outcome->index);
    }
    tn_text_name(text, outcome->op);
    tn_text_add(text, ")");
}

void tn_print_breach(tn_text *text, const tn_finding *breach)
{
    tn_text_name(text, breach->cause);
    tn_text_add(text, breach->detail ? ": " : "");
    tn_text_name(text, breach->detail ? breach->detail : "");
}

/* The text by which the outcome is grouped; NULL if the topic does not concern it. */
static const char *text_for(const tn_plan *plan, const tn_outcome *outcome, tn_topic topic)
{
    const tn_finding *finding = &outcome->finding;
    bool is_on_fallback = outcome->placement == TN_ON_HOST && plan->request.target->is_accelerator;
    switch (topic) {
    case TN_TOPIC_MISFIT:
        return outcome->misfit && !outcome->blocked_by ? outcome->misfit->cause : NULL;
    case TN_TOPIC_REWRITE:
        return finding->verdict == TN_VERDICT_REWRITTEN && !outcome->is_folded ? finding->cause
                                                                               : NULL;
    case TN_TOPIC_APPROXIMATION:
        return outcome->approximation;
    case TN_TOPIC_DOUBT:
        return outcome->blocked_by ? NULL : finding->doubt;
    case TN_TOPIC_WARNING:
        return is_on_fallback ? NULL : finding->warning;
    default:
        return outcome->is_data_dependent && is_on_fallback ? outcome->op : NULL;
    }
}

typedef struct grouper {
    tn_arena *arena;
    tn_map by_key;
    tn_text key;
    tn_groups groups;
} grouper;

static void write_key(tn_text *key, const tn_outcome *outcome, tn_topic topic, const char *text)
{
    key->length = 0;
    tn_text_add(key, text);
    if (topic == TN_TOPIC_REWRITE)
        tn_text_add(key, outcome->op);
}

static tn_group *group_for(grouper *g, const char *text)
{
    tn_group *group = tn_map_find(&g->by_key, tn_text_string(&g->key), g->key.length);
    if (group || g->key.failed)
        return group;
    group = TN_NEW(g->arena, tn_group, 1);
    tn_group **items =
        tn_arena_grow(g->arena, (void *)g->groups.items, g->groups.count, sizeof(tn_group *));
    if (!group || !items ||
        !tn_map_store(&g->by_key, tn_text_string(&g->key), g->key.length, group))
        return NULL;
    *group = (tn_group){.text = text, .order = g->groups.count};
    items[g->groups.count++] = group;
    g->groups.items = items;
    return group;
}

static bool add_module(tn_arena *arena, tn_group *group, const char *module)
{
    if (!module || group->modules[TN_GROUP_EXAMPLES - 1])
        return true;
    char *pattern = TN_NEW(arena, char, strlen(module) + 1), *end = pattern;
    for (const char *at = module; pattern && *at;) {
        size_t digits = at > module && strchr("._/", at[-1]) ? strspn(at, "0123456789") : 0;
        *end++ = digits > 0 ? '*' : *at;
        at += TN_MAX(digits, 1);
    }
    const char **slot = group->modules;
    while (pattern && *slot && strcmp(*slot, pattern) != 0)
        slot++;
    return (*slot = pattern) != NULL;
}

static void count_blocked(const tn_plan *plan, grouper *g)
{
    for (size_t i = 0; i < plan->all_outcome_count; i++) {
        const tn_outcome *outcome = plan->all_outcomes[i];
        const tn_finding *misfit = outcome->blocked_by ? outcome->blocked_by->misfit : NULL;
        const char *cause = misfit ? misfit->cause : NULL;
        tn_group *group = cause ? tn_map_find(&g->by_key, cause, strlen(cause)) : NULL;
        if (group) {
            group->blocked_count++;
            group->blocked_cost += outcome->cost;
        }
    }
}

static int by_stake(const void *a, const void *b)
{
    const tn_group *left = *(tn_group *const *)a, *right = *(tn_group *const *)b;
    int is_graver = (right->examples[0]->placement == TN_NOWHERE) -
                    (left->examples[0]->placement == TN_NOWHERE);
    if (is_graver != 0)
        return is_graver;
    double more = right->cost + right->blocked_cost - left->cost - left->blocked_cost;
    if (more != 0)
        return more > 0 ? 1 : -1;
    return (left->order > right->order) - (left->order < right->order);
}

tn_status tn_group_outcomes(const tn_plan *plan, tn_topic topic, tn_groups *out, tn_error *err)
{
    tn_arena *arena = &plan->graph->module->arena;
    grouper g = {.arena = arena, .by_key = {.arena = arena}};
    bool is_whole = true;
    for (size_t i = 0; i < plan->all_outcome_count && is_whole; i++) {
        const tn_outcome *outcome = plan->all_outcomes[i];
        const char *text = text_for(plan, outcome, topic);
        if (!text)
            continue;
        write_key(&g.key, outcome, topic, text);
        tn_group *group = group_for(&g, text);
        if (!(is_whole = group != NULL))
            break;
        if (group->count < TN_GROUP_EXAMPLES)
            group->examples[group->count] = outcome;
        group->count++;
        group->added_cost += outcome->added_cost;
        is_whole = topic != TN_TOPIC_MISFIT || add_module(arena, group, outcome->module);
        group->cost += topic == TN_TOPIC_MISFIT ? outcome->misfit_cost : outcome->cost;
    }
    tn_text_free(&g.key);
    if (topic == TN_TOPIC_MISFIT)
        count_blocked(plan, &g);
    if (g.groups.count > 0)
        qsort((void *)g.groups.items, g.groups.count, sizeof(tn_group *), by_stake);
    *out = g.groups;
    return is_whole ? TN_OK : tn_out_of_memory(err);
}

/* ---- Refusing ---- */

static void print_members(tn_text *text, const tn_group *group)
{
    tn_print_outcome(text, group->examples[0]);
    if (group->count > 1)
        tn_text_format(text, " and %zu more", group->count - 1);
}

static void print_offender(tn_text *text, const tn_group *group, const char *fix_before)
{
    const tn_finding *finding = group->examples[0]->misfit;
    tn_text_add(text, "\n  ");
    tn_text_name(text, group->text);
    tn_text_add(text, ": ");
    print_members(text, group);
    if (finding->detail && finding->verdict != TN_VERDICT_REJECTED) {
        tn_text_add(text, ": ");
        tn_text_name(text, finding->detail);
    }
    if (finding->fix && finding->fix != fix_before) {
        tn_text_add(text, "\n    fix: ");
        tn_text_name(text, finding->fix);
    }
}

static tn_status refuse(const tn_plan *plan, tn_error *err)
{
    const tn_target *target = plan->request.target;
    tn_groups misfits;
    TN_TRY(tn_group_outcomes(plan, TN_TOPIC_MISFIT, &misfits, err));
    tn_text text = {0};
    for (const tn_finding *each = plan->breaches; each < plan->breaches + plan->breach_count;
         each++) {
        tn_text_add(&text, "\n  ");
        tn_print_breach(&text, each);
        tn_text_format(&text, "\n    fix: %s", each->fix);
    }
    while (misfits.count > 0 && !plan->accelerates_nothing &&
           misfits.items[misfits.count - 1]->examples[0]->placement != TN_NOWHERE)
        misfits.count--;
    size_t listed = 0;
    for (const char *fix = NULL;
         listed < misfits.count && text.length < sizeof err->message * 2 / 3;
         fix = misfits.items[listed++]->examples[0]->misfit->fix)
        print_offender(&text, misfits.items[listed], fix);
    if (listed < misfits.count)
        tn_text_format(&text, "\n  and %zu more; `tenon check` lists them all",
                       misfits.count - listed);
    tn_error_set(err, TN_UNSUPPORTED, "the model does not fit %s%s:", target->label,
                 plan->accelerates_nothing              ? ", as nothing would be accelerated"
                 : target->fallback == TN_FALLBACK_NONE ? ", which has no fallback"
                                                        : "");
    tn_error_append(err, tn_text_string(&text));
    tn_text_free(&text);
    return TN_UNSUPPORTED;
}

static tn_status note_topic(const tn_plan *plan, tn_topic topic, const tn_options *options,
                            tn_error *err)
{
    tn_groups groups;
    TN_TRY(tn_group_outcomes(plan, topic, &groups, err));
    for (size_t i = 0; i < groups.count; i++) {
        tn_text members = {0};
        print_members(&members, groups.items[i]);
        tn_note(options, "%s: %s", tn_text_string(&members), groups.items[i]->text);
        bool failed = members.failed;
        tn_text_free(&members);
        if (failed)
            return tn_out_of_memory(err);
    }
    return TN_OK;
}

tn_status tn_plan_require_fit(const tn_plan *plan, const tn_options *options, tn_error *err)
{
    if (!plan->fits)
        return refuse(plan, err);
    TN_TRY(note_topic(plan, TN_TOPIC_APPROXIMATION, options, err));
    return note_topic(plan, TN_TOPIC_WARNING, options, err);
}
