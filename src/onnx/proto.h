/* The messages of onnx.proto and onnx-data.proto: their field numbers and how each is encoded. */
#pragma once

#include "onnx/wire.h"

/* The largest message that other readers of Protocol Buffers accept. */
#define TN_LARGEST_MESSAGE ((uint64_t)INT32_MAX)

/* In a package, a tensor's only external-data entry has this key and the weight's number. */
#define TN_WEIGHT_KEY "weight"
/* In a package, this starts the name of a value that the source did not name. */
#define TN_UNNAMED_MARK '\x01'
/* In a package, input axes of one name must be equal, except those with this denotation. */
#define TN_OWN_SIZE_MARK "own"
/* In a package, a value_info with this doc string is an input that was compiled as a constant. */
#define TN_FROZEN_MARK "frozen"

enum {
    MODEL_IR_VERSION = 1,
    MODEL_PRODUCER = 2,
    MODEL_PRODUCER_VERSION = 3,
    MODEL_DOMAIN = 4,
    MODEL_VERSION = 5,
    MODEL_DOC = 6,
    MODEL_GRAPH = 7,
    MODEL_OPSET = 8,
    MODEL_METADATA = 14,
    MODEL_FUNCTION = 25
};
enum { OPSET_DOMAIN = 1, OPSET_VERSION = 2 };
enum { ENTRY_KEY = 1, ENTRY_VALUE = 2 };
enum {
    GRAPH_NODE = 1,
    GRAPH_NAME = 2,
    GRAPH_INITIALIZER = 5,
    GRAPH_DOC = 10,
    GRAPH_INPUT = 11,
    GRAPH_OUTPUT = 12,
    GRAPH_VALUE_INFO = 13,
    GRAPH_SPARSE_INITIALIZER = 15
};
enum {
    FUNCTION_NAME = 1,
    FUNCTION_INPUT = 4,
    FUNCTION_OUTPUT = 5,
    FUNCTION_NODE = 7,
    FUNCTION_OPSET = 9,
    FUNCTION_DOMAIN = 10,
    FUNCTION_DEFAULT = 11,
    FUNCTION_OVERLOAD = 13
};
enum {
    NODE_INPUT = 1,
    NODE_OUTPUT = 2,
    NODE_NAME = 3,
    NODE_TYPE = 4,
    NODE_ATTRIBUTE = 5,
    NODE_DOMAIN = 7,
    NODE_OVERLOAD = 8
};
enum {
    ATTR_NAME = 1,
    ATTR_F = 2,
    ATTR_I = 3,
    ATTR_S = 4,
    ATTR_T = 5,
    ATTR_G = 6,
    ATTR_FLOATS = 7,
    ATTR_INTS = 8,
    ATTR_STRINGS = 9,
    ATTR_TP = 14,
    ATTR_TYPE = 20,
    ATTR_REFERENCE = 21,
    ATTR_SPARSE = 22
};
/* Values of ATTR_TYPE that tn_attr_kind lacks. */
enum { ATTR_TYPE_GRAPHS = 10, ATTR_TYPE_SPARSE = 11 };
enum { INFO_NAME = 1, INFO_TYPE = 2, INFO_DOC = 3 };
enum { TYPE_TENSOR = 1, TYPE_SEQUENCE = 4, TYPE_MAP = 5, TYPE_SPARSE = 8, TYPE_OPTIONAL = 9 };
enum { MAP_KEY = 1, MAP_VALUE = 2 };
enum { TENSOR_TYPE_ELEMENT = 1, TENSOR_TYPE_SHAPE = 2 };
/* The only field of a shape, a sequence type and an optional type. */
enum { WRAPPER_ITEM = 1 };
enum { DIM_VALUE = 1, DIM_PARAM = 2, DIM_DENOTATION = 3 };
enum {
    TENSOR_DIMS = 1,
    TENSOR_DTYPE = 2,
    TENSOR_SEGMENT = 3,
    TENSOR_FLOATS = 4,
    TENSOR_INT32S = 5,
    TENSOR_STRINGS = 6,
    TENSOR_INT64S = 7,
    TENSOR_NAME = 8,
    TENSOR_RAW = 9,
    TENSOR_DOUBLES = 10,
    TENSOR_UINT64S = 11,
    TENSOR_EXTERNAL = 13,
    TENSOR_LOCATION = 14
};
enum { LOCATION_EXTERNAL = 1 };
enum { SPARSE_VALUES = 1, SPARSE_INDICES = 2, SPARSE_DIMS = 3 };
/* A sequence and an optional have the same fields. */
enum { HOLDER_NAME = 1, HOLDER_KIND = 2, HOLDER_TENSOR = 3, HOLDER_SEQUENCE = 5 };
enum { HOLDS_TENSOR = 1, HOLDS_SEQUENCE = 3 };

extern const tn_schema tn_model_schema, tn_opset_schema, tn_entry_schema, tn_graph_schema,
    tn_function_schema, tn_node_schema, tn_attr_schema, tn_info_schema, tn_type_schema,
    tn_map_type_schema, tn_tensor_type_schema, tn_wrapper_schema, tn_dim_schema, tn_tensor_schema,
    tn_sparse_schema, tn_holder_schema;
