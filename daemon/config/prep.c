#include "config/prep.h"

#include "base/checked_record.h"
#include "base/file.h"
#include "base/strv.h"

#define MAGIC "hdePREPA"
#define COPY_MAGIC "hdePREPC"

char *prep_path(const Config *config) {
        return xasprintf("%s/prep", config->state_folder);
}

static void tables_free(PrepTable *tables, size_t n) {
        FOREACH_ARRAY(t, tables, n) {
                table_free(t->table);
                table_rule_done(&t->rule);
                free(t->fingerprint);
                free(t->gap_cause);
                FOREACH_ARRAY(earlier, t->earlier, t->n_earlier)
                        table_free(earlier->table);
                free(t->earlier);
        }
        free(tables);
}

void prep_server_done(PrepServer *server) {
        tables_free(server->tables, server->n_tables);
        tables_free(server->dropped, server->n_dropped);
        FOREACH_ARRAY(rule, server->rules, server->n_rules)
                table_rule_done(rule);
        FOREACH_ARRAY(left, server->left_out, server->n_left_out) {
                free(left->label);
                free(left->reason);
        }
        free(server->rules);
        free(server->left_out);
        free(server->excluded);
        free(server->withheld);
        free(server->name);
        free(server->database);
        *server = (PrepServer){};
}

Prep *prep_free(Prep *prep) {
        if (!prep)
                return NULL;
        FOREACH_ARRAY(server, prep->servers, prep->n_servers)
                prep_server_done(server);
        free(prep->servers);
        return mfree(prep);
}

static void tables_encode(const PrepTable *tables, size_t n, Buffer *out) {
        buffer_put_varint(out, n);
        FOREACH_ARRAY(t, tables, n) {
                table_encode(t->table, out);
                table_rule_encode(&t->rule, out);
                buffer_put_u64(out, t->since);
                buffer_put_varint(out, t->is_new);
                buffer_put_u64(out, t->at);
                buffer_put_u64(out, t->dropped);
                buffer_put_string(out, t->fingerprint);

                buffer_put_varint(out, t->n_earlier);
                FOREACH_ARRAY(earlier, t->earlier, t->n_earlier) {
                        table_encode(earlier->table, out);
                        buffer_put_u64(out, earlier->at);
                }
                buffer_put_string(out, t->gap_cause);
                buffer_put_u64(out, t->drop_announced);
                buffer_putc(out, t->took_entry);
                buffer_put_varint(out, t->inherits_rule);
                buffer_put_u64(out, t->rewritten);
        }
}

static void tables_decode(Cursor *c, const PrepServer *server, uint64_t version, PrepTable **tables, size_t *n_tables) {
        for (size_t n = cursor_count(c); n > 0 && !c->bad; n--) {
                PrepTable *t = ARRAY_ADD(*tables, *n_tables);

                t->table = table_decode(c);
                table_rule_decode(c, &t->rule);
                t->rewritten = t->since = cursor_u64(c);
                t->is_new = cursor_varint(c);
                t->at = cursor_u64(c);
                t->dropped = cursor_u64(c);
                t->fingerprint = cursor_required_string(c);

                for (size_t k = cursor_count(c); k > 0 && !c->bad; k--) {
                        EarlierTable *earlier = ARRAY_ADD(t->earlier, t->n_earlier);

                        earlier->table = table_decode(c);
                        earlier->at = cursor_u64(c);
                }

                if (version > 1) {
                        t->gap_cause = cursor_string(c);
                        t->drop_announced = cursor_u64(c);
                        t->took_entry = cursor_u8(c);
                        t->inherits_rule = cursor_varint(c);
                        t->rewritten = cursor_u64(c);
                } else if (t->table)
                        t->table->revision = server->revision;
        }
}

/* The prep file is a checked record. Its payload is the number of servers, then for each server the fields below in
 * order.
 *
 * Format 1 lacks the revisions, gap_cause, drop_announced, inherits_rule, rewritten, is_postponed and withheld. Its
 * ring has no schema events, so everything is read as a new revision, which the driver then announces. */
static void server_encode(const PrepServer *server, Buffer *out) {
        buffer_put_string(out, server->name);
        buffer_put_string(out, server->database);
        buffer_put_u64(out, server->time_usec);
        buffer_put_u64(out, server->init_usec);
        buffer_put_u64(out, server->position);
        buffer_put_u64(out, server->rules_hash);
        buffer_put_u64(out, server->revision);

        tables_encode(server->tables, server->n_tables, out);
        tables_encode(server->dropped, server->n_dropped, out);

        buffer_put_varint(out, server->n_rules);
        FOREACH_ARRAY(rule, server->rules, server->n_rules)
                table_rule_encode(rule, out);

        buffer_put_varint(out, server->n_excluded);
        FOREACH_ARRAY(id, server->excluded, server->n_excluded)
                buffer_put_u64(out, *id);

        buffer_put_varint(out, server->n_left_out);
        FOREACH_ARRAY(left, server->left_out, server->n_left_out) {
                buffer_put_string(out, left->label);
                buffer_put_string(out, left->reason);
                buffer_put_varint(out, left->is_postponed);
        }

        buffer_put_varint(out, server->n_withheld);
        FOREACH_ARRAY(p, server->withheld, server->n_withheld) {
                buffer_put_u64(out, p->id);
                buffer_put_u64(out, p->restriction);
        }
}

static void server_decode(Cursor *c, uint64_t version, PrepServer *server) {
        server->name = cursor_required_string(c);
        server->database = cursor_required_string(c);
        server->time_usec = cursor_u64(c);
        server->init_usec = cursor_u64(c);
        server->position = cursor_u64(c);
        server->rules_hash = cursor_u64(c);
        server->revision = version > 1 ? cursor_u64(c) : server->time_usec;

        tables_decode(c, server, version, &server->tables, &server->n_tables);
        tables_decode(c, server, version, &server->dropped, &server->n_dropped);

        for (size_t n = cursor_count(c); n > 0 && !c->bad; n--)
                table_rule_decode(c, ARRAY_ADD(server->rules, server->n_rules));

        for (size_t n = cursor_count(c); n > 0 && !c->bad; n--)
                *ARRAY_ADD(server->excluded, server->n_excluded) = cursor_u64(c);

        for (size_t n = cursor_count(c); n > 0 && !c->bad; n--) {
                LeftOut *left = ARRAY_ADD(server->left_out, server->n_left_out);

                left->label = cursor_required_string(c);
                left->reason = cursor_required_string(c);
                left->is_postponed = version > 1 && cursor_varint(c);
        }

        for (size_t n = version > 1 ? cursor_count(c) : 0; n > 0 && !c->bad; n--) {
                WithheldPartition *p = ARRAY_ADD(server->withheld, server->n_withheld);

                p->id = cursor_u64(c);
                p->restriction = cursor_u64(c);
        }
}

static int write_file(const char *path, const char *magic, const Buffer *b, Error *error) {
        int r = checked_file_write(path, magic, b, 0644, error);

        if (r == -EFBIG)
                error_hint(error,
                           "Select fewer tables in the tables setting, or spread the tables over installations that "
                           "differ in hdeid and statedir.");
        return r;
}

int prep_save(const Config *config, const Prep *prep, Error *error) {
        _cleanup_free_ char *path = prep_path(config);
        _cleanup_(buffer_done) Buffer b = {};

        buffer_put_varint(&b, prep->n_servers);
        FOREACH_ARRAY(server, prep->servers, prep->n_servers)
                server_encode(server, &b);
        return write_file(path, MAGIC, &b, error);
}

int prep_load(const Config *config, Prep **ret, Error *error) {
        _cleanup_(prep_freep) Prep *prep = xnew0(Prep, 1);
        _cleanup_free_ char *path = prep_path(config);
        _cleanup_(buffer_done) Buffer storage = {};
        Cursor c = {};
        int r;

        prep->stamp = file_stamp(path);
        r = checked_file_read(path, MAGIC, &storage, &c, error);
        if (r >= 0) {
                for (size_t n = cursor_count(&c); n > 0 && !c.bad; n--)
                        server_decode(&c, checked_record_version(storage.data),
                                      ARRAY_ADD(prep->servers, prep->n_servers));
                r = c.bad ? -EBADMSG : 0;
        }

        if (r == -ENOENT || r == -EBADMSG) {
                error_fill(error, r, MSG_PREP_MISSING, "The prep file %s is %s.", path,
                           r == -ENOENT ? "missing" : "damaged");
                error_hint(error, "Run hdeprep.");
        }
        if (r < 0)
                return r;

        *ret = TAKE_PTR(prep);
        return 0;
}

/* The backup is a checked record. Its payload is the ring's id and one server. */
int prep_copy_save(const ServerConfig *server, sd_id128_t ring_id, const PrepServer *tables, Error *error) {
        _cleanup_free_ char *path = path_resolve(server->folder, "prep");
        _cleanup_(buffer_done) Buffer b = {};

        buffer_put(&b, &ring_id, sizeof ring_id);
        server_encode(tables, &b);
        return write_file(path, COPY_MAGIC, &b, error);
}

bool prep_copy_load(const ServerConfig *server, sd_id128_t ring_id, PrepServer *ret) {
        _cleanup_free_ char *path = path_resolve(server->folder, "prep");
        _cleanup_(prep_server_done) PrepServer tables = {};
        _cleanup_(buffer_done) Buffer storage = {};
        Cursor c;

        if (checked_file_read(path, COPY_MAGIC, &storage, &c, NULL) < 0)
                return false;

        const char *id = cursor_take(&c, sizeof ring_id);
        server_decode(&c, checked_record_version(storage.data), &tables);
        if (c.bad || memcmp(id, &ring_id, sizeof ring_id) != 0)
                return false;

        *ret = TAKE_STRUCT(tables);
        return true;
}

bool prep_is_outdated(const Config *config, const Prep *prep) {
        _cleanup_free_ char *path = prep_path(config);

        return file_stamp(path) != prep->stamp;
}

const PrepServer *prep_server(const Prep *prep, const char *name) {
        FOREACH_ARRAY(server, prep->servers, prep->n_servers)
                if (streq(server->name, name))
                        return server;
        return NULL;
}

static int compare_id(const void *key, const void *element) {
        uint64_t a = *(const uint64_t *) key, b = ((const PrepTable *) element)->table->id;

        return (a > b) - (a < b);
}

const PrepTable *prep_table(const PrepServer *server, uint64_t id) {
        return server->n_tables > 0 ? bsearch(&id, server->tables, server->n_tables, sizeof(PrepTable), compare_id)
                                    : NULL;
}

const PrepTable *prep_table_or_dropped(const PrepServer *server, uint64_t id) {
        FOREACH_ARRAY(t, server->dropped, server->n_dropped)
                if (t->table->id == id)
                        return t;
        return prep_table(server, id);
}

void prep_remove_server(Prep *prep, const char *name) {
        const PrepServer *found = prep_server(prep, name);

        if (!found)
                return;

        PrepServer *server = &prep->servers[found - prep->servers];
        prep_server_done(server);
        *server = prep->servers[--prep->n_servers];
}

void prep_put_server(Prep *prep, PrepServer *server) {
        prep_remove_server(prep, server->name);
        *ARRAY_ADD(prep->servers, prep->n_servers) = TAKE_STRUCT(*server);
}

const LeftOut *prep_left_out(const PrepServer *server, const char *label) {
        FOREACH_ARRAY(left, server->left_out, server->n_left_out)
                if (streq(left->label, label))
                        return left;
        return NULL;
}

bool prep_excludes(const PrepServer *server, uint64_t id) {
        FOREACH_ARRAY(excluded, server->excluded, server->n_excluded)
                if (*excluded == id)
                        return true;
        return false;
}

void prep_add_schemas(const PrepServer *server, char ***schemas) {
        FOREACH_ARRAY(rule, server->rules, server->n_rules)
                if (!strv_contains(*schemas, rule->schema))
                        strv_add(schemas, rule->schema);
        FOREACH_ARRAY(t, server->tables, server->n_tables)
                if (!strv_contains(*schemas, t->table->schema))
                        strv_add(schemas, t->table->schema);
}
