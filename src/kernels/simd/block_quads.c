/* The product with blocks of integers on VNNI, and on Neon's dot product. */
#if defined(TN_VEC_PORTABLE) && !defined(TN_NO_UNROLLING)
#define TN_NO_UNROLLING /* no model takes this way in plain C, so that copy stays small */
#endif
#include "kernels/simd/vec_integer.h"

#define TARGET TN_QUAD_TARGET
#define add_products tn_vi_add_quads /* codes below 16 are the same with a sign or without */
#define total_of(sums) (sums)

#include "kernels/simd/block_product.h"

const tn_block_kernels TN_ISA(tn_quad_block_kernels_for) = {multiply};
