/* Preloaded into the tests' PostgreSQL servers, to make short sessions cheaper.
 *
 * A server process has done all its own cleaning up when it calls exit(). The destructors of its libraries would then
 * free memory that it shares with the postmaster, which makes the kernel copy those pages first. That is over a quarter
 * of the cost of a short session. */

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void exit(int status) {
        (void) fflush(NULL);
        _exit(status);
}
