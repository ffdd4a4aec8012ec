/* run --dump: each intermediate tensor as an .npy file, and an index of their names. */
#pragma once

#include "util/file.h"

typedef struct cli_dump {
    cli_arena *arena;
    tn_outfiles *files;
    const char *folder;
    size_t count;
    cli_draft index;
    struct cli_old_file *old; /* what the earlier dump's index lists, in its order */
    size_t old_count;
} cli_dump;

/* Set `arena`, `files` and `folder` first. The earlier dump gives way when `files` are finished. */
tn_status cli_dump_begin(cli_dump *dump, tn_error *err);
tn_status cli_dump_step(cli_dump *dump, const tn_step *step, tn_error *err);
/* Adds index.json. */
tn_status cli_dump_end(cli_dump *dump, tn_error *err);
