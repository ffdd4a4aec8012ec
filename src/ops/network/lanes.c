/* Tasks and loops over wide lanes for the reference kernels. */
#include "ops/network/lanes.h"

#include <math.h>

#define WORK_PER_BATCH 3e4 /* enough to be worth handing to a thread */
#define LANES_PER_CACHE_LINE (TN_ALIGNMENT / sizeof(double))

typedef struct batches {
    tn_lane_tasks tasks;
    size_t batch;
    double *reserved;
} batches;

static size_t lanes_per_thread(size_t lanes)
{
    return (lanes / LANES_PER_CACHE_LINE + 1) * LANES_PER_CACHE_LINE;
}

static void run_batch(void *context, size_t index, int thread)
{
    const batches *r = context;
    double *lanes = r->reserved + (size_t)thread * lanes_per_thread(r->tasks.lanes);
    size_t first = index * r->batch;
    size_t end = TN_MIN(first + r->batch, r->tasks.count);
    for (size_t task = first; task < end; task++)
        r->tasks.run(r->tasks.context, task, lanes);
}

double *tn_reserve_lanes(tn_call *c, size_t lanes)
{
    return tn_scratch(c, lanes_per_thread(lanes),
                      (size_t)tn_pool_threads(c->pool) * sizeof(double));
}

tn_status tn_run_on_lanes(tn_call *c, tn_lane_tasks tasks, double *reserved)
{
    batches r = {tasks, (size_t)ceil(WORK_PER_BATCH / fmax(tasks.work, 1)), reserved};
    tn_parallel(c->pool, (tasks.count + r.batch - 1) / r.batch, run_batch, &r);
    return tn_check_interrupt(c);
}

tn_status tn_run_lane_tasks(tn_call *c, tn_lane_tasks tasks)
{
    double *reserved = tn_reserve_lanes(c, tasks.lanes);
    return reserved ? tn_run_on_lanes(c, tasks, reserved) : c->err->status;
}

tn_status tn_widen_tensor(tn_call *c, const tn_tensor *tensor, double **out)
{
    *out = NULL;
    if (!tensor)
        return TN_OK;
    *out = tn_scratch(c, tn_count(tensor), sizeof(double));
    if (!*out)
        return c->err->status;
    tn_load_doubles(tensor->dtype, tensor->data, 0, tn_count(tensor), *out);
    return TN_OK;
}

void tn_load_line(const tn_tensor *tensor, size_t first, size_t stride, size_t count, double *out)
{
    if (stride == 1)
        tn_load_doubles(tensor->dtype, tensor->data, first, count, out);
    else
        for (size_t i = 0; i < count; i++)
            out[i] = tn_get_double(tensor, first + i * stride);
}

void tn_store_line(const tn_tensor *tensor, size_t first, size_t stride, size_t count,
                   const double *in)
{
    if (stride == 1)
        tn_store_doubles(tensor->dtype, tensor->data, first, count, in);
    else
        for (size_t i = 0; i < count; i++)
            tn_set_double(tensor, first + i * stride, in[i]);
}

size_t tn_broadcast_source(const tn_tensor *from, int rank, const tn_dim *dims, size_t index)
{
    size_t source = 0, stride = 1;
    for (int back = 1; back <= from->rank && back <= rank; back++) {
        size_t size = (size_t)dims[rank - back];
        if (from->dims[from->rank - back] != 1) {
            source += index % size * stride;
            stride *= size;
        }
        index /= size;
    }
    return source;
}

void tn_load_broadcast(const tn_tensor *from, const tn_tensor *to, size_t first, size_t count,
                       double *out)
{
    size_t width = to->rank > 0 ? (size_t)to->dims[to->rank - 1] : 1;
    bool repeats = from->rank == 0 || from->dims[from->rank - 1] == 1;
    for (size_t done = 0, run; done < count; done += run) {
        size_t source = tn_broadcast_source(from, to->rank, to->dims, first + done);
        run = TN_MIN(count - done, width - (first + done) % width);
        if (repeats)
            tn_fill_lanes(out + done, run, tn_get_double(from, source));
        else
            tn_load_line(from, source, 1, run, out + done);
    }
}

void tn_fill_lanes(double *lanes, size_t count, double value)
{
    for (size_t i = 0; i < count; i++)
        lanes[i] = value;
}

/* This and the next go four at a time, which compilers vectorize at -O2. */
void tn_add_scaled(double *restrict sums, double factor, const double *restrict terms, size_t count)
{
    size_t i = 0;
    for (; i + 4 <= count; i += 4)
        for (size_t j = 0; j < 4; j++)
            sums[i + j] += factor * terms[i + j];
    for (; i < count; i++)
        sums[i] += factor * terms[i];
}

double tn_dot_lanes(const double *a, const double *b, size_t count)
{
    double sums[4] = {0};
    size_t i = 0;
    for (; i + 4 <= count; i += 4) {
        sums[0] += a[i] * b[i];
        sums[1] += a[i + 1] * b[i + 1];
        sums[2] += a[i + 2] * b[i + 2];
        sums[3] += a[i + 3] * b[i + 3];
    }
    for (; i < count; i++)
        sums[0] += a[i] * b[i];
    return (sums[0] + sums[2]) + (sums[1] + sums[3]);
}

void tn_softmax_lanes(double *line, size_t count)
{
    double highest = -INFINITY, total = 0;
    for (size_t i = 0; i < count; i++)
        highest = TN_MAX(line[i], highest);
    for (size_t i = 0; i < count; i++) {
        line[i] = exp(line[i] - highest);
        total += line[i];
    }
    for (size_t i = 0; i < count; i++)
        line[i] /= total;
}
