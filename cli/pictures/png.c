/* Decoding PNG with libpng. */
#include <png.h>
#include <string.h>

#include "pictures/image.h"

static void on_error(png_structp png, png_const_charp message)
{
    cli_error_set(png_get_error_ptr(png), TN_INVALID_INPUT, "cannot decode the PNG: %s", message);
    png_longjmp(png, 1);
}

static void ignore_warning(png_structp png, png_const_charp message)
{
    (void)png;
    (void)message;
}

static void read_bytes(png_structp png, png_bytep out, size_t size)
{
    cli_bytes *rest = png_get_io_ptr(png);
    if (size > rest->size)
        png_error(png, "the file is cut short");
    memcpy(out, rest->data, size);
    *rest = (cli_bytes){(const char *)rest->data + size, rest->size - size};
}

static tn_status read_pixels(png_structp png, png_infop info, cli_arena *arena, cli_image *out,
                             tn_error *err)
{
    png_read_info(png, info);
    png_set_expand(png); /* palettes, transparent colours and grey below 8 bits */
    png_set_swap(png);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    *out = (cli_image){png_get_image_width(png, info), png_get_image_height(png, info),
                       png_get_channels(png, info), png_get_bit_depth(png, info) == 16,
                       .orientation = 1};
    CLI_TRY(cli_image_allocate(arena, out, err));
    for (int pass = 0; pass < passes; pass++)
        for (size_t y = 0; y < out->height; y++)
            png_read_row(png, (png_bytep)out->pixels + y * cli_image_row_bytes(out), NULL);
    png_read_end(png, info);

    png_uint_32 size;
    png_bytep exif;
    if (png_get_eXIf_1(png, info, &size, &exif))
        out->orientation = cli_exif_orientation((cli_bytes){exif, size});
    return TN_OK;
}

static tn_status catch_errors(png_structp png, png_infop info, cli_arena *arena, cli_image *out,
                              tn_error *err)
{
    if (setjmp(png_jmpbuf(png)) != 0)
        return TN_INVALID_INPUT;
    return read_pixels(png, info, arena, out, err);
}

tn_status cli_decode_png(cli_arena *arena, cli_bytes file, cli_image *out, tn_error *err)
{
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, err, on_error, ignore_warning);
    png_infop info = png ? png_create_info_struct(png) : NULL;
    if (!info)
        cli_out_of_memory();
    png_set_read_fn(png, &file, read_bytes);
    tn_status status = catch_errors(png, info, arena, out, err);
    png_destroy_read_struct(&png, &info, NULL);
    return status;
}
