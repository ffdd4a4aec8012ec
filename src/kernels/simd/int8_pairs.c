/* The 8-bit product on pairs of 16-bit integers, which every processor can do. */
#include "kernels/simd/vec_integer.h"

#define TERMS 2
#define SHIFT 0
#define TARGET

typedef int16_t term;
#define store_terms tn_codes_store_as_halves
#define add_products(sum, a, w) tn_vi_add_pairs(sum, a, tn_vi_load_pairs(w))

#include "kernels/simd/int8_product.h"

const tn_int8_product_kernels TN_ISA(tn_int8_pair_kernels_for) = {TERMS, SHIFT, gather, multiply,
                                                                  NULL};
