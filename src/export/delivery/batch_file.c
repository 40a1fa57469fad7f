/* The file is MAGIC, the version, the length of the index, the index, each payload's pprof, and a CRC-32 of all that.
 * Numbers are 32 bits, little-endian. The index is JSON. Processes on a host have most of their gems in common, so it
 * lists each library once, and payloads refer to them by position. */
#include "export/delivery/batch_file.h"

#include <string.h>
#include <zlib.h>

#define MAGIC "rbprofsp"

enum {
    VERSION_AT = sizeof(MAGIC) - 1,
    INDEX_LENGTH_AT = VERSION_AT + sizeof(uint32_t),
    INDEX_AT = INDEX_LENGTH_AT + sizeof(uint32_t),
    CHECKSUM_BYTES = sizeof(uint32_t),
};

static guint hash_library(gconstpointer library)
{
    return g_str_hash(json_text_at(library, "name"));
}

static json_t *list_libraries(const struct payload *payload, json_t *table, GHashTable *positions)
{
    json_t *list = json_array();
    for (size_t i = 0; i < json_array_size(payload->libraries); i++) {
        json_t *library = json_array_get(payload->libraries, i);
        if (!g_hash_table_contains(positions, library)) {
            g_hash_table_insert(positions, library, GSIZE_TO_POINTER(json_array_size(table)));
            json_array_append(table, library);
        }
        json_array_append_new(list, json_integer(GPOINTER_TO_INT(g_hash_table_lookup(positions, library))));
    }
    return list;
}

static json_t *make_index(const GPtrArray *batch)
{
    g_autoptr(GHashTable) positions = g_hash_table_new(hash_library, (GEqualFunc)json_equal);
    json_t *table = json_array();
    json_t *rows = json_array();
    for (guint i = 0; i < batch->len; i++) {
        const struct payload *payload = batch->pdata[i];
        json_array_append_new(rows, json_pack("{sO so sI sI sI sI}", "tags", payload->tags, "libraries",
                                              list_libraries(payload, table, positions), "sequence",
                                              (json_int_t)payload->sequence, "start_ns", (json_int_t)payload->start_ns,
                                              "end_ns", (json_int_t)payload->end_ns, "bytes",
                                              (json_int_t)g_bytes_get_size(payload->pprof)));
        if (json_object_size(payload->datadog_tags) > 0)
            json_object_set(json_array_get(rows, i), "datadog_tags", payload->datadog_tags);
    }
    return json_pack("{so so}", "libraries", table, "parcels", rows);
}

static void append_number(GString *file, size_t number)
{
    uint32_t little = GUINT32_TO_LE((uint32_t)number);
    g_string_append_len(file, (const char *)&little, sizeof(little));
}

GBytes *batch_encode(const GPtrArray *batch)
{
    g_autoptr(json_t) index = make_index(batch);
    g_autofree char *text = json_dumps(index, JSON_COMPACT);
    size_t length = text ? strlen(text) : 0;

    GString *file = g_string_new(MAGIC);
    append_number(file, SPOOL_VERSION);
    append_number(file, length);
    g_string_append_len(file, text, (gssize)length);
    for (guint i = 0; i < batch->len; i++) {
        const struct payload *payload = batch->pdata[i];
        const char *pprof = g_bytes_get_data(payload->pprof, &length);
        g_string_append_len(file, pprof, (gssize)length);
    }
    append_number(file, crc32_z(0, (const Bytef *)file->str, file->len));
    return g_string_free_to_bytes(file);
}

static uint32_t number_at(const char *bytes)
{
    uint32_t little;
    memcpy(&little, bytes, sizeof(little));
    return GUINT32_FROM_LE(little);
}

static bool are_tags(json_t *tags)
{
    const char *key;
    json_t *value;
    json_object_foreach (tags, key, value) {
        if (json_string_length(value) == 0)
            return false;
    }
    return json_is_object(tags);
}

static json_t *look_up_libraries(const json_t *positions, const json_t *table)
{
    g_autoptr(json_t) libraries = json_array();
    for (size_t i = 0; i < json_array_size(positions); i++) {
        json_t *library = json_array_get(table, (size_t)json_integer_value(json_array_get(positions, i)));
        if (!json_is_object(library))
            return NULL;
        json_array_append(libraries, library);
    }
    return g_steal_pointer(&libraries);
}

/* Its profile is at `*at` in the file, and may reach to `end`. */
static bool add_payload(GPtrArray *batch, json_t *row, const json_t *table, GBytes *file, size_t *at, size_t end)
{
    json_t *tags;
    json_t *datadog_tags = json_object_get(row, "datadog_tags");
    json_t *positions;
    json_int_t sequence;
    json_int_t start_ns;
    json_int_t end_ns;
    json_int_t length;
    if (json_unpack(row, "{so so sI sI sI sI}", "tags", &tags, "libraries", &positions, "sequence", &sequence,
                    "start_ns", &start_ns, "end_ns", &end_ns, "bytes", &length) != 0 ||
        !are_tags(tags) || (datadog_tags && !are_tags(datadog_tags)) || (uint64_t)length > end - *at)
        return false;
    json_t *libraries = look_up_libraries(positions, table);
    if (!libraries)
        return false;
    batch_add(batch, &(struct payload){.tags = json_incref(tags),
                                       .libraries = libraries,
                                       .sequence = (uint32_t)sequence,
                                       .start_ns = start_ns,
                                       .end_ns = end_ns,
                                       .pprof = g_bytes_new_from_bytes(file, *at, (size_t)length),
                                       .datadog_tags = json_incref(datadog_tags)});
    *at += (size_t)length;
    return true;
}

static bool read_payloads(GPtrArray *batch, GBytes *bytes, GError **error)
{
    size_t size;
    const char *file = g_bytes_get_data(bytes, &size);
    if (size < INDEX_AT + CHECKSUM_BYTES || memcmp(file, MAGIC, VERSION_AT) != 0)
        return fail(error, "it does not start as a batch does");
    if (number_at(file + VERSION_AT) != SPOOL_VERSION)
        return fail(error, "it has format version %u", number_at(file + VERSION_AT));
    size_t end = size - CHECKSUM_BYTES;
    if (number_at(file + end) != crc32_z(0, (const Bytef *)file, end))
        return fail(error, "its checksum is wrong");

    size_t length = number_at(file + INDEX_LENGTH_AT);
    g_autoptr(json_t) index = length <= end - INDEX_AT ? json_loadb(file + INDEX_AT, length, 0, NULL) : NULL;
    const json_t *rows = json_object_get(index, "parcels");
    size_t at = INDEX_AT + length;
    bool sound = json_is_array(rows);
    for (size_t i = 0; sound && i < json_array_size(rows); i++)
        sound = add_payload(batch, json_array_get(rows, i), json_object_get(index, "libraries"), bytes, &at, end);
    return (sound && at == end) || fail(error, "its index is malformed");
}

GPtrArray *batch_decode(GBytes *bytes, GError **error)
{
    g_autoptr(GPtrArray) batch = batch_new();
    return read_payloads(batch, bytes, error) ? g_steal_pointer(&batch) : NULL;
}
