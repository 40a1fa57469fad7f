/* The forms in which a comparison is reported. Each has a file of its own. */
#pragma once

#include "diff/comparison.h"

struct verdict_format {
    const char *name;
    const char *extension;
    GBytes *(*encode)(const struct comparison *comparison);
};

const struct verdict_format *verdict_format_named(const char *name, GError **error);
const struct verdict_format *verdict_format_for_path(const char *path, GError **error);

GBytes *verdict_text(const struct comparison *comparison);
GBytes *verdict_json(const struct comparison *comparison);
GBytes *verdict_markdown(const struct comparison *comparison);
GBytes *verdict_junit(const struct comparison *comparison);
GBytes *verdict_html(const struct comparison *comparison);
