# The libFuzzer targets: `make fuzz` runs each for FUZZ_SECONDS, and `make fuzz-NAME` runs one. See docs/testing.md.
# The compiler's flags and the fixtures are those of unit.mk.

FUZZ_SECONDS ?= 60
FUZZERS := walker symbolizer layout elf pprof sql holders
FUZZ := $(BUILD)/fuzz
# What asserts needs Criterion, which the fuzzers do not link.
FUZZ_SUPPORT := $(shell grep -LE 'cr_(assert|expect)' tests/unit/support/*.c)
FUZZ_SOURCES := $(wildcard tests/fuzz/*.c) $(FUZZ_SUPPORT) $(filter-out src/cli/main.c,$(SOURCES))
FUZZ_OBJECTS := $(FUZZ_SOURCES:%.c=$(FUZZ)/%.o)
FUZZ_LIMITS := -timeout=10 -malloc_limit_mb=128 -rss_limit_mb=2048

SEEDS_layout = layouts/$(ARCH)/2.5.9.json layouts/$(ARCH)/3.2.2.json layouts/$(ARCH)/4.0.0.json
SEEDS_elf = $(FIXTURES)
SEEDS_pprof = $(wildcard tests/integration/foreign/*.pprof)
LENGTH_walker := 256
LENGTH_symbolizer := 1024
LENGTH_layout := 8192
LENGTH_elf := 65536
LENGTH_pprof := 8192
LENGTH_holders := 256
LENGTH_sql := 128
# zstd allocates a window of up to 128 MB.
fuzz-pprof: FUZZ_LIMITS += -malloc_limit_mb=160

.PHONY: fuzz $(FUZZERS:%=fuzz-%)

fuzz: $(FUZZERS:%=fuzz-%)

$(FUZZERS:%=fuzz-%): fuzz-%: $(FUZZ)/% unit-fixtures
	@mkdir -p $(FUZZ)/corpus/$* && printf '\0' > $(FUZZ)/corpus/$*/nul && \
		for seed in $(SEEDS_$*) $(wildcard tests/fuzz/findings/$*-*); do cp $$seed $(FUZZ)/corpus/$*; done
	$(call show,FUZZ,$*)$(TEST_ENVIRONMENT) $< $(FUZZ_LIMITS) -max_len=$(LENGTH_$*) -max_total_time=$(FUZZ_SECONDS) \
		-artifact_prefix=$(FUZZ)/$*- -print_final_stats=1 $(FUZZ_OPTIONS) $(FUZZ)/corpus/$*

$(FUZZERS:%=$(FUZZ)/%): $(FUZZ_OBJECTS)
	$(call show,LINK,$@)$(CLANG) $(SANITIZERS) -fsanitize=fuzzer -Wl,--defsym=LLVMFuzzerTestOneInput=fuzz_$(@F) \
		-o $@ $^ $(LIBRARY_LINKS)

# Clang takes a g_autoptr lock for unused.
$(FUZZ)/%.o: %.c | $(HEADERS)
	@mkdir -p $(@D)
	$(call show,CC,$<)$(CLANG) $(UNIT_FLAGS) -Wno-unused-variable $(SANITIZERS) -fsanitize=fuzzer-no-link -O1 \
		-c -o $@ $<

-include $(wildcard $(FUZZ_OBJECTS:.o=.d))
