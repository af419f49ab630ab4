//! HotSpot's compressed numbers, in which it keeps line tables and the scopes of compiled code.

pub struct Stream<'a> {
    bytes: std::slice::Iter<'a, u8>,
    /// From Java 20 on no byte is zero, so each stands for one less.
    excluded: u32,
}

impl<'a> Stream<'a> {
    pub fn new(bytes: &'a [u8], version: u32) -> Self {
        Self { bytes: bytes.iter(), excluded: (version >= 20).into() }
    }

    pub fn byte(&mut self) -> Option<u8> {
        self.bytes.next().copied()
    }

    /// In the UNSIGNED5 encoding: up to five digits to the base 64, of which all but the last are 192 or more.
    pub fn unsigned(&mut self) -> Option<u32> {
        let mut sum = 0u32;
        for index in 0..5 {
            let digit = u32::from(self.byte()?);
            sum = sum.wrapping_add(digit.checked_sub(self.excluded)? << (6 * index));
            if digit < 192 {
                break;
            }
        }
        Some(sum)
    }

    pub fn signed(&mut self) -> Option<i32> {
        self.unsigned().map(|value| (value >> 1) as i32 ^ -((value & 1) as i32))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_encodings_are_read() {
        let mut old = Stream::new(&[0, 191, 192, 0, 255, 1, 3, 200], 17);
        let numbers = [old.unsigned(), old.unsigned(), old.unsigned(), old.unsigned()];
        assert_eq!((numbers, old.signed(), old.unsigned()), ([0, 191, 192, 319].map(Some), Some(-2), None));
        let mut new = Stream::new(&[1, 191, 192, 1, 0], 21);
        assert_eq!([(); 4].map(|()| new.unsigned()), [Some(0), Some(190), Some(191), None]);
    }
}
