/* Finds libmicrohttpd's functions. */
#include "serve/http_library.h"

#include <dlfcn.h>

/* A build that links the library names none, and NULL stands for the program itself. */
#ifndef SERVE_HTTP_LIBRARY
#define SERVE_HTTP_LIBRARY NULL
#endif

serve_http_library mhd;

tn_status serve_open_http_library(tn_error *err)
{
    void *library = dlopen(SERVE_HTTP_LIBRARY, RTLD_NOW);
    bool is_whole = library;
#define FIND(name) is_whole = is_whole && (mhd.name = dlsym(library, "MHD_" #name));
    SERVE_EACH_HTTP_FUNCTION(FIND)
    return is_whole
               ? TN_OK
               : cli_fail(err, TN_IO, "serving needs libmicrohttpd; install it (%s)", dlerror());
}
