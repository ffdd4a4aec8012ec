/* Reading an ONNX file without its weights. */
#pragma once

#include "base/file.h"

/* Raw data and packed floats of this many bytes stay in the file until they are needed. */
#define TN_LEAST_LEFT_IN_FILE ((size_t)16 << 10)

/* Fetches all that the reader parses. A fault in the encoding is left for the reader to name. */
tn_status tn_fetch_outline(const tn_file *file, tn_error *err);
