#include "db/postgresql/charset.h"

#include "base/map.h"
#include "base/strv.h"

/* In every encoding that a database can have, a byte below 0x80 is ASCII, a character's first byte tells its length,
 * and that is at most 4. So a character is known by its bytes as one number, its code. */
struct PgCharset {
        PgConnection *control;
        char *name;
        int encoding;
        Map characters; /* code → UTF-8; bounded by the size of the encoding */
        Buffer text;
};

PgCharset *pg_charset_new(PgConnection *control) {
        const char *name = PQparameterStatus(control->conn, "server_encoding");
        PgCharset *charset;

        if (!name || streq(name, "UTF8") || streq(name, "SQL_ASCII"))
                return NULL;

        charset = xnew0(PgCharset, 1);
        *charset = (PgCharset){control, xstrdup(name), pg_char_to_encoding(name)};
        return charset;
}

PgCharset *pg_charset_free(PgCharset *charset) {
        if (!charset)
                return NULL;
        FOREACH_ARRAY(entry, charset->characters.entries, charset->characters.n_entries)
                free(entry->value);
        map_done(&charset->characters);
        buffer_done(&charset->text);
        free(charset->name);
        return mfree(charset);
}

static size_t ascii_span(Cursor c) {
        const char *p = c.at;

        while (p < c.end && (uint8_t) *p < 0x80)
                p++;
        return (size_t) (p - c.at);
}

static uint32_t take_code(const PgCharset *charset, Cursor *c) {
        uint32_t code = 0;

        for (int n = PQmblen(c->at, charset->encoding); n > 0 && cursor_left(c) > 0; n--)
                code = code << 8 | cursor_u8(c);
        return code;
}

static char *stand_in(uint32_t code) {
        _cleanup_(buffer_done) Buffer b = {};

        buffer_putc(&b, '\xff');
        for (int shift = 24; shift >= 0; shift -= 8)
                if (code >> shift != 0)
                        buffer_putc(&b, (char) (code >> shift));
        return buffer_take_string(&b);
}

/* Asks the server to convert these characters. One bad character fails the whole query, which is then repeated for each
 * half. */
static int ask(PgCharset *charset, const uint32_t *codes, size_t n_codes, Error *error) {
        _cleanup_(PQclearp) PGresult *result = NULL;
        _cleanup_(buffer_done) Buffer list = {};
        int r;

        FOREACH_ARRAY(code, codes, n_codes)
                buffer_printf(&list, "%s%" PRIx32, list.size > 0 ? "," : "", *code);

        r = pg_query_with(charset->control,
                          "SELECT convert_from(decode(code, 'hex'), getdatabaseencoding())"
                          " FROM unnest(string_to_array($1, ',')) WITH ORDINALITY u (code, n) ORDER BY n",
                          (const char *[]){buffer_string(&list), NULL}, "convert text to UTF-8", &result, error);
        if (r >= 0) {
                for (size_t i = 0; i < n_codes; i++)
                        map_put(&charset->characters, codes[i], xstrdup(PQgetvalue(result, (int) i, 0)));
                return 0;
        }
        if (r != -EIO || !pg_failed_with(charset->control, "22"))
                return r;

        if (error)
                error_done(error);
        if (n_codes == 1) {
                map_put(&charset->characters, codes[0], stand_in(codes[0]));
                return 0;
        }
        r = ask(charset, codes, n_codes / 2, error);
        return r < 0 ? r : ask(charset, codes + n_codes / 2, n_codes - n_codes / 2, error);
}

/* Has the server convert, in one query, all characters of the text C that are not known yet. */
static int learn(PgCharset *charset, Cursor c, Error *error) {
        _cleanup_(map_done) Map seen = {};
        _cleanup_free_ uint32_t *codes = NULL;
        size_t n_codes = 0;

        while (cursor_left(&c) > 0) {
                uint32_t code = take_code(charset, &c);

                if (code < 0x80 || map_get(&charset->characters, code) || map_get(&seen, code))
                        continue;
                map_put(&seen, code, charset);
                *ARRAY_ADD(codes, n_codes) = code;
        }
        return ask(charset, codes, n_codes, error);
}

static int put_converted(PgCharset *charset, Cursor c, Buffer *out, Error *error) {
        for (;;) {
                size_t size = ascii_span(c);

                buffer_put(out, cursor_take(&c, size), size);
                if (cursor_left(&c) == 0)
                        return 0;

                Cursor rest = c;
                uint32_t code = take_code(charset, &c);
                const char *character = map_get(&charset->characters, code);

                if (!character) {
                        int r = learn(charset, rest, error);

                        if (r < 0)
                                return r;
                        character = map_get(&charset->characters, code);
                }
                buffer_puts(out, character);
        }
}

int pg_charset_convert(PgCharset *charset, Value *values, size_t n_values, Error *error) {
        size_t offset = 0;

        if (!charset)
                return 0;

        buffer_reset(&charset->text);
        FOREACH_ARRAY(v, values, n_values) {
                Cursor c = cursor_of(v->data, v->size);
                size_t start = charset->text.size;
                int r;

                if (v->state != VALUE_PRESENT || ascii_span(c) == v->size)
                        continue;
                r = put_converted(charset, c, &charset->text, error);
                if (r < 0)
                        return r;
                *v = value_of(NULL, charset->text.size - start);
        }

        /* Set the pointers only now, because the buffer may have moved while it grew. */
        FOREACH_ARRAY(v, values, n_values)
                if (v->state == VALUE_PRESENT && !v->data) {
                        v->data = charset->text.data + offset;
                        offset += v->size;
                }
        return 0;
}

int pg_charset_convert_name(PgCharset *charset, const char *name, char **ret, Error *error) {
        Value v = value_of(name, strlen(name));
        int r = pg_charset_convert(charset, &v, 1, error);

        if (r >= 0)
                *ret = xstrndup(v.data, v.size);
        return r;
}

int pg_charset_leave_unconverted(PgCharset *charset, PgConnection *c, Buffer *sql, Error *error) {
        _cleanup_(PQclearp) PGresult *result = NULL;
        _cleanup_(buffer_done) Buffer set = {};
        unsigned char *bytes;
        size_t size;
        int r;

        if (!charset)
                return 0;

        buffer_puts(&set, "SET client_encoding = ");
        pg_put_literal(&set, charset->name);

        r = pg_query_with(charset->control, "SELECT convert_to($1, getdatabaseencoding())",
                          (const char *[]){buffer_string(sql), NULL}, "set up the session", &result, error);
        if (r >= 0)
                r = pg_query(c, buffer_string(&set), "set up the session", NULL, error);
        if (r < 0)
                return r;

        bytes = PQunescapeBytea((const unsigned char *) PQgetvalue(result, 0, 0), &size);
        if (!bytes)
                out_of_memory();
        sql->size = 0;
        buffer_put(sql, bytes, size);
        PQfreemem(bytes);
        return 0;
}

void pg_charset_put_copy_option(const PgCharset *charset, Buffer *sql) {
        if (!charset)
                return;
        buffer_puts(sql, " (ENCODING ");
        pg_put_literal(sql, charset->name);
        buffer_putc(sql, ')');
}
