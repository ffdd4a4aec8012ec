/* Running two graphs on the same samples. */
#pragma once

#include "tools/side_by_side.h"

typedef struct tn_verification {
    tn_comparison comparison;
    bool *is_close; /* for each output, whether it is within rounding */
    bool agrees;    /* whether all are */
} tn_verification;

/* How far the outputs of `made` are from those of `source`, which may be Graph IR, on the samples
 * in the options of the source's module. The result lives there. `out` starts as zeros. */
tn_status tn_verify_outputs(tn_graph *source, const tn_side *made, tn_verification *out,
                            tn_error *err);
/* Appends a line for each output. */
void tn_print_verification(tn_text *text, const tn_verification *verified);
