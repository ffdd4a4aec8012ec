/* tenon bench */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "flags.h"
#include "running/profile.h"
#include "tool.h"
#include "util/terminal.h"
#include "util/text.h"

enum { DEFAULT_MS = 1000, FEWEST_RUNS = 5, MOST_RUNS = 1000, MOST_PROFILED_RUNS = 50 };

typedef struct timing {
    size_t runs;
    double first_ms, least_ms, median_ms, p95_ms, peak_mb;
} timing;

static double peak_memory_mb(void)
{
    /* On Linux, getrusage() would also count the process that started this one. */
    static const char key[] = "VmHWM:";
    double kilobytes = 0;
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    while (status && fgets(line, sizeof line, status))
        if (!strncmp(line, key, strlen(key)))
            kilobytes = strtod(line + strlen(key), NULL);
    if (status)
        fclose(status);
    struct rusage usage;
    if (kilobytes == 0 && getrusage(RUSAGE_SELF, &usage) == 0) {
        kilobytes = (double)usage.ru_maxrss;
#ifdef __APPLE__
        kilobytes /= 1024;
#endif
    }
    return kilobytes / 1024;
}

static tn_status time_run(cli_runner *runner, double *ms, tn_error *err)
{
    double start = cli_now_ms();
    tn_status status = cli_runner_run(runner, err);
    *ms = cli_now_ms() - start;
    return status;
}

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static tn_status measure(cli_call *call, cli_runner *runner, timing *out, tn_error *err)
{
    int64_t asked = 0;
    CLI_TRY(cli_integer(call, "runs", 1, 100000000, &asked, err));
    CLI_TRY(time_run(runner, &out->first_ms, err));
    size_t most = asked > 0 ? (size_t)asked : MOST_RUNS, runs = 0;
    double *times = CLI_NEW(&call->arena, double, most), end = cli_now_ms() + DEFAULT_MS;
    while (runs < most && (asked > 0 || runs < FEWEST_RUNS || cli_now_ms() < end))
        CLI_TRY(time_run(runner, &times[runs++], err));

    qsort(times, runs, sizeof *times, ascending);
    out->runs = runs;
    out->least_ms = times[0];
    out->median_ms = (times[(runs - 1) / 2] + times[runs / 2]) / 2;
    out->p95_ms = times[(size_t)ceil(0.95 * (double)runs) - 1];
    out->peak_mb = peak_memory_mb();
    return TN_OK;
}

static void print_json(const cli_call *call, const cli_runner *runner, const timing *times,
                       const cli_profile *profile)
{
    static const char *const properties[] = {"isa", "target", "pipe"};
    printf("{\n  \"format\": \"tenon_bench_v1\",\n  \"runs\": %zu,\n  \"median_ms\": %.6f,\n"
           "  \"p95_ms\": %.6f,\n  \"min_ms\": %.6f,\n  \"load_ms\": %.3f,\n"
           "  \"first_run_ms\": %.3f,\n  \"peak_rss_mb\": %.1f,\n  \"operations\": %.0f,\n"
           "  \"simulated\": %s",
           times->runs, times->median_ms, times->p95_ms, times->least_ms, runner->load_ms,
           times->first_ms, times->peak_mb, profile->operations,
           cli_is_simulation(runner->model) ? "true" : "false");
    for (size_t i = 0; i < CLI_COUNT(properties); i++) {
        printf(",\n  \"%s\": ", properties[i]);
        cli_put_json(stdout, tn_model_property(runner->model, properties[i]));
    }
    cli_profile_print_json("parts", profile->parts, profile->part_count);
    if (cli_value(call, "profile"))
        cli_profile_print_json("steps", profile->steps, profile->count);
    puts("\n}");
}

static void print_text(cli_call *call, const cli_runner *runner, const timing *times,
                       const cli_profile *profile)
{
    const char *isa = tn_model_property(runner->model, "isa");
    printf("median       %s%.3f ms%s over %zu runs (best %.3f, p95 %.3f)%s\n",
           cli_paint(stdout, CLI_BOLD), times->median_ms, cli_paint(stdout, CLI_PLAIN), times->runs,
           times->least_ms, times->p95_ms,
           cli_is_simulation(runner->model) ? ", simulated on this CPU" : "");
    printf("compute      %.4g GFLOP at %.1f GFLOP/s, with the %s kernels\n",
           profile->operations / 1e9, profile->operations / 1e6 / times->median_ms,
           isa ? isa : "default");
    printf("start-up     %.1f ms to load, %.1f ms for the first run\n", runner->load_ms,
           times->first_ms);
    printf("peak memory  %.1f MB\n", times->peak_mb);
    if (cli_value(call, "profile"))
        cli_profile_print_steps(&call->arena, profile);
    cli_profile_print_parts(profile);
}

static tn_status bench_model(cli_call *call, cli_runner *runner, tn_error *err)
{
    const char *trace = cli_value(call, "trace");
    timing times;
    cli_profile profile;
    CLI_TRY(measure(call, runner, &times, err));
    /* Observing takes time, so these runs are apart from the timed ones. */
    CLI_TRY(cli_profile_measure(&call->arena, runner, CLI_MIN(times.runs, MOST_PROFILED_RUNS),
                                !cli_value(call, "profile"), &profile, err));
    if (cli_value(call, "json"))
        print_json(call, runner, &times, &profile);
    else
        print_text(call, runner, &times, &profile);
    if (!trace)
        return TN_OK;
    tn_outfiles *files;
    CLI_TRY(tn_outfiles_begin(call->options, &files, err));
    return tn_outfiles_finish(files, cli_profile_write_trace(&profile, files, trace, err), err);
}

static tn_status bench(cli_call *call, tn_error *err)
{
    CLI_TRY(cli_spare_models(call, "trace", err));
    return cli_with_runner(call, bench_model, err);
}

/* clang-format off */
const cli_command cli_bench = {
    "bench", "MODEL [-i INPUT]... [--runs N] [OPTIONS]", 1, 1,
    .summary = "Time a model",
    .description =
        "Times the model after one run to warm up. A timed run does all that 'tenon run' does "
        "between the input and output buffers. For a partitioned package, it also shows the time "
        "and compute of each part.",
    .examples = "tenon bench model.tenon --threads 2\n"
                "tenon bench model.onnx --dim batch=8 --profile --trace trace.json\n",
    .groups = {CLI_FLAGS(
        {"runs", "N", CLI_OWN, .help = "Timed runs (default: as many as fit in a second)"},
        {"profile", NULL, CLI_OWN, .help = "Show the time and GFLOP/s of each step"},
        {"trace", "FILE", CLI_OWN, .help = "Write one run as a Chrome trace"},
        {CLI_JSON}),
        &cli_session_flags, &cli_picture_flags, &cli_model_flags, &cli_limit_flags},
    .run = bench,
};
/* clang-format on */
