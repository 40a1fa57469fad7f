#include "native/kernel.h"

#include "native/modules/symbols.h"
#include "profile/labels.h"
#include "shared/native.h"

#include <string.h>

struct kernel_names {
    struct symbols *symbols; /* NULL if they are hidden */
    GHashTable *frames;      /* by symbol */
    struct ruby_frame nameless;
};

static void free_frame(gpointer frame)
{
    g_ref_string_release(((struct ruby_frame *)frame)->name);
    g_free(frame);
}

struct kernel_names *kernel_names_new(const char *kallsyms_path)
{
    struct kernel_names *names = g_new(struct kernel_names, 1);
    *names = (struct kernel_names){
        .symbols = symbols_of_kernel(kallsyms_path),
        .frames = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_frame),
        .nameless = {.name = g_ref_string_new_intern(FRAME_KERNEL),
                     .file = g_ref_string_new_intern(FILE_KERNEL),
                     .kind = FRAME_KIND_NATIVE},
    };
    return names;
}

void kernel_names_free(struct kernel_names *names)
{
    if (!names)
        return;
    symbols_free(names->symbols);
    g_hash_table_unref(names->frames);
    g_ref_string_release(names->nameless.name);
    g_ref_string_release(names->nameless.file);
    g_free(names);
}

bool kernel_names_are_hidden(const struct kernel_names *names)
{
    return !names->symbols;
}

static struct ruby_frame *frame_named(struct kernel_names *names, const char *symbol)
{
    struct ruby_frame *frame = g_hash_table_lookup(names->frames, symbol);
    if (!frame) {
        g_autofree char *name = symbol_to_name(symbol);
        frame = g_new(struct ruby_frame, 1);
        *frame = (struct ruby_frame){
            .name = g_ref_string_new_intern(name), .file = names->nameless.file, .kind = FRAME_KIND_NATIVE};
        g_hash_table_insert(names->frames, g_strdup(symbol), frame);
    }
    return frame;
}

static void put_above(struct backtrace *backtrace, const struct backtrace_entry *entries, uint32_t count)
{
    memmove(backtrace->entries + count, backtrace->entries, backtrace->count * sizeof(*entries));
    memcpy(backtrace->entries, entries, count * sizeof(*entries));
    backtrace->count += count;
}

void kernel_add_frames(struct kernel_names *names, struct backtrace *backtrace, const uint64_t *addresses,
                       uint32_t count, bool waiting)
{
    struct backtrace_entry entries[NATIVE_MAX_KERNEL_FRAMES];
    uint32_t kept = 0;
    for (uint32_t index = 0; index < MIN(count, NATIVE_MAX_KERNEL_FRAMES); index++) {
        /* All but an interrupted instruction are return addresses. */
        uint64_t address = addresses[index] - (index > 0 || waiting);
        const char *symbol = symbols_find(names->symbols, address, &address);
        struct ruby_frame *frame = symbol ? frame_named(names, symbol) : &names->nameless;
        if (waiting && strcmp(frame->name, "__schedule") == 0)
            kept = 0; /* what is above it is the hook itself */
        if (symbol || kept == 0 || entries[kept - 1].frame != frame)
            entries[kept++] = (struct backtrace_entry){frame, frame};
    }
    put_above(backtrace, entries, kept);
}

/* A line is "[<0>] NAME+0xOFFSET/0xSIZE". */
void kernel_add_listed_frames(struct kernel_names *names, struct backtrace *backtrace, const char *text)
{
    struct backtrace_entry entries[NATIVE_MAX_KERNEL_FRAMES] = {{&names->nameless, &names->nameless}};
    uint32_t kept = 0;
    while (kept < NATIVE_MAX_KERNEL_FRAMES && (text = strstr(text, ">] "))) {
        text += strlen(">] ");
        size_t length = strcspn(text, "+\n");
        if (text[length] != '+')
            continue;
        g_autofree char *symbol = g_strndup(text, length);
        struct ruby_frame *frame = frame_named(names, symbol);
        entries[kept++] = (struct backtrace_entry){frame, frame};
    }
    put_above(backtrace, entries, MAX(kept, 1));
}
