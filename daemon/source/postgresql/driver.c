#include "source/postgresql/driver.h"

#include "base/strv.h"
#include "db/postgresql/objects.h"
#include <stdio.h>

#include "db/postgresql/instance.h"

extern const SourceOps postgresql_source;

ShortText pg_format_position(Position position) {
        ShortText t;

        (void) snprintf(t.s, sizeof t.s, "%" PRIX32 "/%" PRIX32, (uint32_t) (position >> 32), (uint32_t) position);
        return t;
}

Position pg_parse_position(const char *text) {
        char *slash;
        uint64_t high = strtoull(text, &slash, 16);

        return *slash == '/' ? high << 32 | strtoull(slash + 1, NULL, 16) : 0;
}

bool pg_has_decoding_fixes(const PgConnection *c) {
        static const int first_minor[] = {[14] = 18, [15] = 13, [16] = 9, [17] = 5};
        int version = PQserverVersion(c->conn);
        size_t major = (size_t) version / 10000;

        return major >= ELEMENTSOF(first_minor) || version % 10000 >= first_minor[major];
}

static Source *pg_source_free(Source *s) {
        PgSource *p = pg_source(s);

        pg_stop(s);
        pg_snapshot_free(p->snapshot);
        pg_free(p->control);
        catalogue_poll_done(&p->poll);
        free(p->stamp_moment);
        relation_cache_clear(&p->relations);
        partition_index_done(&p->partitions);
        table_pool_done(&p->definitions);
        pg_forget_writers(p);
        free(p->insert_publication);
        free(s->database);
        return mfree(p);
}

static int pg_source_open(const ServerConfig *server, Source **ret, Error *error) {
        PgSource *p = xnew0(PgSource, 1);
        _cleanup_(source_freep) Source *s = &p->source;
        int r;

        *s = (Source){.ops = &postgresql_source, .server = server};
        p->relations.pool = &p->definitions;
        /* No server's own_name has a dash, so this is no other server's publication. */
        p->insert_publication = xasprintf("%s-inserts", server->own_name);

        r = pg_connect(&server->endpoint, PG_SOURCE, &p->control, error);
        if (r >= 0)
                r = pg_query(p->control, "SET lock_timeout = '10s'; SET synchronous_commit = local",
                             "set up the session", NULL, error);
        if (r < 0)
                return r;

        s->database = xstrdup(PQdb(p->control->conn));
        s->hash_kind = pg_hash_kind(p->control);
        s->misses_new_tables = !pg_has_decoding_fixes(p->control);
        *ret = TAKE_PTR(s);
        return 0;
}

static int pg_source_instance(Source *s, ShortText *ret, Error *error) {
        return pg_instance(((PgSource *) s)->control, ret, error);
}

static const SnapshotOps snapshot_ops = {
        .take = pg_snapshot,
        .mark = pg_mark,
        .share = pg_snapshot_share,
        .join = pg_snapshot_join,
        .expire = pg_snapshot_expire,
        .split = pg_split,
        .scan = pg_scan,
        .scan_next = pg_scan_next,
        .scan_raw = pg_scan_raw,
        .sum = pg_sum,
};

static const SlotOps slot_ops = {
        .exists = pg_slot_exists,
        .release = pg_release,
        .drop = pg_drop_slot,
        .drop_statement = pg_drop_slot_statement,
};

static const PublicationOps publication_ops = {
        .publish = pg_publish,
        .check_writers = pg_check_writers,
        .install_trigger = pg_trigger_install,
        .drop = pg_drop_publications,
        .drop_trigger = pg_trigger_drop,
};

/* DDL writes to the WAL, so the stamp stays the same until that grows, or a commit in it becomes visible. */
static int pg_stamp_objects(Source *s, uint64_t *ret, Error *error) {
        PgSource *p = pg_source(s);
        _cleanup_free_ char *moment = xasprintf("%" PRIu64 " %s", p->poll.head, p->poll.head_snapshot ?: "");
        int r = streq_ptr(moment, p->stamp_moment) ? 0 : pg_objects_stamp(p->control, &p->objects_stamp, error);

        if (r < 0)
                return r;
        string_replace(&p->stamp_moment, TAKE_PTR(moment));
        *ret = p->objects_stamp;
        return 0;
}

static int pg_list_objects(Source *s, char *const *schemas, SchemaObjects *ret, Error *error) {
        return pg_objects_read(pg_source(s)->control, schemas, ret, error);
}

static const SourceObjectOps object_ops = {
        .stamp = pg_stamp_objects,
        .list = pg_list_objects,
};

static const SourceSequenceOps sequence_ops = {
        .list = pg_list_sequences,
        .read = pg_read_sequence,
};

const SourceOps postgresql_source = {
        .scheme = "postgresql",
        .snapshot = &snapshot_ops,
        .slot = &slot_ops,
        .publication = &publication_ops,
        .sequences = &sequence_ops,
        .objects = &object_ops,
        .format_position = pg_format_position,
        .check_url = pg_check_url,
        .open = pg_source_open,
        .free = pg_source_free,
        .check = pg_check,
        .instance = pg_source_instance,
        .describe = pg_describe,
        .compare_fingerprints = pg_compare_fingerprints,
        .provision = pg_create_slot,
        .head = pg_head,
        .continues = pg_continues,
        .expect = pg_expect,
        .poll = pg_poll,
        .start = pg_start,
        .next = pg_next,
        .stop = pg_stop,
};
