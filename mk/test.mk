# `make test` installs what is missing, then runs the unit tests and the integration tests that are not marked slow.
# PYTEST_FLAGS chooses others: make test-integration PYTEST_FLAGS='-k puma'

PYTEST_FLAGS ?= -m "not slow"
# The tests wait about as much as they compute, so two to a core keep it busy. 0 runs them in pytest's own process.
TEST_WORKERS ?= $(shell cores=$$(nproc); echo $$((cores < 4 ? 2 * cores : 8)))

.PHONY: test test-integration
test:
	@$(INSTALL_PACKAGES) build test
	@$(MAKE) $(IN_PARALLEL) all dist-files test-unit
	@$(MAKE) --no-print-directory test-integration

# -B keeps root's bytecode out of the user's tree.
test-integration: $(PROGRAM)
	@scripts/as-root --if-possible env RBPROF_BPF=$(abspath $(PROGRAM)) $(PYTHON) -B -m pytest \
		--numprocesses $(TEST_WORKERS) --dist loadgroup $(PYTEST_FLAGS)
