# The tests that boot other kernels or build a Ruby, and the arm64 build that the former run.

ARM64 := aarch64-linux-gnu
ARM64_BUILD := $(BUILD)/arm64

.PHONY: arm64 check-arm64 test-kernels test-slow

# Cross-builds the static file, $(ARM64_BUILD)/dist/rbprof-bpf, from Debian 12's libraries. pkg-config must not name
# their usr/include, or the BPF programs would get glibc's headers in place of the compiler's.
arm64:
	@root=$$(PYTHONPATH=tests $(PYTHON) -B -m guest.sysroot arm64 $(DIST_PACKAGES)) && \
	PKG_CONFIG_SYSROOT_DIR=$$root PKG_CONFIG_SYSTEM_INCLUDE_PATH=$$root/usr/include:/usr/include \
	PKG_CONFIG_LIBDIR=$$root/usr/lib/$(ARM64)/pkgconfig:$$root/usr/share/pkgconfig \
	$(MAKE) --no-print-directory BUILD=$(ARM64_BUILD) CC=$(ARM64)-gcc SYSROOT=$$root \
		CPPFLAGS="--sysroot=$$root -isystem $$root/usr/include/$(ARM64) -isystem $$root/usr/include" \
		LDFLAGS="--sysroot=$$root -B$$root/usr/lib/$(ARM64)" all dist-files

# Shows that everything compiles and links for arm64, without a warning. -O0 is quicker, and nothing runs the result.
check-arm64:
	@$(INSTALL_PACKAGES) build arm64
	@$(MAKE) $(IN_PARALLEL) arm64 ARM64_BUILD=$(BUILD)/arm64-check CFLAGS=-O0 WERROR=1

test-kernels: SELECTED = tests/integration/test_kernels.py
test-slow: SELECTED = -m slow
# A guest keeps its core busy, so there is one worker to a core.
test-kernels test-slow:
	@$(INSTALL_PACKAGES) build test arm64 kernels $(if $(filter test-slow,$@),slow)
	@$(MAKE) $(IN_PARALLEL) all dist-files arm64
	@$(MAKE) --no-print-directory test-integration PYTEST_FLAGS='$(SELECTED)' TEST_WORKERS=$$(nproc)
