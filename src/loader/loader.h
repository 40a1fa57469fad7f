/* The BPF programs, loaded, and their maps. Closing it, or the death of the process, detaches everything. */
#pragma once

#include "shared/control.h"
#include "shared/label_program.h"
#include "shared/layout.h"
#include "shared/sites.h"
#include "util/errors.h"

#include <sys/types.h>

struct loader;
struct uprobes;

/* The record is borrowed for the call. */
typedef void (*record_handler)(void *context, const struct record_header *record, size_t size);

/* Loads the programs, and starts following fork, exec and exit. It fills in the settings that describe the host. */
struct loader *loader_new(const struct probe_settings *settings, record_handler handler, void *context, GError **error);
void loader_free(struct loader *loader);

typedef struct loader Loader;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Loader, loader_free)

bool loader_start_sampling(struct loader *loader, GError **error);
void loader_stop_sampling(struct loader *loader);

/* The scheduler hook, which is attached from the start if there is to be wall time. Gives whether it is attached. */
bool loader_set_hooked(struct loader *loader, bool hooked);

enum uprobe_program {
    UPROBE_GC_FLAG,
    UPROBE_HEAP,
};

/* Uprobes in one process, at `offsets` (uint64_t) in an open file. NULL unless all could be attached. */
struct uprobes *loader_attach(struct loader *loader, enum uprobe_program program, pid_t pid, int file,
                              const GArray *offsets);
bool loader_can_attach(const struct loader *loader);     /* false while it would have to wait for removals */
bool loader_detach_at_once(const struct loader *loader); /* or one after another, each with a wait */
void loader_detach(struct loader *loader, struct uprobes *uprobes);
void loader_await_detaching(struct loader *loader);

/* The first call takes under a millisecond. Until then, the costs of traps are those of a usual virtual machine. */
const struct probe_costs *loader_measure_traps(struct loader *loader);

int loader_descriptor(const struct loader *loader); /* readable when records should not wait */
void loader_drain(struct loader *loader);           /* hands the waiting records to the handler */

bool loader_set_label_program(struct loader *loader, const struct label_program *program, GError **error);

struct probe_state *loader_state(struct loader *loader);
uint64_t loader_page_salt(const struct loader *loader); /* see shared/sampling/pages.h */

bool loader_get_process(const struct loader *loader, uint32_t pid, struct process_entry *entry);
bool loader_get_image(const struct loader *loader, const struct image_id *image, struct process_entry *entry);
bool loader_add_process(struct loader *loader, const struct process_entry *entry); /* unless its pid has one */
/* Sets `state`, `followed`, `build` and `bias` in place. False if the image has ended. */
bool loader_update_process(struct loader *loader, const struct process_entry *entry);
void loader_remove_process(struct loader *loader, uint32_t pid);

void loader_report_identity(struct loader *loader, bool wanted); /* see bpf/core/identity.h */
void loader_report_environment(struct loader *loader, bool wanted);
void loader_set_pace(struct loader *loader, const struct image_id *image, const struct pace *pace);

/* Of struct thread_entry: all there are, or one image's, which are removed. */
GArray *loader_threads(struct loader *loader);
GArray *loader_drop_threads(struct loader *loader, const struct image_id *image);
void loader_drop_thread(struct loader *loader, uint32_t tid);

/* Has the kernel count the thread's skipped wait as watched. False if that wait has ended since the entry was read. */
bool loader_backfill_wait(struct loader *loader, const struct thread_entry *entry);

/* The index by which the programs know a build. It must outlive the loader. */
/* The `find` of a struct peer_finder. It serves a process once the scheduler hook has met it. */
bool loader_find_peer(void *context, pid_t pid, int32_t descriptor, uint64_t inode, struct socket_peer *peer);

bool loader_add_build(struct loader *loader, const struct ruby_build *build, uint16_t *index, GError **error);
void loader_forget_build(struct loader *loader, const struct ruby_build *build); /* that no process uses */

/* How many of an image's CPU ticks did not fit in the ring since the last call. */
uint64_t loader_take_losses(struct loader *loader, const struct image_id *image);

bool loader_add_site(struct loader *loader, const struct ruby_build *build, const struct site *site);

bool loader_follow_forks(const struct loader *loader); /* a child is seen at the heap's breakpoints that it inherits */
bool loader_add_heap(struct loader *loader, const struct image_id *image, const struct heap_state *heap);
bool loader_get_heap(const struct loader *loader, const struct image_id *image, struct heap_state *heap);
void loader_drop_heap(struct loader *loader, const struct image_id *image);
bool loader_set_malloc_plan(struct loader *loader, const struct image_id *image,
                            const struct malloc_plan *plan);     /* NULL removes it */
GArray *loader_heap_images(const struct loader *loader);         /* of struct image_id */
void loader_share_chunks(struct loader *loader, uint32_t heaps); /* among this many */

/* Of struct tracked_object, with the state that they belong to. NULL if the image has none. */
GArray *loader_read_objects(const struct loader *loader, const struct image_id *image, struct heap_state *heap);
