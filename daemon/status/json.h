#pragma once

/* Status as JSON: {"nodes": [...]}. Status crosses the bus in this form, so the table and the metrics are built from it
 * too. */

#include <json-c/json.h>

#include "status/report.h"

DEFINE_CLEANUP(json_object *, json_object_put)
#define _cleanup_json_ _cleanup_(json_object_putp)

json_object *status_json_new(void);
/* Appends NODE to STATUS, which takes ownership of it. */
void status_json_add(json_object *status, json_object *node);

/* Returns the status of a node on this machine, restricted to TARGET. */
json_object *status_json_node(StatusReader *reader, const Config *config, const NodeConfig *node, const Target *target);
json_object *status_json_unreachable(const char *node, const Error *error);
void status_json_mark_differing(json_object *node, const Error *warning);

/* Whether every node was reached, every worker is running, copying or waiting, and no table is left out. */
bool status_json_is_healthy(json_object *status);
/* Whether SERVER is prepared, but with nothing to send and no table to wait for. */
bool status_json_needs_no_workers(json_object *server);
/* WORKER is a server, which stands for its extractor, or a destination. */
bool status_json_worker_is_healthy(json_object *worker);
bool status_state_is_healthy(const char *state);
/* Returns the JSON text, which is valid until STATUS is changed or freed. */
const char *status_json_text(json_object *status, bool pretty);

/* These accessors accept any JSON. They return NULL or 0 if a member is missing or has an unexpected type. */
json_object *json_member(json_object *object, const char *key);
const char *json_member_string(json_object *object, const char *key);
uint64_t json_member_number(json_object *object, const char *key);
size_t json_length(json_object *array);
/* Sets KEY to VALUE with one decimal place, or to null unless it is KNOWN. */
void json_put_decimal(json_object *object, const char *key, bool known, double value);

#define JSON_FOREACH(item, object, key)                                                  \
        for (size_t item##_i = 0, item##_once = 1; item##_once; item##_once = 0)         \
                for (json_object *item##_array = json_member((object), (key)), *item;    \
                     item##_i < json_length(item##_array) &&                             \
                     ((item = json_object_array_get_idx(item##_array, item##_i)), true); \
                     item##_i++)
