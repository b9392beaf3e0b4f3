#include <json.h>
#include <libsmartcols.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/strv.h"
#include "base/text.h"
#include "commands/command.h"
#include "log/log.h"
#include "log/trace_file.h"

#define MASTER "master"
#define RECEIVER "receive"

enum {
        COLUMN_TIME,
        COLUMN_NODE,
        COLUMN_PROCESS,
        COLUMN_EVENT,
        COLUMN_CHANGES,
        COLUMN_BYTES,
        COLUMN_STAGES, /* one column for each stage */
        COLUMN_SLOW = COLUMN_STAGES + N_STAGES,
        COLUMN_DETAIL,
        N_COLUMNS,
};

static _printf_(3, 4) void set_cell(struct libscols_line *line, size_t column, const char *format, ...) {
        va_list ap;

        va_start(ap, format);
        if (scols_line_refer_data(line, column, xvasprintf(format, ap)) < 0)
                out_of_memory();
        va_end(ap);
}

static void add_line(struct libscols_table *table, const TraceRecord *record) {
        struct libscols_line *line = scols_table_new_line(table, NULL);
        const TracePeriod *period = &record->period;

        if (!line)
                out_of_memory();

        set_cell(line, COLUMN_TIME, "%.*s", (int) strlen("2026-02-03 04:05:06.789"), FORMAT_TIME(record->time_usec));
        set_cell(line, COLUMN_NODE, "%s", record->node);
        set_cell(line, COLUMN_PROCESS, "%s", record->process);
        set_cell(line, COLUMN_EVENT, "%s", record->event);
        if (!record->is_period) {
                set_cell(line, COLUMN_DETAIL, "%s", record->text);
                return;
        }

        set_cell(line, COLUMN_CHANGES, "%" PRIu64, trace_period_rate(period, period->n_changes));
        set_cell(line, COLUMN_BYTES, "%s", FORMAT_BYTES(trace_period_rate(period, period->bytes)));
        for (Stage stage = 0; stage < N_STAGES; stage++)
                set_cell(line, COLUMN_STAGES + stage, "%.0f%%", trace_period_percent(period, stage));
        set_cell(line, COLUMN_SLOW, "%s", trace_period_slow_part(period) ?: "-");
        set_cell(line, COLUMN_DETAIL, "%" PRIu64 " change%s in %s", period->n_changes, plural(period->n_changes),
                 FORMAT_DURATION(trace_period_usec(period)));
}

static void print_table(const Trace *trace) {
        static const char *const titles[N_COLUMNS] = {
                [COLUMN_TIME] = "TIME",
                [COLUMN_NODE] = "NODE",
                [COLUMN_PROCESS] = "PROCESS",
                [COLUMN_EVENT] = "EVENT",
                [COLUMN_CHANGES] = "CHANGES/S",
                [COLUMN_BYTES] = "BYTES/S",
                [COLUMN_STAGES + STAGE_IDLE] = "IDLE",
                [COLUMN_STAGES + STAGE_SOURCE] = "SOURCE",
                [COLUMN_STAGES + STAGE_DISK] = "DISK",
                [COLUMN_STAGES + STAGE_DESTINATION] = "DEST",
                [COLUMN_STAGES + STAGE_FULL] = "FULL",
                [COLUMN_SLOW] = "SLOW",
                [COLUMN_DETAIL] = "DETAIL",
        };
        struct libscols_table *table = scols_new_table();

        if (!table)
                out_of_memory();

        /* Fitting it to a narrow terminal would cut figures or drop columns. */
        (void) scols_table_set_termforce(table, SCOLS_TERMFORCE_NEVER);
        for (size_t i = 0; i < N_COLUMNS; i++)
                if (!scols_table_new_column(table, titles[i], 0,
                                            i >= COLUMN_CHANGES && i < COLUMN_SLOW ? SCOLS_FL_RIGHT : 0))
                        out_of_memory();

        FOREACH_ARRAY(record, trace->records, trace->n_records)
                add_line(table, record);
        (void) scols_print_table(table);
        scols_unref_table(table);
}

static void add_period(json_object *object, const TracePeriod *period) {
        const char *slow = trace_period_slow_part(period);
        json_object *stages = json_object_new_object();

        for (Stage stage = 0; stage < N_STAGES; stage++)
                json_object_object_add(stages, stage_name(stage), json_object_new_uint64(period->stage_usec[stage]));

        json_object_object_add(object, "period_usec", json_object_new_uint64(trace_period_usec(period)));
        json_object_object_add(object, "changes", json_object_new_uint64(period->n_changes));
        json_object_object_add(object, "bytes", json_object_new_uint64(period->bytes));
        json_object_object_add(object, "stage_usec", stages);
        json_object_object_add(object, "slow", slow ? json_object_new_string(slow) : NULL);
}

/* Prints one record at a time, since a JSON tree of all records would take many times the files' size in memory. */
static void print_json(const Trace *trace) {
        printf("{\"records\":[");
        FOREACH_ARRAY(record, trace->records, trace->n_records) {
                json_object *object = json_object_new_object();

                json_object_object_add(object, "time_usec", json_object_new_uint64(record->time_usec));
                json_object_object_add(object, "node", json_object_new_string(record->node));
                json_object_object_add(object, "process", json_object_new_string(record->process));
                json_object_object_add(object, "pid", json_object_new_uint64(record->pid));
                json_object_object_add(object, "event", json_object_new_string(record->event));
                if (record->is_period)
                        add_period(object, &record->period);
                else
                        json_object_object_add(object, "text", json_object_new_string(record->text));

                printf("%s\n%s", record == trace->records ? "" : ",",
                       json_object_to_json_string_ext(object, JSON_C_TO_STRING_NOSLASHESCAPE));
                json_object_put(object);
        }
        printf("\n]}\n");
}

static int read_one(const Config *config, const char *name, Trace *trace, Error *error) {
        const NodeConfig *node = config_node(config, name);
        _cleanup_(strv_freep) char **names = NULL;
        _cleanup_free_ char *known = NULL;
        int r;

        if (node || streq(name, MASTER) || streq(name, RECEIVER)) {
                r = trace_read(trace, config->log_folder, name, error);
                if (r != 0 || !node || !node->host || config_node_is_local(config, node))
                        return r;

                r = error_set(error, -EREMOTE, MSG_COMMAND_FAILED, "The trace files of node %s are on its own machine.",
                              name);
                error_hint(error, "Run hdectl trace on %s.", node->host);
                return r;
        }

        FOREACH_ARRAY(each, config->nodes, config->n_nodes)
                strv_add(&names, each->name);
        strv_add(&names, MASTER);
        if (config->receives)
                strv_add(&names, RECEIVER);
        known = strv_join(names, ", ");
        r = error_set(error, -ENOENT, MSG_USAGE, "There is no node \"%s\".", name);
        error_hint(error, "Name one of: %s.", known);
        return r;
}

static int read_all(const Config *config, Trace *trace, Error *error) {
        int r = trace_read(trace, config->log_folder, MASTER, error);

        if (r >= 0)
                r = trace_read(trace, config->log_folder, RECEIVER, error);
        for (size_t i = 0; r >= 0 && i < config->n_nodes; i++)
                r = trace_read(trace, config->log_folder, config->nodes[i].name, error);
        return r;
}

static int run_trace(Command *c) {
        _cleanup_(error_done) Error error = {};
        _cleanup_(trace_done) Trace trace = {};
        int r;

        r = c->n_arguments > 0 ? read_one(c->config, c->arguments[0], &trace, &error)
                               : read_all(c->config, &trace, &error);
        if (r < 0)
                return log_error(&error);

        if (command_option(c, "json"))
                print_json(&trace);
        else if (trace.n_records > 0)
                print_table(&trace);
        else
                printf("There are no trace records in %s yet.\n", c->config->log_folder);
        return EXIT_SUCCESS;
}

const Verb verb_trace = {
        .name = "trace",
        .arguments = "[NODE]",
        .max_arguments = 1,
        .summary = "Show this machine's trace files: events, rates, and which part is slow",
        .example = "hdectl trace node | tail -n 20",
        .options = {{"json", NULL, "Print JSON instead of a table"}},
        .needs_no_servers = true,
        .run = run_trace,
};
