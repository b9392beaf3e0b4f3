/* The setting `destinations`. */

#include "base/strv.h"
#include "change/identifier.h"
#include "config/name.h"
#include "config/parse/reader.h"

static void parse_group_name(Reader *r, const Item *item, void *field) {
        _cleanup_free_ char *folded = item->text ? ascii_lower_all(xstrdup(item->text)) : NULL, *name = NULL;
        Item bare = *item;
        char ***groups = field;

        if (folded)
                bare.text = folded + (folded[0] == '@');
        parse_name(r, &bare, &name);
        if (name && !strv_contains(*groups, name))
                strv_add(groups, name);
}

static void parse_groups(Reader *r, const Item *item, void *field) {
        read_list(r, item, parse_group_name, field);
}

static void parse_variables(Reader *r, const Item *item, void *destination) {
        DestinationConfig *d = destination;
        const config_setting_t *member;

        if (!config_setting_is_group(item->node)) {
                error_hint(reader_expected(r, item, "a group"), "Write it as vars = { branch = 6; };");
                return;
        }

        for (unsigned i = 0; (member = config_setting_get_elem(item->node, i)); i++) {
                const char *name = config_setting_name(member), *value = config_setting_get_string(member);
                unsigned line = config_setting_source_line(member);

                if (!value)
                        error_hint(reader_mistake(r, line, "Expected a number, a string, true or false for %s.", name),
                                   "A variable has one value. For a list, use several: IN (:a, :b).");
                if (filter_variable_find(d->variables, d->n_variables, name))
                        error_hint(reader_mistake(r, line, "The variable %s is given twice.", name),
                                   "Keep one. Letter case does not count in its name.");

                *ARRAY_ADD(d->variables, d->n_variables) =
                        (FilterVariable){ascii_lower_all(xstrdup(name)), xstrdup(value ? value : "")};
                reader_hash_text(r, d->variables[i].name);
                reader_hash_text(r, d->variables[i].value);
        }
}

static void parse_conflict(Reader *r, const Item *item, void *field) {
        static const char *const words[] = {
                [CONFLICT_STOP] = "stop", [CONFLICT_SOURCE_WINS] = "source-wins", [CONFLICT_SKIP] = "skip"};

        for (size_t i = 0; i < ELEMENTSOF(words); i++)
                if (name_compare(item->text, words[i]) == 0) {
                        *(ConflictPolicy *) field = (ConflictPolicy) i;
                        reader_hash_text(r, words[i]);
                        return;
                }
        error_hint(reader_expected(r, item, "\"stop\", \"source-wins\" or \"skip\""),
                   "Without the setting it is \"stop\".");
}

#define FIELD(name) offsetof(DestinationConfig, name)

static const Setting destination_settings[] = {
        {"name", parse_name, FIELD(name), .required = "\"replica\""},
        {"url", parse_url, FIELD(endpoint), .required = "\"postgresql://hde@db2/shop\""},
        {"passwordfile", parse_path, FIELD(endpoint.password_file)},
        {"copy", parse_flag, FIELD(copy), "true"},
        {"copyjobs", parse_count, FIELD(copy_jobs), "4", .min = 1, .max = COPY_JOBS_MAX},
        {"copyrange", parse_size, FIELD(copy_range_bytes), "16M", .min = 8 * KIB, .max = 1024 * MIB},
        {"schema", parse_choice, FIELD(mirror), "tables", .choices = {"tables", "mirror"}},
        {"conflict", parse_conflict, FIELD(conflict), "stop"},
        {"rejected", parse_choice, FIELD(park_rejected), "stop", .choices = {"stop", "park"}},
        {"merge", parse_flag, FIELD(merge), "true"},
        {"whenfull", parse_choice, FIELD(detach_when_full), "wait", .choices = {"wait", "detach"}},
        {"sendintvl", parse_duration, FIELD(send_interval_usec), "0", .max = DURATION_USEC_MAX},
        {"group", parse_groups, FIELD(groups), .max = DESTINATION_GROUPS_MAX, .aggregate = true},
        {"vars", parse_variables, .aggregate = true},
        {"tls", parse_tls, FIELD(tls), .aggregate = true},
        {"allow", parse_allow, FIELD(allow), .max = ALLOWED_NAMES_MAX, .aggregate = true},
        {"group_access", parse_group_access},
        {"topic", parse_topic},
        {"options", parse_options, .aggregate = true},
        {},
};

/* Invalid entries are kept too, so that an entry's index still gives its line. An entry without a valid name is named
 * "". */
static void parse_destination(Reader *r, const Item *item, void *config) {
        Config *c = config;
        DestinationConfig *d = &c->destinations[c->n_destinations++];

        read_group(r, item, "a destination", destination_settings, d);
        if (!d->name)
                d->name = xstrdup("");
        endpoint_set_name(&d->endpoint, "destination", d->name);
        check_destination_ends(r, item, d);
}

static int destination_compare(const void *x, const void *y) {
        const DestinationConfig *a = *(const DestinationConfig *const *) x, *b = *(const DestinationConfig *const *) y;
        int order = name_compare(a->name, b->name);

        return order != 0 ? order : (a > b) - (a < b);
}

static void index_destinations(Reader *r, const Item *item, Config *c) {
        const DestinationConfig **index = xnew0(const DestinationConfig *, c->n_destinations);

        for (size_t i = 0; i < c->n_destinations; i++)
                index[i] = &c->destinations[i];
        qsort(index, c->n_destinations, sizeof(const DestinationConfig *), destination_compare);
        c->destinations_by_name = index;

        for (size_t i = 1; i < c->n_destinations; i++)
                if (index[i]->name[0] && name_compare(index[i - 1]->name, index[i]->name) == 0)
                        report_name_clash(r, item_element_line(item, (size_t) (index[i] - c->destinations)),
                                          "destination", index[i]->name, index[i - 1]->name);
}

void parse_destinations(Reader *r, const Item *item, void *config) {
        size_t n = item_length(item);
        Config *c = config;

        if (n > SENDMST_DESTINATIONS_MAX) {
                error_hint(reader_mistake(r, item_element_line(item, SENDMST_DESTINATIONS_MAX),
                                          "There are %zu destinations, and one installation takes at most %d.", n,
                                          SENDMST_DESTINATIONS_MAX),
                           "Serve the rest from a second installation with its own hdeid and statedir, which reads "
                           "the source or one of these destinations.");
                return;
        }
        if (n > NODEMST_DESTINATIONS_MAX && !c->send_master && !r->only_receives)
                error_hint(reader_mistake(r, item_element_line(item, NODEMST_DESTINATIONS_MAX),
                                          "There are %zu destinations, and sendcontrol = \"nodemst\" takes at most %d.",
                                          n, NODEMST_DESTINATIONS_MAX),
                           "Set sendcontrol = \"sendmst\", which serves up to %d with a pool of sendprocnum senders.",
                           SENDMST_DESTINATIONS_MAX);

        c->destinations = xnew0(DestinationConfig, n);
        read_list(r, item, parse_destination, c);
        index_destinations(r, item, c);
}
