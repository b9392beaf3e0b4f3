/* Release 0.1.0 stored all checkpoints as one JSON array, with an array for each table:
 *
 *   [id, state, mapping, copied, repaired, dialect, schema, name, substitute name or null, last column id,
 *    [[id, name, type, not null, key], ...], [[id, name, type, version], ...], [name, ...]]
 *
 * The three lists are the table's columns, its generated columns, and the dropped columns that the destination
 * keeps. The other members of the Table were not stored, and stay zero until the table is next altered or copied. */

#include "apply/checkpoints_format_1.h"

#include <json.h>

#include "base/strv.h"

DEFINE_CLEANUP(json_object *, json_object_put)

/* Reads the items of an array in order. One that is missing or has another type sets *bad. */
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

        uint64_t state = get_number(o);
        *o->bad |= state > TABLE_TO_CHECK;
        entry->state = (TableState) state;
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
}

int checkpoints_parse_format_1(TableCheckpoints *l, const char *text) {
        _cleanup_(json_object_putp) json_object *array = json_tokener_parse(text);
        bool bad = !json_object_is_type(array, json_type_array);

        for (Items all = {array, 0, &bad}; has_more(&all);) {
                Items o = get_array(&all);

                entry_parse(l, &o);
        }
        return bad ? -EBADMSG : 0;
}

void checkpoints_mark_format_1_gaps(TableCheckpoints *l, const PrepServer *tables) {
        FOREACH_ARRAY(t, tables->tables, tables->n_tables) {
                TableCheckpoint *entry = checkpoints_find(l, t->table->id);

                if (entry && entry->state == TABLE_STREAMING && entry->copied < t->since)
                        entry->state = TABLE_INACTIVE;
        }
}
