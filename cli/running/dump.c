/* run --dump: each intermediate tensor as an .npy file, and an index of their names. */
#include "running/dump.h"

#include <ctype.h>
#include <string.h>

#include "data/array.h"
#include "data/outputs.h"
#include "util/text.h"

#define INDEX_START "{\"format\": \"tenon_dump_v1\", \"tensors\": ["
#define ENTRY_START "\n  {\"file\": \""
#define CHECKSUM_START "\", \"checksum\": \""

typedef struct cli_old_file {
    const char *name;
    bool is_replaced;
} old_file;

static const char *index_path(const cli_dump *dump)
{
    return cli_join_path(dump->arena, dump->folder, "index.json");
}

/* `rest` is what follows the file's name in the index. The first release wrote no checksums. */
static bool is_unchanged(const char *path, const char *rest)
{
    if (!cli_exists(path) || strncmp(rest, CHECKSUM_START, strlen(CHECKSUM_START)) != 0)
        return true;
    cli_arena arena = {0};
    cli_bytes file;
    tn_error unread;
    bool is_same = cli_is_plain_file(path) &&
                   cli_read_own_file(&arena, path, &file, &unread) == TN_OK &&
                   !strncmp(rest + strlen(CHECKSUM_START), cli_checksum(&arena, &file, 1),
                            CLI_CHECKSUM_LENGTH);
    cli_arena_free(&arena);
    return is_same;
}

/* Only an index that is laid out as a dump lays it out vouches for files. */
static tn_status read_old_index(cli_dump *dump, const char *path, tn_error *err)
{
    cli_bytes index = {0};
    if (cli_is_plain_file(path))
        CLI_TRY(cli_read_own_file(dump->arena, path, &index, err));
    if (!index.data || !cli_starts_with(index, INDEX_START))
        return cli_refuse_foreign(path, err);
    for (const char *at = index.data; (at = strstr(at, ENTRY_START));) {
        at += strlen(ENTRY_START);
        const char *name = cli_format(dump->arena, "%.*s", (int)strcspn(at, "\""), at);
        if (strchr(name, '/') || !cli_has_suffix(name, ".npy"))
            return cli_refuse_foreign(path, err);
        const char *listed = cli_join_path(dump->arena, dump->folder, name);
        if (!is_unchanged(listed, at + strlen(name)))
            return cli_refuse_foreign(listed, err);
        dump->old = cli_grow(dump->arena, dump->old, dump->old_count, sizeof *dump->old);
        dump->old[dump->old_count++] = (old_file){name, false};
    }
    return TN_OK;
}

tn_status cli_dump_begin(cli_dump *dump, tn_error *err)
{
    const char *index = index_path(dump);
    if (cli_exists(index))
        CLI_TRY(read_old_index(dump, index, err));
    CLI_TRY(tn_make_folders(dump->folder, err));
    cli_draft_open(&dump->index);
    fputs(INDEX_START, dump->index.stream);
    return TN_OK;
}

/* The number makes the file's name unique; of the tensor's name, only harmless letters remain. */
static const char *file_name(cli_arena *arena, size_t number, const char *tensor)
{
    char *hint = cli_format(arena, "%.80s", tensor);
    for (char *at = hint; *at; at++)
        if (!isalnum((uint8_t)*at))
            *at = '_';
    return cli_format(arena, "%04zu_%s.npy", number, hint);
}

static tn_status dump_tensor(cli_dump *dump, cli_arena *arena, const tn_step *step, size_t output,
                             tn_error *err)
{
    const char *name = step->output_names[output], *file = file_name(arena, dump->count, name);
    const tn_array *tensor = &step->outputs[output];
    const char *path = cli_join_path(arena, dump->folder, file), *checksum;
    if (dump->count < dump->old_count && !strcmp(dump->old[dump->count].name, file))
        dump->old[dump->count].is_replaced = true;
    else if (cli_exists(path))
        return cli_refuse_foreign(path, err);
    CLI_TRY(cli_write_npy(arena, dump->files, path, tensor, &checksum, err));
    FILE *out = dump->index.stream;
    fprintf(out,
            "%s" ENTRY_START "%s" CHECKSUM_START "%s\", \"name\": ", dump->count++ > 0 ? "," : "",
            file, checksum);
    cli_put_json(out, name);
    fputs(", \"node\": ", out);
    cli_put_json(out, step->name);
    fputs(", ", out);
    cli_put_json_type(out, tensor);
    fputc('}', out);
    return TN_OK;
}

tn_status cli_dump_step(cli_dump *dump, const tn_step *step, tn_error *err)
{
    cli_arena arena = {0};
    tn_status status = TN_OK;
    for (size_t i = 0; i < step->output_count && status == TN_OK; i++)
        if (step->output_names[i] && step->outputs[i].kind == TN_ARRAY_TENSOR)
            status = dump_tensor(dump, &arena, step, i, err);
    cli_arena_free(&arena);
    return status;
}

static tn_status clear_old(const cli_dump *dump, tn_error *err)
{
    for (const old_file *old = dump->old; old && old < dump->old + dump->old_count; old++)
        if (!old->is_replaced)
            CLI_TRY(tn_outfiles_remove(dump->files,
                                       cli_join_path(dump->arena, dump->folder, old->name), err));
    return TN_OK;
}

/* The index is named last, so it can vouch for whatever a kill leaves. */
tn_status cli_dump_end(cli_dump *dump, tn_error *err)
{
    fputs("\n]}\n", dump->index.stream);
    tn_status cleared = clear_old(dump, err);
    tn_status saved = cli_draft_save(&dump->index, dump->files, index_path(dump), err);
    return cleared != TN_OK ? cleared : saved;
}
