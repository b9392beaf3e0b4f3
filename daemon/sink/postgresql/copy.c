/* Writes sets of inserts with COPY. It uses the binary format as long as every value can be encoded (see binary.h), and
 * then text. Rows that the source has given in the binary format are passed on as they are. */

#include "base/strv.h"
#include "db/postgresql/wire.h"
#include "sink/postgresql/driver.h"

#define COPY_PIECE_BYTES (64 * KIB)
/* A COPY stays open for the next set, but reports errors only at its end. So it is ended after this many bytes. */
#define COPY_BYTES_MAX (64 * MIB)

/* Whether any of the eight bytes is a backslash, or a control character that may be a tab or a line break. */
static bool word_needs_escaping(uint64_t word) {
        const uint64_t ones = UINT64_MAX / 0xff, unlike = word ^ (ones * '\\');

        return (((word - ones * ('\r' + 1)) & ~word) | ((unlike - ones) & ~unlike)) & (ones * 0x80);
}

/* OUT must have room for twice SIZE. Returns the end of the output. */
static char *escape(char *out, const char *p, size_t size) {
        static const char escapes[256] = {['\\'] = '\\', ['\t'] = 't', ['\n'] = 'n', ['\r'] = 'r'};

        for (const char *end = p + size; p < end;) {
                size_t n = MIN((size_t) (end - p), sizeof(uint64_t));

                if (n == sizeof(uint64_t) && !word_needs_escaping(load_u64(p))) {
                        out = mempcpy(out, p, sizeof(uint64_t));
                        p += n;
                        continue;
                }
                for (; n > 0; n--, p++) {
                        char escaped = escapes[(uint8_t) *p];

                        if (escaped)
                                *out++ = '\\';
                        *out++ = escaped ? escaped : *p;
                }
        }
        return out;
}

/* Adds the value and a tab. */
static int copy_value(PgSink *s, Value v, Error *error) {
        Buffer *b = &s->data;

        assert(v.state != VALUE_ABSENT);

        if (v.state == VALUE_NULL)
                buffer_puts(b, "\\N");
        while (v.size > 0 || b->size >= COPY_PIECE_BYTES) {
                uint32_t size = MIN(v.size, COPY_PIECE_BYTES);

                if (b->size >= COPY_PIECE_BYTES) {
                        int r = pg_sink_copy_put(s, error);

                        if (r < 0)
                                return r;
                        continue;
                }
                char *end = escape(buffer_reserve(b, 2 * (size_t) size), v.data, size);
                b->size = (size_t) (end - b->data);
                v.data += size;
                v.size -= size;
        }
        buffer_putc(b, '\t');
        return 0;
}

static int put_text_row(PgSink *s, const PgTable *t, const Value *row, Error *error) {
        FOREACH_ARRAY(p, t->sql.plan.parameters, t->sql.plan.n_written) {
                int r = copy_value(s, row[p->column], error);

                if (r < 0)
                        return r;
        }
        s->data.data[s->data.size - 1] = '\n';
        return 0;
}

/* Appends the whole row. If a value cannot be encoded, appends nothing and returns false. */
static bool put_binary_row(const PgTable *t, const Value *row, Buffer *b) {
        size_t start = b->size;

        wire_put_integer(b, (int64_t) t->sql.plan.n_written, 2);
        FOREACH_ARRAY(p, t->sql.plan.parameters, t->sql.plan.n_written) {
                const Value *v = &row[p->column];

                assert(v->state != VALUE_ABSENT);

                if (v->state == VALUE_NULL)
                        wire_put_integer(b, -1, 4);
                else if (!t->columns[p->column].encode(v, b)) {
                        b->size = start;
                        return false;
                }
        }
        return true;
}

bool pg_copy_is_open(const PgSink *s, const PgTable *t) {
        return s->copying && !s->lost && s->copy.table == t;
}

/* For the columns that t->sql.plan writes. The server does not need the binary format's trailer. */
static int send_copy_statement(PgSink *s, PgTable *t, bool binary, Error *error) {
        int r;

        buffer_printf(pg_sink_sql(s), "COPY %s (", t->sql.name);
        sql_put_written_names(&t->sql, &s->sql);
        buffer_puts(&s->sql, binary ? ") FROM STDIN (FORMAT binary)" : ") FROM STDIN");
        r = pg_sink_copy_begin(s, t, error);
        if (r >= 0 && binary)
                buffer_put(&s->data, PG_BINARY_HEADER, PG_BINARY_HEADER_BYTES);
        return r;
}

static int begin_copy(PgSink *s, PgTable *t, Error *error) {
        FOREACH_ARRAY(p, t->sql.plan.parameters, t->sql.plan.n_written)
                t->copies_text = t->copies_text || !t->columns[p->column].encode;
        return send_copy_statement(s, t, !t->copies_text, error);
}

static int put_row(PgSink *s, PgTable *t, const Value *row, Error *error) {
        int r = 0;

        if (!t->copies_text) {
                if (put_binary_row(t, row, &s->data))
                        return s->data.size >= COPY_PIECE_BYTES ? pg_sink_copy_put(s, error) : 0;

                /* Stay with text from now on. More such values are likely, and each change of format costs round
                 * trips. */
                t->copies_text = true;
                r = pg_sink_copy_put(s, error);
                if (r >= 0)
                        r = begin_copy(s, t, error);
        }
        return r < 0 ? r : put_text_row(s, t, row, error);
}

int pg_copy_send(PgSink *s, PgTable *t, const RowSet *rows, Value *row, Error *error) {
        int r;

        buffer_reset(&s->data);
        r = !pg_copy_is_open(s, t) || s->copied_bytes >= COPY_BYTES_MAX ? begin_copy(s, t, error) : 0;

        for (size_t i = 0; r >= 0 && i < rows->n_rows; i++) {
                Cursor c = rows->rows[i];

                row_decode(&c, rows->table->n_columns, row);
                r = put_row(s, t, row, error);
                s->copy.n_rows++;
        }
        return r < 0 ? r : pg_sink_copy_put(s, error);
}

/* The binary formats of these types are the same in all releases, and name nothing in the database. That of an
 * interval is not: a release before 17 takes an infinite one for 178 million years. */
static bool has_plain_binary_format(const Column *column) {
        static const char *const others[] = {"uuid", "json", "jsonb", "inet", "cidr", NULL};

        if (column->kind == KIND_OTHER)
                return strv_contains((char *const *) others, column->type);
        return column->kind != KIND_INTERVAL && !column->has_amounts;
}

bool pg_copy_takes_raw(const PgSink *s, const PgTable *t) {
        const Table *table = t->sql.table;

        /* Without a unique index, the keys must be read to find duplicates. */
        if (!s->utf8 || !streq(table->dialect, PG_DIALECT) || table->n_columns == 0 || t->sql.base.ordered ||
            (table->n_keys > 0 && !t->sql.unique))
                return false;

        for (size_t i = 0; i < table->n_columns; i++)
                if (t->columns[i].retyped || t->columns[i].check != CHECK_NEVER || t->sql.columns[i].generated ||
                    !has_plain_binary_format(&table->columns[i]))
                        return false;
        return true;
}

int pg_copy_send_raw(PgSink *s, PgTable *t, const RawRows *rows, Error *error) {
        int r;

        buffer_reset(&s->data);
        r = pg_guard_send(s, t, error);
        if (r >= 0 && (!pg_copy_is_open(s, t) || t->copies_text || s->copied_bytes >= COPY_BYTES_MAX)) {
                _cleanup_free_ Value *any_row = xnew0(Value, t->n_columns);

                t->copies_text = false;
                r = sql_plan(&t->sql, SQL_INSERT, NULL, any_row, error);
                if (r >= 0)
                        r = send_copy_statement(s, t, /* binary= */ true, error);
        }

        for (size_t done = 0; r >= 0 && done < rows->size; done += COPY_PIECE_BYTES) {
                buffer_put(&s->data, rows->data + done, MIN(rows->size - done, COPY_PIECE_BYTES));
                r = pg_sink_copy_put(s, error);
        }
        s->copy.n_rows += rows->n_rows;
        return r;
}
