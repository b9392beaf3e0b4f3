#pragma once

/* One entry of the `tables` setting. Names are already folded and unquoted. */

#include "base/buffer.h"

typedef struct SendRule {
        char *to;        /* a destination, or @group */
        char *where;     /* or NULL */
        char *as_schema; /* NULL keeps the source's */
        char *as_name;   /* NULL keeps the source's */
} SendRule;

typedef struct TableRule {
        char *location; /* "FILE:LINE", for messages; not encoded */
        char *schema;
        char *name;   /* NULL for the pattern schema.* */
        char *server; /* NULL for all */
        bool exclude;
        bool insert_only;
        char *origin;    /* or NULL */
        char **columns;  /* NULL for all */
        SendRule *sends; /* if there are none, every destination gets the table */
        size_t n_sends;
} TableRule;

void table_rule_done(TableRule *rule);
void table_rule_copy(const TableRule *rule, TableRule *ret);
void table_rule_encode(const TableRule *rule, Buffer *out);
void table_rule_decode(Cursor *c, TableRule *ret);

/* Parses schema.table as SQL would. *ret_schema is NULL if there is no dot, *ret_name if the table part is *. */
int table_name_parse(const char *text, char **ret_schema, char **ret_name);
