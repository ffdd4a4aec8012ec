/* Calling the C library in the "C" locale. Only the calling thread's is changed, and only for the
 * call, so neither the application's callbacks nor its other threads notice. */
#define TN_NEEDS_HOST_LOCALE
#include "base/c_locale.h"

#include <locale.h>
#ifdef __APPLE__
#include <xlocale.h>
#endif

/* Gives the locale to go back to. glibc and musl have "C" ready, and allocate nothing. */
static locale_t enter_c_locale(void)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    return plain ? uselocale(plain) : (locale_t)0;
}

static void leave_c_locale(locale_t host)
{
    if (host)
        freelocale(uselocale(host));
}

int tn_vsnprintf(char *out, size_t size, const char *format, va_list args)
{
    locale_t host = enter_c_locale();
    int length = vsnprintf(out, size, format, args);
    leave_c_locale(host);
    return length;
}

int tn_snprintf(char *out, size_t size, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    int length = tn_vsnprintf(out, size, format, args);
    va_end(args);
    return length;
}

int tn_sscanf(const char *text, const char *format, ...)
{
    locale_t host = enter_c_locale();
    va_list args;
    va_start(args, format);
    int count = vsscanf(text, format, args);
    va_end(args);
    leave_c_locale(host);
    return count;
}

double tn_strtod(const char *text, char **end)
{
    locale_t host = enter_c_locale();
    double value = strtod(text, end);
    leave_c_locale(host);
    return value;
}

int tn_strncasecmp(const char *a, const char *b, size_t most)
{
    for (size_t i = 0; i < most; i++) {
        int difference = tn_tolower((unsigned char)a[i]) - tn_tolower((unsigned char)b[i]);
        if (difference != 0 || !a[i])
            return difference;
    }
    return 0;
}
