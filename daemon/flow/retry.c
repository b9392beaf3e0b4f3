#include "flow/retry.h"

#include <json.h>
#include <stdio.h>

#include "base/file.h"
#include "flow/renewal.h"

DEFINE_CLEANUP(json_object *, json_object_put)

static void close_stream(FILE **f) {
        if (*f)
                (void) fclose(*f);
}

static int list_parked(const Pairing *p, const ParkedRows *parked, void (*on_change)(const char *, const char *),
                       Error *error) {
        _cleanup_free_ char *path = parked_rows_path(p->server, p->destination->name), *line = NULL;
        _cleanup_(close_stream) FILE *f = fopen(path, "re");
        size_t size = 0;

        if (!f)
                return file_error(error, -errno, "read", path);

        FOREACH_ARRAY(row, parked->rows, parked->n_rows) {
                /* A change of a key has two rows and one line. */
                if (row > parked->rows && row[-1].offset == row->offset)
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

int retry_run(Pairing *p, void (*on_change)(const char *row, const char *why), RetryOutcome *ret, Error *error) {
        _cleanup_(parked_rows_done) ParkedRows parked = {};
        _cleanup_(ledger_done) Ledger ledger = {};
        Position stored = 0;
        int r;

        r = pairing_begin_request(p, error);
        if (r < 0)
                return r;

        uint64_t n_before = p->entry.record.n_parked;
        r = n_before > 0 ? renewal_request_retry(p->server, p->destination->name, error) : 0;
        if (r >= 0 && n_before > 0)
                r = pairing_await_request(p, error);
        if (r < 0)
                return r;

        *ret = (RetryOutcome){n_before, p->entry.record.n_parked};
        if (ret->n_left == 0)
                return 0;

        r = pairing_read_ledger(p, /* only_tables= */ false, &ledger, &stored, error);
        if (r >= 0)
                r = parked_rows_load(p->server, p->destination->name, server_status_init_id(p->status), &ledger, stored,
                                     &parked, error);
        return r < 0 ? r : list_parked(p, &parked, on_change, error);
}
