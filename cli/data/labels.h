/* The right class of each sample of a data set, and the names of the classes. */
#pragma once

#include "command.h"

/* Reads an .npy or .npz of integers, lines of CLASS in the samples' order, or lines of FILE CLASS.
 * `files` is NULL if the samples are no files. */
tn_status cli_read_labels(cli_call *call, const char *path, const char *const *files, size_t count,
                          const int64_t **out, tn_error *err);

typedef struct cli_class_names {
    const char *path; /* NULL if there are none */
    char **items;
    size_t count;
} cli_class_names;

/* Reads a name from each line. */
tn_status cli_read_class_names(cli_call *call, const char *path, cli_class_names *out,
                               tn_error *err);
