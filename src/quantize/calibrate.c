/* The order in which a graph is calibrated, repaired, made int8 and judged. */
#include "quantize/calibrate.h"

#include <math.h>
#include <stdlib.h>

#include "ops/constant.h"
#include "quantize/balance.h"
#include "quantize/exemptions.h"
#include "quantize/sparing.h"

/* Sparing aims at this for the activations alone, within the first share of the work; to reach the
 * floor it may take the second. */
#define AIM_DB 22.0
#define USUAL_FLOAT_SHARE 0.25
#define MOST_FLOAT_SHARE 0.5
/* The weights, and samples that it has not seen, add to what a simulation shows. */
#define MARGIN_DB 3.0
/* Another scheme than the first must be better by this. */
#define CLEAR_GAIN_DB 0.3
#define HELD_OUT_ONE_IN 4
#define MOST_EXAM_SAMPLES 32
/* Beyond so many operations for one pass over the samples, each step is announced. */
#define LONG_JOB 5e9

tn_status tn_wants_calibration(const tn_options *options, bool *wanted, tn_error *err)
{
    *wanted = false;
    TN_TRY(tn_option_bool(options, "calibrate", wanted, err));
    if (*wanted && options->samples.count == 0)
        return tn_fail(err, TN_INVALID_ARGUMENT,
                       "calibration needs samples of real data, and none were given");
    if (!*wanted &&
        (tn_option_text(options, "calibration", NULL) ||
         tn_option_text(options, "keep-float", NULL) || tn_option_text(options, "min-snr", NULL)))
        return tn_fail(
            err, TN_INVALID_ARGUMENT,
            "--calibration, --keep-float and --min-snr apply only with --calibrate DATA");
    return TN_OK;
}

typedef struct calibrator {
    const tn_calibration *job;
    const tn_quantization *scheme;
    const tn_options *options;
    tn_arena *arena;
    tn_feeder feeder;
    tn_exemptions exempt;
    tn_quantize_plan plan;
    tn_jury jury;
    tn_sample_set learning;
    tn_exam tuning, held_out; /* the former is among the samples that it learns from */
    tn_simulation simulation;
    tn_examiner examiner;
    tn_sample_run run;
    bool is_long;
    tn_int8_outcome *outcome;
} calibrator;

static void announce(const calibrator *c, const char *step)
{
    if (c->is_long)
        tn_note(c->options, "int8: %s", step);
}

/* ---- Samples ---- */

/* One of each run of `period`, at a varying place, so that data in any order is sampled evenly. */
static bool is_picked(size_t i, size_t period, size_t count)
{
    size_t run = i / period;
    return run < count && i % period == ((uint32_t)((run + 1) * 0x9E3779B9U) >> 16) % period;
}

/* Deals `from` into `count` samples and the rest. */
static bool deal(tn_arena *arena, const tn_sample_set *from, size_t count, tn_sample_set *picked,
                 tn_sample_set *rest)
{
    size_t *places[] = {TN_NEW(arena, size_t, from->count), TN_NEW(arena, size_t, count)};
    tn_sample_set sets[] = {{from->first, 0, places[0]}, {from->first, 0, places[1]}};
    for (size_t i = 0; places[0] && places[1] && i < from->count; i++) {
        bool side = count > 0 && is_picked(i, from->count / count, count);
        places[side][sets[side].count++] = tn_sample_place(from, i);
    }
    *rest = sets[0];
    *picked = sets[1];
    return places[0] && places[1];
}

static tn_status divide_samples(calibrator *c, tn_error *err)
{
    const tn_sample_set all = {.count = c->options->samples.count};
    const tn_sample_set *given = c->job->samples.count > 0 ? &c->job->samples : &all;
    size_t held = TN_MIN(given->count / HELD_OUT_ONE_IN, MOST_EXAM_SAMPLES);
    size_t tuning = TN_MIN(given->count - held, MOST_EXAM_SAMPLES), jurors = (size_t)c->jury.count;
    tn_sample_set unused;
    if (!deal(c->arena, given, held, &c->held_out.samples, &c->learning) ||
        !deal(c->arena, &c->learning, tuning, &c->tuning.samples, &unused) ||
        !(c->tuning.answers = TN_NEW(c->arena, tn_answer, tuning * jurors)) ||
        !(c->held_out.answers = TN_NEW(c->arena, tn_answer, held * jurors)))
        return tn_out_of_memory(err);
    return TN_OK;
}

/* ---- In float ---- */

static tn_status run_in_float(calibrator *c, tn_balancer *balancer, tn_error *err)
{
    const tn_sample_set *tuning = &c->tuning.samples;
    balancer->is_listening = true;
    for (size_t i = 0, next = 0; i < c->learning.count; i++) {
        c->jury.answers = NULL;
        if (next < tuning->count && tuning->picks[next] == c->learning.picks[i])
            tn_record_answers(&c->jury, &c->tuning, next++);
        TN_TRY(tn_feed_sample(&c->feeder, &c->run, &c->learning, i, err));
    }
    balancer->is_listening = false;
    for (size_t i = 0; i < c->held_out.samples.count; i++) {
        tn_record_answers(&c->jury, &c->held_out, i);
        TN_TRY(tn_feed_sample(&c->feeder, &c->run, &c->held_out.samples, i, err));
        if (c->jury.recorded_nan)
            return tn_fail(err, TN_INVALID_INPUT,
                           "sample %zu gives NaN in float, so int8 cannot be judged on it; check "
                           "the sample",
                           c->held_out.samples.picks[i] + 1);
    }
    c->jury.answers = NULL;
    tn_sample_run_close(&c->run);
    return c->jury.ran_out_of_memory ? tn_out_of_memory(err) : TN_OK;
}

/* Records the model's answers as it is, and then balances it. */
static tn_status balance(calibrator *c, tn_error *err)
{
    tn_graph *graph = c->job->graph;
    tn_twin twin;
    tn_balancer balancer = {0};
    TN_TRY(tn_make_twin(graph, &twin, err));
    if (c->scheme->weights_per_channel)
        TN_TRY(tn_survey_channels(graph, &twin, &balancer, err));
    TN_TRY(tn_open_fed(&c->feeder, twin.graph, &c->run, err));
    TN_TRY(run_in_float(c, &balancer, err));
    tn_balancing how = {!c->scheme->is_used, tn_keeps_float, &c->exempt};
    TN_TRY(tn_balance(graph, &balancer, &how, &c->outcome->balanced_count, err));
    if (!c->job->balanced)
        return TN_OK;
    if (!(*c->job->balanced = tn_graph_clone(graph)))
        return tn_out_of_memory(err);
    tn_remove_watchers(*c->job->balanced);
    return TN_OK;
}

/* ---- Ranges ---- */

static tn_status list_schemes(const calibrator *c, tn_error *err)
{
    static const char *const names[] = {"minmax", "histogram", "hybrid"};
    tn_int8_outcome *o = c->outcome;
    int chosen = -1;
    TN_TRY(tn_option_choice(c->options, "calibration", TN_RANGE_METHODS, &chosen, err));
    if (chosen == TN_RANGE_HYBRID && !c->scheme->scheme_names[chosen])
        return tn_fail(err, TN_INVALID_ARGUMENT,
                       "%s has no scales by channel for activations; use --calibration minmax or "
                       "histogram",
                       c->job->target->label);
    for (int i = 0; i < TN_RANGE_METHOD_COUNT; i++) {
        int method = ((int)c->scheme->activations + i) % TN_RANGE_METHOD_COUNT;
        const char *name = c->scheme->scheme_names[method];
        bool is_offered = i == 0 || name || (!c->scheme->is_used && method != TN_RANGE_HYBRID);
        if (chosen >= 0 ? method == chosen : is_offered)
            o->schemes[o->scheme_count++] =
                (tn_tried_scheme){name ? name : names[method], .method = (tn_range_method)method};
    }
    return TN_OK;
}

/* Leaves the best one's scales in the plan, and gives its noise. */
static tn_status choose_scheme(calibrator *c, double *noise, tn_error *err)
{
    tn_int8_outcome *o = c->outcome;
    bool counts = o->scheme_count > 1 || o->schemes[0].method != TN_RANGE_MINMAX;
    TN_TRY(tn_measure_ranges(&c->simulation, &c->learning, counts, err));
    for (int i = 0; i < o->scheme_count; i++) {
        double own;
        tn_set_scales(&c->simulation, o->schemes[i].method);
        TN_TRY(tn_simulated_noise(&c->examiner, &own, err));
        o->schemes[i].snr_db = tn_decibels(own);
        if (i == 0 || o->schemes[i].snr_db > o->schemes[o->chosen].snr_db + CLEAR_GAIN_DB) {
            o->chosen = i;
            *noise = own;
        }
    }
    tn_set_scales(&c->simulation, o->schemes[o->chosen].method);
    return TN_OK;
}

/* ---- Repairing and judging ---- */

static double noise_at(double decibels)
{
    return pow(10, -decibels / 10);
}

static tn_status rank(calibrator *c, tn_error *err)
{
    if (c->plan.is_ranked)
        return TN_OK;
    announce(c, "rounding one tensor at a time, to find those that matter");
    return tn_rank_tensors(&c->examiner, err);
}

static tn_status spare(calibrator *c, double noise, tn_error *err)
{
    double needed = noise_at(c->outcome->floor_db + MARGIN_DB);
    if (c->scheme->is_used || noise <= fmin(noise_at(AIM_DB), needed))
        return TN_OK;
    TN_TRY(rank(c, err));
    TN_TRY(tn_spare_tensors(&c->examiner, noise_at(AIM_DB), USUAL_FLOAT_SHARE, &noise, err));
    return tn_spare_tensors(&c->examiner, needed, MOST_FLOAT_SHARE, &noise, err);
}

static int by_falling_noise(const void *a, const void *b)
{
    const tn_blame *left = a, *right = b;
    return left->noise != right->noise ? (left->noise < right->noise ? 1 : -1)
                                       : left->place - right->place;
}

/* Names are taken now, since applying the plan moves them. */
static tn_status list_blames(const calibrator *c, tn_error *err)
{
    tn_int8_outcome *o = c->outcome;
    if (!(o->blames = TN_NEW(c->arena, tn_blame, c->plan.tensor_count)))
        return tn_out_of_memory(err);
    for (int i = 0; i < c->plan.tensor_count; i++) {
        const tn_quantized_tensor *tensor = &c->plan.tensors[i];
        o->blames[i] = (tn_blame){tn_known_as(tensor->value)->name, .place = i};
        o->spared_count += tensor->is_spared && tensor->same_as < 0;
    }
    o->float_share = tn_float_share(&c->plan);
    return TN_OK;
}

static void sort_blames(const calibrator *c)
{
    tn_int8_outcome *o = c->outcome;
    for (int i = 0; i < c->plan.tensor_count; i++)
        if (!c->plan.tensors[i].is_spared && c->plan.tensors[i].noise > 0 && o->blames[i].name) {
            o->blames[o->blame_count] = o->blames[i];
            o->blames[o->blame_count++].noise = c->plan.tensors[i].noise;
        }
    qsort(o->blames, (size_t)o->blame_count, sizeof(tn_blame), by_falling_noise);
}

/* It is the int8 graph itself that is judged, against the graph as it came. */
static tn_status judge(calibrator *c, tn_error *err)
{
    tn_int8_outcome *o = c->outcome;
    o->is_held_out = c->held_out.samples.count > 0;
    const tn_exam *exam = o->is_held_out ? &c->held_out : &c->tuning;
    tn_loss loss;
    TN_TRY(tn_open_fed(&c->feeder, tn_graph_clone(c->job->graph), &c->run, err));
    TN_TRY(tn_sit_exam(&c->jury, &c->feeder, &c->run, exam, SIZE_MAX, &loss, err));
    o->sample_count = exam->samples.count;
    o->snr_db = tn_decibels(loss.noise);
    o->agreement = loss.agreement;
    if (c->job->ranks || o->snr_db < o->floor_db)
        TN_TRY(rank(c, err));
    sort_blames(c);
    return TN_OK;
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

static tn_status calibrate(calibrator *c, tn_scales *scales, tn_error *err)
{
    const tn_calibration *job = c->job;
    tn_quantize_request request = {c->scheme->is_used,           c->scheme->weights_per_channel,
                                   c->scheme->fuses_activations, tn_keeps_float,
                                   tn_is_named_to_keep,          &c->exempt};
    TN_TRY(list_schemes(c, err));
    TN_TRY(tn_quantize_choose(job->graph, &request, &c->plan, err));
    if (request.every_node)
        note_earlier_rounding(job->whole);
    TN_TRY(tn_seat_jury(job->graph, request.every_node, &c->jury, err));
    TN_TRY(divide_samples(c, err));
    c->is_long = c->plan.work * (double)c->learning.count > LONG_JOB;

    announce(c, "running in float, and evening out channels");
    TN_TRY(balance(c, err));
    announce(c, "measuring ranges");
    double noise = 0;
    TN_TRY(tn_quantize_choose(job->graph, &request, &c->plan, err));
    TN_TRY(tn_simulation_open(&c->simulation, &c->plan, &c->feeder, err));
    TN_TRY(choose_scheme(c, &noise, err));
    TN_TRY(spare(c, noise, err));
    /* A vendor's compiler that quantizes by itself rounds the weights in its own way. */
    announce(c, "rounding weights");
    if (!c->scheme->is_used || job->target->units.are_used)
        TN_TRY(tn_measure_moments(&c->simulation, &c->learning, err));
    TN_TRY(list_blames(c, err));
    TN_TRY(tn_quantize_apply(&c->plan, scales, err));
    TN_TRY(tn_fold_constants(job->graph, err));
    return judge(c, err);
}

tn_status tn_calibrate_and_quantize(const tn_calibration *job, tn_scales *scales,
                                    tn_int8_outcome *outcome, tn_error *err)
{
    tn_graph *graph = job->graph;
    calibrator c = {job,
                    &job->target->quantization,
                    graph->module->options,
                    &graph->module->arena,
                    {job->whole, job->preamble, job->seen},
                    .outcome = outcome};
    c.examiner = (tn_examiner){&c.simulation, &c.jury, &c.tuning};
    *outcome = (tn_int8_outcome){.floor_db = job->floor_db};
    bool has_host = c.scheme->is_used && job->target->is_accelerator;
    TN_TRY(tn_fold_constants(graph, err));
    TN_TRY(tn_name_layers(graph, err));
    TN_TRY(tn_read_exemptions(graph, has_host ? job->plan : NULL, &c.exempt, err));
    tn_status status = calibrate(&c, scales, err);
    tn_sample_run_close(&c.run);
    tn_sample_run_close(&c.simulation.run);
    tn_remove_watchers(graph);
    return status;
}
