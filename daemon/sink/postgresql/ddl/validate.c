/* The types, expressions and statements in a table's definition are SQL, and go into statements as they are. In a
 * definition from another machine, each must therefore have exactly the form that the source's driver produces, so
 * that it cannot carry other SQL. */

#include "base/strv.h"
#include "change/identifier.h"
#include "change/partition.h"
#include "sink/postgresql/driver.h"

/* Each skip_*() function returns the text after the element that begins at P. It returns NULL if there is no such
 * element, or if P is NULL. */

static const char *skip(const char *p, const char *text) {
        return p ? startswith(p, text) : NULL;
}

static const char *skip_any(const char *p, const char *characters) {
        return p && strspn(p, characters) > 0 ? p + strspn(p, characters) : NULL;
}

#define WORD "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

/* With ESCAPES, a backslash must be doubled, so that the string ends at the same place whether or not the server
 * treats backslashes as escapes. */
static const char *skip_quoted(const char *p, char quote, bool escapes) {
        if (!p || *p != quote)
                return NULL;

        for (p++; *p; p++) {
                if (*p == quote && p[1] != quote)
                        return p + 1;
                if (escapes && *p == '\\' && p[1] != '\\')
                        return NULL;
                p += *p == quote || (escapes && *p == '\\');
        }
        return NULL;
}

static const char *skip_name(const char *p) {
        return p && *p == '"' ? skip_quoted(p, '"', false) : skip_any(p, WORD);
}

static const char *skip_qualified_name(const char *p) {
        p = skip_name(p);
        return skip(p, ".") ? skip_name(p + 1) : p;
}

static const char *skip_literal(const char *p) {
        return skip(p, "E") ? skip_quoted(p + 1, '\'', true) : skip_quoted(p, '\'', false);
}

/* Skips a list of elements, and its closing bracket. */
static const char *skip_list(const char *p, const char *(*skip_element)(const char *p)) {
        while (p && *p != ')') {
                p = skip_element(p);
                if (p && *p != ')')
                        p = skip(p, ", ") ?: skip(p, ",");
        }
        return skip(p, ")");
}

static const char *skip_modifier(const char *p) {
        return skip_literal(p) ?: skip_name(skip(p, "-") ?: p);
}

static const char *skip_type_words(const char *p) {
        static const char *const words[] = {" varying", " precision", " without", " with", " time",
                                            " zone",    " year",      " month",   " day",  " hour",
                                            " minute",  " second",    " to"};

        for (size_t i = 0; p && i < ELEMENTSOF(words);) {
                const char *rest = skip(p, words[i]);

                i = rest ? 0 : i + 1;
                p = rest ?: p;
        }
        return p;
}

static const char *skip_type(const char *p) {
        p = skip_type_words(skip_qualified_name(p));
        if (skip(p, "("))
                p = skip_type_words(skip_list(p + 1, skip_modifier));
        return skip(p, "[]") ?: p;
}

static bool is_end(const char *p) {
        return p && !*p;
}

static bool is_type(const char *text) {
        return utf8_is_valid(text, strlen(text)) && is_end(skip_type(text));
}

/* Whether P is an expression that cannot escape from the brackets that it is put in. Within them, the server allows
 * only immutable functions. */
static bool is_expression(const char *p) {
        size_t depth = 0;

        if (!utf8_is_valid(p, strlen(p)))
                return false;

        for (char before = ' '; p && *p; before = p ? p[-1] : 0)
                if (*p == '\'') {
                        p = skip_quoted(p, '\'', before == 'e' || before == 'E');
                        /* An adjacent literal would continue this string, under this string's rules for escapes. */
                        if (p && p[strspn(p, " \n")] == '\'')
                                return false;
                } else if (*p == '"')
                        p = skip_quoted(p, '"', false);
                else if (skip(p, "--") || skip(p, "/*") || !strchr(WORD " \n()[],.:+-*/<>=~!@#%^&|`?", *p) ||
                         (*p == ')' && depth-- == 0))
                        return false;
                else
                        depth += *p++ == '(';
        return p && depth == 0;
}

static bool is_system_name(const char *name) {
        name = startswith(name, "\"") ?: name;
        return strncasecmp(name, "pg_", 3) == 0 || strncasecmp(name, "information_schema", 18) == 0;
}

static bool is_name(const char *text) {
        return !text || (utf8_is_valid(text, strlen(text)) && is_end(skip_qualified_name(text)));
}

/* One of the options of a collation or a range. */
static const char *skip_option(const char *p) {
        static const char *const options[] = {"provider = ", "locale = ",        "lc_collate = ",     "lc_ctype = ",
                                              "rules = ",    "deterministic = ", "subtype_opclass = "};

        FOREACH_ARRAY(option, options, ELEMENTSOF(options))
                if (skip(p, *option))
                        return skip_literal(skip(p, *option)) ?: skip_qualified_name(skip(p, *option));
        return NULL;
}

static bool is_options(const char *text) {
        _cleanup_free_ char *list = xasprintf("%s)", text);

        return utf8_is_valid(text, strlen(text)) && is_end(skip_list(list, skip_option));
}

static bool has_safe_form(const UserType *type) {
        FOREACH_ARRAY(part, type->parts, type->n_parts)
                if (!utf8_is_valid(part->name, strlen(part->name)) || (part->type && !is_type(part->type)) ||
                    !is_name(part->collation))
                        return false;
        return is_name(type->name) &&
               (!type->definition || type->kind == TYPE_FUNCTION || is_options(type->definition));
}

static int refuse_definition(const Sink *sink, const Table *table, const char *what, const char *name, Error *error) {
        error_fill(error, -EINVAL, MSG_DESTINATION_TABLE,
                   "Table %s is not taken from another machine at destination %s: the %s %s is not of a form that hde "
                   "knows to be safe.",
                   table->label, sink->spec.destination->name, what, name);
        error_hint(error, "Leave that column out with \"columns\", or the table with \"exclude\".");
        error_table(error, table->label);
        return -EINVAL;
}

static bool is_closed(const char *schema, const char *name) {
        return startswith(schema, "pg_") || streq(schema, "information_schema") ||
               (streq(schema, "hde") && streq(name, "position"));
}

/* Bounds go into statements as quoted values, and so need no check. */
static int validate_partitions(const Sink *sink, const Table *table, Error *error) {
        FOREACH_ARRAY(p, table->partitions->members, table->partitions->n_members)
                if (is_closed(p->schema, p->name) || (p->key.expression && !is_expression(p->key.expression)))
                        return refuse_definition(sink, table, "definition of partition", p->name, error);
        return 0;
}

int pg_sink_validate(Sink *sink, Table *table, Error *error) {
        if (is_closed(table->schema, table->name)) {
                error_fill(error, -EACCES, MSG_DESTINATION_TABLE,
                           "Table %s at destination %s is PostgreSQL's or hde's own, and is closed to other machines.",
                           table->label, sink->spec.destination->name);
                error_hint(error, "Give it another name with \"as\", or leave it out with \"exclude\".");
                error_table(error, table->label);
                return -EACCES;
        }

        FOREACH_ARRAY(column, table->columns, table->n_columns)
                if (!is_type(column->type) || !is_name(column->collation))
                        return refuse_definition(sink, table, "type of column", column->name, error);

        FOREACH_ARRAY(column, table->derived, table->n_derived)
                if (!is_type(column->type) || !is_name(column->collation) || !is_expression(column->expression))
                        return refuse_definition(sink, table, "definition of column", column->name, error);

        FOREACH_ARRAY(type, table->types, table->n_types) {
                if (!has_safe_form(type))
                        return refuse_definition(sink, table, "definition of type", type->name, error);

                /* An extension or a function is code, so installing one is left to this machine's operator. */
                type->head = mfree(type->head);
                type->is_closed = type->extension || type->kind == TYPE_FUNCTION || is_system_name(type->name) ||
                                  is_system_name(type->schema) || user_type_local_name(type) == type->name;
        }
        return table->partitions ? validate_partitions(sink, table, error) : 0;
}
