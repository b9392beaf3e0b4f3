#include "sink/postgresql/ddl/dependents.h"

#include "base/strv.h"
#include "sink/postgresql/ddl/removed_objects.h"

#define DOING "look for dependent objects"
#define FOREIGN_KEY_VIOLATION "23503"
#define CHECK_VIOLATION "23514"
#define DATATYPE_MISMATCH "42804"
#define DUPLICATE_OBJECT "42710"

/* clang-format off */

/* Each of these gives a piece of SQL, which is empty if there is nothing to do. They use the columns of `found`. */
#define COMMENT_ON(type) \
        "coalesce('; COMMENT ON " type " ' || identity || ' IS ' || quote_literal(comment), '')"
#define ENABLE(type, state, table, name) \
        "CASE " state " WHEN 'O' THEN '' ELSE format('; ALTER TABLE %s %s " type " %I', " table "::regclass," \
        " CASE " state " WHEN 'D' THEN 'DISABLE' WHEN 'R' THEN 'ENABLE REPLICA' ELSE 'ENABLE ALWAYS' END, " name ") END"
#define SET_TABLESPACE(type, name, space) \
        "coalesce((SELECT format('; ALTER %s %s SET TABLESPACE %I', " type ", " name ", spcname)" \
        " FROM pg_tablespace WHERE oid = " space "), '')"
#define ROLE(oid) "CASE " oid " WHEN 0 THEN 'PUBLIC' ELSE " oid "::regrole::text END"
/* A new object gets the default privileges of hde's user, which the old one need not have had. */
#define REVOKE_DEFAULTS(type) \
        "format('; REVOKE ALL ON " type " %s FROM PUBLIC%s', identity, (SELECT string_agg(DISTINCT ', ' ||" \
        " grantee::regrole, '') FROM pg_default_acl, aclexplode(defaclacl) WHERE grantee NOT IN (0, defaclrole)))"
#define FREE_NAME(name) "left(" name ", 14) || '_hde_' || id"

/* $1, $2 and $3 are the members of a PgSubject. */
static const char dependents_sql[] =
        "WITH RECURSIVE tree (oid) AS (SELECT $2::oid UNION SELECT inhrelid FROM pg_inherits, tree"
        "  WHERE inhparent = tree.oid AND $3::text <> ''),"
        " subject (class, id, sub) AS (SELECT $1::text::regclass::oid, $2, 0 WHERE $3 = ''"
        "  UNION SELECT 'pg_class'::regclass, attrelid, attnum FROM pg_attribute JOIN tree ON attrelid = tree.oid"
        "   WHERE attname = $3::name"
        "  UNION SELECT 'pg_type'::regclass, unnest(ARRAY[oid, typarray]), 0 FROM pg_type WHERE $3 = '' AND oid ="
        "   CASE $1 WHEN 'pg_type' THEN $2 WHEN 'pg_class' THEN (SELECT reltype FROM pg_class WHERE oid = $2) END),"
        /* It is a view's rule that depends on what the view reads. */
        " edge AS (SELECT DISTINCT CASE WHEN w.oid IS NULL THEN classid ELSE 'pg_class'::regclass END::regclass class,"
        "  coalesce(ev_class, objid) id, objsubid sub"
        "  FROM subject s JOIN pg_depend ON refclassid = s.class AND refobjid = s.id AND s.sub IN (0, refobjsubid)"
        "  LEFT JOIN pg_rewrite w ON classid = 'pg_rewrite'::regclass AND w.oid = objid AND rulename = '_RETURN'"
        "  WHERE deptype IN ('n', 'a')),"
        " found AS (SELECT class, id, sub, type, identity, type || ' ' || identity label,"
        "  (SELECT description FROM pg_description WHERE (classoid, objoid, objsubid) = (class, id, sub)) comment"
        "  FROM edge, pg_identify_object(class, id, sub) WHERE (class, id, sub) <> ($1::regclass, $2, 0)),"
        /* The subject and its columns, for the properties that pg_depend does not list. */
        " part (sub, name, acl, owner, type, identity) AS ("
        "  SELECT 0, NULL::text, relacl, relowner, 'TABLE', oid::regclass::text FROM pg_class"
        "   WHERE $1 = 'pg_class' AND oid = $2 AND $3 = ''"
        "  UNION ALL SELECT attnum, quote_ident(attname), attacl, relowner, 'TABLE', c.oid::regclass::text"
        "   FROM pg_class c JOIN pg_attribute ON attrelid = c.oid WHERE $1 = 'pg_class' AND c.oid = $2"
        "   AND attnum > 0 AND NOT attisdropped AND $3 IN ('', attname)"
        "  UNION ALL SELECT 0, NULL, coalesce(proacl, acldefault('f', proowner)), proowner, 'ROUTINE',"
        "   oid::regprocedure::text FROM pg_proc WHERE $1 = 'pg_proc' AND oid = $2)"

        /* One query for each kind of object. What a partition has from its parent comes and goes with the parent's. */
        " SELECT 1, class::text, id, label, label, NULL::text, false, false, 'DROP ' || upper(type) || ' ' || identity,"
        " format('CREATE %s %s%s%s AS %s%s', upper(type), identity,"
        "  (SELECT ' USING ' || quote_ident(amname) FROM pg_am WHERE oid = relam),"
        "  ' WITH (' || array_to_string(reloptions, ', ') || ')', rtrim(pg_get_viewdef(id), ';'),"
        "  CASE relkind WHEN 'm' THEN ' WITH NO DATA' END),"
        " " SET_TABLESPACE("upper(type)", "identity", "reltablespace") " || " REVOKE_DEFAULTS("TABLE")
        " || format('; ALTER TABLE %s OWNER TO %s', identity, relowner::regrole),"
        " CASE WHEN relkind = 'm' AND relispopulated THEN 'REFRESH ' || label END, NULL::text"
        " FROM found JOIN pg_class ON class = tableoid AND id = oid WHERE relkind IN ('v', 'm') AND sub = 0"

        " UNION ALL"
        " SELECT 2, class::text, id, 'function ' || pronamespace::regnamespace || '.' || quote_ident(proname), label,"
        " NULL, false, false, 'DROP ROUTINE ' || identity, pg_get_functiondef(id),"
        " " REVOKE_DEFAULTS("ROUTINE") " || format('; ALTER ROUTINE %s OWNER TO %s', identity, proowner::regrole)"
        " || " COMMENT_ON("ROUTINE") ", NULL, NULL"
        " FROM found JOIN pg_proc ON class = tableoid AND id = oid WHERE prokind <> 'a'"

        " UNION ALL"
        " SELECT 4, class::text, id, 'rule ' || quote_ident(rulename), label, NULL, ev_class = $2, false,"
        " 'DROP RULE ' || identity, rtrim(pg_get_ruledef(id), ';'),"
        " " ENABLE("RULE", "ev_enabled", "ev_class", "rulename") " || " COMMENT_ON("RULE") ", NULL, NULL"
        " FROM found JOIN pg_rewrite ON class = tableoid AND id = oid"

        " UNION ALL"
        " SELECT 8, class::text, id, 'trigger ' || quote_ident(tgname), label,"
        " replace(pg_get_triggerdef(id), ' ON ' || tgrelid::regclass || ' ', ' '), tgrelid = $2, false,"
        " 'DROP TRIGGER ' || identity, pg_get_triggerdef(id),"
        " " ENABLE("TRIGGER", "tgenabled", "tgrelid", "tgname") " || " COMMENT_ON("TRIGGER") ", NULL, NULL"
        " FROM found JOIN pg_trigger ON class = tableoid AND id = oid WHERE NOT tgisinternal AND tgparentid = 0"

        " UNION ALL"
        " SELECT 16, class::text, id, 'policy ' || quote_ident(polname), label, polname || body, polrelid = $2, false,"
        " 'DROP POLICY ' || identity, 'CREATE POLICY ' || identity || body, " COMMENT_ON("POLICY") ", NULL, NULL"
        " FROM found JOIN pg_policy ON class = tableoid AND id = oid, format(' AS %s FOR %s TO %s%s%s',"
        "  CASE WHEN polpermissive THEN 'PERMISSIVE' ELSE 'RESTRICTIVE' END, CASE polcmd WHEN 'r' THEN 'SELECT'"
        "  WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE' WHEN 'd' THEN 'DELETE' ELSE 'ALL' END,"
        "  (SELECT string_agg(" ROLE("r") ", ', ') FROM unnest(polroles) r),"
        "  ' USING (' || pg_get_expr(polqual, polrelid) || ')',"
        "  ' WITH CHECK (' || pg_get_expr(polwithcheck, polrelid) || ')') body"

        " UNION ALL"
        " SELECT CASE contype WHEN 'f' THEN 32 WHEN 'p' THEN 128 ELSE 64 END, class::text, id,"
        " 'constraint ' || quote_ident(conname), 'constraint ' || identity, body, conrelid = $2,"
        " contype IN ('p', 'u', 'x'), format('%s DROP CONSTRAINT %I', alter_it, conname),"
        " format('%s ADD CONSTRAINT %I %s', alter_it, conname, body),"
        " coalesce(format('; COMMENT ON CONSTRAINT %I ON %s IS ', conname, holder) || quote_literal(comment), ''),"
        " CASE WHEN contype IN ('c', 'f') AND convalidated"
        "  THEN format('%s VALIDATE CONSTRAINT %I', alter_it, conname) END,"
        " format('%s RENAME CONSTRAINT %I TO %I', alter_it, conname, " FREE_NAME("conname") ")"
        " FROM found JOIN pg_constraint ON class = tableoid AND id = oid, pg_get_constraintdef(id) body,"
        "  concat(CASE conrelid WHEN 0 THEN 'DOMAIN ' || contypid::regtype ELSE conrelid::regclass::text END) holder,"
        "  concat('ALTER ', CASE WHEN conrelid <> 0 THEN 'TABLE ' END, holder) alter_it"
        " WHERE contype IN ('c', 'f', 'p', 'u', 'x') AND conparentid = 0 AND coninhcount = 0"

        /* The definition of a partitioned table's index says ONLY, which would leave the partitions without one. */
        " UNION ALL"
        " SELECT 256, class::text, id, 'index ' || quote_ident(relname), 'index ' || identity, indisunique || body,"
        " indrelid = $2, indisunique, 'DROP INDEX ' || identity, head || indrelid::regclass || body,"
        " " SET_TABLESPACE("'INDEX'", "identity", "reltablespace") " || " COMMENT_ON("INDEX") ", NULL,"
        " format('ALTER INDEX %s RENAME TO %I', identity, " FREE_NAME("relname") ")"
        " FROM found JOIN pg_class c ON class = c.tableoid AND id = c.oid JOIN pg_index ON indexrelid = id,"
        "  format('CREATE %sINDEX %I ON ', CASE WHEN indisunique THEN 'UNIQUE ' END, relname) head,"
        "  substr(pg_get_indexdef(id), 1 + length(head || CASE relkind WHEN 'I' THEN 'ONLY ' ELSE '' END"
        "   || indrelid::regclass)) body WHERE NOT relispartition"

        " UNION ALL"
        " SELECT 512, class::text, id, label, label, pg_get_statisticsobjdef_columns(id), stxrelid = $2, false,"
        " 'DROP STATISTICS ' || identity, pg_get_statisticsobjdef(id),"
        " format('; ALTER STATISTICS %s OWNER TO %s', identity, stxowner::regrole) || " COMMENT_ON("STATISTICS") ","
        " NULL, format('ALTER STATISTICS %s RENAME TO %I', identity, " FREE_NAME("stxname") ")"
        " FROM found JOIN pg_statistic_ext ON class = tableoid AND id = oid"

        " UNION ALL"
        " SELECT 1024, class::text, id, 'default' || CASE $3 WHEN '' THEN ' for ' || quote_ident(attname) ELSE '' END,"
        " format('the default of %s.%I', adrelid::regclass, attname), 'default ' || attname, adrelid = $2, false,"
        " alter_it || ' DROP DEFAULT', alter_it || ' SET DEFAULT ' || pg_get_expr(adbin, adrelid),"
        " coalesce((SELECT string_agg(format('; ALTER SEQUENCE %s OWNED BY %s.%I', objid::regclass, adrelid::regclass,"
        "  attname), '') FROM pg_depend JOIN pg_sequence ON classid = 'pg_class'::regclass AND objid = seqrelid"
        "  WHERE (refclassid, refobjid, refobjsubid, deptype) = ('pg_class'::regclass, adrelid, adnum, 'a')), ''),"
        " NULL, NULL FROM found JOIN pg_attrdef d ON class = d.tableoid AND id = d.oid"
        " JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum),"
        "  format('ALTER TABLE %s ALTER COLUMN %I', adrelid::regclass, attname) alter_it"
        " WHERE attgenerated = '' AND (attinhcount = 0 OR adrelid = $2)"

        " UNION ALL"
        " SELECT DISTINCT 2048, 'grant ' || sub, $2, format('grant of %s%s to %s', privilege_type,"
        "  CASE WHEN $3 = '' THEN ' (' || name || ')' END, who),"
        " format('the grant of %s on %s to %s', what, identity, who), what || who || is_grantable, true, false,"
        " format('REVOKE %s ON %s %s FROM %s CASCADE', what, type, identity, who),"
        " format('GRANT %s ON %s %s TO %s%s', what, type, identity, who,"
        "  CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END), NULL, NULL, NULL"
        " FROM part, aclexplode(acl), concat(privilege_type, ' (' || name || ')') what,"
        "  concat(" ROLE("grantee") ") who WHERE grantee <> owner"

        " UNION ALL"
        " SELECT 4096, 'comment ' || sub, $2, concat('comment', CASE WHEN $3 = '' THEN ' on ' || name END),"
        " concat('the comment on ', identity, '.' || name), concat('comment ', name), true, false, NULL,"
        " format('COMMENT ON %s %s%s IS %L', CASE WHEN sub > 0 THEN 'COLUMN' WHEN relkind = 'v' THEN 'VIEW'"
        "  WHEN relkind = 'm' THEN 'MATERIALIZED VIEW' ELSE 'TABLE' END, identity, '.' || name, description),"
        " NULL, NULL, NULL FROM part"
        " JOIN pg_description ON (classoid, objoid, objsubid) = ('pg_class'::regclass, $2, sub)"
        " JOIN pg_class ON oid = $2 WHERE type = 'TABLE'"

        " UNION ALL"
        " SELECT 8192, 'security', $2, 'row-level security', 'the row-level security of ' || identity,"
        " 'security ' || relforcerowsecurity, true, false, NULL, format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY%s',"
        "  identity, CASE WHEN relforcerowsecurity THEN ', FORCE ROW LEVEL SECURITY' END), NULL, NULL, NULL"
        " FROM part JOIN pg_class ON oid = $2 WHERE type = 'TABLE' AND sub = 0 AND relrowsecurity"

        " UNION ALL"
        " SELECT 16384, 'owner', $2, 'owner ' || owner::regrole, 'the owner of ' || identity, 'owner ' || owner, true,"
        " false, NULL, format('ALTER TABLE %s OWNER TO %s', identity, owner::regrole), NULL, NULL, NULL"
        " FROM part JOIN pg_class ON oid = $2 WHERE type = 'TABLE' AND sub = 0 AND relkind IN ('r', 'p')"
        " AND pg_get_userbyid(owner) <> current_user"

        /* Up to PostgreSQL 14 it is the generated column itself that depends on the others, and later its
         * expression. */
        " UNION ALL"
        " SELECT 32768, class::text, id, '" SINK_GENERATED_COLUMN_KEY "' || attname,"
        " format('generated column %s.%I', attrelid::regclass, attname),"
        " NULL, true, false, NULL, NULL, NULL, NULL, NULL"
        " FROM found LEFT JOIN pg_attrdef d ON class = d.tableoid AND id = d.oid JOIN pg_attribute"
        " ON attrelid = coalesce(adrelid, id) AND attnum = coalesce(adnum, sub)"
        " WHERE attrelid = $2 AND attgenerated <> '' AND $3 NOT IN ('', attname)"

        " UNION ALL"
        " SELECT 65536, class::text, id, coalesce('publication ' || pubname, label),"
        " coalesce('publication ' || quote_ident(pubname), label), 'publication ' || pubname, false, false,"
        " NULL, NULL, NULL, NULL, NULL"
        " FROM found LEFT JOIN pg_publication_rel r ON class = r.tableoid AND id = r.oid"
        " LEFT JOIN pg_publication p ON p.oid = prpubid"
        " WHERE type IN ('table', 'foreign table', 'aggregate', 'publication relation')"
        "  OR type LIKE '% column' AND id <> $2"

        /* A foreign key is dropped before the key that it refers to, and a newer object before an older one. */
        " ORDER BY 1, 3 DESC, 4";

/* clang-format on */

enum {
        FIELD_KIND,
        FIELD_CATALOGUE,
        FIELD_OID,
        FIELD_KEY,
        FIELD_LABEL,
        FIELD_SHAPE,
        FIELD_ATTACHED,
        FIELD_UNIQUE,
        FIELD_DROP,
        FIELD_CREATE,
        FIELD_ADORN,
        FIELD_FINISH,
        FIELD_FREE_NAME,
};

void pg_dependents_done(PgDependents *d) {
        FOREACH_ARRAY(object, d->objects, d->n_objects) {
                free(object->id);
                free(object->key);
                free(object->label);
                free(object->shape);
                free(object->drop);
                free(object->create);
                free(object->adorn);
                free(object->finish);
                free(object->free_name);
                free(object->stand_in);
        }
        free(d->objects);
        *d = (PgDependents){};
}

typedef struct DependentSearch {
        PgSink *sink;
        PgDependents *found;
        char **entered; /* the ids of the views and functions that were searched; they can depend on each other */
} DependentSearch;

static void dependent_search_done(DependentSearch *search) {
        strv_free(search->entered);
}

static PgDependent *find_by_id(const PgDependents *d, const char *id) {
        FOREACH_ARRAY(object, d->objects, d->n_objects)
                if (streq(object->id, id))
                        return object;
        return NULL;
}

static PgDependent dependent_of_row(const PGresult *rows, int row, const char *id, bool is_indirect) {
        return (PgDependent){
                .kind = (PgDependentKind) pg_get_u64(rows, row, FIELD_KIND),
                .id = xstrdup(id),
                .key = xstrdup(PQgetvalue(rows, row, FIELD_KEY)),
                .label = xstrdup(PQgetvalue(rows, row, FIELD_LABEL)),
                .shape = xstrdup(pg_get_text(rows, row, FIELD_SHAPE)),
                .is_attached = !is_indirect && pg_get_bool(rows, row, FIELD_ATTACHED),
                .is_indirect = is_indirect,
                .is_unique = pg_get_bool(rows, row, FIELD_UNIQUE),
                .drop = xstrdup(pg_get_text(rows, row, FIELD_DROP)),
                .create = xstrdup(pg_get_text(rows, row, FIELD_CREATE)),
                .adorn = xstrdup(pg_get_text(rows, row, FIELD_ADORN)),
                .finish = xstrdup(pg_get_text(rows, row, FIELD_FINISH)),
                .free_name = xstrdup(pg_get_text(rows, row, FIELD_FREE_NAME)),
        };
}

/* Adds each object after those that depend on it. */
static int search_dependents(DependentSearch *search, const PgSubject *subject, PgDependentKind kinds,
                             char *const *keys, bool is_indirect, Error *error) {
        _cleanup_(PQclearp) PGresult *rows = NULL;
        int r;

        r = pg_query_prepared(search->sink->connection, dependents_sql,
                              (const char *[]){subject->catalogue, subject->oid, subject->column ?: "", NULL}, DOING,
                              &rows, error);
        if (r < 0)
                return r;

        for (int row = 0; row < PQntuples(rows); row++) {
                PgSubject inner = {PQgetvalue(rows, row, FIELD_CATALOGUE), PQgetvalue(rows, row, FIELD_OID)};
                PgDependentKind kind = (PgDependentKind) pg_get_u64(rows, row, FIELD_KIND);
                const char *key = PQgetvalue(rows, row, FIELD_KEY);
                _cleanup_free_ char *id =
                        xasprintf("%s %s %s", inner.catalogue, inner.oid, kind == DEPENDENT_GRANT ? key : "");

                if (!(kind & kinds) || (keys && !strv_contains(keys, key)) || find_by_id(search->found, id) ||
                    strv_contains(search->entered, id))
                        continue;

                size_t n_before = search->found->n_objects;
                if (kind & (DEPENDENT_VIEW | DEPENDENT_FUNCTION)) {
                        strv_add(&search->entered, id);
                        r = search_dependents(search, &inner, DEPENDENTS_ALL, NULL, /* is_indirect= */ true, error);
                        if (r < 0)
                                return r;
                }

                PgDependent *object = ARRAY_ADD(search->found->objects, search->found->n_objects);
                *object = dependent_of_row(rows, row, id, is_indirect);
                r = pg_dependent_look_up(search->sink, &inner, object, error);
                if (r < 0)
                        return r;

                /* A function that no longer fits has no stand-in to keep its grants. */
                for (PgDependent *part = search->found->objects + n_before; part < object; part++)
                        if (kind == DEPENDENT_FUNCTION && part->kind == DEPENDENT_GRANT)
                                part->is_mirrored = part->is_mirrored || object->is_mirrored;
        }
        return 0;
}

int pg_dependents_read(PgSink *s, const PgSubject *subject, PgDependentKind kinds, char *const *keys, PgDependents *d,
                       Error *error) {
        _cleanup_(dependent_search_done) DependentSearch search = {s, d};
        int r;

        /* Planning the query takes ten times as long as running it, and readers are locked out meanwhile. */
        r = pg_query(s->connection, "SET LOCAL plan_cache_mode = force_generic_plan", DOING, NULL, error);
        if (r >= 0)
                r = search_dependents(&search, subject, kinds, keys, /* is_indirect= */ false, error);
        return r < 0 ? r : pg_query(s->connection, "SET LOCAL plan_cache_mode TO DEFAULT", DOING, NULL, error);
}

/* Runs SQL, and undoes all of it if the server refuses a part. */
static int run_guarded(PgSink *s, const char *sql, const char *doing, Error *error) {
        _cleanup_free_ char *wrapped = pg_user_path_wrap(s->connection, sql);
        _cleanup_free_ char *guarded = xasprintf("SAVEPOINT dependent; %s; RELEASE dependent", wrapped);
        int r = pg_query(s->connection, guarded, doing, NULL, error);

        if (r != -EACCES && r != -EIO)
                return r;

        s->lost = pg_query(s->connection, "ROLLBACK TO dependent; RELEASE dependent", doing, NULL, NULL) < 0;
        if (error)
                error->code = r == -EACCES ? MSG_DESTINATION_PRIVILEGE : MSG_DESTINATION_TABLE;
        return r;
}

static void hint_at_object(const PgSink *s, const PgDependent *object, int r, Error *error) {
        if (r == -EACCES)
                error_hint(error,
                           "Make user %s a member of the role that owns it there. Or drop %s there, and make it anew "
                           "once the sender has gone on. Then start the sender again.",
                           s->user, object->label);
        else if (r == -EIO)
                error_hint(error,
                           "Nothing was changed. Drop %s there, start the sender again, and then make it anew to fit.",
                           object->label);
}

int pg_dependent_drop(PgSink *s, const PgDependent *object, Error *error) {
        _cleanup_free_ char *doing = xasprintf("take %s out of the way of a schema change", object->label);
        /* A view's grants go with it, and whoever may drop the view need not be able to revoke them. */
        bool is_needless = !object->drop || (object->kind == DEPENDENT_GRANT && object->is_indirect);
        int r = is_needless ? 0 : run_guarded(s, object->drop, doing, error);

        hint_at_object(s, object, r, error);
        return r;
}

int pg_dependents_drop(PgSink *s, const PgDependents *d, Error *error) {
        int r = 0;

        for (size_t i = 0; i < d->n_objects && r >= 0; i++)
                r = pg_dependent_drop(s, &d->objects[i], error);
        return r;
}

/* While tables are copied or repaired, their rows are of different ages and need not satisfy a constraint. */
static int create_not_valid(PgSink *s, const PgDependent *object, const char *doing, Error *error) {
        _cleanup_free_ char *sql = xasprintf("%s NOT VALID%s", object->create, object->adorn);
        _cleanup_free_ char *attempt = NULL;
        _cleanup_(buffer_done) Buffer block = {};
        int r;

        r = run_guarded(s, sql, doing, error);
        if (r < 0)
                return r;

        attempt = xasprintf("BEGIN %s; EXCEPTION WHEN OTHERS THEN END", object->finish);
        buffer_puts(&block, "DO ");
        pg_put_literal(&block, attempt);
        strv_add(&s->before_commit, buffer_string(&block));
        sink_warn(&s->base,
                  "the rows did not satisfy %s when hde made it again, so it may be NOT VALID now. Once the "
                  "destination has caught up, run there: %s;",
                  object->label, object->finish);
        return 0;
}

/* A materialized view that this transaction has made before is still unpopulated, but must not stay so. */
static void defer_refresh(PgSink *s, const PgDependent *view) {
        _cleanup_free_ char *refresh = xasprintf("REFRESH %s", view->label);

        if (view->finish || strv_contains(s->before_commit, refresh))
                strv_add(&s->before_commit, refresh);
}

static int create_object(PgSink *s, const PgDependent *object, Error *error) {
        _cleanup_free_ char *doing = xasprintf("make %s again after a schema change", object->label);
        _cleanup_free_ char *sql = xasprintf("%s%s", object->create, object->adorn ?: "");
        int r = run_guarded(s, sql, doing, error);

        if (r != -EIO || !object->finish || object->is_mirrored ||
            !(pg_failed_with(s->connection, FOREIGN_KEY_VIOLATION) || pg_failed_with(s->connection, CHECK_VIOLATION)))
                return r;

        if (error)
                error_done(error);
        return create_not_valid(s, object, doing, error);
}

static bool has_unlike_ends(const PgSink *s, const PgDependent *object, int r) {
        return r == -EIO && object->kind == DEPENDENT_FOREIGN_KEY && pg_failed_with(s->connection, DATATYPE_MISMATCH);
}

int pg_dependent_create(PgSink *s, const PgDependent *object, Error *error) {
        int r = object->create ? create_object(s, object, error) : 0;

        if (r == -EIO && object->is_mirrored) {
                _cleanup_free_ char *sql = object->stand_in ? xasprintf("%s%s", object->stand_in, object->adorn) : NULL;

                if (error)
                        error_done(error);
                return sql ? run_guarded(s, sql, "keep the place of a view", error) : 0;
        }

        /* The source has changed both tables, and hde alters one at a time. */
        if (has_unlike_ends(s, object, r)) {
                if (error)
                        error_done(error);
                sink_warn(&s->base, "%s is dropped until the types at its two ends fit again. It was: %s;",
                          object->label, object->create);
                return pg_removed_object_store(s, "", "", object, error);
        }

        if (r >= 0 && object->kind == DEPENDENT_VIEW && !object->is_mirrored)
                defer_refresh(s, object);
        hint_at_object(s, object, r, error);
        return r;
}

int pg_dependents_create(PgSink *s, const PgDependents *d, Error *error) {
        int r = 0;

        for (size_t i = d->n_objects; i > 0 && r >= 0; i--)
                r = pg_dependent_create(s, &d->objects[i - 1], error);
        return r;
}

static int restore_foreign_keys(PgSink *s, Error *error) {
        _cleanup_(pg_dependents_done) PgDependents d = {};
        int r = pg_removed_objects_read(s, "", "", /* forget= */ true, &d, error);

        for (size_t i = 0; i < d.n_objects && r >= 0; i++) {
                _cleanup_(error_done) Error failure = {};

                r = create_object(s, &d.objects[i], &failure);
                if (r >= 0 || (r == -EIO && pg_failed_with(s->connection, DUPLICATE_OBJECT)))
                        r = 0;
                else if (r == -EIO || r == -EACCES)
                        r = pg_removed_object_store(s, "", "", &d.objects[i], error);
                else
                        error_move(error, &failure);
        }
        return r;
}

int pg_dependents_finish(PgSink *s, Error *error) {
        int r = s->altered_in == s->n_transactions && s->in_transaction ? restore_foreign_keys(s, error) : 0;
        _cleanup_(strv_freep) char **statements = TAKE_PTR(s->before_commit);

        STRV_FOREACH(sql, statements) {
                _cleanup_free_ char *doing = xasprintf("run \"%s\" after a schema change", *sql);

                /* Of a view that was made twice, only the second time counts. */
                if (r < 0 || strv_contains(sql + 1, *sql))
                        continue;
                r = run_guarded(s, *sql, doing, error);
                if (r == -EIO || r == -EACCES)
                        error_hint(error, "Nothing was changed. Drop that object there, start the sender again, and "
                                          "then make it anew to fit.");
        }
        s->failed = s->failed || r < 0;
        return r;
}
