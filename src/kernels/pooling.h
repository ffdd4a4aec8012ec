/* Pools over channels-last images, and the statistics of whole images. */
#pragma once

#include "kernels/image.h"

typedef enum tn_pooling_kind {
    TN_POOL_MAX,           /* NaN if any is; the lowest float if the window holds only padding */
    TN_POOL_MEAN,          /* of the pixels inside the image */
    TN_POOL_MEAN_WITH_PADS /* counting the padding too, but not what lies beyond `pad_end` */
} tn_pooling_kind;

/* The input may have parts, but nothing else that is not plain. */
typedef struct tn_pooling {
    tn_image input;
    tn_slide axes[TN_IMAGE_AXES];
    tn_pooling_kind kind;
    float *output;
} tn_pooling;

/* What is summed for each number: its distance from its column's centre, or the square of that. */
typedef struct tn_distances {
    const float *centres; /* NULL for the number itself */
    bool squared;
} tn_distances;

#define TN_PLAIN_NUMBERS ((tn_distances){NULL, false})

typedef struct tn_pooling_kernels {
    /* Makes those output pixels, counted through the whole batch. */
    void (*pool)(const tn_pooling *pooling, tn_span pixels);
    /* Adds each column of from[rows][columns] to its sum. */
    void (*add_columns)(size_t rows, size_t columns, const float *from, size_t stride,
                        tn_distances terms, float *sums);
} tn_pooling_kernels;

TN_DECLARE_KERNELS(tn_pooling_kernels, tn_pooling_kernels_for)

void tn_pool_image(const tn_pooling *pooling, const tn_workspace *space);

/* The means of `pixels` pixels whose sums are in `count` parts, as sums[count][channels]. */
void tn_average_sums(tn_isa isa, size_t count, size_t channels, const float *sums, size_t pixels,
                     float *means);

/* means[batch][channels] over the pixels of an image like that of a pool. Any centres are shaped
 * alike. False if it gets no memory. */
bool tn_image_means(const tn_image *image, tn_distances terms, float *means,
                    const tn_workspace *space);
