/* Running requests, alone or with their rows stacked. */
#pragma once

#include "serve/turns.h"

/* The size of the first axis of all its inputs; 0 if they have none in common. */
int64_t serve_rows(const serve_request *request);
bool serve_can_join(const serve_job *leader, const serve_job *job);
/* Gives a reply to `first`, and to each job that follows it. */
void serve_run_batch(tn_session *session, const serve_job *first);
