#include "state/master_status.h"

#include "base/checked_record.h"
#include "base/strv.h"

#define MAGIC "hdeMASTR"

char *master_status_path(const Config *config) {
        return xasprintf("%s/master.status", config->state_folder);
}

void master_status_done(MasterStatus *status) {
        free(status->hdeid);
        strv_free(status->nodes);
        strv_free(status->servers);
        *status = (MasterStatus){};
}

/* The file is a checked record of the fields below, in this order. */
int master_status_save(const Config *config, const MasterStatus *status, Error *error) {
        _cleanup_free_ char *path = master_status_path(config);
        _cleanup_(buffer_done) Buffer b = {};

        buffer_put(&b, &status->init_id, sizeof status->init_id);
        buffer_put_string(&b, status->hdeid);
        buffer_put_u64(&b, status->time_usec);
        buffer_put_strv(&b, status->nodes);
        buffer_put_strv(&b, status->servers);
        return checked_file_write(path, MAGIC, &b, 0644, error);
}

static int refuse_damaged(const char *path, Error *error) {
        (void) checked_record_error(error, -EBADMSG, path);
        error_hint(error, "Nothing is lost. Recreate it from the other state files with: hdectl init");
        return -EBADMSG;
}

int master_status_load(const Config *config, MasterStatus *ret, Error *error) {
        _cleanup_free_ char *path = master_status_path(config);
        _cleanup_(master_status_done) MasterStatus status = {};
        _cleanup_(buffer_done) Buffer storage = {};
        const char *id;
        Cursor c;
        int r;

        r = checked_file_read(path, MAGIC, &storage, &c, error);
        if (r == -ENOENT) {
                error_fill(error, r, MSG_NOT_INITIALISED, "hde is not initialised: there is no %s.", path);
                error_hint(error, "Run hdectl init.");
        }
        if (r < 0)
                return r == -EBADMSG ? refuse_damaged(path, error) : r;

        id = cursor_take(&c, sizeof status.init_id);
        status.hdeid = cursor_required_string(&c);
        status.time_usec = cursor_u64(&c);
        status.nodes = cursor_strv(&c);
        status.servers = cursor_strv(&c);
        if (!id || c.bad)
                return refuse_damaged(path, error);
        memcpy(&status.init_id, id, sizeof status.init_id);

        if (!streq(status.hdeid, config->hdeid)) {
                error_fill(error, -ESTALE, MSG_NOT_INITIALISED, "%s was made with hdeid \"%s\", but %s says \"%s\".",
                           path, status.hdeid, config->path, config->hdeid);
                error_hint(error,
                           "Set hdeid back, or give this installation a statedir of its own. If that file alone is "
                           "another installation's, remove it and run hdectl init.");
                return -ESTALE;
        }

        *ret = TAKE_STRUCT(status);
        return 0;
}
