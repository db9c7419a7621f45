//! Reads and writes the big-endian numbers of a class file.

use crate::refusal::{Refusal, Result};

/// The bytes that are still to be read.
#[derive(Clone, Copy)]
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    pub fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.0.split_off(..length).ok_or(Refusal::Malformed)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.take(N)?.try_into().map_err(|_| Refusal::Malformed)
    }

    pub fn u8(&mut self) -> Result<u8> {
        self.array().map(u8::from_be_bytes)
    }

    pub fn u16(&mut self) -> Result<u16> {
        self.array().map(u16::from_be_bytes)
    }

    pub fn i32(&mut self) -> Result<i32> {
        self.array().map(i32::from_be_bytes)
    }

    /// The bytes that follow their own length, of four bytes.
    pub fn sized(&mut self) -> Result<&'a [u8]> {
        let length = self.array().map(u32::from_be_bytes)?;
        self.take(length as usize)
    }
}

/// Appends numbers to a class file.
pub trait Put {
    fn put_u16(&mut self, value: u16);
    /// Appends a count or an offset, which may not fit.
    fn put_usize(&mut self, value: usize) -> Result<()>;
    /// Appends bytes after their length.
    fn put_sized(&mut self, bytes: &[u8]);
}

impl Put for Vec<u8> {
    fn put_u16(&mut self, value: u16) {
        self.extend(value.to_be_bytes());
    }

    fn put_usize(&mut self, value: usize) -> Result<()> {
        narrow(value).map(|value| self.put_u16(value))
    }

    fn put_sized(&mut self, bytes: &[u8]) {
        self.extend((bytes.len() as u32).to_be_bytes());
        self.extend(bytes);
    }
}

/// A count or an offset, in the two bytes that the format has for it.
pub fn narrow(value: usize) -> Result<u16> {
    u16::try_from(value).map_err(|_| Refusal::TooLarge)
}
