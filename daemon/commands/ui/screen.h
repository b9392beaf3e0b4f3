#pragma once

/* Full-screen output for a page that is redrawn repeatedly. After screen_open(), a terminating signal restores the
 * terminal and exits with 0 at once, so the caller must have no cleanup to do. Ctrl-Z restores the terminal until the
 * job is resumed. */

#include "base/macro.h"

typedef enum ScreenEvent {
        SCREEN_DEADLINE,
        SCREEN_REDRAW, /* the terminal was resized, or the job was resumed after Ctrl-Z */
        SCREEN_QUIT,
} ScreenEvent;

void screen_open(void);
void screen_close(void);

/* Long lines wrap. If there are too many, the last row says so, followed by HINT. */
void screen_draw(const char *text, const char *hint);
ScreenEvent screen_wait(uint64_t until_usec);
