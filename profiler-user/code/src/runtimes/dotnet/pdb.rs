//! Portable PDBs, which give the source line of each offset in a method's IL.

use std::io::Read;
use std::path::{Path, PathBuf};

use flate2::read::DeflateDecoder;
use profiler_common::runtime::dotnet::Image;
use profiler_common::runtime::{Memory, try_member};

use super::metadata::{Metadata, Tables};
use super::reader::{Blob, Content, read_bytes, text};
use super::schema::{DOCUMENT_NAME, METHOD_DOCUMENT, METHOD_SEQUENCE_POINTS};
use crate::runtimes::source_file;

/// A larger one gives no lines.
const MAX_PDB_BYTES: u32 = 32 << 20;
const MAX_PATH_BYTES: usize = 4096;
const MAX_DEBUG_ENTRIES: u32 = 16;

/// The kinds of entries in an image's debug directory.
const CODE_VIEW: u32 = 2;
const EMBEDDED_PDB: u32 = 17;

pub struct Pdb {
    content: Content,
    metadata: Metadata,
}

/// One method's place in the source.
#[derive(Debug, PartialEq)]
pub struct SourceLines {
    pub file: String,
    /// The IL offsets at which lines begin, in order. The line is 0 where it is in another file.
    pub points: Vec<(u32, u32)>,
}

impl Pdb {
    /// It is in the image, beside the assembly's file or the program's, or where it was built.
    pub fn find(memory: &dyn Memory, image: Image, pid: u32, assembly: &Path) -> Option<Self> {
        if let Some((at, size)) = debug_entry(memory, image, EMBEDDED_PDB) {
            let mut compressed = vec![0; size.min(MAX_PDB_BYTES) as usize];
            memory.read(at, &mut compressed).then_some(())?;
            return Self::read(DeflateDecoder::new(compressed.strip_prefix(b"MPDB")?.get(4..)?));
        }
        let (at, size) = debug_entry(memory, image, CODE_VIEW)?;
        let entry = read_bytes(memory, at, size)?;
        let (id, built_at) = (entry.get(4..20)?, text(entry.get(24..)?));
        // It may have been built on Windows.
        let name = built_at.rsplit(['/', '\\']).next()?;
        // The assemblies of a single-file program have no paths of their own.
        let program = std::fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_default();
        let paths = [assembly.with_file_name(name), program.with_file_name(name), PathBuf::from(&built_at)];
        paths.iter().filter(|path| path.is_absolute()).find_map(|path| {
            let file =
                source_file::open(pid, path).filter(|file| file.facts.stamp.size <= MAX_PDB_BYTES.into())?;
            Self::read(file.reader(0)).filter(|pdb| pdb.id().is_some_and(|own| own == id))
        })
    }

    pub fn read(from: impl Read) -> Option<Self> {
        let mut content = Content(Vec::new());
        from.take(u64::from(MAX_PDB_BYTES) + 1).read_to_end(&mut content.0).ok()?;
        content.0.shrink_to_fit();
        let metadata = Metadata::open(&content, 0).filter(|_| content.0.len() <= MAX_PDB_BYTES as usize)?;
        Some(Self { content, metadata })
    }

    fn id(&self) -> Option<[u8; 16]> {
        try_member(&self.content, self.metadata.pdb_stream?, 0)
    }

    pub fn bytes(&self) -> usize {
        self.content.0.len()
    }

    /// `None` for a method without source, such as one that the compiler has made up.
    pub fn lines(&self, method: u32) -> Option<SourceLines> {
        let tables = self.metadata.in_memory(&self.content);
        let bytes = tables.blob(METHOD_SEQUENCE_POINTS, method)?;
        let mut blob = Blob(&bytes);
        let _signature_of_locals = blob.unsigned()?;
        let document = match tables.number(METHOD_DOCUMENT, method)? {
            0 => blob.unsigned()?,
            only => only,
        };
        Some(SourceLines { file: document_name(tables, document)?, points: sequence_points(blob, document)? })
    }
}

/// The address and the size of the data of an entry.
fn debug_entry(memory: &dyn Memory, image: Image, wanted: u32) -> Option<(u64, u32)> {
    const ENTRY_BYTES: u32 = 28;
    let [directory, bytes] = image.directory(memory, Image::DEBUG)?;
    let directory = image.address(memory, directory)?;
    (0..MAX_DEBUG_ENTRIES.min(bytes / ENTRY_BYTES)).find_map(|index| {
        let [kind, size, data] = try_member::<[u32; 3]>(memory, directory, ENTRY_BYTES * index + 12)?;
        if kind == wanted { Some((image.address(memory, data)?, size)) } else { None }
    })
}

/// A separator, and then the index of each part.
fn document_name(tables: Tables, document: u32) -> Option<String> {
    let bytes = tables.blob(DOCUMENT_NAME, document)?;
    let mut blob = Blob(&bytes);
    let (separator, mut name) = (text(&[blob.byte()?]), text(&tables.blob_at(blob.unsigned()?)?));
    while let Some(part) = blob.unsigned() {
        name = name + &separator + &text(&tables.blob_at(part)?);
        if name.len() > MAX_PATH_BYTES {
            return None;
        }
    }
    Some(name)
}

/// Each record has differences from the one before.
fn sequence_points(mut blob: Blob, first_document: u32) -> Option<Vec<(u32, u32)>> {
    let (mut points, mut document) = (Vec::new(), first_document);
    let (mut last_offset, mut last_line): (Option<u32>, Option<u32>) = (None, None);
    while let Some(step) = blob.unsigned() {
        if step == 0 && last_offset.is_some() {
            document = blob.unsigned()?;
            continue;
        }
        let offset = *last_offset.insert(last_offset.unwrap_or(0).checked_add(step)?);
        // A point without extent is hidden, and its code counts with the line before. A number's sign does not
        // change its length, so the columns need not be decoded.
        let (lines, columns) = (blob.unsigned()?, blob.unsigned()?);
        if (lines, columns) == (0, 0) {
            continue;
        }
        let line = match last_line {
            Some(last) => last.checked_add_signed(blob.signed()?)?,
            None => blob.unsigned()?,
        };
        let _column = blob.unsigned()?;
        last_line = Some(line);
        points.push((offset, if document == first_document { line } else { 0 }));
    }
    Some(points)
}
