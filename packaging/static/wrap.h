/* The static file is linked with --wrap=NAME for each name in DIST_WRAPPED (mk/dist.mk). Calls of NAME then come to
 * wrapped_NAME, which may go on to real_NAME. */
#pragma once

#define WRAP(name) \
    __typeof__(name) wrapped_##name __asm__("__wrap_" #name); \
    __typeof__(name) real_##name __asm__("__real_" #name)
