/* What differs between the tracers. Each has an object that holds a request's id and name: its request. */
#pragma once

#include "walk/objects/ivars.h"

/* Each fills in the trace id and the span id of sample.trace and the mark of `tracing`, and gives the request, or
 * 0 outside any. */
uint64_t walk_datadog_span(walk_ref ref, uint64_t context);
uint64_t walk_otel_root(walk_ref ref, uint64_t contexts);

/* Gives the request of which Datadog's active trace is a part, with its tracer in the low bits; 0 if it has none. */
uint64_t walk_datadog_root(walk_ref ref, uint64_t trace);

/* The current span among the entries of an OpenTelemetry context, or 0. */
uint64_t walk_otel_span(walk_ref ref, uint64_t entries);

/* Each fills in the id of tracing.request, and gives its name as a Ruby string, or 0 if it is no endpoint. */
uint64_t walk_datadog_request(walk_ref ref, uint64_t trace);
uint64_t walk_otel_request(walk_ref ref, uint64_t root_span);
