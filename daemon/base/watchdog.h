#pragma once

/* Feeds systemd's watchdog, which kills a worker that has been silent for WatchdogSec. Only the thread that has called
 * watchdog_setup() counts; in any other thread these do nothing. */

#include "base/macro.h"

void watchdog_setup(void);
/* Tells systemd that the process is alive, if that is due. Every wait in base/wait.h calls this. */
void watchdog_feed(void);

bool watchdog_long_call_begin(void);
void watchdog_long_call_end(const bool *begun);

/* Has another thread feed the watchdog until the end of the block. It is for a call into a library or the kernel that
 * cannot call back, and whose time depends on the amount of data or on a peer, such as a sync or a name lookup. A loop
 * of hde's own calls wait_check() instead, so that the watchdog still ends one that is stuck. */
#define LONG_CALL() \
        __attribute__((cleanup(watchdog_long_call_end), unused)) bool long_call_ = watchdog_long_call_begin()
