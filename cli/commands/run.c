/* tenon run */
#include "data/outputs.h"
#include "data/summary.h"
#include "flags.h"
#include "running/audit.h"
#include "running/dump.h"
#include "tool.h"
#include "util/interrupt.h"
#include "util/terminal.h"

/* One run, with all that it writes. */
typedef struct job {
    cli_call *call;
    cli_runner *runner;
    tn_outfiles *files;
    const char *output, *audit_path;
    cli_dump dump; /* its folder is NULL without --dump */
    cli_draft audit;
    size_t steps;
    tn_error write_failure; /* its status is TN_OK until a file cannot be written */
} job;

static bool keep_write_failure(job *j, tn_status status, const tn_error *err)
{
    if (status != TN_OK && j->write_failure.status == TN_OK)
        j->write_failure = *err;
    return status == TN_OK;
}

static bool watch_step(void *context, const tn_step *step)
{
    job *j = context;
    tn_error err;
    if (j->audit_path)
        cli_audit_step(&j->audit, j->steps++, step);
    return !j->dump.folder || keep_write_failure(j, cli_dump_step(&j->dump, step, &err), &err);
}

/* The dump and the log are added even if the run fails or is interrupted. */
static tn_status run_watched(job *j, tn_error *err)
{
    cli_runner *runner = j->runner;
    tn_error why;
    if (j->dump.folder && !keep_write_failure(j, cli_dump_begin(&j->dump, err), err))
        return err->status;
    if (j->audit_path)
        cli_audit_begin(&j->audit, j->call->operands[0], runner);
    tn_session_observe(runner->session, watch_step, j);
    tn_status status = cli_runner_run(runner, err);
    tn_session_observe(runner->session, NULL, NULL);

    const tn_error *failure = status != TN_OK ? err : NULL;
    if (j->dump.folder)
        keep_write_failure(j, cli_dump_end(&j->dump, &why), &why);
    if (j->audit_path)
        keep_write_failure(
            j, cli_audit_end(&j->audit, j->files, j->audit_path, runner, failure, &why), &why);
    return status;
}

static tn_status run_and_write(job *j, size_t top, const cli_class_names *names, tn_error *err)
{
    cli_runner *runner = j->runner;
    cli_arena *arena = &j->call->arena;
    bool is_watched = j->dump.folder || j->audit_path;
    if (is_watched)
        cli_interrupt_hold(runner->session);
    tn_status status = is_watched ? run_watched(j, err) : cli_runner_run(runner, err);
    if (status == TN_OK && top > 0)
        status = cli_print_top(arena, runner->session, top, names, err);
    tn_error why;
    if (status == TN_OK && j->output)
        keep_write_failure(
            j, cli_write_outputs(arena, j->files, j->output, runner->model, runner->session, &why),
            &why);

    /* The session's threads would take a signal that the library keeps from this one. */
    if (!is_watched)
        cli_interrupt_hold(NULL);
    tn_status written = tn_outfiles_finish(j->files, j->write_failure.status, &j->write_failure);
    cli_interrupt_release();
    if (written == TN_OK)
        return status;
    *err = j->write_failure;
    return written;
}

static tn_status run_model(cli_call *call, cli_runner *runner, tn_error *err)
{
    job j = {call, runner, .output = cli_value(call, "output"),
             .audit_path = cli_value(call, "audit")};
    const char *labels = cli_value(call, "labels");
    int64_t top = labels ? 5 : 0;
    cli_class_names names = {0};
    CLI_TRY(cli_integer(call, "top", 1, INT32_MAX, &top, err));
    if (labels)
        CLI_TRY(cli_read_class_names(call, labels, &names, err));
    if (j.output)
        CLI_TRY(cli_check_output_path(j.output, runner->model, err));

    CLI_TRY(tn_outfiles_begin(call->options, &j.files, err));
    j.dump = (cli_dump){&call->arena, j.files, .folder = cli_value(call, "dump")};
    CLI_TRY(run_and_write(&j, (size_t)top, &names, err));
    if (j.dump.folder)
        cli_note("wrote %zu tensors and index.json to %s", j.dump.count, j.dump.folder);
    if (!j.output && top == 0)
        cli_print_summary(&call->arena, runner->model, runner->session);
    return TN_OK;
}

static tn_status run(cli_call *call, tn_error *err)
{
    CLI_TRY(cli_spare_models(call, "output", err));
    CLI_TRY(cli_spare_models(call, "audit", err));
    if (cli_value(call, "dump"))
        CLI_TRY(tn_options_set(call->options, "keep-tensors", "true", err));
    return cli_with_runner(call, run_model, err);
}

/* clang-format off */
const cli_command cli_run = {
    "run", "MODEL [-i INPUT]... [-o OUTPUT] [OPTIONS]", 1, 1,
    .summary = "Run a model on arrays or a photo",
    .description =
        "Runs the model once; a package's seal is checked first. Without -o it prints a short "
        "summary of each output.",
    .examples = "tenon run model.tenon -i inputs.npz -o outputs.npz\n"
                "tenon run model.onnx -i ids=ids.npy -i mask=mask.npy -o outputs.json\n"
                "tenon run model.tenon -i photo.jpg --normalize imagenet --top 5\n",
    .groups = {CLI_FLAGS(
        {"output", "OUTPUT", CLI_OWN,
         "An .npz or .json keyed by output name, an .npy or .pb, or a path that ends in / for "
         "output_K.pb files", 'o'},
        {"top", "N", CLI_OWN, .help = "Print the N best classes"},
        {"labels", "FILE", CLI_OWN, .help = "The names of the classes, one on each line"},
        {"dump", "FOLDER", CLI_OWN,
         .help = "Write every intermediate tensor as .npy, with their names in index.json"},
        {"audit", "FILE", CLI_OWN,
         .help = "Write JSON Lines with the hash and range of each input, step and output"}),
        &cli_session_flags, &cli_picture_flags, &cli_model_flags, &cli_limit_flags},
    .run = run,
};
/* clang-format on */
