#include "ruby/symbols/stack_json.h"

json_t *frame_to_json(const char *name, const char *file, int32_t line)
{
    return json_pack("{ss ss si}", "name", name, "file", file, "line", line);
}

json_t *stack_to_json(const struct backtrace *backtrace)
{
    json_t *frames = json_array();
    for (uint32_t index = 0; index < backtrace->count; index++) {
        const struct ruby_frame *place = backtrace->entries[index].place;
        json_array_append_new(frames, frame_to_json(backtrace->entries[index].frame->name, place ? place->file : "",
                                                    place ? place->line : 0));
    }
    return frames;
}

char *frame_to_text(const json_t *frame)
{
    const char *name = json_text_at(frame, "name");
    const char *file = json_text_at(frame, "file");
    json_int_t line = json_number_at(frame, "line");
    return line != 0 ? g_strdup_printf("%s  %s:%lld", name, file, line)
                     : g_strconcat(name, file[0] ? "  " : "", file, NULL);
}
