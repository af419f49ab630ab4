//! From a sample's addresses to the places that they stand for.

use profiler_code::symbols::KernelFrame;
use profiler_common::unwind::Site;
use profiler_profiles::CodeKind;
use profiler_profiles::formats::perf_data::{EmbeddedSymbol, Facts, Sample, context};

use super::{Replay, walk};

#[derive(PartialEq, Eq, Hash)]
pub enum Place {
    Native(Site),
    Kernel(KernelFrame),
    Generated {
        pid: u32,
        address: u64,
    },
    /// A marker has no kind.
    Named {
        name: String,
        binary: String,
        kind: Option<CodeKind>,
    },
}

impl Place {
    pub fn carried(carried: &EmbeddedSymbol) -> Self {
        let [name, binary] = [carried.name, carried.binary].map(|text| String::from_utf8_lossy(text).into());
        Self::Named { name, binary, kind: carried.kind }
    }

    fn marker(name: &str) -> Self {
        Self::Named { name: name.into(), binary: String::new(), kind: None }
    }
}

impl Replay<'_> {
    /// Leaf first.
    pub fn stack(&mut self, facts: &Facts, sample: &Sample) -> Vec<u32> {
        let is_context = |entry: &u64| *entry >= context::LOWEST;
        let mut chain: Vec<_> = sample.chain.iter().map(|entry| u64::from_le_bytes(*entry)).collect();
        let space = self.tasks.space(sample.pid);
        let copied = walk::unwind(facts, sample, &space, &mut self.files);
        if chain.iter().all(is_context) && (copied.is_none() || sample.context != context::USER) {
            chain = vec![sample.ip];
        }
        let (mut places, mut is_whole) = (Vec::new(), true);
        let mut context = sample.context;
        for run in chain.chunk_by(|_, next| !is_context(next)) {
            let addresses = if is_context(&run[0]) { &run[1..] } else { run };
            context = if is_context(&run[0]) { run[0] } else { context };
            match context {
                context::KERNEL => self.add_kernel_frames(facts, addresses, &mut places),
                context::USER if copied.is_some() => {}
                context::USER => {
                    // Without frame pointers, what follows an address outside all code means nothing.
                    let inside = |(index, address): (usize, &u64)| {
                        space(address.wrapping_sub(u64::from(index > 0 && !facts.is_ours)))
                    };
                    let sites: Vec<_> = addresses.iter().enumerate().map_while(inside).collect();
                    is_whole = sites.len() == addresses.len();
                    self.add_user_frames(sample.pid, &sites, &mut places);
                }
                _ => is_whole = addresses.is_empty(),
            }
            if !is_whole {
                break;
            }
        }
        if let Some((sites, stop)) = copied.filter(|_| is_whole) {
            self.add_user_frames(sample.pid, &sites, &mut places);
            is_whole = !stop.truncates();
        }
        if !is_whole || places.is_empty() {
            places.push(self.place(Place::marker(if places.is_empty() {
                "[unknown]"
            } else {
                "[truncated]"
            })));
        }
        places
    }

    fn add_kernel_frames(&mut self, facts: &Facts, addresses: &[u64], places: &mut Vec<u32>) {
        for run in addresses.chunks(if facts.is_ours { 1 } else { usize::MAX }) {
            match self.carried.get(&run[0]) {
                Some(&place) => places.push(place),
                None => {
                    let frames = self.kernel.stack(facts, run);
                    places.extend(frames.into_iter().map(|frame| self.place(Place::Kernel(frame))));
                }
            }
        }
    }

    fn add_user_frames(&mut self, pid: u32, sites: &[Site], places: &mut Vec<u32>) {
        places.extend(sites.iter().map(|&site| match site.binary() {
            Some(_) => self.place(Place::Native(site)),
            None => self.place(Place::Generated { pid, address: site.0 }),
        }));
    }
}
