/* The counters of a synthetic VM's heap, and the classes, labels, sizes and lines of its objects. */
#include "ruby/symbols/object_labels.h"
#include "shared/heap.h"

#include "support/expect.h"
#include "support/observer.h"

#define LAYOUT (&vm->build.layout)
#define ON_EVERY_RELEASE(sentence) \
    static void sentence(struct vm *vm, struct observer *observer); \
    Test(heap, sentence) \
    { \
        for (size_t index = 0; index < VM_RELEASE_COUNT; index++) { \
            g_autoptr(Vm) vm = vm_new(VM_RELEASES[index], 2); \
            g_autoptr(Observer) observer = observer_new(vm); \
            cr_assert(walk_open(observer->walk)); \
            sentence(vm, observer); \
        } \
    } \
    static void sentence(struct vm *vm, struct observer *observer)

enum {
    WORD = 8,
    SLOT = 40,
    PAGE_STRUCT_BYTES = 2048,
};

TestSuite(heap, .timeout = TEST_TIMEOUT_SECONDS);

static uint64_t instance_of(struct vm *vm, uint32_t type, uint64_t class)
{
    uint64_t object = vm_allocate(vm, SLOT);
    vm_put(vm, object, type);
    vm_put(vm, object + LAYOUT->object_class, class);
    return object;
}

static void set_superclass(struct vm *vm, uint64_t class, uint64_t super)
{
    vm_put(vm,
           class + (layout_has(LAYOUT->class_super) ? LAYOUT->class_super
                                                    : (uint64_t)LAYOUT->class_size + LAYOUT->class_ext_super),
           super);
}

static char *class_name(struct observer *observer, uint64_t object)
{
    return g_strdup(names_text(observer->names, walk_class_key(observer->walk, object), RECORD_CLASS));
}

ON_EVERY_RELEASE(an_object_has_its_real_class_behind_singleton_classes_and_modules)
{
    uint64_t cart = vm_class(vm, "Shop::Cart", 1);
    expect_text(class_name(observer, instance_of(vm, LAYOUT->type_object, cart)), "Shop::Cart");

    uint64_t extended = instance_of(vm, LAYOUT->type_object, cart);
    uint64_t included = vm_class(vm, "Enumerable", 0);
    vm_put_bits(vm, included, 0, 5, LAYOUT->type_iclass);
    set_superclass(vm, vm_singleton_class(vm, extended), included);
    set_superclass(vm, included, cart);
    expect_text(class_name(observer, extended), "Shop::Cart");
}

ON_EVERY_RELEASE(anonymous_hidden_and_internal_objects_have_no_class)
{
    cr_expect_eq(walk_class_key(observer->walk, instance_of(vm, LAYOUT->type_object, vm_class(vm, NULL, 0))), KEY_NONE);
    cr_expect_eq(walk_class_key(observer->walk, instance_of(vm, LAYOUT->type_array, 0)), KEY_NONE);
    cr_expect_eq(walk_class_key(observer->walk, instance_of(vm, LAYOUT->type_imemo, vm_class(vm, "Cart", 0))),
                 KEY_NONE);
}

ON_EVERY_RELEASE(a_class_that_cannot_be_read_is_unknown_and_not_anonymous)
{
    uint64_t class = vm_class(vm, "Cart", 0);
    vm_hide(vm, class, WORD);
    cr_expect_eq(walk_class_key(observer->walk, instance_of(vm, LAYOUT->type_object, class)), KEY_UNKNOWN);
}

ON_EVERY_RELEASE(a_class_at_a_reused_address_has_its_own_name)
{
    uint64_t class = vm_class(vm, "Before", 0);
    uint64_t object = instance_of(vm, LAYOUT->type_object, class);
    expect_text(class_name(observer, object), "Before");
    vm_collect(vm, false);
    vm_name_class(vm, class, "After", 0);
    cr_assert(walk_open(observer->walk));
    expect_text(class_name(observer, object), "After");
}

ON_EVERY_RELEASE(a_collection_counts_once_its_marking_has_ended)
{
    struct walk *walk = observer->walk;
    vm_collect(vm, true);
    vm_put_bits(vm, vm->objspace, (uint64_t)LAYOUT->gc_latest_info * 8, 32, LAYOUT->gc_for_force);
    vm_put_bits(vm, vm->objspace, LAYOUT->gc_mode, 2, LAYOUT->gc_mode_marking);
    cr_assert(walk_open(walk) && walk_count_collections(walk));
    cr_expect(walk->heap.marked.all == 1 && walk->heap.marked.major == 1);

    vm_put_bits(vm, vm->objspace, LAYOUT->gc_mode, 2, LAYOUT->gc_mode_sweeping);
    cr_assert(walk_open(walk) && walk_count_collections(walk));
    cr_expect(walk->heap.marked.all == 2 && walk->heap.marked.major == 2);
}

ON_EVERY_RELEASE(the_count_of_objects_covers_every_pool_and_what_the_ractor_has_yet_to_add)
{
    uint64_t expected = 1000;
    if (layout_has(LAYOUT->gc_allocated)) {
        vm_put(vm, vm->objspace + LAYOUT->gc_allocated, 1000);
        vm_put(vm, vm->objspace + LAYOUT->gc_freed, 300);
    } else {
        uint64_t first = vm->objspace + LAYOUT->gc_pools;
        uint64_t last = first + LAYOUT->gc_pools_size - LAYOUT->pool_size;
        vm_put(vm, first + LAYOUT->pool_allocated, 600);
        vm_put(vm, last + LAYOUT->pool_allocated, 400);
        vm_put(vm, last + LAYOUT->pool_freed, 300);
    }
    if (layout_has(LAYOUT->cache_uncounted)) {
        uint64_t cache = vm_allocate(vm, PAGE_STRUCT_BYTES);
        vm_put(vm, vm->ractor + LAYOUT->ractor_cache, cache);
        vm_put(vm, cache + LAYOUT->cache_pools + LAYOUT->cache_pool_size + LAYOUT->cache_uncounted, 7);
        expected += 7;
    }
    cr_assert(walk_count_objects(observer->walk));
    cr_expect(observer->walk->heap.objects.allocated == expected && observer->walk->heap.objects.freed == 300);
}

static uint64_t objspace_with(struct vm *vm, uint64_t allocated, uint64_t freed)
{
    uint64_t objspace = vm_allocate(vm, LAYOUT->gc_pools + LAYOUT->gc_pools_size + 2 * (size_t)PAGE_STRUCT_BYTES);
    vm_put(vm, objspace + LAYOUT->gc_pools + LAYOUT->pool_allocated, allocated);
    vm_put(vm, objspace + LAYOUT->gc_pools + LAYOUT->pool_size + LAYOUT->pool_freed, freed);
    return objspace;
}

Test(heap, the_count_of_objects_covers_the_object_space_of_each_ractor_and_of_those_that_have_ended)
{
    g_autoptr(Vm) vm = vm_new("4.0.6", 2);
    uint64_t spare = vm_allocate(vm, 2 * (size_t)WORD);
    LAYOUT->cache_uncounted = LAYOUT_ABSENT;
    LAYOUT->ractor_objspace = LAYOUT->ractor_cache;
    LAYOUT->vm_zombies = (uint32_t)(spare - vm->address);
    LAYOUT->vm_zombie_count = LAYOUT->vm_zombies + WORD;
    LAYOUT->zombie_size = 2 * WORD;
    LAYOUT->zombie_objspace = WORD;

    uint64_t second = vm_allocate(vm, MAX(LAYOUT->ractor_objspace, LAYOUT->ractor_node) + 2 * (size_t)WORD);
    vm_put(vm, vm->ractor + LAYOUT->ractor_node, second + LAYOUT->ractor_node);
    vm_put(vm, second + LAYOUT->ractor_node, vm->address + LAYOUT->vm_ractors);
    vm_put(vm, vm->address + LAYOUT->vm_main_ractor, vm->ractor);
    vm_put(vm, vm->ractor + LAYOUT->ractor_objspace, objspace_with(vm, 1000, 1));
    vm_put(vm, second + LAYOUT->ractor_objspace, objspace_with(vm, 200, 2));
    uint64_t zombies = vm_allocate(vm, 6 * (size_t)WORD);
    for (uint64_t index = 0; index < 3; index++)
        vm_put(vm, zombies + (2 * index + 1) * WORD, objspace_with(vm, 15, 4));
    vm_put(vm, spare, zombies);
    vm_put(vm, spare + WORD, 2);
    g_autoptr(Observer) observer = observer_new(vm);
    struct walk *walk = observer->walk;

    cr_assert(walk_open(walk) && walk_count_objects(walk));
    cr_expect(walk->heap.objects.allocated == 1230 && walk->heap.objects.freed == 11);

    vm_put(vm, second + LAYOUT->ractor_node, second + LAYOUT->ractor_node);
    g_autoptr(GArray) endless = walker_objspaces(walk);
    cr_expect_eq(endless->len, WALK_MAX_OBJSPACES);
}

Test(heap, objects_that_zjit_does_not_count_are_those_freed_and_the_slots_taken_on_every_page)
{
    enum {
        PAGES = 700,
        SLOTS = 1638
    };
    g_autoptr(Vm) vm = vm_new("4.0.6", 2);
    LAYOUT->page_free_region = 0;
    vm->build.globals.zjit_entry = vm_allocate(vm, WORD) - VM_BIAS;
    uint64_t list = vm_allocate(vm, LAYOUT->darray_header_size + PAGES * WORD);
    vm_put(vm, vm->objspace + LAYOUT->gc_pages, list);
    vm_put(vm, list + LAYOUT->darray_length, PAGES);
    for (uint64_t index = 0; index < PAGES; index++) {
        uint64_t page = vm_allocate(vm, 4 * (size_t)WORD);
        vm_put(vm, list + LAYOUT->darray_header_size + index * WORD, page);
        /* The first has been freed, and holds malloc's pointers. */
        vm_put_bits(vm, page, (uint64_t)LAYOUT->page_total_slots * 8, 16, index ? SLOTS : UINT16_MAX);
        vm_put_bits(vm, page, (uint64_t)LAYOUT->page_free_slots * 8, 16, SLOTS - 10);
    }
    vm_put(vm, vm->ractor + LAYOUT->ractor_cache, vm_allocate(vm, PAGE_STRUCT_BYTES));
    vm_put(vm, vm->objspace + LAYOUT->gc_pools + LAYOUT->pool_allocated, 50);
    vm_put(vm, vm->objspace + LAYOUT->gc_pools + LAYOUT->pool_size + LAYOUT->pool_freed, 300);
    g_autoptr(Observer) observer = observer_new(vm);
    struct walk *walk = observer->walk;

    cr_assert(walk_open(walk) && walk_count_objects(walk));
    cr_expect_eq(walk->heap.objects.allocated, 50);
    vm_put(vm, VM_BIAS + vm->build.globals.zjit_entry, 1);
    cr_assert(walk_count_objects(walk));
    cr_expect(walk->heap.objects.allocated == 300 + (PAGES - 1) * 10 && walk->heap.objects.freed == 300);
}

ON_EVERY_RELEASE(an_objects_size_is_its_pages_slot_and_what_it_owns)
{
    uint64_t room = vm_allocate(vm, 2 * (size_t)LAYOUT->page_alignment);
    uint64_t body = room + -room % LAYOUT->page_alignment;
    uint64_t page = vm_allocate(vm, PAGE_STRUCT_BYTES);
    uint64_t slot = layout_has(LAYOUT->page_slot_size) ? 2 * SLOT : SLOT;
    vm_put(vm, body, page);
    if (layout_has(LAYOUT->page_slot_size))
        vm_put_bits(vm, page, (uint64_t)LAYOUT->page_slot_size * 8, 16, slot);
    uint64_t array = body + slot;
    vm_put(vm, array, LAYOUT->type_array);
    vm_put(vm, array + LAYOUT->array_capacity, 100);

    cr_expect_eq(walk_object_bytes(observer->walk, array), slot + (uint64_t)100 * WORD);
    vm_hide(vm, body, WORD);
    cr_expect_eq(walk_object_bytes(observer->walk, array), 0);
}

ON_EVERY_RELEASE(an_object_without_a_class_is_named_by_its_type)
{
    (void)observer;
    cr_expect_str_eq(object_type_name(LAYOUT, LAYOUT->type_string), "T_STRING");
    cr_expect_str_eq(object_type_name(LAYOUT, 0), "T_NONE");
    cr_expect_str_eq(object_type_name(LAYOUT, LAYOUT->type_mask), "unknown");
    expect_text(object_builtin_class(LAYOUT, LAYOUT->type_object, 0), "Object");
    expect_text(object_builtin_class(LAYOUT, LAYOUT->type_data, 0), "(VM Internal, T_DATA)");
    expect_text(object_builtin_class(LAYOUT, LAYOUT->type_imemo, LAYOUT->imemo_env), "(VM Internal, T_IMEMO, env)");
    expect_text(object_builtin_class(LAYOUT, LAYOUT->type_imemo, 99), "(VM Internal, T_IMEMO, unknown)");
}

/* The frame's pc stands at the start of its third line, where `operand` follows the instruction. */
static int line_before(const char *release, uint32_t kind, uint64_t (*operand)(struct vm *))
{
    g_autoptr(Vm) vm = vm_new(release, 2);
    uint64_t iseq = vm_call(vm, vm_class(vm, "Cart", 0), "fill");
    vm_put(vm, vm->main.frame + LAYOUT->frame_pc, vm_pc_after(vm, iseq, 3));
    vm_put(vm, vm_pc_after(vm, iseq, 4), operand(vm));
    g_autoptr(Observer) observer = observer_new(vm);
    observer->walk->sample.header.kind = kind;
    return observer_sample(observer, vm->main.address)->entries[0].frame->line;
}

static uint64_t a_string(struct vm *vm)
{
    return vm_string(vm, "text");
}

static uint64_t code_that_looks_like_a_hash(struct vm *vm)
{
    vm_put(vm, VM_BIAS + WORD, LAYOUT->type_hash);
    return VM_BIAS + WORD;
}

Test(heap, a_literal_is_allocated_on_its_own_line_where_the_pc_lags)
{
    cr_expect_eq(line_before("2.7.8", RECORD_ALLOCATION, a_string), 12);
    cr_expect_eq(line_before("3.2.2", RECORD_ALLOCATION, a_string), 12);
    cr_expect_eq(line_before("3.2.2", RECORD_ALLOCATION, code_that_looks_like_a_hash), 11);
    cr_expect_eq(line_before("3.2.2", RECORD_CPU, a_string), 11);
    cr_expect_eq(line_before("2.5.9", RECORD_ALLOCATION, a_string), 11);
    cr_expect_eq(line_before("3.3.8", RECORD_ALLOCATION, a_string), 11);
}

Test(heap, a_missed_minor_collection_leaves_the_old_objects_certain_and_any_other_leaves_none)
{
    const struct heap_state heap = {.seen = {10, 2, 1}, .count = 50, .old_count = 30};
    cr_expect_eq(heap_certain_objects(&heap, &(struct gc_counts){10, 2, 1}), 50);
    cr_expect_eq(heap_certain_objects(&heap, &(struct gc_counts){9, 2, 1}), 50);
    cr_expect_eq(heap_certain_objects(&heap, &(struct gc_counts){12, 2, 1}), 30);
    cr_expect_eq(heap_certain_objects(&heap, &(struct gc_counts){11, 3, 1}), 0);
    cr_expect_eq(heap_certain_objects(&heap, &(struct gc_counts){10, 2, 2}), 0);
}
