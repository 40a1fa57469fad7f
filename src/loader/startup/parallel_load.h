/* Has the kernel verify the large programs side by side. Each holds the whole walker, and one after another they are
 * most of the time to the first sample. */
#pragma once

#include <stdbool.h>

/* Before the programs are opened. It holds for the rest of the process. */
void parallel_load_set_up(void);

/* After they are loaded, with or without success: waits for the rest. False, with errno, if one was refused. */
bool parallel_load_finish(void);
