//! The bytes of version 3: a stream header, then buffers that each hold some events of one thread.

const MAGIC: u64 = 0x0bad_f00d;
pub const VERSION: u64 = 3;
pub const BUFFER_HEADER_BYTES: usize = 20;
const MAX_TEXT_BYTES: usize = 255;

pub const BEGIN: u8 = 3;
pub const END: u8 = 4;
pub const SKIP: u8 = 7;

#[derive(Clone, Copy)]
pub enum Named {
    Process = 8,
    Thread = 9,
}

pub fn is_spall(head: &[u8]) -> bool {
    head.starts_with(&MAGIC.to_le_bytes())
}

pub fn stream_header(tick_ns: f64) -> [u8; 32] {
    bytemuck::cast([MAGIC, VERSION, tick_ns.to_bits(), 0].map(u64::to_le_bytes))
}

/// Allocates only when it grows past its capacity.
#[derive(Debug)]
pub struct Buffer {
    bytes: Vec<u8>,
    /// Of the buffer's first span event, if it has one.
    first_time: Option<u64>,
}

impl Buffer {
    pub const LARGEST_EVENT_BYTES: usize = 11 + 2 * MAX_TEXT_BYTES;

    pub fn new(pid: u32, tid: u32, capacity: usize) -> Self {
        let mut bytes = Vec::with_capacity(capacity);
        bytes.extend([0, tid, pid, 0, 0].map(u32::to_le_bytes).as_flattened());
        Self { bytes, first_time: None }
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn has_spans(&self) -> bool {
        self.first_time.is_some()
    }

    #[inline]
    pub fn begin(&mut self, time: u64, name: &str, arguments: &str) {
        let (name, arguments) = (cut(name), cut(arguments));
        self.timed(BEGIN, time);
        self.bytes.extend_from_slice(&[name.len() as u8, arguments.len() as u8]);
        self.bytes.extend_from_slice(name);
        self.bytes.extend_from_slice(arguments);
    }

    #[inline]
    pub fn end(&mut self, time: u64) {
        self.timed(END, time);
    }

    #[inline]
    fn timed(&mut self, kind: u8, time: u64) {
        self.first_time.get_or_insert(time);
        self.bytes.push(kind);
        self.bytes.extend_from_slice(&time.to_le_bytes());
    }

    /// Names go before the spans, in their own order: the viewer reads past the end of a buffer that
    /// ends in a short one.
    pub fn name(&mut self, named: Named, name: &str) {
        let (name, at) = (cut(name), self.end_of_names().1);
        self.bytes.extend_from_slice(&[named as u8, name.len() as u8]);
        self.bytes.extend_from_slice(name);
        self.bytes[at..].rotate_right(2 + name.len());
    }

    /// Where the last name starts and ends.
    fn end_of_names(&self) -> (usize, usize) {
        let (mut start, mut end) = (BUFFER_HEADER_BYTES, BUFFER_HEADER_BYTES);
        while self.bytes.get(end).is_some_and(|&kind| kind > SKIP) {
            (start, end) = (end, end + 2 + usize::from(self.bytes[end + 1]));
        }
        (start, end)
    }

    /// Hands over the whole buffer, unless it has no events, and empties it whatever comes of that.
    pub fn drain<E>(&mut self, write: impl FnOnce(&[u8]) -> Result<(), E>) -> Result<(), E> {
        const SHORTEST_LAST_EVENT: usize = 8;
        if self.size() == BUFFER_HEADER_BYTES {
            return Ok(());
        }
        if !self.has_spans() {
            let (start, end) = self.end_of_names();
            self.bytes.resize(end.max(start + SHORTEST_LAST_EVENT), b' ');
            self.bytes[start + 1] = (self.size() - start - 2) as u8;
        }
        let size = (self.size() - BUFFER_HEADER_BYTES) as u32;
        self.bytes[..4].copy_from_slice(&size.to_le_bytes());
        self.bytes[12..20].copy_from_slice(&self.first_time.take().unwrap_or(0).to_le_bytes());
        let written = write(&self.bytes);
        self.bytes.truncate(BUFFER_HEADER_BYTES);
        written
    }

    pub fn release_memory(&mut self) {
        self.bytes.shrink_to_fit();
    }
}

#[inline]
fn cut(text: &str) -> &[u8] {
    &text.as_bytes()[..text.floor_char_boundary(MAX_TEXT_BYTES)]
}
