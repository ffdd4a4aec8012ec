/* Making, converting and describing arrays. */
#pragma once

#include <stdio.h>

#include "util/arena.h"

bool cli_is_float(tn_dtype dtype);
bool cli_is_integer(tn_dtype dtype);
/* True of floats, integers and bool. */
bool cli_is_real(tn_dtype dtype);

size_t cli_array_bytes(const tn_array *tensor);
tn_array cli_array_new(cli_arena *arena, tn_dtype dtype, int rank, const int64_t *shape);
/* Copies strings and the items of a sequence too. */
tn_array cli_array_copy(cli_arena *arena, const tn_array *array);
tn_status cli_array_as(cli_arena *arena, const tn_array *from, tn_dtype dtype, tn_array *out,
                       tn_error *err);

typedef struct cli_statistics {
    double least, most, mean; /* of the finite elements; NaN if there are none */
    size_t nans, infinities;
} cli_statistics;

/* Of a real tensor. */
cli_statistics cli_array_statistics(const tn_array *tensor);

/* "float32[1, 3]", "sequence of 2 float32" or "none". */
const char *cli_describe_array(cli_arena *arena, const tn_array *array);
/* "float32[batch, 3]", with bounds where there are any. */
const char *cli_describe_port(cli_arena *arena, const tn_port *port);
/* "[1, 3]", which is JSON too. */
const char *cli_describe_shape(cli_arena *arena, int rank, const int64_t *shape);

/* Prints "dtype" and "shape" as members of a JSON object. */
void cli_put_json_type(FILE *out, const tn_array *array);

/* Whether a run may give the port a tensor of this shape. */
bool cli_port_accepts(const tn_port *port, int rank, const int64_t *shape);

/* Adds the list of the model's inputs to a message. */
void cli_append_expected(tn_error *err, const tn_model *model);
