#include "config/parse/reader.h"

#include <strings.h>

#include "base/checksum.h"
#include "base/strv.h"
#include "base/text.h"
#include "change/identifier.h"

#define SHOWN_BYTES_MAX 80

void reader_done(Reader *r) {
        config_free(r->config);
        free(r->folder);
        free(r->lines);
}

char *reader_location(const Reader *r, unsigned line) {
        return line > 0 ? xasprintf("%s:%u", r->config->path, line) : xstrdup(r->config->path);
}

static _printf_(4, 0) Error *report_problem(Reader *r, MessageCode code, unsigned line, const char *format,
                                            va_list ap) {
        _cleanup_free_ char *location = reader_location(r, line), *text = xvasprintf(format, ap);
        _cleanup_(buffer_done) Buffer printable = {};
        size_t at = r->n_lines;
        Error *errors;

        error_list_add(r->problems);
        (void) ARRAY_ADD(r->lines, r->n_lines);
        errors = r->problems->errors + r->first_problem;
        for (; at > 0 && r->lines[at - 1] > line; at--) {
                r->lines[at] = r->lines[at - 1];
                errors[at] = TAKE_STRUCT(errors[at - 1]);
        }
        r->lines[at] = line;

        text_put_printable(&printable, text, strlen(text));
        error_fill(&errors[at], -EINVAL, code, "%s: %s", location, buffer_string(&printable));
        return &errors[at];
}

Error *reader_mistake(Reader *r, unsigned line, const char *format, ...) {
        Error *error;
        va_list ap;

        if (++r->n_mistakes > CONFIG_MISTAKES_MAX)
                return NULL;

        va_start(ap, format);
        error = report_problem(r, MSG_CONFIG, line, format, ap);
        va_end(ap);
        return error;
}

Error *reader_notice(Reader *r, unsigned line, const char *format, ...) {
        Error *error;
        va_list ap;

        va_start(ap, format);
        error = report_problem(r, MSG_CONFIG_NOTICE, line, format, ap);
        va_end(ap);
        return error;
}

void reader_adopt(Reader *r, unsigned line, const Error *error) {
        error_hint(reader_mistake(r, line, "%s", error->message), "%s", error->hint);
}

/* A value may contain a password if it is a misplaced url, or if a missing quote has made it run into one. */
static bool is_safe_to_show(const char *text) {
        return strlen(text) <= SHOWN_BYTES_MAX && !strpbrk(text, ":=\n");
}

Error *reader_expected(Reader *r, const Item *item, const char *what) {
        if (!item->text)
                return reader_mistake(r, item->line, "Expected %s for %s, but found a %s.", what, item->name,
                                      config_setting_is_group(item->node) ? "group" : "list");
        if (!is_safe_to_show(item->text))
                return reader_mistake(r, item->line, "Expected %s for %s.", what, item->name);
        return reader_mistake(r, item->line, "Expected %s for %s, but found \"%s\".", what, item->name, item->text);
}

void reader_unknown(Reader *r, const Item *item, const char *kind, const Nearest *nearest, const char *hint) {
        _cleanup_free_ char *what = xasprintf("the name of a %s", kind);
        Error *error = reader_expected(r, item, what);

        if (nearest_is_close(nearest))
                error_hint(error, "Did you mean \"%s%s\"?", item->text[0] == '@' ? "@" : "", nearest->name);
        else
                error_hint(error, "%s", hint);
}

void reader_hash(Reader *r, const void *data, size_t size) {
        r->config->hash = checksum(data, size, r->config->hash);
}

void reader_hash_text(Reader *r, const char *text) {
        reader_hash(r, text, strlen(text));
}

static char *trim_blanks(const char *text) {
        const char *start = blanks_skip(text), *end = start;

        for (const char *p = start; *p; p = blanks_skip(p))
                end = ++p;
        return xstrndup(start, (size_t) (end - start));
}

static void read_node(Reader *r, const Setting *setting, const config_setting_t *node, ItemParser parse, void *field) {
        _cleanup_free_ char *text =
                config_setting_type(node) == CONFIG_TYPE_STRING ? trim_blanks(config_setting_get_string(node)) : NULL;
        Item item = {setting, setting->name, config_setting_source_line(node), text, node};

        reader_hash_text(r, setting->name);
        if (text || setting->aggregate)
                parse(r, &item, field);
        else
                error_hint(reader_expected(r, &item, "a single value"), "Leave out the brackets.");
}

static const config_setting_t *member_at(const Item *item, unsigned index) {
        return item->node && config_setting_is_group(item->node) ? config_setting_get_elem(item->node, index) : NULL;
}

static const config_setting_t *member_named(const Item *item, const char *name) {
        const config_setting_t *member;

        for (unsigned i = 0; (member = member_at(item, i)); i++)
                if (strcasecmp(config_setting_name(member), name) == 0)
                        return member;
        return NULL;
}

unsigned item_member_line(const Item *item, const char *name) {
        const config_setting_t *member = member_named(item, name);

        return member ? config_setting_source_line(member) : 0;
}

/* Reports an unknown setting. Returns the setting that was probably meant, or NULL. */
static const Setting *report_unknown(Reader *r, const config_setting_t *member, const char *what,
                                     const Setting *settings) {
        Nearest nearest = {.word = config_setting_name(member)};
        _cleanup_(buffer_done) Buffer known = {};
        const Setting *meant = NULL;
        Error *error;

        for (const Setting *s = settings; s->name; s++) {
                nearest_offer(&nearest, s->name);
                if (nearest.name == s->name)
                        meant = s;
                /* Of a numbered series only the first is listed. */
                if (s == settings || s->parse != s[-1].parse || !ascii_is_digit(s->name[strlen(s->name) - 1]))
                        buffer_printf(&known, "%s%s", s == settings ? "" : ", ", s->name);
        }

        error = reader_mistake(r, config_setting_source_line(member), "Unknown setting %.*s in %s.", SHOWN_BYTES_MAX,
                               nearest.word, what);
        if (nearest_is_close(&nearest)) {
                error_hint(error, "Did you mean %s?", nearest.name);
                return meant;
        }
        error_hint(error, "The nearest known one is %s. All are: %s.", nearest.name, buffer_string(&known));
        return NULL;
}

/* Reports unknown and repeated settings. Returns a bit for each row of SETTINGS that a misspelled name probably
 * means. */
static uint64_t check_member_names(Reader *r, const Item *item, const char *what, const Setting *settings) {
        const config_setting_t *member;
        uint64_t misspelled = 0;

        for (unsigned i = 0; (member = member_at(item, i)); i++) {
                const char *name = config_setting_name(member);
                const Setting *s = settings;

                while (s->name && strcasecmp(s->name, name) != 0)
                        s++;
                assert(s - settings < 64);

                if (!s->name) {
                        s = report_unknown(r, member, what, settings);
                        misspelled |= s ? UINT64_C(1) << (s - settings) : 0;
                } else if (member_named(item, name) != member)
                        error_hint(reader_mistake(r, config_setting_source_line(member), "%s is given twice.", s->name),
                                   "Keep either this one or that on line %u.", item_member_line(item, name));
        }
        return misspelled;
}

void read_group(Reader *r, const Item *item, const char *what, const Setting *settings, void *object) {
        uint64_t misspelled;

        if (!item->text && !config_setting_is_group(item->node)) {
                error_hint(reader_expected(r, item, what), "Write it as { %s = %s; }.", settings->name,
                           settings->required);
                return;
        }

        misspelled = check_member_names(r, item, what, settings);
        for (const Setting *s = settings; s->name; s++) {
                const config_setting_t *node = item->text && s == settings ? item->node : member_named(item, s->name);
                void *field = (char *) object + s->offset;

                if (node)
                        read_node(r, s, node, s->parse, field);
                else if (s->fallback) {
                        reader_hash_text(r, s->name);
                        s->parse(r, &(Item){s, s->name, item->line, s->fallback}, field);
                } else if (s->required && !(s->for_sending && r->only_receives) && !(misspelled >> (s - settings) & 1))
                        error_hint(reader_mistake(r, item->line, "Expected the setting %s in %s.", s->name, what),
                                   "Add it, as in: %s = %s;", s->name, s->required);
        }
}

static bool item_is_list(const Item *item) {
        return item->node && config_setting_is_list(item->node);
}

size_t item_length(const Item *item) {
        return item_is_list(item) ? (size_t) config_setting_length(item->node) : 1;
}

unsigned item_element_line(const Item *item, size_t index) {
        return item_is_list(item) ? config_setting_source_line(config_setting_get_elem(item->node, (unsigned) index))
                                  : item->line;
}

void read_list(Reader *r, const Item *item, ItemParser parse, void *object) {
        const Setting *s = item->setting;
        size_t n = item_length(item);

        if (n > s->max) {
                error_hint(reader_mistake(r, item_element_line(item, s->max),
                                          "%s has %zu entries, and at most %" PRIu64 " are allowed.", item->name, n,
                                          s->max),
                           "Remove some, or spread them over installations that differ in hdeid and statedir.");
                return;
        }
        if (n < s->min)
                error_hint(reader_mistake(r, item->line, "Expected at least one entry in %s.", item->name),
                           s->required ? "Add one." : "Add one, or leave the setting out.");

        for (size_t i = 0; i < n; i++)
                if (item->node)
                        read_node(r, s,
                                  item_is_list(item) ? config_setting_get_elem(item->node, (unsigned) i) : item->node,
                                  parse, object);
                else {
                        reader_hash_text(r, s->name);
                        parse(r, item, object);
                }
}

void report_name_clash(Reader *r, unsigned line, const char *kind, const char *name, const char *earlier) {
        if (streq(name, earlier))
                error_hint(reader_mistake(r, line, "There is already a %s named %s.", kind, name),
                           "Give each a name of its own.");
        else
                error_hint(reader_mistake(r, line, "The %s names %s and %s collide.", kind, earlier, name),
                           "Rename one. In slots and on the bus, - becomes _ and letter case may be lost.");
}
