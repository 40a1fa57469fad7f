/* The commands. Each takes its own name as argv[0], and gives the exit status. main prints an error that
 * it sets, and then takes a status of 0 as STATUS_TROUBLE. */
#pragma once

#include "util/errors.h"

enum {
    STATUS_REGRESSION = 1,
    STATUS_TROUBLE = 2,
    STATUS_TOO_FEW_SAMPLES = 3,
    STATUS_RECORD_FAILED = 125,
};

int record_main(int argc, char **argv, GError **error);
int top_main(int argc, char **argv, GError **error);
int report_main(int argc, char **argv, GError **error);
int diff_main(int argc, char **argv, GError **error);
int compare_main(int argc, char **argv, GError **error);
int agent_main(int argc, char **argv, GError **error);
int ps_main(int argc, char **argv, GError **error);
int snapshot_main(int argc, char **argv, GError **error);
int doctor_main(int argc, char **argv, GError **error);
int layout_main(int argc, char **argv, GError **error);
