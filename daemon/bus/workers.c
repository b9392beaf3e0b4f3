#include "bus/workers.h"

#include <unistd.h>

#include "base/strv.h"
#include "config/prep.h"
#include "db/postgresql/url.h"
#include "schema/prepare.h"
#include "server/drivers.h"
#include "server/provision.h"
#include "state/failure_marker.h"
#include "state/server_status.h"
#include "state/stop_marker.h"

int workers_register(const Config *config, const ServerConfig *server, Error *error) {
        _cleanup_(server_status_freep) ServerStatus *status = NULL;
        int r = server_status_open(server, true, &status, error);

        if (r < 0)
                return r == -ENOENT ? 0 : r;
        return provision_add_destinations(config, server, status, error);
}

void workers_add_stop_senders(JobBatch *b, const char *server) {
        /* Stop the send master first, or it would start pooled senders again. */
        job_batch_add(b, JOB_STOP, SEND_MASTER_UNIT, server);
        job_batch_barrier(b);
        job_batch_add(b, JOB_STOP, SENDER_UNIT, server, "*");
}

void workers_add_stop_server(JobBatch *b, const char *server) {
        job_batch_add(b, JOB_STOP, EXTRACTOR_UNIT, server);
        workers_add_stop_senders(b, server);
}

void workers_add_stop_node(JobBatch *b, const Config *config, const NodeConfig *node) {
        FOREACH_ARRAY(server, config->servers, config->n_servers)
                if (server->node == node) {
                        job_batch_add(b, JOB_STOP, EXTRACTOR_UNIT, server->name);
                        job_batch_add(b, JOB_STOP, SEND_MASTER_UNIT, server->name);
                }
        job_batch_barrier(b);
        FOREACH_ARRAY(server, config->servers, config->n_servers)
                if (server->node == node)
                        job_batch_add(b, JOB_STOP, SENDER_UNIT, server->name, "*");
}

static bool covers_sender(const Config *config, const Target *target, const ServerConfig *server,
                          const DestinationConfig *destination) {
        return target_covers_destination(target, destination->name) && config_sends(config, server, destination);
}

static int check_target(const Config *config, const Target *target, Error *error) {
        const DestinationConfig *destination;
        int r;

        if (isempty(target->destination))
                return 0;
        destination = config_destination(config, target->destination);
        if (destination && config_sends(config, target->server, destination))
                return 0;

        r = error_set(error, -ENOENT, MSG_USAGE, "The configuration sends nothing from server %s to a destination %s.",
                      target->server->name, target->destination);
        error_hint(error, "hdectl status %s lists its destinations.", target->server->name);
        return r;
}

static int set_server_markers(const Config *config, const ServerConfig *server, const Target *target, bool stopped,
                              Error *error) {
        int r = 0;

        if (access(server->folder, F_OK) < 0 && errno == ENOENT)
                return 0;

        if (isempty(target->destination))
                r = stop_marker_set(server, NULL, stopped, error);
        FOREACH_ARRAY(destination, config->destinations, config->n_destinations)
                if (r >= 0 && covers_sender(config, target, server, destination))
                        r = stop_marker_set(server, destination->name, stopped, error);
        return r < 0 ? r : stop_marker_sync(server, error);
}

static int set_worker_markers(const Config *config, const NodeConfig *node, const Target *target, bool stopped,
                              Error *error) {
        int r = check_target(config, target, error);

        FOREACH_ARRAY(server, config->servers, config->n_servers)
                if (r >= 0 && server->node == node && target_covers_server(target, server))
                        r = set_server_markers(config, server, target, stopped, error);
        return r;
}

static int clear_stop_markers(const Config *config, const NodeConfig *node, const Target *target, Error *error) {
        int r;

        if (!stop_marker_node_is_set(config, node))
                return set_worker_markers(config, node, target, false, error);

        /* Starting a part of a stopped node leaves the rest of it stopped. */
        r = check_target(config, target, error);
        if (r >= 0 && target->server)
                r = set_worker_markers(config, node, &(Target){}, true, error);
        if (r >= 0)
                r = set_worker_markers(config, node, target, false, error);
        return r < 0 ? r : stop_marker_set_node(config, node, false, error);
}

void workers_add_start_server(JobBatch *b, const Config *config, const ServerConfig *server, const Target *target) {
        if (isempty(target->destination) && !stop_marker_is_set(server, NULL))
                job_batch_add(b, JOB_START, EXTRACTOR_UNIT, server->name);

        if (config->send_master) {
                job_batch_add(b, JOB_START, SEND_MASTER_UNIT, server->name);
                return;
        }
        FOREACH_ARRAY(destination, config->destinations, config->n_destinations)
                if (covers_sender(config, target, server, destination) &&
                    !stop_marker_is_set(server, destination->name))
                        job_batch_add(b, JOB_START, SENDER_UNIT, server->name, destination->name);
}

static bool has_new_folders(const Config *old, const Config *config) {
        _cleanup_(strv_freep) char **before = drivers_outside_folders(old), **now = drivers_outside_folders(config);

        STRV_FOREACH(folder, now)
                if (!strv_contains(before, *folder))
                        return true;
        return false;
}

/* Whether a login takes a file or a socket folder that the unit's drop-in did not name before. */
static bool needs_other_files(const Endpoint *before, const Endpoint *now) {
        _cleanup_(strv_freep) char **old_paths = pg_url_paths(before), **paths = pg_url_paths(now);

        STRV_FOREACH(path, paths)
                if (!strv_contains(old_paths, *path))
                        return true;
        return !streq_ptr(before->password_file, now->password_file);
}

/* Whether a destination is new or needs new files for its login, so that running pooled senders may lack its
 * password. */
static bool has_new_logins(const Config *old, const Config *config, const ServerConfig *server) {
        FOREACH_ARRAY(is, config->destinations, config->n_destinations) {
                const DestinationConfig *was = config_destination(old, is->name);
                _cleanup_free_ char *path = drivers_destination_path(config, server, is);

                if (!path && (!was || needs_other_files(&was->endpoint, &is->endpoint)))
                        return true;
        }
        return false;
}

void workers_add_changes(JobBatch *b, const Config *old, const ServerConfig *before, const Config *config,
                         const ServerConfig *now) {
        bool new_folders = has_new_folders(old, config);
        bool new_source_files = needs_other_files(&before->endpoint, &now->endpoint);

        if (new_source_files)
                job_batch_add(b, JOB_TRY_RESTART, EXTRACTOR_UNIT, now->name);
        if (config->send_master) {
                if (new_folders || new_source_files || has_new_logins(old, config, now))
                        job_batch_add(b, JOB_TRY_RESTART, SENDER_UNIT, now->name, "*");
                return;
        }

        FOREACH_ARRAY(was, old->destinations, old->n_destinations) {
                const DestinationConfig *is = config_destination(config, was->name);

                if (!config_sends(old, before, was))
                        continue;
                if (!is || !config_sends(config, now, is))
                        job_batch_add(b, JOB_STOP, SENDER_UNIT, now->name, was->name);
                else if ((new_folders && !streq(is->endpoint.url, was->endpoint.url)) || new_source_files ||
                         needs_other_files(&was->endpoint, &is->endpoint))
                        job_batch_add(b, JOB_TRY_RESTART, SENDER_UNIT, now->name, was->name);
        }
}

void workers_start(JobBatch *b, const Config *config, const NodeConfig *node, const Target *target,
                   bool with_node_master) {
        _cleanup_(prep_freep) Prep *prep = NULL;
        _cleanup_(error_done) Error error = {};

        if (clear_stop_markers(config, node, target, &error) < 0) {
                error_move(error_list_add(job_batch_problems(b)), &error);
                return;
        }

        if (with_node_master) {
                job_batch_add(b, JOB_START, NODE_UNIT, node->name);
                job_batch_barrier_or_end(b);
        }

        /* Without a prep file the workers are started anyway, and report the problem themselves. */
        (void) prep_load(config, &prep, NULL);

        FOREACH_ARRAY(server, config->servers, config->n_servers) {
                const PrepServer *prepared = prep ? prep_server(prep, server->name) : NULL;

                if (server->node != node || !target_covers_server(target, server) ||
                    (prepared && !prepare_needs_workers(config, server, prepared)))
                        continue;
                if (workers_register(config, server, &error) < 0 ||
                    (config->send_master && failure_markers_clear(server, target->destination, &error) < 0))
                        error_move(error_list_add(job_batch_problems(b)), &error);
                else
                        workers_add_start_server(b, config, server, target);
        }
}

void workers_stop(JobBatch *b, const Config *config, const NodeConfig *node, const Target *target) {
        _cleanup_(error_done) Error error = {};
        int r;

        r = target->server ? set_worker_markers(config, node, target, true, &error)
                           : stop_marker_set_node(config, node, true, &error);
        /* Stopping must work even if the marker cannot be written, as on a full disk. */
        if (r < 0)
                error_move(error_list_add(job_batch_problems(b)), &error);

        if (!target->server) {
                /* The node master normally stops its workers. Stop them here too, in case it is dead. */
                job_batch_add(b, JOB_STOP, NODE_UNIT, node->name);
                job_batch_barrier(b);
                workers_add_stop_node(b, config, node);
                return;
        }

        /* Stop the units that are running, which after an edit may differ from those in the configuration. */
        if (isempty(target->destination))
                workers_add_stop_server(b, target->server->name);
        else
                job_batch_add(b, JOB_STOP, SENDER_UNIT, target->server->name, target->destination);
}
