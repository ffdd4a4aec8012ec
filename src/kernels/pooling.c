/* Divides pools and sums over images among threads. */
#include "kernels/pooling.h"

#include <string.h>

/* Pixels are summed in runs of about this many floats, however many threads there are. */
#define RUN_FLOATS 32768
#define LEAST_RUN_PIXELS 32
#define MOST_TASK_LOADS 1e7 /* of vectors, so that a run can be stopped */

typedef struct pool_job {
    const tn_pooling_kernels *kernels;
    const tn_pooling *pooling;
    size_t pixels, tasks;
} pool_job;

static void pool_part(void *context, size_t task, int thread)
{
    (void)thread;
    const pool_job *j = context;
    j->kernels->pool(j->pooling, tn_share(j->pixels, j->tasks, task));
}

void tn_pool_image(const tn_pooling *pooling, const tn_workspace *space)
{
    pool_job j = {tn_pooling_kernels_for(space->isa), pooling, pooling->input.batch, 0};
    double taps = 1;
    for (int i = 0; i < TN_IMAGE_AXES; i++) {
        j.pixels *= pooling->axes[i].output;
        taps *= (double)pooling->axes[i].kernel;
    }
    size_t channels = pooling->input.channels;
    double loads = (double)j.pixels * taps * (double)tn_ceil_div(channels, TN_PANEL);
    j.tasks = tn_task_count(space, TN_MOVE_WORK * (double)(j.pixels * channels) * taps);
    j.tasks = TN_MAX(j.tasks, (size_t)TN_MIN(loads / MOST_TASK_LOADS, (double)j.pixels));
    tn_parallel(space->pool, j.tasks, pool_part, &j);
}

typedef struct sum_job {
    const tn_pooling_kernels *kernels;
    const tn_image *image;
    tn_distances terms;
    size_t pixels, runs; /* in each item */
    float *sums;         /* [item][run][channel] */
} sum_job;

static void sum_run(void *context, size_t task, int thread)
{
    (void)thread;
    const sum_job *j = context;
    const tn_image *image = j->image;
    size_t item = task / j->runs, channel = 0;
    tn_span run = tn_share(j->pixels, j->runs, task % j->runs);
    float *sums = memset(j->sums + task * image->channels, 0, image->channels * sizeof(float));
    for (const tn_image_part *part = image->parts; channel < image->channels;
         channel += part++->channels) {
        tn_distances terms = j->terms;
        if (terms.centres)
            terms.centres += item * image->channels + channel;
        j->kernels->add_columns(run.end - run.first, part->channels,
                                part->data + (item * j->pixels + run.first) * part->stride,
                                part->stride, terms, sums + channel);
    }
}

void tn_average_sums(tn_isa isa, size_t count, size_t channels, const float *sums, size_t pixels,
                     float *means)
{
    memset(means, 0, channels * sizeof(float));
    tn_pooling_kernels_for(isa)->add_columns(count, channels, sums, channels, TN_PLAIN_NUMBERS,
                                             means);
    for (size_t channel = 0; channel < channels; channel++)
        means[channel] /= (float)pixels;
}

bool tn_image_means(const tn_image *image, tn_distances terms, float *means,
                    const tn_workspace *space)
{
    size_t channels = image->channels, pixels = image->depth * image->height * image->width;
    size_t runs = pixels / TN_MAX(RUN_FLOATS / channels, LEAST_RUN_PIXELS) + 1;
    sum_job j = {tn_pooling_kernels_for(space->isa),
                 image,
                 terms,
                 pixels,
                 runs,
                 space->take(space->context, image->batch * runs, channels * sizeof(float))};
    if (!j.sums)
        return false;
    bool is_large =
        tn_task_count(space, TN_MOVE_WORK * (double)(image->batch * pixels * channels)) > 1;
    tn_parallel(is_large ? space->pool : NULL, image->batch * runs, sum_run, &j);
    for (size_t item = 0; item < image->batch; item++)
        tn_average_sums(space->isa, runs, channels, j.sums + item * runs * channels, pixels,
                        means + item * channels);
    return true;
}
