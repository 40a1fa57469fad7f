#include "format/pprof/foreign.h"

#include "util/text.h"

#define JSON "\\s*+\\{"
#define JSON_WITH JSON ".*?"
#define RECORD_AGAIN "or record with `rbprof-bpf record`"
#define IN_FIREFOX "open it at profiler.firefox.com, " RECORD_AGAIN
#define IN_SPEEDSCOPE "open it with speedscope, " RECORD_AGAIN
#define WITH_STACKPROF "read it with `stackprof`, " RECORD_AGAIN
#define WITH_PPROF "convert it with `pprof -proto`"

enum {
    HEAD_BYTES = 64 * 1024
};

/* The first whose pattern matches at the file's start. */
static const struct {
    const char *pattern;
    const char *name;
    const char *remedy;
} FORMATS[] = {
    {"\\x04\\x08\\{.*?:\\x09mode.*?:\\x0dinterval", "a stackprof dump", WITH_STACKPROF},
    {JSON_WITH "\"mode\":\\s*\"(cpu|wall|object|custom)\"\\s*,\\s*\"interval\"", "stackprof's JSON", WITH_STACKPROF},
    {"\\x04\\x08[\\[{Io]", "a dump from Ruby's Marshal, as stackprof writes", WITH_STACKPROF},
    {JSON_WITH "\"product\":\\s*\"Ruby.{1,2}Vernier\"", "a Vernier profile", "open it at vernier.prof, " RECORD_AGAIN},
    {JSON "\\s*\"meta\"", "a Firefox Profiler file, as Vernier writes", IN_FIREFOX},
    {JSON_WITH "speedscope\\.app", "a speedscope file", IN_SPEEDSCOPE},
    {JSON_WITH "\"callFrame\"", "a Chrome cpuprofile", IN_SPEEDSCOPE},
    {JSON "\"(address\":\"0x|type\":\"ROOT)", "a heap dump from ObjectSpace.dump_all", "use `rbprof-bpf heap`"},
    {"rbspy\\d", "rbspy's raw data", "convert it with `rbspy report --format pprof`"},
    {"PERFILE2", "perf's data", "convert it with `perf_to_profile`"},
    /* gperftools' CPU profile starts with the words 0, 3 and 0, of 4 or 8 bytes in either order. */
    {"(\\x00{4}|\\x00{7,8}|\\x00{15})\\x03\\x00{4}", "a CPU profile in pprof's legacy format", WITH_PPROF},
    {"heap profile: |heap_v2/|\\w+ profile: total \\d|--- (contention|heapz|threadz|mutex|symbol)",
     "a profile in pprof's legacy text format", WITH_PPROF},
    {"# callgrind format|(version: 1\\s.*?)?events: ", "a Callgrind file", "open it with KCachegrind, " RECORD_AGAIN},
    {"(?i)\\s*+<(!doctype|html|svg|\\?xml)", "an HTML or SVG page", "give the profile that it was made from"},
    {JSON "\\s*\"", "JSON", "give the profile that it was made from"},
    {"(#[^\\n]*+\\n)*+[^\\x00-\\x1f]+ \\d+(\\.\\d+)?\\r?(\\n|\\z)", "a file of folded stacks", IN_SPEEDSCOPE},
};

bool foreign_check(const char *data, size_t size, GError **error)
{
    size = MIN(size, HEAD_BYTES);
    g_autoptr(GString) text = text_from_document(data, size, NULL);
    for (size_t index = 0; index < G_N_ELEMENTS(FORMATS); index++) {
        g_autoptr(GRegex) regex =
            g_regex_new(FORMATS[index].pattern, G_REGEX_RAW | G_REGEX_DOTALL | G_REGEX_ANCHORED, 0, NULL);
        if (g_regex_match_full(regex, text ? text->str : data, (gssize)(text ? text->len : size), 0, 0, NULL, NULL))
            return fail(error, "it is %s, and only pprof's protobuf can be read; %s", FORMATS[index].name,
                        FORMATS[index].remedy);
    }
    return true;
}
