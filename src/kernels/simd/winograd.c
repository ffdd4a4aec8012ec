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
#define MOST_ROWS (VECTORS == 1 ? 16 : TN_MR)
/* Where a panel is one of 32 registers, up to this many tiles go at three points at once. */
#define TRIPLE_TILES 8
#define UNROLLED_DEPTH 4
#define WEIGHT_STRIDE (TN_WINOGRAD_WEIGHT_FLOATS / 8)

/* An output's error is up to about 1e-7 of its terms. Three in 1,000 are this faint by chance. */
#define FAINT 0x1p-13F
/* Neighbouring windows of ordinary activations differ far less than this. */
#define MOST_QUARTER_RATIO 256
/* Sums of squares start from this one's square, since subnormal results are slow. */
#define NEGLIGIBLE 0x1p-63F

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
                                      size_t width, float *out, size_t point_stride,
                                      tn_vf quarters[2][2])
{
    tn_vf rows[SIDE][SIDE], line[SIDE], points[SIDE];
    TN_UNROLL
    for (size_t y = 0; y < SIDE; y++, pixels += row_stride) {
        TN_UNROLL
        for (size_t x = 0; x < SIDE; x++) {
            line[x] = tn_vf_load_upto(pixels + x * pixel_stride, width);
            quarters[y / 3][x / 3] = tn_vf_fma(line[x], line[x], quarters[y / 3][x / 3]);
        }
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

/* Whether one quarter of a tile dwarfs another that is not just padding. The products show that
 * too, unless the weights cancel it between channels, as in the difference of two frames. */
TN_INLINE bool is_lopsided(tn_vf quarters[2][2])
{
    float least = INFINITY, most = 0;
    TN_UNROLL
    for (int i = 0; i < 4; i++) {
        float size = tn_vf_sum(quarters[i / 2][i % 2]);
        least = size > TN_LANES * NEGLIGIBLE * NEGLIGIBLE ? TN_MIN(least, size) : least;
        most = TN_MAX(most, size);
    }
    return most > MOST_QUARTER_RATIO * MOST_QUARTER_RATIO * least;
}

static void transform_input(const tn_winograd_block *block, size_t tile, const float *pixels,
                            size_t row_stride, size_t pixel_stride)
{
    tn_vf nothing = tn_vf_splat(NEGLIGIBLE * NEGLIGIBLE);
    tn_vf quarters[2][2] = {{nothing, nothing}, {nothing, nothing}};
    for (size_t c = 0; c < block->channels; c += TN_LANES) {
        float *out = block->inputs + (c / TN_PANEL * block->tiles + tile) * TN_PANEL + c % TN_PANEL;
        if (c + TN_LANES <= block->channels)
            transform_input_vector(pixels + c, row_stride, pixel_stride, TN_LANES, out,
                                   block->input_stride, quarters);
        else
            transform_input_vector(pixels + c, row_stride, pixel_stride, block->channels - c, out,
                                   block->input_stride, quarters);
    }
    if (is_lopsided(quarters))
        block->inputs[tile * TN_PANEL] = NAN; /* so that every panel reports the tile */
}

/* Lists of weights, `stride` floats apart. */
typedef struct lists {
    const float *first;
    size_t stride;
} lists;

/* The transform of three taps is the polynomial that has them as coefficients, evaluated at each
 * point. This gives `count` such values at point number `index`, which must count up from 0. At 0
 * and at infinity they are just the first and the last taps. The other points come in pairs, and
 * both of a pair are made at once, in `room` and `room_stride` floats after it. */
TN_INLINE const float *evaluate(size_t index, lists taps, size_t count, float *room,
                                size_t room_stride)
{
    const float *low = taps.first, *middle = low + taps.stride, *high = middle + taps.stride;
    if (index == 0 || index == SIDE - 1)
        return index == 0 ? low : high;
    if (index % 2 == 0)
        return room + room_stride;
    tn_vf point = tn_vf_splat(index == 1 ? A : B);
    for (size_t line = 0; line < count; line += TN_PANEL) {
        tn_vf even[VECTORS], odd[VECTORS];
        TN_UNROLL
        for (size_t j = 0, i = line; j < VECTORS; j++, i += TN_LANES) {
            even[j] = mix(tn_vf_load(low + i), index == 1 ? 0.5F : 2, tn_vf_load(high + i));
            odd[j] = tn_vf_load(middle + i);
        }
        TN_UNROLL
        for (size_t j = 0; j < VECTORS; j++)
            tn_vf_store(room + line + j * TN_LANES, tn_vf_fma(odd[j], point, even[j]));
        TN_UNROLL
        for (size_t j = 0; j < VECTORS; j++)
            tn_vf_store(room + room_stride + line + j * TN_LANES,
                        tn_vf_fnma(odd[j], point, even[j]));
    }
    return room;
}

/* Transforms 3x3 taps down their columns, and gives row `y` of the result. */
static lists transform_columns(size_t y, lists square, size_t count, float *room)
{
    const float *columns[3];
    for (size_t x = 0; x < 3; x++)
        columns[x] = evaluate(y, (lists){square.first + x * square.stride, 3 * square.stride},
                              count, room + x * WEIGHT_STRIDE, 3 * WEIGHT_STRIDE);
    return (lists){columns[0], (size_t)(columns[1] - columns[0])};
}

/* One point's product, over some of the channels. */
typedef struct product {
    size_t tiles, depth;
    size_t height, tall_runs; /* tall runs have one tile more */
    const float *inputs, *weights;
    float *sums;
    bool accumulates;
    const float *next_inputs, *next_taps; /* to fetch meanwhile */
} product;

typedef tn_vf run_sums[MOST_ROWS * VECTORS];

TN_INLINE void add_term(int rows, run_sums sums, const float *a, const float *w)
{
    TN_UNROLL
    for (int i = 0; i < rows * VECTORS; i++)
        tn_vf_add_scaled(&sums[i], a[i / VECTORS * TN_PANEL],
                         tn_vf_load(w + i % VECTORS * TN_LANES));
}

TN_INLINE void multiply_run(int rows, product *p, size_t tile)
{
    float *stored = p->sums + tile * TN_PANEL;
    run_sums sums;
    TN_UNROLL
    for (int i = 0; i < rows * VECTORS; i++)
        sums[i] = p->accumulates ? tn_vf_load(stored + i * TN_LANES) : tn_vf_zero();

    const float *a = p->inputs + tile * TN_PANEL, *next_inputs = p->next_inputs;
    size_t k = 0;
    while (k + UNROLLED_DEPTH <= p->depth) {
        tn_prefetch(next_inputs);
        tn_prefetch(next_inputs + TN_PANEL);
        next_inputs += rows * UNROLLED_DEPTH;
        tn_prefetch_far(p->next_taps + k * TN_PANEL / UNROLLED_DEPTH);
        TN_UNROLL
        for (int u = 0; u < UNROLLED_DEPTH; u++)
            add_term(rows, sums, a++, p->weights + k++ * TN_PANEL);
        a += k % TN_PANEL == 0 ? (p->tiles - 1) * TN_PANEL : 0;
    }
    while (k < p->depth)
        add_term(rows, sums, a++, p->weights + k++ * TN_PANEL);

    p->next_inputs = next_inputs;
    TN_UNROLL
    for (int i = 0; i < rows * VECTORS; i++)
        tn_vf_store(stored + i * TN_LANES, sums[i]);
}

/* Takes tiles in runs of nearly equal height, since a short one waits on its own sums. */
TN_NOINLINE void multiply_point(product *p)
{
    for (size_t tile = 0, run = 0, height; tile < p->tiles; tile += height, run++) {
        height = p->height + (run < p->tall_runs);
        TN_UNROLL
        for (int rows = 1; rows <= MOST_ROWS; rows++)
            if (height == (size_t)rows)
                multiply_run(rows, p, tile);
    }
}

/* Some of the channels of a panel. */
typedef struct stage {
    const tn_winograd_block *block;
    size_t first, depth;
    lists taps, next_taps;
} stage;

static void multiply_points(const stage *s)
{
    const tn_winograd_block *block = s->block;
    size_t count = s->depth * TN_PANEL, runs = tn_ceil_div(block->tiles, MOST_ROWS);
    product p = {.tiles = block->tiles,
                 .depth = s->depth,
                 .height = block->tiles / runs,
                 .tall_runs = block->tiles % runs,
                 .accumulates = s->first > 0};
    lists row = s->taps;
    for (size_t point = 0; point < TN_WINOGRAD_POINTS; point++) {
        if (point % SIDE == 0)
            row = transform_columns(point / SIDE, s->taps, count, block->weights);
        p.weights =
            evaluate(point % SIDE, row, count, block->weights + 6 * WEIGHT_STRIDE, WEIGHT_STRIDE);
        p.inputs = block->inputs + point * block->input_stride + s->first * block->tiles;
        p.sums = block->products + point * block->product_stride;
        p.next_inputs = p.inputs + block->input_stride;
        /* Each of the 36 points fetches a quarter of one of the 9 taps. */
        p.next_taps = s->next_taps.first + point / 4 * s->next_taps.stride + point % 4 * count / 4;
        multiply_point(&p);
    }
}

/* The products at the first or the last three points of a row: at 0 or infinity, and at a pair. The
 * pair's weights are evaluated in registers, since storing them takes longer than using them for so
 * few tiles. It fetches a quarter of three of the next taps. */
TN_INLINE void multiply_triple(int tiles, const stage *s, size_t point, lists row)
{
    const tn_winograd_block *block = s->block;
    bool is_first = point % SIDE == 0;
    size_t alone = is_first ? point : point + 2, pair = is_first ? point + 1 : point;
    const size_t points[3] = {alone, pair, pair + 1}, tap_stride = s->next_taps.stride;
    const float *end = row.first + (is_first ? 0 : 2 * row.stride);
    const float *next =
        s->next_taps.first + point / 12 * 3 * tap_stride + point / 3 % 4 * s->depth * TN_PANEL / 4;
    const float *inputs[3];
    float *stored[3];
    tn_vf sums[3][TRIPLE_TILES], at = tn_vf_splat(is_first ? A : B);
    TN_UNROLL
    for (int i = 0; i < 3; i++) {
        inputs[i] = block->inputs + points[i] * block->input_stride + s->first * block->tiles;
        stored[i] = block->products + points[i] * block->product_stride;
        TN_UNROLL
        for (int t = 0; t < tiles; t++)
            sums[i][t] = s->first > 0 ? tn_vf_load(stored[i] + t * TN_PANEL) : tn_vf_zero();
    }
    for (size_t k = 0, depth = s->depth; k < depth; k += UNROLLED_DEPTH, next += TN_PANEL) {
        size_t channel = k / TN_PANEL * (size_t)tiles * TN_PANEL + k % TN_PANEL;
        const float *a[3];
        TN_UNROLL
        for (size_t i = 0; i < 3; i++) {
            tn_prefetch_far(next + i * tap_stride);
            a[i] = tn_opaque(inputs[i] + channel);
        }
        TN_UNROLL
        for (size_t u = 0; u < UNROLLED_DEPTH; u++) {
            const float *low = row.first + (k + u) * TN_PANEL;
            tn_vf odd = tn_vf_load(low + row.stride);
            tn_vf even =
                mix(tn_vf_load(low), is_first ? 0.5F : 2, tn_vf_load(low + 2 * row.stride));
            tn_vf weights[3] = {tn_vf_load(end + (k + u) * TN_PANEL), tn_vf_fma(odd, at, even),
                                tn_vf_fnma(odd, at, even)};
            TN_UNROLL
            for (int i = 0; i < 3 * tiles; i++)
                tn_vf_add_scaled(&sums[i % 3][i / 3], a[i % 3][i / 3 * TN_PANEL + u],
                                 weights[i % 3]);
        }
    }
    TN_UNROLL
    for (int i = 0; i < 3 * tiles; i++)
        tn_vf_store(stored[i % 3] + i / 3 * TN_PANEL, sums[i % 3][i / 3]);
}

TN_NOINLINE void multiply_triples(const stage *s)
{
    lists row = s->taps;
    for (size_t point = 0; point < TN_WINOGRAD_POINTS; point += 3) {
        if (point % SIDE == 0)
            row = transform_columns(point / SIDE, s->taps, s->depth * TN_PANEL, s->block->weights);
        TN_UNROLL
        for (int tiles = 1; tiles <= TRIPLE_TILES; tiles++)
            if (s->block->tiles == (size_t)tiles)
                multiply_triple(tiles, s, point, row);
    }
}

static void multiply(const tn_winograd_block *block, const float *panel)
{
    size_t tap_stride = block->channels * TN_PANEL;
    for (stage s = {.block = block}; s.first < block->channels; s.first += s.depth) {
        s.depth = TN_MIN(block->channels - s.first, TN_WINOGRAD_DEPTH);
        size_t next = s.first + s.depth < block->channels ? s.first + s.depth : 9 * block->channels;
        s.taps = (lists){panel + s.first * TN_PANEL, tap_stride};
        s.next_taps = (lists){panel + next * TN_PANEL, tap_stride};
        if (VECTORS == 1 && block->tiles <= TRIPLE_TILES && s.depth % UNROLLED_DEPTH == 0)
            multiply_triples(&s);
        else
            multiply_points(&s);
    }
}

/* A tile's products, transformed down their columns. */
typedef tn_vf tile_columns[SIDE][TN_WINOGRAD_OUTPUTS];

TN_INLINE void transform_row(tile_columns columns, size_t y, tn_vf *results)
{
    tn_vf line[SIDE];
    TN_UNROLL
    for (size_t x = 0; x < SIDE; x++)
        line[x] = columns[x][y];
    transform_six_products(line, results);
}

TN_INLINE void list_doubts(tile_columns columns, tn_winograd_target at, size_t lane, tn_vf terms,
                           tn_vf least, tn_winograd_doubts *doubts)
{
    tn_vf results[TN_WINOGRAD_OUTPUTS];
    for (size_t y = 0; y < at.rows; y++) {
        transform_row(columns, y, results);
        uint64_t faint = 0;
        TN_UNROLL
        for (size_t x = 0; x < TN_WINOGRAD_OUTPUTS; x++)
            if (x < at.columns)
                faint |= (uint64_t)tn_vi_bits(tn_vf_abs(results[x]) < least) << x * TN_LANES;
        for (; faint; faint &= faint - 1) {
            size_t bit = (size_t)__builtin_ctzll(faint), i = bit % TN_LANES;
            doubts->at[doubts->count++] = (tn_winograd_doubt){(uint8_t)y, (uint8_t)(bit / TN_LANES),
                                                              (uint8_t)(lane + i), terms[i]};
        }
    }
}

TN_INLINE bool transform_output_vector(const float *products, size_t point_stride,
                                       tn_winograd_target at, size_t lane, size_t width,
                                       const tn_gemm *panel, tn_winograd_doubts *doubts)
{
    const tn_epilogue e = panel->epilogue;
    float *output = panel->c + lane;
    size_t stride = panel->c_stride;
    tile_columns columns;
    tn_vf line[SIDE], results[TN_WINOGRAD_OUTPUTS];
    tn_vf nothing = tn_vf_splat(NEGLIGIBLE * NEGLIGIBLE), squares[2] = {nothing, nothing};
    for (size_t x = 0; x < SIDE; x++, products += point_stride) {
        TN_UNROLL
        for (size_t y = 0; y < SIDE; y++) {
            line[y] = tn_vf_load(products + y * SIDE * point_stride);
            squares[y % 2] = tn_vf_fma(line[y], line[y], squares[y % 2]);
        }
        transform_six_products(line, columns[x]);
    }
    tn_vf terms = tn_vf_sqrt(squares[0] + squares[1]) - 2 * NEGLIGIBLE;

    tn_vf bias = e.bias ? tn_vf_load_upto(e.bias + lane, width) : tn_vf_zero(),
          smallest = tn_vf_splat(INFINITY);
    tn_bounds bounds = tn_bounds_of(&e.activation);
    for (size_t y = 0; y < at.rows; y++) {
        transform_row(columns, y, results);
        TN_UNROLL
        for (size_t x = 0; x < TN_WINOGRAD_OUTPUTS; x++) {
            if (x >= at.columns)
                break;
            smallest = tn_vf_min(smallest, tn_vf_abs(results[x]));
            size_t pixel = at.pixel + y * at.row_step + x * at.column_step;
            tn_vf result = results[x] + bias;
            if (e.residual && !e.residual_last)
                result += tn_vf_load_upto(e.residual + pixel * e.residual_stride + lane, width);
            tn_vf_store_upto(output + pixel * stride, tn_vf_clamp(result, bounds.low, bounds.high),
                             width);
        }
    }
    /* An error far below the bias is lost in it anyway. NaN and infinity fail the first test. */
    tn_vf least = terms * FAINT - tn_vf_abs(bias);
    if (!tn_vi_any(~(smallest > least) & tn_vi_first(width)))
        return true;
    if (tn_vi_any(tn_vf_is_nan(terms * 0)))
        return false;
    list_doubts(columns, at, lane, terms, least, doubts);
    return true;
}

static void finish_tile(const tn_gemm *panel, tn_winograd_target at)
{
    for (size_t y = 0, pixel = at.pixel; y < at.rows; y++, pixel += at.row_step) {
        tn_epilogue rest = tn_epilogue_at(panel->epilogue, pixel, 0);
        rest.residual_stride *= at.column_step;
        tn_finish_epilogue(&rest, at.columns, panel->columns, panel->c + pixel * panel->c_stride,
                           at.column_step * panel->c_stride);
    }
}

static bool transform_output(const tn_winograd_block *block, size_t tile,
                             const tn_winograd_target *target, const tn_gemm *panel,
                             tn_winograd_doubts *doubts)
{
    doubts->count = 0;
    for (size_t lane = 0; lane < panel->columns; lane += TN_LANES) {
        const float *products = block->products + tile * TN_PANEL + lane;
        size_t stride = block->product_stride, left = panel->columns - lane;
        bool is_finite =
            left >= TN_LANES
                ? transform_output_vector(products, stride, *target, lane, TN_LANES, panel, doubts)
                : transform_output_vector(products, stride, *target, lane, left, panel, doubts);
        if (!is_finite)
            return false;
    }
    if (tn_epilogue_needs_finish(&panel->epilogue))
        finish_tile(panel, *target);
    return true;
}

const tn_winograd_kernels TN_ISA(tn_winograd_kernels_for) = {transform_input, multiply,
                                                             transform_output};
