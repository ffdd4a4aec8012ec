/* What stays in float because the user said so, or because it runs on the host. */
#pragma once

#include "fit/plan.h"

typedef struct tn_exemptions {
    tn_string *names;
    size_t name_count;
    /* By address. Nodes made since the plan are known only by their origins. */
    tn_map host_origins, accelerated_nodes;
} tn_exemptions;

/* Reads the option "keep-float". `plan` is NULL unless what it left on the host is exempt. */
tn_status tn_read_exemptions(const tn_graph *graph, const tn_plan *plan, tn_exemptions *out,
                             tn_error *err);

/* The context of both is the exemptions. */
bool tn_keeps_float(void *exemptions, const tn_node *node);
/* Whether the user named the tensor or its layer, so that no reader sees it rounded. */
bool tn_is_named_to_keep(void *exemptions, const tn_value *value);

/* The value by whose name a user knows this one: itself, or what balancing has scaled. */
const tn_value *tn_known_as(const tn_value *value);
