#include "schema/open_writers.h"

#include "base/wait.h"
#include "log/log.h"
#include "schema/table_selection.h"

#define WAIT_USEC (60 * USEC_PER_SEC)
/* The extractor reads no log while it waits. */
#define IMPATIENT_WAIT_USEC (100 * USEC_PER_MSEC)
#define WARN_AFTER_USEC USEC_PER_SEC
#define PAUSE_MAX_USEC (250 * USEC_PER_MSEC)

static bool is_published_anew(const Source *source, const SourceTable *now, const PrepTable *t,
                              const PrepTable *before) {
        Publication wanted = publication_of(&t->rule);

        return !before || now->published < wanted || publication_of(&before->rule) < wanted ||
               source->ops->compare_fingerprints(before->fingerprint, now->fingerprint).was_republished;
}

int open_writers_wait(Source *source, const Catalogue *catalogue, const PrepServer *tables, const PrepServer *old,
                      Error *error) {
        uint64_t began_usec = now_usec(), limit_usec = source->impatient ? IMPATIENT_WAIT_USEC : WAIT_USEC;
        _cleanup_free_ uint64_t *ids = NULL;
        bool warned = false;
        size_t n_ids = 0;

        FOREACH_ARRAY(t, tables->tables, tables->n_tables)
                if (is_published_anew(source, catalogue_find(catalogue, t->table->id), t,
                                      old ? prep_table(old, t->table->id) : NULL))
                        *ARRAY_ADD(ids, n_ids) = t->table->id;
        if (n_ids == 0 || !source->ops->publication)
                return 0;

        for (;;) {
                int r = source->ops->publication->check_writers(source, ids, n_ids, error);
                uint64_t waited_usec = now_usec() - began_usec;

                if (r != -EBUSY || (source->impatient && waited_usec >= limit_usec))
                        return r;
                if (waited_usec >= limit_usec) {
                        error_hint(error, "Run this again once that transaction has ended.");
                        return r;
                }
                if (!warned && waited_usec >= WARN_AFTER_USEC) {
                        log_message(MSG_SOURCE_WAITING, "%s Waiting up to %" PRIu64 " s for it to end.", error->message,
                                    (uint64_t) (limit_usec / USEC_PER_SEC));
                        warned = true;
                }

                error_done(error);
                r = wait_until(now_usec() + MIN(waited_usec / 4 + 5 * USEC_PER_MSEC, PAUSE_MAX_USEC));
                if (r < 0)
                        return r;
        }
}
