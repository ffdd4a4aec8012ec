/* Measuring how far a model's answers move from those that it gave in float. */
#include "quantize/loss.h"

#include <math.h>

#include "quantize/roles.h"

#define MOST_KEPT 65536

typedef struct tn_juror {
    tn_watcher base;
    tn_jury *jury;
    double signal, noise;
} juror;

static size_t best_of(const float *scores, size_t count)
{
    size_t best = 0;
    for (size_t i = 1; i < count; i++)
        best = scores[i] > scores[best] ? i : best;
    return best;
}

static void count_agreement(tn_jury *jury, const tn_tensor *x, const float *right)
{
    size_t classes = x->rank == 2 ? (size_t)x->dims[1] : 0;
    for (size_t at = 0; classes > 1 && at < tn_count(x); at += classes, jury->rows++)
        jury->agreed +=
            best_of((const float *)x->data + at, classes) == best_of(right + at, classes);
}

/* Steps of the golden ratio favour no row, column or channel. */
static size_t place_of(size_t i, size_t total)
{
    uint64_t fraction = (uint32_t)(i * 0x9E3779B9U);
    return total <= MOST_KEPT ? i : (size_t)((double)fraction * 0x1p-32 * (double)total);
}

static void hear(tn_watcher *self, const tn_tensor *x, float *out)
{
    (void)out;
    juror *j = (juror *)self;
    tn_jury *jury = j->jury;
    if (!jury->answers)
        return;
    tn_answer *right = &jury->answers[j - jury->jurors];
    const float *values = x->data;
    size_t total = tn_count(x), kept = TN_MIN(total, MOST_KEPT);
    if (jury->records) {
        *right = (tn_answer){TN_NEW(jury->arena, float, kept), total};
        jury->ran_out_of_memory |= !right->values;
        for (size_t i = 0; right->values && i < kept; i++)
            jury->recorded_nan |= isnan(right->values[i] = values[place_of(i, total)]);
        return;
    }
    if (right->count != total) /* a size that depends on the data has changed */
        return;
    for (size_t i = 0; i < kept; i++) {
        double wanted = right->values[i], error = values[place_of(i, total)] - wanted;
        if (isfinite(wanted)) {
            j->signal += wanted * wanted;
            j->noise += isfinite(error) ? error * error : INFINITY;
        }
    }
    if (j == jury->jurors && kept == total)
        count_agreement(jury, x, right->values);
}

/* ---- Which tensors are judged ---- */

enum { NOISY = 1, SELECTED = 2, WANTED = 4 };

/* After such a step, a slight change moves whole rows. */
static bool selects_by_value(const tn_node *node)
{
    return tn_is(node, "TopK") ||
           (node->op && node->op->flags & TN_OP_DATA_DEPENDENT && !tn_has_subgraphs(node));
}

static bool reads_elements(const tn_node *node)
{
    return !node->op || !(node->op->flags & TN_OP_SHAPE_ONLY);
}

static void trace_noise(const tn_graph *graph, bool rounds_all, unsigned char *marks)
{
    for (int i = 0; i < graph->input_count; i++)
        marks[graph->inputs[i]->id] = rounds_all ? NOISY : 0;
    for (const tn_node *node = graph->first; node; node = node->next) {
        unsigned char mark = tn_is_weighted(node) || tn_is_embedding(node) ? NOISY : 0;
        for (int i = 0; i < node->input_count + node->capture_count && reads_elements(node); i++)
            mark |= node->inputs[i] ? marks[node->inputs[i]->id] : 0;
        mark |= mark && selects_by_value(node) ? SELECTED : 0;
        for (int i = 0; i < node->output_count; i++)
            marks[node->outputs[i]->id] = mark;
    }
}

static bool can_be_judged(const tn_value *value, const unsigned char *marks)
{
    return tn_is_activation(value) && !(marks[value->id] & SELECTED);
}

static void want(tn_value *value, unsigned char *marks, tn_value **judged, int *count)
{
    if (!value || !(marks[value->id] & NOISY) || marks[value->id] & WANTED)
        return;
    marks[value->id] |= WANTED;
    if (can_be_judged(value, marks))
        judged[(*count)++] = value;
}

tn_status tn_seat_jury(tn_graph *graph, bool rounds_all, tn_jury *jury, tn_error *err)
{
    *jury = (tn_jury){.arena = &graph->module->arena};
    size_t value_count = tn_graph_number(graph);
    unsigned char *marks = TN_NEW(jury->arena, unsigned char, value_count);
    tn_value **judged = TN_NEW(jury->arena, tn_value *, value_count);
    if (!marks || !judged)
        return tn_out_of_memory(err);
    trace_noise(graph, rounds_all, marks);
    for (int i = 0; i < tn_output_count(graph); i++)
        want(tn_output(graph, i), marks, judged, &jury->count);
    for (const tn_node *node = graph->last; node; node = node->previous)
        for (int out = 0; out < node->output_count; out++)
            if (marks[node->outputs[out]->id] & WANTED && !can_be_judged(node->outputs[out], marks))
                for (int i = 0; i < node->input_count + node->capture_count; i++)
                    want(node->inputs[i], marks, judged, &jury->count);
    if (!(jury->jurors = TN_NEW(jury->arena, juror, jury->count)))
        return tn_out_of_memory(err);
    for (int i = 0; i < jury->count; i++) {
        jury->jurors[i] = (juror){{hear}, .jury = jury};
        TN_TRY(tn_watch(graph, judged[i], &jury->jurors[i].base, err));
    }
    return TN_OK;
}

/* ---- Exams ---- */

void tn_record_answers(tn_jury *jury, const tn_exam *exam, size_t i)
{
    jury->records = true;
    jury->recorded_nan = false;
    jury->answers = exam->answers + i * (size_t)jury->count;
}

tn_status tn_sit_exam(tn_jury *jury, const tn_feeder *feeder, tn_sample_run *run,
                      const tn_exam *exam, size_t count, tn_loss *out, tn_error *err)
{
    jury->records = false;
    jury->agreed = jury->rows = 0;
    for (int i = 0; i < jury->count; i++)
        jury->jurors[i].signal = jury->jurors[i].noise = 0;
    for (size_t i = 0; i < TN_MIN(count, exam->samples.count); i++) {
        jury->answers = exam->answers + i * (size_t)jury->count;
        TN_TRY(tn_feed_sample(feeder, run, &exam->samples, i, err));
    }
    jury->answers = NULL;
    *out = (tn_loss){0, jury->rows ? (double)jury->agreed / (double)jury->rows : NAN};
    for (const juror *j = jury->jurors; j < jury->jurors + jury->count; j++)
        out->noise = j->signal > 0 ? fmax(out->noise, j->noise / j->signal) : out->noise;
    return TN_OK;
}

double tn_decibels(double noise)
{
    return -10 * log10(noise);
}
