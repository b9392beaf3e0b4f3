/* A table's checkpoint is stored as a text such as "streaming public.item DATA". The state and the name are only for
 * people. DATA is the last word. It is base64 without padding, of these varints and strings:
 *
 *   state, mapping, copied, repaired, n_parked, was_dropped, substitute_name, dropped_columns, former_names,
 *   the table by table_encode(), the partitions by partition_tree_encode(), the parents after their count,
 *   and for TABLE_COPYING the ranges by copy_ranges_encode()
 *
 * StoredCheckpoints.format is "format 2". Release 0.1.0 kept all its checkpoints in that place instead. Those are read
 * by checkpoints_format_1.c and count as changed, so that the next commit converts them all at once. */

#include "apply/table_checkpoints.h"

#include "apply/checkpoints_format_1.h"
#include "base/strv.h"
#include "change/partition.h"

#define FORMAT_PREFIX "format "
#define FORMAT FORMAT_PREFIX "2"
#define DETACHED_IDS (UINT64_C(1) << 48)
#define TYPES_ID (DETACHED_IDS - 1)

void former_name_done(FormerName *name) {
        free(name->schema);
        free(name->name);
        free(name->column);
        strv_free(name->objects);
}

static void entry_clear(TableCheckpoint *entry) {
        FOREACH_ARRAY(name, entry->former_names, entry->n_former_names)
                former_name_done(name);
        free(entry->former_names);
        table_free(entry->table);
        free(entry->substitute_name);
        strv_free(entry->dropped_columns);
        partition_tree_free(entry->partitions);
        free(entry->parents);
        copy_ranges_free(entry->ranges);
        *entry = (TableCheckpoint){};
}

void checkpoints_done(TableCheckpoints *l) {
        FOREACH_ARRAY(slot, l->by_id.entries, l->by_id.n_entries) {
                if (slot->value)
                        entry_clear(slot->value);
                free(slot->value);
        }
        map_done(&l->by_id);
        l->dirty = false;
}

TableCheckpoint *checkpoints_find(const TableCheckpoints *l, uint64_t id) {
        TableCheckpoint *entry = map_get(&l->by_id, id);

        return entry && !entry->gone ? entry : NULL;
}

TableCheckpoint *checkpoints_change(TableCheckpoints *l, uint64_t id) {
        TableCheckpoint *entry = map_get(&l->by_id, id);

        if (!entry)
                map_put(&l->by_id, id, entry = xnew0(TableCheckpoint, 1));
        if (entry->gone)
                entry_clear(entry);
        entry->id = id;
        l->dirty = true;
        return entry;
}

TableCheckpoint *checkpoints_move(TableCheckpoints *l, TableCheckpoint *entry, uint64_t id) {
        TableCheckpoint *moved = checkpoints_change(l, id);

        *moved = TAKE_STRUCT(*entry);
        entry->gone = true;
        moved->id = moved->table->id = id;
        moved->copied = moved->repaired = moved->n_parked = moved->table->revision = 0;
        /* The ids of the partitions and the parents are no more valid than the table's was. */
        moved->partitions = partition_tree_free(moved->partitions);
        moved->parents = mfree(moved->parents);
        moved->n_parents = 0;
        if (moved->state == TABLE_COPYING)
                moved->state = table_checkpoint_state_to_start_over(moved);
        return moved;
}

TableCheckpoint *checkpoints_detach(TableCheckpoints *l, const TableCheckpoints *from, TableCheckpoint *entry) {
        uint64_t id = DETACHED_IDS;

        /* The id becomes part of the table's name if it is renamed to free that name, so never use an id twice. */
        while (map_get(&l->by_id, id) || map_get(&from->by_id, id))
                id++;
        return checkpoints_move(l, entry, entry->id >= DETACHED_IDS && from != l ? entry->id : id);
}

TableCheckpoint *checkpoints_next(const TableCheckpoints *l, size_t *i) {
        while (*i < l->by_id.n_entries) {
                TableCheckpoint *entry = l->by_id.entries[(*i)++].value;

                if (entry && !entry->gone && entry->id != TYPES_ID)
                        return entry;
        }
        return NULL;
}

const Table *checkpoints_types(const TableCheckpoints *l) {
        static const Table none = {};
        const TableCheckpoint *entry = checkpoints_find(l, TYPES_ID);

        return entry ? entry->table : &none;
}

Table *checkpoints_change_types(TableCheckpoints *l) {
        TableCheckpoint *entry = checkpoints_change(l, TYPES_ID);

        if (!entry->table) {
                entry->state = TABLE_INACTIVE;
                entry->table = table_new(TYPES_ID, "", "hde", "types");
                entry->table->knows_collations = true;
        }
        return entry->table;
}

size_t checkpoints_count(const TableCheckpoints *l, TableState state) {
        size_t i = 0, n = 0;

        for (const TableCheckpoint *entry; (entry = checkpoints_next(l, &i));)
                n += entry->state == state;
        return n;
}

TableCheckpoint *checkpoints_find_place(const TableCheckpoints *l, uint64_t id, const Table *table) {
        size_t i = 0;

        for (TableCheckpoint *entry; (entry = checkpoints_next(l, &i));)
                if (entry->id != id && streq(table_checkpoint_place(entry), table->name) &&
                    streq(entry->table->schema, table->schema))
                        return entry;
        return NULL;
}

static const char *const state_names[N_TABLE_STATES] = {
        [TABLE_STREAMING] = "streaming", [TABLE_TO_COPY] = "to-copy",   [TABLE_INACTIVE] = "inactive",
        [TABLE_TO_REPAIR] = "to-repair", [TABLE_TO_CHECK] = "to-check", [TABLE_WITHDRAWN] = "withdrawn",
        [TABLE_TO_RECOPY] = "to-recopy", [TABLE_TO_RETRY] = "to-retry", [TABLE_TO_FILL] = "to-fill",
        [TABLE_COPYING] = "copying",     [TABLE_TO_MERGE] = "to-merge",
};

static const char base64_digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

static void base64_encode(const Buffer *data, Buffer *out) {
        unsigned bits = 0, n_bits = 0;

        for (size_t i = 0; i < data->size; i++) {
                bits = (bits & 0xff) << 8 | (uint8_t) data->data[i];
                for (n_bits += 8; n_bits >= 6; n_bits -= 6)
                        buffer_putc(out, base64_digits[bits >> (n_bits - 6) & 63]);
        }
        if (n_bits > 0)
                buffer_putc(out, base64_digits[bits << (6 - n_bits) & 63]);
}

static bool base64_decode(const char *text, Buffer *out) {
        unsigned bits = 0, n_bits = 0;

        for (; *text; text++) {
                const char *digit = strchr(base64_digits, *text);

                if (!digit)
                        return false;
                bits = (bits & 0xff) << 6 | (unsigned) (digit - base64_digits);
                n_bits += 6;
                if (n_bits >= 8) {
                        n_bits -= 8;
                        buffer_putc(out, (char) (bits >> n_bits));
                }
        }
        return true;
}

static void former_names_encode(const TableCheckpoint *entry, Buffer *out) {
        buffer_put_varint(out, entry->n_former_names);
        FOREACH_ARRAY(name, entry->former_names, entry->n_former_names) {
                buffer_put_string(out, name->schema);
                buffer_put_string(out, name->name);
                buffer_put_string(out, name->column);
                buffer_put_strv(out, name->objects);
                buffer_put_varint(out, name->lost_usec);
                buffer_putc(out, name->is_passed);
        }
}

static void former_names_decode(Cursor *c, TableCheckpoint *entry) {
        for (size_t n = cursor_count(c); n > 0 && !c->bad; n--) {
                FormerName name = {.schema = cursor_string(c)};

                name.name = cursor_required_string(c);
                name.column = cursor_string(c);
                name.objects = cursor_strv(c);
                name.lost_usec = cursor_varint(c);
                name.is_passed = cursor_u8(c);
                c->bad |= !name.schema == !name.column;
                *ARRAY_ADD(entry->former_names, entry->n_former_names) = name;
        }
}

static char *entry_encode(const TableCheckpoint *entry) {
        _cleanup_(buffer_done) Buffer data = {};
        Buffer text = {};

        buffer_put_varint(&data, entry->state);
        buffer_put_varint(&data, entry->mapping);
        buffer_put_varint(&data, entry->copied);
        buffer_put_varint(&data, entry->repaired);
        buffer_put_varint(&data, entry->n_parked);
        buffer_put_varint(&data, entry->was_dropped);
        buffer_put_string(&data, entry->substitute_name);
        buffer_put_strv(&data, entry->dropped_columns);
        former_names_encode(entry, &data);
        table_encode(entry->table, &data);
        partition_tree_encode(entry->partitions, &data);
        buffer_put_varint(&data, entry->n_parents);
        FOREACH_ARRAY(id, entry->parents, entry->n_parents)
                buffer_put_varint(&data, *id);
        if (entry->state == TABLE_COPYING)
                copy_ranges_encode(entry->ranges, &data);

        buffer_printf(&text, "%s %s ", state_names[entry->state], entry->table->label);
        base64_encode(&data, &text);
        return buffer_take_string(&text);
}

static int entry_decode(const char *text, TableCheckpoint *entry) {
        const char *space = text ? strrchr(text, ' ') : NULL;
        _cleanup_(buffer_done) Buffer data = {};

        if (!space || !base64_decode(space + 1, &data))
                return -EBADMSG;

        Cursor c = cursor_of(data.data, data.size);
        uint64_t state = cursor_varint(&c);
        entry->state = (TableState) state;
        entry->mapping = cursor_varint(&c);
        entry->copied = cursor_varint(&c);
        entry->repaired = cursor_varint(&c);
        entry->n_parked = cursor_varint(&c);
        entry->was_dropped = cursor_varint(&c);
        entry->substitute_name = cursor_string(&c);
        entry->dropped_columns = cursor_strv(&c);
        former_names_decode(&c, entry);
        entry->table = table_decode(&c);
        entry->partitions = partition_tree_decode(&c);
        for (size_t n = cursor_count(&c); n > 0 && !c.bad; n--)
                *ARRAY_ADD(entry->parents, entry->n_parents) = cursor_varint(&c);
        entry->ranges = state == TABLE_COPYING ? copy_ranges_decode(&c) : NULL;
        if (c.bad || cursor_left(&c) > 0 || state >= N_TABLE_STATES)
                return -EBADMSG;
        if (entry->ranges && entry->ranges->column_id > 0 &&
            !table_column_by_id(entry->table, entry->ranges->column_id))
                return -EBADMSG;

        entry->table->id = entry->id;
        return 0;
}

int checkpoints_load(TableCheckpoints *l, const StoredCheckpoints *stored) {
        bool is_current = streq_ptr(stored->format, FORMAT);
        int r = 0;

        checkpoints_done(l);
        if (is_current) {
                FOREACH_ARRAY(entry, stored->entries, stored->n_entries)
                        if (r >= 0)
                                r = entry_decode(entry->text, checkpoints_change(l, entry->id));
        } else if (stored->format)
                r = startswith(stored->format, FORMAT_PREFIX) ? -EPROTONOSUPPORT
                                                              : checkpoints_parse_format_1(l, stored->format);

        if (r < 0)
                checkpoints_done(l);
        l->dirty = !is_current || r < 0;
        return r;
}

StoredCheckpoints checkpoints_diff(const TableCheckpoints *l, const StoredCheckpoints *stored) {
        StoredCheckpoints changes = {.format = streq_ptr(stored->format, FORMAT) ? NULL : xstrdup(FORMAT)};

        FOREACH_ARRAY(slot, l->by_id.entries, l->by_id.n_entries) {
                const TableCheckpoint *entry = slot->value;

                if (!entry || entry->gone)
                        continue;

                const StoredCheckpoint *old = stored_checkpoints_find(stored, entry->id);
                _cleanup_free_ char *text = entry_encode(entry);

                if (!old || !streq_ptr(old->text, text))
                        stored_checkpoints_add(&changes, entry->id, table_checkpoint_copied(entry), TAKE_PTR(text));
        }
        FOREACH_ARRAY(old, stored->entries, stored->n_entries)
                if (!checkpoints_find(l, old->id))
                        stored_checkpoints_add(&changes, old->id, 0, NULL);

        stored_checkpoints_sort(&changes);
        return changes;
}
