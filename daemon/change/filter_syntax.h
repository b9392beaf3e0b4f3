#pragma once

/* The syntax tree of a `where` condition. Only filter.c and filter_syntax.c use this header. */

#include "base/error.h"
#include "change/scalar.h"

typedef enum LiteralType {
        LITERAL_NUMBER,
        LITERAL_STRING,
        LITERAL_BOOLEAN,  /* "true" or "false" */
        LITERAL_VARIABLE, /* the text is the variable's name until filter_new() binds it */
} LiteralType;

typedef struct Literal {
        LiteralType type;
        char *text;
        Scalar value; /* once bound; points into the text */
} Literal;

/* The outcomes of a comparison that make it true. */
enum {
        ORDER_LESS = 1,
        ORDER_EQUAL = 2,
        ORDER_GREATER = 4,
};

typedef enum ConditionType {
        CONDITION_AND,     /* TRUE if it has no parts */
        CONDITION_OR,      /* FALSE if it has no parts */
        CONDITION_COMPARE, /* true if the comparison holds for any of the literals */
        CONDITION_LIKE,
        CONDITION_IS_NULL,
} ConditionType;

typedef struct Condition {
        ConditionType type;
        bool negated;
        struct Condition *parts;
        size_t n_parts;

        char *column;
        unsigned orders;
        Literal *literals;
        size_t n_literals;

        size_t index; /* the column's index; filter_new() sets this and `kind` */
        ValueKind kind;
} Condition;

/* CONDITION must be zeroed beforehand, and needs condition_done() even after a failure. */
int condition_parse(Condition *condition, const char *text, Error *error);
void condition_done(Condition *c);
