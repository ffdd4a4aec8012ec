/* Antialiased bilinear resizing, along the rows and then down the columns. */
#include <math.h>
#include <string.h>

#include "pictures/image.h"

/* The source pixels that one new pixel averages. */
typedef struct window {
    size_t first, count;
    float *weights;
} window;

/* Maps the central `span` of `from` pixels onto `to`. */
static window *make_windows(cli_arena *arena, size_t from, double span, size_t to)
{
    window *windows = CLI_NEW(arena, window, to);
    double step = span / (double)to, radius = fmax(step, 1);
    for (size_t i = 0; i < to; i++) {
        double centre = ((double)from - span) / 2 + ((double)i + 0.5) * step, total = 0;
        size_t first = (size_t)fmax(centre - radius + 0.5, 0);
        size_t count = (size_t)fmin(centre + radius + 0.5, (double)from) - first;
        float *weights = CLI_NEW(arena, float, count);
        for (size_t k = 0; k < count; k++) {
            weights[k] = (float)fmax(1 - fabs((double)(first + k) + 0.5 - centre) / radius, 0);
            total += weights[k];
        }
        for (size_t k = 0; k < count; k++)
            weights[k] /= (float)total;
        windows[i] = (window){first, count, weights};
    }
    return windows;
}

static void load_row(const cli_image *image, size_t y, float *row)
{
    size_t length = image->width * image->channels;
    const uint8_t *narrow = image->pixels;
    const uint16_t *wide = image->pixels;
    for (size_t i = 0, at = y * length; i < length; i++, at++)
        row[i] = image->is_16_bit ? (float)wide[at] / UINT16_MAX : (float)narrow[at] / UINT8_MAX;
}

/* Adds the weighted sum of items, each of `length` floats, to `out`. */
static void average(const window *sources, const float *items, size_t length, float *out)
{
    for (size_t k = 0; k < sources->count; k++)
        for (size_t i = 0; i < length; i++)
            out[i] += sources->weights[k] * items[(sources->first + k) * length + i];
}

float *cli_image_resize(cli_arena *arena, const cli_image *image, size_t width, size_t height,
                        bool crop)
{
    double span_x = (double)image->width, span_y = (double)image->height;
    if (crop) {
        double step = fmin(span_x / (double)width, span_y / (double)height);
        span_x = step * (double)width;
        span_y = step * (double)height;
    }
    const window *across = make_windows(arena, image->width, span_x, width);
    const window *down = make_windows(arena, image->height, span_y, height);

    size_t channels = image->channels, length = width * channels;
    float *row = CLI_NEW(arena, float, image->width *channels);
    float *narrowed = cli_alloc(arena, image->height, length * sizeof(float));
    for (size_t y = 0; y < image->height; y++) {
        load_row(image, y, row);
        for (size_t x = 0; x < width; x++)
            average(&across[x], row, channels, narrowed + y * length + x * channels);
    }
    float *resized = cli_alloc(arena, height, length * sizeof(float));
    for (size_t y = 0; y < height; y++)
        average(&down[y], narrowed, length, resized + y * length);
    return resized;
}

float *cli_image_letterbox(cli_arena *arena, const cli_image *image, size_t width, size_t height)
{
    double scale =
        fmin((double)width / (double)image->width, (double)height / (double)image->height);
    size_t inner_width = (size_t)fmax(rint((double)image->width * scale), 1);
    size_t inner_height = (size_t)fmax(rint((double)image->height * scale), 1);
    size_t channels = image->channels, left = (width - inner_width) / 2;
    const float *inner = cli_image_resize(arena, image, inner_width, inner_height, false);
    float *whole = cli_alloc(arena, height, width * channels * sizeof(float));
    for (size_t i = 0; i < height * width * channels; i++)
        whole[i] = channels % 2 == 0 && i % channels == channels - 1 ? 1 : 114.0F / 255;
    for (size_t y = 0, top = (height - inner_height) / 2; y < inner_height; y++)
        memcpy(whole + ((top + y) * width + left) * channels, inner + y * inner_width * channels,
               inner_width * channels * sizeof(float));
    return whole;
}
