/* Each question's handler, which runs in the parser, stands before the function that asks it. */
#include "ruby/process/binary_parser.h"

#include "binary/debug_file.h"
#include "ruby/sites/sites.h"

#include <string.h>

struct dwarf_question {
    uint64_t max_bytes;
    struct ruby_version version;
    char path[PATH_MAX - sizeof(struct ruby_version)];
};

struct process_question {
    uint64_t pid; /* only to tell one process's question from another's */
    uint64_t bias;
    struct layout_candidate candidates[];
};

struct sites_question {
    enum ruby_sites which;
    struct ruby_layout layout;
};

static struct ruby_identity load_binary(struct job *job)
{
    struct elf_file *file = elf_file_new(job->file, NULL);
    struct ruby_identity identity = file ? ruby_identity_of(file) : (struct ruby_identity){.release = ""};
    job->state = file ? ruby_binary_new(&identity, file, NULL, "") : NULL;
    return identity;
}

static bool answer_identity(struct job *job, G_GNUC_UNUSED GError **error)
{
    struct ruby_identity identity = load_binary(job);
    return job_answer(job, &identity, sizeof(identity));
}

bool ruby_parse_identity(struct parser *parser, int file, struct ruby_identity *identity, GError **error)
{
    return parser_ask_for(parser, &(struct parser_request){answer_identity, .file = file}, identity, sizeof(*identity),
                          error);
}

static bool answer_dwarf(struct job *job, GError **error)
{
    const struct dwarf_question *question = job->question;
    g_autoptr(ElfFile) file = elf_file_new(job->file, error);
    if (!file)
        return false;
    g_autofree char *debug_path = NULL;
    g_autoptr(ElfFile) debug = debug_file_find(file, question->path, job->root, &debug_path);
    struct dwarf_source source = {debug ? debug : file, debug ? debug_path : question->path, job->root,
                                  question->max_bytes};
    struct layout layout = {.version = question->version};
    return layout_from_dwarf(&source, &layout, error) && job_answer(job, &layout, sizeof(layout));
}

bool ruby_parse_dwarf(struct parser *parser, const struct dwarf_request *request, struct layout *layout, GError **error)
{
    struct dwarf_question question = {request->max_bytes, layout->version, .path = ""};
    g_strlcpy(question.path, request->path, sizeof(question.path));
    struct parser_request asked = {answer_dwarf, request->file, &question, sizeof(question), .root = request->root};
    if (!parser_ask_for(parser, &asked, layout, sizeof(*layout), error))
        return false;
    layout->architecture[sizeof(layout->architecture) - 1] = '\0';
    return layout_validate(&layout->fields, error);
}

static struct ruby_binary *binary_in(struct job *job, GError **error)
{
    if (!job->state)
        load_binary(job);
    if (!job->state)
        fail(error, "its file has changed since it was first read");
    return job->state;
}

static bool answer_process(struct job *job, GError **error)
{
    const struct process_question *question = job->question;
    struct memory memory = memory_of_descriptor(job->attachment);
    struct ruby_image image = {binary_in(job, error), &memory, question->bias};
    size_t count = (job->size - sizeof(*question)) / sizeof(*question->candidates);
    struct candidate_choice choice;
    return image.binary && check_candidates(&image, question->candidates, count, &choice, error) &&
           job_answer(job, &choice, sizeof(choice));
}

bool ruby_parse_process(const struct ruby_image *image, pid_t pid, const GArray *candidates,
                        struct candidate_choice *choice, GError **error)
{
    size_t size = sizeof(struct process_question) + candidates->len * sizeof(struct layout_candidate);
    g_autofree struct process_question *question = g_malloc(size);
    question->pid = (uint64_t)pid;
    question->bias = image->bias;
    memcpy(question->candidates, candidates->data, size - sizeof(*question));

    struct parser_request request = {answer_process, elf_file_descriptor(image->binary->file), question, size,
                                     .attachment = &image->memory->fd};
    return parser_ask_for(image->binary->parser, &request, choice, sizeof(*choice), error) &&
           ((choice->index < candidates->len && layout_validate(&choice->build.layout, NULL)) ||
            fail_as(error, ERROR_MISMATCH, "its collector's counters are out of range"));
}

static bool answer_sites(struct job *job, GError **error)
{
    const struct sites_question *question = job->question;
    struct ruby_binary *binary = binary_in(job, error);
    if (!binary)
        return false;
    g_autoptr(GArray) sites = question->which == RUBY_GC_SITES ? gc_sites_find(binary, &question->layout)
                                                               : heap_sites_find(binary, &question->layout);
    return job_answer(job, sites->data, (size_t)sites->len * g_array_get_element_size(sites));
}

/* The answer is not checked: wrong sites could harm only this binary's processes, which all have one owner. */
static GArray *ask_sites(struct ruby_binary *binary, enum ruby_sites which, const struct ruby_layout *layout,
                         guint site_bytes, GError **error)
{
    struct sites_question question = {which, *layout};
    struct parser_request request = {answer_sites, elf_file_descriptor(binary->file), &question,
                                     .size = sizeof(question)};
    g_autoptr(GBytes) bytes = parser_ask(binary->parser, &request, error);
    return bytes ? g_array_append_vals(g_array_new(FALSE, FALSE, site_bytes), g_bytes_get_data(bytes, NULL),
                                       (guint)(g_bytes_get_size(bytes) / site_bytes))
                 : NULL;
}

bool ruby_parse_sites(struct ruby_binary *binary, const struct ruby_layout *layout, unsigned int wanted, GError **error)
{
    if ((wanted & RUBY_GC_SITES) && !binary->gc_sites &&
        !(binary->gc_sites = ask_sites(binary, RUBY_GC_SITES, layout, sizeof(struct gc_site), error)))
        return false;
    if (!(wanted & RUBY_HEAP_SITES) ||
        (binary->heap_sites && memcmp(&binary->heap_sites_layout, layout, sizeof(*layout)) == 0))
        return true;
    g_clear_pointer(&binary->heap_sites, g_array_unref);
    binary->heap_sites = ask_sites(binary, RUBY_HEAP_SITES, layout, sizeof(struct site), error);
    binary->heap_sites_layout = *layout;
    return binary->heap_sites != NULL;
}
