/* How far one tensor is from another. */
#include "report/difference.h"

#include <math.h>
#include <string.h>

#include "graph/elements.h"

#define BLOCK 256

double tn_array_number(const tn_array *array, size_t index)
{
    double value;
    tn_load_doubles(array->dtype, array->data, index, 1, &value);
    return value;
}

static bool same_shape(const tn_array *a, const tn_array *b)
{
    if (a->kind != b->kind || a->rank != b->rank ||
        (a->dtype == TN_STRING) != (b->dtype == TN_STRING))
        return false;
    for (int i = 0; i < a->rank; i++)
        if (a->shape[i] != b->shape[i])
            return false;
    return true;
}

void tn_difference_add_pair(tn_difference *d, double reference, double other)
{
    d->count++;
    if (!isfinite(reference) || !isfinite(other)) {
        if (reference != other && !(isnan(reference) && isnan(other))) {
            d->mismatches++;
            d->noise = INFINITY;
        }
        return;
    }
    double error = reference - other;
    d->signal += reference * reference;
    d->noise += error * error;
    d->other += other * other;
    d->dot += reference * other;
    d->largest = TN_MAX(d->largest, fabs(reference));
    d->largest_error = TN_MAX(d->largest_error, fabs(error));
}

static void add_numbers(tn_difference *d, const tn_array *a, const tn_array *b)
{
    bool is_exact = !tn_dtype_is_float(a->dtype) && !tn_dtype_is_float(b->dtype);
    for (size_t first = 0, count = tn_array_count(a); first < count; first += BLOCK) {
        size_t length = TN_MIN(count - first, BLOCK);
        double x[BLOCK], y[BLOCK];
        tn_load_doubles(a->dtype, a->data, first, length, x);
        tn_load_doubles(b->dtype, b->data, first, length, y);
        for (size_t i = 0; i < length; i++)
            tn_difference_add_pair(d, x[i], y[i]);
        if (!is_exact)
            continue;
        int64_t m[BLOCK], n[BLOCK];
        tn_load_ints(a->dtype, a->data, first, length, m);
        tn_load_ints(b->dtype, b->data, first, length, n);
        for (size_t i = 0; i < length; i++)
            d->mismatches += m[i] != n[i];
    }
}

static void add_strings(tn_difference *d, const tn_string *a, const tn_string *b, size_t count)
{
    d->count += count;
    for (size_t i = 0; i < count; i++)
        d->mismatches += a[i].length != b[i].length ||
                         (a[i].length > 0 && memcmp(a[i].bytes, b[i].bytes, a[i].length) != 0);
}

/* Complex numbers are compared as twice as many real ones. */
static tn_array as_real(const tn_array *array, int64_t *count)
{
    if (!tn_dtype_in(array->dtype, TN_TYPES_COMPLEX))
        return *array;
    *count = 2 * (int64_t)tn_array_count(array);
    return (tn_array){array->dtype == TN_COMPLEX64 ? TN_FLOAT32 : TN_FLOAT64, 1, count, array->data,
                      TN_ARRAY_TENSOR};
}

void tn_difference_add(tn_difference *d, const tn_array *reference, const tn_array *other)
{
    size_t count = tn_array_count(reference);
    int64_t counts[2];
    tn_array a = as_real(reference, &counts[0]), b = as_real(other, &counts[1]);
    if (!same_shape(reference, other) || !same_shape(&a, &b))
        d->shapes_differ = true;
    else if (a.kind == TN_ARRAY_SEQUENCE)
        for (size_t i = 0; i < count; i++)
            tn_difference_add(d, (const tn_array *)a.data + i, (const tn_array *)b.data + i);
    else if (a.dtype == TN_STRING)
        add_strings(d, a.data, b.data, count);
    else
        add_numbers(d, &a, &b);
}

double tn_relative_error(const tn_difference *d)
{
    if (d->shapes_differ || d->mismatches > 0)
        return INFINITY;
    return d->largest_error == 0 ? 0 : d->largest_error / d->largest;
}

double tn_noise_ratio(const tn_difference *d)
{
    if (d->shapes_differ || (d->mismatches > 0 && d->noise == 0))
        return INFINITY;
    return d->noise == 0 ? 0 : d->noise / d->signal;
}

double tn_snr_db(const tn_difference *d)
{
    return -10 * log10(tn_noise_ratio(d));
}

double tn_cosine(const tn_difference *d)
{
    if (d->signal == 0 || d->other == 0)
        return d->signal == d->other && !d->shapes_differ;
    return d->dot / sqrt(d->signal) / sqrt(d->other);
}

/* Scores lie as [rows][classes][run]. */
typedef struct score_layout {
    size_t rows, classes, run;
} score_layout;

static bool read_layout(const tn_array *scores, score_layout *out)
{
    size_t count = tn_array_count(scores);
    if (scores->kind != TN_ARRAY_TENSOR || scores->rank < 1 || count == 0 ||
        !tn_dtype_is_float(scores->dtype))
        return false;
    int axis = scores->rank == 4 ? 1 : scores->rank - 1;
    *out = (score_layout){.classes = (size_t)scores->shape[axis], .run = 1};
    for (int i = axis + 1; i < scores->rank; i++)
        out->run *= (size_t)scores->shape[i];
    out->rows = count / out->classes / out->run;
    return out->classes > 1;
}

static size_t best_class(const tn_array *scores, score_layout layout, size_t place)
{
    size_t first = place / layout.run * layout.classes * layout.run + place % layout.run, best = 0;
    double highest = -INFINITY;
    for (size_t i = 0; i < layout.classes; i++) {
        double score = tn_array_number(scores, first + i * layout.run);
        best = score > highest ? i : best;
        highest = TN_MAX(score, highest);
    }
    return best;
}

bool tn_count_top1(const tn_array *reference, const tn_array *other, uint64_t *agreed,
                   uint64_t *total)
{
    score_layout layout;
    if (!same_shape(reference, other) || !read_layout(reference, &layout))
        return false;
    for (size_t i = 0; i < layout.rows * layout.run; i++)
        *agreed += best_class(reference, layout, i) == best_class(other, layout, i);
    *total += layout.rows * layout.run;
    return true;
}

size_t tn_class_count(const tn_array *scores)
{
    score_layout layout;
    return read_layout(scores, &layout) ? layout.classes : 0;
}

int64_t tn_predicted_class(const tn_array *scores)
{
    score_layout layout;
    if (read_layout(scores, &layout))
        return (int64_t)best_class(scores, layout, 0);
    bool is_label = scores->kind == TN_ARRAY_TENSOR && tn_array_count(scores) == 1 &&
                    tn_dtype_in(scores->dtype, TN_TYPES_INTEGER);
    return is_label ? (int64_t)tn_array_number(scores, 0) : -1;
}
