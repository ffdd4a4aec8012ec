/* Packing and unpacking weights. Every layout is the same walk with different strides. */
#include "kernels/layout.h"

#include <string.h>

#include "base/error.h"

/* Where the elements of the packed matrices lie in the plain weight, in elements. */
typedef struct geometry {
    size_t matrices, columns, taps, channels; /* the depth is taps * channels */
    size_t column_stride, channel_stride;     /* taps are adjacent, and so are matrices */
    bool by_columns;                          /* a plain row is a column, and not a channel */
} geometry;

static size_t product(const int64_t *dims, int first, int end)
{
    size_t count = 1;
    for (int axis = first; axis < end; axis++)
        count *= (size_t)dims[axis];
    return count;
}

static bool describe(uint32_t id, size_t groups, int rank, const int64_t *dims, geometry *g)
{
    bool is_conv = id == TN_LAYOUT_CONV || id == TN_LAYOUT_CONV_TRANSPOSE;
    int axis = is_conv ? 0 : rank - 2;
    size_t matrices = product(dims, 0, axis) * groups, taps = product(dims, axis + 2, rank);
    size_t outer = (size_t)dims[axis] / groups, inner = (size_t)dims[axis + 1];

    if (id == TN_LAYOUT_TRANSPOSED || id == TN_LAYOUT_CONV)
        *g = (geometry){matrices, outer, taps, inner, inner * taps, taps, true};
    else
        *g = (geometry){matrices, inner, taps, outer, taps, inner * taps, false};
    return id >= TN_LAYOUT_MATRIX && id <= TN_LAYOUT_CONV_TRANSPOSE &&
           (size_t)dims[axis] % groups == 0 && (id != TN_LAYOUT_MATRIX || groups == 1);
}

bool tn_layout_size(uint32_t id, uint32_t groups, size_t element_size, int rank,
                    const int64_t *dims, size_t *size)
{
    if (rank < 2 || groups == 0 ||
        (element_size != 1 && element_size != 2 && element_size != 4 && element_size != 8))
        return false;
    /* Padding multiplies the size by at most TN_PANEL. */
    int64_t bound = (int64_t)element_size * TN_PANEL;
    for (int axis = 0; axis < rank; axis++)
        if (dims[axis] <= 0 || __builtin_mul_overflow(bound, dims[axis], &bound))
            return false;
    geometry g;
    if ((uint64_t)bound > SIZE_MAX || !describe(id, groups, rank, dims, &g))
        return false;
    *size = g.matrices * tn_packed_count(g.taps * g.channels, g.columns) * element_size;
    return true;
}

/* A position among the packed lines, each of which has TN_PANEL elements. */
typedef struct cursor {
    size_t matrix, column, tap, channel;
} cursor;

static cursor cursor_at(const geometry *g, size_t line)
{
    size_t panels = tn_ceil_div(g->columns, TN_PANEL), panel = line / (g->taps * g->channels);
    return (cursor){panel / panels, panel % panels * TN_PANEL, line / g->channels % g->taps,
                    line % g->channels};
}

static void advance(const geometry *g, cursor *at)
{
    if (++at->channel < g->channels)
        return;
    at->channel = 0;
    if (++at->tap < g->taps)
        return;
    at->tap = 0;
    at->column += TN_PANEL;
    if (at->column >= g->columns)
        *at = (cursor){.matrix = at->matrix + 1};
}

static size_t plain_index(const geometry *g, const cursor *at)
{
    return at->matrix * g->columns * g->taps * g->channels + at->column * g->column_stride +
           at->channel * g->channel_stride + at->tap;
}

/* Strides are in elements. */
static inline void copy_line(char *to, size_t to_stride, const char *from, size_t from_stride,
                             size_t count, size_t size)
{
    if (to_stride == 1 && from_stride == 1)
        memcpy(to, from, count * size);
    else if (size == sizeof(float)) /* a constant size makes each copy one instruction */
        for (size_t i = 0; i < count; i++)
            memcpy(to + i * to_stride * size, from + i * from_stride * size, sizeof(float));
    else
        for (size_t i = 0; i < count; i++)
            memcpy(to + i * to_stride * size, from + i * from_stride * size, size);
}

static inline void pack_line(const geometry *g, const cursor *at, const char *from,
                             size_t element_size, char *line)
{
    size_t count = TN_MIN(g->columns - at->column, TN_PANEL);
    if (count < TN_PANEL)
        memset(line, 0, TN_PANEL * element_size);
    copy_line(line, 1, from, g->column_stride, count, element_size);
}

void tn_layout_pack(uint32_t id, uint32_t groups, size_t element_size, int rank,
                    const int64_t *dims, const void *plain, size_t offset, size_t size, void *piece)
{
    geometry g;
    describe(id, groups, rank, dims, &g);
    size_t line_size = TN_PANEL * element_size;
    cursor at = cursor_at(&g, offset / line_size);
    for (size_t done = 0; done < size; done += line_size, advance(&g, &at))
        pack_line(&g, &at, (const char *)plain + plain_index(&g, &at) * element_size, element_size,
                  (char *)piece + done);
}

static size_t rows_per_matrix(const geometry *g)
{
    return g->by_columns ? g->columns : g->channels;
}

static size_t row_length(const geometry *g)
{
    return g->by_columns ? g->column_stride : g->channel_stride;
}

/* A band is whole matrices, or rows of one matrix that fill whole panels. */
size_t tn_layout_band(uint32_t id, uint32_t groups, size_t element_size, int rank,
                      const int64_t *dims, size_t offset, size_t wanted)
{
    geometry g;
    describe(id, groups, rank, dims, &g);
    size_t row = row_length(&g) * element_size, matrix = rows_per_matrix(&g) * row;
    if (matrix <= wanted)
        return TN_MIN(wanted / matrix * matrix, g.matrices * matrix - offset);
    return TN_MIN(TN_MAX(wanted / row / TN_PANEL, 1) * TN_PANEL * row, matrix - offset % matrix);
}

static void pack_rows(const geometry *g, size_t matrix, tn_span rows, const char *band,
                      size_t skipped, size_t element_size, char *packed)
{
    tn_span columns = g->by_columns ? rows : (tn_span){0, g->columns};
    tn_span channels = g->by_columns ? (tn_span){0, g->channels} : rows;
    size_t panels = tn_ceil_div(g->columns, TN_PANEL), line_size = TN_PANEL * element_size;
    cursor at = {.matrix = matrix};
    for (at.column = columns.first; at.column < columns.end; at.column += TN_PANEL)
        for (at.tap = 0; at.tap < g->taps; at.tap++) {
            size_t line =
                ((matrix * panels + at.column / TN_PANEL) * g->taps + at.tap) * g->channels;
            for (at.channel = channels.first; at.channel < channels.end; at.channel++)
                pack_line(g, &at, band + (plain_index(g, &at) - skipped) * element_size,
                          element_size, packed + (line + at.channel) * line_size);
        }
}

void tn_layout_pack_band(uint32_t id, uint32_t groups, size_t element_size, int rank,
                         const int64_t *dims, const void *band, size_t offset, size_t size,
                         void *packed)
{
    geometry g;
    describe(id, groups, rank, dims, &g);
    size_t row_size = row_length(&g) * element_size, height = rows_per_matrix(&g);
    for (size_t row = offset / row_size, end = (offset + size) / row_size; row < end;) {
        tn_span rows = {row % height, TN_MIN(row % height + end - row, height)};
        pack_rows(&g, row / height, rows, band, offset / element_size, element_size, packed);
        row += rows.end - rows.first;
    }
}

void tn_layout_unpack(uint32_t id, uint32_t groups, size_t element_size, int rank,
                      const int64_t *dims, const void *packed, void *plain)
{
    geometry g;
    describe(id, groups, rank, dims, &g);
    const char *line = packed;
    for (cursor at = {0}; at.matrix < g.matrices; advance(&g, &at)) {
        copy_line((char *)plain + plain_index(&g, &at) * element_size, g.column_stride, line, 1,
                  TN_MIN(g.columns - at.column, TN_PANEL), element_size);
        line += TN_PANEL * element_size;
    }
}
