#include "commands/ui/verify_report.h"

#include "base/strv.h"
#include "base/wait.h"
#include "change/json.h"
#include "change/value_equivalence.h"
#include "log/message.h"

/* The most keys that a terminal shows for each table and kind of difference. */
#define KEYS_SHOWN_MAX 20

static const char *const kind_names[N_DIFFERENCE_KINDS] = {"missing", "surplus", "differing"};
static const char *const finding_names[N_TABLE_VERDICTS] = {"equal", "explained", "differs", "unverified"};

static void flush_to_stdout(Buffer *b) {
        progress_clear();
        (void) fwrite(buffer_string(b), 1, b->size, stdout);
        buffer_reset(b);
}

/* JSON cannot represent invalid UTF-8, so such bytes are escaped first. */
static void put_text(Buffer *b, const char *s, size_t size) {
        _cleanup_(buffer_done) Buffer printable = {};

        if (utf8_is_valid(s, size)) {
                json_put_text(b, s, size);
                return;
        }
        text_put_printable(&printable, s, size);
        json_put_text(b, printable.data, printable.size);
}

static void put_member(Buffer *b, const char *lead, const char *name, const char *text) {
        buffer_printf(b, "%s\"%s\": ", lead, name);
        if (text)
                put_text(b, text, strlen(text));
        else
                buffer_puts(b, "null");
}

static void put_printable(Buffer *b, const char *s) {
        text_put_printable(b, s, strlen(s));
}

void verify_report_begin(VerifyReport *r) {
        if (r->json)
                (void) fputs("{\"destinations\": [", stdout);
}

void verify_report_destination(VerifyReport *r, const CatchUp *p, const LeftOut *const *left_out, size_t n_left_out) {
        _cleanup_(buffer_done) Buffer b = {};

        if (r->json) {
                put_member(&b, r->n_destinations > 0 ? ",\n {" : "\n {", "server", p->server->name);
                put_member(&b, ", ", "name", p->destination->name);
                buffer_puts(&b, ", \"left_out\": [");
        }
        FOREACH_ARRAY(left, left_out, n_left_out)
                if (r->json) {
                        put_member(&b, left > left_out ? ", {" : "{", "name", (*left)->label);
                        put_member(&b, ", ", "reason", (*left)->reason);
                        buffer_putc(&b, '}');
                } else {
                        buffer_printf(&b, "%s ", p->name);
                        put_printable(&b, (*left)->label);
                        buffer_printf(&b, ": %sleft out%s: ", terminal_colour(stdout, COLOUR_WARNING),
                                      terminal_colour(stdout, COLOUR_NONE));
                        put_printable(&b, (*left)->reason);
                        buffer_putc(&b, '\n');
                }
        buffer_puts(&b, r->json ? "], \"tables\": [" : "");
        flush_to_stdout(&b);

        r->n_destinations++;
        r->n_listed = 0;
        r->in_repair = false;
}

static void put_columns(Buffer *b, const TableDiff *c, const Difference *d, bool json) {
        const char *separator = "";

        for (size_t i = 0; i < c->mapping->n_from; i++) {
                if (equivalence_holds(c->equivalence[i], &d->rows[SIDE_SOURCE][i], &d->rows[SIDE_DESTINATION][i]))
                        continue;
                buffer_puts(b, separator);
                if (json)
                        json_put_string(b, c->mapping->table->columns[i].name);
                else
                        put_printable(b, c->mapping->table->columns[i].name);
                separator = ", ";
        }
}

static const Value *row_of(const Difference *d) {
        return d->rows[SIDE_SOURCE] ? d->rows[SIDE_SOURCE] : d->rows[SIDE_DESTINATION];
}

static void put_json_difference(Buffer *b, const TableDiff *c, DifferenceKind kind, const Difference *d) {
        const Table *table = c->mapping->table;
        const char *separator = "";

        buffer_puts(b, "{\"key\": {");
        for (size_t i = 0; i < table->n_columns; i++) {
                const Value *value = &row_of(d)[i];

                if (table->n_keys > 0 && table->columns[i].key == 0)
                        continue;
                buffer_puts(b, separator);
                json_put_string(b, table->columns[i].name);
                buffer_puts(b, ": ");
                if (value->state == VALUE_PRESENT && !utf8_is_valid(value->data, value->size))
                        put_text(b, value->data, value->size);
                else
                        json_put_value(b, table->columns[i].kind, value);
                separator = ", ";
        }

        if (kind == DIFFERENCE_DIFFERING) {
                buffer_puts(b, "}, \"columns\": [");
                put_columns(b, c, d, true);
                buffer_puts(b, "]}");
        } else
                buffer_printf(b, "}, \"count\": %" PRIu64 "}", d->n_rows);
}

static void put_text_difference(Buffer *b, const TableDiff *c, DifferenceKind kind, const Difference *d) {
        _cleanup_free_ char *key = row_describe_key(c->mapping->table, row_of(d));

        buffer_printf(b, "  %-9s ", kind_names[kind]);
        put_printable(b, key);
        if (kind == DIFFERENCE_DIFFERING) {
                buffer_puts(b, " in ");
                put_columns(b, c, d, false);
        } else if (d->n_rows > 1)
                buffer_printf(b, ", %" PRIu64 " times", d->n_rows);
        buffer_putc(b, '\n');
}

static int list_kind(const VerifyReport *report, const TableOutcome *o, DifferenceKind kind, Buffer *b, Error *error) {
        uint64_t n_most = !report->json && terminal_is_capable(stdout) ? KEYS_SHOWN_MAX : UINT64_MAX, n_rows = 0;
        const TableDiff *c = o->comparison;
        Difference d;
        int r;

        if (!c || c->counts[kind] == 0 || (o->explained[kind] && !report->lists_explained))
                return 0;

        r = spill_rewind(c->spill, kind, error);
        for (uint64_t n = 0; r >= 0 && n < n_most && (r = spill_next(c->spill, &d, error)) > 0; n++) {
                if (report->json) {
                        buffer_puts(b, n > 0 ? ",\n    " : "\n    ");
                        put_json_difference(b, c, kind, &d);
                } else
                        put_text_difference(b, c, kind, &d);
                n_rows += d.n_rows;
                flush_to_stdout(b);
                r = wait_check();
        }
        if (r >= 0 && n_rows < c->counts[kind] && !report->json)
                buffer_printf(b, "  ... and %" PRIu64 " more %s; a pipe, a file or --json gets them all\n",
                              c->counts[kind] - n_rows, kind_names[kind]);
        return r;
}

static int put_json_table(const VerifyReport *report, const TableOutcome *o, Buffer *b, Error *error) {
        static const TableDiff none;
        const TableDiff *c = o->comparison ? o->comparison : &none;
        const char *separator = "";
        int r = 0;

        put_member(b, report->n_listed > 0 ? ",\n  {" : "\n  {", "name", o->label);
        put_member(b, ", ", "state", finding_names[o->verdict]);
        put_member(b, ", ", "note", o->note);
        buffer_printf(b, ", \"rows\": %" PRIu64 ", \"fetched_rows\": %" PRIu64, c->n_rows, c->n_fetched);
        buffer_printf(b, ", \"inconclusive_rows\": %" PRIu64 ", \"parked_rows\": %" PRIu64 ", \"explained\": [",
                      o->n_inconclusive, o->n_parked);
        for (int kind = 0; kind < N_DIFFERENCE_KINDS; kind++)
                if (o->explained[kind]) {
                        buffer_printf(b, "%s\"%s\"", separator, kind_names[kind]);
                        separator = ", ";
                }
        buffer_putc(b, ']');

        for (int kind = 0; kind < N_DIFFERENCE_KINDS; kind++) {
                buffer_printf(b, ", \"%s_rows\": %" PRIu64 ", \"%s\": [", kind_names[kind], c->counts[kind],
                              kind_names[kind]);
                r = r < 0 ? r : list_kind(report, o, kind, b, error);
                buffer_putc(b, ']');
        }
        buffer_putc(b, '}');
        return r;
}

static int put_text_table(const VerifyReport *report, const CatchUp *p, const TableOutcome *o, Buffer *b,
                          Error *error) {
        static const char *const words[N_TABLE_VERDICTS] = {"equal", "partly verified", "differs", "not verified"};
        static const Colour colours[N_TABLE_VERDICTS] = {COLOUR_GOOD, COLOUR_WARNING, COLOUR_BAD, COLOUR_BAD};
        const TableDiff *c = o->comparison;
        int r = 0;

        buffer_printf(b, "%s ", p->name);
        put_printable(b, o->label);
        buffer_printf(b, ": %s%s%s%s", terminal_colour(stdout, colours[o->verdict]), words[o->verdict],
                      report->in_repair ? " after the repair" : "", terminal_colour(stdout, COLOUR_NONE));
        if (c)
                buffer_printf(b, ", %" PRIu64 " row%s", c->n_rows, plural(c->n_rows));
        for (int kind = 0; c && kind < N_DIFFERENCE_KINDS; kind++)
                if (c->counts[kind] > 0)
                        buffer_printf(b, ", %" PRIu64 " %s", c->counts[kind], kind_names[kind]);
        if (o->n_inconclusive > 0)
                buffer_printf(b, "; %" PRIu64 " of those inconclusive", o->n_inconclusive);
        buffer_putc(b, '\n');

        for (int kind = 0; r >= 0 && kind < N_DIFFERENCE_KINDS; kind++)
                r = list_kind(report, o, kind, b, error);
        if (o->note) {
                buffer_puts(b, "  ");
                put_printable(b, o->note);
                buffer_putc(b, '\n');
        }
        return r;
}

int verify_report_table(VerifyReport *r, const CatchUp *p, const TableOutcome *outcome, Error *error) {
        _cleanup_(buffer_done) Buffer b = {};
        int k = r->json ? put_json_table(r, outcome, &b, error) : put_text_table(r, p, outcome, &b, error);

        r->n_listed++;
        flush_to_stdout(&b);
        (void) fflush(stdout);
        return k;
}

void verify_report_repair(VerifyReport *r) {
        if (r->json && !r->in_repair) {
                (void) fputs("], \"after_repair\": [", stdout);
                r->n_listed = 0;
        }
        r->in_repair = true;
}

static void put_objects(const VerifyReport *r, const CatchUp *p, const MirrorReport *objects, Buffer *b) {
        FOREACH_ARRAY(finding, objects->findings, objects->n_findings)
                if (r->json) {
                        put_member(b, finding > objects->findings ? ", {" : "{", "name", finding->object);
                        put_member(b, ", ", "reason", finding->reason);
                        buffer_putc(b, '}');
                } else {
                        buffer_printf(b, "%s ", p->name);
                        put_printable(b, finding->object);
                        buffer_puts(b, ": ");
                        put_printable(b, finding->reason);
                        buffer_putc(b, '\n');
                }
}

void verify_report_verdict(VerifyReport *r, const CatchUp *p, const char *state, Colour colour, const char *summary,
                           const MirrorReport *objects, const Error *failure) {
        _cleanup_free_ char *line = failure ? error_to_line(failure, true) : NULL;
        _cleanup_(buffer_done) Buffer b = {};

        if (r->json)
                buffer_puts(&b, r->in_repair ? "], \"objects\": [" : "], \"after_repair\": [], \"objects\": [");
        if (objects)
                put_objects(r, p, objects, &b);
        if (r->json) {
                buffer_putc(&b, ']');
                put_member(&b, ",\n  ", "state", state);
                put_member(&b, ", ", "summary", summary);
                put_member(&b, ", ", "error", line);
                buffer_putc(&b, '}');
        }
        flush_to_stdout(&b);
        if (!r->json)
                terminal_printf(stdout, colour, "%s: %s\n", p->name, summary);
        (void) fflush(stdout);
}

void verify_report_end(VerifyReport *r, bool equal) {
        if (r->json)
                printf("],\n \"equal\": %s}\n", equal ? "true" : "false");
}
