# The unit tests, run plainly and then under AddressSanitizer and UBSan. See docs/testing.md.

OBJCOPY ?= objcopy
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
# GLib's own allocator would hide leaks, and its warnings are bugs.
TEST_ENVIRONMENT := G_SLICE=always-malloc G_DEBUG=gc-friendly,fatal-criticals UBSAN_OPTIONS=print_stacktrace=1

TESTED_SOURCES := $(filter-out src/cli/main.c,$(SOURCES))
UNIT_SOURCES := $(wildcard tests/unit/*.c tests/unit/support/*.c tests/fuzz/*.c)
UNIT_OBJECTS := $(UNIT_SOURCES:%.c=$(BUILD)/unit/%.o) $(TESTED_SOURCES:%.c=$(BUILD)/%.o)
SANITIZED_OBJECTS := $(patsubst %.c,$(BUILD)/sanitized/%.o,$(UNIT_SOURCES) $(TESTED_SOURCES))
# Writes go through tests/unit/support/scratch.c, which can make a disk full.
UNIT_LINKS = -Wl,--wrap=write $(LIBRARY_LINKS) $(shell $(PKG_CONFIG) --libs criterion)
UNIT_FLAGS = $(SOURCE_FLAGS) $(HARDENING) $(WARNINGS) -g -MD -MP
SANITIZER_REPORTS := $(abspath $(BUILD))/sanitized/reports

MOCK := tests/unit/fixtures/mock_ruby.c
MOCK_FLAGS := -O2 -fPIC -shared -nostdlib -fno-eliminate-unused-debug-types -fno-asynchronous-unwind-tables \
	-Wl,--build-id,-z,noseparate-code,-z,norelro
FIXTURES := $(addprefix $(BUILD)/fixtures/,dwarf2.so dwarf4.so dwarf5.so macros.so compressed.so stripped.so linked.so \
	allocator.so unindexed.so unwound.so padded.so new_collector.so new_frames.so)

.PHONY: test-unit test-unit-plain test-unit-sanitized unit-fixtures

test-unit: test-unit-plain test-unit-sanitized

unit-fixtures: $(FIXTURES)

test-unit-plain: $(BUILD)/unit/run unit-fixtures
	$(call show,TEST,$<)$(TEST_ENVIRONMENT) $< $(UNIT_OPTIONS)

# A leak is found as a test's process exits, when Criterion has already passed the test. So any report fails the run.
test-unit-sanitized: $(BUILD)/sanitized/run unit-fixtures
	@rm -rf $(SANITIZER_REPORTS) && mkdir $(SANITIZER_REPORTS)
	$(call show,TEST,$<)$(TEST_ENVIRONMENT) ASAN_OPTIONS=log_path=$(SANITIZER_REPORTS)/report $< $(UNIT_OPTIONS); \
		status=$$?; if cat $(SANITIZER_REPORTS)/* >&2 2>/dev/null; then exit 1; fi; exit $$status

$(BUILD)/unit/run: $(UNIT_OBJECTS)
	$(call show,LINK,$@)$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(UNIT_LINKS)

$(BUILD)/sanitized/run: $(SANITIZED_OBJECTS)
	$(call show,LINK,$@)$(CC) $(SANITIZERS) $(LDFLAGS) -o $@ $^ $(UNIT_LINKS)

$(BUILD)/unit/%.o: %.c | $(HEADERS)
	@mkdir -p $(@D)
	$(call show,CC,$<)$(CC) $(UNIT_FLAGS) -c -o $@ $<

$(BUILD)/sanitized/%.o: %.c | $(HEADERS)
	@mkdir -p $(@D)
	$(call show,SANITIZE,$<)$(CC) $(UNIT_FLAGS) $(SANITIZERS) -c -o $@ $<

$(BUILD)/fixtures/dwarf%.so: $(MOCK) $(dir $(MOCK))mock_types.h
	@mkdir -p $(@D)
	$(call show,CC,$@)$(CC) $(MOCK_FLAGS) -gdwarf-$* -o $@ $<

$(BUILD)/fixtures/macros.so: $(MOCK) $(dir $(MOCK))mock_types.h
	@mkdir -p $(@D)
	$(call show,CC,$@)$(CC) $(MOCK_FLAGS) -gdwarf-5 -g3 $(if $(findstring clang,$(CC)),-fdebug-macro) -o $@ $<

# Rubies that have renamed a member.
$(BUILD)/fixtures/new_collector.so: RENAMED := major_gc_count
$(BUILD)/fixtures/new_frames.so: RENAMED := cfp
$(BUILD)/fixtures/new_%.so: $(MOCK) $(dir $(MOCK))mock_types.h
	@mkdir -p $(@D)
	$(call show,CC,$@)$(CC) $(MOCK_FLAGS) -gdwarf-5 -D$(RENAMED)=renamed -o $@ $<

$(BUILD)/fixtures/unindexed.so: LINKED_AS := -Wl,--no-eh-frame-hdr
$(BUILD)/fixtures/allocator.so $(BUILD)/fixtures/unindexed.so: $(dir $(MOCK))mock_allocator.c
	@mkdir -p $(@D)
	$(call show,CC,$@)$(CC) $(MOCK_FLAGS) $(LINKED_AS) -s -o $@ $<

$(BUILD)/fixtures/unwound.so: $(dir $(MOCK))mock_library.c
	@mkdir -p $(@D)
	$(call show,CC,$@)$(CC) $(MOCK_FLAGS) -fasynchronous-unwind-tables -fomit-frame-pointer -o $@ $<

$(BUILD)/fixtures/compressed.so: $(BUILD)/fixtures/dwarf5.so
	$(call show,GEN,$@)$(OBJCOPY) --compress-debug-sections $< $@

$(BUILD)/fixtures/stripped.so: $(BUILD)/fixtures/dwarf5.so
	$(call show,GEN,$@)$(OBJCOPY) --only-keep-debug $< $(@:.so=.debug) && \
		$(OBJCOPY) --strip-all --add-gnu-debuglink=$(@:.so=.debug) $< $@

# As large as a Ruby, since the catalog passes over small files.
$(BUILD)/fixtures/padded.so: $(BUILD)/fixtures/dwarf5.so
	$(call show,GEN,$@)cp $< $@ && truncate -s 2M $@

$(BUILD)/fixtures/linked.so: $(BUILD)/fixtures/dwarf5.so
	$(call show,GEN,$@)$(OBJCOPY) -O binary --only-section=.note.gnu.build-id $< $@.note && \
		{ printf '../common.debug\0'; tail -c +17 $@.note; } > $@.link && \
		$(OBJCOPY) --add-section .gnu_debugaltlink=$@.link $< $@

-include $(wildcard $(UNIT_SOURCES:%.c=$(BUILD)/unit/%.d) $(SANITIZED_OBJECTS:.o=.d))
