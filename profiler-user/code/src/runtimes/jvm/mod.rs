//! HotSpot, the JVM of OpenJDK.

mod attach;
mod method;
mod names;
mod nmethod;
mod recognize;
mod settings;
mod stream;
mod structs;
mod stubs;
#[cfg(test)]
mod tests;
mod unloading;

use std::ops::Range;

use foldhash::HashSet;
use profiler_common::address::Address;
use profiler_common::record::ImageKey;
use profiler_common::runtime::jvm::{ID, Native, NoMemo, Step, Token};
use profiler_common::runtime::{ProcessSettings, RuntimeBinary, RuntimeFrame, SampledThread, Unwound};
use profiler_common::unwind::{Cursor, Site};

use self::method::Methods;
use self::nmethod::Nmethods;
use self::settings::Settings;
use self::stubs::Stubs;
use self::unloading::Unloading;
use super::runtime::{
    Instance, Runtime, RuntimeKind, SharedFunction, Unsupported, process_settings, unknown_function,
};
use crate::binary::Binary;

pub const JVM: RuntimeKind = RuntimeKind {
    id: ID,
    mapping: "[jvm]",
    program: "on_jvm",
    unwinds: true,
    lists_frames: false,
    is_dispatch: |_| false,
    is_trampoline: |_| false,
    new: || Box::<Jvm>::default(),
};

#[derive(Default)]
struct Jvm {
    methods: Methods,
    nmethods: Nmethods,
    stubs: Stubs,
    unloading: Unloading,
}

impl Runtime for Jvm {
    fn recognize(&self, binary: &Binary) -> Result<Option<RuntimeBinary>, Unsupported> {
        Ok(recognize::recognize(binary))
    }

    fn attach(&mut self, instance: &Instance) -> Result<Option<ProcessSettings>, Unsupported> {
        Ok(attach::attach(instance)?.as_ref().map(process_settings))
    }

    fn forget_processes(&mut self, ended: &HashSet<ImageKey>) {
        self.methods.forget(ended);
        self.nmethods.forget(ended);
        self.stubs.forget(ended);
        self.unloading.forget(ended);
    }

    fn owns(&mut self, instance: &Instance, addresses: &Range<Address>) -> bool {
        // The kernel may have merged the mapping with its neighbours.
        let cache = instance.settings::<Settings>().vm.code_cache;
        cache.holds(addresses.start.0) || addresses.contains(&Address(cache.start))
    }

    fn unwind_frame(
        &mut self,
        instance: &Instance,
        thread: &dyn SampledThread,
        _: Site,
        cursor: &Cursor,
    ) -> Option<Unwound> {
        let vm = &instance.settings::<Settings>().vm;
        if !vm.code_cache.holds(cursor.ip) {
            return None;
        }
        let mut unwound = Step { vm, memory: instance.memory, thread, memo: &NoMemo, is_at_sample: false }
            .unwind::<Native>(cursor);
        // This token was taken after the sample, so it may be that of other code.
        if self.unloading.may_have_followed(instance) {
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
        let token = Token::unpack(frame.code, frame.position);
        if token != Token::Hidden && instance.and_then(|instance| self.name(instance, token, add)).is_none() {
            add(unknown_function(), 0);
        }
    }
}

impl Jvm {
    /// It adds nothing if it fails.
    fn name(
        &mut self,
        instance: &Instance,
        token: Token,
        add: &mut dyn FnMut(SharedFunction, u32),
    ) -> Option<()> {
        self.unloading.follow(instance);
        match token {
            Token::Hidden | Token::Unknown => return None,
            Token::Interpreted { method, check, bytecode } => {
                let method = self.methods.get(instance, method, check)?;
                add(method.function.clone(), method.line_at(bytecode.into()));
            }
            Token::Compiled { blob, compile_id, offset } => {
                let nmethod = self.nmethods.get(instance, &mut self.methods, blob, compile_id)?;
                for (method, bytecode) in nmethod.frames_at(offset) {
                    add(method.function.clone(), method.line_at(bytecode));
                }
            }
            Token::Stub { blob, name, offset } => add(self.stubs.name(instance, blob, name, offset)?, 0),
        }
        Some(())
    }
}
