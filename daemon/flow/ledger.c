/* The text is a JSON array with an object for each table, whose members are named as the fields of LedgerEntry. */

#include "flow/ledger.h"

#include <json.h>

DEFINE_CLEANUP(json_object *, json_object_put)

void ledger_done(Ledger *l) {
        FOREACH_ARRAY(slot, l->by_id.entries, l->by_id.n_entries) {
                LedgerEntry *entry = slot->value;

                if (entry)
                        free(entry->label);
                free(entry);
        }
        map_done(&l->by_id);
        l->dirty = false;
}

LedgerEntry *ledger_find(const Ledger *l, uint64_t id) {
        LedgerEntry *entry = map_get(&l->by_id, id);

        return entry && !entry->gone ? entry : NULL;
}

LedgerEntry *ledger_change(Ledger *l, uint64_t id) {
        LedgerEntry *entry = map_get(&l->by_id, id);

        if (!entry)
                map_put(&l->by_id, id, entry = xnew0(LedgerEntry, 1));
        entry->id = id;
        entry->gone = false;
        l->dirty = true;
        return entry;
}

LedgerEntry *ledger_next(const Ledger *l, size_t *i) {
        while (*i < l->by_id.n_entries) {
                LedgerEntry *entry = l->by_id.entries[(*i)++].value;

                if (entry && !entry->gone)
                        return entry;
        }
        return NULL;
}

char *ledger_format(const Ledger *l) {
        Buffer b = {};
        size_t i = 0;

        buffer_putc(&b, '[');
        for (const LedgerEntry *entry; (entry = ledger_next(l, &i));) {
                _cleanup_(json_object_putp) json_object *o = json_object_new_object();

                json_object_object_add(o, "id", json_object_new_uint64(entry->id));
                json_object_object_add(o, "label", json_object_new_string(entry->label));
                json_object_object_add(o, "route", json_object_new_uint64(entry->route));
                json_object_object_add(o, "copied", json_object_new_uint64(entry->copied));
                json_object_object_add(o, "stale", json_object_new_boolean(entry->stale));
                buffer_printf(&b, "%s%s", b.size > 1 ? "," : "", json_object_to_json_string_ext(o, JSON_C_TO_STRING_PLAIN));
        }
        buffer_putc(&b, ']');
        return buffer_take_string(&b);
}

static json_object *member(json_object *o, const char *name, json_type type, bool *bad) {
        json_object *value = json_object_object_get(o, name);

        *bad |= !json_object_is_type(value, type);
        return value;
}

int ledger_parse(Ledger *l, const char *text) {
        _cleanup_(json_object_putp) json_object *array = json_tokener_parse(text && *text ? text : "[]");
        bool bad = !json_object_is_type(array, json_type_array);

        ledger_done(l);
        for (size_t i = 0; !bad && i < json_object_array_length(array); i++) {
                json_object *o = json_object_array_get_idx(array, i);
                LedgerEntry *entry = ledger_change(l, json_object_get_uint64(member(o, "id", json_type_int, &bad)));

                string_replace(&entry->label, xstrdup(json_object_get_string(member(o, "label", json_type_string, &bad))));
                entry->route = json_object_get_uint64(member(o, "route", json_type_int, &bad));
                entry->copied = json_object_get_uint64(member(o, "copied", json_type_int, &bad));
                entry->stale = json_object_get_boolean(member(o, "stale", json_type_boolean, &bad));
        }
        l->dirty = false;
        return bad ? -EBADMSG : 0;
}
