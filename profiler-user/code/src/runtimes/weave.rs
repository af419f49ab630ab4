//! Putting runtimes' frames among the native frames that run them.

use profiler_common::runtime::{RuntimeFrame, anchor};
use profiler_common::unwind::{RuntimeId, Site, Stop};

use crate::unwind::UserStack;

/// A larger step between two stack pointers is a change of stacks.
const MAX_FRAME_BYTES: u32 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Woven {
    Native(Site),
    Runtime(RuntimeFrame),
}

/// Some of one runtime's frames, after the index of the native frame that runs them.
type Group<'a> = (usize, &'a [RuntimeFrame]);

/// Gives `add` every frame, leaf first, and returns why the stack ends. A runtime whose anchors do not fit the native
/// stack gets no frames.
pub fn weave(stack: &mut UserStack, mut add: impl FnMut(Woven)) -> Stop {
    // A list may end without an anchor, so no unwound frame may follow it.
    stack.runtime_frames.sort_by_key(|frame| (frame.code.runtime().0, frame.unwound_index().is_none()));
    let (mut groups, mut end, mut stop) = (Vec::new(), stack.sites.len(), stack.stop);
    for frames in stack.runtime_frames.chunk_by(|one, next| one.code.runtime() == next.code.runtime()) {
        let runtime = frames[0].code.runtime();
        let is_cut = stack.cut_runtimes & runtime.bit() != 0;
        let Some(own) = find_groups(stack, runtime, frames, is_cut) else { continue };
        if is_cut && let Some(&(last, _)) = own.last() {
            (end, stop) = (end.min(last), Stop::TooDeep);
        }
        groups.extend(own);
    }
    groups.sort_by_key(|&(index, _)| index);
    let mut groups = groups.into_iter().peekable();
    for index in 0..=end {
        let mut has_frames = false;
        while let Some((_, frames)) = groups.next_if(|&(runner, _)| runner == index) {
            for &frame in frames.iter().filter(|frame| frame.code.token() != 0) {
                add(Woven::Runtime(frame));
                has_frames = true;
            }
        }
        // A runtime's frames say all that there is to say about a frame of the code that it has generated.
        if index < end && (!has_frames || stack.sites[index].binary().is_some()) {
            add(Woven::Native(stack.sites[index]));
        }
    }
    stop
}

fn find_groups<'a>(
    stack: &UserStack,
    runtime: RuntimeId,
    frames: &'a [RuntimeFrame],
    is_cut: bool,
) -> Option<Vec<Group<'a>>> {
    let (mut groups, mut done) = (Vec::with_capacity(frames.len()), 0);
    for group in frames.split_inclusive(|frame| frame.anchor != 0) {
        let last = group.last()?;
        if let Some(index) = last.unwound_index() {
            groups.push((index, group));
            continue;
        }
        let mut later = (done..stack.sites.len()).filter(|&index| stack.sites[index].runtime() == runtime);
        let runner = match last.anchor {
            // One of these runs it, so what is between them is left out with the root.
            0 if is_cut => later.next(),
            0 => None,
            anchor => later.find(|&index| holds(&stack.stack_pointers, index, anchor)),
        };
        // Beyond the end of a truncated stack, only the runtime's frames are known.
        done = runner.or(stack.stop.truncates().then_some(stack.sites.len()))?;
        groups.push((done, group));
    }
    Some(groups)
}

/// Whether an anchor lies in the native frame with this index.
fn holds(stack_pointers: &[u32], index: usize, wanted: u32) -> bool {
    match stack_pointers.get(index..) {
        Some(&[low, ..]) if anchor(low.into()) == wanted => true,
        Some(&[low, high, ..]) => {
            let size = high.wrapping_sub(low);
            size < MAX_FRAME_BYTES && wanted.wrapping_sub(low) < size
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use profiler_common::address::{Address, FileOffset};
    use profiler_common::runtime::CodeId;
    use profiler_common::unwind::BinaryId;

    use super::*;

    /// Native frames are letters, each 100 bytes long. `E` is the first runtime's interpreter, `Y` its generated
    /// code, and `J` the second runtime's generated code. The first has the codes 1 to 5, and the second the higher
    /// digits. A frame whose anchor starts a frame of generated code was unwound there.
    fn weave(native: &str, frames: &[(u64, u32)], stop: Stop, is_cut: bool) -> (String, Stop) {
        let site = |letter: u8| match letter {
            b'Y' => Site::generated(Address(letter.into()), RuntimeId(1)),
            b'J' => Site::generated(Address(letter.into()), RuntimeId(2)),
            _ => Site::in_binary(
                BinaryId::new(1, RuntimeId((letter == b'E').into())),
                FileOffset(letter.into()),
            ),
        };
        // The low halves wrap around within the stack.
        let address = |offset: u32| offset.wrapping_sub(250);
        let frames = frames.iter().map(|&(code, anchor)| {
            let (code, index) = (CodeId::new(RuntimeId(1 + u8::from(code > 5)), code), anchor as usize / 100);
            match anchor {
                0 => RuntimeFrame { code, position: 0, anchor },
                _ if anchor % 100 == 1 && matches!(native.as_bytes().get(index), Some(b'Y' | b'J')) => {
                    RuntimeFrame::unwound(code, 0, index)
                }
                _ => RuntimeFrame { code, position: 0, anchor: address(anchor) },
            }
        });
        let mut stack = UserStack {
            sites: native.bytes().map(site).collect(),
            stack_pointers: (0..native.len() as u32).map(|index| address(100 * index)).collect(),
            runtime_frames: frames.collect(),
            cut_runtimes: if is_cut { RuntimeId(1).bit() } else { 0 },
            stop,
        };
        let mut letters = String::new();
        let stop = super::weave(&mut stack, |frame| match frame {
            Woven::Native(site) => letters.push(site.0 as u8 as char),
            Woven::Runtime(frame) => letters.push((b'0' + frame.code.token() as u8) as char),
        });
        (letters, stop)
    }

    #[test]
    fn one_runtime_can_both_unwind_and_list() {
        for frames in [[(1, 1), (3, 201), (2, 151)], [(2, 151), (1, 1), (3, 201)]] {
            assert_eq!(weave("YEYm", &frames, Stop::Entry, false).0, "12E3m");
        }
    }

    #[test]
    fn each_of_two_runtimes_has_its_frames_in_call_order_or_none() {
        let weave = |anchor| weave("JEJm", &[(6, 1), (7, 201), (1, 0), (2, anchor)], Stop::Entry, false).0;
        assert_eq!([weave(151), weave(251)], ["612E7m", "6E7m"]);
    }

    #[test]
    fn frames_go_just_inside_the_native_frame_that_holds_their_anchor() {
        let woven = weave("aEbEEm", &[(1, 0), (2, 151), (3, 0), (0, 401)], Stop::Entry, false);
        assert_eq!(woven, ("a12EbE3Em".into(), Stop::Entry));
    }

    #[test]
    fn an_anchor_outside_a_whole_stack_or_its_interpreter_gives_no_frames() {
        for anchor in [0, 51, 9001] {
            assert_eq!(weave("aEm", &[(1, anchor)], Stop::Entry, false), ("aEm".into(), Stop::Entry));
        }
    }

    #[test]
    fn either_stack_may_be_cut() {
        let frames = [(1, 101), (2, 0), (3, 901)];
        assert_eq!(weave("aEb", &frames, Stop::NoRule, false), ("a1Eb23".into(), Stop::NoRule));
        assert_eq!(weave("aEm", &[(1, 0), (2, 0)], Stop::Entry, true), ("a12".into(), Stop::TooDeep));
    }
}
