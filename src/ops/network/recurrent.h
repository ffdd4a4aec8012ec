/* The recurrences' inference and kernel, for operators that are variants of them. */
#pragma once

#include "ops/op.h"

/* Changes the hidden states of one direction's samples, as they enter the recurrent product. */
typedef void (*tn_state_filter)(double *hidden, size_t count);

tn_status tn_infer_recurrent_layer(tn_call *c);
double tn_recurrent_layer_cost(const tn_call *c);
/* `filter` may be NULL, and applies only to an LSTM. */
tn_status tn_run_recurrent_layer(tn_call *c, tn_state_filter filter);
