//! Where a class or a module keeps its name, which each of 3.1, 3.2 and 3.3 does in its own way.

use bytemuck::{Pod, Zeroable};

use super::layout::Layout;
use super::objects::{Heap, LARGEST_CONSTANT, kind};
use crate::runtime::Memory;

/// Before 3.3, a class with more instance variables than this may go without its name.
pub const MAX_VARIABLES: u64 = 256;

/// What a search finds in memory that it cannot read. No object has this address, so its function goes without a name.
const UNREADABLE: u64 = 1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Member {
    /// The object that a singleton class belongs to.
    Attached,
    /// The string with its full name.
    Path,
}

/// Looks for one member of a class. Before 3.3 that is an instance variable, and each step looks at one of those.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Search {
    /// Once the search is over. It is 0 if the class has no such member.
    pub found: u64,
    class: u64,
    wants_path: u64,
    /// In 3.1 the address of a table's entry, and in 3.2 the number of a shape.
    next: u64,
    shapes: u64,
    steps_left: u64,
}

impl Search {
    #[inline(always)]
    pub fn finish(&mut self, found: u64) {
        (self.found, self.steps_left) = (found, 0);
    }

    #[inline(always)]
    pub fn is_over(&self) -> bool {
        self.steps_left == 0
    }

    #[inline(always)]
    pub fn begin(&mut self, memory: &impl Memory, heap: &Heap, class: u64, member: Member) {
        self.finish(0);
        (self.class, self.wants_path) = (class, (member == Member::Path).into());
        if self.find_start(memory, heap, member).is_none() {
            self.finish(UNREADABLE);
        }
    }

    #[inline(always)]
    pub fn advance(&mut self, memory: &impl Memory, heap: &mut Heap) {
        self.steps_left = self.steps_left.saturating_sub(1);
        let result = if heap.layout.version == 301 {
            self.try_entry(memory, heap)
        } else {
            self.try_shape(memory, heap)
        };
        if result.is_none() {
            self.finish(UNREADABLE);
        }
    }

    // Each of the following returns `None` if memory cannot be read.

    #[inline(always)]
    fn find_start(&mut self, memory: &impl Memory, heap: &Heap, member: Member) -> Option<()> {
        let (class, offsets) = (self.class, &heap.layout.offsets);
        match heap.layout.version {
            301 => {
                let extension = memory.try_word(class, offsets.class_variables)?;
                let table = memory.try_word(extension, offsets.extension_table)?;
                if table != 0 {
                    self.next = memory.try_word(table, offsets.table_entries)?;
                    self.steps_left = memory.try_word(table, offsets.table_bound)?.min(MAX_VARIABLES);
                }
            }
            302 => {
                self.shapes = memory.try_word(memory.try_word(heap.vm, 0)?, offsets.vm_shapes)?;
                (self.next, self.steps_left) = (memory.try_word(class, 0)? >> 32, MAX_VARIABLES);
            }
            _ if member == Member::Path => self.found = memory.try_word(class, offsets.class_path)?,
            _ => self.found = memory.try_word(class, offsets.class_attached)?,
        }
        Some(())
    }

    /// An entry is a hash, a key and a value. They are in the order of insertion, so those wanted here come early.
    #[inline(always)]
    fn try_entry(&mut self, memory: &impl Memory, heap: &mut Heap) -> Option<()> {
        const DELETED: u64 = u64::MAX;
        let entry = &mut heap.block;
        entry.read(memory, self.next, 16).then_some(())?;
        self.next = self.next.wrapping_add(24);
        if entry.at(0) == DELETED || !self.may_be_wanted(&heap.layout, entry.at(8)) {
            return Some(());
        }
        self.try_value(memory, entry.at(16))
    }

    /// A shape names an object's last variable, and its parent the one before. The root's number is 0.
    #[inline(always)]
    fn try_shape(&mut self, memory: &impl Memory, heap: &mut Heap) -> Option<()> {
        if self.next == 0 {
            self.finish(0);
            return Some(());
        }
        let Heap { layout, block: shape, .. } = heap;
        let offsets = &layout.offsets;
        let at = self.shapes.wrapping_add(self.next.wrapping_mul(layout.shape_bytes.into()));
        shape.read(memory, at, offsets.shape_parent).then_some(())?;
        self.next = (shape.at(offsets.shape_parent) as u32).into();
        let place = (shape.at(offsets.shape_count) as u32).wrapping_sub(1).wrapping_mul(8);
        if !self.may_be_wanted(layout, shape.at(offsets.shape_id)) {
            return Some(());
        }
        self.try_value(memory, memory.try_word(memory.try_word(self.class, offsets.class_variables)?, place)?)
    }

    /// A path that has just been moved is taken too, so that its function counts as unreadable.
    #[inline(always)]
    fn try_value(&mut self, memory: &impl Memory, value: u64) -> Option<()> {
        let may_be_path = value > LARGEST_CONSTANT;
        if self.wants_path == 0
            || may_be_path && matches!(memory.try_word(value, 0)? & kind::MASK, kind::STRING | kind::MOVED)
        {
            self.finish(value);
        }
        Some(())
    }

    /// `__classpath__` has no fixed `ID`. But it is among the first names that Ruby interns, and unlike a program's own
    /// variables it has no `@`. The only others of that kind are `__autoload__`, which holds no string, and the path of
    /// a class that has no lasting name yet.
    #[inline(always)]
    fn may_be_wanted(&self, layout: &Layout, id: u64) -> bool {
        const FIRST_NAMES: u64 = 32;
        const STATIC_LOCAL: u64 = 1;
        if self.wants_path == 0 {
            return id == layout.attached_id.into();
        }
        id & 15 == STATIC_LOCAL && (id >> 4).wrapping_sub(layout.first_free_serial.into()) < FIRST_NAMES
    }
}
