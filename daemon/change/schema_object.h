#pragma once

/* What a database has besides its tables' columns and rows: indexes, constraints, views, functions and so on. A
 * property that one statement sets, such as a column's default or a comment, counts as an object too. A source and a
 * destination of the same dialect describe equal objects with equal texts, unless their releases differ. */

#include "base/buffer.h"

/* In the order in which they are first tried. db/postgresql/objects.sql has these numbers. */
typedef enum ObjectKind {
        OBJECT_TABLE, /* only gives a table's name, since tables are made and altered among the changes */
        OBJECT_SCHEMA,
        OBJECT_EXTENSION,
        OBJECT_TYPE,
        OBJECT_SEQUENCE,
        OBJECT_FUNCTION,
        OBJECT_NOT_NULL,
        OBJECT_DEFAULT,
        OBJECT_PRIMARY_KEY,
        OBJECT_CONSTRAINT,
        OBJECT_VIEW,
        OBJECT_INDEX,
        OBJECT_PROPERTY,
        OBJECT_FOREIGN_KEY,
        OBJECT_TRIGGER, /* also a rule or a policy */
        OBJECT_COMMENT,
        OBJECT_OTHER,
        N_OBJECT_KINDS,
} ObjectKind;

/* Something that an object depends on: another object, or a table, or one of its columns. */
typedef struct ObjectNeed {
        uint64_t object_id, table_id;
        uint32_t column_id;
} ObjectNeed;

typedef struct SchemaObject {
        ObjectKind kind;
        char *key;     /* its kind and its whole name, as in "index public.by_price" */
        char *name;    /* not quoted; NULL for a property */
        char *address; /* tells it from the other objects of its database, and stays the same through renames */
        char *table;   /* the label of the table that it belongs to, or of that partition's root; or NULL */

        /* SQL in the database's dialect. Only `definition` is compared, and each of the others may be NULL. */
        char *definition; /* creates it */
        char *replace;    /* turns an object with the same key into this one */
        char *drop;
        char *rename;  /* is followed by a quoted name */
        char *shape;   /* equal for objects that differ only in their names */
        char *advance; /* brings a sequence to its present value */
        /* These create it without keeping the writers of `relation` waiting. Each needs a transaction of its own, and
         * the first removes whatever the others have left after an interruption. */
        char **steps;
        char *relation;

        char *obstacle;      /* why no destination can have it, or NULL */
        char **requirements; /* for MirrorOps.remedy() */

        /* For an index or unique key on plain columns, which other dialects can have too. */
        char **index_columns; /* their names */
        bool is_unique;

        /* Only at a source. */
        uint64_t id, table_id; /* 0 if it has none */
        ObjectNeed *needs;
        size_t n_needs;
        char *left_out; /* why the destination does not get it, or NULL */

        /* Only at a destination. If hde has made the object or taken it over, made_from is the hash of the source's
         * definition, and made_as that of the destination's at the time, or 0 if that is not known yet. */
        uint64_t made_from, made_as;
        char *other_owner; /* another server whose mirror has the object too, or NULL */
        bool has_refused;  /* it may be what has refused a row; see MirrorOps.list() */
} SchemaObject;

/* For made_from: hde has begun to make the object. */
#define OBJECT_HALF_MADE 1

typedef struct SchemaObjects {
        SchemaObject *all;
        size_t n;
} SchemaObjects;

void schema_object_done(SchemaObject *object);
void schema_objects_done(SchemaObjects *objects);

/* Never 0 or OBJECT_HALF_MADE. */
uint64_t schema_object_hash(const SchemaObject *object);

/* These leave out what only a source's objects have. */
void schema_object_encode(const SchemaObject *object, Buffer *out);
/* Marks the cursor bad if the input is malformed. The caller frees RET even then. */
void schema_object_decode(Cursor *c, SchemaObject *ret);
void schema_objects_encode(const SchemaObjects *objects, Buffer *out);
void schema_objects_decode(Cursor *c, SchemaObjects *ret);
