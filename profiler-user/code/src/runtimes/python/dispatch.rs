//! The interpreter's own functions that only make calls.

const PREFIXES: [&str; 41] = [
    "PyCFunction_Call",
    "PyEval_Eval",
    "PyObject_Call",
    "PyObject_Vectorcall",
    "PyRun_",
    "PyVectorcall_Call",
    "_PyCallMethodDescriptor",
    "_PyEvalFrame",
    "_PyEval_Eval",
    "_PyEval_Frame",
    "_PyEval_MakeFrame",
    "_PyEval_Vector",
    "_PyForIter_",
    "_PyFrame_Clear",
    "_PyFrame_New",
    "_PyFrame_Push",
    "_PyFunction_Vectorcall",
    "_PyGen_Send",
    "_PyObject_Call",
    "_PyObject_FastCall",
    "_PyObject_MakeTpCall",
    "_PyObject_Vectorcall",
    "_PyRun_",
    "_PyVectorcall_Call",
    "_Py_BuiltinCall",
    "_Py_CallBuiltinClass",
    "_Py_VectorCall",
    "_TAIL_CALL_",
    "call_function",
    "cfunction_call",
    "cfunction_vectorcall",
    "do_call_core",
    "function_code_fastcall",
    "gen_send",
    "method_vectorcall",
    "pymain_",
    "pyrun_",
    "run_eval_code_obj",
    "run_mod",
    "slot_",
    "vectorcall_",
];

const NAMES: [&str; 16] = [
    "PyGen_am_send",
    "PyIter_Send",
    "Py_BytesMain",
    "Py_Main",
    "Py_RunMain",
    "callmethod",
    "frame_dealloc",
    "gen_iternext",
    "initialize_locals",
    "object_vacall",
    "pythread_wrapper",
    "t_bootstrap",
    "thread_run",
    "type_call",
    "wrapper_call",
    "wrapperdescr_call",
];

pub fn is_dispatch(function: &str) -> bool {
    // The compiler's copies and parts of a function have suffixes such as `.cold`.
    let function = function.split(['.', ' ']).next().unwrap_or_default();
    NAMES.contains(&function) || PREFIXES.iter().any(|prefix| function.starts_with(prefix))
}

/// Under `-X perf` each function is called through generated code, which the perf map calls `py::NAME:FILE`.
pub fn is_trampoline(name: &str) -> bool {
    name.starts_with("py::")
}
