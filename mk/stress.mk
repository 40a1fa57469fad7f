# `make stress` tries to break the profiler: as it is built, and then under ASan and UBSan. See docs/stress.md.

STRESS_SEED ?= 1
STRESS_TRIALS ?= 2
SANITIZED_PROGRAM := $(BUILD)/sanitized/rbprof-bpf

.PHONY: stress stress-plain stress-sanitized
stress:
	@$(INSTALL_PACKAGES) build test
	@$(MAKE) $(IN_PARALLEL) all $(SANITIZED_PROGRAM)
	@$(MAKE) --no-print-directory -j1 --keep-going stress-plain stress-sanitized

stress-plain: $(PROGRAM)
stress-sanitized: $(SANITIZED_PROGRAM)
stress-plain stress-sanitized:
	@scripts/as-root env RBPROF_BPF=$(abspath $<) $(TEST_ENVIRONMENT) STRESS_SEED=$(STRESS_SEED) \
		STRESS_TRIALS=$(STRESS_TRIALS) $(PYTHON) -B -m pytest --numprocesses $(TEST_WORKERS) \
		tests/integration/test_stress.py $(PYTEST_FLAGS)

# SANITIZERS and the rule for the objects are in unit.mk.
$(SANITIZED_PROGRAM): $(SOURCES:%.c=$(BUILD)/sanitized/%.o)
	$(call show,LINK,$@)$(CC) $(SANITIZERS) $(LDFLAGS) -o $@ $^ $(LIBRARY_LINKS)

-include $(wildcard $(BUILD)/sanitized/src/cli/main.d)
