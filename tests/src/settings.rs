//! The kernel's settings, which only a test in a guest may change.

use std::fs;

pub const PARANOIA: &str = "/proc/sys/kernel/perf_event_paranoid";

pub fn perf_paranoia() -> i32 {
    fs::read_to_string(PARANOIA).unwrap().trim().parse().unwrap()
}

/// Puts a kernel setting back when the test ends.
pub struct Setting(String, String);

impl Setting {
    pub fn keep(path: &str) -> Self {
        assert!(crate::is_in_guest(), "run this test with `cargo xtask guest`");
        Self(path.into(), fs::read_to_string(path).unwrap())
    }

    pub fn change(path: &str, value: &str) -> Self {
        let before = Self::keep(path);
        fs::write(path, value).unwrap();
        before
    }
}

impl Drop for Setting {
    fn drop(&mut self) {
        fs::write(&self.0, &self.1).unwrap();
    }
}
