#include "export/files/writer.h"

enum {
    MOST_WAITING = 16
};

struct writer {
    write_function write;
    void *context;
    GThreadPool *thread;
    GAsyncQueue *errors;
    GMutex lock;
    GCond progress;
    uint32_t waiting; /* with the one that is being written */
};

static void write_one(gpointer job, gpointer context)
{
    struct writer *writer = context;
    GError *error = NULL;
    if (!writer->write(writer->context, job, &error))
        g_async_queue_push(writer->errors, error);

    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&writer->lock);
    writer->waiting--;
    g_cond_signal(&writer->progress);
}

static void free_error(gpointer error)
{
    g_error_free(error);
}

struct writer *writer_new(write_function write, void *context)
{
    struct writer *writer = g_new0(struct writer, 1);
    writer->write = write;
    writer->context = context;
    writer->errors = g_async_queue_new_full(free_error);
    g_mutex_init(&writer->lock);
    g_cond_init(&writer->progress);
    return writer;
}

void writer_free(struct writer *writer)
{
    if (!writer)
        return;
    if (writer->thread)
        g_thread_pool_free(writer->thread, FALSE, TRUE);
    g_async_queue_unref(writer->errors);
    g_mutex_clear(&writer->lock);
    g_cond_clear(&writer->progress);
    g_free(writer);
}

static void wait_for_fewer(struct writer *writer, uint32_t than, uint32_t then_add)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&writer->lock);
    while (writer->waiting >= than)
        g_cond_wait(&writer->progress, &writer->lock);
    writer->waiting += then_add;
}

/* The thread is made late, so that it inherits the mask that blocks the signals. */
void writer_add(struct writer *writer, void *job)
{
    wait_for_fewer(writer, MOST_WAITING, 1);
    if (!writer->thread)
        writer->thread = g_thread_pool_new(write_one, writer, 1, TRUE, NULL);
    if (writer->thread && g_thread_pool_get_num_threads(writer->thread) > 0)
        g_thread_pool_push(writer->thread, job, NULL);
    else
        write_one(job, writer);
}

void writer_wait(struct writer *writer)
{
    wait_for_fewer(writer, 1, 0);
}

GError *writer_take_error(struct writer *writer)
{
    return g_async_queue_try_pop(writer->errors);
}
