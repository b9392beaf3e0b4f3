#include "change/filter.h"

#include <strings.h>

#include "base/strv.h"
#include "base/text.h"
#include "change/filter_syntax.h"
#include "change/identifier.h"
#include "change/like_pattern.h"

struct Filter {
        Condition root;
};

#define TYPE(type) (1U << (type))
#define NUMBER_HINT "Give a number, as in 12 or -1.5, or 'NaN', 'Infinity' or '-Infinity'."
#define TEXT_HINT "Put the value in single quotes."

/* The comparisons that each kind of column allows. String literals and variables are parsed according to the column's
 * kind. */
static const struct {
        bool comparable;
        bool ordered;
        unsigned bare_literals;
        const char *hint;
} kinds[N_KINDS] = {
        [KIND_OTHER] = {true, false, TYPE(LITERAL_NUMBER),
                        "Put the value in single quotes, spelled as the source prints it. A uuid needs its hyphens."},
        [KIND_TEXT] = {true, true, 0, TEXT_HINT},
        [KIND_PADDED_TEXT] = {true, true, 0, TEXT_HINT},
        [KIND_BOOLEAN] = {true, true, TYPE(LITERAL_BOOLEAN), "Give TRUE or FALSE."},
        [KIND_INTEGER] = {true, true, TYPE(LITERAL_NUMBER), NUMBER_HINT},
        [KIND_DECIMAL] = {true, true, TYPE(LITERAL_NUMBER), NUMBER_HINT},
        [KIND_FLOAT] = {true, true, TYPE(LITERAL_NUMBER), NUMBER_HINT},
        [KIND_BYTES] = {true, true, 0, "Give the bytes in hexadecimal, as in '\\x00ff'."},
        [KIND_DATE] = {true, true, 0, "Give a date with no time, as in '2026-02-03'."},
        [KIND_TIMESTAMP] = {true, true, 0, "Give a time with no zone, as in '2026-02-03 04:05:06'."},
        [KIND_TIMESTAMPTZ] = {true, true, 0, "Give a time with its zone, as in '2026-02-03 00:00:00+09'."},
};

static void add_once(char ***list, const char *name) {
        if (list && !strv_contains(*list, name))
                strv_add(list, name);
}

static void collect_names(const Condition *c, char ***columns, char ***variables) {
        FOREACH_ARRAY(part, c->parts, c->n_parts)
                collect_names(part, columns, variables);
        if (c->column)
                add_once(columns, c->column);
        FOREACH_ARRAY(literal, c->literals, c->n_literals)
                if (literal->type == LITERAL_VARIABLE)
                        add_once(variables, literal->text);
}

int filter_parse(const char *text, char ***ret_columns, char ***ret_variables, Error *error) {
        _cleanup_(condition_done) Condition root = {};
        int r;

        r = condition_parse(&root, text, error);
        if (r < 0)
                return r;

        if (ret_columns)
                *ret_columns = NULL;
        if (ret_variables)
                *ret_variables = NULL;
        collect_names(&root, ret_columns, ret_variables);
        return 0;
}

const FilterVariable *filter_variable_find(const FilterVariable *variables, size_t n_variables, const char *name) {
        FOREACH_ARRAY(variable, variables, n_variables)
                if (strcasecmp(variable->name, name) == 0)
                        return variable;
        return NULL;
}

typedef struct Binding {
        const Table *table;
        const FilterVariable *variables;
        size_t n_variables;
        Error *error;
} Binding;

static int reject_comparison(const Binding *b, const Column *column, const char *what, const char *hint) {
        error_fill(b->error, -EINVAL, MSG_CONFIG, "where cannot compare column %s of %s, which is of type %s, %s.",
                   column->name, b->table->label, column->type ? column->type : "unknown", what);
        error_hint(b->error, "%s", hint);
        error_table(b->error, b->table->label);
        return -EINVAL;
}

/* Converts a bytes or uuid literal to lower case, and returns whether it then has the source's format. These types are
 * compared as text, so a literal in another format would silently match nothing. */
static bool normalise_literal(const Column *column, char *text) {
        static const char hex[] = "0123456789abcdef", uuid[] = "00000000-0000-0000-0000-000000000000";
        size_t size = strlen(text);

        if (column->kind == KIND_BYTES)
                return startswith(ascii_lower_all(text), "\\x") && size % 2 == 0 && strspn(text + 2, hex) == size - 2;

        if (column->details.is_uuid) {
                ascii_lower_all(text);
                for (size_t i = 0; i < size; i++)
                        if (size != strlen(uuid) || !strchr(uuid[i] == '-' ? "-" : hex, text[i]))
                                return false;
                return size > 0;
        }
        return true;
}

static int bind_literal(const Binding *b, const Condition *c, const Column *column, Literal *literal) {
        unsigned allowed = kinds[c->kind].bare_literals | TYPE(LITERAL_STRING) | TYPE(LITERAL_VARIABLE);
        _cleanup_(buffer_done) Buffer what = {};
        const char *quote = literal->type == LITERAL_STRING || literal->type == LITERAL_VARIABLE ? "'" : "";

        buffer_puts(&what, "with ");
        if (literal->type == LITERAL_VARIABLE) {
                const FilterVariable *variable = filter_variable_find(b->variables, b->n_variables, literal->text);

                if (!variable) {
                        error_fill(b->error, -EINVAL, MSG_CONFIG, "where uses :%s, which the destination does not set.",
                                   literal->text);
                        error_hint(b->error, "Add vars = { %s = ...; }; to the destination.", literal->text);
                        return -EINVAL;
                }
                buffer_printf(&what, ":%s = ", literal->text);
                string_replace(&literal->text, xstrdup(variable->value));
        }
        buffer_puts(&what, quote);
        text_put_printable(&what, literal->text, strlen(literal->text));
        buffer_puts(&what, quote);

        if (!(allowed & TYPE(literal->type)) || !normalise_literal(column, literal->text) ||
            !scalar_parse(c->kind, literal->text, strlen(literal->text), &literal->value))
                return reject_comparison(b, column, buffer_string(&what), kinds[c->kind].hint);
        if (c->type == CONDITION_LIKE && !like_pattern_is_valid(literal->text))
                return reject_comparison(b, column, "with a pattern that ends in a backslash",
                                         "A backslash escapes the next character. Double it to match a backslash.");
        return 0;
}

static int bind_test(const Binding *b, Condition *c) {
        int index = table_find_column(b->table, c->column);
        const Column *column;

        if (index < 0) {
                error_fill(b->error, -ENOENT, MSG_CONFIG,
                           "where uses column %s, which is not a replicated column of %s.", c->column, b->table->label);
                error_hint(b->error, "Names are folded to lower case unless they are in double quotes. Generated "
                                     "columns are not in the WAL.");
                error_table(b->error, b->table->label);
                return -EINVAL;
        }

        column = &b->table->columns[index];
        c->index = (size_t) index;
        c->kind = column->kind;
        if (c->type == CONDITION_IS_NULL)
                return 0;

        if (!kinds[c->kind].comparable)
                return reject_comparison(b, column, "exactly",
                                         "Only IS NULL and IS NOT NULL work on it. Use another column.");
        if (c->type == CONDITION_LIKE && c->kind != KIND_TEXT && c->kind != KIND_PADDED_TEXT)
                return reject_comparison(b, column, "by LIKE", "LIKE works on text alone. Use = or IN.");
        if (!kinds[c->kind].ordered && c->orders != ORDER_EQUAL && c->orders != (ORDER_LESS | ORDER_GREATER))
                return reject_comparison(b, column, "by order",
                                         "hde can compare values of this type only as text. Use =, <> or IN.");

        FOREACH_ARRAY(literal, c->literals, c->n_literals) {
                int r = bind_literal(b, c, column, literal);

                if (r < 0)
                        return r;
        }
        return 0;
}

static int bind_condition(const Binding *b, Condition *c) {
        FOREACH_ARRAY(part, c->parts, c->n_parts) {
                int r = bind_condition(b, part);

                if (r < 0)
                        return r;
        }
        return c->column ? bind_test(b, c) : 0;
}

int filter_new(const char *text, const Table *table, const FilterVariable *variables, size_t n_variables, Filter **ret,
               Error *error) {
        _cleanup_(filter_freep) Filter *f = xnew0(Filter, 1);
        int r;

        r = condition_parse(&f->root, text, error);
        if (r < 0)
                return r;
        r = bind_condition(&(Binding){table, variables, n_variables, error}, &f->root);
        if (r < 0)
                return r;

        *ret = TAKE_PTR(f);
        return 0;
}

Filter *filter_free(Filter *f) {
        if (f)
                condition_done(&f->root);
        return mfree(f);
}

/* In this order AND is the minimum, OR the maximum, and NOT the mirror image. */
enum {
        TRUTH_FALSE,
        TRUTH_UNKNOWN,
        TRUTH_TRUE,
};

/* The lowest and highest truth value that a condition could have, depending on its absent values. */
typedef struct Truth {
        int low, high;
} Truth;

static Truth truth_of(bool b) {
        return b ? (Truth){TRUTH_TRUE, TRUTH_TRUE} : (Truth){TRUTH_FALSE, TRUTH_FALSE};
}

static Truth evaluate_test(const Condition *c, const Value *v, int *failure) {
        Scalar scalar;

        if (v->state == VALUE_ABSENT)
                return (Truth){TRUTH_FALSE, TRUTH_TRUE};
        if (c->type == CONDITION_IS_NULL)
                return truth_of(v->state == VALUE_NULL);
        if (v->state == VALUE_NULL)
                return (Truth){TRUTH_UNKNOWN, TRUTH_UNKNOWN};
        if (c->type == CONDITION_LIKE)
                return truth_of(like_matches(c->literals[0].text, v->data, v->size));

        if (!scalar_parse(c->kind, v->data, v->size, &scalar)) {
                *failure = -EBADMSG;
                return (Truth){TRUTH_FALSE, TRUTH_TRUE};
        }
        FOREACH_ARRAY(literal, c->literals, c->n_literals) {
                int order = scalar_compare(c->kind, &scalar, &literal->value);

                if (c->orders & (order < 0 ? ORDER_LESS : order > 0 ? ORDER_GREATER : ORDER_EQUAL))
                        return truth_of(true);
        }
        return truth_of(false);
}

static Truth evaluate_condition(const Condition *c, const Value *row, int *failure) {
        bool all = c->type == CONDITION_AND;
        Truth t = c->column ? evaluate_test(c, &row[c->index], failure) : truth_of(all);

        for (size_t i = 0; i < c->n_parts && (all ? t.high > TRUTH_FALSE : t.low < TRUTH_TRUE); i++) {
                Truth part = evaluate_condition(&c->parts[i], row, failure);

                t = all ? (Truth){MIN(t.low, part.low), MIN(t.high, part.high)}
                        : (Truth){MAX(t.low, part.low), MAX(t.high, part.high)};
        }
        return c->negated ? (Truth){TRUTH_TRUE - t.high, TRUTH_TRUE - t.low} : t;
}

int filter_matches(const Filter *f, const Value *row) {
        int failure = -ENODATA;
        Truth t = evaluate_condition(&f->root, row, &failure);

        return t.low == TRUTH_TRUE ? 1 : t.high < TRUTH_TRUE ? 0 : failure;
}
