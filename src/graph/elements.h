/* Elements of any numeric type, widened to double or int64_t and back. Reference kernels work on
 * the wide types, so that an operator needs one loop and not one per type.
 *
 * uint64 passes through int64_t as its bit pattern. Storing a double rounds to nearest even for
 * floats (8-bit ones saturate), truncates toward zero for integers (NaN gives 0; out of range wraps
 * after clamping to 64 bits) and tests against zero for bool. Storing an integer wraps. */
#pragma once

#include "graph/tensor.h"

/* `count` elements from element number `first` of `data`. */
void tn_load_doubles(tn_dtype dtype, const void *data, size_t first, size_t count, double *out);
void tn_load_ints(tn_dtype dtype, const void *data, size_t first, size_t count, int64_t *out);
void tn_store_doubles(tn_dtype dtype, void *data, size_t first, size_t count, const double *in);
void tn_store_ints(tn_dtype dtype, void *data, size_t first, size_t count, const int64_t *in);

double tn_get_double(const tn_tensor *tensor, size_t index);
int64_t tn_get_int(const tn_tensor *tensor, size_t index);
void tn_set_double(const tn_tensor *tensor, size_t index, double value);
void tn_set_int(const tn_tensor *tensor, size_t index, int64_t value);

/* Converts between any two real numeric types, exactly where the target allows. */
void tn_convert_elements(tn_dtype from, const void *in, tn_dtype to, void *out, size_t count);

/* The bits of a float of 16 bits or fewer. `saturate` turns overflow into the largest finite value
 * and not into infinity or NaN. float8_e8m0 rounds to nearest, ties upward. */
uint16_t tn_narrow_float_bits(tn_dtype dtype, double value, bool saturate);
double tn_narrow_float_value(tn_dtype dtype, uint16_t bits);
