#include "sink/sqlite/driver.h"

#include "base/strv.h"

static char *sqlite_sink_path(const SinkSpec *spec) {
        return endpoint_path(&spec->destination->endpoint, spec->config->state_folder, spec->server->name);
}

static void sqlite_sink_check_config(const DestinationConfig *destination, ErrorList *problems) {
        const Endpoint *endpoint = &destination->endpoint;
        const char *path = startswith(endpoint->url, "sqlite:");

        if (!isempty(path) && path[strlen(path) - 1] != '/' && !streq(path, ":memory:"))
                return;

        Error *error = error_list_add(problems);
        error_fill(error, -EINVAL, MSG_CONFIG, "%s: the url of %s names no file.", endpoint->location, endpoint->name);
        error_hint(error, "Write sqlite:FILE for one in statedir, or sqlite:/FOLDER/FILE.");
}

static Sink *sqlite_sink_free(Sink *sink) {
        SqliteSink *s = (SqliteSink *) sink;

        if (!s)
                return NULL;

        sqlite_scan_free(s->scan);
        sqlite_close(s);
        FOREACH_ARRAY(name, s->names, s->n_names) {
                free(name->name);
                free(name->label);
        }
        free(s->names);
        free(s->path);
        buffer_done(&s->scratch);
        return mfree(s);
}

static int sqlite_sink_open(const SinkSpec *spec, Sink **ret, Error *error) {
        SqliteSink *s = xnew0(SqliteSink, 1);
        _cleanup_(sink_freep) Sink *sink = &s->base;
        int r;

        s->base = (Sink){.ops = &sqlite_sink, .spec = *spec};
        s->path = sqlite_sink_path(spec);

        r = sqlite_open(s, error);
        if (r < 0)
                return r;

        *ret = TAKE_PTR(sink);
        return 0;
}

/* Each write has been carried out by the time it returns. */
static int sqlite_sink_flush(Sink *sink, Error *error) {
        return ((SqliteSink *) sink)->failed ? sql_refuse_failed(sink, error) : 0;
}

static const DdlOps sqlite_ddl = {
        .alter = sqlite_sink_alter,
        .clear = sqlite_sink_clear,
};

static const ScanOps sqlite_scan = {
        .has_rows = sqlite_sink_has_rows,
        .begin = sqlite_sink_scan,
        .next = sqlite_sink_scan_next,
};

static const SavepointOps sqlite_savepoints = {
        .set = sqlite_savepoint_set,
        .rollback_to = sqlite_savepoint_rollback_to,
};

static const SequenceOps sqlite_sequences = {
        .find = sqlite_sink_find_sequence,
        .set = sqlite_sink_set_sequence,
};

static const MirrorOps sqlite_mirror = {
        .list = sqlite_mirror_list,
        .apply = sqlite_mirror_apply,
};

const SinkOps sqlite_sink = {
        .scheme = "sqlite",
        .features = SINK_TABLES | SINK_SAVEPOINTS | SINK_SEQUENCES | SINK_IGNORES_CASE,
        .check_config = sqlite_sink_check_config,
        .path = sqlite_sink_path,
        .open = sqlite_sink_open,
        .free = sqlite_sink_free,
        .check = sqlite_sink_check,
        .progress = sqlite_sink_progress,
        .join = sqlite_sink_join,
        .inspect = sqlite_sink_inspect,
        .open_table = sqlite_sink_open_table,
        .close_table = sqlite_sink_close_table,
        .write = sqlite_sink_write,
        .flush = sqlite_sink_flush,
        .commit = sqlite_sink_commit,
        .rollback = sqlite_sink_rollback,
        .ddl = &sqlite_ddl,
        .scan = &sqlite_scan,
        .mirror = &sqlite_mirror,
        .savepoints = &sqlite_savepoints,
        .sequences = &sqlite_sequences,
};
