/* The tenon program: finds the command, runs it, and turns its result into an exit status. */
#include <string.h>

#include "help.h"
#include "util/file.h"
#include "util/interrupt.h"
#include "util/terminal.h"

static void print_note(void *context, const char *message)
{
    (void)context;
    cli_note("%s", message);
}

static tn_status protect(void *options, const char *path, tn_error *err)
{
    return tn_options_protect(options, path, err);
}

static tn_status dispatch(cli_call *call, int count, char **arguments, tn_error *err)
{
    const char *name = arguments[0];
    if (!strcmp(name, "--version") || !strcmp(name, "-V")) {
        printf("tenon %s\n", tn_version());
        return TN_OK;
    }
    if (!strcmp(name, "--help") || !strcmp(name, "-h"))
        name = "help";
    CLI_TRY(cli_find_command(name, &call->command, err));
    CLI_TRY(cli_parse(call, count - 1, arguments + 1, err));
    if (call->wants_help) {
        cli_print_command_help(stdout, call->command);
        return TN_OK;
    }
    CLI_TRY(cli_options(call, CLI_LOADING | CLI_TOOL, &call->options, err));
    tn_options_on_note(call->options, print_note, NULL);
    tn_options_on_read(call->options, protect, call->options);
    return call->command->run(call, err);
}

int main(int argc, char **argv)
{
    setvbuf(stderr, NULL, _IOLBF, BUFSIZ);
    if (argc < 2) {
        cli_print_overview(stderr);
        return CLI_EXIT_TROUBLE;
    }
    cli_interrupt_install();

    cli_call call = {0};
    tn_error err;
    tn_status status = dispatch(&call, argc - 1, argv + 1, &err);
    if (status == TN_OK && (fflush(stdout) != 0 || ferror(stdout)))
        status = cli_io_failure("write to", "standard output", &err);
    if (status != TN_OK)
        cli_print_error(&err);
    tn_options_free(call.options);
    cli_arena_free(&call.arena);
    return status == TN_OK && call.answer_is_no ? CLI_EXIT_NO : cli_exit_status(status);
}
