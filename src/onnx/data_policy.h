/* Telling a file of weights from the other files that lie beside a model. */
#pragma once

#include "graph/graph.h"

typedef struct tn_data_claim {
    const char *model_name; /* of the model's file */
    const char *location;   /* as the model spells it */
    const char *target;     /* where that leads, relative to the model's folder */
    bool is_in_cache;       /* the model is a link too, into the same folder */
    const tn_value *value;  /* the first tensor that is said to lie there */
    const tn_file *file;
} tn_data_claim;

/* What the file is if it does not pass for weights, such as "hidden" or "text"; otherwise NULL. */
const char *tn_other_purpose(const tn_data_claim *claim);
