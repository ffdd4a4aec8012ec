/* The folder of output_K.pb files that run writes. ONNX's test data keeps expected results under
 * the same names, so each file ends in a mark that tells it from those: a checksum of the rest, in
 * the field that is a tensor's doc_string and that other messages ignore. */
#include "data/output_folder.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>

#define MARK_TEXT "tenon run "
enum { DOC_STRING_TAG = 12 << 3 | 2, MARK_SIZE = 2 + sizeof MARK_TEXT - 1 + CLI_CHECKSUM_LENGTH };

static tn_string mark_for(cli_arena *arena, tn_string content)
{
    const char *checksum = cli_checksum(arena, &(cli_bytes){content.bytes, content.length}, 1);
    return (tn_string){
        cli_format(arena, "%c%c" MARK_TEXT "%s", DOC_STRING_TAG, MARK_SIZE - 2, checksum),
        MARK_SIZE};
}

static bool is_marked(const char *path)
{
    cli_arena arena = {0};
    cli_bytes file;
    tn_error unread;
    bool found = cli_is_plain_file(path) &&
                 cli_read_own_file(&arena, path, &file, &unread) == TN_OK && file.size >= MARK_SIZE;
    if (found) {
        tn_string content = {file.data, file.size - MARK_SIZE};
        found = !memcmp(content.bytes + content.length, mark_for(&arena, content).bytes, MARK_SIZE);
    }
    cli_arena_free(&arena);
    return found;
}

static const char *name_of(cli_arena *arena, size_t index)
{
    return cli_format(arena, "output_%zu.pb", index);
}

static tn_status clear_old(cli_arena *arena, tn_outfiles *files, const char *folder, size_t count,
                           tn_error *err)
{
    DIR *entries = opendir(folder);
    if (!entries)
        return cli_io_failure("read", folder, err);
    tn_status status = TN_OK;
    for (const struct dirent *entry; status == TN_OK && (entry = readdir(entries));) {
        const char *name = entry->d_name;
        size_t index = strtoul(name + strcspn(name, "0123456789"), NULL, 10);
        if (strcmp(name, name_of(arena, index)) != 0)
            continue;
        const char *path = cli_join_path(arena, folder, name);
        if (!is_marked(path))
            status = cli_refuse_foreign(path, err);
        else if (index >= count)
            status = tn_outfiles_remove(files, path, err);
    }
    closedir(entries);
    return status;
}

tn_status cli_write_output_folder(cli_arena *arena, tn_outfiles *files, const char *folder,
                                  const tn_port **ports, const tn_array *arrays, size_t count,
                                  tn_error *err)
{
    CLI_TRY(tn_make_folders(folder, err));
    for (size_t i = 0; i < count; i++) {
        tn_report *encoded;
        CLI_TRY(tn_arrays_encode("pb", &ports[i], &arrays[i], 1, &encoded, err));
        tn_string parts[2];
        parts[0].bytes = tn_report_content(encoded, &parts[0].length);
        parts[1] = mark_for(arena, parts[0]);
        tn_status status =
            tn_outfiles_add(files, cli_join_path(arena, folder, name_of(arena, i)), parts, 2, err);
        tn_report_free(encoded);
        CLI_TRY(status);
    }
    return clear_old(arena, files, folder, count, err);
}
