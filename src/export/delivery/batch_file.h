/* A batch as the spool stores it. */
#pragma once

#include "export/batch.h"

/* Of everything in the spool. Raise it for a change that an older agent would misread, and keep reading the old. */
#define SPOOL_VERSION 1

GBytes *batch_encode(const GPtrArray *batch);
GPtrArray *batch_decode(GBytes *bytes, GError **error); /* its profiles share the bytes */
