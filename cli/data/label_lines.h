/* The right class of each sample, from text. */
#pragma once

#include "util/arena.h"

/* Fills `labels` from classes in the samples' order, or from lines that each have a file and its
 * class. `files` is NULL if the samples are no files. `text` is cut up on the way. */
tn_status cli_parse_labels(cli_arena *arena, char *text, const char *const *files, size_t count,
                           int64_t *labels, bool *is_by_name, tn_error *err);
