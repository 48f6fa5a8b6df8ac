//! Server-sent events, from chunks that are cut anywhere.

/// An image in one event stays well below this. A longer event is dropped.
const MAX_EVENT_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct EventReader {
    line: Vec<u8>,
    data: Vec<u8>,
    is_too_long: bool,
}

impl EventReader {
    /// Calls `on_data` with the data of each event that this chunk completes.
    pub fn feed(&mut self, chunk: &[u8], mut on_data: impl FnMut(&[u8])) {
        for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
            let room = MAX_EVENT_BYTES.saturating_sub(self.line.len() + self.data.len()).max(2);
            self.is_too_long |= piece.len() > room;
            if self.line.len() < MAX_EVENT_BYTES {
                self.line.extend_from_slice(&piece[..piece.len().min(room)]);
            }
            if piece.ends_with(b"\n") {
                self.end_line(&mut on_data);
            }
        }
    }

    /// Servers may leave out the blank line after their last event.
    pub fn finish(&mut self, on_data: impl FnMut(&[u8])) {
        self.feed(b"\n\n", on_data);
    }

    fn end_line(&mut self, on_data: &mut impl FnMut(&[u8])) {
        let line = std::mem::take(&mut self.line);
        if line.trim_ascii().is_empty() {
            let data = std::mem::take(&mut self.data);
            let is_too_long = std::mem::take(&mut self.is_too_long);
            if !data.is_empty() && !is_too_long {
                on_data(data.trim_ascii());
            }
        } else if let Some(data) = line.strip_prefix(b"data:").filter(|_| !self.is_too_long) {
            self.data.extend_from_slice(data);
        }
    }
}
