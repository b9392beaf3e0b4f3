/* The parsers of plain values. */

#include <limits.h>
#include <strings.h>

#include "base/file.h"
#include "base/strv.h"
#include "base/text.h"
#include "change/identifier.h"
#include "config/parse/reader.h"
#include "config/units.h"

static void store_flag(Reader *r, void *field, bool value) {
        *(bool *) field = value;
        reader_hash(r, &value, sizeof value);
}

void parse_flag(Reader *r, const Item *item, void *field) {
        static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};

        for (size_t i = 0; i < ELEMENTSOF(words); i++)
                if (strcasecmp(item->text, words[i]) == 0) {
                        store_flag(r, field, i % 2 == 1);
                        return;
                }
        error_hint(reader_expected(r, item, "true or false"), "Write %s = true; or %s = false;", item->name,
                   item->name);
}

void parse_choice(Reader *r, const Item *item, void *field) {
        const char *const *choices = item->setting->choices;
        _cleanup_free_ char *what = NULL;

        for (size_t i = 0; i < ELEMENTSOF(item->setting->choices); i++)
                if (strcasecmp(item->text, choices[i]) == 0) {
                        store_flag(r, field, i == 1);
                        return;
                }
        what = xasprintf("\"%s\" or \"%s\"", choices[0], choices[1]);
        error_hint(reader_expected(r, item, what), "Without the setting it is \"%s\".", item->setting->fallback);
}

typedef struct Quantity {
        const char *noun;
        int (*parse)(const char *text, uint64_t *ret);
        ShortText (*format)(uint64_t value);
        const char *hint;
} Quantity;

static bool read_quantity(Reader *r, const Item *item, const Quantity *q, uint64_t *ret) {
        const Setting *s = item->setting;
        _cleanup_free_ char *what = NULL;
        uint64_t value;

        if (q->parse(item->text, &value) >= 0 && value >= s->min && value <= s->max) {
                reader_hash(r, &(uint64_t){htole64(value)}, sizeof value);
                *ret = value;
                return true;
        }

        what = xasprintf("%s from %s to %s", q->noun, q->format(s->min).s, q->format(s->max).s);
        error_hint(reader_expected(r, item, what), "%s", q->hint);
        return false;
}

static ShortText format_count(uint64_t value) {
        ShortText t;

        (void) snprintf(t.s, sizeof t.s, "%" PRIu64, value);
        return t;
}

void parse_count(Reader *r, const Item *item, void *field) {
        static const Quantity count = {"a whole number", count_parse, format_count,
                                       "Write a number in that range, in digits alone."};
        uint64_t value;

        if (read_quantity(r, item, &count, &value))
                *(unsigned *) field = (unsigned) value;
}

void parse_size(Reader *r, const Item *item, void *field) {
        static const Quantity size = {"a size", size_parse, format_bytes,
                                      "Write a number with K, M, G or T, as in \"256M\" or \"1.5G\", and no commas. A "
                                      "plain number is in bytes."};

        (void) read_quantity(r, item, &size, field);
}

void parse_duration(Reader *r, const Item *item, void *field) {
        static const Quantity duration = {"a time", duration_parse, format_duration,
                                          "Write a number with ms, s, min, h or d, as in \"30s\" or \"1.5h\", and no "
                                          "commas. A plain number is in seconds."};

        (void) read_quantity(r, item, &duration, field);
}

void parse_name(Reader *r, const Item *item, void *field) {
        if (!item->text || !name_is_valid(item->text)) {
                error_hint(reader_expected(r, item, "a name"),
                           "A name begins with a letter and has at most %d letters, digits, _ and -, all ASCII.",
                           NAME_LENGTH_MAX);
                return;
        }
        *(char **) field = xstrdup(item->text);
        reader_hash_text(r, item->text);
}

static bool has_control_character(const char *text) {
        for (const char *p = text; *p; p++)
                if ((uint8_t) *p < ' ' || *p == 0x7f)
                        return true;
        return false;
}

char *path_tidy(const char *base, const char *path) {
        _cleanup_free_ char *whole = path_resolve(base, path);
        Buffer b = {};

        for (char *state, *part = strtok_r(whole, "/", &state); part; part = strtok_r(NULL, "/", &state))
                if (!streq(part, "."))
                        buffer_printf(&b, "/%s", part);
        if (b.size == 0)
                buffer_putc(&b, '/');
        return buffer_take_string(&b);
}

char *read_path(Reader *r, const Item *item, const char *base) {
        const char *text = item->text, *hint = NULL;

        if (!*text)
                hint = "Give one, or leave the setting out.";
        else if (*text == '~' || *text == '$')
                hint = "hde expands neither ~ nor variables. Write the path out.";
        else if (has_control_character(text))
                hint = "It holds a line break or another control character. Check its closing quote and backslashes.";
        else if (strlen(text) >= PATH_MAX)
                hint = "It is longer than the system allows.";
        else if (strstr(text, "://"))
                hint = "It looks like a url. Give a path in the file system.";
        if (hint) {
                /* Do not quote the value: the user may have put the password itself in passwordfile. */
                error_hint(reader_mistake(r, item->line, "Expected a path for %s.", item->name), "%s", hint);
                return NULL;
        }

        reader_hash_text(r, text);
        return path_tidy(base, text);
}

void parse_path(Reader *r, const Item *item, void *field) {
        *(char **) field = read_path(r, item, r->folder);
}

/* Returns the start of the query, or the end of URL. A password may contain ? too, so only a ? followed by KEY=
 * counts. */
static const char *url_query(const char *url) {
        const char *p = strchrnul(url, '?');

        while (*p && p[1 + strspn(p + 1, "abcdefghijklmnopqrstuvwxyz_")] != '=')
                p = strchrnul(p + 1, '?');
        return p;
}

/* Adds URL to the configuration's hash, without the password after the user name and without any password parameter. */
static void hash_url(Reader *r, const char *url) {
        const char *query = url_query(url), *rest = url + strcspn(url, ":"), *user = startswith(rest, "://");
        const char *at = user ? memrchr(user, '@', (size_t) (query - user)) : NULL;
        _cleanup_(buffer_done) Buffer b = {};

        if (at) {
                buffer_put(&b, url, (size_t) (user - url) + strcspn(user, ":@"));
                url = at;
        }
        buffer_put(&b, url, (size_t) (query - url));

        for (const char *p = query; *p++; p += strcspn(p, "&")) {
                _cleanup_free_ char *key = xstrndup(p, strcspn(p, "=&"));

                if (!strcasestr(key, "password"))
                        buffer_printf(&b, "&%.*s", (int) strcspn(p, "&"), p);
        }
        reader_hash_text(r, buffer_string(&b));
}

void parse_url(Reader *r, const Item *item, void *field) {
        const char *text = item->text, *colon = text;
        Endpoint *e = field;

        while (ascii_is_letter(*colon) || (colon > text && (ascii_is_digit(*colon) || *colon == '+')))
                colon++;
        if (colon == text || *colon != ':' || !colon[1]) {
                error_hint(
                        reader_mistake(r, item->line, "Expected a url, with its scheme and what follows it."),
                        "Write it as postgresql://USER@HOST/DATABASE, sqlite:PATH, jsonl:PATH or kafka://HOST:PORT.");
                return;
        }
        if (has_control_character(text)) {
                error_hint(reader_mistake(r, item->line, "The url holds a line break or another control character."),
                           "Check its closing quote. A backslash that stands for itself is written \\\\.");
                return;
        }

        e->location = reader_location(r, item->line);
        e->scheme = ascii_lower_all(xstrndup(text, (size_t) (colon - text)));
        if (streq(e->scheme, "postgres"))
                string_replace(&e->scheme, xstrdup("postgresql"));
        e->url = xasprintf("%s%s", e->scheme, colon);
        hash_url(r, e->url);
}

void endpoint_set_name(Endpoint *e, const char *kind, const char *name) {
        e->name = xstrdup(name);
        e->credential = xasprintf("hde.%s.%s", kind, name);
}
