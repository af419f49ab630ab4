//! One record from the ring.

use bytemuck::{Pod, pod_read_unaligned};
use profiler_code::runtimes::InterpretedStack;
use profiler_code::unwind::StackCopy;
use profiler_common::record::Header;
use profiler_common::unwind::{Site, Stop};

pub struct Tick {
    pub header: Header,
    /// Leaf first, like `user`.
    pub kernel: Vec<u64>,
    pub user: Vec<Site>,
    pub stop: Stop,
    pub interpreted: Option<InterpretedStack>,
    /// There if the stop is `Unfamiliar`.
    pub copy: Option<Box<StackCopy>>,
}

impl Tick {
    pub(super) fn parse(mut record: &[u8]) -> Option<Self> {
        let header: Header = take(&mut record)?;
        let kernel = take_many(&mut record, header.kernel_frames)?;
        let user = take_many(&mut record, header.user_frames)?;
        let mut interpreted = None;
        if header.interpreted_frames > 0 {
            let stack_pointers = take_many(&mut record, header.user_frames)?;
            take_many::<u32>(&mut record, header.user_frames % 2)?;
            let frames = take_many(&mut record, header.interpreted_frames)?;
            interpreted =
                Some(InterpretedStack { frames, is_cut: header.is_interpreted_cut != 0, stack_pointers });
        }
        let stop = *Stop::ALL.get(header.stop as usize)?;
        let copy = match stop {
            Stop::Unfamiliar => {
                Some(Box::new(StackCopy { handover: take(&mut record)?, pages: record.into() }))
            }
            _ => None,
        };
        Some(Self { header, kernel, user, stop, interpreted, copy })
    }
}

fn take_many<T: Pod>(record: &mut &[u8], count: u16) -> Option<Vec<T>> {
    let bytes = record.split_off(..size_of::<T>() * usize::from(count))?;
    Some(bytes.chunks_exact(size_of::<T>()).map(pod_read_unaligned).collect())
}

fn take<T: Pod>(record: &mut &[u8]) -> Option<T> {
    record.split_off(..size_of::<T>()).map(pod_read_unaligned)
}
