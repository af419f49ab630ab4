//! Prints the start of one release's row of the table of Ruby's layouts. `ruby.c` prints the rest.
//!
//! Ruby installs no internal headers from 3.3 on, so this reads what bindgen has made of them.

use std::mem::offset_of;

use ruby::*;

#[allow(warnings)]
mod ruby {
    include!(env!("BINDINGS"));
}

/// 0 for the series that have no such member.
macro_rules! only {
    ($($series:literal)|+, $value:expr) => {
        cfg_select! {
            any($(series = $series),+) => { $value }
            _ => { 0 }
        }
    };
}

macro_rules! print_fields {
    ($($name:ident: $value:expr,)+) => {
        $(print!("{}: {},", stringify!($name), $value);)+
    };
}

fn main() {
    print!("Layout {{ version: {},", env!("VERSION"));
    print_fields! {
        singleton_flag: ruby_fl_type_RUBY_FL_SINGLETON,
        last_operator_id: ruby_method_ids_tLAST_OP_ID,
        first_free_serial: ruby_method_ids_tNEXT_ID,
        attached_id: only!("301" | "302", ruby_method_ids_id__attached__),
        frame_bytes: size_of::<rb_control_frame_t>(),
        line_entry_bytes: size_of::<iseq_insn_info_entry>(),
        shape_bytes: only!("302", size_of::<rb_shape_t>()),
    }
    print!("offsets: Offsets {{");
    print_fields! {
        context_stack: offset_of!(rb_execution_context_t, vm_stack),
        context_stack_words: offset_of!(rb_execution_context_t, vm_stack_size),
        context_frame: offset_of!(rb_execution_context_t, cfp),
        frame_pc: offset_of!(rb_control_frame_t, pc),
        frame_iseq: offset_of!(rb_control_frame_t, iseq),
        frame_environment: offset_of!(rb_control_frame_t, ep),
        iseq_body: offset_of!(rb_iseq_t, body),
        body_words: offset_of!(rb_iseq_constant_body, iseq_size),
        body_instructions: offset_of!(rb_iseq_constant_body, iseq_encoded),
        body_path: offset_of!(rb_iseq_constant_body, location.pathobj),
        body_label: offset_of!(rb_iseq_constant_body, location.label),
        body_first_line: offset_of!(rb_iseq_constant_body, location.first_lineno),
        body_line_entries: offset_of!(rb_iseq_constant_body, insns_info.body),
        body_line_count: offset_of!(rb_iseq_constant_body, insns_info.size),
        body_line_index: offset_of!(rb_iseq_constant_body, insns_info.succ_index_table),
        special_variables_method: offset_of!(vm_svar, cref_or_me),
        method_definition: offset_of!(rb_method_entry_struct, def),
        method_owner: offset_of!(rb_method_entry_struct, owner),
        definition_id: offset_of!(rb_method_definition_struct, original_id),
        string_length: only!("301" | "302", offset_of!(RString, as_.heap.len)) + only!("303" | "304" | "400", offset_of!(RString, len)),
        string_pointer: offset_of!(RString, as_.heap.ptr),
        string_embedded: offset_of!(RString, as_.embed.ary),
        array_length: offset_of!(RArray, as_.heap.len),
        array_pointer: offset_of!(RArray, as_.heap.ptr),
        array_embedded: offset_of!(RArray, as_.ary),
        class_path: only!("303" | "304" | "400", offset_of!(RClass_and_rb_classext_t, classext.classpath)),
        class_attached: only!("303" | "304" | "400", offset_of!(RClass_and_rb_classext_t, classext.as_.singleton_class.attached_object)),
        table_entries: only!("301", offset_of!(st_table, entries)),
        table_bound: only!("301", offset_of!(st_table, entries_bound)),
        vm_shapes: only!("302", offset_of!(rb_vm_t, shape_list)),
        shape_id: only!("302", offset_of!(rb_shape_t, edge_name)),
        shape_count: only!("302", offset_of!(rb_shape_t, next_iv_index)),
        shape_parent: only!("302", offset_of!(rb_shape_t, parent_id)),
    }
}
