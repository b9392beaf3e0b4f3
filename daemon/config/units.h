#pragma once

/* Parsers for counts, sizes and durations as people write them. Each returns -EINVAL for invalid text, and -ERANGE for
 * a value that does not fit in 63 bits. */

#include "base/macro.h"

int count_parse(const char *text, uint64_t *ret);
/* 1048576, 256M, 256MB, 256 MiB, 1.5g. Every unit is a power of 1024. */
int size_parse(const char *text, uint64_t *ret_bytes);
/* 30, 30s, 250 ms, 5min, 1h 30m. A plain number is in seconds. */
int duration_parse(const char *text, uint64_t *ret_usec);
