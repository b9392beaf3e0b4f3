#include "sink/remote/protocol.h"

#include "base/strv.h"
#include "log/message.h"

#define SET_ROWS_MAX 1000000
#define FAILURE_BYTES_MAX MIB
#define FAILURE_STATEMENTS_MAX 256

static bool decode_flag(Cursor *c) {
        uint8_t byte = cursor_u8(c);

        c->bad |= byte > 1;
        return byte;
}

static char *decode_name(Cursor *c) {
        char *name = cursor_required_string(c);

        c->bad |= !name_is_valid(name);
        return name;
}

void hello_done(Hello *h) {
        free(h->target);
        free(h->hdeid);
        free(h->server);
        free(h->destination);
        free(h->source_scheme);
        free(h->database);
        *h = (Hello){};
}

void hello_encode(const char *target, const SinkSpec *spec, Buffer *out) {
        buffer_put_string(out, target);
        buffer_put_string(out, spec->config->hdeid);
        buffer_put_string(out, spec->server->name);
        buffer_put_string(out, spec->destination->name);
        buffer_put_string(out, spec->server->endpoint.scheme);
        buffer_put_string(out, spec->database ?: "");
        buffer_putc(out, spec->read_only);
        buffer_put_varint(out, spec->patience_usec);
        buffer_put_varint(out, spec->config->n_servers);
        buffer_put_varint(out, spec->floor);
        if (spec->destination->mirror)
                buffer_putc(out, true);
}

void hello_decode(Cursor *c, Hello *ret) {
        ret->target = decode_name(c);
        ret->hdeid = cursor_required_string(c);
        c->bad |= strlen(ret->hdeid) != 2 || strspn(ret->hdeid, "0123456789ABCDEF") != 2;
        ret->server = decode_name(c);
        ret->destination = decode_name(c);
        ret->source_scheme = decode_name(c);
        ret->database = cursor_required_string(c);
        ret->read_only = decode_flag(c);
        ret->patience_usec = cursor_varint(c);
        c->bad |= ret->patience_usec > DURATION_USEC_MAX;
        ret->n_servers = cursor_varint(c);
        ret->floor = cursor_varint(c);
        ret->mirror = cursor_left(c) > 0 && cursor_u8(c) == 1;
        c->at = c->end;
}

/* An errno is sent as its index here, since machines number them differently. Any other is sent as the first, so a peer
 * cannot send one that controls the sender, such as ECANCELED. */
static const int errnos[] = {EIO,     ENOTCONN, ENOENT, EEXIST, EINVAL, EACCES,     ESTALE, ENOTUNIQ,
                             EBADMSG, EPERM,    EAGAIN, ENOSPC, EDQUOT, EOPNOTSUPP, EBUSY};

void failure_encode(int r, const Error *error, Buffer *out) {
        size_t place = ELEMENTSOF(errnos) - 1;

        while (place > 0 && errnos[place] != -r)
                place--;
        buffer_put_varint(out, place);
        buffer_put_string(out, message_get(error->code)->code);

        const char *texts[] = {error->message ?: strerror(-r), error->detail, error->hint, error->table};
        FOREACH_ARRAY(text, texts, ELEMENTSOF(texts)) {
                _cleanup_free_ char *shortened = *text ? xstrndup(*text, strnlen(*text, FAILURE_BYTES_MAX / 8)) : NULL;

                buffer_put_string(out, shortened);
        }

        /* A statement must not be cut, so a list that is too long is left out. A NULL ends the list. */
        _cleanup_free_ char *all = strv_join(error->statements, " ");
        if (strlen(all) <= FAILURE_BYTES_MAX / 8 && strv_length(error->statements) <= FAILURE_STATEMENTS_MAX)
                STRV_FOREACH(statement, error->statements)
                        buffer_put_string(out, *statement);
        buffer_put_string(out, NULL);
}

/* A code that this release lacks, or one that is no error's, must still end a worker as a failure. */
static MessageCode find_code(const char *text) {
        for (MessageCode code = MSG_NONE + 1; code < N_MESSAGES; code++)
                if (streq(message_get(code)->code, text) && message_get(code)->exit_status != 0)
                        return code;
        return MSG_COMMAND_FAILED;
}

int failure_decode(Cursor *c, Error *ret) {
        if (cursor_left(c) > FAILURE_BYTES_MAX)
                *c = (Cursor){.bad = true};

        uint64_t place = cursor_varint(c);
        _cleanup_free_ char *code = cursor_required_string(c);

        error_done(ret);
        ret->code = find_code(code);
        ret->message = cursor_required_string(c);
        ret->detail = cursor_string(c);
        ret->hint = cursor_string(c);
        ret->table = cursor_string(c);
        for (size_t n = 0; !c->bad; n++) {
                _cleanup_free_ char *statement = cursor_string(c);

                if (!statement)
                        break;
                strv_add(&ret->statements, statement);
                c->bad |= n == FAILURE_STATEMENTS_MAX;
        }
        return -errnos[place < ELEMENTSOF(errnos) ? place : 0];
}

void id_encode(sd_id128_t id, Buffer *out) {
        buffer_put(out, id.bytes, sizeof id.bytes);
}

sd_id128_t id_decode(Cursor *c) {
        sd_id128_t id = {};
        const char *bytes = cursor_take(c, sizeof id.bytes);

        if (bytes)
                memcpy(id.bytes, bytes, sizeof id.bytes);
        return id;
}

void progress_encode(const Progress *p, Buffer *out) {
        id_encode(p->init_id, out);
        buffer_put_varint(out, p->position);
        buffer_put_varint(out, p->stamp);
        buffer_put_string(out, p->tables.format);
        stored_checkpoints_encode_entries(&p->tables, out);
}

void progress_decode(Cursor *c, Progress *ret) {
        ret->init_id = id_decode(c);
        ret->position = cursor_varint(c);
        ret->stamp = cursor_varint(c);
        ret->tables.format = cursor_string(c);
        stored_checkpoints_decode_entries(c, &ret->tables);
}

static bool has_distinct_key_places(const Table *table) {
        FOREACH_ARRAY(column, table->columns, table->n_columns)
                for (const Column *other = table->columns; column->key > 0 && other < column; other++)
                        if (other->key == column->key)
                                return false;
        return true;
}

/* Never NULL. */
static Table *decode_table(Cursor *c) {
        Table *table = cursor_left(c) <= DEFINITION_BYTES_MAX ? table_decode(c) : NULL;

        c->bad |= !table || table->n_columns + table->n_derived > RULE_COLUMNS_MAX || !has_distinct_key_places(table);
        return table ?: table_new(0, "", "", "");
}

void owned_spec_done(OwnedSpec *s) {
        table_free(s->table);
        free(s->origin);
        *s = (OwnedSpec){};
}

void spec_encode(const SinkTableSpec *spec, Buffer *out) {
        table_encode(spec->table, out);
        buffer_put_string(out, spec->origin);
}

void spec_decode(Cursor *c, OwnedSpec *ret) {
        ret->table = decode_table(c);
        ret->origin = cursor_string(c);
        ret->spec = (SinkTableSpec){ret->table, ret->origin};
        c->bad |= ret->origin && table_find_column(ret->table, ret->origin) < 0;
}

void owned_alteration_done(OwnedAlteration *a) {
        owned_spec_done(&a->spec);
        table_free(a->parts);
        free(a->old_name);
        free(a->name);
        strv_free(a->old_key);
        strv_free(a->objects);
        strv_free(a->found_objects);
        *a = (OwnedAlteration){};
}

/* Its parts go as a table of their own, so that they are decoded and vetted like any other. */
void alteration_encode(const Alteration *a, Buffer *out) {
        const Table *whole = a->spec->table;
        bool names_table = alteration_names_table(a->kind);
        Column columns[2] = {};
        UserType types[2] = {};
        Table parts = {
                .dialect = whole->dialect,
                .schema = names_table ? (char *) a->old_schema : whole->schema,
                .name = names_table ? (char *) a->old_name : whole->name,
                .columns = columns,
                .types = types,
                .derived = (DerivedColumn *) a->derived,
                .n_derived = a->derived ? 1 : 0,
        };

        if (a->column)
                columns[parts.n_columns++] = *a->column;
        if (a->column && !isempty(a->old_type))
                columns[parts.n_columns++] = (Column){a->column->name, (char *) a->old_type};

        if (a->type)
                types[parts.n_types++] = *a->type;
        if (a->old_form)
                types[parts.n_types++] = *a->old_form;

        buffer_put_varint(out, a->kind);
        spec_encode(a->spec, out);
        table_encode(&parts, out);
        buffer_put_string(out, a->old_name);
        buffer_put_string(out, a->name);
        buffer_put_strv(out, a->old_key);
        buffer_put_strv(out, a->objects);
        buffer_putc(out, a->old_is_live);
}

static bool alteration_is_complete(const Alteration *a) {
        switch (a->kind) {
        case ALTER_TYPE:
                return a->type && !a->column && !a->derived;
        case ALTER_SET_TYPE_ASIDE:
                return a->old_form && a->name && !a->column && !a->derived;
        case ALTER_DROP_TYPE:
                return a->old_form && !a->column && !a->derived;
        case ALTER_KEY:
        case ALTER_DROP_TABLE:
        case ALTER_ANALYZE:
        case ALTER_RENAME_TABLE:
        case ALTER_INHERIT:
        case ALTER_DISINHERIT:
                return !a->column && !a->derived;
        case ALTER_PARTITIONS:
                return !a->column && !a->derived && a->spec->table->partitions;
        case ALTER_LIST_DEPENDENTS:
                return a->old_name;
        case ALTER_HAND_OVER_TABLE:
                return !a->name && a->objects;
        case ALTER_HAND_OVER_COLUMN:
                return a->old_name && a->name && a->objects;
        case ALTER_RENAME_COLUMN:
                return a->old_name && a->name;
        case ALTER_ADD_COLUMN:
                return !a->column != !a->derived;
        case ALTER_RETYPE_COLUMN:
                return a->column;
        case ALTER_RELAX_COLUMN:
        case ALTER_RETIRE_COLUMN:
        case ALTER_DROP_COLUMN:
                return a->name;
        }
        return false;
}

void alteration_decode(Cursor *c, OwnedAlteration *ret) {
        AlterationKind kind = (AlterationKind) cursor_u8(c);

        spec_decode(c, &ret->spec);
        ret->parts = decode_table(c);
        if (c->bad)
                return;
        ret->old_name = cursor_string(c);
        ret->name = cursor_string(c);
        ret->old_key = cursor_strv(c);
        ret->objects = cursor_strv(c);
        bool old_is_live = cursor_u8(c);

        const Table *parts = ret->parts;
        ret->alteration = (Alteration){
                .kind = kind,
                .spec = &ret->spec.spec,
                .old_schema = alteration_names_table(kind) ? parts->schema : NULL,
                .old_name = alteration_names_table(kind) ? parts->name : ret->old_name,
                .name = ret->name,
                .column = parts->n_columns > 0 ? &parts->columns[0] : NULL,
                .old_type = parts->n_columns > 1 ? parts->columns[1].type : NULL,
                .derived = parts->n_derived > 0 ? &parts->derived[0] : NULL,
                .old_key = ret->old_key,
                .objects = ret->objects,
                .old_is_live = old_is_live,
                .ret_objects = &ret->found_objects,
                .type = parts->n_types > (kind == ALTER_TYPE ? 0 : 1) ? &parts->types[0] : NULL,
                .old_form = parts->n_types > (kind == ALTER_TYPE ? 1 : 0) ? &parts->types[parts->n_types - 1] : NULL,
        };
        c->bad |= !alteration_is_complete(&ret->alteration);
}

void owned_place_done(OwnedPlace *p) {
        free(p->schema);
        free(p->name);
        free(p->column);
        *p = (OwnedPlace){};
}

void place_encode(const SequencePlace *place, Buffer *out) {
        buffer_put_string(out, place->schema);
        buffer_put_string(out, place->name);
        buffer_put_string(out, place->column);
}

void place_decode(Cursor *c, OwnedPlace *ret) {
        ret->schema = cursor_required_string(c);
        ret->name = cursor_required_string(c);
        ret->column = cursor_string(c);
        ret->place = (SequencePlace){ret->schema, ret->name, ret->column};
}

void sequence_encode(const SinkSequence *s, Buffer *out) {
        buffer_put_string(out, s->label);
        buffer_put_u64(out, (uint64_t) s->sequence.value);
        buffer_putc(out, s->sequence.used);
        buffer_put_u64(out, (uint64_t) s->sequence.increment);
        buffer_put_u64(out, (uint64_t) s->sequence.min);
        buffer_put_u64(out, (uint64_t) s->sequence.max);
        buffer_putc(out, s->sequence.cycles);
        buffer_putc(out, s->has_rows);
        buffer_put_u64(out, (uint64_t) s->furthest_row);
}

void sequence_decode(Cursor *c, SinkSequence *ret) {
        ret->label = cursor_required_string(c);
        ret->sequence.value = (int64_t) cursor_u64(c);
        ret->sequence.used = decode_flag(c);
        ret->sequence.increment = (int64_t) cursor_u64(c);
        ret->sequence.min = (int64_t) cursor_u64(c);
        ret->sequence.max = (int64_t) cursor_u64(c);
        ret->sequence.cycles = decode_flag(c);
        ret->has_rows = decode_flag(c);
        ret->furthest_row = (int64_t) cursor_u64(c);
        c->bad |= ret->sequence.increment == 0;
}

void owned_key_range_done(OwnedKeyRange *r) {
        free(r->column);
        free(r->low);
        free(r->high);
        *r = (OwnedKeyRange){};
}

void key_range_encode(const KeyRange *range, Buffer *out) {
        buffer_put_string(out, range ? range->column : NULL);
        buffer_put_string(out, range ? range->low : NULL);
        buffer_put_string(out, range ? range->high : NULL);
}

void key_range_decode(Cursor *c, OwnedKeyRange *ret) {
        ret->column = cursor_string(c);
        ret->low = cursor_string(c);
        ret->high = cursor_string(c);
        ret->range = (KeyRange){ret->column, ret->low, ret->high};
        c->bad |= !ret->column && !key_range_is_whole(&ret->range);
}

void ranges_encode(const HashRanges *ranges, Buffer *out) {
        buffer_put_u64(out, ranges->seed);
        buffer_put_varint(out, ranges->n_ranges);
        buffer_putc(out, ranges->wanted ? true : false);
        if (ranges->wanted)
                buffer_put(out, ranges->wanted, ranges->n_ranges / 8);
}

void ranges_decode(Cursor *c, HashRanges *ret) {
        ret->seed = cursor_u64(c);
        ret->n_ranges = cursor_varint(c);
        c->bad |= ret->n_ranges < 8 || ret->n_ranges > RANGES_MAX || (ret->n_ranges & (ret->n_ranges - 1)) != 0;
        ret->wanted = decode_flag(c) ? (const uint8_t *) cursor_take(c, ret->n_ranges / 8) : NULL;
}

enum {
        HAS_BEFORE = 1 << 0,
        HAS_AFTER = 1 << 1,
};

void change_encode(const Table *table, const Change *change, Buffer *out) {
        const Transaction *transaction = change->transaction ?: &(Transaction){};

        buffer_putc(out, (char) change->op);
        buffer_putc(out, (char) ((change->before ? HAS_BEFORE : 0) | (change->after ? HAS_AFTER : 0)));
        buffer_put_varint(out, transaction->position);
        buffer_put_varint(out, transaction->id);
        buffer_put_varint(out, transaction->commit_usec);
        buffer_put_varint(out, change->seq);
        if (change->before)
                row_encode(change->before, table->n_columns, out);
        if (change->after)
                row_encode(change->after, table->n_columns, out);
}

static bool has_its_rows(uint8_t op, uint8_t rows) {
        switch (op) {
        case OP_INSERT:
        case OP_READ:
                return rows == HAS_AFTER;
        case OP_UPDATE:
                return (rows & ~HAS_BEFORE) == HAS_AFTER;
        case OP_DELETE:
                return rows == HAS_BEFORE;
        default:
                return op == OP_TRUNCATE && rows == 0;
        }
}

/* Every row that a sender writes has its key. */
static const Value *decode_row(Cursor *c, const Table *table, Value *row) {
        row_decode(c, table->n_columns, row);
        for (size_t i = 0; i < table->n_columns; i++)
                c->bad |= table->columns[i].key > 0 && row[i].state == VALUE_ABSENT;
        return row;
}

void change_decode(Cursor *c, const Table *table, Value *values, Transaction *transaction, Change *ret) {
        uint8_t op = cursor_u8(c), rows = cursor_u8(c);

        c->bad |= !has_its_rows(op, rows);
        transaction->position = cursor_varint(c);
        transaction->id = cursor_varint(c);
        transaction->commit_usec = cursor_varint(c);
        *ret = (Change){.op = (Operation) op, .table = table, .transaction = transaction, .seq = cursor_varint(c)};

        if (rows & HAS_BEFORE)
                ret->before = decode_row(c, table, values);
        if (rows & HAS_AFTER)
                ret->after = decode_row(c, table, values + table->n_columns);
}

void set_encode(const RowSet *set, Buffer *out) {
        buffer_putc(out, (char) set->op);
        buffer_putc(out, set->none_expected);
        buffer_put_varint(out, set->n_rows);
        FOREACH_ARRAY(row, set->rows, set->n_rows) {
                buffer_put_varint(out, cursor_left(row));
                buffer_put(out, row->at, cursor_left(row));
        }
}

/* A driver plans by the first row. Of a delete, it looks only at the key. */
static bool lacks_the_same(const RowSet *set, const Value *first, const Value *row) {
        for (size_t i = 0; i < set->table->n_columns; i++)
                if ((first[i].state == VALUE_ABSENT) != (row[i].state == VALUE_ABSENT) &&
                    (set->op != OP_DELETE || set->table->columns[i].key > 0))
                        return false;
        return true;
}

Cursor *set_decode(Cursor *c, const Table *table, Value *values, RowSet *ret) {
        uint8_t op = cursor_u8(c);
        bool none_expected = decode_flag(c);
        size_t n_rows = cursor_count(c);
        Cursor *rows;

        c->bad |= n_rows == 0 || n_rows > SET_ROWS_MAX || (none_expected && op != OP_DELETE) ||
                  (op != OP_INSERT && op != OP_UPDATE && op != OP_DELETE);
        if (c->bad)
                return NULL;

        rows = xreallocarray(NULL, n_rows, sizeof *rows);
        *ret = (RowSet){(Operation) op, table, rows, n_rows, none_expected};

        for (size_t i = 0; i < n_rows && !c->bad; i++) {
                Value *row = i == 0 ? values : values + table->n_columns;
                size_t size = cursor_count(c);
                Cursor bytes = rows[i] = cursor_of(cursor_take(c, size), size);

                row_decode(&bytes, table->n_columns, row);
                c->bad |= !cursor_is_done(&bytes) || !lacks_the_same(ret, values, row);
        }
        return rows;
}
