/* What a model's file says of it. */
#pragma once

#include "base/json_writer.h"
#include "graph/graph.h"

/* Adds its producer, names, descriptions, version and metadata to an open object. */
void tn_write_description(tn_json *json, const tn_graph *graph);
