//! Where the name of a kernel address comes from.

use std::io;

use super::list::{List, PADDING};

/// What the running kernel prints for an address with `%pS`.
pub type Ask = Box<dyn FnMut(u64) -> Option<String> + Send>;

pub enum Names {
    /// Printing the whole list takes the kernel longer than all the rest of our start.
    Asked(Ask),
    Listed(Box<List>),
    Unavailable,
}

pub struct Found {
    pub name: String,
    pub start: u64,
    /// In brackets; empty for the kernel itself. `None` if only the address can tell.
    pub module: Option<String>,
}

impl Names {
    pub fn listed(list: io::Result<List>) -> Self {
        list.map_or(Self::Unavailable, |list| Self::Listed(list.into()))
    }

    pub fn find(&mut self, address: u64) -> Option<Found> {
        match self {
            Self::Unavailable => None,
            Self::Listed(list) => {
                let (name, start) = list.find(address)?;
                // Where generated code ends is not listed, and unlisted code lies between it.
                let is_generated = name.starts_with("bpf_prog_") && !list.core.contains(&start);
                Some(Found { name, start, module: is_generated.then(|| "[bpf]".into()) })
            }
            Self::Asked(ask) => {
                let answer = ask(address)?;
                let (symbol, module) = answer.split_once(' ').unwrap_or((&answer, ""));
                let (name, offset) = symbol.split_once('/')?.0.rsplit_once("+0x")?;
                Some(Found {
                    name: name.strip_prefix(PADDING).unwrap_or(name).into(),
                    start: address.checked_sub(u64::from_str_radix(offset, 16).ok()?)?,
                    module: Some(module.into()),
                })
            }
        }
    }
}

/// An address past the kernel's own code, and before any that it generates.
pub fn core_end(ask: &mut Ask, start: u64) -> u64 {
    const STEP: usize = 1 << 20;
    const LARGEST_KERNEL: u64 = 1 << 30;
    let limit = start.saturating_add(LARGEST_KERNEL);
    let is_outside =
        |&address: &u64| ask(address).is_none_or(|answer| !answer.contains('+') || answer.contains('['));
    (start..limit).step_by(STEP).find(is_outside).unwrap_or(limit)
}
