/* What is known about a value: partly while compiling, wholly while running. */
#pragma once

#include "base/limits.h"
#include "graph/dim.h"
#include "graph/dtype.h"

#define TN_UNKNOWN_RANK (-1)

/* Integer tensors of up to this many elements are followed element by element. */
#define TN_MAX_SYMBOLIC (2 * TN_MAX_RANK)

typedef struct tn_tensor {
    tn_dtype dtype; /* TN_UNDEFINED only downstream of an unknown operator */
    int rank;
    tn_dim dims[TN_MAX_RANK];

    /* Dense, row-major and aligned; NULL until known, and never NULL once known, even if empty. */
    void *data;
    /* While compiling: the elements of a small integer or bool tensor, when only some are numbers.
     */
    const tn_dim *symbolic;

    /* A sequence has rank 1, dims[0] items and their dtype; `data` holds `const tn_tensor *`. */
    bool is_sequence;
    bool is_optional; /* part of the type */
    bool is_absent;   /* an optional that holds nothing; its shape is [0] */

    /* If not TN_UNDEFINED, it stands for maps. One map is a sequence of its keys and its values; a
     * sequence of maps is a matrix of values, whose keys are the labels of its ZipMap. */
    tn_dtype key_dtype;

    /* In a declaration with no dtype, such as nested sequences': the type as the file encodes it.
     */
    const tn_string *foreign_type;
} tn_tensor;

/* The rank and every dimension are numbers. */
bool tn_shape_is_known(const tn_tensor *tensor);
/* Provably the same shape. */
bool tn_shape_same(const tn_tensor *a, const tn_tensor *b);
void tn_set_shape(tn_tensor *tensor, int rank, const tn_dim *dims);
/* That rank, which may be TN_UNKNOWN_RANK, with every dimension unknown. */
void tn_set_rank(tn_tensor *tensor, int rank);
/* The type and shape of `from`, without its elements. */
void tn_set_like(tn_tensor *tensor, const tn_tensor *from);

/* These need a known shape. Inference has checked that no product of dimensions overflows. */
size_t tn_count(const tn_tensor *tensor);
size_t tn_count_between(const tn_tensor *tensor, int first_axis, int end_axis);
size_t tn_element_size(const tn_tensor *tensor);
size_t tn_byte_size(const tn_tensor *tensor);
void tn_strides(const tn_tensor *tensor, int64_t *strides); /* in elements */

/* Refuses negative sizes, and shapes whose known sizes multiply beyond what can be addressed. */
tn_status tn_shape_check(const tn_tensor *tensor, tn_error *err);

/* Copies the elements of an integer or bool tensor, TN_DIM_UNKNOWN for each that is not known.
 * Gives their count, or -1 if that is unknown or above `capacity`, or `tensor` is NULL. */
int tn_read_dims(const tn_tensor *tensor, tn_dim *out, int capacity);
/* The same, but -1 too unless every element is a number. */
int tn_read_ints(const tn_tensor *tensor, int64_t *out, int capacity);

/* "float32[batch,3,224,224]" and "[2,3]", for messages. `dims` may be NULL. */
typedef struct tn_label {
    char text[200];
} tn_label;
tn_label tn_tensor_label(const tn_dims *dims, const tn_tensor *tensor);
tn_label tn_shape_label(const tn_dims *dims, int rank, const tn_dim *shape);

/* Between the public view and this one. Neither copies elements; `arena` gets a sequence's items.
 * The array refers to the tensor's dimensions. */
tn_status tn_tensor_from_array(const tn_array *array, tn_arena *arena, tn_tensor *out,
                               tn_error *err);
tn_status tn_tensor_to_array(const tn_tensor *tensor, tn_arena *arena, tn_array *out,
                             tn_error *err);
