//! The queue in front of the pipeline.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Sender, channel};

use crate::pipeline::Message;

#[derive(Clone)]
pub struct Queue {
    sender: Sender<(Message, usize)>,
    pub bytes: Arc<AtomicUsize>,
    max_bytes: usize,
}

impl Queue {
    /// The messages end when every clone of the queue is gone.
    pub fn new(max_bytes: usize) -> (Self, impl Iterator<Item = Message> + Send) {
        let (sender, receiver) = channel::<(Message, usize)>();
        let queue = Self { sender, bytes: Arc::default(), max_bytes };
        let queued = queue.bytes.clone();
        let messages = receiver.into_iter().map(move |(message, bytes)| {
            queued.fetch_sub(bytes, Ordering::Relaxed);
            message
        });
        (queue, messages)
    }

    /// Without room, data must be left with the source, which counts what it then has to drop.
    pub fn has_room(&self) -> bool {
        self.bytes.load(Ordering::Relaxed) < self.max_bytes
    }

    pub fn send(&self, message: Message) {
        let bytes = size_of::<Message>()
            + match &message {
                Message::Batch(batch) => batch.bytes,
                Message::Counts(counts) => size_of_val(&counts[..]),
                Message::Processes(list) => size_of_val(&list.processes[..]),
                Message::Threads(list) => size_of_val(&list.threads[..]),
                Message::Cut(_) => 0,
            };
        self.bytes.fetch_add(bytes, Ordering::Relaxed);
        // If the pipeline has died, these samples show as lost when the totals are compared.
        self.sender.send((message, bytes)).ok();
    }
}
