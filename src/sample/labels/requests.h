/* Numbers the requests and jobs that rules and tracers find, and keeps the name of each for its samples that had none.
 *
 * The walker knows a request by its frame and its object, and Ruby uses both addresses again. So a request is the same
 * only while no other has been seen in its frame's place, and its end has not been reported. */
#pragma once

#include "sample/labels/endpoints.h"
#include "sample/labels/request_times.h"
#include "shared/records.h"

struct requests;

/* Borrows both, and notes names in the first under pid 0. */
struct requests *requests_new(struct endpoints *endpoints, struct request_times *times);
void requests_free(struct requests *requests);

struct request_sighting {
    uint32_t pid;
    uint64_t time_ns;
    const struct frame_request *request;
    const char *endpoint;  /* NULL if it has none now */
    bool named_by_start;   /* so it has that name for as long as it lasts */
    uint64_t root_span_id; /* if `request` is a tracer's */
};

/* Gives its number, which no other request of the recording has; 0 if the sample is in none. */
uint64_t requests_note(struct requests *requests, const struct request_sighting *sighting);

/* For what a thread's clock has measured. Gives the request's number, or 0 if no sample of it has been noted. */
uint64_t requests_time(struct requests *requests, uint32_t pid, const struct request_span *span, bool is_over);

/* The request with this number was over by `ended_ns`, so a later one with its id is another. */
void requests_end(struct requests *requests, uint32_t pid, uint64_t frame, uint64_t number, uint64_t ended_ns);

/* For a name that was read after the request's sample. */
void requests_name(struct requests *requests, uint32_t pid, const struct frame_request *request, const char *endpoint);
