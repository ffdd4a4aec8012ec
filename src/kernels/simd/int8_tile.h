/* The tiles of an integer product, for a file that defines TERMS, TARGET, the type `weight`,
 * and add_products(), which takes a pointer to weights. With ACCUMULATES, they add to the sums. */
#pragma once

#include "kernels/int8.h"

#define PANEL_VECTORS (TN_PANEL / TN_LANES)
#define MOST_PANELS (TN_LANES == 16 ? 4 : 1) /* in a tile that fills the registers */

/* One column of tiles. */
typedef struct strip {
    size_t lanes, stride;
    const int32_t *a;
    const weight *w;
    int32_t *sums;
    const char *upcoming; /* the next strip's weights, which are fetched meanwhile */
    size_t pace;
} strip;

#define EACH_SUM(statement)                                                                        \
    TN_UNROLL                                                                                      \
    for (size_t i = 0; i < rows; i++) {                                                            \
        TN_UNROLL                                                                                  \
        for (size_t j = 0; j < panels * PANEL_VECTORS; j++)                                        \
            (statement);                                                                           \
    }

TN_INLINE tn_vi repeat_lane(const int32_t *a)
{
    int32_t lane;
    memcpy(&lane, a, sizeof lane);
    return (tn_vi){0} + lane;
}

TARGET TN_INLINE void multiply_tile(size_t rows, size_t panels, strip *s)
{
    tn_vi sums[TN_INT8_ROWS][MOST_PANELS * PANEL_VECTORS];
#ifdef ACCUMULATES
    EACH_SUM(sums[i][j] = tn_vi_load(s->sums + i * TN_INT8_COLUMNS + j * TN_LANES))
#else
    EACH_SUM(sums[i][j] = (tn_vi){0})
#endif
    const weight *w = s->w;
    size_t panel_size = s->lanes * TN_PANEL * TERMS;
    for (size_t k = 0; k < s->lanes; k++, w += (size_t)TN_PANEL * TERMS, s->upcoming += s->pace) {
        tn_prefetch_far(s->upcoming);
        EACH_SUM(sums[i][j] = add_products(sums[i][j], repeat_lane(s->a + i * s->stride + k),
                                           w + j / PANEL_VECTORS * panel_size +
                                               j % PANEL_VECTORS * TN_LANES * TERMS))
    }
    EACH_SUM(tn_vi_store(s->sums + i * TN_INT8_COLUMNS + j * TN_LANES, sums[i][j]))
    s->a += rows * s->stride;
    s->sums += rows * TN_INT8_COLUMNS;
}

/* Multiplies `count` tiles, one below the other. Each size is a function of its own: inlined
 * together, they run out of registers. */
typedef void (*tiles_fn)(strip *s, size_t count);

#define TILES(rows, panels)                                                                        \
    TARGET static void tiles_##rows##_by_##panels(strip *shared, size_t count)                     \
    {                                                                                              \
        strip s = *shared; /* which no store can change */                                         \
        for (; count > 0; count--)                                                                 \
            multiply_tile(rows, panels, &s);                                                       \
        *shared = s;                                                                               \
    }
#define TILE_NAME(rows, panels) tiles_##rows##_by_##panels,
#define EACH_HEIGHT(X, panels)                                                                     \
    X(1, panels) X(2, panels) X(3, panels) X(4, panels) X(5, panels) X(6, panels)
#if MOST_PANELS == 4
#define EACH_SIZE(X) EACH_HEIGHT(X, 1) EACH_HEIGHT(X, 2) EACH_HEIGHT(X, 3) EACH_HEIGHT(X, 4)
#else
#define EACH_SIZE(X) EACH_HEIGHT(X, 1)
#endif

EACH_SIZE(TILES)
static const tiles_fn tiles_by_size[] = {EACH_SIZE(TILE_NAME)};

/* The rows are shared evenly among tiles, since a tile of few rows waits on its own sums. */
static void multiply(size_t rows, size_t columns, size_t lanes, const int32_t *a, size_t stride,
                     const void *weights, int32_t *sums)
{
    size_t tiles = tn_ceil_div(rows, TN_INT8_ROWS), panel_size = lanes * TN_PANEL * TERMS;
    size_t height = rows / tiles, tall_tiles = rows % tiles;
    const size_t pace = TN_MIN(MOST_PANELS * TN_PANEL * TERMS * sizeof(weight) / tiles, 64);
    for (size_t first = 0, end = tn_ceil_div(columns, TN_PANEL); first < end;
         first += MOST_PANELS) {
        size_t panels = TN_MIN(end - first, MOST_PANELS);
        const weight *w = (const weight *)weights + first * panel_size;
        const char *next = (const char *)(w + panels * panel_size);
        strip s = {lanes, stride, a, w, sums + first * TN_PANEL, next, pace};
        const tiles_fn *by_height = tiles_by_size + (panels - 1) * TN_INT8_ROWS;
        if (tall_tiles)
            by_height[height](&s, tall_tiles);
        by_height[height - 1](&s, tiles - tall_tiles);
    }
}
