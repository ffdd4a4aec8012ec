/* The command tables as a man page. */
#include "flags.h"
#include "help.h"

/* Printed once, after the commands. */
static const cli_flag_group *const shared_groups[] = {&cli_session_flags, &cli_calibration_flags,
                                                      &cli_picture_flags, &cli_model_flags,
                                                      &cli_limit_flags};

static bool is_shared(const cli_flag_group *group)
{
    for (size_t i = 0; i < CLI_COUNT(shared_groups); i++)
        if (group == shared_groups[i])
            return true;
    return false;
}

static void put_roff(const char *before, const char *text, const char *after, FILE *out)
{
    fputs(before, out);
    for (; *text; text++) {
        if (*text == '-')
            fputs("\\-", out);
        else if (*text == '\'')
            fputs("\\(aq", out);
        else
            fputc(*text, out);
    }
    fputs(after, out);
}

static void print_flags(FILE *out, const cli_flag_group *group)
{
    for (const cli_flag *flag = group->flags; flag->name; flag++) {
        fputs(".TP\n", out);
        if (flag->letter)
            fprintf(out, "\\fB\\-%c\\fR, ", flag->letter);
        put_roff("\\fB\\-\\-", flag->name, "\\fR", out);
        if (flag->value)
            put_roff(" \\fI", flag->value, "\\fR", out);
        put_roff("\n\\&", flag->help, ".\n", out);
    }
}

static void print_command(FILE *out, const cli_command *command)
{
    fprintf(out, ".SS tenon %s", command->name);
    put_roff(" ", command->usage, "\n", out);
    put_roff("", command->description, "\n", out);
    put_roff(".IP\n.EX\n", command->examples, ".EE\n", out);
    const char *lead = ".PP\nIt also takes the options under";
    for (const cli_flag_group *const *group = command->groups; *group; group++) {
        if (is_shared(*group)) {
            fprintf(out, "%s\n.I %s\\c\n", lead, (*group)->title);
            lead = group[1] && group[2] ? "," : "\\& and";
            fputs(group[1] ? "" : "\\&.\n", out);
        } else {
            print_flags(out, *group);
        }
    }
}

void cli_print_man_page(FILE *out)
{
    fputs(".TH TENON 1 \"\" \"tenon " TN_VERSION "\" \"User Commands\"\n"
          ".SH NAME\ntenon \\- " CLI_PURPOSE "\n"
          ".SH SYNOPSIS\n\\fBtenon\\fR \\fICOMMAND\\fR [\\fIMODEL\\fR] [\\fIOPTIONS\\fR]\n"
          ".SH DESCRIPTION\n" CLI_MODEL_HELP "\n"
          "Results go to standard output; messages and progress go to standard error.\n"
          ".SH COMMANDS\n",
          out);
    for (const cli_command *const *command = cli_commands; *command; command++)
        print_command(out, *command);
    fputs(".SH SHARED OPTIONS\n", out);
    for (size_t i = 0; i < CLI_COUNT(shared_groups); i++) {
        fprintf(out, ".SS %s\n", shared_groups[i]->title);
        print_flags(out, shared_groups[i]);
    }
    fputs(".SH EXIT STATUS\n" CLI_EXIT_HELP "\n"
          ".SH ENVIRONMENT\n"
          ".TP\n.B NO_COLOR\nTurns colour off.\n"
          ".TP\n.B TENON_ISA\nForces a kernel set, such as \\fBportable\\fR.\n",
          out);
}
