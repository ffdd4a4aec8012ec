/* Bringing a graph to one version of ONNX's operator set. */
#include "fit/opset.h"

#include <string.h>

#include "fit/rewrites/rewrites.h"
#include "ops/network/attention.h"
#include "ops/network/resample.h"
#include "ops/table.h"
#include "ops/widen.h"
#include "target/target.h"

/* For a model that names none, as Graph IR does not. */
#define DEFAULT_OPSET 18
/* ONNX Runtime 1.32 does not load opset 29, and lacks kernels at 28, such as QuantizeLinear's. */
#define NEWEST_USUAL_OPSET 27
#define LONGEST_REFUSAL 2000

typedef struct converter {
    const tn_module *module;
    int opset;
    tn_arena arena;
    tn_map refused; /* operators that `offenders` names already */
    tn_text offenders;
    size_t misfit_count;
} converter;

static bool is_graph_ir(const tn_node *node)
{
    return !strcmp(node->domain, "mlx");
}

/* Runtimes do not have these. */
static bool is_preview(const tn_node *node)
{
    return node->op && !strcmp(node->domain, "ai.onnx.preview");
}

static bool accepts(void *context, const tn_node *node)
{
    const converter *c = context;
    if ((c->opset < TN_DROPPED_WINDOW_OPSET && tn_drops_last_window(node)) ||
        tn_resizes_to_disputed_size(node))
        return false;
    if (c->opset >= 25 && tn_counts_split_heads(node))
        return false;
    return !is_graph_ir(node) && !is_preview(node) && tn_fits_opset(c->module, node, c->opset);
}

/* Pooling that only the checker disputes, as it did in the source. */
static bool is_no_worse(const converter *c, const tn_node *node)
{
    return node->opset < TN_DROPPED_WINDOW_OPSET && tn_drops_last_window(node) &&
           tn_fits_opset(c->module, node, c->opset);
}

static tn_goal goal_of(converter *c)
{
    /* Many operators took bfloat16 only in a later opset. */
    static const tn_rewrite last_resorts[] = {
        {.rule = {"compute_in_float32", tn_compute_in_float32, false}}, {.rule = {0}}};
    static const tn_rewrite *const rewrites[] = {tn_opset_rewrites, last_resorts, NULL};
    return (tn_goal){.accepts = accepts, .rewrite_lists = rewrites, .context = c};
}

int tn_natural_opset(const tn_module *module)
{
    int opset = tn_module_opset(module, "");
    if (opset <= NEWEST_USUAL_OPSET)
        return opset == 0 ? DEFAULT_OPSET : TN_MAX(opset, TN_OLDEST_WRITTEN_OPSET);
    converter usual = {.module = module, .opset = NEWEST_USUAL_OPSET};
    tn_goal goal = goal_of(&usual);
    for (tn_node *node = module->graph->first; node; node = node->next)
        if (!tn_has_subgraphs(node) && !accepts(&usual, node) && !tn_could_fit(node, &goal))
            return opset;
    return NEWEST_USUAL_OPSET;
}

static int first_opset_for(const converter *c, const tn_node *node)
{
    converter later = {.module = c->module};
    tn_goal goal = goal_of(&later);
    for (later.opset = c->opset + 1; later.opset <= TN_NEWEST_OPSET; later.opset++)
        if (accepts(&later, node) || tn_could_fit((tn_node *)node, &goal))
            return later.opset;
    return 0;
}

static void record(void *context, const tn_node *node, const char *why)
{
    converter *c = context;
    if (is_no_worse(c, node))
        return;
    c->misfit_count++;
    if (tn_map_get(&c->refused, node->type) || c->offenders.length > LONGEST_REFUSAL)
        return;
    c->offenders.failed |= !tn_map_put(&c->refused, node->type, c);
    tn_text_add(&c->offenders, "\n  ");
    tn_text_name(&c->offenders, tn_node_label(node).text);
    tn_text_add(&c->offenders, ": ");
    int needed = first_opset_for(c, node);
    if (is_graph_ir(node))
        tn_text_add(&c->offenders, "this Graph IR primitive has no ONNX form");
    else if (needed)
        tn_text_format(&c->offenders, "it needs opset %d or later", needed);
    else
        tn_text_add(&c->offenders, node->op ? "that opset has no such form" : "unknown operator");
    if (why[0])
        tn_text_format(&c->offenders, "; %s", why);
}

tn_status tn_convert_opset(tn_graph *graph, int opset, tn_error *err)
{
    converter c = {.module = graph->module, .opset = opset, .refused = {.arena = &c.arena}};
    tn_goal goal = goal_of(&c);
    goal.on_misfit = record;
    tn_status status = tn_fit(graph, &goal, err);
    if (status == TN_OK && c.misfit_count > 0) {
        status = tn_fail(err, TN_UNSUPPORTED,
                         "%zu node%s cannot be written at opset %d:", c.misfit_count,
                         c.misfit_count == 1 ? "" : "s", opset);
        tn_error_append(err, tn_text_string(&c.offenders));
    }
    tn_text_free(&c.offenders);
    tn_arena_free(&c.arena);
    return status;
}
