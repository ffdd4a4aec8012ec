/* tenon-run: verifies and runs a package. It is linked statically, and has no compiler in it. */
#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "data/array.h"
#include "data/npy.h"
#include "util/file.h"
#include "util/terminal.h"
#include "util/text.h"

static const char usage[] =
    "Usage: tenon-run [--key PUBLIC.pem] [--threads N] [-o OUT.npy]... PACKAGE [INPUT]...\n"
    "The inputs are an .npy file for each, in their order, or one .json keyed by name.\n"
    "Without any, it only verifies. Without an -o for each output, it prints JSON.\n";

typedef struct run {
    cli_arena arena;
    tn_options *loading, *running;
    const char **output_paths;
    size_t output_count;
    tn_model *model;
    tn_session *session;
    tn_array *inputs;
} run;

static tn_status read_flags(run *r, int argc, char **argv, tn_error *err)
{
    static const struct option flags[] = {{"key", required_argument, NULL, 'k'},
                                          {"threads", required_argument, NULL, 't'},
                                          {"output", required_argument, NULL, 'o'},
                                          {0}};
    r->output_paths = CLI_NEW(&r->arena, const char *, (size_t)argc);
    int letter;
    while ((letter = getopt_long(argc, argv, "o:", flags, NULL)) != -1 && letter != '?') {
        if (letter == 'k')
            CLI_TRY(tn_options_set(r->loading, "key", optarg, err));
        else if (letter == 't')
            CLI_TRY(tn_options_set(r->running, "threads", optarg, err));
        else if (cli_has_suffix(optarg, ".npy"))
            r->output_paths[r->output_count++] = optarg;
        else
            return cli_bad_usage(err, "-o is '%s', but must end in .npy", optarg);
    }
    if (letter == -1 && optind < argc)
        return TN_OK;
    fputs(usage, stderr);
    return cli_bad_usage(err, "it needs a package, and no other flags than those");
}

static tn_status keep_input(void *context, const char *name, const tn_array *array, tn_error *err)
{
    (void)err;
    run *r = context;
    for (size_t i = 0; i < tn_model_input_count(r->model); i++)
        if (name ? !strcmp(name, tn_model_input(r->model, i)->name) : i == 0)
            r->inputs[i] = cli_array_copy(&r->arena, array);
    return TN_OK;
}

static tn_status read_input(run *r, const char *path, size_t index, tn_error *err)
{
    size_t count = tn_model_input_count(r->model);
    const tn_port **ports = CLI_NEW(&r->arena, const tn_port *, count);
    for (size_t i = 0; i < count; i++)
        ports[i] = tn_model_input(r->model, i);
    if (index >= count)
        return cli_bad_usage(err, "%s: the model has only %zu inputs", path, count);
    cli_bytes file;
    CLI_TRY(cli_read_file(r->loading, &r->arena, path, &file, err));
    return cli_at(
        path,
        cli_has_suffix(path, ".json")
            ? tn_arrays_decode("json", file.data, file.size, ports, count, keep_input, r, err)
            : cli_npy_decode(&r->arena, file, &r->inputs[index], err),
        err);
}

static tn_status print_outputs(run *r, tn_error *err)
{
    size_t count = tn_model_output_count(r->model);
    const tn_port **ports = CLI_NEW(&r->arena, const tn_port *, count);
    tn_array *arrays = CLI_NEW(&r->arena, tn_array, count);
    for (size_t i = 0; i < count; i++) {
        ports[i] = tn_model_output(r->model, i);
        arrays[i] = *tn_session_output(r->session, i);
    }
    tn_report *report;
    CLI_TRY(tn_arrays_encode("json", ports, arrays, count, &report, err));
    bool is_printed = fputs(tn_report_content(report, NULL), stdout) >= 0 && fflush(stdout) == 0;
    tn_report_free(report);
    return is_printed ? TN_OK : cli_io_failure("write to", "standard output", err);
}

static tn_status add_outputs(run *r, tn_outfiles *files, tn_error *err)
{
    for (size_t i = 0; i < r->output_count; i++) {
        cli_bytes parts[2];
        CLI_TRY(cli_npy_encode(&r->arena, tn_session_output(r->session, i), parts, err));
        const tn_string text[] = {{(const char *)parts[0].data, parts[0].size},
                                  {(const char *)parts[1].data, parts[1].size}};
        CLI_TRY(tn_outfiles_add(files, r->output_paths[i], text, CLI_COUNT(text), err));
    }
    return TN_OK;
}

static tn_status protect(void *options, const char *path, tn_error *err)
{
    return tn_options_protect(options, path, err);
}

static tn_status verify_and_run(run *r, int argc, char **argv, tn_error *err)
{
    CLI_TRY(read_flags(r, argc, argv, err));
    tn_options_on_read(r->loading, protect, r->loading);
    CLI_TRY(tn_model_open(argv[optind++], r->loading, &r->model, err));
    size_t count = tn_model_input_count(r->model), outputs = tn_model_output_count(r->model);
    if (optind == argc && count > 0) {
        printf("verified, seal %s\n", tn_model_property(r->model, "sha256"));
        return TN_OK;
    }
    if (r->output_count > 0 && r->output_count != outputs)
        return cli_bad_usage(err, "the model has %zu outputs; give -o for each", outputs);
    r->inputs = CLI_NEW(&r->arena, tn_array, count);
    for (size_t i = 0; i < count; i++)
        r->inputs[i].kind = TN_ARRAY_NONE;
    for (int i = optind; i < argc; i++)
        CLI_TRY(read_input(r, argv[i], (size_t)(i - optind), err));
    CLI_TRY(tn_session_create(r->model, r->running, &r->session, err));
    CLI_TRY(tn_session_run(r->session, r->inputs, count, err));
    if (r->output_count == 0)
        return print_outputs(r, err);
    tn_outfiles *files;
    CLI_TRY(tn_outfiles_begin(r->loading, &files, err));
    return tn_outfiles_finish(files, add_outputs(r, files, err), err);
}

int main(int argc, char **argv)
{
    run r = {.loading = tn_options_create(), .running = tn_options_create()};
    if (!r.loading || !r.running)
        cli_out_of_memory();
    tn_error err;
    tn_status status = verify_and_run(&r, argc, argv, &err);
    if (status != TN_OK)
        cli_print_error(&err);
    tn_session_free(r.session);
    tn_model_free(r.model);
    tn_options_free(r.loading);
    tn_options_free(r.running);
    cli_arena_free(&r.arena);
    return cli_exit_status(status);
}
