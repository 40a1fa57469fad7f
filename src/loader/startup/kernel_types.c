#include "loader/startup/kernel_types.h"

#include "util/os/files.h"

#include <fcntl.h>
#include <string.h>

struct copying {
    const struct btf *from;
    struct btf *to;
    GHashTable *ids; /* from → to */
    bool failed;
};

/* Adding a type may move the others. */
static struct btf_type *type_in(struct btf *btf, uint32_t id)
{
    return (struct btf_type *)btf__type_by_id(btf, id);
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the kernel's structs are nested */
static uint32_t copy_type(struct copying *copying, uint32_t id)
{
    uint32_t copy = GPOINTER_TO_UINT(g_hash_table_lookup(copying->ids, GUINT_TO_POINTER(id)));
    if (copy || id == 0)
        return copy;
    const struct btf_type *type = btf__type_by_id(copying->from, id);
    int added = type ? btf__add_type(copying->to, copying->from, type) : -1;
    copying->failed |= added < 0;
    if (added < 0)
        return 0;
    copy = (uint32_t)added;
    g_hash_table_insert(copying->ids, GUINT_TO_POINTER(id), GUINT_TO_POINTER(copy));

    if (btf_is_ptr(type)) {
        type_in(copying->to, copy)->type = 0;
    } else if (btf_is_mod(type) || btf_is_typedef(type)) {
        uint32_t inner = copy_type(copying, type->type);
        type_in(copying->to, copy)->type = inner;
    } else if (btf_is_array(type)) {
        struct btf_array array = *btf_array(type);
        array.type = copy_type(copying, array.type);
        array.index_type = copy_type(copying, array.index_type);
        *btf_array(type_in(copying->to, copy)) = array;
    }
    for (uint32_t index = 0; btf_is_composite(type) && index < btf_vlen(type); index++) {
        uint32_t member = copy_type(copying, btf_members(type)[index].type);
        btf_members(type_in(copying->to, copy))[index].type = member;
    }
    return copy;
}

/* NULL unless a relocation could start from it. */
static const char *name_of(const struct btf *btf, uint32_t id)
{
    const struct btf_type *type = btf__type_by_id(btf, id);
    bool may_be_root = btf_is_composite(type) || btf_is_any_enum(type) || btf_is_typedef(type);
    return may_be_root && type->name_off ? btf__name_by_offset(btf, type->name_off) : NULL;
}

struct btf *kernel_types_used(const struct btf *kernel, const struct btf *programs)
{
    g_autoptr(GHashTable) wanted = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (uint32_t id = 1, count = btf__type_cnt(programs); id < count; id++) {
        const char *name = name_of(programs, id);
        const char *flavour = name ? g_strrstr(name, "___") : NULL; /* task_struct___old stands for task_struct */
        if (name)
            g_hash_table_add(wanted, g_strndup(name, flavour ? (size_t)(flavour - name) : strlen(name)));
    }
    g_autoptr(GHashTable) ids = g_hash_table_new(NULL, NULL);
    struct copying copying = {kernel, btf__new_empty(), ids, false};
    for (uint32_t id = 1, count = btf__type_cnt(kernel); copying.to && id < count; id++) {
        const char *name = name_of(kernel, id);
        if (name && g_hash_table_contains(wanted, name))
            copy_type(&copying, id);
    }
    if (copying.failed)
        g_clear_pointer(&copying.to, btf__free);
    return copying.to;
}

void kernel_types_write(int file, const struct btf *programs)
{
    struct btf *kernel = btf__parse_raw(KERNEL_BTF);
    struct btf *used = kernel ? kernel_types_used(kernel, programs) : NULL;
    uint32_t size = 0;
    const void *bytes = used ? btf__raw_data(used, &size) : NULL;
    if (!bytes || !file_write_all(file, bytes, size)) {
        g_auto(descriptor) whole = file_open_regular(KERNEL_BTF);
        dup3(whole, file, O_CLOEXEC);
    }
    btf__free(used);
    btf__free(kernel);
}
