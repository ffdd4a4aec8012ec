/* What `inspect` says of a model. */
#pragma once

#include "session/load.h"

typedef struct tn_census tn_census;

/* The census lives in the model's module. */
tn_status tn_take_census(const tn_loaded *loaded, const tn_census **out, tn_error *err);
void tn_write_census_text(tn_text *out, const tn_census *c);
void tn_write_census_json(tn_text *out, const tn_census *c);
