#pragma once

/* The configuration, checked and with its defaults filled in. Paths are absolute. */

#include "base/clock.h"
#include "change/filter.h"
#include "config/address.h"
#include "config/endpoint.h"
#include "config/name.h"
#include "config/rule.h"

#define QUEUE_FILES_MAX 16
#define NODEMST_DESTINATIONS_MAX 64
#define SENDMST_DESTINATIONS_MAX 4096
#define POOLED_SENDERS_MAX 64
#define NODES_MAX 256
#define SERVERS_MAX 1024
#define DESTINATION_GROUPS_MAX 64
#define TABLE_RULES_MAX 20000
#define RULE_COLUMNS_MAX 4096
#define DURATION_USEC_MAX (USEC_PER_SEC * 86400 * 30)
#define ALLOWED_NAMES_MAX 4096
#define RECEIVE_SILENCE_USEC_MIN USEC_PER_SEC
#define RECEIVE_SILENCE_USEC_MAX (3600 * USEC_PER_SEC)
#define RECEIVE_ROW_BYTES_MAX (3 * GIB)
#define CONFIG_BYTES_MAX (8 * MIB)
#define CONFIG_MISTAKES_MAX 100 /* further mistakes are only counted */

typedef struct NodeConfig {
        char *name;
        char *host; /* [user@]host for ssh, or NULL */
} NodeConfig;

typedef struct ServerConfig {
        char *name;
        const NodeConfig *node;
        Endpoint endpoint;
        char *folder;   /* STATEDIR/SERVER */
        char *own_name; /* hde_HDEID_SERVER, the name of the objects that hde creates at the source */
        char *slot;     /* own_name, unless the setting `slot` names an externally managed slot */
        bool borrows_slot;
        char *publication;  /* an externally managed publication, or NULL */
        bool keyless_full;  /* keyless = "full" */
        char **queue_files; /* in the order in which they are filled */
        uint64_t queue_file_bytes;
        unsigned warn_free_files; /* qufullwarn */
        uint64_t overflow_bytes;
} ServerConfig;

typedef enum ConflictPolicy {
        CONFLICT_STOP,
        CONFLICT_SOURCE_WINS,
        CONFLICT_SKIP,
} ConflictPolicy;

/* A setting that only the destination's driver can validate. */
typedef struct DriverOption {
        char *name;
        char *value;
        char *location; /* "FILE:LINE", for messages */
        bool secret;    /* never show its value */
        bool is_path;   /* the value names a file that the sender reads */
} DriverOption;

typedef struct TlsConfig {
        char *ca, *cert, *key;
} TlsConfig;

typedef struct ReceiveConfig {
        TlsConfig tls;
        Address listen; /* without a host if it is not set */
        unsigned connections_max;
        uint64_t silence_usec;  /* the setting `timeout` */
        uint64_t row_bytes_max; /* the setting `maxrow` */
        uint64_t memory_bytes;
} ReceiveConfig;

#define COPY_JOBS_MAX 32

typedef struct DestinationConfig {
        char *name;
        Endpoint endpoint;
        bool copy;
        unsigned copy_jobs;
        uint64_t copy_range_bytes;
        bool detach_when_full;
        bool merge;
        bool mirror;        /* schema = "mirror" */
        bool park_rejected; /* rejected = "park" */
        ConflictPolicy conflict;
        uint64_t send_interval_usec;
        DriverOption group_access; /* the Unix group that may read a file; empty if it is not given */
        char **groups;             /* in lower case */
        FilterVariable *variables;
        size_t n_variables;
        DriverOption topic; /* empty if it is not given */
        DriverOption *options;
        size_t n_options;
        TlsConfig tls; /* for hde:// */
        char **allow;  /* at a receiver: the common names of the senders that may write to this destination */
} DestinationConfig;

typedef struct Config {
        char *path;
        uint64_t hash; /* of the settings; comments, layout and passwords do not count */
        char hdeid[3]; /* two upper-case hex digits */
        char *state_folder;
        char *log_folder;
        uint64_t error_file_bytes;
        uint64_t trace_file_bytes;
        uint64_t trace_interval_usec;
        uint64_t retry_interval_usec;
        uint64_t extract_delay_limit_usec;
        uint64_t send_delay_limit_usec;
        bool follow_schema;        /* schemachange = "follow" */
        bool send_master;          /* sendcontrol = "sendmst" */
        unsigned n_pooled_senders; /* sendprocnum */

        bool receives; /* the file has `receive`, and may then have no servers */
        ReceiveConfig receive;

        NodeConfig *nodes;
        size_t n_nodes;
        ServerConfig *servers;
        size_t n_servers;
        DestinationConfig *destinations;
        size_t n_destinations;
        const DestinationConfig **destinations_by_name; /* in the order of name_compare() */
        TableRule *rules;
        size_t n_rules;
} Config;

/* Returns the absolute path of the configuration file: PATH if given, else $HDE_CONFIG, else the installed file. */
int config_locate(const char *path, char **ret, Error *error);
/* Loads the file that config_locate() finds for PATH. Adds every mistake and every notice to PROBLEMS, and fails if
 * there was a mistake. Does not check that a driver exists for each URL. */
int config_load(const char *path, Config **ret, ErrorList *problems);
/* Like config_load(), for contents that are already in memory. PATH must be absolute, and is not opened. */
int config_parse(const char *path, const char *data, size_t size, Config **ret, ErrorList *problems);
Config *config_free(Config *c);
DEFINE_CLEANUP(Config *, config_free)

/* NULL if there is none of that name. */
const NodeConfig *config_node(const Config *c, const char *name);
const ServerConfig *config_server(const Config *c, const char *name);
const DestinationConfig *config_destination(const Config *c, const char *name);
/* Like config_destination(), but compares names with name_compare(). */
const DestinationConfig *config_destination_like(const Config *c, const char *name);

/* Whether A and B have the same connection settings, so that a sink opened for A can be kept for B. */
bool destination_connects_alike(const DestinationConfig *a, const DestinationConfig *b);

/* Returns the entry of `tables` that applies to this table of SERVER, or NULL. An entry that names the table overrides
 * a pattern, and SCHEMA.* overrides the pattern for all schemas. Between two of the same kind, one for this server
 * overrides one for all servers. The result may have `exclude` set. */
const TableRule *config_rule(const Config *c, const ServerConfig *server, const char *schema, const char *name);
bool rule_is_for_server(const TableRule *rule, const ServerConfig *server);
/* Returns a hash of the entries of `tables` that apply to SERVER, to detect edits. */
uint64_t config_rules_hash(const Config *c, const ServerConfig *server);

/* Returns the entry of RULE's `send` that applies to DESTINATION, or NULL if the destination does not get the table. An
 * entry with its name overrides one for its group. A rule without `send` gives a SendRule whose fields are all NULL. */
const SendRule *rule_send_to(const TableRule *rule, const DestinationConfig *destination);
/* Whether any entry could give DESTINATION a table of SERVER. Only such pairs have a sender. */
bool config_sends(const Config *c, const ServerConfig *server, const DestinationConfig *destination);

/* A NODE, SERVER or SERVER:DEST from a command line. A NULL member means all. */
typedef struct Target {
        const NodeConfig *node;
        const ServerConfig *server;
        char destination[NAME_LENGTH_MAX + 1]; /* "" for all; may have been removed from the configuration */
} Target;

/* TEXT may be NULL. An unknown node or server is an error that lists the known ones. */
int target_parse(const Config *c, const char *text, Target *ret, Error *error);
bool target_covers_server(const Target *t, const ServerConfig *server);
bool target_covers_destination(const Target *t, const char *destination);

/* Whether NODE is on this machine. The local nodes are those whose host names this machine. If there are none, they are
 * the nodes without a host. */
bool config_node_is_local(const Config *c, const NodeConfig *node);
