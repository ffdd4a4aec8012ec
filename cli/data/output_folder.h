/* The folder of output_K.pb files that run writes. */
#pragma once

#include "util/file.h"

/* Adds a file for each of the `count` encoded outputs, and clears those of an earlier run that had
 * more. It refuses a folder with an output_K.pb that is not as a run wrote it. */
tn_status cli_write_output_folder(cli_arena *arena, tn_outfiles *files, const char *folder,
                                  const tn_port **ports, const tn_array *arrays, size_t count,
                                  tn_error *err);
