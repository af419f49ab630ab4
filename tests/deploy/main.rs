//! What is shipped, under a real systemd, Docker and kubelet. These tests change the machine, so they run only in a guest.

mod image;
mod machine;
mod pod;
mod unit;
