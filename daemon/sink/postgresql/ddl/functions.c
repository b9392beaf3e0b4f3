/* Copies a function that a generated column calls. Any user of the source may have written it, and here it runs with
 * the rights of hde's user. So it is copied only if it can do nothing but compute a value:
 *
 * - The source's driver gives it a head only if it is IMMUTABLE, in SQL or PL/pgSQL, not SECURITY DEFINER, and sets
 *   nothing but its search path. The server lets such a function run no statement that writes or sets anything.
 * - It could still read tables, or call a function that does more than compute. This file reads its text to rule that
 *   out. What it does not understand, it refuses. */

#include "base/strv.h"
#include "sink/postgresql/ddl/types.h"

#define DEPTH_MAX 64

typedef struct Token {
        char kind;  /* w for a word, q for a quoted name, ' for a string, or else the character itself */
        char *text; /* of a word in lower case, or of a quoted name; else empty */
} Token;

typedef struct Tokens {
        Token *all;
        size_t n;
} Tokens;

static void tokens_done(Tokens *tokens) {
        FOREACH_ARRAY(token, tokens->all, tokens->n)
                free(token->text);
        free(tokens->all);
}

static bool begins_word(char c) {
        return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || (uint8_t) c >= 0x80;
}

/* Returns the text after the closing quote, or NULL. Whether a backslash hides a quote depends on the string's prefix
 * and on a setting, so a string may not have an odd number of them before a quote. */
static const char *read_quoted(const char *p, Buffer *ret) {
        char quote = *p++;

        for (bool escaped = false; *p; p++) {
                if (*p == quote && escaped && quote == '\'')
                        return NULL;
                if (*p == quote && *++p != quote)
                        return p;
                escaped = *p == '\\' && !escaped;
                buffer_putc(ret, *p);
        }
        return NULL;
}

static const char *skip_comment(const char *p) {
        if (startswith(p, "--"))
                return p + strcspn(p, "\r\n");

        const char *end = strstr(p + 2, "*/"), *nested = strstr(p + 2, "/*");
        return end && !(nested && nested < end) ? end + 2 : NULL;
}

/* Returns false for what it cannot read: strings in dollars or with Unicode escapes, nested comments, and
 * numbers with letters in them. */
static bool tokenize(const char *p, Tokens *tokens) {
        while (p && *p) {
                _cleanup_(buffer_done) Buffer text = {};
                char kind = *p;

                if (strchr(" \t\n\r\f\v", *p)) {
                        p++;
                        continue;
                }
                if (startswith(p, "--") || startswith(p, "/*")) {
                        p = skip_comment(p);
                        continue;
                }
                if ((*p == '$' && !(p[1] >= '0' && p[1] <= '9')) || strncasecmp(p, "u&", 2) == 0)
                        return false;

                if (*p == '\'' || *p == '"') {
                        p = read_quoted(p, &text);
                        text.size = kind == '"' ? text.size : 0;
                        kind = kind == '"' ? 'q' : kind;
                } else if (begins_word(*p))
                        for (kind = 'w'; begins_word(*p) || (*p >= '0' && *p <= '9'); p++)
                                buffer_putc(&text, *p >= 'A' && *p <= 'Z' ? (char) (*p + 'a' - 'A') : *p);
                else
                        p++;

                /* The server may split these in another way: 1from, 1.e3from and a$1. */
                if (p && (kind == 'w' ? *p == '$' : kind >= '0' && kind <= '9' && begins_word(p[*p == '.'])))
                        return false;
                *ARRAY_ADD(tokens->all, tokens->n) = (Token){kind, buffer_take_string(&text)};
        }
        return p;
}

static const Token *token_at(const Tokens *tokens, size_t i) {
        static const Token none = {0, ""};

        return i < tokens->n ? &tokens->all[i] : &none;
}

static bool is_name(const Token *token) {
        return token->kind == 'w' || token->kind == 'q';
}

#define IS_WORD(token, ...) ((token)->kind == 'w' && strv_contains((char *[]){__VA_ARGS__, NULL}, (token)->text))

/* Whether what begins at I is a call or a subquery, and so no table. */
static bool is_no_table(const Tokens *tokens, size_t i) {
        if (token_at(tokens, i)->kind == '(')
                return IS_WORD(token_at(tokens, i + 1), "select", "values");
        if (is_name(token_at(tokens, i)) && token_at(tokens, i + 1)->kind == '.')
                i += 2;
        return is_name(token_at(tokens, i)) && token_at(tokens, i + 1)->kind == '(';
}

/* After a dot, even a keyword is a column's name. */
static bool follows_is_distinct(const Tokens *tokens, size_t i) {
        size_t first = IS_WORD(token_at(tokens, i - 2), "not") ? i - 3 : i - 2;

        return IS_WORD(token_at(tokens, i - 1), "distinct") && IS_WORD(token_at(tokens, first), "is") &&
               token_at(tokens, first - 1)->kind != '.';
}

/* What is known of one level of brackets. */
typedef struct Level {
        bool takes_from; /* it has the arguments of a function such as substring(), and no query */
        bool in_from;    /* a comma would be followed by another table */
} Level;

static bool may_read_table(const Tokens *tokens) {
        Level levels[DEPTH_MAX] = {}, *level = levels;

        for (size_t i = 0; i < tokens->n; i++) {
                const Token *token = &tokens->all[i], *before = token_at(tokens, i - 1);

                if (IS_WORD(token, "execute", "table", "only", "lateral", "join", "rowtype", "copy", "call", "do"))
                        return true;

                if (token->kind == '(' || token->kind == '[') {
                        if (++level == levels + DEPTH_MAX)
                                return true;
                        *level = (Level){IS_WORD(before, "extract", "substring", "trim", "overlay") &&
                                         token_at(tokens, i - 2)->kind != '.'};
                } else if ((token->kind == ')' || token->kind == ']') && level-- == levels)
                        return true;
                else if (token->kind == ';' || IS_WORD(token, "select", "perform"))
                        *level = (Level){.in_from = level->in_from && token->kind != ';'};
                else if (IS_WORD(token, "where", "group", "order") && before->kind != '.' && !IS_WORD(before, "as"))
                        level->in_from = false;

                bool begins_from = IS_WORD(token, "from") && !level->takes_from && !follows_is_distinct(tokens, i);
                level->in_from = level->in_from || begins_from;
                if ((begins_from || (token->kind == ',' && level->in_from)) && !is_no_table(tokens, i + 1))
                        return true;
        }
        return false;
}

/* Gives one of the names that could call a function that is not immutable. $1 has the names before a bracket, and $2
 * those after a dot, where x.f may mean f(x). $3 has the functions that come with the table. Some built-in functions
 * are only stable, because they print values or have a form that depends on a setting. */
static const char calls_sql[] =
        "SELECT name FROM unnest($1::name[] || $2::name[]) name WHERE EXISTS (SELECT FROM pg_proc p"
        "  WHERE proname = name AND (prosecdef OR provolatile = 'v' OR provolatile = 's' AND name <> 'unaccent'"
        "   AND NOT (p.oid < 16384 AND (name = ANY ('{array_to_string, concat, concat_ws, format, to_char, to_date,"
        "    to_number, to_json, to_jsonb, convert_from, convert_to, json_build_object, jsonb_build_object,"
        "    json_build_array, jsonb_build_array}') OR EXISTS (SELECT FROM pg_proc"
        "    WHERE proname = name AND oid < 16384 AND provolatile = 'i')))))"
        " OR name = ANY ($1::name[]) AND name <> ALL ($3::name[] || '{if, elsif, elseif, while, return, assert}')"
        "  AND NOT EXISTS (SELECT FROM pg_proc WHERE proname = name)"
        "  AND NOT EXISTS (SELECT FROM pg_type WHERE typname = name)"
        "  AND NOT EXISTS (SELECT FROM pg_get_keywords() WHERE word = name) LIMIT 1";

static int find_unsafe_call(PgSink *s, const Table *table, const Tokens *tokens, char **ret_why, Error *error) {
        _cleanup_(strv_freep) char **called = NULL, **dotted = NULL, **own = NULL;
        _cleanup_(PQclearp) PGresult *result = NULL;
        int r;

        for (size_t i = 0; i < tokens->n; i++) {
                const Token *token = &tokens->all[i], *before = token_at(tokens, i - 1);
                bool has_bracket = token_at(tokens, i + 1)->kind == '(';

                /* Before a bracket, a name may also be that of a subquery's or a call's rows. */
                if (is_name(token) && (has_bracket || before->kind == '.'))
                        strv_add(has_bracket && before->kind != ')' && !IS_WORD(before, "as", "ordinality") ? &called
                                                                                                            : &dotted,
                                 token->text);
        }
        FOREACH_ARRAY(type, table->types, table->n_types) {
                _cleanup_free_ char *name = user_type_bare_name(type);

                strv_add(&own, name);
        }

        _cleanup_free_ char *a = pg_array_of(called), *b = pg_array_of(dotted), *c = pg_array_of(own);
        r = pg_query_with(s->connection, calls_sql, (const char *[]){a, b, c, NULL}, "look for a function", &result,
                          error);
        if (r < 0 || PQntuples(result) == 0)
                return MIN(r, 0);

        *ret_why = xasprintf("it calls %s(), which may do more than compute a value", PQgetvalue(result, 0, 0));
        return 1;
}

/* Returns 1 if FUNCTION may do more than compute a value, and then says why. The caller frees that text. */
static int find_danger(PgSink *s, const Table *table, const UserType *function, char **ret_why, Error *error) {
        _cleanup_(tokens_done) Tokens tokens = {};

        if (!function->head)
                *ret_why =
                        xstrdup("hde copies only IMMUTABLE functions in SQL or PL/pgSQL that are not SECURITY DEFINER "
                                "and set nothing but search_path, and none through a receiver");
        else if (!tokenize(function->head, &tokens) || !tokenize(function->definition, &tokens))
                *ret_why = xstrdup("hde cannot tell what its body does");
        else if (may_read_table(&tokens))
                *ret_why = xstrdup("it may read a table or run a statement");
        else
                return find_unsafe_call(s, table, &tokens, ret_why, error);
        return 1;
}

int pg_function_create(PgSink *s, const PgTable *t, const Table *table, const UserType *function, bool read_only,
                       Error *error) {
        _cleanup_free_ char *why = NULL, *what = xasprintf("function %s", function->name);
        _cleanup_(buffer_done) Buffer sql = {};
        int r;

        r = find_danger(s, table, function, &why, error);
        if (r > 0) {
                r = sql_refuse_table(&t->sql, MSG_DESTINATION_TABLE, error,
                                     "needs %s for a generated column, which is not copied: %s", what, why);
                error_hint(error, "It would run with the rights of hde's user. If you trust it, create it there as the "
                                  "source has it, or the extension that it belongs to.");
        }
        if (r < 0 || read_only)
                return r;

        /* The body may call functions that are created after it. */
        buffer_printf(&sql, "SET LOCAL check_function_bodies = off; CREATE OR REPLACE FUNCTION %s%s ", function->name,
                      function->head);
        if (function->head[strlen(function->head) - 1] == ' ')
                buffer_puts(&sql, function->definition);
        else
                pg_put_literal(&sql, function->definition);
        return pg_create(s, buffer_string(&sql), what, error);
}
