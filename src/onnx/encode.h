/* Encoding ONNX's messages, for the writers of files, packages and arrays. */
#pragma once

#include "onnx/encoder.h"
#include "onnx/proto.h"
#include "onnx/writer.h"

/* Decides where a tensor's elements go. It either adds external-data entries to the tensor being
 * encoded and sets `*placed`, or leaves the elements to be written inside it. */
typedef struct tn_placer {
    tn_status (*place)(void *context, const tn_value *value, tn_encoder *e, bool *placed,
                       tn_error *err);
    void *context;
} tn_placer;

/* The fields of a TensorProto. `name` and `placer` may be NULL. */
tn_status tn_encode_tensor(tn_encoder *e, const tn_value *value, const char *name,
                           const tn_placer *placer, tn_error *err);

/* The fields of a ModelProto. `placer` may be NULL. */
tn_status tn_encode_model(tn_encoder *e, const tn_named_graph *named, const tn_placer *placer,
                          tn_error *err);

/* As tn_onnx_name_graph(), but so that reading it back gives the same graph: constants stay where
 * they are, nodes keep the names of their origins, and made-up names are marked. */
tn_status tn_name_for_package(tn_graph *graph, int opset, tn_named_graph *out, tn_error *err);

/* Sets the imports and the IR version. False when out of memory. */
bool tn_choose_versions(tn_named_graph *named, int opset);
