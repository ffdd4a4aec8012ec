/* Commands and their flags, as tables that parsing, help, the man page and completion all read. */
#pragma once

#include "util/arena.h"

/* Who reads a flag, and how it may be given. */
enum {
    CLI_OWN = 0,     /* the command itself */
    CLI_LOADING = 1, /* the library, whenever it reads the model */
    CLI_TOOL = 2,    /* the library function behind the command */
    CLI_SESSION = 4, /* the session that runs the model */
    CLI_REPEATS = 8,
    CLI_REQUIRED = 16
};

/* The library gets a flag as the option of the same name; --no-NAME is NAME = "false". */
typedef struct cli_flag {
    const char *name;
    const char *value; /* a placeholder, or choices as "a|b"; NULL for a switch */
    unsigned use;
    const char *help;
    char letter;
} cli_flag;

typedef struct cli_flag_group {
    const char *title;
    const cli_flag *flags; /* up to one without a name */
} cli_flag_group;

typedef struct cli_setting {
    const cli_flag *flag;
    const char *value; /* "true" for a switch */
} cli_setting;

/* One use of a command. */
typedef struct cli_call {
    const struct cli_command *command;
    const char **operands;
    size_t operand_count;
    cli_setting *settings;
    size_t setting_count;
    bool wants_help;
    tn_options *options; /* the loading and tool flags */
    cli_arena arena;     /* lasts as long as the call */
    bool answer_is_no;   /* set by a command that worked but must exit with 1 */
} cli_call;

enum { CLI_MAX_GROUPS = 6 };

typedef struct cli_command {
    const char *name;
    const char *usage; /* what follows the name */
    size_t least_operands, most_operands;
    const char *summary, *description;
    const char *examples; /* one on each line */
    const cli_flag_group *groups[CLI_MAX_GROUPS + 1];
    tn_status (*run)(cli_call *call, tn_error *err);
} cli_command;

extern const cli_command cli_bench, cli_check, cli_compare, cli_completion, cli_convert, cli_help,
    cli_inspect, cli_keygen, cli_package, cli_run, cli_serve, cli_split, cli_targets, cli_verify;

/* In the order of the help, up to a NULL. */
extern const cli_command *const cli_commands[];

tn_status cli_find_command(const char *name, const cli_command **out, tn_error *err);

/* The flags of all of a command's groups in turn, then NULL. */
const cli_flag *cli_flag_at(const cli_command *command, size_t index);

/* Reads the arguments that follow the name of `call->command`. */
tn_status cli_parse(cli_call *call, int count, char **arguments, tn_error *err);

/* The value of a flag, or NULL. */
const char *cli_value(const cli_call *call, const char *name);
/* Each value of a flag in turn, then NULL. `*cursor` starts at 0. */
const char *cli_next_value(const cli_call *call, const char *name, size_t *cursor);
size_t cli_value_count(const cli_call *call, const char *name);
/* Leaves `*value` alone when the flag is absent. */
tn_status cli_integer(const cli_call *call, const char *name, int64_t least, int64_t most,
                      int64_t *value, tn_error *err);

/* The flags that any of `readers` reads, as library options. Free them even on failure. */
tn_status cli_options(const cli_call *call, unsigned readers, tn_options **out, tn_error *err);
