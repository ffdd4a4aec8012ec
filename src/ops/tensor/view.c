/* Strided copies, by element size and never by type. */
#include "ops/tensor/view.h"

#include <string.h>

enum {
    TASK_WEIGHT = 64 * 1024,
    LONE_TASK_WEIGHT = 16 << 20, /* one thread divides its work only so that it can be stopped */
    /* The sides of a transposed block, in elements. */
    SHORT_SIDE = 16,
    LONG_SIDE = 64
};

typedef struct ranges {
    size_t count, length;
    tn_range_fn work;
    void *context;
} ranges;

static void run_range(void *context, size_t task, int thread)
{
    (void)thread;
    const ranges *r = context;
    size_t begin = task * r->length;
    r->work(r->context, begin, begin + TN_MIN(r->length, r->count - begin));
}

void tn_for_ranges(tn_pool *pool, size_t count, size_t weight, tn_range_fn work, void *context)
{
    size_t task_weight = tn_pool_threads(pool) > 1 ? TASK_WEIGHT : LONE_TASK_WEIGHT;
    ranges r = {count, TN_MAX(task_weight / TN_MAX(weight, 1), 1), work, context};
    if (count >= 2 * r.length)
        tn_parallel(pool, (count + r.length - 1) / r.length, run_range, &r);
    else if (count > 0)
        work(context, 0, count);
}

/* Inlined with a constant size, the memcpy() is one load and one store. */
static inline void copy_each(char *out, size_t out_stride, const char *in, int64_t in_stride,
                             size_t count, size_t size)
{
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++)
        memcpy(out + i * out_stride, in + (int64_t)i * in_stride, size);
}

static inline void copy_apart(char *out, size_t out_stride, const char *in, int64_t in_stride,
                              size_t count, size_t size)
{
    if (size == 4)
        copy_each(out, out_stride, in, in_stride, count, 4);
    else if (size == 8)
        copy_each(out, out_stride, in, in_stride, count, 8);
    else if (size == 16)
        copy_each(out, out_stride, in, in_stride, count, 16);
    else if (size == 2)
        copy_each(out, out_stride, in, in_stride, count, 2);
    else if (size == 1)
        copy_each(out, out_stride, in, in_stride, count, 1);
    else
        copy_each(out, out_stride, in, in_stride, count, size);
}

static void repeat(char *out, const char *in, size_t count, size_t size)
{
    size_t total = count * size;
    memcpy(out, in, size);
    for (size_t done = size; done < total; done *= 2)
        memcpy(out + done, out, TN_MIN(done, total - done));
}

void tn_copy_run(void *out, const void *in, size_t count, int64_t stride, size_t size)
{
    if (stride == (int64_t)size)
        memcpy(out, in, count * size);
    else if (stride == 0 && count > 32)
        repeat(out, in, count, size);
    else
        copy_apart(out, size, in, stride, count, size);
}

typedef struct row_copy {
    char *out;
    const char *in;
    size_t out_stride, in_stride, size;
} row_copy;

static void copy_whole_rows(void *context, size_t begin, size_t end)
{
    const row_copy *r = context;
    copy_apart(r->out + begin * r->out_stride, r->out_stride, r->in + begin * r->in_stride,
               (int64_t)r->in_stride, end - begin, r->size);
}

static void copy_bytes(void *context, size_t begin, size_t end)
{
    const row_copy *r = context;
    memcpy(r->out + begin, r->in + begin, end - begin);
}

void tn_copy_rows(tn_pool *pool, void *out, size_t out_stride, const void *in, size_t in_stride,
                  size_t rows, size_t size)
{
    row_copy copy = {out, in, out_stride, in_stride, size};
    if (rows == 1)
        tn_for_ranges(pool, size, 1, copy_bytes, &copy);
    else if (size > 0)
        tn_for_ranges(pool, rows, size, copy_whole_rows, &copy);
}

void tn_view_begin(tn_view *view, const void *data, size_t size)
{
    view->data = data;
    view->size = size;
    view->count = 1;
    view->rank = 1;
    view->dims[0] = 1;
    view->strides[0] = (int64_t)size;
}

void tn_view_add_axis(tn_view *view, int64_t dim, int64_t stride_in_elements)
{
    view->count *= (size_t)dim;
    if (dim == 1 || view->count == 0)
        return;
    int64_t stride = stride_in_elements * (int64_t)view->size;
    int last = view->rank - 1;
    if (view->dims[last] == 1 || view->strides[last] == stride * dim) {
        view->dims[last] *= dim;
        view->strides[last] = stride;
        return;
    }
    view->dims[view->rank] = dim;
    view->strides[view->rank++] = stride;
}

void tn_view_broadcast(tn_view *view, const tn_tensor *tensor, const tn_tensor *out)
{
    int64_t strides[TN_MAX_RANK];
    tn_strides(tensor, strides);
    tn_view_begin(view, tensor->data, tn_element_size(tensor));
    for (int axis = 0; axis < out->rank; axis++) {
        int own = axis - (out->rank - tensor->rank);
        bool repeats = own < 0 || tensor->dims[own] == 1;
        tn_view_add_axis(view, out->dims[axis], repeats ? 0 : strides[own]);
    }
}

/* Gives the offset of an element, and its coordinates. */
static int64_t locate(const tn_view *view, size_t index, int64_t *position)
{
    int64_t offset = 0;
    for (int axis = view->rank - 1; axis > 0; axis--) {
        position[axis] = (int64_t)(index % (size_t)view->dims[axis]);
        index /= (size_t)view->dims[axis];
        offset += position[axis] * view->strides[axis];
    }
    position[0] = (int64_t)index;
    return offset + position[0] * view->strides[0];
}

int64_t tn_view_offset(const tn_view *view, size_t index)
{
    int64_t position[TN_VIEW_RANK];
    return locate(view, index, position);
}

const void *tn_view_read(const tn_view *view, int64_t shift, size_t first, size_t count,
                         void *buffer)
{
    int64_t position[TN_VIEW_RANK];
    int64_t offset = shift + locate(view, first, position);
    int last = view->rank - 1;
    int64_t step = view->strides[last];
    size_t run = (size_t)(view->dims[last] - position[last]);
    if (step == (int64_t)view->size && run >= count)
        return view->data + offset;

    for (char *out = buffer;; run = (size_t)view->dims[last]) {
        run = TN_MIN(run, count);
        tn_copy_run(out, view->data + offset, run, step, view->size);
        out += run * view->size;
        count -= run;
        if (count == 0)
            return buffer;
        offset -= position[last] * step;
        position[last] = 0;
        for (int axis = last - 1; axis >= 0; axis--) {
            offset += view->strides[axis];
            if (++position[axis] < view->dims[axis])
                break;
            offset -= view->dims[axis] * view->strides[axis];
            position[axis] = 0;
        }
    }
}

typedef struct view_copy {
    const tn_view *view;
    char *out;
} view_copy;

static void copy_in_order(void *context, size_t begin, size_t end)
{
    const view_copy *copy = context;
    char *out = copy->out + begin * copy->view->size;
    const void *elements = tn_view_read(copy->view, 0, begin, end - begin, out);
    if (elements != out)
        memcpy(out, elements, (end - begin) * copy->view->size);
}

/* A matrix for each element of `from` and `to`, whose rows lie side by side in the input and whose
 * columns do so in the output. */
typedef struct transposition {
    tn_view from, to;
    char *out;
    size_t rows, columns, band_rows, bands;
    int64_t column_stride; /* in the input */
    size_t row_stride;     /* in the output */
} transposition;

static void transpose_band(const transposition *t, char *out, const char *in, size_t rows)
{
    size_t size = t->from.size;
    if (t->columns < SHORT_SIDE) {
        for (size_t column = 0; column < t->columns; column++)
            copy_apart(out + column * size, t->row_stride, in + (int64_t)column * t->column_stride,
                       (int64_t)size, rows, size);
        return;
    }
    for (size_t column = 0; column < t->columns; column += LONG_SIDE)
        for (size_t row = 0; row < rows; row++)
            copy_apart(out + row * t->row_stride + column * size, size,
                       in + (int64_t)column * t->column_stride + row * size, t->column_stride,
                       TN_MIN(LONG_SIDE, t->columns - column), size);
}

static void transpose_bands(void *context, size_t begin, size_t end)
{
    const transposition *t = context;
    for (size_t band = begin; band < end; band++) {
        size_t matrix = band / t->bands, row = band % t->bands * t->band_rows;
        transpose_band(t, t->out + tn_view_offset(&t->to, matrix) + row * t->row_stride,
                       t->from.data + tn_view_offset(&t->from, matrix) + row * t->from.size,
                       TN_MIN(t->band_rows, t->rows - row));
    }
}

static void transpose(tn_pool *pool, const tn_view *view, int row_axis, void *out)
{
    int last = view->rank - 1;
    transposition t = {.out = out,
                       .rows = (size_t)view->dims[row_axis],
                       .columns = (size_t)view->dims[last],
                       .column_stride = view->strides[last]};
    t.band_rows = t.columns < SHORT_SIDE ? 4 * LONG_SIDE : SHORT_SIDE;
    t.bands = (t.rows + t.band_rows - 1) / t.band_rows;
    tn_view_begin(&t.from, view->data, view->size);
    tn_view_begin(&t.to, out, view->size);
    size_t out_stride = view->count;
    for (int axis = 0; axis < last; axis++) {
        out_stride /= (size_t)view->dims[axis];
        if (axis == row_axis) {
            t.row_stride = out_stride * view->size;
            continue;
        }
        tn_view_add_axis(&t.from, view->dims[axis], view->strides[axis] / (int64_t)view->size);
        tn_view_add_axis(&t.to, view->dims[axis], (int64_t)out_stride);
    }
    size_t weight = 2 * TN_MIN(t.rows, t.band_rows) * t.columns * view->size;
    tn_for_ranges(pool, t.from.count * t.bands, weight, transpose_bands, &t);
}

/* The axis to read along, if the last one would jump through memory; else -1. */
static int find_row_axis(const tn_view *view)
{
    int last = view->rank - 1;
    int64_t size = (int64_t)view->size;
    for (int axis = 0; axis < last && view->strides[last] > size; axis++)
        if (view->strides[axis] == size && TN_MAX(view->dims[axis], view->dims[last]) >= SHORT_SIDE)
            return axis;
    return -1;
}

void tn_view_copy(tn_pool *pool, const tn_view *view, void *out)
{
    if (view->count == 0)
        return;
    /* A short run of neighbours moves as one larger element. */
    tn_view coarse = *view;
    int last = view->rank - 1;
    size_t run = (size_t)view->dims[last];
    if (last > 0 && view->strides[last] == (int64_t)view->size && run < SHORT_SIDE) {
        coarse.size *= run;
        coarse.count /= run;
        coarse.rank--;
    } else if (find_row_axis(view) >= 0) {
        transpose(pool, view, find_row_axis(view), out);
        return;
    }
    view_copy copy = {&coarse, out};
    tn_for_ranges(pool, coarse.count, coarse.size, copy_in_order, &copy);
}
