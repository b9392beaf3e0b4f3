#include "schema/unpublish.h"

#include "schema/diff.h"
#include "schema/table_selection.h"

#define TRIES_MAX 10

static int try_to_unpublish(Source *source, const Catalogue *catalogue, const PrepServer *prep, Error *finding,
                            Error *error) {
        _cleanup_(error_done) Error lost = {};
        _cleanup_free_ PublishedTable *kept = NULL;
        size_t n_kept = 0;
        int r;

        FOREACH_ARRAY(now, catalogue->tables, catalogue->n_tables) {
                const PrepTable *t = prep_table(prep, now->table->id);

                if (t && schema_diff_compare(source, t, now, NULL) == VERDICT_KEYLESS)
                        definition_changed(prep->name, t->table, now->no_identity, &lost);
                else if (now->published != PUBLISH_NOTHING)
                        *ARRAY_ADD(kept, n_kept) = (PublishedTable){now->table, now->published};
        }
        if (!lost.message)
                return 0;

        r = source_publish(source, kept, n_kept, NULL, error);
        if (r < 0 && r != -EACCES && r != -EPERM)
                return r;

        error_move(finding, &lost);
        if (r < 0) {
                _cleanup_(buffer_done) Buffer script = {};

                (void) source_publish(source, kept, n_kept, &script, NULL);
                FOREACH_ARRAY(c, script.data, script.size)
                        if (*c == '\n')
                                *c = ' ';
                error_hint(
                        finding,
                        "The source rejects its updates and deletes, and hde may not take it out of the publication. "
                        "%s Give it a key, or have the owner run: %sThen run hdeprep and start again.",
                        error->message, buffer_string(&script));
                error_done(error);
                return 0;
        }
        if (source->server->publication) {
                error_hint(
                        finding,
                        "The source rejects its updates and deletes, and hde may not take it out of the publication. Do that, or give it a key. Then run hdeprep and start again.");
                return 0;
        }

        finding->code = MSG_TABLE_UNPUBLISHED;
        error_hint(finding,
                   "hde has taken it out of the publication, so that the application can update it. Give it a key, or "
                   "exclude it. Then run hdeprep and start again.");
        return 0;
}

int unpublish_keyless_tables(Source *source, const PrepServer *prep, Error *finding, Error *error) {
        unsigned n_tries = 0;
        int r;

        do {
                _cleanup_(catalogue_done) Catalogue catalogue = {};

                r = table_selection_describe(NULL, source, prep, &catalogue, error);
                if (r >= 0)
                        r = try_to_unpublish(source, &catalogue, prep, finding, error);
        } while (r == -EAGAIN && ++n_tries < TRIES_MAX);

        if (r == -EAGAIN)
                return error_set(error, -ENOTCONN, MSG_SOURCE_UNREACHABLE,
                                 "A table of %s has lost its key and cannot be unpublished: the tables keep changing.",
                                 prep->name);
        return r;
}
