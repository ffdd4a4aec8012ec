/* Gathering one array for each of a model's inputs from files. */
#include "data/inputs.h"

#include <stdlib.h>
#include <string.h>

#include "data/array.h"
#include "data/made_up.h"
#include "data/npy.h"
#include "data/npz.h"
#include "flags.h"
#include "pictures/picture.h"
#include "util/terminal.h"
#include "util/text.h"

#define NOT_NAMED SIZE_MAX

const tn_port *cli_input_port(const tn_model *model, size_t index)
{
    size_t count = tn_model_input_count(model);
    return index < count ? tn_model_input(model, index) : tn_model_default(model, index - count);
}

cli_inputs cli_inputs_begin(const cli_call *call, const tn_model *model, cli_arena *arena)
{
    size_t count = tn_model_input_count(model), total = count + tn_model_default_count(model);
    cli_inputs inputs = {call, model, arena, count, total, .label = -1};
    inputs.arrays = CLI_NEW(arena, tn_array, total);
    inputs.is_given = CLI_NEW(arena, bool, total);
    for (size_t i = 0; i < total; i++)
        inputs.arrays[i] = (tn_array){cli_input_port(model, i)->dtype, .kind = TN_ARRAY_NONE};
    return inputs;
}

static size_t find_port(const tn_model *model, const char *name, size_t length)
{
    const tn_port *port;
    for (size_t i = 0; (port = cli_input_port(model, i)); i++)
        if (strlen(port->name) == length && !memcmp(port->name, name, length))
            return i;
    return NOT_NAMED;
}

static size_t find_default(const tn_model *model, const char *name)
{
    size_t index = name ? find_port(model, name, strlen(name)) : NOT_NAMED;
    return index < tn_model_input_count(model) ? NOT_NAMED : index;
}

void cli_inputs_move(cli_inputs *to, const cli_inputs *from)
{
    for (size_t i = 0; i < from->total; i++) {
        const char *name = cli_input_port(from->model, i)->name;
        size_t index = find_port(to->model, name, strlen(name));
        if (index != NOT_NAMED) {
            to->arrays[index] = from->arrays[i];
            to->is_given[index] = from->is_given[i];
        }
    }
    to->label = from->label;
    to->has_picture = from->has_picture;
}

tn_status cli_check_sample_name(const tn_model *model, const char *name, tn_error *err)
{
    if (find_default(model, name) == NOT_NAMED)
        return TN_OK;
    return cli_bad_input(err, "input '%s' has a default, which only run and bench can replace",
                         name);
}

size_t cli_input_index(const tn_model *model, const char *name)
{
    static const char unnamed[] = "arr_"; /* numpy.savez() numbers its positional arguments */
    size_t index = find_port(model, name, strlen(name));
    if (index != NOT_NAMED || strncmp(name, unnamed, strlen(unnamed)) != 0)
        return index;
    char *end;
    index = strtoul(name + strlen(unnamed), &end, 10);
    return !*end && end > name + strlen(unnamed) && tn_model_input(model, index) ? index
                                                                                 : NOT_NAMED;
}

bool cli_is_label_name(const char *name)
{
    return !strcmp(name, "label") || !strcmp(name, "labels");
}

static tn_status convert(cli_inputs *inputs, const tn_port *port, tn_array *array, tn_error *err)
{
    const tn_array given = *array;
    const char *from = tn_dtype_name(given.dtype), *to = tn_dtype_name(port->dtype);
    bool are_floats = cli_is_float(given.dtype) && cli_is_float(port->dtype);
    /* Integers for a float input are likely to be pixels or codes that nobody has scaled. */
    if (!are_floats && !(cli_is_integer(given.dtype) && cli_is_integer(port->dtype)))
        return cli_bad_input(err, "input '%s' is given as %s, but must be %s", port->name, from,
                             to);

    const char *place = cli_format(inputs->arena, "input '%s'", port->name);
    CLI_TRY(cli_at(place, cli_array_as(inputs->arena, &given, port->dtype, array, err), err));
    cli_statistics before = cli_array_statistics(&given), after = cli_array_statistics(array);
    if (after.infinities + after.nans > before.infinities + before.nans)
        return cli_bad_input(err, "%s ranges from %g to %g, which %s cannot hold", place,
                             before.least, before.most, to);
    if (given.dtype != cli_npy_dtype(port->dtype) && !inputs->is_quiet)
        cli_note("%s was converted from %s to %s", place, from, to);
    return TN_OK;
}

tn_status cli_inputs_set(cli_inputs *inputs, size_t index, const tn_array *array, tn_error *err)
{
    const tn_port *port = cli_input_port(inputs->model, index);
    if (index >= inputs->count && !inputs->may_override)
        return cli_check_sample_name(inputs->model, port->name, err);
    if (inputs->is_given[index])
        return cli_bad_input(err, "input '%s' is given twice", port->name);
    inputs->is_given[index] = true;
    inputs->arrays[index] = *array;
    bool differs = array->dtype != port->dtype && port->dtype != TN_UNDEFINED;
    return differs && array->kind == TN_ARRAY_TENSOR
               ? convert(inputs, port, &inputs->arrays[index], err)
               : TN_OK;
}

tn_status cli_inputs_finish(const cli_inputs *inputs, tn_error *err)
{
    for (size_t i = 0; i < inputs->count; i++) {
        const tn_port *port = tn_model_input(inputs->model, i);
        if (!inputs->is_given[i] && !port->is_optional)
            return cli_bad_input(err, "input '%s' is missing", port->name);
    }
    for (const cli_flag *flag = cli_picture_flags.flags; flag->name; flag++)
        if (!inputs->has_picture && !inputs->is_quiet && cli_value(inputs->call, flag->name))
            cli_note("--%s is only for pictures; arrays are used as they are", flag->name);
    return TN_OK;
}

static size_t first_missing(const cli_inputs *inputs)
{
    for (size_t i = 0; i < inputs->count; i++)
        if (!inputs->is_given[i])
            return i;
    return NOT_NAMED;
}

/* A file that names no input is for the first that is still missing. */
static tn_status choose_port(const cli_inputs *inputs, size_t *index, tn_error *err)
{
    *index = *index == NOT_NAMED ? first_missing(inputs) : *index;
    if (*index == NOT_NAMED)
        return cli_bad_input(err, "there is no input left for this file");
    return TN_OK;
}

static tn_status read_entry(cli_inputs *inputs, zip_t *archive, size_t entry, const char *name,
                            size_t index, cli_allowance *allowance, tn_error *err)
{
    tn_array array;
    CLI_TRY(cli_at(name, cli_npz_read(inputs->arena, archive, entry, allowance, &array, err), err));
    if (index != NOT_NAMED)
        return cli_inputs_set(inputs, index, &array, err);
    if (tn_array_count(&array) != 1 || !cli_is_integer(array.dtype))
        return TN_OK; /* not a class after all */
    return tn_array_convert(&array, &(tn_array){TN_INT64, .data = &inputs->label}, err);
}

static tn_status read_archive(cli_inputs *inputs, zip_t *archive, size_t wanted, tn_error *err)
{
    const char **names, *unused = NULL;
    size_t count, used = 0;
    cli_allowance allowance = cli_npz_allowance(inputs->call);
    CLI_TRY(cli_npz_names(inputs->arena, archive, &names, &count, err));
    for (size_t i = 0; i < count; i++) {
        if (!names[i])
            continue;
        bool is_only_choice = count == 1 && wanted != NOT_NAMED;
        size_t index = is_only_choice ? wanted : cli_input_index(inputs->model, names[i]);
        bool is_input = index != NOT_NAMED && (wanted == NOT_NAMED || index == wanted);
        used += is_input;
        if (is_input || (index == NOT_NAMED && cli_is_label_name(names[i])))
            CLI_TRY(read_entry(inputs, archive, i, names[i], index, &allowance, err));
        else if (!unused || strlen(unused) < 400)
            unused = cli_format(inputs->arena, "%s%s'%s'", unused ? unused : "", unused ? ", " : "",
                                names[i]);
    }
    if (unused && used == 0 && inputs->count > 0)
        return cli_bad_input(err, "no array is named after an input; it holds %s", unused);
    if (unused && wanted == NOT_NAMED && !inputs->is_quiet)
        cli_note("the model has no input for %s; ignored", unused);
    return TN_OK;
}

static tn_status read_npz(cli_inputs *inputs, cli_bytes file, size_t index, tn_error *err)
{
    zip_t *archive;
    CLI_TRY(cli_npz_open(NULL, &file, &archive, err));
    tn_status status = read_archive(inputs, archive, index, err);
    zip_discard(archive);
    return status;
}

typedef struct decoding {
    cli_inputs *inputs;
    size_t index;
    bool is_keyed;  /* a .pb has a name too, but its position counts */
    bool is_placed; /* by the user; otherwise a .pb's name does count where it is a default's */
} decoding;

static tn_status take_decoded(void *context, const char *name, const tn_array *array, tn_error *err)
{
    decoding *state = context;
    cli_inputs *inputs = state->inputs;
    if (name && state->is_keyed) {
        if ((state->index = cli_input_index(inputs->model, name)) == NOT_NAMED)
            return cli_bad_input(err, "the model has no input '%s'", name);
    } else if (!state->is_placed && find_default(inputs->model, name) != NOT_NAMED) {
        state->index = find_default(inputs->model, name);
    } else if (state->index == NOT_NAMED) {
        return cli_bad_input(err,
                             "this is one file too many, unless it is named after an input that "
                             "has a default; its name is '%s'",
                             name ? name : "");
    }
    tn_array copy = cli_array_copy(inputs->arena, array);
    return cli_inputs_set(inputs, state->index, &copy, err);
}

static tn_status decode(decoding *state, const char *format, cli_bytes file, tn_error *err)
{
    cli_inputs *inputs = state->inputs;
    if (inputs->total == inputs->count)
        CLI_TRY(choose_port(inputs, &state->index, err));
    size_t first = state->index == NOT_NAMED ? inputs->count : state->index;
    const tn_port **ports = CLI_NEW(inputs->arena, const tn_port *, inputs->total);
    size_t count = state->is_keyed ? inputs->total : 1;
    for (size_t i = 0; i < count; i++)
        ports[i] = cli_input_port(inputs->model, (first + i) % inputs->total);
    return tn_arrays_decode(format, file.data, file.size, ports, count, take_decoded, state, err);
}

static tn_status read_encoded(cli_inputs *inputs, const char *format, cli_bytes file, size_t index,
                              tn_error *err)
{
    bool is_placed = index != NOT_NAMED;
    decoding state = {inputs, is_placed ? index : first_missing(inputs),
                      !is_placed && !strcmp(format, "json"), is_placed};
    return decode(&state, format, file, err);
}

static bool looks_like_json(cli_bytes file)
{
    const char *text = file.data;
    text += cli_starts_with(file, "\xef\xbb\xbf") ? 3 : 0;
    text += strspn(text, " \t\r\n");
    return *text == '{' || *text == '[';
}

static tn_status read_content(cli_inputs *inputs, const char *path, cli_bytes file, size_t index,
                              tn_error *err)
{
    if (cli_has_suffix(path, ".pb"))
        return read_encoded(inputs, "pb", file, index, err);
    if (file.size == 0)
        return cli_bad_input(err, "the file is empty");
    if (cli_starts_with(file, CLI_NPZ_MAGIC))
        return read_npz(inputs, file, index, err);
    bool is_npy = cli_starts_with(file, CLI_NPY_MAGIC);
    if (!is_npy && !cli_is_picture(file)) {
        if (looks_like_json(file) || cli_has_suffix(path, ".json"))
            return read_encoded(inputs, "json", file, index, err);
        return cli_bad_input(err, "the content is not .npy, .npz, JSON, JPEG or PNG, and the name "
                                  "does not end in .pb");
    }
    tn_array array;
    inputs->has_picture |= !is_npy;
    CLI_TRY(choose_port(inputs, &index, err));
    CLI_TRY(is_npy ? cli_npy_decode(inputs->arena, file, &array, err)
                   : cli_picture_to_array(inputs->call, inputs->arena, file,
                                          cli_input_port(inputs->model, index), &array, err));
    return cli_inputs_set(inputs, index, &array, err);
}

static tn_status read_file(cli_inputs *inputs, const char *path, size_t index, tn_error *err)
{
    cli_bytes file;
    CLI_TRY(cli_read_file(inputs->call->options, inputs->arena, path, &file, err));
    return cli_at(path, read_content(inputs, path, file, index, err), err);
}

static const char *pb_path(cli_arena *arena, const char *folder, size_t index)
{
    return cli_join_path(arena, folder, cli_format(arena, "input_%zu.pb", index));
}

bool cli_is_pb_folder(const char *path)
{
    cli_arena arena = {0};
    bool found = cli_exists(pb_path(&arena, path, 0));
    cli_arena_free(&arena);
    return found;
}

static tn_status read_folder(cli_inputs *inputs, const char *folder, tn_error *err)
{
    if (inputs->count > 0 && !cli_is_pb_folder(folder))
        return cli_bad_input(err, "%s is a folder, but has no input_0.pb", folder);
    /* Files go to the inputs in order, except those that replace a default. */
    for (size_t i = 0, next = 0;; i++) {
        const char *path = pb_path(inputs->arena, folder, i);
        decoding state = {inputs, .index = next < inputs->count ? next : NOT_NAMED};
        cli_bytes file;
        if (!cli_exists(path) && next >= inputs->count)
            return TN_OK;
        if (next >= inputs->count && inputs->total == inputs->count)
            return cli_bad_input(err, "%s is one file too many", path);
        if (cli_exists(path)) {
            CLI_TRY(cli_read_file(inputs->call->options, inputs->arena, path, &file, err));
            CLI_TRY(cli_at(path, decode(&state, "pb", file, err), err));
        }
        next += state.index == next;
    }
}

static tn_status read_path(cli_inputs *inputs, const char *path, tn_error *err)
{
    return cli_is_folder(path) ? read_folder(inputs, path, err)
                               : read_file(inputs, path, NOT_NAMED, err);
}

/* Both a name and a path may contain '='. */
static tn_status read_named(cli_inputs *inputs, const char *argument, tn_error *err)
{
    const char *first = strchr(argument, '=');
    for (const char *equals = first; equals; equals = strchr(equals + 1, '=')) {
        size_t index = find_port(inputs->model, argument, (size_t)(equals - argument));
        if (index != NOT_NAMED)
            return read_file(inputs, equals + 1, index, err);
    }
    return cli_bad_input(err, "the model has no input '%.*s'", (int)(first - argument), argument);
}

static bool is_named(const char *argument)
{
    return strchr(argument, '=') && !cli_exists(argument);
}

static tn_status read_arguments(cli_inputs *inputs, tn_error *err)
{
    const char *argument;
    for (size_t cursor = 0; (argument = cli_next_value(inputs->call, "input", &cursor));)
        if (is_named(argument))
            CLI_TRY(read_named(inputs, argument, err));
    for (size_t cursor = 0; (argument = cli_next_value(inputs->call, "input", &cursor));)
        if (!is_named(argument))
            CLI_TRY(read_path(inputs, argument, err));
    return cli_inputs_finish(inputs, err);
}

tn_status cli_inputs_from_flags(cli_inputs *inputs, tn_error *err)
{
    return cli_value(inputs->call, "input") ? read_arguments(inputs, err)
                                            : cli_make_up_inputs(inputs, err);
}

tn_status cli_inputs_from_path(cli_inputs *inputs, const char *path, tn_error *err)
{
    CLI_TRY(read_path(inputs, path, err));
    return cli_at(path, cli_inputs_finish(inputs, err), err);
}
