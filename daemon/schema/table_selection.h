#pragma once

/* Compiles `tables` against a source's catalogue. Changes nothing. */

#include "config/prep.h"
#include "source/source.h"

/* Describes the tables of all schemas that the rules in CONFIG or PREP name. Either may be NULL. */
int table_selection_describe(const Config *config, Source *source, const PrepServer *prep, Catalogue *ret,
                             Error *error);

typedef struct SelectionOptions {
        bool need_rights; /* it matters whether hde may read and publish the tables */
        /* Set when the extractor follows a schema change, with no operator to correct mistakes. The rules are then
         * those of this prep file. A table that they no longer name keeps its rule, and a table that cannot be
         * replicated is left out. */
        const PrepServer *following;
        const PrepServer *earlier; /* otherwise: what was last prepared, if anything. See rule_choose(). */
} SelectionOptions;

/* Gives the tables and those left out, without time or positions. Adds every mistake and warning to PROBLEMS, and
 * fails if there was a mistake; even then RET has the tables that were sound. */
int table_selection_compile(const Config *config, const Source *source, const Catalogue *catalogue,
                            const SelectionOptions *options, PrepServer *ret, ErrorList *problems);

static inline Publication publication_of(const TableRule *rule) {
        return rule->insert_only ? PUBLISH_INSERTS : PUBLISH_ALL;
}

/* The warning for a table that is left out. */
void left_out_to_error(const char *server, const LeftOut *left, Error *ret);
