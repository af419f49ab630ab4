//! CoreCLR, the runtime of .NET.

mod attach;
mod boundaries;
mod descriptor;
mod emitted;
mod metadata;
mod methods;
mod module;
mod names;
mod pdb;
mod reader;
mod ready_to_run;
mod recognize;
mod schema;
mod settings;
mod signature;
#[cfg(test)]
mod tests;

use std::ops::Range;

use foldhash::HashSet;
use profiler_common::address::Address;
use profiler_common::record::ImageKey;
use profiler_common::runtime::dotnet::{Frame, ID, Native, Outcome, RangeMap, Token};
use profiler_common::runtime::{ProcessSettings, RuntimeBinary, RuntimeFrame, SampledThread, Unwound};
use profiler_common::unwind::{Cursor, Site, Stop};

use self::methods::Methods;
use self::settings::Settings;
use super::runtime::{
    Instance, Runtime, RuntimeKind, SharedFunction, Unsupported, process_settings, unknown_function,
};
use crate::binary::Binary;

pub const DOTNET: RuntimeKind = RuntimeKind {
    id: ID,
    mapping: "[dotnet]",
    program: "on_dotnet",
    unwinds: true,
    lists_frames: false,
    is_dispatch: |_| false,
    is_trampoline: |_| false,
    new: || Box::<Dotnet>::default(),
};

#[derive(Default)]
struct Dotnet {
    methods: Methods,
}

impl Runtime for Dotnet {
    fn recognize(&self, binary: &Binary) -> Result<Option<RuntimeBinary>, Unsupported> {
        recognize::recognize(binary)
    }

    fn attach(&mut self, instance: &Instance) -> Result<Option<ProcessSettings>, Unsupported> {
        Ok(attach::attach(instance)?.as_ref().map(process_settings))
    }

    fn forget_processes(&mut self, ended: &HashSet<ImageKey>) {
        self.methods.forget(ended);
    }

    fn owns(&mut self, instance: &Instance, addresses: &Range<Address>) -> bool {
        // Some stubs are in no section, but lie among those. So this asks for a section in the same 32 MiB.
        let layout = &instance.settings::<Settings>().layout;
        [addresses.start.0, addresses.end.0.wrapping_sub(1)].into_iter().any(|address| {
            RangeMap::descend(instance.memory, layout, address, RangeMap::LEVELS - 1)
                .is_some_and(|table| table != 0)
        })
    }

    fn unwind_frame(
        &mut self,
        instance: &Instance,
        thread: &dyn SampledThread,
        site: Site,
        cursor: &Cursor,
    ) -> Option<Unwound> {
        site.address()?;
        let frame =
            Frame::<Native>::find(instance.memory, &instance.settings::<Settings>().layout, thread, cursor);
        if !matches!(frame.outcome, Outcome::Method | Outcome::Stub) {
            return None;
        }
        let mut unwound = frame.unwound(cursor, Stop::CopyEnded);
        // This token was taken after the sample, so it may be that of other code.
        if frame.outcome == Outcome::Method && frame.section.is_collectible() {
            (unwound.code, unwound.position) = Token::Unknown.pack();
        }
        Some(unwound)
    }

    fn describe(
        &mut self,
        instance: Option<&Instance>,
        frame: RuntimeFrame,
        add: &mut dyn FnMut(SharedFunction, u32),
    ) {
        match Token::unpack(frame.code, frame.position) {
            Token::Hidden => {}
            Token::Unknown => add(unknown_function(), 0),
            Token::Method { start, check, offset } => {
                match instance.and_then(|instance| self.methods.get(instance, start, check)) {
                    Some(method) => add(method.function.clone(), method.line_at(offset)),
                    None => add(unknown_function(), 0),
                }
            }
        }
    }
}
