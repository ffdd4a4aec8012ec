/* tenon completion */
#include <stdio.h>
#include <string.h>

#include "command.h"

/* The words that may follow a flag, separated by bars; NULL if that may be anything. */
static const char *choices(const cli_flag *flag)
{
    if (flag->value && !strcmp(flag->value, "TARGET"))
        return "cpu|metis|coelanox|webgpu";
    return flag->value && strchr(flag->value, '|') ? flag->value : NULL;
}

static void print_choices(const char *words)
{
    for (; *words; words++)
        putchar(*words == '|' ? ' ' : *words);
}

/* The body of a function, for bash and zsh alike, that sets `offer` to the candidates given
 * `command`, `previous` and `current`. */
static void print_candidates(void)
{
    fputs("    local offer=\n    case \"$command $previous $current\" in\n"
          "    \" \"* | \"help help \"*) offer=\"",
          stdout);
    for (const cli_command *const *command = cli_commands; *command; command++)
        printf("%s ", (*command)->name);
    puts("--help --version\" ;;\n"
         "    \"completion completion \"*) offer=\"bash zsh\" ;;");
    for (const cli_command *const *command = cli_commands; *command; command++) {
        const cli_flag *flag;
        for (size_t i = 0; (flag = cli_flag_at(*command, i)); i++) {
            if (choices(flag)) {
                printf("    \"%s --%s \"*) offer=\"", (*command)->name, flag->name);
                print_choices(choices(flag));
                puts("\" ;;");
            }
        }
        printf("    \"%s \"*\" -\"*) offer=\"", (*command)->name);
        for (size_t i = 0; (flag = cli_flag_at(*command, i)); i++)
            printf("--%s ", flag->name);
        puts("--help\" ;;");
    }
    puts("    esac");
}

static void print_bash(void)
{
    puts("_tenon() {\n"
         "    local command= current=$2 previous=$3\n"
         "    ((COMP_CWORD > 1)) && command=${COMP_WORDS[1]}");
    print_candidates();
    puts("    COMPREPLY=($(compgen -W \"$offer\" -- \"$current\"))\n"
         "}\n"
         "complete -o default -F _tenon tenon");
}

static void print_zsh(void)
{
    puts("#compdef tenon\n"
         "_tenon() {\n"
         "    local command= current=$words[CURRENT] previous=$words[CURRENT-1]\n"
         "    ((CURRENT > 2)) && command=$words[2]");
    print_candidates();
    puts("    compadd -- ${=offer} || _files\n"
         "}\n"
         "if [[ $funcstack[1] == _tenon ]]; then _tenon; else compdef _tenon tenon; fi");
}

static tn_status completion(cli_call *call, tn_error *err)
{
    const char *shell = call->operands[0];
    if (!strcmp(shell, "bash"))
        print_bash();
    else if (!strcmp(shell, "zsh"))
        print_zsh();
    else
        return cli_bad_usage(err, "there is no completion for '%s', only for bash and zsh", shell);
    return TN_OK;
}

/* clang-format off */
const cli_command cli_completion = {
    "completion", "SHELL", 1, 1,
    .summary = "Print the completion script for bash or zsh",
    .description =
        "Prints a script that completes commands, flags and their choices in bash or zsh. "
        "'make install' puts both where the shells look for them.",
    .examples = "eval \"$(tenon completion bash)\"\n",
    .run = completion,
};
/* clang-format on */
