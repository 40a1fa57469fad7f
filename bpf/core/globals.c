/* The variables of maps.h and walk/platform.h, and the licence. */
#include "core/maps.h"

const volatile struct probe_settings settings = {0};
const volatile uint32_t frame_cache_buckets = 0;
struct probe_state state = {0};

char LICENSE[] SEC("license") = "Dual MIT/GPL";
