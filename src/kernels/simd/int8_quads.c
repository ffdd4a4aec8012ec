/* The 8-bit product on four bytes at a time: VNNI, and Neon's dot product. */
#if defined(TN_VEC_PORTABLE) && !defined(TN_NO_UNROLLING)
#define TN_NO_UNROLLING /* no model takes this way in plain C, so that copy stays small */
#endif
#include "kernels/simd/vec_integer.h"

#define TERMS 4
#define SHIFT TN_QUAD_SHIFT
#define TARGET TN_QUAD_TARGET

#if TN_QUAD_SHIFT
typedef int8_t term;
#else
typedef uint8_t term;
#endif
#define store_terms(p, codes) tn_codes_store((uint8_t *)(p), codes, 16)
#define add_products(sum, a, w) tn_vi_add_quads(sum, a, tn_vi_load(w))

#include "kernels/simd/int8_product.h"

const tn_int8_product_kernels TN_ISA(tn_int8_quad_kernels_for) = {TERMS, SHIFT, gather, multiply,
                                                                  NULL};
