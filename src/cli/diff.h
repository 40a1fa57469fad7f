/* What `diff` and `compare` share: the gate's flags, its reports, and its exit status. */
#pragma once

#include "cli/common/selection.h"
#include "diff/formats/formats.h"
#include "proc/credentials.h"

struct gate_request {
    struct criteria criteria;
    struct selection selection;
    const struct verdict_format *format; /* NULL if none was given */
    GArray *paths;                       /* of char *, from -o */

    /* Set by gate_open_reports. */
    struct credentials *invoker;
    GArray *reports;
};

void gate_request_init(struct gate_request *request, GArray *flags); /* appends its flags */
void gate_request_clear(struct gate_request *request);

typedef struct gate_request GateRequest;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(GateRequest, gate_request_clear)

bool gate_open_reports(struct gate_request *request, GError **error); /* once the flags are read */

/* Takes a profile that has been filtered. */
bool gate_add_run(struct gate_request *request, struct comparison *comparison, enum side side, struct profile *profile,
                  GError **error);

/* Writes the reports of a comparison that has been judged, and gives the exit status. */
int gate_report(const struct gate_request *request, const struct comparison *comparison, GError **error);
