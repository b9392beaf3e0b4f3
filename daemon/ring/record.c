#include "ring/record.h"

#define OPERATION_MASK 0x07
#define HAS_BEFORE 0x08
#define HAS_AFTER 0x10

void record_put_begin(Buffer *out, const Transaction *transaction) {
        buffer_putc(out, RECORD_BEGIN);
        buffer_put_u64(out, 0);
        buffer_put_varint(out, transaction->id);
        buffer_put_varint(out, transaction->commit_usec);
}

void record_set_position(char *begin, Position position) {
        store_u64(begin + 1, position);
}

Transaction record_get_begin(Cursor *c) {
        Transaction t;

        t.position = cursor_u64(c);
        t.id = cursor_varint(c);
        t.commit_usec = cursor_varint(c);
        return t;
}

void record_put_origin(Buffer *out, const char *origin) {
        buffer_putc(out, RECORD_ORIGIN);
        buffer_put_string(out, origin);
}

void record_put_change(Buffer *out, uint32_t table_number, const Change *change) {
        buffer_putc(out, (char) (change->op | (change->before ? HAS_BEFORE : 0) | (change->after ? HAS_AFTER : 0)));
        buffer_put_varint(out, table_number);
        if (change->before)
                row_encode(change->before, change->table->n_columns, out);
        if (change->after)
                row_encode(change->after, change->table->n_columns, out);
}

void record_get_change(Cursor *c, uint8_t tag, const Table *const *tables, size_t n_tables, Value *values,
                       Change *ret) {
        static const uint8_t rows[] = {
                [OP_INSERT] = HAS_AFTER, [OP_UPDATE] = HAS_AFTER, [OP_DELETE] = HAS_BEFORE, [OP_TRUNCATE] = 0};
        uint64_t number = cursor_varint(c);
        Operation op = tag & OPERATION_MASK;

        if (op > OP_TRUNCATE || number >= n_tables || !tables[number] ||
            (tag != (op | rows[op]) && tag != (OP_UPDATE | HAS_BEFORE | HAS_AFTER))) {
                c->bad = true;
                return;
        }

        size_t n = tables[number]->n_columns;
        *ret = (Change){.op = op, .table = tables[number]};
        if (tag & HAS_BEFORE) {
                row_decode(c, n, values);
                ret->before = values;
        }
        if (tag & HAS_AFTER) {
                row_decode(c, n, values + n);
                ret->after = values + n;
        }
}

void record_put_schema(Buffer *out, const SchemaChange *schema) {
        buffer_putc(out, RECORD_SCHEMA);
        buffer_put_varint(out, schema->kind);
        buffer_put_varint(out, schema->table_id);
        if (schema_change_has_table(schema->kind)) {
                table_encode(schema->table, out);
                return;
        }
        buffer_put_u64(out, schema->since);
        buffer_put_string(out, schema->cause);
}

SchemaChange record_get_schema(Cursor *c) {
        uint64_t kind = cursor_varint(c);
        SchemaChange schema = {(SchemaChangeKind) kind, cursor_varint(c)};

        c->bad |= kind >= N_SCHEMA_CHANGE_KINDS;
        if (schema_change_has_table(schema.kind)) {
                schema.table = table_decode(c);
                c->bad |= !schema.table || schema.table->id != schema.table_id ||
                          (kind == SCHEMA_PARTITIONS && !schema.table->partitions);
                return schema;
        }
        schema.since = cursor_u64(c);
        schema.cause = cursor_string(c);
        return schema;
}

SchemaChange record_get_format_1_withheld(Cursor *c, const Table *const *tables, size_t n_tables) {
        uint64_t number = cursor_varint(c);
        const Table *table = number < n_tables ? tables[number] : NULL;

        c->bad |= !table;
        return (SchemaChange){SCHEMA_WITHHELD, table ? table->id : 0};
}
