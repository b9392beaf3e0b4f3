#include "mirror/selection.h"

#include <ctype.h>

#include "base/checksum.h"
#include "base/map.h"
#include "base/strv.h"
#include "change/identifier.h"
#include "schema/mapping.h"

/* One of the source's tables. */
typedef struct SourceTableUse {
        const char *label;
        const PrepTable *prepared;
        Mapping *mapping; /* NULL if the destination does not get it */
} SourceTableUse;

typedef struct Selector {
        const PrepServer *tables;
        const DestinationConfig *destination;
        Map uses;           /* by the table's id */
        Map objects;        /* by their ids */
        Map withheld_words; /* the hashes of the names, in lower case, of tables and columns that are not sent */
        Map outside_tables; /* the names of the other schemas' tables, by pair_hash() of their two words */
} Selector;

static void selector_done(Selector *s) {
        FOREACH_ARRAY(entry, s->uses.entries, s->uses.n_entries)
                if (entry->value) {
                        mapping_free(((SourceTableUse *) entry->value)->mapping);
                        free(entry->value);
                }
        map_done(&s->uses);
        map_done(&s->objects);
        map_done(&s->withheld_words);
        map_done(&s->outside_tables);
}

void selection_done(Selection *selection) {
        strv_free(selection->schemas);
        schema_objects_done(&selection->objects);
        *selection = (Selection){};
}

static char **find_schemas(const PrepServer *tables, const DestinationConfig *destination) {
        char **schemas = NULL;

        FOREACH_ARRAY(rule, tables->rules, tables->n_rules) {
                const SendRule *send = rule->exclude ? NULL : rule_send_to(rule, destination);

                if (send && !send->as_schema && !strv_contains(schemas, rule->schema))
                        strv_add(&schemas, rule->schema);
        }
        FOREACH_ARRAY(t, tables->tables, tables->n_tables) {
                const SendRule *send = rule_send_to(&t->rule, destination);

                if (send && !send->as_schema && !strv_contains(schemas, t->table->schema))
                        strv_add(&schemas, t->table->schema);
        }
        return schemas;
}

static bool is_word_character(char c) {
        return isalnum((unsigned char) c) || c == '_' || (unsigned char) c >= 0x80;
}

/* Moves *TEXT past its next word, and returns the hash of that in lower case. Returns 0 at the end. */
static uint64_t next_word(const char **text) {
        const char *begin = *text, *end;

        while (*begin && !is_word_character(*begin))
                begin++;
        for (end = begin; is_word_character(*end);)
                end++;
        *text = end;

        _cleanup_free_ char *word = ascii_lower_all(xstrndup(begin, (size_t) (end - begin)));
        return end > begin ? checksum(word, strlen(word), 0) | 1 : 0;
}

/* Of a name with several words, the first stands for it. */
static void withhold_name(Selector *s, const char *name) {
        const char *rest = name;
        uint64_t word = next_word(&rest);

        if (word != 0)
                map_put(&s->withheld_words, word, (void *) name);
}

static uint64_t pair_hash(uint64_t first, uint64_t second) {
        return checksum(&second, sizeof second, first) | 1;
}

/* Such a table counts only together with its schema, since a replicated table may have the same name. */
static void withhold_outside_table(Selector *s, const SchemaObject *object) {
        const char *label = startswith(object->key, "table ") ?: object->key, *rest = label;
        uint64_t first = next_word(&rest), second = next_word(&rest);

        map_put(&s->outside_tables, pair_hash(first, second), (void *) label);
}

static int add_table(Selector *s, const ServerConfig *server, const SchemaObject *object, Error *error) {
        const PrepTable *t = prep_table(s->tables, object->table_id);
        SourceTableUse *use = map_get(&s->uses, object->table_id);
        int r;

        if (!use) {
                use = xnew0(SourceTableUse, 1);
                *use = (SourceTableUse){object->table, t};
                map_put(&s->uses, object->table_id, use);

                r = t && rule_send_to(&t->rule, s->destination)
                            ? mapping_of_prepared(t, server, s->destination, &use->mapping, error)
                            : 0;
                if (r < 0)
                        return r;
        }
        if (!t || !use->mapping) {
                withhold_name(s, object->name);
                return 0;
        }

        FOREACH_ARRAY(column, t->table->columns, t->table->n_columns)
                if (!table_column_by_id(use->mapping->table, column->id))
                        withhold_name(s, column->name);
        FOREACH_ARRAY(column, t->table->derived, t->table->n_derived)
                if (!table_derived_by_id(use->mapping->table, column->id))
                        withhold_name(s, column->name);
        return 0;
}

static char *explain_table(const Selector *s, const SchemaObject *object, const ObjectNeed *need) {
        const SourceTableUse *use = map_get(&s->uses, need->table_id);
        const char *label = use ? use->label : NULL;

        if (!use || !use->mapping)
                return xasprintf("it needs %s%s, which this destination does not get", label ? "table " : "",
                                 label ?: "a table in another schema");

        const Table *sent = use->mapping->table;
        if (!streq(sent->label, use->prepared->table->label) || use->mapping->spec.origin)
                return xasprintf("it needs table %s, which has another name here or is shared", label);
        if (need->column_id > 0 && !table_column_by_id(sent, need->column_id) &&
            !table_derived_by_id(sent, need->column_id))
                return xasprintf("it needs a column of %s that this destination does not get", label);
        if (object->kind == OBJECT_FOREIGN_KEY && need->table_id != object->table_id && use->mapping->filter)
                return xasprintf("it refers to %s, of which this destination gets only some rows", label);
        /* An archive keeps rows whose unique values, and whose parents, the source no longer has. */
        if (need->table_id == object->table_id && use->prepared->rule.insert_only &&
            (object->kind == OBJECT_FOREIGN_KEY || (object->is_unique && object->kind != OBJECT_PRIMARY_KEY)))
                return xasprintf("table %s is insertonly", label);
        return NULL;
}

/* The database does not know what the text of a function or a comment is about. */
static char *explain_words(const Selector *s, const SchemaObject *object) {
        const char *rest = object->definition;

        if ((object->kind != OBJECT_FUNCTION && object->kind != OBJECT_COMMENT) ||
            s->withheld_words.n_used + s->outside_tables.n_used == 0)
                return NULL;
        /* The subject of a comment has its needs. */
        if (object->kind == OBJECT_COMMENT)
                rest = strchr(rest, '\'') ?: rest;

        for (uint64_t word, last = 0; (word = next_word(&rest)) != 0; last = word) {
                const char *name =
                        map_get(&s->withheld_words, word) ?: map_get(&s->outside_tables, pair_hash(last, word));

                if (name)
                        return xasprintf("its text names %s, which this destination does not get", name);
        }
        return NULL;
}

static char *explain_needs(const Selector *s, const SchemaObject *object) {
        char *reason = NULL;

        for (size_t i = 0; i < object->n_needs && !reason; i++) {
                const ObjectNeed *need = &object->needs[i];
                const SchemaObject *other = need->object_id > 0 ? map_get(&s->objects, need->object_id) : NULL;

                if (need->table_id > 0)
                        reason = explain_table(s, object, need);
                else if (other && other->left_out)
                        reason = xasprintf("it needs %s, which is left out", other->key);
        }
        return reason;
}

/* Whether two values of this kind are equal exactly if their texts are. */
static bool is_equal_by_text(const Column *column) {
        return column->kind == KIND_TEXT || column->kind == KIND_BOOLEAN || column->kind == KIND_INTEGER ||
               column->kind == KIND_BYTES || column->kind == KIND_DATE || column->kind == KIND_TIMESTAMP ||
               column->kind == KIND_TIMESTAMPTZ || column->details.is_uuid;
}

/* Gives a plain index a definition in no dialect. Returns why OBJECT cannot have one, or NULL. */
static const char *translate(const Selector *s, SchemaObject *object) {
        const SourceTableUse *use = map_get(&s->uses, object->table_id);

        if (!object->index_columns || !use)
                return "this kind of destination gets only indexes and unique keys on plain columns";

        const Table *table = use->mapping->table;
        STRV_FOREACH(name, object->index_columns) {
                int i = table_find_column(table, *name);

                if (i < 0 || (object->is_unique && !is_equal_by_text(&table->columns[i])))
                        return "this kind of destination compares the values of its columns in another way";
        }

        _cleanup_free_ char *columns = strv_join(object->index_columns, ", ");
        string_replace(&object->definition,
                       xasprintf("%sindex on %s (%s)", object->is_unique ? "unique " : "", table->label, columns));
        object->kind = OBJECT_INDEX;
        object->shape = mfree(object->shape);
        return NULL;
}

/* Nobody would miss the other kinds at such a destination, or hde gives it the same in another way. */
static bool is_worth_translating(const Selector *s, const SchemaObject *object) {
        const SourceTableUse *use = map_get(&s->uses, object->table_id);

        if (object->kind == OBJECT_PRIMARY_KEY || (object->relation && !streq_ptr(object->relation, object->table)))
                return false;
        if (object->is_unique && use && use->mapping &&
            strv_length(object->index_columns) == use->mapping->table->n_keys) {
                const Table *table = use->mapping->table;
                bool is_key = table->n_keys > 0;

                STRV_FOREACH(name, object->index_columns) {
                        int i = table_find_column(table, *name);

                        is_key = is_key && i >= 0 && table->columns[i].key > 0;
                }
                if (is_key)
                        return false;
        }
        return object->kind == OBJECT_CONSTRAINT || object->kind == OBJECT_INDEX || object->kind == OBJECT_VIEW ||
               object->kind == OBJECT_FUNCTION || object->kind == OBJECT_FOREIGN_KEY || object->kind == OBJECT_TRIGGER;
}

static void keep_only_indexes(const Selector *s, SchemaObjects *objects) {
        SchemaObjects kept = {};

        FOREACH_ARRAY(object, objects->all, objects->n) {
                if (!is_worth_translating(s, object))
                        continue;
                if (!object->left_out)
                        object->left_out = xstrdup(translate(s, object));
                object->requirements = strv_free(object->requirements);
                *ARRAY_ADD(kept.all, kept.n) = TAKE_STRUCT(*object);
        }
        schema_objects_done(objects);
        *objects = kept;
}

static void mark_left_out(Selector *s, SchemaObjects *objects) {
        FOREACH_ARRAY(object, objects->all, objects->n)
                if (object->kind != OBJECT_TABLE) {
                        object->left_out = explain_words(s, object);
                        if (object->id > 0)
                                map_put(&s->objects, object->id, object);
                }

        for (bool has_changed = true; has_changed;) {
                has_changed = false;
                FOREACH_ARRAY(object, objects->all, objects->n)
                        if (!object->left_out && object->kind != OBJECT_TABLE) {
                                object->left_out = explain_needs(s, object);
                                has_changed = has_changed || (object->left_out && object->id > 0);
                        }
        }

        FOREACH_ARRAY(object, objects->all, objects->n) {
                const SourceTableUse *use = object->kind == OBJECT_TABLE ? map_get(&s->uses, object->table_id) : NULL;

                if (use && !use->mapping)
                        object->left_out = xstrdup("this destination does not get it");
        }
}

int selection_read(Source *source, const PrepServer *tables, const DestinationConfig *destination, bool all_objects,
                   Selection *ret, Error *error) {
        _cleanup_(selection_done) Selection selection = {find_schemas(tables, destination)};
        _cleanup_(selector_done) Selector s = {tables, destination};
        int r;

        r = source->ops->objects ? source->ops->objects->list(source, selection.schemas, &selection.objects, error) : 0;
        FOREACH_ARRAY(object, selection.objects.all, selection.objects.n)
                if (object->kind == OBJECT_TABLE && object->table_id == 0)
                        withhold_outside_table(&s, object);
                else if (r >= 0 && object->kind == OBJECT_TABLE)
                        r = add_table(&s, source->server, object, error);
        if (r < 0)
                return r;

        /* A table in a schema that is not listed is kept from the destination too. */
        FOREACH_ARRAY(t, tables->tables, tables->n_tables)
                if (!rule_send_to(&t->rule, destination))
                        withhold_name(&s, t->table->name);

        mark_left_out(&s, &selection.objects);
        if (!all_objects)
                keep_only_indexes(&s, &selection.objects);
        *ret = TAKE_STRUCT(selection);
        return 0;
}
