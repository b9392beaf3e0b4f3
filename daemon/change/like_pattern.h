#pragma once

/* SQL's LIKE: % is any run of characters, _ is one, and a backslash makes the next one plain. */

#include "base/macro.h"

bool like_pattern_is_valid(const char *pattern);
bool like_matches(const char *pattern, const char *text, size_t size);
