/* The 8-bit product on pairs of 16-bit integers, which every processor can do. */
#include "kernels/simd/vec_integer.h"

#define TERMS 2
#define SHIFT 0
#define TARGET
#define KERNELS TN_ISA(tn_int8_pair_kernels_for)

typedef int16_t term;
#define store_terms tn_codes_store_as_halves
#define load_weights tn_vi_load_pairs
#define add_products tn_vi_add_pairs

#include "kernels/simd/int8_product.h"
