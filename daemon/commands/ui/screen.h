#pragma once

/* The whole terminal, for a page that is drawn again and again. From screen_open() on, a signal that ends the process
 * gives the terminal back and exits with 0 at once, so the caller must have nothing to finish. Ctrl-Z gives it back
 * until the job goes on. */

#include "base/macro.h"

typedef enum ScreenEvent {
        SCREEN_DEADLINE,
        SCREEN_REDRAW, /* it was resized, or is back after Ctrl-Z */
        SCREEN_QUIT,
} ScreenEvent;

void screen_open(void);
void screen_close(void);

/* Long lines wrap. If there are too many, the last row says so, followed by HINT. */
void screen_draw(const char *text, const char *hint);
ScreenEvent screen_wait(uint64_t until_usec);
