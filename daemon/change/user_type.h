#pragma once

/* What a table needs besides its columns: the types, collations and functions that the source's users have defined.
 * All are called user types here, because they are followed in the same way. Names of types, definitions and heads are
 * in the source's dialect. */

#include "base/buffer.h"

/* These numbers are stored, so they must never change. */
typedef enum UserTypeKind {
        TYPE_OPAQUE, /* a type of an extension, or another one whose inside hde does not know */
        TYPE_ENUM,   /* its parts are its labels */
        TYPE_DOMAIN, /* its one part is the type under it */
        TYPE_COMPOSITE,
        TYPE_ROW,        /* a composite that is the row type of a table */
        TYPE_RANGE,      /* its one part is the type of its bounds */
        TYPE_MULTIRANGE, /* its one part is its range */
        TYPE_COLLATION,
        TYPE_FUNCTION, /* its parts are its arguments */
        N_TYPE_KINDS,
} UserTypeKind;

typedef struct TypePart {
        uint64_t id;     /* stays the same when a label or a field is renamed */
        char *name;      /* of a label or a field; else empty */
        char *type;      /* as in Column; NULL for a label */
        char *collation; /* as in Column */
        /* For a label that was added or renamed after its enum was created: the transaction that did so. Else 0. */
        uint64_t named_by;
} TypePart;

typedef struct UserType {
        uint64_t id; /* stays the same when the type is renamed or moved; 0 in what release 0.1.0 has stored */
        UserTypeKind kind;
        char *schema;
        char *name;      /* with its schema, as written in Column.type */
        char *extension; /* that it belongs to, or NULL */
        TypePart *parts;
        size_t n_parts;
        /* The options of a collation or a range, or the body of a function. May be NULL. */
        char *definition;
        /* What stands between a function's name and its body. NULL if the function is not one that hde may create. */
        char *head;
        uint32_t last_id;  /* the highest id that any field of a composite has had */
        uint64_t table_id; /* if it is a table's row type */
        bool was_altered;  /* a composite may have had other fields */
        bool for_derived;  /* a generated column needs it */

        /* These are only for a destination's list of its types. */
        uint64_t revision; /* of the definition from which it has its name */
        bool is_aside;     /* it was renamed to free its name */

        bool is_closed; /* DdlOps.validate has forbidden to create or alter it; this is not encoded */
} UserType;

UserType user_type_copy(const UserType *type);
void user_type_done(UserType *type);
void user_type_clear_parts(UserType *type);
/* Adds a copy of PART. */
TypePart *user_type_add_part(UserType *type, const TypePart *part);
/* NULL if there is none. */
const TypePart *user_type_part_by_name(const UserType *type, const char *name);
const TypePart *user_type_part_by_id(const UserType *type, uint64_t id);

static inline bool user_type_has_fields(const UserType *type) {
        return type->kind == TYPE_COMPOSITE || type->kind == TYPE_ROW;
}

static inline bool user_type_is_data_type(const UserType *type) {
        return type->kind != TYPE_COLLATION && type->kind != TYPE_FUNCTION;
}

/* "type", "collation" or "function". */
const char *user_type_noun(const UserType *type);
/* The name without its schema, still quoted if it needs that. */
const char *user_type_local_name(const UserType *type);
/* The name without its schema and without quotes. The caller frees it. */
char *user_type_bare_name(const UserType *type);
/* The type's name with SUFFIX, which needs no quotes. A long name is cut first. The caller frees the text. */
char *user_type_name_with(const UserType *type, const char *suffix);
/* Whether the two cannot both exist in one database. */
bool user_type_names_collide(const UserType *a, const UserType *b);
/* If TEXT is the name of TYPE, perhaps with a modifier or [], returns what follows the name. Else NULL. */
const char *user_type_match(const UserType *type, const char *text);

/* Whether two functions are known to differ in more than their bodies, as in an argument's default or their result. */
bool user_type_heads_differ(const UserType *a, const UserType *b);
/* Given two forms of one type: whether values may print differently or be computed differently, so that rows that were
 * written under one form must not be read under the other. New labels and new names of fields do not count. The parts'
 * types are not compared. */
bool user_type_changes_values(const UserType *before, const UserType *now);
/* Whether the two have the same parts and definition, whatever their ids and names are. */
bool user_type_same_form(const UserType *a, const UserType *b);

void user_type_encode(const UserType *type, Buffer *out);
/* These mark the cursor bad if the input is malformed. The caller frees RET in any case. */
void user_type_decode(Cursor *c, UserType *ret);
void user_type_decode_format_1(Cursor *c, UserType *ret);
