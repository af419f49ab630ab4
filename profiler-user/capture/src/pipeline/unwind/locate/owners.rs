//! Finding the language runtimes in a process, attaching them, and asking them whose generated code is.

use profiler_common::address::Address;
use profiler_common::runtime::RuntimeMapping;
use profiler_common::unwind::{Binding, RuntimeId, Site};

use super::Locator;
use crate::pipeline::unwind::attachments::State;
use crate::process::Mapping;

/// An address in a runtime's binary, and its site.
type Place = (Address, Site);

impl Locator<'_> {
    /// Asks each runtime whose binary the process has mapped. No stack need have passed through that binary yet.
    pub(super) fn runtime_that_owns(&mut self, generated: &Mapping) -> Option<RuntimeId> {
        // Looking for binaries opens every mapped file, and a .NET process has hundreds. So those that are attached
        // come first.
        if let Some(id) =
            (1..RuntimeId::COUNT as u8).map(RuntimeId).find(|&id| self.is_owned_by(id, generated))
        {
            return Some(id);
        }
        let mut starting = None;
        for place in self.runtime_binaries() {
            let id = place.1.runtime();
            self.attach(id, Some(place));
            if self.is_waiting(id) {
                starting = Some(id);
            } else if self.is_owned_by(id, generated) {
                return Some(id);
            }
        }
        // The answer lasts, and a runtime can still refuse each frame.
        starting
    }

    fn is_owned_by(&mut self, id: RuntimeId, generated: &Mapping) -> bool {
        match self.binaries.runtimes.in_process(id, self.sampled) {
            Some((runtime, Some(instance))) => runtime.owns(&instance, &generated.addresses),
            _ => false,
        }
    }

    /// Tries once for each sample, until it is settled. Without a place, it looks for the runtime's binary.
    pub(super) fn attach(&mut self, id: RuntimeId, place: Option<Place>) {
        if self.tried_runtimes & id.bit() != 0 || !self.is_waiting(id) {
            return;
        }
        self.tried_runtimes |= id.bit();
        let place =
            place.or_else(|| self.runtime_binaries().into_iter().find(|(_, site)| site.runtime() == id));
        let found = place.and_then(|(address, site)| {
            let (_, binary, settings) = self.binaries.runtime_in(site.binary()?.0)?;
            let mapping = RuntimeMapping::new(self.view.image, Binding::new(address.0, site), site);
            Some((binary.path.clone(), *settings, settings.load_bias(&mapping)?))
        });
        let runtimes = &mut self.binaries.runtimes;
        match found {
            Some((path, binary, bias)) => runtimes.attach(self.host, self.sampled, id, (&path, binary, bias)),
            None => runtimes.attachments.postpone(self.host, self.view, id),
        }
    }

    fn is_waiting(&self, id: RuntimeId) -> bool {
        matches!(self.binaries.runtimes.attachments.state(self.view.image, id), State::Waiting { .. })
    }

    /// Where the process has the binaries of runtimes that unwind.
    fn runtime_binaries(&mut self) -> Vec<Place> {
        let unwinding = self.binaries.runtimes.unwinding();
        if unwinding == 0 {
            return Vec::new();
        }
        self.is_looking_for_runtimes = true;
        if !self.process.is_complete {
            self.read_mappings(|_| true);
        }
        // A mapping's first page may begin with the end of another segment.
        let middle = |file: &Mapping| Address(file.addresses.start.0.midpoint(file.addresses.end.0));
        let files: Vec<_> = self.process.mappings().filter(|it| it.file().is_some()).map(middle).collect();
        let mut places = Vec::new();
        for address in files {
            let Some(code) = self.code_at(address) else { continue };
            let site = code.binding.site(address.0);
            if site.binary().is_some() && unwinding & site.runtime().bit() != 0 {
                places.push((address, site));
            }
        }
        self.is_looking_for_runtimes = false;
        places
    }
}
