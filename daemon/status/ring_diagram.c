#include "status/ring_diagram.h"

#include <math.h>

#include "base/strv.h"
#include "base/terminal.h"

#define CELLS_MAX 96U
#define MARKS_MAX 3
/* For the brackets, and " 100% unsent, FULL". */
#define TEXT_COLUMNS 21U

/* Cells count from the start of the first file. */
typedef struct RingDiagram {
        unsigned indent;
        unsigned n_cells, n_cells_per_file;
        unsigned write_cell;
        double write_point, cells_per_byte;
        uint64_t overflow_bytes;
} RingDiagram;

/* Returns how many cells before the write cell are covered by the newest BYTES of data. Bytes in overflow files, which
 * are the newest, take no cells. */
static unsigned cells_behind(const RingDiagram *p, uint64_t bytes) {
        double first = floor(p->write_point - (double) LESS_BY(bytes, p->overflow_bytes) * p->cells_per_byte);

        return (unsigned) fmin(fmax(p->write_cell - first, 0), p->n_cells - 1);
}

static void put_cells(Buffer *b, const RingDiagram *p, unsigned n_unsent, Colour unsent_colour) {
        bool utf8 = terminal_is_utf8();
        Colour shown = COLOUR_NONE;

        buffer_putc(b, '[');
        for (unsigned i = 0; i < p->n_cells; i++) {
                unsigned age = (p->write_cell + p->n_cells - i) % p->n_cells;
                Colour colour = age <= n_unsent ? unsent_colour : COLOUR_NONE;

                if (i > 0 && i % p->n_cells_per_file == 0)
                        buffer_putc(b, '|');
                if (colour != shown)
                        buffer_puts(b, terminal_colour(stdout, colour));
                shown = colour;
                buffer_puts(b, age == 0 ? ">" : age <= n_unsent ? (utf8 ? "█" : "#") : (utf8 ? "·" : "."));
        }
        buffer_printf(b, "%s]", terminal_colour(stdout, COLOUR_NONE));
}

static int compare_backlogs(const void *a, const void *b) {
        uint64_t x = json_member_number(*(json_object *const *) a, "backlog_bytes"),
                 y = json_member_number(*(json_object *const *) b, "backlog_bytes");

        return (x < y) - (x > y);
}

static void put_name(Buffer *b, json_object *object) {
        const char *name = json_member_string(object, "name") ?: "-";

        text_put_printable(b, name, strlen(name));
}

/* Marks only the destinations that are at least one cell behind, so that the lines do not flicker with every batch. */
static void put_marks(Buffer *b, const RingDiagram *p, json_object *server) {
        _cleanup_free_ json_object **behind = NULL;
        size_t n = 0;

        JSON_FOREACH(destination, server, "destinations")
                if ((double) json_member_number(destination, "backlog_bytes") * p->cells_per_byte >= 1)
                        *ARRAY_ADD(behind, n) = destination;
        if (n > 0)
                qsort(behind, n, sizeof(json_object *), compare_backlogs);

        for (size_t i = 0; i < MIN(n, MARKS_MAX); i++) {
                unsigned age = cells_behind(p, json_member_number(behind[i], "backlog_bytes"));
                unsigned cell = (p->write_cell + p->n_cells - age) % p->n_cells;

                buffer_printf(b, "%*s^ ", (int) (p->indent + 1 + cell + cell / p->n_cells_per_file), "");
                put_name(b, behind[i]);
                if (i + 1 == MARKS_MAX && n > MARKS_MAX)
                        buffer_printf(b, " and %zu more", n - MARKS_MAX);
                buffer_putc(b, '\n');
        }
}

static void put_ring(Buffer *b, json_object *server, unsigned indent, unsigned n_columns) {
        json_object *queue = json_member(server, "queue");
        uint64_t n_files = json_member_number(queue, "files"), current = json_member_number(queue, "current"),
                 size_bytes = json_member_number(queue, "size_bytes"),
                 used_bytes = json_member_number(queue, "used_bytes");
        bool full = json_object_get_boolean(json_member(queue, "full"));
        bool held = json_length(json_member(queue, "held_by")) > 0;
        RingDiagram p = {.indent = indent, .overflow_bytes = json_member_number(queue, "overflow_bytes")};
        unsigned room = LESS_BY(n_columns, indent + TEXT_COLUMNS + (unsigned) n_files);
        size_t start = b->size;
        double in_file;

        if (current < 1 || current > n_files || n_files > QUEUE_FILES_MAX || size_bytes == 0)
                return;

        p.n_cells_per_file = MAX(MIN(room, CELLS_MAX) / (unsigned) n_files, 1U);
        p.n_cells = p.n_cells_per_file * (unsigned) n_files;
        p.cells_per_byte = (double) p.n_cells / (double) size_bytes;
        in_file = fmin((double) json_member_number(queue, "current_bytes") * p.cells_per_byte, p.n_cells_per_file);
        p.write_point = (double) ((current - 1) * p.n_cells_per_file) + in_file;
        p.write_cell = MIN((unsigned) p.write_point, (unsigned) current * p.n_cells_per_file - 1);

        put_name(b, server);
        buffer_printf(b, "%*s", (int) LESS_BY(indent, b->size - start), "");
        put_cells(b, &p, cells_behind(&p, used_bytes), full ? COLOUR_BAD : held ? COLOUR_WARNING : COLOUR_GOOD);
        buffer_printf(b, " %.0f%% unsent%s\n", 100.0 * (double) used_bytes / (double) size_bytes, full ? ", FULL" : "");
        put_marks(b, &p, server);
}

void ring_diagram_put(Buffer *b, json_object *status, unsigned n_columns) {
        size_t widest = 0;

        JSON_FOREACH(node, status, "nodes")
                JSON_FOREACH(server, node, "servers")
                        widest = MAX(widest, strnlen(json_member_string(server, "name") ?: "-", NAME_LENGTH_MAX));

        JSON_FOREACH(node, status, "nodes")
                JSON_FOREACH(server, node, "servers")
                        put_ring(b, server, (unsigned) widest + 1, n_columns);
}
