/* Data sets for calibration and comparison, handed to the library one sample at a time. */
#include "data/samples.h"

#include <ctype.h>
#include <dirent.h>
#include <stdlib.h>
#include <string.h>

#include "data/array.h"
#include "data/labels.h"
#include "util/file.h"
#include "util/terminal.h"
#include "util/text.h"

enum { DEEPEST_FOLDER = 4 };

typedef struct listing {
    cli_call *call;
    cli_data_set *set;
    size_t skipped;
    const char *first_skipped;
} listing;

static bool is_sample_name(const char *path)
{
    static const char *const suffixes[] = {".jpg", ".jpeg", ".png", ".npz", ".npy"};
    for (size_t i = 0; i < CLI_COUNT(suffixes); i++)
        if (cli_has_suffix(path, suffixes[i]))
            return true;
    return false;
}

static void add_file(cli_arena *arena, cli_data_set *set, const char *path)
{
    set->files = cli_grow(arena, set->files, set->count, sizeof *set->files);
    set->files[set->count++] = path;
}

static tn_status list_folder(listing *list, const char *folder, int depth, tn_error *err)
{
    cli_arena *arena = &list->call->arena;
    const char *labels = cli_value(list->call, "labels");
    DIR *entries = opendir(folder);
    if (!entries)
        return cli_io_failure("read", folder, err);
    tn_status status = TN_OK;
    for (const struct dirent *entry; status == TN_OK && (entry = readdir(entries));) {
        const char *path = cli_join_path(arena, folder, entry->d_name);
        if (entry->d_name[0] == '.' || (labels && cli_is_same_file(path, labels)))
            continue;
        bool is_folder = cli_is_folder(path);
        if (is_folder ? cli_is_pb_folder(path) : is_sample_name(path))
            add_file(arena, list->set, path);
        else if (is_folder && depth < DEEPEST_FOLDER)
            status = list_folder(list, path, depth + 1, err);
        else if (list->skipped++ == 0)
            list->first_skipped = path;
    }
    closedir(entries);
    return status;
}

/* Runs of digits count as numbers, so 2.png comes before 10.png. */
static int by_path(const void *left, const void *right)
{
    static const char digits[] = "0123456789";
    const char *const *paths[] = {left, right}, *a = *paths[0], *b = *paths[1];
    while (*a || *b) {
        size_t length = 1;
        if (isdigit((uint8_t)*a) && isdigit((uint8_t)*b)) {
            a += strspn(a, "0");
            b += strspn(b, "0");
            length = strspn(a, digits);
            if (length != strspn(b, digits))
                return length < strspn(b, digits) ? -1 : 1;
        }
        int order = strncmp(a, b, length);
        if (order != 0)
            return order;
        a += length;
        b += length;
    }
    return strcmp(*paths[0], *paths[1]);
}

static tn_status open_folder(cli_call *call, cli_data_set *set, tn_error *err)
{
    listing list = {call, set, 0, NULL};
    CLI_TRY(list_folder(&list, set->path, 0, err));
    if (set->count == 0)
        return cli_bad_input(err, "%s holds no sample; expected JPEG, PNG, .npz or .npy files",
                             set->path);
    if (list.skipped > 0)
        cli_note("skipped %zu file%s not JPEG, PNG, .npz or .npy, such as %s", list.skipped,
                 list.skipped == 1 ? " that is" : "s that are", list.first_skipped);
    qsort(set->files, set->count, sizeof *set->files, by_path);
    return TN_OK;
}

/* How many samples a stack holds depends on the shapes of the model's inputs. */
static tn_status open_stack(cli_call *call, cli_data_set *set, cli_batches batches, tn_error *err)
{
    tn_options *options;
    tn_model *model = NULL;
    tn_status status = cli_options(call, CLI_LOADING, &options, err);
    if (status == TN_OK)
        status = tn_model_open(call->operands[0], options, &model, err);
    if (status == TN_OK)
        status = cli_stack_open(call, set->path, model, batches, &set->stack, &set->count, err);
    if (model && cli_at(set->path, status, err) == TN_INVALID_INPUT)
        cli_append_expected(err, model);
    tn_model_free(model);
    tn_options_free(options);
    return status;
}

static tn_status open_set(cli_call *call, cli_data_set *set, cli_batches batches, tn_error *err)
{
    if (!set->path) {
        set->count = 1;
        return TN_OK;
    }
    if (!cli_exists(set->path))
        return cli_io_failure("read", set->path, err);
    if (cli_is_folder(set->path) && !cli_is_pb_folder(set->path))
        return open_folder(call, set, err);
    if (cli_is_numpy_file(set->path))
        return open_stack(call, set, batches, err);
    add_file(&call->arena, set, set->path);
    return TN_OK;
}

/* Checked here, and not left to the run, so that the message can name the sample. */
static tn_status check_shapes(const cli_inputs *inputs, tn_error *err)
{
    for (size_t i = 0; i < inputs->count; i++) {
        const tn_port *port = tn_model_input(inputs->model, i);
        const tn_array *array = &inputs->arrays[i];
        if (array->kind == TN_ARRAY_TENSOR && !cli_port_accepts(port, array->rank, array->shape))
            return cli_bad_input(err, "input '%s' is given as %s", port->name,
                                 cli_describe_array(inputs->arena, array));
    }
    return TN_OK;
}

static tn_status read_sample(cli_data_set *set, size_t index, cli_inputs *inputs, tn_error *err)
{
    if (!set->path)
        return cli_inputs_from_flags(inputs, err);
    if (set->stack)
        return cli_at(cli_format(inputs->arena, "%s, sample %zu", set->path, index + 1),
                      cli_stack_read(set->stack, index, inputs, err), err);
    CLI_TRY(cli_inputs_from_path(inputs, set->files[index], err));
    return cli_at(set->files[index], check_shapes(inputs, err), err);
}

static tn_status give_sample(void *context, const tn_model *model, size_t index, tn_array *arrays,
                             int64_t *label, tn_error *err)
{
    cli_samples *samples = context;
    cli_data_set *set = samples->sets;
    if (index >= set->count)
        index -= set++->count;
    if (set->count > 1)
        cli_progress(set->activity, index + 1, set->count);

    cli_arena_free(&samples->current);
    cli_inputs inputs = cli_inputs_begin(samples->call, model, &samples->current);
    inputs.is_quiet = set->has_been_read;
    set->has_been_read = true;
    tn_status status = read_sample(set, index, &inputs, err);
    samples->file_in_use = status == TN_OK && set->files ? set->files[index] : NULL;
    if (status == TN_INVALID_INPUT)
        cli_append_expected(err, model);
    if (inputs.count > 0)
        memcpy(arrays, inputs.arrays, inputs.count * sizeof *arrays);
    if (label)
        *label = set->labels ? set->labels[index] : inputs.label;
    return status;
}

static tn_status add_set(cli_samples *samples, const char *path, const char *activity,
                         cli_batches batches, tn_error *err)
{
    cli_data_set *set = &samples->sets[samples->set_count++];
    *set = (cli_data_set){.path = path, .activity = activity};
    CLI_TRY(open_set(samples->call, set, batches, err));
    samples->count += set->count;
    tn_options_set_samples(samples->call->options, samples->count, give_sample, samples);
    return TN_OK;
}

tn_status cli_samples_add_calibration(cli_samples *samples, tn_error *err)
{
    return add_set(samples, cli_value(samples->call, "calibrate"), "Calibrating", CLI_SPLIT_BATCHES,
                   err);
}

tn_status cli_samples_add_inputs(cli_samples *samples, cli_batches batches, tn_error *err)
{
    cli_call *call = samples->call;
    const char *path = cli_value(call, "input"), *labels = cli_value(call, "labels");
    if (cli_value_count(call, "input") != 1 || (strchr(path, '=') && !cli_exists(path)))
        path = NULL;
    CLI_TRY(add_set(samples, path, "Comparing", batches, err));
    cli_data_set *set = &samples->sets[samples->set_count - 1];
    return labels ? cli_read_labels(call, labels, set->files, set->count, &set->labels, err)
                  : TN_OK;
}

tn_status cli_samples_close(cli_samples *samples, tn_status status, tn_error *err)
{
    if (status == TN_INVALID_INPUT && samples->file_in_use)
        cli_error_append(err, "\nThe sample is %s", samples->file_in_use);
    cli_progress_erase();
    for (size_t i = 0; i < samples->set_count; i++)
        cli_stack_close(samples->sets[i].stack);
    cli_arena_free(&samples->current);
    return status;
}
