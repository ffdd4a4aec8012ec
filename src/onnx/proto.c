/* How each field of ONNX's messages is encoded. */
#include "onnx/proto.h"

const tn_schema tn_model_schema = {
    "the model",
    {[MODEL_IR_VERSION] = TN_FIELD_VARINT,
     [MODEL_PRODUCER] = TN_FIELD_BYTES,
     [MODEL_PRODUCER_VERSION] = TN_FIELD_BYTES,
     [MODEL_DOMAIN] = TN_FIELD_BYTES,
     [MODEL_VERSION] = TN_FIELD_VARINT,
     [MODEL_DOC] = TN_FIELD_BYTES,
     [MODEL_GRAPH] = TN_FIELD_BYTES,
     [MODEL_OPSET] = TN_FIELD_BYTES,
     [MODEL_METADATA] = TN_FIELD_BYTES,
     [MODEL_FUNCTION] = TN_FIELD_BYTES},
};

const tn_schema tn_opset_schema = {
    "an opset import",
    {[OPSET_DOMAIN] = TN_FIELD_BYTES, [OPSET_VERSION] = TN_FIELD_VARINT},
};

const tn_schema tn_entry_schema = {
    "a key and value",
    {[ENTRY_KEY] = TN_FIELD_BYTES, [ENTRY_VALUE] = TN_FIELD_BYTES},
};

const tn_schema tn_graph_schema = {
    "a graph",
    {[GRAPH_NODE] = TN_FIELD_BYTES,
     [GRAPH_NAME] = TN_FIELD_BYTES,
     [GRAPH_INITIALIZER] = TN_FIELD_BYTES,
     [GRAPH_DOC] = TN_FIELD_BYTES,
     [GRAPH_INPUT] = TN_FIELD_BYTES,
     [GRAPH_OUTPUT] = TN_FIELD_BYTES,
     [GRAPH_VALUE_INFO] = TN_FIELD_BYTES,
     [GRAPH_SPARSE_INITIALIZER] = TN_FIELD_BYTES},
};

const tn_schema tn_function_schema = {
    "a function",
    {[FUNCTION_NAME] = TN_FIELD_BYTES,
     [FUNCTION_INPUT] = TN_FIELD_BYTES,
     [FUNCTION_OUTPUT] = TN_FIELD_BYTES,
     [FUNCTION_NODE] = TN_FIELD_BYTES,
     [FUNCTION_OPSET] = TN_FIELD_BYTES,
     [FUNCTION_DOMAIN] = TN_FIELD_BYTES,
     [FUNCTION_DEFAULT] = TN_FIELD_BYTES,
     [FUNCTION_OVERLOAD] = TN_FIELD_BYTES},
};

const tn_schema tn_node_schema = {
    "a node",
    {[NODE_INPUT] = TN_FIELD_BYTES,
     [NODE_OUTPUT] = TN_FIELD_BYTES,
     [NODE_NAME] = TN_FIELD_BYTES,
     [NODE_TYPE] = TN_FIELD_BYTES,
     [NODE_ATTRIBUTE] = TN_FIELD_BYTES,
     [NODE_DOMAIN] = TN_FIELD_BYTES,
     [NODE_OVERLOAD] = TN_FIELD_BYTES},
};

const tn_schema tn_attr_schema = {
    "an attribute",
    {[ATTR_NAME] = TN_FIELD_BYTES,
     [ATTR_F] = TN_FIELD_FIXED32,
     [ATTR_I] = TN_FIELD_VARINT,
     [ATTR_S] = TN_FIELD_BYTES,
     [ATTR_T] = TN_FIELD_BYTES,
     [ATTR_G] = TN_FIELD_BYTES,
     [ATTR_FLOATS] = TN_FIELD_FIXED32,
     [ATTR_INTS] = TN_FIELD_VARINT,
     [ATTR_STRINGS] = TN_FIELD_BYTES,
     [ATTR_TP] = TN_FIELD_BYTES,
     [ATTR_TYPE] = TN_FIELD_VARINT,
     [ATTR_REFERENCE] = TN_FIELD_BYTES,
     [ATTR_SPARSE] = TN_FIELD_BYTES},
};

const tn_schema tn_info_schema = {
    "a declaration",
    {[INFO_NAME] = TN_FIELD_BYTES, [INFO_TYPE] = TN_FIELD_BYTES, [INFO_DOC] = TN_FIELD_BYTES},
};

const tn_schema tn_type_schema = {
    "a type",
    {[TYPE_TENSOR] = TN_FIELD_BYTES,
     [TYPE_SEQUENCE] = TN_FIELD_BYTES,
     [TYPE_MAP] = TN_FIELD_BYTES,
     [TYPE_SPARSE] = TN_FIELD_BYTES,
     [TYPE_OPTIONAL] = TN_FIELD_BYTES},
};

const tn_schema tn_map_type_schema = {"a map type",
                                      {[MAP_KEY] = TN_FIELD_VARINT, [MAP_VALUE] = TN_FIELD_BYTES}};

const tn_schema tn_tensor_type_schema = {
    "a tensor type",
    {[TENSOR_TYPE_ELEMENT] = TN_FIELD_VARINT, [TENSOR_TYPE_SHAPE] = TN_FIELD_BYTES},
};

const tn_schema tn_wrapper_schema = {
    "a shape or type",
    {[WRAPPER_ITEM] = TN_FIELD_BYTES},
};

const tn_schema tn_dim_schema = {
    "a dimension",
    {[DIM_VALUE] = TN_FIELD_VARINT,
     [DIM_PARAM] = TN_FIELD_BYTES,
     [DIM_DENOTATION] = TN_FIELD_BYTES},
};

const tn_schema tn_tensor_schema = {
    "a tensor",
    {[TENSOR_DIMS] = TN_FIELD_VARINT,
     [TENSOR_DTYPE] = TN_FIELD_VARINT,
     [TENSOR_SEGMENT] = TN_FIELD_BYTES,
     [TENSOR_FLOATS] = TN_FIELD_FIXED32,
     [TENSOR_INT32S] = TN_FIELD_VARINT,
     [TENSOR_STRINGS] = TN_FIELD_BYTES,
     [TENSOR_INT64S] = TN_FIELD_VARINT,
     [TENSOR_NAME] = TN_FIELD_BYTES,
     [TENSOR_RAW] = TN_FIELD_BYTES,
     [TENSOR_DOUBLES] = TN_FIELD_FIXED64,
     [TENSOR_UINT64S] = TN_FIELD_VARINT,
     [TENSOR_EXTERNAL] = TN_FIELD_BYTES,
     [TENSOR_LOCATION] = TN_FIELD_VARINT},
};

const tn_schema tn_sparse_schema = {
    "a sparse tensor",
    {[SPARSE_VALUES] = TN_FIELD_BYTES,
     [SPARSE_INDICES] = TN_FIELD_BYTES,
     [SPARSE_DIMS] = TN_FIELD_VARINT},
};

const tn_schema tn_holder_schema = {
    "a sequence or optional",
    {[HOLDER_NAME] = TN_FIELD_BYTES,
     [HOLDER_KIND] = TN_FIELD_VARINT,
     [HOLDER_TENSOR] = TN_FIELD_BYTES,
     [HOLDER_SEQUENCE] = TN_FIELD_BYTES},
};
