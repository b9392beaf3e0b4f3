#pragma once

/* Reads user types from the catalogue. The source and the destination use the same query, so that equal types give
 * equal texts. A UserType's id is its OID, plus one of the constants below if it is a collation or a function. */

#include "change/user_type.h"
#include "db/postgresql/connection.h"

#define PG_COLLATION_IDS "4294967296"
#define PG_FUNCTION_IDS "8589934592"

/* SQL for the name of COLLATION as in Column.collation, where it is declared for TYPE. */
#define PG_COLLATION_NAME(collation, type)                                                                            \
        "CASE WHEN " collation " NOT IN (0, (SELECT typcollation FROM pg_type WHERE oid = " type ")) THEN " collation \
        "::regcollation::text END"

/* SQL for the ids of the user types that the pg_node_tree TREE refers to. */
#define PG_TREE_NEEDS(tree)                                                                            \
        "ARRAY(SELECT m[2]::int8 + CASE WHEN m[1] ~ 'func' THEN " PG_FUNCTION_IDS                      \
        " WHEN m[1] ~ 'coll' THEN " PG_COLLATION_IDS " ELSE 0 END FROM regexp_matches(" tree "::text," \
        " ':([a-z_]*(?:funcid|type|typeid|collid|collOid)) ([0-9]{5,})', 'g') m WHERE m[2]::int8 >= 16384)"

/* Patterns for the names of the built-in functions whose results depend on how a collation treats letters, and on how
 * it sorts. */
#define PG_LETTER_FUNCTIONS "'^(lower|upper|initcap|casefold|regexp_.*|.*ic(n?like|regex..)|.*regex(eq|ne))$'"
#define PG_ORDER_FUNCTIONS "'^((text|bpchar)_?(lt|le|gt|ge|larger|smaller)|bttextcmp|bpcharcmp)$'"

typedef struct PgUserType {
        UserType type;
        bool is_array; /* then only the id and `needs` count */
        char *needs;   /* the text of an array: the ids of the types that it is made of, or that it calls */
        uint64_t multirange_id;
} PgUserType;

typedef struct PgUserTypes {
        PgUserType *all;
        size_t n;
} PgUserTypes;

void pg_user_types_done(PgUserTypes *types);
/* IDS is the text of an array. Adds those of them that exist to TYPES. */
int pg_user_types_read(PgConnection *c, const char *ids, PgUserTypes *types, Error *error);

/* What a database's default collation does to text. Two databases with equal texts here compute the same. */
typedef struct PgLocale {
        char *letters; /* which characters are letters, and their upper and lower case */
        char *order;
} PgLocale;

void pg_locale_done(PgLocale *locale);
int pg_locale_read(PgConnection *c, PgLocale *ret, Error *error);
