#pragma once

/* Messages go to the journal, with their fields, when standard error is the journal, and else to standard error. */

#include "base/error.h"

/* The HDE_NODE, HDE_SERVER and HDE_DESTINATION of what is logged from now on. Each may be NULL; they are copied. */
void log_set_context(const char *node, const char *server, const char *destination);

/* From now on warnings and errors also go to FOLDER/NAME.err1 and .err2, and trace records to .trc1 and .trc2. All
 * four exist on return. A node's processes share them; PROCESS ("capture shop") tells their lines apart. If they
 * cannot be written, that draws one warning and nothing else. */
typedef struct LogFiles {
        const char *folder;
        const char *name;
        const char *process;
        uint64_t error_file_bytes;
        uint64_t trace_file_bytes;
        uint64_t trace_interval_usec;
} LogFiles;
void log_open_files(const LogFiles *files);

/* Logs an error, warning or notice, and returns the exit status that goes with its code. */
int log_error(const Error *error);
/* Logs them all. Returns 0 if there was no error among them, else the exit status of the first. */
int log_error_list(const ErrorList *list);
void log_message(MessageCode code, const char *format, ...) _printf_(2, 3);
