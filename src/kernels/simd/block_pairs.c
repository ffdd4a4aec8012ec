/* The product with blocks of integers, in sums of 16 bits, which every processor has. */
#if defined(TN_VEC_PORTABLE) && !defined(TN_NO_UNROLLING)
#define TN_NO_UNROLLING /* its tile would not fit the registers anyway */
#endif
#include "kernels/simd/vec_integer.h"

#define TARGET
#define add_products tn_vi_add_nibble_quads
#define total_of(sums) tn_vi_add_pairs((tn_vi){0}, sums, (tn_vi){0} + 0x10001)

#include "kernels/simd/block_product.h"

const tn_block_kernels TN_ISA(tn_block_kernels_for) = {multiply};
