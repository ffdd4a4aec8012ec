/* Finds a target file and those that it extends, and builds the target from them. */
#include <string.h>
#include <unistd.h>

#include "base/embedded.h"
#include "base/file.h"
#include "base/number.h"
#include "target/names.h"
#include "target/variants.h"

#define LONGEST_CHAIN 8
#define MOST_MEMORY ((size_t)64 << 20)
#define FILE_KEYS "tenon_target name extends variants " TN_LAYER_KEYS

const char *tn_builtin_target(size_t index)
{
    for (size_t i = 0; i < index; i++)
        if (!tn_embedded_targets[i].name)
            return NULL;
    return tn_embedded_targets[index].name;
}

static tn_status check_format(const tn_reader *r, const tn_yaml *root)
{
    const tn_yaml *version = tn_yaml_get(root, "tenon_target");
    int64_t number = 0;
    if (!version)
        return tn_read_fail(r, root, "a target file must have the line 'tenon_target: %d'",
                            TN_TARGET_FORMAT);
    if (!tn_parse_int(version->text, strlen(version->text), &number) || number < 1)
        return tn_read_fail(r, version, "tenon_target must be the version of the format, %d",
                            TN_TARGET_FORMAT);
    if (number > TN_TARGET_FORMAT)
        return tn_read_fail(r, version,
                            "the file has format %" PRId64 ", but this tenon reads up to %d; "
                            "upgrade tenon",
                            number, TN_TARGET_FORMAT);
    return tn_read_keys(r, root, FILE_KEYS, "a target file");
}

static tn_status fail_unknown_name(const char *name, tn_error *err)
{
    tn_text names = {0};
    for (const tn_embedded_file *file = tn_embedded_targets; file->name; file++)
        tn_text_format(&names, "%s%s", names.length ? " " : "", file->name);
    int index;
    tn_choose_word(name, tn_text_string(&names), "built-in target and no target file", &index, err);
    tn_text_free(&names);
    if (err)
        err->status = TN_INVALID_ARGUMENT;
    return TN_INVALID_ARGUMENT;
}

/* A file and those that it extends, the base last. */
typedef struct chain {
    tn_document documents[LONGEST_CHAIN];
    const char *variants[LONGEST_CHAIN]; /* those that each was asked for with: "a:b" or "" */
    int length;
} chain;

static const tn_embedded_file *find_builtin(const char *name)
{
    size_t length = strcspn(name, ":");
    for (const tn_embedded_file *file = tn_embedded_targets; file->name; file++)
        if (strlen(file->name) == length && !strncmp(file->name, name, length))
            return file;
    return NULL;
}

/* Ends the path before its variants, and gives them. A file's own name may have a colon too. */
static const char *cut_variants(char *path)
{
    char *cut = NULL;
    for (char *colon; access(path, F_OK) != 0 && (colon = strrchr(tn_path_name(path), ':'));
         cut = colon) {
        *colon = '\0';
        if (cut)
            *cut = ':';
    }
    return cut ? cut + 1 : "";
}

/* A relative path is taken from the folder of the file `beside`. */
static tn_status find_document(tn_arena *arena, const char *name, const char *beside,
                               tn_document *out, const char **variants, tn_error *err)
{
    const tn_embedded_file *builtin = find_builtin(name);
    if (builtin) {
        *out = (tn_document){.path = builtin->name, .bytes = builtin->bytes, .size = builtin->size};
        *variants = strchr(name, ':') ? strchr(name, ':') + 1 : "";
        return TN_OK;
    }
    int folder = name[0] == '/' ? 0 : (int)(tn_path_name(beside) - beside);
    char *path = tn_arena_format(arena, "%.*s%s", folder, beside, name);
    if (!path)
        return tn_out_of_memory(err);
    *variants = cut_variants(path);
    tn_file file;
    tn_status status = tn_file_map(arena, path, &file, err);
    if (status != TN_OK)
        return strpbrk(path + folder, "./") ? tn_wrap(err, status, "%s", path)
                                            : fail_unknown_name(path + folder, err);
    *out = (tn_document){.path = path, .bytes = file.bytes, .size = file.size};
    return TN_OK;
}

static bool is_same_file(const tn_document *a, const tn_document *b)
{
    return a->size == b->size && !memcmp(a->bytes, b->bytes, a->size) &&
           !strcmp(tn_path_name(a->path), tn_path_name(b->path));
}

static tn_status read_chain(tn_arena *arena, const char *name, chain *files, tn_error *err)
{
    TN_TRY(find_document(arena, name, "", files->documents, files->variants, err));
    for (files->length = 1;; files->length++) {
        tn_document *last = &files->documents[files->length - 1], *base = last + 1;
        const tn_reader *r = &(tn_reader){.document = last, .arena = arena, .err = err};
        name = NULL;
        TN_TRY(tn_document_parse(last, arena, err));
        TN_TRY(check_format(r, last->root));
        TN_TRY(tn_read_text(r, last->root, "extends", &name));
        if (!name)
            return TN_OK;

        const tn_yaml *place = tn_yaml_get(last->root, "extends");
        if (files->length == LONGEST_CHAIN)
            return tn_read_fail(r, place, "more than %d files extend each other", LONGEST_CHAIN);
        const char **variants = &files->variants[files->length];
        TN_TRY(
            tn_read_locate(r, place, find_document(arena, name, last->path, base, variants, err)));
        for (const tn_document *earlier = files->documents; earlier < base; earlier++)
            if (is_same_file(earlier, base))
                return tn_read_fail(r, place, "the files form a cycle: '%s' extends itself",
                                    earlier->path);
    }
}

/* ---- Building ---- */

static tn_status read_name(const tn_reader *r, const char **out)
{
    const char *file = tn_path_name(r->document->path);
    if (!(*out = tn_arena_string(r->arena, file, strcspn(file, "."))))
        return tn_out_of_memory(r->err);
    return tn_read_text(r, r->document->root, "name", out);
}

/* The variants that a file names in `extends` become its defaults. */
static tn_status read_variants(tn_reader *r, const chain *files, const char *chosen)
{
    tn_target *target = r->target;
    for (int i = files->length - 1; i >= 0; i--) {
        r->document = &files->documents[i];
        const tn_yaml *extends = tn_yaml_get(r->document->root, "extends");
        if (extends && tn_set_default_variants(target, files->variants[i + 1], r->err) != TN_OK)
            return tn_read_locate(r, extends, TN_INVALID_MODEL);
        TN_TRY(read_name(r, &target->name));
        TN_TRY(tn_declare_variants(r));
    }
    TN_TRY(tn_choose_variants(target, chosen, r->err));
    return tn_settle_variants(r);
}

static tn_status read_files(tn_reader *r, const chain *files)
{
    static const tn_evidence documents = {0};
    r->target->evidence = &documents;
    for (int i = files->length - 1; i >= 0; i--) {
        r->document = &files->documents[i];
        TN_TRY(tn_each_layer(r, tn_gather_definitions));
    }
    TN_TRY(tn_read_shared_definitions(r));
    for (int i = files->length - 1; i >= 0; i--) {
        r->document = &files->documents[i];
        /* What a file adds to a target that was observed has not been observed with it. */
        bool inherits = i < files->length - 1 && !tn_yaml_get(r->document->root, "evidence");
        r->evidence = inherits ? &documents : NULL;
        TN_TRY(read_name(r, &r->target->title));
        TN_TRY(tn_each_layer(r, tn_read_layer));
    }
    return TN_OK;
}

static tn_status finish(const tn_reader *r)
{
    static const tn_evidence own = {"tenon", TN_VERSION};
    tn_target *target = r->target;
    const tn_yaml *root = r->document->root;
    if (target->is_runtime && (target->operators.count > 0 || target->is_accelerator))
        return tn_read_fail(r, root,
                            "tenon's own kernels cannot be extended; list the operators instead");
    if (!target->is_runtime && target->operators.count == 0)
        return tn_read_fail(r, root, "the target lists no operators");
    target->evidence = target->is_runtime ? &own : target->evidence;
    target->host = target->fallback == TN_FALLBACK_NONE ? NULL : target->host;
    target->most_partitions = target->fallback == TN_FALLBACK_NODE ? target->most_partitions : 0;
    tn_words_sort(&target->operators);
    if (target->host) {
        target->host->evidence = target->evidence;
        target->host->first_opset = target->first_opset;
        target->host->last_opset = target->last_opset;
        tn_words_sort(&target->host->operators);
    }
    return TN_OK;
}

static tn_status build(tn_arena *arena, const chain *files, const char *variants,
                       const tn_target **out, tn_error *err)
{
    tn_target *target = TN_NEW(arena, tn_target, 1);
    tn_variant *room = TN_NEW(arena, tn_variant, TN_MOST_VARIANTS);
    if (!target || !room)
        return tn_out_of_memory(err);
    *target = (tn_target){.source = "",
                          .first_opset = 1,
                          .last_opset = TN_NEWEST_OPSET,
                          .is_accelerator = true,
                          .has_batch_axis = true,
                          .quantization = {.weights_per_channel = true},
                          .variants = room,
                          .rows = {.arena = arena}};
    struct tn_shared_name *shared_names = NULL;
    tn_reader r = {.arena = arena,
                   .target = target,
                   .shared_names = &shared_names,
                   .memory_limit = arena->held + MOST_MEMORY,
                   .err = err};
    TN_TRY(read_variants(&r, files, variants));
    TN_TRY(read_files(&r, files));
    TN_TRY(finish(&r));
    *out = target;
    return TN_OK;
}

static tn_status load(tn_arena *arena, const char *name, chain *files, const tn_target **out,
                      tn_error *err)
{
    *out = NULL;
    TN_TRY(read_chain(arena, name, files, err));
    return build(arena, files, files->variants[0], out, err);
}

tn_status tn_target_load(tn_arena *arena, const char *name, const tn_target **out, tn_error *err)
{
    return load(arena, name, &(chain){0}, out, err);
}

tn_status tn_target_load_checked(tn_arena *arena, const char *name, const tn_target **out,
                                 tn_error *err)
{
    chain files = {0};
    tn_status status = load(arena, name, &files, out, err);
    for (size_t i = 0; status == TN_OK && i < (*out)->variant_count; i++) {
        tn_arena scratch = {0};
        const tn_target *unread;
        if (!(*out)->variants[i].is_chosen)
            status = build(&scratch, &files, (*out)->variants[i].name, &unread, err);
        tn_arena_free(&scratch);
    }
    return status;
}

tn_status tn_target_check_opset(const tn_target *target, int opset, tn_error *err)
{
    if (opset >= target->first_opset && opset <= target->last_opset)
        return TN_OK;
    if (target->first_opset == target->last_opset)
        return tn_fail(err, TN_INVALID_ARGUMENT, "opset is %d, but %s takes only opset %d", opset,
                       target->name, target->first_opset);
    return tn_fail(err, TN_INVALID_ARGUMENT, "opset is %d, but %s takes opsets %d to %d", opset,
                   target->name, target->first_opset, target->last_opset);
}
