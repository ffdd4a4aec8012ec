/* Samples stacked along the first axis of the arrays in an .npz or .npy file, read one by one. */
#include "data/stack.h"

#include <string.h>

#include "data/array.h"
#include "data/npy.h"
#include "data/npz.h"
#include "util/terminal.h"

/* The array for one input. */
typedef struct column {
    const char *name; /* of the input */
    size_t input, entry;
    cli_npy_header whole, sample;
    size_t header_size;
    size_t count; /* of samples; 1 is shared by all */
    zip_file_t *reader;
    size_t position;  /* of the reader in the entry */
    const char *rows; /* all of an array in Fortran order, which cannot be read in pieces */
} column;

struct cli_stack {
    cli_arena *arena;
    zip_t *archive;
    cli_allowance allowance; /* spent on what is held at once: one sample, not the whole stack */
    FILE *file;              /* instead of the archive, for an .npy */
    column *columns;
    size_t column_count;
    const int64_t *labels;
};

static bool file_starts_with(const char *path, const char *magic)
{
    char start[8];
    FILE *file = fopen(path, "rb");
    size_t size = file ? fread(start, 1, sizeof start, file) : 0;
    if (file)
        fclose(file);
    return cli_starts_with((cli_bytes){start, size}, magic);
}

bool cli_is_numpy_file(const char *path)
{
    return file_starts_with(path, CLI_NPY_MAGIC) || file_starts_with(path, CLI_NPZ_MAGIC);
}

/* A compressed entry can only be read forwards. */
static bool seek_entry(cli_stack *stack, column *array, size_t position)
{
    if (!array->reader || position < array->position) {
        if (array->reader)
            zip_fclose(array->reader);
        array->reader = zip_fopen_index(stack->archive, array->entry, 0);
        array->position = 0;
    }
    while (array->reader && array->position < position) {
        char skipped[16384];
        zip_int64_t size =
            zip_fread(array->reader, skipped, CLI_MIN(sizeof skipped, position - array->position));
        if (size <= 0)
            return false;
        array->position += (size_t)size;
    }
    return array->reader != NULL;
}

static bool read_entry(cli_stack *stack, column *array, size_t position, char *bytes, size_t size)
{
    if (!seek_entry(stack, array, position) ||
        zip_fread(array->reader, bytes, size) != (zip_int64_t)size)
        return false;
    array->position += size;
    char beyond; /* reading past the end compares the checksum */
    bool is_last =
        array->header_size > 0 && array->position == array->header_size + array->whole.data_size;
    return !is_last || zip_fread(array->reader, &beyond, 1) == 0;
}

static tn_status read_bytes(cli_stack *stack, column *array, cli_arena *arena, size_t position,
                            size_t size, cli_bytes *out, tn_error *err)
{
    if (stack->archive)
        CLI_TRY(cli_npz_spend(&stack->allowance, stack->archive, array->entry, size, err));
    char *bytes = cli_alloc(arena, size, 1);
    *out = (cli_bytes){bytes, size};
    bool is_read = stack->archive ? read_entry(stack, array, position, bytes, size)
                                  : fseeko(stack->file, (off_t)position, SEEK_SET) == 0 &&
                                        fread(bytes, 1, size, stack->file) == size;
    return is_read ? TN_OK
                   : cli_bad_input(err, "the array for '%s' is cut short or damaged", array->name);
}

static tn_status read_header(cli_stack *stack, column *array, tn_error *err)
{
    cli_bytes bytes;
    size_t size;
    CLI_TRY(read_bytes(stack, array, stack->arena, 0, CLI_NPY_PREFIX, &bytes, err));
    CLI_TRY(cli_npy_header_size(bytes, &size, err));
    CLI_TRY(read_bytes(stack, array, stack->arena, 0, size, &bytes, err));
    CLI_TRY(cli_npy_read_header(bytes, &array->whole, err));
    array->header_size = size;
    if (array->whole.is_fortran) {
        CLI_TRY(read_bytes(stack, array, stack->arena, size, array->whole.data_size, &bytes, err));
        char *rows = cli_alloc(stack->arena, bytes.size, 1);
        cli_npy_to_row_order(&array->whole, bytes.data, rows);
        array->rows = rows;
        array->whole.is_fortran = false;
    }
    return TN_OK;
}

static void keep_whole(column *array)
{
    array->sample = array->whole;
    array->count = 1;
}

/* Samples lie along an extra first axis, or along the input's own. */
static tn_status divide(cli_stack *stack, column *array, const tn_port *port, tn_error *err)
{
    const cli_npy_header *whole = &array->whole;
    cli_npy_header *sample = &array->sample;
    keep_whole(array);
    if (whole->rank > 0 && whole->rank == port->rank + 1) {
        array->count = (size_t)whole->shape[0];
        memmove(sample->shape, sample->shape + 1, (size_t)--sample->rank * sizeof(int64_t));
    } else if (whole->rank > 0 && whole->rank == port->rank) {
        int64_t batch = CLI_MAX(port->shape[0] >= 0 ? port->shape[0] : port->least[0], 1);
        if (whole->shape[0] % batch == 0) {
            array->count = (size_t)(whole->shape[0] / batch);
            sample->shape[0] = batch;
        }
    }
    if (array->count == 0 || !cli_port_accepts(port, sample->rank, sample->shape))
        return cli_bad_input(err, "the array for '%s' has the shape %s, which is no stack of %s",
                             port->name,
                             cli_describe_shape(stack->arena, whole->rank, whole->shape),
                             cli_describe_port(stack->arena, port));
    sample->data_size /= array->count;
    return TN_OK;
}

static tn_status divide_all(cli_stack *stack, const tn_model *model, size_t *count, tn_error *err)
{
    *count = 1;
    for (size_t i = 0; i < stack->column_count; i++) {
        column *array = &stack->columns[i];
        CLI_TRY(divide(stack, array, tn_model_input(model, array->input), err));
        if (array->count != 1 && *count != 1 && array->count != *count)
            return cli_bad_input(err,
                                 "there are %zu samples for '%s', but %zu for an earlier input",
                                 array->count, array->name, *count);
        *count = CLI_MAX(*count, array->count);
    }
    return TN_OK;
}

static tn_status count_samples(cli_stack *stack, const tn_model *model, cli_batches batches,
                               size_t *count, tn_error *err)
{
    bool fits_whole = true;
    for (size_t i = 0; i < stack->column_count; i++) {
        column *array = &stack->columns[i];
        CLI_TRY(read_header(stack, array, err));
        fits_whole &= cli_port_accepts(tn_model_input(model, array->input), array->whole.rank,
                                       array->whole.shape);
    }
    if (!fits_whole)
        return divide_all(stack, model, count, err);
    if (batches == CLI_SPLIT_BATCHES && divide_all(stack, model, count, err) == TN_OK)
        return TN_OK;
    for (size_t i = 0; i < stack->column_count; i++)
        keep_whole(&stack->columns[i]);
    *count = 1;
    return TN_OK;
}

static void add_column(cli_stack *stack, const tn_model *model, size_t input, size_t entry)
{
    stack->columns = cli_grow(stack->arena, stack->columns, stack->column_count, sizeof(column));
    const char *name = cli_format(stack->arena, "%s", tn_model_input(model, input)->name);
    stack->columns[stack->column_count++] = (column){name, input, entry, .count = 1};
}

static tn_status open_archive(cli_stack *stack, const char *path, const tn_model *model,
                              tn_array *labels, tn_error *err)
{
    const char **names, *unused = NULL;
    size_t count;
    CLI_TRY(cli_npz_open(path, NULL, &stack->archive, err));
    CLI_TRY(cli_npz_names(stack->arena, stack->archive, &names, &count, err));
    for (size_t i = 0; i < count; i++) {
        CLI_TRY(cli_check_sample_name(model, names[i], err));
        size_t input = names[i] ? cli_input_index(model, names[i]) : SIZE_MAX;
        if (input != SIZE_MAX)
            add_column(stack, model, input, i);
        else if (names[i] && cli_is_label_name(names[i]))
            CLI_TRY(cli_npz_read(stack->arena, stack->archive, i, &stack->allowance, labels, err));
        else if (names[i])
            unused = names[i];
    }
    if (stack->column_count == 0 && unused)
        return cli_bad_input(err, "no array is named after an input; one is called '%s'", unused);
    return TN_OK;
}

tn_status cli_stack_open(cli_call *call, const char *path, const tn_model *model,
                         cli_batches batches, cli_stack **out, size_t *count, tn_error *err)
{
    cli_arena *arena = &call->arena;
    cli_stack *stack = *out = CLI_NEW(arena, cli_stack, 1);
    tn_array labels = {.kind = TN_ARRAY_NONE};
    stack->arena = arena;
    stack->allowance = cli_npz_allowance(call);
    CLI_TRY(tn_options_protect(call->options, path, err));
    if (file_starts_with(path, CLI_NPZ_MAGIC))
        CLI_TRY(open_archive(stack, path, model, &labels, err));
    else if (!(stack->file = fopen(path, "rb")))
        return cli_io_failure("read", path, err);
    else if (tn_model_input_count(model) > 0)
        add_column(stack, model, 0, 0);

    bool has_labels = labels.kind != TN_ARRAY_NONE;
    CLI_TRY(count_samples(stack, model, has_labels ? CLI_SPLIT_BATCHES : batches, count, err));
    if (has_labels && tn_array_count(&labels) == *count && cli_is_integer(labels.dtype)) {
        CLI_TRY(cli_array_as(arena, &labels, TN_INT64, &labels, err));
        stack->labels = labels.data;
    } else if (has_labels) {
        cli_note("the labels in %s are not one class for each of %zu samples; ignored", path,
                 *count);
    }
    return TN_OK;
}

tn_status cli_stack_read(cli_stack *stack, size_t index, cli_inputs *inputs, tn_error *err)
{
    stack->allowance.used = 0;
    for (size_t i = 0; i < stack->column_count; i++) {
        column *array = &stack->columns[i];
        size_t size = array->sample.data_size, offset = array->count > 1 ? index * size : 0;
        cli_bytes bytes = {array->rows ? array->rows + offset : NULL, size};
        if (!array->rows)
            CLI_TRY(read_bytes(stack, array, inputs->arena, array->header_size + offset, size,
                               &bytes, err));
        tn_array sample;
        CLI_TRY(cli_npy_read_data(inputs->arena, &array->sample, bytes, &sample, err));
        size_t input = cli_input_index(inputs->model, array->name);
        if (input != SIZE_MAX)
            CLI_TRY(cli_inputs_set(inputs, input, &sample, err));
    }
    inputs->label = stack->labels ? stack->labels[index] : -1;
    return cli_inputs_finish(inputs, err);
}

void cli_stack_close(cli_stack *stack)
{
    if (!stack)
        return;
    for (size_t i = 0; i < stack->column_count; i++)
        if (stack->columns[i].reader)
            zip_fclose(stack->columns[i].reader);
    if (stack->archive)
        zip_discard(stack->archive);
    if (stack->file)
        fclose(stack->file);
}
