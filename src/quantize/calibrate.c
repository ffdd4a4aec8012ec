/* Calibrating a graph on samples. */
#include "quantize/calibrate.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ops/constant.h"
#include "quantize/ranges.h"
#include "quantize/roles.h"
#include "session/sample_run.h"

tn_status tn_wants_calibration(const tn_options *options, bool *wanted, tn_error *err)
{
    *wanted = false;
    TN_TRY(tn_option_bool(options, "calibrate", wanted, err));
    if (*wanted && options->samples.count == 0)
        return tn_fail(err, TN_INVALID_ARGUMENT,
                       "calibration needs samples of real data, and none were given");
    if (!*wanted && (tn_option_text(options, "calibration", NULL) ||
                     tn_option_text(options, "keep-float", NULL)))
        return tn_fail(err, TN_INVALID_ARGUMENT,
                       "--calibration and --keep-float apply only with --calibrate DATA");
    return TN_OK;
}

/* ---- keep-float ---- */

/* A layer goes by its own name, by its result's, and by that of its activation's result. */
static bool is_named(const tn_node *node, const char *name, size_t length)
{
    const tn_value *result = node->output_count > 0 ? node->outputs[0] : NULL;
    const tn_node *next = result ? tn_only_consumer(result) : NULL;
    const char *names[] = {node->name, node->origin ? node->origin->name : NULL,
                           result ? result->name : NULL,
                           next && tn_is_fused_activation(next) ? next->outputs[0]->name : NULL};
    for (size_t i = 0; i < TN_COUNT(names); i++)
        if (names[i] && length > 0 && strlen(names[i]) == length && !memcmp(names[i], name, length))
            return true;
    return false;
}

static bool has_node(const tn_graph *graph, const char *name, size_t length)
{
    for (const tn_node *node = graph->first; node; node = node->next)
        if (is_named(node, name, length))
            return true;
    return false;
}

typedef struct name_list {
    tn_string *items;
    size_t count;
} name_list;

/* Each value of the option is one name or, failing that, several with commas between. */
static tn_status read_kept_names(const tn_graph *graph, name_list *names, tn_error *err)
{
    size_t cursor = 0;
    for (const char *text; (text = tn_option_next(graph->module->options, "keep-float", &cursor));)
        for (size_t length; *text; text += length + (text[length] != '\0')) {
            length = has_node(graph, text, strlen(text)) ? strlen(text) : strcspn(text, ",");
            if (!has_node(graph, text, length))
                return tn_fail(err, TN_INVALID_ARGUMENT,
                               "--keep-float: no node to be quantized is named '%.*s'; `tenon "
                               "compare` lists the layers",
                               (int)length, text);
            names->items =
                tn_arena_grow(&graph->module->arena, names->items, names->count, sizeof(tn_string));
            if (!names->items)
                return tn_out_of_memory(err);
            names->items[names->count++] = (tn_string){text, length};
        }
    return TN_OK;
}

/* ---- The nodes that stay in float ---- */

typedef struct exemptions {
    name_list named;
    /* By address. Nodes made since the plan are known only by their origins. */
    tn_map host_origins, accelerated_nodes;
} exemptions;

static bool has_address(const tn_map *set, const void *address)
{
    uintptr_t key = (uintptr_t)address;
    return tn_map_find(set, &key, sizeof key) != NULL;
}

static tn_status exempt_host(const tn_plan *plan, exemptions *exempt, tn_error *err)
{
    for (size_t i = 0; i < plan->main_piece_count; i++) {
        tn_node *node = plan->pieces[i].node;
        bool is_on_host = plan->pieces[i].placement != TN_ON_ACCELERATOR;
        uintptr_t key = is_on_host ? (uintptr_t)node->origin : (uintptr_t)node;
        if (!tn_map_store(is_on_host ? &exempt->host_origins : &exempt->accelerated_nodes, &key,
                          sizeof key, node))
            return tn_out_of_memory(err);
    }
    return TN_OK;
}

static bool keeps_float(void *context, const tn_node *node)
{
    const exemptions *exempt = context;
    for (size_t i = 0; i < exempt->named.count; i++)
        if (is_named(node, exempt->named.items[i].bytes, exempt->named.items[i].length))
            return true;
    return has_address(&exempt->host_origins, node->origin) &&
           !has_address(&exempt->accelerated_nodes, node);
}

/* ---- Measuring ---- */

typedef struct survey {
    const tn_quantize_plan *plan;
    tn_range *ranges; /* by tensor */
    bool counts;      /* the second pass, which fills the histograms */
    int not_finite;   /* a tensor that held NaN or infinity, or -1 */
} survey;

/* The watched tensors are named by their numbers. */
static bool observe(void *context, const tn_step *step)
{
    survey *s = context;
    int index = (int)strtol(step->output_names[0], NULL, 10);
    const float *values = step->outputs[0].data;
    size_t count = tn_array_count(&step->outputs[0]);
    if (s->counts)
        tn_range_count(&s->ranges[index], values, count);
    else if (!tn_range_widen(&s->ranges[index], values, count) && s->not_finite < 0)
        s->not_finite = index;
    return true;
}

static tn_status watch_tensors(const tn_quantize_plan *plan, tn_graph **out, tn_error *err)
{
    tn_module *module = plan->graph->module;
    tn_graph *copy = *out = tn_graph_clone(plan->graph);
    const char **names = copy ? TN_NEW(&module->arena, const char *, tn_graph_number(copy)) : NULL;
    if (!names)
        return tn_out_of_memory(err);
    for (int i = 0; i < plan->tensor_count; i++)
        if (plan->tensors[i].same_as < 0 &&
            !(names[plan->tensors[i].value->id] = tn_arena_format(&module->arena, "%d", i)))
            return tn_out_of_memory(err);
    return tn_add_taps(copy, names, true, err);
}

static tn_label place_of(const tn_value *value)
{
    tn_label label;
    if (value->producer)
        return tn_node_label(value->producer);
    snprintf(label.text, sizeof label.text, "input '%s'", value->name);
    return label;
}

static void note_unseen_ranges(const survey *s)
{
    const tn_value *first = NULL;
    int count = 0;
    for (int i = 0; i < s->plan->tensor_count; i++) {
        const tn_quantized_tensor *tensor = &s->plan->tensors[i];
        if (tensor->same_as < 0 && s->ranges[i].lowest == s->ranges[i].highest && count++ == 0)
            first = tensor->value;
    }
    if (first)
        tn_note(s->plan->graph->module->options,
                "%d tensor%s 0 in every sample, first at %s; other values will be rounded to whole "
                "numbers there, so calibrate on data that reaches %s",
                count, count == 1 ? " was" : "s were", place_of(first).text,
                count == 1 ? "it" : "them");
}

static void note_earlier_rounding(const tn_graph *whole)
{
    const tn_node *node = whole->first;
    while (node && !tn_is(node, "QuantizeLinear") && !tn_is(node, "DynamicQuantizeLinear"))
        node = node->next;
    if (node)
        tn_note(whole->module->options,
                "the model is quantized already, first at %s, and its float pipe keeps that "
                "rounding; to see what int8 costs, start from the float32 model",
                tn_node_label(node).text);
}

static tn_status run_samples(const tn_calibration *job, tn_sample_run *trial, survey *s,
                             tn_error *err)
{
    const tn_sample_set all = {.count = job->graph->module->options->samples.count};
    const tn_sample_set *set = job->samples.count > 0 ? &job->samples : &all;
    for (size_t i = 0; i < set->count; i++) {
        size_t place = tn_sample_place(set, i);
        TN_TRY(tn_sample_run_fetch(trial, set->first + place, NULL, err));
        TN_TRY(tn_sample_run_execute(trial, trial, place, err));
        if (job->seen && !tn_remember_sample(job->seen, trial->inputs, trial->model->input_count))
            return tn_out_of_memory(err);
        const tn_value *value = s->not_finite >= 0 ? s->plan->tensors[s->not_finite].value : NULL;
        if (value)
            return tn_fail(err, TN_INVALID_INPUT,
                           "sample %zu gives NaN or infinity in %s, which int8 cannot hold; check "
                           "the sample, or leave the layers around it out with --keep-float",
                           place + 1, place_of(value).text);
    }
    return TN_OK;
}

static tn_status measure(const tn_calibration *job, tn_quantize_plan *plan, bool by_histogram,
                         tn_sample_run *trial, tn_error *err)
{
    tn_module *module = job->graph->module;
    survey s = {plan, TN_NEW(&module->arena, tn_range, plan->tensor_count), false, -1};
    tn_graph *parts[] = {job->preamble ? tn_graph_clone(job->preamble) : NULL, NULL};
    if (!s.ranges || (job->preamble && !parts[0]))
        return tn_out_of_memory(err);
    TN_TRY(watch_tensors(plan, &parts[1], err));
    TN_TRY(tn_sample_run_open(trial, job->whole, parts, TN_COUNT(parts), err));
    tn_session_observe(trial->session, observe, &s);
    TN_TRY(run_samples(job, trial, &s, err));
    note_unseen_ranges(&s);
    s.counts = by_histogram;
    if (by_histogram)
        TN_TRY(run_samples(job, trial, &s, err));
    for (int i = 0; i < plan->tensor_count; i++)
        plan->tensors[i].scale = tn_range_scale(&s.ranges[i]);
    return TN_OK;
}

tn_status tn_calibrate_and_quantize(const tn_calibration *job, tn_scales *scales, tn_error *err)
{
    const tn_quantization *scheme = &job->target->quantization;
    int by_histogram = scheme->activations == TN_RANGE_HISTOGRAM;
    tn_arena *arena = &job->graph->module->arena;
    exemptions kept = {.host_origins.arena = arena, .accelerated_nodes.arena = arena};
    TN_TRY(tn_option_choice(job->graph->module->options, "calibration", "minmax histogram",
                            &by_histogram, err));
    TN_TRY(tn_fold_constants(job->graph, err));
    TN_TRY(tn_name_layers(job->graph, err));
    TN_TRY(read_kept_names(job->graph, &kept.named, err));
    if (job->plan && scheme->is_used && job->target->is_accelerator)
        TN_TRY(exempt_host(job->plan, &kept, err));

    tn_quantize_request request = {scheme->is_used, scheme->weights_per_channel, keeps_float,
                                   &kept};
    tn_quantize_plan plan;
    TN_TRY(tn_quantize_choose(job->graph, &request, &plan, err));
    if (request.every_node)
        note_earlier_rounding(job->whole);
    tn_sample_run trial = {0};
    tn_status status = measure(job, &plan, by_histogram, &trial, err);
    tn_sample_run_close(&trial);
    TN_TRY(status);
    tn_scales unread;
    TN_TRY(tn_quantize_apply(&plan, scales ? scales : &unread, err));
    return tn_fold_constants(job->graph, err);
}
