/* Finds a target file and those that it extends, and reads their settings. */
#include <string.h>

#include "base/embedded.h"
#include "base/file.h"
#include "base/number.h"
#include "target/names.h"
#include "target/reader.h"

#define LONGEST_CHAIN 8
#define MOST_MEMORY ((size_t)64 << 20)
#define FILE_KEYS                                                                                  \
    "tenon_target name title source extends notes opsets default_opset fallback runs_on types "    \
    "fixed_shapes always_write quantization unlisted_fix kernels every_node operators patterns"

const char *tn_builtin_target(size_t index)
{
    for (size_t i = 0; i < index; i++)
        if (!tn_embedded_targets[i].name)
            return NULL;
    return tn_embedded_targets[index].name;
}

/* ---- Settings ---- */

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

static tn_status read_opsets(const tn_reader *r, const tn_yaml *root)
{
    tn_target *target = r->target;
    TN_TRY(tn_read_opset_range(r, root, "opsets", &target->first_opset, &target->last_opset));
    target->last_opset = TN_MIN(target->last_opset, TN_NEWEST_OPSET);
    if (target->first_opset > TN_NEWEST_OPSET || target->last_opset < TN_OLDEST_WRITTEN_OPSET)
        return tn_read_fail(r, tn_yaml_get(root, "opsets"),
                            "opsets must include one that tenon writes, from %d to %d",
                            TN_OLDEST_WRITTEN_OPSET, TN_NEWEST_OPSET);

    const tn_yaml *given = tn_yaml_get(root, "default_opset");
    int *chosen = &target->default_opset, last = *chosen;
    int least = TN_MAX(target->first_opset, TN_OLDEST_WRITTEN_OPSET);
    TN_TRY(tn_read_opset_range(r, root, "default_opset", chosen, &last));
    if (*chosen == last && *chosen >= least && *chosen <= target->last_opset)
        return TN_OK;
    *chosen = 0; /* that of a base whose opsets were others */
    return given ? tn_read_fail(r, given, "default_opset must be one number from %d to %d", least,
                                target->last_opset)
                 : TN_OK;
}

static tn_status read_quantization(const tn_reader *r, const tn_yaml *section)
{
    tn_quantization *scheme = &r->target->quantization;
    scheme->is_used = strcmp(section->text, "none") != 0;
    if (!scheme->is_used)
        return TN_OK;
    TN_TRY(tn_read_keys(r, section, "activations weights", "quantization"));
    int method = (int)scheme->activations, per_channel = scheme->weights_per_channel;
    TN_TRY(tn_read_choice(r, section, "activations", "minmax histogram", &method));
    TN_TRY(tn_read_choice(r, section, "weights", "per_tensor per_channel", &per_channel));
    scheme->activations = (tn_range_method)method;
    scheme->weights_per_channel = per_channel;
    return TN_OK;
}

static tn_status read_placement(const tn_reader *r, const tn_yaml *root)
{
    tn_target *target = r->target;
    int fallback = (int)target->fallback, is_accelerator = target->is_accelerator;
    TN_TRY(tn_read_choice(r, root, "fallback", "none node split", &fallback));
    TN_TRY(tn_read_choice(r, root, "runs_on", "host accelerator", &is_accelerator));
    target->fallback = (tn_fallback)fallback;
    target->is_accelerator = is_accelerator;
    if (!is_accelerator && fallback != TN_FALLBACK_NONE) {
        const tn_yaml *place = tn_yaml_get(root, "fallback");
        return tn_read_fail(r, place ? place : root,
                            "a target that runs on the host has nothing to fall back to");
    }
    return TN_OK;
}

static tn_status read_settings(const tn_reader *r, const tn_yaml *root)
{
    tn_target *target = r->target;
    TN_TRY(tn_read_text(r, root, "name", &target->name));
    target->title = target->name;
    TN_TRY(tn_read_text(r, root, "title", &target->title));
    TN_TRY(tn_read_text(r, root, "source", &target->source));
    TN_TRY(tn_read_text(r, root, "unlisted_fix", &target->unlisted_fix));
    TN_TRY(tn_read_words(r, root, "notes", &target->notes));
    TN_TRY(tn_read_words(r, root, "always_write", &target->always_write));
    TN_TRY(tn_read_flag(r, root, "fixed_shapes", &target->needs_fixed_shapes));
    TN_TRY(tn_read_flag(r, root, "kernels", &target->is_runtime));
    TN_TRY(tn_read_types(r, root, "types", &target->types));
    TN_TRY(read_opsets(r, root));
    return read_placement(r, root);
}

static tn_status read_sections(const tn_reader *r, const tn_yaml *root)
{
    static const struct {
        const char *key;
        tn_status (*read)(const tn_reader *, const tn_yaml *);
    } sections[] = {{"quantization", read_quantization},
                    {"every_node", tn_read_every_node},
                    {"operators", tn_read_operators},
                    {"patterns", tn_read_patterns}};
    for (size_t i = 0; i < TN_COUNT(sections); i++) {
        const tn_yaml *section = tn_yaml_get(root, sections[i].key);
        if (tn_item_count(section) > 0)
            TN_TRY(sections[i].read(r, section));
    }
    if (r->target->is_runtime && (r->target->operators.count > 0 || r->target->is_accelerator))
        return tn_read_fail(r, root,
                            "tenon's own kernels cannot be extended; list the operators instead");
    if (!r->target->is_runtime && r->target->operators.count == 0)
        return tn_read_fail(r, root, "the target lists no operators");
    return TN_OK;
}

/* ---- Files ---- */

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

/* A relative path is taken from the folder of the file `beside`. */
static tn_status find_document(tn_arena *arena, const char *name, const char *beside,
                               tn_document *out, tn_error *err)
{
    for (const tn_embedded_file *file = tn_embedded_targets; file->name; file++)
        if (!strcmp(file->name, name)) {
            *out = (tn_document){.path = file->name, .bytes = file->bytes, .size = file->size};
            return TN_OK;
        }
    int folder = name[0] == '/' ? 0 : (int)(tn_path_name(beside) - beside);
    const char *path = tn_arena_format(arena, "%.*s%s", folder, beside, name);
    if (!path)
        return tn_out_of_memory(err);
    tn_file file;
    tn_status status = tn_file_map(arena, path, &file, err);
    if (status != TN_OK)
        return strpbrk(name, "./") ? tn_wrap(err, status, "%s", path)
                                   : fail_unknown_name(name, err);
    *out = (tn_document){.path = path, .bytes = file.bytes, .size = file.size};
    return TN_OK;
}

static bool is_same_file(const tn_document *a, const tn_document *b)
{
    return a->size == b->size && !memcmp(a->bytes, b->bytes, a->size) &&
           !strcmp(tn_path_name(a->path), tn_path_name(b->path));
}

/* Fills `chain` with what its first document extends, what that extends, and so on. */
static tn_status read_chain(tn_reader *r, tn_document *chain, int *length)
{
    for (*length = 1;; ++*length) {
        tn_document *last = &chain[*length - 1], *base = last + 1;
        r->document = last;
        const char *name = NULL;
        TN_TRY(tn_document_parse(last, r->arena, r->err));
        TN_TRY(check_format(r, last->root));
        TN_TRY(tn_read_text(r, last->root, "extends", &name));
        if (!name)
            return TN_OK;

        const tn_yaml *place = tn_yaml_get(last->root, "extends");
        if (*length == LONGEST_CHAIN)
            return tn_read_fail(r, place, "more than %d files extend each other", LONGEST_CHAIN);
        TN_TRY(tn_read_locate(r, place, find_document(r->arena, name, last->path, base, r->err)));
        for (const tn_document *earlier = chain; earlier < base; earlier++)
            if (is_same_file(earlier, base))
                return tn_read_fail(r, place, "the files form a cycle: '%s' extends itself",
                                    earlier->path);
    }
}

tn_status tn_target_parse(tn_arena *arena, const char *path, const void *bytes, size_t size,
                          const tn_target **out, tn_error *err)
{
    *out = NULL;
    tn_target *target = TN_NEW(arena, tn_target, 1);
    if (!target)
        return tn_out_of_memory(err);
    *target = (tn_target){.source = "",
                          .first_opset = 1,
                          .last_opset = TN_NEWEST_OPSET,
                          .is_accelerator = true,
                          .quantization = {.weights_per_channel = true},
                          .rows = {.arena = arena}};
    tn_reader r = {
        .arena = arena, .target = target, .memory_limit = arena->held + MOST_MEMORY, .err = err};
    tn_document chain[LONGEST_CHAIN] = {{.path = path, .bytes = bytes, .size = size}};
    int length;
    TN_TRY(read_chain(&r, chain, &length));

    for (int i = length - 1; i >= 0; i--) {
        r.document = &chain[i];
        const char *file = tn_path_name(chain[i].path);
        if (!(target->name = tn_arena_string(arena, file, strcspn(file, "."))))
            return tn_out_of_memory(err);
        TN_TRY(read_settings(&r, chain[i].root));
        TN_TRY(read_sections(&r, chain[i].root));
    }
    tn_words_sort(&target->operators);
    *out = target;
    return TN_OK;
}

tn_status tn_target_load(tn_arena *arena, const char *name, const tn_target **out, tn_error *err)
{
    *out = NULL;
    tn_document document;
    TN_TRY(find_document(arena, name, "", &document, err));
    return tn_target_parse(arena, document.path, document.bytes, document.size, out, err);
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
