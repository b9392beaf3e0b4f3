/* Tells a mirror's objects from the destination's own among the dependents of a table. A mirrored one is not handed
 * over with a name, and is no reason for a stop, since it is made equal to the source's afterwards anyway. */

#include "base/strv.h"
#include "sink/postgresql/ddl/dependents.h"

/* $4 and $5 are the dependent's catalogue and OID, as dependents.c gives them. The key or the address is spelled as in
 * db/postgresql/objects.sql. The second column makes a view with the same columns, which no one can read. */
/* clang-format off */
static const char mirrored_sql[] =
        "WITH object (key, address) AS ("
        " SELECT CASE relkind WHEN 'v' THEN 'view ' ELSE 'materialized view ' END || oid::regclass, NULL FROM pg_class"
        "  WHERE $4 = 'pg_class' AND oid = $5::oid AND relkind IN ('v', 'm')"
        " UNION ALL SELECT 'function ' || oid::regprocedure, NULL FROM pg_proc WHERE $4 = 'pg_proc' AND oid = $5"
        " UNION ALL SELECT format('constraint %I on domain %s', conname, contypid::regtype),"
        "  concat_ws(' ', $4, conrelid, 0, conname) FROM pg_constraint WHERE $4 = 'pg_constraint' AND oid = $5"
        " UNION ALL SELECT NULL, concat_ws(' ', $4, relation, 0, name) FROM ("
        "  SELECT indrelid, relname FROM pg_index JOIN pg_class ON oid = indexrelid WHERE $4 = 'pg_class' AND oid = $5"
        "  UNION ALL SELECT tgrelid, tgname FROM pg_trigger WHERE $4 = 'pg_trigger' AND oid = $5"
        "  UNION ALL SELECT polrelid, polname FROM pg_policy WHERE $4 = 'pg_policy' AND oid = $5"
        "  UNION ALL SELECT ev_class, rulename FROM pg_rewrite WHERE $4 = 'pg_rewrite' AND oid = $5"
        "  UNION ALL SELECT stxrelid, stxname FROM pg_statistic_ext WHERE $4 = 'pg_statistic_ext' AND oid = $5"
        " ) attached (relation, name)"
        " UNION ALL SELECT NULL, concat_ws(' ', 'pg_class', adrelid, adnum, 'default') FROM pg_attrdef"
        "  WHERE $4 = 'pg_attrdef' AND oid = $5"
        " UNION ALL SELECT NULL, concat_ws(' ', 'pg_class', $5, substr($4, 9), 'comment') WHERE starts_with($4, 'comment ')"
        " UNION ALL SELECT NULL, concat_ws(' ', 'pg_class', $5, 0, 'row security') WHERE $4 = 'security')"
        " SELECT (SELECT format('CREATE %s %s AS SELECT %s"
        "   WHERE pg_catalog.current_setting(''hde.view_is_about_to_be_replaced'')::bool%s',"
        "  CASE relkind WHEN 'v' THEN 'VIEW' ELSE 'MATERIALIZED VIEW' END, oid::regclass,"
        "  (SELECT string_agg(format('NULL::%s AS %I', format_type(atttypid, atttypmod), attname), ', ' ORDER BY attnum)"
        "   FROM pg_attribute WHERE attrelid = oid AND attnum > 0), CASE relkind WHEN 'm' THEN ' WITH NO DATA' END)"
        "  FROM pg_class WHERE $4 = 'pg_class' AND oid = $5 AND relkind IN ('v', 'm'))"
        " FROM hde.objects o, object WHERE hdeid = $1 AND server = $2 AND destination = $3"
        " AND (o.key = object.key OR o.address = " PG_OBJECT_ADDRESS_PREFIX " || object.address) LIMIT 1";
/* clang-format on */

int pg_dependent_look_up(PgSink *s, const PgSubject *identity, PgDependent *object, Error *error) {
        _cleanup_(PQclearp) PGresult *found = NULL;
        const SinkSpec *spec = &s->base.spec;
        int r;

        r = spec->destination->mirror && object->kind != DEPENDENT_GRANT ? pg_mirror_has_list(s, error) : 0;
        if (r > 0)
                r = pg_query_prepared(s->connection, mirrored_sql,
                                      (const char *[]){spec->config->hdeid, spec->server->name, spec->destination->name,
                                                       identity->catalogue, identity->oid, NULL},
                                      "read the list of hde's objects", &found, error);
        if (r < 0 || PQntuples(found) == 0)
                return r;

        object->is_mirrored = true;
        object->stand_in = xstrdup(pg_get_text(found, 0, 0));
        return 0;
}

int pg_dependents_drop_mirrored(PgSink *s, const PgSubject *subject, Error *error) {
        _cleanup_(pg_dependents_done) PgDependents d = {};
        int r, n_dropped = 0;

        r = s->base.spec.destination->mirror
                    ? pg_dependents_read(s, subject,
                                         DEPENDENT_FOREIGN_KEY | DEPENDENT_CONSTRAINT | DEPENDENT_INDEX |
                                                 DEPENDENT_STATISTICS | DEPENDENT_DEFAULT,
                                         NULL, &d, error)
                    : 0;
        FOREACH_ARRAY(object, d.objects, d.n_objects)
                if (r >= 0 && object->is_mirrored) {
                        r = pg_dependent_drop(s, object, error);
                        n_dropped++;
                }
        return r < 0 ? r : n_dropped;
}
