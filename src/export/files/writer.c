#include "export/files/writer.h"

enum {
    MOST_WAITING = 16
};

struct writer {
    write_function write;
    void *context;
    GThreadPool *thread;
    GAsyncQueue *errors;
    GAsyncQueue *room; /* a token for each job that may still be added */
};

static void write_one(gpointer job, gpointer context)
{
    struct writer *writer = context;
    GError *error = NULL;
    if (!writer->write(writer->context, job, &error))
        g_async_queue_push(writer->errors, error);
    g_async_queue_push(writer->room, writer);
}

struct writer *writer_new(write_function write, void *context)
{
    struct writer *writer = g_new(struct writer, 1);
    *writer = (struct writer){write, context, NULL, g_async_queue_new_full((GDestroyNotify)g_error_free),
                              g_async_queue_new()};
    for (int token = 0; token < MOST_WAITING; token++)
        g_async_queue_push(writer->room, writer);
    return writer;
}

void writer_free(struct writer *writer)
{
    if (!writer)
        return;
    writer_wait(writer);
    g_async_queue_unref(writer->errors);
    g_async_queue_unref(writer->room);
    g_free(writer);
}

/* The thread is made late, so that it inherits the mask that blocks the signals. */
void writer_add(struct writer *writer, void *job)
{
    g_async_queue_pop(writer->room);
    if (!writer->thread)
        writer->thread = g_thread_pool_new(write_one, writer, 1, TRUE, NULL);
    if (writer->thread && g_thread_pool_get_num_threads(writer->thread) > 0)
        g_thread_pool_push(writer->thread, job, NULL);
    else
        write_one(job, writer);
}

void writer_wait(struct writer *writer)
{
    if (writer->thread)
        g_thread_pool_free(g_steal_pointer(&writer->thread), FALSE, TRUE);
}

GError *writer_take_error(struct writer *writer)
{
    return g_async_queue_try_pop(writer->errors);
}
