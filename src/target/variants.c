/* The variants of a target: reading their names, and choosing one of each group. */
#include "target/variants.h"

#include <string.h>
#include <strings.h>

#include "target/names.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

static tn_variant *find_variant(tn_target *target, const char *name, size_t length)
{
    for (tn_variant *each = target->variants; each < target->variants + target->variant_count;
         each++)
        if (strlen(each->name) == length && !strncasecmp(each->name, name, length))
            return each;
    return NULL;
}

static bool are_alternatives(const tn_variant *a, const tn_variant *b)
{
    return !strcmp(a->group, b->group);
}

static void make_default(tn_target *target, const tn_variant *variant)
{
    for (size_t i = 0; i < target->variant_count; i++)
        if (are_alternatives(&target->variants[i], variant))
            target->variants[i].is_default = &target->variants[i] == variant;
}

/* ---- Reading ---- */

static tn_status check_name(const tn_reader *r, const tn_yaml *key)
{
    if (key->text[0] && !key->text[strspn(key->text, NAME_CHARACTERS)])
        return TN_OK;
    return tn_read_fail(r, key, "this name may have only letters, digits, '.', '_' and '-'");
}

/* A group's variants stay together, though a later file may add to them. */
static tn_variant *add_variant(tn_target *target, const char *group, const char *name)
{
    size_t place = target->variant_count;
    bool is_first = true;
    for (size_t i = 0; i < target->variant_count; i++)
        if (!strcmp(target->variants[i].group, group)) {
            place = i + 1;
            is_first = false;
        }
    tn_variant *variant = &target->variants[place];
    memmove(variant + 1, variant, (target->variant_count++ - place) * sizeof *variant);
    *variant = (tn_variant){.name = name, .group = group, .is_default = is_first};
    return variant;
}

static tn_status declare_variant(const tn_reader *r, const char *group, const tn_yaml *key,
                                 const tn_yaml *settings)
{
    tn_target *target = r->target;
    TN_TRY(check_name(r, key));
    tn_variant *variant = find_variant(target, key->text, strlen(key->text));
    if (variant && (strcmp(variant->group, group) != 0 || strcmp(variant->name, key->text) != 0))
        return tn_read_fail(r, key, "the group '%s' has a variant '%s' already", variant->group,
                            variant->name);
    if (!variant && target->variant_count == TN_MOST_VARIANTS)
        return tn_read_fail(r, key, "a target may have %d variants at most", TN_MOST_VARIANTS);
    variant = variant ? variant : add_variant(target, group, key->text);
    if (tn_item_count(settings) == 0)
        return TN_OK;

    bool is_default = false;
    TN_TRY(tn_read_keys(r, settings, "like default " TN_LAYER_KEYS, "a variant"));
    TN_TRY(tn_read_text(r, settings, "title", &variant->title));
    TN_TRY(tn_read_text(r, settings, "like", &variant->like));
    TN_TRY(tn_read_flag(r, settings, "default", &is_default));
    if (is_default)
        make_default(target, variant);
    return TN_OK;
}

static const tn_variant *model_of(tn_target *target, const tn_variant *variant)
{
    return variant->like ? find_variant(target, variant->like, strlen(variant->like)) : NULL;
}

static const tn_yaml *settings_of(const tn_reader *r, const tn_variant *variant)
{
    const tn_yaml *groups = tn_yaml_get(r->document->root, "variants");
    const tn_yaml *group = groups ? tn_yaml_get(groups, variant->group) : NULL;
    const tn_yaml *settings = group ? tn_yaml_get(group, variant->name) : NULL;
    return tn_item_count(settings) > 0 ? settings : NULL;
}

static tn_status check_likeness(const tn_reader *r, const tn_variant *variant)
{
    const tn_yaml *settings = settings_of(r, variant);
    const tn_yaml *place = settings ? tn_yaml_get(settings, "like") : NULL;
    if (!place)
        return TN_OK;
    const tn_variant *model = model_of(r->target, variant);
    if (!model || !are_alternatives(model, variant))
        return tn_read_fail(r, place, "the group '%s' has no variant '%s'", variant->group,
                            variant->like);
    for (int steps = 0; model; model = model_of(r->target, model))
        if (++steps > TN_MOST_VARIANTS)
            return tn_read_fail(r, place, "the variants that '%s' is like form a cycle",
                                variant->name);
    return TN_OK;
}

tn_status tn_declare_variants(const tn_reader *r)
{
    const tn_yaml *groups = tn_yaml_get(r->document->root, "variants");
    if (tn_item_count(groups) == 0)
        return TN_OK;
    TN_TRY(tn_read_keys(r, groups, NULL, "variants"));
    for (size_t i = 0; i < groups->count; i += 2) {
        const tn_yaml *key = groups->items[i], *group = groups->items[i + 1];
        int unread;
        TN_TRY(check_name(r, key));
        if (group->kind != TN_YAML_MAP || group->count == 0 ||
            tn_choose_word(group->items[0]->text, TN_LAYER_KEYS, "", &unread, NULL) == TN_OK)
            return tn_read_fail(r, key,
                                "variants stand in groups; put '%s' under one, such as 'chip:' or "
                                "'version:'",
                                key->text);
        for (size_t k = 0; k < group->count; k += 2)
            TN_TRY(declare_variant(r, key->text, group->items[k], group->items[k + 1]));
    }
    for (size_t i = 0; i < r->target->variant_count; i++)
        TN_TRY(check_likeness(r, &r->target->variants[i]));
    return TN_OK;
}

/* ---- Choosing ---- */

static const tn_variant *choice_beside(const tn_target *target, const tn_variant *variant)
{
    for (size_t i = 0; i < target->variant_count; i++)
        if (target->variants[i].is_chosen && are_alternatives(&target->variants[i], variant))
            return &target->variants[i];
    return NULL;
}

static tn_status fail_unknown(const tn_target *target, const char *name, size_t length,
                              tn_error *err)
{
    tn_text known = {0};
    for (size_t i = 0; i < target->variant_count; i++)
        tn_text_format(&known, "%s%s", i > 0 ? ", " : "", target->variants[i].name);
    tn_error_set(err, TN_INVALID_ARGUMENT, "%s has no variant '%.*s'; it has %s", target->name,
                 (int)length, name, target->variant_count > 0 ? tn_text_string(&known) : "none");
    tn_text_free(&known);
    return TN_INVALID_ARGUMENT;
}

tn_status tn_choose_variants(tn_target *target, const char *names, tn_error *err)
{
    for (size_t length; *names; names += length + (names[length] == ':')) {
        length = strcspn(names, ":");
        tn_variant *variant = find_variant(target, names, length);
        if (!variant)
            return fail_unknown(target, names, length, err);
        const tn_variant *other = choice_beside(target, variant);
        if (other && other != variant)
            return tn_fail(err, TN_INVALID_ARGUMENT,
                           "%s takes one %s, but both %s and %s are named", target->name,
                           variant->group, other->name, variant->name);
        variant->is_chosen = true;
    }
    return TN_OK;
}

tn_status tn_set_default_variants(tn_target *target, const char *names, tn_error *err)
{
    TN_TRY(tn_choose_variants(target, names, err));
    for (size_t i = 0; i < target->variant_count; i++) {
        if (target->variants[i].is_chosen)
            make_default(target, &target->variants[i]);
        target->variants[i].is_chosen = false;
    }
    return TN_OK;
}

tn_status tn_settle_variants(const tn_reader *r)
{
    tn_target *target = r->target;
    size_t bare_length = strlen(target->name);
    target->label = target->name;
    for (tn_variant *each = target->variants; each < target->variants + target->variant_count;
         each++) {
        each->is_chosen |= each->is_default && !choice_beside(target, each);
        if (!each->is_chosen)
            continue;
        target->label = tn_arena_format(r->arena, "%s:%s", target->label, each->name);
        if (!each->is_default)
            target->name = tn_arena_format(r->arena, "%s:%s", target->name, each->name);
        if (!target->label || !target->name)
            return tn_out_of_memory(r->err);
        target->variant = target->label + bare_length + 1;
    }
    return TN_OK;
}

static tn_status read_variant(const tn_reader *r, const tn_variant *variant,
                              tn_status (*read)(const tn_reader *, const tn_yaml *))
{
    const tn_variant *model = model_of(r->target, variant);
    if (model)
        TN_TRY(read_variant(r, model, read));
    const tn_yaml *settings = settings_of(r, variant);
    return settings ? read(r, settings) : TN_OK;
}

tn_status tn_each_layer(const tn_reader *r, tn_status (*read)(const tn_reader *, const tn_yaml *))
{
    TN_TRY(read(r, r->document->root));
    for (size_t i = 0; i < r->target->variant_count; i++)
        if (r->target->variants[i].is_chosen)
            TN_TRY(read_variant(r, &r->target->variants[i], read));
    return TN_OK;
}
