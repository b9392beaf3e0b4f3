#include "config/units.h"

#include <strings.h>

#include "base/clock.h"
#include "change/identifier.h"

#define FRACTION_SCALE 1000000

typedef struct Unit {
        const char *names; /* each followed by a space; a lone space marks the unit of a plain number */
        uint64_t factor;
} Unit;

static const Unit count_units[] = {{" ", 1}, {}};

static const Unit size_units[] = {
        {" b byte bytes ", 1}, {"k kb ki kib ", KIB},        {"m mb mi mib ", MIB},
        {"g gb gi gib ", GIB}, {"t tb ti tib ", 1024 * GIB}, {},
};

static const Unit duration_units[] = {
        {"ms msec millisecond milliseconds ", USEC_PER_MSEC},
        {" s sec secs second seconds ", USEC_PER_SEC},
        {"m min mins minute minutes ", 60 * USEC_PER_SEC},
        {"h hr hrs hour hours ", 3600 * USEC_PER_SEC},
        {"d day days ", 86400 * USEC_PER_SEC},
        {},
};

static const Unit *unit_find(const Unit *units, const char *name, size_t size) {
        for (const Unit *unit = units; unit->names; unit++)
                for (const char *p = unit->names; *p; p += strcspn(p, " ") + 1)
                        if (strcspn(p, " ") == size && strncasecmp(p, name, size) == 0)
                                return unit;
        return NULL;
}

/* Adds a number times its unit to *SUM. Returns the length of the unit's name. */
static int take_term(const char **text, const Unit *units, uint64_t *sum) {
        uint64_t whole, fraction = 0, value;
        const char *p = *text + (**text == '+');
        const Unit *unit;
        size_t size = 0;
        char *end;

        if (!ascii_is_digit(*p))
                return -EINVAL;
        whole = strtoull(p, &end, p[0] == '0' && ascii_lower(p[1]) == 'x' ? 16 : 10);
        p = end;
        if (*p == '.' && ascii_is_digit(p[1]))
                for (uint64_t scale = FRACTION_SCALE / 10; ascii_is_digit(*++p) && scale > 0; scale /= 10)
                        fraction += (uint64_t) (*p - '0') * scale;

        p = blanks_skip(p);
        while (ascii_is_letter(p[size]))
                size++;
        unit = unit_find(units, p, size);
        if (!unit || (unit->factor == 1 && fraction > 0))
                return -EINVAL;

        if (__builtin_mul_overflow(whole, unit->factor, &value) ||
            __builtin_add_overflow(value, fraction * unit->factor / FRACTION_SCALE, &value) ||
            __builtin_add_overflow(value, *sum, sum) || *sum > INT64_MAX)
                return -ERANGE;

        *text = blanks_skip(p + size);
        return (int) size;
}

static int quantity_parse(const char *text, const Unit *units, bool several_terms, uint64_t *ret) {
        uint64_t sum = 0;
        bool first = true;

        text = blanks_skip(text);
        do {
                int r = take_term(&text, units, &sum);

                if (r < 0)
                        return r;
                /* Reject "1 000" and "1h 30", which are ambiguous. */
                if ((*text || !first) && (!several_terms || r == 0))
                        return -EINVAL;
                first = false;
        } while (*text);

        *ret = sum;
        return 0;
}

int count_parse(const char *text, uint64_t *ret) {
        return quantity_parse(text, count_units, false, ret);
}

int size_parse(const char *text, uint64_t *ret_bytes) {
        return quantity_parse(text, size_units, false, ret_bytes);
}

int duration_parse(const char *text, uint64_t *ret_usec) {
        return quantity_parse(text, duration_units, true, ret_usec);
}
