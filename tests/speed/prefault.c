/* Linked into the programs of a build with AddressSanitizer, to make short runs cheaper.
 *
 * The sanitizer keeps several megabytes of tables in .bss. It writes all over them, and the leak check at exit reads
 * them whole. Page by page, that causes over a third of a short run's page faults. This file asks for huge pages there,
 * and has the rest mapped in one call. A kernel that can do neither only makes the run slower. */

#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PAGE_BYTES 4096

/* The linker sets these to the borders of .bss. */
extern char edata[], end[];

const char *__asan_default_options(void);

/* The sanitizer calls this before it has touched its tables. Its checks and its interceptors do not work yet. */
__attribute__((no_sanitize("address", "undefined"))) const char *__asan_default_options(void) {
        uintptr_t first = (uintptr_t) edata / PAGE_BYTES * PAGE_BYTES, size = (uintptr_t) end - first;

        (void) syscall(SYS_madvise, first, size, MADV_HUGEPAGE);
        (void) syscall(SYS_madvise, first, size, MADV_POPULATE_READ);
        return "";
}
