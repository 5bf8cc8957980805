//! The Internet checksum (RFC 1071), summed in the machine's byte order.

use crate::{Outcome, bytes::Bytes};

#[derive(Clone, Copy, Default)]
pub struct Sum(u64);

impl Sum {
    #[inline(always)]
    pub fn add(self, word: u64) -> Self {
        Self(self.0 + (word >> 32) + (word & 0xffff_ffff))
    }

    /// The first `len` bytes. It zeroes a word after them, so that the last step needs no mask.
    #[inline(always)]
    pub fn of<const N: usize>(bytes: &mut Bytes<N>, len: usize) -> Result<Self, Outcome> {
        bytes.write(len, 0u64)?;
        let mut sum = Self::default();
        bytes.for_each_word(len, |_, word| {
            sum.0 += u64::from(word.field::<u32, 0>()) + u64::from(word.field::<u32, 4>());
            Ok(())
        })?;
        Ok(sum)
    }

    #[inline(always)]
    pub fn fold(self) -> u16 {
        let mut sum = (self.0 >> 32) + (self.0 & 0xffff_ffff);
        for _ in 0..3 {
            sum = (sum >> 16) + (sum & 0xffff);
        }
        sum as u16
    }
}
