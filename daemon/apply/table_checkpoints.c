/* The text is a JSON array with an array for each table:
 *
 *   [id, state, mapping, copied, repaired, dialect, schema, name, substitute name or null, last column id,
 *    [[id, name, type, not null, key], ...], [[id, name, type, version], ...], [name, ...], parked rows]
 *
 * The three lists are the table's columns, its generated columns, and the dropped columns that the destination
 * keeps. The last number is left out if it is 0. */

#include "apply/table_checkpoints.h"

#include <json.h>

#include "base/strv.h"

#define DETACHED_IDS (UINT64_C(1) << 48)

DEFINE_CLEANUP(json_object *, json_object_put)

static void entry_clear(TableCheckpoint *entry) {
        table_free(entry->table);
        free(entry->substitute_name);
        strv_free(entry->dropped_columns);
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
        moved->copied = moved->repaired = moved->n_parked = 0;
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

                if (entry && !entry->gone)
                        return entry;
        }
        return NULL;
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

static void put_number(json_object *array, uint64_t number) {
        json_object_array_add(array, json_object_new_uint64(number));
}

static void put_text(json_object *array, const char *text) {
        json_object_array_add(array, text ? json_object_new_string(text) : NULL);
}

static json_object *put_array(json_object *array) {
        json_object *inner = json_object_new_array();

        json_object_array_add(array, inner);
        return inner;
}

static json_object *put_column(json_object *list, uint32_t id, const char *name, const char *type) {
        json_object *column = put_array(list);

        put_number(column, id);
        put_text(column, name);
        put_text(column, type);
        return column;
}

static void entry_format(const TableCheckpoint *entry, Buffer *out) {
        _cleanup_(json_object_putp) json_object *o = json_object_new_array();
        const Table *table = entry->table;
        json_object *list;

        put_number(o, entry->id);
        put_number(o, entry->state);
        put_number(o, entry->mapping);
        put_number(o, entry->copied);
        put_number(o, entry->repaired);
        put_text(o, table->dialect);
        put_text(o, table->schema);
        put_text(o, table->name);
        put_text(o, entry->substitute_name);
        put_number(o, table->last_id);

        list = put_array(o);
        FOREACH_ARRAY(column, table->columns, table->n_columns) {
                json_object *fields = put_column(list, column->id, column->name, column->type);

                put_number(fields, column->not_null);
                put_number(fields, column->key);
        }
        list = put_array(o);
        FOREACH_ARRAY(column, table->derived, table->n_derived)
                put_number(put_column(list, column->id, column->name, column->type), column->version);
        list = put_array(o);
        STRV_FOREACH(name, entry->dropped_columns)
                put_text(list, *name);
        if (entry->n_parked > 0)
                put_number(o, entry->n_parked);

        buffer_puts(out, json_object_to_json_string_ext(o, JSON_C_TO_STRING_PLAIN));
}

char *checkpoints_format(const TableCheckpoints *l) {
        Buffer b = {};
        size_t i = 0;

        buffer_putc(&b, '[');
        for (const TableCheckpoint *entry; (entry = checkpoints_next(l, &i));) {
                buffer_puts(&b, b.size > 1 ? "," : "");
                entry_format(entry, &b);
        }
        buffer_putc(&b, ']');
        return buffer_take_string(&b);
}

/* Takes an array apart. What is missing or of another type sets *bad. */
typedef struct Items {
        json_object *array;
        size_t next;
        bool *bad;
} Items;

static bool has_more(const Items *items) {
        return !*items->bad && items->next < json_object_array_length(items->array);
}

static json_object *get_item(Items *items, json_type type, bool optional) {
        json_object *value = has_more(items) ? json_object_array_get_idx(items->array, items->next++) : NULL;

        *items->bad |= !json_object_is_type(value, type) && (value || !optional);
        return *items->bad ? NULL : value;
}

static uint64_t get_number(Items *items) {
        return json_object_get_uint64(get_item(items, json_type_int, false));
}

static char *get_text(Items *items) {
        json_object *value = get_item(items, json_type_string, false);

        return (char *) (value ? json_object_get_string(value) : "");
}

static Items get_array(Items *items) {
        return (Items){get_item(items, json_type_array, false), 0, items->bad};
}

static void entry_parse(TableCheckpoints *l, Items *o) {
        TableCheckpoint *entry = checkpoints_change(l, get_number(o));

        *o->bad |= entry->table != NULL;
        if (entry->table)
                return;

        entry->state = (TableState) get_number(o);
        *o->bad |= entry->state >= N_TABLE_STATES;
        entry->mapping = get_number(o);
        entry->copied = get_number(o);
        entry->repaired = get_number(o);

        const char *dialect = get_text(o), *schema = get_text(o), *name = get_text(o);
        Table *table = entry->table = table_new(entry->id, dialect, schema, name);
        entry->substitute_name = xstrdup(json_object_get_string(get_item(o, json_type_string, true)));
        table->last_id = (uint32_t) get_number(o);

        for (Items list = get_array(o); has_more(&list);) {
                Items fields = get_array(&list);
                Column column = {.id = (uint32_t) get_number(&fields)};

                column.name = get_text(&fields);
                column.type = get_text(&fields);
                column.not_null = get_number(&fields);
                column.key = (uint32_t) get_number(&fields);
                table_add_column(table, &column);
        }
        for (Items list = get_array(o); has_more(&list);) {
                DerivedColumn *column = ARRAY_ADD(table->derived, table->n_derived);
                Items fields = get_array(&list);

                column->id = (uint32_t) get_number(&fields);
                column->name = xstrdup(get_text(&fields));
                column->type = xstrdup(get_text(&fields));
                column->version = get_number(&fields);
                column->expression = xstrdup("");
        }
        for (Items list = get_array(o); has_more(&list);)
                strv_add(&entry->dropped_columns, get_text(&list));
        entry->n_parked = has_more(o) ? get_number(o) : 0;
}

int checkpoints_parse(TableCheckpoints *l, const char *text) {
        _cleanup_(json_object_putp) json_object *array = json_tokener_parse(isempty(text) ? "[]" : text);
        bool bad = !json_object_is_type(array, json_type_array);

        checkpoints_done(l);
        for (Items all = {array, 0, &bad}; has_more(&all);) {
                Items o = get_array(&all);

                entry_parse(l, &o);
        }
        if (bad)
                checkpoints_done(l);
        l->dirty = false;
        return bad ? -EBADMSG : 0;
}
