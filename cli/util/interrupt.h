/* Ctrl-C and SIGTERM. They end the program at once, except where it has to tidy up first. */
#pragma once

#include "tenon.h"

void cli_interrupt_install(void);

/* Until the matching release, a signal only cancels the run of `session`, which may be NULL. A
 * second signal still ends the program. */
void cli_interrupt_hold(tn_session *session);

/* Ends the program if a signal came and this was the outermost hold. */
void cli_interrupt_release(void);
