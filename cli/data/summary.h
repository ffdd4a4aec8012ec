/* Showing the outputs of a run to a person. */
#pragma once

#include "data/labels.h"

/* Each output's type, range and first elements. */
void cli_print_summary(cli_arena *arena, const tn_model *model, const tn_session *session);

/* The `count` best classes in each row of the first float output. */
tn_status cli_print_top(cli_arena *arena, const tn_session *session, size_t count,
                        const cli_class_names *names, tn_error *err);
