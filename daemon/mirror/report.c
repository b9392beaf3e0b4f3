#include "mirror/report.h"

#include "base/buffer.h"
#include "base/file.h"
#include "base/strv.h"

#define FILE_BYTES_MAX (4 * MIB)

void mirror_report_done(MirrorReport *report) {
        FOREACH_ARRAY(finding, report->findings, report->n_findings) {
                free(finding->object);
                free(finding->reason);
        }
        free(report->findings);
        strv_free(report->remedies);
        *report = (MirrorReport){};
}

void mirror_report_add(MirrorReport *report, bool is_left_out, const char *object, const char *reason) {
        *ARRAY_ADD(report->findings, report->n_findings) =
                (MirrorFinding){xstrdup(object), xstrdup(reason), is_left_out};
}

size_t mirror_report_count(const MirrorReport *report, bool left_out) {
        size_t n = 0;

        FOREACH_ARRAY(finding, report->findings, report->n_findings)
                n += finding->is_left_out == left_out;
        return n;
}

bool mirror_report_has(const MirrorReport *report, const MirrorFinding *finding) {
        FOREACH_ARRAY(other, report->findings, report->n_findings)
                if (streq(other->object, finding->object) && streq(other->reason, finding->reason))
                        return true;
        return false;
}

static char *report_path(const ServerConfig *server, const char *destination) {
        return xasprintf("%s/" MIRROR_REPORT_PREFIX "%s", server->folder, destination);
}

/* Each finding is a byte for is_left_out, and two strings. */
int mirror_report_write(const ServerConfig *server, const char *destination, const MirrorReport *report, Error *error) {
        _cleanup_free_ char *path = report_path(server, destination);
        _cleanup_(buffer_done) Buffer b = {};
        size_t n_listed[2] = {};

        FOREACH_ARRAY(finding, report->findings, report->n_findings)
                if (n_listed[finding->is_left_out]++ < MIRROR_LISTED_MAX) {
                        buffer_putc(&b, finding->is_left_out);
                        buffer_put_string(&b, finding->object);
                        buffer_put_string(&b, finding->reason);
                }
        if (b.size == 0)
                return file_stamp(path) == 0 ? 0 : file_remove(path, error);
        return file_replace(path, b.data, b.size, 0644, error);
}

void mirror_report_read(const ServerConfig *server, const char *destination, MirrorReport *ret) {
        _cleanup_free_ char *path = report_path(server, destination);
        _cleanup_(buffer_done) Buffer b = {};

        *ret = (MirrorReport){};
        if (file_read_all(path, FILE_BYTES_MAX, &b) < 0)
                return;

        for (Cursor c = cursor_of(b.data, b.size); cursor_left(&c) > 0;) {
                bool is_left_out = cursor_u8(&c);
                _cleanup_free_ char *object = cursor_required_string(&c);
                _cleanup_free_ char *reason = cursor_required_string(&c);

                if (c.bad)
                        return;
                mirror_report_add(ret, is_left_out, object, reason);
        }
}
