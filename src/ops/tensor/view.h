/* Reading a tensor's elements in another order: broadcast, transposed, sliced or repeated. */
#pragma once

#include "ops/op.h"

/* Tiling splits every axis in two. */
#define TN_VIEW_RANK (2 * TN_MAX_RANK)

/* Axes of size 1 are left out and neighbours in memory are merged, so runs are as long as they can
 * be. There is always one axis. */
typedef struct tn_view {
    const char *data;
    size_t size; /* of an element */
    size_t count;
    int rank;
    int64_t dims[TN_VIEW_RANK];
    int64_t strides[TN_VIEW_RANK]; /* in bytes */
} tn_view;

/* Starts a view of one element, to which axes are added from the outermost. */
void tn_view_begin(tn_view *view, const void *data, size_t size);
void tn_view_add_axis(tn_view *view, int64_t dim, int64_t stride_in_elements);
/* The view of `tensor` in the shape of `out`, which must cover it. */
void tn_view_broadcast(tn_view *view, const tn_tensor *tensor, const tn_tensor *out);

/* The distance in bytes from `data` to an element. */
int64_t tn_view_offset(const tn_view *view, size_t index);

static inline tn_string tn_string_at(const tn_view *view, size_t index)
{
    return *(const tn_string *)(view->data + tn_view_offset(view, index));
}

/* Gives `count` elements from `first` on, side by side: in place if they lie so, else in `buffer`.
 * `shift` moves the whole view by that many bytes. */
const void *tn_view_read(const tn_view *view, int64_t shift, size_t first, size_t count,
                         void *buffer);
/* Writes all its elements to `out`. */
void tn_view_copy(tn_pool *pool, const tn_view *view, void *out);

/* Copies `count` elements that are `stride` bytes apart; a stride of 0 repeats one. */
void tn_copy_run(void *out, const void *in, size_t count, int64_t stride, size_t size);
/* Copies `rows` rows of `size` bytes. Strides are in bytes. */
void tn_copy_rows(tn_pool *pool, void *out, size_t out_stride, const void *in, size_t in_stride,
                  size_t rows, size_t size);

typedef void (*tn_range_fn)(void *context, size_t begin, size_t end);
/* Covers 0 to `count` with ranges, on several threads if that pays. `weight` is the work for one
 * item, counted in bytes copied. */
void tn_for_ranges(tn_pool *pool, size_t count, size_t weight, tn_range_fn work, void *context);
