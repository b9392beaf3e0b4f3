#include "commands/command.h"

extern const Verb verb_check, verb_init, verb_start, verb_stop, verb_reload, verb_status, verb_wait, verb_verify,
        verb_resync, verb_skip, verb_retry, verb_purge, verb_sequences, verb_reattach, verb_resize, verb_queue,
        verb_trace, verb_metrics, verb_drop;

int main(int argc, char **argv) {
        static const Verb *const verbs[] = {
                &verb_check,  &verb_init,   &verb_start, &verb_stop,    &verb_reload, &verb_status,    &verb_wait,
                &verb_verify, &verb_resync, &verb_skip,  &verb_retry,   &verb_purge,  &verb_sequences, &verb_reattach,
                &verb_resize, &verb_queue,  &verb_trace, &verb_metrics, &verb_drop,
        };

        return command_main("hdectl", "Sets up, monitors and controls hde's replication.", verbs, ELEMENTSOF(verbs),
                            argc, argv);
}
