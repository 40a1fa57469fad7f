/* See identity.h. */
#include "core/identity.h"
#include "core/ring.h"
#include "core/tasks.h"
#include "shared/identity.h"

uint32_t reports_identity = 0;

static __always_inline const struct process_entry *watched_process(uint32_t pid)
{
    const struct process_entry *entry = reports_identity ? bpf_map_lookup_elem(&processes, &pid) : NULL;
    return entry && (entry->state == PROCESS_RUBY || entry->state == PROCESS_EXCLUDED) ? entry : NULL;
}

static __always_inline struct identity_record *reserve(const struct process_entry *entry)
{
    struct identity_record *record = bpf_ringbuf_reserve(&ring, sizeof(*record), 0);
    if (!record) {
        __sync_fetch_and_add(&state.lost_events, 1);
        return NULL;
    }
    record->header = (struct record_header){.image = entry->image, .kind = RECORD_IDENTITY};
    record->user = NO_USER;
    record->hierarchy = NO_HIERARCHY;
    record->length = 0;
    return record;
}

static __always_inline void read_title(struct task_struct *task, struct identity_record *record)
{
    const char *start = (const char *)BPF_CORE_READ(task, mm, arg_start);
    uint64_t length = BPF_CORE_READ(task, mm, arg_end) - (uint64_t)start;
    length = length < IDENTITY_TEXT_BYTES ? length : IDENTITY_TEXT_BYTES;
    if (bpf_probe_read_user(record->text, (uint32_t)length, start) != 0)
        return;
    /* A long title runs on over the environment. */
    int first_word = (int)bpf_probe_read_user_str(record->text, IDENTITY_TEXT_BYTES, start);
    if (first_word > 0)
        record->length = (uint32_t)first_word > length ? (uint32_t)first_word : (uint32_t)length;
}

__noinline int identity_report(uint32_t pid, uint32_t occasion)
{
    if (occasion == IDENTITY_SAMPLED && !ring_has_room(ring_used(), sizeof(struct identity_record)))
        return 0;
    const struct process_entry *entry = watched_process(pid);
    struct identity_record *record = entry ? reserve(entry) : NULL;
    if (!record)
        return !entry;
    struct task_struct *task = current_task();
    uint32_t user = effective_user(task);
    /* A set-user-ID program changes only the effective one. */
    if (occasion != IDENTITY_EXECUTED || user == BPF_CORE_READ(task, cred, uid.val))
        record->user = user;
    if (occasion != IDENTITY_EXECUTED)
        read_title(task, record);
    bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
    return 1;
}

__noinline int identity_report_variable(uint32_t pid, uint64_t address)
{
    const struct process_entry *entry = bpf_map_lookup_elem(&processes, &pid);
    struct identity_record *record =
        entry && ring_has_room(ring_used(), sizeof(struct identity_record)) ? reserve(entry) : NULL;
    if (!record)
        return 0;
    int length = (int)bpf_probe_read_user_str(record->text, IDENTITY_TEXT_BYTES, (const char *)address);
    record->hierarchy = A_VARIABLE;
    record->length = length > 0 && length < IDENTITY_TEXT_BYTES ? (uint32_t)length : 0;
    bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
    return 1;
}

SEC("tp_btf/cgroup_attach_task")
int on_cgroup_move(const uint64_t *arguments)
{
    const struct process_entry *entry = watched_process(visible_pid((struct task_struct *)arguments[2]));
    struct identity_record *record = entry ? reserve(entry) : NULL;
    if (!record)
        return 0;
    struct cgroup *group = (struct cgroup *)arguments[0];
    int length = (int)bpf_probe_read_kernel_str(record->text, IDENTITY_TEXT_BYTES, (const char *)arguments[1]);
    record->hierarchy = BPF_CORE_READ(group, root, hierarchy_id);
    record->length = length > 0 ? (uint32_t)length : 0;
    bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
    return 0;
}
