/* What the graphs and manifest entries of a package are called. docs/package-format.md has more. */
#pragma once

#define TN_GRAPH_MODEL "model"
#define TN_GRAPH_CORE_FITTED "core.fitted"
#define TN_GRAPH_CORE_INT8 "core.int8"

/* "true" when the model itself, and not just its core, was quantized. */
#define TN_ENTRY_QUANTIZED "quantized"

#define TN_PART_GRAPHS                                                                             \
    {                                                                                              \
        "preamble", "core", "postamble"                                                            \
    }
