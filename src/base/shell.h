/* Names in the commands that messages suggest. */
#pragma once

typedef struct tn_shell_text {
    char text[400];
} tn_shell_text;

/* The name as one word for a shell: in quotes, unless it needs none. A long one is cut short. */
tn_shell_text tn_shell_word(const char *name);
