#include "agent/processes/tracer_info.h"

#include "util/os/files.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#define LINK_PREFIX "/memfd:datadog-tracer-info-"

enum {
    MAX_DESCRIPTORS = 1024, /* it is made early, and so has a low number */
    MAX_BYTES = 64 << 10,
};

enum value_kind {
    OTHER,
    STRING,
    ARRAY,
    MAP,
};

/* MessagePack's formats, by their first bytes. A value's size is in the low bits of that byte, or else in the
 * big-endian number of `size_bytes` after it. It counts an array's items, a map's pairs, and otherwise bytes. */
static const struct format {
    uint8_t first;
    uint8_t last;
    uint8_t size_bytes;
    uint8_t fixed_bytes;
    enum value_kind kind;
} FORMATS[] = {
    {0x00, 0x7f, 0, 0, OTHER},  {0x80, 0x8f, 0, 0, MAP},   {0x90, 0x9f, 0, 0, ARRAY},  {0xa0, 0xbf, 0, 0, STRING},
    {0xc0, 0xc3, 0, 0, OTHER},  {0xc4, 0xc4, 1, 0, OTHER}, {0xc5, 0xc5, 2, 0, OTHER},  {0xc6, 0xc6, 4, 0, OTHER},
    {0xca, 0xca, 0, 4, OTHER},  {0xcb, 0xcb, 0, 8, OTHER}, {0xcc, 0xcc, 0, 1, OTHER},  {0xcd, 0xcd, 0, 2, OTHER},
    {0xce, 0xce, 0, 4, OTHER},  {0xcf, 0xcf, 0, 8, OTHER}, {0xd0, 0xd0, 0, 1, OTHER},  {0xd1, 0xd1, 0, 2, OTHER},
    {0xd2, 0xd2, 0, 4, OTHER},  {0xd3, 0xd3, 0, 8, OTHER}, {0xd9, 0xd9, 1, 0, STRING}, {0xda, 0xda, 2, 0, STRING},
    {0xdb, 0xdb, 4, 0, STRING}, {0xdc, 0xdc, 2, 0, ARRAY}, {0xdd, 0xdd, 4, 0, ARRAY},  {0xde, 0xde, 2, 0, MAP},
    {0xdf, 0xdf, 4, 0, MAP},    {0xe0, 0xff, 0, 0, OTHER},
};

struct reader {
    const uint8_t *at;
    const uint8_t *end;
};

struct value {
    enum value_kind kind;
    const char *text;
    uint64_t size;
};

/* Of an array or a map it reads only the head. */
static bool read_head(struct reader *reader, struct value *value)
{
    if (reader->at == reader->end)
        return false;
    uint8_t byte = *reader->at++;
    const struct format *format = FORMATS;
    while (byte > format->last)
        format++;
    if (byte < format->first || reader->end - reader->at < format->size_bytes)
        return false;
    uint64_t size = format->kind == OTHER ? format->fixed_bytes : (uint64_t)(byte - format->first);
    for (int index = 0; index < format->size_bytes; index++)
        size = size << 8 | *reader->at++;
    *value = (struct value){format->kind, (const char *)reader->at, size};
    if (format->kind == ARRAY || format->kind == MAP)
        return true;
    if (size > (uint64_t)(reader->end - reader->at))
        return false;
    reader->at += size;
    return true;
}

static uint64_t items_in(const struct value *value)
{
    return value->kind == MAP ? 2 * value->size : value->kind == ARRAY ? value->size : 0;
}

/* Passes over what it contains. */
static bool read_value(struct reader *reader, struct value *value)
{
    if (!read_head(reader, value))
        return false;
    struct value item;
    for (uint64_t left = items_in(value); left > 0; left = left - 1 + items_in(&item))
        if (!read_head(reader, &item))
            return false;
    return true;
}

json_t *tracer_info_parse(const uint8_t *bytes, size_t length)
{
    struct reader reader = {bytes, bytes + length};
    struct value map;
    if (!read_head(&reader, &map) || map.kind != MAP)
        return NULL;
    g_autoptr(json_t) entries = json_object();
    for (uint64_t index = 0; index < map.size; index++) {
        struct value key;
        struct value value;
        if (!read_value(&reader, &key) || !read_value(&reader, &value))
            return NULL;
        g_autofree char *name = key.kind == STRING && value.kind == STRING ? g_strndup(key.text, key.size) : NULL;
        if (name) /* Jansson sets nothing that is not UTF-8 */
            json_object_set_new(entries, name, json_stringn(value.text, value.size));
    }
    return g_steal_pointer(&entries);
}

static json_t *read_if_named(DIR *folder, const char *number, struct tracer_info_place *place)
{
    char link[sizeof(LINK_PREFIX) - 1];
    if (readlinkat(dirfd(folder), number, link, sizeof(link)) != sizeof(link) ||
        memcmp(link, LINK_PREFIX, sizeof(link)) != 0)
        return NULL;
    g_auto(descriptor) handle = openat(dirfd(folder), number, O_PATH | O_CLOEXEC);
    g_auto(descriptor) file = handle >= 0 ? file_reopen_regular(handle) : -1;
    struct stat status;
    /* Only a file in memory has seals, and a read of any other could hang. */
    if (file < 0 || fcntl(file, F_GET_SEALS) < 0 || fstat(file, &status) != 0)
        return NULL;
    g_autoptr(GString) bytes = file_read(file, MAX_BYTES);
    json_t *entries = bytes ? tracer_info_parse((const uint8_t *)bytes->str, bytes->len) : NULL;
    if (entries)
        *place = (struct tracer_info_place){(int)g_ascii_strtoll(number, NULL, 10), status.st_ino};
    return entries;
}

json_t *tracer_info_find(pid_t pid, struct tracer_info_place *place)
{
    *place = (struct tracer_info_place){0};
    g_autofree char *path = g_strdup_printf("/proc/%d/fd", pid);
    g_autoptr(DIR) folder = folder_list_at(AT_FDCWD, path);
    json_t *entries = NULL;
    const struct dirent *entry;
    for (int count = 0; folder && !entries && count < MAX_DESCRIPTORS && (entry = readdir(folder)); count++)
        entries = entry->d_name[0] != '.' ? read_if_named(folder, entry->d_name, place) : NULL;
    return entries;
}

bool tracer_info_is_at(pid_t pid, const struct tracer_info_place *place)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/fd/%d", pid, place->descriptor);
    struct statx status;
    return statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_INO, &status) == 0 && status.stx_ino == place->inode;
}
