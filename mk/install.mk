# `make install`, `make uninstall` and `make deb`. What they install is in packaging/.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
DATADIR ?= $(PREFIX)/share
DOCDIR ?= $(DATADIR)/doc/rbprof-bpf
UNITDIR ?= $(PREFIX)/lib/systemd/system
# A prefix of the user's own needs no root.
SYSCONFDIR ?= $(if $(filter /usr /usr/local,$(PREFIX:/=)),,$(PREFIX))/etc
# Whether the files are for Debian or a system made from it; empty for no.
FOR_DEBIAN ?= $(wildcard /etc/debian_version)

INSTALLED_PROGRAM = "$(DESTDIR)$(BINDIR)/rbprof-bpf"
INSTALLED_CONFIG = "$(DESTDIR)$(SYSCONFDIR)/rbprof-bpf/agent.yaml"
INSTALLED_UNIT = "$(DESTDIR)$(UNITDIR)/rbprof-bpf.service"
INSTALLED_DROP_IN = "$(DESTDIR)$(UNITDIR)/rbprof-bpf.service.d/debian.conf"
INSTALLED_man = "$(DESTDIR)$(DATADIR)/man/man1/rbprof-bpf.1"
INSTALLED_bash = "$(DESTDIR)$(DATADIR)/bash-completion/completions/rbprof-bpf"
INSTALLED_zsh = "$(DESTDIR)$(DATADIR)/zsh/$(ZSH_FOLDER)/_rbprof-bpf"
INSTALLED_fish = "$(DESTDIR)$(DATADIR)/fish/vendor_completions.d/rbprof-bpf.fish"
# Debian's zsh looks in site-functions only under /usr/local.
ZSH_FOLDER = $(if $(and $(FOR_DEBIAN),$(filter /usr,$(PREFIX:/=))),vendor-completions,site-functions)
MANUALS := man bash zsh fish
DOCUMENTS := $(wildcard docs/*)

# Installs what a command prints, with the folders filled in. Nothing is made in $(BUILD), where root would own it.
install_output = $(call show,INSTALL,$(subst ",,$(2)))text=$$($(1)) && install -D -m 644 /dev/null $(2) && printf '%s\n' "$$text" | \
	sed 's|@BINDIR@|$(BINDIR)|; s|@DOCDIR@|$(DOCDIR)|; s|@SYSCONFDIR@|$(SYSCONFDIR)|' > $(2)

.PHONY: install $(MANUALS:%=install-%) uninstall deb

install: $(PROGRAM) $(MANUALS:%=install-%)
	$(call show,INSTALL,$(DESTDIR)$(BINDIR)/rbprof-bpf)install -D -m 755 $(PROGRAM) $(INSTALLED_PROGRAM)
	$(call install_output,cat packaging/systemd/rbprof-bpf.service.in,$(INSTALLED_UNIT))
	$(if $(FOR_DEBIAN),$(call install_output,cat packaging/systemd/debian.conf,$(INSTALLED_DROP_IN)))
	$(call show,INSTALL,$(DESTDIR)$(DOCDIR))install -D -m 644 -t "$(DESTDIR)$(DOCDIR)" $(DOCUMENTS)
	@if [ -e $(INSTALLED_CONFIG) ]; then printf '  %-8s %s\n' KEEP $(INSTALLED_CONFIG); else \
		printf '  %-8s %s\n' INSTALL $(INSTALLED_CONFIG); install -D -m 644 configs/agent.yaml $(INSTALLED_CONFIG); fi

$(MANUALS:%=install-%): install-%: $(PROGRAM)
	$(call install_output,PYTHONPATH=packaging $(PYTHON) -B -m manual $(abspath $(PROGRAM)) $*,$(INSTALLED_$*))

# A config that was edited stays, as does the agent's state.
uninstall:
	rm -f $(INSTALLED_PROGRAM) $(INSTALLED_UNIT) $(INSTALLED_DROP_IN) \
		$(foreach manual,$(MANUALS),$(INSTALLED_$(manual)))
	@rm -f $(foreach file,$(notdir $(DOCUMENTS)),"$(DESTDIR)$(DOCDIR)/$(file)")
	@if cmp -s configs/agent.yaml $(INSTALLED_CONFIG); then rm $(INSTALLED_CONFIG); \
		elif [ -e $(INSTALLED_CONFIG) ]; then echo Kept $(INSTALLED_CONFIG), which was edited.; fi
	@rmdir "$(DESTDIR)$(DOCDIR)" "$(DESTDIR)$(SYSCONFDIR)/rbprof-bpf" "$(DESTDIR)$(UNITDIR)/rbprof-bpf.service.d" \
		2>/dev/null || true

DEB_WORK ?= $(BUILD)/deb
DEB_OUTPUT ?= $(BUILD)

deb: dist
	@$(INSTALL_PACKAGES) package
	@rm -rf $(DEB_WORK)/debian && install -D $(DIST_PROGRAM) $(DEB_WORK)/rbprof-bpf
	@$(MAKE) --no-print-directory PROGRAM=$(DEB_WORK)/rbprof-bpf --old-file=$(DEB_WORK)/rbprof-bpf install \
		PREFIX=/usr FOR_DEBIAN=1 DESTDIR=$(abspath $(DEB_WORK))/debian/tmp >/dev/null
	@packaging/deb/build.sh $(DEB_WORK) $(DEB_OUTPUT) $(DIST_NOTICES)
