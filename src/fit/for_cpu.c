/* Compiling for the cpu target, and naming all that it cannot run. */
#include <stdio.h>
#include <string.h>

#include "base/options.h"
#include "base/shell.h"
#include "fit/for_cpu.h"
#include "fit/search.h"
#include "ops/constant.h"
#include "ops/handled.h"
#include "ops/infer.h"
#include "ops/table.h"
#include "ops/widen.h"
#include "passes/canonical.h"
#include "passes/driver.h"
#include "passes/pin_ranks.h"
#include "passes/raise.h"
#include "passes/rules.h"
#include "passes/verify.h"

/* The nodes of one operator that cannot run. */
typedef struct misfit {
    const tn_node *first;
    const char *why;
    size_t count;
} misfit;

typedef struct findings {
    const tn_module *module;
    tn_arena arena;
    tn_map by_operator;
    misfit **misfits;
    size_t count;
    const tn_node *untyped; /* a node that cannot be fitted because an input's type is unknown */
    const tn_node *approximable; /* the latest node that an approximation would have fitted */
    bool failed;
} findings;

static bool names_operator(const char *spelling, const tn_node *node)
{
    const char *colon = strrchr(spelling, ':');
    const char *domain = node->domain[0] ? node->domain : colon == spelling ? "" : "ai.onnx";
    bool same_domain = colon ? strlen(domain) == (size_t)(colon - spelling) &&
                                   !strncmp(spelling, domain, strlen(domain))
                             : !node->domain[0];
    return !strcmp(spelling, "*") ||
           (same_domain && !strcmp(colon ? colon + 1 : spelling, node->type));
}

static bool is_left_to_application(const tn_options *options, const tn_node *node)
{
    size_t cursor = 0;
    for (const char *list; (list = tn_option_next(options, "allow-custom", &cursor));)
        for (size_t length; *list; list += length + (list[length] != '\0')) {
            char allowed[512];
            length = strcspn(list, ",");
            snprintf(allowed, sizeof allowed, "%.*s", (int)length, list);
            if (names_operator(allowed, node))
                return true;
        }
    return tn_options_find_operator(options, node->domain, node->type) != NULL;
}

static bool accepts(void *context, const tn_node *node)
{
    (void)context;
    return tn_is_primitive(node) && tn_fits_opset(node->graph->module, node, TN_NEWEST_OPSET);
}

tn_goal tn_cpu_goal(void)
{
    static const tn_rewrite widen = {.rule = {"compute_in_float32", tn_compute_in_float32, false}};
    return (tn_goal){.accepts = accepts, .widener = &widen};
}

static void record_offer(void *context, const tn_node *node, const tn_rewrite *step)
{
    (void)step;
    ((findings *)context)->approximable = node;
}

static void record(void *context, const tn_node *node, const char *why)
{
    findings *found = context;
    if (is_left_to_application(found->module->options, node))
        return;
    if (node->op && tn_has_untyped_input(node)) {
        found->untyped = found->untyped ? found->untyped : node;
        return;
    }
    if (node == found->approximable)
        why = "it can only be approximated, which `package --allow-approximate` does";
    const char *key = tn_arena_format(&found->arena, "%s:%s", node->domain, node->type);
    misfit *entry = key ? tn_map_get(&found->by_operator, key) : NULL;
    if (!entry) {
        misfit fresh = {node, tn_arena_string(&found->arena, why, strlen(why)), 0};
        entry = tn_arena_copy(&found->arena, &fresh, sizeof fresh);
        misfit **list = tn_arena_grow(&found->arena, found->misfits, found->count, sizeof entry);
        if (!key || !fresh.why || !entry || !list || !tn_map_put(&found->by_operator, key, entry)) {
            found->failed = true;
            return;
        }
        found->misfits = list;
        list[found->count++] = entry;
    }
    entry->count++;
}

static void describe(tn_text *text, const misfit *entry)
{
    const tn_node *node = entry->first;
    const char *domain = node->domain[0] ? node->domain : "ai.onnx";
    tn_error unhandled;
    tn_text_add(text, node->op ? "\n  " : "\n  Custom(\"");
    tn_text_name(text, node->type);
    tn_text_add(text, node->op ? ", domain " : "\"), domain ");
    tn_text_name(text, domain);
    tn_text_format(text, ": %zu node%s, first ", entry->count, entry->count == 1 ? "" : "s");
    tn_text_name(text, tn_node_label(node).text);
    if (node->op)
        tn_text_format(text, ": unsupported here: %s",
                       entry->why[0] ? entry->why
                                     : "no kernel or rule takes its types and attributes");
    else if (tn_check_handled(node, &unhandled) != TN_OK)
        tn_text_format(text, ": %s", unhandled.message);
    else if (node->domain[0])
        tn_text_add(text, ": unknown operator");
    else
        tn_text_format(text, ": unknown operator at opset %d", node->opset);
}

static tn_status refuse(const findings *found, tn_error *err)
{
    if (found->failed)
        return tn_out_of_memory(err);
    if (found->count == 0 && found->untyped)
        return tn_fail(err, TN_UNSUPPORTED,
                       "%s cannot be compiled, because the type of a custom operator's output is "
                       "unknown; declare it in the model's value_info",
                       tn_node_label(found->untyped).text);
    if (found->count == 0)
        return TN_OK;

    tn_text text = {0};
    size_t listed = 0;
    while (listed < found->count && text.length < sizeof err->message - 1200)
        describe(&text, found->misfits[listed++]);
    if (listed < found->count)
        tn_text_format(&text, "\n  and %zu more; `tenon check` lists them all",
                       found->count - listed);
    const tn_node *first = found->misfits[0]->first;
    const char *them = found->count == 1 ? "it" : "them";
    tn_text_format(&text,
                   "\nExport the model without %s, cut %s off with --inputs or --outputs, or "
                   "package with --allow-custom %s:%s and register a kernel in your application.",
                   them, them, tn_shell_word(first->domain[0] ? first->domain : "ai.onnx").text,
                   tn_shell_word(first->type).text);
    tn_error_set(err, TN_UNSUPPORTED, "%zu operator%s cannot run:", found->count,
                 found->count == 1 ? "" : "s");
    tn_error_append(err, tn_text_string(&text));
    tn_text_free(&text);
    return TN_UNSUPPORTED;
}

static void note_approximation(void *context, const tn_node *node, const tn_rewrite *step)
{
    const findings *found = context;
    if (step->rule.approximate)
        tn_note(found->module->options, "%s is only approximated, so the results change",
                tn_node_label(node).text);
}

static tn_status fit_to_primitives(tn_graph *graph, bool approximates, tn_error *err)
{
    findings found = {.module = graph->module, .by_operator.arena = &found.arena};
    tn_goal goal = tn_cpu_goal();
    goal.on_misfit = record;
    goal.on_offer = record_offer;
    goal.on_step = note_approximation;
    goal.allow_approximate = approximates;
    goal.context = &found;
    tn_status status = tn_fit(graph, &goal, err);
    if (status == TN_OK)
        status = refuse(&found, err);
    tn_arena_free(&found.arena);
    return status;
}

/* Once it is widened, its constants are too coarse to be recognized. */
static bool is_half_gelu(void *context, tn_node *whole, const tn_parts *parts)
{
    (void)context, (void)parts;
    return tn_is(whole, "Gelu") && whole->outputs[0]->tensor.dtype == TN_FLOAT16;
}

static bool has_halves(const tn_graph *graph)
{
    const tn_node *node = graph->first;
    while (node && (node->output_count == 0 || node->outputs[0]->tensor.dtype != TN_FLOAT16))
        node = node->next;
    return node != NULL;
}

static tn_status compile(tn_graph *graph, bool approximates, bool runs_now, tn_error *err)
{
    bool optimize = true;
    TN_TRY(tn_option_bool(graph->module->options, "optimize", &optimize, err));
    if (optimize) {
        TN_TRY(tn_canonicalize(graph, err));
        TN_RUN_PASS(tn_run_sweep, graph, TN_RULES(tn_keep_embeddings_tied), err);
        TN_RUN_PASS(tn_hoist_from_loops, graph, err);
        if (has_halves(graph))
            TN_RUN_PASS(tn_raise_formulas, graph, is_half_gelu, NULL, err);
    } else {
        TN_RUN_PASS(tn_inline_branches, graph, err);
    }
    TN_RUN_PASS(tn_pin_declared_ranks, graph, err);
    TN_TRY(fit_to_primitives(graph, approximates, err));
    if (optimize)
        TN_RUN_PASS(tn_simplify, graph, err);
    if (optimize && runs_now)
        TN_TRY(tn_keep_half_weights(graph, err));
    return tn_fold_constants(graph, err);
}

tn_status tn_compile_for_cpu(tn_graph *graph, tn_error *err)
{
    return compile(graph, false, true, err);
}

tn_status tn_compile_for_package(tn_graph *graph, tn_error *err)
{
    bool approximates = false;
    TN_TRY(tn_option_bool(graph->module->options, "allow-approximate", &approximates, err));
    return compile(graph, approximates, false, err);
}
