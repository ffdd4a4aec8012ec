/* Names in the commands that messages suggest. People paste those, so a name must run nothing. */
#include "base/shell.h"

#include "base/text.h"

#define HARMLESS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.,:/@+%"
#define LONGEST_NAME 80 /* which fits even if each byte takes four */

tn_shell_text tn_shell_word(const char *name)
{
    tn_shell_text word = {""};
    const char *quote = name[0] && !name[strspn(name, HARMLESS)] ? "" : "'";
    size_t used = (size_t)snprintf(word.text, sizeof word.text, "%s", quote);
    for (size_t at = 0, size = strnlen(name, LONGEST_NAME); at < size;) {
        size_t length = tn_printable_length(name + at, size - at), room = sizeof word.text - used;
        if (name[at] == '\'')
            used += (size_t)snprintf(word.text + used, room, "'\\''");
        else if (length > 0)
            used += (size_t)snprintf(word.text + used, room, "%.*s", (int)length, name + at);
        else
            used += (size_t)snprintf(word.text + used, room, "\\x%02x", (unsigned char)name[at]);
        at += TN_MAX(length, 1);
    }
    snprintf(word.text + used, sizeof word.text - used, "%s", quote);
    return word;
}
