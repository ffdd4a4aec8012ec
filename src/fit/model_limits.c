/* Holding a model as a whole against a target's limits. */
#include <string.h>

#include "fit/planning.h"
#include "onnx/encode.h"

#define CONVERT_FIXES "`tenon convert --target` lowers it; check without --as-written to see how"

/* The version that an empty model is written with; 0 when out of memory. */
static int ir_for_opset(tn_module *module, int opset)
{
    tn_named_graph empty = {.graph = &(tn_graph){.module = module}};
    return tn_choose_versions(&empty, opset) ? empty.ir_version : 0;
}

int tn_opset_within_ir(const tn_plan *plan, int opset)
{
    const tn_target *target = plan->request.target;
    int least = TN_MAX(target->first_opset, TN_OLDEST_WRITTEN_OPSET);
    while (target->model.ir_version && opset > least &&
           ir_for_opset(plan->graph->module, opset) > target->model.ir_version)
        opset--;
    return opset;
}

/* False when out of memory, as a NULL text is taken to be. */
static bool add_finding(tn_plan *plan, tn_finding finding)
{
    tn_finding *all = tn_arena_grow(&plan->graph->module->arena, plan->breaches, plan->breach_count,
                                    sizeof finding);
    if (!all || !finding.cause)
        return false;
    all[plan->breach_count++] = finding;
    plan->breaches = all;
    return true;
}

static bool add_breach(tn_plan *plan, const char *cause, const char *detail, const char *fix)
{
    return detail && add_finding(plan, (tn_finding){.verdict = TN_VERDICT_UNSUPPORTED,
                                                    .evidence = plan->request.target->evidence,
                                                    .cause = cause,
                                                    .detail = detail,
                                                    .fix = fix});
}

static bool check_domain(tn_plan *plan, const tn_opset *import)
{
    const tn_model_limits *limits = &plan->request.target->model;
    tn_arena *arena = &plan->graph->module->arena;
    for (size_t i = 0; i < limits->domain_count; i++) {
        const tn_domain_range *range = &limits->domains[i];
        bool is_newer = import->version > range->last_opset;
        if (strcmp(range->domain, import->domain) != 0 ||
            (!is_newer && import->version >= range->first_opset))
            continue;
        return add_breach(
            plan,
            tn_arena_format(arena, "the target takes %s %s opset %d", range->domain,
                            is_newer ? "up to" : "from",
                            is_newer ? range->last_opset : range->first_opset),
            tn_arena_format(arena, "the model imports %d", import->version),
            "export at an opset that it takes; `tenon convert` drops an import that no node uses");
    }
    return true;
}

/* Those of the file as it is, or else those that `convert` would write. */
static bool check_versions(tn_plan *plan)
{
    tn_module *module = plan->graph->module;
    const tn_model_limits *limits = &plan->request.target->model;
    if (limits->ir_version == 0 && limits->domain_count == 0)
        return true;
    bool is_of_file = plan->request.as_written && module->ir_version > 0;
    tn_named_graph written = {.graph = plan->graph};
    if (!tn_choose_versions(&written, plan->opset))
        return false;
    const tn_opset *imports = is_of_file ? module->opsets : written.imports;
    for (size_t i = 0; i < (is_of_file ? module->opset_count : written.import_count); i++)
        if (!check_domain(plan, &imports[i]))
            return false;

    int64_t version = is_of_file ? module->ir_version : written.ir_version;
    if (limits->ir_version == 0 || version <= limits->ir_version)
        return true;
    bool is_by_type =
        written.ir_version > TN_MAX(ir_for_opset(module, plan->opset), limits->ir_version);
    return add_breach(plan,
                      tn_arena_format(&module->arena, "the target reads IR versions up to %d",
                                      limits->ir_version),
                      tn_arena_format(&module->arena, "the model %s %" PRId64,
                                      is_of_file ? "has" : "needs", version),
                      is_by_type   ? "export the model without the element types that are newer"
                      : is_of_file ? CONVERT_FIXES
                                   : "choose an earlier opset");
}

/* What folding would remove does not count, and what it would make does. */
static bool add_up_weights(const tn_plan *plan, double *bytes)
{
    tn_map seen = {.arena = &plan->graph->module->arena};
    for (size_t i = 0; i <= plan->piece_count; i++) {
        const tn_node *node = i < plan->piece_count ? plan->pieces[i].node : plan->graph->result;
        for (int k = 0; k < node->input_count + node->capture_count; k++) {
            tn_value *value = node->inputs[k];
            if (!value || !value->is_constant || value->is_input ||
                tn_piece_of(plan, value->producer) || !tn_shape_is_known(&value->tensor) ||
                tn_map_find(&seen, (void *)&value, sizeof(tn_value *)))
                continue;
            *bytes +=
                (double)(value->stored.size ? value->stored.size : tn_byte_size(&value->tensor));
            if (!tn_map_store(&seen, (void *)&value, sizeof(tn_value *), value))
                return false;
        }
    }
    return true;
}

static const char *with_size(tn_arena *arena, const char *words, double bytes)
{
    tn_text size = {0};
    tn_text_quantity(&size, bytes, "B");
    const char *text = size.failed ? NULL : tn_arena_format(arena, "%s %s", words, size.bytes);
    tn_text_free(&size);
    return text;
}

static bool check_weights(tn_plan *plan)
{
    tn_arena *arena = &plan->graph->module->arena;
    double most = (double)plan->request.target->model.weight_bytes, bytes = 0;
    if (most > 0 && !add_up_weights(plan, &bytes))
        return false;
    return bytes <= most ||
           add_breach(plan, with_size(arena, "the target takes weights of up to", most),
                      with_size(arena, "the model has", bytes),
                      "quantize the model, or cut it in two with --inputs and --outputs");
}

static bool check_fixed(tn_plan *plan)
{
    const tn_graph *graph = plan->graph;
    for (int i = 0; i < graph->input_count + tn_output_count(graph); i++) {
        int output = i - graph->input_count;
        const tn_value *value = output < 0 ? graph->inputs[i] : tn_output(graph, output);
        if (tn_shape_is_known(&value->tensor))
            continue;
        const char *detail =
            tn_arena_format(&graph->module->arena, "'%s' is %s",
                            output < 0 ? value->name : graph->output_names[output],
                            tn_tensor_label(&graph->module->dims, &value->tensor).text);
        return add_breach(plan, "the target needs inputs and outputs of fixed shapes", detail,
                          output < 0
                              ? "give the sizes with --dim NAME=SIZE or --shape INPUT=1x3x224x224"
                              : "cut the model with --outputs, before sizes follow from the data");
    }
    return true;
}

tn_status tn_find_breaches(tn_plan *plan, tn_judge *judge, tn_error *err)
{
    const tn_model_limits *limits = &plan->request.target->model;
    bool is_whole = check_versions(plan) && check_weights(plan) &&
                    (!limits->needs_fixed_shapes || check_fixed(plan));
    for (size_t i = 0; i < limits->interface.require.count && is_whole; i++) {
        tn_finding finding =
            tn_judge_interface(judge, plan->graph, &limits->interface.require.items[i]);
        is_whole = tn_is_taken(&finding) || add_finding(plan, finding);
    }
    return is_whole ? TN_OK : tn_out_of_memory(err);
}
