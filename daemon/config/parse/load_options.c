/* The settings of a destination that only its driver can validate: `options`, `topic` and `group_access`. */

#include "base/strv.h"
#include "change/identifier.h"
#include "config/parse/reader.h"
#include "config/parse/scanner.h"

static bool is_for_kafka(Reader *r, const Item *item, const DestinationConfig *d) {
        if (!d->endpoint.scheme || streq(d->endpoint.scheme, "kafka"))
                return true;
        error_hint(reader_mistake(r, item->line, "Only a kafka:// destination has the setting %s.", item->name),
                   "Remove it. PostgreSQL's connection parameters belong in the url.");
        return false;
}

void parse_topic(Reader *r, const Item *item, void *destination) {
        DestinationConfig *d = destination;

        if (!is_for_kafka(r, item, d))
                return;
        d->topic = (DriverOption){xstrdup(item->name), xstrdup(item->text), reader_location(r, item->line)};
        reader_hash_text(r, item->text);
}

static bool ends_with(const char *s, const char *suffix) {
        return strlen(s) >= strlen(suffix) && streq(s + strlen(s) - strlen(suffix), suffix);
}

/* Returns the option's name with dots. libconfig allows no dots in names, so users who know it may write _ or -
 * instead. */
static char *option_name(const config_setting_t *member) {
        char *name = ascii_lower_all(xstrdup(config_setting_name(member)));

        for (char *p = name; *p; p++)
                if (*p == CONFIG_OPTION_DOT || *p == '_' || *p == '-')
                        *p = '.';
        return name;
}

static bool is_secret(const char *name) {
        return strstr(name, "password") || strstr(name, "passphrase") || strstr(name, "secret") ||
               ends_with(name, "key.pem") || ends_with(name, ".config");
}

static bool is_path(const char *name, const char *value) {
        return (ends_with(name, ".location") || ends_with(name, ".keytab")) && !streq(value, "probe");
}

static void add_option(Reader *r, DestinationConfig *d, const config_setting_t *member) {
        _cleanup_free_ char *name = option_name(member);
        Item item = {
                .name = name, .line = config_setting_source_line(member), .text = config_setting_get_string(member)};

        if (!item.text) {
                error_hint(reader_mistake(r, item.line, "Expected a single value for the option %s.", name),
                           "Write it as in: sasl.username = \"hde\";");
                return;
        }
        FOREACH_ARRAY(other, d->options, d->n_options)
                if (streq(other->name, name))
                        error_hint(reader_mistake(r, item.line, "The option %s is given twice.", name), "Keep one.");

        DriverOption option = {.secret = is_secret(name), .is_path = is_path(name, item.text)};
        reader_hash_text(r, name);
        if (!option.secret && !option.is_path)
                reader_hash_text(r, item.text);
        option.value = option.is_path ? read_path(r, &item, r->folder) : xstrdup(item.text);
        if (!option.value)
                return;

        option.name = TAKE_PTR(name);
        option.location = reader_location(r, item.line);
        *ARRAY_ADD(d->options, d->n_options) = option;
}

void parse_options(Reader *r, const Item *item, void *destination) {
        const config_setting_t *member;

        if (!is_for_kafka(r, item, destination))
                return;
        /* Do not quote the value in the message, since it may contain a password. */
        if (!config_setting_is_group(item->node)) {
                error_hint(reader_mistake(r, item->line, "Expected a group for options."),
                           "Write it as options = { compression.type = \"zstd\"; };");
                return;
        }

        for (unsigned i = 0; (member = config_setting_get_elem(item->node, i)); i++)
                add_option(r, destination, member);
}

void parse_group_access(Reader *r, const Item *item, void *destination) {
        DestinationConfig *d = destination;

        if (d->endpoint.scheme && !streq(d->endpoint.scheme, "sqlite") && !streq(d->endpoint.scheme, "jsonl")) {
                error_hint(reader_mistake(r, item->line, "Only a sqlite: or jsonl: destination has the setting %s.",
                                          item->name),
                           "Remove it. For a file behind a receiver, it belongs in the receiver's configuration.");
                return;
        }
        d->group_access = (DriverOption){xstrdup(item->name), xstrdup(item->text), reader_location(r, item->line)};
        reader_hash_text(r, item->text);
}
