//! The variable-length integers of HotSpot's debug information and line tables (UNSIGNED5).

use crate::memory::{Memory, Reader};

impl<M: Memory> Reader<'_, M> {
    /// An unsigned number, as this JDK release writes it.
    pub(super) fn unsigned5(&mut self, release: u32) -> Option<u32> {
        // From JDK 20 on, the encoding leaves out the zero byte.
        let excluded = u8::from(release >= 20);
        let mut sum = 0u32;
        for shift in [0, 6, 12, 18, 24] {
            let byte = self.u8()?;
            sum = sum.wrapping_add(u32::from(byte.checked_sub(excluded)?).wrapping_shl(shift));
            if byte < 192 {
                break;
            }
        }
        Some(sum)
    }

    /// A signed number, whose sign is its lowest bit.
    pub(super) fn signed5(&mut self, release: u32) -> Option<i32> {
        let value = self.unsigned5(release)?;
        Some((value >> 1) as i32 ^ ((value & 1) as i32).wrapping_neg())
    }
}

#[cfg(test)]
mod tests {
    use crate::memory::{Address, Reader};
    use crate::testing::Image;

    fn read(bytes: &[u8], release: u32) -> Option<u32> {
        let at = Address(0x10000);
        Reader::new(&Image::of(at, bytes.to_vec()), at).unsigned5(release)
    }

    #[test]
    fn numbers_are_read_as_each_release_writes_them() {
        assert_eq!([read(&[0], 17), read(&[191], 17), read(&[192, 0], 17)], [Some(0), Some(191), Some(192)]);
        assert_eq!([read(&[1], 21), read(&[191], 21), read(&[192, 1], 21)], [Some(0), Some(190), Some(191)]);
        assert_eq!(read(&[255, 2], 8), Some(255 + 2 * 64));
        assert_eq!(read(&[0], 21), None);
    }
}
