/* A copy of a float graph in which each tensor of a plan can be measured, and rounded or not. */
#include "quantize/simulation.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/options.h"
#include "quantize/ranges.h"

#define MOST_SAMPLES_FOR_MOMENTS 256

enum { WIDEN, COUNT, GATHER, ROUND };

typedef struct tn_gauge {
    tn_watcher base;
    tn_simulation *simulation;
    tn_range range;
    tn_extremes *extremes; /* by channel, if only depthwise convolutions read the tensor */
    tn_scale *scales;
    size_t channels;
    tn_moments **readers;
    size_t reader_count;
} gauge;

/* Adding this leaves a float of moderate size no bits for a fraction. */
#define ROUNDER 0x1.8p23F

static void round_run(const float *restrict x, size_t count, tn_scale by, float *restrict out)
{
    float inverse = 1 / by.scale, low = (float)(-128 - by.zero_point), high = low + 255;
    for (size_t i = 0; i < count; i++) {
        float steps = x[i] * inverse;
        steps = steps > low ? steps : low;
        steps = steps < high ? steps : high;
        out[i] = (steps + ROUNDER - ROUNDER) * by.scale;
    }
}

static void round_tensor(const tn_quantized_tensor *tensor, const tn_tensor *x, float *out)
{
    size_t total = tn_count(x), channels = tensor->channel_scales ? (size_t)x->dims[1] : 1;
    size_t run = tensor->channel_scales ? tn_count_between(x, 2, x->rank) : total;
    for (size_t at = 0; at < total; at += run)
        round_run((const float *)x->data + at, run,
                  tensor->channel_scales ? tensor->channel_scales[at / run % channels]
                                         : tensor->scale,
                  out + at);
}

static bool widen(gauge *g, const tn_tensor *x)
{
    size_t total = tn_count(x), run = g->extremes ? tn_count_between(x, 2, x->rank) : total;
    for (size_t at = 0; g->extremes && at < total; at += run)
        tn_widen(&g->extremes[at / run % g->channels], (const float *)x->data + at, run);
    return tn_widen(&g->range.extremes, x->data, total);
}

static void pass_through(tn_watcher *self, const tn_tensor *x, float *out)
{
    gauge *g = (gauge *)self;
    tn_simulation *s = g->simulation;
    int index = (int)(g - s->gauges);
    const tn_quantized_tensor *tensor = &s->plan->tensors[index];
    bool is_chosen = s->task == ROUND && (s->lone_tensor < 0 || s->lone_tensor == index);
    bool rounds = !tensor->is_spared && (is_chosen || (s->task == GATHER && g->reader_count));
    if (rounds)
        round_tensor(tensor, x, out);
    for (size_t i = 0; s->task == GATHER && i < g->reader_count; i++)
        tn_moments_add(g->readers[i], x, rounds ? out : x->data);
    if (!rounds || s->task != ROUND)
        memcpy(out, x->data, tn_byte_size(x));
    if (tensor->same_as >= 0 || tensor->is_spared)
        return;
    if (s->task == COUNT)
        tn_range_count(&g->range, x->data, tn_count(x));
    if (s->task == WIDEN && !widen(g, x) && s->not_finite < 0)
        s->not_finite = index;
}

/* ---- Building the copy ---- */

static size_t channels_if_depthwise(const tn_quantized_tensor *tensor)
{
    for (const tn_use *use = tensor->value->uses; use; use = use->next)
        if (use->index != 0 || !tn_is_depthwise(use->node))
            return 0;
    return tensor->same_as < 0 && !tensor->value->is_input
               ? (size_t)tn_attr_int(tensor->value->uses->node, "group")
               : 0;
}

static tn_status add_gauge(tn_simulation *s, const tn_twin *twin, int index, tn_value **filtered,
                           tn_error *err)
{
    tn_arena *arena = &twin->graph->module->arena;
    const tn_quantized_tensor *tensor = &s->plan->tensors[index];
    gauge *g = &s->gauges[index];
    g->base.see = pass_through;
    g->simulation = s;
    g->channels = channels_if_depthwise(tensor);
    if (g->channels && (!(g->extremes = TN_NEW(arena, tn_extremes, g->channels)) ||
                        !(g->scales = TN_NEW(arena, tn_scale, g->channels))))
        return tn_out_of_memory(err);
    tn_value *x = twin->values[tensor->value->id];
    TN_TRY(tn_filter(twin->graph, x, &g->base, filtered, err));
    if (tensor->is_stored) {
        tn_replace_uses(x, *filtered);
        tn_node_set_input((*filtered)->producer, 0, x);
    }
    return TN_OK;
}

tn_status tn_simulation_open(tn_simulation *s, tn_quantize_plan *plan, const tn_feeder *feeder,
                             tn_error *err)
{
    tn_arena *arena = &plan->graph->module->arena;
    *s = (tn_simulation){plan, feeder, TN_NEW(arena, gauge, plan->tensor_count), .not_finite = -1};
    tn_value **filtered = TN_NEW(arena, tn_value *, plan->tensor_count);
    if (!s->gauges || !filtered)
        return tn_out_of_memory(err);
    tn_twin twin;
    TN_TRY(tn_make_twin(plan->graph, &twin, err));
    for (int i = 0; i < plan->tensor_count; i++)
        TN_TRY(add_gauge(s, &twin, i, &filtered[i], err));
    for (int i = 0; i < plan->node_count; i++)
        for (int input = 0; input < tn_data_input_count(plan->nodes[i]); input++) {
            int index = tn_tensor_index(plan, plan->nodes[i]->inputs[input]);
            if (index >= 0)
                tn_node_set_input(twin.nodes[plan->nodes[i]->id], input, filtered[index]);
        }
    return tn_open_fed(feeder, twin.graph, &s->run, err);
}

/* ---- Measuring ---- */

static tn_label place_of(const tn_value *value)
{
    tn_label label;
    if (value->producer)
        return tn_node_label(value->producer);
    snprintf(label.text, sizeof label.text, "input '%s'", value->name);
    return label;
}

static tn_status run_task(tn_simulation *s, int task, const tn_sample_set *samples, size_t step,
                          tn_error *err)
{
    s->task = task;
    for (size_t i = 0; i < samples->count; i += step) {
        TN_TRY(tn_feed_sample(s->feeder, &s->run, samples, i, err));
        if (s->not_finite >= 0)
            return tn_fail(err, TN_INVALID_INPUT,
                           "sample %zu gives NaN or infinity in %s, which int8 cannot hold; check "
                           "the sample, or leave the layers around it out with --keep-float",
                           tn_sample_place(samples, i) + 1,
                           place_of(s->plan->tensors[s->not_finite].value).text);
    }
    return TN_OK;
}

static void note_unseen_ranges(const tn_simulation *s)
{
    const tn_value *first = NULL;
    int count = 0;
    for (int i = 0; i < s->plan->tensor_count; i++) {
        const tn_quantized_tensor *tensor = &s->plan->tensors[i];
        const tn_extremes *seen = &s->gauges[i].range.extremes;
        if (tensor->same_as < 0 && !tensor->is_spared && seen->lowest == seen->highest &&
            count++ == 0)
            first = tensor->value;
    }
    if (first)
        tn_note(s->plan->graph->module->options,
                "%d tensor%s 0 in every sample, first at %s; other values will be rounded to whole "
                "numbers there, so calibrate on data that reaches %s",
                count, count == 1 ? " was" : "s were", place_of(first).text,
                count == 1 ? "it" : "them");
}

/* Beyond these ends the function that alone reads the tensor changes by less than half a step. */
static void clip_to_activation(const tn_value *x, tn_extremes *range)
{
    const tn_node *last = tn_activation_of(x), *function = last;
    if (tn_is(last, "Mul"))
        function = last->inputs[last->inputs[0] == x]->producer;
    float low = -INFINITY, high = INFINITY, slope = last ? tn_attr_float(function, "alpha") : 0;
    if (tn_is_among(function, "Sigmoid Tanh")) {
        high = tn_is(function, "Tanh") ? 4 : 9;
        low = -high;
    } else if (tn_is(function, "HardSigmoid") && slope > 0) {
        low = -tn_attr_float(function, "beta") / slope;
        high = low + 1 / slope;
    } else if (tn_is_among(function, "Relu HardSwish")) {
        low = tn_is(function, "Relu") ? 0 : -3;
    }
    range->lowest = fmaxf(range->lowest, fminf(low, 0));
    if (function == last)
        range->highest = fminf(range->highest, fmaxf(high, 0));
}

tn_status tn_measure_ranges(tn_simulation *s, const tn_sample_set *samples, bool counts,
                            tn_error *err)
{
    TN_TRY(run_task(s, WIDEN, samples, 1, err));
    note_unseen_ranges(s);
    for (int i = 0; i < s->plan->tensor_count; i++)
        clip_to_activation(s->plan->tensors[i].value, &s->gauges[i].range.extremes);
    return counts ? run_task(s, COUNT, samples, 1, err) : TN_OK;
}

void tn_set_scales(tn_simulation *s, tn_range_method method)
{
    for (int i = 0; i < s->plan->tensor_count; i++) {
        tn_quantized_tensor *tensor = &s->plan->tensors[i];
        const gauge *g = &s->gauges[i];
        tensor->scale = tensor->same_as >= 0        ? s->plan->tensors[tensor->same_as].scale
                        : method == TN_RANGE_MINMAX ? tn_scale_between(g->range.extremes)
                                                    : tn_scale_with_least_error(&g->range);
        tensor->channel_scales = method == TN_RANGE_HYBRID ? g->scales : NULL;
        for (size_t c = 0; tensor->channel_scales && c < g->channels; c++) {
            bool was_seen = g->extremes[c].highest > g->extremes[c].lowest;
            g->scales[c] = was_seen ? tn_scale_between(g->extremes[c]) : tensor->scale;
        }
    }
}

tn_status tn_measure_moments(tn_simulation *s, const tn_sample_set *samples, tn_error *err)
{
    tn_quantize_plan *plan = s->plan;
    size_t step = (samples->count + MOST_SAMPLES_FOR_MOMENTS - 1) / MOST_SAMPLES_FOR_MOMENTS;
    for (int i = 0; i < plan->node_count; i++) {
        int index = tn_tensor_index(plan, tn_input(plan->nodes[i], 0));
        if (index >= 0)
            TN_TRY(
                tn_moments_create(plan->nodes[i], samples->count / step, &plan->moments[i], err));
        if (!plan->moments[i])
            continue;
        gauge *g = &s->gauges[index];
        g->readers = tn_arena_grow(&plan->graph->module->arena, g->readers, g->reader_count,
                                   sizeof(tn_moments *));
        if (!g->readers)
            return tn_out_of_memory(err);
        g->readers[g->reader_count++] = plan->moments[i];
    }
    return run_task(s, GATHER, samples, step, err);
}

void tn_simulate_rounding(tn_simulation *s, int tensor)
{
    s->task = ROUND;
    s->lone_tensor = tensor;
}
