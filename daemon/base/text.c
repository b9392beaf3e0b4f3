#include "base/text.h"

#include <ctype.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/strv.h"

size_t utf8_character_size(const char *s, size_t size) {
        static const uint32_t lowest[] = {0, 0, 0x80, 0x800, 0x10000};
        const uint8_t *p = (const uint8_t *) s;
        size_t n;
        uint32_t c;

        if (p[0] < 0x80)
                return 1;
        if (p[0] < 0xc0 || p[0] >= 0xf8)
                return 0;

        n = p[0] < 0xe0 ? 2 : p[0] < 0xf0 ? 3 : 4;
        if (n > size)
                return 0;

        c = p[0] & (0xffU >> (n + 1));
        for (size_t i = 1; i < n; i++) {
                if ((p[i] & 0xc0) != 0x80)
                        return 0;
                c = c << 6 | (p[i] & 0x3fU);
        }
        return c < lowest[n] || c > 0x10ffff || (c >= 0xd800 && c <= 0xdfff) ? 0 : n;
}

bool utf8_is_valid(const char *s, size_t size) {
        for (size_t i = 0, n; i < size; i += n) {
                if (size - i >= 8 && (load_u64(s + i) & UINT64_C(0x8080808080808080)) == 0)
                        n = 8;
                else
                        n = utf8_character_size(s + i, size - i);
                if (n == 0)
                        return false;
        }
        return true;
}

size_t utf8_cut(const char *s, size_t max_bytes) {
        size_t size = strnlen(s, max_bytes);

        while (size > 0 && ((uint8_t) s[size] & 0xc0) == 0x80)
                size--;
        return size;
}

void text_put_printable(Buffer *b, const char *s, size_t size) {
        for (size_t i = 0; i < size;) {
                size_t n = utf8_character_size(s + i, size - i);
                uint8_t c = (uint8_t) s[i];
                bool control = c < 0x20 || c == 0x7f || (n == 2 && c == 0xc2 && (uint8_t) s[i + 1] < 0xa0);

                if (n > 0 && !control) {
                        buffer_put(b, s + i, n);
                        i += n;
                        continue;
                }
                if (c == '\n')
                        buffer_puts(b, "\\n");
                else
                        buffer_printf(b, "\\x%02x", c);
                i++;
        }
}

static bool is_shell_word(const char *word) {
        for (const char *p = word; *p; p++)
                if ((uint8_t) *p < 0x80 && !isalnum((uint8_t) *p) && !strchr("_.-:/", *p))
                        return false;
        return *word != 0;
}

char *text_shell_words(char *const *words) {
        Buffer b = {};

        STRV_FOREACH(word, words) {
                const char *quote = is_shell_word(*word) ? "" : "'";

                buffer_printf(&b, " %s", quote);
                for (const char *p = *word; *p; p++)
                        if (*p == '\'')
                                buffer_puts(&b, "'\\''");
                        else
                                buffer_putc(&b, *p);
                buffer_puts(&b, quote);
        }
        return buffer_take_string(&b);
}

ShortText format_bytes(uint64_t bytes) {
        static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
        double value = (double) bytes;
        size_t unit = 0;
        ShortText t;

        for (; value >= 1024; unit++)
                value /= 1024;
        (void) snprintf(t.s, sizeof t.s, "%.*f %s", value == (double) (uint64_t) value ? 0 : 1, value, units[unit]);
        return t;
}

ShortText format_duration(uint64_t usec) {
        uint64_t s = usec / USEC_PER_SEC;
        ShortText t;

        if (s == 0)
                (void) snprintf(t.s, sizeof t.s, "%" PRIu64 " ms", usec / USEC_PER_MSEC);
        else if (s < 60)
                (void) snprintf(t.s, sizeof t.s, "%.1f s", (double) usec / USEC_PER_SEC);
        else if (s < 3600)
                (void) snprintf(t.s, sizeof t.s, "%" PRIu64 " min %" PRIu64 " s", s / 60, s % 60);
        else
                (void) snprintf(t.s, sizeof t.s, "%" PRIu64 " h %" PRIu64 " min", s / 3600, s / 60 % 60);
        return t;
}

ShortText format_time(uint64_t usec) {
        time_t seconds = (time_t) (usec / USEC_PER_SEC);
        char day[24] = "", zone[8] = "";
        struct tm tm;
        ShortText t;

        if (localtime_r(&seconds, &tm)) {
                (void) strftime(day, sizeof day, "%F %T", &tm);
                (void) strftime(zone, sizeof zone, "%z", &tm);
        }
        (void) snprintf(t.s, sizeof t.s, "%s.%03u %s", day, (unsigned) (usec % USEC_PER_SEC / USEC_PER_MSEC), zone);
        return t;
}
