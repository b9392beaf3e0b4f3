#pragma once

/* The destination's own objects that depend on a table, a column or a type. PostgreSQL refuses many alterations while
 * they exist. So they are dropped, and made again afterwards with their owners, grants and comments:
 *
 *         _cleanup_(pg_dependents_done) PgDependents d = {};
 *
 *         pg_dependents_read(s, &(PgSubject){"pg_class", t->oid, "amount"}, DEPENDENTS_IN_THE_WAY, NULL, &d, error);
 *         pg_dependents_drop(s, &d, error);
 *         ... ALTER TABLE ...
 *         pg_dependents_create(s, &d, error);
 *
 * A definition is kept as SQL, so it then refers to whatever has the names in it. Nothing is dropped with CASCADE: an
 * object that hde could not make again makes the drop fail. All errors name the object and say what to do. The sink
 * must have a transaction and no pending statements; see pg_sink_begin(). */

#include "sink/postgresql/driver.h"

/* The query in dependents.c has these numbers. */
typedef enum PgDependentKind {
        DEPENDENT_VIEW = 1 << 0, /* also a materialized one */
        DEPENDENT_FUNCTION = 1 << 1,
        DEPENDENT_RULE = 1 << 2,
        DEPENDENT_TRIGGER = 1 << 3,
        DEPENDENT_POLICY = 1 << 4,
        DEPENDENT_FOREIGN_KEY = 1 << 5,
        DEPENDENT_CONSTRAINT = 1 << 6, /* a check, unique or exclusion constraint */
        DEPENDENT_PRIMARY_KEY = 1 << 7,
        DEPENDENT_INDEX = 1 << 8,
        DEPENDENT_STATISTICS = 1 << 9,
        DEPENDENT_DEFAULT = 1 << 10,
        DEPENDENT_GRANT = 1 << 11,
        DEPENDENT_COMMENT = 1 << 12,
        DEPENDENT_ROW_SECURITY = 1 << 13,
        DEPENDENT_OWNER = 1 << 14,
        /* The last two have no statements, so they are neither dropped nor made. */
        DEPENDENT_GENERATED_COLUMN = 1 << 15,
        DEPENDENT_OTHER = 1 << 16,

        DEPENDENTS_ALL = (1 << 17) - 1,
        /* These make ALTER COLUMN TYPE fail. PostgreSQL rebuilds the others by itself. */
        DEPENDENTS_IN_THE_WAY =
                DEPENDENT_VIEW | DEPENDENT_FUNCTION | DEPENDENT_RULE | DEPENDENT_TRIGGER | DEPENDENT_POLICY,
} PgDependentKind;

typedef struct PgSubject {
        const char *catalogue; /* pg_class, pg_type or pg_proc */
        const char *oid;
        const char *column; /* of a table and its partitions; NULL for the whole object */
} PgSubject;

typedef struct PgDependent {
        PgDependentKind kind;
        char *id;         /* tells it from all other objects, for as long as it exists */
        char *key;        /* its kind and its name; this stays the same when its table is renamed */
        char *label;      /* for messages */
        char *shape;      /* equal for two objects that do the same for two tables, whatever their names are */
        bool is_attached; /* it belongs to the subject's own table */
        bool is_indirect; /* it depends on a view or function in the list, or is a property of one */
        bool is_unique;
        bool is_mirrored; /* hde has made it for a mirror, or it is a property of such a function */

        /* SQL. Each may be NULL. */
        char *drop;
        char *create;
        char *adorn;     /* follows `create`, for the owner, the comment and other properties */
        char *finish;    /* needs the tables' rows: it refreshes a materialized view, or validates a constraint */
        char *free_name; /* renames the object, so that `create` can make a second one */
        char *stand_in;  /* for a mirrored view: takes the place of `create` if that no longer fits */
} PgDependent;

/* Whether the object can refuse a row. */
static inline bool pg_dependent_can_refuse(const PgDependent *object) {
        return object->is_unique || (object->kind & (DEPENDENT_FOREIGN_KEY | DEPENDENT_CONSTRAINT));
}

/* In the order in which they can be dropped. */
typedef struct PgDependents {
        PgDependent *objects;
        size_t n_objects;
} PgDependents;

void pg_dependents_done(PgDependents *d);

/* Adds to D the dependents of SUBJECT that are of these KINDS and, unless KEYS is NULL, have one of those keys. With a
 * view or function comes everything that would be lost with it. D may already hold the dependents of other subjects. */
int pg_dependents_read(PgSink *s, const PgSubject *subject, PgDependentKind kinds, char *const *keys, PgDependents *d,
                       Error *error);
int pg_dependents_drop(PgSink *s, const PgDependents *d, Error *error);
/* A constraint that the present rows violate is made NOT VALID. A foreign key whose columns no longer fit each other is
 * left for a later commit. Both come with a warning. */
int pg_dependents_create(PgSink *s, const PgDependents *d, Error *error);

/* The same for one object. After -EIO or -EACCES the transaction is still usable. */
int pg_dependent_drop(PgSink *s, const PgDependent *object, Error *error);
int pg_dependent_create(PgSink *s, const PgDependent *object, Error *error);

/* Called before a commit, since a table may have been empty when its dependents were made. Refreshes the materialized
 * views among them, and validates the constraints that the rows now satisfy. After any alteration, also makes the
 * foreign keys that fit again. */
int pg_dependents_finish(PgSink *s, Error *error);

/* mirrored_dependents.c */
/* Sets is_mirrored and stand_in of the OBJECT that has this IDENTITY. */
int pg_dependent_look_up(PgSink *s, const PgSubject *identity, PgDependent *object, Error *error);
/* Drops those mirrored dependents that PostgreSQL would rebuild for a column's new type. Returns how many. */
int pg_dependents_drop_mirrored(PgSink *s, const PgSubject *subject, Error *error);
