#pragma once

/* Feeds systemd's watchdog, which kills a worker that has not reported for WatchdogSec. These functions act only in the
 * thread that called watchdog_setup(); in any other thread they do nothing. */

#include "base/macro.h"

void watchdog_setup(void);
/* Tells systemd that the process is alive, if that is due. Every wait in base/wait.h calls this. */
void watchdog_feed(void);

bool watchdog_long_call_begin(void);
void watchdog_long_call_end(const bool *begun);

/* Has a helper thread feed the watchdog until the end of the block. Use this around a library or system call that
 * offers no callback and whose duration depends on the amount of data or on a peer, such as a sync or a name lookup.
 * Loops in hde's own code call wait_check() instead, so that the watchdog still kills a process that is stuck in
 * one. */
#define LONG_CALL() \
        __attribute__((cleanup(watchdog_long_call_end), unused)) bool long_call_ = watchdog_long_call_begin()
