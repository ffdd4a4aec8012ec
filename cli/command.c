/* The list of commands, and parsing a command line against their tables. */
#include "command.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "util/text.h"

const cli_command *const cli_commands[] = {
    &cli_check,   &cli_convert, &cli_split,      &cli_package, &cli_verify,
    &cli_run,     &cli_serve,   &cli_bench,      &cli_compare, &cli_inspect,
    &cli_targets, &cli_keygen,  &cli_completion, &cli_help,    NULL};

tn_status cli_find_command(const char *name, const cli_command **out, tn_error *err)
{
    cli_guess guess = {.typed = name};
    for (const cli_command *const *command = cli_commands; *command; command++) {
        *out = *command;
        if (!strcmp((*command)->name, name))
            return TN_OK;
        cli_guess_offer(&guess, (*command)->name);
    }
    if (guess.best)
        return cli_bad_usage(err, "there is no command '%s'; did you mean '%s'?", name, guess.best);
    return cli_bad_usage(err, "there is no command '%s'; 'tenon --help' lists them", name);
}

const cli_flag *cli_flag_at(const cli_command *command, size_t index)
{
    for (const cli_flag_group *const *group = command->groups; *group; group++)
        for (const cli_flag *flag = (*group)->flags; flag->name; flag++)
            if (index-- == 0)
                return flag;
    return NULL;
}

/* `typed` is "--name" or "-x". */
static const cli_flag *find_flag(const cli_command *command, const char *typed)
{
    const cli_flag *flag;
    for (size_t i = 0; (flag = cli_flag_at(command, i)); i++)
        if (typed[1] == '-' ? !strcmp(typed + 2, flag->name) : typed[1] == flag->letter)
            break;
    return flag;
}

static tn_status unknown_flag(const cli_command *command, const char *typed, tn_error *err)
{
    cli_error_set(err, TN_INVALID_ARGUMENT, "%s has no flag %s", command->name, typed);
    cli_guess guess = {.typed = typed + strspn(typed, "-")};
    const cli_flag *flag;
    for (size_t i = 0; (flag = cli_flag_at(command, i)); i++)
        cli_guess_offer(&guess, flag->name);
    const char *lead = "; it belongs to";
    for (const cli_command *const *other = cli_commands; *other; other++) {
        if (find_flag(*other, typed)) {
            cli_error_append(err, "%s %s", lead, (*other)->name);
            lead = ",";
        }
    }
    if (guess.best)
        cli_error_append(err, "; did you mean --%s?", guess.best);
    return TN_INVALID_ARGUMENT;
}

static bool is_allowed(const cli_flag *flag, const char *value)
{
    if (!flag->value || !strchr(flag->value, '|'))
        return true;
    for (const char *choice = flag->value; *choice;) {
        size_t length = strcspn(choice, "|");
        if (length == strlen(value) && !strncmp(choice, value, length))
            return true;
        choice += length + (choice[length] == '|');
    }
    return false;
}

static tn_status add_setting(cli_call *call, const cli_flag *flag, const char *value, tn_error *err)
{
    if (!value || !*value)
        return cli_bad_usage(err, "--%s needs a value: --%s %s", flag->name, flag->name,
                             flag->value);
    if (!is_allowed(flag, value))
        return cli_bad_usage(err, "--%s is '%s', but must be %s", flag->name, value, flag->value);
    const char *earlier = cli_value(call, flag->name);
    if (earlier && strcmp(earlier, value) != 0 && !(flag->use & CLI_REPEATS))
        return cli_bad_usage(err, "--%s is given twice, as '%s' and as '%s'", flag->name, earlier,
                             value);
    call->settings[call->setting_count++] = (cli_setting){flag, value};
    return TN_OK;
}

/* Reads --name, --name=VALUE, --name VALUE, -x VALUE or -xVALUE, moving `*at` to its last word. */
static tn_status parse_flag(cli_call *call, char **arguments, int *at, tn_error *err)
{
    const char *word = arguments[*at];
    bool is_long = word[1] == '-';
    int length = is_long ? (int)strcspn(word, "=") : 2;
    const char *typed = cli_format(&call->arena, "%.*s", length, word);
    const char *attached = word[length] ? word + length + (word[length] == '=') : NULL;

    const cli_flag *flag = find_flag(call->command, typed);
    if (!flag)
        return unknown_flag(call->command, is_long ? typed : word, err);
    if (!flag->value && attached)
        return cli_bad_usage(err, "--%s takes no value", flag->name);
    if (!flag->value || attached)
        return add_setting(call, flag, attached ? attached : "true", err);
    const char *next = arguments[++*at];
    return add_setting(call, flag, next && strncmp(next, "--", 2) != 0 ? next : NULL, err);
}

static tn_status check_complete(const cli_call *call, tn_error *err)
{
    const cli_command *command = call->command;
    if (call->operand_count > command->most_operands)
        return cli_bad_usage(err, "unexpected argument '%s'; a flag takes one value each time",
                             call->operands[command->most_operands]);
    if (call->operand_count < command->least_operands)
        return cli_bad_usage(err, "%s needs %.*s", command->name,
                             (int)strcspn(command->usage, " ."), command->usage);
    const cli_flag *flag;
    for (size_t i = 0; (flag = cli_flag_at(command, i)); i++)
        if ((flag->use & CLI_REQUIRED) && !cli_value(call, flag->name))
            return cli_bad_usage(err, "%s needs --%s %s", command->name, flag->name, flag->value);
    return TN_OK;
}

static tn_status parse_words(cli_call *call, int count, char **arguments, tn_error *err)
{
    bool flags_ended = false;
    for (int at = 0; at < count; at++) {
        const char *word = arguments[at];
        if (flags_ended || word[0] != '-' || word[1] == '\0')
            call->operands[call->operand_count++] = word;
        else if (!strcmp(word, "--"))
            flags_ended = true;
        else if (!strcmp(word, "--help") || !strcmp(word, "-h"))
            call->wants_help = true;
        else
            CLI_TRY(parse_flag(call, arguments, &at, err));
    }
    return call->wants_help ? TN_OK : check_complete(call, err);
}

tn_status cli_parse(cli_call *call, int count, char **arguments, tn_error *err)
{
    const cli_command *command = call->command;
    call->operands = CLI_NEW(&call->arena, const char *, (size_t)count + 1);
    call->settings = CLI_NEW(&call->arena, cli_setting, (size_t)count);
    tn_status status = parse_words(call, count, arguments, err);
    if (status != TN_OK) {
        cli_error_append(err, "\nUsage: tenon %s %s", command->name, command->usage);
        cli_error_append(err, "\n'tenon %s --help' says more.", command->name);
    }
    return status;
}

const char *cli_next_value(const cli_call *call, const char *name, size_t *cursor)
{
    while (*cursor < call->setting_count) {
        const cli_setting *setting = &call->settings[(*cursor)++];
        if (!strcmp(setting->flag->name, name))
            return setting->value;
    }
    return NULL;
}

const char *cli_value(const cli_call *call, const char *name)
{
    size_t cursor = 0;
    return cli_next_value(call, name, &cursor);
}

size_t cli_value_count(const cli_call *call, const char *name)
{
    size_t count = 0;
    for (size_t cursor = 0; cli_next_value(call, name, &cursor);)
        count++;
    return count;
}

tn_status cli_integer(const cli_call *call, const char *name, int64_t least, int64_t most,
                      int64_t *value, tn_error *err)
{
    const char *text = cli_value(call, name);
    if (!text)
        return TN_OK;
    char *end;
    errno = 0;
    *value = strtoll(text, &end, 10);
    if (*end || errno != 0 || *value < least || *value > most)
        return cli_bad_usage(
            err, "--%s is '%s', but must be a whole number from %" PRId64 " to %" PRId64, name,
            text, least, most);
    return TN_OK;
}

tn_status cli_options(const cli_call *call, unsigned readers, tn_options **out, tn_error *err)
{
    if (!(*out = tn_options_create()))
        cli_out_of_memory();
    for (size_t i = 0; i < call->setting_count; i++) {
        const cli_flag *flag = call->settings[i].flag;
        if (!(flag->use & readers))
            continue;
        if (!strncmp(flag->name, "no-", 3))
            CLI_TRY(tn_options_set(*out, flag->name + 3, "false", err));
        else
            CLI_TRY(tn_options_set(*out, flag->name, call->settings[i].value, err));
    }
    return TN_OK;
}
