/* The grammar of `where`:
 *
 *   or      = and {OR and}
 *   and     = not {AND not}
 *   not     = {NOT} ( "(" or ")" | TRUE | FALSE | literal operator column | column [test] )
 *   test    = operator literal | IS [NOT] NULL
 *           | [NOT] ( IN "(" literal {"," literal} ")" | LIKE literal | BETWEEN literal AND literal )
 *   literal = number | 'string' | TRUE | FALSE | :variable
 *
 * Only parentheses make the tree deeper, so their limit bounds every recursion over it. */

#include "change/filter_syntax.h"

#include "base/strv.h"
#include "base/text.h"
#include "change/filter.h"
#include "change/identifier.h"

#define EXCERPT_BYTES 24

typedef struct Parser {
        const char *at; /* never at white space */
        unsigned depth;
        Error *error;
} Parser;

void condition_done(Condition *c) {
        FOREACH_ARRAY(part, c->parts, c->n_parts)
                condition_done(part);
        FOREACH_ARRAY(literal, c->literals, c->n_literals)
                free(literal->text);
        free(c->parts);
        free(c->literals);
        free(c->column);
        *c = (Condition){};
}

static int report_expected(Parser *p, const char *what, const char *hint) {
        _cleanup_(buffer_done) Buffer rest = {};
        size_t size = strnlen(p->at, EXCERPT_BYTES);

        while (((uint8_t) p->at[size] & 0xc0) == 0x80)
                size++;
        text_put_printable(&rest, p->at, size);

        if (size == 0)
                error_fill(p->error, -EINVAL, MSG_CONFIG, "Expected %s at the end of where.", what);
        else
                error_fill(p->error, -EINVAL, MSG_CONFIG, "Expected %s in where, at: %s%s", what, buffer_string(&rest),
                           p->at[size] ? "..." : "");
        error_hint(p->error, "%s",
                   hint ? hint
                        : "where compares columns with numbers, 'strings' and :variables by = <> < <= > >=, IN, "
                          "BETWEEN, LIKE and IS NULL, joined by AND, OR and NOT. It has no functions, casts or "
                          "arithmetic.");
        return -EINVAL;
}

static bool take_symbol(Parser *p, const char *symbol) {
        const char *rest = startswith(p->at, symbol);

        if (rest)
                p->at = blanks_skip(rest);
        return rest;
}

static bool take_keyword(Parser *p, const char *keyword) {
        const char *rest = p->at;
        _cleanup_free_ char *word = ascii_is_letter(*rest) ? identifier_take(&rest) : NULL;

        if (!streq_ptr(word, keyword))
                return false;
        p->at = blanks_skip(rest);
        return true;
}

static bool at_keyword(Parser p, const char *keyword) {
        return take_keyword(&p, keyword);
}

/* Zero if there is no operator. */
static unsigned take_operator(Parser *p) {
        static const struct {
                const char *symbol;
                unsigned orders;
        } operators[] = {
                {"<>", ORDER_LESS | ORDER_GREATER},
                {"!=", ORDER_LESS | ORDER_GREATER},
                {"<=", ORDER_LESS | ORDER_EQUAL},
                {">=", ORDER_GREATER | ORDER_EQUAL},
                {"<", ORDER_LESS},
                {">", ORDER_GREATER},
                {"=", ORDER_EQUAL},
        };

        FOREACH_ARRAY(o, operators, ELEMENTSOF(operators))
                if (take_symbol(p, o->symbol))
                        return o->orders;
        return 0;
}

static bool at_literal(const Parser *p) {
        return (*p->at && strchr("0123456789+-.':", *p->at)) || at_keyword(*p, "true") || at_keyword(*p, "false");
}

static char *take_number(const char **text) {
        const char *start = *text, *p = start + (*start == '+' || *start == '-');
        Number number;

        /* Include adjacent letters in the token, so that 10k is rejected as a whole. */
        while (ascii_is_digit(*p) || ascii_is_letter(*p) || *p == '.' || *p == '_' ||
               ((*p == '+' || *p == '-') && ascii_lower(p[-1]) == 'e'))
                p++;
        if (!number_parse(start, (size_t) (p - start), &number) || number.rank != RANK_FINITE)
                return NULL;

        *text = p;
        return xstrndup(start, (size_t) (p - start));
}

static char *take_variable(const char **text) {
        const char *start = *text + 1, *p = start;

        while (ascii_is_letter(*p) || (p > start && (ascii_is_digit(*p) || *p == '_' || *p == '-')))
                p++;
        if (p == start)
                return NULL;

        *text = p;
        return ascii_lower_all(xstrndup(start, (size_t) (p - start)));
}

static int parse_literal(Parser *p, Condition *c) {
        const char *rest = p->at;
        Literal literal = {};

        if (at_keyword(*p, "null"))
                return report_expected(p, "a value other than NULL",
                                       "A comparison with NULL is never true. Use IS NULL or IS NOT NULL.");
        if (!at_literal(p))
                return report_expected(p, "a number, a 'string', TRUE, FALSE or a :variable",
                                       "Put text in single quotes. A column cannot be compared with another column.");

        if (*rest == '\'')
                literal = (Literal){LITERAL_STRING, quoted_take(&rest)};
        else if (*rest == ':')
                literal = (Literal){LITERAL_VARIABLE, take_variable(&rest)};
        else if (ascii_is_letter(*rest))
                literal = (Literal){LITERAL_BOOLEAN, identifier_take(&rest)};
        else
                literal = (Literal){LITERAL_NUMBER, take_number(&rest)};

        if (!literal.text && literal.type == LITERAL_STRING)
                return report_expected(p, "a closing quote for the string",
                                       "A quote inside a string is doubled: 'O''Neil'.");
        if (!literal.text)
                return report_expected(p, literal.type == LITERAL_NUMBER ? "a number" : "the name of a variable", NULL);

        *ARRAY_ADD(c->literals, c->n_literals) = literal;
        p->at = blanks_skip(rest);
        return 0;
}

static int parse_column(Parser *p, Condition *c) {
        static const char *const reserved[] = {"and", "or", "not", "in", "is", "like", "null"};
        const char *rest = p->at;

        FOREACH_ARRAY(word, reserved, ELEMENTSOF(reserved))
                if (at_keyword(*p, *word))
                        return report_expected(p, "a column",
                                               "A column that is named like a keyword needs double quotes.");

        c->column = at_literal(p) ? NULL : identifier_take(&rest);
        if (!c->column)
                return report_expected(p, "a column", NULL);
        p->at = blanks_skip(rest);
        return 0;
}

static int parse_in(Parser *p, Condition *c) {
        int r;

        if (!take_symbol(p, "("))
                return report_expected(p, "( after IN", NULL);
        do {
                r = parse_literal(p, c);
                if (r < 0)
                        return r;
        } while (take_symbol(p, ","));
        return take_symbol(p, ")") ? 0 : report_expected(p, "a comma or )", NULL);
}

static int parse_bound(Parser *p, Condition *range, const char *column, unsigned orders) {
        Condition *bound = ARRAY_ADD(range->parts, range->n_parts);

        *bound = (Condition){.type = CONDITION_COMPARE, .column = xstrdup(column), .orders = orders | ORDER_EQUAL};
        return parse_literal(p, bound);
}

static int parse_between(Parser *p, Condition *c) {
        _cleanup_free_ char *column = TAKE_PTR(c->column);
        int r;

        c->type = CONDITION_AND;
        r = parse_bound(p, c, column, ORDER_GREATER);
        if (r < 0)
                return r;
        if (!take_keyword(p, "and"))
                return report_expected(p, "AND after BETWEEN's first value", NULL);
        return parse_bound(p, c, column, ORDER_LESS);
}

/* Parses the test that follows a column name. */
static int parse_test(Parser *p, Condition *c) {
        c->orders = take_operator(p);
        if (c->orders != 0)
                return parse_literal(p, c);
        c->orders = ORDER_EQUAL;

        if (take_keyword(p, "is")) {
                c->type = CONDITION_IS_NULL;
                c->negated = take_keyword(p, "not");
                return take_keyword(p, "null") ? 0 : report_expected(p, "NULL or NOT NULL after IS", NULL);
        }

        c->negated = take_keyword(p, "not");
        if (take_keyword(p, "in"))
                return parse_in(p, c);
        if (take_keyword(p, "between"))
                return parse_between(p, c);
        if (take_keyword(p, "like")) {
                c->type = CONDITION_LIKE;
                return parse_literal(p, c);
        }
        if (c->negated)
                return report_expected(p, "IN, BETWEEN or LIKE after NOT", NULL);

        /* A boolean column on its own. */
        *ARRAY_ADD(c->literals, c->n_literals) = (Literal){LITERAL_BOOLEAN, xstrdup("true")};
        return 0;
}

static int parse_predicate(Parser *p, Condition *c) {
        unsigned orders;
        int r;

        c->type = CONDITION_COMPARE;
        if (!at_literal(p)) {
                r = parse_column(p, c);
                return r < 0 ? r : parse_test(p, c);
        }

        r = parse_literal(p, c);
        if (r < 0)
                return r;

        orders = take_operator(p);
        if (orders == 0 && c->literals[0].type == LITERAL_BOOLEAN) {
                ConditionType constant = streq(c->literals[0].text, "true") ? CONDITION_AND : CONDITION_OR;

                condition_done(c);
                c->type = constant;
                return 0;
        }
        if (orders == 0)
                return report_expected(p, "one of = <> < <= > >=", NULL);

        c->orders = (orders & ORDER_EQUAL) | (orders & ORDER_LESS ? ORDER_GREATER : 0) |
                    (orders & ORDER_GREATER ? ORDER_LESS : 0);
        return parse_column(p, c);
}

static int parse_junction(Parser *p, Condition *c, ConditionType type);

static int parse_parentheses(Parser *p, Condition *c) {
        int r;

        if (++p->depth > FILTER_DEPTH_MAX) {
                r = error_set(p->error, -E2BIG, MSG_CONFIG, "where has parentheses more than %d deep.",
                              FILTER_DEPTH_MAX);
                error_hint(p->error, "Chains of AND or OR need no parentheses, and IN takes a whole list.");
                return r;
        }

        r = parse_junction(p, c, CONDITION_OR);
        if (r < 0)
                return r;
        p->depth--;
        return take_symbol(p, ")") ? 0 : report_expected(p, "AND, OR or )", NULL);
}

static int parse_not(Parser *p, Condition *c) {
        bool negate = false;
        int r;

        while (take_keyword(p, "not"))
                negate = !negate;
        r = take_symbol(p, "(") ? parse_parentheses(p, c) : parse_predicate(p, c);
        c->negated = c->negated != negate;
        return r;
}

static int parse_junction(Parser *p, Condition *c, ConditionType type) {
        c->type = type;
        do {
                Condition *part = ARRAY_ADD(c->parts, c->n_parts);
                int r = type == CONDITION_OR ? parse_junction(p, part, CONDITION_AND) : parse_not(p, part);

                if (r < 0)
                        return r;
        } while (take_keyword(p, type == CONDITION_OR ? "or" : "and"));

        if (c->n_parts == 1) {
                _cleanup_free_ Condition *only = c->parts;

                *c = *only;
        }
        return 0;
}

int condition_parse(Condition *condition, const char *text, Error *error) {
        Parser p = {.at = blanks_skip(text), .error = error};
        size_t size = strlen(text);
        int r;

        if (size > FILTER_BYTES_MAX) {
                r = error_set(error, -E2BIG, MSG_CONFIG, "where is longer than %s.", FORMAT_BYTES(FILTER_BYTES_MAX));
                error_hint(error, "Mark the rows in a column of their own, and compare that.");
                return r;
        }
        if (!utf8_is_valid(text, size)) {
                r = error_set(error, -EILSEQ, MSG_CONFIG, "where is not valid UTF-8.");
                error_hint(error, "Save the configuration as UTF-8.");
                return r;
        }

        r = parse_junction(&p, condition, CONDITION_OR);
        if (r < 0)
                return r;
        return *p.at ? report_expected(&p, "an operator, AND, OR or the end", NULL) : 0;
}
