#include "cli/analysis/reader.h"

#include "export/delivery/folder.h"
#include "format/pprof/profile_files.h"

enum {
    MOST_THREADS = 4, /* more would only wait for the merge */
    AHEAD = 16,
};

struct job {
    const char *file; /* NULL if it is not read ahead */
    GAsyncQueue *done;
    struct profile *profile;
};

struct reader {
    const GPtrArray *files;
    uint64_t *spare_bytes;
    guint next;
    guint queued;
    bool has_read;
    GThreadPool *pool;
    struct job jobs[AHEAD]; /* by the file's number, modulo AHEAD */
};

/* With no spare bytes. A file that fails is read again in its turn, with them, and for its error. */
static void decode(gpointer data, gpointer unused)
{
    (void)unused;
    struct job *job = data;
    job->profile = profile_file_read(job->file, &(uint64_t){0}, NULL);
    g_async_queue_push(job->done, job);
}

struct reader *reader_new(const GPtrArray *files, uint64_t *spare_bytes)
{
    struct reader *reader = g_new0(struct reader, 1);
    reader->files = files;
    reader->spare_bytes = spare_bytes;
    for (size_t index = 0; index < AHEAD; index++)
        reader->jobs[index].done = g_async_queue_new();
    if (files->len > AHEAD)
        reader->pool = g_thread_pool_new(decode, NULL, (gint)MIN(g_get_num_processors(), MOST_THREADS), TRUE, NULL);
    return reader;
}

void reader_free(struct reader *reader)
{
    if (!reader)
        return;
    if (reader->pool)
        g_thread_pool_free(reader->pool, FALSE, TRUE);
    for (size_t index = 0; index < AHEAD; index++) {
        profile_free(reader->jobs[index].profile);
        g_async_queue_unref(reader->jobs[index].done);
    }
    g_free(reader);
}

static bool is_agents(const char *file)
{
    return folder_read_name(file, &(struct folder_name){0});
}

static void read_ahead(struct reader *reader)
{
    for (; reader->pool && reader->queued < MIN(reader->next + AHEAD, reader->files->len); reader->queued++) {
        struct job *job = &reader->jobs[reader->queued % AHEAD];
        const char *file = reader->files->pdata[reader->queued];
        job->file = is_agents(file) ? file : NULL;
        if (job->file)
            g_thread_pool_push(reader->pool, job, NULL);
    }
}

bool reader_next(struct reader *reader, struct profile **profile, const char **file, GError **error)
{
    for (*profile = NULL; !*profile && reader->next < reader->files->len;) {
        read_ahead(reader);
        struct job *job = &reader->jobs[reader->next % AHEAD];
        *file = reader->files->pdata[reader->next++];
        if (job->file)
            g_async_queue_pop(job->done);
        *profile = g_steal_pointer(&job->profile);
        g_autoptr(GError) problem = NULL;
        *profile = *profile ? *profile : profile_file_read(*file, reader->spare_bytes, &problem);
        bool last_chance = !reader->has_read && reader->next == reader->files->len;
        if (problem && (last_chance || !is_agents(*file) || g_file_test(*file, G_FILE_TEST_EXISTS))) {
            g_propagate_error(error, g_steal_pointer(&problem));
            return false;
        }
    }
    reader->has_read = true;
    return true;
}
