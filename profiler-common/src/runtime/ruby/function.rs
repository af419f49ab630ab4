//! Reading what a frame runs: its name, its class, its file and its line table.
//!
//! The collector frees and moves all of these, and their addresses are soon used again. So a function is known by a
//! hash of its content, and its texts are copied at the sample.

use bytemuck::{Pod, Zeroable};

use super::ID;
use super::classes::{MAX_VARIABLES, Member, Search};
use super::layout::Interpreter;
use super::objects::{Heap, LARGEST_CONSTANT, Literal, kind};
use super::step::Step;
use crate::hash::mix;
use crate::runtime::{CodeId, Facts, Memory, Text};

/// The places of a description's numbers.
pub mod numbers {
    pub const IS_SINGLETON: usize = 0;
    pub const FIRST_LINE: usize = 1;
    /// The address of the first instruction, and how many words the instructions take.
    pub const INSTRUCTIONS: usize = 2;
    pub const WORDS: usize = 3;
    /// A `Literal` for each of the label, the class and the file, in the order of the texts.
    pub const LITERALS: usize = 4;
    /// It tells a function without a class from one whose class's name could not be copied.
    pub const HAS_CLASS: usize = 7;
}

/// The places of a description's texts. A C method has only the first two.
pub mod texts {
    pub const LABEL: usize = 0;
    pub const CLASS: usize = 1;
    pub const FILE: usize = 2;
    pub const LINE_INDEX: usize = 3;
    pub const LINE_ENTRIES: usize = 4;
}

/// A function is read in this order, one stage at a time, so that the BPF verifier can check each stage alone.
mod stage {
    pub const METHOD: u32 = 0;
    pub const BODY: u32 = 1;
    pub const LABEL: u32 = 2;
    pub const PATH: u32 = 3;
    pub const FILE: u32 = 4;
    pub const ATTACHED: u32 = 5;
    pub const CLASS_PATH: u32 = 6;
    pub const CLASS_NAME: u32 = 7;
    pub const DONE: u32 = 8;
    pub const FAILED: u32 = 9;
}

/// A text, and the object that it was found from. A function's caller often has the same file or class.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Known {
    object: u64,
    text: Text,
    hash: u64,
}

/// A C method has none, and then `path` is 0.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Body {
    path: u64,
    first_line: u64,
    instructions: u64,
    words: u64,
    line_index: u64,
    line_entries: u64,
    line_count: u64,
}

/// Working memory, which is too large for the BPF stack.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Reader {
    pub(super) heap: Heap,
    body: Body,
    label: Known,
    file: Known,
    class: Known,
    /// The string that holds the file's path.
    path: u64,
    /// The class or module that has the method, or 0.
    owner: u64,
    /// It leads from the owner to a class, and then to that class's path.
    search: Search,
    is_singleton: u32,
    stage: u32,
}

impl Reader {
    /// How often [`Self::advance`] may have to be called for one function.
    pub const MAX_STEPS: u32 = stage::DONE + 2 * MAX_VARIABLES as u32;

    /// Must come before each stack, since objects may have been freed since the last.
    #[inline(always)]
    pub fn begin(&mut self, interpreter: &Interpreter, load_bias: u64) {
        self.heap.begin(interpreter, load_bias);
        self.file.object = 0;
        self.forget_class();
    }

    #[inline(always)]
    pub fn begin_function(&mut self) {
        self.stage = stage::METHOD;
        self.search.finish(0);
    }

    /// Reads the next part of a frame's function, and returns whether there is more.
    #[inline(always)]
    pub fn advance(&mut self, memory: &impl Memory, step: &Step) -> bool {
        if !self.search.is_over() {
            self.search.advance(memory, &mut self.heap);
            return true;
        }
        let next = match self.stage {
            stage::METHOD => self.read_method(memory, step).map(|()| stage::BODY),
            stage::BODY => self.read_body(memory, step).map(|()| stage::LABEL),
            stage::LABEL => self.read_label(memory),
            stage::PATH => Some(self.find_path(memory)),
            stage::FILE => self.read_file(memory),
            stage::ATTACHED => self.find_attached(memory),
            stage::CLASS_PATH => self.find_class_path(memory),
            _ => self.read_class_name(memory),
        };
        self.stage = next.unwrap_or(stage::FAILED);
        self.stage < stage::DONE
    }

    /// Of the function that was read last. `None` if it was unreadable.
    #[inline(always)]
    pub fn code(&self) -> Option<CodeId> {
        let body = &self.body;
        let mut hash = mix(mix(mix(1, self.is_singleton.into()), self.label.hash), self.class.hash);
        if body.path != 0 {
            hash = mix(mix(hash, body.instructions), body.words << 32 ^ body.first_line);
            hash = mix(mix(hash, body.line_entries), self.file.hash);
        }
        (self.stage == stage::DONE).then_some(CodeId::new(ID, hash | 1))
    }

    /// Of the function that was read last.
    #[inline(always)]
    pub fn describe(&self, facts: &mut Facts) {
        let body = &self.body;
        facts.numbers[numbers::IS_SINGLETON] = self.is_singleton.into();
        facts.numbers[numbers::HAS_CLASS] = (self.class.text.address != 0).into();
        self.describe_name(facts, texts::LABEL, self.label.text);
        self.describe_name(facts, texts::CLASS, self.class.text);
        if body.path == 0 {
            facts.numbers[numbers::FIRST_LINE..=numbers::WORDS].fill(0);
            facts.numbers[numbers::LITERALS + texts::FILE] = Literal::NONE.0;
            facts.texts[texts::FILE..].fill(Text::default());
            return;
        }
        facts.numbers[numbers::FIRST_LINE] = body.first_line;
        facts.numbers[numbers::INSTRUCTIONS] = body.instructions;
        facts.numbers[numbers::WORDS] = body.words;
        self.describe_name(facts, texts::FILE, self.file.text);
        facts.texts[texts::LINE_INDEX] = Text::name(body.line_index, line_index_bytes(body.words));
        let bytes = body.line_count.wrapping_mul(self.heap.layout.line_entry_bytes.into());
        facts.texts[texts::LINE_ENTRIES] = Text { address: body.line_entries, bytes };
    }

    #[inline(always)]
    fn describe_name(&self, facts: &mut Facts, index: usize, text: Text) {
        facts.texts[index] = text;
        facts.numbers[numbers::LITERALS + index] = self.heap.literal(text).0;
    }

    #[inline(always)]
    fn read_method(&mut self, memory: &impl Memory, step: &Step) -> Option<()> {
        let heap = &mut self.heap;
        self.owner = 0;
        if step.method == 0 {
            return Some(());
        }
        let mut flags = heap.object(memory, step.method)?;
        if flags & kind::INTERNAL_MASK == kind::SPECIAL_VARIABLES {
            flags = heap.object(memory, heap.block.at(heap.layout.offsets.special_variables_method))?;
        }
        if flags & kind::INTERNAL_MASK != kind::METHOD_ENTRY {
            return None;
        }
        let offsets = &heap.layout.offsets;
        self.owner = heap.block.at(offsets.method_owner);
        if step.has_name_of_method() {
            let id = memory.try_word(heap.block.at(offsets.method_definition), offsets.definition_id)?;
            self.label.object = heap.name_of(memory, id);
        }
        Some(())
    }

    #[inline(always)]
    fn read_body(&mut self, memory: &impl Memory, step: &Step) -> Option<()> {
        if step.iseq == 0 {
            self.body.path = 0;
            return Some(());
        }
        self.heap.object(memory, step.iseq).filter(|flags| flags & kind::INTERNAL_MASK == kind::ISEQ)?;
        let Heap { layout, block, .. } = &mut self.heap;
        let (offsets, body) = (&layout.offsets, &mut self.body);
        block.read(memory, block.at(offsets.iseq_body), offsets.body_line_index).then_some(())?;
        if !step.has_name_of_method() {
            self.label.object = block.at(offsets.body_label);
        }
        body.path = block.at(offsets.body_path);
        // In 3.1 it is a Ruby integer, whose lowest bit is a tag.
        body.first_line =
            ((block.at(offsets.body_first_line) as i32) >> u32::from(layout.version == 301)) as u64;
        body.instructions = block.at(offsets.body_instructions);
        body.words = (block.at(offsets.body_words) as u32).into();
        body.line_index = block.at(offsets.body_line_index);
        body.line_entries = block.at(offsets.body_line_entries);
        body.line_count = (block.at(offsets.body_line_count) as u32).into();
        Some(())
    }

    // Each of the following returns the next stage.

    #[inline(always)]
    fn read_label(&mut self, memory: &impl Memory) -> Option<u32> {
        self.label = self.read_text(memory, self.label.object)?;
        let has_new_file = self.body.path != 0 && self.body.path != self.file.object;
        Some(if has_new_file { stage::PATH } else { self.stage_after_file() })
    }

    /// A path is a string, or an array of the path as it was given and the real path. Code from `eval` has no real path.
    #[inline(always)]
    fn find_path(&mut self, memory: &impl Memory) -> u32 {
        self.path = match self.heap.element(memory, self.body.path, 1) {
            0 => self.body.path,
            1..=LARGEST_CONSTANT => self.heap.element(memory, self.body.path, 0),
            real_path => real_path,
        };
        stage::FILE
    }

    #[inline(always)]
    fn read_file(&mut self, memory: &impl Memory) -> Option<u32> {
        self.file = Known { object: self.body.path, ..self.read_text(memory, self.path)? };
        Some(self.stage_after_file())
    }

    #[inline(always)]
    fn stage_after_file(&self) -> u32 {
        if self.owner == self.class.object { stage::DONE } else { stage::ATTACHED }
    }

    /// A singleton class has no name, but its object may.
    #[inline(always)]
    fn find_attached(&mut self, memory: &impl Memory) -> Option<u32> {
        // It has no class so far, which also holds for the next function if this one fails.
        self.forget_class();
        if self.owner == 0 {
            return Some(stage::DONE);
        }
        let flags = self.heap.object(memory, self.owner).filter(|&flags| is_class_or_module(flags))?;
        self.search.finish(self.owner);
        if flags & kind::MASK == kind::CLASS && flags & u64::from(self.heap.layout.singleton_flag) != 0 {
            self.search.begin(memory, &self.heap, self.owner, Member::Attached);
        }
        Some(stage::CLASS_PATH)
    }

    #[inline(always)]
    fn find_class_path(&mut self, memory: &impl Memory) -> Option<u32> {
        let class = self.search.found;
        if class == 0 || !is_class_or_module(self.heap.object(memory, class)?) {
            return Some(stage::DONE);
        }
        self.is_singleton = (class != self.owner).into();
        self.search.begin(memory, &self.heap, class, Member::Path);
        Some(stage::CLASS_NAME)
    }

    #[inline(always)]
    fn read_class_name(&mut self, memory: &impl Memory) -> Option<u32> {
        if self.search.found != 0 {
            self.class = Known { object: self.owner, ..self.read_text(memory, self.search.found)? };
        }
        Some(stage::DONE)
    }

    /// To zero all of it, BPF would loop over its bytes.
    #[inline(always)]
    fn forget_class(&mut self) {
        (self.class.object, self.class.text.address, self.class.hash, self.is_singleton) = (0, 0, 0, 0);
    }

    #[inline(always)]
    fn read_text(&mut self, memory: &impl Memory, object: u64) -> Option<Known> {
        let text = self.heap.string(memory, object)?;
        let hash = match self.heap.literal(text) {
            Literal::NONE => self.heap.block.hash_text(memory, 1, text)?,
            // Another build may have another text at that ELF address, so the address in the process counts too.
            Literal(place) => mix(mix(1, place), text.address),
        };
        Some(Known { object, text, hash })
    }
}

#[inline(always)]
fn is_class_or_module(flags: u64) -> bool {
    matches!(flags & kind::MASK, kind::CLASS | kind::MODULE)
}

/// The size of a `succ_index_table`: a word for every 9 of the first 54 positions, and then 80 bytes for every 512.
#[inline(always)]
fn line_index_bytes(words: u64) -> u64 {
    words.min(54).div_ceil(9) * 8 + words.saturating_sub(54).div_ceil(512) * 80
}
