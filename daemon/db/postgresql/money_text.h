#pragma once

/* Converts the two spellings of PostgreSQL's type money into each other, wherever they are in a value.
 *
 * PostgreSQL stores a count of the currency's smallest unit, and lc_monetary says how many decimal places that has.
 * hde's sessions use the C locale, which always prints two: the 1,234 units of 1,234 yen are the *stored* spelling
 * $12.34. The *amount* is the plain decimal 1234.
 *
 * A layout says where the money is in a type's text:
 *
 *   $       money                       [X      an array of X
 *   -       a type without money        <X      a range over X
 *   (XY...) a composite of X, Y, ...    {X      a multirange of the range X */

#include "change/row.h"

/* The most decimal places that PostgreSQL accepts from a locale. */
#define MONEY_DIGITS_MAX 10

typedef struct MoneyConversion {
        bool to_amounts;        /* else from amounts to the stored spelling */
        unsigned stored_digits; /* the decimal places of the currency in this database */
        unsigned amount_digits; /* how many an amount is printed with, unless that would round it */
} MoneyConversion;

/* Adds the converted value to OUT. Returns false, having added nothing, if the value does not have that layout, or if
 * an amount has too many decimal places or is too large to be stored. */
bool money_convert(const MoneyConversion *conversion, const char *layout, const Value *value, Buffer *out);
