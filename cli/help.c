/* The command tables as help text. */
#include "help.h"

#include <string.h>

#include "util/terminal.h"

enum { PAGE_WIDTH = 80, HELP_COLUMN = 30 };

/* Fills lines that start at `indent`; the cursor is there already. */
static void print_wrapped(FILE *out, const char *text, int indent)
{
    for (int column = indent; *text; text += strspn(text, " ")) {
        int length = (int)strcspn(text, " ");
        if (column > indent && column + 1 + length > PAGE_WIDTH)
            column = fprintf(out, "\n%*s", indent, "") - 1;
        column += fprintf(out, "%s%.*s", column > indent ? " " : "", length, text);
        text += length;
    }
    fputc('\n', out);
}

static void print_heading(FILE *out, const char *title)
{
    fprintf(out, "\n%s%s:%s\n", cli_paint(out, CLI_BOLD), title, cli_paint(out, CLI_PLAIN));
}

static void print_examples(FILE *out, const char *lines)
{
    print_heading(out, "Examples");
    while (*lines) {
        int length = (int)strcspn(lines, "\n");
        fprintf(out, "  %.*s\n", length, lines);
        lines += length + (lines[length] == '\n');
    }
}

static void print_flag(FILE *out, const cli_flag *flag)
{
    int column = flag->letter ? fprintf(out, "  -%c, ", flag->letter) : fprintf(out, "  ");
    column += fprintf(out, "--%s", flag->name);
    if (flag->value)
        column += fprintf(out, " %s", flag->value);
    if (column + 2 > HELP_COLUMN)
        column = fprintf(out, "\n") - 1;
    fprintf(out, "%*s", HELP_COLUMN - column, "");
    print_wrapped(out, flag->help, HELP_COLUMN);
}

void cli_print_overview(FILE *out)
{
    fputs("tenon: " CLI_PURPOSE "\n\nUsage: tenon COMMAND [MODEL] [OPTIONS]\n", out);
    print_heading(out, "Commands");
    for (const cli_command *const *command = cli_commands; *command; command++)
        fprintf(out, "  %-12s%s\n", (*command)->name, (*command)->summary);
    print_examples(out, "tenon check model.onnx\n"
                        "tenon package model.onnx -o model.tenon\n"
                        "tenon run model.tenon -i photo.jpg --normalize imagenet --top 5\n");
    fputc('\n', out);
    print_wrapped(out,
                  CLI_MODEL_HELP " 'tenon COMMAND --help' explains a command, and "
                                 "'tenon --version' prints the version.",
                  0);
    fputc('\n', out);
    print_wrapped(out, CLI_EXIT_HELP, 0);
}

void cli_print_command_help(FILE *out, const cli_command *command)
{
    fprintf(out, "Usage: tenon %s %s\n\n", command->name, command->usage);
    print_wrapped(out, command->description, 0);
    print_examples(out, command->examples);
    for (const cli_flag_group *const *group = command->groups; *group; group++) {
        print_heading(out, (*group)->title);
        for (const cli_flag *flag = (*group)->flags; flag->name; flag++)
            print_flag(out, flag);
    }
}
