/* The right class of each sample of a data set, and the names of the classes. */
#include "data/labels.h"

#include <string.h>

#include "data/array.h"
#include "data/inputs.h"
#include "data/label_lines.h"
#include "data/npy.h"
#include "data/npz.h"
#include "util/terminal.h"
#include "util/text.h"

static tn_status read_archived(cli_call *call, zip_t *archive, tn_array *out, tn_error *err)
{
    cli_allowance allowance = cli_npz_allowance(call);
    const char **names;
    size_t count;
    CLI_TRY(cli_npz_names(&call->arena, archive, &names, &count, err));
    for (size_t i = 0; i < count; i++)
        if (names[i] && (count == 1 || cli_is_label_name(names[i])))
            return cli_npz_read(&call->arena, archive, i, &allowance, out, err);
    return cli_bad_input(err, "there is no array called 'labels'");
}

static tn_status from_array(cli_call *call, cli_bytes file, size_t count, int64_t *labels,
                            tn_error *err)
{
    tn_array array;
    if (cli_starts_with(file, CLI_NPY_MAGIC)) {
        CLI_TRY(cli_npy_decode(&call->arena, file, &array, err));
    } else {
        zip_t *archive;
        CLI_TRY(cli_npz_open(NULL, &file, &archive, err));
        tn_status status = read_archived(call, archive, &array, err);
        zip_discard(archive);
        CLI_TRY(status);
    }
    int64_t length = (int64_t)tn_array_count(&array);
    if ((size_t)length != count)
        return cli_bad_input(err, "there are %" PRId64 " labels for %zu samples", length, count);
    return tn_array_convert(&array, &(tn_array){TN_INT64, 1, &length, labels, 0}, err);
}

static tn_status check_is_text(cli_bytes file, tn_error *err)
{
    if (!memchr(file.data, 0, file.size) && !cli_starts_with(file, "\xff\xfe") &&
        !cli_starts_with(file, "\xfe\xff"))
        return TN_OK;
    return cli_bad_input(err, "the file is UTF-16, as PowerShell's > and Excel's \"Unicode Text\" "
                              "write it, or is no text at all; save it as UTF-8");
}

/* A list that was made with Python's sorted() has 10 before 2. */
static void note_order(const char *const *files, size_t count)
{
    for (size_t i = 1; files && i < count; i++)
        if (strcmp(files[i - 1], files[i]) > 0) {
            cli_note("the labels meet the files in numeric order, in which %s comes before %s",
                     files[i - 1], files[i]);
            return;
        }
}

tn_status cli_read_labels(cli_call *call, const char *path, const char *const *files, size_t count,
                          const int64_t **out, tn_error *err)
{
    cli_arena *arena = &call->arena;
    cli_bytes file;
    CLI_TRY(cli_read_file(call->options, arena, path, &file, err));
    int64_t *labels = CLI_NEW(arena, int64_t, count);
    *out = labels;
    bool is_by_name = false;
    if (cli_starts_with(file, CLI_NPY_MAGIC) || cli_starts_with(file, CLI_NPZ_MAGIC "\3\4")) {
        CLI_TRY(cli_at(path, from_array(call, file, count, labels, err), err));
    } else {
        CLI_TRY(cli_at(path, check_is_text(file, err), err));
        CLI_TRY(cli_at(
            path,
            cli_parse_labels(arena, (char *)file.data, files, count, labels, &is_by_name, err),
            err));
    }
    if (!is_by_name)
        note_order(files, count);
    return TN_OK;
}

tn_status cli_read_class_names(cli_call *call, const char *path, cli_class_names *out,
                               tn_error *err)
{
    cli_bytes file;
    CLI_TRY(cli_read_file(call->options, &call->arena, path, &file, err));
    CLI_TRY(cli_at(path, check_is_text(file, err), err));
    out->path = path;
    out->items = cli_split_lines(&call->arena, (char *)file.data, &out->count);
    return TN_OK;
}
