#include "vm.h"

#include <string.h>

#define LAYOUT (&vm->build.layout)

enum {
    WORD = 8,
    SLOT = 40,
    PAGE = 4096,
    STRUCT_BYTES = 1024,
    BIG_STRUCT_BYTES = 4096,
    FIRST_SERIAL = 598, /* the live check asks for the 600th */
    MAX_SHAPES = 64,
    ENVIRONMENT_WORDS = 5, /* two of them locals */
    LINE_BLOCK_WORDS = 512,
};

const char *const VM_RELEASES[VM_RELEASE_COUNT] = {"2.5.9", "2.7.8", "3.1.2", "3.2.2", "3.3.8", "3.4.8", "4.0.0"};

struct layout vm_layout(const char *release)
{
    struct ruby_version version;
    ruby_version_parse(release, &version);
    g_autoptr(GArray) tables = layout_builtins_for(version);
    g_assert(tables->len > 0);
    return g_array_index(tables, struct layout, 0);
}

static bool holds(const struct vm *vm, uint64_t address, size_t size)
{
    return address >= VM_BIAS && size <= vm->bytes->len && address - VM_BIAS <= vm->bytes->len - size;
}

static bool read_vm(const struct memory *memory, uint64_t address, void *buffer, size_t size)
{
    struct vm *vm = (struct vm *)memory;
    vm->reads++;
    if (!holds(vm, address, size) || (address < vm->hole_end && address + size > vm->hole_start))
        return false;
    memcpy(buffer, vm->bytes->data + (address - VM_BIAS), size);
    return true;
}

uint64_t vm_allocate(struct vm *vm, size_t size)
{
    guint start = vm->bytes->len;
    g_byte_array_set_size(vm->bytes, start + (guint)(size / WORD + 1) * WORD);
    memset(vm->bytes->data + start, 0, vm->bytes->len - start);
    return (uint64_t)VM_BIAS + start;
}

void vm_write(struct vm *vm, uint64_t address, const void *bytes, size_t size)
{
    g_assert(holds(vm, address, size));
    memcpy(vm->bytes->data + (address - VM_BIAS), bytes, size);
    address -= address % WORD;
    g_array_append_val(vm->written, address);
}

void vm_put(struct vm *vm, uint64_t address, uint64_t value)
{
    vm_write(vm, address, &value, sizeof(value));
}

static void put32(struct vm *vm, uint64_t address, uint32_t value)
{
    vm_write(vm, address, &value, sizeof(value));
}

uint64_t vm_get(const struct vm *vm, uint64_t address)
{
    uint64_t value;
    g_assert(holds(vm, address, sizeof(value)));
    memcpy(&value, vm->bytes->data + (address - VM_BIAS), sizeof(value));
    return value;
}

void vm_put_bits(struct vm *vm, uint64_t base, uint64_t bit, uint32_t width, uint64_t value)
{
    uint64_t address = base + bit / 64 * WORD;
    uint64_t mask = ((UINT64_C(1) << width) - 1) << bit % 64;
    vm_put(vm, address, (vm_get(vm, address) & ~mask) | value << bit % 64);
}

void vm_hide(struct vm *vm, uint64_t address, size_t size)
{
    vm->hole_start = address;
    vm->hole_end = address + size;
}

static uint64_t new_object(struct vm *vm, uint64_t flags, size_t size)
{
    uint64_t object = vm_allocate(vm, size);
    vm_put(vm, object, flags);
    return object;
}

uint64_t vm_imemo(struct vm *vm, uint32_t kind)
{
    return new_object(vm, LAYOUT->type_imemo | (uint64_t)kind << LAYOUT->flag_user_shift, SLOT);
}

uint64_t vm_string(struct vm *vm, const char *text)
{
    uint64_t length = strlen(text);
    uint64_t flags = LAYOUT->type_string | (uint64_t)VM_UTF8 << LAYOUT->string_encoding_shift;
    uint64_t string = vm_allocate(vm, SLOT);
    uint64_t bytes = string + LAYOUT->string_embedded;
    if (LAYOUT->string_embedded + length >= SLOT) {
        flags |= LAYOUT->string_on_heap;
        bytes = vm_allocate(vm, length);
        vm_put(vm, string + LAYOUT->string_length, length);
        vm_put(vm, string + LAYOUT->string_pointer, bytes);
    } else if (layout_has(LAYOUT->string_embedded_length)) {
        vm_put(vm, string + LAYOUT->string_embedded_length, length);
    } else {
        flags |= length << LAYOUT->string_length_shift;
    }
    vm_put(vm, string, flags);
    vm_write(vm, bytes, text, length);
    return string;
}

static uint64_t array_at(struct vm *vm, uint64_t entries, size_t count)
{
    uint64_t array = new_object(vm, LAYOUT->type_array, SLOT);
    vm_put(vm, array + LAYOUT->array_length, count);
    vm_put(vm, array + LAYOUT->array_pointer, entries);
    return array;
}

uint64_t vm_array(struct vm *vm, const uint64_t *entries, size_t count)
{
    uint64_t flags = LAYOUT->type_array | LAYOUT->array_is_embedded | count << LAYOUT->array_length_shift;
    uint64_t array = new_object(vm, flags, SLOT);
    for (size_t index = 0; index < count; index++)
        vm_put(vm, array + LAYOUT->array_embedded + index * WORD, entries[index]);
    return array;
}

/* Gives the symbol's ID. */
static uint64_t intern(struct vm *vm, const char *name)
{
    bool is_operator = g_ascii_ispunct(name[0]) && !name[1];
    uint64_t serial = is_operator ? (uint8_t)name[0] : vm->next_serial++;
    g_assert(serial / SYMBOLS_A_CHUNK < G_N_ELEMENTS(vm->symbols));
    vm_put(vm, vm->symbols[serial / SYMBOLS_A_CHUNK] + serial % SYMBOLS_A_CHUNK * 2 * WORD, vm_string(vm, name));
    return is_operator ? serial : serial << LAYOUT->id_scope_shift | 1;
}

static uint64_t extension_of(const struct vm *vm, uint64_t class)
{
    return layout_has(LAYOUT->class_ext_pointer) ? vm_get(vm, class + LAYOUT->class_ext_pointer)
                                                 : class + LAYOUT->class_size;
}

static void set_in_table(struct vm *vm, uint64_t class, uint64_t id, uint64_t value, uint32_t others)
{
    uint64_t table = vm_allocate(vm, LAYOUT->table_entries + WORD);
    uint64_t entries = vm_allocate(vm, (size_t)(others + 1) * LAYOUT->table_entry_size);
    uint64_t entry = entries + (uint64_t)others * LAYOUT->table_entry_size;
    vm_put(vm, extension_of(vm, class) + LAYOUT->class_ivar_table, table);
    vm_put(vm, table + LAYOUT->table_start, 0);
    vm_put(vm, table + LAYOUT->table_bound, others + 1);
    vm_put(vm, table + LAYOUT->table_entries, entries);
    vm_put(vm, entry + LAYOUT->table_entry_hash, id);
    vm_put(vm, entry + LAYOUT->table_entry_key, id);
    vm_put(vm, entry + LAYOUT->table_entry_value, value);
}

/* The search goes from the newest shape to the oldest, so here the others come later. */
static void set_under_shape(struct vm *vm, uint64_t class, uint64_t id, uint64_t value, uint32_t others)
{
    uint64_t values = vm_allocate(vm, (size_t)(others + 1) * WORD);
    vm_put(vm, extension_of(vm, class) + LAYOUT->class_ivar_values, values);
    vm_put(vm, values, value);
    uint32_t parent = UINT32_MAX;
    for (uint32_t index = 0; index <= others; index++) {
        g_assert(vm->next_shape < MAX_SHAPES);
        uint64_t shape = vm->shapes + (uint64_t)vm->next_shape * LAYOUT->shape_size;
        vm_put(vm, shape + LAYOUT->shape_name, index == 0 ? id : 0);
        put32(vm, shape + LAYOUT->shape_next_index, index + 1);
        put32(vm, shape + LAYOUT->shape_parent, parent);
        parent = vm->next_shape++;
    }
    put32(vm, class + sizeof(uint32_t), parent);
}

static void set_hidden_ivar(struct vm *vm, uint64_t class, uint64_t serial, uint64_t value, uint32_t others)
{
    uint64_t id = serial << LAYOUT->id_scope_shift | 1;
    if (layout_has(LAYOUT->class_ivar_table))
        set_in_table(vm, class, id, value, others);
    else
        set_under_shape(vm, class, id, value, others);
}

static uint64_t new_class(struct vm *vm, uint64_t flags)
{
    uint64_t class = new_object(vm, LAYOUT->type_class | flags, LAYOUT->class_size + STRUCT_BYTES / 4);
    if (layout_has(LAYOUT->class_ext_pointer))
        vm_put(vm, class + LAYOUT->class_ext_pointer, vm_allocate(vm, STRUCT_BYTES / 4));
    return class;
}

void vm_name_class(struct vm *vm, uint64_t class, const char *name, uint32_t ivars)
{
    if (layout_has(LAYOUT->class_path)) {
        vm_put(vm, extension_of(vm, class) + LAYOUT->class_path, vm_string(vm, name ? name : "#<Class:0x01>"));
        vm_put_bits(vm, extension_of(vm, class), LAYOUT->class_path_permanent, 1, name != NULL);
    } else if (name) {
        set_hidden_ivar(vm, class, vm->build.globals.class_path_serial, vm_string(vm, name), ivars);
    }
}

uint64_t vm_class(struct vm *vm, const char *name, uint32_t ivars)
{
    uint64_t class = new_class(vm, 0);
    vm_name_class(vm, class, name, ivars);
    return class;
}

uint64_t vm_singleton_class(struct vm *vm, uint64_t object)
{
    uint64_t class = new_class(vm, LAYOUT->flag_singleton);
    vm_put(vm, object + WORD, class);
    if (layout_has(LAYOUT->class_attached))
        vm_put(vm, extension_of(vm, class) + LAYOUT->class_attached, object);
    else
        set_hidden_ivar(vm, class, vm->build.globals.attached_serial, object, 0);
    return class;
}

void vm_redefine(struct vm *vm, uint64_t method_entry)
{
    uint64_t definition = vm_get(vm, method_entry + LAYOUT->method_definition);
    if (layout_has(LAYOUT->definition_serial))
        vm_put(vm, definition + LAYOUT->definition_serial, ++vm->next_definition);
}

uint64_t vm_method_entry(struct vm *vm, uint64_t owner, const char *name, uint64_t c_function)
{
    uint64_t entry = vm_imemo(vm, LAYOUT->imemo_method_entry);
    uint64_t definition = vm_allocate(vm, WALK_DEFINITION_BYTES);
    vm_put(vm, entry + LAYOUT->method_owner, owner);
    vm_put(vm, entry + LAYOUT->method_definition, definition);
    vm_redefine(vm, entry);
    if (c_function) {
        vm_put_bits(vm, definition, LAYOUT->definition_type, 4, LAYOUT->definition_type_cfunc);
        vm_put(vm, definition + LAYOUT->definition_function, c_function);
    }
    if (name)
        vm_put(vm, definition + LAYOUT->definition_id, intern(vm, name));
    return entry;
}

uint64_t vm_body(const struct vm *vm, uint64_t iseq)
{
    return vm_get(vm, iseq + LAYOUT->iseq_body);
}

/* Ranks of 7 bits, nine to a word, for the first positions; then blocks of bits with their running counts. */
static uint64_t succinct_index(struct vm *vm, const uint32_t *starts, uint32_t count, uint32_t code_words)
{
    uint64_t direct = (uint64_t)LAYOUT->line_index_blocks / WORD * 9;
    uint64_t index = vm_allocate(vm, LAYOUT->line_index_blocks +
                                         (size_t)(code_words / LINE_BLOCK_WORDS + 1) * LAYOUT->line_block_size);
    uint32_t rank = 0;
    uint32_t block_rank = 0;
    for (uint64_t position = 0; position < code_words; position++) {
        bool starts_run = rank < count && starts[rank] == position;
        if (position < direct) {
            rank += starts_run;
            vm_put_bits(vm, index + position / 9 * WORD, position % 9 * 7, 7, rank);
            continue;
        }
        uint64_t within = (position - direct) % LINE_BLOCK_WORDS;
        uint64_t block =
            index + LAYOUT->line_index_blocks + (position - direct) / LINE_BLOCK_WORDS * LAYOUT->line_block_size;
        if (within == 0) {
            block_rank = rank;
            put32(vm, block + LAYOUT->line_block_rank, rank);
        } else if (within % 64 == 0) {
            vm_put_bits(vm, block + LAYOUT->line_block_ranks, (within / 64 - 1) * 9, 9, rank - block_rank);
        }
        if (starts_run)
            vm_put_bits(vm, block + LAYOUT->line_block_bits, within, 1, 1);
        rank += starts_run;
    }
    return index;
}

void vm_set_lines(struct vm *vm, uint64_t iseq, const uint32_t *starts, uint32_t count, uint32_t first_line,
                  uint32_t code_words)
{
    uint64_t body = vm_body(vm, iseq);
    uint64_t lines = vm_allocate(vm, (size_t)count * LAYOUT->line_size);
    for (uint32_t run = 0; run < count; run++) {
        uint64_t entry = lines + (uint64_t)run * LAYOUT->line_size;
        put32(vm, entry + LAYOUT->line_number, first_line + run);
        if (!layout_has(LAYOUT->body_line_index))
            put32(vm, entry + LAYOUT->line_position, starts[run]);
    }
    vm_put(vm, body + LAYOUT->body_code, vm_allocate(vm, (size_t)code_words * WORD));
    put32(vm, body + LAYOUT->body_code_size, code_words);
    vm_put(vm, body + LAYOUT->body_lines, lines);
    put32(vm, body + LAYOUT->body_line_count, count);
    if (layout_has(LAYOUT->body_line_index))
        vm_put(vm, body + LAYOUT->body_line_index, succinct_index(vm, starts, count, code_words));
}

uint64_t vm_iseq(struct vm *vm, uint32_t type, const char *label, const char *path, uint32_t first_line,
                 uint64_t parent)
{
    uint64_t iseq = vm_imemo(vm, LAYOUT->imemo_iseq);
    uint64_t body = vm_allocate(vm, STRUCT_BYTES / 2);
    vm_put(vm, iseq + LAYOUT->iseq_body, body);
    put32(vm, body + LAYOUT->body_type, type);
    vm_put(vm, body + LAYOUT->body_label, vm_string(vm, label));
    vm_put(vm, body + LAYOUT->body_path, vm_string(vm, path));
    vm_put(vm, body + LAYOUT->body_parent, parent);
    if (layout_has(LAYOUT->body_attributes))
        put32(vm, body + LAYOUT->body_attributes, 0);
    put32(vm, body + LAYOUT->body_first_line, LAYOUT->body_first_line_size == WORD ? first_line << 1 | 1 : first_line);
    vm_set_lines(vm, iseq, (const uint32_t[]){0, 2, 4, 6}, VM_CODE_WORDS / 2, first_line, VM_CODE_WORDS);
    return iseq;
}

uint64_t vm_pc_after(const struct vm *vm, uint64_t iseq, uint32_t word)
{
    return vm_get(vm, vm_body(vm, iseq) + LAYOUT->body_code) + (uint64_t)(word + 1) * WORD;
}

uint64_t vm_push(struct vm *vm, struct vm_thread *thread, uint64_t iseq, uint64_t method_entry, uint64_t outer)
{
    uint64_t flags = outer ? LAYOUT->env_magic_block : LAYOUT->env_magic_method | LAYOUT->env_local;
    if (!iseq)
        flags = LAYOUT->env_magic_cfunc | LAYOUT->env_c_frame | LAYOUT->env_local;
    thread->ep += (uint64_t)ENVIRONMENT_WORDS * WORD;
    thread->frame -= LAYOUT->frame_size;
    g_assert(thread->ep < thread->frame);

    vm_put(vm, thread->ep, flags);
    vm_put(vm, thread->ep - WORD, outer ? outer | 1 : 0);
    vm_put(vm, thread->ep - WORD - WORD, method_entry);
    for (uint32_t offset = 0; offset < LAYOUT->frame_size; offset += WORD)
        vm_put(vm, thread->frame + offset, vm->address); /* for self and the like, which are never 0 */
    vm_put(vm, thread->frame + LAYOUT->frame_iseq, iseq);
    vm_put(vm, thread->frame + LAYOUT->frame_pc, iseq ? vm_pc_after(vm, iseq, 2) : 0);
    vm_put(vm, thread->frame + LAYOUT->frame_ep, thread->ep);
    vm_put(vm, thread->ec + LAYOUT->ec_frame, thread->frame);
    return thread->ep;
}

uint64_t vm_call(struct vm *vm, uint64_t owner, const char *name)
{
    uint64_t iseq = vm_iseq(vm, LAYOUT->iseq_type_method, name, "/app.rb", 10, 0);
    vm_push(vm, &vm->main, iseq, vm_method_entry(vm, owner, NULL, 0), 0);
    return iseq;
}

static uint64_t new_list(struct vm *vm, uint64_t head)
{
    vm_put(vm, head, head);
    vm_put(vm, head + WORD, head);
    return head;
}

static void append_node(struct vm *vm, uint64_t head, uint64_t node)
{
    uint64_t last = vm_get(vm, head + WORD);
    vm_put(vm, node, head);
    vm_put(vm, node + WORD, last);
    vm_put(vm, last, node);
    vm_put(vm, head + WORD, node);
}

static uint64_t new_proc(struct vm *vm, uint64_t block)
{
    uint64_t proc = new_object(vm, LAYOUT->type_data, SLOT);
    uint64_t data = vm_allocate(vm, SLOT);
    vm_put(vm, proc + LAYOUT->data_pointer, data);
    vm_put(vm, data + LAYOUT->proc_iseq, block);
    put32(vm, data + LAYOUT->proc_block_type, LAYOUT->block_type_iseq);
    return proc;
}

struct vm_thread vm_thread(struct vm *vm, const char *name, uint64_t block, uint32_t frames)
{
    struct vm_thread thread = {.address = vm_allocate(vm, LAYOUT->thread_size)};
    thread.ec = vm_allocate(vm, LAYOUT->ec_thread + WORD);
    thread.pthread = vm_allocate(vm, BIG_STRUCT_BYTES);
    uint64_t native = thread.address;
    if (layout_has(LAYOUT->thread_native)) {
        native = vm_allocate(vm, SLOT);
        vm_put(vm, thread.address + LAYOUT->thread_native, native);
    }
    vm_put(vm, native + LAYOUT->thread_pthread, thread.pthread);
    if (layout_has(LAYOUT->thread_tid))
        put32(vm, native + LAYOUT->thread_tid, ++vm->next_tid);
    if (layout_has(LAYOUT->thread_dedicated))
        vm_put_bits(vm, thread.address, LAYOUT->thread_dedicated, 1, 1);
    if (layout_has(LAYOUT->thread_ractor))
        vm_put(vm, thread.address + LAYOUT->thread_ractor, vm->ractor);
    vm_put(vm, thread.address + LAYOUT->thread_vm, vm->address);
    vm_put(vm, thread.address + LAYOUT->thread_ec, thread.ec);
    vm_put(vm, thread.address + LAYOUT->thread_name, name ? vm_string(vm, name) : LAYOUT->nil);
    vm_put(vm, thread.address + LAYOUT->thread_proc, block ? new_proc(vm, block) : 0);
    append_node(vm, vm->thread_list, thread.address + LAYOUT->thread_node);

    size_t size = (frames + 2) * ((size_t)LAYOUT->frame_size + (size_t)ENVIRONMENT_WORDS * WORD);
    thread.ep = vm_allocate(vm, size);
    thread.frame = thread.ep + size;
    vm_put(vm, thread.ec + LAYOUT->ec_stack, thread.ep);
    vm_put(vm, thread.ec + LAYOUT->ec_stack_size, size / WORD);
    vm_put(vm, thread.ec + LAYOUT->ec_thread, thread.address);
    vm_push(vm, &thread, vm_iseq(vm, 0, "<main>", "ruby", 0, 0), 0, 0);
    return thread;
}

static void boot_symbols(struct vm *vm)
{
    uint64_t chunks[G_N_ELEMENTS(vm->symbols)];
    for (size_t index = 0; index < G_N_ELEMENTS(chunks); index++) {
        vm->symbols[index] = vm_allocate(vm, (size_t)SYMBOLS_A_CHUNK * 2 * WORD);
        chunks[index] = array_at(vm, vm->symbols[index], (size_t)SYMBOLS_A_CHUNK * 2);
    }
    vm_put(vm, VM_BIAS + VM_SYMBOL_TABLE, vm_array(vm, chunks, G_N_ELEMENTS(chunks)));
    vm->next_serial = FIRST_SERIAL;
    vm->build.globals.class_path_serial = (uint32_t)(intern(vm, "__classpath__") >> LAYOUT->id_scope_shift);
    vm->build.globals.attached_serial = (uint32_t)(intern(vm, "__attached__") >> LAYOUT->id_scope_shift);
    intern(vm, "initialize");
    intern(vm, "+");
    intern(vm, "~");
}

static void boot_shape_tree(struct vm *vm)
{
    uint64_t tree = VM_BIAS + VM_SHAPE_TREE;
    vm->build.globals.shape_tree = VM_SHAPE_TREE;
    if (LAYOUT->shape_tree_is_pointer) {
        tree = vm_allocate(vm, SLOT);
        vm_put(vm, VM_BIAS + VM_SHAPE_TREE, tree);
    }
    vm_put(vm, tree + LAYOUT->shape_tree_list, vm->shapes);
    vm_put(vm, tree + LAYOUT->shape_tree_root, vm->shapes);
}

static void boot_shapes(struct vm *vm)
{
    uint64_t room = vm_allocate(vm, PAGE + (size_t)MAX_SHAPES * LAYOUT->shape_size);
    vm->shapes = room + -room % PAGE;
    put32(vm, vm->shapes + LAYOUT->shape_parent, UINT32_MAX);
    vm->next_shape = 1;
    if (layout_has(LAYOUT->shape_type_complex)) {
        vm->build.globals.complex_shape = vm->next_shape++;
        uint64_t shape = vm->shapes + (uint64_t)vm->build.globals.complex_shape * LAYOUT->shape_size;
        vm_write(vm, shape + LAYOUT->shape_type, &(uint8_t){(uint8_t)LAYOUT->shape_type_complex}, 1);
    }
    if (layout_has(LAYOUT->vm_shapes))
        vm_put(vm, vm->address + LAYOUT->vm_shapes, vm->shapes);
    else
        boot_shape_tree(vm);
}

static void boot_threads(struct vm *vm, uint32_t frames)
{
    if (layout_has(LAYOUT->vm_ractors)) {
        vm->ractor = vm_allocate(vm, STRUCT_BYTES);
        append_node(vm, new_list(vm, vm->address + LAYOUT->vm_ractors), vm->ractor + LAYOUT->ractor_node);
    }
    vm->thread_list = new_list(vm, vm->ractor ? vm->ractor + LAYOUT->ractor_threads : vm->address + LAYOUT->vm_threads);
    vm->main = vm_thread(vm, NULL, 0, frames);
    vm_put(vm, vm->address + LAYOUT->vm_main_thread, vm->main.address);
    if (vm->ractor)
        vm_put(vm, vm->ractor + LAYOUT->ractor_running_ec, vm->main.ec);
}

struct vm *vm_new(const char *release, uint32_t frames)
{
    struct vm *vm = g_new0(struct vm, 1);
    vm->memory = (struct memory){.read = read_vm, .fd = -1};
    vm->build.layout = vm_layout(release).fields;
    vm->build.globals = (struct vm_globals){
        .vm_pointer = VM_POINTER, .symbol_table = VM_SYMBOL_TABLE, .constant_end = VM_CONSTANTS_END};
    vm->bytes = g_byte_array_new();
    vm->written = g_array_new(FALSE, FALSE, sizeof(uint64_t));

    vm_allocate(vm, VM_VARIABLES_END);
    vm->address = vm_allocate(vm, BIG_STRUCT_BYTES);
    vm->objspace = vm_allocate(vm, BIG_STRUCT_BYTES);
    vm_put(vm, VM_BIAS + VM_POINTER, vm->address);
    vm_put(vm, vm->address + LAYOUT->vm_objspace, vm->objspace);
    vm_put_bits(vm, vm->objspace, LAYOUT->gc_mode, 2, 0);
    vm_collect(vm, true);
    if (layout_has(LAYOUT->shape_capacity))
        boot_shapes(vm);
    boot_symbols(vm);
    boot_threads(vm, frames);

    uint64_t self = new_object(vm, LAYOUT->type_data, SLOT);
    uint64_t class = vm_class(vm, "RubyVM", 0);
    vm_singleton_class(vm, class);
    vm_put(vm, self + WORD, class);
    vm_put(vm, vm->address, self);
    return vm;
}

void vm_free(struct vm *vm)
{
    if (!vm)
        return;
    g_byte_array_unref(vm->bytes);
    g_array_unref(vm->written);
    g_free(vm);
}

void vm_collect(struct vm *vm, bool major)
{
    uint64_t all = vm->objspace + LAYOUT->gc_count;
    uint64_t kind = vm->objspace + (major ? LAYOUT->gc_major_count : LAYOUT->gc_minor_count);
    vm_put(vm, all, vm_get(vm, all) + 1);
    vm_put(vm, kind, vm_get(vm, kind) + 1);
}

void vm_run_example(struct vm *vm)
{
    struct vm_thread *thread = &vm->main;
    uint64_t script = vm_iseq(vm, 0, "<main>", "", 0, 0);
    const uint64_t paths[] = {vm_string(vm, "run.rb"), vm_string(vm, "/srv/a/long/way/down/run.rb")};
    vm_put(vm, vm_body(vm, script) + LAYOUT->body_path, vm_array(vm, paths, G_N_ELEMENTS(paths)));
    vm_push(vm, thread, script, vm_imemo(vm, LAYOUT->imemo_cref), 0);

    uint64_t cart = vm_class(vm, "Shop::Cart", 2);
    vm_call(vm, vm_singleton_class(vm, cart), "open");
    uint64_t total = vm_call(vm, cart, "total");
    uint64_t total_ep = thread->ep;
    vm_push(vm, thread, 0, vm_method_entry(vm, vm_class(vm, "Array", 0), "each", VM_BIAS + WORD), 0);
    uint64_t block = vm_iseq(vm, LAYOUT->iseq_type_block, "block in total", "/app.rb", 20, total);
    uint64_t block_ep = vm_push(vm, thread, block, 0, total_ep);
    uint64_t inner = vm_iseq(vm, LAYOUT->iseq_type_block, "block (2 levels) in total", "/app.rb", 30, block);
    uint64_t inner_ep = vm_push(vm, thread, inner, 0, block_ep);
    vm_push(vm, thread, vm_iseq(vm, LAYOUT->iseq_type_rescue, "rescue in block", "/app.rb", 40, inner), 0, inner_ep);

    uint64_t long_one = vm_iseq(vm, LAYOUT->iseq_type_method, "anonymous", "/app.rb", 50, 0);
    vm_set_lines(vm, long_one, (const uint32_t[]){0, 60, 130}, 3, 50, 140);
    uint64_t svar = vm_imemo(vm, LAYOUT->imemo_svar);
    vm_put(vm, svar + LAYOUT->svar_method_entry, vm_method_entry(vm, vm_class(vm, NULL, 0), NULL, 0));
    vm_push(vm, thread, long_one, svar, 0);
    vm_put(vm, thread->frame + LAYOUT->frame_pc, vm_pc_after(vm, long_one, 135));
    vm_push(vm, thread, 0, vm_method_entry(vm, vm_class(vm, "Integer", 0), "+", VM_BIAS + WORD), 0);

    struct vm_thread worker = vm_thread(vm, "worker", block, 1);
    vm_push(vm, &worker, block, 0, total_ep);
    vm_thread(vm, NULL, inner, 0);
}
