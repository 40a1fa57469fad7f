#include "format/html/page_frames.h"

#include "format/source.h"
#include "profile/transform/groups.h"
#include "util/interner.h"
#include "util/text.h"

#include <string.h>

enum {
    CONTEXT_LINES = 3, /* of source, on each side of a sampled line */
    MAX_LINE_BYTES = 200,
};

static const char *const KINDS[] = {
    [PROVENANCE_APP] = "app", [PROVENANCE_GEM] = "gem",    [PROVENANCE_CORE] = "core",
    [PROVENANCE_GC] = "gc",   [PROVENANCE_NONE] = "other",
};

struct page_frames {
    const struct page_content *content;
    struct ranker *ranker;      /* NULL when comparing */
    struct function_table *own; /* NULL unless comparing */
    const struct function_table *functions;
    uint32_t *frame_numbers;    /* by function; 0 until it is needed */
    GPtrArray *site_numbers;    /* for each source, by location; 0 until it is needed */
    struct interner *file_keys; /* a path → a GArray of its lines (int32_t), or NULL */
    struct interner *line_keys;
    struct interner *site_keys;
    json_t *frames;
    GString *lines;
    GString *sites;
};

static uint32_t add_frame(struct page_frames *self, const struct function_info *function)
{
    g_autofree char *gem = groups_gem_of(function->name, function->file, function->provenance);
    json_array_append_new(self->frames,
                          json_pack("[o I s i o]", page_text(function->label),
                                    (json_int_t)interner_add_text(self->file_keys, function->file),
                                    KINDS[function->provenance], hiding_app_keeps(function->name, function->provenance),
                                    page_text(gem ? gem : "")));
    return (uint32_t)json_array_size(self->frames) - 1;
}

static uint32_t frame_of(struct page_frames *self, uint32_t function)
{
    if (!self->frame_numbers[function])
        self->frame_numbers[function] = add_frame(self, function_table_get(self->functions, function));
    return self->frame_numbers[function];
}

/* `frame` is the one that it is named for. */
static uint32_t line_of(struct page_frames *self, uint32_t frame, struct ranked_line line)
{
    uint32_t count = interner_count(self->line_keys);
    uint32_t number = interner_add(self->line_keys, &line.row, sizeof(line.row));
    if (number < count)
        return number;
    uint32_t file = interner_add_text(self->file_keys, line.method->file);
    page_add_number(self->lines, frame);
    page_add_number(self->lines, file);
    page_add_number(self->lines, (uint64_t)line.method->line);
    page_add_number(self->lines, (uint64_t)line.in_source + line.in_app);
    GArray **wanted = interner_value(self->file_keys, file);
    if (self->content->with_source && line.method->line > 0) {
        *wanted = *wanted ? *wanted : g_array_new(FALSE, FALSE, sizeof(int32_t));
        g_array_append_val(*wanted, line.method->line);
    }
    return number;
}

static uint32_t site_of(struct page_frames *self, uint32_t frame, uint32_t line, bool has_line)
{
    const uint32_t key[] = {frame, line, has_line};
    uint32_t count = interner_count(self->site_keys);
    uint32_t number = interner_add(self->site_keys, key, sizeof(key));
    for (size_t index = 0; number == count && index < G_N_ELEMENTS(key); index++)
        page_add_number(self->sites, key[index]);
    return number;
}

static void add_placeholder(struct page_frames *self, const char *name)
{
    uint32_t frame = add_frame(self, &(struct function_info){name, name, "", 0, PROVENANCE_NONE});
    struct ranked_line line = {UINT32_MAX - frame, .method = &(struct ranked_method){.file = ""}};
    site_of(self, frame, line_of(self, frame, line), true);
}

struct page_frames *page_frames_new(const struct page_content *content)
{
    struct page_frames *self = g_new(struct page_frames, 1);
    *self = (struct page_frames){.content = content,
                                 .site_numbers = g_ptr_array_new_with_free_func(g_free),
                                 .file_keys = interner_new_map(sizeof(GArray *)),
                                 .line_keys = interner_new(),
                                 .site_keys = interner_new(),
                                 .frames = json_array(),
                                 .lines = g_string_new(NULL),
                                 .sites = g_string_new(NULL)};
    /* In reverse, so that a function has its file from the first source. */
    g_autofree const struct profile **profiles = g_new(const struct profile *, content->source_count);
    for (size_t index = 0; index < content->source_count; index++) {
        const struct profile *profile = content->sources[index].profile;
        profiles[content->source_count - 1 - index] = profile;
        g_ptr_array_add(self->site_numbers, g_new0(uint32_t, profile_location_count(profile)));
    }
    if (content->comparing)
        self->functions = self->own = function_table_new(profiles, content->source_count);
    else
        self->functions = ranker_functions(self->ranker = ranker_new(content->sources[0].profile, 0));
    self->frame_numbers = g_new0(uint32_t, function_table_count(self->functions));
    add_placeholder(self, "all"); /* sites 0 and 1 */
    add_placeholder(self, FRAME_HIDDEN);
    return self;
}

void page_frames_free(struct page_frames *frames)
{
    for (uint32_t file = 0; file < interner_count(frames->file_keys); file++)
        g_clear_pointer((GArray **)interner_value(frames->file_keys, file), g_array_unref);
    ranker_free(frames->ranker);
    function_table_free(frames->own);
    g_free(frames->frame_numbers);
    g_ptr_array_unref(frames->site_numbers);
    interner_free(frames->file_keys);
    interner_free(frames->line_keys);
    interner_free(frames->site_keys);
    json_decref(frames->frames);
    g_string_free(frames->lines, TRUE);
    g_string_free(frames->sites, TRUE);
    g_free(frames);
}

static uint32_t add_site(struct page_frames *self, size_t source, uint32_t location)
{
    uint32_t function = function_table_numbers(self->functions, self->content->source_count - 1 - source)[location];
    uint32_t frame = frame_of(self, function);
    if (!self->ranker) {
        struct ranked_method method = {.file = function_table_get(self->functions, function)->file};
        return site_of(self, frame, line_of(self, frame, (struct ranked_line){function, .method = &method}), true);
    }
    struct ranked_line line = ranker_line_at(self->ranker, location);
    return site_of(self, frame, line_of(self, frame_of(self, line.method->function), line),
                   calls_have_line(self->content->sources[source].profile, location));
}

uint32_t page_frames_site(struct page_frames *frames, size_t source, uint32_t location)
{
    uint32_t *site = (uint32_t *)frames->site_numbers->pdata[source] + location;
    return *site ? *site : (*site = add_site(frames, source, location));
}

static gint compare_lines(gconstpointer left, gconstpointer right)
{
    return (*(const int32_t *)left > *(const int32_t *)right) - (*(const int32_t *)left < *(const int32_t *)right);
}

static json_t *source_line_text(const char *start, size_t length)
{
    g_autofree char *text = g_strchomp(text_from_bytes(start, MIN(length, MAX_LINE_BYTES)));
    return page_text(g_strdelimit(text, "\t", ' '));
}

/* The lines near those that are wanted, by their numbers. */
static json_t *source_around(const char *path, GArray *wanted, const char *folder)
{
    json_t *lines = json_object();
    g_autofree char *source = wanted ? source_text(path, folder) : NULL;
    if (!source)
        return lines;
    g_array_sort(wanted, compare_lines);
    const char *start = source;
    guint next = 0;
    for (int32_t number = 1; *start && next < wanted->len; number++) {
        size_t length = strcspn(start, "\n");
        if (number >= g_array_index(wanted, int32_t, next) - CONTEXT_LINES) {
            g_autofree char *key = g_strdup_printf("%d", number);
            json_object_set_new(lines, key, source_line_text(start, length));
        }
        while (next < wanted->len && number - CONTEXT_LINES >= g_array_index(wanted, int32_t, next))
            next++;
        start += length + (start[length] != '\0');
    }
    return lines;
}

void page_frames_pack(struct page_frames *frames, json_t *stacks)
{
    json_t *files = json_array();
    for (uint32_t file = 0; file < interner_count(frames->file_keys); file++) {
        const char *path = interner_get(frames->file_keys, file, NULL);
        struct gem gem;
        g_autofree char *name = provenance_find_gem(path, &gem) ? g_strndup(gem.name, gem.length) : NULL;
        GArray *const *wanted = interner_value(frames->file_keys, file);
        json_array_append_new(files, json_pack("[o o o]", page_text(path), page_text(name ? name : ""),
                                               source_around(path, *wanted, frames->content->source_folder)));
    }
    json_object_update_new(stacks, json_pack("{sO so sI so sI so sb}", "frames", frames->frames, "files", files,
                                             "lineCount", (json_int_t)interner_count(frames->line_keys), "lines",
                                             page_numbers(frames->lines), "siteCount",
                                             (json_int_t)interner_count(frames->site_keys), "sites",
                                             page_numbers(frames->sites), "withSource", frames->content->with_source));
}
