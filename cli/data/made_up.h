/* Inputs for a run that was given none. */
#pragma once

#include "data/inputs.h"

/* Floats are seeded normal numbers; integers and free dimensions are 1. A note says so. */
tn_status cli_make_up_inputs(cli_inputs *inputs, tn_error *err);
