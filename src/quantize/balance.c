/* Evening out the ranges of a tensor's channels, by factors that the weights which read it undo. */
#include "quantize/balance.h"

#include <math.h>

#include "ops/formula.h"
#include "quantize/roles.h"

#define MOST_READERS 8
/* By how much the estimated noise must fall; a new node also costs time. */
#define LEAST_GAIN 1.1
#define LEAST_GAIN_FOR_A_NODE 2.0
#define SMALLEST_FACTOR (1.0 / 256)

typedef struct channel {
    float lowest, highest;
    double sum, squares;
} channel;

typedef struct tn_channel_survey {
    tn_watcher base;
    const tn_balancer *balancer;
    tn_value *value;
    bool has_channels_last;
    size_t count, seen; /* channels, and values of each */
    channel *channels;
} survey;

static void observe(tn_watcher *self, const tn_tensor *x, float *out)
{
    (void)out;
    survey *s = (survey *)self;
    size_t total = s->balancer->is_listening ? tn_count(x) : 0;
    size_t run = s->has_channels_last ? 1 : tn_count_between(x, 2, x->rank);
    const float *values = x->data;
    for (size_t at = 0, c = 0; at < total; at += run, c = c + 1 == s->count ? 0 : c + 1) {
        channel *own = &s->channels[c];
        float lowest = own->lowest, highest = own->highest, sum = 0, squares = 0;
        for (size_t i = at; i < at + run; i++) {
            lowest = TN_MIN(values[i], lowest);
            highest = TN_MAX(values[i], highest);
            sum += values[i];
            squares += values[i] * values[i];
        }
        *own = (channel){lowest, highest, own->sum + sum, own->squares + squares};
    }
    s->seen += total / s->count;
}

tn_status tn_survey_channels(const tn_graph *graph, const tn_twin *twin, tn_balancer *balancer,
                             tn_error *err)
{
    tn_arena *arena = &graph->module->arena;
    tn_map known = {.arena = arena};
    *balancer = (tn_balancer){.surveys = TN_NEW(arena, survey, graph->node_count)};
    if (!balancer->surveys)
        return tn_out_of_memory(err);
    for (const tn_node *node = graph->first; node; node = node->next) {
        tn_layer layer;
        if (!tn_read_layer_shape(node, &layer))
            continue;
        tn_value *x = node->inputs[0];
        if (x->tensor.rank < 2 || tn_map_find(&known, &x->id, sizeof x->id))
            continue;
        survey *s = &balancer->surveys[balancer->count++];
        size_t count = layer.groups * layer.inputs / layer.taps;
        *s = (survey){{observe}, balancer,
                      x,         layer.has_channels_last,
                      count,     .channels = TN_NEW(arena, channel, count)};
        if (!s->channels || !tn_map_store(&known, &x->id, sizeof x->id, s))
            return tn_out_of_memory(err);
        TN_TRY(tn_watch(twin->graph, twin->values[x->id], &s->base, err));
    }
    return TN_OK;
}

/* ---- Choosing the factors ---- */

typedef struct readers {
    tn_node *nodes[MOST_READERS];
    tn_layer layers[MOST_READERS];
    const float *weights[MOST_READERS];
    int count;
    bool are_all; /* nothing else reads the tensor */
} readers;

static readers find_readers(tn_builder *b, const survey *s, const tn_balancing *how)
{
    readers r = {.are_all = true};
    for (const tn_use *use = s->value->uses; use; use = use->next) {
        tn_layer layer;
        if (r.count == MOST_READERS || use->index != 0 || !tn_read_layer_shape(use->node, &layer) ||
            layer.has_channels_last != s->has_channels_last ||
            how->keeps_float(how->context, use->node) ||
            !(r.weights[r.count] = tn_constant_data(b, use->node->inputs[1]))) {
            r.are_all = false;
            continue;
        }
        r.layers[r.count] = layer;
        r.nodes[r.count++] = use->node;
    }
    return r;
}

/* The power, up to a constant, that rounding x / factors and weights * factors adds to the readers'
 * results. The mean's share is left out, as correcting the bias removes it. */
static double estimate_noise(const survey *s, const readers *r, const float *factors)
{
    double low = 0, high = 0, total = 0;
    for (size_t c = 0; c < s->count; c++) {
        low = fmin(low, s->channels[c].lowest / factors[c]);
        high = fmax(high, s->channels[c].highest / factors[c]);
    }
    double step = (high - low) / 255;
    for (int i = 0; i < r->count; i++) {
        const tn_layer *layer = &r->layers[i];
        size_t width = layer->inputs / layer->taps;
        for (size_t group = 0; group < layer->groups; group++) {
            const float *own = factors + group * width;
            double variance = 0;
            for (size_t c = 0; c < width; c++) {
                const channel *each = &s->channels[group * width + c];
                double mean = each->sum / (double)s->seen;
                variance += fmax(each->squares / (double)s->seen - mean * mean, 0) /
                            ((double)own[c] * own[c]) * (double)layer->taps;
            }
            for (size_t o = group * layer->outputs; o < (group + 1) * layer->outputs; o++) {
                float largest = 0, squares = 0;
                for (size_t c = 0, k = 0; c < width; c++)
                    for (size_t tap = 0; tap < layer->taps; tap++, k++) {
                        float weight = fabsf(r->weights[i][tn_weight_index(layer, o, k)]) * own[c];
                        largest = TN_MAX(weight, largest);
                        squares += weight * weight;
                    }
                total += step * step * squares + variance * largest * largest / (127.0 * 127);
            }
        }
    }
    return total;
}

/* Each channel's extent to the power `strength`. A channel that was seen in few values may go
 * further than it did, so it keeps some room. */
static void propose(const survey *s, double strength, float below_zero, float *factors)
{
    float widest = 0;
    for (size_t c = 0; c < s->count; c++) {
        factors[c] = fmaxf(s->channels[c].highest, -s->channels[c].lowest / below_zero);
        widest = fmaxf(widest, factors[c]);
    }
    double room = fmax(1 / sqrt((double)s->seen), SMALLEST_FACTOR);
    for (size_t c = 0; c < s->count; c++)
        factors[c] = (float)pow((factors[c] / widest + room) / (1 + room), strength);
}

/* Gives the factor by which the best proposal lowers the noise; NaN if the data was not finite. */
static double choose_factors(const survey *s, const readers *r, float *factors)
{
    static const float shares[] = {1, 0.25F, 0.0625F};
    static const double strengths[] = {0.35, 0.7, 1};
    bool has_negatives = false;
    for (size_t c = 0; c < s->count; c++) {
        has_negatives |= s->channels[c].lowest < 0;
        factors[c] = 1;
    }
    double before = estimate_noise(s, r, factors), least = before, strength = 0;
    float share = 1;
    for (size_t i = 0; i < (has_negatives ? TN_COUNT(shares) : 1); i++)
        for (size_t k = 0; k < TN_COUNT(strengths); k++) {
            propose(s, strengths[k], shares[i], factors);
            double noise = estimate_noise(s, r, factors);
            if (noise < least) {
                least = noise;
                strength = strengths[k];
                share = shares[i];
            }
        }
    propose(s, strength, share, factors);
    return before / least;
}

/* ---- Applying them ---- */

static float *copy_input(tn_builder *b, tn_node *node, int index)
{
    tn_value *old = node->inputs[index];
    const void *values = tn_constant_data(b, old);
    tn_value *copy = tn_constant(b, TN_FLOAT32, old->tensor.rank, old->tensor.dims, values);
    if (b->status != TN_OK)
        return NULL;
    copy->name = old->uses->next ? NULL : old->name;
    tn_node_set_input(node, index, copy);
    return copy->tensor.data;
}

static bool is_list_for(const survey *s, const tn_value *value)
{
    return !value || (value->is_constant && value->tensor.dtype == TN_FLOAT32 &&
                      value->tensor.rank == 1 && tn_count(&value->tensor) == s->count);
}

static bool can_take_factors(const survey *s, const tn_node *node)
{
    tn_layer layer;
    if (tn_is(node, "LayerNormalization"))
        return s->has_channels_last && is_list_for(s, node->inputs[1]) &&
               is_list_for(s, tn_input(node, 2));
    return tn_read_layer_shape(node, &layer) && layer.has_channels_last == s->has_channels_last &&
           is_list_for(s, tn_input(node, 2));
}

/* The node whose constants can take the factors, through those that pass any positive factor on. */
static tn_node *find_source(const survey *s)
{
    const char *passing = s->has_channels_last
                              ? "Relu LeakyRelu"
                              : "Relu LeakyRelu MaxPool AveragePool GlobalAveragePool";
    const tn_value *x = s->value;
    while (tn_is_among(x->producer, passing) && tn_only_consumer(x->producer->inputs[0]))
        x = x->producer->inputs[0];
    return x->output_index == 0 && can_take_factors(s, x->producer) ? x->producer : NULL;
}

static void divide_source(tn_builder *b, const survey *s, tn_node *source, const float *factors)
{
    tn_layer layer = {.inputs = 1, .output_stride = 1};
    if (!tn_is(source, "LayerNormalization"))
        tn_read_layer_shape(source, &layer);
    float *weights = copy_input(b, source, 1);
    float *bias = tn_input(source, 2) ? copy_input(b, source, 2) : NULL;
    for (size_t c = 0; c < s->count && b->status == TN_OK; c++) {
        for (size_t k = 0; k < layer.inputs; k++)
            weights[tn_weight_index(&layer, c, k)] /= factors[c];
        if (bias)
            bias[c] /= factors[c];
    }
    for (tn_value *x = s->value;; x = x->producer->inputs[0]) {
        x->name =
            x->name ? tn_arena_format(&b->module->arena, "%s" TN_BALANCED_SUFFIX, x->name) : NULL;
        if (x->producer == source)
            break;
    }
}

static tn_value *emit_division(tn_builder *b, const survey *s, const float *factors)
{
    int64_t shape[TN_MAX_RANK];
    int rank = s->has_channels_last ? 1 : s->value->tensor.rank;
    for (int i = 0; i < rank; i++)
        shape[i] = i == (rank > 1) ? (int64_t)s->count : 1;
    tn_value *inverses = tn_constant(b, TN_FLOAT32, rank, shape, NULL);
    for (size_t c = 0; c < s->count && b->status == TN_OK; c++)
        ((float *)inverses->tensor.data)[c] = 1 / factors[c];
    return tn_mul(b, s->value, inverses);
}

static void multiply_reader(tn_builder *b, tn_node *node, const tn_layer *layer,
                            const float *factors)
{
    float *weights = copy_input(b, node, 1);
    size_t width = layer->inputs / layer->taps;
    for (size_t o = 0; weights && o < layer->groups * layer->outputs; o++)
        for (size_t k = 0; k < layer->inputs; k++)
            weights[tn_weight_index(layer, o, k)] *=
                factors[o / layer->outputs * width + k / layer->taps];
}

static bool balance_tensor(tn_builder *b, const survey *s, const tn_balancing *how)
{
    readers r = find_readers(b, s, how);
    tn_node *source = r.are_all ? find_source(s) : NULL;
    float *factors = tn_builder_allocate(b, s->count, sizeof *factors);
    if (!factors || r.count == 0 || s->seen == 0 || !(source || how->may_add_nodes) ||
        !(choose_factors(s, &r, factors) > (source ? LEAST_GAIN : LEAST_GAIN_FOR_A_NODE)))
        return false;
    tn_value *x = source ? s->value : emit_division(b, s, factors);
    if (source)
        divide_source(b, s, source, factors);
    for (int i = 0; i < r.count && b->status == TN_OK; i++) {
        tn_node_set_input(r.nodes[i], 0, x);
        multiply_reader(b, r.nodes[i], &r.layers[i], factors);
    }
    return true;
}

tn_status tn_balance(tn_graph *graph, const tn_balancer *balancer, const tn_balancing *how,
                     int *count, tn_error *err)
{
    for (int i = 0; i < balancer->count; i++) {
        tn_builder b;
        tn_build_after(&b, graph, balancer->surveys[i].value, err);
        *count += balance_tensor(&b, &balancer->surveys[i], how);
        TN_TRY(b.status);
    }
    return TN_OK;
}
