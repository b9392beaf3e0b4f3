#pragma once

/* Helpers for UTF-8 and for formatting text that people read. */

#include "base/buffer.h"

/* The length of the well-formed UTF-8 character at S, or 0. SIZE is at least 1. */
size_t utf8_character_size(const char *s, size_t size);
bool utf8_is_valid(const char *s, size_t size);
/* Returns the length of the longest prefix of S that has at most MAX_BYTES and does not end inside a character. */
size_t utf8_cut(const char *s, size_t max_bytes);

/* Appends S with control characters and invalid bytes escaped as \n or \xNN, so that the result is one printable
 * line. */
void text_put_printable(Buffer *b, const char *s, size_t size);

/* Quotes WORDS for a shell, each preceded by a space. Used for commands that messages suggest. */
char *text_shell_words(char *const *words);

/* A short string that is returned by value. The macros' results live until the end of the full expression. */
typedef struct ShortText {
        char s[48];
} ShortText;

ShortText format_bytes(uint64_t bytes);   /* 512 B, 1.5 MiB */
ShortText format_duration(uint64_t usec); /* 250 ms, 4.2 s, 5 min 3 s */
ShortText format_time(uint64_t usec);     /* 2026-02-03 04:05:06.789 +0900 */
#define FORMAT_BYTES(bytes) (format_bytes(bytes).s)
#define FORMAT_DURATION(usec) (format_duration(usec).s)
#define FORMAT_TIME(usec) (format_time(usec).s)

static inline const char *plural(uint64_t n) {
        return n == 1 ? "" : "s";
}
