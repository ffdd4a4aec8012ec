/* Finding an operator's entry and signature. */
#pragma once

#include "ops/op.h"

/* Sorted by domain, name and opset. */
typedef struct tn_op_table {
    const tn_op **ops;
    size_t count;
} tn_op_table;

/* Each set is a list of families that ends with NULL. */
typedef const tn_op_family *const *tn_op_set;

extern const tn_op_family *const tn_tensor_families[];  /* ops/tensor/ */
extern const tn_op_family *const tn_network_families[]; /* ops/network/ */
extern const tn_op_family *const tn_control_families[]; /* ops/control/ */
extern const tn_op_family *const tn_ml_families[];      /* ops/ml/ */

/* Gives the module a table of the sets above and `extra`, which may be NULL. */
tn_status tn_module_add_operators(tn_module *module, tn_op_set extra, tn_error *err);

/* The entry that holds at `opset`, or NULL. */
const tn_op *tn_find_op(const tn_op_table *table, const char *domain, const char *name, int opset);
/* The last opset at which an entry holds. */
int tn_op_until(const tn_op_table *table, const tn_op *op);

/* The signature of an operator of ONNX's own domain at `opset`; NULL if it has none there, because
 * it comes later or was withdrawn. */
const tn_signature *tn_find_signature(const char *name, int opset);
/* Every such signature, sorted by name and opset. A withdrawal has NULL outputs. */
const tn_signature *tn_all_signatures(size_t *count);

/* Sets the node's entry and signatures from its domain, type and opset, and checks its attributes
 * and the number of its inputs and outputs. An unknown operator is no error. */
tn_status tn_resolve(const tn_module *module, tn_node *node, tn_error *err);

/* Checks the types of the node's inputs, and gives each output the type that they imply. */
tn_status tn_apply_signature(const tn_node *node, tn_error *err);

/* Whether the node, written at that opset of ONNX's own domain, is valid and means the same once
 * the attributes that tn_opset_has_attr() denies are left out; those are then at their defaults. A
 * node of another domain always is. */
bool tn_fits_opset(const tn_module *module, const tn_node *node, int opset);
bool tn_opset_has_attr(const tn_node *node, int opset, const char *name);

/* Whether the cpu target takes the node as it is. */
bool tn_is_primitive(const tn_node *node);
/* Whether a resolved node computes on half-precision inputs, which the cpu target does in float32.
 */
bool tn_needs_widening(const tn_node *node);
