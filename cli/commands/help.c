/* tenon help */
#include "help.h"

#include "flags.h"

static tn_status help(cli_call *call, tn_error *err)
{
    if (cli_value(call, "man")) {
        cli_print_man_page(stdout);
    } else if (call->operand_count == 0) {
        cli_print_overview(stdout);
    } else {
        const cli_command *command;
        CLI_TRY(cli_find_command(call->operands[0], &command, err));
        cli_print_command_help(stdout, command);
    }
    return TN_OK;
}

/* clang-format off */
const cli_command cli_help = {
    "help", "[COMMAND]", 0, 1,
    .summary = "Explain a command",
    .description = "Lists the commands, or explains one.",
    .examples = "tenon help run\n"
                "tenon help --man | man -l -\n",
    .groups = {CLI_FLAGS({"man", NULL, CLI_OWN, .help = "Print the source of the man page"})},
    .run = help,
};
/* clang-format on */
