/* The 8-bit product on four bytes at a time: VNNI, and Neon's dot product. */
#include "kernels/simd/vec_integer.h"

#define TERMS 4
#define SHIFT TN_QUAD_SHIFT
#define TARGET TN_QUAD_TARGET
#define KERNELS TN_ISA(tn_int8_quad_kernels_for)

#if TN_QUAD_SHIFT
typedef int8_t term;
#else
typedef uint8_t term;
#endif
#define store_terms(p, codes) tn_codes_store((uint8_t *)(p), codes, 16)
#define load_weights tn_vi_load
#define add_products tn_vi_add_quads

#include "kernels/simd/int8_product.h"
