#pragma once

/* What the files that make up snapshot_copy() share. */

#include "send/copy/copier.h"

typedef struct CopyTable {
        const PrepTable *prepared;
        TableWriter writer;
        uint64_t n_estimated;
        bool repair;           /* write only the differences; this overrides `replace` */
        bool may_replace;      /* if the repair fails, the table is emptied and copied */
        bool may_split;        /* if it is large, it is copied in ranges */
        bool is_ranged;        /* it is in the state TABLE_COPYING */
        bool needs_stream;     /* its checkpoint relies on the stream standing still until it is copied */
        bool may_give_up;      /* if the destination refuses the repair, the table can go on as it is */
        bool goes_on;          /* it is repaired, and still gets the changes from before the snapshot */
        bool replace;          /* the destination's rows are removed first */
        bool only_parked;      /* of its rows, only those that are parked are written */
        bool only_filtered;    /* rows at the destination that the filter excludes are kept */
        bool keeps_surplus;    /* it is an archive, and nobody has asked to erase it */
        bool merges;           /* differing rows are written even if it is insertonly */
        bool gets_all_changes; /* if it is copied in ranges; see CopyRanges */
        bool takes_name;       /* hde has written another table under this name at the destination */
} CopyTable;

typedef struct Copy {
        Copier *copier;
        Session *session; /* the copier's */
        CopyTable *tables;
        size_t n_tables;
        size_t n_to_repair;
        const PrepTable *given_up;
        bool tries_another_way; /* the copy has failed, and the Copier knows what to do instead */
        bool follows_stream;    /* a table must get the changes up to the snapshot first; see snapshot_wait.c */
        bool plan_again;        /* some table is left for another plan, after this copy */

        Source *source;
        Transaction snapshot;
        Catalogue catalogue; /* as of the snapshot */
        uint64_t seq;
        uint64_t planned_usec, snapshot_usec; /* when the plan was begun, and when the snapshot was ready */
        uint64_t shown_usec;
        uint64_t n_rows_before; /* the rows that were done before the present table or range */

        size_t first_uncommitted, current; /* indices in `tables` */
        Config *edited;        /* the configuration file, if it was reloaded or prepared anew during the copy */
        uint64_t edited_stamp; /* file_stamp() of the configuration file when `edited` was loaded */
} Copy;

static inline uint64_t snapshot_mapping_hash(const Session *s, const PrepTable *t) {
        return mapping_hash(t->table, &t->rule, rule_send_to(&t->rule, s->destination), s->destination);
}

/* snapshot_plan.c: compares the checkpoints with the prep file, and fills c->tables. No row is written yet. */
int snapshot_plan(Copy *c, Error *error);

/* snapshot_table.c */
/* For copy = false: creates missing tables and starts streaming to them without a copy. Leaves in c->tables those
 * that must be copied all the same. */
int snapshot_adopt_tables(Copy *c, Error *error);
/* A copy may take hours, and the sender applies a reload or a new prep file only afterwards. Fails, and so ends the
 * copy, if the edited rules no longer allow a table that is not committed yet. */
int snapshot_check_allowed(Copy *c);
/* Copies or repairs T from the snapshot, and updates its checkpoint. For a large table, does only one step: it cuts the
 * table into ranges, or copies one of them. Returns 1 if there is another step. The caller commits. */
int snapshot_copy_table(Copy *c, CopyTable *t, Error *error);
/* Returns the first range that the sender has to copy itself, or NULL. */
CopyRange *snapshot_find_own_range(const Session *s, const TableCheckpoint *entry);
