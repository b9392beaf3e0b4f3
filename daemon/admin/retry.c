#include "admin/retry.h"

#include <json.h>
#include <stdio.h>

#include "base/file.h"
#include "base/strv.h"
#include "log/message.h"
#include "send/resync_request.h"

DEFINE_CLEANUP(json_object *, json_object_put)

static void close_stream(FILE **f) {
        if (*f)
                (void) fclose(*f);
}

static int list_parked(const CatchUp *p, const ParkedRows *parked, uint64_t from_offset,
                       void (*on_change)(const char *, const char *), Error *error) {
        _cleanup_free_ char *path = parked_rows_path(p->server, p->destination->name), *line = NULL;
        _cleanup_(close_stream) FILE *f = fopen(path, "re");
        size_t size = 0;

        if (!f)
                return file_error(error, -errno, "read", path);

        FOREACH_ARRAY(row, parked->rows, parked->n_rows) {
                /* An UPDATE of the key parks two rows, the old and the new, which share one line of the file. */
                if (row->offset < from_offset || (row > parked->rows && row[-1].offset == row->offset))
                        continue;
                if (fseeko(f, (off_t) row->offset, SEEK_SET) < 0 || getline(&line, &size, f) < 0)
                        continue;

                _cleanup_(json_object_putp) json_object *change = json_tokener_parse(line);
                const char *what = json_object_get_string(json_object_object_get(change, "row"));
                const char *why = json_object_get_string(json_object_object_get(change, "error"));

                if (what && why)
                        on_change(what, why);
        }
        return 0;
}

void retry_outcome_done(RetryOutcome *outcome) {
        free(outcome->obstacle);
        free(outcome->insert_only_file);
}

static int load_parked(const CatchUp *p, ParkedRows *ret, Error *error) {
        _cleanup_(checkpoints_done) TableCheckpoints checkpoints = {};
        Position stored = 0;
        int r;

        r = catch_up_read_checkpoints(p, /* only_tables= */ false, &checkpoints, &stored, error);
        return r < 0 ? r
                     : parked_rows_load(p->server, p->destination->name, server_status_init_id(p->waiter.status),
                                        &checkpoints, stored, ret, error);
}

static bool has_insert_only_rows(const CatchUp *p, const ParkedRows *parked) {
        FOREACH_ARRAY(row, parked->rows, parked->n_rows) {
                const PrepTable *t = prep_table(p->waiter.tables, row->table_id);

                if (t && t->rule.insert_only)
                        return true;
        }
        return false;
}

int retry_run(CatchUp *p, void (*on_change)(const char *row, const char *why), RetryOutcome *ret, Error *error) {
        _cleanup_(parked_rows_done) ParkedRows before = {}, after = {};
        _cleanup_(retry_outcome_done) RetryOutcome outcome = {};
        int r;

        r = catch_up_begin_request(p, error);
        if (r < 0 || p->waiter.lag.entry.record.n_parked == 0) {
                *ret = outcome;
                return r;
        }

        outcome.n_before = p->waiter.lag.entry.record.n_parked;
        r = load_parked(p, &before, error);
        if (r >= 0)
                r = resync_request_retry(p->server, p->destination->name, error);
        if (r >= 0)
                r = catch_up_await_request(p, error);
        if (r >= 0)
                r = load_parked(p, &after, error);
        if (r < 0)
                return r;

        /* A row that was rejected again has been appended to the file as a new line. */
        uint64_t new_from = after.file_inode == before.file_inode ? before.file_bytes : 0;
        FOREACH_ARRAY(row, after.rows, after.n_rows)
                outcome.n_untried += row->offset < new_from;
        outcome.n_left = after.n_rows;

        _cleanup_free_ char *last = server_status_read_error(p->waiter.status, p->waiter.lag.entry.index);
        if (error_line_code(last) == MSG_REPAIR_REFUSED)
                outcome.obstacle = TAKE_PTR(last);
        if (has_insert_only_rows(p, &before))
                outcome.insert_only_file = parked_rows_path(p->server, p->destination->name);

        r = outcome.n_left > outcome.n_untried ? list_parked(p, &after, new_from, on_change, error) : 0;
        if (r >= 0)
                *ret = TAKE_STRUCT(outcome);
        return r;
}
