#pragma once

/* What the files that make up snapshot_copy() share. */

#include "send/copy/copier.h"

typedef struct CopyTable {
        const PrepTable *prepared;
        TableWriter writer;
        uint64_t n_estimated;
        bool repair;      /* instead of `replace` */
        bool may_give_up; /* if the mend is refused, the table can go on as it is */
        bool goes_on;     /* it is mended, and still gets the changes from before the snapshot */
        bool replace;     /* the destination's rows go first */
        bool only_parked; /* of its rows, only those that are parked are written */
        bool takes_name;  /* of a table that the destination has from hde */
} CopyTable;

typedef struct Copy {
        Copier *copier;
        Session *session; /* the copier's */
        CopyTable *tables;
        size_t n_tables;
        size_t n_to_repair;
        const PrepTable *given_up;
        bool follows_stream; /* a table must get the changes up to the snapshot first; see snapshot_wait.c */
        bool plan_again;     /* another table has lost its place to one of those */

        Source *source;
        Transaction snapshot;
        uint64_t seq;
        uint64_t shown_usec;
        uint64_t n_rows_before; /* the table that is being mended */

        size_t n_committed, n_uncommitted; /* of the tables, in their order; the last of those may be under way */
        Config *edited;        /* the configuration file, if it was reloaded or prepared anew during the copy */
        uint64_t edited_stamp; /* file_stamp() of that */
} Copy;

static inline uint64_t snapshot_mapping_hash(const Session *s, const PrepTable *t) {
        return mapping_hash(t->table, &t->rule, rule_send_to(&t->rule, s->destination), s->destination);
}

/* snapshot_plan.c: holds the ledger against the prep file, and fills c->tables. No row is written yet. */
int snapshot_plan(Copy *c, Error *error);

/* snapshot_table.c */
/* With copy = false, a table is made if it is missing, and gets the changes from where the ring has them. */
int snapshot_adopt_tables(Copy *c, Error *error);
/* A copy may take hours, and the sender takes up a reload or a new prep file only after it. This ends the copy if one
 * of those keeps an uncommitted table from the destination. */
int snapshot_check_allowed(Copy *c);
/* Copies or mends T from the snapshot, and enters it in the ledger. The commit is the caller's. */
int snapshot_copy_table(Copy *c, CopyTable *t, Error *error);
