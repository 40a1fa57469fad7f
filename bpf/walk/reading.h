/* Reading the target's memory, and copies of it. A failed read gives zeros and sets walk->faults, so that a chain
 * of reads needs one check at its end. */
#pragma once

#include "walk/platform.h"

enum {
    WORD = 8,
    NULL_PAGE_END = 4096,
    IMEMO_TYPE_MASK = 0xf,
    THREAD_STATUS_MASK = 3,
    GC_MODE_MASK = 3,
    DEFINITION_TYPE_MASK = 0xf,
    ENCODING_MASK = 127,
    ENCODING_UTF_8 = 1, /* after ASCII-8BIT; these three come first in every Ruby */
    ENCODING_US_ASCII = 2,
    DATA_EMBEDDED = 1, /* TYPED_DATA_EMBEDDED, a macro, is this bit of a T_DATA's type from Ruby 4.0 */
    HEAP_PAGE_BYTES = 64 * 1024,
    SHAPE_ID_SHIFT = 32, /* the upper half of an object's flags */
};

/* What one batch of a long search came to. */
enum search_result {
    SEARCH_ENDED,
    SEARCH_ON,
    SEARCH_FOUND
};

WALK_INLINE bool read_into(struct walk *walk, uint64_t address, void *buffer, uint32_t size)
{
    uint32_t failed = platform_read(walk, address, buffer, size);
    walk->faults |= failed;
    return !failed;
}

WALK_INLINE uint64_t peek(struct walk *walk, uint64_t address)
{
    uint64_t value;
    read_into(walk, address, &value, sizeof(value));
    return value;
}

WALK_INLINE uint32_t peek32(struct walk *walk, uint64_t address)
{
    uint32_t value;
    read_into(walk, address, &value, sizeof(value));
    return value;
}

/* Reads `size` bytes, or `capacity` if that is less. */
WALK_INLINE bool read_at_most(struct walk *walk, uint64_t address, void *buffer, uint64_t size, uint32_t capacity)
{
    OPAQUE(size);
    if (size > capacity)
        size = capacity;
    return read_into(walk, address, buffer, (uint32_t)size);
}

/* Reads WALK_SLOT_BYTES of an object, or less of a smaller one that ends its page: the next page may not be mapped. */
WALK_INLINE bool read_slot(struct walk *walk, uint64_t object, void *buffer)
{
    bool is_last = (object + WALK_SMALLEST_SLOT_BYTES) % HEAP_PAGE_BYTES == 0;
    return read_into(walk, object, buffer, is_last ? WALK_SMALLEST_SLOT_BYTES : WALK_SLOT_BYTES);
}

/* A loop, since BPF has no memset and the compiler would write out each store. */
WALK_INLINE void clear_words(void *start, uint32_t bytes)
{
    for (uint32_t word = 0; word < bytes / WORD; word++)
        ((volatile uint64_t *)start)[word] = 0;
}

/* The word at `offset` in a copy. The capacity is a power of two, and the buffer has a word beyond it. */
WALK_INLINE uint64_t word_in(const uint8_t *copy, uint64_t offset, uint32_t capacity)
{
    OPAQUE(offset);
    return *(const uint64_t *)(const void *)(copy + (offset & (capacity - WORD)));
}

WALK_INLINE void set_word_in(uint8_t *copy, uint64_t offset, uint32_t capacity, uint64_t word)
{
    OPAQUE(offset);
    *(uint64_t *)(void *)(copy + (offset & (capacity - WORD))) = word;
}

/* Up to 32 bits that do not straddle a word. */
WALK_INLINE uint32_t bits_in(const uint8_t *copy, uint64_t bit, uint32_t capacity)
{
    return (uint32_t)(word_in(copy, bit / 8, capacity) >> (bit % 64));
}

WALK_INLINE uint32_t peek_bits(struct walk *walk, uint64_t base, uint32_t bit)
{
    return (uint32_t)(peek(walk, base + (uint64_t)(bit / 64) * WORD) >> (bit % 64));
}

WALK_INLINE uint64_t body_word(const struct walk *walk, uint32_t offset)
{
    return word_in(walk->body_copy, offset, WALK_STRUCT_BYTES);
}

WALK_INLINE uint32_t body_int(const struct walk *walk, uint32_t offset)
{
    return bits_in(walk->body_copy, (uint64_t)offset * 8, WALK_STRUCT_BYTES);
}

WALK_INLINE uint64_t thread_word(const struct walk *walk, uint32_t offset)
{
    return word_in(walk->thread.copy, offset, WALK_STRUCT_BYTES);
}

WALK_INLINE uint32_t thread_bits(const struct walk *walk, uint64_t bit)
{
    return bits_in(walk->thread.copy, bit, WALK_STRUCT_BYTES);
}

WALK_INLINE uint32_t thread_status(const struct walk *walk)
{
    return thread_bits(walk, walk->build.layout.thread_status) & THREAD_STATUS_MASK;
}

/* Whether the loaded thread is an M:N thread. */
WALK_INLINE bool thread_is_shared(const struct walk *walk)
{
    uint32_t dedicated = walk->build.layout.thread_dedicated;
    return layout_has(dedicated) && !(thread_bits(walk, dedicated) & 1);
}

/* The loaded thread's word at thread_pthread or thread_tid. 0 for a parked M:N thread, which has no native one. */
WALK_INLINE uint64_t native_word(struct walk *walk, uint32_t offset)
{
    if (!layout_has(walk->build.layout.thread_native))
        return thread_word(walk, offset) >> (offset % WORD * 8);
    uint64_t native = thread_word(walk, walk->build.layout.thread_native);
    return native ? peek(walk, native + offset) : 0;
}

WALK_INLINE uint64_t main_thread_of(struct walk *walk)
{
    return peek(walk, walk->vm.address + walk->build.layout.vm_main_thread);
}

/* The GVL of the loaded thread's Ractor. */
WALK_INLINE uint64_t gvl_of(const struct walk *walk)
{
    const struct ruby_layout *layout = &walk->build.layout;
    return (layout_has(layout->thread_ractor) ? thread_word(walk, layout->thread_ractor) : walk->vm.address) +
           layout->gvl;
}

/* A list of one has the same node at both ends. */
WALK_INLINE bool has_several_ractors(struct walk *walk)
{
    uint32_t offset = walk->build.layout.vm_ractors;
    uint64_t ractors = walk->vm.address + offset;
    return layout_has(offset) && peek(walk, ractors) != peek(walk, ractors + WORD);
}

WALK_INLINE void enter_objspace(struct walk *walk, uint64_t objspace)
{
    walk->vm.objspace = objspace;
    walk->vm.gc_flags = peek(walk, objspace + (uint64_t)(walk->build.layout.gc_mode / 64) * WORD);
}

/* Whether the loaded thread's Ractor has another object space than the one that walk_open enters. */
WALK_INLINE bool has_own_objspace(struct walk *walk)
{
    const struct ruby_layout *layout = &walk->build.layout;
    return layout_has(layout->ractor_objspace) &&
           thread_word(walk, layout->thread_ractor) != peek(walk, walk->vm.address + layout->vm_main_ractor);
}

WALK_INLINE bool gc_flag(const struct walk *walk, uint32_t bit)
{
    return (walk->vm.gc_flags >> (bit % 64)) & 1;
}

WALK_INLINE uint32_t gc_mode_of(const struct walk *walk)
{
    return (walk->vm.gc_flags >> (walk->build.layout.gc_mode % 64)) & GC_MODE_MASK;
}

/* False for nil, true, false, numbers and static symbols. */
WALK_INLINE bool is_pointer(uint64_t value)
{
    return value >= NULL_PAGE_END && value % WORD == 0;
}

/* An object's first word; 0, which is no type, for a value that is not on the heap. */
WALK_INLINE uint64_t flags_of(struct walk *walk, uint64_t value)
{
    return is_pointer(value) ? peek(walk, value) : 0;
}

WALK_INLINE bool has_type(const struct ruby_layout *layout, uint64_t flags, uint32_t type)
{
    return (flags & layout->type_mask) == type;
}

/* An object's flags, from FL_USER`first` up. */
WALK_INLINE uint64_t user_bits(const struct ruby_layout *layout, uint64_t flags, uint32_t first)
{
    return flags >> ((layout->flag_user_shift + first) % 64);
}

WALK_INLINE bool is_imemo(const struct ruby_layout *layout, uint64_t flags, uint32_t kind)
{
    return has_type(layout, flags, layout->type_imemo) && (user_bits(layout, flags, 0) & IMEMO_TYPE_MASK) == kind;
}

/* Compaction clears a slot and then leaves a forwarding address in it, until all references have been updated. */
WALK_INLINE bool is_vacated(const struct ruby_layout *layout, uint64_t flags)
{
    return !flags || has_type(layout, flags, layout->type_moved);
}

/* Where an object is now. */
WALK_INLINE uint64_t follow_move(struct walk *walk, uint64_t value)
{
    const struct ruby_layout *layout = &walk->build.layout;
    if (!layout_has(layout->moved_destination) || !has_type(layout, flags_of(walk, value), layout->type_moved))
        return value;
    uint64_t destination = peek(walk, value + layout->moved_destination);
    return destination ? destination : value;
}

/* Copies the start of an object into body_copy, from where it is now, and gives its flags; 0 if that fails. */
WALK_INLINE uint64_t load_slot(struct walk *walk, uint64_t object)
{
    if (!is_pointer(object) || !read_slot(walk, object, walk->body_copy))
        return 0;
    if (is_vacated(&walk->build.layout, body_word(walk, 0)))
        read_slot(walk, follow_move(walk, object), walk->body_copy);
    walk->faults |= is_vacated(&walk->build.layout, body_word(walk, 0));
    return body_word(walk, 0);
}

/* Comes after the reading of an object: one that has moved meanwhile was not read. */
WALK_INLINE void check_in_place(struct walk *walk, uint64_t value)
{
    if (is_pointer(value) && is_vacated(&walk->build.layout, peek(walk, value)))
        walk->faults = 1;
}

/* Of an ID that is no operator's, which has its scope in the low bits. */
WALK_INLINE uint64_t serial_of_id(const struct ruby_layout *layout, uint64_t id)
{
    return id >> (layout->id_scope_shift % 64);
}

/* An operator's ID is its serial number. */
WALK_INLINE uint64_t serial_of_name(const struct ruby_layout *layout, uint64_t id)
{
    return id > layout->id_last_operator ? serial_of_id(layout, id) : id;
}

WALK_INLINE uint8_t encoding_of(const struct ruby_layout *layout, uint64_t string_flags)
{
    return (uint8_t)((string_flags >> (layout->string_encoding_shift % 64)) & ENCODING_MASK);
}

WALK_INLINE bool is_real_class(const struct ruby_layout *layout, uint64_t flags)
{
    return has_type(layout, flags, layout->type_class) && !(flags & layout->flag_singleton);
}

/* It may be a singleton class, or stand for a module. */
WALK_INLINE uint64_t superclass_of(struct walk *walk, uint64_t class)
{
    const struct ruby_layout *layout = &walk->build.layout;
    return peek(walk,
                class + (layout_has(layout->class_super) ? layout->class_super
                                                         : (uint64_t)layout->class_size + layout->class_ext_super));
}

/* Of the method definition that is in body_copy. */
WALK_INLINE uint32_t loaded_definition_type(const struct walk *walk)
{
    return bits_in(walk->body_copy, walk->build.layout.definition_type, WALK_DEFINITION_BYTES) & DEFINITION_TYPE_MASK;
}

/* 0 unless it is a Proc whose block is Ruby code. */
WALK_INLINE uint64_t iseq_of_proc(struct walk *walk, uint64_t proc)
{
    const struct ruby_layout *layout = &walk->build.layout;
    if (!has_type(layout, flags_of(walk, proc), layout->type_data))
        return 0;
    uint64_t data = peek(walk, proc + layout->data_pointer);
    return peek32(walk, data + layout->proc_block_type) == layout->block_type_iseq
               ? peek(walk, data + layout->proc_iseq)
               : 0;
}

WALK_INLINE bool is_old(const struct ruby_layout *layout, uint64_t flags)
{
    return (flags & layout->flag_promoted) == layout->flag_promoted;
}

/* In which a live object stays the same one: see bpf/walk/epoch.c. */
WALK_INLINE uint64_t epoch_of(struct walk *walk, uint64_t value)
{
    bool lasts = !is_pointer(value) || is_old(&walk->build.layout, peek(walk, value));
    return lasts ? walk->vm.old_epoch : walk->vm.young_epoch;
}

/* Folds a word into a hash. For either argument it is a bijection, so keys collide only by chance. */
WALK_INLINE uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
    return hash ^ (hash >> 29);
}
