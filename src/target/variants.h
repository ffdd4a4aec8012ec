/* The variants of a target: reading their names, and choosing one of each group. */
#pragma once

#include "target/reader.h"

/* Adds the variants that the reader's document declares to the target's. */
tn_status tn_declare_variants(const tn_reader *r);

/* `names` is "a" or "a:b", and may be empty. */
tn_status tn_set_default_variants(tn_target *target, const char *names, tn_error *err);
tn_status tn_choose_variants(tn_target *target, const char *names, tn_error *err);

/* Gives each group with no choice its default, and sets the target's names. */
tn_status tn_settle_variants(const tn_reader *r);

/* Calls `read` on each map of settings in the reader's document that holds for the chosen variants:
 * the file's own first, and a variant's after those of the one that it is like. */
tn_status tn_each_layer(const tn_reader *r, tn_status (*read)(const tn_reader *, const tn_yaml *));
