/* What Ruby's marking starts from. */
#include "holders/scan/scanner.h"

enum {
    MAX_LIST_LENGTH = 1 << 20,
    ITEM_WORK_BYTES = 64,
};

/* The data of a variable that C defines is a pointer to the value. */
static void take_global(struct scanner *scanner, enum step step, uint64_t serial, uint64_t entry)
{
    const struct ruby_layout *layout = scanner->layout;
    uint64_t value = member_at(scanner, member_at(scanner, entry, layout->global_variable), layout->global_value);
    if (is_pointer(value) && !graph_node_at(scanner->graph, value))
        value = peek(scanner->walk, value);
    if (graph_node_at(scanner->graph, value))
        refer(scanner, label_of(step, serial), value);
}

static void take_finalizers(struct scanner *scanner, enum step step, G_GNUC_UNUSED uint64_t object, uint64_t list)
{
    refer(scanner, label_of(step, VM_ROOT_FINALIZERS), list);
}

static bool may_go_on(struct scanner *scanner, uint64_t item, uint32_t *length)
{
    return item && ++*length < MAX_LIST_LENGTH && read_budget_spend(scanner->graph->budget, ITEM_WORK_BYTES);
}

static void scan_exit_handlers(struct scanner *scanner)
{
    const struct ruby_layout *layout = scanner->layout;
    uint32_t length = 0;
    for (uint64_t handler = member_at(scanner, scanner->variables.exit_handlers, 0);
         may_go_on(scanner, handler, &length); handler = member_at(scanner, handler, layout->exit_handler_next))
        refer(scanner, label_of(VIA_VM, VM_ROOT_AT_EXIT), member_at(scanner, handler, layout->exit_handler_value));
}

/* The variables of rb_gc_register_address. */
static void scan_registered(struct scanner *scanner, uint64_t first)
{
    const struct ruby_layout *layout = scanner->layout;
    uint32_t length = 0;
    for (uint64_t item = first; may_go_on(scanner, item, &length);
         item = member_at(scanner, item, layout->registered_next))
        refer_as(scanner, VIA_NATIVE, member_at(scanner, member_at(scanner, item, layout->registered_variable), 0));
}

/* From Ruby 4.1 they are in an array. */
static void scan_registered_array(struct scanner *scanner, uint64_t array, uint64_t count)
{
    for (uint32_t index = 0, length = 0; index < count && may_go_on(scanner, array, &length); index++)
        refer_as(scanner, VIA_NATIVE, member_at(scanner, member_at(scanner, array, index * WORD), 0));
}

/* `kept` is the offset of the list of rb_gc_register_mark_object, if the struct has it. */
static void scan_vm_struct(struct scanner *scanner, uint64_t address, uint32_t size, uint32_t kept)
{
    refer_to_struct(scanner, VIA_VM, address, MIN(kept, size));
    if (!layout_has(kept))
        return;
    refer_to_struct(scanner, VIA_VM, address + kept + WORD, size - MIN(kept + WORD, size));
    refer_as(scanner, VIA_NATIVE, member_at(scanner, address, kept));
}

static void take_message(struct scanner *scanner, uint64_t basket)
{
    refer(scanner, label_of(VIA_VM, VM_ROOT_INBOX), member_at(scanner, basket, scanner->layout->basket_value));
}

static void take_port(struct scanner *scanner, G_GNUC_UNUSED enum step step, G_GNUC_UNUSED uint64_t id, uint64_t queue)
{
    const struct ruby_layout *layout = scanner->layout;
    uint32_t length = 0;
    for (uint64_t node = member_at(scanner, queue, layout->inbox_list);
         node != queue + layout->inbox_list && may_go_on(scanner, node, &length); node = member_at(scanner, node, 0))
        take_message(scanner, node - layout->basket_node);
}

/* Messages that it has yet to receive are in a ring or, from Ruby 4.0, in a list and then in one for each port. */
static void scan_inbox(struct scanner *scanner, uint64_t ractor)
{
    const struct ruby_layout *layout = scanner->layout;
    if (layout_has(layout->ractor_ports)) {
        take_port(scanner, VIA_VM, 0, member_at(scanner, ractor, layout->ractor_inbox));
        each_in_table(scanner, member_at(scanner, ractor, layout->ractor_ports), VIA_VM, take_port);
        return;
    }
    uint64_t ring = ractor + layout->ractor_inbox, baskets = member_at(scanner, ring, layout->inbox_baskets);
    uint64_t first = count_at(scanner, ring, layout->inbox_first);
    uint32_t capacity = count_at(scanner, ring, layout->inbox_capacity);
    uint32_t count = MIN(count_at(scanner, ring, layout->inbox_count), capacity);
    for (uint32_t index = 0, length = 0; index < count && may_go_on(scanner, baskets, &length); index++)
        take_message(scanner, baskets + (first + index) % capacity * layout->basket_size);
}

static void scan_threads(struct scanner *scanner)
{
    const struct ruby_layout *layout = scanner->layout;
    g_autoptr(GArray) threads = walker_threads(scanner->walk);
    uint64_t last_ractor = 0;
    for (guint index = 0; index < threads->len; index++) {
        uint64_t thread = g_array_index(threads, uint64_t, index);
        uint64_t ractor = member_at(scanner, thread, layout->thread_ractor);
        refer_as(scanner, VIA_THREAD, member_at(scanner, thread, layout->thread_self));
        if (ractor != last_ractor) {
            each_in_id_table(scanner, member_at(scanner, ractor, layout->ractor_locals), VIA_RACTOR_LOCAL,
                             take_by_serial);
            scan_inbox(scanner, ractor);
            scan_vm_struct(scanner, ractor, layout->ractor_locals, layout->ractor_kept_objects);
            refer_to_words(scanner, label_of(VIA_NATIVE, 0), member_at(scanner, ractor, layout->ractor_marks),
                           member_at(scanner, ractor, layout->ractor_mark_count));
        }
        last_ractor = ractor;
    }
}

/* The objects of rb_gc_register_mark_object, and the table of symbols among them, are in one list of the VM's. */
static void scan_vm(struct scanner *scanner)
{
    const struct ruby_layout *layout = scanner->layout;
    struct walk *walk = scanner->walk;
    uint64_t vm = walk->vm.address;
    refer(scanner, label_of(VIA_VM, VM_ROOT_SYMBOLS), peek(walk, walk->bias + walk->build.globals.symbol_table));
    refer_to_struct(scanner, VIA_VM, member_at(scanner, vm, layout->vm_root_box), layout->box_size);
    refer_to_struct(scanner, VIA_VM, member_at(scanner, vm, layout->vm_main_box), layout->box_size);
    scan_vm_struct(scanner, vm, layout->vm_size, layout->vm_kept_objects);
    uint64_t registered = member_at(scanner, vm, layout->vm_registered);
    if (layout_has(layout->vm_registered_count))
        scan_registered_array(scanner, registered, member_at(scanner, vm, layout->vm_registered_count));
    else
        scan_registered(scanner, registered);
    scan_registered(scanner, member_at(scanner, walk->vm.objspace, layout->gc_registered));
}

void scan_roots(struct scanner *scanner)
{
    const struct ruby_layout *layout = scanner->layout;
    struct walk *walk = scanner->walk;
    uint64_t main = member_at(scanner, main_thread_of(walk), layout->thread_top_self);
    refer_as(scanner, VIA_OBJECT_CLASS, walk_real_class(walk, member_at(scanner, main, layout->object_class)));
    refer_as(scanner, VIA_MAIN, main);
    scan_threads(scanner);
    g_autoptr(GArray) objspaces = walker_objspaces(walk);
    for (guint index = 0; index < objspaces->len; index++)
        each_in_table(scanner, member_at(scanner, g_array_index(objspaces, uint64_t, index), layout->gc_finalizers),
                      VIA_VM, take_finalizers);
    each_in_id_table(scanner, member_at(scanner, scanner->variables.globals, 0), VIA_GLOBAL, take_global);
    scan_exit_handlers(scanner);
    scan_vm(scanner);
}
