/* Chooses the page faults whose stacks are taken: those on sampled pages (see shared/sampling/pages.h), and the first
 * in an empty region, which may map a huge page and so be the only one there.
 *
 * It runs before the kernel handles it. So a page that can be read is about to be copied,
 * and one that cannot is about to be mapped. */
#include "core/faults.h"
#include "rss/syscalls.h"

enum {
    LEVEL_STEP_NS = 4 * 1000 * 1000, /* each overdraft of this much halves the samples */
    SAVINGS_NS = 2000 * 1000 * 1000, /* the budget saves what it earns in this time */
    USER_SPACE_FACTOR = 2,           /* naming a stack costs about as much as walking it */
    WITNESSES = 4096,
};

/* A fork spends its parent's budget for this long, so that a server which forks for each job stays within one. */
#define DEPENDENT_NS (5 * 1000ULL * 1000 * 1000)

/* By a hash of the pid and the region, a page that is likely to show that the region is not empty. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, WITNESSES);
    __type(key, uint32_t);
    __type(value, uint64_t);
} witnesses SEC(".maps");

uint64_t fault_sampled_page(uint64_t page, uint32_t level);
uint64_t fault_find_mapped(uint64_t page, uint32_t level);

static __always_inline bool is_mapped(uint64_t page)
{
    uint8_t byte;
    return bpf_probe_read_user(&byte, sizeof(byte), (const void *)(page << settings.page_shift)) == 0;
}

__noinline uint64_t fault_sampled_page(uint64_t page, uint32_t level)
{
    return sampled_page_of(settings.page_salt, page, level);
}

/* A sampled page of this page's region that is mapped, or 0. */
__noinline uint64_t fault_find_mapped(uint64_t page, uint32_t level)
{
    uint64_t first = page >> REGION_LEVEL << REGION_LEVEL;
    for (uint64_t block = 0; block < 1 << (REGION_LEVEL - FINEST_PAGE_LEVEL); block++) {
        uint64_t inside = first + (block << level);
        if (!same_region(inside, page))
            break;
        uint64_t sampled = fault_sampled_page(inside, level);
        if (is_mapped(sampled))
            return sampled;
    }
    return 0;
}

static __always_inline struct budget *budget_of(struct process_entry *entry, uint64_t now_ns)
{
    bool dependent = entry->notes.parent_pid && now_ns - entry->image.born_ns < DEPENDENT_NS;
    struct process_entry *parent = dependent ? bpf_map_lookup_elem(&processes, &entry->notes.parent_pid) : NULL;
    return parent ? &parent->notes.fault_budget : &entry->notes.fault_budget;
}

static __always_inline uint32_t level_of(struct process_entry *entry, uint64_t now_ns)
{
    struct budget budget = *budget_of(entry, now_ns);
    budget_earn(&budget, entry->pace.fault_share_ppm, SAVINGS_NS, now_ns);
    uint64_t steps =
        entry->pace.fault_share_ppm && budget.balance_ns < 0 ? (uint64_t)-budget.balance_ns / LEVEL_STEP_NS : 0;
    return steps < COARSEST_PAGE_LEVEL - FINEST_PAGE_LEVEL ? FINEST_PAGE_LEVEL + (uint32_t)steps : COARSEST_PAGE_LEVEL;
}

/* The overdraft stops at the coarsest level, so that a long storm is forgotten as soon as a short one. */
static __always_inline void charge(struct process_entry *entry, uint64_t now_ns, uint64_t cost_ns)
{
    const int64_t deepest_ns = -(int64_t)LEVEL_STEP_NS * (COARSEST_PAGE_LEVEL - FINEST_PAGE_LEVEL + 1);
    struct budget *budget = budget_of(entry, now_ns);
    budget_earn(budget, entry->pace.fault_share_ppm, SAVINGS_NS, now_ns);
    int64_t balance_ns = budget->balance_ns - (int64_t)cost_ns;
    budget->balance_ns = balance_ns > deepest_ns ? balance_ns : deepest_ns;
}

static __always_inline bool region_is_empty(struct process_entry *entry, uint64_t page, uint32_t level, uint64_t now_ns)
{
    uint32_t slot = page_block_hash(entry->image.pid, page >> REGION_LEVEL, 0) % WITNESSES;
    uint64_t *witness = bpf_map_lookup_elem(&witnesses, &slot);
    if (!witness || (same_region(*witness, page) && is_mapped(*witness)))
        return false;
    uint64_t mapped = is_mapped(page) ? page : fault_find_mapped(page, level);
    *witness = mapped ? mapped : page;
    charge(entry, now_ns, clock_now() - now_ns);
    return !mapped;
}

/* A page that follows its neighbour is not in an empty region, nor was that fault on a huge page. */
__noinline uint32_t fault_examine(uint64_t page, uint32_t follows)
{
    struct fault_run *run = fault_run();
    if (!run)
        return 0;
    uint32_t pid = current_pid();
    struct process_entry *entry = bpf_map_lookup_elem(&processes, &pid);
    if (!entry || entry->state != PROCESS_RUBY) {
        *run = (struct fault_run){page, page, REGION_LEVEL};
        return 0;
    }
    uint64_t now_ns = clock_now();
    /* A run keeps one level throughout a block. */
    if (!follows || !is_in_block_of_run(run, page)) {
        run->level = level_of(entry, now_ns);
        run->sampled_page = fault_sampled_page(page, (uint32_t)run->level);
    }
    uint32_t level = (uint32_t)run->level;
    if (!follows && same_region(run->sampled_page, page) && region_is_empty(entry, page, level, now_ns))
        return level << CHOICE_LEVEL_SHIFT | FAULT_IN_EMPTY_REGION;
    if (run->sampled_page != page)
        return 0;
    uint32_t flags = is_mapped(page) ? FAULT_ON_MAPPED_PAGE : 0;
    charge(entry, now_ns, clock_now() - now_ns);
    return level << CHOICE_LEVEL_SHIFT | flags;
}

/* These calls have no tracepoint of their own. But one that adds much takes long, and its arguments tell all of it. */
__noinline uint64_t fault_find_range(void)
{
    const struct pt_regs *registers = user_registers();
    int32_t call = syscall_of(registers);
    int32_t advice = call == SYSCALL_MADVISE ? (int32_t)CURRENT_READ(registers, THIRD_ARGUMENT) : 0;
    return call == SYSCALL_MLOCK || call == SYSCALL_MLOCK2 || advice == MADV_POPULATE_WRITE || advice == MADV_COLLAPSE
               ? CURRENT_READ(registers, FIRST_ARGUMENT)
               : 0;
}

/* A range that is shorter than two blocks may have no sampled page. */
__noinline uint32_t fault_choose_range(uint64_t address, uint32_t flag)
{
    uint32_t pid = current_pid();
    struct process_entry *entry = bpf_map_lookup_elem(&processes, &pid);
    if (!entry)
        return 0;
    uint32_t level = level_of(entry, clock_now());
    uint64_t first = address >> settings.page_shift, pages = pages_of_call(address);
    bool sampled = pages >> level >= 2 || fault_sampled_page(first, level) - first < pages ||
                   fault_sampled_page(first + (1ULL << level), level) - first < pages ||
                   fault_sampled_page(first + pages - 1, level) - first < pages;
    return sampled && pages <= ~0U ? level << CHOICE_LEVEL_SHIFT | flag : 0;
}

__noinline int fault_describe(walk_ref ref, uint64_t address, uint32_t choice)
{
    struct walk *walk = bpf_map_lookup_elem(&walks, &ref);
    struct process_entry *entry = walk ? bpf_map_lookup_elem(&processes, &walk->sample.header.image.pid) : NULL;
    if (!entry)
        return 0;
    walk->sample.fault = (struct fault_facts){
        .page = address >> settings.page_shift,
        .anonymous_pages = (uint32_t)resident_pages(current_task(), true),
        .forks = entry->notes.forks,
        .range_pages = choice & FAULT_ON_RANGE ? (uint32_t)pages_of_call(address) : 0,
        .level = (uint8_t)(choice >> CHOICE_LEVEL_SHIFT),
        .flags = (uint8_t)choice,
    };
    uint64_t now_ns = clock_now();
    charge(entry, now_ns, USER_SPACE_FACTOR * (now_ns - walk->sample.time_ns + walk->owner.last_send_ns));
    return 0;
}
