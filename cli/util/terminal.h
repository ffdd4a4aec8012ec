/* Messages, colour and the progress bar. */
#pragma once

#include <stdio.h>

#include "util/error.h"

typedef enum cli_style { CLI_PLAIN, CLI_BOLD, CLI_RED, CLI_YELLOW } cli_style;

bool cli_wants_color(FILE *out);
/* The codes that switch to a style, or "" where colour is not wanted. */
const char *cli_paint(FILE *out, cli_style style);

/* These write to standard error, with control characters escaped. */
void cli_note(const char *format, ...) CLI_PRINTF(1);
void cli_print_error(const tn_error *err);

/* Draws a bar on standard error, if that is a terminal. Messages erase it first. */
void cli_progress(const char *activity, size_t done, size_t total);
void cli_progress_erase(void);

/* A monotonic clock. */
double cli_now_ms(void);
