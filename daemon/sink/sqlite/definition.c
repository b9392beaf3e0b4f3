#include "sink/sqlite/definition.h"

#include "base/strv.h"
#include "change/identifier.h"
#include "sink/sql/alter.h"
#include "sink/sqlite/driver.h"

static const char *skip_past(const char *p, const char *end) {
        const char *found = strstr(p, end);

        return found ? found + strlen(end) : p + strlen(p);
}

static const char *skip_blanks(const char *p) {
        for (;;) {
                p += strspn(p, " \t\n\r\f");
                if (startswith(p, "--"))
                        p = skip_past(p, "\n");
                else if (startswith(p, "/*"))
                        p = skip_past(p + 2, "*/");
                else
                        return p;
        }
}

static bool is_word_character(char c) {
        return ascii_is_letter(c) || ascii_is_digit(c) || c == '_' || c == '$' || (uint8_t) c >= 0x80;
}

static const char *skip_token(const char *p) {
        const char quote[] = {*p, 0};

        if (*p == '[')
                return skip_past(p, "]");
        if (strchr("'\"`", *p)) {
                while (*p == *quote)
                        p = skip_past(p + 1, quote);
                return p;
        }
        if (!is_word_character(*p))
                return p + 1;
        while (is_word_character(*p))
                p++;
        return p;
}

void sqlite_definition_parse(SqliteDefinition *d, const char *sql) {
        unsigned depth = 0;

        for (const char *start, *end; *(start = skip_blanks(sql)); sql = end) {
                end = skip_token(start);
                depth -= *start == ')';
                if (*start == '(' || d->n_tokens > 0)
                        *ARRAY_ADD(d->tokens, d->n_tokens) =
                                (SqliteToken){xstrndup(sql, (size_t) (end - sql)), (size_t) (start - sql), depth};
                depth += *start == '(';
        }
}

const char *sqlite_definition_skip_head(const char *sql) {
        while (*(sql = skip_blanks(sql)) && *sql != '(')
                sql = skip_token(sql);
        return sql;
}

void sqlite_definition_done(SqliteDefinition *d) {
        FOREACH_ARRAY(token, d->tokens, d->n_tokens)
                free(token->text);
        free(d->tokens);
}

char *sqlite_definition_body(const SqliteDefinition *d) {
        Buffer b = {};

        FOREACH_ARRAY(token, d->tokens, d->n_tokens)
                buffer_puts(&b, token->text ? token->text : "");
        return buffer_take_string(&b);
}

static const char *token_text(const SqliteDefinition *d, size_t i) {
        return i < d->n_tokens && d->tokens[i].text ? d->tokens[i].text + d->tokens[i].start : "";
}

static bool is_one_of(const SqliteDefinition *d, size_t i, const char *const *keywords) {
        STRV_FOREACH(keyword, keywords)
                if (sqlite3_stricmp(token_text(d, i), *keyword) == 0)
                        return true;
        return false;
}
#define IS(d, i, ...) is_one_of((d), (i), (const char *const[]){__VA_ARGS__, NULL})

static char *name_at(const SqliteDefinition *d, size_t i) {
        const char *text = token_text(d, i);

        if (*text == '[')
                return xstrndup(text + 1, strlen(text) - 2);
        return *text && strchr("'\"`", *text) ? quoted_take(&text) : xstrdup(text);
}

/* Replaces the tokens from FIRST up to END. A space keeps their neighbours apart. */
static void replace_tokens(SqliteDefinition *d, size_t first, size_t end, const char *text) {
        for (size_t i = first; i < end; i++)
                d->tokens[i].text = mfree(d->tokens[i].text);
        d->tokens[first].text = xasprintf(" %s", text);
        d->tokens[first].start = 1;
}

static void insert_before(SqliteDefinition *d, size_t i, const char *text) {
        string_replace(&d->tokens[i].text, xasprintf("%s%s", text, d->tokens[i].text));
        d->tokens[i].start += strlen(text);
}

/* The token after this one, and after all that it brackets. */
static size_t next_token(const SqliteDefinition *d, size_t i) {
        if (!IS(d, i, "("))
                return i + 1;
        for (size_t k = i + 1; k < d->n_tokens; k++)
                if (d->tokens[k].depth == d->tokens[i].depth)
                        return k + 1;
        return d->n_tokens;
}

/* The comma or bracket that ends the column or constraint in which I is. */
static size_t item_end(const SqliteDefinition *d, size_t i) {
        while (i < d->n_tokens && d->tokens[i].depth > 0 && !IS(d, i, ","))
                i = next_token(d, i);
        return i;
}

#define FOREACH_ITEM(i, d) for (size_t i = 1, i##_limit = next_token((d), 0); i < i##_limit; i = item_end((d), i) + 1)

static bool is_constraint(const SqliteDefinition *d, size_t item) {
        return IS(d, item, "CONSTRAINT", "PRIMARY", "UNIQUE", "CHECK", "FOREIGN");
}

/* The token of its name, or 0. */
static size_t find_column(const SqliteDefinition *d, const char *column) {
        FOREACH_ITEM(i, d) {
                _cleanup_free_ char *name = name_at(d, i);

                if (!is_constraint(d, i) && name && sqlite3_stricmp(name, column) == 0)
                        return i;
        }
        return 0;
}

static size_t skip_conflict_clause(const SqliteDefinition *d, size_t i) {
        return IS(d, i, "ON") && IS(d, i + 1, "CONFLICT") ? i + 3 : i;
}

static bool starts_expression(const SqliteDefinition *d, size_t i) {
        return IS(d, i, "AS") || (IS(d, i, "GENERATED") && IS(d, i + 1, "ALWAYS"));
}

bool sqlite_definition_relax(SqliteDefinition *d, const char *column) {
        size_t name = find_column(d, column), end = item_end(d, name);
        bool changed = false;

        for (size_t i = name + 1, after; i < end; i = after) {
                if (IS(d, i, "NOT") && IS(d, i + 1, "NULL"))
                        after = skip_conflict_clause(d, i + 2);
                else if (starts_expression(d, i)) {
                        after = next_token(d, i + (IS(d, i, "AS") ? 1 : 3));
                        after += IS(d, after, "STORED", "VIRTUAL");
                } else {
                        after = next_token(d, i);
                        continue;
                }
                replace_tokens(d, i, after, "");
                changed = true;
        }
        return changed;
}

bool sqlite_definition_require(SqliteDefinition *d, const char *column) {
        size_t name = find_column(d, column);

        if (name > 0)
                insert_before(d, item_end(d, name), " NOT NULL");
        return name > 0;
}

bool sqlite_definition_retype(SqliteDefinition *d, const char *column, const char *type) {
        size_t name = find_column(d, column), end = item_end(d, name), i = name + 1;
        _cleanup_free_ char *text = xasprintf(" %s ", type);

        if (name == 0)
                return false;

        while (i < end && !is_constraint(d, i) && !starts_expression(d, i) &&
               !IS(d, i, "NOT", "NULL", "DEFAULT", "COLLATE", "REFERENCES"))
                i = next_token(d, i);
        if (i > name + 1)
                replace_tokens(d, name + 1, i, "");
        insert_before(d, i, text);

        for (; i < end && !streq(type, "INTEGER"); i++)
                if (IS(d, i, "AUTOINCREMENT"))
                        replace_tokens(d, i, i + 1, "");
        return true;
}

bool sqlite_definition_has_primary_key(const SqliteDefinition *d) {
        for (size_t i = 0; i < d->n_tokens; i++)
                if (IS(d, i, "PRIMARY"))
                        return true;
        return false;
}

/* Reads the key whose first word is at I, in the column or constraint that begins at ITEM. Returns the token after it.
 */
static size_t read_key(const SqliteDefinition *d, size_t item, size_t i, char ***columns) {
        i += IS(d, i, "PRIMARY") ? 2 : 1;

        if (!IS(d, i, "(")) {
                _cleanup_free_ char *name = name_at(d, item);

                strv_add(columns, name);
                i = skip_conflict_clause(d, i + IS(d, i, "ASC", "DESC"));
                return i + IS(d, i, "AUTOINCREMENT");
        }

        for (size_t k = i, end = next_token(d, i); k < end; k++)
                if (k == i || IS(d, k, ",")) {
                        _cleanup_free_ char *name = name_at(d, k + 1);

                        strv_add(columns, name);
                }
        return skip_conflict_clause(d, next_token(d, i));
}

/* Finds the range of tokens to remove in order to drop the key on COLUMNS. */
static bool find_key(const SqliteDefinition *d, char *const *columns, size_t *ret_first, size_t *ret_end) {
        FOREACH_ITEM(item, d)
        for (size_t i = item, end = item_end(d, item); i < end; i = next_token(d, i)) {
                _cleanup_(strv_freep) char **found = NULL;
                size_t first = i > item + 1 && IS(d, i - 2, "CONSTRAINT") ? i - 2 : i, after;

                if (!IS(d, i, "PRIMARY", "UNIQUE"))
                        continue;
                after = read_key(d, item, i, &found);
                if (!sql_names_equal(&sqlite_dialect, found, columns))
                        continue;

                *ret_first = first == item && after == end ? first - 1 : first;
                *ret_end = after;
                return true;
        }
        return false;
}

bool sqlite_definition_has_key(const SqliteDefinition *d, char *const *columns) {
        size_t first, end;

        return find_key(d, columns, &first, &end);
}

bool sqlite_definition_drop_key(SqliteDefinition *d, char *const *columns) {
        bool changed = false;

        for (size_t first, end; find_key(d, columns, &first, &end); changed = true)
                replace_tokens(d, first, end, "");
        return changed;
}

void sqlite_definition_add_key(SqliteDefinition *d, char *const *columns, bool primary) {
        _cleanup_(buffer_done) Buffer key = {};
        size_t options = next_token(d, 0);

        if (!(columns && primary) && !sqlite_definition_has_primary_key(d) && options < d->n_tokens)
                replace_tokens(d, options, d->n_tokens,
                               IS(d, options, "STRICT") || IS(d, d->n_tokens - 1, "STRICT") ? "STRICT" : "");
        if (!columns)
                return;

        buffer_puts(&key, ", ");
        sql_put_key(columns, primary, &key);
        insert_before(d, options - 1, buffer_string(&key));
}

/* Whether a constraint or another property of a column begins at I. */
static bool starts_clause(const SqliteDefinition *d, size_t i) {
        if (IS(d, i, "DEFAULT"))
                return !IS(d, i - 1, "SET");
        if (IS(d, i, "NOT"))
                return IS(d, i + 1, "NULL");
        return is_constraint(d, i) || starts_expression(d, i) || IS(d, i, "COLLATE", "REFERENCES");
}

static size_t clause_end(const SqliteDefinition *d, size_t i) {
        size_t end = item_end(d, i);
        bool is_foreign_key = IS(d, i, "FOREIGN");

        do
                i = next_token(d, i);
        while (i < end && (!starts_clause(d, i) || (is_foreign_key && IS(d, i, "REFERENCES"))));
        return i;
}

/* Adds the text of the clause from FIRST up to END, which is a part of ITEM. */
static void add_clause(const SqliteDefinition *d, size_t item, size_t first, size_t end, char ***list) {
        _cleanup_(buffer_done) Buffer text = {};

        if (!is_constraint(d, item))
                buffer_printf(&text, "%s ", token_text(d, item));
        buffer_puts(&text, token_text(d, first));
        for (size_t i = first + 1; i < end; i++)
                buffer_puts(&text, d->tokens[i].text ?: "");
        strv_add(list, buffer_string(&text));
}

char **sqlite_definition_constraints(const SqliteDefinition *d) {
        char **list = NULL;

        FOREACH_ITEM(item, d)
        for (size_t i = item, end = item_end(d, item); i < end; i = clause_end(d, i))
                if (IS(d, i, "CHECK", "UNIQUE", "FOREIGN", "REFERENCES", "DEFAULT"))
                        add_clause(d, item, i, clause_end(d, i), &list);
        return list;
}

static bool names_column(const SqliteDefinition *d, size_t i, const char *column) {
        _cleanup_free_ char *name = name_at(d, i);

        return d->tokens[i].depth > 1 && *token_text(d, i) != '\'' && !IS(d, i + 1, "(") && name &&
               sqlite3_stricmp(name, column) == 0;
}

static bool mentions_column(const SqliteDefinition *d, size_t first, size_t end, const char *column) {
        for (size_t i = first; i < end; i++)
                if (names_column(d, i, column))
                        return true;
        return false;
}

/* The bracket that opens the expression of the column that begins at ITEM, or 0 if it is not generated. */
static size_t find_expression(const SqliteDefinition *d, size_t item) {
        for (size_t i = item + 1, end = item_end(d, item); i < end; i = next_token(d, i))
                if (IS(d, i, "AS"))
                        return i + 1;
        return 0;
}

char **sqlite_definition_readers(const SqliteDefinition *d, const char *column) {
        char **list = NULL;

        FOREACH_ITEM(item, d) {
                _cleanup_free_ char *name = name_at(d, item);
                size_t first = find_expression(d, item);

                if (first > 0 && mentions_column(d, first, next_token(d, first), column))
                        strv_add(&list, name);
        }
        return list;
}

bool sqlite_definition_redirect(SqliteDefinition *d, const char *reader, const char *old, const char *heir, bool swap) {
        size_t item = find_column(d, reader), first = item > 0 ? find_expression(d, item) : 0;
        bool changed = false;

        for (size_t i = first, end = first > 0 ? next_token(d, first) : 0; i < end; i++) {
                const char *other = names_column(d, i, old) ? heir : swap && names_column(d, i, heir) ? old : NULL;
                _cleanup_free_ char *quoted = other ? sql_quote_name(other) : NULL;

                if (quoted)
                        replace_tokens(d, i, i + 1, quoted);
                changed = changed || quoted;
        }
        return changed;
}

/* Removes the first clause that could refuse a row because of COLUMN. */
static bool remove_clause_on(SqliteDefinition *d, const char *column, char ***removed) {
        size_t own = find_column(d, column);

        FOREACH_ITEM(item, d)
        for (size_t i = item, end = item_end(d, item); i < end; i = clause_end(d, i)) {
                size_t first = i > item + 1 && IS(d, i - 2, "CONSTRAINT") ? i - 2 : i, after = clause_end(d, i);
                bool is_own = item == own && IS(d, i, "UNIQUE", "PRIMARY", "DEFAULT");

                if (!is_own && !(IS(d, i, "CHECK", "UNIQUE", "PRIMARY") && mentions_column(d, i, after, column)))
                        continue;
                add_clause(d, item, first, after, removed);
                replace_tokens(d, first == item && after == end ? first - 1 : first, after, "");
                return true;
        }
        return false;
}

bool sqlite_definition_unconstrain(SqliteDefinition *d, const char *column, char ***removed) {
        bool changed = false;

        /* A removed clause leaves empty tokens behind, so the text is parsed again after each. */
        while (remove_clause_on(d, column, removed)) {
                _cleanup_free_ char *body = sqlite_definition_body(d);

                sqlite_definition_done(d);
                *d = (SqliteDefinition){};
                sqlite_definition_parse(d, body);
                changed = true;
        }
        return changed;
}
