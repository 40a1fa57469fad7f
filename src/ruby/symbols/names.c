#include "ruby/symbols/names.h"

#include "proc/procfs.h"
#include "profile/labels.h"
#include "profile/provenance.h"
#include "ruby/symbols/label.h"
#include "ruby/symbols/lines.h"
#include "util/interner.h"
#include "util/key_table.h"
#include "util/text.h"

#include <string.h>

#define BUILTIN_PREFIX "<internal:"
#define CUT_MARK "…"

/* A key is a method or one of its pcs, in one process. GENERATION_KEYS is 8 for each of 50,000 hot methods. */
enum {
    GENERATION_KEYS = 400 * 1000,
    FEWEST_GENERATION_KEYS = 10 * 1000,
    MOST_STALE_KEYS = 40 * 1000, /* at most 5 MB, and more than the threads that can be followed at once */
    KINDS = RECORD_TITLE - RECORD_FRAME + 1,
};

static const char *const PLACEHOLDER_NAMES[PLACEHOLDER_COUNT] = {
    [PLACEHOLDER_UNKNOWN] = FRAME_UNKNOWN,       [PLACEHOLDER_TRUNCATED] = FRAME_TRUNCATED,
    [PLACEHOLDER_NATIVE] = FRAME_NATIVE,         [PLACEHOLDER_LOST] = FRAME_LOST,
    [PLACEHOLDER_GC] = FRAME_GARBAGE_COLLECTION, [PLACEHOLDER_SKIPPED] = FRAME_SKIPPED,
    [PLACEHOLDER_STARTING] = "Starting Ruby",    [PLACEHOLDER_STACKLESS_PAGES] = FRAME_STACKLESS_PAGES,
};

/* One description of a frame. */
struct code {
    struct ruby_frame *latest; /* that was made of it */
    struct ruby_frame *frame;  /* with no line */
    size_t run_count;
    struct line_run runs[MAX_LINE_RUNS]; /* only run_count of them are kept */
};

/* A key of a frame leads to a struct code, that of a thread to a struct ruby_thread, and any other to a text. */
struct generation {
    struct key_table keys[KINDS];
    struct key_table sampled; /* from the keys that samples have had, each with its pc, to a struct ruby_frame */
    struct interner *codes;   /* the value is `latest`, and the key is the rest */
    struct interner *frames;  /* the value is a frame's `numbers`, and the key is the rest of it */
    struct interner *threads;
    struct interner *texts;
};

struct names {
    size_t capacity;  /* of the newer generation */
    uint32_t periods; /* that have ended in it */
    struct generation newer;
    struct generation older;
    GHashTable *key_counts; /* pid → how many it has added to the newer generation, apart from threads and labels */
    size_t stale_keys;      /* there, of ended processes; and of threads and labels, whose ends are not known */
    label_filter filter;    /* may be NULL */
    const void *filter_context;
    struct ruby_frame placeholders[PLACEHOLDER_COUNT];
};

static const char NO_TEXT[] = ""; /* by its address: a description had none */

static void *find_in(const struct generation *generation, uint64_t key, enum record_kind kind)
{
    return key_table_get(&generation->keys[kind - RECORD_FRAME], key);
}

static void *find(const struct names *names, uint64_t key, enum record_kind kind)
{
    void *found = find_in(&names->newer, key, kind);
    return found ? found : find_in(&names->older, key, kind);
}

static struct generation new_generation(void)
{
    return (struct generation){.codes = interner_new_map(offsetof(struct code, frame)),
                               .frames = interner_new_map(sizeof(struct frame_numbers)),
                               .threads = interner_new(),
                               .texts = interner_new()};
}

static void clear_generation(struct generation *generation)
{
    for (size_t kind = 0; kind < KINDS; kind++)
        key_table_clear(&generation->keys[kind]);
    key_table_clear(&generation->sampled);
    interner_free(generation->codes);
    interner_free(generation->frames);
    interner_free(generation->threads);
    interner_free(generation->texts);
}

static size_t described_keys(const struct generation *generation)
{
    size_t keys = 0;
    for (size_t kind = 0; kind < KINDS; kind++)
        keys += generation->keys[kind].count;
    return keys;
}

/* One key may be described in many ways, one after another. */
static size_t size_of(const struct generation *generation)
{
    size_t kept =
        interner_count(generation->codes) + interner_count(generation->frames) + interner_count(generation->threads);
    return MAX(described_keys(generation) + generation->sampled.count, MAX(kept, interner_count(generation->texts)));
}

static char *keep_text(struct names *names, const char *text)
{
    return text ? (char *)interner_get(names->newer.texts, interner_add_text(names->newer.texts, text), NULL) : NULL;
}

static struct ruby_frame *keep_frame(struct generation *generation, const struct ruby_frame *frame)
{
    G_STATIC_ASSERT(offsetof(struct ruby_frame, name) == sizeof(struct frame_numbers));
    return interner_value_for(generation->frames, (const char *)frame + sizeof(frame->numbers),
                              sizeof(*frame) - sizeof(frame->numbers));
}

static struct ruby_frame frame_of(struct names *names, const char *name, const char *file, enum frame_kind kind)
{
    return (struct ruby_frame){.name = keep_text(names, name), .file = keep_text(names, file), .kind = kind};
}

struct names *names_new(void)
{
    struct names *names = g_new0(struct names, 1);
    names->capacity = GENERATION_KEYS;
    names->newer = new_generation();
    names->key_counts = g_hash_table_new(NULL, NULL);
    for (size_t which = 0; which < PLACEHOLDER_COUNT; which++)
        names->placeholders[which] = (struct ruby_frame){
            .name = (char *)PLACEHOLDER_NAMES[which], .file = (char *)"", .kind = FRAME_KIND_PLACEHOLDER};
    return names;
}

void names_free(struct names *names)
{
    if (!names)
        return;
    clear_generation(&names->newer);
    clear_generation(&names->older);
    g_hash_table_unref(names->key_counts);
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

static struct ruby_frame c_method_of(struct names *names, const char *name, struct ruby_process *process,
                                     uint64_t function, enum frame_kind core_kind)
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
    struct ruby_frame frame = frame_of(names, name, text ? text : "", kind);
    frame.function = function;
    return frame;
}

/* NULL if the description cannot be used. */
static struct ruby_frame *make_frame(struct names *names, struct ruby_process *process,
                                     const struct description *description)
{
    bool in_c = description->flags & FRAME_C_METHOD;
    g_autofree char *name = text_of(process, description, TEXT_NAME);
    g_autofree char *owner = text_of(process, description, TEXT_OWNER);
    g_autofree char *file = in_c ? NULL : path_of(process, description);
    if (!name || (!in_c && !file) || (!owner && description->texts[TEXT_OWNER].present))
        return NULL;

    g_autofree char *label = label_compose(&(struct label_parts){
        .name = name,
        .owner = owner,
        .file = file,
        .singleton = description->flags & FRAME_SINGLETON,
        .block = description->flags & FRAME_BLOCK,
        .block_depth = description->block_depth,
    });
    bool hides_builtins = process && ruby_process_binary(process)->build.layout.hides_builtins;
    struct ruby_frame frame;
    if (in_c) {
        bool builtin = hides_builtins && !description->address;
        frame =
            c_method_of(names, label, process, description->address, builtin ? FRAME_KIND_BUILTIN : FRAME_KIND_CORE);
    } else if (hides_builtins && g_str_has_prefix(file, BUILTIN_PREFIX)) {
        frame = c_method_of(names, label, process, 0, FRAME_KIND_BUILTIN);
    } else {
        frame = frame_of(names, label, file, description->flags & FRAME_HANDLER ? FRAME_KIND_HANDLER : FRAME_KIND_RUBY);
        /* A template's method may begin on line 0, which in a profile marks a C method. */
        frame.first_line = description->first_line || provenance_is_top_level(label) ? description->first_line : 1;
    }
    return keep_frame(&names->newer, &frame);
}

static struct code *learn_code(struct names *names, struct ruby_process *process, const struct description *description)
{
    g_autofree struct description *again = NULL;
    if (description->flags & FRAME_PAGED_OUT)
        description = again = process ? ruby_process_describe(process, description) : NULL;
    struct code code;
    code.frame = description ? make_frame(names, process, description) : NULL;
    bool has_lines = code.frame && (code.frame->kind == FRAME_KIND_RUBY || code.frame->kind == FRAME_KIND_HANDLER);
    code.run_count = has_lines ? line_runs_of(description, code.runs) : 0;
    /* A description that cannot be used still replaces the key's earlier one, which is out of date. */
    if (!code.frame)
        code.frame = names_placeholder(names, PLACEHOLDER_UNKNOWN);
    return interner_value_for(names->newer.codes, &code.frame,
                              offsetof(struct code, runs) - offsetof(struct code, frame) +
                                  code.run_count * sizeof(*code.runs));
}

/* Makes the frame of a sample's key from the description that it has in this generation. */
static struct ruby_frame *add_sampled(struct generation *generation, uint64_t key, struct code *code)
{
    struct ruby_frame model = *code->frame;
    model.line = line_of_word(code->runs, code->run_count, key % CODE_CHUNK_WORDS);
    struct ruby_frame *frame = model.line ? keep_frame(generation, &model) : code->frame;
    if (!frame->numbers.profile && code->latest) {
        frame->numbers = code->latest->numbers;
        frame->numbers.location = 0;
    }
    code->latest = frame;
    key_table_set(&generation->sampled, key, frame);
    return frame;
}

static struct ruby_frame *frame_in(struct generation *generation, uint64_t key)
{
    struct ruby_frame *frame = key_table_get(&generation->sampled, key);
    struct code *code = frame ? NULL : find_in(generation, key - key % CODE_CHUNK_WORDS, RECORD_FRAME);
    return code ? add_sampled(generation, key, code) : frame;
}

static const struct ruby_thread *learn_thread(struct names *names, struct ruby_process *process,
                                              const struct description *description)
{
    g_autofree char *file = path_of(process, description);
    g_autofree char *name = text_of(process, description, TEXT_NAME);
    g_autofree char *block = file ? g_strdup_printf("%s:%d", file, description->first_line) : NULL;
    struct ruby_thread thread;
    memset(&thread, 0, sizeof(thread)); /* with its padding, since it is interned by its bytes */
    thread.name = keep_text(names, name);
    thread.block = keep_text(names, block);
    thread.main = description->flags & THREAD_MAIN;
    thread.shared = description->flags & THREAD_SHARED;
    thread.unread = description->flags & FRAME_PAGED_OUT;
    thread.address = description->address;
    return interner_get(names->newer.threads, interner_add(names->newer.threads, &thread, sizeof(thread)), NULL);
}

static const char *learn_text(struct names *names, struct ruby_process *process, const struct description *description)
{
    g_autofree char *text = description->header.kind == RECORD_TITLE
                                ? title_from_arguments((const char *)description->bytes, description->byte_count,
                                                       description->texts[TEXT_NAME].length)
                                : text_of(process, description, TEXT_NAME);
    if (description->header.kind == RECORD_LABEL && names->filter)
        text = names->filter(names->filter_context, description->label, text);
    return text ? keep_text(names, text) : NO_TEXT;
}

static guint key_count_of(const struct names *names, gconstpointer pid)
{
    return GPOINTER_TO_UINT(g_hash_table_lookup(names->key_counts, pid));
}

static void add_key(struct names *names, const struct record_header *header, uint64_t key, const void *value)
{
    struct key_table *keys = &names->newer.keys[header->kind - RECORD_FRAME];
    size_t before = keys->count;
    key_table_set(keys, key, (void *)value);
    if (keys->count == before)
        return;
    gpointer pid = GUINT_TO_POINTER(header->image.pid);
    if (header->kind == RECORD_THREAD || header->kind == RECORD_LABEL)
        names->stale_keys++;
    else
        g_hash_table_insert(names->key_counts, pid, GUINT_TO_POINTER(key_count_of(names, pid) + 1));
}

static void learn_frame(struct names *names, struct ruby_process *process, const struct description *description)
{
    struct code *code = learn_code(names, process, description);
    const struct code *earlier = find_in(&names->newer, description->key, RECORD_FRAME);
    add_key(names, &description->header, description->key, code);
    for (uint32_t word = 0; earlier && earlier != code && word < CODE_CHUNK_WORDS; word++)
        if (key_table_get(&names->newer.sampled, description->key + word))
            add_sampled(&names->newer, description->key + word, code);
}

void names_learn(struct names *names, struct ruby_process *process, const struct description *description, size_t size)
{
    size_t fixed = offsetof(struct description, bytes);
    if (size < fixed || description->byte_count > MIN(size - fixed, sizeof(description->bytes)))
        return;
    const struct record_header *header = &description->header;
    /* A thread's key covers its name and its block, so what was read earlier still holds. */
    if (header->kind == RECORD_THREAD && (description->flags & FRAME_PAGED_OUT) &&
        names_thread(names, description->key))
        return;

    key_table_prefetch(&names->newer.keys[0], description->key);
    if (header->kind == RECORD_THREAD) {
        add_key(names, header, description->key, learn_thread(names, process, description));
    } else if (header->kind > RECORD_THREAD && header->kind <= RECORD_TITLE) {
        add_key(names, header, description->key, learn_text(names, process, description));
    } else if (header->kind == RECORD_FRAME && description->key && description->key % CODE_CHUNK_WORDS == 0) {
        learn_frame(names, process, description);
    }
}

void names_end_process(struct names *names, uint32_t pid)
{
    names->stale_keys += key_count_of(names, GUINT_TO_POINTER(pid));
    g_hash_table_remove(names->key_counts, GUINT_TO_POINTER(pid));
}

struct ruby_frame *names_frame(struct names *names, uint64_t key)
{
    struct ruby_frame *frame = frame_in(&names->newer, key);
    if (!frame)
        frame = frame_in(&names->older, key);
    return frame ? frame : names_placeholder(names, key == KEY_GAP ? PLACEHOLDER_TRUNCATED : PLACEHOLDER_UNKNOWN);
}

void names_frames(struct names *names, const uint64_t *keys, uint32_t count, struct ruby_frame **frames)
{
    for (uint32_t index = 0; index < count; index++)
        key_table_prefetch(&names->newer.sampled, keys[index]);
    for (uint32_t index = 0; index < count; index++) {
        struct ruby_frame *frame = key_table_get(&names->newer.sampled, keys[index]);
        frames[index] = frame ? frame : names_frame(names, keys[index]);
        __builtin_prefetch(&frames[index]->numbers);
        __builtin_prefetch(&frames[index]->kind);
    }
}

struct ruby_frame *names_placeholder(struct names *names, enum placeholder which)
{
    return &names->placeholders[which];
}

const struct ruby_thread *names_thread(const struct names *names, uint64_t key)
{
    return find(names, key, RECORD_THREAD);
}

const char *names_text(const struct names *names, uint64_t key, enum record_kind kind)
{
    const char *text = find(names, key, kind);
    return text == NO_TEXT ? NULL : text;
}

bool names_turn_over(struct names *names)
{
    if (size_of(&names->newer) < names->capacity &&
        names->stale_keys < MAX(MOST_STALE_KEYS, described_keys(&names->newer) / 2))
        return false;
    names->stale_keys = 0;
    g_hash_table_remove_all(names->key_counts);
    names->capacity = GENERATION_KEYS;
    names->periods = 0;
    clear_generation(&names->older);
    names->older = names->newer;
    names->newer = new_generation();
    return true;
}

void names_fit_to_period(struct names *names)
{
    /* The first period may have been partial, so the size is taken after the second. */
    if (++names->periods == 2)
        names->capacity = CLAMP(2 * size_of(&names->newer), FEWEST_GENERATION_KEYS, GENERATION_KEYS);
}
