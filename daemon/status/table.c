#include "status/table.h"

#include <libsmartcols/libsmartcols.h>

#include "base/strv.h"

#define HOLDERS_SHOWN_MAX 10

enum {
        COLUMN_NAME,
        COLUMN_STATE,
        COLUMN_POSITION,
        COLUMN_BEHIND,
        COLUMN_LAG,
        COLUMN_CHANGES,
};

typedef struct Page {
        struct libscols_table *table;
        Buffer notes;
} Page;

static const char *text_of(json_object *object, const char *key) {
        return json_member_string(object, key) ?: "-";
}

static uint64_t number_of(json_object *object, const char *key) {
        return json_object_get_uint64(json_member(object, key));
}

/* Tables' names and other machines' answers may hold anything. */
static _printf_(2, 3) void note(Page *page, const char *format, ...) {
        _cleanup_free_ char *line = NULL;
        va_list ap;

        va_start(ap, format);
        line = xvasprintf(format, ap);
        va_end(ap);

        text_put_printable(&page->notes, line, strlen(line));
        buffer_putc(&page->notes, '\n');
}

static void set_cell(struct libscols_line *line, size_t column, const char *text) {
        if (scols_line_set_data(line, column, text) < 0)
                out_of_memory();
}

static struct libscols_line *add_line(Page *page, struct libscols_line *parent, json_object *object,
                                      const char *target) {
        struct libscols_line *line = scols_table_new_line(page->table, parent);
        const char *last_error = json_member_string(object, "last_error");

        if (!line)
                out_of_memory();
        set_cell(line, COLUMN_NAME, text_of(object, "name"));
        set_cell(line, COLUMN_STATE, text_of(object, "state"));
        if (last_error)
                note(page, "%s: %s", target, last_error);
        return line;
}

/* USEC_INFINITY if it is not known. */
static uint64_t duration_of(json_object *object, const char *key) {
        json_object *member = json_member(object, key);
        double seconds = json_object_get_double(member);

        return member && seconds >= 0 && seconds < UINT32_MAX ? (uint64_t) (seconds * USEC_PER_SEC) : USEC_INFINITY;
}

static void set_progress(struct libscols_line *line, json_object *worker, const char *behind_key) {
        uint64_t lag_usec = duration_of(worker, "lag_seconds");
        _cleanup_free_ char *changes = xasprintf("%" PRIu64, number_of(worker, "changes"));

        set_cell(line, COLUMN_POSITION, text_of(worker, "position"));
        set_cell(line, COLUMN_BEHIND, FORMAT_BYTES(number_of(worker, behind_key)));
        set_cell(line, COLUMN_LAG, lag_usec != USEC_INFINITY ? FORMAT_DURATION(lag_usec) : "-");
        set_cell(line, COLUMN_CHANGES, changes);
}

static void note_queue(Page *page, json_object *server) {
        json_object *queue = json_member(server, "queue"), *held_by = json_member(queue, "held_by");
        size_t n_holders = json_length(held_by);
        _cleanup_(buffer_done) Buffer b = {};

        buffer_printf(&b, "queue file %" PRIu64 " of %" PRIu64 ", %s of %s unsent", number_of(queue, "current"),
                      number_of(queue, "files"), FORMAT_BYTES(number_of(queue, "used_bytes")),
                      FORMAT_BYTES(number_of(queue, "size_bytes")));
        if (number_of(queue, "overflow_bytes") > 0)
                buffer_printf(&b, ", %s in overflow files", FORMAT_BYTES(number_of(queue, "overflow_bytes")));
        if (json_object_get_boolean(json_member(queue, "full")))
                buffer_puts(&b, ", FULL");
        for (size_t i = 0; i < MIN(n_holders, HOLDERS_SHOWN_MAX); i++)
                buffer_printf(&b, "%s%s", i == 0 ? ", held by " : ", ",
                              json_object_get_string(json_object_array_get_idx(held_by, i)) ?: "-");
        if (n_holders > HOLDERS_SHOWN_MAX)
                buffer_printf(&b, " and %zu more", n_holders - HOLDERS_SHOWN_MAX);

        note(page, "%s: %s; the source retains %s of log", text_of(server, "name"), buffer_string(&b),
             FORMAT_BYTES(number_of(server, "source_retained_bytes")));
}

static void note_copy(Page *page, const char *target, json_object *copy) {
        uint64_t left_usec = duration_of(copy, "seconds_left");
        _cleanup_free_ char *left =
                left_usec != USEC_INFINITY ? xasprintf("; about %s left", FORMAT_DURATION(left_usec)) : NULL;

        note(page, "%s: has copied %" PRIu64 " of %" PRIu64 " tables, and %" PRIu64 " of about %" PRIu64 " rows%s",
             target, number_of(copy, "tables_done"), number_of(copy, "tables"), number_of(copy, "rows_done"),
             number_of(copy, "rows"), left ?: "");
}

static void add_destination(Page *page, struct libscols_line *parent, const char *server, json_object *destination) {
        _cleanup_free_ char *target = xasprintf("%s:%s", server, text_of(destination, "name"));
        uint64_t n_conflicts = number_of(destination, "conflicts");

        set_progress(add_line(page, parent, destination, target), destination, "backlog_bytes");
        if (json_member(destination, "copy"))
                note_copy(page, target, json_member(destination, "copy"));
        if (n_conflicts > 0)
                note(page, "%s: %" PRIu64 " conflict%s resolved so far", target, n_conflicts, plural(n_conflicts));
        if (streq(text_of(destination, "state"), "orphaned"))
                note(page, "%s: gone from the configuration, but holds the queue until hdectl drop %s", target, target);
}

static void add_server(Page *page, struct libscols_line *parent, json_object *server) {
        const char *name = text_of(server, "name");
        struct libscols_line *line = add_line(page, parent, server, name);

        if (json_member(server, "tables") && number_of(server, "tables") == 0)
                note(page, "%s: no table to send, so it needs no extractor", name);
        else if (json_member(server, "position")) {
                set_progress(line, server, "source_lag_bytes");
                note_queue(page, server);
        }

        JSON_FOREACH(table, server, "left_out") {
                const char *label = json_object_get_string(table) ?: "-";

                note(page, "%s: table %s is left out: %s", name, label,
                     text_of(json_member(server, "left_out_reasons"), label));
        }
        JSON_FOREACH(destination, server, "destinations")
                add_destination(page, line, name, destination);
}

void status_table_print(json_object *status, FILE *out) {
        static const struct {
                const char *title;
                int flags;
        } columns[] = {
                [COLUMN_NAME] = {"NAME", SCOLS_FL_TREE}, [COLUMN_STATE] = {"STATE", 0},
                [COLUMN_POSITION] = {"POSITION", 0},     [COLUMN_BEHIND] = {"BEHIND", SCOLS_FL_RIGHT},
                [COLUMN_LAG] = {"LAG", SCOLS_FL_RIGHT},  [COLUMN_CHANGES] = {"CHANGES", SCOLS_FL_RIGHT},
        };
        Page page = {.table = scols_new_table()};

        if (!page.table || scols_table_set_column_separator(page.table, "  ") < 0)
                out_of_memory();
        (void) scols_table_set_stream(page.table, out);
        /* On a narrow terminal a line should wrap rather than lose a column. */
        (void) scols_table_set_termforce(page.table, SCOLS_TERMFORCE_NEVER);
        FOREACH_ARRAY(column, columns, ELEMENTSOF(columns))
                if (!scols_table_new_column(page.table, column->title, 0, column->flags))
                        out_of_memory();

        JSON_FOREACH(node, status, "nodes") {
                struct libscols_line *line = add_line(&page, NULL, node, text_of(node, "name"));

                JSON_FOREACH(server, node, "servers")
                        add_server(&page, line, server);
        }

        (void) scols_print_table(page.table);
        if (page.notes.size > 0)
                (void) fprintf(out, "\n%s", buffer_string(&page.notes));
        scols_unref_table(page.table);
        buffer_done(&page.notes);
}
