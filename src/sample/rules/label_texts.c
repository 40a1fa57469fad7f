#include "sample/rules/label_texts.h"

#include "profile/comments.h"

/* A JIT may hold the running frame's variables in registers, and their places then have an earlier call's. */
static bool has_no_jit(struct ruby_process *process)
{
    return process && g_strcmp0(ruby_process_jit(process).name, JIT_NONE) == 0;
}

static const char *text_of(const struct names *names, uint64_t key)
{
    return key == KEY_NONE ? NULL : names_text(names, key, RECORD_LABEL);
}

struct label_texts label_texts_of(const struct frame_labels *found, const struct names *names,
                                  struct ruby_process *process, bool half_pushed)
{
    uint32_t doubtful = half_pushed                                      ? found->from_top_frame
                        : found->from_top_locals && !has_no_jit(process) ? found->from_top_locals
                                                                         : 0;
    struct label_texts texts = {0};
    if (!(doubtful & 1))
        texts = (struct label_texts){&found->request, text_of(names, found->request.endpoint_key), {0}};
    for (uint32_t index = 0; index < MAX_OWN_LABELS; index++)
        texts.own[index] = doubtful >> (index + 1) & 1 ? NULL : text_of(names, found->keys[index]);
    return texts;
}
