#include "status/metrics.h"

#include "base/strv.h"

typedef enum Level {
        NODE,
        SERVER,
        DESTINATION,
} Level;

typedef enum Reading {
        READ_VALUE,   /* a number, a boolean, or the length of a list */
        READ_LABEL,   /* a text, which becomes a label of a metric whose value is 1 */
        READ_HEALTHY, /* whether the worker is healthy */
} Reading;

/* A value that is null in the status gives no sample. A metric whose name ends in _total is a counter. */
typedef struct Metric {
        Level level;
        const char *name;
        const char *part; /* the member that has the key, or NULL for the object itself */
        const char *key;
        const char *help;
        Reading reading;
} Metric;

/* clang-format off */
static const Metric metrics[] = {
        {NODE, "node_state", NULL, "state", "The state of the node master.", READ_LABEL},

        {SERVER, "server_info", NULL, "slot", "The replication slot that retains the source's WAL.", READ_LABEL},
        {SERVER, "server_state", NULL, "state", "The state of the extractor.", READ_LABEL},
        {SERVER, "server_healthy", NULL, NULL, "Whether the extractor is running, or has no table to send.", READ_HEALTHY},
        {SERVER, "server_changes_total", NULL, "changes", "Changes put in the ring."},
        {SERVER, "server_lag_seconds", NULL, "lag_seconds", "How far the ring is behind the source."},
        {SERVER, "server_tables", NULL, "tables", "Tables that are prepared."},
        {SERVER, "server_tables_left_out", NULL, "left_out", "Tables that match a pattern but are not replicated."},
        {SERVER, "source_lag_bytes", NULL, "source_lag_bytes", "WAL that the extractor has not read yet."},
        {SERVER, "source_retained_bytes", NULL, "source_retained_bytes", "WAL that the source retains for hde."},
        {SERVER, "queue_size_bytes", "queue", "size_bytes", "The size of the ring."},
        {SERVER, "queue_used_bytes", "queue", "used_bytes", "Queued data that the slowest destination has not received."},
        {SERVER, "queue_overflow_bytes", "queue", "overflow_bytes", "Disk space used by overflow files."},
        {SERVER, "queue_full", "queue", "full", "Whether the extractor waits for room in the ring."},

        {DESTINATION, "destination_state", NULL, "state", "The state of the sender.", READ_LABEL},
        {DESTINATION, "destination_healthy", NULL, NULL, "Whether the sender is running, copying or waiting for its turn, and is not detached.", READ_HEALTHY},
        {DESTINATION, "destination_changes_total", NULL, "changes", "Changes delivered, without first copies."},
        {DESTINATION, "destination_conflicts_total", NULL, "conflicts", "Conflicts that the conflict setting has resolved."},
        {DESTINATION, "destination_skipped_total", NULL, "skipped", "Rows that hdectl skip has set aside."},
        {DESTINATION, "destination_parked_rows", NULL, "parked", "Rows that the destination has refused and still lacks."},
        {DESTINATION, "destination_withdrawn_tables", NULL, "withdrawn_tables", "Tables that are no longer sent to the destination but still have rows there."},
        {DESTINATION, "destination_failed_objects", NULL, "failed_objects", "Objects of a mirror that could not be made or dropped."},
        {DESTINATION, "destination_detached", NULL, "detached", "Whether the ring has stopped keeping the destination's changes."},
        {DESTINATION, "destination_detachments_total", NULL, "detachments", "How often a full ring has detached the destination, to be repaired without a command."},
        {DESTINATION, "destination_lag_seconds", NULL, "lag_seconds", "How far the destination is behind the source."},
        {DESTINATION, "destination_backlog_bytes", NULL, "backlog_bytes", "Queued data that the destination has not received."},
        {DESTINATION, "copy_tables", "copy", "tables", "Tables in the unfinished copy or repair."},
        {DESTINATION, "copy_tables_done", "copy", "tables_done", "Tables that the unfinished copy or repair has completed."},
        {DESTINATION, "copy_rows", "copy", "rows", "Rows in the unfinished copy or repair, by the source's estimate."},
        {DESTINATION, "copy_rows_per_second", "copy", "rows_per_second", "The average rate of the unfinished copy or repair."},
        {DESTINATION, "copy_left_seconds", "copy", "seconds_left", "The time that the unfinished copy or repair still needs at that rate."},
        {DESTINATION, "copy_rows_done", "copy", "rows_done", "Rows that the unfinished copy or repair has written or compared."},
};
/* clang-format on */

static void put_label(Buffer *b, char before, const char *name, const char *value) {
        buffer_printf(b, "%c%s=\"", before, name);
        for (const char *p = value ?: ""; *p; p++) {
                if (*p == '\\' || *p == '"' || *p == '\n')
                        buffer_putc(b, '\\');
                buffer_put(b, *p == '\n' ? "n" : p, 1);
        }
        buffer_putc(b, '"');
}

/* PATH holds the node, the server and the destination, down to the metric's level. */
static void put_sample(Buffer *b, const Metric *m, json_object *const *path) {
        static const char *const labels[] = {[NODE] = "node", [SERVER] = "server", [DESTINATION] = "destination"};
        json_object *object = path[m->level];
        json_object *value = m->key ? json_member(m->part ? json_member(object, m->part) : object, m->key) : object;

        if (!value)
                return;

        buffer_printf(b, "hde_%s", m->name);
        for (Level level = NODE; level <= m->level; level++)
                put_label(b, level == NODE ? '{' : ',', labels[level], json_member_string(path[level], "name"));
        if (m->reading == READ_LABEL)
                put_label(b, ',', m->key, json_object_get_string(value));
        buffer_puts(b, "} ");

        if (m->reading == READ_LABEL)
                buffer_puts(b, "1\n");
        else if (m->reading == READ_HEALTHY)
                buffer_printf(b, "%d\n", status_json_worker_is_healthy(object));
        else if (json_object_is_type(value, json_type_boolean))
                buffer_printf(b, "%d\n", json_object_get_boolean(value));
        else if (json_object_is_type(value, json_type_array))
                buffer_printf(b, "%zu\n", json_length(value));
        else
                buffer_printf(b, "%s\n", json_object_get_string(value));
}

static void put_samples(Buffer *b, const Metric *m, json_object *status) {
        JSON_FOREACH(node, status, "nodes") {
                if (m->level == NODE) {
                        put_sample(b, m, &node);
                        continue;
                }
                JSON_FOREACH(server, node, "servers") {
                        if (m->level == SERVER) {
                                put_sample(b, m, (json_object *[]){node, server});
                                continue;
                        }
                        JSON_FOREACH(destination, server, "destinations")
                                put_sample(b, m, (json_object *[]){node, server, destination});
                }
        }
}

static void put_head(Buffer *b, const char *name, const char *help) {
        const char *last_word = strrchr(name, '_');

        buffer_printf(b, "# HELP hde_%s %s\n# TYPE hde_%s %s\n", name, help, name,
                      streq_ptr(last_word, "_total") ? "counter" : "gauge");
}

void status_metrics_put(Buffer *b, json_object *status) {
        put_head(b, "metrics_timestamp_seconds", "When these figures were taken.");
        buffer_printf(b, "hde_metrics_timestamp_seconds %" PRIu64 "\n", wall_usec() / USEC_PER_SEC);

        FOREACH_ARRAY(m, metrics, ELEMENTSOF(metrics)) {
                put_head(b, m->name, m->help);
                put_samples(b, m, status);
        }
}
