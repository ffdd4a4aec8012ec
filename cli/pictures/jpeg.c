/* Decoding JPEG with libjpeg. */
#include <setjmp.h>
#include <stdio.h>

#include <jerror.h>
#include <jpeglib.h>

#include "pictures/image.h"

typedef struct decoder {
    struct jpeg_decompress_struct info; /* first, so that callbacks can find the rest */
    struct jpeg_error_mgr errors;
    jmp_buf failure;
} decoder;

static void on_error(j_common_ptr info)
{
    longjmp(((decoder *)info)->failure, 1);
}

/* libjpeg only warns of missing data, and paints it grey. */
static void on_message(j_common_ptr info, int level)
{
    int code = info->err->msg_code;
    if (level < 0 && code != JWRN_EXTRANEOUS_DATA && code != JWRN_JFIF_MAJOR &&
        code != JWRN_NOT_SEQUENTIAL)
        on_error(info);
}

static int find_orientation(const struct jpeg_decompress_struct *info)
{
    const size_t prefix = sizeof "Exif\0";
    for (jpeg_saved_marker_ptr marker = info->marker_list; marker; marker = marker->next)
        if (marker->data_length > prefix &&
            cli_starts_with((cli_bytes){marker->data, prefix}, "Exif"))
            return cli_exif_orientation(
                (cli_bytes){marker->data + prefix, marker->data_length - prefix});
    return 1;
}

/* JPEG files hold CMYK inverted, as Photoshop writes it. */
static void cmyk_to_rgb(cli_image *image)
{
    uint8_t *bytes = image->pixels;
    for (size_t i = 0; i < image->width * image->height; i++)
        for (size_t c = 0, black = bytes[4 * i + 3]; c < 3; c++)
            bytes[3 * i + c] = (uint8_t)((bytes[4 * i + c] * black + 127) / 255);
    image->channels = 3;
}

static tn_status read_pixels(struct jpeg_decompress_struct *info, cli_arena *arena, cli_bytes file,
                             cli_image *out, tn_error *err)
{
    jpeg_create_decompress(info);
    jpeg_mem_src(info, file.data, file.size);
    jpeg_save_markers(info, JPEG_APP0 + 1, 0xffff);
    jpeg_read_header(info, TRUE);
    jpeg_calc_output_dimensions(info);
    *out = (cli_image){info->output_width, info->output_height, (size_t)info->output_components,
                       .orientation = find_orientation(info)};
    CLI_TRY(cli_image_allocate(arena, out, err));
    jpeg_start_decompress(info);
    while (info->output_scanline < info->output_height) {
        JSAMPROW row = (JSAMPROW)out->pixels + info->output_scanline * cli_image_row_bytes(out);
        jpeg_read_scanlines(info, &row, 1);
    }
    if (info->out_color_space == JCS_CMYK)
        cmyk_to_rgb(out);
    return TN_OK;
}

static tn_status catch_errors(decoder *state, cli_arena *arena, cli_bytes file, cli_image *out,
                              tn_error *err)
{
    if (setjmp(state->failure) == 0)
        return read_pixels(&state->info, arena, file, out, err);
    char message[JMSG_LENGTH_MAX];
    state->errors.format_message((j_common_ptr)&state->info, message);
    return cli_bad_input(err, "cannot decode the JPEG: %s", message);
}

tn_status cli_decode_jpeg(cli_arena *arena, cli_bytes file, cli_image *out, tn_error *err)
{
    decoder state = {0};
    state.info.err = jpeg_std_error(&state.errors);
    state.errors.error_exit = on_error;
    state.errors.emit_message = on_message;
    tn_status status = catch_errors(&state, arena, file, out, err);
    jpeg_destroy_decompress(&state.info);
    return status;
}
