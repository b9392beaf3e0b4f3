#include "apply/compact.h"

#include "base/checksum.h"

#define ROWS_BYTES_MAX (12 * MIB)
#define ENTRIES_MAX 250000
#define ROW_BYTES_MAX MIB
#define INSERTS_SET_BYTES (128 * KIB)
#define INSERTS_SET_ROWS 1024
#define SET_BYTES_MAX (2 * MIB)

/* The net effect of the batch so far on one key. */
typedef enum Fate {
        FATE_NEW,
        FATE_INSERTED,
        FATE_UPDATED,
        FATE_DELETED,
        FATE_REPLACED, /* deleted, then inserted */
        FATE_PASSED,   /* inserted, then deleted */
        N_FATES,
} Fate;

/* FATE_NEW marks an impossible sequence, such as two inserts. That change goes to the destination unmerged, which
 * reports any conflict. */
static const uint8_t next_fate[N_FATES][OP_DELETE + 1] = {
        [FATE_NEW] = {[OP_INSERT] = FATE_INSERTED, [OP_UPDATE] = FATE_UPDATED, [OP_DELETE] = FATE_DELETED},
        [FATE_INSERTED] = {[OP_UPDATE] = FATE_INSERTED, [OP_DELETE] = FATE_PASSED},
        [FATE_UPDATED] = {[OP_UPDATE] = FATE_UPDATED, [OP_DELETE] = FATE_DELETED},
        [FATE_DELETED] = {[OP_INSERT] = FATE_REPLACED},
        [FATE_REPLACED] = {[OP_UPDATE] = FATE_REPLACED, [OP_DELETE] = FATE_DELETED},
        [FATE_PASSED] = {[OP_INSERT] = FATE_INSERTED},
};

struct CompactEntry {
        uint32_t offset, size; /* of its latest row in Compactor.rows */
        uint32_t hash;
        uint8_t fate;
        bool has_absent;
};

static void table_forget(CompactTable *t) {
        t->entries = mfree(t->entries);
        t->index = mfree(t->index);
        t->n_entries = t->n_index = t->added_bytes = 0;
}

static void discard_all(Compactor *m) {
        FOREACH_ARRAY(t, m->tables, m->n_tables) {
                table_forget(*t);
                (*t)->listed = (*t)->mixed = false;
        }
        m->streaming = NULL;
        m->n_tables = m->n_entries = 0;
        buffer_reset(&m->rows);
}

void compactor_done(Compactor *m) {
        discard_all(m);
        buffer_done(&m->rows);
        free(m->tables);
        free(m->values);
        *m = (Compactor){};
}

bool compactor_is_full(const Compactor *m) {
        return m->rows.size >= ROWS_BYTES_MAX || m->n_entries >= ENTRIES_MAX;
}

bool compactor_has_a_set(Compactor *m, const CompactTable *t) {
        if (t->mixed || t->added_bytes < INSERTS_SET_BYTES || t->n_entries < INSERTS_SET_ROWS ||
            (m->streaming && m->streaming != t))
                return false;
        m->streaming = t;
        return true;
}

static Cursor entry_row(const Compactor *m, const CompactEntry *entry) {
        return cursor_of(m->rows.data + entry->offset, entry->size);
}

static uint32_t key_hash(const Table *table, const Value *row) {
        uint64_t hash = 0;

        for (size_t i = 0; i < table->n_columns; i++)
                if (table->columns[i].key > 0 && row[i].state == VALUE_PRESENT)
                        hash = checksum(row[i].data, row[i].size, hash);
        return (uint32_t) hash;
}

static void grow_index(CompactTable *t) {
        t->n_index = MAX(4 * t->n_index, 16);
        free(t->index);
        t->index = xnew0(uint32_t, t->n_index);

        for (size_t n = 0; n < t->n_entries; n++) {
                size_t i = t->entries[n].hash;

                while (t->index[i & (t->n_index - 1)] > 0)
                        i++;
                t->index[i & (t->n_index - 1)] = (uint32_t) n + 1;
        }
}

/* Returns the index slot that has ROW's key, or the free slot for it. If the key is there, its row is decoded into
 * m->values. */
static uint32_t *find_index_slot(Compactor *m, CompactTable *t, const Value *row, uint32_t hash) {
        const Table *table = t->sink_table->spec.table;

        if (2 * (t->n_entries + 2) > t->n_index)
                grow_index(t);

        for (size_t i = hash;; i++) {
                uint32_t *place = &t->index[i & (t->n_index - 1)];

                if (*place == 0)
                        return place;
                if (t->entries[*place - 1].hash != hash)
                        continue;

                Cursor c = entry_row(m, &t->entries[*place - 1]);
                row_decode(&c, table->n_columns, m->values);
                if (row_keys_equal(table, row, m->values))
                        return place;
        }
}

static Fate fate_at(const CompactTable *t, const uint32_t *place) {
        return place && *place > 0 ? t->entries[*place - 1].fate : FATE_NEW;
}

static void store_row(Compactor *m, CompactEntry *entry, const Table *table, Operation op, const Value *row) {
        size_t start = m->rows.size, size;
        Cursor old;

        /* Reserve room for the old values too, so that the buffer does not move while they are copied. */
        size = entry->size;
        for (size_t i = 0; i < table->n_columns; i++)
                size += row[i].size + 10;
        buffer_reserve(&m->rows, size + 10);
        old = entry_row(m, entry);

        entry->has_absent = false;
        for (size_t i = 0; i < table->n_columns; i++) {
                Value earlier = entry->size > 0 ? value_decode(&old) : (Value){.state = VALUE_ABSENT};
                Value v = row[i].state == VALUE_ABSENT ? earlier : row[i];

                if (op == OP_DELETE && table->columns[i].key == 0)
                        v = (Value){.state = VALUE_ABSENT};
                entry->has_absent |= v.state == VALUE_ABSENT;
                value_encode(&v, &m->rows);
        }

        /* Overwrite the old row if the new one fits, so that a row that is updated often takes no more room. */
        size = m->rows.size - start;
        if (size <= entry->size) {
                memcpy(m->rows.data + entry->offset, m->rows.data + start, size);
                m->rows.size = start;
        } else
                entry->offset = (uint32_t) start;
        entry->size = (uint32_t) size;
}

static bool add_row(Compactor *m, CompactTable *t, Operation op, const Value *row, bool keyed) {
        const Table *table = t->sink_table->spec.table;
        uint32_t hash = keyed ? key_hash(table, row) : 0, *place = keyed ? find_index_slot(m, t, row, hash) : NULL;
        Fate fate = next_fate[fate_at(t, place)][op];
        CompactEntry *entry;

        if (fate == FATE_NEW)
                return false;

        if (place && *place > 0)
                entry = &t->entries[*place - 1];
        else {
                entry = ARRAY_ADD(t->entries, t->n_entries);
                entry->hash = hash;
                m->n_entries++;
                if (place)
                        *place = (uint32_t) t->n_entries;
        }

        entry->fate = fate;
        store_row(m, entry, table, op, row);
        t->added_bytes += entry->size;
        t->mixed |= op != OP_INSERT;
        return true;
}

static bool can_be_held(const Table *table, const Value *row, bool *keyed) {
        size_t size = 0;

        for (size_t i = 0; row && i < table->n_columns; i++) {
                size += row[i].size;
                *keyed &= table->columns[i].key == 0 || row[i].state == VALUE_PRESENT;
        }
        return size <= ROW_BYTES_MAX;
}

bool compactor_add(Compactor *m, CompactTable *t, const Change *change) {
        const Table *table = t->sink_table->spec.table;
        bool keyed = table->n_keys > 0;

        if (change->op == OP_TRUNCATE || table->n_columns == 0 || !can_be_held(table, change->before, &keyed) ||
            !can_be_held(table, change->after, &keyed))
                return false;

        if (m->n_values < table->n_columns) {
                m->n_values = table->n_columns;
                m->values = xreallocarray(m->values, m->n_values, sizeof *m->values);
        }
        if (!t->listed) {
                t->listed = true;
                *ARRAY_ADD(m->tables, m->n_tables) = t;
        }

        if (change->op == OP_READ || table->n_keys == 0)
                return (change->op == OP_READ || change->op == OP_INSERT) &&
                       add_row(m, t, OP_INSERT, change->after, false);
        if (!keyed)
                return false;
        if (change->op != OP_UPDATE || !change->before || row_keys_equal(table, change->before, change->after))
                return add_row(m, t, change->op, change->after ? change->after : change->before, true);

        /* A change of key becomes a delete and an insert, provided that no value of the row is lost that way. */
        if (!t->sink_table->exact || row_find_absent(change->after, table->n_columns) >= 0 ||
            next_fate[fate_at(t, find_index_slot(m, t, change->after, key_hash(table, change->after)))][OP_INSERT] ==
                    FATE_NEW)
                return false;
        return add_row(m, t, OP_DELETE, change->before, true) && add_row(m, t, OP_INSERT, change->after, true);
}

static bool same_absent(Cursor a, Cursor b) {
        while (cursor_left(&a) > 0)
                if ((value_decode(&a).state == VALUE_ABSENT) != (value_decode(&b).state == VALUE_ABSENT))
                        return false;
        return true;
}

typedef struct SetWriter {
        Sink *sink;
        SinkTable *table;
        RowSet set;
        Cursor *rows;
        size_t bytes;
} SetWriter;

static int set_finish(SetWriter *w, Error *error) {
        int r;

        w->set.rows = w->rows;
        r = w->set.n_rows > 0 ? sink_write_set(w->sink, w->table, &w->set, error) : 0;
        w->set.n_rows = w->bytes = 0;
        return r;
}

static int set_add(SetWriter *w, Cursor row, Error *error) {
        w->rows[w->set.n_rows++] = row;
        w->bytes += cursor_left(&row) + 4 * w->set.table->n_columns;
        return w->bytes >= SET_BYTES_MAX ? set_finish(w, error) : 0;
}

/* Writes the entries that have one of two fates. Of updates, it takes those that lack no value. */
static int write_fates(const Compactor *m, const CompactTable *t, SetWriter *w, Operation op, Fate a, Fate b,
                       Error *error) {
        w->set.op = op;
        w->set.none_expected = a == FATE_PASSED;

        FOREACH_ARRAY(entry, t->entries, t->n_entries) {
                if ((entry->fate != a && entry->fate != b) || (op == OP_UPDATE && entry->has_absent))
                        continue;

                int r = set_add(w, entry_row(m, entry), error);
                if (r < 0)
                        return r;
        }
        return set_finish(w, error);
}

/* Writes the updates that lack values, in one pass for each combination of absent columns. There are few in
 * practice. */
static int write_partial_updates(const Compactor *m, CompactTable *t, SetWriter *w, Error *error) {
        int r = 0;

        w->set.op = OP_UPDATE;
        FOREACH_ARRAY(first, t->entries, t->n_entries) {
                if (first->fate != FATE_UPDATED || !first->has_absent)
                        continue;

                for (CompactEntry *entry = first; r >= 0 && entry < t->entries + t->n_entries; entry++) {
                        if (entry->fate != FATE_UPDATED || !entry->has_absent ||
                            !same_absent(entry_row(m, first), entry_row(m, entry)))
                                continue;
                        entry->fate = FATE_NEW;
                        r = set_add(w, entry_row(m, entry), error);
                }
                if (r >= 0)
                        r = set_finish(w, error);
                if (r < 0)
                        return r;
        }
        return 0;
}

int compactor_write_table(Compactor *m, CompactTable *t, Sink *sink, Error *error) {
        _cleanup_free_ Cursor *rows = NULL;
        int r;

        if (t->n_entries == 0)
                return 0;

        rows = xreallocarray(NULL, t->n_entries, sizeof *rows);
        SetWriter w = {sink, t->sink_table, {.table = t->sink_table->spec.table}, rows};

        /* Deletes come first and inserts last. That order is also right for keys that are equal but print
         * differently. */
        r = write_fates(m, t, &w, OP_DELETE, FATE_DELETED, FATE_REPLACED, error);
        if (r >= 0)
                r = write_fates(m, t, &w, OP_DELETE, FATE_PASSED, FATE_PASSED, error);
        if (r >= 0)
                r = write_fates(m, t, &w, OP_UPDATE, FATE_UPDATED, FATE_UPDATED, error);
        if (r >= 0)
                r = write_partial_updates(m, t, &w, error);
        if (r >= 0)
                r = write_fates(m, t, &w, OP_INSERT, FATE_INSERTED, FATE_REPLACED, error);

        m->n_entries -= t->n_entries;
        if (m->n_entries == 0)
                buffer_reset(&m->rows);
        table_forget(t);
        return r;
}

int compactor_write(Compactor *m, Sink *sink, Error *error) {
        int r = 0;

        for (size_t i = 0; r >= 0 && i < m->n_tables; i++)
                r = compactor_write_table(m, m->tables[i], sink, error);
        discard_all(m);
        return r;
}
