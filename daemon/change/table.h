#pragma once

/* The definition of a table, in terms that do not depend on one database. */

#include "base/buffer.h"
#include "change/user_type.h"

typedef struct PartitionTree PartitionTree; /* see change/partition.h */

/* Values travel as UTF-8 text. The kind fixes the format of that text; a source driver converts values that its
 * database prints differently. */
typedef enum ValueKind {
        KIND_OTHER,       /* the source's own text format, which only a database of the same dialect understands */
        KIND_TEXT,        /* any characters */
        KIND_BOOLEAN,     /* t, f */
        KIND_INTEGER,     /* -12; fits in 64 bits */
        KIND_FLOAT,       /* 1.5e-07, -0, NaN, Infinity, -Infinity; with enough digits to give the same bits again */
        KIND_DECIMAL,     /* 12.50, NaN, Infinity, -Infinity */
        KIND_BYTES,       /* \x00ff */
        KIND_DATE,        /* 2026-02-03, 12026-02-03, 0044-03-15 BC, infinity, -infinity */
        KIND_TIME,        /* 04:05:06.789, and 04:05:06+05:30 if it has a zone */
        KIND_TIMESTAMP,   /* 2026-02-03 04:05:06.789; years, BC and infinity as for a date */
        KIND_TIMESTAMPTZ, /* 2026-02-03 04:05:06.789+00, always in UTC; " BC" comes last */
        KIND_INTERVAL,    /* P1Y2M-3DT4H5M6.7S */
        KIND_PADDED_TEXT, /* characters; trailing spaces are ignored in comparisons */
        N_KINDS,
} ValueKind;

/* What a type says beyond its ValueKind. With both, a sink can choose a type of its own without knowing the source's
 * dialect. A length or precision of 0 means that there is no limit, or that it is not known. */
typedef struct TypeDetails {
        uint32_t length;    /* of text, in characters */
        uint32_t precision; /* decimal digits for a decimal; bits for an integer, and for the mantissa of a float */
        int32_t scale;      /* digits after the point: of a decimal that has a precision, or of a time's seconds */
        bool is_unsigned;
        bool is_uuid; /* KIND_OTHER, always written as in a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11 */
} TypeDetails;

typedef struct Column {
        char *name;
        char *type;  /* in the source's dialect: numeric(10,2) */
        uint32_t id; /* stays the same when the column is renamed; 0 for one that hde adds */
        ValueKind kind;
        bool not_null;
        uint32_t key; /* its place in the key, from 1; 0 if it is not part of it */
        char *fill;   /* the value in rows that are older than the column, if it is known and not NULL */
        /* True if the type is money, or an array or composite type that contains money. Each amount is then written as
         * a plain decimal with amount_digits places. The number of places is a setting of the source, not a part of the
         * type. */
        bool has_amounts;
        uint8_t amount_digits;
        TypeDetails details;
        char *collation; /* in the source's dialect; NULL if the column has that of its type */
        bool is_derived; /* a generated column that a comparison reads like a plain one; this is not encoded */
} Column;

/* A generated column, which the source computes from the others. Its values are not in the WAL. */
typedef struct DerivedColumn {
        char *name;
        char *type;
        char *expression; /* in the source's dialect */
        uint32_t id;
        uint64_t version; /* changes with its type or its expression, but not when a column is renamed */
        /* 0 if the expression gives the same amounts in any currency. Otherwise the expression has a constant of type
         * money or rounds money, and this is the number of decimal places of the source's currency plus 1. */
        uint8_t currency;
        /* These four are as in Column. */
        char *collation;
        ValueKind kind;
        bool has_amounts;
        uint8_t amount_digits;
        /* If the values depend on how the source database's locale treats letters, or on how it sorts: a text that is
         * equal for the locales that do so alike. Else NULL. */
        char *locale_letters, *locale_order;
} DerivedColumn;

/* The replica identity: what the WAL contains of the old row in an update or delete. */
typedef enum Identity {
        IDENTITY_NONE, /* nothing, so only inserts and TRUNCATE can be replicated */
        IDENTITY_KEY,  /* its key */
        IDENTITY_FULL, /* all its values; it may have a key too */
        N_IDENTITIES,
} Identity;

typedef struct Table {
        uint64_t id; /* assigned by the source; stays the same when the table is renamed */
        char *schema;
        char *name;
        char *label;   /* schema.name for people, quoted where SQL needs it */
        char *dialect; /* the source's driver: "postgresql" */
        Identity identity;
        bool partitioned; /* if so, the WAL may list the columns in any order */
        uint32_t last_id; /* the highest id that any column of the table has had */
        Column *columns;  /* in the order of a row's values */
        size_t n_columns;
        size_t n_keys;
        DerivedColumn *derived;
        size_t n_derived;
        UserType *types; /* the types that the columns use, each after the types it depends on */
        size_t n_types;
        bool knows_collations; /* false in what release 0.1.0 has stored */
        /* Only a definition from the catalogue has these. */
        PartitionTree *partitions; /* NULL if it is not partitioned, or if release 0.1.0 has stored it */
        uint64_t *parents;         /* the ids of the tables that it inherits from */
        size_t n_parents;
        /* Of two definitions from the catalogue, the later one has the higher revision. It is the time of the prep file
         * that first had the definition, and 0 for the definition that comes with a change. */
        uint64_t revision;
} Table;

Table *table_new(uint64_t id, const char *dialect, const char *schema, const char *name);
Table *table_copy(const Table *t);
Table *table_free(Table *t);
DEFINE_CLEANUP(Table *, table_free)

void table_rename(Table *t, const char *schema, const char *name);
/* Adds a copy of COLUMN. */
Column *table_add_column(Table *t, const Column *column);
/* Returns the index of the column with that name, or -1. */
int table_find_column(const Table *t, const char *name);

/* Whether BEFORE is the money column NOW as release 0.1.0 stored it, without has_amounts. That release sent money in
 * the source's own text format. The rows that it delivered need not be copied again, which matters because an archive
 * could not take a new copy. */
bool column_gains_amounts(const Column *before, const Column *now);

/* NULL if there is none. */
const Column *table_column_by_id(const Table *t, uint32_t id);
const DerivedColumn *table_derived_by_id(const Table *t, uint32_t id);
/* Whether the keys of both tables consist of the same column ids. */
bool table_same_key(const Table *a, const Table *b);
bool table_inherits_from(const Table *t, uint64_t parent);
bool table_same_parents(const Table *a, const Table *b);
/* Adds copies of the user types of FROM, whose collations T then knows as FROM does. */
void table_copy_types(Table *t, const Table *from);

/* schema.name, quoted where SQL needs it. */
char *table_label(const char *schema, const char *name);

/* Describes the first difference between BEFORE and NOW, as in "column note was added". Returns NULL if the rows of
 * both definitions have the same layout. */
char *table_difference(const Table *before, const Table *now);

void table_encode(const Table *t, Buffer *out);
/* Also reads the encoding of format 1. Returns NULL and marks the cursor bad if the input is malformed. */
Table *table_decode(Cursor *c);
