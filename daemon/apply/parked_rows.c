/* The index is a checked record. It holds the initialisation's id, and then these as varints and strings:
 *
 *   file_inode, file_bytes, committed_bytes, n_committed, reason, n_rows, and each row's fields in their order */

#include "apply/parked_rows.h"

#include "base/checked_record.h"
#include "base/file.h"
#include "state/request.h"

#define MAGIC "hdePARKD"

void parked_rows_done(ParkedRows *p) {
        free(p->rows);
        free(p->reason);
        *p = (ParkedRows){};
}

char *parked_rows_path(const ServerConfig *server, const char *destination) {
        return xasprintf("%s.parked/%s.jsonl", server->folder, destination);
}

static char *index_path(const ServerConfig *server, const char *destination) {
        return xasprintf("%s/requests/%s.parked", server->folder, destination);
}

int parked_rows_save(const ServerConfig *server, const char *destination, sd_id128_t init_id, const ParkedRows *p,
                     Error *error) {
        _cleanup_free_ char *path = index_path(server, destination), *folder = path_parent(path);
        _cleanup_(buffer_done) Buffer b = {};
        int r;

        buffer_put(&b, &init_id, sizeof init_id);
        buffer_put_varint(&b, p->file_inode);
        buffer_put_varint(&b, p->file_bytes);
        buffer_put_varint(&b, p->committed_bytes);
        buffer_put_varint(&b, p->n_committed);
        buffer_put_string(&b, p->reason);
        buffer_put_varint(&b, p->n_rows);
        FOREACH_ARRAY(row, p->rows, p->n_rows) {
                const uint64_t fields[] = {row->table_id, row->copied, row->position, row->key_columns,
                                           row->key,      row->offset, row->removed};

                FOREACH_ARRAY(field, fields, ELEMENTSOF(fields))
                        buffer_put_varint(&b, *field);
        }

        r = folder_create(folder, 0755, error);
        return r < 0 ? r : request_file_write(server, path, MAGIC, &b, 0640, error);
}

/* Returns whether the index is of the initialisation INIT_ID. */
static bool decode_index(Cursor *c, sd_id128_t init_id, ParkedRows *p) {
        const char *id = cursor_take(c, sizeof init_id);

        p->file_inode = cursor_varint(c);
        p->file_bytes = cursor_varint(c);
        p->committed_bytes = cursor_varint(c);
        p->n_committed = cursor_varint(c);
        p->reason = cursor_string(c);
        for (size_t n = cursor_count(c); n > 0 && !c->bad; n--) {
                ParkedRow *row = ARRAY_ADD(p->rows, p->n_rows);

                row->table_id = cursor_varint(c);
                row->copied = cursor_varint(c);
                row->position = cursor_varint(c);
                row->key_columns = cursor_varint(c);
                row->key = cursor_varint(c);
                row->offset = cursor_varint(c);
                row->removed = cursor_varint(c);
        }
        return id && memcmp(id, &init_id, sizeof init_id) == 0;
}

/* Whether the destination has the commit that left the row out. */
static bool is_committed(const ParkedRow *row, const TableCheckpoints *checkpoints, Position stored) {
        const TableCheckpoint *entry = checkpoints_find(checkpoints, row->table_id);

        return entry && row->copied <= table_checkpoint_copied(entry) && row->position <= stored;
}

/* Whether the table is still sent, and has not been copied or repaired since. */
static bool is_current(const ParkedRow *row, const TableCheckpoint *entry) {
        return row->copied == table_checkpoint_copied(entry) && !table_state_is_unsent(entry->state);
}

size_t parked_rows_prune(ParkedRows *p, const TableCheckpoints *checkpoints, Position stored) {
        size_t n_before = p->n_rows, n = 0;

        FOREACH_ARRAY(row, p->rows, n_before)
                if (is_committed(row, checkpoints, stored) &&
                    is_current(row, checkpoints_find(checkpoints, row->table_id)))
                        p->rows[n++] = *row;
        p->n_rows = p->n_committed = n;
        return n_before - n;
}

int parked_rows_load(const ServerConfig *server, const char *destination, sd_id128_t init_id,
                     const TableCheckpoints *checkpoints, Position stored, ParkedRows *ret, Error *error) {
        _cleanup_free_ char *path = index_path(server, destination);
        _cleanup_(parked_rows_done) ParkedRows p = {};
        _cleanup_(buffer_done) Buffer storage = {};
        bool is_ours = false;
        Cursor c = {};
        int r;

        if (file_stamp(path) == 0) {
                *ret = (ParkedRows){};
                return 0;
        }

        r = request_file_read(server, path, MAGIC, &storage, &c, error);
        if (r >= 0)
                is_ours = decode_index(&c, init_id, &p);
        if (r >= 0 && (c.bad || p.n_committed > p.n_rows))
                r = checked_record_error(error, -EBADMSG, path);
        if (r == -EBADMSG)
                error_hint(
                        error,
                        "It lists the parked rows. Remove it and start the sender again, which repairs their tables.");
        if (r < 0)
                return r;

        /* The rows of one commit count together or not at all. */
        if (is_ours && p.n_committed < p.n_rows && !is_committed(&p.rows[p.n_committed], checkpoints, stored))
                p.file_bytes = p.committed_bytes;
        p.committed_bytes = p.file_bytes;

        r = parked_rows_prune(&p, is_ours ? checkpoints : &(TableCheckpoints){}, stored) > 0;
        *ret = TAKE_STRUCT(p);
        return r;
}

int parked_rows_forget(const ServerConfig *server, const char *destination, Error *error) {
        _cleanup_free_ char *path = index_path(server, destination);

        return file_stamp(path) != 0 ? file_remove(path, error) : 0;
}

size_t parked_rows_count(const ParkedRows *p, uint64_t table_id) {
        size_t n = 0;

        FOREACH_ARRAY(row, p->rows, p->n_rows)
                n += row->table_id == table_id;
        return n;
}

void parked_rows_note_counts(const ParkedRows *p, TableCheckpoints *checkpoints) {
        _cleanup_free_ uint64_t *counts = xnew0(uint64_t, checkpoints->by_id.n_used + 1);
        _cleanup_(map_done) Map count_of = {};
        size_t n_counts = 0, i = 0;

        FOREACH_ARRAY(row, p->rows, p->n_rows) {
                const TableCheckpoint *entry = checkpoints_find(checkpoints, row->table_id);
                uint64_t *count = map_get(&count_of, row->table_id);

                if (!entry || !is_current(row, entry))
                        continue;
                if (!count)
                        map_put(&count_of, row->table_id, count = &counts[n_counts++]);
                ++*count;
        }

        for (TableCheckpoint *entry; (entry = checkpoints_next(checkpoints, &i));) {
                const uint64_t *count = map_get(&count_of, entry->id);

                if (entry->n_parked != (count ? *count : 0)) {
                        entry->n_parked = count ? *count : 0;
                        checkpoints->dirty = true;
                }
        }
}
