/* The memory plan: where in one block each value lies, so that those alive together do not meet. */
#pragma once

#include "runtime/program.h"

/* When a step's results are known, for one set of input shapes. */
typedef enum tn_timing {
    TN_GIVEN,   /* an input of the graph */
    TN_EARLY,   /* constant, or computed once from the shapes */
    TN_PLANNED, /* its shape is known before the run */
    TN_LATE     /* its shape depends on data */
} tn_timing;

typedef struct tn_place {
    tn_timing timing;
    size_t offset, size; /* of a planned root; a late one has a size too */
    void *block;         /* of a late root, while it is alive */
    bool is_outside;     /* a planned output that lies in the caller's memory */
} tn_place;

typedef struct tn_gap {
    size_t offset, size;
} tn_gap;

/* Sets the offset and size of each planned root, given the shapes in `tensors`, and gives the size
 * of the block; SIZE_MAX if that overflows. `gaps` is room for one more than the slot count. With
 * `hands_over`, large outputs get no place. */
size_t tn_plan_memory(const tn_program *program, const tn_tensor *tensors, tn_place *places,
                      tn_gap *gaps, bool hands_over);

/* Whether the slot is an output that may be written straight into memory of the caller's. */
bool tn_is_worth_handing_over(const tn_program *program, int slot, const tn_tensor *tensor);
