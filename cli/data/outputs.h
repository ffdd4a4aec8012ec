/* Writing the outputs of a run to files. */
#pragma once

#include "util/arena.h"

/* Refuses, before any time is spent running, a path that cannot take this model's outputs. */
tn_status cli_check_output_path(const char *path, const tn_model *model, tn_error *err);

/* `path` is an .npz, .npy, .json or .pb file, or a folder for output_K.pb files. */
tn_status cli_write_outputs(cli_arena *arena, tn_outfiles *files, const char *path,
                            const tn_model *model, const tn_session *session, tn_error *err);

/* `checksum` may be NULL. */
tn_status cli_write_npy(cli_arena *arena, tn_outfiles *files, const char *path,
                        const tn_array *tensor, const char **checksum, tn_error *err);
