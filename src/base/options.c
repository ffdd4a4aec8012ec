/* Setting and reading a tn_options. */
#include "base/options.h"

#include <stdlib.h>
#include <string.h>

#include "base/number.h"

tn_options *tn_options_create(void)
{
    return calloc(1, sizeof(tn_options));
}

void tn_options_free(tn_options *options)
{
    if (options)
        tn_arena_free(&options->arena);
    free(options);
}

static const char *copy(tn_options *options, const char *string)
{
    return tn_arena_string(&options->arena, string, strlen(string));
}

tn_status tn_options_set(tn_options *options, const char *name, const char *value, tn_error *err)
{
    if (!options || !name || !value)
        return tn_fail(err, TN_INVALID_ARGUMENT, "an option needs an object, a name and a value");
    tn_option item = {copy(options, name), copy(options, value)};
    tn_option *items = tn_arena_grow(&options->arena, options->items, options->count, sizeof item);
    if (!item.name || !item.value || !items)
        return tn_out_of_memory(err);
    items[options->count++] = item;
    options->items = items;
    return TN_OK;
}

tn_status tn_options_add_operator(tn_options *options, const char *domain, const char *name,
                                  tn_custom_fn shape, tn_custom_fn kernel, void *context,
                                  tn_error *err)
{
    if (!options || !name || !kernel)
        return tn_fail(err, TN_INVALID_ARGUMENT, "an operator needs options, a name and a kernel");
    if (!domain || !strcmp(domain, "ai.onnx"))
        domain = "";
    tn_custom_operator item = {copy(options, domain), copy(options, name), shape, kernel, context};
    tn_custom_operator *items =
        tn_arena_grow(&options->arena, options->operators, options->operator_count, sizeof item);
    if (!item.domain || !item.name || !items)
        return tn_out_of_memory(err);
    items[options->operator_count++] = item;
    options->operators = items;
    return TN_OK;
}

const tn_custom_operator *tn_options_find_operator(const tn_options *options, const char *domain,
                                                   const char *name)
{
    const tn_custom_operator *any = NULL;
    for (size_t i = options ? options->operator_count : 0; i-- > 0;) {
        const tn_custom_operator *op = &options->operators[i];
        if (!strcmp(op->name, name) && !strcmp(op->domain, domain))
            return op;
        if (!any && !strcmp(op->name, "*"))
            any = op;
    }
    return any;
}

void tn_options_on_note(tn_options *options, tn_note_fn on_note, void *context)
{
    if (!options)
        return;
    options->on_note = on_note;
    options->note_context = context;
}

void tn_options_on_poll(tn_options *options, tn_poll_fn poll, void *context)
{
    if (!options)
        return;
    options->poll = poll;
    options->poll_context = context;
}

void tn_options_set_core_executor(tn_options *options, tn_custom_fn executor, void *context)
{
    if (!options)
        return;
    options->core_executor = executor;
    options->core_context = context;
}

void tn_options_set_samples(tn_options *options, size_t count, tn_sample_fn sample, void *context)
{
    if (options)
        options->samples = (tn_samples){sample ? count : 0, sample, context};
}

int tn_word_index(const char *list, const char *word)
{
    for (int index = 0; *(list += strspn(list, " ")); index++) {
        size_t length = strcspn(list, " ");
        if (length == strlen(word) && !memcmp(list, word, length))
            return index;
        list += length;
    }
    return -1;
}

tn_status tn_options_allow(const tn_options *options, const char *known, tn_error *err)
{
    for (size_t i = 0; options && i < options->count; i++)
        if (tn_word_index(known, options->items[i].name) < 0)
            return tn_fail(err, TN_INVALID_ARGUMENT,
                           "the option '%s' does not apply here; those that do are: %s",
                           options->items[i].name, known + strspn(known, " "));
    return TN_OK;
}

const char *tn_option_next(const tn_options *options, const char *name, size_t *cursor)
{
    while (options && *cursor < options->count) {
        const tn_option *item = &options->items[(*cursor)++];
        if (!strcmp(item->name, name))
            return item->value;
    }
    return NULL;
}

const char *tn_option_text(const tn_options *options, const char *name, const char *fallback)
{
    size_t cursor = 0;
    for (const char *value; (value = tn_option_next(options, name, &cursor));)
        fallback = value;
    return fallback;
}

tn_status tn_option_choice(const tn_options *options, const char *name, const char *choices,
                           int *index, tn_error *err)
{
    const char *text = tn_option_text(options, name, NULL);
    if (!text)
        return TN_OK;
    int found = tn_word_index(choices, text);
    if (found < 0)
        return tn_fail(err, TN_INVALID_ARGUMENT, "%s is '%s', but must be one of: %s", name, text,
                       choices);
    *index = found;
    return TN_OK;
}

tn_status tn_option_bool(const tn_options *options, const char *name, bool *value, tn_error *err)
{
    int index = *value;
    TN_TRY(tn_option_choice(options, name, "false true 0 1", &index, err));
    *value = index % 2;
    return TN_OK;
}

tn_status tn_option_int(const tn_options *options, const char *name, int64_t least, int64_t most,
                        int64_t *value, tn_error *err)
{
    const char *text = tn_option_text(options, name, NULL);
    int64_t number;
    if (!text)
        return TN_OK;
    if (!tn_parse_int(text, strlen(text), &number) || number < least || number > most)
        return tn_fail(err, TN_INVALID_ARGUMENT,
                       "%s is '%s', but must be a whole number from %" PRId64 " to %" PRId64, name,
                       text, least, most);
    *value = number;
    return TN_OK;
}

tn_status tn_option_number(const tn_options *options, const char *name, double least, double most,
                           double *value, tn_error *err)
{
    const char *text = tn_option_text(options, name, NULL);
    double number;
    if (!text)
        return TN_OK;
    if (!tn_parse_double(text, strlen(text), &number) || !(number >= least && number <= most))
        return tn_fail(err, TN_INVALID_ARGUMENT, "%s is '%s', but must be a number from %g to %g",
                       name, text, least, most);
    *value = number;
    return TN_OK;
}

tn_options *tn_options_select(const tn_options *options, const char *kept)
{
    tn_options *chosen = tn_options_create();
    if (!chosen || !options)
        return chosen;
    tn_options_on_note(chosen, options->on_note, options->note_context);
    tn_options_on_read(chosen, options->on_read, options->read_context);
    tn_options_set_core_executor(chosen, options->core_executor, options->core_context);
    tn_options_on_poll(chosen, options->poll, options->poll_context);
    chosen->samples = options->samples;

    tn_status status = TN_OK;
    for (size_t i = 0; i < options->count && status == TN_OK; i++)
        if (tn_word_index(kept, options->items[i].name) >= 0)
            status = tn_options_set(chosen, options->items[i].name, options->items[i].value, NULL);
    for (size_t i = 0; i < options->operator_count && status == TN_OK; i++) {
        const tn_custom_operator *op = &options->operators[i];
        status = tn_options_add_operator(chosen, op->domain, op->name, op->shape, op->kernel,
                                         op->context, NULL);
    }
    if (status == TN_OK)
        return chosen;
    tn_options_free(chosen);
    return NULL;
}

void tn_note(const tn_options *options, const char *format, ...)
{
    if (!options || !options->on_note)
        return;
    tn_error escaped;
    va_list args;
    va_start(args, format);
    tn_error_vset(&escaped, TN_OK, format, args);
    va_end(args);
    options->on_note(options->note_context, escaped.message);
}
