/* The BPF programs, loaded, and their maps. Closing it, or the death of the process, detaches everything. */
#pragma once

#include "shared/control.h"
#include "shared/layout.h"
#include "shared/sites.h"
#include "util/errors.h"

#include <sys/types.h>

struct probes;
struct uprobes;

struct probes_options {
    uint32_t rate_hz;
    uint32_t max_frames;
    uint64_t gvl_adoption_ns;
    bool report_strangers;
    uint32_t heap_every; /* 0 without the live heap */
    uint32_t tracers;    /* enum tracers */
    bool ticks;
    bool wall;
    bool time_gc;
    bool allocations;
    bool exact;
    bool heap_sizes;
    bool native;
};

/* The record is borrowed for the call. */
typedef void (*record_handler)(void *context, const struct record_header *record, size_t size);

/* Loads the programs, and starts following fork, exec and exit. */
struct probes *probes_new(const struct probes_options *options, record_handler handler, void *context, GError **error);
void probes_free(struct probes *probes);

typedef struct probes Probes;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Probes, probes_free)

bool probes_start_sampling(struct probes *probes, GError **error);
void probes_stop_sampling(struct probes *probes);

/* The scheduler hook, which is attached from the start if there is to be wall time. Gives whether it is attached. */
bool probes_set_hooked(struct probes *probes, bool hooked);

enum uprobe_program {
    UPROBE_GC_FLAG,
    UPROBE_HEAP,
};

/* Uprobes in one process, at `offsets` (uint64_t) in an open file. NULL unless all could be attached. */
struct uprobes *probes_attach(struct probes *probes, enum uprobe_program program, pid_t pid, int file,
                              const GArray *offsets);
bool probes_can_attach(const struct probes *probes);     /* false while it would have to wait for removals */
bool probes_detach_at_once(const struct probes *probes); /* or one after another, each with a wait */
void probes_detach(struct probes *probes, struct uprobes *uprobes);
void probes_await_detaching(struct probes *probes);

int probes_descriptor(const struct probes *probes); /* readable when records should not wait */
void probes_drain(struct probes *probes);           /* hands the waiting records to the handler */

struct probe_state *probes_state(struct probes *probes);

bool probes_get_process(const struct probes *probes, uint32_t pid, struct process_entry *entry);
bool probes_add_process(struct probes *probes, const struct process_entry *entry); /* unless its pid has one */
/* Sets `state`, `followed`, `build` and `bias` in place. False if the image has ended. */
bool probes_update_process(struct probes *probes, const struct process_entry *entry);
void probes_remove_process(struct probes *probes, uint32_t pid);

void probes_report_identity(struct probes *probes, bool wanted); /* see bpf/identity.h */
void probes_set_pace(struct probes *probes, const struct image_id *image, const struct pace *pace);

/* Of struct thread_entry: all there are, or one image's, which are removed. */
GArray *probes_threads(const struct probes *probes);
GArray *probes_drop_threads(struct probes *probes, const struct image_id *image);
void probes_drop_thread(struct probes *probes, uint32_t tid);

/* Has the kernel count the thread's skipped wait as watched. False if that wait has ended since the entry was read. */
bool probes_adopt_wait(struct probes *probes, const struct thread_entry *entry);

/* The index by which the programs know a build. It must outlive the probes. */
bool probes_add_build(struct probes *probes, const struct ruby_build *build, uint16_t *index, GError **error);
void probes_forget_build(struct probes *probes, const struct ruby_build *build); /* that no process uses */

/* How many of an image's samples were lost in all. With `forget`, for the last time. */
uint64_t probes_losses_of(struct probes *probes, const struct image_id *image, bool forget);

bool probes_add_site(struct probes *probes, const struct ruby_build *build, const struct site *site);

bool probes_follow_forks(const struct probes *probes); /* a child is seen at the heap's breakpoints that it inherits */
bool probes_add_heap(struct probes *probes, const struct image_id *image, const struct heap_state *heap);
bool probes_get_heap(const struct probes *probes, const struct image_id *image, struct heap_state *heap);
void probes_drop_heap(struct probes *probes, const struct image_id *image);
GArray *probes_heap_images(const struct probes *probes);         /* of struct image_id */
void probes_share_chunks(struct probes *probes, uint32_t heaps); /* among this many */

/* Of struct tracked_object, with the state that they belong to. NULL if the image has none. */
GArray *probes_read_objects(const struct probes *probes, const struct image_id *image, struct heap_state *heap);
