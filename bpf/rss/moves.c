/* Reports the pages that mremap moves, which take no faults at their new addresses. malloc moves a large block in this
 * way whenever it grows, as the buffer of a long string does.
 *
 * mremap has no tracepoint but through tracefs. Its search for the new place has one, since Linux 5.7. */
#include "core/ring.h"
#include "core/tasks.h"

#if defined(__TARGET_ARCH_x86)
#define SYSCALL_MREMAP 25
#define FIRST_ARGUMENT di
#define SECOND_ARGUMENT si
#define THIRD_ARGUMENT dx
#else
#define SYSCALL_MREMAP 216
#define FIRST_ARGUMENT orig_x0
#define SECOND_ARGUMENT regs[1]
#define THIRD_ARGUMENT regs[2]
#endif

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

SEC("raw_tp/vm_unmapped_area")
int on_address_search(uint64_t *arguments)
{
    const struct pt_regs *registers = user_registers();
    if (syscall_of(registers) != SYSCALL_MREMAP || (int64_t)arguments[0] < 0)
        return 0;
    uint32_t pid = visible_pid((struct task_struct *)bpf_get_current_task());
    const struct process_entry *entry = bpf_map_lookup_elem(&processes, &pid);
    if (!entry || entry->state != PROCESS_RUBY)
        return 0;

    uint64_t to = destination(arguments[0], (const void *)arguments[1], BPF_CORE_READ(registers, THIRD_ARGUMENT));
    struct move_record record = {
        .header = {.image = entry->image, .kind = RECORD_MOVE},
        .from_page = BPF_CORE_READ(registers, FIRST_ARGUMENT) / settings.page_bytes,
        .to_page = to / settings.page_bytes,
        .pages = (BPF_CORE_READ(registers, SECOND_ARGUMENT) + settings.page_bytes - 1) / settings.page_bytes,
    };
    if (!ring_send(&record, sizeof(record), false))
        __sync_fetch_and_add(&state.lost_faults, 1);
    return 0;
}
