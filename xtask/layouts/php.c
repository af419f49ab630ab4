// Prints the row of the PHP whose headers it is compiled with.
#include <php.h>

#include <Zend/zend_generators.h>

#include "probe.h"

// Neither Debian nor conda-forge has the headers of 8.3, so its row is made from those of 8.2. It moved one member of
// zend_op_array into the padding of another, and so all that come after them by a word.
#ifdef NEXT_MINOR
_Static_assert(PHP_VERSION_ID / 100 == 802, "only 8.3 is derived");
#define MINOR 3
#define MOVED (-8)
#else
#define MINOR PHP_MINOR_VERSION
#define MOVED 0
#endif

#define IN_OP_ARRAY(name, member, moved) VALUE(name, offsetof(zend_op_array, member) + (moved))

_Static_assert(offsetof(zend_function, type) == 0, "a function's type has moved");
_Static_assert(ZEND_INTERNAL_FUNCTION == 1 && ZEND_USER_FUNCTION == 2 && ZEND_EVAL_CODE == 4, "the types have changed");
_Static_assert(GC_FLAGS_MASK == 0x3f0 && GC_FLAGS_SHIFT == 0, "a string's flags have moved");

int main(void) {
    printf("Layout {");
    VALUE(major, PHP_MAJOR_VERSION);
    VALUE(minor, MINOR);
    VALUE(top_flag, ZEND_CALL_TOP);
    VALUE(permanent_flag, IS_STR_PERMANENT);
    VALUE(string_kind, IS_STRING);
    VALUE(opline_bytes, sizeof(zend_op));
    printf("offsets: Offsets {");
    AT(globals_frame, zend_executor_globals, current_execute_data);
    AT(globals_bailout, zend_executor_globals, bailout);
    AT(frame_opline, zend_execute_data, opline);
    AT(frame_function, zend_execute_data, func);
    AT(frame_this, zend_execute_data, This.value);
    AT(frame_call_info, zend_execute_data, This.u1.type_info);
    AT(frame_previous, zend_execute_data, prev_execute_data);
    AT(function_name, zend_function, common.function_name);
    AT(function_class, zend_function, common.scope);
    // This count stood before the other half of that padding.
    IN_OP_ARRAY(function_opline_count, last, MOVED / 2);
    IN_OP_ARRAY(function_oplines, opcodes, MOVED);
    IN_OP_ARRAY(function_file, filename, MOVED);
    IN_OP_ARRAY(function_first_line, line_start, MOVED);
    AT(opline_line, zend_op, lineno);
    AT(class_name, zend_class_entry, name);
    AT(generator_frame, zend_generator, execute_data);
    AT(generator_delegate, zend_generator, node.parent);
    AT(generator_placeholder, zend_generator, execute_fake);
    AT(string_type, zend_string, gc.u.type_info);
    AT(string_hash, zend_string, h);
    AT(string_length, zend_string, len);
    AT(string_data, zend_string, val);
    puts("}},");
}
