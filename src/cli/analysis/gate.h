/* What `diff` and `compare` share: the gate's flags, its reports, and its exit status. */
#pragma once

#include "cli/analysis/selection.h"
#include "diff/formats/formats.h"
#include "proc/credentials.h"

enum {
    STATUS_REGRESSION = 1,
    STATUS_UNDECIDED = 3,
};

struct gate {
    struct criteria criteria;
    struct selection selection;
    const struct verdict_format *format; /* NULL if none was given */
    GArray *paths;                       /* of char *, from -o */

    /* Set by gate_open_reports. */
    struct credentials *invoker;
    GArray *reports;
};

void gate_init(struct gate *gate, GArray *flags); /* appends its flags */
void gate_clear(struct gate *gate);

typedef struct gate Gate;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Gate, gate_clear)

bool gate_open_reports(struct gate *gate, GError **error); /* once the flags are read */

/* Takes a profile that has been filtered. */
bool gate_add_run(struct gate *gate, struct comparison *comparison, enum side side, struct profile *profile,
                  GError **error);

/* Writes the reports of a comparison that has been judged, and sets the exit status. */
bool gate_report(const struct gate *gate, const struct comparison *comparison, int *status, GError **error);
