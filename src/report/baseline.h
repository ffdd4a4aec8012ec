/* Holding a check against an earlier report, so that only what got worse fails. */
#pragma once

#include "base/json_reader.h"
#include "report/check.h"

typedef struct tn_baseline {
    const tn_json_value *first; /* the reports of single models; NULL if there is no baseline */
    bool is_single;             /* they are all of one model */
} tn_baseline;

/* Reads the file that the option "baseline" names, if any: what `check --json` printed. */
tn_status tn_read_baseline(tn_arena *arena, const tn_options *options, tn_baseline *out,
                           tn_error *err);

/* If the baseline has the result's model and target, the result passes unless it is worse. With
 * `is_alone`, a baseline of one model stands for this one under any name. */
tn_status tn_apply_baseline(const tn_baseline *baseline, bool is_alone, tn_check_result *result,
                            tn_error *err);
