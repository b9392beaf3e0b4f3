#include "db/postgresql/money_text.h"

#include <ctype.h>
#include <stdio.h>

/* The functions call each other once for each level of the layout. NOLINTBEGIN(misc-no-recursion) */

#define C_LOCALE_DIGITS 2

/* How a container writes its items. */
typedef struct Syntax {
        const char *ends;     /* an item that is not quoted ends at one of these */
        const char *specials; /* an item that holds one of these, or white space, is quoted */
        bool doubles;         /* it escapes a quote by doubling it, rather than with a backslash */
} Syntax;

static const Syntax array_syntax = {",}", "\"\\{},", false}, composite_syntax = {",)", "\"\\(),", true},
                    range_syntax = {",)]", "\"\\()[],", true};

typedef struct Units {
        bool negative;
        uint64_t count;
} Units;

static bool next_is(const Cursor *c, const char *choices) {
        return c->at < c->end && *c->at != 0 && strchr(choices, *c->at);
}

static bool skip_one_of(Cursor *c, const char *choices) {
        if (!next_is(c, choices))
                return false;
        c->at++;
        return true;
}

static bool copy_one_of(Cursor *c, const char *choices, Buffer *out) {
        if (!next_is(c, choices))
                return false;
        buffer_putc(out, *c->at++);
        return true;
}

static bool append_digit(Units *units, int digit) {
        if (units->count > ((uint64_t) INT64_MAX + units->negative - (uint64_t) digit) / 10)
                return false;
        units->count = 10 * units->count + (uint64_t) digit;
        return true;
}

/* Reads -$1,234.50 if STORED, and else -1234.5, as a count of units that have DIGITS decimal places. */
static bool parse_units(Cursor c, bool stored, unsigned digits, Units *ret) {
        static const char numerals[] = "0123456789";
        Units units = {.negative = skip_one_of(&c, "-")};

        if ((stored && !skip_one_of(&c, "$")) || !next_is(&c, numerals))
                return false;
        while (next_is(&c, numerals)) {
                if (!append_digit(&units, *c.at++ - '0'))
                        return false;
                if (stored)
                        skip_one_of(&c, ",");
        }

        if (c.at < c.end && !skip_one_of(&c, "."))
                return false;
        for (unsigned i = 0; i < digits; i++)
                if (!append_digit(&units, next_is(&c, numerals) ? *c.at++ - '0' : 0))
                        return false;
        while (skip_one_of(&c, "0"))
                continue;

        *ret = units;
        return c.at == c.end;
}

/* UNITS have DIGITS decimal places. SHOWN of them are printed, or as many as it takes to be exact. */
static void put_units(Units units, bool stored, unsigned digits, unsigned shown, Buffer *out) {
        char text[32];
        size_t size = (size_t) snprintf(text, sizeof text, "%0*" PRIu64, (int) digits + 1, units.count);
        size_t n_whole = size - digits;

        while (size > n_whole + shown && text[size - 1] == '0')
                size--;

        buffer_puts(out, units.negative && units.count > 0 ? "-" : "");
        buffer_puts(out, stored ? "$" : "");
        for (size_t i = 0; i < MAX(size, n_whole + shown); i++) {
                if (i == n_whole)
                        buffer_putc(out, '.');
                else if (stored && i > 0 && i < n_whole && (n_whole - i) % 3 == 0)
                        buffer_putc(out, ',');
                buffer_putc(out, i < size ? text[i] : '0');
        }
}

static bool convert_money(const MoneyConversion *m, Cursor c, Buffer *out) {
        Units units;

        if (!parse_units(c, m->to_amounts, m->to_amounts ? C_LOCALE_DIGITS : m->stored_digits, &units))
                return false;
        if (m->to_amounts)
                put_units(units, /* stored= */ false, m->stored_digits, m->amount_digits, out);
        else
                put_units(units, /* stored= */ true, C_LOCALE_DIGITS, C_LOCALE_DIGITS, out);
        return true;
}

/* Takes one item, which may be empty, and adds it to PLAIN without its quotes and escapes. */
static bool take_item(Cursor *c, const Syntax *syntax, Buffer *plain) {
        bool quoted = false;

        while (c->at < c->end && (quoted || !next_is(c, syntax->ends))) {
                char character = *c->at++;

                if (c->at < c->end && (character == '\\' || (quoted && character == '"' && *c->at == '"')))
                        buffer_putc(plain, *c->at++);
                else if (character == '"')
                        quoted = !quoted;
                else
                        buffer_putc(plain, character);
        }
        return c->at < c->end;
}

static void put_item(const Buffer *plain, const Syntax *syntax, Buffer *out) {
        bool quoted = false;

        FOREACH_ARRAY(p, plain->data, plain->size)
                quoted = quoted || isspace((unsigned char) *p) || strchr(syntax->specials, *p);

        buffer_puts(out, quoted ? "\"" : "");
        FOREACH_ARRAY(p, plain->data, plain->size) {
                if (*p == '"' || *p == '\\')
                        buffer_putc(out, syntax->doubles ? *p : '\\');
                buffer_putc(out, *p);
        }
        buffer_puts(out, quoted ? "\"" : "");
}

static bool convert(const MoneyConversion *m, const char *layout, Cursor c, Buffer *out);

static bool convert_item(const MoneyConversion *m, const char *layout, const Syntax *syntax, Cursor *c, Buffer *out) {
        _cleanup_(buffer_done) Buffer plain = {}, converted = {};
        const char *start = c->at;

        if (!take_item(c, syntax, &plain))
                return false;

        size_t size = (size_t) (c->at - start);
        bool is_null = size == 0 || (size == strlen("NULL") && memcmp(start, "NULL", size) == 0);
        if (is_null || *layout == '-') {
                buffer_put(out, start, size);
                return true;
        }

        if (!convert(m, layout, cursor_of(buffer_string(&plain), plain.size), &converted))
                return false;
        put_item(&converted, syntax, out);
        return true;
}

static bool convert_array(const MoneyConversion *m, const char *element, Cursor *c, Buffer *out) {
        /* The bounds, as in [0:1]={a,b}. */
        while (copy_one_of(c, "[]:=-0123456789", out))
                continue;
        if (!next_is(c, "{"))
                return false;

        while (c->at < c->end)
                if (!copy_one_of(c, "{},", out) && !convert_item(m, element, &array_syntax, c, out))
                        return false;
        return true;
}

/* Returns the layout that follows the first one. */
static const char *skip_layout(const char *layout) {
        layout += strspn(layout, "[<{");
        if (*layout++ != '(')
                return layout;
        while (*layout != ')')
                layout = skip_layout(layout);
        return layout + 1;
}

static bool convert_composite(const MoneyConversion *m, const char *fields, Cursor *c, Buffer *out) {
        for (const char *field = fields; *field != ')'; field = skip_layout(field))
                if (!copy_one_of(c, field == fields ? "(" : ",", out) ||
                    !convert_item(m, field, &composite_syntax, c, out))
                        return false;
        return copy_one_of(c, ")", out);
}

static bool convert_range(const MoneyConversion *m, const char *bound, Cursor *c, Buffer *out) {
        if (cursor_left(c) == strlen("empty") && memcmp(c->at, "empty", strlen("empty")) == 0) {
                buffer_put(out, cursor_take(c, strlen("empty")), strlen("empty"));
                return true;
        }
        return copy_one_of(c, "[(", out) && convert_item(m, bound, &range_syntax, c, out) && copy_one_of(c, ",", out) &&
               convert_item(m, bound, &range_syntax, c, out) && copy_one_of(c, ")]", out);
}

static bool convert_multirange(const MoneyConversion *m, const char *range, Cursor *c, Buffer *out) {
        if (!copy_one_of(c, "{", out))
                return false;
        while (!copy_one_of(c, "}", out)) {
                if (!convert_range(m, range + 1, c, out))
                        return false;
                copy_one_of(c, ",", out);
        }
        return true;
}

static bool convert(const MoneyConversion *m, const char *layout, Cursor c, Buffer *out) {
        switch (*layout) {
        case '[':
                return convert_array(m, layout + 1, &c, out);
        case '(':
                return convert_composite(m, layout + 1, &c, out) && c.at == c.end;
        case '<':
                return convert_range(m, layout + 1, &c, out) && c.at == c.end;
        case '{':
                return convert_multirange(m, layout + 1, &c, out) && c.at == c.end;
        default:
                return convert_money(m, c, out);
        }
}

/* NOLINTEND(misc-no-recursion) */

bool money_convert(const MoneyConversion *conversion, const char *layout, const Value *value, Buffer *out) {
        size_t size = out->size;

        assert(conversion->stored_digits <= MONEY_DIGITS_MAX);

        if (convert(conversion, layout, cursor_of(value->data, value->size), out))
                return true;
        out->size = size;
        return false;
}
