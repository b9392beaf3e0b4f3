#include "config/name.h"

#include "change/identifier.h"

bool name_is_valid(const char *name) {
        for (const char *p = name; *p; p++)
                if (!ascii_is_letter(*p) && !ascii_is_digit(*p) && *p != '_' && *p != '-')
                        return false;
        return ascii_is_letter(name[0]) && strlen(name) <= NAME_LENGTH_MAX;
}

static char mangle_character(char c) {
        return c == '-' ? '_' : ascii_lower(c);
}

int name_compare(const char *a, const char *b) {
        for (; *a && mangle_character(*a) == mangle_character(*b); a++)
                b++;
        return (uint8_t) mangle_character(*a) - (uint8_t) mangle_character(*b);
}

char *name_mangle(const char *name) {
        char *copy = xstrdup(name);

        for (char *p = copy; *p; p++)
                *p = mangle_character(*p);
        return copy;
}

/* How many characters must be added, dropped or changed. Only the start of an overlong name counts. */
static size_t edit_distance(const char *a, const char *b) {
        size_t n_a = strnlen(a, NAME_LENGTH_MAX), n_b = strnlen(b, NAME_LENGTH_MAX), row[NAME_LENGTH_MAX + 1];

        for (size_t j = 0; j <= n_b; j++)
                row[j] = j;
        for (size_t i = 0; i < n_a; i++) {
                size_t diagonal = row[0]++;

                for (size_t j = 0; j < n_b; j++) {
                        size_t changed = diagonal + (mangle_character(a[i]) != mangle_character(b[j])),
                               moved = MIN(row[j], row[j + 1]) + 1;

                        diagonal = row[j + 1];
                        row[j + 1] = MIN(changed, moved);
                }
        }
        return row[n_b];
}

void nearest_offer(Nearest *n, const char *name) {
        size_t distance = edit_distance(n->word, name);

        /* Count a substring as close: "password" should suggest "passwordfile", although the edit distance is large. */
        if (distance > 2 && strlen(n->word) >= 4 && strcasestr(name, n->word))
                distance = 2;
        if (!n->name || distance < n->distance) {
                n->name = name;
                n->distance = distance;
        }
}

bool nearest_is_close(const Nearest *n) {
        return n->name && n->distance <= 1 + strlen(n->word) / 4;
}
