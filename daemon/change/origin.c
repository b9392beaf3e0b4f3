#include "change/origin.h"

#include "base/checksum.h"
#include "base/text.h"

#define ID_DIGITS 16
#define NAME_OFFSET (ID_DIGITS + 1)
#define NAME_BYTES_MAX 63
#define CLONE_BITS UINT64_C(0xffffff)

uint64_t origin_database_id(uint64_t cluster, uint64_t database, uint64_t clone_id) {
        char bytes[2 * sizeof(uint64_t)];

        store_u64(bytes, cluster);
        store_u64(bytes + sizeof(uint64_t), database);
        return (checksum(bytes, sizeof bytes, 0) & ~CLONE_BITS) | (CLONE_BITS + 1) | (clone_id & CLONE_BITS);
}

uint64_t origin_clone_id(const char *name) {
        return name ? checksum(name, strlen(name), 0) % CLONE_BITS + 1 : 0;
}

static bool is_control_character(char c) {
        return (unsigned char) c < ' ';
}

static bool line_is_valid(const char *line, size_t size) {
        if (size < NAME_OFFSET || size > NAME_OFFSET + NAME_BYTES_MAX || line[ID_DIGITS] != ' ')
                return false;

        for (size_t i = 0; i < size; i++)
                if (is_control_character(line[i]))
                        return false;
        return strspn(line, "0123456789abcdef") == ID_DIGITS && utf8_is_valid(line, size);
}

bool origin_is_valid(const char *data, size_t size) {
        size_t n_lines = 0;

        for (size_t at = 0; at < size; n_lines++) {
                const char *line = data + at, *end = memchr(line, '\n', size - at);

                if (!end || n_lines == ORIGIN_DATABASES_MAX || !line_is_valid(line, (size_t) (end - line)))
                        return false;
                at += (size_t) (end - line) + 1;
        }
        return n_lines > 0;
}

static const char *next_line(const char *line) {
        return line + strcspn(line, "\n") + 1;
}

static size_t name_size(const char *line) {
        return strcspn(line + NAME_OFFSET, "\n");
}

size_t origin_length(const char *origin) {
        size_t n = 0;

        for (const char *line = origin; line && *line; line = next_line(line))
                n++;
        return n;
}

char *origin_find(const char *origin, uint64_t id) {
        uint64_t compared = id & CLONE_BITS ? UINT64_MAX : ~CLONE_BITS;

        for (const char *line = origin; line && *line; line = next_line(line))
                if ((strtoull(line, NULL, 16) & compared) == id)
                        return xstrndup(line + NAME_OFFSET, name_size(line));
        return NULL;
}

char *origin_append(const char *origin, uint64_t id, const char *name) {
        _cleanup_(buffer_done) Buffer b = {};
        size_t size = utf8_cut(name, NAME_BYTES_MAX);
        bool is_utf8 = utf8_is_valid(name, size);

        buffer_printf(&b, "%s%016" PRIx64 " ", origin ?: "", id);
        for (size_t i = 0; i < size; i++) {
                bool is_unfit = is_control_character(name[i]) || (!is_utf8 && (unsigned char) name[i] >= 0x80);

                buffer_putc(&b, (char) (is_unfit ? '?' : name[i]));
        }
        buffer_putc(&b, '\n');
        return buffer_take_string(&b);
}

char *origin_describe(const char *origin) {
        _cleanup_(buffer_done) Buffer b = {};

        for (const char *line = origin; line && *line; line = next_line(line)) {
                buffer_puts(&b, line == origin ? "" : " -> ");
                buffer_put(&b, line + NAME_OFFSET, name_size(line));
        }
        return buffer_take_string(&b);
}

char *origin_decode(Cursor *c) {
        char *origin = cursor_string(c);

        if (!origin || origin_is_valid(origin, strlen(origin)))
                return origin;
        c->bad = true;
        return mfree(origin);
}
