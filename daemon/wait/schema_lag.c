#include "wait/schema_lag.h"

#include "capture/schema_policy.h"
#include "log/message.h"

#define COMPARE_INTERVAL_USEC (2 * USEC_PER_SEC)

void schema_lag_done(SchemaLag *lag) {
        lag->source = source_free(lag->source);
}

int schema_lag_of_extractor(SchemaLag *lag, const Config *config, const PrepServer *tables, Position goal,
                            Error *error) {
        int r;

        /* A prep file from after the goal has all the DDL from before it, unless it has postponed tables. */
        if (tables->position > goal && tables->n_left_out == 0)
                schema_lag_done(lag);
        if (!lag->source || now_usec() < lag->due_usec)
                return lag->source != NULL;

        /* The comparison is repeated, because the change may be undone before the extractor sees it. */
        r = schema_policy_is_behind(config, lag->source, tables, /* with_others= */ true, error);
        lag->due_usec = now_usec() + COMPARE_INTERVAL_USEC;
        if (r == 0)
                schema_lag_done(lag);
        return r;
}

void schema_lag_explain(const PrepServer *tables, Error *warning) {
        FOREACH_ARRAY(left, tables->left_out, tables->n_left_out)
                if (left->is_postponed) {
                        error_fill(warning, 0, MSG_WAIT_STALLED, "Table %s of %s is not replicated yet: %s",
                                   left->label, tables->name, left->reason);
                        return;
                }
}

bool schema_lag_of_sender(const DestinationRecord *record, const PrepServer *tables) {
        return record->prep_usec != tables->time_usec;
}

void schema_lag_force_check(DestinationRecord *record) {
        record->prep_usec = 0;
}
