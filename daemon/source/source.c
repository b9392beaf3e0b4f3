#include "source/source.h"

#include "base/strv.h"

extern const SourceOps postgresql_source;

static const SourceOps *const drivers[] = {
        &postgresql_source,
};

const SourceOps *source_find(const Endpoint *endpoint, Error *error) {
        _cleanup_(buffer_done) Buffer known = {};

        FOREACH_ARRAY(driver, drivers, ELEMENTSOF(drivers)) {
                if (streq((*driver)->scheme, endpoint->scheme))
                        return *driver;
                buffer_printf(&known, "%s%s:", known.size > 0 ? ", " : "", (*driver)->scheme);
        }

        error_fill(error, -EINVAL, MSG_CONFIG, "%s: hde cannot read a source of the kind \"%s\".", endpoint->location,
                   endpoint->scheme);
        error_hint(error, "Begin the url with %s", buffer_string(&known));
        return NULL;
}

int source_open(const ServerConfig *server, Source **ret, Error *error) {
        const SourceOps *ops = source_find(&server->endpoint, error);

        return ops ? ops->open(server, ret, error) : -EINVAL;
}

int source_has_slot(Source *s, Error *error) {
        return s->ops->slot ? s->ops->slot->exists(s, error) : 0;
}

int source_release(Source *s, Position synced, Error *error) {
        return s->ops->slot ? s->ops->slot->release(s, synced, error) : 0;
}

int source_drop_slot(Source *s, Error *error) {
        return s->ops->slot ? s->ops->slot->drop(s, error) : 0;
}

int source_publish(Source *s, const PublishedTable *tables, size_t n_tables, Buffer *script, Error *error) {
        return s->ops->publication ? s->ops->publication->publish(s, tables, n_tables, script, error) : 0;
}

int source_install_trigger(Source *s, Buffer *script, Error *error) {
        return s->ops->publication ? s->ops->publication->install_trigger(s, script, error) : 0;
}

int source_drop_trigger(Source *s, Error *error) {
        return s->ops->publication ? s->ops->publication->drop_trigger(s, error) : 0;
}

int source_deprovision(Source *s, Error *error) {
        int r = source_drop_slot(s, error);

        return r >= 0 && s->ops->publication ? s->ops->publication->drop(s, error) : r;
}

void catalogue_done(Catalogue *c) {
        FOREACH_ARRAY(t, c->tables, c->n_tables) {
                table_free(t->table);
                free(t->no_identity);
                free(t->no_log);
                free(t->no_right);
                free(t->parent);
                free(t->fingerprint);
        }
        free(c->tables);
        *c = (Catalogue){};
}

static int compare_id(const void *key, const void *element) {
        uint64_t a = *(const uint64_t *) key, b = ((const SourceTable *) element)->table->id;

        return (a > b) - (a < b);
}

const SourceTable *catalogue_find(const Catalogue *c, uint64_t id) {
        return c->n_tables > 0 ? bsearch(&id, c->tables, c->n_tables, sizeof(SourceTable), compare_id) : NULL;
}

void table_split_done(TableSplit *split) {
        free(split->column);
        strv_free(split->bounds);
        *split = (TableSplit){};
}

void sequence_list_done(SequenceList *list) {
        FOREACH_ARRAY(sequence, list->sequences, list->n_sequences) {
                FOREACH_ARRAY(use, sequence->uses, sequence->n_uses)
                        free(use->column);
                free(sequence->uses);
                free(sequence->owner.column);
                free(sequence->schema);
                free(sequence->name);
        }
        free(list->sequences);
        *list = (SequenceList){};
}

int source_mismatch(const ServerConfig *server, const char *what, Error *error) {
        error_fill(error, -ESTALE, MSG_SOURCE_MISMATCH, "Source %s does not continue where the ring ends: %s.",
                   server->name, what);
        error_hint(error, "If the url at %s is right, run: hdectl reattach %s", server->endpoint.location,
                   server->name);
        return -ESTALE;
}
