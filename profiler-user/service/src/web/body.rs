//! The bodies of answers and the sums behind them, within the budget for queries.

use std::io::{self, Write};

use anyhow::Result;
use bytes::Bytes;
use profiler_profiles::{FilteredSum, Profile};

use crate::store::{QueryBudget, Reservation};

/// Its memory stays reserved until the client has read it.
pub(super) struct Body {
    bytes: Vec<u8>,
    memory: Reservation,
}

impl Body {
    pub fn within(budget: &QueryBudget) -> Self {
        Self { bytes: Vec::new(), memory: budget.reserve_nothing() }
    }
}

impl Write for Body {
    fn write(&mut self, more: &[u8]) -> io::Result<usize> {
        self.memory.resize(self.bytes.len() + more.len())?;
        self.bytes.write(more)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl AsRef<[u8]> for Body {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl From<Body> for Bytes {
    fn from(body: Body) -> Self {
        Self::from_owner(body)
    }
}

/// The sum of windows that a download or a capture answers with.
pub(super) struct ProfileSum {
    sum: FilteredSum,
    memory: Reservation,
}

impl ProfileSum {
    pub fn new(is_filtered: bool, budget: &QueryBudget) -> Self {
        Self { sum: FilteredSum::new(is_filtered), memory: budget.reserve_nothing() }
    }

    pub fn stacks(&self) -> usize {
        self.sum.stacks()
    }

    pub fn bytes(&self) -> usize {
        self.sum.bytes() as usize
    }

    pub fn add(&mut self, profile: Profile) -> Result<()> {
        // All of its stacks may be new.
        self.memory.resize(self.bytes() + profile.bytes() as usize)?;
        self.sum.add(profile)?;
        Ok(self.memory.resize(self.bytes())?)
    }

    /// The reservation covers the profile, and writing it.
    pub fn finish(mut self) -> Result<(Profile, Reservation)> {
        // A writer makes tables of its own, which take about as much as the profile's.
        self.memory.resize(2 * self.bytes())?;
        Ok((self.sum.finish(), self.memory))
    }
}
