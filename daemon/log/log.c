#include "log/log.h"

#include <stdio.h>
#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>
#define SD_JOURNAL_SUPPRESS_LOCATION
#include <systemd/sd-journal.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/terminal.h"
#include "base/text.h"
#include "log/file_pair.h"
#include "log/message.h"
#include "log/trace_file.h"

#define FIELDS_MAX 9

static struct {
        char *node;
        char *server;
        char *destination;
        char *process;
        FilePair errors;
        FilePair traces;
        bool warned_of_files;
} state;

void log_set_context(const char *node, const char *server, const char *destination) {
        string_replace(&state.node, xstrdup(node));
        string_replace(&state.server, xstrdup(server));
        string_replace(&state.destination, xstrdup(destination));
}

static bool stderr_is_journal(void) {
        const char *stream = getenv("JOURNAL_STREAM");
        char own[48];
        struct stat st;

        if (!stream || fstat(STDERR_FILENO, &st) < 0)
                return false;
        (void) snprintf(own, sizeof own, "%ju:%ju", (uintmax_t) st.st_dev, (uintmax_t) st.st_ino);
        return strcmp(stream, own) == 0;
}

typedef struct Entry {
        struct iovec fields[FIELDS_MAX];
        int n_fields;
} Entry;

static void entry_done(Entry *e) {
        FOREACH_ARRAY(field, e->fields, e->n_fields)
                free(field->iov_base);
}

static void entry_add(Entry *e, const char *name, const char *value) {
        Buffer b = {};

        assert(e->n_fields < FIELDS_MAX);

        if (!value)
                return;
        buffer_printf(&b, "%s=", name);
        text_put_printable(&b, value, strlen(value));
        e->fields[e->n_fields++] = (struct iovec){.iov_base = b.data, .iov_len = b.size};
}

static int write_to_journal(const Error *error) {
        const char priority[] = {(char) ('0' + message_priority(error->code)), 0};
        _cleanup_free_ char *line = error_to_line(error, true);
        _cleanup_(entry_done) Entry e = {};

        entry_add(&e, "MESSAGE", line);
        entry_add(&e, "PRIORITY", priority);
        entry_add(&e, "MESSAGE_ID", SD_ID128_TO_STRING(message_id(error->code)));
        entry_add(&e, "SYSLOG_IDENTIFIER", "hde");
        entry_add(&e, "HDE_CODE", message_get(error->code)->code);
        entry_add(&e, "HDE_NODE", state.node);
        entry_add(&e, "HDE_SERVER", state.server);
        entry_add(&e, "HDE_DESTINATION", state.destination);
        entry_add(&e, "HDE_TABLE", error->table);
        return sd_journal_sendv(e.fields, e.n_fields);
}

static void write_to_stderr(const Error *error) {
        _cleanup_free_ char *text = error_to_text(error, true, isatty(STDERR_FILENO) ? "\n  " : " ");
        int priority = message_priority(error->code), code_size = (int) strcspn(text, " ");
        Colour colour = priority <= LOG_ERR ? COLOUR_BAD : priority == LOG_WARNING ? COLOUR_WARNING : COLOUR_DIM;
        _cleanup_free_ char *line = xasprintf("%s%.*s%s%s\n", terminal_colour(stderr, colour), code_size, text,
                                              terminal_colour(stderr, COLOUR_NONE), text + code_size);

        progress_clear();
        /* Flush first, so that output and errors stay in order when both streams go to one pipe. */
        (void) fflush(stdout);

        for (size_t done = 0, size = strlen(line); done < size;) {
                ssize_t n = write(STDERR_FILENO, line + done, size - done);

                if (n < 0 && errno != EINTR)
                        return;
                done += n > 0 ? (size_t) n : 0;
        }
}

static void write_to_stream(const Error *error) {
        if (!stderr_is_journal() || write_to_journal(error) < 0)
                write_to_stderr(error);
}

static void check_files(const FilePair *pair, int r) {
        _cleanup_(error_done) Error warning = {};

        if (r >= 0 || state.warned_of_files)
                return;
        state.warned_of_files = true;

        error_fill(&warning, r, MSG_LOG_FILE, "Cannot write %s1 and %s2: %m.", pair->stem, pair->stem);
        error_hint(&warning, "hde continues without these files. Check the folder that logdir names, its owner and "
                             "its free space.");
        write_to_stream(&warning);
}

static void write_to_error_file(const Error *error) {
        _cleanup_free_ char *text = error_to_line(error, true);
        _cleanup_free_ char *line =
                xasprintf("%s %s[%d]: %s", FORMAT_TIME(wall_usec()), state.process, (int) getpid(), text);

        check_files(&state.errors, file_pair_add(&state.errors, line));
}

static void write_to_trace_file(const TraceRecord *record) {
        _cleanup_free_ char *line = trace_record_format(record);

        check_files(&state.traces, file_pair_add(&state.traces, line));
}

void log_open_files(const LogFiles *files) {
        string_replace(&state.process, xstrdup(files->process));
        string_replace(&state.errors.stem, xasprintf("%s/%s.err", files->folder, files->name));
        string_replace(&state.traces.stem, trace_file_stem(files->folder, files->name));
        state.errors.limit_bytes = files->error_file_bytes;
        state.traces.limit_bytes = files->trace_file_bytes;

        check_files(&state.errors, folder_create(files->folder, 0750, NULL));
        check_files(&state.errors, file_pair_create(&state.errors));
        check_files(&state.traces, file_pair_create(&state.traces));
        trace_start(state.process, files->trace_interval_usec, write_to_trace_file);
}

int log_error(const Error *error) {
        int saved = errno;

        write_to_stream(error);
        if (state.errors.stem && message_priority(error->code) <= LOG_WARNING)
                write_to_error_file(error);

        errno = saved;
        return message_get(error->code)->exit_status;
}

int log_error_list(const ErrorList *list) {
        int first = 0;

        FOREACH_ARRAY(error, list->errors, list->n_errors) {
                int status = log_error(error);

                if (first == 0)
                        first = status;
        }
        return first;
}

void log_message(MessageCode code, const char *format, ...) {
        _cleanup_(error_done) Error error = {.code = code};
        va_list ap;

        va_start(ap, format);
        error.message = xvasprintf(format, ap);
        va_end(ap);
        (void) log_error(&error);
}
