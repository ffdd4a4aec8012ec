/* Messages, colour and the progress bar. */
#include "util/terminal.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "util/text.h"

static struct {
    int columns; /* 0 when no bar is showing */
    double drawn_ms;
} bar;

bool cli_wants_color(FILE *out)
{
    const char *no_color = getenv("NO_COLOR"), *term = getenv("TERM");
    return isatty(fileno(out)) && !(no_color && *no_color) && !(term && !strcmp(term, "dumb"));
}

const char *cli_paint(FILE *out, cli_style style)
{
    static const char *const codes[] = {[CLI_PLAIN] = "\033[0m",
                                        [CLI_BOLD] = "\033[1m",
                                        [CLI_RED] = "\033[1;31m",
                                        [CLI_YELLOW] = "\033[33m"};
    return cli_wants_color(out) ? codes[style] : "";
}

static void print_message(const char *label, cli_style style, const char *message)
{
    cli_progress_erase();
    fflush(stdout);
    fprintf(stderr, "%s%s:%s ", cli_paint(stderr, style), label, cli_paint(stderr, CLI_PLAIN));
    do {
        size_t length = strcspn(message, "\n");
        cli_put_escaped(stderr, message, length);
        fputc('\n', stderr);
        message += length + (message[length] == '\n');
    } while (*message);
}

void cli_note(const char *format, ...)
{
    tn_error note;
    va_list args;
    va_start(args, format);
    cli_error_vset(&note, TN_OK, format, args);
    va_end(args);
    print_message("note", CLI_YELLOW, note.message);
}

void cli_print_error(const tn_error *err)
{
    print_message("tenon", CLI_RED, err->message);
}

void cli_progress(const char *activity, size_t done, size_t total)
{
    static const char filled[] = "##############################";
    const int width = (int)strlen(filled);
    const double redraw_ms = 50;
    bool is_fresh = bar.columns > 0 && done < total && cli_now_ms() - bar.drawn_ms < redraw_ms;
    if (is_fresh || !isatty(STDERR_FILENO))
        return;
    cli_progress_erase();
    bar.columns = fprintf(stderr, "%s [%-*.*s] %zu/%zu", activity, width,
                          (int)(done * (size_t)width / total), filled, done, total);
    bar.drawn_ms = cli_now_ms();
    fflush(stderr);
}

void cli_progress_erase(void)
{
    if (bar.columns > 0) {
        fprintf(stderr, "\r%*s\r", bar.columns, "");
        fflush(stderr);
    }
    bar.columns = 0;
}

double cli_now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}
