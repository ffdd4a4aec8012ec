/* Handing a tool's text to the caller. */
#pragma once

#include "base/text.h"

/* Takes over `text`, even on failure. `out` may be NULL. */
tn_status tn_report_create(tn_text *text, bool passed, tn_report **out, tn_error *err);

/* Reads the option "format" for a tool that offers text and JSON. */
tn_status tn_wants_json(const tn_options *options, bool *json, tn_error *err);
