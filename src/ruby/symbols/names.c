#include "ruby/symbols/names.h"

#include "proc/procfs.h"
#include "profile/labels.h"
#include "profile/provenance.h"
#include "ruby/symbols/label.h"
#include "util/text.h"

#include <string.h>

#define BUILTIN_PREFIX "<internal:"
#define CUT_MARK "…"

/* A key is one line of a method in one process. GENERATION_KEYS is 8 for each of 50,000 hot methods. */
enum {
    GENERATION_KEYS = 400 * 1000,
    FEWEST_GENERATION_KEYS = 10 * 1000,
    MOST_STALE_KEYS = 40 * 1000, /* some 5 MB, and more than the threads that can be followed at once */
    SHORTCUTS = 8192,
};

static const char *const PLACEHOLDER_NAMES[PLACEHOLDER_COUNT] = {
    [PLACEHOLDER_UNKNOWN] = FRAME_UNKNOWN,       [PLACEHOLDER_TRUNCATED] = FRAME_TRUNCATED,
    [PLACEHOLDER_NATIVE] = FRAME_NATIVE,         [PLACEHOLDER_LOST] = FRAME_LOST,
    [PLACEHOLDER_GC] = FRAME_GARBAGE_COLLECTION, [PLACEHOLDER_SKIPPED] = FRAME_SKIPPED,
    [PLACEHOLDER_STARTING] = "Starting Ruby",    [PLACEHOLDER_STACKLESS_PAGES] = FRAME_STACKLESS_PAGES,
};

struct entry {
    enum record_kind kind;
    union {
        struct ruby_frame frame;
        struct ruby_thread thread;
        char *text; /* a title, a label's value, or the name of a class or an endpoint */
    };
};

/* A direct-mapped cache of names_frame: a hit takes one load, where the hash table takes four. */
struct shortcut {
    uint64_t key;
    struct ruby_frame *frame; /* NULL if it is free */
};

struct names {
    guint capacity;    /* of the newer generation */
    uint32_t periods;  /* that have ended in it */
    GHashTable *newer; /* key → struct entry */
    GHashTable *older;
    GHashTable *key_counts; /* pid → how many it has added to the newer generation, apart from threads and labels */
    guint stale_keys;       /* there, of ended processes; and of threads and labels, whose ends are not known */
    label_filter filter;    /* may be NULL */
    const void *filter_context;
    struct ruby_frame placeholders[PLACEHOLDER_COUNT];
    struct shortcut shortcuts[SHORTCUTS];
};

static struct shortcut *shortcut_for(struct names *names, uint64_t key)
{
    return &names->shortcuts[key % SHORTCUTS];
}

static struct entry *find(const struct names *names, uint64_t key, enum record_kind kind)
{
    struct entry *entry = g_hash_table_lookup(names->newer, GSIZE_TO_POINTER(key));
    if (!entry)
        entry = g_hash_table_lookup(names->older, GSIZE_TO_POINTER(key));
    return entry && entry->kind == kind ? entry : NULL;
}

static void set_frame(struct ruby_frame *frame, const char *name, const char *file, enum frame_kind kind)
{
    *frame =
        (struct ruby_frame){.name = g_ref_string_new_intern(name), .file = g_ref_string_new_intern(file), .kind = kind};
}

static void clear_frame(struct ruby_frame *frame)
{
    g_ref_string_release(frame->name);
    g_ref_string_release(frame->file);
}

static void free_entry(gpointer data)
{
    struct entry *entry = data;
    if (entry->kind == RECORD_FRAME) {
        clear_frame(&entry->frame);
    } else if (entry->kind == RECORD_THREAD) {
        g_free(entry->thread.name);
        g_free(entry->thread.block);
    } else if (entry->text) {
        g_ref_string_release(entry->text);
    }
    g_free(entry);
}

static GHashTable *new_generation(void)
{
    return g_hash_table_new_full(NULL, NULL, NULL, free_entry);
}

struct names *names_new(void)
{
    struct names *names = g_new0(struct names, 1);
    names->capacity = GENERATION_KEYS;
    names->newer = new_generation();
    names->older = new_generation();
    names->key_counts = g_hash_table_new(NULL, NULL);
    for (size_t which = 0; which < PLACEHOLDER_COUNT; which++)
        set_frame(&names->placeholders[which], PLACEHOLDER_NAMES[which], "", FRAME_KIND_PLACEHOLDER);
    return names;
}

void names_free(struct names *names)
{
    if (!names)
        return;
    g_hash_table_unref(names->newer);
    g_hash_table_unref(names->older);
    g_hash_table_unref(names->key_counts);
    for (size_t which = 0; which < PLACEHOLDER_COUNT; which++)
        clear_frame(&names->placeholders[which]);
    g_free(names);
}

void names_set_label_filter(struct names *names, label_filter filter, const void *context)
{
    names->filter = filter;
    names->filter_context = context;
}

/* One of a description's strings, as UTF-8. NULL if it has none, or it cannot be had. */
static char *text_of(struct ruby_process *process, const struct description *description, enum text_slot slot)
{
    const struct text *text = &description->texts[slot];
    if (!text->present || text->length > TEXT_MAX_BYTES)
        return NULL;

    char constant[TEXT_MAX_BYTES];
    const char *bytes = constant;
    if (text->address) {
        if (!process || !elf_file_read(ruby_process_binary(process)->file, text->address, constant, text->length))
            return NULL;
    } else if ((size_t)text->start + text->length <= description->byte_count) {
        bytes = (const char *)description->bytes + text->start;
    } else {
        return NULL;
    }

    g_autofree char *decoded = process ? ruby_process_decode(process, bytes, text->length, text->encoding)
                                       : text_from_bytes(bytes, text->length);
    return text->cut ? g_strconcat(decoded, CUT_MARK, NULL) : g_steal_pointer(&decoded);
}

/* A script's path is as it was typed, which means nothing away from its working folder. */
static char *path_of(struct ruby_process *process, const struct description *description)
{
    g_autofree char *path = text_of(process, description, TEXT_PATH);
    g_autofree char *real_path =
        path && path[0] != '/' && path[0] != '<' ? text_of(process, description, TEXT_REAL_PATH) : NULL;
    return real_path && real_path[0] == '/' ? g_steal_pointer(&real_path) : g_steal_pointer(&path);
}

static void place_c_method(struct ruby_frame *frame, const char *name, struct ruby_process *process, uint64_t function,
                           enum frame_kind core_kind)
{
    const char *file = NULL;
    enum frame_kind kind = FRAME_KIND_EXTENSION;
    if (process) {
        const struct ruby_binary *binary = ruby_process_binary(process);
        bool core = !function || vm_globals_cover(&binary->build.globals, function - ruby_process_bias(process));
        file = core ? binary->path : ruby_process_file_at(process, function);
        kind = core ? core_kind : kind;
    }
    g_autofree char *text = file ? text_from_bytes(file, strlen(file)) : NULL;
    set_frame(frame, name, text ? text : "", kind);
    frame->function = function;
}

static bool make_frame(struct ruby_frame *frame, struct ruby_process *process, const struct description *description)
{
    bool in_c = description->flags & FRAME_C_METHOD;
    g_autofree char *name = text_of(process, description, TEXT_NAME);
    g_autofree char *owner = text_of(process, description, TEXT_OWNER);
    g_autofree char *file = in_c ? NULL : path_of(process, description);
    if (!name || (!in_c && !file) || (!owner && description->texts[TEXT_OWNER].present))
        return false;

    g_autofree char *label = label_compose(&(struct label_parts){
        .name = name,
        .owner = owner,
        .file = file,
        .singleton = description->flags & FRAME_SINGLETON,
        .block = description->flags & FRAME_BLOCK,
        .block_depth = description->block_depth,
    });
    bool hides_builtins = process && ruby_process_binary(process)->build.layout.hides_builtins;
    if (in_c) {
        bool builtin = hides_builtins && !description->address;
        place_c_method(frame, label, process, description->address, builtin ? FRAME_KIND_BUILTIN : FRAME_KIND_CORE);
    } else if (hides_builtins && g_str_has_prefix(file, BUILTIN_PREFIX)) {
        place_c_method(frame, label, process, 0, FRAME_KIND_BUILTIN);
    } else {
        set_frame(frame, label, file, description->flags & FRAME_HANDLER ? FRAME_KIND_HANDLER : FRAME_KIND_RUBY);
        frame->line = description->line;
        /* A template's method may begin on line 0, which in a profile marks a C method. */
        frame->first_line = description->first_line || provenance_is_top_level(label) ? description->first_line : 1;
    }
    return true;
}

static void learn_frame(struct ruby_frame *frame, struct ruby_process *process, const struct description *description)
{
    g_autofree struct description *again = NULL;
    if (description->flags & FRAME_PAGED_OUT)
        description = again = process ? ruby_process_describe(process, description) : NULL;
    /* A description that cannot be used still replaces the key's earlier frame, which is out of date. */
    if (!description || !make_frame(frame, process, description))
        set_frame(frame, PLACEHOLDER_NAMES[PLACEHOLDER_UNKNOWN], "", FRAME_KIND_PLACEHOLDER);
}

static void copy_frame(struct ruby_frame *frame, const struct ruby_frame *other, int32_t line)
{
    *frame = *other;
    g_ref_string_acquire(frame->name);
    g_ref_string_acquire(frame->file);
    frame->line = frame->kind == FRAME_KIND_RUBY || frame->kind == FRAME_KIND_HANDLER ? line : 0;
    frame->cached_location = 0;
}

static void learn_thread(struct ruby_thread *thread, struct ruby_process *process,
                         const struct description *description)
{
    g_autofree char *file = path_of(process, description);
    *thread = (struct ruby_thread){
        .name = text_of(process, description, TEXT_NAME),
        .block = file ? g_strdup_printf("%s:%d", file, description->first_line) : NULL,
        .main = description->flags & THREAD_MAIN,
        .shared = description->flags & THREAD_SHARED,
        .unread = description->flags & FRAME_PAGED_OUT,
        .address = description->address,
    };
}

/* Statements that differ only in their literals have many keys for one text, so it is interned. */
static char *learn_text(const struct names *names, struct ruby_process *process, const struct description *description)
{
    g_autofree char *text = description->header.kind == RECORD_TITLE
                                ? title_from_arguments((const char *)description->bytes, description->byte_count,
                                                       description->texts[TEXT_NAME].length)
                                : text_of(process, description, TEXT_NAME);
    if (description->header.kind == RECORD_LABEL && names->filter)
        text = names->filter(names->filter_context, description->label, text);
    return text ? g_ref_string_new_intern(text) : NULL;
}

static guint key_count_of(const struct names *names, gconstpointer pid)
{
    return GPOINTER_TO_UINT(g_hash_table_lookup(names->key_counts, pid));
}

static void add_entry(struct names *names, const struct record_header *header, uint64_t key, struct entry *entry)
{
    bool is_frame = entry->kind == RECORD_FRAME && entry->frame.kind != FRAME_KIND_PLACEHOLDER;
    *shortcut_for(names, key) = (struct shortcut){key, is_frame ? &entry->frame : NULL};
    if (!g_hash_table_insert(names->newer, GSIZE_TO_POINTER(key), entry))
        return;
    gpointer pid = GUINT_TO_POINTER(header->image.pid);
    if (entry->kind == RECORD_THREAD || entry->kind == RECORD_LABEL)
        names->stale_keys++;
    else
        g_hash_table_insert(names->key_counts, pid, GUINT_TO_POINTER(key_count_of(names, pid) + 1));
}

void names_learn(struct names *names, struct ruby_process *process, const struct description *description, size_t size)
{
    size_t fixed = offsetof(struct description, bytes);
    if (size < fixed || description->byte_count > MIN(size - fixed, sizeof(description->bytes)))
        return;
    /* A thread's key covers its name and its block, so what was read earlier still holds. */
    if (description->header.kind == RECORD_THREAD && (description->flags & FRAME_PAGED_OUT) &&
        names_thread(names, description->key))
        return;

    struct entry *entry = g_new0(struct entry, 1);
    entry->kind = description->header.kind;
    if (entry->kind == RECORD_FRAME && (description->flags & FRAME_LINE_ONLY))
        copy_frame(&entry->frame, names_frame(names, description->code_key), description->line);
    else if (entry->kind == RECORD_FRAME)
        learn_frame(&entry->frame, process, description);
    else if (entry->kind == RECORD_THREAD)
        learn_thread(&entry->thread, process, description);
    else
        entry->text = learn_text(names, process, description);
    if (entry->kind == RECORD_FRAME && description->code_key && !(description->flags & FRAME_LINE_ONLY)) {
        struct entry *code = g_memdup2(entry, sizeof(*entry));
        copy_frame(&code->frame, &entry->frame, 0);
        add_entry(names, &description->header, description->code_key, code);
    }
    add_entry(names, &description->header, description->key, entry);
}

void names_end_process(struct names *names, uint32_t pid)
{
    names->stale_keys += key_count_of(names, GUINT_TO_POINTER(pid));
    g_hash_table_remove(names->key_counts, GUINT_TO_POINTER(pid));
}

void names_prefetch(struct names *names, const uint64_t *keys, uint32_t count)
{
    for (uint32_t index = 0; index < count; index++) {
        const struct ruby_frame *frame = shortcut_for(names, keys[index])->frame;
        __builtin_prefetch(frame);
    }
}

struct ruby_frame *names_frame(struct names *names, uint64_t key)
{
    struct shortcut *shortcut = shortcut_for(names, key);
    if (shortcut->key == key && shortcut->frame)
        return shortcut->frame;
    struct entry *entry = find(names, key, RECORD_FRAME);
    if (!entry || entry->frame.kind == FRAME_KIND_PLACEHOLDER)
        return names_placeholder(names, key == KEY_GAP ? PLACEHOLDER_TRUNCATED : PLACEHOLDER_UNKNOWN);
    *shortcut = (struct shortcut){key, &entry->frame};
    return shortcut->frame;
}

struct ruby_frame *names_placeholder(struct names *names, enum placeholder which)
{
    return &names->placeholders[which];
}

const struct ruby_thread *names_thread(const struct names *names, uint64_t key)
{
    const struct entry *entry = find(names, key, RECORD_THREAD);
    return entry ? &entry->thread : NULL;
}

const char *names_text(const struct names *names, uint64_t key, enum record_kind kind)
{
    const struct entry *entry = find(names, key, kind);
    return entry ? entry->text : NULL;
}

bool names_turn_over(struct names *names)
{
    guint size = g_hash_table_size(names->newer);
    if (size < names->capacity && names->stale_keys < MAX(MOST_STALE_KEYS, size / 2))
        return false;
    names->stale_keys = 0;
    g_hash_table_remove_all(names->key_counts);
    names->capacity = GENERATION_KEYS;
    names->periods = 0;
    memset(names->shortcuts, 0, sizeof(names->shortcuts));
    g_hash_table_unref(names->older);
    names->older = names->newer;
    names->newer = new_generation();
    return true;
}

void names_fit_to_period(struct names *names)
{
    /* The first period may have been partial, so the size is taken after the second. */
    if (++names->periods == 2)
        names->capacity = CLAMP(2 * g_hash_table_size(names->newer), FEWEST_GENERATION_KEYS, GENERATION_KEYS);
}
