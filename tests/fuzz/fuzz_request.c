/* The body of an inference request. After a zero byte, it is binary tensors. */
#include <stdlib.h>
#include <string.h>

#include "harness.h"
#include "serve/reply.h"

/* The model gives its inputs back: floats `x` of [n, 2], strings `s` of [k] and booleans `b` of [].
 */
static const char model_path[] = TESTS_FOLDER "/fuzz/echo.onnx";

static void run_and_reply(const tn_model *model, const serve_request *request)
{
    static tn_session *session;
    tn_error err = {0};
    if (!session && tn_session_create(model, NULL, &session, &err) != TN_OK)
        fuzz_fail("a session starts", err.message);
    if (tn_session_run(session, request->inputs, request->input_count, &err) != TN_OK)
        fuzz_fail("what the reader accepts suits the model", err.message);
    tn_array outputs[3];
    for (size_t i = 0; i < CLI_COUNT(outputs); i++)
        outputs[i] = *tn_session_output(session, i);
    serve_reply reply = {0};
    if (serve_reply_outputs(&reply, "echo", model, request, outputs, &err) != TN_OK)
        fuzz_fail("a result can be sent", err.message);
    free(reply.bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static tn_model *model;
    tn_error err = {0};
    if (!model && tn_model_open(model_path, NULL, &model, &err) != TN_OK)
        fuzz_fail("the model opens", err.message);
    const uint8_t *zero = memchr(data, 0, size);
    size_t json_size = zero ? (size_t)(zero - data) : size;
    cli_arena arena = {0};
    char *body = cli_copy(&arena, data, size, 1);
    if (zero)
        memmove(body + json_size, zero + 1, --size - json_size);
    serve_request request;
    if (serve_read_request(&arena, model, (tn_string){body, size}, json_size, &request, &err) ==
        TN_OK)
        run_and_reply(model, &request);
    else if (!err.message[0])
        fuzz_fail("a refusal has a cause", "");
    cli_arena_free(&arena);
    return 0;
}
