//! A delivery as the bridge keeps it: a line of JSON with its headers, then its body, in one Zstandard frame.

use std::cell::RefCell;

use bytes::Bytes;
use zstd::bulk::Decompressor;

thread_local! {
    // Setting up a context costs more than using it on one webhook.
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

/// A delivery's headers and body.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unpacked {
    /// [`Headers`](super::Headers) as JSON text.
    pub headers: Bytes,
    /// The sender's exact bytes.
    pub body: Bytes,
}

/// Unpacks into the buffer that `room` gives for the unpacked size. `None` if it gives none, or if
/// `packed` is damaged.
pub fn unpack(packed: &[u8], room: impl FnOnce(usize) -> Option<Vec<u8>>) -> Option<Unpacked> {
    let mut raw = room(zstd::zstd_safe::get_frame_content_size(packed).ok()??.try_into().ok()?)?;
    DECOMPRESSOR.with_borrow_mut(|context| context.decompress_to_buffer(packed, &mut raw)).ok()?;
    let line = raw.iter().position(|&byte| byte == b'\n')?;
    let raw = Bytes::from(raw);
    Some(Unpacked { headers: raw.slice(..line), body: raw.slice(line + 1..) })
}
