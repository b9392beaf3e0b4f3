#include "admin/check_mirror.h"

#include "base/strv.h"
#include "base/text.h"
#include "mirror/mirror.h"

#define OBJECTS_NAMED_MAX 20

static void list_findings(const Sink *sink, const MirrorReport *report, bool left_out, ErrorList *problems) {
        size_t n = mirror_report_count(report, left_out), n_named = 0;
        _cleanup_(buffer_done) Buffer list = {};

        FOREACH_ARRAY(finding, report->findings, report->n_findings)
                if (finding->is_left_out == left_out && n_named++ < OBJECTS_NAMED_MAX)
                        buffer_printf(&list, "%s%s (%s)", list.size > 0 ? "; " : "", finding->object, finding->reason);
        if (n > 0)
                error_fill(error_list_add(problems), 0, left_out ? MSG_OBJECTS_LEFT_OUT : MSG_OBJECT_FAILED,
                           "Destination %s %s %zu object%s of %s: %s%s.", sink->spec.destination->name,
                           left_out ? "does not get" : "cannot get", n, plural(n), sink->spec.server->name,
                           buffer_string(&list), n > OBJECTS_NAMED_MAX ? "; and others" : "");
}

int check_mirror(Source *source, const PrepServer *tables, Sink *sink, ErrorList *problems, Error *error) {
        _cleanup_(mirror_report_done) MirrorReport report = {};
        _cleanup_(selection_done) Selection selection = {};
        int r;

        if (!sink_has(sink, SINK_TABLES))
                return mirror_refuse_change_log(sink->spec.destination, error);

        sink->ops->rollback(sink);
        r = mirror_select(source, tables, sink, &selection, error);
        if (r >= 0)
                r = mirror_check(sink, &selection, &report, error);
        if (r < 0)
                return r;

        if (report.remedies) {
                Error *missing = error_list_add(problems);

                error_fill(missing, 0, MSG_MIRROR_NEEDS,
                           "Destination %s needs %zu thing%s from an administrator to mirror %s.",
                           sink->spec.destination->name, strv_length(report.remedies),
                           plural(strv_length(report.remedies)), sink->spec.server->name);
                error_add_statements(missing, "Run there, or run what hdectl check --sql prints:", report.remedies);
        }
        list_findings(sink, &report, /* left_out= */ false, problems);
        list_findings(sink, &report, /* left_out= */ true, problems);
        return 0;
}
