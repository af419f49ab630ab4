//! Putting interpreted frames among the native frames that run them.

use profiler_common::runtime::InterpretedFrame;
use profiler_common::unwind::{Site, Stop};

/// A larger step between two stack pointers is a change of stacks.
const MAX_FRAME_BYTES: u32 = 1 << 20;

/// Both lists are leaf first.
#[derive(Debug, Default)]
pub struct InterpretedStack {
    pub frames: Vec<InterpretedFrame>,
    pub is_cut: bool,
    /// The low half of each native frame's.
    pub stack_pointers: Vec<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Woven {
    Native(Site),
    Interpreted(InterpretedFrame),
}

impl InterpretedStack {
    /// One stack, leaf first, and why it ends. `None` if the two do not fit together.
    pub fn weave(&self, native: &[Site], stop: Stop) -> Option<(Vec<Woven>, Stop)> {
        let mut woven = Vec::with_capacity(native.len() + self.frames.len());
        let mut done = 0;
        for group in self.frames.split_inclusive(|frame| frame.anchor != 0) {
            let runner = match group.last()?.anchor {
                // Its runner is one of these, so what is between them is left out with the root.
                0 if self.is_cut => (done..native.len()).find(|&index| native[index].runtime() != 0),
                0 => None,
                anchor => (done..native.len()).find(|&index| self.holds(native, index, anchor)),
            };
            // Beyond the end of a truncated stack, only the interpreted frames are known.
            let runner = runner.or(stop.truncates().then_some(native.len()))?;
            woven.extend(native[done..runner].iter().copied().map(Woven::Native));
            woven.extend(group.iter().filter(|frame| frame.code != 0).copied().map(Woven::Interpreted));
            done = runner;
        }
        if self.is_cut {
            return Some((woven, Stop::TooDeep));
        }
        woven.extend(native[done..].iter().copied().map(Woven::Native));
        Some((woven, stop))
    }

    fn holds(&self, native: &[Site], index: usize, anchor: u32) -> bool {
        let Some(&[low, high]) = self.stack_pointers.get(index..index + 2) else { return false };
        let size = high.wrapping_sub(low);
        native[index].runtime() != 0 && size < MAX_FRAME_BYTES && anchor.wrapping_sub(low) < size
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Native frames are letters, those of the interpreter capitals, each 100 bytes long. Codes are digits.
    fn weave(native: &str, frames: &[(u64, u32)], stop: Stop, is_cut: bool) -> Option<(String, Stop)> {
        let site = |letter: u8| {
            Site::in_binary(Site::binary_number(1, letter.is_ascii_uppercase().into()), letter.into())
        };
        // The low halves wrap around within the stack.
        let address = |offset: u32| offset.wrapping_sub(250);
        let frames = frames.iter().map(|&(code, anchor)| InterpretedFrame {
            code,
            position: 0,
            anchor: if anchor == 0 { 0 } else { address(anchor) },
        });
        let stack_pointers = (0..native.len() as u32).map(|index| address(100 * index)).collect();
        let stack = InterpretedStack { frames: frames.collect(), is_cut, stack_pointers };
        let (woven, stop) = stack.weave(&native.bytes().map(site).collect::<Vec<_>>(), stop)?;
        let letters = woven.iter().map(|frame| match frame {
            Woven::Native(site) => site.0 as u8 as char,
            Woven::Interpreted(frame) => (b'0' + frame.code as u8) as char,
        });
        Some((letters.collect(), stop))
    }

    #[test]
    fn frames_go_just_inside_the_native_frame_that_holds_their_anchor() {
        let woven = weave("aEbEEm", &[(1, 0), (2, 151), (3, 0), (0, 401)], Stop::Entry, false);
        assert_eq!(woven, Some(("a12EbE3Em".into(), Stop::Entry)));
    }

    #[test]
    fn an_anchor_outside_a_whole_stack_or_its_interpreter_gives_no_frames() {
        for anchor in [0, 51, 9001] {
            assert_eq!(weave("aEm", &[(1, anchor)], Stop::Entry, false), None);
        }
    }

    #[test]
    fn either_stack_may_be_cut() {
        let frames = [(1, 101), (2, 0), (3, 901)];
        assert_eq!(weave("aEb", &frames, Stop::NoRule, false), Some(("a1Eb23".into(), Stop::NoRule)));
        assert_eq!(weave("aEm", &[(1, 0), (2, 0)], Stop::Entry, true), Some(("a12".into(), Stop::TooDeep)));
    }
}
