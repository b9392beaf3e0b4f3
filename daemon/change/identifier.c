#include "change/identifier.h"

#include "base/text.h"

#include "base/strv.h"

size_t blank_size(const char *s) {
        static const char *const wide[] = {"\u00a0", "\u2009", "\u200b", "\u202f", "\u3000", "\ufeff"};

        if ((uint8_t) *s < 0x80)
                return *s == ' ' || (*s >= '\t' && *s <= '\r');

        FOREACH_ARRAY(blank, wide, ELEMENTSOF(wide))
                if (startswith(s, *blank))
                        return strlen(*blank);
        return 0;
}

const char *blanks_skip(const char *s) {
        for (size_t n; (n = blank_size(s)) > 0;)
                s += n;
        return s;
}

char *quoted_take(const char **text) {
        _cleanup_(buffer_done) Buffer b = {};
        char quote = **text;

        for (const char *p = *text + 1; *p; p++) {
                if (*p == quote && *++p != quote) {
                        *text = p;
                        return buffer_take_string(&b);
                }
                buffer_putc(&b, *p);
        }
        return NULL;
}

char *identifier_take(const char **text) {
        const char *start = *text, *p = start;

        if (*p == '"') {
                char *name = quoted_take(text);

                return isempty(name) ? mfree(name) : name;
        }

        while (ascii_is_letter(*p) || ascii_is_digit(*p) || *p == '_' || *p == '$' ||
               ((uint8_t) *p >= 0x80 && blank_size(p) == 0))
                p++;
        if (p == start)
                return NULL;

        *text = p;
        return ascii_lower_all(xstrndup(start, (size_t) (p - start)));
}

/* A name is cut to this length, so that it fits in every database once the suffix is added. */
#define SUBSTITUTE_STEM_BYTES 40

char *identifier_substitute(const char *name, uint64_t number) {
        return xasprintf("%.*s_hde_%" PRIu64, (int) utf8_cut(name, SUBSTITUTE_STEM_BYTES), name, number);
}
