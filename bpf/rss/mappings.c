/* Reports the pages that mremap moves, and those that mmap populates. Neither take faults. malloc moves a large block
 * with mremap whenever it grows, as the buffer of a long string does.
 *
 * These calls have no tracepoints but through tracefs. Their search for a place has one, since Linux 5.7. */
#include "core/faults.h"
#include "core/ring.h"
#include "rss/syscalls.h"

enum {
    SEARCH_TOP_DOWN = 1 /* VM_UNMAPPED_AREA_TOPDOWN */
};

/* From Linux 6.7, a large mapping may seek a huge page more than it needs, and then start at a boundary in that. */
static __always_inline uint64_t destination(uint64_t found, const struct vm_unmapped_area_info *search, uint64_t bytes)
{
    uint64_t padding = BPF_CORE_READ(search, length) - bytes;
    if (padding < settings.page_bytes)
        return found;
    padding &= -(uint64_t)settings.page_bytes;
    return (found + padding - !(BPF_CORE_READ(search, flags) & SEARCH_TOP_DOWN)) & -padding;
}

static __always_inline void report_move(const struct process_entry *entry, const struct pt_regs *registers, uint64_t to)
{
    struct move_record record = {
        .header = {.image = entry->image, .kind = RECORD_MOVE},
        .from_page = BPF_CORE_READ(registers, FIRST_ARGUMENT) >> settings.page_shift,
        .to_page = to >> settings.page_shift,
        .pages = pages_of_call(0),
    };
    if (!ring_send(&record, sizeof(record), false))
        __sync_fetch_and_add(&state.lost_faults, 1);
}

static __always_inline bool populates_anonymous_pages(const struct pt_regs *registers)
{
    uint64_t flags = BPF_CORE_READ(registers, FOURTH_ARGUMENT);
    return (flags & (MAP_POPULATE | MAP_LOCKED)) && (flags & MAP_TYPE) == MAP_PRIVATE &&
           (BPF_CORE_READ(registers, THIRD_ARGUMENT) & PROT_WRITE);
}

static __always_inline void report_population(uint64_t address)
{
    uint32_t choice = fault_choose_range(address, FAULT_ON_NEW_RANGE);
    if (!choice)
        return;
    walk_ref ref = walk_claim();
    struct walk *walk = walk_of(ref);
    if (!walk) {
        __sync_fetch_and_add(&state.lost_faults, 1);
        return;
    }
    fault_sample(ref, address, choice);
    walk_release(walk);
}

SEC("raw_tp/vm_unmapped_area")
int on_address_search(uint64_t *arguments)
{
    const struct pt_regs *registers = user_registers();
    int32_t call = syscall_of(registers);
    bool moves = call == SYSCALL_MREMAP;
    if ((int64_t)arguments[0] < 0 || !(moves || (call == SYSCALL_MMAP && populates_anonymous_pages(registers))))
        return 0;
    uint32_t pid = current_pid();
    const struct process_entry *entry = bpf_map_lookup_elem(&processes, &pid);
    if (!entry || entry->state != PROCESS_RUBY)
        return 0;

    uint64_t bytes = moves ? BPF_CORE_READ(registers, THIRD_ARGUMENT) : BPF_CORE_READ(registers, SECOND_ARGUMENT);
    uint64_t address = destination(arguments[0], (const void *)arguments[1], bytes);
    if (moves)
        report_move(entry, registers, address);
    else
        report_population(address);
    return 0;
}
