#pragma once

/* Names as people write them in SQL. */

#include "base/buffer.h"

/* The length of the white space character at S, or 0. No-break, zero-width and full-width spaces count. */
size_t blank_size(const char *s);
const char *blanks_skip(const char *s);

/* Reads the name at *TEXT and advances past it. The name is folded to lower case unless it is in double quotes. Returns
 * NULL if there is no name, or if its quotes are empty or not closed. */
char *identifier_take(const char **text);
/* Reads the text between the quote at *TEXT and the closing quote. A doubled quote stands for one. Returns NULL if
 * there is no closing quote. */
char *quoted_take(const char **text);

/* Folds ASCII letters, whatever the locale is. */
/* NAME_hde_NUMBER, for an object that has to give up its name. It fits in every database. */
char *identifier_substitute(const char *name, uint64_t number);

static inline char ascii_lower(char c) {
        return c >= 'A' && c <= 'Z' ? (char) (c - 'A' + 'a') : c;
}

static inline char *ascii_lower_all(char *s) {
        for (char *p = s; *p; p++)
                *p = ascii_lower(*p);
        return s;
}

static inline bool ascii_is_digit(int c) {
        return c >= '0' && c <= '9';
}

static inline bool ascii_is_letter(int c) {
        return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}
