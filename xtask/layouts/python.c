// Prints one CPython version's entry for layouts.rs. Compile it with that version's headers.
#define Py_BUILD_CORE
#include <Python.h>
#include <frameobject.h>
#include <internal/pycore_pystate.h>
#if PY_MINOR_VERSION >= 9
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#endif
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe_structs.h>
#elif PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif

#include "probe.h"

#define TOLD_AT(name, member) AT(name, _Py_DebugOffsets, member)

#ifdef Py_GIL_DISABLED
#define IS_FREE_THREADED 1
#else
#define IS_FREE_THREADED 0
#endif

_Static_assert(offsetof(PyASCIIObject, hash) == offsetof(PyASCIIObject, length) + 8, "a string's hash has moved");

static int text_width_bit(void) {
    PyASCIIObject text = {.state = {.kind = 1, .compact = 1, .ascii = 1}};
    unsigned state;
    memcpy(&state, &text.state, sizeof state);
    int bit = __builtin_ctz(state);
    if (state >> bit != 0x19) {
        fputs("a string's flags have moved\n", stderr);
        exit(1);
    }
    return bit;
}

static void offsets(void) {
#if PY_MINOR_VERSION >= 15
    TOLD_AT(thread_base_frame, thread_state.base_frame);
#else
    VALUE(thread_base_frame, 0);
#endif
#if PY_MINOR_VERSION >= 14 && IS_FREE_THREADED
    TOLD_AT(frame_copy_index, interpreter_frame.tlbc_index);
    TOLD_AT(code_copies, code_object.co_tlbc);
#else
    VALUE(frame_copy_index, 0);
    VALUE(code_copies, 0);
#endif
#if PY_MINOR_VERSION >= 13
    TOLD_AT(runtime_interpreters, runtime_state.interpreters_head);
    TOLD_AT(interpreter_next, interpreter_state.next);
    TOLD_AT(interpreter_threads, interpreter_state.threads_head);
    TOLD_AT(thread_next, thread_state.next);
    TOLD_AT(thread_id, thread_state.thread_id);
    TOLD_AT(thread_native_id, thread_state.native_thread_id);
    TOLD_AT(thread_frame, thread_state.current_frame);
    VALUE(thread_call, 0);
    VALUE(call_frame, 0);
    VALUE(call_previous, 0);
    TOLD_AT(frame_previous, interpreter_frame.previous);
    TOLD_AT(frame_code, interpreter_frame.executable);
    TOLD_AT(frame_position, interpreter_frame.instr_ptr);
    TOLD_AT(frame_role, interpreter_frame.owner);
    TOLD_AT(code_name, code_object.qualname);
    TOLD_AT(code_file, code_object.filename);
    TOLD_AT(code_lines, code_object.linetable);
    TOLD_AT(code_first_line, code_object.firstlineno);
    TOLD_AT(code_end, code_object.co_code_adaptive);
    TOLD_AT(object_type, pyobject.ob_type);
    TOLD_AT(type_name, type_object.tp_name);
    TOLD_AT(bytes_length, bytes_object.ob_size);
    TOLD_AT(bytes_data, bytes_object.ob_sval);
    TOLD_AT(text_length, unicode_object.length);
    TOLD_AT(text_state, unicode_object.state);
    TOLD_AT(text_data, unicode_object.asciiobject_size);
#else
    AT(runtime_interpreters, _PyRuntimeState, interpreters.head);
    AT(interpreter_next, PyInterpreterState, next);
    AT(thread_next, PyThreadState, next);
    AT(thread_id, PyThreadState, thread_id);
#if PY_MINOR_VERSION >= 10
    AT(thread_call, PyThreadState, cframe);
    AT(code_lines, PyCodeObject, co_linetable);
#else
    VALUE(thread_call, 0);
    AT(code_lines, PyCodeObject, co_lnotab);
#endif
#if PY_MINOR_VERSION <= 10
    VALUE(thread_native_id, 0);
    AT(interpreter_threads, PyInterpreterState, tstate_head);
    AT(thread_frame, PyThreadState, frame);
    VALUE(call_frame, 0);
#if PY_MINOR_VERSION == 10
    AT(call_previous, CFrame, previous);
#else
    VALUE(call_previous, 0);
#endif
    AT(frame_previous, PyFrameObject, f_back);
    AT(frame_code, PyFrameObject, f_code);
    AT(frame_position, PyFrameObject, f_lasti);
    VALUE(frame_role, 0);
    AT(code_name, PyCodeObject, co_name);
    VALUE(code_end, sizeof(PyCodeObject));
#else
    AT(thread_native_id, PyThreadState, native_thread_id);
    AT(interpreter_threads, PyInterpreterState, threads.head);
    VALUE(thread_frame, 0);
    AT(call_frame, _PyCFrame, current_frame);
    AT(call_previous, _PyCFrame, previous);
    AT(frame_previous, _PyInterpreterFrame, previous);
    AT(frame_code, _PyInterpreterFrame, f_code);
    AT(frame_position, _PyInterpreterFrame, prev_instr);
#if PY_MINOR_VERSION == 11
    AT(frame_role, _PyInterpreterFrame, is_entry);
#else
    AT(frame_role, _PyInterpreterFrame, owner);
#endif
    AT(code_name, PyCodeObject, co_qualname);
    AT(code_end, PyCodeObject, co_code_adaptive);
#endif
    AT(code_file, PyCodeObject, co_filename);
    AT(code_first_line, PyCodeObject, co_firstlineno);
    AT(object_type, PyObject, ob_type);
    AT(type_name, PyTypeObject, tp_name);
    AT(bytes_length, PyVarObject, ob_size);
    AT(bytes_data, PyBytesObject, ob_sval);
    AT(text_length, PyASCIIObject, length);
    AT(text_state, PyASCIIObject, state);
    VALUE(text_data, sizeof(PyASCIIObject));
#endif
}

int main(void) {
    printf("Layout {");
    VALUE(minor, PY_MINOR_VERSION);
    VALUE(is_free_threaded, IS_FREE_THREADED);
#if PY_MINOR_VERSION >= 14
    VALUE(entry_role, FRAME_OWNED_BY_INTERPRETER);
#elif PY_MINOR_VERSION >= 12
    VALUE(entry_role, FRAME_OWNED_BY_CSTACK);
#else
    // Up to 3.10 every frame has a native call of its own, and 3.11 has a flag.
    VALUE(entry_role, PY_MINOR_VERSION == 11);
#endif
    VALUE(wide_text_extra, sizeof(PyCompactUnicodeObject) - sizeof(PyASCIIObject));
    VALUE(text_width_bit, text_width_bit());
    printf("offsets: Offsets {");
    offsets();
    puts("}},");
}
