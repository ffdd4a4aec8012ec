/* Turning a photo into the tensor that a model's input takes. */
#include "pictures/picture.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "data/array.h"
#include "pictures/image.h"

enum { MOST_CHANNELS = 4, MOST_AXES = 5, LONGEST_SIDE = 1 << 16 };

static const struct format {
    const char *name;
    size_t offset;
    const char *magic;
    tn_status (*decode)(cli_arena *arena, cli_bytes file, cli_image *out, tn_error *err);
} formats[] = {
    {"JPEG", 0, "\xff\xd8\xff", cli_decode_jpeg},
    {"PNG", 0, "\x89PNG", cli_decode_png},
    {"GIF", 0, "GIF8", NULL},
    {"BMP", 0, "BM", NULL},
    {"TIFF", 0, "II*", NULL},
    {"WebP", 8, "WEBP", NULL},
    {"HEIC", 4, "ftyphei", NULL},
    {"AVIF", 4, "ftypavi", NULL},
};

static const struct format *find_format(cli_bytes file)
{
    for (const struct format *each = formats; each < formats + CLI_COUNT(formats); each++) {
        size_t skipped = CLI_MIN(each->offset, file.size);
        if (cli_starts_with((cli_bytes){(const char *)file.data + skipped, file.size - skipped},
                            each->magic))
            return each;
    }
    return NULL;
}

bool cli_is_picture(cli_bytes file)
{
    return find_format(file) != NULL;
}

/* Where a picture goes in the input. */
typedef struct layout {
    int rank;
    int64_t shape[MOST_AXES];
    size_t channels, height, width;
    bool is_channels_last;
} layout;

/* How much an axis of this size looks like channels; 0 is not at all. */
static int channel_likeness(int64_t size)
{
    return size == 3 ? 4 : size == 1 ? 3 : size == 4 ? 2 : size < 0;
}

static tn_status choose_layout(const tn_port *port, size_t height, size_t width, layout *out,
                               tn_error *err)
{
    int rank = port->rank, channel_axis = -1;
    *out = (layout){.rank = rank};
    bool fits = rank >= 2 && rank <= MOST_AXES && (rank > 2 || port->shape[0] > 1);
    if (fits && rank > 2) {
        int first = channel_likeness(port->shape[rank - 3]);
        int last = channel_likeness(port->shape[rank - 1]);
        out->is_channels_last = last > first;
        channel_axis = out->is_channels_last ? rank - 1 : rank - 3;
        fits = first > 0 || last > 0;
    }
    int height_axis = rank - 2 - out->is_channels_last;
    for (int i = 0; fits && i < rank; i++) {
        bool is_side = i == height_axis || i == height_axis + 1;
        int64_t natural = i == channel_axis && rank > 3 ? 3 : 1;
        if (is_side)
            natural = (int64_t)(i == height_axis ? height : width);
        int64_t size = port->shape[i] >= 0
                           ? port->shape[i]
                           : CLI_MIN(CLI_MAX(natural, port->least[i]), port->most[i]);
        int64_t most = is_side ? LONGEST_SIDE : i == channel_axis ? MOST_CHANNELS : 1;
        fits = size >= 1 && size <= most;
        out->shape[i] = size;
    }
    if (!fits || !(cli_is_float(port->dtype) || port->dtype == TN_UINT8))
        return cli_bad_input(err,
                             "input '%s' cannot take a picture, which is one float or uint8 image "
                             "of 1, 3 or 4 channels, first or last",
                             port->name);
    out->channels = channel_axis < 0 ? 1 : (size_t)out->shape[channel_axis];
    out->height = (size_t)out->shape[height_axis];
    out->width = (size_t)out->shape[height_axis + 1];
    return TN_OK;
}

/* A value v from 0 to 1 becomes (v * white - mean) / deviation. */
typedef struct scaling {
    float white, mean[MOST_CHANNELS], deviation[MOST_CHANNELS];
} scaling;

static tn_status read_numbers(const cli_call *call, const char *flag, size_t channels,
                              float *numbers, tn_error *err)
{
    const char *text = cli_value(call, flag), *at = text;
    size_t count = 0;
    while (at && *at && count < MOST_CHANNELS) {
        char *end;
        numbers[count] = strtof(at, &end);
        if (end == at || !isfinite(numbers[count++]))
            break;
        at = end + strspn(end, ", ");
    }
    if (text && (*at || (count != 1 && count != channels)))
        return cli_bad_usage(err,
                             "--%s is '%s', but must be one number, or one for each of the "
                             "input's %zu channels",
                             flag, text, channels);
    for (size_t c = 1; count == 1 && c < channels; c++)
        numbers[c] = numbers[0];
    return TN_OK;
}

static bool flag_is(const cli_call *call, const char *flag, const char *value)
{
    const char *given = cli_value(call, flag);
    return given && !strcmp(given, value);
}

static tn_status use_imagenet(const cli_call *call, size_t channels, scaling *out, tn_error *err)
{
    static const float mean[] = {0.485F, 0.456F, 0.406F}, deviation[] = {0.229F, 0.224F, 0.225F};
    if (channels != 3)
        return cli_bad_usage(err,
                             "--normalize imagenet is for 3 channels, but the input has %zu; "
                             "give --mean and --std",
                             channels);
    if (cli_value(call, "mean") || cli_value(call, "std") || out->white != 1)
        return cli_bad_usage(err,
                             "--normalize imagenet sets --mean, --std and --pixel-range itself");
    for (size_t c = 0; c < channels; c++) {
        size_t source = cli_value(call, "bgr") ? 2 - c : c;
        out->mean[c] = mean[source];
        out->deviation[c] = deviation[source];
    }
    return TN_OK;
}

static tn_status choose_scaling(const cli_call *call, const tn_port *port, size_t channels,
                                scaling *out, tn_error *err)
{
    bool is_bytes = port->dtype == TN_UINT8, is_imagenet = flag_is(call, "normalize", "imagenet");
    *out = (scaling){is_bytes || flag_is(call, "pixel-range", "255") ? 255 : 1, {0}, {1, 1, 1, 1}};
    if (is_bytes && (is_imagenet || cli_value(call, "mean") || cli_value(call, "std")))
        return cli_bad_usage(err, "input '%s' takes uint8 pixels, which cannot be normalized",
                             port->name);
    if (is_imagenet)
        return use_imagenet(call, channels, out, err);
    CLI_TRY(read_numbers(call, "mean", channels, out->mean, err));
    CLI_TRY(read_numbers(call, "std", channels, out->deviation, err));
    for (size_t c = 0; c < channels; c++) {
        if (out->deviation[c] <= 0)
            return cli_bad_usage(err, "--std must be above 0");
        if (out->mean[c] > 1 && !cli_value(call, "pixel-range"))
            return cli_bad_usage(err,
                                 "--mean %g is beyond pixels that range from 0 to 1; add "
                                 "--pixel-range 255",
                                 out->mean[c]);
    }
    return TN_OK;
}

/* Transparency is dropped unless the input has a channel for it, as training pipelines do. */
static float channel_value(const float *pixel, size_t have, size_t want, size_t channel)
{
    if (want % 2 == 0 && channel == want - 1)
        return have % 2 == 0 ? pixel[have - 1] : 1;
    if (have < 3)
        return pixel[0];
    return want < 3 ? 0.299F * pixel[0] + 0.587F * pixel[1] + 0.114F * pixel[2] : pixel[channel];
}

static bool is_sideways(const cli_image *image)
{
    return image->orientation >= 5;
}

/* The place, in the resized picture as it was stored, of the upright picture's pixel (x, y). */
static size_t stored_index(const cli_image *image, const layout *place, size_t x, size_t y)
{
    int turn = (image->orientation - 1) % 4;
    if (turn == 1 || turn == 2)
        x = place->width - 1 - x;
    if (turn >= 2)
        y = place->height - 1 - y;
    return is_sideways(image) ? x * place->height + y : y * place->width + x;
}

static void fill(const cli_image *image, const float *resized, const layout *place,
                 const scaling *scale, bool is_bgr, float *out)
{
    size_t channels = place->channels, area = place->height * place->width;
    for (size_t at = 0; at < area; at++) {
        size_t stored = stored_index(image, place, at % place->width, at / place->width);
        for (size_t c = 0; c < channels; c++) {
            size_t source = is_bgr && channels >= 3 && c < 3 ? 2 - c : c;
            float value = channel_value(resized + stored * image->channels, image->channels,
                                        channels, source);
            out[place->is_channels_last ? at * channels + c : c * area + at] =
                (value * scale->white - scale->mean[c]) / scale->deviation[c];
        }
    }
}

tn_status cli_picture_to_array(const cli_call *call, cli_arena *arena, cli_bytes file,
                               const tn_port *port, tn_array *out, tn_error *err)
{
    const struct format *format = find_format(file);
    if (!format->decode)
        return cli_bad_input(err, "this is a %s picture; save it as JPEG or PNG", format->name);
    cli_image image;
    layout place;
    scaling scale;
    CLI_TRY(format->decode(arena, file, &image, err));
    bool sideways = is_sideways(&image);
    CLI_TRY(choose_layout(port, sideways ? image.width : image.height,
                          sideways ? image.height : image.width, &place, err));
    CLI_TRY(choose_scaling(call, port, place.channels, &scale, err));

    size_t width = sideways ? place.height : place.width,
           height = sideways ? place.width : place.height;
    const float *resized =
        flag_is(call, "resize", "letterbox")
            ? cli_image_letterbox(arena, &image, width, height)
            : cli_image_resize(arena, &image, width, height, flag_is(call, "resize", "crop"));
    *out = cli_array_new(arena, TN_FLOAT32, place.rank, place.shape);
    float *values = out->data;
    fill(&image, resized, &place, &scale, cli_value(call, "bgr"), values);
    for (size_t i = 0, count = tn_array_count(out); port->dtype == TN_UINT8 && i < count; i++)
        values[i] = rintf(values[i]);
    return cli_array_as(arena, out, port->dtype, out, err);
}
