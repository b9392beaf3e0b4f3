#include "sink/kafka/topic_name.h"

#include "base/checksum.h"
#include "base/strv.h"
#include "base/text.h"
#include "change/identifier.h"

#define DEFAULT_PATTERN "{server}.{schema}.{table}"
#define TOPIC_LENGTH_MAX 249
#define HASH_DIGITS 16

static const char *const fields[] = {"{server}", "{schema}", "{table}"};

const char *topic_pattern(const DestinationConfig *destination) {
        return destination->topic.value ?: DEFAULT_PATTERN;
}

static bool is_plain(char c) {
        return ascii_is_letter(c) || ascii_is_digit(c) || c == '_' || c == '-';
}

/* The index of the field at *P, which then moves past it; else -1. */
static int take_field(const char **p) {
        for (size_t i = 0; i < ELEMENTSOF(fields); i++)
                if (startswith(*p, fields[i])) {
                        *p += strlen(fields[i]);
                        return (int) i;
                }
        return -1;
}

int topic_pattern_check(const DestinationConfig *destination, Error *error) {
        const char *pattern = topic_pattern(destination), *p = pattern;

        while (*p)
                if (is_plain(*p) || *p == '.')
                        p++;
                else if (take_field(&p) < 0)
                        break;
        if (!*p && pattern[strspn(pattern, ".")] && strlen(pattern) <= TOPIC_LENGTH_MAX)
                return 0;

        error_fill(error, -EINVAL, MSG_CONFIG, "%s: The topic of destination %s gives no name that Kafka allows.",
                   destination->topic.location, destination->name);
        error_hint(
                error,
                "Use up to %d ASCII letters, digits, dots, _ and -, and {server}, {schema} and {table}, as in \"%s\".",
                TOPIC_LENGTH_MAX, DEFAULT_PATTERN);
        return -EINVAL;
}

/* Each forbidden character is written as its code point. With one substitute for all, tables whose names consist
 * only of such characters would share a topic. A dot is encoded too, since it separates schema from table. */
static void put_name(Buffer *out, const char *name) {
        while (*name) {
                size_t size = utf8_character_size(name, strlen(name)) ?: 1;
                uint32_t code = (uint8_t) *name & (size == 1 ? 0xffU : 0x7fU >> size);

                for (size_t i = 1; i < size; i++)
                        code = code << 6 | ((uint8_t) name[i] & 0x3fU);
                if (is_plain(*name))
                        buffer_putc(out, *name);
                else
                        buffer_printf(out, code > 0xffff ? "_U%08" PRIx32 : "_u%04" PRIx32, code);
                name += size;
        }
}

char *topic_name(const char *pattern, const char *server, const Table *table) {
        const char *values[] = {server, table->schema, table->name};
        Buffer name = {};

        while (*pattern) {
                int field = take_field(&pattern);

                if (field >= 0)
                        put_name(&name, values[field]);
                else
                        buffer_putc(&name, *pattern++);
        }

        if (name.size > TOPIC_LENGTH_MAX) {
                uint64_t hash = checksum(name.data, name.size, 0);

                name.size = TOPIC_LENGTH_MAX - HASH_DIGITS - 1;
                buffer_printf(&name, "-%0*" PRIx64, HASH_DIGITS, hash);
        }
        return buffer_take_string(&name);
}
