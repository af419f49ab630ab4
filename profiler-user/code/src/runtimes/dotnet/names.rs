//! From rows of metadata to the names that C# programmers write.

use profiler_profiles::Function;

use super::metadata::Tables;
use super::schema::{
    ATTRIBUTE_OWNER, ATTRIBUTE_VALUE, GENERIC_NAME, GENERIC_OWNER, METHOD_DEF, METHOD_NAME, METHOD_SIGNATURE,
    TYPE_FIRST_METHOD, TYPE_NAME,
};
use super::signature::{Signature, enclosing_type, type_name};

/// So many of a type's methods are searched for the one that a state machine was made from.
const MAX_METHODS: usize = 4096;

/// The row of the type that has a method.
pub fn type_of(tables: Tables, method: u32) -> Option<u32> {
    tables.last_up_to(TYPE_FIRST_METHOD, method)
}

/// Its system name has the types of the parameters, which tell overloads apart.
pub fn function(tables: Tables, in_type: u32, method: u32) -> Option<Function> {
    let own_name = tables.text(METHOD_NAME, method)?;
    if own_name == "MoveNext"
        && let Some((in_type, method)) = source_of_state_machine(tables, in_type)
    {
        return written_function(tables, in_type, method);
    }
    written_function(tables, in_type, method)
}

/// The serial number that a compiled expression has differs from run to run.
pub fn dynamic_function(name: &str) -> Function {
    const EXPRESSION: &str = "lambda_method";
    let is_numbered = name.trim_end_matches(|letter: char| letter.is_ascii_digit()) == EXPRESSION;
    Function::named(if is_numbered { EXPRESSION } else { name })
}

fn written_function(tables: Tables, in_type: u32, method: u32) -> Option<Function> {
    let generics = |owner: u32| -> Option<Vec<String>> {
        tables.rows_with(GENERIC_OWNER, owner)?.map(|row| tables.text(GENERIC_NAME, row)).collect()
    };
    let (of_type, of_method) = (generics(in_type << 1)?, generics(method << 1 | 1)?);
    let mut name = format!("{}.{}", type_name(tables, in_type, &of_type)?, tables.text(METHOD_NAME, method)?);
    if !of_method.is_empty() {
        name += &format!("<{}>", of_method.join(", "));
    }
    let signature = tables.blob(METHOD_SIGNATURE, method)?;
    let parameters = Signature::new(tables, &signature, &of_type, &of_method).parameters();
    let system_name = parameters.map(|types| format!("{name}({})", types.join(", "))).unwrap_or_default();
    Some(Function { system_name, ..Function::named(name) })
}

/// The compiler moves the body of an async method or an iterator `Pay` into a nested type such as `<Pay>d__3`, and
/// names that type in an attribute of the method. Returns the rows of the method's type and of the method.
fn source_of_state_machine(tables: Tables, machine: u32) -> Option<(u32, u32)> {
    let machine_name = tables.text(TYPE_NAME, machine)?;
    let (wanted, _) = machine_name.strip_prefix('<')?.rsplit_once(">d")?;
    let in_type = enclosing_type(tables, machine)?;
    let end = tables.number(TYPE_FIRST_METHOD, in_type + 1).unwrap_or(tables.rows(METHOD_DEF) + 1);
    // A type's name can have no dot, which the name of an explicit implementation of an interface has.
    let has_name =
        |method| tables.text(METHOD_NAME, method).is_some_and(|name| name.replace('.', "-") == wanted);
    // The value is the type's whole name, with some characters escaped, and then a count of 0.
    let ending = format!("+{machine_name}\0\0");
    let names_machine = |attribute| {
        let value = tables.blob(ATTRIBUTE_VALUE, attribute).unwrap_or_default();
        String::from_utf8_lossy(&value).replace('\\', "").ends_with(&ending)
    };
    let has_attribute = |method: u32| {
        tables.rows_with(ATTRIBUTE_OWNER, method << 5).is_some_and(|mut rows| rows.any(names_machine))
    };
    let mut methods = (tables.number(TYPE_FIRST_METHOD, in_type)?..end).take(MAX_METHODS);
    Some((in_type, methods.find(|&method| has_name(method) && has_attribute(method))?))
}
