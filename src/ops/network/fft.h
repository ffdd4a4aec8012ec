/* The fast Fourier transform, of any length. */
#pragma once

#include "ops/op.h"

typedef struct tn_complex {
    double re, im;
} tn_complex;

/* A length with a large prime factor is done as a convolution of a longer, smooth one. */
typedef struct tn_fft {
    size_t length, padded; /* `padded` is `length` if there is no convolution */
    tn_complex *roots;     /* e^(-2πik / padded) */
    tn_complex *chirp, *chirp_spectrum;
    const tn_pool *pool; /* a transform gives up if it is stopped */
} tn_fft;

/* Plans a length of at least 1 in the call's scratch memory. */
tn_status tn_fft_plan(tn_call *c, size_t length, tn_fft *out);

/* Transforms the first `length` numbers of `data`, which has room for 2 * padded. Gives where in
 * there the result is. */
tn_complex *tn_fft_forward(const tn_fft *fft, tn_complex *data);
