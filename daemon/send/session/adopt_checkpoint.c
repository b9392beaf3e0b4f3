#include "send/session/adopt_checkpoint.h"

#include "base/strv.h"
#include "log/log.h"
#include "send/session/transaction.h"
#include "state/request.h"

#define SAME_SOURCE "same"
#define OTHER_SOURCE "other"
/* Columns that the source no longer has get ids from here on, which the source never assigns. */
#define LOST_COLUMN_IDS (UINT32_C(1) << 24)

int adopt_checkpoint_request(const ServerConfig *server, const char *destination, bool other_source, Error *error) {
        return request_put(server, destination, REQUEST_INHERIT,
                           (char *[]){other_source ? OTHER_SOURCE : SAME_SOURCE, NULL}, error);
}

static uint32_t column_id(const Table *old, const Column *column, const Table *now, bool ids_hold) {
        const Column *renamed = ids_hold ? table_column_by_id(now, column->id) : NULL;
        int i = table_find_column(now, column->name);

        if (i >= 0)
                return now->columns[i].id;
        return renamed && table_find_column(old, renamed->name) < 0 ? column->id : 0;
}

/* Gives the columns of OLD the ids that they have in NOW. */
static void renumber_columns(Table *old, const Table *now, bool ids_hold) {
        uint32_t lost = LOST_COLUMN_IDS;

        old->last_id = 0;
        FOREACH_ARRAY(column, old->columns, old->n_columns) {
                if (column->id == 0)
                        continue;

                uint32_t id = column_id(old, column, now, ids_hold);
                old->last_id = MAX(old->last_id, id);
                column->id = id > 0 ? id : lost++;
        }
        FOREACH_ARRAY(column, old->derived, old->n_derived) {
                column->id = lost++;
                FOREACH_ARRAY(other, now->derived, now->n_derived)
                        if (streq(other->name, column->name))
                                column->id = other->id;
        }
}

/* Moves the old checkpoint of T into the session. It is found by its name at the destination, or with BY_ID by its
 * id, which finds a table that was renamed while hde was not running. */
static int take_table(Session *s, TableCheckpoints *old, const PrepTable *t, bool ids_hold, bool by_id, Error *error) {
        const SendRule *send = rule_send_to(&t->rule, s->destination);
        _cleanup_(mapping_freep) Mapping *mapping = NULL;
        TableCheckpoint *found, *entry;
        int r;

        if (!send || checkpoints_find(&s->checkpoints, t->table->id))
                return 0;
        r = mapping_of_prepared(t, s->server, s->destination, &mapping, error);
        if (r < 0)
                return r;

        found = !by_id     ? checkpoints_find_place(old, 0, mapping->table)
                : ids_hold ? checkpoints_find(old, t->table->id)
                           : NULL;
        if (found) {
                renumber_columns(found->table, mapping->table, ids_hold && found->id == t->table->id);
                entry = checkpoints_move(&s->checkpoints, found, t->table->id);
                if (!by_id)
                        entry->mapping = mapping_hash(t->table, &t->rule, send, s->destination);
                if (s->destination->copy)
                        entry->state = TABLE_INACTIVE;
        }
        return 0;
}

/* Keeps the checkpoints of tables that the source no longer has. Those tables stay at the destination, and are
 * renamed if the source uses their names again. */
static void take_lost_tables(Session *s, const TableCheckpoints *old) {
        size_t i = 0;

        for (TableCheckpoint *entry; (entry = checkpoints_next(old, &i));) {
                entry = checkpoints_detach(&s->checkpoints, old, entry);
                if (entry->state != TABLE_WITHDRAWN)
                        entry->state = TABLE_INACTIVE;
        }
}

/* Another source has other ids for its types, so they are matched by their names. */
static void forget_type_ids(const TableCheckpoints *old) {
        size_t i = 0;

        for (TableCheckpoint *entry; (entry = checkpoints_next(old, &i));) {
                entry->table->knows_collations = false;
                FOREACH_ARRAY(type, entry->table->types, entry->table->n_types)
                        type->id = 0;
        }
}

static int take_checkpoints(Session *s, const StoredCheckpoints *foreign, bool ids_hold, Error *error) {
        _cleanup_(checkpoints_done) TableCheckpoints old = {};
        int r = 0;

        /* Damaged checkpoints are read as empty. The repair then uses the tables' present definitions. */
        (void) checkpoints_load(&old, foreign);
        forget_type_ids(&old);
        for (int by_id = false; by_id <= true; by_id++)
                FOREACH_ARRAY(t, s->tables->tables, s->tables->n_tables)
                        if (r >= 0)
                                r = take_table(s, &old, t, ids_hold, by_id, error);
        if (r < 0)
                return r;

        take_lost_tables(s, &old);
        return session_commit(s, error);
}

int adopt_checkpoint(Session *s, const StoredCheckpoints *foreign, Error *error) {
        _cleanup_(strv_freep) char **arguments = NULL;
        const char *name = s->destination->name;
        uint64_t stamp;
        int r;

        r = request_get(s->server, name, REQUEST_INHERIT, &arguments, &stamp, error);
        if (r <= 0)
                return r;

        r = foreign ? take_checkpoints(s, foreign, !strv_contains(arguments, OTHER_SOURCE), error) : 0;
        if (r < 0)
                return r;

        if (!s->destination->copy && !request_is_pending(s->server, name, REQUEST_RESYNC))
                log_message(MSG_CHANGES_MISSED,
                            "Destination %s of %s goes on without the changes from before the new slot that it had not "
                            "been sent. To give it the source's rows, run: hdectl %s %s:%s",
                            name, s->server->name,
                            sink_has(s->applier.sink, SINK_TABLES) ? "verify --repair" : "resync", s->server->name,
                            name);
        return request_finish(s->server, name, REQUEST_INHERIT, stamp, error);
}
