/* Rounding a layer's weights with regard to what they multiply. */
#include "quantize/moments.h"

#include <math.h>
#include <stdlib.h>

#include "ops/network/window.h"

/* Errors are passed on only within a block of inputs, which keeps the work linear in the weights.
 */
#define BLOCK 128
#define PATCHES 2048

static size_t block_width(const tn_layer *layer)
{
    return TN_MIN(layer->inputs, BLOCK);
}

tn_status tn_moments_create(const tn_node *node, size_t sample_count, tn_moments **out,
                            tn_error *err)
{
    tn_arena *arena = &node->graph->module->arena;
    tn_layer layer;
    *out = NULL;
    if (!tn_read_layer_shape(node, &layer))
        return TN_OK;
    size_t count = layer.groups * layer.inputs;
    tn_moments *m = TN_NEW(arena, tn_moments, 1);
    if (!m)
        return tn_out_of_memory(err);
    *m = (tn_moments){node,
                      node->inputs[1]->tensor,
                      layer,
                      .patches_per_run = (PATCHES + sample_count - 1) / sample_count,
                      .sums = TN_NEW(arena, double, count),
                      .shifts = TN_NEW(arena, double, count),
                      .products = TN_NEW(arena, float, count *block_width(&layer)),
                      .patch = TN_NEW(arena, float, count)};
    *out = m;
    return m->sums && m->shifts && m->products && m->patch ? TN_OK : tn_out_of_memory(err);
}

/* ---- Gathering ---- */

static void take(tn_moments *m, size_t input, const float *x, const float *rounded, size_t at)
{
    m->patch[input] = rounded[at];
    m->shifts[input] += x[at] - rounded[at];
}

static void gather_window(tn_moments *m, const tn_tensor *x, const float *rounded,
                          const tn_window *window, size_t place)
{
    int64_t starts[TN_MAX_SPATIAL];
    for (int i = window->rank - 1; i >= 0; i--) {
        const tn_window_axis *a = &window->axes[i];
        starts[i] = (int64_t)(place % (size_t)a->output) * a->stride - a->pad_begin;
        place /= (size_t)a->output;
    }
    size_t channels = (size_t)x->dims[1], plane = tn_count_between(x, 2, x->rank);
    for (size_t tap = 0; tap < m->layer.taps; tap++) {
        int64_t rest = (int64_t)tap, offset = 0, stride = 1;
        bool is_inside = true;
        for (int i = window->rank - 1; i >= 0; i--) {
            const tn_window_axis *a = &window->axes[i];
            int64_t at = starts[i] + rest % a->kernel * a->dilation;
            is_inside &= at >= 0 && at < a->input;
            offset += is_inside ? at * stride : 0;
            stride *= a->input;
            rest /= a->kernel;
        }
        for (size_t c = 0; c < channels; c++) {
            m->patch[c * m->layer.taps + tap] = 0;
            if (is_inside)
                take(m, c * m->layer.taps + tap, x->data, rounded,
                     (place * channels + c) * plane + (size_t)offset);
        }
    }
}

/* Each input has a row of products with itself and the earlier inputs of its block. */
static void add_patch(tn_moments *m)
{
    size_t width = block_width(&m->layer);
    for (size_t group = 0, input = 0; group < m->layer.groups; group++)
        for (size_t k = 0; k < m->layer.inputs; k++, input++) {
            size_t place = k % BLOCK;
            const float *restrict block = m->patch + input - place;
            float *restrict row = m->products + input * width, own = block[place];
            m->sums[input] += own;
            for (size_t i = 0; own != 0 && i <= place; i++)
                row[i] += own * block[i];
        }
    m->patches++;
}

void tn_moments_add(tn_moments *m, const tn_tensor *x, const float *rounded)
{
    tn_window window;
    tn_error unread;
    size_t places = tn_count(x) / m->layer.inputs;
    if (!m->layer.has_channels_last) {
        if (tn_window_read(m->node, NULL, x, &m->weights, &window, &unread) != TN_OK)
            return;
        places = (size_t)x->dims[0];
        for (int i = 0; i < window.rank; i++)
            places *= (size_t)window.axes[i].output;
    }
    for (size_t i = 0; i < TN_MIN(places, m->patches_per_run); i++) {
        double fraction = (uint32_t)(m->patches * 0x9E3779B9U) * 0x1p-32;
        size_t place = places <= m->patches_per_run ? i : (size_t)(fraction * (double)places);
        if (!m->layer.has_channels_last)
            gather_window(m, x, rounded, &window, place);
        for (size_t k = 0; m->layer.has_channels_last && k < m->layer.inputs; k++)
            take(m, k, x->data, rounded, place * m->layer.inputs + k);
        add_patch(m);
    }
}

/* ---- Rounding ---- */

typedef double square[BLOCK][BLOCK];

/* The upper triangle of the block's covariance. The fewer patches there were for its size, the more
 * is added to the diagonal, which draws the result toward plain rounding. */
static void read_covariance(const tn_moments *m, size_t first, size_t count, bool is_centred,
                            square h)
{
    double patches = (double)m->patches, trace = 0;
    for (size_t k = 0; k < count; k++) {
        const float *row = m->products + (first + k) * block_width(&m->layer);
        for (size_t j = 0; j <= k; j++)
            h[j][k] = row[j] - (is_centred ? m->sums[first + j] * m->sums[first + k] / patches : 0);
        h[k][k] = fmax(h[k][k], 0) + 1e-4 * row[k];
        trace += h[k][k];
    }
    for (size_t k = 0; k < count; k++)
        h[k][k] += trace / (double)count * (0.01 + 0.1 * (double)count / patches);
}

/* In place, h = U D U^T, with ones on U's diagonal, where D is kept. U[j][k] is then the share of
 * weight j's error that weight k should take on. */
static void factor(square h, size_t count)
{
    for (size_t k = count; k-- > 0;)
        for (size_t j = k + 1; j-- > 0;) {
            for (size_t i = k + 1; i < count; i++)
                h[j][k] -= h[j][i] * h[k][i] * h[i][i];
            if (j < k)
                h[j][k] = h[k][k] > 0 && isfinite(h[j][k] / h[k][k]) ? h[j][k] / h[k][k] : 0;
        }
}

typedef struct row {
    const float *weights;
    int8_t *codes;
    size_t stride;
    double scale;
} row;

/* Gives what the block's part of the output has lost on average. */
static double round_block(const tn_moments *m, size_t first, size_t count, square shares, row r)
{
    double owed[BLOCK] = {0}, lost = 0;
    for (size_t j = 0; j < count; j++) {
        double weight = r.weights[j * r.stride];
        double code = fmax(fmin(nearbyint((weight + owed[j]) / r.scale), 127), -127);
        double error = weight - code * r.scale;
        r.codes[j * r.stride] = (int8_t)code;
        for (size_t k = j + 1; k < count; k++)
            owed[k] += error * shares[j][k];
        lost += error * m->sums[first + j] + weight * m->shifts[first + j];
    }
    return lost / (double)m->patches;
}

bool tn_round_weights(const tn_moments *m, const float *weights, const float *scales,
                      size_t scale_stride, int8_t *codes, float *bias)
{
    const tn_layer *layer = &m->layer;
    square *shares = malloc(sizeof *shares);
    if (!shares)
        return false;
    for (size_t group = 0; group < layer->groups; group++)
        for (size_t k = 0; k < layer->inputs; k += BLOCK) {
            size_t first = group * layer->inputs + k, count = TN_MIN(layer->inputs - k, BLOCK);
            read_covariance(m, first, count, bias != NULL, *shares);
            factor(*shares, count);
            for (size_t o = group * layer->outputs; o < (group + 1) * layer->outputs; o++) {
                size_t at = tn_weight_index(layer, o, k);
                row r = {weights + at, codes + at, layer->input_stride, scales[o * scale_stride]};
                double lost = round_block(m, first, count, *shares, r);
                if (bias && isfinite(lost))
                    bias[o] += (float)lost;
            }
        }
    free(shares);
    return true;
}
