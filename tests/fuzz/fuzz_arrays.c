/* Inputs as JSON and as ONNX tensors. The first byte chooses the format and the port. */
#include "base/error.h"
#include "graph/dtype.h"
#include "harness.h"

static tn_status encode(void *port, const char *name, const tn_array *array, tn_error *err)
{
    (void)name;
    const tn_port *ports[] = {port};
    TN_TRY(tn_arrays_encode("pb", ports, array, 1, NULL, err));
    bool has_elements = array->kind == TN_ARRAY_TENSOR && tn_array_count(array) > 0;
    return has_elements ? tn_arrays_encode("json", ports, array, 1, NULL, err) : TN_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    tn_port port = {
        .name = "x",
        .dtype = (tn_dtype)((data[0] & 31) % TN_DTYPE_COUNT),
        .rank = data[0] & 32 ? -1 : 3,
        .shape = (const int64_t[]){1, -1, 4},
        .is_sequence = data[0] & 32,
        .is_optional = data[0] & 64,
    };
    const tn_port *ports[] = {&port, &(tn_port){.name = "y", .dtype = TN_INT64, .rank = -1}};
    tn_error err = {0};
    fuzz_succeeded(tn_arrays_decode(data[0] & 128 ? "pb" : "json", data + 1, size - 1, ports, 2,
                                    encode, &port, &err),
                   &err);
    return 0;
}
