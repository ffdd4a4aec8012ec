/* The right class of each sample of a data set. */
#include "data/labels.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "data/array.h"
#include "data/inputs.h"
#include "data/npy.h"
#include "data/npz.h"
#include "util/text.h"

#define SEPARATORS " \t,;"

typedef struct labelled {
    const char *file; /* "" on a line that has only the class */
    int64_t label;
} labelled;

static tn_status wrong_count(size_t found, size_t count, tn_error *err)
{
    return cli_bad_input(err, "there are %zu labels for %zu samples", found, count);
}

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
        return wrong_count((size_t)length, count, err);
    return tn_array_convert(&array, &(tn_array){TN_INT64, 1, &length, labels, 0}, err);
}

static bool parse_line(char *line, labelled *out)
{
    char *end = line + strlen(line), *digits = end;
    while (digits > line && isdigit((uint8_t)digits[-1]))
        digits--;
    char *name_end = digits;
    while (name_end > line && strchr(SEPARATORS, name_end[-1]))
        name_end--;
    if (digits == end || end - digits > 18 || (name_end == digits && digits > line))
        return false;
    *out = (labelled){line, strtoll(digits, NULL, 10)};
    if (name_end - line >= 2 && line[0] == '"' && name_end[-1] == '"') {
        out->file++;
        name_end--;
    }
    *name_end = '\0';
    return true;
}

static int by_file(const void *left, const void *right)
{
    return strcmp(((const labelled *)left)->file, ((const labelled *)right)->file);
}

/* A line may name a file by any tail of its path; the longest wins. */
static tn_status look_up(const labelled *sorted, size_t count, const char *path, int64_t *label,
                         tn_error *err)
{
    for (const char *tail = path; tail; tail = (tail = strchr(tail, '/')) ? tail + 1 : NULL) {
        const labelled *found =
            bsearch(&(labelled){tail, 0}, sorted, count, sizeof *found, by_file);
        if (found) {
            *label = found->label;
            return TN_OK;
        }
    }
    return cli_bad_input(err, "no line gives the class of %s", path);
}

static tn_status check_is_text(cli_bytes file, tn_error *err)
{
    if (!memchr(file.data, 0, file.size) && !cli_starts_with(file, "\xff\xfe") &&
        !cli_starts_with(file, "\xfe\xff"))
        return TN_OK;
    return cli_bad_input(err, "the file is UTF-16, as PowerShell's > and Excel's \"Unicode Text\" "
                              "write it, or is no text at all; save it as UTF-8");
}

static tn_status from_lines(cli_arena *arena, char *text, const char *const *files, size_t count,
                            int64_t *labels, tn_error *err)
{
    size_t line_count, found = 0;
    char **lines = cli_split_lines(arena, text, &line_count);
    labelled *parsed = CLI_NEW(arena, labelled, line_count);
    for (size_t i = 0; i < line_count; i++) {
        if (parse_line(lines[i], &parsed[found]))
            found++;
        else if (i > 0 && *lines[i]) /* the first line may be a heading */
            return cli_bad_input(err,
                                 "line %zu is '%s'; expected a class number, or a file name "
                                 "and one",
                                 i + 1, lines[i]);
    }
    bool is_by_name = found > 0 && *parsed[0].file;
    if (is_by_name && !files)
        return cli_bad_input(err, "the lines name files, but the samples are not in a folder");
    if (!is_by_name && found != count)
        return wrong_count(found, count, err);
    if (is_by_name)
        qsort(parsed, found, sizeof *parsed, by_file);
    for (size_t i = 0; i < count; i++) {
        if (is_by_name)
            CLI_TRY(look_up(parsed, found, files[i], &labels[i], err));
        else
            labels[i] = parsed[i].label;
    }
    return TN_OK;
}

tn_status cli_read_labels(cli_call *call, const char *path, const char *const *files, size_t count,
                          const int64_t **out, tn_error *err)
{
    cli_arena *arena = &call->arena;
    cli_bytes file;
    CLI_TRY(cli_read_file(call->options, arena, path, &file, err));
    int64_t *labels = CLI_NEW(arena, int64_t, count);
    *out = labels;
    bool is_array = cli_starts_with(file, CLI_NPY_MAGIC) || cli_starts_with(file, CLI_NPZ_MAGIC);
    if (!is_array)
        CLI_TRY(cli_at(path, check_is_text(file, err), err));
    return cli_at(path,
                  is_array ? from_array(call, file, count, labels, err)
                           : from_lines(arena, (char *)file.data, files, count, labels, err),
                  err);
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
