#include "status/rates.h"

#include "base/strv.h"

void rates_done(Rates *rates) {
        FOREACH_ARRAY(sample, rates->samples, rates->n_samples)
                json_object_put(sample->status);
}

/* Finds the entry in OLD's list KEY that has the same name as NOW. The search starts at INDEX, where the entry nearly
 * always is. */
static json_object *find_previous_entry(json_object *old, const char *key, json_object *now, size_t index) {
        json_object *list = json_member(old, key);

        for (size_t i = 0, n = json_length(list); i < n; i++) {
                json_object *entry = json_object_array_get_idx(list, (index + i) % n);

                if (streq_ptr(json_member_string(entry, "name"), json_member_string(now, "name")))
                        return entry;
        }
        return NULL;
}

/* The rate is unknown if the count has decreased, which happens after a crash or a new initialisation. A copy
 * then keeps the average that it has. */
static void put_rate(json_object *now, const char *key, const char *count, json_object *old, double seconds) {
        uint64_t n_now = json_member_number(now, count), n_old = json_member_number(old, count);
        bool known = old && n_now >= n_old && seconds > 0;

        if (json_object_is_type(now, json_type_object) && (known || !json_member(now, key)))
                json_put_decimal(now, key, known, known ? (double) (n_now - n_old) / seconds : 0);
}

static void put_server_rates(json_object *server, json_object *old_server, double seconds) {
        put_rate(server, "changes_per_second", "changes", old_server, seconds);
        JSON_FOREACH(destination, server, "destinations") {
                json_object *old = find_previous_entry(old_server, "destinations", destination, destination_i);

                put_rate(destination, "changes_per_second", "changes", old, seconds);
                put_rate(json_member(destination, "copy"), "rows_per_second", "rows_done", json_member(old, "copy"),
                         seconds);
        }
}

void rates_add(Rates *rates, json_object *status) {
        json_object *old = rates->samples[0].status;
        uint64_t now = now_usec();
        double seconds = (double) (now - rates->samples[0].usec) / USEC_PER_SEC;

        json_put_decimal(status, "time", true, (double) wall_usec() / USEC_PER_SEC);
        JSON_FOREACH(node, status, "nodes") {
                json_object *old_node = find_previous_entry(old, "nodes", node, node_i);

                JSON_FOREACH(server, node, "servers")
                        put_server_rates(server, find_previous_entry(old_node, "servers", server, server_i), seconds);
        }

        if (rates->n_samples == RATE_SAMPLES) {
                json_object_put(old);
                memmove(rates->samples, rates->samples + 1, --rates->n_samples * sizeof rates->samples[0]);
        }
        rates->samples[rates->n_samples].status = json_object_get(status);
        rates->samples[rates->n_samples++].usec = now;
}
