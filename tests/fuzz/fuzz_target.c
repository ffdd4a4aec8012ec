/* Target files: reading one, printing its table, and judging and fitting a model by it. */
#include <stdio.h>
#include <stdlib.h>

#include "harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_path path = fuzz_scratch_path();
    FILE *file = fopen(path.text, "wb");
    if (!file || fwrite(data, 1, size, file) != size || fclose(file) != 0)
        fuzz_fail("the scratch file can be written", path.text);

    tn_report *report;
    tn_error err = {0};
    if (fuzz_succeeded(tn_targets(path.text, NULL, &report, &err), &err)) {
        tn_report_free(report);
        tn_options *options = fuzz_options();
        fuzz_set(options, "target", path.text);
        fuzz_set(options, "dim", size % 2 ? "batch=1" : "batch=1..8");
        tn_source model = {.path = TESTS_FOLDER "/golden/1/source.onnx"};
        fuzz_succeeded(tn_check(&model, 1, options, &report, &err), &err);
        tn_options_free(options);
    }
    tn_report_free(report);
    remove(path.text);
    return 0;
}
