#pragma once

/* Colour and a progress bar for a terminal. Both are turned off for a pipe or a file, if NO_COLOR is set, or if TERM is
 * "dumb". These functions check that themselves, so callers can use them unconditionally. */

#include <stdio.h>

#include "base/buffer.h"

typedef enum Colour {
        COLOUR_NONE,
        COLOUR_GOOD,
        COLOUR_WARNING,
        COLOUR_BAD,
        COLOUR_DIM,
} Colour;

/* Whether STREAM is a terminal that understands escape sequences. */
bool terminal_is_capable(FILE *stream);
/* Whether colour and progress bars are enabled for STREAM. */
bool terminal_is_decorated(FILE *stream);
/* Returns 80 by 24 if the terminal does not report its size. */
void terminal_size(FILE *stream, unsigned *ret_columns, unsigned *ret_rows);
bool terminal_is_utf8(void);

/* Returns the escape sequence that switches STREAM to COLOUR, or resets it for COLOUR_NONE. Returns "" if colour is
 * turned off. */
const char *terminal_colour(FILE *stream, Colour colour);
/* Like fprintf(), in a colour. The colour is reset before a final line break. Clears the progress bar first. */
void terminal_printf(FILE *stream, Colour colour, const char *format, ...) _printf_(3, 4);

/* Appends as much of LINE as fits in N_COLUMNS, and all of its colour sequences. Returns the number of columns used. */
unsigned terminal_put_clipped(Buffer *b, const char *line, size_t size, unsigned n_columns);

/* Draws the progress line on standard error, replacing the previous one:
 *
 *   LABEL [#####-----]  50%  DETAIL
 *
 * With a TOTAL of 0 there is no bar. The line is redrawn at most ten times a second, so frequent calls are cheap. */
void progress_show(const char *label, uint64_t done, uint64_t total, const char *detail_format, ...) _printf_(4, 5);
/* Erases the progress line, and lets the next progress_show() draw at once. Call this before printing. log_error(),
 * terminal_printf() and the end of a command already do. */
void progress_clear(void);
