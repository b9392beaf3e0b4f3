#pragma once

/* Logs messages. If standard error is connected to the journal, messages go to the journal with their structured
 * fields. Otherwise they go to standard error. */

#include "base/error.h"

/* Sets the fields HDE_NODE, HDE_SERVER and HDE_DESTINATION of later messages. Each may be NULL. The strings are
 * copied. */
void log_set_context(const char *node, const char *server, const char *destination);

/* After log_open_files(), warnings and errors also go to FOLDER/NAME.err1 and .err2, and trace records go to .trc1 and
 * .trc2. The call creates all four files. The processes of a node share the files, and PROCESS ("capture shop")
 * identifies each one's lines. If the files cannot be written, the process logs one warning and continues. */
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
/* Logs every entry. Returns the exit status of the first error, or 0 if the list has only warnings and notices. */
int log_error_list(const ErrorList *list);
void log_message(MessageCode code, const char *format, ...) _printf_(2, 3);
