//! The types that every element is made of, and what their bits mean.

/// A type with no parts. `usize` and `isize` are `U64` and `I64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scalar {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    BF16,
    F32,
    F64,
}

impl Scalar {
    pub const fn size(self) -> usize {
        use Scalar::*;
        match self {
            Bool | I8 | U8 => 1,
            I16 | U16 | F16 | BF16 => 2,
            I32 | U32 | F32 => 4,
            I64 | U64 | F64 => 8,
        }
    }

    pub const fn bits(self) -> u32 {
        self.size() as u32 * 8
    }

    pub const fn is_float(self) -> bool {
        matches!(self, Scalar::F16 | Scalar::BF16 | Scalar::F32 | Scalar::F64)
    }

    pub const fn is_half(self) -> bool {
        matches!(self, Scalar::F16 | Scalar::BF16)
    }

    /// Whether some of its values are not those of an `f32`.
    pub const fn may_round_in_f32(self) -> bool {
        self.size() >= 4 && !matches!(self, Scalar::F32)
    }

    /// Whether this is a signed integer.
    pub const fn is_signed(self) -> bool {
        matches!(self, Scalar::I8 | Scalar::I16 | Scalar::I32 | Scalar::I64)
    }

    /// The unsigned integer of the same size.
    pub const fn unsigned(self) -> Scalar {
        [Scalar::U8, Scalar::U16, Scalar::U32, Scalar::U64][self.size().ilog2() as usize]
    }

    /// The signed integer of the same size.
    pub const fn signed(self) -> Scalar {
        [Scalar::I8, Scalar::I16, Scalar::I32, Scalar::I64][self.size().ilog2() as usize]
    }

    /// The least and greatest values of an integer type.
    pub const fn range(self) -> (i128, i128) {
        let span = 1i128 << self.bits();
        if self.is_signed() { (-span / 2, span / 2 - 1) } else { (0, span - 1) }
    }

    /// The number that the low bits of `bits` stand for in an integer type.
    pub const fn integer(self, bits: u64) -> i128 {
        let spare = 64 - self.bits();
        if self.is_signed() { ((bits << spare) as i64 >> spare) as i128 } else { (bits << spare >> spare) as i128 }
    }

    /// The bits of the scalar that `bytes` starts with.
    pub fn read(self, bytes: &[u8]) -> u64 {
        bytes[..self.size()].iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
    }

    pub const fn name(self) -> &'static str {
        ["bool", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f16", "bf16", "f32", "f64"][self as usize]
    }
}
