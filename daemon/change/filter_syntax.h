#pragma once

/* A `where` as a tree. Only the filter's own files use it. */

#include "base/error.h"
#include "change/scalar.h"

typedef enum LiteralType {
        LITERAL_NUMBER,
        LITERAL_STRING,
        LITERAL_BOOLEAN,  /* "true" or "false" */
        LITERAL_VARIABLE, /* its name, until it is bound */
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
        CONDITION_AND,     /* of no parts: TRUE */
        CONDITION_OR,      /* of no parts: FALSE */
        CONDITION_COMPARE, /* with any of the literals */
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

        size_t index; /* these two once bound */
        ValueKind kind;
} Condition;

/* CONDITION starts out zeroed, and needs condition_done() after a failure too. */
int condition_parse(Condition *condition, const char *text, Error *error);
void condition_done(Condition *c);
