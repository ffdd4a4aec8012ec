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

typedef struct tn_pooling_kernels {
    /* Makes those output pixels, counted through the whole batch. */
    void (*pool)(const tn_pooling *pooling, tn_span pixels);
    /* Adds each column of from[rows][columns] to its sum. With `centres`, it adds the squares of
     * the distances from those. */
    void (*add_columns)(size_t rows, size_t columns, const float *from, size_t stride,
                        const float *centres, float *sums);
} tn_pooling_kernels;

TN_DECLARE_KERNELS(tn_pooling_kernels, tn_pooling_kernels_for)

void tn_pool_image(const tn_pooling *pooling, const tn_workspace *space);

/* The means of `pixels` pixels whose sums are in `count` parts, as sums[count][channels]. */
void tn_average_sums(tn_isa isa, size_t count, size_t channels, const float *sums, size_t pixels,
                     float *means);

/* means[batch][channels] over the pixels of an image like that of a pool. With `centres`, shaped
 * alike, they are the means of squared distances from those. False if it gets no memory. */
bool tn_image_means(const tn_image *image, const float *centres, float *means,
                    const tn_workspace *space);
