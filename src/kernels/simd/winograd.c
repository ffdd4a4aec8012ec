/* Winograd's F(4x4, 3x3) at the points 0, +-A, +-B and infinity. With A = 1 / B = sqrt(1/2) its
 * error is a fifth of that at the usual 1 and 2. Each transform is separable. */
#include "kernels/winograd.h"
#include "kernels/simd/vec_activation.h"

#define A 0.707106781F
#define B 1.414213562F
/* The denominators of Lagrange's polynomials at A and B, which the output transform divides by. */
#define AT_A (-1.5F)
#define AT_B 6.0F

#define SIDE TN_WINOGRAD_INPUTS
#define VECTORS (TN_PANEL / TN_LANES)
#define MOST_ROWS (VECTORS == 1 ? 12 : TN_MR)
#define UNROLLED_DEPTH 4
#define WEIGHT_STRIDE (TN_WINOGRAD_WEIGHT_FLOATS / SIDE)

/* a + factor * b */
TN_INLINE tn_vf mix(tn_vf a, float factor, tn_vf b)
{
    return tn_vf_fma(b, tn_vf_splat(factor), a);
}

TN_INLINE void transform_six_inputs(const tn_vf *d, tn_vf *out)
{
    tn_vf even_a = mix(d[4], -2, d[2]), odd_a = mix(d[3], -2, d[1]);
    tn_vf even_b = mix(d[4], -0.5F, d[2]), odd_b = mix(d[3], -0.5F, d[1]);
    out[0] = mix(d[0] + d[4], -2.5F, d[2]);
    out[1] = mix(even_a, A, odd_a);
    out[2] = tn_vf_fnma(odd_a, tn_vf_splat(A), even_a);
    out[3] = mix(even_b, B, odd_b);
    out[4] = tn_vf_fnma(odd_b, tn_vf_splat(B), even_b);
    out[5] = mix(d[1] + d[5], -2.5F, d[3]);
}

TN_INLINE void transform_six_products(const tn_vf *m, tn_vf *out)
{
    tn_vf even_a = (m[1] + m[2]) * (1 / AT_A), odd_a = (m[1] - m[2]) * (A / AT_A);
    tn_vf even_b = (m[3] + m[4]) * (1 / AT_B), odd_b = (m[3] - m[4]) * (B / AT_B);
    out[0] = m[0] + even_a + even_b;
    out[1] = odd_a + odd_b;
    out[2] = mix(even_a * 0.5F, 2, even_b);
    out[3] = mix(mix(m[5], 0.5F, odd_a), 2, odd_b);
}

TN_INLINE void transform_input_vector(const float *pixels, size_t row_stride, size_t pixel_stride,
                                      size_t width, float *out, size_t point_stride)
{
    tn_vf rows[SIDE][SIDE], line[SIDE], points[SIDE];
    for (size_t y = 0; y < SIDE; y++, pixels += row_stride) {
        TN_UNROLL
        for (size_t x = 0; x < SIDE; x++)
            line[x] = tn_vf_load_upto(pixels + x * pixel_stride, width);
        transform_six_inputs(line, rows[y]);
    }
    for (size_t x = 0; x < SIDE; x++, out += point_stride) {
        TN_UNROLL
        for (size_t y = 0; y < SIDE; y++)
            line[y] = rows[y][x];
        transform_six_inputs(line, points);
        TN_UNROLL
        for (size_t y = 0; y < SIDE; y++)
            tn_vf_store(out + y * SIDE * point_stride, points[y]);
    }
}

static void transform_input(const tn_winograd_block *block, size_t tile, const float *pixels,
                            size_t row_stride, size_t pixel_stride)
{
    for (size_t c = 0; c < block->channels; c += TN_LANES) {
        float *out = block->inputs + (c / TN_PANEL * block->tiles + tile) * TN_PANEL + c % TN_PANEL;
        if (c + TN_LANES <= block->channels)
            transform_input_vector(pixels + c, row_stride, pixel_stride, TN_LANES, out,
                                   block->input_stride);
        else
            transform_input_vector(pixels + c, row_stride, pixel_stride, block->channels - c, out,
                                   block->input_stride);
    }
}

/* A weight's transform is its three taps as a polynomial, evaluated at each point. This makes the
 * six points of one row, for `count` floats of each tap. */
TN_INLINE void transform_weights_at(bool is_tap, float point, const float *taps, size_t tap_stride,
                                    size_t count, float *out)
{
    for (size_t i = 0; i < count; i += TN_LANES) {
        tn_vf g[3];
        TN_UNROLL
        for (size_t x = 0; x < 3; x++) {
            const float *column = taps + x * tap_stride + i;
            g[x] = tn_vf_load(column);
            if (!is_tap)
                g[x] = mix(g[x], point,
                           mix(tn_vf_load(column + 3 * tap_stride), point,
                               tn_vf_load(column + 6 * tap_stride)));
        }
        tn_vf even_a = mix(g[0], 0.5F, g[2]), even_b = mix(g[0], 2, g[2]);
        tn_vf points[] = {g[0],
                          mix(even_a, A, g[1]),
                          mix(even_a, -A, g[1]),
                          mix(even_b, B, g[1]),
                          mix(even_b, -B, g[1]),
                          g[2]};
        TN_UNROLL
        for (size_t x = 0; x < SIDE; x++)
            tn_vf_store(out + x * WEIGHT_STRIDE + i, points[x]);
    }
}

static void transform_weights(size_t row, const float *taps, size_t tap_stride, size_t depth,
                              float *out)
{
    static const float points[] = {0, A, -A, B, -B};
    size_t count = depth * TN_PANEL;
    if (row == 0 || row == SIDE - 1)
        transform_weights_at(true, 0, taps + (row ? 6 * tap_stride : 0), tap_stride, count, out);
    else
        transform_weights_at(false, points[row], taps, tap_stride, count, out);
    /* The products run on to a multiple of UNROLLED_DEPTH, where the inputs are zero too. */
    for (size_t i = count; i % (UNROLLED_DEPTH * TN_PANEL) != 0; i += TN_LANES)
        for (size_t x = 0; x < SIDE; x++)
            tn_vf_store(out + x * WEIGHT_STRIDE + i, tn_vf_zero());
}

/* One point's product, over some of the channels. */
typedef struct product {
    size_t tiles, depth;
    const float *inputs, *weights;
    float *sums;
    bool accumulates;
    const float *upcoming; /* weights to fetch meanwhile */
} product;

TN_INLINE void multiply_tiles(int rows, product *p, size_t tile)
{
    float *stored = p->sums + tile * TN_PANEL;
    tn_vf sums[MOST_ROWS][VECTORS];
    TN_UNROLL
    for (int i = 0; i < rows * VECTORS; i++)
        sums[i / VECTORS][i % VECTORS] =
            p->accumulates ? tn_vf_load(stored + i * TN_LANES) : tn_vf_zero();

    const float *w = p->weights, *upcoming = p->upcoming;
    for (size_t k = 0; k < p->depth; k += UNROLLED_DEPTH) {
        const float *a =
            p->inputs + k / TN_PANEL * p->tiles * TN_PANEL + tile * TN_PANEL + k % TN_PANEL;
        tn_prefetch_far(upcoming);
        upcoming += TN_PANEL;
        TN_UNROLL
        for (int u = 0; u < UNROLLED_DEPTH; u++, w += TN_PANEL)
            TN_UNROLL
        for (int i = 0; i < rows; i++)
            TN_UNROLL
        for (int j = 0; j < VECTORS; j++)
            tn_vf_add_product(&sums[i][j], tn_vf_splat(a[i * TN_PANEL + u]),
                              tn_vf_load(w + j * TN_LANES));
    }
    p->upcoming = upcoming;
    TN_UNROLL
    for (int i = 0; i < rows * VECTORS; i++)
        tn_vf_store(stored + i * TN_LANES, sums[i / VECTORS][i % VECTORS]);
}

/* Takes the tallest run of tiles that leaves the next one tall enough to be efficient. */
TN_INLINE void multiply_point(product *p)
{
    enum { TALL = MOST_ROWS, SHORT = MOST_ROWS > 4 ? 4 : 2 };
    for (size_t tile = 0, left; (left = p->tiles - tile) > 0;) {
        if (left >= TALL && (left - TALL >= SHORT || left == TALL)) {
            multiply_tiles(TALL, p, tile);
            tile += TALL;
        } else if (left >= TALL - 1 && left != 2 * SHORT && left != 2 * SHORT - 1) {
            multiply_tiles(TALL - 1, p, tile);
            tile += TALL - 1;
        } else if (left >= SHORT) {
            multiply_tiles(SHORT, p, tile);
            tile += SHORT;
        } else if (left == 3) {
            multiply_tiles(3, p, tile);
            tile += 3;
        } else {
            multiply_tiles(1, p, tile);
            tile++;
        }
    }
}

static void multiply(const tn_winograd_block *block, const float *panel)
{
    size_t tap_stride = block->channels * TN_PANEL;
    const float *next_panel = panel + 9 * tap_stride;
    product p = {.tiles = block->tiles, .upcoming = next_panel};
    for (size_t c = 0; c < block->channels; c += TN_WINOGRAD_DEPTH)
        for (size_t y = 0; y < SIDE; y++) {
            p.depth = TN_MIN(block->channels - c, TN_WINOGRAD_DEPTH);
            p.accumulates = c > 0;
            transform_weights(y, panel + c * TN_PANEL, tap_stride, p.depth, block->weights);
            for (size_t x = 0; x < SIDE; x++) {
                p.inputs = block->inputs + (y * SIDE + x) * block->input_stride + c * block->tiles;
                p.weights = block->weights + x * WEIGHT_STRIDE;
                p.sums = block->products + (y * SIDE + x) * block->product_stride;
                if (p.upcoming >= next_panel + 9 * tap_stride)
                    p.upcoming = block->weights;
                multiply_point(&p);
            }
        }
}

/* What the stores of a panel share. */
typedef struct destination {
    tn_epilogue epilogue;
    float *output;
    size_t stride;
    tn_vf total; /* of all outputs, so not finite if any is not */
} destination;

TN_INLINE void transform_output_vector(const float *products, size_t point_stride,
                                       tn_winograd_target at, size_t lane, size_t width,
                                       destination *d)
{
    const tn_epilogue *e = &d->epilogue;
    tn_vf columns[SIDE][TN_WINOGRAD_OUTPUTS], line[SIDE], results[TN_WINOGRAD_OUTPUTS];
    for (size_t x = 0; x < SIDE; x++, products += point_stride) {
        TN_UNROLL
        for (size_t y = 0; y < SIDE; y++)
            line[y] = tn_vf_load(products + y * SIDE * point_stride);
        transform_six_products(line, columns[x]);
    }
    tn_vf bias = e->bias ? tn_vf_load_upto(e->bias + lane, width) : tn_vf_zero();
    tn_bounds bounds = tn_bounds_of(&e->activation);
    for (size_t y = 0; y < at.rows; y++) {
        TN_UNROLL
        for (size_t x = 0; x < SIDE; x++)
            line[x] = columns[x][y];
        transform_six_products(line, results);
        d->total += (results[0] + results[1]) + (results[2] + results[3]);
        TN_UNROLL
        for (size_t x = 0; x < TN_WINOGRAD_OUTPUTS; x++) {
            if (x >= at.columns)
                break;
            size_t pixel = at.pixel + y * at.row_step + x * at.column_step;
            tn_vf result = results[x] + bias;
            if (e->residual && !e->residual_last)
                result += tn_vf_load_upto(e->residual + pixel * e->residual_stride + lane, width);
            tn_vf_store_upto(d->output + pixel * d->stride + lane,
                             tn_vf_clamp(result, bounds.low, bounds.high), width);
        }
    }
}

static void finish_tile(const destination *d, tn_winograd_target at, size_t channels)
{
    for (size_t y = 0, pixel = at.pixel; y < at.rows; y++, pixel += at.row_step) {
        tn_epilogue rest = tn_epilogue_at(d->epilogue, pixel, 0);
        rest.residual_stride *= at.column_step;
        tn_finish_epilogue(&rest, at.columns, channels, d->output + pixel * d->stride,
                           at.column_step * d->stride);
    }
}

static bool transform_output(const tn_winograd_block *block, const tn_winograd_target *targets,
                             size_t channels, const tn_epilogue *epilogue, float *output,
                             size_t stride)
{
    destination d = {*epilogue, output, stride, tn_vf_zero()};
    for (size_t tile = 0; tile < block->tiles; tile++) {
        for (size_t lane = 0; lane < channels; lane += TN_LANES) {
            const float *products = block->products + tile * TN_PANEL + lane;
            if (lane + TN_LANES <= channels)
                transform_output_vector(products, block->product_stride, targets[tile], lane,
                                        TN_LANES, &d);
            else
                transform_output_vector(products, block->product_stride, targets[tile], lane,
                                        channels - lane, &d);
        }
        if (tn_epilogue_needs_finish(epilogue))
            finish_tile(&d, targets[tile], channels);
    }
    return !tn_vi_any(tn_vf_is_nan(d.total * 0));
}

const tn_winograd_kernels TN_ISA(tn_winograd_kernels_for) = {transform_input, multiply,
                                                             transform_output};
