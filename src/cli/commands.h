/* The commands. Each takes its own name as argv[0], and gives the exit status. */
#pragma once

enum {
    STATUS_REGRESSION = 1,
    STATUS_TROUBLE = 2,
    STATUS_TOO_FEW_SAMPLES = 3,
    STATUS_RECORD_FAILED = 125,
};

int record_main(int argc, char **argv);
int top_main(int argc, char **argv);
int report_main(int argc, char **argv);
int diff_main(int argc, char **argv);
int compare_main(int argc, char **argv);
int agent_main(int argc, char **argv);
int ps_main(int argc, char **argv);
int snapshot_main(int argc, char **argv);
int doctor_main(int argc, char **argv);
int layout_main(int argc, char **argv);
