#include <libsmartcols.h>
#include <stdio.h>

#include "base/strv.h"
#include "base/wait.h"
#include "change/envelope.h"
#include "commands/target_args.h"
#include "config/prep.h"
#include "ring/reader.h"
#include "ring/segment.h"
#include "server/drivers.h"
#include "state/retention.h"

DEFINE_CLEANUP(struct libscols_table *, scols_unref_table)

static int dump_changes(const Config *config, const ServerConfig *server, ServerStatus *status, Error *error) {
        _cleanup_(ring_reader_freep) RingReader *reader = ring_reader_new(server, status);
        _cleanup_(buffer_done) Buffer line = {};
        _cleanup_(prep_freep) Prep *prep = NULL;
        const PrepServer *prepared = prep_load(config, &prep, NULL) >= 0 ? prep_server(prep, server->name) : NULL;
        const EnvelopeSource source = {server->name, prepared ? prepared->database : "",
                                       drivers_position_format(server)};
        Position oldest = 0;
        int r;

        r = ring_reader_oldest(reader, &oldest, error);
        if (r >= 0)
                r = ring_reader_seek(reader, oldest, 0, error);

        while (r >= 0 && !ferror(stdout) && (r = wait_check()) >= 0) {
                Event event;

                r = ring_reader_next(reader, &event, error);
                if (r <= 0)
                        break;
                if (event.type != EVENT_CHANGE)
                        continue;

                buffer_reset(&line);
                envelope_put(&line, &source, &event.change);
                (void) fwrite(line.data, 1, line.size, stdout);
        }
        if (r == -ERESTART)
                return error_set(error, r, MSG_QUEUE_OVERTAKEN,
                                 "The extractor of %s has overtaken this dump. Run it again.", server->name);
        return r;
}

static void add_line(struct libscols_table *table, const char *const *cells, size_t n) {
        struct libscols_line *line = scols_table_new_line(table, NULL);

        for (size_t i = 0; i < n; i++)
                if (!line || scols_line_set_data(line, i, cells[i]) < 0)
                        out_of_memory();
}

static int show_queue_files(const ServerConfig *server, ServerStatus *status, Error *error) {
        static const char *const titles[] = {"FILE", "STATE", "WRITTEN", "AFTER", "HELD BY"};
        _cleanup_(scols_unref_tablep) struct libscols_table *table = scols_new_table();
        const Ring ring = {server, server_status_init_id(status)};
        _cleanup_free_ Segment *segments = NULL;
        _cleanup_(retention_done) Retention retention = {};
        bool shown[QUEUE_FILES_MAX + 1] = {};
        size_t n = 0, first = 0, last = 0;
        ExtractorRecord record;
        int r;

        r = server_status_read_extractor(status, &record, NULL, error);
        if (r >= 0)
                r = segments_list(&ring, record.address, &segments, &n, &first, &last, error);
        if (r >= 0)
                r = retention_read(&retention, server, status, error);
        if (r < 0)
                return r;

        FOREACH_ARRAY(title, titles, ELEMENTSOF(titles))
                if (!table || !scols_table_new_column(table, *title, 0, 0))
                        out_of_memory();

        for (size_t i = first; i < n; i++) {
                const Segment *s = &segments[i];
                bool newest = i + 1 == n;
                _cleanup_free_ char *path = segment_path(&ring, s),
                                    *names = retention_names(&retention, newest ? record.last_commit : s[1].floor);
                ShortText written = format_bytes(LESS_BY(newest ? record.address : s[1].base, s->base));
                ShortText after = drivers_position_format(server)(s->floor);

                add_line(table,
                         (const char *[]){path,
                                          newest                  ? "current"
                                          : names[0] || i >= last ? "held"
                                                                  : "sent",
                                          written.s, after.s, names},
                         ELEMENTSOF(titles));
                shown[s->file] = true;
        }
        for (size_t file = 1; file <= strv_length(server->queue_files); file++)
                if (!shown[file])
                        add_line(table, (const char *[]){server->queue_files[file - 1], "free"}, 2);

        if (scols_print_table(table) < 0)
                return error_set(error, -EIO, MSG_COMMAND_FAILED, "Cannot print the table.");
        return 0;
}

static int run_queue(Command *c) {
        _cleanup_(server_status_freep) ServerStatus *status = NULL;
        _cleanup_(error_done) Error error = {};
        Target target;
        int r;

        r = choose_target(c, c->arguments[0], false, &target, &error);
        if (r >= 0)
                r = server_status_open(target.server, false, &status, &error);
        if (r >= 0)
                r = command_option(c, "dump") ? dump_changes(c->config, target.server, status, &error)
                                              : show_queue_files(target.server, status, &error);
        return r < 0 ? command_fail(r, &error) : EXIT_SUCCESS;
}

const Verb verb_queue = {
        .name = "queue",
        .arguments = "SERVER",
        .min_arguments = 1,
        .max_arguments = 1,
        .summary = "Show a server's ring file by file, oldest first",
        .example = "hdectl queue --dump shop | tail -n 1",
        .options = {{"dump", NULL, "Print the changes in it as JSON Lines"}},
        .run = run_queue,
};
