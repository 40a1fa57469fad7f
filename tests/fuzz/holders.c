/* A hostile heap. The input is a list of changes to the example VM, which has a page with an object of each type. */
#include "targets.h"

#include "format/summary/holders.h"
#include "holders/holders.h"
#include "profile/labels.h"

enum {
    SLOTS = 96,
    BUFFER_WORDS = 128,
    FACTS_BYTES = 2048,
    PRETENDED_BYTES = 1 << 20,
    RELEASE_COUNT = 5,
};

static const char *const RELEASES[RELEASE_COUNT] = {"2.7.8", "3.1.2", "3.2.2", "3.4.8", "4.0.6"};
static const char *const DATA_TYPES[] = {"proc",        "queue", "set",   "weakkeymap", "VM/pin_array_list",
                                         "VM/cc_table", "fiber", "other", "autoload"};

struct example {
    struct vm *vm;
    struct heap_variables variables;
    uint64_t start;
    uint64_t slot_bytes;
    uint64_t used;
    uint64_t class;
};

static uint64_t slot_at(const struct example *heap, uint64_t index)
{
    return heap->start + index % SLOTS * heap->slot_bytes;
}

static uint64_t add_object(struct example *heap, uint64_t flags)
{
    uint64_t slot = slot_at(heap, heap->used++);
    vm_put(heap->vm, slot, flags);
    vm_put(heap->vm, slot + heap->vm->build.layout.object_class, heap->class);
    return slot;
}

/* Objects, small counts and pointers to itself, so that it passes for most structs. */
static uint64_t add_buffer(struct example *heap)
{
    uint64_t buffer = vm_allocate(heap->vm, BUFFER_WORDS * sizeof(uint64_t));
    for (uint64_t index = 0; index < 8; index++) {
        const uint64_t words[] = {slot_at(heap, heap->used + index), 2, buffer};
        vm_put(heap->vm, buffer + index * sizeof(uint64_t), words[(heap->used + index) % G_N_ELEMENTS(words)]);
    }
    return buffer;
}

static void add_vague_object(struct example *heap, uint64_t flags)
{
    uint64_t slot = add_object(heap, flags);
    for (uint64_t offset = 16; offset < WALK_SLOT_BYTES; offset += sizeof(uint64_t))
        vm_put(heap->vm, slot + offset, add_buffer(heap));
}

static uint64_t add_data(struct example *heap, const char *name, uint64_t data)
{
    struct vm *vm = heap->vm;
    const struct ruby_layout *layout = &vm->build.layout;
    uint64_t text = vm_allocate(vm, 32), type = vm_allocate(vm, 64);
    vm_write(vm, text, name, strlen(name));
    vm_put(vm, type + layout->data_type_name, text);
    vm_put(vm, type + layout->data_type_mark, text);
    uint64_t slot =
        add_object(heap, layout->type_data | (layout_has(layout->data_is_typed) ? layout->data_is_typed : 0));
    vm_put(vm, slot + layout->data_type, type);
    vm_put(vm, slot + layout->data_pointer, data);
    if (layout_has(layout->data_typed_flag))
        vm_put(vm, slot + layout->data_typed_flag, 1);
    return slot;
}

static void add_page(struct example *heap)
{
    struct vm *vm = heap->vm;
    const struct ruby_layout *layout = &vm->build.layout;
    uint64_t facts = vm_allocate(vm, FACTS_BYTES), list = vm_allocate(vm, 32);
    uint64_t body = (vm_allocate(vm, 2 * (size_t)layout->page_alignment) | (layout->page_alignment - 1)) + 1;
    heap->slot_bytes = layout_has(layout->class_ext_pointer) ? WALK_SLOT_BYTES : 4 * WALK_SLOT_BYTES;
    heap->start = body + heap->slot_bytes;
    vm_put(vm, body, facts);
    vm_put(vm, facts + layout->page_start, heap->start);
    vm_put_bits(vm, facts, 8 * (uint64_t)layout->page_total_slots, 16, SLOTS);
    if (layout_has(layout->page_slot_size))
        vm_put_bits(vm, facts, 8 * (uint64_t)layout->page_slot_size, 16, heap->slot_bytes);
    vm_put(vm, facts + layout->page_old_bits, UINT32_MAX);
    vm_put(vm, vm->objspace + layout->gc_pages, list);
    vm_put(vm, layout->pages_in_darray ? list + layout->darray_length : vm->objspace + layout->gc_page_count, 1);
    vm_put(vm, list + (layout->pages_in_darray ? layout->darray_header_size : 0), facts);
}

/* The objects are in an array, which the global $all holds. */
static void add_roots(struct example *heap)
{
    struct vm *vm = heap->vm;
    const struct ruby_layout *layout = &vm->build.layout;
    vm_put(vm, vm->main.address + layout->thread_self, add_data(heap, "VM/thread", vm->main.address));
    vm_put(vm, vm->main.address + layout->thread_top_self, add_object(heap, layout->type_object));
    uint64_t fiber = vm->main.ec - layout->fiber_ec;
    vm_put(vm, vm->main.address + layout->thread_root_fiber, fiber);
    uint64_t array = add_object(heap, layout->type_array), elements = vm_allocate(vm, SLOTS * sizeof(uint64_t));
    for (uint64_t index = 0; index < heap->used; index++)
        vm_put(vm, elements + index * sizeof(uint64_t), slot_at(heap, index));
    vm_put(vm, array + layout->array_pointer, elements);
    vm_put(vm, array + layout->array_length, heap->used);

    uint64_t table = vm_allocate(vm, 32), item = vm_allocate(vm, 16), entry = vm_allocate(vm, 32);
    uint64_t variable = vm_allocate(vm, 32);
    heap->variables.globals = vm_allocate(vm, sizeof(uint64_t));
    vm_put(vm, heap->variables.globals, table);
    vm_put(vm, table + layout->id_table_capacity, 1);
    vm_put(vm, table + layout->id_table_items, item);
    vm_put(vm, item, '+');
    vm_put(vm, item + layout->id_table_item_value, entry);
    vm_put(vm, entry + layout->global_variable, variable);
    vm_put(vm, variable + layout->global_value, array);
}

static struct example make_example(const char *release)
{
    struct example heap = {.vm = vm_new(release, 100)};
    struct vm *vm = heap.vm;
    const struct ruby_layout *layout = &vm->build.layout;
    vm_run_example(vm);
    add_page(&heap);
    uint64_t model = vm_class(vm, "Thing", 2);
    heap.class = slot_at(&heap, heap.used++);
    for (uint64_t offset = 0; offset < heap.slot_bytes; offset += sizeof(uint64_t))
        vm_put(vm, heap.class + offset, vm_get(vm, model + offset));
    const uint32_t types[] = {layout->type_object, layout->type_string, layout->type_hash,  layout->type_struct,
                              layout->type_file,   layout->type_symbol, layout->type_match, layout->type_iclass};
    for (size_t index = 0; index < G_N_ELEMENTS(types); index++) {
        add_vague_object(&heap, types[index]);
        add_vague_object(&heap, types[index] | layout->array_is_embedded | layout->hash_is_large);
    }
    for (uint64_t imemo = 0; imemo < 16; imemo++)
        add_vague_object(&heap, layout->type_imemo | imemo << layout->flag_user_shift);
    for (size_t index = 0; index < G_N_ELEMENTS(DATA_TYPES); index++)
        add_data(&heap, DATA_TYPES[index], add_buffer(&heap));
    add_roots(&heap);
    vm_allocate(vm, 1 << 14); /* memory is read by the page, and the VM's struct as a whole */
    vm->build.globals.constant_end = vm->bytes->len;
    return heap;
}

int fuzz_holders(const uint8_t *data, size_t size)
{
    static struct example examples[RELEASE_COUNT];
    struct input input = {data, size};
    size_t release = take(&input, 1) % RELEASE_COUNT;
    if (!examples[release].vm)
        examples[release] = make_example(RELEASES[release]);

    struct vm vm = *examples[release].vm;
    g_autoptr(GByteArray) bytes = g_byte_array_append(g_byte_array_new(), vm.bytes->data, vm.bytes->len);
    vm.bytes = bytes;
    bool unchanged = input.size == 0;
    while (input.size > 0)
        change_vm(&vm, &input);

    struct heap_target target = {vm.build, VM_BIAS, &vm.memory, examples[release].variables, PRETENDED_BYTES, NULL};
    struct read_budget budget = read_budget_start(0, 0);
    g_autoptr(GError) error = NULL;
    g_autoptr(Profile) profile = holders_read(&target, "ruby", &budget, &error);
    g_assert((profile == NULL) != (error == NULL) && budget.bytes == 0);
    if (unchanged)
        g_assert_no_error(error);
    if (!profile)
        return 0;
    int64_t objects = profile_total(profile, (uint32_t)profile_find_type(profile, TYPE_HEAP_OBJECTS));
    g_assert(!unchanged || objects == (int64_t)examples[release].used);
    g_autoptr(GString) table = g_string_new(NULL);
    holders_add_table(table, profile, DEFAULT_HOLDERS);
    g_assert(g_utf8_validate(table->str, -1, NULL));
    return 0;
}
