//! A delivery as it is stored, which is what [`wire::unpack`] reads.

use std::cell::RefCell;
use std::io;

use bytes::Bytes;
use hookbridge_sdk::wire::{self, Unpacked};
use zstd::bulk::Compressor;

use super::{Error, Result};

/// Webhooks shrink to a fifth at this level, which makes a commit faster than it would be without.
const LEVEL: i32 = 1;

thread_local! {
    // Setting up a context costs more than using it on one webhook.
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::default();
}

/// Opaque to a store.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Packed(pub Bytes);

/// Room for `size` bytes.
///
/// glibc keeps a freed block of up to 32 MiB for the thread that had it, so large bodies that visit
/// many threads would add up. A larger block goes straight back to the system, and the part of it
/// that is never written costs nothing.
pub(crate) fn buffer_for(size: usize) -> Vec<u8> {
    const MIB: usize = 1024 * 1024;
    Vec::with_capacity(if size > MIB { size.max(33 * MIB) } else { size })
}

impl Packed {
    pub fn new(headers_and_body: &[u8]) -> io::Result<Self> {
        let mut packed = buffer_for(zstd::zstd_safe::compress_bound(headers_and_body.len()));
        COMPRESSOR.with_borrow_mut(|compressor| {
            compressor.set_compression_level(LEVEL)?;
            compressor.compress_to_buffer(headers_and_body, &mut packed)
        })?;
        Ok(Self(packed.into()))
    }

    pub fn unpack(&self) -> Result<Unpacked> {
        let unpacked = wire::unpack(&self.0, |size| Some(buffer_for(size)));
        unpacked.ok_or_else(|| Error::Failed("a stored body is damaged".into()))
    }
}
