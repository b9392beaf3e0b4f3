#include "sink/kafka/event.h"

#include "change/json.h"

void event_writer_done(EventWriter *w) {
        buffer_done(&w->key);
        buffer_done(&w->other_key);
        buffer_done(&w->value);
}

/* The key's columns in the key's order, with no white space: its bytes choose the partition. */
static const Buffer *format_key(Buffer *out, const Table *table, const Value *row) {
        uint32_t place = 0;

        buffer_reset(out);
        for (size_t n = 0; n < table->n_keys; n++) {
                const Column *next = NULL;

                FOREACH_ARRAY(column, table->columns, table->n_columns)
                        if (column->key > place && (!next || column->key < next->key))
                                next = column;
                assert(next);

                buffer_putc(out, n == 0 ? '{' : ',');
                json_put_string(out, next->name);
                buffer_putc(out, ':');
                json_put_value(out, next->kind, &row[next - table->columns]);
                place = next->key;
        }
        buffer_putc(out, '}');
        return out;
}

static const Buffer *format_value(EventWriter *w, const Change *change) {
        buffer_reset(&w->value);
        envelope_put(&w->value, &w->source, change);
        w->value.size--; /* the line break */
        return &w->value;
}

/* A truncate goes to every partition, so that each partition's reader gets it in order with the rows there. It has a
 * key if the rows do, since a compacted topic refuses messages without one. */
static int send_truncate(EventWriter *w, Producer *producer, Topic *topic, const Change *change, Error *error) {
        Record record = {.key = change->table->n_keys > 0 ? &w->key : NULL, .value = format_value(w, change)};
        _cleanup_free_ char *whose = xasprintf("%s.%s", w->source.server, change->table->label);
        int r, n_partitions;

        buffer_reset(&w->key);
        buffer_puts(&w->key, "{\"__hde_truncate\":");
        json_put_string(&w->key, whose);
        buffer_putc(&w->key, '}');

        /* The library keeps no order between records that are given a partition and those that wait for one. */
        r = producer_drain(producer, error);
        if (r < 0)
                return r;

        r = n_partitions = producer_count_partitions(producer, topic, error);
        for (; r >= 0 && record.partition < n_partitions; record.partition++)
                r = producer_send(producer, topic, &record, error);
        return r < 0 ? r : producer_drain(producer, error);
}

/* If the change is one half of a change of key, HEADER names the key of the other half. */
static int send_keyed(EventWriter *w, Producer *producer, Topic *topic, const Change *change, const char *header,
                      const Value *other_row, Error *error) {
        Record record = {
                .partition = PARTITION_BY_KEY,
                .key = format_key(&w->key, change->table, change_identity(change)),
                .value = format_value(w, change),
                .header = header,
                .header_value = header ? format_key(&w->other_key, change->table, other_row) : NULL,
        };
        int r;

        r = producer_send(producer, topic, &record, error);
        if (r < 0 || change->op != OP_DELETE)
                return r;
        record.value = NULL;
        return producer_send(producer, topic, &record, error);
}

int event_send(EventWriter *w, Producer *producer, Topic *topic, const Change *change, Error *error) {
        const Change *c = change;
        int r;

        if (c->op == OP_TRUNCATE)
                return send_truncate(w, producer, topic, c, error);

        /* With no key to go by, only one partition keeps a row's changes in order. */
        if (c->table->n_keys == 0)
                return producer_send(producer, topic, &(Record){.partition = 0, .value = format_value(w, c)}, error);

        if (c->op != OP_UPDATE || !c->before || row_keys_equal(c->table, c->before, c->after))
                return send_keyed(w, producer, topic, c, NULL, NULL, error);

        r = send_keyed(w, producer, topic, &(Change){OP_DELETE, c->table, c->before, NULL, c->transaction, c->seq},
                       "__debezium.newkey", c->after, error);
        if (r < 0)
                return r;
        return send_keyed(w, producer, topic, &(Change){OP_INSERT, c->table, NULL, c->after, c->transaction, c->seq},
                          "__debezium.oldkey", c->before, error);
}
