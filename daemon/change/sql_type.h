#pragma once

#include "change/table.h"

/* Reads the limits from a type's name in standard SQL, such as numeric(10,2) or character varying(40), which is how
 * PostgreSQL prints them. Any other type, and any array, gets no limits. */
TypeDetails sql_type_details(const char *type);
