/* Room for decoded pixels, and the EXIF orientation. */
#include "pictures/image.h"

size_t cli_image_row_bytes(const cli_image *image)
{
    return image->width * image->channels * (image->is_16_bit ? 2 : 1);
}

tn_status cli_image_allocate(cli_arena *arena, cli_image *image, tn_error *err)
{
    const size_t most_pixels = (size_t)1 << 28;
    if (image->width == 0 || image->height > most_pixels / image->width)
        return cli_bad_input(err, "the picture claims %zu x %zu pixels; at most %zu are read",
                             image->width, image->height, most_pixels);
    image->pixels = cli_alloc(arena, image->height, cli_image_row_bytes(image));
    return TN_OK;
}

/* 0 beyond the end. */
static size_t read_number(cli_bytes tiff, size_t at, size_t size)
{
    const uint8_t *bytes = tiff.data;
    size_t number = 0;
    for (size_t i = 0; i < size && at + size <= tiff.size; i++)
        number = number << 8 | bytes[at + (bytes[0] == 'M' ? i : size - 1 - i)];
    return number;
}

int cli_exif_orientation(cli_bytes tiff)
{
    const size_t orientation_tag = 0x112, long_type = 4, entry_size = 12;
    size_t directory = read_number(tiff, 4, 4), count = read_number(tiff, directory, 2);
    for (size_t i = 0, at = directory + 2; i < count; i++, at += entry_size) {
        if (read_number(tiff, at, 2) == orientation_tag) {
            size_t value =
                read_number(tiff, at + 8, read_number(tiff, at + 2, 2) == long_type ? 4 : 2);
            return value >= 1 && value <= 8 ? (int)value : 1;
        }
    }
    return 1;
}
