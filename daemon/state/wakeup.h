#pragma once

/* Lets one process wake any number of others with one system call, through a descriptor that poll() can take.
 *
 * The waker writes a byte to a FIFO. Each listener has that FIFO in an edge-triggered epoll set of its own, which
 * becomes readable with every write. No listener reads the FIFO, so none takes a wake-up from another. The waker itself
 * removes the bytes now and then.
 *
 * Where the file system has no FIFOs, listeners poll instead, so none of this can fail. */

#include "base/clock.h"

typedef struct Wakeup Wakeup;

/* Both create the FIFO at PATH if it is missing. */
Wakeup *wakeup_open_waker(const char *path);
Wakeup *wakeup_open_listener(const char *path);
Wakeup *wakeup_free(Wakeup *w);
DEFINE_CLEANUP(Wakeup *, wakeup_free)

void wakeup_signal(Wakeup *waker);

/* Returns a descriptor that is readable from a signal until the next wakeup_wait(). If it returns -1 instead, it has
 * lowered *UNTIL_USEC to when the caller should poll. */
int wakeup_fd(const Wakeup *listener, uint64_t *until_usec);
/* Waits until there has been a signal since the last call, or until the deadline. May return early. */
int wakeup_wait(Wakeup *listener, uint64_t until_usec);
