/* Ctrl-C and SIGTERM. */
#include "util/interrupt.h"

#include <signal.h>
#include <stdatomic.h>

/* Atomic, because the handler may run on one of the library's threads. */
static atomic_int holds, pending;
static tn_session *_Atomic running;

/* Dying of the signal, unlike exiting, also stops the shell loop that called us. */
static void die_of(int number)
{
    signal(number, SIG_DFL);
    raise(number);
}

static void on_signal(int number)
{
    tn_session *session = running;
    if (atomic_exchange(&pending, number) != 0 || holds == 0)
        die_of(number);
    else if (session)
        tn_session_cancel(session);
}

void cli_interrupt_install(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    const struct sigaction ours = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        struct sigaction inherited;
        if (sigaction(numbers[i], NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
            sigaction(numbers[i], &ours, NULL);
    }
    signal(SIGXFSZ, SIG_IGN); /* a write beyond `ulimit -f` then fails as on a full disk */
}

void cli_interrupt_hold(tn_session *session)
{
    if (session)
        running = session;
    holds++;
}

void cli_interrupt_release(void)
{
    if (--holds > 0)
        return;
    running = NULL;
    if (pending != 0)
        die_of(pending);
}
