#include "change/table_types.h"

#include "base/strv.h"

UserType *table_find_type(const Table *t, const char *text) {
        FOREACH_ARRAY(type, t->types, t->n_types)
                if (user_type_match(type, text))
                        return type;
        return NULL;
}

static UserType *find_collation(const Table *t, const char *name) {
        return name ? table_type_by_name(t, &(UserType){.kind = TYPE_COLLATION, .name = (char *) name}) : NULL;
}

UserType *table_type_by_id(const Table *t, uint64_t id) {
        FOREACH_ARRAY(type, t->types, t->n_types)
                if (id > 0 && type->id == id)
                        return type;
        return NULL;
}

UserType *table_type_by_name(const Table *t, const UserType *like) {
        FOREACH_ARRAY(type, t->types, t->n_types)
                if (user_type_names_collide(type, like))
                        return type;
        return NULL;
}

UserType *table_type_counterpart(const Table *t, const UserType *type) {
        UserType *found = table_type_by_id(t, type->id);

        if (found)
                return found;
        found = table_type_by_name(t, type);
        return found && (found->id == 0 || type->id == 0) ? found : NULL;
}

bool table_same_type(const Table *a, const char *text_a, const Table *b, const char *text_b) {
        const UserType *x = table_find_type(a, text_a), *y = table_find_type(b, text_b);

        if (!x || !y || x->id == 0 || y->id == 0)
                return streq_ptr(text_a, text_b);
        return x->id == y->id && streq(user_type_match(x, text_a), user_type_match(y, text_b));
}

bool table_same_collation(const Table *a, const char *name_a, const Table *b, const char *name_b) {
        const UserType *x = find_collation(a, name_a), *y = find_collation(b, name_b);

        return !a->knows_collations || !b->knows_collations || (x && y ? x->id == y->id : streq_ptr(name_a, name_b));
}

static void correct_reference(const UserType *type, const char *name, char **text, char **collation) {
        const char *rest = user_type_match(type, *text);

        if (rest)
                string_replace(text, xasprintf("%s%s", name, rest));
        if (type->kind == TYPE_COLLATION && streq_ptr(*collation, type->name))
                string_replace(collation, xstrdup(name));
}

void table_rename_type(Table *t, UserType *type, const char *schema, const char *name) {
        FOREACH_ARRAY(column, t->columns, t->n_columns)
                correct_reference(type, name, &column->type, &column->collation);
        FOREACH_ARRAY(column, t->derived, t->n_derived)
                correct_reference(type, name, &column->type, &column->collation);
        FOREACH_ARRAY(other, t->types, t->n_types)
                FOREACH_ARRAY(part, other->parts, other->n_parts)
                        correct_reference(type, name, &part->type, &part->collation);

        string_replace(&type->schema, xstrdup(schema));
        string_replace(&type->name, xstrdup(name));
}

void table_remove_type(Table *t, UserType *type) {
        user_type_done(type);
        t->n_types--;
        memmove(type, type + 1, (size_t) (t->types + t->n_types - type) * sizeof *type);
}

static void mark_needed(const Table *t, const char *text, const char *collation_name, bool *needed) {
        const UserType *type = table_find_type(t, text), *collation = find_collation(t, collation_name);

        if (type)
                needed[type - t->types] = true;
        if (collation)
                needed[collation - t->types] = true;
}

void table_prune_types(Table *t) {
        _cleanup_free_ bool *needed = xnew0(bool, t->n_types);

        FOREACH_ARRAY(column, t->columns, t->n_columns)
                mark_needed(t, column->type, column->collation, needed);

        for (size_t i = t->n_types; i-- > 0;) {
                const UserType *type = &t->types[i];

                /* Without ids the list has no multiranges, and so does not show what needs a range. */
                needed[i] = needed[i] || type->id == 0 || type->table_id == t->id ||
                            (type->for_derived && t->n_derived > 0);
                FOREACH_ARRAY(part, type->parts, needed[i] ? type->n_parts : 0)
                        mark_needed(t, part->type, part->collation, needed);
        }

        /* A multirange is created together with its range. */
        for (size_t i = t->n_types; i-- > 0;) {
                UserType *type = &t->types[i];
                const UserType *range = type->kind == TYPE_MULTIRANGE ? table_find_type(t, type->parts[0].type) : NULL;

                if (!needed[range ? (size_t) (range - t->types) : i])
                        table_remove_type(t, type);
        }
}

size_t table_count_types(const Table *t, UserTypeKind kind) {
        size_t n = 0;

        FOREACH_ARRAY(type, t->types, t->n_types)
                n += type->kind == kind;
        return n;
}

char *table_types_difference(const Table *before, const Table *now) {
        FOREACH_ARRAY(old, before->types, before->n_types) {
                const UserType *new = table_type_by_id(now, old->id);

                if (new && !streq(old->name, new->name))
                        return xasprintf("%s %s was renamed to %s", user_type_noun(old), old->name, new->name);

                FOREACH_ARRAY(field, old->parts, new &&user_type_has_fields(new) ? old->n_parts : 0) {
                        const TypePart *same = user_type_part_by_id(new, field->id);

                        if (same && !streq(field->name, same->name))
                                return xasprintf("field %s of type %s was renamed to %s", field->name, old->name,
                                                 same->name);
                }
        }
        return NULL;
}

static bool has_retyped_part(const Table *before, const UserType *old, const Table *now, const UserType *new) {
        FOREACH_ARRAY(part, old->parts, old->id > 0 && user_type_has_fields(old) ? old->n_parts : 0) {
                const TypePart *same = user_type_part_by_id(new, part->id);

                if (same && (!table_same_type(before, part->type, now, same->type) ||
                             !table_same_collation(before, part->collation, now, same->collation)))
                        return true;
        }
        return false;
}

bool table_types_change_values(const Table *before, const Table *now) {
        FOREACH_ARRAY(old, before->types, before->n_types) {
                const UserType *new = table_type_counterpart(now, old);

                if (new ? user_type_changes_values(old, new) || has_retyped_part(before, old, now, new)
                        : !!table_type_by_name(now, old))
                        return true;
        }
        return false;
}

bool table_types_gain_labels(const Table *before, const Table *now) {
        FOREACH_ARRAY(old, before->types, before->n_types) {
                const UserType *new = old->kind == TYPE_ENUM ? table_type_counterpart(now, old) : NULL;

                if (new &&new->n_parts > old->n_parts)
                        return true;
        }
        return false;
}
