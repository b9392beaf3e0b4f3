#include "change/user_type.h"

#include "base/strv.h"
#include "base/text.h"

/* A name is cut to this length, so that it still fits once a suffix is added. */
#define STEM_BYTES 40

UserType user_type_copy(const UserType *type) {
        UserType copy = *type;

        copy.schema = xstrdup(type->schema);
        copy.name = xstrdup(type->name);
        copy.extension = xstrdup(type->extension);
        copy.definition = xstrdup(type->definition);
        copy.head = xstrdup(type->head);
        copy.parts = NULL;
        copy.n_parts = 0;
        FOREACH_ARRAY(part, type->parts, type->n_parts)
                user_type_add_part(&copy, part);
        return copy;
}

void user_type_clear_parts(UserType *type) {
        FOREACH_ARRAY(part, type->parts, type->n_parts) {
                free(part->name);
                free(part->type);
                free(part->collation);
        }
        type->parts = mfree(type->parts);
        type->n_parts = 0;
}

void user_type_done(UserType *type) {
        user_type_clear_parts(type);
        free(type->schema);
        free(type->name);
        free(type->extension);
        free(type->definition);
        free(type->head);
        *type = (UserType){};
}

TypePart *user_type_add_part(UserType *type, const TypePart *part) {
        TypePart *added = ARRAY_ADD(type->parts, type->n_parts);

        *added = (TypePart){part->id, xstrdup(part->name ?: ""), xstrdup(part->type), xstrdup(part->collation),
                            part->named_by};
        return added;
}

const TypePart *user_type_part_by_name(const UserType *type, const char *name) {
        FOREACH_ARRAY(part, type->parts, type->n_parts)
                if (streq(part->name, name))
                        return part;
        return NULL;
}

const TypePart *user_type_part_by_id(const UserType *type, uint64_t id) {
        FOREACH_ARRAY(part, type->parts, type->n_parts)
                if (part->id == id)
                        return part;
        return NULL;
}

const char *user_type_noun(const UserType *type) {
        return type->kind == TYPE_COLLATION ? "collation" : type->kind == TYPE_FUNCTION ? "function" : "type";
}

/* Returns the first of CHARACTERS that is neither quoted nor in brackets, or else the end of P. */
static const char *find_separator(const char *p, const char *characters) {
        bool quoted = false;

        for (int depth = 0; *p && (quoted || depth > 0 || !strchr(characters, *p)); p++) {
                quoted ^= *p == '"';
                depth += quoted ? 0 : (*p == '(') - (*p == ')');
        }
        return p;
}

static char *unquote(const char *p, const char *end) {
        Buffer b = {};

        if (end - p < 2 || *p != '"')
                return xstrndup(p, (size_t) (end - p));
        for (p++; p < end - 1; p += *p == '"' ? 2 : 1)
                buffer_putc(&b, *p);
        return buffer_take_string(&b);
}

const char *user_type_local_name(const UserType *type) {
        const char *dot = find_separator(type->name, ".");

        return *dot ? dot + 1 : type->name;
}

char *user_type_bare_name(const UserType *type) {
        const char *local = user_type_local_name(type);

        return unquote(local, local + strlen(local));
}

char *user_type_name_with(const UserType *type, const char *suffix) {
        const char *local = user_type_local_name(type);
        _cleanup_free_ char *stem = user_type_bare_name(type);
        _cleanup_free_ char *name = xasprintf("%.*s%s", (int) utf8_cut(stem, STEM_BYTES), stem, suffix);
        Buffer b = {};

        buffer_put(&b, type->name, (size_t) (local - type->name));
        if (strspn(name, "0123456789") == 0 && !name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_")])
                buffer_puts(&b, name);
        else
                buffer_put_quoted(&b, name, '"');
        return buffer_take_string(&b);
}

bool user_type_names_collide(const UserType *a, const UserType *b) {
        if (!streq(a->name, b->name) ||
            (a->kind != b->kind && !(user_type_is_data_type(a) && user_type_is_data_type(b))))
                return false;
        if (a->kind != TYPE_FUNCTION)
                return true;

        for (size_t i = 0; i < a->n_parts && i < b->n_parts; i++)
                if (!streq(a->parts[i].type, b->parts[i].type))
                        return false;
        return a->n_parts == b->n_parts;
}

const char *user_type_match(const UserType *type, const char *text) {
        const char *rest = text && user_type_is_data_type(type) ? startswith(text, type->name) : NULL;

        return rest && (!*rest || *rest == '(' || *rest == '[') ? rest : NULL;
}

static bool has_renamed_label(const UserType *before, const UserType *now) {
        size_t i = 0;

        /* Labels keep their order, and are never removed. */
        FOREACH_ARRAY(label, now->parts, now->n_parts)
                if (i < before->n_parts && before->parts[i].id == label->id &&
                    !streq(before->parts[i++].name, label->name))
                        return true;
        return false;
}

/* Without ids, a renamed label or field cannot be told from a replaced one. */
static bool differs_by_names(const UserType *before, const UserType *now) {
        if (before->kind == TYPE_OPAQUE || now->kind == TYPE_OPAQUE)
                return false;
        if (before->kind != now->kind || (before->n_parts != now->n_parts && now->kind != TYPE_ENUM))
                return true;

        for (size_t i = 0; i < before->n_parts && i < now->n_parts; i++)
                if (!streq(before->parts[i].name, now->parts[i].name) ||
                    !streq_ptr(before->parts[i].type, now->parts[i].type))
                        return true;
        return false;
}

bool user_type_heads_differ(const UserType *a, const UserType *b) {
        return a->head && b->head && !streq(a->head, b->head);
}

bool user_type_changes_values(const UserType *before, const UserType *now) {
        if (before->id == 0 || now->id == 0)
                return differs_by_names(before, now);
        if (now->kind == TYPE_ENUM)
                return has_renamed_label(before, now);
        if (now->kind == TYPE_FUNCTION)
                return !streq_ptr(before->definition, now->definition) || user_type_heads_differ(before, now);
        return before->last_id != now->last_id || before->n_parts != now->n_parts;
}

bool user_type_same_form(const UserType *a, const UserType *b) {
        if (a->kind != b->kind || a->n_parts != b->n_parts || !streq_ptr(a->definition, b->definition) ||
            !streq_ptr(a->extension, b->extension) || user_type_heads_differ(a, b))
                return false;

        for (size_t i = 0; i < a->n_parts; i++)
                if (!streq(a->parts[i].name, b->parts[i].name) || !streq_ptr(a->parts[i].type, b->parts[i].type) ||
                    !streq_ptr(a->parts[i].collation, b->parts[i].collation))
                        return false;
        return true;
}

/* The fields in the order below, as varints and strings. The parts come last, after their count. */
void user_type_encode(const UserType *type, Buffer *out) {
        buffer_put_varint(out, type->id);
        buffer_put_varint(out, type->kind);
        buffer_put_string(out, type->schema);
        buffer_put_string(out, type->name);
        buffer_put_string(out, type->extension);
        buffer_put_string(out, type->definition);
        buffer_put_string(out, type->head);
        buffer_put_varint(out, type->last_id);
        buffer_put_varint(out, type->table_id);
        buffer_put_varint(out, type->was_altered);
        buffer_put_varint(out, type->for_derived);
        buffer_put_varint(out, type->revision);
        buffer_put_varint(out, type->is_aside);

        buffer_put_varint(out, type->n_parts);
        FOREACH_ARRAY(part, type->parts, type->n_parts) {
                buffer_put_varint(out, part->id);
                buffer_put_string(out, part->name);
                buffer_put_string(out, part->type);
                buffer_put_string(out, part->collation);
                buffer_put_varint(out, part->named_by);
        }
}

static bool has_one_part(UserTypeKind kind) {
        return kind == TYPE_DOMAIN || kind == TYPE_RANGE || kind == TYPE_MULTIRANGE;
}

void user_type_decode(Cursor *c, UserType *ret) {
        ret->id = cursor_varint(c);
        uint64_t kind = cursor_varint(c);
        ret->kind = kind < N_TYPE_KINDS ? (UserTypeKind) kind : TYPE_OPAQUE;
        ret->schema = cursor_required_string(c);
        ret->name = cursor_required_string(c);
        ret->extension = cursor_string(c);
        ret->definition = cursor_string(c);
        ret->head = cursor_string(c);
        ret->last_id = (uint32_t) cursor_varint(c);
        ret->table_id = cursor_varint(c);
        ret->was_altered = cursor_varint(c);
        ret->for_derived = cursor_varint(c);
        ret->revision = cursor_varint(c);
        ret->is_aside = cursor_varint(c);

        for (size_t n = cursor_count(c); n > 0 && !c->bad; n--) {
                TypePart *part = ARRAY_ADD(ret->parts, ret->n_parts);

                part->id = cursor_varint(c);
                part->name = cursor_required_string(c);
                part->type = cursor_string(c);
                part->collation = cursor_string(c);
                part->named_by = cursor_varint(c);
                c->bad |= !part->type != (ret->kind == TYPE_ENUM);
        }
        c->bad |= kind >= N_TYPE_KINDS || (has_one_part(ret->kind) && ret->n_parts != 1) ||
                  (ret->head && !ret->definition);
}

static void add_format_1_part(UserType *type, const char *name, const char *start, const char *end) {
        _cleanup_free_ char *text = xstrndup(start, (size_t) (end - start));

        user_type_add_part(type, &(TypePart){.name = (char *) name, .type = text});
}

/* P is at the first field of a list such as: a integer, "b c" numeric(9,2)) */
static void read_format_1_fields(UserType *type, const char *p) {
        type->kind = TYPE_COMPOSITE;
        while (p && *p != ')') {
                const char *space = find_separator(p, " "), *end = find_separator(space, ",)");
                _cleanup_free_ char *name = unquote(p, space);

                if (!*end)
                        return;
                add_format_1_part(type, name, space + 1, end);
                p = startswith(end, ", ");
        }
}

/* Format 1 has the schema, the name, the PostgreSQL statement that creates the type or NULL, and an enum's labels. */
void user_type_decode_format_1(Cursor *c, UserType *ret) {
        ret->schema = cursor_required_string(c);
        ret->name = cursor_required_string(c);

        _cleanup_free_ char *statement = cursor_string(c) ?: xstrdup("");
        _cleanup_(strv_freep) char **labels = cursor_strv(c);
        const char *as = strstr(statement, ret->name), *p = startswith(statement, "CREATE EXTENSION IF NOT EXISTS ");

        as = as ? startswith(as + strlen(ret->name), " AS ") : NULL;
        if (p)
                ret->extension = unquote(p, find_separator(p, " "));
        else if (as && startswith(statement, "CREATE DOMAIN ")) {
                ret->kind = TYPE_DOMAIN;
                add_format_1_part(ret, "", as, as + strlen(as));
        } else if (as && (p = startswith(as, "RANGE (subtype = "))) {
                ret->kind = TYPE_RANGE;
                add_format_1_part(ret, "", p, find_separator(p, ","));
        } else if (as && *as == '(')
                read_format_1_fields(ret, as + 1);
        else if (as || labels) {
                ret->kind = TYPE_ENUM;
                STRV_FOREACH(label, labels)
                        user_type_add_part(ret, &(TypePart){.name = *label});
        }
}
