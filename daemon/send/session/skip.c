/* The sender's side of hdectl skip. The changes that the operator has agreed to skip are written to a dead-letter
 * file instead of the destination. Each step is durable before the next begins:
 *
 *   1. the record of rejected rows notes how many were skipped, and the destination's count before that;
 *   2. the dead-letter file gets its final name;
 *   3. the destination commits the other changes;
 *   4. the skip is logged and counted, and the record of rejected rows is removed.
 *
 * After a kill, the destination's position tells whether step 3 happened. If so, step 4 is done, and gives the same
 * count if it is done twice. If not, the dead-letter file is removed, and is written again later. */

#include "send/session/skip.h"

#include "apply/dead_letter.h"
#include "base/strv.h"
#include "log/log.h"
#include "server/drivers.h"
#include "state/request.h"

#define LOGGED_ROWS_MAX 10

struct Skipper {
        RejectedRows refusal;
        Map agreed; /* for each change_print(), the first agreed row that has it */

        /* These members cover the time since the last commit or rollback. */
        DeadLetterFile *file;
        bool *met; /* for each agreed row, whether its change has been read */
        uint64_t n_kept;
        Buffer kept_rows;
};

void skip_rollback(Session *s) {
        Skipper *skipper = s->skipper;

        if (!skipper)
                return;
        skipper->file = dead_letter_free(skipper->file);
        skipper->met = mfree(skipper->met);
        skipper->n_kept = 0;
        buffer_done(&skipper->kept_rows);
}

void skip_done(Session *s) {
        if (!s->skipper)
                return;
        skip_rollback(s);
        rejected_rows_done(&s->skipper->refusal);
        map_done(&s->skipper->agreed);
        s->skipper = mfree(s->skipper);
}

static int load_rejected_rows(Session *s, Error *error) {
        RejectedRows refusal;
        int r;

        skip_done(s);
        r = rejected_rows_load(s->server, s->destination->name, &refusal, error);
        if (r <= 0)
                return r;

        s->skipper = xnew0(Skipper, 1);
        s->skipper->refusal = refusal;
        for (size_t i = refusal.n_agreed; i > 0; i--)
                map_put(&s->skipper->agreed, refusal.rows[i - 1].print, &refusal.rows[i - 1]);
        return 1;
}

static int save_rejected_rows(const Session *s, const RejectedRows *refusal, Error *error) {
        return rejected_rows_save(s->server, s->destination->name, refusal, error);
}

int skip_take_request(Session *s, Error *error) {
        _cleanup_(strv_freep) char **arguments = NULL;
        _cleanup_(rejected_rows_done) RejectedRows refusal = {};
        uint64_t stamp = 0;
        int r;

        r = request_get(s->server, s->destination->name, REQUEST_SKIP, &arguments, &stamp, error);
        if (r <= 0)
                return r;

        r = rejected_rows_load(s->server, s->destination->name, &refusal, error);
        if (r > 0 && rejected_rows_agree(&refusal, arguments))
                r = save_rejected_rows(s, &refusal, error);
        else if (r >= 0)
                log_message(MSG_SKIP_VOID,
                            "The sender %s:%s is no longer stopped on the rows that it was asked to skip, and skips "
                            "nothing.",
                            s->server->name, s->destination->name);
        if (r >= 0)
                r = load_rejected_rows(s, error);
        return r < 0 ? r : request_finish(s->server, s->destination->name, REQUEST_SKIP, stamp, error);
}

/* Returns the first agreed row that matches SEEN and has not been matched yet, and marks it. A table without a key
 * may have several equal rows. */
static const RejectedRow *match_agreed_row(Skipper *skipper, const Change *seen) {
        const RejectedRow *rows = skipper->refusal.rows, *first = map_get(&skipper->agreed, change_print(seen));

        if (!first)
                return NULL;
        if (!skipper->met)
                skipper->met = xnew0(bool, skipper->refusal.n_agreed);

        for (size_t i = (size_t) (first - rows); i < skipper->refusal.n_agreed; i++)
                if (rows[i].print == first->print && !skipper->met[i]) {
                        skipper->met[i] = true;
                        return &rows[i];
                }
        return NULL;
}

/* If the operator has agreed to skip CHANGE, writes it to the dead-letter file and returns 1. SEEN is the change as
 * the operator was shown it. */
static int keep_if_agreed(Session *s, const Change *change, const Change *seen, Error *error) {
        EnvelopeSource source = {s->server->name, s->tables->database, drivers_position_format(s->server)};
        Skipper *skipper = s->skipper;
        const RejectedRow *row = match_agreed_row(skipper, seen);
        int r;

        if (!row && !skipper->refusal.whole)
                return 0;

        r = skipper->file ? 0 : dead_letter_begin(skipper->refusal.path, &skipper->file, error);
        if (r >= 0)
                r = dead_letter_add(skipper->file, &source, change, row ? row->why : NULL, error);
        if (r < 0)
                return r;

        if (++skipper->n_kept <= LOGGED_ROWS_MAX) {
                _cleanup_free_ char *what = change_describe(seen);

                buffer_printf(&skipper->kept_rows, "%s%s", skipper->n_kept > 1 ? "; " : "", what);
        }
        return 1;
}

static bool rejection_covers_change(const RejectedRows *refusal, const Change *change) {
        return change->op == OP_READ ? refusal->position == 0 && refusal->table_id == change->table->id
                                     : refusal->position == change->transaction->position;
}

int skip_map_change(Session *s, TableWriter *writer, const Change *change, Change *ret, Error *error) {
        int r = mapping_apply(writer->mapping, change, ret, error);

        if (r != 0 && s->skipper && rejection_covers_change(&s->skipper->refusal, change)) {
                int kept = keep_if_agreed(s, change, r > 0 ? ret : change, error);

                if (kept > 0)
                        error_done(error);
                if (kept != 0)
                        return MIN(kept, 0);
        }
        return r < 0 && s->applier.isolating_errors ? isolator_add_failure(&s->applier, writer, change, r, true, error)
                                                    : r;
}

int skip_missing_row(Session *s, const Change *change, Error *error) {
        return s->skipper && rejection_covers_change(&s->skipper->refusal, change)
                       ? keep_if_agreed(s, change, change, error)
                       : 0;
}

bool skip_is_open(const Session *s) {
        return s->skipper && s->skipper->file;
}

bool skip_is_agreed(const Session *s, uint64_t table_id) {
        const RejectedRows *refusal = s->skipper ? &s->skipper->refusal : NULL;

        return refusal && refusal->position == 0 && refusal->table_id == table_id &&
               (refusal->n_agreed > 0 || refusal->whole);
}

int skip_before_commit(Session *s, Error *error) {
        Skipper *skipper = s->skipper;
        int r;

        if (!skip_is_open(s))
                return 0;

        skipper->refusal.n_kept = skipper->n_kept;
        skipper->refusal.n_skipped_before = s->record.n_skipped;
        string_replace(&skipper->refusal.kept_rows, buffer_take_string(&skipper->kept_rows));
        r = save_rejected_rows(s, &skipper->refusal, error);
        if (r >= 0)
                r = dead_letter_finish(skipper->file, error);
        skip_rollback(s);
        return r;
}

int skip_withdraw(Session *s, Error *error) {
        RejectedRows *refusal = s->skipper ? &s->skipper->refusal : NULL;
        int r = refusal ? dead_letter_remove(refusal->path, error) : 0;

        if (r < 0 || !refusal || refusal->n_kept == 0)
                return r;
        refusal->n_kept = 0;
        return save_rejected_rows(s, refusal, error);
}

/* Whether the destination holds the transaction, or the copy of the table. */
static bool destination_is_past(const Session *s, const RejectedRows *refusal) {
        const TableCheckpoint *entry = checkpoints_find(&s->checkpoints, refusal->table_id);

        if (refusal->position > 0)
                return s->record.stored >= refusal->position;
        if (entry && entry->state == TABLE_COPYING)
                return entry->ranges->gets_all_changes && copy_ranges_count_pending(entry->ranges) == 0;
        return entry && entry->state == TABLE_STREAMING;
}

static int count_and_log(Session *s, const RejectedRows *refusal, Error *error) {
        _cleanup_(error_done) Error notice = {};

        error_fill(&notice, 0, MSG_SKIPPED, "Skipped %" PRIu64 " row%s of %s from %s to %s.", refusal->n_kept,
                   plural(refusal->n_kept), refusal->scope, s->server->name, s->destination->name);
        error_detail(&notice, "Left out: %s%s.", refusal->kept_rows,
                     refusal->n_kept > LOGGED_ROWS_MAX ? "; and more" : "");
        error_hint(&notice, "See %s", refusal->path);
        log_error(&notice);

        s->record.n_skipped = refusal->n_skipped_before + refusal->n_kept;
        return session_publish(s, DURABLE, error);
}

int skip_forget(Session *s, Error *error) {
        int r = rejected_rows_remove(s->server, s->destination->name, error);

        if (r >= 0)
                skip_done(s);
        return r;
}

static int finish_skip(Session *s, Error *error) {
        const RejectedRows *refusal = s->skipper ? &s->skipper->refusal : NULL;
        int r;

        if (!refusal || !destination_is_past(s, refusal))
                return 0;

        r = refusal->n_kept > 0 ? count_and_log(s, refusal, error) : 0;
        return r < 0 ? r : skip_forget(s, error);
}

/* Always succeeds, because the caller would take a failure for that of the commit, and repeat the commit. The next
 * connection finishes what is left. */
int skip_after_commit(Session *s, Error *error) {
        if (finish_skip(s, error) < 0) {
                log_error(error);
                error_done(error);
                skip_done(s);
        }
        return 0;
}

int skip_recover(Session *s, Error *error) {
        int r = load_rejected_rows(s, error);

        if (r > 0)
                r = finish_skip(s, error);
        return r < 0 ? r : skip_withdraw(s, error);
}

/* Begins a new record of rejected rows. The rows that the operator has agreed to skip stay in it if the same
 * transaction, or the same copy, has failed again further on. */
static RejectedRows begin_rejected_rows(Session *s, Position position, uint64_t table_id) {
        RejectedRows refusal = {.position = position, .table_id = table_id};

        if (s->skipper && s->skipper->refusal.position == position && s->skipper->refusal.table_id == table_id) {
                refusal = TAKE_STRUCT(s->skipper->refusal);
                rejected_rows_cut(&refusal, refusal.n_agreed);
        } else {
                _cleanup_free_ char *name = dead_letter_name(s->destination->name);

                refusal.path = dead_letter_path(s->server, name);
        }
        skip_done(s);
        return refusal;
}

/* The hint of ERROR, fit to be followed by another sentence. */
static char *hint_as_sentence(const Error *error) {
        const char *hint =
                isempty(error->hint) ? "Fix the cause at the destination and start the sender again." : error->hint;

        return xasprintf("%s%s", hint, strchr(".;", hint[strlen(hint) - 1]) ? "" : ".");
}

static void add_skip_hint(const Session *s, const RejectedRows *refusal, Error *error) {
        _cleanup_free_ char *lead = hint_as_sentence(error),
                            *pair = xasprintf("%s:%s", s->server->name, s->destination->name);
        size_t n = refusal->n_rows - refusal->n_agreed;

        if (n == 0)
                error_hint(error, "%s To go on without the transaction, run: hdectl skip --transaction %s", lead, pair);
        else if (n == 1)
                error_hint(error, "%s To go on without the row, run: hdectl skip %s", lead, pair);
        else
                error_hint(error, "%s To see the %s%zu rows that fail, and go on without them, run: hdectl skip %s",
                           lead, refusal->partial ? "first " : "", n, pair);
}

void skip_offer_resync(const Session *s, const Table *table, Error *error) {
        _cleanup_free_ char *lead = hint_as_sentence(error), *word = text_shell_words((char *[]){table->label, NULL});

        error_hint(error, "%s For hdectl skip to get past the row, first run: hdectl resync %s:%s%s", lead,
                   s->server->name, s->destination->name, word);
}

void skip_offer(Session *s, IsolationResult *result, Error *error) {
        RejectedRows *found = &result->refusal;
        _cleanup_(rejected_rows_done) RejectedRows refusal = {};
        _cleanup_(error_done) Error failure = {};

        if (!result->skippable)
                return;

        if (result->copied) {
                refusal = begin_rejected_rows(s, 0, result->shape->id);
                string_replace(&refusal.scope, xasprintf("the copy of %s", result->shape->label));
        } else {
                refusal = begin_rejected_rows(s, found->position, 0);
                string_replace(&refusal.scope,
                               xasprintf("transaction %s", drivers_position_format(s->server)(found->position).s));
        }

        refusal.partial = found->partial;
        refusal.n_changes = found->n_changes + refusal.n_agreed;
        FOREACH_ARRAY(row, found->rows, found->n_rows)
                *ARRAY_ADD(refusal.rows, refusal.n_rows) = TAKE_STRUCT(*row);

        add_skip_hint(s, &refusal, error);
        rejected_rows_set_error(&refusal, error);
        if (save_rejected_rows(s, &refusal, &failure) < 0)
                log_error(&failure);
}
