/* Finding the tensors whose rounding costs the answers most, and leaving them in float. */
#include "quantize/sparing.h"

#include <math.h>

/* A ranking runs the model once for each tensor and sample, within about this many operations. */
#define RANKING_WORK 5e11
#define MOST_RANKING_SAMPLES 8
/* Any spared tensor costs a conversion, as if it were this share of the work. */
#define COST_OF_SPARING 0.01

double tn_float_share(const tn_quantize_plan *plan)
{
    double spared = 0;
    for (int i = 0; i < plan->node_count; i++) {
        int index = tn_tensor_index(plan, tn_input(plan->nodes[i], 0));
        spared += index >= 0 && plan->tensors[index].is_spared ? tn_layer_work(plan->nodes[i]) : 0;
    }
    return spared / plan->work;
}

static tn_status noise_of(const tn_examiner *e, int tensor, size_t sample_count, double *noise,
                          tn_error *err)
{
    tn_loss loss;
    tn_simulation *s = e->simulation;
    tn_simulate_rounding(s, tensor);
    TN_TRY(tn_sit_exam(e->jury, s->feeder, &s->run, e->exam, sample_count, &loss, err));
    *noise = loss.noise;
    return TN_OK;
}

tn_status tn_simulated_noise(const tn_examiner *e, double *noise, tn_error *err)
{
    return noise_of(e, TN_EVERY_TENSOR, SIZE_MAX, noise, err);
}

tn_status tn_rank_tensors(const tn_examiner *e, tn_error *err)
{
    tn_quantize_plan *plan = e->simulation->plan;
    double affordable = RANKING_WORK / plan->work / plan->tensor_count;
    size_t samples = (size_t)fmin(fmax(affordable, 1), MOST_RANKING_SAMPLES);
    for (int i = 0; i < plan->tensor_count; i++)
        if (plan->tensors[i].same_as < 0 && !plan->tensors[i].is_spared)
            TN_TRY(noise_of(e, i, samples, &plan->tensors[i].noise, err));
    plan->is_ranked = true;
    return TN_OK;
}

/* The tensor with the most noise for the work that it would take out of int8; -1 if none fits. */
static int best_to_spare(const tn_quantize_plan *plan, const double *shares, double room)
{
    int best = -1;
    double most = 0;
    for (int i = 0; i < plan->tensor_count; i++) {
        double worth = plan->tensors[i].noise / (shares[i] + COST_OF_SPARING);
        if (!plan->tensors[i].is_spared && shares[i] <= room && worth > most) {
            most = worth;
            best = i;
        }
    }
    return best;
}

static double ranked_noise(const tn_quantize_plan *plan)
{
    double total = 0;
    for (int i = 0; i < plan->tensor_count; i++)
        total += plan->tensors[i].is_spared ? 0 : plan->tensors[i].noise;
    return total;
}

tn_status tn_spare_tensors(const tn_examiner *e, double aim, double most_share, double *noise,
                           tn_error *err)
{
    tn_quantize_plan *plan = e->simulation->plan;
    double *shares = TN_NEW(&plan->graph->module->arena, double, plan->tensor_count);
    if (!shares)
        return tn_out_of_memory(err);
    for (int i = 0; i < plan->node_count; i++) {
        int index = tn_tensor_index(plan, tn_input(plan->nodes[i], 0));
        if (index >= 0)
            shares[tn_scale_owner(plan, index)] += tn_layer_work(plan->nodes[i]) / plan->work;
    }
    /* Noises add up only roughly, so it measures again whenever half should be gone. */
    for (bool has_spared = true; has_spared && *noise > aim;) {
        double wanted = ranked_noise(plan) * fmax(aim / *noise, 0.5);
        has_spared = false;
        for (int best;
             (best = best_to_spare(plan, shares, most_share - tn_float_share(plan))) >= 0 &&
             (!has_spared || ranked_noise(plan) > wanted);) {
            tn_spare(plan, best);
            has_spared = true;
        }
        if (has_spared)
            TN_TRY(tn_simulated_noise(e, noise, err));
    }
    return TN_OK;
}
