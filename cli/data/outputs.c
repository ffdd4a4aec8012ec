/* Writing the outputs of a run to files. */
#include "data/outputs.h"

#include <string.h>

#include "data/npy.h"
#include "data/npz.h"
#include "data/output_folder.h"
#include "util/terminal.h"
#include "util/text.h"

typedef struct outputs {
    size_t count;
    const tn_port **ports;
    tn_array *arrays;
} outputs;

static bool names_a_folder(const char *path)
{
    return cli_has_suffix(path, "/") || cli_is_folder(path);
}

tn_status cli_check_output_path(const char *path, const tn_model *model, tn_error *err)
{
    size_t count = tn_model_output_count(model);
    if (names_a_folder(path) || cli_has_suffix(path, ".npz") || cli_has_suffix(path, ".json"))
        return TN_OK;
    if (!cli_has_suffix(path, ".npy") && !cli_has_suffix(path, ".pb"))
        return cli_bad_usage(
            err, "-o %s must end in .npz, .npy, .json or .pb, or in / for a folder", path);
    if (count != 1)
        return cli_bad_usage(err,
                             "%s can hold one array, but the model has %zu outputs; write an .npz, "
                             "or choose one with --outputs",
                             path, count);
    return TN_OK;
}

tn_status cli_write_npy(cli_arena *arena, tn_outfiles *files, const char *path,
                        const tn_array *tensor, const char **checksum, tn_error *err)
{
    if (tensor->kind != TN_ARRAY_TENSOR)
        return cli_bad_usage(err, "the output is no tensor, so write it to a .json or .pb file");
    cli_bytes parts[2];
    CLI_TRY(cli_npy_encode(arena, tensor, parts, err));
    if (checksum)
        *checksum = cli_checksum(arena, parts, 2);
    const tn_string content[] = {{parts[0].data, parts[0].size}, {parts[1].data, parts[1].size}};
    return tn_outfiles_add(files, path, content, 2, err);
}

/* Leaves out the second of two outputs that are the same tensor. */
static outputs without_repeats(cli_arena *arena, outputs all)
{
    outputs kept = {0, CLI_NEW(arena, const tn_port *, all.count),
                    CLI_NEW(arena, tn_array, all.count)};
    for (size_t i = 0; i < all.count; i++) {
        size_t first = 0;
        while (strcmp(all.ports[first]->name, all.ports[i]->name) != 0)
            first++;
        if (first == i) {
            kept.ports[kept.count] = all.ports[i];
            kept.arrays[kept.count++] = all.arrays[i];
        }
    }
    return kept;
}

static tn_status write_npz(cli_arena *arena, tn_outfiles *files, const char *path, outputs all,
                           tn_error *err)
{
    const char **names = NULL;
    tn_array *tensors = NULL;
    size_t count = 0;
    for (size_t i = 0; i < all.count; i++) {
        const tn_array *array = &all.arrays[i];
        const char *name = all.ports[i]->name;
        bool is_tensor = array->kind == TN_ARRAY_TENSOR;
        size_t items = is_tensor ? 1 : tn_array_count(array);
        if (items == 0)
            cli_note("output '%s' holds no tensor, so it is not in %s", name, path);
        for (size_t k = 0; k < items; k++, count++) {
            names = cli_grow(arena, names, count, sizeof *names);
            tensors = cli_grow(arena, tensors, count, sizeof *tensors);
            names[count] = is_tensor ? name : cli_format(arena, "%s.%zu", name, k);
            tensors[count] = is_tensor ? *array : ((const tn_array *)array->data)[k];
        }
    }
    cli_bytes archive;
    CLI_TRY(cli_npz_encode(arena, names, tensors, count, &archive, err));
    return tn_outfiles_add(files, path, &(tn_string){archive.data, archive.size}, 1, err);
}

static tn_status write_encoded(const char *format, tn_outfiles *files, const char *path,
                               outputs all, tn_error *err)
{
    tn_report *encoded;
    CLI_TRY(tn_arrays_encode(format, all.ports, all.arrays, all.count, &encoded, err));
    tn_status status = cli_add_report(files, path, encoded, err);
    tn_report_free(encoded);
    return status;
}

tn_status cli_write_outputs(cli_arena *arena, tn_outfiles *files, const char *path,
                            const tn_model *model, const tn_session *session, tn_error *err)
{
    size_t count = tn_model_output_count(model);
    outputs all = {count, CLI_NEW(arena, const tn_port *, count), CLI_NEW(arena, tn_array, count)};
    for (size_t i = 0; i < count; i++) {
        all.ports[i] = tn_model_output(model, i);
        all.arrays[i] = *tn_session_output(session, i);
    }
    if (names_a_folder(path))
        return cli_write_output_folder(arena, files, path, all.ports, all.arrays, count, err);
    if (cli_has_suffix(path, ".npy"))
        return cli_write_npy(arena, files, path, all.arrays, NULL, err);
    if (cli_has_suffix(path, ".pb"))
        return write_encoded("pb", files, path, all, err);
    all = without_repeats(arena, all);
    return cli_has_suffix(path, ".json") ? write_encoded("json", files, path, all, err)
                                         : write_npz(arena, files, path, all, err);
}
