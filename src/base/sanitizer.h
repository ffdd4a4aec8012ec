/* Lets AddressSanitizer see overruns inside the blocks that we divide up ourselves. */
#pragma once

#if defined(__SANITIZE_ADDRESS__)
#define TN_ASAN 1
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define TN_ASAN 1
#endif
#endif

#ifdef TN_ASAN
#include <sanitizer/asan_interface.h>
#define TN_POISON(start, size) ASAN_POISON_MEMORY_REGION(start, size)
#define TN_UNPOISON(start, size) ASAN_UNPOISON_MEMORY_REGION(start, size)
#define TN_GUARD_GAP 16
#define TN_IS_SANITIZED true
#else
#define TN_POISON(start, size) ((void)(start), (void)(size))
#define TN_UNPOISON(start, size) ((void)(start), (void)(size))
#define TN_GUARD_GAP 0
#define TN_IS_SANITIZED false
#endif
