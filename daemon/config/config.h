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
#define CONFIG_MISTAKES_MAX 100 /* the rest are only counted */

typedef struct NodeConfig {
        char *name;
        char *host; /* [user@]host for ssh, or NULL */
} NodeConfig;

typedef struct ServerConfig {
        char *name;
        const NodeConfig *node;
        Endpoint endpoint;
        char *folder;   /* STATEDIR/SERVER */
        char *own_name; /* hde_HDEID_SERVER, for what hde makes at the source */
        char *slot;     /* own_name, unless `slot` names one that others keep */
        bool borrows_slot;
        char *publication;  /* one that others keep, or NULL */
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

/* A setting that a driver judges. */
typedef struct DriverOption {
        char *name;
        char *value;
        char *location; /* "FILE:LINE", for messages */
        bool secret;    /* never show its value */
        bool is_path;   /* of a file that the sender reads */
} DriverOption;

typedef struct TlsConfig {
        char *ca, *cert, *key;
} TlsConfig;

typedef struct ReceiveConfig {
        TlsConfig tls;
        Address listen; /* without a host if it is not set */
        unsigned connections_max;
        uint64_t silence_usec;  /* timeout */
        uint64_t row_bytes_max; /* maxrow */
        uint64_t memory_bytes;
} ReceiveConfig;

typedef struct DestinationConfig {
        char *name;
        Endpoint endpoint;
        bool copy;
        bool detach_when_full;
        bool merge;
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
        char **allow;  /* the common names of the senders that a receiver lets write to it */
} DestinationConfig;

typedef struct Config {
        char *path;
        uint64_t hash; /* of what the file says: comments, layout and passwords do not count */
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

        bool receives; /* it may then have no servers */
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

/* The absolute path of PATH, else of $HDE_CONFIG, else of the installed file. */
int config_locate(const char *path, char **ret, Error *error);
/* Loads that file. Adds every mistake and every notice to PROBLEMS, and fails if there was a mistake. Whether a driver
 * exists for a URL is not its business. */
int config_load(const char *path, Config **ret, ErrorList *problems);
/* The same for the contents of a file. PATH is absolute, and is not opened. */
int config_parse(const char *path, const char *data, size_t size, Config **ret, ErrorList *problems);
Config *config_free(Config *c);
DEFINE_CLEANUP(Config *, config_free)

/* NULL if there is none of that name. */
const NodeConfig *config_node(const Config *c, const char *name);
const ServerConfig *config_server(const Config *c, const char *name);
const DestinationConfig *config_destination(const Config *c, const char *name);
/* The same, by name_compare(). */
const DestinationConfig *config_destination_like(const Config *c, const char *name);

/* Whether a sink that was opened for A can go on for B. */
bool destination_connects_alike(const DestinationConfig *a, const DestinationConfig *b);

/* The entry that decides on this table of SERVER, or NULL. A named entry beats a pattern, and among those, one for
 * this server beats one for all. The result may say `exclude`. */
const TableRule *config_rule(const Config *c, const ServerConfig *server, const char *schema, const char *name);
bool rule_is_for_server(const TableRule *rule, const ServerConfig *server);
/* Changes when the entries that apply to SERVER say something else. */
uint64_t config_rules_hash(const Config *c, const ServerConfig *server);

/* How DESTINATION gets a table under RULE, or NULL if it does not. Its own name beats a group. A rule without `send`
 * gives a SendRule whose fields are all NULL. */
const SendRule *rule_send_to(const TableRule *rule, const DestinationConfig *destination);
/* Whether any entry could give DESTINATION a table of SERVER. Only such pairs have a sender. */
bool config_sends(const Config *c, const ServerConfig *server, const DestinationConfig *destination);

/* A NODE, SERVER or SERVER:DEST from a command line. What is NULL stands for all. */
typedef struct Target {
        const NodeConfig *node;
        const ServerConfig *server;
        char destination[NAME_LENGTH_MAX + 1]; /* "" for all. May be gone from the configuration */
} Target;

/* TEXT may be NULL. An unknown node or server is an error that lists the known ones. */
int target_parse(const Config *c, const char *text, Target *ret, Error *error);
bool target_covers_server(const Target *t, const ServerConfig *server);
bool target_covers_destination(const Target *t, const char *destination);

/* Whether NODE is on this machine: the nodes whose host names this machine are, and if there are none, those that
 * have no host. */
bool config_node_is_local(const Config *c, const NodeConfig *node);
