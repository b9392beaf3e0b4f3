#pragma once

#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define _cleanup_(f) __attribute__((cleanup(f)))
#define _printf_(a, b) __attribute__((format(printf, a, b)))

#define ELEMENTSOF(a) (sizeof(a) / sizeof((a)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
/* a - b, or zero where that would be negative. */
#define LESS_BY(a, b) ((a) > (b) ? (a) - (b) : 0)

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

#define FOREACH_ARRAY(i, array, n) \
        for (typeof((array)[0]) *i = (array), *i##_end = i ? i + (n) : NULL; i != i##_end; i++)

#define TAKE_PTR(p)                     \
        ({                              \
                typeof(p) taken_ = (p); \
                (p) = NULL;             \
                taken_;                 \
        })

#define TAKE_FD(fd)                \
        ({                         \
                int taken_ = (fd); \
                (fd) = -EBADF;     \
                taken_;            \
        })

#define TAKE_STRUCT(s)                  \
        ({                              \
                typeof(s) taken_ = (s); \
                (s) = (typeof(s)){};    \
                taken_;                 \
        })

/* Defines FUNCp(), for _cleanup_(). */
#define DEFINE_CLEANUP(type, func)            \
        static inline void func##p(type *p) { \
                if (*p)                       \
                        func(*p);             \
        }
