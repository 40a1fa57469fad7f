/* What the objects of a synthetic VM own beyond their slots. */
#include "support/expect.h"
#include "support/vm.h"

#define LAYOUT (&vm->build.layout)
#define ON_EVERY_RELEASE(sentence) \
    static void sentence(struct vm *vm); \
    Test(sizes, sentence) \
    { \
        for (size_t index = 0; index < VM_RELEASE_COUNT; index++) { \
            g_autoptr(Vm) vm = vm_new(VM_RELEASES[index], 1); \
            sentence(vm); \
        } \
    } \
    static void sentence(struct vm *vm)
#define USER_FLAG(number) (UINT64_C(1) << (LAYOUT->flag_user_shift + (number)))
#define UNREADABLE UINT64_MAX

enum {
    WORD = 8,
    SLOT = 160,
    ENTRY = 24,
};

TestSuite(sizes, .timeout = TEST_TIMEOUT_SECONDS);

static uint64_t owned(const struct vm *vm, uint64_t object)
{
    g_autoptr(Walk) walk = walker_new(&vm->build, VM_BIAS, &vm->memory);
    cr_assert(walk_open(walk));
    uint64_t bytes = walk_owned_bytes(walk, object);
    return walk->faults ? UNREADABLE : bytes;
}

static uint64_t new_object(struct vm *vm, uint64_t flags)
{
    uint64_t object = vm_allocate(vm, SLOT);
    vm_put(vm, object, flags);
    return object;
}

static uint64_t heap_string(struct vm *vm, uint64_t flags, uint64_t capacity)
{
    uint64_t string = new_object(vm, LAYOUT->type_string | LAYOUT->string_on_heap | flags);
    vm_put(vm, string + LAYOUT->string_length, 30);
    vm_put(vm, string + LAYOUT->string_capacity, capacity);
    return string;
}

static uint64_t heap_array(struct vm *vm, uint64_t flags, uint64_t length, uint64_t capacity)
{
    uint64_t array = new_object(vm, LAYOUT->type_array | flags);
    vm_put(vm, array + LAYOUT->array_length, length);
    vm_put(vm, array + LAYOUT->array_capacity, capacity);
    return array;
}

/* As Ruby makes them: twice as many bins as entries, none in the smallest, and wider ones in the large. */
static uint64_t table_at(struct vm *vm, uint64_t table, uint32_t power)
{
    vm_put_bits(vm, table, LAYOUT->table_entry_power, 8, power);
    vm_put_bits(vm, table, LAYOUT->table_bin_power, 8, power + 1);
    vm_put_bits(vm, table, LAYOUT->table_bin_width_power, 8, power >= 8);
    vm_put(vm, table + LAYOUT->table_bins, power > 4 ? vm->address : 0);
    return table;
}

static uint64_t new_table(struct vm *vm, uint32_t power)
{
    return table_at(vm, vm_allocate(vm, LAYOUT->table_size), power);
}

static uint64_t large_hash(struct vm *vm, uint32_t power)
{
    uint64_t hash = new_object(vm, LAYOUT->type_hash | (layout_has(LAYOUT->hash_is_large) ? LAYOUT->hash_is_large : 0));
    if (layout_has(LAYOUT->hash_table))
        vm_put(vm, hash + LAYOUT->hash_table, new_table(vm, power));
    else
        table_at(vm, hash + LAYOUT->hash_size, power);
    return hash;
}

static uint64_t plain_object(struct vm *vm, bool embedded, uint64_t shape_id, uint64_t ivars)
{
    uint32_t flag = embedded ? LAYOUT->object_is_embedded : LAYOUT->object_on_heap;
    uint64_t object = new_object(vm, LAYOUT->type_object | (layout_has(flag) ? flag : 0) | shape_id << 32);
    vm_put(vm, object + LAYOUT->object_ivars, ivars);
    return object;
}

static uint64_t object_with_room(struct vm *vm, bool embedded, uint32_t capacity)
{
    if (!layout_has(LAYOUT->shape_capacity)) {
        uint64_t object = plain_object(vm, embedded, 0, vm->address);
        vm_put(vm, object + LAYOUT->object_capacity, UINT64_C(0xdead) << 32 | capacity);
        return object;
    }
    uint32_t id = vm->next_shape++;
    uint64_t shape = vm->shapes + (uint64_t)id * LAYOUT->shape_size;
    vm_write(vm, shape + LAYOUT->shape_capacity, &capacity, LAYOUT->shape_capacity_size);
    vm_write(vm, shape + LAYOUT->shape_type, &(uint8_t){1}, 1);
    if (layout_has(LAYOUT->shape_id_flags))
        id |= LAYOUT->shape_id_flags & ~LAYOUT->shape_id_complex;
    return plain_object(vm, embedded, id, vm->address);
}

ON_EVERY_RELEASE(a_string_owns_its_capacity_unless_it_is_embedded_shared_or_static)
{
    cr_expect_eq(owned(vm, heap_string(vm, 0, 1000)), 1001);
    cr_expect_eq(owned(vm, vm_string(vm, "short")), 0);
    cr_expect_eq(owned(vm, heap_string(vm, LAYOUT->flag_shared, vm->address)), 0);
    cr_expect_eq(owned(vm, heap_string(vm, USER_FLAG(18), 30)), 0);
}

ON_EVERY_RELEASE(an_array_owns_its_capacity_unless_it_is_embedded_or_shared)
{
    cr_expect_eq(owned(vm, heap_array(vm, 0, 10, 16)), UINT64_C(16) * WORD);
    cr_expect_eq(owned(vm, vm_array(vm, (const uint64_t[]){1, 3, 5}, 3)), 0);
    cr_expect_eq(owned(vm, heap_array(vm, LAYOUT->flag_shared, 10, vm->address)), 0);
}

Test(sizes, the_root_of_shared_arrays_owns_its_length)
{
    static const struct {
        const char *release;
        uint32_t flag;
    } CASES[] = {{"2.5.9", 5}, {"3.1.2", 5}, {"3.2.2", 12}, {"4.0.0", 12}};
    for (size_t index = 0; index < G_N_ELEMENTS(CASES); index++) {
        g_autoptr(Vm) vm = vm_new(CASES[index].release, 1);
        cr_expect_eq(owned(vm, heap_array(vm, USER_FLAG(CASES[index].flag), 100, 2)), UINT64_C(100) * WORD);
    }
}

ON_EVERY_RELEASE(a_large_hash_owns_its_entries_its_bins_and_a_head_that_is_not_in_its_slot)
{
    uint64_t head = layout_has(LAYOUT->hash_table) ? LAYOUT->table_size : 0;
    cr_expect_eq(owned(vm, large_hash(vm, 4)), head + UINT64_C(16) * ENTRY);
    cr_expect_eq(owned(vm, large_hash(vm, 5)), head + UINT64_C(32) * ENTRY + 64);
    cr_expect_eq(owned(vm, large_hash(vm, 8)), head + UINT64_C(256) * ENTRY + 1024);
}

Test(sizes, a_small_hash_owns_what_memsize_of_says)
{
    static const struct {
        const char *release;
        uint64_t empty;
        uint64_t filled;
    } CASES[] = {{"2.6.6", 192, 192}, {"2.7.2", 0, 128}, {"3.2.2", 0, 128}, {"3.3.8", 0, 0}};
    for (size_t index = 0; index < G_N_ELEMENTS(CASES); index++) {
        g_autoptr(Vm) vm = vm_new(CASES[index].release, 1);
        uint64_t hash = new_object(vm, LAYOUT->type_hash);
        cr_expect_eq(owned(vm, hash), CASES[index].empty);
        vm_put(vm, hash + (layout_has(LAYOUT->hash_table) ? LAYOUT->hash_table : LAYOUT->hash_size), vm->address);
        cr_expect_eq(owned(vm, hash), CASES[index].filled);
    }
}

ON_EVERY_RELEASE(an_object_owns_the_room_for_ivars_that_are_not_embedded)
{
    cr_expect_eq(owned(vm, object_with_room(vm, false, 20)), UINT64_C(20) * WORD);
    cr_expect_eq(owned(vm, object_with_room(vm, true, 3)), 0);
    cr_expect_eq(owned(vm, plain_object(vm, false, 0, 0)), 0);
}

ON_EVERY_RELEASE(an_object_that_is_too_complex_owns_a_table)
{
    if (!layout_has(LAYOUT->shape_capacity))
        return;
    bool has_flag = layout_has(LAYOUT->shape_id_complex);
    uint32_t id = has_flag ? LAYOUT->shape_id_complex : vm->build.globals.complex_shape;
    cr_expect_eq(owned(vm, plain_object(vm, !has_flag, id, new_table(vm, 2))),
                 LAYOUT->table_size + UINT64_C(4) * ENTRY);
}

Test(sizes, the_table_of_a_complex_object_may_be_an_id_table)
{
    g_autoptr(Vm) vm = vm_new("3.2.2", 1);
    uint64_t table = vm_allocate(vm, LAYOUT->id_table_size);
    vm_put(vm, table + LAYOUT->id_table_capacity, 256);
    cr_expect_eq(owned(vm, plain_object(vm, true, vm->build.globals.complex_shape, table)),
                 LAYOUT->id_table_size + UINT64_C(256) * LAYOUT->id_table_item_size);
}

Test(sizes, without_the_shapes_or_with_an_old_layout_an_object_is_its_slot)
{
    g_autoptr(Vm) vm = vm_new("3.4.8", 1);
    vm->build.globals.shape_tree = vm->build.globals.complex_shape = 0;
    cr_expect_eq(owned(vm, object_with_room(vm, false, 20)), 0);
    LAYOUT->table_size = LAYOUT_ABSENT;
    cr_expect_eq(owned(vm, heap_string(vm, 0, 1000)), 0);
}

ON_EVERY_RELEASE(other_types_own_nothing)
{
    cr_expect_eq(owned(vm, vm_class(vm, "Cart", 2)), 0);
    cr_expect_eq(owned(vm, vm_imemo(vm, LAYOUT->imemo_iseq)), 0);
    cr_expect_eq(owned(vm, LAYOUT->nil), 0);
}

ON_EVERY_RELEASE(what_is_unmapped_or_too_large_to_be_true_is_a_fault)
{
    cr_expect_eq(owned(vm, heap_string(vm, 0, UINT64_C(1) << 62)), UNREADABLE);
    cr_expect_eq(owned(vm, heap_array(vm, 0, 1, UINT64_C(1) << 61)), UNREADABLE);
    cr_expect_eq(owned(vm, large_hash(vm, 200)), UNREADABLE);
    uint64_t string = heap_string(vm, 0, 1000);
    vm_hide(vm, string, SLOT);
    cr_expect_eq(owned(vm, string), UNREADABLE);
}
