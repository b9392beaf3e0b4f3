#include "source/postgresql/pgoutput.h"

#include "base/strv.h"
#include "change/origin.h"
#include "change/sql_type.h"
#include "db/postgresql/instance.h"
#include "db/postgresql/wire.h"
#include "log/log.h"

static void relation_done(Relation *relation) {
        pg_money_free(relation->money);
        free(relation->types);
        free(relation->modifiers);
}

void decoder_done(Decoder *d) {
        FOREACH_ARRAY(entry, d->relations.entries, d->relations.n_entries) {
                Relation *relation = entry->value;

                if (relation)
                        relation_done(relation);
                free(relation);
        }
        map_done(&d->relations);
        pg_charset_free(d->charset);
        free(d->values);
        free(d->queued);
        free(d->origin);
}

int decoder_malformed(const Decoder *d, Error *error) {
        error_fill(error, -EBADMSG, MSG_SOURCE_DATA, "Source %s sent a malformed message after position %s.",
                   d->source->source.server->name, pg_format_position(d->position).s);
        error_hint(error, "Check what stands between hde and the source, and start the extractor again.");
        return -EBADMSG;
}

/* Adds what the WAL lacks: it gives types only by OID, and does not say that a table is a partition. The query's first
 * row is the partition's root, and the other rows are the columns' types. */
static int complete_description(Decoder *d, Table *table, const char *types, const char *modifiers, bool *ret_partition,
                                Error *error) {
        _cleanup_free_ char *id = xasprintf("%" PRIu64, table->id);
        _cleanup_(PQclearp) PGresult *result = NULL;
        unsigned n_tries = 0;
        int r;

        do
                r = pg_query_with(
                        d->source->control,
                        "SELECT 0 AS n, c.oid, nspname::text, relname::text FROM (SELECT) one"
                        " LEFT JOIN pg_class c ON c.oid = pg_partition_root($1::oid) AND c.oid <> $1::oid"
                        " LEFT JOIN pg_namespace s ON s.oid = relnamespace"
                        " UNION ALL SELECT n, " PG_BASE_TYPE(
                                "u.type") ", replace(format_type(u.type, modifier), repeat('?', 3), ''), NULL"
                                          " FROM unnest($2::oid[], $3::int[]) WITH ORDINALITY u (type, modifier, n) ORDER BY n",
                        (const char *[]){id, types, modifiers, NULL}, "read the catalogue", &result, error);
        while (pg_was_overtaken(d->source->control, r) && ++n_tries < PG_CATALOGUE_TRIES);
        if (r < 0)
                return r;
        if ((size_t) PQntuples(result) != table->n_columns + 1)
                return decoder_malformed(d, error);

        *ret_partition = !PQgetisnull(result, 0, 1);
        if (*ret_partition) {
                table->id = pg_get_u64(result, 0, 1);
                table_rename(table, PQgetvalue(result, 0, 2), PQgetvalue(result, 0, 3));
        }
        for (size_t i = 0; i < table->n_columns; i++) {
                table->columns[i].kind = pg_kind_of(pg_get_u64(result, (int) i + 1, 1));
                string_replace(&table->columns[i].type, xstrdup(PQgetvalue(result, (int) i + 1, 2)));
                table->columns[i].details = sql_type_details(table->columns[i].type);
        }
        return 0;
}

static bool is_unknown(const Decoder *d, uint64_t oid) {
        const PgSource *p = d->source;

        return p->known && !prep_table_or_dropped(p->known, oid) &&
               !partition_index_find(&p->partitions, oid, d->transaction.position);
}

/* An unknown table may be a partition that this very transaction has created or attached. The catalogue must show that,
 * or its changes would be taken for those of a table that is not replicated. */
static int wait_for_new_partition(Decoder *d, uint64_t oid, Error *error) {
        return is_unknown(d, oid) && !catalogue_poll_covers(&d->source->poll, &d->transaction)
                       ? pg_wait_until_visible(d->source, &d->transaction, error)
                       : 0;
}

/* An insertonly table also gets the rows of a partition that has come and gone between two polls. Returns 1 if TABLE is
 * one, and then gives it its root's id and name.
 *
 * That is not certain enough of a table in a DBA's publication, which may have any table, nor of one that still exists,
 * which may have been taken out of `tables`. If such a table has an archive's columns, it only gets a warning. */
static int place_vanished_partition(Decoder *d, Table *table, Error *error) {
        _cleanup_(catalogue_done) Catalogue present = {};
        PgSource *p = d->source;
        int r;

        if (!is_unknown(d, table->id) || d->transaction.position <= d->position || !partitions_have_archive(p->known))
                return 0;
        r = pg_describe_table(p, table->id, &present, error);
        if (r < 0 || (present.n_tables > 0 && present.tables[0].published != PUBLISH_NOTHING))
                return r;

        bool exists = present.n_tables > 0, is_certain = !exists && !p->source.server->publication;
        const PrepTable *root = is_certain ? partitions_find_root(p->known, table) : NULL;
        if (is_certain ? !root : partitions_may_be_of_archive(p->known, table))
                log_message(MSG_PARTITION_UNPLACED,
                            "The rows of %s at %s are left out. It may have been a partition of an insertonly table, "
                            "but was %s before hde saw it.",
                            table->label, p->source.server->name, exists ? "detached" : "dropped");
        if (!root || !root->rule.insert_only)
                return 0;

        table->id = root->table->id;
        table_rename(table, root->table->schema, root->table->name);
        return 1;
}

static int convert_names(Decoder *d, Table *table, Error *error) {
        _cleanup_free_ char *schema = NULL, *name = NULL;
        int r;

        r = pg_charset_convert_name(d->charset, table->schema, &schema, error);
        if (r >= 0)
                r = pg_charset_convert_name(d->charset, table->name, &name, error);
        if (r < 0)
                return r;
        table_rename(table, schema, name);

        FOREACH_ARRAY(column, table->columns, table->n_columns) {
                char *converted = NULL;

                r = pg_charset_convert_name(d->charset, column->name, &converted, error);
                if (r < 0)
                        return r;
                string_replace(&column->name, converted);
        }
        return 0;
}

static int describe_amounts(Decoder *d, Table *table, const char *types, PgMoney **ret, Error *error) {
        int r = pg_money_new(d->source->control, types, ret, error);

        for (size_t i = 0; r >= 0 && i < table->n_columns; i++) {
                table->columns[i].has_amounts = false;
                pg_money_describe(*ret, i, &table->columns[i]);
        }
        return r;
}

static bool has_user_types(const Table *table) {
        FOREACH_ARRAY(column, table->columns, table->n_columns)
                if (strchr(column->type, '.'))
                        return true;
        return false;
}

/* The WAL does not describe a table again when one of its types is renamed or gets other fields. So the types of the
 * table that MESSAGE changes are looked up again for each revision of the prep file. */
static int renew_types(Decoder *d, Cursor message, Error *error) {
        Relation *relation = map_get(&d->relations, wire_integer(&message, 4));
        const PrepServer *known = d->source->known;
        bool is_partition;
        int r;

        if (!relation || !relation->types || !known || relation->revision == known->revision)
                return 0;

        _cleanup_(table_freep) Table *table = table_copy(relation->table);
        _cleanup_(pg_money_freep) PgMoney *money = NULL;

        /* Without an id, the table is not taken for a partition of what is its root now. */
        table->id = 0;
        r = complete_description(d, table, relation->types, relation->modifiers, &is_partition, error);
        if (r >= 0)
                r = describe_amounts(d, table, relation->types, &money, error);
        if (r < 0)
                return r;

        table->id = relation->table->id;
        relation->table = table_pool_add(&d->source->definitions, table)->table;
        relation->revision = known->revision;
        pg_money_free(relation->money);
        relation->money = TAKE_PTR(money);
        return 0;
}

static int decode_relation(Decoder *d, Cursor *c, Error *error) {
        uint64_t oid = wire_integer(c, 4);
        const char *schema = wire_string(c), *name = wire_string(c);
        _cleanup_(table_freep) Table *table = table_new(oid, PG_DIALECT, schema[0] ? schema : "pg_catalog", name);
        _cleanup_(buffer_done) Buffer types = {}, modifiers = {};
        _cleanup_(pg_money_freep) PgMoney *money = NULL;
        bool full = cursor_u8(c) == 'f', is_partition = false;
        Relation *relation;
        int r;

        buffer_putc(&types, '{');
        buffer_putc(&modifiers, '{');
        for (size_t i = 0, n = wire_integer(c, 2); i < n && !c->bad; i++) {
                bool key = (cursor_u8(c) & 1) && !full;

                table_add_column(table, &(Column){.name = (char *) wire_string(c),
                                                  .key = key ? (uint32_t) table->n_keys + 1 : 0});
                buffer_printf(&types, "%s%" PRIu64, i > 0 ? "," : "", wire_integer(c, 4));
                buffer_printf(&modifiers, "%s%" PRIi32, i > 0 ? "," : "", (int32_t) wire_integer(c, 4));
        }
        buffer_putc(&types, '}');
        buffer_putc(&modifiers, '}');
        if (c->bad)
                return decoder_malformed(d, error);

        table->identity = full ? IDENTITY_FULL : table->n_keys > 0 ? IDENTITY_KEY : IDENTITY_NONE;
        r = convert_names(d, table, error);
        if (r >= 0)
                r = wait_for_new_partition(d, oid, error);
        if (r >= 0)
                r = complete_description(d, table, buffer_string(&types), buffer_string(&modifiers), &is_partition,
                                         error);
        if (r >= 0 && !is_partition) {
                r = place_vanished_partition(d, table, error);
                is_partition = r > 0;
        }
        if (r >= 0)
                r = describe_amounts(d, table, buffer_string(&types), &money, error);
        if (r < 0)
                return r;

        if (d->n_values <= 2 * table->n_columns) {
                d->n_values = 2 * table->n_columns + 1;
                d->values = xreallocarray(d->values, d->n_values, sizeof *d->values);
        }

        d->source->has_described = true;
        relation = map_get(&d->relations, oid);
        if (!relation)
                map_put(&d->relations, oid, relation = xnew0(Relation, 1));
        relation_done(relation);
        *relation = (Relation){table_pool_add(&d->source->definitions, table)->table, is_partition ? oid : 0,
                               TAKE_PTR(money)};
        if (has_user_types(table)) {
                relation->types = buffer_take_string(&types);
                relation->modifiers = buffer_take_string(&modifiers);
                relation->revision = d->source->known ? d->source->known->revision : 0;
        }
        return 0;
}

static void decode_row(Cursor *c, const Table *table, bool key_only, Value *row) {
        c->bad |= wire_integer(c, 2) != table->n_columns;

        for (size_t i = 0; i < table->n_columns; i++) {
                uint8_t form = cursor_u8(c);

                row[i] = (Value){.state = form == 'u' || (key_only && table->columns[i].key == 0) ? VALUE_ABSENT
                                                                                                  : VALUE_NULL};
                if (form == 't') {
                        size_t size = wire_integer(c, 4);

                        row[i] = value_of(cursor_take(c, size), size);
                } else if (form != 'n' && form != 'u')
                        c->bad = true;
        }
}

static void decode_change(Decoder *d, Cursor *c, Operation op, Change *ret, PgMoney **ret_money) {
        const Relation *relation = map_get(&d->relations, wire_integer(c, 4));
        uint8_t which = cursor_u8(c);

        if (!relation) {
                c->bad = true;
                return;
        }

        const Table *table = relation->table;
        Value *before = d->values, *after = d->values + table->n_columns;

        d->source->partition = relation->part;
        *ret_money = relation->money;
        *ret = (Change){.op = op, .table = table, .transaction = &d->transaction, .origin = d->origin};
        if (op != OP_INSERT && (which == 'K' || which == 'O')) {
                decode_row(c, table, which == 'K', before);
                ret->before = before;
                if (op == OP_DELETE)
                        return;
                which = cursor_u8(c);
        }

        c->bad |= which != 'N' || op == OP_DELETE;
        decode_row(c, table, false, after);
        ret->after = after;
}

/* Converts the encoding and the amounts of money. The old and the new row are adjacent in d->values. */
static int convert_rows(Decoder *d, const Change *change, PgMoney *money, Error *error) {
        size_t n = change->table->n_columns, first = change->before ? 0 : n, end = change->after ? 2 * n : n;
        int r = pg_charset_convert(d->charset, d->values + first, end - first, error);

        if (r >= 0)
                pg_money_to_amounts(money, change->table, d->values + first, change->before && change->after ? 2 : 1);
        return r;
}

/* Whether the partitions in the array LEAVES are all that ROOT has now. */
static int covers_root(Decoder *d, uint64_t root, const char *leaves, Error *error) {
        _cleanup_free_ char *id = xasprintf("%" PRIu64, root);
        _cleanup_(PQclearp) PGresult *result = NULL;
        int r;

        r = pg_query_with(d->source->control,
                          "SELECT FROM pg_class WHERE oid IN " PG_TREE(
                                  "$1::oid") " AND relkind <> 'p' AND oid <> ALL ($2::oid[])",
                          (const char *[]){id, leaves, NULL}, "read the catalogue", &result, error);
        return r < 0 ? r : PQntuples(result) == 0;
}

/* The WAL names the partitions that were truncated, but not their rows. Unless every partition was truncated, the table
 * must be copied again. An insertonly table keeps those rows instead, as it keeps those of a partition that leaves. */
static int decode_truncate(Decoder *d, Cursor *c, Error *error) {
        _cleanup_(buffer_done) Buffer oids = {};
        _cleanup_(map_done) Map seen = {}, truncated = {};
        size_t n = wire_integer(c, 4);
        Cursor again;

        (void) cursor_u8(c);
        again = *c;
        d->source->partition = 0;

        buffer_putc(&oids, '{');
        for (size_t i = 0; i < n && !c->bad; i++) {
                uint64_t oid = wire_integer(c, 4);

                buffer_printf(&oids, "%s%" PRIu64, i > 0 ? "," : "", oid);
                map_put(&truncated, oid, d);
        }
        buffer_putc(&oids, '}');

        for (size_t i = 0; i < n && !c->bad; i++) {
                const Relation *relation = map_get(&d->relations, wire_integer(&again, 4));
                int r;

                if (!relation)
                        return decoder_malformed(d, error);
                if (map_get(&seen, relation->table->id))
                        continue;
                map_put(&seen, relation->table->id, d);

                r = relation->part > 0 ? covers_root(d, relation->table->id, buffer_string(&oids), error) : 1;
                if (r < 0)
                        return r;

                const PrepTable *t = relation->part > 0 && d->source->known
                                             ? prep_table(d->source->known, relation->table->id)
                                             : NULL;
                if (t && t->rule.insert_only &&
                    (r == 0 || !partitions_are_all_among(t, d->transaction.position, &truncated)))
                        continue;

                Event *event = ARRAY_ADD(d->queued, d->n_queued);
                *event = (Event){EVENT_CHANGE, .change = {.op = OP_TRUNCATE,
                                                          .table = relation->table,
                                                          .transaction = &d->transaction,
                                                          .origin = d->origin}};
                if (r == 0) {
                        event->type = EVENT_SCHEMA;
                        event->schema = (SchemaChange){SCHEMA_WITHHELD, relation->table->id,
                                                       .cause = "some of its partitions were truncated"};
                }
        }
        return 0;
}

int decoder_next_queued(Decoder *d, Event *ret) {
        if (d->n_queued == 0)
                return 0;

        *ret = d->queued[0];
        memmove(d->queued, d->queued + 1, --d->n_queued * sizeof *d->queued);
        return 1;
}

/* Gives an event for a message that pg_mark() has written, and notes the origin that a sender has written. Ignores the
 * messages of the source's applications, even one that has hde's prefix but not its form. */
static int decode_message(Decoder *d, Cursor *c, Event *ret, Error *error) {
        bool transactional = cursor_u8(c) != 0;
        Position position = wire_integer(c, 8);
        const char *prefix = wire_string(c);
        size_t size = wire_integer(c, 4);
        const char *content = cursor_take(c, size);
        ShortText stamp = {};

        if (c->bad || transactional != d->in_transaction)
                return decoder_malformed(d, error);
        if (transactional && streq(prefix, PG_ORIGIN_PREFIX) && origin_is_valid(content, size))
                string_replace(&d->origin, xstrndup(content, size));
        if (transactional || !d->with_marks || position <= d->position || !streq(prefix, PG_MESSAGE_PREFIX) ||
            size >= sizeof stamp.s)
                return 0;

        memcpy(stamp.s, content, size);
        d->position = position;
        *ret = (Event){.type = EVENT_PROGRESS, .position = position, .mark = strtoull(stamp.s, NULL, 10)};
        return 1;
}

int decoder_decode(Decoder *d, Cursor message, Event *ret, Error *error) {
        uint8_t type = cursor_u8(&message);
        Cursor *c = &message;
        PgMoney *money = NULL;
        int r;

        if (type == 'M')
                return decode_message(d, c, ret, error);
        if ((type == 'B') == d->in_transaction)
                return decoder_malformed(d, error);

        switch (type) {
        case 'B':
                /* The message gives the start of the commit record, which may be exactly where the previous one ended.
                 * Adding 1 puts the position after all earlier transactions. */
                d->transaction.position = wire_integer(c, 8) + 1;
                d->transaction.commit_usec = wire_integer(c, 8) + PG_EPOCH_USEC;
                d->transaction.id = wire_integer(c, 4);
                d->in_transaction = true;
                d->origin = mfree(d->origin);
                *ret = (Event){.type = EVENT_BEGIN, .change.transaction = &d->transaction};
                break;
        case 'C':
                (void) cursor_take(c, 9);
                *ret = (Event){.type = EVENT_COMMIT, .position = wire_integer(c, 8)};
                c->bad |= ret->position < d->transaction.position;
                d->in_transaction = false;
                break;
        case 'I':
        case 'U':
        case 'D':
                r = renew_types(d, message, error);
                if (r < 0)
                        return r;
                ret->type = EVENT_CHANGE;
                decode_change(d, c,
                              type == 'I'   ? OP_INSERT
                              : type == 'U' ? OP_UPDATE
                                            : OP_DELETE,
                              &ret->change, &money);
                break;
        case 'T':
                r = decode_truncate(d, c, error);
                if (r < 0 || (!c->bad && decoder_next_queued(d, ret) == 0))
                        return r;
                break;
        case 'R':
                return decode_relation(d, c, error);
        case 'O': /* the replication origin of PostgreSQL's own subscriptions */
        case 'Y': /* type */
                return 0;
        default:
                c->bad = true;
        }
        if (c->bad)
                return decoder_malformed(d, error);

        /* Drop a transaction that the source sends for the second time. */
        if (d->transaction.position <= d->position) {
                d->n_queued = 0;
                return 0;
        }
        if (type == 'C')
                d->position = ret->position;

        r = (d->charset || money) && ret->type == EVENT_CHANGE && type != 'T'
                    ? convert_rows(d, &ret->change, money, error)
                    : 0;
        return r < 0 ? r : 1;
}
