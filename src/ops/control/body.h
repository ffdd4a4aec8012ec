/* What the operators with subgraphs share. */
#pragma once

#include "ops/op.h"

#define TN_CONTROL_FLAGS (TN_OP_ANY_TYPE | TN_OP_IMPURE)

/* Checks how many inputs and outputs the subgraph in that attribute has. */
tn_status tn_check_body(tn_call *c, const char *attr, int64_t input_count, int64_t output_count);

/* Gives an input of a subgraph that type and shape, and nothing more. */
void tn_describe_input(tn_call *c, tn_graph *body, int index, const tn_tensor *like);

/* Infers a subgraph whose inputs are described. */
tn_status tn_infer_body(tn_call *c, const char *attr);

/* Weakens `a` to what is true of both. Gives whether it changed. */
bool tn_cover(tn_tensor *a, const tn_tensor *b);

/* Call it before inferring a subgraph once more, with weaker inputs. */
tn_status tn_count_retry(tn_call *c, tn_graph *body);
/* Whether that has happened so often that inference should start where it last ended. A retry also
 * repeats the subgraphs inside, so fresh starts would double the time with each level. */
bool tn_starts_weak(const tn_graph *body);

/* Infers a body that feeds `count` of its outputs back to its inputs, weakening those inputs until
 * they hold on every turn. */
tn_status tn_infer_recurrence(tn_call *c, int first_input, int first_output, int count);

/* Whether a tensor of one element is not zero. */
tn_status tn_read_condition(tn_call *c, const tn_tensor *condition, bool *value);

/* Allocates an output and fills it with a copy of `from`. */
tn_status tn_copy_to_output(tn_call *c, int index, const tn_tensor *from);

/* The inputs and outputs of a subgraph during one call of a kernel. */
typedef struct tn_frame {
    const tn_graph *graph;
    const tn_tensor **inputs; /* the captures are filled in */
    const tn_tensor **outputs;
} tn_frame;

tn_status tn_frame_open(tn_call *c, const char *attr, tn_frame *frame);
/* The outputs last until the next call. */
tn_status tn_frame_run(tn_call *c, const tn_frame *frame);

/* A tensor that a kernel keeps from one turn to the next. A zeroed one is empty. */
typedef struct tn_held {
    tn_tensor tensor;
    size_t capacity;
} tn_held;

tn_held *tn_held_array(tn_call *c, int count);
/* Replaces the content by a copy of `from`. */
tn_status tn_hold(tn_call *c, tn_held *held, const tn_tensor *from);
/* Adds `item` as entry number `index` of a stack. All must have one shape, which `tensor` has. */
tn_status tn_hold_next(tn_call *c, tn_held *held, size_t index, const tn_tensor *item);
/* Writes a stack of `count` entries to an output, along a new `axis`. An empty one takes its shape
 * from `like`, with 0 for each size that is not known. */
tn_status tn_stack_to_output(tn_call *c, int index, const tn_held *held, size_t count,
                             const tn_tensor *like, int64_t axis, bool reversed);
/* Inserts an axis of that size, if the rank is known. */
tn_status tn_insert_axis(tn_call *c, tn_tensor *tensor, int64_t axis, tn_dim size);
