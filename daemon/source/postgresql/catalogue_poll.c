#include "source/postgresql/catalogue_poll.h"

#include "base/strv.h"
#include "base/wait.h"
#include "source/postgresql/driver.h"

#define INTERVAL_USEC USEC_PER_SEC
/* However large the catalogue is, polling it takes at most one part in this many of the extractor's time. */
#define TIME_SHARE 50
#define INTERVAL_MAX_USEC (30 * USEC_PER_SEC)
/* DDL comes in bursts, and often around a start. For this long after either, polling may take a larger share of the
 * time. */
#define ALERT_USEC (30 * USEC_PER_SEC)
#define TIME_SHARE_ALERT 4

void catalogue_poll_done(CataloguePoll *poll) {
        free(poll->head_snapshot);
        free(poll->covers_snapshot);
}

/* A snapshot's text is xmin:xmax:running,running... The WAL has only the low 32 bits of those ids, which wrap around.
 */
bool pg_snapshot_sees(const char *snapshot, const Transaction *transaction) {
        char *at = snapshot ? strchr(snapshot, ':') : NULL;
        uint32_t id = (uint32_t) transaction->id;

        if (!at || (int32_t) (id - (uint32_t) strtoull(at + 1, &at, 10)) >= 0)
                return false;
        while (at[0] && at[1])
                if ((uint32_t) strtoull(at + 1, &at, 10) == id)
                        return false;
        return true;
}

/* A commit is in the WAL before other sessions see it, so its position alone proves nothing. */
bool catalogue_poll_covers(const CataloguePoll *poll, const Transaction *transaction) {
        return transaction->position <= poll->covers && pg_snapshot_sees(poll->covers_snapshot, transaction);
}

/* Includes all but the estimates of rows, which change without DDL. */
static uint64_t catalogue_checksum(const Catalogue *catalogue) {
        _cleanup_(buffer_done) Buffer b = {};
        uint64_t sum = 0;

        FOREACH_ARRAY(t, catalogue->tables, catalogue->n_tables) {
                const char *const texts[] = {t->no_identity, t->no_log, t->no_right, t->parent, t->fingerprint};

                b.size = 0;
                table_encode(t->table, &b);
                buffer_put_varint(&b, t->published);
                buffer_put_varint(&b, t->owner);
                buffer_put_varint(&b, t->cannot_be_full);
                buffer_put_varint(&b, t->can_become_full + 2U * t->may_alter);
                buffer_put_varint(&b, t->parent_id);
                FOREACH_ARRAY(text, texts, ELEMENTSOF(texts))
                        buffer_put_string(&b, *text);
                sum = checksum(b.data, b.size, sum);
        }
        return sum;
}

int pg_poll(Source *s, Catalogue *ret, Error *error) {
        _cleanup_(catalogue_done) Catalogue catalogue = {};
        _cleanup_(strv_freep) char **schemas = NULL;
        PgSource *p = pg_source(s);
        CataloguePoll *poll = &p->poll;
        uint64_t begun_usec = now_usec();
        int r;

        /* DDL writes to the WAL, so there is no need to poll until that grows, or a commit in it becomes visible. */
        bool is_quiet = poll->head == poll->covers && streq_ptr(poll->head_snapshot, poll->covers_snapshot);
        if (poll->has_sum && (is_quiet || begun_usec < poll->due_usec))
                return 0;

        prep_add_schemas(p->known, &schemas);
        r = pg_describe(s, schemas, &catalogue, error);
        if (r < 0)
                return r;

        uint64_t sum = catalogue_checksum(&catalogue), now = now_usec();
        bool changed = !poll->has_sum || sum != poll->sum;

        if (changed)
                poll->alert_until_usec = now + ALERT_USEC;
        uint64_t pause_usec = (now < poll->alert_until_usec ? TIME_SHARE_ALERT : TIME_SHARE) * (now - begun_usec);
        poll->due_usec = now + MAX(INTERVAL_USEC, MIN(pause_usec, INTERVAL_MAX_USEC));
        poll->covers = poll->head;
        string_replace(&poll->covers_snapshot, xstrdup(poll->head_snapshot));
        poll->has_sum = true;
        poll->sum = sum;

        if (changed)
                *ret = TAKE_STRUCT(catalogue);
        return changed;
}

int pg_wait_until_visible(PgSource *p, const Transaction *transaction, Error *error) {
        _cleanup_free_ char *id = xasprintf("%" PRIu64, transaction->id);

        for (unsigned try = 0; try < 100; try++) {
                _cleanup_(PQclearp) PGresult *result = NULL;
                int r;

                r = pg_query_with(p->control,
                                  "SELECT FROM pg_locks WHERE transactionid = $1::xid AND mode = 'ExclusiveLock'",
                                  (const char *[]){id, NULL}, "look for a transaction", &result, error);
                if (r < 0 || PQntuples(result) == 0)
                        return r;
                r = wait_until(now_usec() + (try + 1) * USEC_PER_MSEC);
                if (r < 0)
                        return r;
        }
        error_fill(error, -ENOTCONN, MSG_SOURCE_UNREACHABLE, "A commit at source %s is still waiting for a standby.",
                   p->source.server->name);
        error_hint(error, "Bring that standby back, or take it out of synchronous_standby_names.");
        return -ENOTCONN;
}

int pg_poll_table(PgSource *p, const Change *change, Catalogue *ret, Error *error) {
        int r = pg_wait_until_visible(p, change->transaction, error);

        return r < 0 ? r : pg_describe_table(p, change->table->id, ret, error);
}
