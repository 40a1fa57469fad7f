/* Allocators choose a size class by comparing the request with constants: glibc at 10.5, 44 and 160 KiB, in
 * largebin_index, and jemalloc at 4 and 14 KiB. Those functions are nameless in a stripped library. So the search
 * starts at malloc or realloc, follows the registers that hold the size along every path that a large request can take,
 * and ends each path on the larger side of the first such comparison. */
#include "ruby/sites/malloc_sites.h"

#include "binary/code/listing.h"

enum {
    MAX_FUNCTION_BYTES = 64 * 1024,
    MAX_FUNCTIONS = 64,
    MOST_PADDING = 63, /* that is added to a size, or rounded off it, on its way to a chunk's */
    NO_SIZE = -1,
};

#if defined(__x86_64__)
static const uint8_t ARGUMENTS[] = {14, 13, 12, 11}; /* rdi, rsi, rdx, rcx */
#else
static const uint8_t ARGUMENTS[] = {0, 1, 2, 3};
#endif

/* The comparisons that make a site of a tier. */
struct limits {
    enum malloc_tier tier;
    uint64_t least;
    uint64_t most;
};

static const struct limits LARGE_LIMITS = {TIER_LARGE, 4096, LARGE_OBJECT_BYTES * 7 / 8};
static const struct limits HUGE_LIMITS = {TIER_HUGE, UINT64_C(64) * 1024, UINT64_C(256) * 1024};
static const struct limits LOWER_HUGE_LIMITS = {TIER_HUGE, UINT64_C(32) * 1024, UINT64_C(64) * 1024};

struct path {
    const struct listing *function;
    uint32_t position;
    int8_t shifts[GENERAL_REGISTERS]; /* by which each register's copy of the size is shifted right, or NO_SIZE */
    uint64_t limit;                   /* in bytes, that the size was just compared with; else 0 */
};

struct search {
    struct elf_file *file;
    struct code *code;
    GHashTable *functions; /* address → struct listing */
    GArray *sites;
    GArray *paths;
    GHashTable *passed;  /* the listings' entries */
    uint64_t huge_bytes; /* the highest limit of a site of TIER_HUGE */
};

/* musl is built without unwinding tables. */
static bool function_starts_at(struct elf_file *file, uint64_t address, struct function_range *range)
{
    return elf_file_function_at(file, address, range) ? range->address == address
                                                      : elf_file_exports_function_at(file, address, range);
}

/* A path from the function's first instruction, with no size. Its `function` is NULL if that is not to be had. */
static struct path path_at(struct search *search, uint64_t address)
{
    struct listing *listing = g_hash_table_lookup(search->functions, GSIZE_TO_POINTER(address));
    struct function_range range;
    if (!listing && g_hash_table_size(search->functions) < MAX_FUNCTIONS &&
        function_starts_at(search->file, address, &range)) {
        size_t size = MIN(range.size, MAX_FUNCTION_BYTES);
        g_autofree uint8_t *bytes = g_malloc(size);
        listing = listing_new(search->code, bytes, elf_file_read_some(search->file, address, bytes, size), address);
        g_hash_table_insert(search->functions, GSIZE_TO_POINTER(address), listing);
    }
    struct path path = {.function = listing && listing->count > 0 ? listing : NULL};
    memset(path.shifts, NO_SIZE, sizeof(path.shifts));
    return path;
}

static struct path path_into(struct search *search, const char *name, size_t size_argument)
{
    struct path path = path_at(search, elf_file_symbol(search->file, name));
    path.shifts[ARGUMENTS[size_argument]] = 0;
    return path;
}

static int shift_of(const struct path *path, uint8_t number)
{
    return number < GENERAL_REGISTERS ? path->shifts[number] : NO_SIZE;
}

static uint8_t size_register_of(const struct path *path)
{
    const int8_t *found = memchr(path->shifts, 0, sizeof(path->shifts));
    return found ? (uint8_t)(found - path->shifts) : REGISTER_NONE;
}

/* What the register that the instruction writes will hold. */
static int shift_after(const struct path *path, const struct instruction *instruction, uint8_t written)
{
    int own = shift_of(path, written);
    int source = shift_of(path, instruction->base);
    if (instruction->operation == OPERATION_CHOOSE)
        return own != NO_SIZE ? own : source;
    if (instruction->operation == OPERATION_SHIFT_RIGHT)
        return own == 0 && instruction->offset > 0 && instruction->offset < 32 ? (int)instruction->offset : NO_SIZE;
    if (instruction->changed_bits)
        return own == 0 && instruction->changed_bits <= MOST_PADDING ? 0 : NO_SIZE;
    bool adds_little = instruction->effect == EFFECT_ADDRESS && instruction->value == written &&
                       instruction->index == REGISTER_NONE && instruction->offset >= -MOST_PADDING &&
                       instruction->offset <= MOST_PADDING;
    return adds_little && (source == 0 || instruction->offset == 0) ? source : NO_SIZE;
}

static void step(struct path *path)
{
    const struct instruction *instruction = &path->function->entries[path->position++].instruction;
    if (instruction->operation == OPERATION_COMPARE) {
        int shift = shift_of(path, instruction->base);
        bool usable = shift != NO_SIZE && instruction->offset > 0 && instruction->offset <= INT32_MAX;
        path->limit = usable ? (((uint64_t)instruction->offset + 1) << shift) - 1 : 0;
        return;
    }
    if (instruction->effect >= EFFECT_CALL || instruction->operation == OPERATION_CHOOSE)
        path->limit = 0;
    const struct path before = *path;
    for (uint8_t number = 0; number < GENERAL_REGISTERS; number++)
        if (!(instruction_carries(instruction, register_mask(number)) & register_mask(number)))
            path->shifts[number] = (int8_t)shift_after(&before, instruction, number);
}

/* The probe goes on to an instruction that the kernel emulates, if the size lasts that long. */
static bool add_site(struct search *search, struct path path, enum malloc_tier tier)
{
    struct malloc_site site = {.tier = (uint16_t)tier};
    while (path.function && path.position < path.function->count && size_register_of(&path) != REGISTER_NONE) {
        const struct listing_entry *entry = &path.function->entries[path.position];
        if (entry->instruction.probing != PROBING_REFUSED) {
            site.address = entry->address;
            site.size_register = size_register_of(&path);
            site.trap = instruction_trap(&entry->instruction);
        }
        if (entry->instruction.probing == PROBING_EMULATES || !listing_runs_on(path.function, path.position))
            break;
        step(&path);
    }
    for (guint index = 0; index < search->sites->len; index++)
        if (g_array_index(search->sites, struct malloc_site, index).address == site.address)
            return true;
    if (site.address)
        g_array_append_val(search->sites, site);
    return site.address != 0;
}

static uint32_t ways_into(const struct listing *function, uint32_t position)
{
    enum effect before = position > 0 ? function->entries[position - 1].instruction.effect : EFFECT_NONE;
    /* Padding comes after a jump, and a call before a jump's target is one that does not return. */
    uint32_t ways = position == 0 || before == EFFECT_BRANCH;
    for (uint32_t earlier = position; !ways && earlier-- > 0;) {
        const struct listing_entry *entry = &function->entries[earlier];
        if (entry->instruction.effect == EFFECT_JUMP || entry->instruction.effect == EFFECT_RETURN ||
            (entry->instruction.effect == EFFECT_CALL && earlier + 1 == position))
            break;
        ways = entry->joined || entry->instruction.effect != EFFECT_NONE || entry->instruction.clobbers;
    }
    for (uint32_t other = 0; other < function->count; other++)
        ways += function->entries[other].target == position;
    return ways;
}

static void enter_callee(struct search *search, const struct path *path, const struct instruction *instruction)
{
    bool is_given_size = false;
    for (size_t index = 0; index < G_N_ELEMENTS(ARGUMENTS); index++)
        is_given_size |= path->shifts[ARGUMENTS[index]] == 0;
    if (!is_given_size || instruction->base != REGISTER_BIAS || instruction->indirect)
        return;
    struct path callee = path_at(search, (uint64_t)instruction->offset);
    for (size_t index = 0; index < G_N_ELEMENTS(ARGUMENTS); index++)
        callee.shifts[ARGUMENTS[index]] = path->shifts[ARGUMENTS[index]];
    g_array_append_val(search->paths, callee);
}

/* Follows one path until it ends, and leaves its forks for later. */
static void follow(struct search *search, struct path path, const struct limits *limits)
{
    while (path.function && path.position < path.function->count && size_register_of(&path) != REGISTER_NONE &&
           g_hash_table_add(search->passed, &path.function->entries[path.position])) {
        const struct listing_entry *entry = &path.function->entries[path.position];
        const struct instruction *instruction = &entry->instruction;
        bool jumps = instruction->effect == EFFECT_JUMP || instruction->effect == EFFECT_BRANCH;
        if (instruction->effect == EFFECT_CALL || (jumps && entry->target == NO_TARGET))
            enter_callee(search, &path, instruction);
        uint64_t limit = instruction->order == ORDER_NONE ? 0 : path.limit;
        step(&path);
        if (instruction->effect == EFFECT_RETURN)
            return;
        if (instruction->effect == EFFECT_JUMP ||
            (limit && (instruction->order == ORDER_ABOVE) == (limit <= limits->most))) {
            path.position = entry->target;
        } else if (jumps && !limit) {
            struct path taken = path;
            taken.position = entry->target;
            g_array_append_val(search->paths, taken);
        }
        /* Where other code joins the larger side, as at jemalloc's slow path, a later comparison has to do. */
        if (limit >= limits->least && limit <= limits->most && path.position < path.function->count &&
            ways_into(path.function, path.position) == 1 && add_site(search, path, limits->tier)) {
            search->huge_bytes = MAX(search->huge_bytes, limits->tier == TIER_HUGE ? limit : 0);
            return;
        }
    }
}

/* Tells whether it found new sites. */
static bool search_from(struct search *search, struct path start, const struct limits *limits)
{
    guint before = search->sites->len;
    g_hash_table_remove_all(search->passed);
    g_array_append_val(g_array_set_size(search->paths, 0), start);
    for (guint index = 0; index < search->paths->len && search->sites->len <= MAX_MALLOC_SITES; index++)
        follow(search, g_array_index(search->paths, struct path, index), limits);
    return search->sites->len > before;
}

/* Tells whether the allocator has such branches. */
static bool add_branch_sites(struct search *search, struct path allocating, struct path resizing)
{
    if (!search_from(search, allocating, &LARGE_LIMITS))
        return false;
    if (!search_from(search, resizing, &LARGE_LIMITS))
        add_site(search, resizing, TIER_GROWN);
    guint large = search->sites->len;
    /* Some compilers make the last comparison without a branch. */
    if (search_from(search, allocating, &HUGE_LIMITS) || search_from(search, allocating, &LOWER_HUGE_LIMITS))
        for (guint index = 0; index < large; index++)
            g_array_index(search->sites, struct malloc_site, index).most_bytes = (uint32_t)search->huge_bytes;
    /* glibc resizes a buffer that has a mapping of its own with this. */
    add_site(search, path_into(search, "mremap", 2), TIER_HUGE);
    return search->sites->len <= MAX_MALLOC_SITES;
}

GArray *malloc_sites_find(struct elf_file *file)
{
    g_autoptr(GHashTable) functions = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)listing_free);
    g_autoptr(GHashTable) passed = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) paths = g_array_new(FALSE, FALSE, sizeof(struct path));
    GArray *sites = g_array_new(FALSE, FALSE, sizeof(struct malloc_site));
    struct search search = {file, code_new(file, NULL), functions, sites, paths, passed, 0};
    struct path allocating = path_into(&search, "malloc", 0);
    struct path resizing = path_into(&search, "realloc", 1);
    if (!add_branch_sites(&search, allocating, resizing)) {
        g_array_set_size(sites, 0);
        if (add_site(&search, allocating, TIER_LARGE))
            add_site(&search, resizing, TIER_LARGE);
    }
    code_free(search.code);
    return sites;
}
