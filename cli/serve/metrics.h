/* Counting requests, for Prometheus. */
#pragma once

#include "serve/models.h"
#include "serve/reply.h"

void serve_count(serve_model *model, unsigned status, double milliseconds);
void serve_reply_metrics(serve_reply *reply, const serve_models *models, size_t waiting,
                         size_t connections);
