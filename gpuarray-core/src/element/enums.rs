//! Enums as elements.
//!
//! On a device an enum is a struct: first its discriminant, called the tag, and then a struct of fields for each variant that
//! has any. Those of the other variants mean nothing. Rust's own layout is unspecified, so transfers go value by value.

use std::cmp::Ordering;

use super::pack::{self, Bytes};
use super::{Element, Field, Scalar, Type, TypeInfo};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Variant {
    pub name: &'static str,
    pub tag: i128,
    /// The enum's field that holds this variant's, if it has any.
    pub field: Option<usize>,
}

impl Variant {
    /// The narrowest integer that holds every tag, for an enum with no `repr`.
    pub const fn tag_type(variants: &[Variant]) -> Type {
        let (mut least, mut greatest, mut k) = (0, 0, 0);
        while k < variants.len() {
            least = if variants[k].tag < least { variants[k].tag } else { least };
            greatest = if variants[k].tag > greatest { variants[k].tag } else { greatest };
            k += 1;
        }
        let reach = if least < 0 { 2 * if !least > greatest { !least } else { greatest } } else { greatest };
        let scalars = match reach {
            ..0x100 => [Scalar::U8, Scalar::I8],
            0x100..0x1_0000 => [Scalar::U16, Scalar::I16],
            0x1_0000..0x1_0000_0000 => [Scalar::U32, Scalar::I32],
            _ => [Scalar::U64, Scalar::I64],
        };
        scalars[(least < 0) as usize].ty()
    }
}

impl Type {
    pub(crate) fn is_enum(self) -> bool {
        !self.variants().is_empty()
    }

    pub(crate) fn is_option(self) -> bool {
        self.variants() == Option::<u8>::TYPE.variants()
    }

    /// The type of an enum's tag.
    #[inline]
    pub(crate) fn tag(self) -> Scalar {
        self.part(0).0.scalar().expect("a tag is an integer")
    }

    /// Where field `k` of an enum's variant lies.
    pub const fn offset_in_variant(self, variant: usize, k: usize) -> usize {
        let (fields, start) = self.part(self.variants()[variant].field.expect("it has fields"));
        start + fields.part(k).1
    }

    /// The variant of an enum that [`pack::zeroed`] gives: the one whose tag is 0, or else the first.
    pub(crate) fn zero_variant(self) -> usize {
        self.variants().iter().position(|variant| variant.tag == 0).unwrap_or(0)
    }

    /// The bytes of a value whose numbers are all zero. If it is an enum, it is of the given variant.
    pub(crate) fn zero_bytes(self, variant: Option<usize>) -> Vec<u8> {
        let mut bytes = vec![0; self.size()];
        for (part, at) in (0..self.part_count()).map(|k| self.part(k)).filter(|(part, _)| part.has_enum()) {
            bytes[at..][..part.size()].copy_from_slice(&part.zero_bytes(None));
        }
        if self.is_enum() {
            self.write_tag(variant.unwrap_or(self.zero_variant()), &mut bytes);
        }
        bytes
    }

    #[inline]
    fn write_tag(self, variant: usize, out: &mut [u8]) {
        let size = self.tag().size();
        out[..size].copy_from_slice(&self.variants()[variant].tag.to_le_bytes()[..size]);
    }

    /// Starts to encode a value of an enum's variant.
    #[inline]
    pub fn start_variant(self, variant: usize, out: &mut [u8]) {
        out[..self.size()].fill(0);
        self.write_tag(variant, out);
    }

    #[inline]
    fn read_tag(self, bytes: &Bytes) -> i128 {
        self.tag().integer(pack::read_bits(self.tag(), bytes))
    }

    /// The variant that the value of an enum at the start of `bytes` is of, unless its tag is bad.
    #[inline]
    pub fn variant_in(self, bytes: &Bytes) -> Option<usize> {
        let tag = self.read_tag(bytes);
        self.variants().iter().position(|variant| variant.tag == tag)
    }

    /// What is wrong with the value at the start of `bytes`, if an enum in it has a bad tag.
    pub(crate) fn bad_tag(self, bytes: &Bytes) -> Option<String> {
        let parts = match self.is_enum().then(|| self.variant_in(bytes)) {
            Some(None) => return Some(format!("`{self:?}` has no variant with the tag {}", self.read_tag(bytes))),
            Some(Some(variant)) => self.variants()[variant].field.map_or(0..0, |k| k..k + 1),
            None => 0..if self.has_enum() { self.part_count() } else { 0 },
        };
        parts.map(|k| self.part(k)).find_map(|(part, at)| part.bad_tag(&bytes[at..]))
    }
}

// SAFETY: it is encoded, so nothing is assumed of Rust's layout.
unsafe impl<T: Element> Element for Option<T> {
    const TYPE: Type = Type(&TypeInfo::enumeration(
        "Option",
        &[
            Field::encoded("tag", u8::TYPE),
            Field::encoded("Some", Type(&TypeInfo::record("Some", &[Field::encoded("0", T::TYPE)], 0))),
        ],
        &[Variant { name: "None", tag: 0, field: None }, Variant { name: "Some", tag: 1, field: Some(1) }],
    ));

    fn encode(&self, out: &mut [u8]) {
        Self::TYPE.start_variant(self.is_some().into(), out);
        self.iter().for_each(|value| pack::write(value, &mut out[const { Self::TYPE.offset_in_variant(1, 0) }..]));
    }

    fn decode(bytes: &Bytes) -> Option<Self> {
        match Self::TYPE.variant_in(bytes)? {
            0 => Some(None),
            _ => pack::read(&bytes[const { Self::TYPE.offset_in_variant(1, 0) }..]).map(Some),
        }
    }
}

// SAFETY: as above.
unsafe impl Element for Ordering {
    const TYPE: Type = Type(&TypeInfo::enumeration(
        "Ordering",
        &[Field::encoded("tag", i8::TYPE)],
        &[
            Variant { name: "Less", tag: -1, field: None },
            Variant { name: "Equal", tag: 0, field: None },
            Variant { name: "Greater", tag: 1, field: None },
        ],
    ));

    fn encode(&self, out: &mut [u8]) {
        out[0] = *self as u8;
    }

    fn decode(bytes: &Bytes) -> Option<Self> {
        Self::TYPE.variant_in(bytes).map(|variant| variant.cmp(&1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tag_is_the_narrowest_integer_that_holds_it() {
        let scalar =
            |tags: [i128; 2]| Variant::tag_type(&tags.map(|tag| Variant { name: "", tag, field: None })).scalar();
        let found = [[0, 255], [0, 256], [-128, 127], [-1, 128], [-129, 0], [0, 1 << 32]].map(scalar);
        assert_eq!(found, [Scalar::U8, Scalar::U16, Scalar::I8, Scalar::I16, Scalar::I16, Scalar::U64].map(Some));
    }

    #[test]
    fn a_bad_tag_counts_only_in_the_variant_that_is_there() {
        assert_eq!(pack::unpack::<Option<Ordering>>(&[0, 7]), Ok(None));
        let error = pack::unpack::<Option<Ordering>>(&[1, 7]).unwrap_err();
        assert!(error.to_string().contains("`Ordering` has no variant with the tag 7"), "{error}");
    }
}
