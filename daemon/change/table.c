#include "change/table.h"

#include "base/strv.h"
#include "change/identifier.h"
#include "change/partition.h"
#include "change/sql_type.h"
#include "change/table_types.h"

#define ENCODING_VERSION 2

static void put_name(Buffer *b, const char *name) {
        bool plain = name[0] != 0 && !(name[0] >= '0' && name[0] <= '9');

        for (const char *p = name; *p && plain; p++)
                plain = (*p >= 'a' && *p <= 'z') || (*p >= '0' && *p <= '9') || *p == '_' ||
                        ((uint8_t) *p >= 0x80 && blank_size(p) == 0);

        if (plain)
                buffer_puts(b, name);
        else
                buffer_put_quoted(b, name, '"');
}

char *table_label(const char *schema, const char *name) {
        Buffer b = {};

        put_name(&b, schema);
        buffer_putc(&b, '.');
        put_name(&b, name);
        return buffer_take_string(&b);
}

void table_rename(Table *t, const char *schema, const char *name) {
        string_replace(&t->schema, xstrdup(schema));
        string_replace(&t->name, xstrdup(name));
        string_replace(&t->label, table_label(t->schema, t->name));
}

Table *table_new(uint64_t id, const char *dialect, const char *schema, const char *name) {
        Table *t = xnew0(Table, 1);

        t->id = id;
        t->dialect = xstrdup(dialect);
        table_rename(t, schema, name);
        return t;
}

Table *table_copy(const Table *t) {
        _cleanup_(buffer_done) Buffer b = {};
        Cursor c;

        table_encode(t, &b);
        c = cursor_of(b.data, b.size);
        return table_decode(&c);
}

Table *table_free(Table *t) {
        if (!t)
                return NULL;

        FOREACH_ARRAY(column, t->columns, t->n_columns) {
                free(column->name);
                free(column->type);
                free(column->fill);
                free(column->collation);
        }
        FOREACH_ARRAY(column, t->derived, t->n_derived) {
                free(column->name);
                free(column->type);
                free(column->expression);
                free(column->collation);
                free(column->locale_letters);
                free(column->locale_order);
        }
        FOREACH_ARRAY(type, t->types, t->n_types)
                user_type_done(type);
        partition_tree_free(t->partitions);
        free(t->parents);
        free(t->columns);
        free(t->derived);
        free(t->types);
        free(t->schema);
        free(t->name);
        free(t->label);
        free(t->dialect);
        return mfree(t);
}

Column *table_add_column(Table *t, const Column *column) {
        Column *added = ARRAY_ADD(t->columns, t->n_columns);

        *added = *column;
        added->name = xstrdup(column->name);
        added->type = xstrdup(column->type);
        added->fill = xstrdup(column->fill);
        added->collation = xstrdup(column->collation);
        t->n_keys += column->key > 0;
        return added;
}

int table_find_column(const Table *t, const char *name) {
        for (size_t i = 0; i < t->n_columns; i++)
                if (streq(t->columns[i].name, name))
                        return (int) i;
        return -1;
}

bool column_gains_amounts(const Column *before, const Column *now) {
        return now->has_amounts && !before->has_amounts && streq(before->type, now->type);
}

const Column *table_column_by_id(const Table *t, uint32_t id) {
        /* Fast path: a column's id gives its index, unless columns were dropped. */
        if (id > 0 && id <= t->n_columns && t->columns[id - 1].id == id)
                return &t->columns[id - 1];

        FOREACH_ARRAY(column, t->columns, t->n_columns)
                if (column->id == id)
                        return column;
        return NULL;
}

const DerivedColumn *table_derived_by_id(const Table *t, uint32_t id) {
        FOREACH_ARRAY(column, t->derived, t->n_derived)
                if (column->id == id)
                        return column;
        return NULL;
}

bool table_same_key(const Table *a, const Table *b) {
        FOREACH_ARRAY(column, a->columns, a->n_columns) {
                const Column *other = column->key > 0 ? table_column_by_id(b, column->id) : NULL;

                if (column->key > 0 && (!other || other->key == 0))
                        return false;
        }
        return a->n_keys == b->n_keys;
}

bool table_inherits_from(const Table *t, uint64_t parent) {
        FOREACH_ARRAY(id, t->parents, t->n_parents)
                if (*id == parent)
                        return true;
        return false;
}

bool table_same_parents(const Table *a, const Table *b) {
        FOREACH_ARRAY(id, a->parents, a->n_parents)
                if (!table_inherits_from(b, *id))
                        return false;
        return a->n_parents == b->n_parents;
}

void table_copy_types(Table *t, const Table *from) {
        FOREACH_ARRAY(type, from->types, from->n_types)
                *ARRAY_ADD(t->types, t->n_types) = user_type_copy(type);
        t->knows_collations = from->knows_collations;
}

char *table_difference(const Table *before, const Table *now) {
        if (!streq(before->label, now->label))
                return xasprintf("it was renamed to %s", now->label);

        FOREACH_ARRAY(old, before->columns, before->n_columns) {
                const Column *new = table_column_by_id(now, old->id);

                if (!new)
                        return xasprintf("column %s was dropped", old->name);
                if (!streq(old->name, new->name))
                        return xasprintf("column %s was renamed to %s", old->name, new->name);
                if (!streq(old->type, new->type))
                        return xasprintf("column %s was %s and is now %s", old->name, old->type, new->type);
                if (!table_same_collation(before, old->collation, now, new->collation))
                        return xasprintf("column %s has another collation", old->name);
        }
        FOREACH_ARRAY(new, now->columns, now->n_columns)
                if (!table_column_by_id(before, new->id))
                        return xasprintf("column %s was added", new->name);

        for (size_t i = 0; i < now->n_columns; i++) {
                if (i >= before->n_columns || !streq(before->columns[i].name, now->columns[i].name))
                        return xasprintf("column %s has moved", now->columns[i].name);
                if ((before->columns[i].key > 0) != (now->columns[i].key > 0))
                        return xasprintf("column %s %s the key", now->columns[i].name,
                                         now->columns[i].key > 0 ? "has joined" : "has left");
        }
        if (before->identity != now->identity)
                return xstrdup("its replica identity has changed");
        return NULL;
}

/* A table is a zero byte, the version of the encoding, and the fields below in their order, as varints and strings,
 * each list after its count. Version 1 lacks the first two, and begins with the table's id, which is never 0. It also
 * lacks the revision, knows_collations, the partitions, the parents, in each column the fields after `fill`, and in
 * each generated column those after `version`. user_type.c has both encodings of a type. */
void table_encode(const Table *t, Buffer *out) {
        buffer_putc(out, 0);
        buffer_put_varint(out, ENCODING_VERSION);
        buffer_put_varint(out, t->revision);
        buffer_put_varint(out, t->id);
        buffer_put_string(out, t->dialect);
        buffer_put_string(out, t->schema);
        buffer_put_string(out, t->name);
        buffer_put_varint(out, t->identity);
        buffer_put_varint(out, t->partitioned);
        buffer_put_varint(out, t->last_id);
        partition_tree_encode(t->partitions, out);
        buffer_put_varint(out, t->n_parents);
        FOREACH_ARRAY(id, t->parents, t->n_parents)
                buffer_put_varint(out, *id);

        buffer_put_varint(out, t->n_columns);
        FOREACH_ARRAY(column, t->columns, t->n_columns) {
                buffer_put_string(out, column->name);
                buffer_put_string(out, column->type);
                buffer_put_varint(out, column->id);
                buffer_put_varint(out, column->kind);
                buffer_put_varint(out, column->not_null);
                buffer_put_varint(out, column->key);
                buffer_put_string(out, column->fill);
                buffer_put_varint(out, column->has_amounts);
                buffer_put_varint(out, column->amount_digits);
                buffer_put_varint(out, column->details.length);
                buffer_put_varint(out, column->details.precision);
                buffer_put_varint(out, (uint32_t) column->details.scale);
                buffer_put_varint(out, column->details.is_unsigned);
                buffer_put_varint(out, column->details.is_uuid);
                buffer_put_string(out, column->collation);
        }

        buffer_put_varint(out, t->n_derived);
        FOREACH_ARRAY(column, t->derived, t->n_derived) {
                buffer_put_string(out, column->name);
                buffer_put_string(out, column->type);
                buffer_put_string(out, column->expression);
                buffer_put_varint(out, column->id);
                buffer_put_varint(out, column->version);
                buffer_put_varint(out, column->currency);
                buffer_put_string(out, column->collation);
                buffer_put_varint(out, column->kind);
                buffer_put_varint(out, column->has_amounts);
                buffer_put_varint(out, column->amount_digits);
                buffer_put_string(out, column->locale_letters);
                buffer_put_string(out, column->locale_order);
        }

        buffer_put_varint(out, t->n_types);
        FOREACH_ARRAY(type, t->types, t->n_types)
                user_type_encode(type, out);
        buffer_put_varint(out, t->knows_collations);
}

static void column_decode(Cursor *c, bool is_version_1, Column *column) {
        column->name = cursor_required_string(c);
        column->type = cursor_required_string(c);
        column->id = (uint32_t) cursor_varint(c);
        column->kind = (ValueKind) cursor_varint(c);
        c->bad |= column->kind >= N_KINDS;
        column->not_null = cursor_varint(c);
        column->key = (uint32_t) cursor_varint(c);
        column->fill = cursor_string(c);

        /* PostgreSQL was the only source then. */
        if (is_version_1) {
                column->details = sql_type_details(column->type);
                return;
        }

        column->has_amounts = cursor_varint(c);
        column->amount_digits = (uint8_t) cursor_varint(c);
        column->details.length = (uint32_t) cursor_varint(c);
        column->details.precision = (uint32_t) cursor_varint(c);
        column->details.scale = (int32_t) cursor_varint(c);
        column->details.is_unsigned = cursor_varint(c);
        column->details.is_uuid = cursor_varint(c);
        column->collation = cursor_string(c);
}

static void derived_decode(Cursor *c, bool is_version_1, DerivedColumn *column) {
        column->name = cursor_required_string(c);
        column->type = cursor_required_string(c);
        column->expression = cursor_required_string(c);
        column->id = (uint32_t) cursor_varint(c);
        column->version = cursor_varint(c);
        if (is_version_1)
                return;

        column->currency = (uint8_t) cursor_varint(c);
        column->collation = cursor_string(c);
        column->kind = (ValueKind) cursor_varint(c);
        c->bad |= column->kind >= N_KINDS;
        column->has_amounts = cursor_varint(c);
        column->amount_digits = (uint8_t) cursor_varint(c);
        column->locale_letters = cursor_string(c);
        column->locale_order = cursor_string(c);
}

Table *table_decode(Cursor *c) {
        _cleanup_(table_freep) Table *t = xnew0(Table, 1);
        bool is_version_1 = cursor_left(c) > 0 && c->at[0] != 0;

        if (!is_version_1) {
                (void) cursor_u8(c);
                c->bad |= cursor_varint(c) != ENCODING_VERSION;
                t->revision = cursor_varint(c);
        }
        t->id = cursor_varint(c);
        t->dialect = cursor_required_string(c);
        t->schema = cursor_required_string(c);
        t->name = cursor_required_string(c);
        t->label = table_label(t->schema, t->name);
        t->identity = (Identity) cursor_varint(c);
        c->bad |= t->identity >= N_IDENTITIES;
        t->partitioned = cursor_varint(c);
        t->last_id = (uint32_t) cursor_varint(c);
        t->partitions = is_version_1 ? NULL : partition_tree_decode(c);
        for (size_t n = is_version_1 ? 0 : cursor_count(c); n > 0 && !c->bad; n--)
                *ARRAY_ADD(t->parents, t->n_parents) = cursor_varint(c);

        for (size_t n = cursor_count(c); n > 0 && !c->bad; n--) {
                Column *column = ARRAY_ADD(t->columns, t->n_columns);

                column_decode(c, is_version_1, column);
                t->n_keys += column->key > 0;
        }

        for (size_t n = cursor_count(c); n > 0 && !c->bad; n--)
                derived_decode(c, is_version_1, ARRAY_ADD(t->derived, t->n_derived));
        for (size_t n = cursor_count(c); n > 0 && !c->bad; n--)
                (is_version_1 ? user_type_decode_format_1 : user_type_decode)(c, ARRAY_ADD(t->types, t->n_types));
        t->knows_collations = !is_version_1 && cursor_varint(c);

        return c->bad ? NULL : TAKE_PTR(t);
}
