/* NumPy's .npy format, from and to bytes. */
#pragma once

#include "util/file.h"

#define CLI_NPY_MAGIC "\x93NUMPY"

enum { CLI_NPY_MAX_RANK = 32, CLI_NPY_PREFIX = 12 };

typedef struct cli_npy_header {
    tn_dtype dtype;
    char kind;        /* NumPy's letter for the type */
    size_t item_size; /* in the file */
    bool is_big_endian, is_fortran;
    int rank;
    int64_t shape[CLI_NPY_MAX_RANK];
    size_t data_size;
} cli_npy_header;

/* Where the data starts, told from the first CLI_NPY_PREFIX bytes. */
tn_status cli_npy_header_size(cli_bytes file, size_t *out, tn_error *err);
tn_status cli_npy_read_header(cli_bytes file, cli_npy_header *out, tn_error *err);

/* Copies data that is in Fortran order. */
void cli_npy_to_row_order(const cli_npy_header *header, const char *from, char *to);

/* Makes a row-major array in this machine's byte order. It may point into `data`. */
tn_status cli_npy_read_data(cli_arena *arena, const cli_npy_header *header, cli_bytes data,
                            tn_array *out, tn_error *err);

/* Reads a whole file. The array may point into it. */
tn_status cli_npy_decode(cli_arena *arena, cli_bytes file, tn_array *out, tn_error *err);

/* The type that stands for `dtype` in NumPy files: float32 for bfloat16, int8 for int4. */
tn_dtype cli_npy_dtype(tn_dtype dtype);

/* Gives a tensor's header and data; the data may point into the tensor. */
tn_status cli_npy_encode(cli_arena *arena, const tn_array *tensor, cli_bytes out[2], tn_error *err);
