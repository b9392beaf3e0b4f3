#include "admin/sequences.h"

#include "base/strv.h"
#include "schema/startup_check.h"
#include "server/drivers.h"
#include "source/source.h"

#define OTHERS_NAMED_MAX 10

/* Wide enough for any sum of a value and a product of two others. */
__extension__ typedef __int128 Wide;

typedef struct Advance {
        const DestinationConfig *destination;
        uint64_t margin;
        SequenceReporter report;
        void *userdata;

        const PrepServer *prep;
        Source *source;
        Sink *sink;
} Advance;

/* One of the source's sequences, while the destination's sequences are being set from it. */
typedef struct SequenceJob {
        char *label;
        Sequence sequence;
        char **reached;   /* the labels of the destination's sequences that have been set from it */
        bool is_reported; /* some outcome has been reported */
} SequenceJob;

static void advance_done(Advance *a) {
        source_free(a->source);
        sink_free(a->sink);
}

static void sequence_job_done(SequenceJob *c) {
        free(c->label);
        strv_free(c->reached);
}

_printf_(4, 5) static void report_sequence(const Advance *a, SequenceJob *c, SequenceResult result, const char *format,
                                           ...) {
        _cleanup_(buffer_done) Buffer line = {};
        _cleanup_free_ char *text = NULL;
        va_list ap;

        va_start(ap, format);
        text = xvasprintf(format, ap);
        va_end(ap);

        text_put_printable(&line, text, strlen(text));
        a->report(result, buffer_string(&line), a->userdata);
        c->is_reported = true;
}

/* Reports the failure R, unless it is one that the next sequence would meet too. */
static int report_failure(const Advance *a, SequenceJob *c, int r, Error *error) {
        if (r >= 0 || r == -ENOTCONN || r == -ECANCELED || r == -EOPNOTSUPP)
                return r;

        report_sequence(a, c, SEQUENCE_FAILED, "%s: %s%s%s%s%s", c->label, error->message, error->detail ? " " : "",
                        error->detail ?: "", error->hint ? " " : "", error->hint ?: "");
        error_done(error);
        return 0;
}

/* The sequence's next number, minus one increment. */
static Wide last_number(const Sequence *s) {
        return s->used ? s->value : (Wide) s->value - s->increment;
}

/* The value that the destination's sequence THERE must have, as last_number() gives it, so that it repeats no number
 * that the source or a row has used. */
static Wide find_safe_value(const Sequence *here, const SinkSequence *there, uint64_t margin, bool *ret_for_rows) {
        const Sequence *s = &there->sequence;
        Wide last = last_number(here), range = (Wide) s->max - s->min + 1;
        /* The sequence moves in whole steps, so that sequences which interleave their numbers go on doing so. */
        Wide n_steps = there->has_rows && !s->cycles ? (there->furthest_row - last) / s->increment : 0;

        *ret_for_rows = n_steps > 0;
        last += (MAX(n_steps, (Wide) 0) + (Wide) margin) * s->increment;
        if (s->cycles && (s->increment > 0 ? last > s->max : last < s->min))
                last = s->min + ((last - s->min) % range + range) % range;
        return last;
}

static int move_sequence(const Advance *a, SequenceJob *c, const SequencePlace *place, const SinkSequence *there,
                         Error *error) {
        const Sequence *s = &there->sequence;
        bool up = s->increment > 0, for_rows;
        Wide last = find_safe_value(&c->sequence, there, a->margin, &for_rows), now = last_number(s);
        _cleanup_free_ char *name =
                streq(there->label, c->label) ? xstrdup(c->label) : xasprintf("%s (for %s)", there->label, c->label);
        int r;

        if (up != (c->sequence.increment > 0)) {
                report_sequence(a, c, SEQUENCE_FAILED, "%s: it counts %s at %s, but %s at the source.", name,
                                up ? "up" : "down", a->destination->name, up ? "down" : "up");
                return 0;
        }
        if (now == last || (!s->cycles && (now > last) == up)) {
                report_sequence(a, c, SEQUENCE_LEFT, "%s: left at %" PRId64 ", which is far enough", name, s->value);
                return 0;
        }

        /* A value before the sequence's first number cannot be set, so set the first number and mark it as unused. */
        bool used = up ? last >= s->min : last <= s->max;
        Wide value = used ? last : last + s->increment;
        if (value < s->min || value > s->max) {
                report_sequence(a, c, SEQUENCE_FAILED,
                                "%s: the source's %" PRId64 "%s is outside its bounds at %s, %" PRId64 " to %" PRId64
                                ".",
                                name, c->sequence.value, a->margin > 0 ? ", with the margin," : "",
                                a->destination->name, s->min, s->max);
                return 0;
        }

        r = a->sink->ops->sequences->set(a->sink, place, (int64_t) value, used, error);
        if (r >= 0)
                report_sequence(a, c, SEQUENCE_SET, "%s: set to %s%" PRId64 "%s", name, used ? "" : "begin at ",
                                (int64_t) value, for_rows ? ", since rows there are past the source's" : "");
        return r;
}

static int advance_at_place(const Advance *a, SequenceJob *c, const SequencePlace *place, Error *error) {
        SinkSequence there = {};
        int r = a->sink->ops->sequences->find(a->sink, place, &there, error);

        if (r == SEQUENCE_NEEDLESS)
                report_sequence(a, c, SEQUENCE_LEFT, "%s: not needed, since %s goes on from its highest %s", c->label,
                                place->name, place->column);
        else if (r == SEQUENCE_FOUND && !strv_contains(c->reached, there.label)) {
                strv_add(&c->reached, there.label);
                r = move_sequence(a, c, place, &there, error);
        }
        free(there.label);
        return report_failure(a, c, r, error);
}

/* Finds whether the column that uses the sequence is replicated, and its table and name at the destination. */
static bool find_place(const Advance *a, const SequenceUse *use, SequencePlace *ret, bool *ret_renamed) {
        const PrepTable *t = prep_table(a->prep, use->table_id);
        const SendRule *send = t ? rule_send_to(&t->rule, a->destination) : NULL;

        if (!send || (t->rule.columns && !strv_contains(t->rule.columns, use->column)))
                return false;

        *ret = (SequencePlace){send->as_schema ?: t->table->schema, send->as_name ?: t->table->name, use->column};
        *ret_renamed = !streq(ret->schema, t->table->schema) || !streq(ret->name, t->table->name);
        return true;
}

static bool is_replicated(const Advance *a, const SourceSequence *sequence) {
        SequencePlace place;
        bool renamed;

        FOREACH_ARRAY(use, sequence->uses, sequence->n_uses)
                if (find_place(a, use, &place, &renamed))
                        return true;
        if (sequence->owned)
                return sequence->owner.column && find_place(a, &sequence->owner, &place, &renamed);

        FOREACH_ARRAY(rule, a->prep->rules, a->prep->n_rules)
                if (!rule->exclude && rule_covers_schema(rule, sequence->schema) && rule_send_to(rule, a->destination))
                        return true;
        return false;
}

static int advance_sequence(const Advance *a, const SourceSequence *sequence, Error *error) {
        _cleanup_(sequence_job_done) SequenceJob c = {.label = table_label(sequence->schema, sequence->name)};
        SequencePlace place;
        bool renamed;
        bool keeps_name = sequence->owner.column && find_place(a, &sequence->owner, &place, &renamed) && !renamed;
        int r;

        r = a->source->ops->sequences->read(a->source, sequence->id, &c.sequence, error);
        if (r < 0)
                return report_failure(a, &c, r, error);

        FOREACH_ARRAY(use, sequence->uses, sequence->n_uses) {
                if (r < 0 || !find_place(a, use, &place, &renamed))
                        continue;
                keeps_name = keeps_name || !renamed;
                r = advance_at_place(a, &c, &place, error);
        }

        /* If the sequence's table has another name at the destination, a sequence there with this one's name belongs to
         * some other table. */
        if (r >= 0 && (c.is_reported ? !sequence->owned && c.reached : !sequence->owned || keeps_name))
                r = advance_at_place(a, &c, &(SequencePlace){sequence->schema, sequence->name}, error);
        if (r >= 0 && !c.is_reported)
                report_sequence(a, &c, SEQUENCE_FAILED,
                                "%s: %s has no such sequence. At the source it stands at %" PRId64 ".", c.label,
                                a->destination->name, c.sequence.value);
        return r;
}

/* Lists the sequences that were not set. A function or the application may use any of them without the catalogue
 * showing it. */
static void report_unrelated(const Advance *a, const SequenceList *list) {
        _cleanup_(buffer_done) Buffer names = {};
        size_t n = 0;

        FOREACH_ARRAY(sequence, list->sequences, list->n_sequences)
                if (!is_replicated(a, sequence) && ++n <= OTHERS_NAMED_MAX) {
                        _cleanup_free_ char *label = table_label(sequence->schema, sequence->name);

                        buffer_printf(&names, "%s%s", n > 1 ? ", " : "", label);
                }
        if (n > OTHERS_NAMED_MAX)
                buffer_printf(&names, " and %zu more", n - OTHERS_NAMED_MAX);
        if (n > 0)
                report_sequence(a, &(SequenceJob){}, SEQUENCE_OTHERS,
                                "Not set, because they belong to no table or schema that %s gets: %s",
                                a->destination->name, buffer_string(&names));
}

int sequences_advance(const Config *config, const ServerConfig *server, const DestinationConfig *destination,
                      uint64_t margin, SequenceReporter report, void *userdata, Error *error) {
        _cleanup_(prep_freep) Prep *prep = NULL;
        _cleanup_(advance_done) Advance a = {destination, margin, report, userdata};
        _cleanup_(sequence_list_done) SequenceList list = {};
        int r;

        r = startup_check_prep(config, server, &prep, error);
        if (r < 0)
                return r;
        a.prep = prep_server(prep, server->name);

        r = sink_find(&destination->endpoint, NULL)->features & SINK_SEQUENCES
                    ? drivers_open_sink((SinkSpec){config, server, destination, a.prep->database}, &a.sink, error)
                    : -EOPNOTSUPP;
        if (r >= 0 && !sink_has(a.sink, SINK_SEQUENCES))
                r = -EOPNOTSUPP;
        if (r >= 0)
                r = source_open(server, &a.source, error);
        if (r >= 0 && a.source->ops->sequences)
                r = a.source->ops->sequences->list(a.source, &list, error);

        FOREACH_ARRAY(sequence, list.sequences, list.n_sequences)
                if (r >= 0 && is_replicated(&a, sequence))
                        r = advance_sequence(&a, sequence, error);
        if (r >= 0)
                report_unrelated(&a, &list);
        if (r == -EOPNOTSUPP)
                return error_set(error, r, MSG_SEQUENCES_NOT_SET, "Destination %s is of a kind that has no sequences.",
                                 destination->name);
        return r;
}
