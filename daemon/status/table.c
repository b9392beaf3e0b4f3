#include "status/table.h"

#include <libsmartcols/libsmartcols.h>

#include "base/strv.h"
#include "base/terminal.h"
#include "log/message.h"

#define HOLDERS_SHOWN_MAX 10
/* The width of the table with rates, if the names are short. */
#define WATCH_COLUMNS 70

enum {
        COLUMN_NAME,
        COLUMN_STATE,
        COLUMN_POSITION,
        COLUMN_BEHIND,
        COLUMN_LAG,
        COLUMN_CHANGES,
        COLUMN_RATE,
};

#define FAILED_OBJECTS_NAMED_MAX 5

typedef struct Page {
        struct libscols_table *table;
        Buffer notes;
} Page;

static const char *text_of(json_object *object, const char *key) {
        return json_member_string(object, key) ?: "-";
}

/* Adds a line below the table. It is escaped, because table names and answers from other machines may contain any
 * characters. */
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

static Colour state_colour(const char *state) {
        if (status_state_is_healthy(state))
                return COLOUR_GOOD;
        return streq(state, "stopped") || streq(state, "connecting") ? COLOUR_WARNING : COLOUR_BAD;
}

static struct libscols_line *add_line(Page *page, struct libscols_line *parent, json_object *object,
                                      const char *target) {
        struct libscols_line *line = scols_table_new_line(page->table, parent);
        const char *last_error = json_member_string(object, "last_error");

        if (!line)
                out_of_memory();
        set_cell(line, COLUMN_NAME, text_of(object, "name"));
        set_cell(line, COLUMN_STATE, text_of(object, "state"));
        if (terminal_is_decorated(stdout))
                (void) scols_cell_set_color(scols_line_get_cell(line, COLUMN_STATE),
                                            terminal_colour(stdout, state_colour(text_of(object, "state"))));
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

/* NULL if it is not known. */
static char *rate_of(json_object *object, const char *key, const char *before, const char *after) {
        json_object *member = json_member(object, key);
        double rate = json_object_get_double(member);

        return member ? xasprintf("%s%.*f%s", before, rate > 0 && rate < 10, rate, after) : NULL;
}

static void set_progress(struct libscols_line *line, json_object *worker, const char *behind_key) {
        uint64_t lag_usec = duration_of(worker, "lag_seconds");
        _cleanup_free_ char *changes = xasprintf("%" PRIu64, json_member_number(worker, "changes"));
        _cleanup_free_ char *rate = rate_of(worker, "changes_per_second", "", "/s");

        set_cell(line, COLUMN_POSITION, text_of(worker, "position"));
        set_cell(line, COLUMN_BEHIND, FORMAT_BYTES(json_member_number(worker, behind_key)));
        set_cell(line, COLUMN_LAG, lag_usec != USEC_INFINITY ? FORMAT_DURATION(lag_usec) : "-");
        set_cell(line, COLUMN_CHANGES, changes);
        if (scols_line_get_ncells(line) > COLUMN_RATE)
                set_cell(line, COLUMN_RATE, rate ? rate : "-");
}

static void note_queue(Page *page, json_object *server) {
        json_object *queue = json_member(server, "queue"), *held_by = json_member(queue, "held_by");
        size_t n_holders = json_length(held_by);
        _cleanup_(buffer_done) Buffer b = {};

        buffer_printf(&b, "queue file %" PRIu64 " of %" PRIu64 ", %s of %s unsent",
                      json_member_number(queue, "current"), json_member_number(queue, "files"),
                      FORMAT_BYTES(json_member_number(queue, "used_bytes")),
                      FORMAT_BYTES(json_member_number(queue, "size_bytes")));
        if (json_member_number(queue, "overflow_bytes") > 0)
                buffer_printf(&b, ", %s in overflow files", FORMAT_BYTES(json_member_number(queue, "overflow_bytes")));
        if (json_object_get_boolean(json_member(queue, "full")))
                buffer_puts(&b, ", FULL");
        for (size_t i = 0; i < MIN(n_holders, HOLDERS_SHOWN_MAX); i++)
                buffer_printf(&b, "%s%s", i == 0 ? ", held by " : ", ",
                              json_object_get_string(json_object_array_get_idx(held_by, i)) ?: "-");
        if (n_holders > HOLDERS_SHOWN_MAX)
                buffer_printf(&b, " and %zu more", n_holders - HOLDERS_SHOWN_MAX);

        note(page, "%s: %s; the source retains %s of WAL", text_of(server, "name"), buffer_string(&b),
             FORMAT_BYTES(json_member_number(server, "source_retained_bytes")));
}

static void note_copy(Page *page, const char *target, json_object *copy) {
        uint64_t left_usec = duration_of(copy, "seconds_left");
        _cleanup_free_ char *left =
                left_usec != USEC_INFINITY ? xasprintf("; about %s left", FORMAT_DURATION(left_usec)) : NULL;
        _cleanup_free_ char *rate = rate_of(copy, "rows_per_second", ", ", " a second");

        note(page,
             "%s: the copy or repair has done %" PRIu64 " of %" PRIu64 " tables, and %" PRIu64 " of about %" PRIu64
             " rows%s%s",
             target, json_member_number(copy, "tables_done"), json_member_number(copy, "tables"),
             json_member_number(copy, "rows_done"), json_member_number(copy, "rows"), rate ?: "", left ?: "");
}

/* In the state needs-resync, the last error says all that there is to say. */
static void note_detached(Page *page, const char *target, const char *state) {
        if (streq(state, "stopped") || streq(state, "failed"))
                note(page, "%s: detached, so the ring keeps no changes for it, and its sender is not running", target);
        else if (!streq(state, "needs-resync") && !streq(state, "orphaned"))
                note(page, "%s: detached, so the ring keeps no changes for it until its sender gets through", target);
}

static void note_objects(Page *page, const char *target, json_object *destination) {
        uint64_t n_failed = json_member_number(destination, "failed_objects"),
                 n_left_out = json_member_number(destination, "left_out_objects");
        size_t n_named = 0;

        JSON_FOREACH(object, destination, "objects")
                if (streq(text_of(object, "state"), "failed") && n_named < FAILED_OBJECTS_NAMED_MAX) {
                        note(page, "%s: %s: %s", target, text_of(object, "name"), text_of(object, "reason"));
                        n_named++;
                }
        if (n_failed > n_named)
                note(page, "%s: %" PRIu64 " more object%s cannot be mirrored; hdectl verify %s lists all", target,
                     n_failed - n_named, plural(n_failed - n_named), target);
        if (n_left_out > 0)
                note(page, "%s: %" PRIu64 " object%s left out; hdectl check says why", target, n_left_out,
                     plural(n_left_out));
}

static void add_destination(Page *page, struct libscols_line *parent, const char *server, json_object *destination) {
        _cleanup_free_ char *target = xasprintf("%s:%s", server, text_of(destination, "name"));
        uint64_t n_conflicts = json_member_number(destination, "conflicts");
        uint64_t n_skipped = json_member_number(destination, "skipped");
        uint64_t n_parked = json_member_number(destination, "parked");
        uint64_t n_withdrawn = json_member_number(destination, "withdrawn_tables");

        set_progress(add_line(page, parent, destination, target), destination, "backlog_bytes");
        if (json_member(destination, "copy"))
                note_copy(page, target, json_member(destination, "copy"));
        if (json_object_get_boolean(json_member(destination, "detached")))
                note_detached(page, target, text_of(destination, "state"));
        if (n_conflicts > 0)
                note(page, "%s: %" PRIu64 " conflict%s resolved so far", target, n_conflicts, plural(n_conflicts));
        if (n_skipped > 0)
                note(page, "%s: %" PRIu64 " row%s skipped so far", target, n_skipped, plural(n_skipped));
        if (n_parked > 0 && error_line_code(text_of(destination, "last_error")) != MSG_PARKED)
                note(page, "%s: %" PRIu64 " row%s parked until hdectl retry %s", target, n_parked, plural(n_parked),
                     target);
        if (n_withdrawn > 0)
                note(page,
                     "%s: still has the rows of %" PRIu64
                     " table%s that it no longer gets; to remove them: hdectl purge %s",
                     target, n_withdrawn, plural(n_withdrawn), target);
        note_objects(page, target, destination);
        if (streq(text_of(destination, "state"), "orphaned"))
                note(page,
                     "%s: gone from the configuration, or given no table. It keeps its rows, and holds the queue until hdectl drop %s",
                     target, target);
}

static void add_server(Page *page, struct libscols_line *parent, json_object *server) {
        const char *name = text_of(server, "name");
        struct libscols_line *line = add_line(page, parent, server, name);

        if (status_json_needs_no_workers(server))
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

void status_table_put(Buffer *b, json_object *status, bool with_rates) {
        static const struct {
                const char *title;
                int flags;
        } columns[] = {
                [COLUMN_NAME] = {"NAME", SCOLS_FL_TREE},  [COLUMN_STATE] = {"STATE", 0},
                [COLUMN_POSITION] = {"POSITION", 0},      [COLUMN_BEHIND] = {"BEHIND", SCOLS_FL_RIGHT},
                [COLUMN_LAG] = {"LAG", SCOLS_FL_RIGHT},   [COLUMN_CHANGES] = {"CHANGES", SCOLS_FL_RIGHT},
                [COLUMN_RATE] = {"RATE", SCOLS_FL_RIGHT},
        };
        Page page = {.table = scols_new_table()};
        _cleanup_free_ char *text = NULL;
        unsigned n_columns, n_rows;

        if (!page.table || scols_table_set_column_separator(page.table, "  ") < 0)
                out_of_memory();
        (void) scols_table_enable_colors(page.table, terminal_is_decorated(stdout));
        /* On a narrow terminal a line should wrap rather than lose a column. */
        (void) scols_table_set_termforce(page.table, SCOLS_TERMFORCE_NEVER);
        FOREACH_ARRAY(column, columns, with_rates ? ELEMENTSOF(columns) : COLUMN_RATE)
                if (!scols_table_new_column(page.table, column->title, 0, column->flags))
                        out_of_memory();

        /* The --watch screen has no room for wrapped lines, so hide two columns there. */
        terminal_size(stdout, &n_columns, &n_rows);
        if (with_rates && n_columns < WATCH_COLUMNS) {
                (void) scols_column_set_flags(scols_table_get_column(page.table, COLUMN_POSITION), SCOLS_FL_HIDDEN);
                (void) scols_column_set_flags(scols_table_get_column(page.table, COLUMN_CHANGES), SCOLS_FL_HIDDEN);
        }

        JSON_FOREACH(node, status, "nodes") {
                struct libscols_line *line = add_line(&page, NULL, node, text_of(node, "name"));

                JSON_FOREACH(server, node, "servers")
                        add_server(&page, line, server);
        }

        if (scols_print_table_to_string(page.table, &text) >= 0 && !isempty(text))
                buffer_printf(b, "%s\n", text);
        if (page.notes.size > 0)
                buffer_printf(b, "\n%s", buffer_string(&page.notes));
        scols_unref_table(page.table);
        buffer_done(&page.notes);
}
