/* What the fuzzing harnesses share. Each is built for libFuzzer, and for replaying saved inputs. */
#pragma once

#include "tenon.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Reports a broken promise and aborts. */
_Noreturn void fuzz_fail(const char *promise, const char *detail);

/* A failure must have a message that is safe to print. Gives whether `status` is TN_OK. */
bool fuzz_succeeded(tn_status status, const tn_error *err);

/* Limits that keep each input quick. The caller frees them. */
tn_options *fuzz_options(void);
void fuzz_set(tn_options *options, const char *name, const char *value);

/* A path that this process may write to, and must remove. */
typedef struct fuzz_path {
    char text[1024];
} fuzz_path;
fuzz_path fuzz_scratch_path(void);

/* Opens a model of any kind and runs it on inputs of two sizes; then gives it to the tools, and
 * reads back what they write. Tools are slow, so while fuzzing, a few inputs get one tool each. */
void fuzz_model(const void *bytes, size_t size);
