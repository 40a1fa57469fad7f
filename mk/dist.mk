# `make dist` links the program's objects into one static file, with the code in packaging/static/. See docs/install.md.

DIST := $(BUILD)/dist
DIST_PROGRAM := $(DIST)/rbprof-bpf
DIST_NOTICES := $(DIST)/NOTICES
DIST_WORK := $(BUILD)/packaging/static
DIST_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard packaging/static/*.c))
DIST_WRAPPED := main dlopen __libc_dlopen_mode getpwnam getpwuid getgrouplist g_convert

# Every package whose archive is linked, but for libgcc, whose licence asks for no notice.
DIST_PACKAGES := libc6-dev libbpf-dev libelf-dev libdw-dev zlib1g-dev libzstd-dev liblzma-dev libbz2-dev libncurses-dev \
	libjansson-dev libglib2.0-dev libpcre2-dev libcapstone-dev libyaml-dev libevent-dev libiberty-dev \
	libcurl4-openssl-dev libssl-dev libnghttp2-dev libbrotli-dev
DIST_LINKS = -lcurl $(patsubst -lcapstone,$(CAPSTONE_LINKS), \
	$(shell $(PKG_CONFIG) --static --libs $(LIBRARIES) libssl libcrypto libnghttp2 libbrotlidec)) -lbz2 -liberty -lm
# The folder that holds the packages, if they are not the host's.
SYSROOT ?=

.PHONY: dist dist-files
dist:
	@$(INSTALL_PACKAGES) build dist
	@$(MAKE) $(IN_PARALLEL) dist-files

dist-files: $(DIST_PROGRAM) $(DIST_NOTICES)

# glibc has the linker warn of each function that could load a library. packaging/static/dlopen.c sees that none does.
$(DIST_PROGRAM): $(filter-out %/http/libcurl.o,$(OBJECTS)) $(DIST_OBJECTS) $(DIST_WORK)/curl_extras.ld
	@mkdir -p $(@D)
	$(call show,LINK,$@)output=$$($(CC) $(CFLAGS) $(LDFLAGS) -static-pie -s -Wl,--gc-sections,-z,relro,-z,now \
		$(DIST_WRAPPED:%=-Wl,--wrap=%) -Wl,--dependency-file=$(DIST_WORK)/link.inputs -o $@ $^ \
		-Wl,--start-group $(DIST_LINKS) -Wl,--end-group 2>&1) || { printf '%s\n' "$$output"; exit 1; }

# Debian's libcurl also speaks Kerberos, LDAP, RTMP, SSH and HTTP/3, checks cookies' domains and encodes host names.
# packaging/static/libcurl.c keeps it from all of those, so their libraries are left out.
$(DIST_WORK)/curl_extras.ld: mk/dist.mk
	@mkdir -p $(@D)
	$(call show,GEN,$@)nm --undefined-only --quiet "$$($(CC) $(LDFLAGS) -print-file-name=libcurl.a)" | sort -u | \
		sed -nE 's/^ *U ((gss|GSS|ldap|ber|RTMP|libssh2|nghttp3|psl|idn2)_.*)/PROVIDE(\1 = abort);/p' > $@ && test -s $@

$(DIST_NOTICES): packaging/static/notices.sh packaging/static/notices.txt LICENSE mk/dist.mk
	@mkdir -p $(@D)
	$(call show,GEN,$@)$< "$(SYSROOT)" $(DIST_PACKAGES) > $@

$(GENERATED)/notices.inc: $(DIST_NOTICES)
	@mkdir -p $(@D)
	$(call show,GEN,$@)sed 's/[\\"?]/\\&/g; s/\r//g; s/.*/"&\\n"/' $< > $@

$(GENERATED)/charsets.inc: packaging/static/charsets.py
	@mkdir -p $(@D)
	$(call show,GEN,$@)$(PYTHON) -B $< > $@

$(DIST_WORK)/notices.o tidy-host/packaging/static/notices.c: $(GENERATED)/notices.inc
$(DIST_WORK)/charsets.o tidy-host/packaging/static/charsets.c: $(GENERATED)/charsets.inc

# `make release` gathers this architecture's files for a release, with their checksums.
RELEASE ?= $(BUILD)/release

.PHONY: release
release:
	@rm -rf $(RELEASE) && mkdir -p $(RELEASE)
	@$(MAKE) --no-print-directory deb DEB_OUTPUT=$(RELEASE)
	@cp $(DIST_PROGRAM) $(RELEASE)/rbprof-bpf-$(ARCH) && cp $(DIST_NOTICES) $(RELEASE)/NOTICES-$(ARCH)
	@cd $(RELEASE) && sums=$$(sha256sum *) && printf '%s\n' "$$sums" | tee SHA256SUMS-$(ARCH)

-include $(DIST_OBJECTS:.o=.d)
