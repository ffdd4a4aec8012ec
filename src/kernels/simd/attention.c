/* Attention, one head at a time.
 *
 * The tiled kernel gives each query a lane. Keys and values then need no transposing, and softmax
 * needs no sums across lanes. It meets the keys block by block, keeping each query's highest score
 * so far, and scales down what it has summed whenever that rises. */
#include "kernels/attention.h"

#include <stdalign.h>

#include "kernels/rows.h"
#include "kernels/simd/attention_masks.h"

#define GROUP TN_QUERY_GROUP
#define VECTORS (GROUP / TN_LANES)
#define SHORT_TILE (VECTORS == 1 ? 8 : 4) /* rows */
#define TALL_TILE (SHORT_TILE * 3 / 2)
/* A tile of one vector loads an operand for each product, so such groups are taken in pairs. */
#define TEAM (VECTORS == 1 ? 2 : 1)

/* Weights are this much too large until the division by their total. Otherwise the smallest give
 * subnormal products, which make sharp attention six times slower on Intel's processors. */
#define WEIGHT_SCALE 0x1p32f

#define TERMS 4 /* of a sum, in one turn of a loop */
#define LINE_FLOATS 16

/* A score this far below the highest has a weight of exactly 0. */
#define NEGLIGIBLE 104

typedef float lanes[GROUP];

TN_INLINE tn_vf load_strided(const float *p, size_t stride, size_t count)
{
    tn_vf v = tn_vf_zero();
    for (size_t i = 0; i < TN_MIN(count, TN_LANES); i++)
        v[i] = p[i * stride];
    return v;
}

/* Up to TN_LANES elements of a row of `length`; the other lanes are 0. */
TN_INLINE tn_vf load_row_part(tn_strided from, size_t row, size_t column, size_t length)
{
    const float *p = from.data + row * from.row_stride;
    if (__builtin_expect(from.column_stride == 1, 1))
        return tn_vf_load_upto(p + column, length - column);
    return load_strided(p + column * from.column_stride, from.column_stride, length - column);
}

TN_INLINE void prefetch_rows(tn_strided from, size_t first, size_t end, size_t length)
{
    for (size_t row = first; row < end && from.column_stride == 1; row++)
        for (size_t j = 0; j < length; j += LINE_FLOATS)
            tn_prefetch_far(from.data + row * from.row_stride + j);
}

TN_INLINE tn_vf cap(tn_vf scores, float softcap)
{
    return softcap * tn_vf_tanh(scores / softcap);
}

/* ---- One query at a time --------------------------------------------------------------------- */

/* Dense keys go TN_LANES at a time, so that their sums do not wait for one another. */
static size_t score_dense_keys(const tn_attention *h, const float *query, float *scores)
{
    size_t key = 0, stride = h->keys.row_stride, depth = h->depth;
    if (h->keys.column_stride != 1 || depth % TN_LANES != 0)
        return 0;
    for (; key + TN_LANES <= h->key_count; key += TN_LANES) {
        const float *rows = h->keys.data + key * stride;
        tn_vf sums[TN_LANES] = {0};
        for (size_t d = 0; d < depth; d += TN_LANES) {
            TN_UNROLL
            for (size_t i = 0; i < TN_LANES; i++)
                sums[i] =
                    tn_vf_fma(tn_vf_load(query + d), tn_vf_load(rows + i * stride + d), sums[i]);
        }
        tn_vf_transpose(sums);
        TN_UNROLL
        for (size_t i = 1; i < TN_LANES; i++)
            sums[0] += sums[i];
        tn_vf_store(scores + key, sums[0]);
    }
    return key;
}

static void score_keys(const tn_attention *h, const float *query, float *scores)
{
    for (size_t key = score_dense_keys(h, query, scores); key < h->key_count; key++) {
        tn_vf sum = tn_vf_zero();
        for (size_t d = 0; d < h->depth; d += TN_LANES)
            sum = tn_vf_fma(tn_vf_load(query + d), load_row_part(h->keys, key, d, h->depth), sum);
        scores[key] = tn_vf_sum(sum);
    }
}

static void mask_scores(const tn_attention *h, size_t query, float *scores)
{
    for (size_t key = 0; key < h->key_count; key += TN_LANES) {
        size_t left = h->key_count - key;
        tn_vf v = tn_vf_load_upto(scores + key, left);
        if (h->softcap != 0)
            v = cap(v, h->softcap);
        for (const tn_mask *mask = h->masks; mask < h->masks + h->mask_count; mask++)
            v = apply_mask(mask, mask_terms(mask, query, key, left), v);
        tn_vf_store(scores + key, v);
    }
}

static void weigh_scores(const tn_attention *h, float *scores)
{
    const tn_row_kernels *rows = &TN_ISA(tn_row_kernels_for);
    bool clears = h->guard == TN_GUARD_FULLY_MASKED &&
                  rows->reduce(TN_REDUCE_MAX, scores, h->key_count, 1) == -INFINITY;
    rows->softmax(scores, h->key_count, false, scores);
    if (clears || (h->guard == TN_GUARD_ANY_NAN && isnan(scores[0]))) /* if one is, all are */
        memset(scores, 0, h->key_count * sizeof(float));
}

TN_INLINE void sum_value_columns(const tn_attention *h, const float *weights, size_t column,
                                 size_t vectors, float *out)
{
    tn_vf sums[8] = {0};
    for (size_t key = 0; key < h->key_count; key++) {
        TN_UNROLL
        for (size_t v = 0; v < vectors; v++) {
            const float *dense = h->values.data + key * h->values.row_stride + column;
            tn_vf value = vectors > 1 ? tn_vf_load(dense + v * TN_LANES)
                                      : load_row_part(h->values, key, column, h->value_depth);
            sums[v] = tn_vf_fma(tn_vf_splat(weights[key]), value, sums[v]);
        }
    }
    TN_UNROLL
    for (size_t v = 0; v < vectors; v++) {
        size_t at = column + v * TN_LANES;
        tn_vf_store_upto(out + at, sums[v], h->value_depth - at);
    }
}

static void sum_values(const tn_attention *h, const float *weights, float *out)
{
    size_t column = 0, dense = h->values.column_stride == 1 ? h->value_depth : 0;
    for (; column + 8 * TN_LANES <= dense; column += 8 * TN_LANES)
        sum_value_columns(h, weights, column, 8, out);
    for (; column + 4 * TN_LANES <= dense; column += 4 * TN_LANES)
        sum_value_columns(h, weights, column, 4, out);
    for (; column < h->value_depth; column += TN_LANES)
        sum_value_columns(h, weights, column, 1, out);
}

static void attend_singly(const tn_attention *h, size_t first, size_t count, float *workspace)
{
    float *scaled = workspace, *weights = scaled + tn_round_up(h->depth, TN_LANES);
    for (size_t query = first; query < first + count; query++) {
        for (size_t d = 0; d < h->depth; d += TN_LANES)
            tn_vf_store(scaled + d, load_row_part(h->queries, query, d, h->depth) * h->scale);
        score_keys(h, scaled, weights);
        mask_scores(h, query, weights);
        weigh_scores(h, weights);
        sum_values(h, weights, h->out + query * h->out_stride);
    }
}

/* ---- In tiles -------------------------------------------------------------------------------- */

typedef struct query_group {
    size_t first, count; /* spare lanes repeat the last query */
    lanes *queries;      /* scaled; a row for each element */
    lanes *sums;         /* of weighted values; a row for each element */
    float squares;       /* of the queries' elements */
    tn_vf highest[VECTORS], total[VECTORS];
} query_group;

/* Copies of some keys and values, close together and padded with zeros. */
typedef struct key_block {
    size_t first, count;
    float *keys, *values;
    size_t key_stride, value_stride;
    float squares; /* of the keys' elements; NaN unless the values are finite */
} key_block;

static void start_group(const tn_attention *h, query_group *g)
{
    tn_vf squares = tn_vf_zero();
    for (size_t d = 0; d < h->depth; d += TN_LANES)
        for (size_t i = 0; i < GROUP; i += TN_LANES) {
            tn_vf square[TN_LANES];
            TN_UNROLL
            for (size_t n = 0; n < TN_LANES; n++) {
                size_t query = g->first + TN_MIN(i + n, g->count - 1);
                square[n] = load_row_part(h->queries, query, d, h->depth) * h->scale;
                squares += square[n] * square[n];
            }
            tn_vf_transpose(square);
            TN_UNROLL
            for (size_t n = 0; n < TN_LANES; n++)
                tn_vf_store(&g->queries[d + n][i], square[n]);
        }
    g->squares = tn_vf_sum(squares);
    memset(g->sums, 0, tn_round_up(h->value_depth, GROUP) * sizeof(lanes));
    TN_UNROLL
    for (size_t v = 0; v < VECTORS; v++) {
        g->highest[v] = tn_vf_splat(-FLT_MAX); /* finite, so that -inf scores weigh 0, not NaN */
        g->total[v] = tn_vf_zero();
    }
}

/* Gives the sum of the squares of the elements. `stride` is a multiple of GROUP. */
TN_INLINE float copy_padded(tn_strided from, size_t count, size_t length, float *to, size_t stride)
{
    tn_vf squares[VECTORS] = {0};
    for (size_t row = 0; row < count; row++)
        for (size_t j = 0; j < stride; j += GROUP) {
            TN_UNROLL
            for (size_t v = 0; v < VECTORS; v++) {
                size_t at = j + v * TN_LANES;
                tn_vf x = tn_vf_zero();
                if (length == stride && from.column_stride == 1)
                    x = tn_vf_load(from.data + row * from.row_stride + at);
                else if (at < length)
                    x = load_row_part(from, row, at, length);
                tn_vf_store(to + row * stride + at, x);
                squares[v] += x * x;
            }
        }
    memset(to + count * stride, 0, (tn_round_up(count, GROUP) - count) * stride * sizeof(float));
    TN_UNROLL
    for (size_t v = 1; v < VECTORS; v++)
        squares[0] += squares[v];
    return tn_vf_sum(squares[0]);
}

static float copy_rows(tn_strided from, size_t first, size_t count, size_t length, float *to,
                       size_t stride)
{
    from.data += first * from.row_stride;
    if (length == stride && from.column_stride == 1) /* the usual case gets a loop of its own */
        return copy_padded((tn_strided){from.data, from.row_stride, 1}, count, stride, to, stride);
    return copy_padded(from, count, length, to, stride);
}

static void load_block(const tn_attention *h, size_t first, key_block *b)
{
    b->first = first;
    b->count = TN_MIN(h->key_count - first, TN_KEY_BLOCK);
    b->squares = copy_rows(h->keys, first, b->count, h->depth, b->keys, b->key_stride);
    if (!isfinite(
            copy_rows(h->values, first, b->count, h->value_depth, b->values, b->value_stride)))
        b->squares = NAN;
}

/* For each group of a team, out[i] = the sum over k of a[i * row_stride + k * step] * panel[k],
 * plus out[i] * decay if that is not NULL. Both factors are padded with zeros to a multiple of
 * TERMS. */
typedef struct lane_product {
    const float *a;
    size_t row_stride, step, depth;
    lanes *panels[TEAM], *outs[TEAM];
    const tn_vf *decay;
} lane_product;

/* Runs the statement for each sum of a tile, which is in vector v of that group's row. */
#define FOR_EACH_SUM(statement)                                                                    \
    TN_UNROLL                                                                                      \
    for (size_t i = 0; i < rows * groups * VECTORS; i++) {                                         \
        size_t row = i / VECTORS / groups, group = i / VECTORS % groups, v = i % VECTORS;          \
        statement;                                                                                 \
    }

TN_INLINE void multiply_tile(size_t rows, size_t groups, lane_product p, size_t first)
{
    tn_vf sums[TALL_TILE * TEAM * VECTORS] = {0};
    const float *a = p.a + first * p.row_stride;
    if (p.decay)
        FOR_EACH_SUM(sums[i] = tn_vf_load(&p.outs[group][first + row][v * TN_LANES]) *
                               p.decay[group * VECTORS + v])
    for (size_t k = 0; k < p.depth; k += TERMS) {
        TN_UNROLL
        for (size_t n = 0; n < TERMS; n++, a += p.step)
            FOR_EACH_SUM(tn_vf_add_product(&sums[i], tn_vf_splat(a[row * p.row_stride]),
                                           tn_vf_load(&p.panels[group][n][v * TN_LANES])))
        TN_UNROLL
        for (size_t group = 0; group < groups; group++)
            p.panels[group] += TERMS;
    }
    FOR_EACH_SUM(tn_vf_store(&p.outs[group][first + row][v * TN_LANES], sums[i]))
}

/* It may go on to the next multiple of SHORT_TILE rows. */
TN_INLINE void multiply_rows(size_t rows, size_t groups, lane_product p)
{
    size_t row = 0, tall_end = rows - rows % (2 * TALL_TILE);
    for (; row < tall_end; row += TALL_TILE)
        multiply_tile(TALL_TILE, groups, p, row);
    for (; row < rows; row += SHORT_TILE)
        multiply_tile(SHORT_TILE, groups, p, row);
}

TN_INLINE void multiply_lanes(size_t rows, size_t groups, lane_product p)
{
    if (groups == TEAM)
        multiply_rows(rows, TEAM, p);
    else if (TEAM > 1)
        multiply_rows(rows, 1, p);
}

/* The groups that meet a block of keys together, and what they need meanwhile. */
typedef struct team {
    alignas(64) lanes scores[TEAM][TN_KEY_BLOCK];
    tn_vf decay[TEAM * VECTORS];
    mask_tile masks[TEAM][TN_MAX_MASKS];
    query_group *groups[TEAM];
    size_t count;
} team;

TN_NOINLINE void score_block(team *t, const key_block *b, size_t depth)
{
    lane_product p = {.a = b->keys, .row_stride = b->key_stride, .step = 1, .depth = depth};
    TN_UNROLL
    for (size_t i = 0; i < TEAM; i++) {
        p.panels[i] = t->groups[TN_MIN(i, t->count - 1)]->queries;
        p.outs[i] = t->scores[i];
    }
    multiply_lanes(b->count, t->count, p);
}

/* Turns scores into weights, and gives the factors that bring earlier sums to their scale. */
TN_NOINLINE void weigh_block(query_group *g, size_t count, lanes *scores, tn_vf decay[VECTORS])
{
    enum { KEYS = TN_BATCH / VECTORS }; /* in a batch */
    tn_vf highest[VECTORS], total[VECTORS] = {0};
    for (; count % TERMS != 0; count++)
        for (size_t i = 0; i < GROUP; i++)
            scores[count][i] = -INFINITY;
    TN_UNROLL
    for (size_t v = 0; v < VECTORS; v++)
        highest[v] = g->highest[v];
    for (size_t key = 0; key < count; key += KEYS) {
        TN_UNROLL
        for (size_t i = 0; i < TN_BATCH; i++) {
            tn_vf score = tn_vf_load(&scores[key + i / VECTORS][i % VECTORS * TN_LANES]);
            highest[i % VECTORS] = tn_vf_max(score, highest[i % VECTORS]);
        }
    }
    for (size_t key = 0; key < count; key += KEYS) {
        tn_vf x[TN_BATCH];
        TN_UNROLL
        for (size_t i = 0; i < TN_BATCH; i++)
            x[i] = tn_vf_load(&scores[key + i / VECTORS][i % VECTORS * TN_LANES]) -
                   highest[i % VECTORS];
        tn_vf_exp_negative_each(x, TN_BATCH, WEIGHT_SCALE);
        TN_UNROLL
        for (size_t i = 0; i < TN_BATCH; i++) {
            tn_vf_store(&scores[key + i / VECTORS][i % VECTORS * TN_LANES], x[i]);
            total[i % VECTORS] += x[i];
        }
    }
    TN_UNROLL
    for (size_t v = 0; v < VECTORS; v++) {
        decay[v] = tn_vf_exp_negative(g->highest[v] - highest[v]);
        g->total[v] = tn_vf_fma(g->total[v], decay[v], total[v]);
        g->highest[v] = highest[v];
    }
}

TN_NOINLINE void add_block(team *t, const key_block *b, size_t value_depth)
{
    lane_product p = {b->values, 1, b->value_stride, b->count, .decay = t->decay};
    TN_UNROLL
    for (size_t i = 0; i < TEAM; i++) {
        p.panels[i] = t->scores[i];
        p.outs[i] = t->groups[TN_MIN(i, t->count - 1)]->sums;
    }
    multiply_lanes(value_depth, t->count, p);
}

/* Whether the masks provably give every key of the block a weight of 0. No score exceeds the
 * product of the lengths of its query and its key, which is doubled here for rounding. */
static bool is_masked_out(const tn_attention *h, const query_group *g, const key_block *b,
                          const mask_tile *tiles)
{
    float ceiling = 2 * sqrtf(g->squares) * sqrtf(b->squares);
    if (h->mask_count == 0 || !isfinite(ceiling))
        return false;
    for (int m = 0; m < h->mask_count; m++)
        ceiling = masked_ceiling(&h->masks[m], &tiles[m], ceiling);
    for (size_t v = 0; v < VECTORS; v++)
        if (tn_vi_any(~(ceiling - g->highest[v] < -NEGLIGIBLE)))
            return false;
    return true;
}

/* Adds a group to the team, unless the block would change nothing for it. */
static void enlist(const tn_attention *h, query_group *g, const key_block *b, team *t)
{
    mask_tile *tiles = t->masks[t->count];
    for (int m = 0; m < h->mask_count; m++)
        read_mask_tile(&h->masks[m], g->first, g->count, b->first, b->count, &tiles[m]);
    if (is_masked_out(h, g, b, tiles))
        return;
    size_t spare = tn_round_up(b->count, GROUP) - b->count;
    memset(t->scores[t->count] + b->count, 0, spare * sizeof(lanes));
    t->groups[t->count++] = g;
}

static void adjust_scores(const tn_attention *h, const mask_tile *tiles, size_t keys, lanes *scores)
{
    for (size_t key = 0; h->softcap != 0 && key < keys; key++)
        for (size_t i = 0; i < GROUP; i += TN_LANES)
            tn_vf_store(&scores[key][i], cap(tn_vf_load(&scores[key][i]), h->softcap));
    for (int m = 0; m < h->mask_count; m++)
        if (tiles[m].has_other)
            apply_mask_tile(&h->masks[m], &tiles[m], keys, scores);
}

/* It fetches the next block's rows meanwhile. */
static void attend_to_block(const tn_attention *h, query_group *groups, size_t count,
                            const key_block *b)
{
    team t;
    t.count = 0;
    for (size_t i = 0, next = b->first + TN_KEY_BLOCK; i < count; i++) {
        size_t end = TN_MIN(next + tn_ceil_div(TN_KEY_BLOCK, count), h->key_count);
        prefetch_rows(h->keys, next, end, h->depth);
        prefetch_rows(h->values, next, end, h->value_depth);
        next = end;
        enlist(h, &groups[i], b, &t);
        if (t.count == 0 || (t.count < TEAM && i + 1 < count))
            continue;
        score_block(&t, b, h->depth);
        for (size_t n = 0; n < t.count; n++) {
            adjust_scores(h, t.masks[n], b->count, t.scores[n]);
            weigh_block(t.groups[n], b->count, t.scores[n], t.decay + n * VECTORS);
        }
        add_block(&t, b, h->value_depth);
        t.count = 0;
    }
}

/* Stores the results of the queries in vector `v` of the group. One that is not finite, or whose
 * scores were not, is left to the plain order of operations, which decides what it becomes. */
static void finish_queries(const tn_attention *h, const query_group *g, size_t v, float *workspace)
{
    size_t first = g->first + v * TN_LANES, count = TN_MIN(g->count - v * TN_LANES, TN_LANES);
    tn_vf factor = 1 / g->total[v], check = tn_vf_zero();
    if (h->guard != TN_GUARD_NONE)
        factor = tn_vf_select(g->total[v] == 0, tn_vf_zero(), factor);
    for (size_t column = 0; column < h->value_depth; column += TN_LANES) {
        tn_vf square[TN_LANES];
        TN_UNROLL
        for (size_t n = 0; n < TN_LANES; n++) {
            square[n] = tn_vf_load(&g->sums[column + n][v * TN_LANES]) * factor;
            check += 0 * square[n];
        }
        tn_vf_transpose(square);
        for (size_t n = 0; n < count; n++)
            tn_vf_store_upto(h->out + (first + n) * h->out_stride + column, square[n],
                             h->value_depth - column);
    }
    for (size_t n = 0; n < count; n++)
        if (isnan(check[n]))
            attend_singly(h, first + n, 1, workspace);
}

static void attend_tiled(const tn_attention *h, size_t first, size_t count, float *workspace)
{
    key_block block = {.key_stride = tn_round_up(h->depth, GROUP),
                       .value_stride = tn_round_up(h->value_depth, GROUP)};
    query_group groups[TN_MAX_TILED_QUERIES / GROUP];
    size_t group_count = tn_ceil_div(count, GROUP);
    lanes *rows = (lanes *)workspace;
    for (size_t i = 0; i < group_count; i++, rows += block.key_stride + block.value_stride) {
        groups[i] = (query_group){.first = first + i * GROUP,
                                  .count = TN_MIN(count - i * GROUP, GROUP),
                                  .queries = rows,
                                  .sums = rows + block.key_stride};
        start_group(h, &groups[i]);
    }
    block.keys = (float *)rows;
    block.values = block.keys + TN_KEY_BLOCK * block.key_stride;

    for (size_t key = 0; key < h->key_count; key += TN_KEY_BLOCK) {
        load_block(h, key, &block);
        attend_to_block(h, groups, group_count, &block);
    }
    for (size_t i = 0; i < group_count; i++)
        for (size_t v = 0; v * TN_LANES < groups[i].count; v++)
            finish_queries(h, &groups[i], v, block.keys);
}

const tn_attention_kernels TN_ISA(tn_attention_kernels_for) = {
    .attend_tiled = attend_tiled,
    .attend_singly = attend_singly,
};
