/* Turning a photo into the tensor that a model's input takes. */
#pragma once

#include "command.h"
#include "util/file.h"

/* Also true of formats that are only recognized in order to name them. */
bool cli_is_picture(cli_bytes file);

/* Decodes, turns upright, resizes and normalizes, as the call's picture flags ask. */
tn_status cli_picture_to_array(const cli_call *call, cli_arena *arena, cli_bytes file,
                               const tn_port *port, tn_array *out, tn_error *err);
