#include "apply/parking.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "apply/applier.h"
#include "apply/dead_letter.h"
#include "base/checksum.h"
#include "base/file.h"
#include "base/strv.h"
#include "change/value_equivalence.h"
#include "log/log.h"

#define LOGGED_ROWS_MAX 3     /* in one message */
#define LOGGED_COMMITS_MAX 10 /* in a minute */

struct Parking {
        const Sink *sink;
        sd_id128_t init_id;
        ParkedRows parked;
        Map keys, tables; /* sets of the parked rows' keys and table ids; the values are unused */
        int fd;           /* the JSON Lines file, from the first parked change until the commit */
        bool must_save;   /* the index on disk has rows that are not parked */

        /* Since the last commit or rollback. */
        ParkedChange *changes;
        size_t n_changes;
        Buffer described; /* the first few parked changes, for the message */
        Error refusal;    /* the last refusal */

        Map replayed; /* the Error of each change that is to be parked without a try, by replay_key() */

        uint64_t logged_usec; /* when the present minute of messages began */
        unsigned n_logged;
};

static void forget_replayed(Parking *p) {
        FOREACH_ARRAY(slot, p->replayed.entries, p->replayed.n_entries) {
                if (slot->value)
                        error_done(slot->value);
                free(slot->value);
        }
        map_done(&p->replayed);
}

static void end_transaction(Parking *p) {
        closep(&p->fd);
        p->changes = mfree(p->changes);
        p->n_changes = 0;
        buffer_done(&p->described);
        error_done(&p->refusal);
}

Parking *parking_free(Parking *p) {
        if (!p)
                return NULL;
        end_transaction(p);
        forget_replayed(p);
        map_done(&p->keys);
        map_done(&p->tables);
        parked_rows_done(&p->parked);
        return mfree(p);
}
DEFINE_CLEANUP(Parking *, parking_free)

static void index_row(Parking *p, const ParkedRow *row) {
        map_put(&p->tables, row->table_id, p);
        if (row->key_columns != 0)
                map_put(&p->keys, row->key, p);
}

static void index_all_rows(Parking *p) {
        map_done(&p->keys);
        map_done(&p->tables);
        FOREACH_ARRAY(row, p->parked.rows, p->parked.n_rows)
                index_row(p, row);
}

static char *file_path(const Parking *p) {
        return parked_rows_path(p->sink->spec.server, p->sink->spec.destination->name);
}

static int save_index(Parking *p, Error *error) {
        int r = parked_rows_save(p->sink->spec.server, p->sink->spec.destination->name, p->init_id, &p->parked, error);

        p->must_save = r < 0;
        return r;
}

/* Removes the lines of a commit that did not happen. A file that the operator has put in its place is left alone. */
static int cut_uncommitted_lines(const Parking *p, Error *error) {
        _cleanup_free_ char *path = file_path(p);
        struct stat st;

        if (stat(path, &st) < 0 || st.st_ino != p->parked.file_inode ||
            (uint64_t) st.st_size <= p->parked.committed_bytes)
                return 0;
        return truncate(path, (off_t) p->parked.committed_bytes) < 0 ? file_error(error, -errno, "truncate", path) : 0;
}

int parking_open(const Sink *sink, sd_id128_t init_id, const TableCheckpoints *checkpoints, Position stored,
                 Parking **ret, Error *error) {
        _cleanup_(parking_freep) Parking *p = xnew0(Parking, 1);
        int r;

        *p = (Parking){sink, init_id, .fd = -EBADF};
        r = parked_rows_load(sink->spec.server, sink->spec.destination->name, init_id, checkpoints, stored, &p->parked,
                             error);
        if (r > 0)
                r = save_index(p, error);
        if (r >= 0 && p->parked.file_inode != 0)
                r = cut_uncommitted_lines(p, error);
        if (r < 0)
                return r;

        index_all_rows(p);
        *ret = TAKE_PTR(p);
        return 0;
}

static int open_file(Parking *p, Error *error) {
        _cleanup_free_ char *path = file_path(p), *folder = path_parent(path);
        ParkedRows *parked = &p->parked;
        struct stat st;
        int r;

        r = folder_create(folder, 0700, error);
        if (r >= 0)
                r = cut_uncommitted_lines(p, error);
        if (r < 0)
                return r;

        p->fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        if (p->fd < 0 || fstat(p->fd, &st) < 0)
                return file_error(error, -errno, "write", path);
        if (st.st_ino == parked->file_inode && (uint64_t) st.st_size == parked->file_bytes)
                return 0;

        /* The file is new, or the operator has changed it. The index must say where it ends before a line is added. */
        parked->file_inode = st.st_ino;
        parked->file_bytes = parked->committed_bytes = (uint64_t) st.st_size;
        r = file_sync_parent(path, error);
        return r < 0 ? r : save_index(p, error);
}

static int write_line(Parking *p, const Change *change, const char *what, const char *why, Error *error) {
        const SinkSpec *spec = &p->sink->spec;
        _cleanup_(buffer_done) Buffer line = {};
        int r = p->fd < 0 ? open_file(p, error) : 0;

        if (r < 0)
                return r;

        dead_letter_put_line(&line, &(EnvelopeSource){spec->server->name, spec->database, spec->format_position},
                             change, what, why);
        r = file_write_at(p->fd, line.data, line.size, p->parked.file_bytes);
        if (r < 0) {
                _cleanup_free_ char *path = file_path(p);

                return file_error(error, r, "write", path);
        }
        p->parked.file_bytes += line.size;
        return 0;
}

/* In a table without a key, all columns together identify a row. */
static bool identifies(const Mapping *mapping, const Column *column) {
        return column->key > 0 || mapping->table->n_keys == 0;
}

static uint64_t hash_key_columns(const Mapping *mapping) {
        uint64_t hash = 0;

        FOREACH_ARRAY(column, mapping->table->columns, mapping->n_from)
                if (identifies(mapping, column))
                        hash += checksum(&column->id, sizeof column->id, column->kind);
        return hash;
}

/* A destination may print a key differently, such as 1.5 for 1.50. */
static Equivalence key_equivalence(const Column *column) {
        if (column->kind == KIND_INTEGER || column->kind == KIND_DECIMAL)
                return SAME_NUMBER;
        return column->kind == KIND_FLOAT ? SAME_DOUBLE : SAME_UNPADDED;
}

/* Returns 0 if ROW is NULL or lacks a value of the key. */
static uint64_t hash_key(const Mapping *mapping, const Table *table, const Value *row) {
        _cleanup_(buffer_done) Buffer text = {};
        uint64_t hash = 0;

        for (size_t i = 0; row && i < mapping->n_from; i++) {
                const Column *column = &mapping->table->columns[i];
                size_t index = table == mapping->table ? i : mapping->from[i];

                if (!identifies(mapping, column))
                        continue;
                if (index == MAPPING_FILL || row[index].state == VALUE_ABSENT)
                        return 0;

                /* A sum, because the log may give the columns of a partition in another order. */
                buffer_reset(&text);
                buffer_put_varint(&text, column->id);
                equivalence_put(key_equivalence(column), &row[index], &text);
                hash += checksum(text.data, text.size, mapping->source->id);
        }
        return hash;
}

bool parking_has_key(const Parking *p, const Mapping *mapping, const Table *table, const Value *row) {
        uint64_t key = hash_key(mapping, table, row);

        return key != 0 && map_get(&p->keys, key);
}

bool parking_knows_keys(const Parking *p, const Mapping *mapping) {
        uint64_t key_columns = hash_key_columns(mapping);

        FOREACH_ARRAY(row, p->parked.rows, p->parked.n_rows)
                if (row->table_id == mapping->source->id && (key_columns == 0 || row->key_columns != key_columns))
                        return false;
        return true;
}

static int refuse_too_many(const Parking *p, const Error *refusal, Error *error) {
        const SinkSpec *spec = &p->sink->spec;

        error_fill(error, -EOVERFLOW, MSG_PARKED_LIMIT, "Cannot park more than %d rows of %s for destination %s. %s",
                   PARKED_ROWS_MAX, spec->server->name, spec->destination->name, refusal->message);
        error_hint(error, "Remove the cause at the destination, then run: hdectl %s %s:%s",
                   sink_has(p->sink, SINK_TABLES) ? "verify --repair" : "resync", spec->server->name,
                   spec->destination->name);
        return -EOVERFLOW;
}

static bool is_copied(const Change *change) {
        return change->transaction->id == 0;
}

static void add_row(Parking *p, const TableWriter *writer, const Change *change, uint64_t offset, uint64_t key,
                    bool removed) {
        ParkedRow *row = ARRAY_ADD(p->parked.rows, p->parked.n_rows);

        *row = (ParkedRow){
                .table_id = writer->mapping->source->id,
                .copied = writer->copied,
                .position = is_copied(change) ? 0 : change->transaction->position,
                .key_columns = key != 0 ? hash_key_columns(writer->mapping) : 0,
                .key = key,
                .offset = offset,
                .removed = removed,
        };
        index_row(p, row);
}

/* A change that gives a row another key leaves both keys wrong at the destination, and counts as two rows. With
 * ONLY_NEW_KEYS, a key that is parked already is not added again. */
static int park(Parking *p, const TableWriter *writer, const Change *change, const Error *refusal, bool only_new_keys,
                Error *error) {
        uint64_t old_key = hash_key(writer->mapping, change->table, change->before);
        uint64_t new_key = hash_key(writer->mapping, change->table, change->after) ?: change->after ? old_key : 0;
        bool add_old = old_key != 0 && old_key != new_key && !(only_new_keys && map_get(&p->keys, old_key));
        bool add_new = new_key != 0 ? !(only_new_keys && map_get(&p->keys, new_key)) : old_key == 0;
        int r;

        if (!add_old && !add_new)
                return 1;
        if (p->parked.n_rows + add_old + add_new > PARKED_ROWS_MAX)
                return refuse_too_many(p, refusal, error);

        _cleanup_(rejected_rows_done) RejectedRows described = {};
        rejected_rows_add(&described, change, refusal);

        r = p->fd < 0 ? open_file(p, error) : 0;
        uint64_t offset = p->parked.file_bytes;
        if (r >= 0)
                r = write_line(p, change, described.rows->what, described.rows->why, error);
        if (r < 0)
                return r;

        if (add_old)
                add_row(p, writer, change, offset, old_key, /* removed= */ true);
        if (add_new)
                add_row(p, writer, change, offset, new_key, /* removed= */ false);
        *ARRAY_ADD(p->changes, p->n_changes) = (ParkedChange){change->op, change->seq};
        if (p->n_changes <= LOGGED_ROWS_MAX)
                buffer_printf(&p->described, "%s%s: %s", p->n_changes > 1 ? " " : "", described.rows->what,
                              described.rows->why);
        if (refusal->code == MSG_DESTINATION_REJECTED)
                error_copy(&p->refusal, refusal);
        return 1;
}

static int hold_back(Parking *p, const TableWriter *writer, const Change *change, Error *error) {
        return park(p, writer, change, &(Error){MSG_PARKED, "An earlier change of this row is parked."},
                    /* only_new_keys= */ true, error);
}

static bool touches_parked_key(const Parking *p, const TableWriter *writer, const Change *change) {
        return sink_has(p->sink, SINK_TABLES) && writer->mapping->table->n_keys > 0 &&
               map_get(&p->tables, writer->mapping->source->id) &&
               (parking_has_key(p, writer->mapping, change->table, change->before) ||
                parking_has_key(p, writer->mapping, change->table, change->after));
}

static uint64_t replay_key(const Change *change) {
        const uint64_t parts[] = {change->table->id, is_copied(change) ? 0 : change->transaction->position, change->op,
                                  change_print(change)};

        return checksum(parts, sizeof parts, 0);
}

int parking_holds(Parking *p, const TableWriter *writer, const Change *change, Error *error) {
        const Error *refusal = p->replayed.n_used > 0 ? map_get(&p->replayed, replay_key(change)) : NULL;

        if (refusal)
                return park(p, writer, change, refusal, /* only_new_keys= */ false, error);

        /* Never hold back a row of a copy or repair, since those bring parked rows up to date. */
        if (p->parked.n_rows == 0 || is_copied(change) || !touches_parked_key(p, writer, change))
                return 0;
        return hold_back(p, writer, change, error);
}

/* Whether a parked row may explain the conflict, which then says nothing new about the destination. */
static bool conflict_is_expected(const Parking *p, const TableWriter *writer, const Change *change) {
        if (is_copied(change))
                return p->n_changes > 0 && touches_parked_key(p, writer, change);
        return map_get(&p->tables, writer->mapping->source->id) &&
               (writer->mapping->table->n_keys == 0 || !parking_knows_keys(p, writer->mapping));
}

int parking_add(Parking *p, const TableWriter *writer, const Change *change, bool is_replayed, Error *error) {
        _cleanup_(error_done) Error refusal = {};
        bool is_parked;

        if (change->op == OP_TRUNCATE || !error_is_refusal(error))
                return 0;
        if (error->code == MSG_CONFLICT)
                is_parked = conflict_is_expected(p, writer, change);
        else
                is_parked = p->sink->spec.destination->park_rejected && writer->may_park;
        if (!is_parked)
                return 0;

        error_move(&refusal, error);
        if (is_replayed && !map_get(&p->replayed, replay_key(change))) {
                Error *kept = xnew0(Error, 1);

                error_copy(kept, &refusal);
                map_put(&p->replayed, replay_key(change), kept);
        }
        return park(p, writer, change, &refusal,
                    !is_copied(change) && sink_has(p->sink, SINK_TABLES) && writer->mapping->table->n_keys > 0, error);
}

bool parking_is_dirty(const Parking *p) {
        return p && (p->n_changes > 0 || p->must_save);
}

int parking_before_commit(Parking *p, Error *error) {
        if (!parking_is_dirty(p))
                return 0;

        int r = p->fd < 0 ? cut_uncommitted_lines(p, error) : 0;
        if (r < 0)
                return r;
        if (p->fd >= 0 && fdatasync(p->fd) < 0) {
                _cleanup_free_ char *path = file_path(p);

                return file_error(error, -errno, "sync", path);
        }
        if (p->refusal.message)
                string_replace(&p->parked.reason, xstrdup(p->refusal.message));
        return save_index(p, error);
}

void parking_describe(const Parking *p, Error *ret) {
        _cleanup_free_ char *path = file_path(p);
        const SinkSpec *spec = &p->sink->spec;
        size_t n = p->parked.n_rows;

        error_fill(ret, 0, MSG_PARKED, "%zu row%s of %s %s parked, and wrong or missing at %s. Last reason: %s", n,
                   plural(n), spec->server->name, n == 1 ? "is" : "are", spec->destination->name,
                   p->parked.reason ?: "-");
        error_hint(ret, "See %s, remove the cause, then run: hdectl retry %s:%s", path, spec->server->name,
                   spec->destination->name);
}

static void log_parked(Parking *p) {
        _cleanup_(error_done) Error warning = {};

        if (p->logged_usec == 0 || now_usec() >= p->logged_usec + 60 * USEC_PER_SEC) {
                p->logged_usec = now_usec();
                p->n_logged = 0;
        }
        if (p->n_logged++ >= LOGGED_COMMITS_MAX)
                return;

        parking_describe(p, &warning);
        error_detail(&warning, "Just parked %zu change%s%s: %s", p->n_changes, plural(p->n_changes),
                     p->n_changes > LOGGED_ROWS_MAX ? ", beginning with" : "", buffer_string(&p->described));
        error_table(&warning, p->refusal.table);
        log_error(&warning);
}

void parking_after_commit(Parking *p, const TableCheckpoints *changed_checkpoints, Position stored) {
        size_t n_before = p->parked.n_committed;

        p->parked.n_committed = p->parked.n_rows;
        p->parked.committed_bytes = p->parked.file_bytes;

        if (changed_checkpoints && parked_rows_prune(&p->parked, changed_checkpoints, stored) > 0) {
                index_all_rows(p);
                /* If this fails, it is tried again before the next commit, which then fails with it. */
                (void) save_index(p, NULL);
                if (p->parked.n_rows < n_before)
                        log_message(MSG_UNPARKED, "Of the %zu row%s of %s that were parked for %s, %zu remain.",
                                    n_before, plural(n_before), p->sink->spec.server->name,
                                    p->sink->spec.destination->name, p->parked.n_rows);
        }

        if (p->n_changes > 0) {
                log_parked(p);
                forget_replayed(p);
        }
        end_transaction(p);
}

void parking_rollback(Parking *p) {
        if (!p || (p->n_changes == 0 && p->fd < 0))
                return;

        /* The file's uncommitted lines are removed when it is next opened. If the commit itself has failed, the
         * index on disk may already list the rows, so it must be saved again. */
        p->parked.n_rows = p->parked.n_committed;
        p->parked.file_bytes = p->parked.committed_bytes;
        p->must_save = true;
        index_all_rows(p);
        end_transaction(p);
}

const ParkedRows *parking_rows(const Parking *p) {
        return &p->parked;
}

const ParkedChange *parking_uncommitted(const Parking *p, size_t *ret_n) {
        *ret_n = p->n_changes;
        return p->changes;
}
