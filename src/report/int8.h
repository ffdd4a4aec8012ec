/* What quantizing cost, for people and for programs. */
#pragma once

#include "base/json_writer.h"
#include "quantize/calibrate.h"

/* One sentence, with no line's end. */
void tn_print_int8_figures(tn_text *text, const tn_int8_outcome *outcome);
/* That, and lines on what was repaired and on the schemes. */
void tn_print_int8(tn_text *text, const tn_int8_outcome *outcome);
/* The member "int8". */
void tn_write_int8(tn_json *json, const tn_int8_outcome *outcome);

/* TN_UNSUPPORTED, naming the tensors to blame, if the outcome is below its floor. */
tn_status tn_require_floor(const tn_int8_outcome *outcome, tn_error *err);
