/* A batch stays until every cursor has passed it, or until it is the oldest and room is needed. One that the disk will
 * not take waits in memory, so that a full disk does not cut off a healthy destination.
 *
 * A worker that is stuck in a system call may outlive the exporter, so each cursor holds a reference to the spool. */
#include "export/delivery/spool.h"

#include "export/delivery/batch_file.h"
#include "util/clock.h"
#include "util/os/files.h"
#include "util/os/log.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#define MOST_BYTES_IN_MEMORY (UINT64_C(8) << 20) /* though the newest is kept, whatever its size */

struct entry {
    struct stored_batch stored;
    uint64_t added_ns;
    GBytes *unwritten; /* NULL if it is on disk */
};

struct cursor {
    struct spool *spool;
    struct stored_cursor stored;
    struct delivery_counts counts;
    uint32_t taken_payloads; /* in the batch that is taken, until the last is dealt with */
    GAsyncQueue *wakeups;    /* NULL in one that an earlier agent left */
};

struct spool {
    GMutex lock;
    char *path;
    int folder;
    uint64_t max_bytes;
    uint64_t disk_bytes;
    uint64_t memory_bytes;
    uint64_t next_number;
    GQueue entries;     /* the oldest first */
    GPtrArray *cursors; /* those that are not retired */
    uint64_t next_drop_warning_ns;
    uint64_t next_disk_warning_ns;
};

static void clear_spool(gpointer data)
{
    struct spool *spool = data;
    g_mutex_clear(&spool->lock);
    g_ptr_array_unref(spool->cursors);
    g_free(spool->path);
}

static void clear_cursor(gpointer data)
{
    struct cursor *cursor = data;
    g_clear_pointer(&cursor->wakeups, g_async_queue_unref);
    g_atomic_rc_box_release_full(cursor->spool, clear_spool);
}

void cursor_release(struct cursor *cursor)
{
    g_atomic_rc_box_release_full(cursor, clear_cursor);
}

static struct cursor *new_cursor(struct spool *spool, const struct stored_cursor *stored)
{
    struct cursor *cursor = g_atomic_rc_box_new0(struct cursor);
    cursor->spool = g_atomic_rc_box_acquire(spool);
    cursor->stored = *stored;
    return cursor;
}

struct cursor *cursor_new(struct spool *spool, const struct destination *destination, GAsyncQueue *wakeups)
{
    struct cursor *cursor = new_cursor(spool, &(struct stored_cursor){.kind = destination->kind});
    g_strlcpy(cursor->stored.name, destination->name, sizeof(cursor->stored.name));
    cursor->wakeups = g_async_queue_ref(wakeups);
    return cursor;
}

static bool is_assigned(const struct cursor *cursor)
{
    return g_ptr_array_find(cursor->spool->cursors, cursor, NULL);
}

static void free_entry(gpointer data)
{
    struct entry *entry = data;
    g_bytes_unref(entry->unwritten);
    g_free(entry);
}

static void push(struct spool *spool, const struct entry *entry)
{
    g_queue_push_tail(&spool->entries, g_memdup2(entry, sizeof(*entry)));
    *(entry->unwritten ? &spool->memory_bytes : &spool->disk_bytes) += entry->stored.bytes;
    spool->next_number = entry->stored.number + 1;
}

static void remove_entry(struct spool *spool, struct entry *entry)
{
    if (!entry->unwritten)
        spool_files_remove_batch(spool->folder, &entry->stored);
    *(entry->unwritten ? &spool->memory_bytes : &spool->disk_bytes) -= entry->stored.bytes;
    g_queue_remove(&spool->entries, entry);
    free_entry(entry);
}

static uint32_t payloads_owed(const struct cursor *cursor, const struct entry *entry)
{
    const struct position *position = &cursor->stored.position;
    if (position->batch != entry->stored.number)
        return position->batch < entry->stored.number ? entry->stored.payloads : 0;
    return entry->stored.payloads - MIN(position->payload, entry->stored.payloads);
}

static bool has_taken(const struct cursor *cursor, const struct entry *entry)
{
    return cursor->taken_payloads > 0 && cursor->stored.position.batch == entry->stored.number;
}

static uint64_t count_waiting(const struct cursor *cursor)
{
    uint64_t waiting = cursor->taken_payloads > 0 ? cursor->taken_payloads - cursor->stored.position.payload : 0;
    for (const GList *link = cursor->spool->entries.head; link; link = link->next)
        waiting += has_taken(cursor, link->data) ? 0 : payloads_owed(cursor, link->data);
    return waiting;
}

static const struct entry *next_entry(const struct cursor *cursor)
{
    for (const GList *link = is_assigned(cursor) ? cursor->spool->entries.head : NULL; link; link = link->next) {
        if (payloads_owed(cursor, link->data) > 0)
            return link->data;
    }
    return NULL;
}

static void remove_delivered(struct spool *spool)
{
    for (struct entry *oldest; (oldest = g_queue_peek_head(&spool->entries));) {
        for (guint i = 0; i < spool->cursors->len; i++) {
            if (payloads_owed(spool->cursors->pdata[i], oldest) > 0)
                return;
        }
        remove_entry(spool, oldest);
    }
}

static void drop_oldest(struct spool *spool, bool in_memory, const char *reason)
{
    const GList *link = spool->entries.head;
    while ((((const struct entry *)link->data)->unwritten != NULL) != in_memory)
        link = link->next;
    for (guint i = 0; i < spool->cursors->len; i++) {
        struct cursor *cursor = spool->cursors->pdata[i];
        if (!has_taken(cursor, link->data))
            cursor->counts.dropped += payloads_owed(cursor, link->data);
    }
    remove_entry(spool, link->data);
    if (log_is_due(&spool->next_drop_warning_ns))
        log_warning("dropping the oldest profiles that wait in the spool %s: %s", spool->path, reason);
}

static void make_room(struct spool *spool, uint64_t bytes)
{
    while (spool->disk_bytes + bytes > spool->max_bytes)
        drop_oldest(spool, false, "it is full; raise spool_size to last through a longer outage");
}

struct spool *spool_open(const char *state_folder, uint64_t max_bytes, GError **error)
{
    g_autofree char *path = g_build_filename(state_folder, "spool", NULL);
    int folder = spool_files_open(path, error);
    if (folder < 0)
        return NULL;
    struct spool *spool = g_atomic_rc_box_new0(struct spool);
    g_mutex_init(&spool->lock);
    spool->path = g_steal_pointer(&path);
    spool->folder = folder;
    spool->max_bytes = max_bytes;
    spool->cursors = g_ptr_array_new_with_free_func((GDestroyNotify)cursor_release);

    g_autoptr(GArray) batches = g_array_new(FALSE, FALSE, sizeof(struct stored_batch));
    g_autoptr(GArray) cursors = g_array_new(FALSE, FALSE, sizeof(struct stored_cursor));
    spool_files_list(folder, batches, cursors);
    for (guint i = 0; i < batches->len; i++)
        push(spool, &(struct entry){.stored = g_array_index(batches, struct stored_batch, i)});
    for (guint i = 0; i < cursors->len; i++) {
        const struct stored_cursor *stored = &g_array_index(cursors, struct stored_cursor, i);
        g_ptr_array_add(spool->cursors, new_cursor(spool, stored));
        /* The batch that it is in may be gone, and no other may get that number. */
        spool->next_number = MAX(spool->next_number, stored->position.batch + 1);
    }
    return spool;
}

static void report_leftovers(const struct cursor *cursor)
{
    uint64_t lost = 0;
    uint64_t kept = 0;
    for (const GList *link = cursor->spool->entries.head; link; link = link->next) {
        const struct entry *entry = link->data;
        *(entry->unwritten ? &lost : &kept) += payloads_owed(cursor, entry);
    }
    if (kept > 0)
        log_info("%s: profiles left in the spool for the next start: %" PRIu64, cursor->stored.name, kept);
    if (lost + cursor->counts.dropped > 0)
        log_warning("%s: profiles dropped since the start: %" PRIu64, cursor->stored.name,
                    lost + cursor->counts.dropped);
    if (cursor->counts.refused > 0)
        log_warning("%s: profiles refused since the start: %" PRIu64, cursor->stored.name, cursor->counts.refused);
}

void spool_close(struct spool *spool)
{
    g_mutex_lock(&spool->lock);
    for (guint i = 0; i < spool->cursors->len; i++)
        report_leftovers(spool->cursors->pdata[i]);
    g_ptr_array_set_size(spool->cursors, 0);
    g_queue_clear_full(&spool->entries, free_entry);
    close(spool->folder);
    g_mutex_unlock(&spool->lock);
    g_atomic_rc_box_release_full(spool, clear_spool);
}

void spool_resize(struct spool *spool, uint64_t max_bytes)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&spool->lock);
    spool->max_bytes = max_bytes;
    make_room(spool, 0);
}

/* Gives NULL, or why it could not. */
static const char *write_batch(struct spool *spool, const struct stored_batch *stored, GBytes *bytes)
{
    if (stored->bytes > spool->max_bytes)
        return "one period's profiles are over spool_size";
    make_room(spool, stored->bytes);
    while (!spool_files_write_batch(spool->folder, stored, bytes)) {
        if (!disk_is_full(errno) || spool->disk_bytes == 0)
            return g_strerror(errno);
        drop_oldest(spool, false, "its disk is full");
    }
    return NULL;
}

void spool_add(struct spool *spool, const GPtrArray *batch)
{
    if (batch->len == 0)
        return;
    g_autoptr(GBytes) bytes = batch_encode(batch);
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&spool->lock);
    for (guint i = 0; i < spool->cursors->len; i++) {
        struct cursor *cursor = spool->cursors->pdata[i];
        spool_files_write_cursor(spool->folder, &cursor->stored); /* the last write may have found the disk full */
        if (cursor->wakeups)
            g_async_queue_push(cursor->wakeups, cursor);
    }

    uint64_t space = disk_space_for(spool->folder, g_bytes_get_size(bytes));
    struct entry entry = {.stored = {spool->next_number, batch->len, space}, .added_ns = monotonic_ns()};
    const char *trouble = write_batch(spool, &entry.stored, bytes);
    if (trouble) {
        if (log_is_due(&spool->next_disk_warning_ns))
            log_warning("cannot write to the spool %s: %s; only the newest profiles are kept, in memory", spool->path,
                        trouble);
        entry.stored.bytes = g_bytes_get_size(bytes);
        uint64_t room = MIN(spool->max_bytes, MOST_BYTES_IN_MEMORY);
        while (spool->memory_bytes > 0 && spool->memory_bytes + entry.stored.bytes > room)
            drop_oldest(spool, true, trouble);
        entry.unwritten = g_steal_pointer(&bytes);
    }
    push(spool, &entry);
}

uint64_t spool_bytes(struct spool *spool)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&spool->lock);
    return spool->disk_bytes;
}

static struct cursor *find_cursor(const GPtrArray *cursors, const char *name)
{
    for (guint i = 0; i < cursors->len; i++) {
        struct cursor *cursor = cursors->pdata[i];
        if (strcmp(cursor->stored.name, name) == 0)
            return cursor;
    }
    return NULL;
}

/* Of the destinations that have gone, the one that a new one most likely replaces: one of its kind if there is any, and
 * of those the furthest behind. */
static struct cursor *find_predecessor(const GPtrArray *gone, enum destination_kind kind)
{
    struct cursor *best = NULL;
    for (guint i = 0; i < gone->len; i++) {
        struct cursor *cursor = gone->pdata[i];
        int likeness = best ? (cursor->stored.kind == kind) - (best->stored.kind == kind) : 1;
        if (likeness > 0 || (likeness == 0 && count_waiting(cursor) > count_waiting(best)))
            best = cursor;
    }
    return best;
}

/* `gone` is the cursors whose names are no longer used, and `unclaimed` those of them that no new one has replaced. */
static void place_cursor(struct cursor *cursor, const GPtrArray *gone, GPtrArray *unclaimed)
{
    const struct spool *spool = cursor->spool;
    struct stored_cursor *stored = &cursor->stored;
    struct cursor *namesake = find_cursor(spool->cursors, stored->name);
    struct cursor *predecessor = namesake ? namesake : find_predecessor(gone, stored->kind);
    /* With no cursor at all, nothing says that any batch has been sent. */
    stored->position.batch = spool->cursors->len > 0 ? spool->next_number : 0;
    if (predecessor) {
        stored->position = predecessor->stored.position;
        if (predecessor->stored.kind != stored->kind)
            stored->position.request = 0;
        if (g_ptr_array_remove(unclaimed, predecessor) && count_waiting(predecessor) > 0)
            log_info("%s takes over the profiles that were waiting for %s: %" PRIu64, stored->name,
                     predecessor->stored.name, count_waiting(predecessor));
    }
    if (namesake)
        cursor->counts = namesake->counts;
    spool_files_write_cursor(cursor->spool->folder, &cursor->stored);
}

void spool_assign(struct spool *spool, const GPtrArray *cursors)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&spool->lock);
    guint earlier = spool->cursors->len;
    g_autoptr(GPtrArray) gone = g_ptr_array_new();
    for (guint i = 0; i < earlier; i++) {
        struct cursor *cursor = spool->cursors->pdata[i];
        if (!find_cursor(cursors, cursor->stored.name))
            g_ptr_array_add(gone, cursor);
    }
    g_autoptr(GPtrArray) unclaimed = g_ptr_array_copy(gone, NULL, NULL);
    for (guint i = 0; i < cursors->len; i++) {
        if (!is_assigned(cursors->pdata[i]))
            place_cursor(cursors->pdata[i], gone, unclaimed);
    }
    for (guint i = 0; i < gone->len; i++) {
        const struct cursor *cursor = gone->pdata[i];
        if (g_ptr_array_find(unclaimed, cursor, NULL) && count_waiting(cursor) > 0)
            log_warning("%s is no longer a destination; profiles that it will not get: %" PRIu64, cursor->stored.name,
                        count_waiting(cursor));
        spool_files_remove_cursor(spool->folder, &cursor->stored);
    }
    for (guint i = 0; i < cursors->len; i++)
        g_ptr_array_add(spool->cursors, g_atomic_rc_box_acquire(cursors->pdata[i]));
    g_ptr_array_remove_range(spool->cursors, 0, earlier);
    remove_delivered(spool);
}

bool cursor_peek(struct cursor *cursor, uint64_t *added_ns)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&cursor->spool->lock);
    const struct entry *entry = next_entry(cursor);
    *added_ns = entry ? entry->added_ns : 0;
    return entry != NULL;
}

static void finish_batch(struct cursor *cursor)
{
    cursor->stored.position = (struct position){.batch = cursor->stored.position.batch + 1};
    cursor->taken_payloads = 0;
    spool_files_write_cursor(cursor->spool->folder, &cursor->stored);
    remove_delivered(cursor->spool);
}

bool cursor_take(struct cursor *cursor, GPtrArray **taken, struct position *position)
{
    *taken = NULL;
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&cursor->spool->lock);
    const struct entry *entry = next_entry(cursor);
    if (!entry)
        return true;
    if (cursor->stored.position.batch != entry->stored.number)
        cursor->stored.position = (struct position){.batch = entry->stored.number};

    g_autoptr(GError) error = NULL;
    g_autoptr(GBytes) bytes = entry->unwritten ? g_bytes_ref(entry->unwritten)
                                               : spool_files_read_batch(cursor->spool->folder, &entry->stored);
    if (!bytes && (errno == EMFILE || errno == ENFILE || errno == ENOMEM))
        return false;
    if (!bytes)
        fail_errno(&error, "it cannot be read");
    g_autoptr(GPtrArray) batch = bytes ? batch_decode(bytes, &error) : NULL;
    if (!batch || batch->len != entry->stored.payloads) {
        log_warning("%s: skipping the damaged batch %" PRIu64 " in the spool %s: %s; profiles dropped: %" PRIu32,
                    cursor->stored.name, entry->stored.number, cursor->spool->path,
                    error ? error->message : "its name does not fit it", payloads_owed(cursor, entry));
        cursor->counts.dropped += payloads_owed(cursor, entry);
        finish_batch(cursor);
        return true;
    }
    cursor->taken_payloads = entry->stored.payloads;
    *position = cursor->stored.position;
    *taken = g_steal_pointer(&batch);
    return true;
}

void cursor_put_back(struct cursor *cursor)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&cursor->spool->lock);
    const struct entry *entry = next_entry(cursor);
    if (!is_assigned(cursor) || cursor->taken_payloads == 0 || (entry && has_taken(cursor, entry))) {
        cursor->taken_payloads = 0;
        return;
    }
    cursor->counts.dropped += cursor->taken_payloads - cursor->stored.position.payload;
    finish_batch(cursor);
}

void cursor_advance(struct cursor *cursor, struct position position, const struct delivery_counts *more)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&cursor->spool->lock);
    if (!is_assigned(cursor))
        return;
    struct delivery_counts *counts = &cursor->counts;
    counts->sent += more->sent;
    counts->sent_bytes += more->sent_bytes;
    counts->failed_attempts += more->failed_attempts;
    counts->refused += more->refused;
    counts->dropped += more->dropped;
    counts->last_success_ns = more->last_success_ns ? more->last_success_ns : counts->last_success_ns;

    cursor->stored.position = position;
    if (position.payload >= cursor->taken_payloads)
        finish_batch(cursor);
    else
        spool_files_write_cursor(cursor->spool->folder, &cursor->stored);
}

GArray *spool_counts(struct spool *spool)
{
    GArray *all = g_array_new(FALSE, FALSE, sizeof(struct delivery_counts));
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&spool->lock);
    for (guint i = 0; i < spool->cursors->len; i++) {
        struct cursor *cursor = spool->cursors->pdata[i];
        g_strlcpy(cursor->counts.destination, cursor->stored.name, sizeof(cursor->counts.destination));
        cursor->counts.waiting = count_waiting(cursor);
        g_array_append_val(all, cursor->counts);
    }
    return all;
}
