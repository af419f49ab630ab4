//! Anchors for an interpreter that keeps no address on the native stack, but calls its evaluator once for each frame.

use std::ops::Range;

use profiler_common::address::{ElfAddress, FileOffset};
use profiler_common::runtime::{COUNTED_ANCHOR, anchor};
use profiler_common::unwind::Site;

use crate::binary::Layout;
use crate::unwind::{UserStack, cold_part};

/// The file offsets of the function at these addresses and of its cold part, each as a start and an end.
pub fn evaluator_parts(elf: &Layout, bytes: &[u8], hot: Range<u64>) -> [[u64; 2]; 2] {
    let cold = cold_part(elf, bytes, &hot).unwrap_or_default();
    [hot, cold].map(|part| {
        let start = elf.starting_at(ElfAddress(part.start)).map_or(0, |rest| rest.offset.0);
        [start, start.saturating_add(part.end - part.start)]
    })
}

pub fn is_in_parts(parts: &[[u64; 2]], offset: FileOffset) -> bool {
    parts.iter().any(|&[start, end]| (start..end).contains(&offset.0))
}

/// Pairs the frames that have a counted anchor with the native frames of the evaluator, in order.
pub fn count_out_anchors(stack: &mut UserStack, mut is_evaluator: impl FnMut(Site) -> bool) {
    let frames: Vec<_> =
        stack.runtime_frames.iter_mut().filter(|frame| frame.anchor == COUNTED_ANCHOR).collect();
    let Some(runtime) = frames.first().map(|frame| frame.code.runtime()) else { return };
    let native = stack.sites.iter().zip(&stack.stack_pointers);
    let calls = native.filter(|&(&site, _)| site.runtime() == runtime && is_evaluator(site));
    let anchors: Vec<_> = calls.map(|(_, &stack_pointer)| anchor(stack_pointer.into())).collect();
    // The innermost call may not have linked its frame yet, or may have unlinked it. Only a whole stack shows that.
    let is_whole = !stack.stop.truncates() && stack.cut_runtimes & runtime.bit() == 0;
    let unlinked = usize::from(is_whole && anchors.len() == frames.len() + 1);
    // Or the innermost frame was linked before its call was made. It then joins the frames of its caller.
    let uncalled = usize::from(is_whole && frames.len() == anchors.len() + 1);
    for (index, frame) in frames.into_iter().enumerate() {
        let call = (unlinked + index).checked_sub(uncalled);
        frame.anchor = call.and_then(|call| anchors.get(call)).copied().unwrap_or(0);
    }
}

#[cfg(test)]
mod tests {
    use profiler_common::runtime::{CodeId, RuntimeFrame};
    use profiler_common::unwind::{BinaryId, RuntimeId, Stop};

    use super::*;

    /// Native frames are letters, each 100 bytes long, and `E` is the evaluator.
    fn anchors(native: &str, frames: usize, stop: Stop) -> Vec<u32> {
        let site = |letter: u8| Site::in_binary(BinaryId::new(1, RuntimeId(1)), FileOffset(letter.into()));
        let frame = RuntimeFrame { code: CodeId::new(RuntimeId(1), 1), position: 0, anchor: COUNTED_ANCHOR };
        let mut stack = UserStack::native(native.bytes().map(site).collect(), stop);
        stack.stack_pointers = (1..=native.len() as u32).map(|index| 100 * index).collect();
        stack.runtime_frames = vec![frame; frames];
        count_out_anchors(&mut stack, |it| it == site(b'E'));
        stack.runtime_frames.iter().map(|frame| frame.anchor).collect()
    }

    #[test]
    fn each_frame_gets_the_call_that_runs_it() {
        assert_eq!(anchors("aEbEm", 2, Stop::Entry), [201, 401]);
        assert_eq!(anchors("EaEbEm", 2, Stop::Entry), [301, 501]);
        assert_eq!(anchors("EaEbE", 2, Stop::NoRule), [101, 301]);
        assert_eq!(anchors("aEbEm", 3, Stop::Entry), [0, 201, 401]);
        assert_eq!(anchors("aEb", 2, Stop::NoRule), [201, 0]);
    }
}
