/* The table of MLX's primitives. primitives.def holds it and explains the notation. */
#pragma once

#include "mlx/reader.h"

typedef struct tn_mlx_primitive {
    const char *name, *inputs, *outputs, *arguments;
    tn_infer_fn infer;
    tn_rule_fn rule;
    const char *listed, *becomes;
} tn_mlx_primitive;

/* The codes of Reduce, and of Scatter, Scan and SliceUpdate. */
enum { TN_MLX_ALL, TN_MLX_ANY, TN_MLX_SUM, TN_MLX_PRODUCT, TN_MLX_LEAST, TN_MLX_GREATEST };
enum { TN_MLX_MAX, TN_MLX_MIN, TN_MLX_ADD, TN_MLX_MULTIPLY, TN_MLX_REPLACE };

/* The codes of BitwiseBinary. */
enum { TN_MLX_AND, TN_MLX_OR, TN_MLX_XOR, TN_MLX_SHIFT_LEFT, TN_MLX_SHIFT_RIGHT };

/* A node with this string attribute is refused, for that reason. */
#define TN_MLX_REFUSAL "refusal"

const tn_mlx_primitive *tn_mlx_primitives(size_t *count);
/* NULL for a name that tenon does not know, and for a node of another domain. */
const tn_mlx_primitive *tn_mlx_find(const char *name);
const tn_mlx_primitive *tn_mlx_primitive_of(const tn_node *node);

/* Whether `node`, which may be NULL, is that primitive; and the producer of `value` if it is. */
bool tn_mlx_is(const tn_node *node, const char *name);
tn_node *tn_mlx_made_by(const tn_value *value, const char *name);
/* Whether the operands of the node, which may be of any domain, broadcast against each other. */
bool tn_mlx_is_elementwise(const tn_node *node);

/* How many operands a pattern allows; `*most` is INT_MAX for no bound. */
void tn_mlx_operand_range(const char *pattern, int *least, int *most);
/* The letter of operand `index` among `count`, a number that the pattern allows. */
char tn_mlx_operand_letter(const char *pattern, int count, int index);

/* Whether the type or rank of an input is unknown, as it is after an unknown primitive. */
bool tn_mlx_follows_unknown(const tn_node *node);

/* The one rule of every entry: the checks that all share, and then the primitive's own rule. */
void tn_mlx_lower_node(tn_builder *b, const tn_node *node);

#define PRIMITIVE(name, inputs, outputs, arguments, infer, rule, listed, becomes)                  \
    void rule(tn_builder *b, const tn_node *node);
#include "mlx/primitives.def"

tn_status tn_mlx_infer_elementwise(tn_call *c);
tn_status tn_mlx_infer_arange(tn_call *c);
tn_status tn_mlx_infer_broadcast(tn_call *c);
tn_status tn_mlx_infer_random_bits(tn_call *c);
tn_status tn_mlx_infer_guarded(tn_call *c);
tn_status tn_mlx_infer_fft(tn_call *c);
tn_status tn_mlx_infer_part(tn_call *c);
tn_status tn_mlx_infer_factors(tn_call *c);
