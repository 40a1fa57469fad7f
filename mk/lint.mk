# `make lint` installs what is missing and runs every linter. Each is also a target, such as `make lint-ruby`.

sources_named = $(sort $(shell find $(wildcard bench bpf examples include packaging scripts src tests vmlinux) -name '$(1)'))

LINT_C = $(call sources_named,*.c)
LINT_TYPED_PYTHON = $(filter-out tests/integration/test_% %/conftest.py,$(call sources_named,*.py))
LINT_SHELL = $(call sources_named,*.sh) $(shell grep -lE '^.!/.*\b(ba)?sh\b' .ci/* scripts/* packaging/deb/p*)
# The walker is checked as it is built: both for the kernel and as plain C.
TIDY_HOST := $(addprefix tidy-host/,$(filter-out $(filter-out bpf/walk/%,$(BPF_SOURCES)),$(LINT_C)))
TIDY_KERNEL := $(addprefix tidy-kernel/,$(BPF_SOURCES))
LINTERS := lint-format lint-layers lint-python lint-ruby lint-shell lint-page lint-css lint-workflows lint-warnings lint-tidy

.PHONY: lint $(LINTERS) $(TIDY_HOST) $(TIDY_KERNEL)
lint:
	@$(INSTALL_PACKAGES) build lint
	@$(MAKE) $(IN_PARALLEL) --keep-going --output-sync $(LINTERS)

lint-format:
	$(call show,LINT,clang-format)clang-format --dry-run --Werror $(LINT_C) $(call sources_named,*.h)

lint-layers:
	$(call show,LINT,layers)$(PYTHON) scripts/check_layers.py

lint-python:
	$(call show,LINT,flake8)$(PYTHON) -m flake8 $(call sources_named,*.py)
	$(call show,LINT,mypy)$(PYTHON) -m mypy --cache-dir $(BUILD)/mypy $(LINT_TYPED_PYTHON)

lint-ruby:
	$(call show,LINT,rubocop)rubocop --cache false --format quiet $(call sources_named,*.rb)

lint-shell:
	$(call show,LINT,shellcheck)shellcheck $(LINT_SHELL)

# Debian's ESLint does not find its own modules under a Node.js from elsewhere.
lint-page:
	$(call show,LINT,eslint)NODE_PATH=/usr/share/nodejs eslint --format unix web
	$(call show,LINT,tsc)tsc --project web
	$(call show,LINT,tidy)tidy -quiet -errors --drop-empty-elements no web/page.html

# Debian has no linter for CSS or for GitHub's workflows. Like a test that needs conda-forge, these are skipped without
# micromamba, except in CI.
CONDA_LINTERS := $(BUILD)/linters
CONDA_LINTER_PACKAGES := biome=2.4 actionlint=1.7

$(CONDA_LINTERS)/installed:
	$(call show,INSTALL,$(CONDA_LINTER_PACKAGES) from conda-forge)micromamba create -q -y \
		-p $(abspath $(CONDA_LINTERS)) -c conda-forge $(CONDA_LINTER_PACKAGES)
	@touch $@

ifeq ($(CI)$(shell command -v micromamba),)
lint-css lint-workflows:
	@echo '$@ is skipped: its linter comes from conda-forge, and micromamba is not installed' >&2
else
lint-css: $(CONDA_LINTERS)/installed
	$(call show,LINT,biome)$(CONDA_LINTERS)/bin/biome lint --error-on-warnings web/page.css

lint-workflows: $(CONDA_LINTERS)/installed
	$(call show,LINT,actionlint)$(CONDA_LINTERS)/bin/actionlint configs/github-actions-*.yml .github/workflows/*.yml
endif

# Objects that were compiled without -Werror would hide their warnings, so this has a folder of its own. With WERROR=1,
# as in a new checkout, the ordinary build serves.
ifdef WERROR
lint-warnings: $(PROGRAM)
else
lint-warnings:
	@$(MAKE) --no-print-directory BUILD=$(BUILD)/strict WERROR=1 all
endif

lint-tidy: $(TIDY_HOST) $(TIDY_KERNEL)

# On success clang-tidy still counts the warnings that it hid in system headers.
tidy = output=$$(clang-tidy --quiet --warnings-as-errors='*' $< -- $(1) 2>&1) || { printf '%s\n' "$$output"; exit 1; }
RUBY_HEADERS = $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags ruby))

$(TIDY_HOST): tidy-host/%: % | $(HEADERS)
	$(call show,TIDY,$<)$(call tidy,$(SOURCE_FLAGS) $(if $(filter tests/% bench/%,$<),-I. -Itests $(RUBY_HEADERS)))

$(TIDY_KERNEL): tidy-kernel/%: %
	$(call show,TIDY,$< (BPF))$(call tidy,$(BPF_FLAGS))
