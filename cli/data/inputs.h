/* Gathering one array for each of a model's inputs, from files or from nothing. */
#pragma once

#include "command.h"

typedef struct cli_inputs {
    const cli_call *call;
    const tn_model *model;
    cli_arena *arena;
    size_t count;
    size_t total;     /* with those that have a default */
    tn_array *arrays; /* in the model's order, and then the defaults' */
    bool *is_given;
    int64_t label; /* from an array called "label" beside the inputs, or -1 */
    bool has_picture;
    bool may_override; /* set it to take values for inputs that have a default */
    bool is_quiet;     /* set it to drop notes, which each sample of a data set would repeat */
} cli_inputs;

cli_inputs cli_inputs_begin(const cli_call *call, const tn_model *model, cli_arena *arena);

/* The port of an input or, past those, of a default; NULL beyond `total`. */
const tn_port *cli_input_port(const tn_model *model, size_t index);

/* Gives `to` the arrays of `from`, which is for the same model opened with other options. */
void cli_inputs_move(cli_inputs *to, const cli_inputs *from);

/* Reads what -i names or, without it, makes inputs up and says so. */
tn_status cli_inputs_from_flags(cli_inputs *inputs, tn_error *err);

/* Reads one file, or a folder of input_K.pb, that must give every input. */
tn_status cli_inputs_from_path(cli_inputs *inputs, const char *path, tn_error *err);

/* Gives input `index` this array, after converting its type where that is harmless. */
tn_status cli_inputs_set(cli_inputs *inputs, size_t index, const tn_array *array, tn_error *err);

/* Fails unless every input that is not optional has been given. */
tn_status cli_inputs_finish(const cli_inputs *inputs, tn_error *err);

/* The input that the array of this name in an .npz file is for; SIZE_MAX if there is none. */
size_t cli_input_index(const tn_model *model, const char *name);

/* Fails if an array of this name in a set of samples would be for an input that has a default. */
tn_status cli_check_sample_name(const tn_model *model, const char *name, tn_error *err);

bool cli_is_label_name(const char *name);
bool cli_is_pb_folder(const char *path);
