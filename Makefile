# `make` builds build/rbprof-bpf and installs nothing. The other targets are in mk/.

BUILD ?= build
CLANG ?= clang
BPFTOOL ?= $(firstword $(shell command -v bpftool) /usr/sbin/bpftool)
PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g

ARCH := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine 2>/dev/null)))
BPF_ARCH := $(if $(filter aarch64,$(ARCH)),arm64,x86)
LIBRARIES := libbpf libelf libdw zlib libzstd jansson glib-2.0 capstone ncursesw yaml-0.1 libevent
GENERATED := $(BUILD)/generated
PROGRAM := $(BUILD)/rbprof-bpf

WARNINGS := -Wall -Wextra -Wshadow -Wconversion -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes \
	-Wold-style-definition -Wwrite-strings -Wvla -Wundef $(if $(WERROR),-Werror)
# Lazy, so that the targets that install these libraries can run before they are there.
LIBRARY_FLAGS = $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(LIBRARIES)))
LIBRARY_LINKS = $(patsubst -lcapstone,$(CAPSTONE_LINKS),$(shell $(PKG_CONFIG) --libs $(LIBRARIES))) -liberty -lm
# Capstone's shared library relocates 3 MB of tables at every start. Its archive gives only this machine's decoder, once
# the entry points of the others are defined. Some distributions have no archive.
OTHER_DECODERS := $(filter-out $(if $(filter aarch64,$(ARCH)),AArch64,X86), \
	AArch64 ARM EVM M680X M68K Mips PPC Sparc SystemZ TMS320C64x X86 XCore)
CAPSTONE_LINKS = $(if $(wildcard $(shell $(CC) $(LDFLAGS) -print-file-name=libcapstone.a)), \
	$(foreach name,$(OTHER_DECODERS),-Xlinker --defsym=$(name)_global_init=0 -Xlinker --defsym=$(name)_option=0) \
	-l:libcapstone.a,-lcapstone)
SOURCE_FLAGS = -std=c11 -D_GNU_SOURCE -Isrc -Ibpf -Iinclude -isystem $(GENERATED) $(LIBRARY_FLAGS) $(CPPFLAGS)
HARDENING := -fstack-protector-strong -fno-strict-aliasing
BPF_FLAGS = -target bpf -mcpu=v3 -std=gnu11 -ffreestanding -fno-strict-aliasing -D__TARGET_ARCH_$(BPF_ARCH) \
	-Ibpf -Iinclude -Ivmlinux $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags libbpf))

# Programs are loaded in this order, and the CPU sampler takes the verifier longest.
BPF_SOURCES := bpf/cpu/cpu.c $(filter-out bpf/cpu/cpu.c,$(sort $(shell find bpf -name '*.c')))
BPF_OBJECTS := $(BPF_SOURCES:%.c=$(BUILD)/kernel/%.o)
# The walker is built twice: for the kernel, and as plain C.
SOURCES := $(sort $(shell find src bpf/walk -name '*.c'))
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o)
LAYOUTS := $(sort $(wildcard layouts/$(ARCH)/*.json))
HEADERS := $(GENERATED)/programs.skel.h $(GENERATED)/builtin_layouts.inc $(GENERATED)/labels.yaml.inc $(GENERATED)/labels-sql.yaml.inc \
	$(addprefix $(GENERATED)/page.,html.inc css.inc js.inc)

# Commands are shown with V=1.
show = $(if $(V),,@printf '  %-8s %s\n' '$(1)' '$(2)';)

.PHONY: all clean check-tools
.DELETE_ON_ERROR:

all: $(PROGRAM)

check-tools:
	@for tool in $(CC) $(CLANG) $(BPFTOOL) $(PKG_CONFIG); do command -v $$tool >/dev/null || \
		{ echo "$$tool is missing; \`make setup\` installs what the build needs" >&2; exit 1; }; done
	@$(PKG_CONFIG) --exists --print-errors --short-errors $(LIBRARIES) 'libbpf >= 1.0' 'glib-2.0 >= 2.68' || \
		{ echo "\`make setup\` installs what the build needs" >&2; exit 1; }

$(PROGRAM): $(OBJECTS)
	$(call show,LINK,$@)$(CC) $(CFLAGS) $(LDFLAGS) -Wl,--as-needed,-z,relro,-z,now -o $@ $^ $(LIBRARY_LINKS)

$(BUILD)/%.o: %.c | $(HEADERS)
	@mkdir -p $(@D)
	$(call show,CC,$<)$(CC) $(SOURCE_FLAGS) $(HARDENING) $(WARNINGS) $(CFLAGS) -MD -MP -c -o $@ $<

# A sample finds the caches cold, so its code costs more to fetch than to run: loops stay rolled.
$(BUILD)/kernel/%.o: %.c | check-tools
	@mkdir -p $(@D)
	$(call show,BPF,$<)$(CLANG) $(BPF_FLAGS) $(filter-out -Wmissing-prototypes,$(WARNINGS)) -O2 -fno-unroll-loops -g -MMD -MP -c -o $@ $<

$(BUILD)/kernel/programs.o: $(BPF_OBJECTS)
	$(call show,BPF,$@)$(BPFTOOL) gen object $@ $^

$(GENERATED)/programs.skel.h: $(BUILD)/kernel/programs.o
	@mkdir -p $(@D)
	$(call show,GEN,$@)$(BPFTOOL) gen skeleton $< name programs > $@

# Each layout becomes a row {"RELEASE", "JSON"}.
$(GENERATED)/builtin_layouts.inc: $(LAYOUTS) layouts/$(ARCH) | check-tools
	@mkdir -p $(@D)
	$(call show,GEN,$@)for file in $(LAYOUTS); do echo "{\"$$(basename $$file .json)\","; \
		sed 's/^ *//; s/"/\\"/g; s/.*/"&"/' $$file; echo '},'; done > $@

clean:
	rm -rf $(BUILD)

include $(wildcard mk/*.mk)
-include $(OBJECTS:.o=.d) $(BPF_OBJECTS:.o=.d)
