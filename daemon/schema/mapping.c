#include "schema/mapping.h"

#include "base/checksum.h"
#include "base/strv.h"
#include "change/table_types.h"

void error_name_row(Error *error, const Change *change) {
        const Value *row = change_identity(change);
        _cleanup_free_ char *key = row ? row_describe_key(change->table, row) : NULL;

        if (!error)
                return;
        if (key)
                error_detail(error, "The row is %s.%s%s", key, error->detail ? " " : "",
                             error->detail ? error->detail : "");
        error_table(error, change->table->label);
}

uint64_t mapping_hash(const Table *source, const TableRule *rule, const SendRule *send,
                      const DestinationConfig *destination) {
        _cleanup_(strv_freep) char **used = NULL, **tested = NULL;
        _cleanup_(buffer_done) Buffer b = {};

        buffer_put_strv(&b, rule->columns);
        buffer_put_string(&b, rule->origin);
        buffer_put_string(&b, send->where);
        buffer_put_string(&b, send->as_schema);
        buffer_put_string(&b, send->as_name);

        if (send->where)
                (void) filter_parse(send->where, &tested, &used, NULL);
        STRV_FOREACH(name, tested) {
                int i = table_find_column(source, *name);

                buffer_put_varint(&b, i >= 0 ? source->columns[i].id : 0);
        }
        STRV_FOREACH(name, used) {
                const FilterVariable *variable =
                        filter_variable_find(destination->variables, destination->n_variables, *name);

                buffer_put_string(&b, variable ? variable->value : NULL);
        }
        return checksum(b.data, b.size, 0);
}

static int choose_columns(Mapping *mapping, const TableRule *rule, Error *error) {
        const Table *source = mapping->source;
        _cleanup_(table_freep) Table *all = table_copy(source);
        Table *table = mapping->table;

        /* With `columns`, generated columns are left out, since they may depend on a column that is not sent. */
        if (!rule->columns) {
                table->derived = TAKE_PTR(all->derived);
                table->n_derived = all->n_derived;
                all->n_derived = 0;
        }
        table_copy_types(table, source);
        table->last_id = source->last_id;

        for (size_t i = 0; i < source->n_columns; i++) {
                const Column *column = &source->columns[i];

                if (!rule->columns || strv_contains(rule->columns, column->name)) {
                        table_add_column(table, column);
                        *ARRAY_ADD(mapping->from, mapping->n_from) = i;
                } else if (column->key > 0 && source->identity == IDENTITY_KEY && !rule->insert_only) {
                        error_fill(error, -EINVAL, MSG_TABLE_UNUSABLE,
                                   "\"columns\" leaves out %s, which is part of the key.", column->name);
                        error_hint(error, "Add it: the destination finds rows by their key.");
                        return -EINVAL;
                }
        }

        table_prune_types(table);

        /* If only a part of the key is sent, the destination's table has no key. */
        if (table->n_keys < source->n_keys) {
                FOREACH_ARRAY(column, table->columns, table->n_columns)
                        column->key = 0;
                table->n_keys = 0;
        }
        return 0;
}

static int add_origin(Mapping *mapping, const char *name, const ServerConfig *server, Error *error) {
        Table *table = mapping->table;
        uint32_t last_key = 0;

        if (table_find_column(table, name) >= 0) {
                error_fill(error, -EINVAL, MSG_TABLE_UNUSABLE, "\"origin\" names %s, which is a column of the source.",
                           name);
                error_hint(error, "Choose a name that only the destination has.");
                return -EINVAL;
        }

        FOREACH_ARRAY(column, table->columns, table->n_columns)
                last_key = MAX(last_key, column->key);

        Column origin = {.name = (char *) name,
                         .type = "text",
                         .kind = KIND_TEXT,
                         .not_null = true,
                         .key = last_key > 0 ? last_key + 1 : 0};
        mapping->spec.origin = table_add_column(table, &origin)->name;
        mapping->origin = value_of(server->name, strlen(server->name));
        return 0;
}

int mapping_new(const Table *source, const TableRule *rule, const SendRule *send, const ServerConfig *server,
                const DestinationConfig *destination, Mapping **ret, Error *error) {
        _cleanup_(mapping_freep) Mapping *mapping = xnew0(Mapping, 1);
        int r;

        mapping->source = source;
        mapping->table = table_new(source->id, source->dialect, send->as_schema ? send->as_schema : source->schema,
                                   send->as_name ? send->as_name : source->name);
        mapping->table->identity = source->identity;
        mapping->table->revision = source->revision;
        mapping->spec.table = mapping->table;

        r = choose_columns(mapping, rule, error);
        if (r >= 0 && rule->origin)
                r = add_origin(mapping, rule->origin, server, error);
        if (r >= 0 && send->where)
                r = filter_new(send->where, source, destination->variables, destination->n_variables, &mapping->filter,
                               error);
        if (r < 0)
                return r;

        mapping->whole = xnew0(Value, source->n_columns);
        mapping->before = xnew0(Value, mapping->table->n_columns);
        mapping->after = xnew0(Value, mapping->table->n_columns);
        *ret = TAKE_PTR(mapping);
        return 0;
}

int mapping_of_prepared(const PrepTable *t, const ServerConfig *server, const DestinationConfig *destination,
                        Mapping **ret, Error *error) {
        return mapping_new(t->table, &t->rule, rule_send_to(&t->rule, destination), server, destination, ret, error);
}

void mapping_advance(Mapping *mapping, const Table *later) {
        const Table *source = mapping->source;
        bool has_origin = mapping->spec.origin;

        if (!table_same_key(mapping->table, later))
                return;

        table_free(mapping->table);
        mapping->spec.table = mapping->table = table_copy(later);
        mapping->table->identity = source->identity;
        mapping->n_from = later->n_columns - has_origin;
        if (has_origin)
                mapping->spec.origin = mapping->table->columns[mapping->n_from].name;

        free(mapping->from);
        free(mapping->before);
        free(mapping->after);
        mapping->from = xnew0(size_t, mapping->n_from);
        mapping->before = xnew0(Value, later->n_columns);
        mapping->after = xnew0(Value, later->n_columns);

        for (size_t i = 0; i < mapping->n_from; i++) {
                Column *column = &mapping->table->columns[i];
                const Column *earlier = table_column_by_id(source, column->id);

                mapping->from[i] = earlier ? (size_t) (earlier - source->columns) : MAPPING_FILL;
                column->not_null = column->not_null && (earlier ? earlier->not_null : column->fill != NULL);
        }
}

Mapping *mapping_with_derived(const Mapping *plain) {
        const Table *old = plain->table;
        Mapping *mapping = xnew0(Mapping, 1);
        Table *source = table_copy(plain->source), *table = table_new(old->id, old->dialect, old->schema, old->name);

        *mapping = (Mapping){
                .source = source, .own_source = source, .table = table, .spec.table = table, .origin = plain->origin};
        table->identity = old->identity;
        for (size_t i = 0; i < plain->n_from; i++) {
                table_add_column(table, &old->columns[i]);
                *ARRAY_ADD(mapping->from, mapping->n_from) = plain->from[i];
        }
        FOREACH_ARRAY(d, old->derived, old->n_derived) {
                Column column = {d->name,
                                 d->type,
                                 d->id,
                                 d->kind,
                                 .has_amounts = d->has_amounts,
                                 .amount_digits = d->amount_digits,
                                 .is_derived = true};

                *ARRAY_ADD(mapping->from, mapping->n_from) = source->n_columns;
                table_add_column(source, &column);
                table_add_column(table, &column);
        }
        if (plain->spec.origin)
                mapping->spec.origin = table_add_column(table, &old->columns[plain->n_from])->name;

        mapping->whole = xnew0(Value, source->n_columns);
        mapping->before = xnew0(Value, table->n_columns);
        mapping->after = xnew0(Value, table->n_columns);
        return mapping;
}

Mapping *mapping_free(Mapping *mapping) {
        if (!mapping)
                return NULL;
        table_free(mapping->table);
        table_free(mapping->own_source);
        filter_free(mapping->filter);
        free(mapping->from);
        free(mapping->whole);
        free(mapping->before);
        free(mapping->after);
        return mfree(mapping);
}

static int value_is_lacking(const Change *change, const char *column, Error *error) {
        error_fill(error, -ENODATA, MSG_DESTINATION_REJECTED,
                   "A change of %s needs %s%s, which the WAL does not contain.", change->table->label,
                   column ? "the value of column " : "a value that its filter tests", column ? column : "");
        error_hint(error, "Run: ALTER TABLE %s REPLICA IDENTITY FULL; Then run hdeprep and hdectl resync.",
                   change->table->label);
        error_name_row(error, change);
        return -ENODATA;
}

/* Returns 0 if neither the old nor the new row passes. */
static int apply_filter(const Mapping *mapping, Change *c, Error *error) {
        /* Without an old row, the key is unchanged, and the filter tests nothing else. */
        int was = c->op == OP_UPDATE || c->op == OP_DELETE ? filter_matches(mapping->filter, change_identity(c)) : 0;
        int is = c->after ? filter_matches(mapping->filter, c->after) : 0;

        if (was < 0 || is < 0)
                return value_is_lacking(c, NULL, error);

        if (c->op == OP_UPDATE && was && !is) {
                c->op = OP_DELETE;
                c->after = NULL;
        } else if (c->op == OP_UPDATE && !was && is) {
                c->op = OP_INSERT;
                c->before = NULL;
        }
        return was || is;
}

static int check_text(const Column *column, const Value *value, const Change *change, Error *error) {
        if (value->state != VALUE_PRESENT || utf8_is_valid(value->data, value->size))
                return 0;

        error_fill(error, -EILSEQ, MSG_DESTINATION_REJECTED,
                   "Column %s of %s holds bytes that are not valid in the source's encoding.", column->name,
                   change->table->label);
        error_hint(error, "Correct the value at the source, then run hdectl resync for this table.");
        error_name_row(error, change);
        return -EILSEQ;
}

int mapping_check_text(const Mapping *mapping, const Change *change, Error *error) {
        int r = 0;

        for (size_t i = 0; r >= 0 && i < mapping->n_from; i++)
                r = check_text(&mapping->table->columns[i], &change->after[i], change, error);
        return r;
}

static int project(const Mapping *mapping, const Change *change, const Value *row, bool whole, Value *ret,
                   Error *error) {
        for (size_t i = 0; i < mapping->n_from; i++) {
                const Column *column = &mapping->table->columns[i];

                if (mapping->from[i] != MAPPING_FILL)
                        ret[i] = row[mapping->from[i]];
                else
                        ret[i] = column->fill ? value_of(column->fill, strlen(column->fill)) : (Value){};
                if (ret[i].state == VALUE_ABSENT && (whole || column->key > 0))
                        return value_is_lacking(change, column->name, error);
                if (check_text(column, &ret[i], change, error) < 0)
                        return -EILSEQ;
        }
        if (mapping->spec.origin)
                ret[mapping->n_from] = mapping->origin;
        return 0;
}

int mapping_apply(Mapping *mapping, const Change *change, Change *ret, Error *error) {
        Change c = *change;
        int r = 0;

        /* A value that an update left alone is the one in the old row, if that has it. */
        if (c.before && c.after && row_find_absent(c.after, c.table->n_columns) >= 0) {
                for (size_t i = 0; i < c.table->n_columns; i++)
                        mapping->whole[i] = c.after[i].state == VALUE_ABSENT ? c.before[i] : c.after[i];
                c.after = mapping->whole;
        }

        if (mapping->filter && change_identity(&c)) {
                r = apply_filter(mapping, &c, error);
                if (r <= 0)
                        return r;
        }

        if (c.before)
                r = project(mapping, &c, c.before, false, mapping->before, error);
        if (r >= 0 && c.after)
                r = project(mapping, &c, c.after, c.op != OP_UPDATE, mapping->after, error);
        if (r < 0)
                return r;

        *ret = (Change){
                c.op,          mapping->table, c.before ? mapping->before : NULL, c.after ? mapping->after : NULL,
                c.transaction, c.seq};
        return 1;
}

bool mapping_excludes(const Mapping *mapping, const Value *row) {
        _cleanup_free_ Value *whole = xnew0(Value, mapping->source->n_columns);

        for (size_t i = 0; i < mapping->source->n_columns; i++)
                whole[i].state = VALUE_ABSENT;
        for (size_t i = 0; i < mapping->n_from; i++)
                if (mapping->from[i] != MAPPING_FILL)
                        whole[mapping->from[i]] = row[i];
        return mapping->filter && filter_matches(mapping->filter, whole) == 0;
}
