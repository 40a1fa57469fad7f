#include "sample/labels/requests.h"

#include <glib.h>

enum {
    GENERATION_PLACES = 32 * 1024,
    FIRST_NUMBER_SHIFT = 16, /* a random start keeps recordings apart, and below 2^53 for JavaScript */
};

struct known_request {
    uint64_t id;
    uint64_t number;
    uint64_t first_ns;
    uint64_t named_ns; /* when its own frame first had a name, or 0 */
    uint64_t root_span_id;
    uint64_t ended_ns; /* or 0 */
    bool has_name;
};

/* A frame's address in a process. Samples come from the kernel and from polls, so not quite in order. */
struct place {
    struct known_request latest;
    struct known_request earlier;
};

struct requests {
    struct endpoints *endpoints;
    struct request_times *times;
    GHashTable *newer; /* of struct place */
    GHashTable *older;
    uint64_t last_number;
};

static GHashTable *new_generation(void)
{
    return g_hash_table_new_full(NULL, NULL, NULL, g_free);
}

struct requests *requests_new(struct endpoints *endpoints, struct request_times *times)
{
    struct requests *requests = g_new(struct requests, 1);
    *requests = (struct requests){endpoints, times, new_generation(), new_generation(),
                                  (uint64_t)g_random_int() << FIRST_NUMBER_SHIFT};
    return requests;
}

void requests_free(struct requests *requests)
{
    g_hash_table_unref(requests->newer);
    g_hash_table_unref(requests->older);
    g_free(requests);
}

static struct place *place_of(struct requests *requests, uint32_t pid, uint64_t frame)
{
    gpointer key = GSIZE_TO_POINTER(frame ^ (uint64_t)pid << 42);
    gpointer place = g_hash_table_lookup(requests->newer, key);
    if (place)
        return place;
    if (!g_hash_table_steal_extended(requests->older, key, NULL, &place))
        place = g_new0(struct place, 1);
    if (g_hash_table_size(requests->newer) >= GENERATION_PLACES) {
        g_hash_table_unref(requests->older);
        requests->older = requests->newer;
        requests->newer = new_generation();
    }
    g_hash_table_insert(requests->newer, key, place);
    return place;
}

/* The first name holds: a later one is of an error's page, or of a part of the request. */
static void give_name(struct requests *requests, struct known_request *known, const char *endpoint)
{
    if (endpoint && !known->has_name)
        endpoints_note(requests->endpoints, 0, known->number, endpoint);
    known->has_name |= endpoint != NULL;
}

uint64_t requests_note(struct requests *requests, const struct request_sighting *sighting)
{
    uint64_t id = sighting->request->id;
    if (!id)
        return 0;
    struct place *place = place_of(requests, sighting->pid, sighting->request->frame);
    bool is_earlier = sighting->time_ns < place->latest.first_ns && id != place->latest.id;
    struct known_request *known = is_earlier ? &place->earlier : &place->latest;
    bool lost_name = !sighting->endpoint && known->named_ns && known->named_ns < sighting->time_ns;
    bool has_ended = known->ended_ns && known->ended_ns < sighting->time_ns;
    if (known->id != id || known->root_span_id != sighting->root_span_id || lost_name || has_ended) {
        place->earlier = *known;
        *known = (struct known_request){id, ++requests->last_number, sighting->time_ns,
                                        .root_span_id = sighting->root_span_id};
    }
    if (sighting->endpoint && sighting->named_by_start && !known->named_ns)
        known->named_ns = sighting->time_ns;
    give_name(requests, known, sighting->endpoint);
    request_times_extend(requests->times, known->number, sighting->time_ns, sighting->time_ns);
    return known->number;
}

uint64_t requests_time(struct requests *requests, uint32_t pid, const struct request_span *span, bool is_over)
{
    struct place *place = place_of(requests, pid, span->place);
    struct known_request *known = place->latest.id == span->id ? &place->latest : &place->earlier;
    if (known->id != span->id || known->ended_ns)
        return 0;
    known->ended_ns = is_over ? span->last_ns : 0;
    request_times_extend(requests->times, known->number, span->first_ns, span->last_ns);
    return known->number;
}

void requests_end(struct requests *requests, uint32_t pid, uint64_t frame, uint64_t number, uint64_t ended_ns)
{
    struct place *place = place_of(requests, pid, frame);
    struct known_request *known = place->latest.number == number ? &place->latest : &place->earlier;
    if (known->number == number && !known->ended_ns)
        known->ended_ns = ended_ns;
}

void requests_name(struct requests *requests, uint32_t pid, const struct frame_request *request, const char *endpoint)
{
    struct place *place = endpoint ? place_of(requests, pid, request->frame) : NULL;
    if (place && (place->latest.id == request->id || place->earlier.id == request->id))
        give_name(requests, place->latest.id == request->id ? &place->latest : &place->earlier, endpoint);
}
