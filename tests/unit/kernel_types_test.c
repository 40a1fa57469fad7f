/* The part of a kernel's BTF that the programs' relocations need. */
#include "loader/startup/kernel_types.h"

#include "support/expect.h"

TestSuite(kernel_types, .timeout = TEST_TIMEOUT_SECONDS);

static const struct btf_type *member_type(const struct btf *btf, const struct btf_type *type, size_t index)
{
    return btf__type_by_id(btf, btf_members(type)[index].type);
}

Test(kernel_types, a_struct_keeps_its_layout_and_all_that_it_holds_but_not_what_it_points_to)
{
    struct btf *kernel = btf__new_empty();
    int unused = btf__add_struct(kernel, "unused", 0);
    int number = btf__add_int(kernel, "int", 4, BTF_INT_SIGNED);
    int inner = btf__add_union(kernel, "inner", 4);
    btf__add_field(kernel, "counter", number, 0, 0);
    int array =
        btf__add_array(kernel, number, btf__add_volatile(kernel, btf__add_typedef(kernel, "inner_t", inner)), 3);
    int pointer = btf__add_ptr(kernel, unused);
    btf__add_struct(kernel, "task", 32);
    btf__add_field(kernel, "other", pointer, 0, 0);
    btf__add_field(kernel, "counters", array, 128, 0);
    btf__add_enum(kernel, "helper", 4);
    btf__add_enum_value(kernel, "HELPER", 7);

    struct btf *programs = btf__new_empty();
    btf__add_struct(programs, "task___old", 0);
    btf__add_enum(programs, "helper", 4);
    btf__add_struct(programs, "absent", 0);

    struct btf *used = kernel_types_used(kernel, programs);
    cr_assert(used);
    cr_expect_lt(btf__find_by_name(used, "unused"), 0);
    cr_expect_eq(btf_enum(btf__type_by_id(used, (uint32_t)btf__find_by_name(used, "helper")))->val, 7);
    const struct btf_type *task = btf__type_by_id(used, (uint32_t)btf__find_by_name(used, "task"));
    cr_expect_eq(task->size, 32);
    cr_expect(btf_is_ptr(member_type(used, task, 0)) && member_type(used, task, 0)->type == 0);
    cr_expect_eq(btf_member_bit_offset(task, 1), 128);
    cr_expect_eq(btf__resolve_size(used, btf_members(task)[1].type), 12);
    int element = btf__resolve_type(used, btf_array(member_type(used, task, 1))->type);
    cr_assert_eq(element, btf__find_by_name(used, "inner"));
    cr_expect(btf_is_int(member_type(used, btf__type_by_id(used, (uint32_t)element), 0)));
    btf__free(used);
    btf__free(programs);
    btf__free(kernel);
}
