//! The interpreter's own functions that only make calls.

const PREFIXES: [&str; 33] = [
    "call_cfunc_",
    "invoke_block",
    "invoke_bmethod",
    "invoke_iseq_block",
    "jit_exec",
    "ractor_safe_call_cfunc_",
    "rb_block_call",
    "rb_call0",
    "rb_catch",
    "rb_check_funcall",
    "rb_ec_exec_node",
    "rb_ensure",
    "rb_funcall",
    "rb_iseq_eval",
    "rb_iterate",
    "rb_proc_call",
    "rb_protect",
    "rb_rescue",
    "rb_vm_call",
    "rb_vm_exec",
    "rb_vm_invoke",
    "rb_vm_opt_send",
    "rb_vm_send",
    "rb_vrescue",
    "rb_yield",
    "ruby_run_node",
    "thread_do_start",
    "vm_call",
    "vm_exec",
    "vm_invoke",
    "vm_push_frame",
    "vm_sendish",
    "vm_yield",
];

pub fn is_dispatch(function: &str) -> bool {
    PREFIXES.iter().any(|prefix| function.starts_with(prefix))
}
