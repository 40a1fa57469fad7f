/* An extension that holds one object in its struct, one behind a pointer from there, and one in a C variable. */
#include <ruby.h>

struct vault {
    VALUE near;
    VALUE *far;
};

static VALUE registered;

static void mark(void *data)
{
    const struct vault *vault = data;
    rb_gc_mark(vault->near);
    if (vault->far)
        rb_gc_mark(*vault->far);
}

static const rb_data_type_t TYPE = {.wrap_struct_name = "vault", .function = {.dmark = mark}};

static VALUE make(VALUE class, VALUE near, VALUE far, VALUE global)
{
    struct vault *vault;
    VALUE object = TypedData_Make_Struct(class, struct vault, &TYPE, vault);
    vault->near = near;
    vault->far = ZALLOC(VALUE);
    *vault->far = far;
    registered = global;
    return object;
}

void Init_vault(void);

void Init_vault(void)
{
    VALUE class = rb_define_class("Vault", rb_cObject);
    rb_undef_alloc_func(class);
    rb_define_singleton_method(class, "make", make, 3);
    rb_gc_register_address(&registered);
}
