//! Anchors for an interpreter that keeps no address on the native stack, but calls its evaluator once for each frame.

use std::ops::Range;

use profiler_common::address::{ElfAddress, FileOffset};
use profiler_common::runtime::{COUNTED_ANCHOR, RuntimeFrame, anchor};
use profiler_common::unwind::{RuntimeId, Site};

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
    let (mut anchors, mut generated) = (Vec::new(), None);
    for (&site, &stack_pointer) in stack.sites.iter().zip(&stack.stack_pointers) {
        if site.runtime() != runtime {
            continue;
        }
        if is_evaluator(site) {
            anchors.push(anchor(generated.take().unwrap_or(stack_pointer).into()));
        } else if site.binary().is_none() {
            // The evaluator has left its frames to this code, so what lies between the two only makes calls.
            generated.get_or_insert(stack_pointer);
        }
    }
    // The innermost call may not have linked its frame yet, or may have unlinked it. Only a whole stack shows that.
    let is_whole = !stack.stop.truncates() && stack.cut_runtimes & runtime.bit() == 0;
    let unlinked = usize::from(is_whole && anchors.len() == frames.len() + 1);
    // Or the innermost frame was linked before its call was made. It then joins the frames of its caller.
    let uncalled = usize::from(is_whole && frames.len() == anchors.len() + 1);
    for (index, frame) in frames.into_iter().enumerate() {
        let call = (unlinked + index).checked_sub(uncalled);
        frame.anchor = call.and_then(|call| anchors.get(call)).copied().unwrap_or(0);
    }
    if is_whole {
        join_outermost(stack, runtime);
    }
}

/// A stack may begin with frames that no evaluator runs, as a Ruby enumerator's does with a C method. They join the
/// outermost frames that have an anchor.
fn join_outermost(stack: &mut UserStack, runtime: RuntimeId) {
    let is_listed =
        |frame: &&mut RuntimeFrame| frame.code.runtime() == runtime && frame.unwound_index().is_none();
    let mut from_root = stack.runtime_frames.iter_mut().filter(is_listed).rev();
    if let Some(root) = from_root.next().filter(|root| root.anchor == 0)
        && let Some(anchored) = from_root.find(|frame| frame.anchor != 0)
    {
        root.anchor = std::mem::take(&mut anchored.anchor);
    }
}

#[cfg(test)]
mod tests {
    use profiler_common::address::Address;
    use profiler_common::runtime::CodeId;
    use profiler_common::unwind::{BinaryId, Stop};

    use super::*;

    fn anchors(native: &str, frames: usize, stop: Stop) -> Vec<u32> {
        anchors_of(native, &vec![COUNTED_ANCHOR; frames], stop)
    }

    /// Native frames are letters, each 100 bytes long. `E` is the evaluator, and `J` is generated code.
    fn anchors_of(native: &str, listed: &[u32], stop: Stop) -> Vec<u32> {
        let site = |letter: u8| match letter {
            b'J' => Site::generated(Address(0x1000), RuntimeId(1)),
            _ => Site::in_binary(BinaryId::new(1, RuntimeId(1)), FileOffset(letter.into())),
        };
        let frame = |&anchor| RuntimeFrame { code: CodeId::new(RuntimeId(1), 1), position: 0, anchor };
        let mut stack = UserStack::native(native.bytes().map(site).collect(), stop);
        stack.stack_pointers = (1..=native.len() as u32).map(|index| 100 * index).collect();
        stack.runtime_frames = listed.iter().map(frame).collect();
        count_out_anchors(&mut stack, |it| it == site(b'E'));
        stack.runtime_frames.iter().map(|frame| frame.anchor).collect()
    }

    #[test]
    fn frames_go_with_the_generated_code_that_their_evaluator_has_called() {
        assert_eq!(anchors("aJbEcEJdEm", 3, Stop::Entry), [201, 601, 701]);
    }

    #[test]
    fn frames_that_no_evaluator_runs_join_the_outermost_that_one_does() {
        let anchors = |stop| anchors_of("aEbEm", &[COUNTED_ANCHOR, COUNTED_ANCHOR, 0, 0], stop);
        assert_eq!([anchors(Stop::Entry), anchors(Stop::NoRule)], [[201, 0, 0, 401], [201, 401, 0, 0]]);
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
