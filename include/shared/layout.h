/* A Ruby version as data: the offsets, sizes and constants that the walker reads in place of version checks.
 *
 * Each field names where its value stands in a Ruby's DWARF, and that is the only way a value is ever made.
 * Alternatives, for names that changed between versions, are separated by "|"; the first that exists wins.
 *
 *   OFFSET  byte offset of a member      SIZE   size of a type or a member
 *   BIT     bit offset of a bit-field    VALUE  value of an enumerator
 *
 * The exception is a behaviour that no type shows. Its field is a SERIES: 1 in the series from the first to the last
 * that it names, else 0. It follows from the layout's release, and is not stored in a layout file.
 *
 * An OPTIONAL field that a Ruby lacks is LAYOUT_ABSENT. Its absence selects the code for that Ruby, or costs the
 * features that need it (see src/ruby/layout/features.c).
 * Stored layout files must stay readable, so a field is never renamed, and a new one is ADDED: an optional field that
 * a file from before it takes from the built-in tables (see layout_upgrade).
 *
 * Fields that only user space reads stand last, so that those of a sample share few cache lines. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define LAYOUT_ABSENT UINT32_MAX

/* clang-format off */
#define RUBY_LAYOUT_FIELDS(F) \
    F(nil,                    VALUE,  REQUIRED, "RUBY_Qnil") \
    F(type_mask,              VALUE,  REQUIRED, "RUBY_T_MASK") \
    F(type_class,             VALUE,  REQUIRED, "RUBY_T_CLASS") \
    F(type_module,            VALUE,  REQUIRED, "RUBY_T_MODULE") \
    F(type_string,            VALUE,  REQUIRED, "RUBY_T_STRING") \
    F(type_array,             VALUE,  REQUIRED, "RUBY_T_ARRAY") \
    F(type_data,              VALUE,  REQUIRED, "RUBY_T_DATA") \
    F(type_imemo,             VALUE,  REQUIRED, "RUBY_T_IMEMO") \
    F(flag_promoted,          VALUE,  REQUIRED, "RUBY_FL_PROMOTED") \
    F(flag_singleton,         VALUE,  REQUIRED, "RUBY_FL_SINGLETON") \
    F(flag_user_shift,        VALUE,  REQUIRED, "RUBY_FL_USHIFT") \
    F(imemo_iseq,             VALUE,  REQUIRED, "imemo_iseq") \
    F(imemo_method_entry,     VALUE,  REQUIRED, "imemo_ment") \
    F(imemo_cref,             VALUE,  REQUIRED, "imemo_cref") \
    F(imemo_svar,             VALUE,  REQUIRED, "imemo_svar") \
    F(data_pointer,           OFFSET, REQUIRED, "RTypedData.data") \
    \
    F(string_on_heap,         VALUE,  REQUIRED, "RSTRING_NOEMBED") \
    F(string_length,          OFFSET, REQUIRED, "RString.len|RString.as.heap.len") \
    F(string_pointer,         OFFSET, REQUIRED, "RString.as.heap.ptr") \
    F(string_embedded,        OFFSET, REQUIRED, "RString.as.embed.ary|RString.as.ary") \
    F(string_embedded_length, OFFSET, OPTIONAL, "RString.len|RString.as.embed.len") \
    F(string_length_mask,     VALUE,  OPTIONAL, "RSTRING_EMBED_LEN_MASK") \
    F(string_length_shift,    VALUE,  OPTIONAL, "RSTRING_EMBED_LEN_SHIFT") \
    F(string_encoding_shift,  VALUE,  REQUIRED, "RUBY_ENCODING_SHIFT") \
    F(array_is_embedded,      VALUE,  REQUIRED, "RARRAY_EMBED_FLAG") \
    F(array_length,           OFFSET, REQUIRED, "RArray.as.heap.len") \
    F(array_pointer,          OFFSET, REQUIRED, "RArray.as.heap.ptr") \
    F(array_embedded,         OFFSET, REQUIRED, "RArray.as.ary") \
    F(array_length_mask,      VALUE,  REQUIRED, "RARRAY_EMBED_LEN_MASK") \
    F(array_length_shift,     VALUE,  REQUIRED, "RARRAY_EMBED_LEN_SHIFT") \
    F(id_last_operator,       VALUE,  REQUIRED, "tLAST_OP_ID") \
    F(id_scope_shift,         VALUE,  REQUIRED, "RUBY_ID_SCOPE_SHIFT") \
    F(encoding_entry_size,    SIZE,   OPTIONAL, "rb_encoding_entry") \
    F(encoding_entry_name,    OFFSET, OPTIONAL, "rb_encoding_entry.name") \
    \
    F(class_size,             SIZE,   REQUIRED, "RClass") \
    F(class_ext_pointer,      OFFSET, OPTIONAL, "RClass.ptr") \
    F(class_path,             OFFSET, OPTIONAL, "rb_classext_struct.classpath") \
    F(class_path_permanent,   BIT,    OPTIONAL, "rb_classext_struct.permanent_classpath") \
    F(class_attached,         OFFSET, OPTIONAL, "rb_classext_struct.as.singleton_class.attached_object") \
    F(class_ivar_table,       OFFSET, OPTIONAL, "rb_classext_struct.iv_tbl") \
    F(class_ivar_values,      OFFSET, OPTIONAL, "rb_classext_struct.iv_ptr") \
    F(table_start,            OFFSET, REQUIRED, "st_table.entries_start") \
    F(table_bound,            OFFSET, REQUIRED, "st_table.entries_bound") \
    F(table_entries,          OFFSET, REQUIRED, "st_table.entries") \
    F(table_entry_size,       SIZE,   REQUIRED, "st_table_entry") \
    F(table_entry_hash,       OFFSET, REQUIRED, "st_table_entry.hash") \
    F(table_entry_key,        OFFSET, REQUIRED, "st_table_entry.key") \
    F(table_entry_value,      OFFSET, REQUIRED, "st_table_entry.record") \
    F(shape_size,             SIZE,   OPTIONAL, "rb_shape") \
    F(shape_name,             OFFSET, OPTIONAL, "rb_shape.edge_name") \
    F(shape_next_index,       OFFSET, ADDED,    "rb_shape.next_iv_index|rb_shape.next_field_index") \
    F(shape_parent,           OFFSET, OPTIONAL, "rb_shape.parent_id|rb_shape.parent_offset") \
    \
    F(vm_main_thread,         OFFSET, REQUIRED, "rb_vm_struct.ractor.main_thread|rb_vm_struct.main_thread") \
    F(vm_objspace,            OFFSET, OPTIONAL, "rb_vm_struct.gc.objspace|rb_vm_struct.objspace") \
    F(vm_threads,             OFFSET, OPTIONAL, "rb_vm_struct.living_threads") \
    F(vm_ractors,             OFFSET, OPTIONAL, "rb_vm_struct.ractor.set") \
    F(vm_shapes,              OFFSET, OPTIONAL, "rb_vm_struct.shape_list") \
    F(vm_lock_owner,          OFFSET, OPTIONAL, "rb_vm_struct.ractor.sync.lock_owner") \
    F(vm_shared_threads,      OFFSET, OPTIONAL, "rb_vm_struct.ractor.sched.snt_cnt") \
    F(ractor_node,            OFFSET, OPTIONAL, "rb_ractor_struct.vmlr_node") \
    F(ractor_threads,         OFFSET, OPTIONAL, "rb_ractor_struct.threads.set") \
    F(ractor_running_ec,      OFFSET, OPTIONAL, "rb_ractor_struct.threads.running_ec") \
    F(thread_size,            SIZE,   REQUIRED, "rb_thread_struct") \
    F(thread_node,            OFFSET, REQUIRED, "rb_thread_struct.lt_node|rb_thread_struct.vmlt_node") \
    F(thread_vm,              OFFSET, REQUIRED, "rb_thread_struct.vm") \
    F(thread_ec,              OFFSET, REQUIRED, "rb_thread_struct.ec") \
    F(thread_native,          OFFSET, OPTIONAL, "rb_thread_struct.nt") \
    F(thread_pthread,         OFFSET, REQUIRED, "rb_native_thread.thread_id|rb_thread_struct.thread_id") \
    F(thread_tid,             OFFSET, OPTIONAL, "rb_native_thread.tid|rb_thread_struct.tid") \
    F(thread_dedicated,       BIT,    OPTIONAL, "rb_thread_struct.has_dedicated_nt") \
    F(thread_status,          BIT,    REQUIRED, "rb_thread_struct.status") \
    F(thread_name,            OFFSET, REQUIRED, "rb_thread_struct.name") \
    F(thread_proc,            OFFSET, REQUIRED, "rb_thread_struct.invoke_arg.proc.proc|rb_thread_struct.first_proc") \
    F(thread_locking_mutex,   OFFSET, REQUIRED, "rb_thread_struct.locking_mutex") \
    F(thread_outside_gvl,     OFFSET, REQUIRED, "rb_thread_struct.blocking_region_buffer") \
    F(thread_ractor,          OFFSET, OPTIONAL, "rb_thread_struct.ractor") \
    F(thread_queue_node,      OFFSET, OPTIONAL, "rb_thread_struct.sched.node.readyq|" \
                                                "rb_thread_struct.native_thread_data.node.gvl") \
    F(thread_parked_for,      OFFSET, OPTIONAL, "rb_thread_struct.sched.waiting_reason.flags") \
    F(thread_parked_on,       OFFSET, OPTIONAL, "rb_thread_struct.sched.waiting_reason.data.fd") \
    F(parked_for_reading,     VALUE,  OPTIONAL, "thread_sched_waiting_io_read") \
    F(parked_for_writing,     VALUE,  OPTIONAL, "thread_sched_waiting_io_write") \
    F(gvl,                    OFFSET, REQUIRED, "rb_ractor_struct.threads.sched|rb_ractor_struct.threads.gvl|" \
                                                "rb_vm_struct.gvl") \
    F(gvl_size,               SIZE,   REQUIRED, "rb_thread_sched|rb_global_vm_lock_struct") \
    F(gvl_holder,             OFFSET, OPTIONAL, "rb_thread_sched.running|rb_global_vm_lock_struct.owner") \
    F(gvl_queue,              OFFSET, OPTIONAL, "rb_thread_sched.readyq|rb_global_vm_lock_struct.waitq") \
    F(vm_running_thread,      OFFSET, OPTIONAL, "rb_vm_struct.running_thread") \
    F(status_runnable,        VALUE,  REQUIRED, "THREAD_RUNNABLE") \
    F(status_killed,          VALUE,  REQUIRED, "THREAD_KILLED") \
    F(proc_iseq,              OFFSET, REQUIRED, "rb_proc_t.block.as.captured.code.iseq") \
    F(proc_block_type,        OFFSET, REQUIRED, "rb_proc_t.block.type") \
    F(block_type_iseq,        VALUE,  REQUIRED, "block_type_iseq") \
    \
    F(ec_stack,               OFFSET, REQUIRED, "rb_execution_context_struct.vm_stack") \
    F(ec_stack_size,          OFFSET, REQUIRED, "rb_execution_context_struct.vm_stack_size") \
    F(ec_frame,               OFFSET, REQUIRED, "rb_execution_context_struct.cfp") \
    F(ec_thread,              OFFSET, REQUIRED, "rb_execution_context_struct.thread_ptr") \
    F(frame_size,             SIZE,   REQUIRED, "rb_control_frame_struct") \
    F(frame_pc,               OFFSET, REQUIRED, "rb_control_frame_struct.pc") \
    F(frame_iseq,             OFFSET, REQUIRED, "rb_control_frame_struct.iseq|rb_control_frame_struct._iseq") \
    F(frame_ep,               OFFSET, REQUIRED, "rb_control_frame_struct.ep") \
    F(frame_sp,               OFFSET, ADDED,    "rb_control_frame_struct.sp") \
    F(frame_self,             OFFSET, ADDED,    "rb_control_frame_struct.self") \
    F(env_local,              VALUE,  REQUIRED, "VM_ENV_FLAG_LOCAL") \
    F(env_c_frame,            VALUE,  REQUIRED, "VM_FRAME_FLAG_CFRAME") \
    F(env_magic_mask,         VALUE,  REQUIRED, "VM_FRAME_MAGIC_MASK") \
    F(env_magic_method,       VALUE,  REQUIRED, "VM_FRAME_MAGIC_METHOD") \
    F(env_magic_block,        VALUE,  REQUIRED, "VM_FRAME_MAGIC_BLOCK") \
    F(env_magic_cfunc,        VALUE,  REQUIRED, "VM_FRAME_MAGIC_CFUNC") \
    F(svar_method_entry,      OFFSET, REQUIRED, "vm_svar.cref_or_me") \
    F(method_definition,      OFFSET, REQUIRED, "rb_callable_method_entry_struct.def") \
    F(method_owner,           OFFSET, REQUIRED, "rb_callable_method_entry_struct.owner") \
    F(definition_type,        BIT,    REQUIRED, "rb_method_definition_struct.type") \
    F(definition_id,          OFFSET, REQUIRED, "rb_method_definition_struct.original_id") \
    F(definition_serial,      OFFSET, OPTIONAL, "rb_method_definition_struct.method_serial") \
    F(definition_function,    OFFSET, REQUIRED, "rb_method_definition_struct.body.cfunc.func") \
    F(definition_type_cfunc,  VALUE,  REQUIRED, "VM_METHOD_TYPE_CFUNC") \
    \
    F(iseq_body,              OFFSET, REQUIRED, "rb_iseq_struct.body") \
    F(body_type,              OFFSET, REQUIRED, "rb_iseq_constant_body.type") \
    F(body_code_size,         OFFSET, REQUIRED, "rb_iseq_constant_body.iseq_size") \
    F(body_code,              OFFSET, REQUIRED, "rb_iseq_constant_body.iseq_encoded") \
    F(body_path,              OFFSET, REQUIRED, "rb_iseq_constant_body.location.pathobj") \
    F(body_label,             OFFSET, REQUIRED, "rb_iseq_constant_body.location.label") \
    F(body_first_line,        OFFSET, REQUIRED, "rb_iseq_constant_body.location.first_lineno") \
    F(body_first_line_size,   SIZE,   REQUIRED, "rb_iseq_constant_body.location.first_lineno") \
    F(body_lines,             OFFSET, REQUIRED, "rb_iseq_constant_body.insns_info") \
    F(body_line_count,        OFFSET, REQUIRED, "rb_iseq_constant_body.insns_info.size|" \
                                                "rb_iseq_constant_body.insns_info_size") \
    F(body_line_index,        OFFSET, OPTIONAL, "rb_iseq_constant_body.insns_info.succ_index_table") \
    F(body_parent,            OFFSET, REQUIRED, "rb_iseq_constant_body.parent_iseq") \
    F(body_local,             OFFSET, REQUIRED, "rb_iseq_constant_body.local_iseq") \
    F(body_local_table,       OFFSET, ADDED,    "rb_iseq_constant_body.local_table") \
    F(body_local_count,       OFFSET, ADDED,    "rb_iseq_constant_body.local_table_size") \
    F(body_parameter_count,   OFFSET, ADDED,    "rb_iseq_constant_body.param.size") \
    F(body_attributes,        OFFSET, OPTIONAL, "rb_iseq_constant_body.builtin_attrs") \
    F(attribute_c_trace,      VALUE,  OPTIONAL, "BUILTIN_ATTR_C_TRACE") \
    F(iseq_type_method,       VALUE,  REQUIRED, "ISEQ_TYPE_METHOD") \
    F(iseq_type_block,        VALUE,  REQUIRED, "ISEQ_TYPE_BLOCK") \
    F(iseq_type_plain,        VALUE,  OPTIONAL, "ISEQ_TYPE_PLAIN|ISEQ_TYPE_DEFINED_GUARD") \
    F(iseq_type_rescue,       VALUE,  REQUIRED, "ISEQ_TYPE_RESCUE") \
    F(iseq_type_ensure,       VALUE,  REQUIRED, "ISEQ_TYPE_ENSURE") \
    F(iseq_type_eval,         VALUE,  REQUIRED, "ISEQ_TYPE_EVAL") \
    F(line_size,              SIZE,   REQUIRED, "iseq_insn_info_entry") \
    F(line_number,            OFFSET, REQUIRED, "iseq_insn_info_entry.line_no") \
    F(line_position,          OFFSET, OPTIONAL, "iseq_insn_info_entry.position") \
    F(line_index_blocks,      OFFSET, OPTIONAL, "succ_index_table.succ_part") \
    F(line_block_size,        SIZE,   OPTIONAL, "succ_dict_block") \
    F(line_block_rank,        OFFSET, OPTIONAL, "succ_dict_block.rank") \
    F(line_block_ranks,       OFFSET, OPTIONAL, "succ_dict_block.small_block_ranks") \
    F(line_block_bits,        OFFSET, OPTIONAL, "succ_dict_block.bits") \
    \
    F(gc_mode,                BIT,    OPTIONAL, "rb_objspace.flags.mode") \
    F(gc_running,             BIT,    OPTIONAL, "rb_objspace.flags.during_gc") \
    F(gc_incremental,         BIT,    OPTIONAL, "rb_objspace.flags.during_incremental_marking") \
    F(gc_mode_marking,        VALUE,  OPTIONAL, "gc_mode_marking") \
    F(gc_mode_sweeping,       VALUE,  OPTIONAL, "gc_mode_sweeping") \
    F(gc_immediate_sweep,     BIT,    OPTIONAL, "rb_objspace.flags.immediate_sweep") \
    F(gc_for_no_free,         VALUE,  OPTIONAL, "GPR_FLAG_MAJOR_BY_NOFREE") \
    F(gc_for_old_generation,  VALUE,  OPTIONAL, "GPR_FLAG_MAJOR_BY_OLDGEN") \
    F(gc_for_shady,           VALUE,  OPTIONAL, "GPR_FLAG_MAJOR_BY_SHADY") \
    F(gc_for_force,           VALUE,  OPTIONAL, "GPR_FLAG_MAJOR_BY_FORCE") \
    F(gc_for_old_malloc,      VALUE,  OPTIONAL, "GPR_FLAG_MAJOR_BY_OLDMALLOC") \
    F(gc_major_mask,          VALUE,  OPTIONAL, "GPR_FLAG_MAJOR_MASK") \
    F(gc_by_allocation,       VALUE,  OPTIONAL, "GPR_FLAG_NEWOBJ") \
    F(gc_by_malloc,           VALUE,  OPTIONAL, "GPR_FLAG_MALLOC") \
    F(gc_by_method,           VALUE,  OPTIONAL, "GPR_FLAG_METHOD") \
    F(gc_by_c_api,            VALUE,  OPTIONAL, "GPR_FLAG_CAPI") \
    F(gc_by_stress,           VALUE,  OPTIONAL, "GPR_FLAG_STRESS") \
    F(gc_latest_info,         OFFSET, OPTIONAL, "rb_objspace.profile.latest_gc_info") \
    F(gc_minor_count,         OFFSET, OPTIONAL, "rb_objspace.profile.minor_gc_count") \
    F(gc_major_count,         OFFSET, OPTIONAL, "rb_objspace.profile.major_gc_count") \
    F(gc_compact_count,       OFFSET, OPTIONAL, "rb_objspace.profile.compact_count") \
    F(gc_count,               OFFSET, OPTIONAL, "rb_objspace.profile.count") \
    F(ractor_objspace,        OFFSET, ADDED,    "rb_ractor_struct.objspace") \
    \
    F(type_object,            VALUE,  OPTIONAL, "RUBY_T_OBJECT") \
    F(type_float,             VALUE,  OPTIONAL, "RUBY_T_FLOAT") \
    F(type_regexp,            VALUE,  OPTIONAL, "RUBY_T_REGEXP") \
    F(type_hash,              VALUE,  OPTIONAL, "RUBY_T_HASH") \
    F(type_struct,            VALUE,  OPTIONAL, "RUBY_T_STRUCT") \
    F(type_bignum,            VALUE,  OPTIONAL, "RUBY_T_BIGNUM") \
    F(type_file,              VALUE,  OPTIONAL, "RUBY_T_FILE") \
    F(type_match,             VALUE,  OPTIONAL, "RUBY_T_MATCH") \
    F(type_complex,           VALUE,  OPTIONAL, "RUBY_T_COMPLEX") \
    F(type_rational,          VALUE,  OPTIONAL, "RUBY_T_RATIONAL") \
    F(type_symbol,            VALUE,  OPTIONAL, "RUBY_T_SYMBOL") \
    F(type_node,              VALUE,  OPTIONAL, "RUBY_T_NODE") \
    F(type_iclass,            VALUE,  OPTIONAL, "RUBY_T_ICLASS") \
    F(type_zombie,            VALUE,  OPTIONAL, "RUBY_T_ZOMBIE") \
    F(type_moved,             VALUE,  OPTIONAL, "RUBY_T_MOVED") \
    F(imemo_env,              VALUE,  OPTIONAL, "imemo_env") \
    F(imemo_throw_data,       VALUE,  OPTIONAL, "imemo_throw_data") \
    F(imemo_ifunc,            VALUE,  OPTIONAL, "imemo_ifunc") \
    F(imemo_memo,             VALUE,  OPTIONAL, "imemo_memo") \
    F(imemo_tmpbuf,           VALUE,  OPTIONAL, "imemo_tmpbuf|imemo_alloc") \
    F(imemo_ast,              VALUE,  OPTIONAL, "imemo_ast") \
    F(imemo_parser_strterm,   VALUE,  OPTIONAL, "imemo_parser_strterm") \
    F(imemo_callinfo,         VALUE,  OPTIONAL, "imemo_callinfo") \
    F(imemo_callcache,        VALUE,  OPTIONAL, "imemo_callcache") \
    F(imemo_constcache,       VALUE,  OPTIONAL, "imemo_constcache") \
    F(imemo_fields,           VALUE,  OPTIONAL, "imemo_fields") \
    F(flag_frozen,            VALUE,  OPTIONAL, "RUBY_FL_FREEZE") \
    F(object_class,           OFFSET, ADDED,    "RBasic.klass") \
    F(class_super,            OFFSET, OPTIONAL, "RClass.super") \
    F(class_ext_super,        OFFSET, OPTIONAL, "rb_classext_struct.super") \
    F(moved_destination,      OFFSET, OPTIONAL, "RMoved.destination") \
    F(free_next,              OFFSET, OPTIONAL, "RVALUE.as.free.next|free_slot.next") \
    \
    F(page_alignment,         VALUE,  OPTIONAL, "HEAP_PAGE_ALIGN") \
    F(page_slot_size,         OFFSET, OPTIONAL, "heap_page.slot_size") \
    F(page_total_slots,       OFFSET, OPTIONAL, "heap_page.total_slots") \
    F(page_free_slots,        OFFSET, OPTIONAL, "heap_page.free_slots") \
    F(page_freelist,          OFFSET, OPTIONAL, "heap_page.freelist") \
    F(page_start,             OFFSET, OPTIONAL, "heap_page.start") \
    F(page_mark_bits,         OFFSET, OPTIONAL, "heap_page.mark_bits") \
    F(page_old_bits,          OFFSET, OPTIONAL, "heap_page.uncollectible_bits") \
    F(page_pool,              OFFSET, OPTIONAL, "heap_page.size_pool|heap_page.heap") \
    F(gc_pools,               OFFSET, OPTIONAL, "rb_objspace.size_pools|rb_objspace.heaps") \
    F(gc_pools_size,          SIZE,   OPTIONAL, "rb_objspace.size_pools|rb_objspace.heaps") \
    F(gc_allocated,           OFFSET, OPTIONAL, "rb_objspace.total_allocated_objects") \
    F(gc_freed,               OFFSET, OPTIONAL, "rb_objspace.profile.total_freed_objects") \
    F(gc_pooled_slots,        OFFSET, OPTIONAL, "rb_objspace.rincgc.pooled_slots") \
    F(pool_size,              SIZE,   OPTIONAL, "rb_size_pool_struct|rb_heap_struct") \
    F(pool_allocated,         OFFSET, OPTIONAL, "rb_size_pool_struct.total_allocated_objects|" \
                                                "rb_heap_struct.total_allocated_objects") \
    F(pool_freed,             OFFSET, OPTIONAL, "rb_size_pool_struct.total_freed_objects|" \
                                                "rb_heap_struct.total_freed_objects") \
    F(ractor_cache,           OFFSET, OPTIONAL, "rb_ractor_struct.newobj_cache") \
    F(cache_pools,            OFFSET, OPTIONAL, "ractor_newobj_cache.heap_caches") \
    F(cache_pool_size,        SIZE,   OPTIONAL, "ractor_newobj_heap_cache") \
    F(cache_uncounted,        OFFSET, OPTIONAL, "ractor_newobj_heap_cache.allocated_objects_count") \
    \
    F(flag_shared,            VALUE,  OPTIONAL, "RUBY_ELTS_SHARED") \
    F(string_capacity,        OFFSET, OPTIONAL, "RString.as.heap.aux.capa") \
    F(array_capacity,         OFFSET, OPTIONAL, "RArray.as.heap.aux.capa") \
    F(hash_size,              SIZE,   OPTIONAL, "RHash") \
    F(hash_table,             OFFSET, OPTIONAL, "RHash.as.st|RHash.ntbl") \
    F(hash_is_large,          VALUE,  OPTIONAL, "RHASH_ST_TABLE_FLAG") \
    F(hash_small_size,        SIZE,   OPTIONAL, "ar_table_struct") \
    /* Only older releases of rbprof-bpf read this one. */ \
    F(hash_hints,             OFFSET, OPTIONAL, "RHash.ar_hint") \
    F(table_size,             SIZE,   OPTIONAL, "st_table") \
    F(table_entry_power,      BIT,    OPTIONAL, "st_table.entry_power") \
    F(table_bin_power,        BIT,    OPTIONAL, "st_table.bin_power") \
    F(table_bin_width_power,  BIT,    OPTIONAL, "st_table.size_ind") \
    F(table_bins,             OFFSET, OPTIONAL, "st_table.bins") \
    F(id_table_size,          SIZE,   OPTIONAL, "rb_id_table") \
    F(id_table_capacity,      OFFSET, OPTIONAL, "rb_id_table.capa") \
    F(id_table_item_size,     SIZE,   OPTIONAL, "rb_id_item") \
    F(object_is_embedded,     VALUE,  OPTIONAL, "ROBJECT_EMBED") \
    F(object_on_heap,         VALUE,  OPTIONAL, "ROBJECT_HEAP") \
    F(object_capacity,        OFFSET, OPTIONAL, "RObject.as.heap.numiv") \
    F(object_ivars,           OFFSET, OPTIONAL, "RObject.as.heap.ivptr|RObject.as.heap.fields") \
    F(object_fields,          OFFSET, ADDED,    "RObject.as.extended") \
    F(shape_capacity,         OFFSET, OPTIONAL, "rb_shape.capacity") \
    F(shape_capacity_size,    SIZE,   OPTIONAL, "rb_shape.capacity") \
    F(shape_type,             OFFSET, OPTIONAL, "rb_shape.type") \
    F(shape_type_complex,     VALUE,  OPTIONAL, "SHAPE_OBJ_TOO_COMPLEX") \
    F(shape_id_complex,       VALUE,  OPTIONAL, "SHAPE_ID_FL_TOO_COMPLEX|SHAPE_ID_FL_COMPLEX") \
    F(shape_id_flags,         VALUE,  OPTIONAL, "SHAPE_ID_FLAGS_MASK") \
    F(shape_id_extended,      VALUE,  ADDED,    "SHAPE_ID_LAYOUT_EXTENDED") \
    F(shape_tree_list,        OFFSET, OPTIONAL, "rb_shape_tree_t.shape_list") \
    F(shape_tree_root,        OFFSET, OPTIONAL, "rb_shape_tree_t.root_shape") \
    \
    F(thread_root_fiber,      OFFSET, ADDED,    "rb_thread_struct.root_fiber") \
    F(thread_scheduler,       OFFSET, ADDED,    "rb_thread_struct.scheduler") \
    F(fiber_ec,               OFFSET, ADDED,    "rb_fiber_struct.cont.saved_ec") \
    F(fiber_proc,             OFFSET, ADDED,    "rb_fiber_struct.first_proc") \
    F(fiber_resumer,          OFFSET, ADDED,    "rb_fiber_struct.prev") \
    F(fiber_status,           BIT,    ADDED,    "rb_fiber_struct.status") \
    F(fiber_transferred,      BIT,    ADDED,    "rb_fiber_struct.transferred") \
    F(fiber_yielding,         BIT,    ADDED,    "rb_fiber_struct.yielding") \
    F(fiber_blocking,         BIT,    ADDED,    "rb_fiber_struct.blocking") \
    F(fiber_running,          VALUE,  ADDED,    "FIBER_RESUMED") \
    F(fiber_resuming,         OFFSET, ADDED,    "rb_fiber_struct.resuming_fiber") \
    F(fiber_self,             OFFSET, ADDED,    "rb_fiber_struct.cont.self") \
    F(ec_fiber,               OFFSET, ADDED,    "rb_execution_context_struct.fiber_ptr") \
    F(ec_locals,              OFFSET, ADDED,    "rb_execution_context_struct.local_storage") \
    F(id_table_count,         OFFSET, ADDED,    "rb_id_table.num") \
    F(id_table_items,         OFFSET, ADDED,    "rb_id_table.items") \
    F(id_table_item_value,    OFFSET, ADDED,    "rb_id_item.val") \
    F(object_embedded,        OFFSET, ADDED,    "RObject.as.ary") \
    F(class_ivar_indexes,     OFFSET, ADDED,    "rb_classext_struct.iv_index_tbl") \
    F(data_fields,            OFFSET, ADDED,    "RTypedData.fields_obj") \
    F(flag_generic_ivars,     VALUE,  ADDED,    "RUBY_FL_EXIVAR") \
    F(generic_ivar_count,     OFFSET, ADDED,    "gen_ivtbl.as.shape.numiv|gen_ivtbl.numiv") \
    F(generic_ivar_values,    OFFSET, ADDED,    "gen_ivtbl.as.shape.ivptr|gen_ivtbl.ivptr") \
    F(hash_small_pairs,       OFFSET, ADDED,    "ar_table_struct.pairs") \
    F(hash_small_bound_mask,  VALUE,  ADDED,    "RHASH_AR_TABLE_BOUND_MASK") \
    F(hash_small_bound_shift, VALUE,  ADDED,    "RHASH_AR_TABLE_BOUND_SHIFT") \
    F(symbol_tag,             VALUE,  ADDED,    "RUBY_SYMBOL_FLAG") \
    F(symbol_id_shift,        VALUE,  ADDED,    "RUBY_SPECIAL_SHIFT") \
    F(symbol_text,            OFFSET, ADDED,    "RSymbol.fstr") \
    F(bignum_length,          OFFSET, ADDED,    "RBignum.as.heap.len") \
    F(bignum_pointer,         OFFSET, ADDED,    "RBignum.as.heap.digits") \
    F(bignum_embedded,        OFFSET, ADDED,    "RBignum.as.ary") \
    F(set_entry_power,        BIT,    ADDED,    "set_table.entry_power") \
    F(set_bin_power,          BIT,    ADDED,    "set_table.bin_power") \
    F(set_bin_width_power,    BIT,    ADDED,    "set_table.size_ind") \
    F(regexp_pattern,         OFFSET, ADDED,    "RRegexp.ptr") \
    F(pattern_size,           SIZE,   ADDED,    "re_pattern_buffer") \
    F(pattern_code_size,      OFFSET, ADDED,    "re_pattern_buffer.alloc") \
    F(match_size,             SIZE,   ADDED,    "RMatch") \
    F(match_details,          OFFSET, ADDED,    "RMatch.rmatch") \
    F(match_details_size,     SIZE,   ADDED,    "rmatch") \
    F(match_region,           OFFSET, ADDED,    "rmatch.regs|rb_matchext_struct.regs") \
    F(match_large_region,     OFFSET, ADDED,    "RMatch.as.onig") \
    F(region_size,            SIZE,   ADDED,    "re_registers") \
    F(region_capacity,        OFFSET, ADDED,    "re_registers.allocated") \
    F(io_read_capacity,       OFFSET, ADDED,    "rb_io.rbuf.capa|rb_io_t.rbuf.capa") \
    F(io_write_capacity,      OFFSET, ADDED,    "rb_io.wbuf.capa|rb_io_t.wbuf.capa") \
    F(page_before_sweep,      BIT,    ADDED,    "heap_page.flags.before_sweep") \
    F(class_methods,          OFFSET, ADDED,    "RClass.m_tbl") \
    F(definition_iseq,        OFFSET, ADDED,    "rb_method_definition_struct.body.iseq.iseqptr") \
    F(definition_proc,        OFFSET, ADDED,    "rb_method_definition_struct.body.bmethod.proc|" \
                                                "rb_method_definition_struct.body.proc") \
    F(definition_type_iseq,   VALUE,  ADDED,    "VM_METHOD_TYPE_ISEQ") \
    F(definition_type_proc,   VALUE,  ADDED,    "VM_METHOD_TYPE_BMETHOD") \
    F(class_ext_methods,      OFFSET, ADDED,    "rb_classext_struct.m_tbl") \
    F(symbol_chunks,          OFFSET, ADDED,    "id_entry_dir.entries") \
    F(symbol_chunk_count,     OFFSET, ADDED,    "id_entry_dir.capa") \
    F(symbol_entry_size,      SIZE,   ADDED,    "sym_id_entry") \
    F(symbol_entry_name,      OFFSET, ADDED,    "sym_id_entry.str") \
    F(vm_main_ractor,         OFFSET, ADDED,    "rb_vm_struct.ractor.main_ractor") \
    F(frame_jit_return,       OFFSET, ADDED,    "rb_control_frame_struct.jit_return") \
    F(frame_stale_iseq,       OFFSET, ADDED,    "rb_control_frame_struct._iseq") \
    F(jit_frame_pc,           OFFSET, ADDED,    "zjit_jit_frame.pc") \
    F(jit_frame_iseq,         OFFSET, ADDED,    "zjit_jit_frame.iseq") \
    F(page_free_region,       OFFSET, ADDED,    "heap_page.free_region") \
    F(region_end,             OFFSET, ADDED,    "free_region.end") \
    F(page_slot_reciprocal,   OFFSET, ADDED,    "heap_page.slot_size_reciprocal") \
    F(page_objspace,          OFFSET, ADDED,    "heap_page.objspace") \
    F(gc_global,              BIT,    ADDED,    "rb_objspace.flags.during_global_gc") \
    F(vm_zombies,             OFFSET, ADDED,    "rb_vm_struct.gc.zombie_objspaces") \
    F(vm_zombie_count,        OFFSET, ADDED,    "rb_vm_struct.gc.zombie_objspaces_count") \
    F(zombie_size,            SIZE,   ADDED,    "rb_objspace_zombie") \
    F(zombie_objspace,        OFFSET, ADDED,    "rb_objspace_zombie.objspace") \
    F(regexp_size,            SIZE,   ADDED,    "RRegexp") \
    \
    F(gc_old_limit,           OFFSET, ADDED,    "rb_objspace.rgengc.old_objects_limit") \
    F(gc_pages,               OFFSET, ADDED,    "rb_objspace.heap_pages.sorted") \
    F(gc_page_count,          OFFSET, ADDED,    "rb_objspace.heap_pages.allocated_pages") \
    F(darray_length,          OFFSET, ADDED,    "rb_darray_meta.size") \
    F(darray_header_size,     SIZE,   ADDED,    "rb_darray_meta") \
    F(gc_finalizers,          OFFSET, ADDED,    "rb_objspace.finalizer_table") \
    F(gc_registered,          OFFSET, ADDED,    "rb_objspace.global_list") \
    F(vm_registered,          OFFSET, ADDED,    "rb_vm_struct.global_object_list|" \
                                                "rb_vm_struct.gc.registered_globals.addrs") \
    F(vm_registered_count,    OFFSET, ADDED,    "rb_vm_struct.global_object_list_size|" \
                                                "rb_vm_struct.gc.registered_globals.addrs_cnt") \
    F(registered_variable,    OFFSET, ADDED,    "global_object_list.varptr|gc_list.varptr") \
    F(registered_next,        OFFSET, ADDED,    "global_object_list.next|gc_list.next") \
    F(vm_size,                SIZE,   ADDED,    "rb_vm_struct") \
    F(vm_kept_objects,        OFFSET, ADDED,    "rb_vm_struct.mark_object_ary") \
    F(ractor_kept_objects,    OFFSET, ADDED,    "rb_ractor_struct.mark_object_ary") \
    F(ractor_marks,           OFFSET, ADDED,    "rb_ractor_struct.registered_marks") \
    F(ractor_mark_count,      OFFSET, ADDED,    "rb_ractor_struct.registered_marks_cnt") \
    F(vm_root_box,            OFFSET, ADDED,    "rb_vm_struct.root_box") \
    F(vm_main_box,            OFFSET, ADDED,    "rb_vm_struct.main_box") \
    F(box_size,               SIZE,   ADDED,    "rb_box_struct") \
    F(pinned_next,            OFFSET, ADDED,    "pin_array_list.next") \
    F(pinned_count,           OFFSET, ADDED,    "pin_array_list.len") \
    F(pinned_values,          OFFSET, ADDED,    "pin_array_list.array") \
    F(exit_handler_function,  OFFSET, ADDED,    "end_proc_data.func") \
    F(exit_handler_value,     OFFSET, ADDED,    "end_proc_data.data") \
    F(exit_handler_next,      OFFSET, ADDED,    "end_proc_data.next") \
    F(global_variable,        OFFSET, ADDED,    "rb_global_entry.var") \
    F(global_id,              OFFSET, ADDED,    "rb_global_entry.id") \
    F(global_value,           OFFSET, ADDED,    "rb_global_variable.data") \
    F(class_constants,        OFFSET, ADDED,    "rb_classext_struct.const_tbl") \
    F(class_callables,        OFFSET, ADDED,    "rb_classext_struct.callable_m_tbl") \
    F(class_call_caches,      OFFSET, ADDED,    "rb_classext_struct.cc_tbl") \
    F(class_origin,           OFFSET, ADDED,    "rb_classext_struct.origin_") \
    F(class_fields,           OFFSET, ADDED,    "rb_classext_struct.fields_obj") \
    F(class_ext_size,         SIZE,   ADDED,    "rb_classext_struct") \
    F(constant_value,         OFFSET, ADDED,    "rb_const_entry_struct.value") \
    F(constant_file,          OFFSET, ADDED,    "rb_const_entry_struct.file") \
    F(caches_count,           OFFSET, ADDED,    "rb_class_cc_entries.len") \
    F(caches_method,          OFFSET, ADDED,    "rb_class_cc_entries.cme") \
    F(caches_entries,         OFFSET, ADDED,    "rb_class_cc_entries.entries") \
    F(caches_entry_size,      SIZE,   ADDED,    "rb_class_cc_entries_entry") \
    F(body_size,              SIZE,   ADDED,    "rb_iseq_constant_body") \
    F(body_calls,             OFFSET, ADDED,    "rb_iseq_constant_body.call_data") \
    F(body_call_count,        OFFSET, ADDED,    "rb_iseq_constant_body.ci_size") \
    F(call_data_size,         SIZE,   ADDED,    "rb_call_data") \
    F(body_caches,            OFFSET, ADDED,    "rb_iseq_constant_body.is_entries") \
    F(body_cache_count,       OFFSET, ADDED,    "rb_iseq_constant_body.is_size|rb_iseq_constant_body.ic_size") \
    F(body_once_count,        OFFSET, ADDED,    "rb_iseq_constant_body.ise_size") \
    F(body_ivar_caches,       OFFSET, ADDED,    "rb_iseq_constant_body.ivc_size") \
    F(body_cvar_caches,       OFFSET, ADDED,    "rb_iseq_constant_body.icvarc_size") \
    F(inline_cache_size,      SIZE,   ADDED,    "iseq_inline_storage_entry") \
    F(body_catch_table,       OFFSET, ADDED,    "rb_iseq_constant_body.catch_table") \
    F(catch_count,            OFFSET, ADDED,    "iseq_catch_table.size") \
    F(catch_entries,          OFFSET, ADDED,    "iseq_catch_table.entries") \
    F(catch_entry_size,       SIZE,   ADDED,    "iseq_catch_table_entry") \
    F(env_iseq,               OFFSET, ADDED,    "rb_env_t.iseq") \
    F(env_ep,                 OFFSET, ADDED,    "rb_env_t.ep") \
    F(env_size,               OFFSET, ADDED,    "rb_env_t.env_size") \
    F(env_escaped,            VALUE,  ADDED,    "VM_ENV_FLAG_ESCAPED") \
    F(proc_size,              SIZE,   ADDED,    "rb_proc_t") \
    F(proc_self,              OFFSET, ADDED,    "rb_proc_t.block.as.captured.self") \
    F(proc_ep,                OFFSET, ADDED,    "rb_proc_t.block.as.captured.ep") \
    F(block_type_ifunc,       VALUE,  ADDED,    "block_type_ifunc") \
    F(bound_method_size,      SIZE,   ADDED,    "METHOD") \
    F(enumerator_size,        SIZE,   ADDED,    "enumerator") \
    F(generator_size,         SIZE,   ADDED,    "generator") \
    F(backtrace_strings,      OFFSET, ADDED,    "rb_backtrace_struct.strary") \
    F(backtrace_locations,    OFFSET, ADDED,    "rb_backtrace_struct.locary") \
    F(queue_items,            OFFSET, ADDED,    "rb_queue.que") \
    F(queue_buffer,           OFFSET, ADDED,    "rb_queue.buffer") \
    F(queue_capacity,         OFFSET, ADDED,    "rb_queue.capa") \
    F(queue_first,            OFFSET, ADDED,    "rb_queue.offset") \
    F(queue_length,           OFFSET, ADDED,    "rb_queue.len") \
    F(case_table,             OFFSET, ADDED,    "rb_imemo_cdhash.tbl") \
    F(imemo_case_table,       VALUE,  ADDED,    "imemo_cdhash") \
    F(imemo_subclasses,       VALUE,  ADDED,    "imemo_subclasses") \
    F(imemo_cvar_entry,       VALUE,  ADDED,    "imemo_cvar_entry") \
    F(weak_key_map_table,     OFFSET, ADDED,    "weakkeymap.table") \
    F(file_pointer,           OFFSET, ADDED,    "RFile.fptr") \
    F(file_size,              SIZE,   ADDED,    "rb_io|rb_io_t") \
    F(hash_default,           OFFSET, ADDED,    "RHash.ifnone") \
    F(symbol_id,              OFFSET, ADDED,    "RSymbol.id") \
    F(data_mark,              OFFSET, ADDED,    "RData.dmark") \
    F(data_type,              OFFSET, ADDED,    "RTypedData.type") \
    F(data_typed_flag,        OFFSET, ADDED,    "RTypedData.typed_flag") \
    F(data_is_typed,          VALUE,  ADDED,    "RUBY_TYPED_FL_IS_TYPED_DATA") \
    F(data_type_name,         OFFSET, ADDED,    "rb_data_type_struct.wrap_struct_name") \
    F(data_type_mark,         OFFSET, ADDED,    "rb_data_type_struct.function.dmark") \
    F(struct_length_mask,     VALUE,  ADDED,    "RSTRUCT_EMBED_LEN_MASK") \
    F(struct_length,          OFFSET, ADDED,    "RStruct.as.heap.len") \
    F(struct_pointer,         OFFSET, ADDED,    "RStruct.as.heap.ptr") \
    F(struct_embedded,        OFFSET, ADDED,    "RStruct.as.ary") \
    F(struct_fields,          OFFSET, ADDED,    "RStruct.as.heap.fields_obj|RStruct.fields_obj") \
    F(struct_generic_fields,  VALUE,  ADDED,    "RSTRUCT_GEN_FIELDS") \
    F(set_start,              OFFSET, ADDED,    "set_table.entries_start") \
    F(set_bound,              OFFSET, ADDED,    "set_table.entries_bound") \
    F(set_entries,            OFFSET, ADDED,    "set_table.entries") \
    F(set_entry_size,         SIZE,   ADDED,    "set_table_entry") \
    F(thread_self,            OFFSET, ADDED,    "rb_thread_struct.self") \
    F(thread_top_self,        OFFSET, ADDED,    "rb_thread_struct.top_self") \
    F(ractor_locals,          OFFSET, ADDED,    "rb_ractor_struct.idkey_local_storage") \
    F(fiber_size,             SIZE,   ADDED,    "rb_fiber_struct") \
    F(fiber_value,            OFFSET, ADDED,    "rb_fiber_struct.cont.value") \
    F(ec_storage,             OFFSET, ADDED,    "rb_execution_context_struct.storage") \
    F(ec_error,               OFFSET, ADDED,    "rb_execution_context_struct.errinfo") \
    F(ec_tag,                 OFFSET, ADDED,    "rb_execution_context_struct.tag") \
    F(ec_machine_stack,       OFFSET, ADDED,    "rb_execution_context_struct.machine.stack_start") \
    F(ec_machine_stack_end,   OFFSET, ADDED,    "rb_execution_context_struct.machine.stack_end") \
    F(ec_registers,           OFFSET, ADDED,    "rb_execution_context_struct.machine.regs") \
    F(ec_registers_size,      SIZE,   ADDED,    "rb_execution_context_struct.machine.regs") \
    F(fiber_machine_end,      OFFSET, ADDED,    "rb_fiber_struct.cont.machine.stack") \
    F(ractor_inbox,           OFFSET, ADDED,    "rb_ractor_struct.sync.recv_queue|" \
                                                "rb_ractor_struct.sync.incoming_queue") \
    F(ractor_ports,           OFFSET, ADDED,    "rb_ractor_struct.sync.ports") \
    F(inbox_baskets,          OFFSET, ADDED,    "rb_ractor_queue.baskets") \
    F(inbox_first,            OFFSET, ADDED,    "rb_ractor_queue.start") \
    F(inbox_count,            OFFSET, ADDED,    "rb_ractor_queue.cnt") \
    F(inbox_capacity,         OFFSET, ADDED,    "rb_ractor_queue.size") \
    F(inbox_list,             OFFSET, ADDED,    "ractor_queue.set") \
    F(basket_size,            SIZE,   ADDED,    "rb_ractor_basket") \
    F(basket_node,            OFFSET, ADDED,    "ractor_basket.node") \
    F(basket_value,           OFFSET, ADDED,    "rb_ractor_basket.p.send.v|rb_ractor_basket.v|ractor_basket.p.v") \
    \
    /* The interpreter moves the pc past an instruction that calls no method only after running it. */ \
    F(pc_lags,                SERIES, OPTIONAL, "2.6-3.2") \
    /* vm_push_frame publishes a frame before the loop that clears its locals. */ \
    F(pushes_early,           SERIES, OPTIONAL, "-2.7") \
    /* MJIT and the first YJIT publish a frame before they fill it in. */ \
    F(jit_pushes_early,       SERIES, OPTIONAL, "-3.2") \
    /* Backtraces show the methods in <internal:...> files as if they were in C. */ \
    F(hides_builtins,         SERIES, OPTIONAL, "4.0-") \
    /* Fiber-locals are in an rb_id_table, not in an st_table. */ \
    F(locals_in_id_table,     SERIES, OPTIONAL, "3.0-") \
    /* Some patch releases keep a too-complex object's ivars in an rb_id_table, not in an st_table. */ \
    F(ivars_in_id_table,      SERIES, OPTIONAL, "3.2-3.2") \
    /* The variable that leads to the shapes is a pointer to their tree, not the tree itself. */ \
    F(shape_tree_is_pointer,  SERIES, OPTIONAL, "3.3-3.5") \
    /* RARRAY_SHARED_ROOT_FLAG, a macro, is FL_USER12 and not FL_USER5. */ \
    F(array_root_is_user12,   SERIES, OPTIONAL, "3.2-") \
    /* ObjectSpace.memsize_of counts an ar_table even for a hash that has not allocated one. */ \
    F(counts_absent_ar_table, SERIES, OPTIONAL, "2.6-2.6") \
    /* The heap's pages are listed in an rb_darray, which holds their count. */ \
    F(pages_in_darray,        SERIES, OPTIONAL, "3.4-") \
    /* A method's call caches follow their header, in a table that is an object. */ \
    F(caches_are_inline,      SERIES, OPTIONAL, "4.0-") \
    /* compact_count goes up as a compaction starts, not as it ends. */ \
    F(compact_counts_first,   SERIES, OPTIONAL, "2.7-2.7") \
    \
    F(fiber_suspended,        VALUE,  ADDED,    "FIBER_SUSPENDED") \
    F(fiber_pool_blocks,      OFFSET, ADDED,    "fiber_pool.allocations") \
    F(fiber_pool_stack_size,  OFFSET, ADDED,    "fiber_pool.size") \
    F(fiber_pool_count,       OFFSET, ADDED,    "fiber_pool.count") \
    F(fiber_pool_vm_size,     OFFSET, ADDED,    "fiber_pool.vm_stack_size") \
    F(fiber_block_base,       OFFSET, ADDED,    "fiber_pool_allocation.base") \
    F(fiber_block_stride,     OFFSET, ADDED,    "fiber_pool_allocation.stride") \
    F(fiber_block_count,      OFFSET, ADDED,    "fiber_pool_allocation.count") \
    F(fiber_block_pool,       OFFSET, ADDED,    "fiber_pool_allocation.pool") \
    F(fiber_block_next,       OFFSET, ADDED,    "fiber_pool_allocation.next") \
    F(env_block_method,       VALUE,  ADDED,    "VM_FRAME_FLAG_BMETHOD") \
    F(io_descriptor,          OFFSET, ADDED,    "rb_io.fd|rb_io_t.fd")
/* clang-format on */

struct ruby_layout {
#define DECLARE(name, kind, need, source) uint32_t name;
    RUBY_LAYOUT_FIELDS(DECLARE)
#undef DECLARE
};

static inline bool layout_has(uint32_t field)
{
    return field != LAYOUT_ABSENT;
}

/* What DWARF cannot tell of a binary, and a live process does. Addresses are before the load bias. */
struct vm_globals {
    uint64_t vm_pointer;     /* the variable that points to the VM */
    uint64_t zjit_entry;     /* rb_zjit_entry, which is set once ZJIT is on; 0 unless ZJIT has frames of its own */
    uint64_t symbol_table;   /* the variable that holds the array of symbol names */
    uint64_t constant_start; /* the binary's code and constants, which user space can read from the file */
    uint64_t constant_end;
    uint32_t class_path_serial; /* the symbol __classpath__, on Rubies that keep a class's name in an ivar */
    uint32_t attached_serial;   /* the symbol __attached__, likewise for a singleton class's object */

    /* Only the sizes of objects and request context need these, and each is 0 if it was not found. */
    uint64_t generic_ivars; /* the variable that points to the table of built-in objects' ivars */
    uint64_t shape_tree;    /* the variable that leads to the shapes, on Rubies whose VM does not hold them */
    uint32_t complex_shape; /* the shape of all objects that keep their ivars in a table, where there is one */

    uint64_t environ_variable; /* libc's `environ` itself, or where its address is; 0 if the file has neither */
    uint64_t environ_slot;
};

static inline bool vm_globals_cover(const struct vm_globals *globals, uint64_t address)
{
    return address >= globals->constant_start && address < globals->constant_end;
}

/* All that the walker knows of one Ruby binary. */
struct ruby_build {
    struct ruby_layout layout;
    struct vm_globals globals;
};
