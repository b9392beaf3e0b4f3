#include "change/envelope.h"

#include "base/clock.h"
#include "change/json.h"

#define UNAVAILABLE "\"__debezium_unavailable_value\""

/* Writes ROW as a JSON object. An absent value is taken from the row FALLBACK, if that is given and has the value.
 * Otherwise the value is written as Debezium's placeholder, or omitted if SPARSE is set. */
static void put_row(Buffer *out, const Table *table, const Value *row, const Value *fallback, bool sparse) {
        bool first = true;

        if (!row) {
                buffer_puts(out, "null");
                return;
        }

        buffer_putc(out, '{');
        for (size_t i = 0; i < table->n_columns; i++) {
                const Value *value = &row[i];

                if (value->state == VALUE_ABSENT && fallback && fallback[i].state == VALUE_PRESENT)
                        value = &fallback[i];
                if (value->state == VALUE_ABSENT && sparse)
                        continue;

                if (!first)
                        buffer_putc(out, ',');
                first = false;
                json_put_string(out, table->columns[i].name);
                buffer_putc(out, ':');
                if (value->state == VALUE_ABSENT)
                        buffer_puts(out, UNAVAILABLE);
                else
                        json_put_value(out, table->columns[i].kind, value);
        }
        buffer_putc(out, '}');
}

static void put_source(Buffer *out, const EnvelopeSource *source, const Change *change) {
        const Transaction *transaction = change->transaction;

        buffer_puts(out, "{\"name\":");
        json_put_string(out, source->server);
        buffer_puts(out, ",\"db\":");
        json_put_string(out, source->database);
        buffer_puts(out, ",\"schema\":");
        json_put_string(out, change->table->schema);
        buffer_puts(out, ",\"table\":");
        json_put_string(out, change->table->name);
        buffer_puts(out, ",\"txId\":");
        if (transaction->id > 0)
                json_put_unsigned(out, transaction->id);
        else
                buffer_puts(out, "null");
        buffer_puts(out, ",\"lsn\":");
        json_put_unsigned(out, transaction->position);
        buffer_puts(out, ",\"ts_ms\":");
        json_put_unsigned(out, transaction->commit_usec / USEC_PER_MSEC);
        buffer_puts(out, change->op == OP_READ ? ",\"snapshot\":true" : ",\"snapshot\":false");
        buffer_puts(out, ",\"position\":");
        json_put_string(out, source->format_position(transaction->position).s);
        buffer_puts(out, ",\"seq\":");
        json_put_unsigned(out, change->seq);
        buffer_putc(out, '}');
}

void envelope_put(Buffer *out, const EnvelopeSource *source, const Change *change) {
        static const char letters[] = {
                [OP_INSERT] = 'c', [OP_UPDATE] = 'u', [OP_DELETE] = 'd', [OP_TRUNCATE] = 't', [OP_READ] = 'r',
        };
        const Table *table = change->table;

        buffer_puts(out, ENVELOPE_PREFIX);
        put_row(out, table, change->before, NULL, table->identity != IDENTITY_FULL);
        buffer_puts(out, ",\"after\":");
        put_row(out, table, change->after, change->before, false);
        buffer_puts(out, ",\"source\":");
        put_source(out, source, change);
        buffer_puts(out, ",\"op\":\"");
        buffer_putc(out, letters[change->op]);
        buffer_puts(out, "\",\"ts_ms\":");
        json_put_unsigned(out, wall_usec() / USEC_PER_MSEC);
        buffer_puts(out, "}\n");
}
