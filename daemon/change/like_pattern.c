#include "change/like_pattern.h"

#include "base/text.h"

bool like_pattern_is_valid(const char *pattern) {
        for (const char *p = pattern; *p; p++)
                if (*p == '\\' && !*++p)
                        return false;
        return true;
}

static size_t character_size(const char *text, size_t size) {
        size_t n = utf8_character_size(text, size);

        return n > 0 ? n : 1;
}

/* After a mismatch, only the last % is retried with one more character, so the time is at most the product of the two
 * lengths. */
bool like_matches(const char *pattern, const char *text, size_t size) {
        const char *p = pattern, *retry_pattern = NULL;
        size_t at = 0, retry_at = 0;

        while (at < size) {
                const char *plain = p + (*p == '\\');

                if (*p == '%') {
                        retry_pattern = ++p;
                        retry_at = at;
                        if (!*p)
                                return true;
                } else if (*p == '_') {
                        p++;
                        at += character_size(text + at, size - at);
                } else if (*plain && *plain == text[at]) {
                        p = plain + 1;
                        at++;
                } else if (retry_pattern) {
                        retry_at += character_size(text + retry_at, size - retry_at);
                        p = retry_pattern;
                        at = retry_at;
                } else
                        return false;
        }
        return p[strspn(p, "%")] == 0;
}
