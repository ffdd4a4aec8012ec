/* run --dump: each intermediate tensor as an .npy file, and an index of their names. */
#pragma once

#include "util/file.h"

typedef struct cli_dump {
    const char *folder;
    size_t count;
    cli_draft index;
} cli_dump;

tn_status cli_dump_begin(cli_dump *dump, const char *folder, tn_error *err);
tn_status cli_dump_step(cli_dump *dump, const tn_step *step, tn_error *err);
/* Writes index.json. */
tn_status cli_dump_end(cli_dump *dump, tn_error *err);
