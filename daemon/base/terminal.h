#pragma once

/* Colour and a progress bar, for a person at a terminal. Neither goes into a pipe or a file, nor anywhere if NO_COLOR
 * is set or TERM is "dumb". Callers need not ask: where it is not wanted, all this adds nothing. */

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
/* Whether they are also wanted there for colour and bars. */
bool terminal_is_decorated(FILE *stream);
/* 80 by 24 if it does not say. */
void terminal_size(FILE *stream, unsigned *ret_columns, unsigned *ret_rows);
bool terminal_is_utf8(void);

/* What switches STREAM to COLOUR, or back with COLOUR_NONE; "" unless it is decorated. */
const char *terminal_colour(FILE *stream, Colour colour);
/* fprintf() in a colour, which ends before a final line break. Takes the progress bar away first. */
void terminal_printf(FILE *stream, Colour colour, const char *format, ...) _printf_(3, 4);

/* Adds as much of one LINE as fits in N_COLUMNS, and all its colour sequences. Returns the columns that it takes. */
unsigned terminal_put_clipped(Buffer *b, const char *line, size_t size, unsigned n_columns);

/* Draws the one progress line on standard error, over the last:  LABEL [#####-----]  50%  DETAIL
 * With a TOTAL of 0 there is no bar. Call it as often as you like: it draws ten times a second at most. */
void progress_show(const char *label, uint64_t done, uint64_t total, const char *detail_format, ...) _printf_(4, 5);
/* Takes the line away, and has the next one drawn at once. Call it before printing; log_error(), terminal_printf() and
 * the end of a command do. */
void progress_clear(void);
