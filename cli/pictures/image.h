/* Decoded pixels, their decoders, and resizing. */
#pragma once

#include "util/file.h"

typedef struct cli_image {
    size_t width, height;
    size_t channels; /* grey, grey and alpha, RGB or RGBA */
    bool is_16_bit;
    void *pixels;    /* row by row, channels interleaved */
    int orientation; /* as in EXIF, 1 to 8 */
} cli_image;

tn_status cli_decode_jpeg(cli_arena *arena, cli_bytes file, cli_image *out, tn_error *err);
tn_status cli_decode_png(cli_arena *arena, cli_bytes file, cli_image *out, tn_error *err);

/* Takes room for the pixels of an image whose other fields are set, unless there are too many. */
tn_status cli_image_allocate(cli_arena *arena, cli_image *image, tn_error *err);
size_t cli_image_row_bytes(const cli_image *image);

/* Reads the orientation from EXIF's TIFF structure; 1 if it gives none. */
int cli_exif_orientation(cli_bytes tiff);

/* Resizes, with a bilinear filter that widens when shrinking, to values from 0 to 1. With `crop`,
 * it takes the largest centre that has the new proportions. The orientation is not applied. */
float *cli_image_resize(cli_arena *arena, const cli_image *image, size_t width, size_t height,
                        bool crop);
/* The same, but the whole image keeps its proportions, in the middle of the grey that YOLO uses. */
float *cli_image_letterbox(cli_arena *arena, const cli_image *image, size_t width, size_t height);
