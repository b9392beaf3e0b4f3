/* A column that the source has dropped stays at the destination, with values that are no longer updated. Its
 * constraints and its default could then refuse rows that the source has accepted, so they are dropped as they were
 * there. Their definitions are kept, in case a later column takes the name. */

#include "base/strv.h"
#include "sink/postgresql/ddl/removed_objects.h"

static int remove_object(PgSink *s, const PgTable *t, const char *column, const PgDependent *object, Error *error) {
        int r = pg_alter_run(s, t, error, "%s", object->drop);

        if (r < 0)
                return r;
        sink_warn(&s->base, "%s is dropped, as column %s.%s was at the source. It was: %s;", object->label,
                  t->sql.table->label, column, object->create);
        return pg_removed_object_store(s, t->sql.name, column, object, error);
}

/* If column $2 has a domain, gives that and the type under all its domains. */
static const char domain_sql[] =
        "WITH RECURSIVE step (own, type, modifier) AS ("
        "  SELECT atttypid, atttypid, atttypmod FROM pg_attribute"
        "   WHERE attrelid = $1 AND attname = $2::text AND attinhcount = 0"
        "  UNION ALL SELECT own, typbasetype, typtypmod FROM step JOIN pg_type ON oid = type WHERE typtype = 'd')"
        " SELECT own::regtype, format_type(type, modifier) FROM step JOIN pg_type ON oid = type"
        " WHERE type <> own AND typtype <> 'd'";

/* Later rows have NULL in the column. If its domain refuses that, the column gets the domain's base type. */
static int remove_domain(PgSink *s, const PgTable *t, const char *column, Error *error) {
        _cleanup_(PQclearp) PGresult *types = NULL;
        _cleanup_(error_done) Error failure = {};
        int r;

        r = pg_query_with(s->connection, domain_sql, (const char *[]){t->oid, column, NULL}, "look for a column",
                          &types, error);
        if (r < 0 || PQntuples(types) == 0)
                return MIN(r, 0);

        const char *domain = PQgetvalue(types, 0, 0), *base = PQgetvalue(types, 0, 1);
        r = pg_alter_run(s, t, &failure, "SELECT NULL::%s", domain);
        if (r != -EIO) {
                if (r < 0)
                        error_move(error, &failure);
                return r;
        }

        _cleanup_free_ char *name = sql_quote_name(column), *change = xasprintf("ALTER COLUMN %s TYPE %s", name, base);
        sink_warn(&s->base,
                  "column %s.%s gets no more values, so its type is now %s instead of %s, which refuses NULL.",
                  t->sql.table->label, column, base, domain);
        return pg_column_change_type(s, t, column, change, error);
}

int pg_column_retire(PgSink *s, PgTable *t, const Alteration *a, Error *error) {
        _cleanup_(pg_dependents_done) PgDependents d = {};
        _cleanup_(strv_freep) char **readers = NULL;
        int r;

        r = pg_dependents_read(s, &(PgSubject){"pg_class", t->oid, a->name}, DEPENDENTS_ALL, NULL, &d, error);
        FOREACH_ARRAY(object, d.objects, d.n_objects) {
                if (r < 0 || object->is_indirect || object->is_mirrored)
                        continue;
                if (pg_dependent_can_refuse(object) || object->kind == DEPENDENT_DEFAULT)
                        r = remove_object(s, t, a->name, object, error);
                else if (object->kind & (DEPENDENTS_IN_THE_WAY | DEPENDENT_GENERATED_COLUMN))
                        strv_add(&readers, object->label);
        }
        if (r < 0)
                return r;

        if (readers) {
                _cleanup_free_ char *list = strv_join(readers, ", ");

                sink_warn(&s->base, "column %s.%s gets no more values, but these use it: %s.", t->sql.table->label,
                          a->name, list);
        }

        r = pg_column_relax(s, t, a, error);
        return r < 0 ? r : remove_domain(s, t, a->name, error);
}
