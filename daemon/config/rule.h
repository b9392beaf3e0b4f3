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
        char *schema;   /* empty for the pattern that stands for all schemas */
        char *name;     /* NULL for the pattern schema.* */
        char *server;   /* NULL for all */
        bool exclude;
        bool insert_only;
        char *origin;    /* or NULL */
        char **columns;  /* NULL for all */
        SendRule *sends; /* if there are none, every destination gets the table */
        size_t n_sends;
} TableRule;

static inline bool rule_is_for_all_schemas(const TableRule *rule) {
        return rule->schema && !rule->schema[0];
}

/* The pattern for all schemas does not cover hde's own. A source's driver leaves out those of the system. */
bool rule_covers_schema(const TableRule *rule, const char *schema);
/* The entry's name as a message shows it. */
char *rule_label(const TableRule *rule);

void table_rule_done(TableRule *rule);
void table_rule_copy(const TableRule *rule, TableRule *ret);
void table_rule_encode(const TableRule *rule, Buffer *out);
void table_rule_decode(Cursor *c, TableRule *ret);

/* Parses schema.table as SQL would. *ret_schema is NULL if there is no dot, and *ret_name if the table part is a star.
 * If both parts are stars, *ret_schema is empty. */
int table_name_parse(const char *text, char **ret_schema, char **ret_name);
