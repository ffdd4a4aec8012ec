/* Reading whole files, and handing those to be written to the library. */
#pragma once

#include <stdio.h>

#include "util/arena.h"

typedef struct cli_bytes {
    const void *data;
    size_t size;
} cli_bytes;

static inline bool cli_starts_with(cli_bytes bytes, const char *magic)
{
    size_t length = __builtin_strlen(magic);
    return bytes.size >= length && !__builtin_memcmp(bytes.data, magic, length);
}

bool cli_exists(const char *path);
bool cli_is_folder(const char *path);
bool cli_is_plain_file(const char *path); /* and no link to one */
bool cli_is_same_file(const char *path, const char *other);
const char *cli_base_name(const char *path);
char *cli_join_path(cli_arena *arena, const char *folder, const char *name);

/* TN_IO, with "cannot `verb` `path`" and what errno says. */
tn_status cli_io_failure(const char *verb, const char *path, tn_error *err);

/* For a file in an output folder that has a name which is needed, but that tenon did not write. */
tn_status cli_refuse_foreign(const char *path, tn_error *err);

/* Reads an input, which `options` then protect from being written over. A zero byte follows the
 * content. Pipes can be read too. */
tn_status cli_read_file(tn_options *options, cli_arena *arena, const char *path, cli_bytes *out,
                        tn_error *err);
/* The same for an earlier output, which is about to be replaced. */
tn_status cli_read_own_file(cli_arena *arena, const char *path, cli_bytes *out, tn_error *err);

/* Tells a file that tenon wrote from one that was changed since; it is no guard against forgery.
 * Gives 16 hexadecimal digits. */
enum { CLI_CHECKSUM_LENGTH = 16 };
const char *cli_checksum(cli_arena *arena, const cli_bytes *parts, size_t count);

tn_status cli_add_report(tn_outfiles *files, const char *path, const tn_report *report,
                         tn_error *err);

/* Text that is printed to `stream` and kept in memory until it is saved. */
typedef struct cli_draft {
    FILE *stream;
    char *bytes;
    size_t size;
} cli_draft;

void cli_draft_open(cli_draft *draft);
/* Ends the draft, even on failure. */
tn_status cli_draft_save(cli_draft *draft, tn_outfiles *files, const char *path, tn_error *err);
