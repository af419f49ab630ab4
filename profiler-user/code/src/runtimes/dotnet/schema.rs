//! The columns of the metadata tables, from ECMA-335 and the format of portable PDBs.
//!
//! Tables follow one another without a directory, so the widths of all are needed to find any.

use Column::{Blob, Guid, Row, Text, U16, U32};

pub type Table = u8;

const MODULE: Table = 0x00;
const TYPE_REF: Table = 0x01;
const TYPE_DEF: Table = 0x02;
const FIELD: Table = 0x04;
pub const METHOD_DEF: Table = 0x06;
const PARAM: Table = 0x08;
const INTERFACE_IMPL: Table = 0x09;
const MEMBER_REF: Table = 0x0a;
const CUSTOM_ATTRIBUTE: Table = 0x0c;
const DECL_SECURITY: Table = 0x0e;
const STANDALONE_SIG: Table = 0x11;
const EVENT: Table = 0x14;
const PROPERTY: Table = 0x17;
const MODULE_REF: Table = 0x1a;
const TYPE_SPEC: Table = 0x1b;
const ASSEMBLY: Table = 0x20;
const ASSEMBLY_REF: Table = 0x23;
const FILE: Table = 0x26;
const EXPORTED_TYPE: Table = 0x27;
const MANIFEST_RESOURCE: Table = 0x28;
const NESTED_CLASS: Table = 0x29;
const GENERIC_PARAM: Table = 0x2a;
const METHOD_SPEC: Table = 0x2b;
const GENERIC_CONSTRAINT: Table = 0x2c;
const DOCUMENT: Table = 0x30;
const METHOD_DEBUG_INFO: Table = 0x31;
const UNUSED: Table = 0x3f;

#[derive(Clone, Copy)]
pub enum Column {
    U16,
    U32,
    /// An index into one of the three heaps.
    Text,
    Guid,
    Blob,
    /// A row of one of these tables. Its lowest bits say which, if there are several.
    Row(&'static [Table]),
}

const TYPE: Column = Row(&[TYPE_DEF, TYPE_REF, TYPE_SPEC]);
const METHOD: Column = Row(&[METHOD_DEF, MEMBER_REF]);
const IMPLEMENTATION: Column = Row(&[FILE, ASSEMBLY_REF, EXPORTED_TYPE]);
const HAS_ATTRIBUTE: Column = Row(&[
    METHOD_DEF,
    FIELD,
    TYPE_REF,
    TYPE_DEF,
    PARAM,
    INTERFACE_IMPL,
    MEMBER_REF,
    MODULE,
    DECL_SECURITY,
    PROPERTY,
    EVENT,
    STANDALONE_SIG,
    MODULE_REF,
    TYPE_SPEC,
    ASSEMBLY,
    ASSEMBLY_REF,
    FILE,
    EXPORTED_TYPE,
    MANIFEST_RESOURCE,
    GENERIC_PARAM,
    GENERIC_CONSTRAINT,
    METHOD_SPEC,
]);

/// It is empty for the tables that come after all those that are read.
pub fn columns(table: Table) -> &'static [Column] {
    match table {
        MODULE => &[U16, Text, Guid, Guid, Guid],
        TYPE_REF => &[Row(&[MODULE, MODULE_REF, ASSEMBLY_REF, TYPE_REF]), Text, Text],
        TYPE_DEF => &[U32, Text, Text, TYPE, Row(&[FIELD]), Row(&[METHOD_DEF])],
        0x03 => &[Row(&[FIELD])], // FieldPtr
        FIELD | PROPERTY => &[U16, Text, Blob],
        0x05 => &[Row(&[METHOD_DEF])], // MethodPtr
        METHOD_DEF => &[U32, U16, U16, Text, Blob, Row(&[PARAM])],
        0x07 => &[Row(&[PARAM])], // ParamPtr
        PARAM => &[U16, U16, Text],
        INTERFACE_IMPL => &[Row(&[TYPE_DEF]), TYPE],
        MEMBER_REF => &[Row(&[TYPE_DEF, TYPE_REF, MODULE_REF, METHOD_DEF, TYPE_SPEC]), Text, Blob],
        0x0b => &[U16, Row(&[FIELD, PARAM, PROPERTY]), Blob], // Constant
        CUSTOM_ATTRIBUTE => &[HAS_ATTRIBUTE, Row(&[UNUSED, UNUSED, METHOD_DEF, MEMBER_REF, UNUSED]), Blob],
        0x0d => &[Row(&[FIELD, PARAM]), Blob], // FieldMarshal
        DECL_SECURITY => &[U16, Row(&[TYPE_DEF, METHOD_DEF, ASSEMBLY]), Blob],
        0x0f => &[U16, U32, Row(&[TYPE_DEF])], // ClassLayout
        0x10 | 0x1d => &[U32, Row(&[FIELD])],  // FieldLayout, FieldRVA
        STANDALONE_SIG | TYPE_SPEC => &[Blob],
        0x12 => &[Row(&[TYPE_DEF]), Row(&[EVENT])], // EventMap
        0x13 => &[Row(&[EVENT])],                   // EventPtr
        EVENT => &[U16, Text, TYPE],
        0x15 => &[Row(&[TYPE_DEF]), Row(&[PROPERTY])], // PropertyMap
        0x16 => &[Row(&[PROPERTY])],                   // PropertyPtr
        0x18 => &[U16, Row(&[METHOD_DEF]), Row(&[EVENT, PROPERTY])], // MethodSemantics
        0x19 => &[Row(&[TYPE_DEF]), METHOD, METHOD],   // MethodImpl
        MODULE_REF => &[Text],
        0x1c => &[U16, Row(&[FIELD, METHOD_DEF]), Text, Row(&[MODULE_REF])], // ImplMap
        0x1e => &[U32, U32],                                                 // EncLog
        0x1f | 0x21 => &[U32],                                               // EncMap, AssemblyProcessor
        ASSEMBLY => &[U32, U16, U16, U16, U16, U32, Blob, Text, Text],
        0x22 => &[U32, U32, U32], // AssemblyOS
        ASSEMBLY_REF => &[U16, U16, U16, U16, U32, Blob, Text, Text, Blob],
        0x24 => &[U32, Row(&[ASSEMBLY_REF])], // AssemblyRefProcessor
        0x25 => &[U32, U32, U32, Row(&[ASSEMBLY_REF])], // AssemblyRefOS
        FILE => &[U32, Text, Blob],
        EXPORTED_TYPE => &[U32, U32, Text, Text, IMPLEMENTATION],
        MANIFEST_RESOURCE => &[U32, U32, Text, IMPLEMENTATION],
        NESTED_CLASS => &[Row(&[TYPE_DEF]), Row(&[TYPE_DEF])],
        GENERIC_PARAM => &[U16, U16, Row(&[TYPE_DEF, METHOD_DEF]), Text],
        DOCUMENT => &[Blob, Guid, Blob, Guid],
        METHOD_DEBUG_INFO => &[Row(&[DOCUMENT]), Blob],
        _ => &[],
    }
}

/// A table, and the index of one of its columns.
#[derive(Clone, Copy)]
pub struct Cell(pub Table, pub usize);

pub const TYPE_REF_SCOPE: Cell = Cell(TYPE_REF, 0);
pub const TYPE_REF_NAME: Cell = Cell(TYPE_REF, 1);
pub const TYPE_REF_NAMESPACE: Cell = Cell(TYPE_REF, 2);
pub const TYPE_NAME: Cell = Cell(TYPE_DEF, 1);
pub const TYPE_NAMESPACE: Cell = Cell(TYPE_DEF, 2);
pub const TYPE_FIRST_METHOD: Cell = Cell(TYPE_DEF, 5);
pub const METHOD_NAME: Cell = Cell(METHOD_DEF, 3);
pub const METHOD_SIGNATURE: Cell = Cell(METHOD_DEF, 4);
pub const ATTRIBUTE_OWNER: Cell = Cell(CUSTOM_ATTRIBUTE, 0);
pub const ATTRIBUTE_VALUE: Cell = Cell(CUSTOM_ATTRIBUTE, 2);
pub const ASSEMBLY_NAME: Cell = Cell(ASSEMBLY, 7);
pub const NESTED_TYPE: Cell = Cell(NESTED_CLASS, 0);
pub const ENCLOSING_TYPE: Cell = Cell(NESTED_CLASS, 1);
pub const GENERIC_OWNER: Cell = Cell(GENERIC_PARAM, 2);
pub const GENERIC_NAME: Cell = Cell(GENERIC_PARAM, 3);
pub const DOCUMENT_NAME: Cell = Cell(DOCUMENT, 0);
pub const METHOD_DOCUMENT: Cell = Cell(METHOD_DEBUG_INFO, 0);
pub const METHOD_SEQUENCE_POINTS: Cell = Cell(METHOD_DEBUG_INFO, 1);
