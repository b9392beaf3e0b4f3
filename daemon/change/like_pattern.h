#pragma once

/* SQL's LIKE: % matches any run of characters, _ matches one, and a backslash escapes the next character. */

#include "base/macro.h"

bool like_pattern_is_valid(const char *pattern);
bool like_matches(const char *pattern, const char *text, size_t size);
