/* An extension that holds one object in its struct, one behind a pointer from there, and one in a C variable.
 * It also has a list, which it marks as far as the first `false`. */
#include <ruby.h>

struct node {
    struct node *next;
    VALUE object;
    VALUE zero; /* fills the smallest block of malloc, which then has no stale word */
};

struct vault {
    VALUE near;
    VALUE *far;
    struct node *list;
};

static VALUE registered;

static void mark(void *data)
{
    const struct vault *vault = data;
    rb_gc_mark(vault->near);
    if (vault->far)
        rb_gc_mark(*vault->far);
    for (const struct node *node = vault->list; node && node->object; node = node->next)
        rb_gc_mark(node->object);
}

static const rb_data_type_t TYPE = {.wrap_struct_name = "vault", .function = {.dmark = mark}};

static VALUE make(VALUE class, VALUE near, VALUE far, VALUE global)
{
    struct vault *vault;
    VALUE object = TypedData_Make_Struct(class, struct vault, &TYPE, vault);
    vault->near = near;
    vault->far = ZALLOC_N(VALUE, 3);
    *vault->far = far;
    registered = global;
    return object;
}

static VALUE push(VALUE self, VALUE object)
{
    struct vault *vault = rb_check_typeddata(self, &TYPE);
    struct node *node = ZALLOC(struct node);
    *node = (struct node){vault->list, object, 0};
    vault->list = node;
    return self;
}

void Init_vault(void);

void Init_vault(void)
{
    VALUE class = rb_define_class("Vault", rb_cObject);
    rb_undef_alloc_func(class);
    rb_define_singleton_method(class, "make", make, 3);
    rb_define_method(class, "<<", push, 1);
    rb_gc_register_address(&registered);
}
