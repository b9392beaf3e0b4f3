#include "status/json.h"

#include <stdio.h>

#include "base/strv.h"
#include "log/message.h"
#include "state/liveness.h"

static json_object *require_object(json_object *object) {
        if (!object)
                out_of_memory();
        return object;
}

/* Returns VALUE, which OBJECT now owns. NULL is JSON's null. */
static json_object *put(json_object *object, const char *key, json_object *value) {
        if (json_object_object_add(object, key, value) < 0)
                out_of_memory();
        return value;
}

static void append_element(json_object *array, json_object *value) {
        if (json_object_array_add(array, value) < 0)
                out_of_memory();
}

static void put_string(json_object *object, const char *key, const char *value) {
        put(object, key, isempty(value) ? NULL : require_object(json_object_new_string(value)));
}

static void put_number(json_object *object, const char *key, uint64_t value) {
        put(object, key, require_object(json_object_new_uint64(value)));
}

static void put_boolean(json_object *object, const char *key, bool value) {
        put(object, key, require_object(json_object_new_boolean(value)));
}

static json_object *put_array(json_object *object, const char *key) {
        return put(object, key, require_object(json_object_new_array()));
}

static void put_seconds(json_object *object, const char *key, uint64_t usec) {
        char text[32];

        (void) snprintf(text, sizeof text, "%" PRIu64 ".%03" PRIu64, usec / USEC_PER_SEC,
                        usec % USEC_PER_SEC / USEC_PER_MSEC);
        put(object, key,
            usec == LAG_UNKNOWN ? NULL : require_object(json_object_new_double_s((double) usec / USEC_PER_SEC, text)));
}

void json_put_decimal(json_object *object, const char *key, bool known, double value) {
        char text[32];

        (void) snprintf(text, sizeof text, "%.1f", value);
        put(object, key, known ? require_object(json_object_new_double_s(value, text)) : NULL);
}

static json_object *object_with_name(const char *name, const char *state) {
        json_object *object = require_object(json_object_new_object());

        put_string(object, "name", name);
        put_string(object, "state", state);
        return object;
}

static json_object *copy_json(const CopyReport *copy) {
        json_object *object = require_object(json_object_new_object());

        put_number(object, "tables_done", copy->n_tables_done);
        put_number(object, "tables", copy->n_tables);
        put_number(object, "rows_done", copy->n_rows_done);
        put_number(object, "rows", copy->n_rows);
        json_put_decimal(object, "rows_per_second", copy->rows_per_second > 0, copy->rows_per_second);
        put_seconds(object, "seconds_left", copy->left_usec);
        return object;
}

static void put_objects(json_object *object, const DestinationReport *destination) {
        put_number(object, "failed_objects", destination->n_failed_objects);
        put_number(object, "left_out_objects", destination->n_left_out_objects);

        json_object *objects = put_array(object, "objects");
        FOREACH_ARRAY(finding, destination->mirror.findings, destination->mirror.n_findings) {
                json_object *element = object_with_name(finding->object, finding->is_left_out ? "left-out" : "failed");

                put_string(element, "reason", finding->reason);
                append_element(objects, element);
        }
}

static json_object *destination_json(const ServerReport *report, const DestinationReport *destination) {
        json_object *object = object_with_name(destination->name, destination_state_name(destination));

        put_string(object, "position", server_report_position(report, &destination->worker).s);
        put_number(object, "backlog_bytes", destination->backlog_bytes);
        put_seconds(object, "lag_seconds", destination->worker.lag_usec);
        put_number(object, "changes", destination->worker.n_changes);
        put_number(object, "conflicts", destination->n_conflicts);
        put_number(object, "skipped", destination->n_skipped);
        put_number(object, "parked", destination->n_parked);
        put_number(object, "withdrawn_tables", destination->n_withdrawn);
        put_boolean(object, "detached", destination->detached);
        put_number(object, "detachments", destination->n_detachments);
        put(object, "copy", destination->copy.n_tables > 0 ? copy_json(&destination->copy) : NULL);
        put_objects(object, destination);
        put_string(object, "last_error", destination->worker.last_error);
        return object;
}

static json_object *queue_json(const ServerReport *report) {
        json_object *object = require_object(json_object_new_object()), *held_by;

        put_number(object, "files", report->n_queue_files);
        put_number(object, "current", report->current_file);
        put_number(object, "current_bytes", report->current_bytes);
        put_number(object, "used_bytes", report->used_bytes);
        put_number(object, "size_bytes", report->size_bytes);
        put_number(object, "overflow_bytes", report->overflow_bytes);
        put_boolean(object, "full", report->queue_full);
        held_by = put_array(object, "held_by");
        FOREACH_ARRAY(destination, report->destinations, report->n_destinations)
                if (destination->holds_queue)
                        append_element(held_by, require_object(json_object_new_string(destination->name)));
        return object;
}

static void put_tables(json_object *object, const PrepServer *prep) {
        json_object *labels, *reasons;

        put(object, "tables", prep ? require_object(json_object_new_uint64(prep->n_tables)) : NULL);
        labels = put_array(object, "left_out");
        reasons = put(object, "left_out_reasons", require_object(json_object_new_object()));
        if (!prep)
                return;

        FOREACH_ARRAY(table, prep->left_out, prep->n_left_out) {
                append_element(labels, require_object(json_object_new_string(table->label)));
                put_string(reasons, table->label, table->reason);
        }
}

static json_object *server_json(const ServerReport *report, const Target *target) {
        json_object *object = object_with_name(report->config->name, worker_state_name(report->worker.state)),
                    *destinations;

        put_string(object, "position", server_report_position(report, &report->worker).s);
        put_string(object, "slot", report->slot);
        put_number(object, "source_lag_bytes", report->source_lag_bytes);
        put_number(object, "source_retained_bytes", report->source_retained_bytes);
        put_seconds(object, "lag_seconds", report->worker.lag_usec);
        put_number(object, "changes", report->worker.n_changes);
        put_string(object, "last_error", report->worker.last_error);
        put_tables(object, report->prep);
        put(object, "queue", queue_json(report));

        destinations = put_array(object, "destinations");
        FOREACH_ARRAY(destination, report->destinations, report->n_destinations)
                if (target_covers_destination(target, destination->name))
                        append_element(destinations, destination_json(report, destination));
        return object;
}

static json_object *node_json(const char *node, const char *state, const char *last_error) {
        json_object *object = object_with_name(node, state);

        put_string(object, "last_error", last_error);
        put_boolean(object, "config_differs", false);
        put_array(object, "servers");
        return object;
}

json_object *status_json_node(StatusReader *reader, const Config *config, const NodeConfig *node,
                              const Target *target) {
        _cleanup_free_ char *last_error = NULL;
        const char *state = liveness_node_state(config, node, &last_error);
        json_object *object = node_json(node->name, state, last_error);

        FOREACH_ARRAY(server, config->servers, config->n_servers) {
                _cleanup_(server_report_done) ServerReport report = {};

                if (server->node != node || !target_covers_server(target, server))
                        continue;
                status_read(reader, server, &report);
                append_element(json_member(object, "servers"), server_json(&report, target));
        }
        return object;
}

json_object *status_json_unreachable(const char *node, const Error *error) {
        _cleanup_free_ char *line = error_to_line(error, false);

        return node_json(node, "unreachable", line);
}

void status_json_mark_differing(json_object *node, const Error *warning) {
        _cleanup_free_ char *line = error_to_line(warning, false);

        put_boolean(node, "config_differs", true);
        if (!json_member(node, "last_error"))
                put_string(node, "last_error", line);
}

json_object *status_json_new(void) {
        json_object *status = require_object(json_object_new_object());

        put_array(status, "nodes");
        return status;
}

void status_json_add(json_object *status, json_object *node) {
        append_element(json_member(status, "nodes"), node);
}

bool status_state_is_healthy(const char *state) {
        for (WorkerState s = WORKER_STOPPED; s <= WORKER_NEEDS_RESYNC; s++)
                if (streq_ptr(state, worker_state_name(s)))
                        return worker_state_is_healthy(s);
        return false;
}

bool status_json_needs_no_workers(json_object *server) {
        return json_member(server, "tables") && json_member_number(server, "tables") == 0 &&
               !json_member_string(server, "slot");
}

bool status_json_worker_is_healthy(json_object *worker) {
        if (json_object_get_boolean(json_member(worker, "detached")))
                return false;
        return status_json_needs_no_workers(worker) || status_state_is_healthy(json_member_string(worker, "state"));
}

static bool server_is_healthy(json_object *server) {
        if (json_length(json_member(server, "left_out")) > 0)
                return false;
        if (status_json_needs_no_workers(server))
                return true;

        JSON_FOREACH(destination, server, "destinations")
                if (!status_json_worker_is_healthy(destination) || json_member_number(destination, "parked") > 0 ||
                    json_member_number(destination, "failed_objects") > 0)
                        return false;
        return status_json_worker_is_healthy(server);
}

bool status_json_is_healthy(json_object *status) {
        JSON_FOREACH(node, status, "nodes") {
                if (streq_ptr(json_member_string(node, "state"), "unreachable"))
                        return false;
                JSON_FOREACH(server, node, "servers")
                        if (!server_is_healthy(server))
                                return false;
        }
        return true;
}

const char *status_json_text(json_object *status, bool pretty) {
        int flags = JSON_C_TO_STRING_NOSLASHESCAPE | (pretty ? JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED : 0);
        const char *text = json_object_to_json_string_ext(status, flags);

        if (!text)
                out_of_memory();
        return text;
}

json_object *json_member(json_object *object, const char *key) {
        json_object *member = NULL;

        (void) json_object_object_get_ex(object, key, &member);
        return member;
}

const char *json_member_string(json_object *object, const char *key) {
        json_object *member = json_member(object, key);

        return json_object_is_type(member, json_type_string) ? json_object_get_string(member) : NULL;
}

uint64_t json_member_number(json_object *object, const char *key) {
        return json_object_get_uint64(json_member(object, key));
}

size_t json_length(json_object *array) {
        return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}
