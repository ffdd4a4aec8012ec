/* The folder that split writes. Its manifest has the hash of each file, which proves that a file is
 * one that a split wrote and that nobody has put work into since. */
#include "tools/split_folder.h"

#include <sys/stat.h>

#include "base/json_reader.h"
#include "package/sha256.h"

static bool exists(const char *path)
{
    struct stat info;
    return lstat(path, &info) == 0;
}

static bool read_plain_file(tn_arena *arena, const char *path, size_t most, tn_file *out)
{
    struct stat info;
    return lstat(path, &info) == 0 && S_ISREG(info.st_mode) &&
           tn_file_read(arena, path, most, out, NULL) == TN_OK;
}

static bool member_is(const tn_json_value *object, const char *key, const char *text)
{
    const tn_json_value *member = tn_json_member(object, key);
    return member && !strcmp(member->text, text);
}

/* NULL unless a split wrote it. */
static const tn_json_value *read_manifest(tn_arena *arena, const char *path)
{
    tn_file file;
    tn_error unread;
    const tn_json_value *root;
    if (!read_plain_file(arena, path, SIZE_MAX, &file) ||
        tn_json_parse(&(tn_json_input){file.bytes, file.size, TN_IO, NULL}, arena, &root,
                      &unread) != TN_OK)
        return NULL;
    return member_is(root, "format", TN_SPLIT_FORMAT) ? root : NULL;
}

static const tn_json_value *find_item(const tn_json_value *list, const char *key, const char *text)
{
    const tn_json_value *item = list ? list->first : NULL;
    while (item && !member_is(item, key, text))
        item = item->next;
    return item;
}

static bool is_vouched_for(tn_arena *arena, const tn_json_value *manifest, const char *path)
{
    const char *name = tn_path_name(path);
    const tn_json_value *hashes = tn_json_member(manifest, "files");
    const tn_json_value *parts = tn_json_member(manifest, "parts");
    tn_file file;
    if (!read_plain_file(arena, path, 0, &file))
        return false;
    if (!hashes) /* the first release wrote none */
        return find_item(parts, "file", name) || find_item(parts, "int8_file", name);
    tn_hasher hasher;
    tn_hasher_start(&hasher);
    return tn_hasher_add_file(&hasher, &file, NULL) == TN_OK &&
           member_is(find_item(hashes, "name", name), "sha256",
                     tn_digest_hex(tn_hasher_finish(&hasher)).text);
}

static tn_status refuse_foreign(const char *path, tn_error *err)
{
    return tn_fail(err, TN_INVALID_ARGUMENT,
                   "%s is not as an earlier split wrote it, so it is left alone; move it away, or "
                   "choose another folder",
                   path);
}

static void hash_piece(void *hasher, const void *bytes, size_t size)
{
    tn_hasher_add(hasher, bytes, size);
}

static tn_status list_file(tn_outfile *file, const char *name, tn_json *listing, tn_error *err)
{
    tn_hasher hasher;
    tn_hasher_start(&hasher);
    TN_TRY(tn_outfile_read_back(file, hash_piece, &hasher, err));
    tn_json_object(listing, NULL);
    tn_json_string(listing, "name", name);
    tn_json_string(listing, "sha256", tn_digest_hex(tn_hasher_finish(&hasher)).text);
    tn_json_end_object(listing);
    return TN_OK;
}

static tn_status claim(tn_arena *arena, tn_outfiles *files, const char *path,
                       const char *manifest_path, tn_json *listing, tn_error *err)
{
    if (exists(path) && !is_vouched_for(arena, read_manifest(arena, manifest_path), path))
        return refuse_foreign(path, err);
    tn_outfile *file = tn_outfiles_find(files, path);
    return file ? list_file(file, tn_path_name(path), listing, err)
                : tn_outfiles_remove(files, path, err);
}

tn_status tn_split_claim(tn_outfiles *files, const char *folder, const char *name, tn_json *listing,
                         tn_error *err)
{
    tn_arena arena = {0};
    const char *path = tn_arena_format(&arena, "%s/%s", folder, name);
    const char *manifest = tn_arena_format(&arena, "%s/" TN_SPLIT_MANIFEST, folder);
    tn_status status = path && manifest ? claim(&arena, files, path, manifest, listing, err)
                                        : tn_out_of_memory(err);
    tn_arena_free(&arena);
    return status;
}

static bool is_numbered_part(const char *name)
{
    return (!strncmp(name, "core_", 5) || !strncmp(name, "host_", 5)) && !strchr(name, '/');
}

static tn_status remove_numbered(tn_arena *arena, tn_outfiles *files, const char *folder,
                                 tn_error *err)
{
    const char *path = tn_arena_format(arena, "%s/" TN_SPLIT_MANIFEST, folder);
    if (!path)
        return tn_out_of_memory(err);
    const tn_json_value *manifest = read_manifest(arena, path);
    const tn_json_value *listed = tn_json_member(manifest, "files");
    for (const tn_json_value *item = listed ? listed->first : NULL; item; item = item->next) {
        const tn_json_value *name = tn_json_member(item, "name");
        if (!name || !is_numbered_part(name->text))
            continue;
        if (!(path = tn_arena_format(arena, "%s/%s", folder, name->text)))
            return tn_out_of_memory(err);
        if (!exists(path) || tn_outfiles_find(files, path))
            continue;
        TN_TRY(is_vouched_for(arena, manifest, path) ? tn_outfiles_remove(files, path, err)
                                                     : refuse_foreign(path, err));
    }
    return TN_OK;
}

tn_status tn_split_remove_numbered(tn_outfiles *files, const char *folder, tn_error *err)
{
    tn_arena arena = {0};
    tn_status status = remove_numbered(&arena, files, folder, err);
    tn_arena_free(&arena);
    return status;
}

tn_status tn_split_check_manifest(const char *folder, tn_error *err)
{
    tn_arena arena = {0};
    const char *path = tn_arena_format(&arena, "%s/" TN_SPLIT_MANIFEST, folder);
    tn_status status = path ? TN_OK : tn_out_of_memory(err);
    if (path && exists(path) && !read_manifest(&arena, path))
        status = refuse_foreign(path, err);
    tn_arena_free(&arena);
    return status;
}
