/* The check report as JSON, and the page that shows it. */
#include <math.h>
#include <string.h>

#include "base/embedded.h"
#include "report/check.h"
#include "report/prose.h"
#include "report/target_table.h"

typedef struct writer {
    tn_json *json;
    const tn_plan *plan;
    bool splits, with_edges;
    tn_text scratch;
} writer;

/* A node with no name goes by its index. */
static void write_reference(writer *w, const char *key, const tn_outcome *outcome)
{
    w->scratch.length = 0;
    if (outcome && !outcome->name[0])
        tn_text_format(&w->scratch, "node %zu", outcome->index);
    tn_json_string(w->json, key,
                   !outcome           ? NULL
                   : outcome->name[0] ? outcome->name
                                      : tn_text_string(&w->scratch));
}

static void write_if_given(tn_json *json, const char *key, const char *value)
{
    if (value)
        tn_json_string(json, key, value);
}

static void write_edges(writer *w, const tn_outcome *outcome)
{
    tn_json_array(w->json, "sources");
    for (size_t i = 0; i < outcome->source_count; i++)
        tn_json_uint(w->json, NULL, outcome->sources[i]->index);
    tn_json_end_array(w->json);
    tn_json_bool(w->json, "constant", outcome->is_constant);
    if (outcome->result)
        tn_json_string(w->json, "result",
                       tn_tensor_label(&w->plan->graph->module->dims, outcome->result).text);
}

static void write_nodes(writer *w, tn_outcome *const *outcomes, size_t count);

static void write_node(writer *w, const tn_outcome *outcome)
{
    tn_json *json = w->json;
    const tn_finding *finding = &outcome->finding;
    bool has_part = w->splits && outcome->placement != TN_NOWHERE;
    tn_json_object(json, NULL);
    tn_json_uint(json, "index", outcome->index);
    tn_json_string(json, "name", outcome->name);
    tn_json_string(json, "op", outcome->op);
    tn_json_string(json, "verdict", tn_verdict_name(finding->verdict));
    tn_json_string(json, "placement", tn_placement_name(outcome->placement));
    tn_json_string(json, "part", has_part ? tn_part_name(outcome->part) : NULL);
    if (outcome->partition > 0)
        tn_json_int(json, "partition", outcome->partition);
    if (finding->evidence && finding->evidence != w->plan->request.target->evidence)
        tn_write_evidence(json, finding->evidence);
    tn_json_bool(json, "uncertain", finding->is_uncertain);
    write_reference(w, "blocked_by", outcome->blocked_by);
    w->scratch.length = 0;
    tn_print_reason(&w->scratch, outcome);
    tn_json_string(json, "reason", tn_text_string(&w->scratch));
    tn_json_bool(json, "folded", outcome->is_folded);
    tn_json_number(json, "compute", outcome->cost);
    write_if_given(json, "cause", outcome->misfit ? outcome->misfit->cause : NULL);
    write_if_given(json, "fix", outcome->blocked_by ? NULL : finding->fix);
    write_if_given(json, "warning", finding->warning);
    write_if_given(json, "approximation", outcome->approximation);
    if (w->with_edges)
        write_edges(w, outcome);
    if (outcome->inner_count > 0)
        write_nodes(w, outcome->inner, outcome->inner_count);
    tn_json_end_object(json);
}

static void write_nodes(writer *w, tn_outcome *const *outcomes, size_t count)
{
    tn_json_array(w->json, "nodes");
    for (size_t i = 0; i < count; i++)
        write_node(w, outcomes[i]);
    tn_json_end_array(w->json);
}

static void write_problems(writer *w, const tn_groups *misfits)
{
    tn_json_array(w->json, "problems");
    for (size_t i = 0; i < misfits->count; i++) {
        const tn_group *group = misfits->items[i];
        tn_json_object(w->json, NULL);
        tn_json_string(w->json, "cause", group->text);
        tn_json_string(w->json, "fix", group->examples[0]->misfit->fix);
        tn_json_uint(w->json, "count", group->count);
        write_reference(w, "first_node", group->examples[0]);
        tn_json_number(w->json, "compute", group->cost);
        tn_json_uint(w->json, "blocked_nodes", group->blocked_count);
        tn_json_number(w->json, "blocked_compute", group->blocked_cost);
        tn_json_number(w->json, "gain", group->is_ranked ? group->gain : NAN);
        tn_json_string(w->json, "condition", group->examples[0]->misfit->condition);
        tn_json_array(w->json, "modules");
        for (int k = 0; k < TN_GROUP_EXAMPLES && group->modules[k]; k++)
            tn_json_string(w->json, NULL, group->modules[k]);
        tn_json_end_array(w->json);
        tn_json_end_object(w->json);
    }
    tn_json_end_array(w->json);
}

static void write_breaches(tn_json *json, const tn_plan *plan)
{
    tn_json_array(json, "model_problems");
    for (size_t i = 0; i < plan->breach_count; i++) {
        tn_json_object(json, NULL);
        tn_json_string(json, "cause", plan->breaches[i].cause);
        tn_json_string(json, "detail", plan->breaches[i].detail);
        tn_json_string(json, "fix", plan->breaches[i].fix);
        tn_json_end_object(json);
    }
    tn_json_end_array(json);
}

static void write_warnings(writer *w, const tn_check_result *result)
{
    tn_json_array(w->json, "warnings");
    const tn_groups *slow = &result->groups[TN_TOPIC_DATA_DEPENDENT];
    w->scratch.length = 0;
    for (size_t i = 0; i < slow->count; i++)
        tn_text_format(&w->scratch, "%s%s", i > 0 ? ", " : TN_DATA_DEPENDENT_WARNING ": ",
                       slow->items[i]->text);
    if (slow->count > 0)
        tn_json_string(w->json, NULL, tn_text_string(&w->scratch));
    static const tn_topic topics[] = {TN_TOPIC_WARNING, TN_TOPIC_APPROXIMATION};
    for (size_t k = 0; k < TN_COUNT(topics); k++)
        for (size_t i = 0; i < result->groups[topics[k]].count; i++)
            tn_json_string(w->json, NULL, result->groups[topics[k]].items[i]->text);
    tn_json_end_array(w->json);
}

static void write_parts(tn_json *json, const tn_check_result *result)
{
    tn_json_object(json, "parts");
    for (int part = 0; part < TN_PART_COUNT; part++) {
        tn_json_object(json, tn_part_name((tn_part)part));
        tn_json_uint(json, "nodes", result->part_counts[part]);
        tn_json_number(json, "compute", result->plan->part_costs[part]);
        tn_json_end_object(json);
    }
    tn_json_end_object(json);
}

void tn_json_words(tn_json *json, const char *key, const tn_words *words)
{
    tn_json_array(json, key);
    for (size_t i = 0; i < words->count; i++)
        tn_json_string(json, NULL, words->items[i]);
    tn_json_end_array(json);
}

/* The page wants the graph's edges. */
static void write_members(tn_json *json, const tn_check_result *result, bool with_edges)
{
    const tn_plan *plan = result->plan;
    const tn_target *target = plan->request.target;
    writer w = {json, plan, target->fallback == TN_FALLBACK_SPLIT, with_edges, {0}};
    size_t running = plan->outcome_count - result->folded_count;
    tn_json_string(json, "format", "tenon_check_v1");
    tn_json_string(json, "model", result->model);
    tn_write_target_used(json, target);
    tn_json_int(json, "opset", plan->opset);
    tn_json_bool(json, "fits", plan->fits);
    tn_json_bool(json, "passed", result->passed);
    write_if_given(json, "regression", result->regression);
    tn_json_uint(json, "total_nodes", plan->outcome_count);
    tn_json_uint(json, "unsupported_nodes", result->unsupported_count);
    tn_json_words(json, "unsupported_ops", &result->unsupported_ops);
    tn_json_number(json, "accelerated_compute", result->accelerated_share);
    tn_json_number(json, "accelerated_node_share",
                   (double)result->placed_counts[TN_ON_ACCELERATOR] / (double)TN_MAX(running, 1));
    tn_json_number(json, "compute", plan->cost);
    if (w.splits && plan->fits)
        write_parts(json, result);
    tn_json_number(json, "added_compute", result->added_cost);
    tn_json_number(json, "bytes_in", result->entering_bytes);
    tn_json_number(json, "bytes_out", result->leaving_bytes);
    tn_json_int(json, "partitions", plan->partition_count);
    write_breaches(json, plan);
    write_problems(&w, &result->groups[TN_TOPIC_MISFIT]);
    write_warnings(&w, result);
    tn_json_words(json, "notes", &target->notes);
    write_nodes(&w, plan->outcomes, plan->outcome_count);
    tn_text_absorb(json->text, &w.scratch);
}

void tn_write_check_json(tn_text *text, const tn_check_result *result)
{
    tn_json json = {.text = text};
    tn_json_object(&json, NULL);
    write_members(&json, result, false);
    tn_json_end_object(&json);
}

/* ---- The page ---- */

static const char *page_part(const char *name)
{
    for (const tn_embedded_file *file = tn_embedded_pages; file->name; file++)
        if (!strcmp(file->name, name))
            return file->bytes;
    return "";
}

static void write_page_data(tn_text *text, const tn_check_result *result)
{
    tn_json json = {.text = text};
    tn_text answer = {0}, basis = {0};
    tn_print_basis(&basis, result);
    tn_print_answer(&answer, result);
    tn_json_object(&json, NULL);
    tn_json_string(&json, "answer", tn_text_string(&answer));
    tn_json_string(&json, "basis", tn_text_string(&basis));
    tn_json_string(&json, "label", result->plan->request.target->label);
    tn_json_string(&json, "source", result->plan->request.target->source);
    write_members(&json, result, true);
    tn_json_end_object(&json);
    tn_text_absorb(text, &answer);
    tn_text_absorb(text, &basis);
}

/* The model's names reach the page only as JSON, which its script puts into text nodes. */
void tn_write_check_page(tn_text *text, const tn_check_result *result)
{
    const char *rest = page_part("frame");
    for (const char *slot; (slot = strstr(rest, "{{"));) {
        tn_text_append(text, rest, (size_t)(slot - rest));
        char name[16] = "";
        size_t length = strcspn(slot + 2, "}");
        strncat(name, slot + 2, TN_MIN(length, sizeof name - 1));
        if (!strcmp(name, "data"))
            write_page_data(text, result);
        else
            tn_text_add(text, page_part(name));
        rest = slot + length + 4;
    }
    tn_text_add(text, rest);
}
