/* Comparing two models, or the float and int8 pipes of one. */
#include "tools/compare.h"

#include <math.h>
#include <string.h>

#include "fit/for_cpu.h"
#include "fit/lower_mlx.h"
#include "package/package.h"
#include "session/graph_names.h"
#include "tools/compilation.h"

#define COMPARE_OPTIONS TN_COMPILE_OPTIONS "calibration-samples min-agreement tolerance threads"

/* Of the largest value in a tensor: well above float32 rounding, well below a mistake. */
#define TOLERANCE 1e-3
#define HALF_TOLERANCE 2e-2

typedef struct job {
    tn_compilation base; /* of the first model */
    tn_side sides[2];
    tn_sample_set compared;
    tn_comparison result;
} job;

/* A package's parts as `run` would execute them, or its whole model if it has none. */
static tn_status read_parts(const tn_loaded *loaded, bool in_int8, tn_side *side, tn_error *err)
{
    static const char *const names[] = TN_PART_GRAPHS;
    *side = (tn_side){loaded->module->graph, {loaded->module->graph}};
    if (!loaded->package || !tn_package_has_graph(loaded->package, TN_GRAPH_CORE_INT8))
        return TN_OK;
    for (tn_part part = TN_PREAMBLE; part < TN_PART_COUNT; part++) {
        const char *name = part == TN_CORE && in_int8 ? TN_GRAPH_CORE_INT8 : names[part];
        side->parts[part] = NULL;
        if (tn_package_has_graph(loaded->package, name))
            TN_TRY(tn_load_graph(loaded, name, &side->parts[part], err));
    }
    return TN_OK;
}

static tn_status make_float_pipe(job *j, tn_error *err)
{
    tn_compilation *c = &j->base;
    j->sides[0] = (tn_side){c->graph, {[TN_CORE] = c->graph}};
    if (!c->request.target->is_runtime)
        TN_TRY(tn_compile_fit(c, (tn_gates){0}, err));
    if (c->request.target->fallback != TN_FALLBACK_SPLIT) {
        TN_TRY(tn_mlx_lower(c->graph, err));
        return tn_compile_for_package(c->graph, err);
    }
    TN_TRY(tn_compile_cut(c, err));
    for (tn_part part = TN_PREAMBLE; part < TN_PART_COUNT; part++)
        j->sides[0].parts[part] = c->parts[part].graph;
    return tn_compile_copy_core(c, &j->sides[0].parts[TN_CORE], err);
}

/* A model does better on what it was calibrated on, so no sample serves for both. */
static tn_status divide_samples(job *j, tn_sample_set *calibrating, tn_error *err)
{
    tn_arena *arena = &j->base.source.module->arena;
    size_t count = j->base.job.options->samples.count;
    int64_t given = 0;
    TN_TRY(tn_option_int(j->base.job.options, "calibration-samples", 0, INT64_MAX, &given, err));
    if ((uint64_t)given >= count)
        return tn_fail(err, TN_INVALID_ARGUMENT, "no sample is left to compare after calibration");
    if (count == 1)
        return tn_fail(err, TN_INVALID_ARGUMENT,
                       "one sample cannot both calibrate the int8 pipe and judge it; give more, or "
                       "others with --calibrate");
    *calibrating = (tn_sample_set){.count = (size_t)given};
    j->compared = (tn_sample_set){(size_t)given, .count = count - (size_t)given};
    if (given == 0 && !tn_halve_samples(arena, count, calibrating, &j->compared))
        return tn_out_of_memory(err);
    j->result.is_held_out = given == 0;
    j->result.calibration_count = calibrating->count;
    j->result.calibrated_on.arena = arena;
    return TN_OK;
}

static tn_status calibrate_pipes(job *j, tn_error *err)
{
    TN_TRY(tn_compile_aim(&j->base, err));
    const tn_target *target = j->base.request.target;
    j->base.request.will_quantize = true;
    TN_TRY(make_float_pipe(j, err));
    TN_TRY(tn_name_layers(j->sides[0].parts[TN_CORE], err));
    j->sides[1] = j->sides[0];
    tn_graph *core = j->sides[1].parts[TN_CORE] = tn_graph_clone(j->sides[0].parts[TN_CORE]);
    if (!core)
        return tn_out_of_memory(err);
    j->result.simulated = target->is_accelerator ? target->name : NULL;
    tn_calibration calibration = {.graph = core,
                                  .seen = &j->result.calibrated_on,
                                  .ranks = true,
                                  .balanced = &j->sides[0].parts[TN_CORE]};
    TN_TRY(divide_samples(j, &calibration.samples, err));
    j->result.int8 = &j->base.int8;
    return tn_compile_quantize(&j->base, calibration, err);
}

/* A package does not say which layers were kept in float, so all of its core counts. */
static tn_status list_core_layers(job *j, tn_error *err)
{
    const tn_graph *core = j->sides[0].parts[TN_CORE];
    j->base.scales.layers.arena = &j->base.source.module->arena;
    for (tn_node *node = core ? core->first : NULL; node; node = node->next)
        if (node->output_count > 0 && node->outputs[0]->name &&
            !tn_map_put(&j->base.scales.layers, node->outputs[0]->name, node))
            return tn_out_of_memory(err);
    return TN_OK;
}

static tn_status prepare_pipes(job *j, tn_error *err)
{
    const tn_loaded *loaded = &j->base.source;
    const tn_manifest *manifest = loaded->package ? tn_package_manifest(loaded->package) : NULL;
    j->result.is_pipes = true;
    if (manifest && tn_manifest_entry(manifest, TN_ENTRY_QUANTIZED))
        return tn_fail(err, TN_INVALID_ARGUMENT,
                       "this package holds only int8 weights; compare it with its source, as in "
                       "`tenon compare SOURCE PACKAGE`");
    if (!manifest || !tn_package_has_graph(loaded->package, TN_GRAPH_CORE_INT8))
        return calibrate_pipes(j, err);
    if (tn_option_text(j->base.job.options, "keep-float", NULL) ||
        tn_option_text(j->base.job.options, "calibration", NULL) ||
        tn_option_text(j->base.job.options, "calibration-samples", NULL))
        return tn_fail(
            err, TN_INVALID_ARGUMENT,
            "this package is calibrated already; to try other settings, compare its source");
    j->result.simulated = manifest->target;
    TN_TRY(read_parts(loaded, false, &j->sides[0], err));
    TN_TRY(list_core_layers(j, err));
    return read_parts(loaded, true, &j->sides[1], err);
}

static void add_miss(job *j, const char *sentence)
{
    j->result.misses[j->result.miss_count++] = sentence ? sentence : "A gate is missed.";
}

static tn_status judge(job *j, tn_error *err)
{
    tn_arena *arena = &j->base.source.module->arena;
    const tn_comparison *result = &j->result;
    double least_snr = -INFINITY, least_agreement = 0, snr = INFINITY, error = 0;
    TN_TRY(tn_option_number(j->base.job.options, "min-snr", -1000, 1000, &least_snr, err));
    TN_TRY(tn_option_number(j->base.job.options, "min-agreement", 0, 1, &least_agreement, err));
    for (size_t i = 0; i < result->output_count; i++) {
        snr = fmin(snr, tn_snr_db(&result->outputs[i]));
        error = fmax(error, tn_relative_error(&result->outputs[i]));
    }
    bool all_agree = result->agreed == result->agreement_total;
    if (least_agreement > 0 && result->agreement_total == 0 && !result->are_detections)
        return tn_fail(
            err, TN_INVALID_ARGUMENT,
            "--min-agreement needs class scores or detections as the first output; use --min-snr");
    double agreement = all_agree ? 1 : (double)result->agreed / (double)result->agreement_total;
    if (result->are_detections && agreement == 0)
        snr = -INFINITY; /* no pair was there to measure */
    if (snr < least_snr)
        add_miss(j, tn_arena_format(
                        arena, "Missed: the signal-to-noise ratio is %.1f dB, below --min-snr %g.",
                        snr, least_snr));
    if (agreement < least_agreement)
        add_miss(j,
                 tn_arena_format(arena, "Missed: the agreement is %.4f, below --min-agreement %g.",
                                 agreement, least_agreement));
    if (result->are_detections && !all_agree)
        error = INFINITY;
    if (tn_option_text(j->base.job.options, "tolerance", NULL) && error > result->tolerance)
        add_miss(j, tn_arena_format(
                        arena, "Missed: an output's relative error is %.2g, above --tolerance %g.",
                        error, result->tolerance));
    return TN_OK;
}

static tn_status refuse_pipe_options(const tn_options *options, tn_error *err)
{
    for (size_t i = 0; i < options->count; i++)
        if (tn_word_index(TN_PLAN_OPTIONS TN_QUANTIZE_OPTIONS, options->items[i].name) >= 0)
            return tn_fail(err, TN_INVALID_ARGUMENT,
                           "--%s is for comparing the two pipes of one model; two models are run "
                           "as they are",
                           options->items[i].name);
    return TN_OK;
}

static tn_status prepare_models(job *j, tn_error *err)
{
    tn_loaded other;
    TN_TRY(refuse_pipe_options(j->base.job.options, err));
    TN_TRY(tn_job_load(&j->base.job, 1, &other, err));
    j->result.second = other.label;
    TN_TRY(read_parts(&j->base.source, true, &j->sides[0], err));
    return read_parts(&other, true, &j->sides[1], err);
}

static tn_status compare(void *state, tn_error *err)
{
    job *j = state;
    j->result.tolerance = TOLERANCE;
    TN_TRY(tn_option_number(j->base.job.options, "tolerance", 0, 1e9, &j->result.tolerance, err));
    if (!j->base.job.options || j->base.job.options->samples.count == 0)
        return tn_fail(err, TN_INVALID_ARGUMENT, "a comparison needs samples, and none were given");
    j->compared.count = j->base.job.options->samples.count;
    TN_TRY(tn_job_load(&j->base.job, 0, &j->base.source, err));
    j->base.graph = j->base.source.module->graph;
    j->result.first = j->result.second = j->base.source.label;
    TN_TRY(j->base.job.source_count > 1 ? prepare_models(j, err)
                                        : tn_compile_blame(&j->base, prepare_pipes(j, err), err));
    TN_TRY(tn_run_side_by_side(j->sides, &j->compared, true, &j->result, err));
    if (j->result.also_calibrated > 0)
        tn_note(j->base.job.options,
                "%zu of the %zu compared samples are in the calibration data too",
                j->result.also_calibrated, j->result.sample_count);
    for (size_t i = 0; i < j->result.tensor_count; i++) {
        tn_compared *tensor = &j->result.tensors[i];
        tensor->stays_float =
            j->result.is_pipes && !tn_map_get(&j->base.scales.layers, tensor->name);
        for (int k = 0; k < j->base.int8.blame_count; k++)
            if (!strcmp(j->base.int8.blames[k].name, tensor->name))
                tensor->output_noise += j->base.int8.blames[k].noise;
    }
    TN_TRY(judge(j, err));
    j->base.job.failed = j->result.miss_count > 0;
    return TN_OK;
}

static void as_text(const void *state, tn_text *out)
{
    tn_comparison_text(&((const job *)state)->result, out);
}

static void as_json(const void *state, tn_text *out)
{
    tn_comparison_json(&((const job *)state)->result, out);
}

static void as_html(const void *state, tn_text *out)
{
    tn_comparison_html(&((const job *)state)->result, out);
}

const tn_tool tn_compare_tool = {COMPARE_OPTIONS,
                                 sizeof(job),
                                 compare,
                                 {{"text", as_text}, {"json", as_json}, {"html", as_html}}};

/* ---- Verifying what a tool has made ---- */

tn_status tn_verify_outputs(tn_graph *source, const tn_side *made, tn_verification *out,
                            tn_error *err)
{
    TN_TRY(tn_mlx_lower(source, err));
    const tn_side sides[] = {{source, {source}}, *made};
    tn_comparison *result = &out->comparison;
    const tn_options *options = source->module->options;
    const tn_sample_set all = {.count = options ? options->samples.count : 0};
    tn_status status = tn_run_side_by_side(sides, &all, false, result, err);
    if (status != TN_OK)
        return tn_wrap(err, status, "cannot verify");
    if (!(out->is_close = TN_NEW(&source->module->arena, bool, result->output_count)))
        return tn_out_of_memory(err);
    out->agrees =
        !result->are_detections || result->are_decoded || result->agreed == result->agreement_total;
    for (size_t i = 0; i < result->output_count; i++) {
        bool is_half = tn_dtype_in(tn_output(source, (int)i)->tensor.dtype, TN_TYPES_HALF);
        out->is_close[i] =
            tn_relative_error(&result->outputs[i]) <= (is_half ? HALF_TOLERANCE : TOLERANCE);
        out->agrees &= out->is_close[i];
    }
    return TN_OK;
}

void tn_print_verification(tn_text *text, const tn_verification *verified)
{
    const tn_comparison *result = &verified->comparison;
    for (size_t i = 0; i < result->output_count; i++) {
        const tn_difference *d = &result->outputs[i];
        tn_text_add(text, "  ");
        tn_text_name(text, result->output_names[i]);
        if (d->shapes_differ)
            tn_text_add(text, ": the shapes differ\n");
        else if (d->mismatches > 0)
            tn_text_format(text, ": %" PRIu64 " of %" PRIu64 " values differ\n", d->mismatches,
                           d->count);
        else
            tn_text_format(text,
                           ": largest difference %.2g, which is %.1e of the largest value%s\n",
                           d->largest_error, tn_relative_error(d),
                           verified->is_close[i] ? "" : ": beyond rounding");
    }
    if (result->are_detections)
        tn_text_format(text, "  %" PRIu64 " of %" PRIu64 " detections match by overlap\n",
                       result->agreed, result->agreement_total);
}
