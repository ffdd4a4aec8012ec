/* The operators that read or make maps. graph/tensor.h says how those are held. */
#pragma once

#include "graph/graph.h"

/* The keys of a value that is a sequence of maps; false if no ZipMap made it. */
bool tn_find_map_keys(const tn_value *value, tn_tensor *keys);
