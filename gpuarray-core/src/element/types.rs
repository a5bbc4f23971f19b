//! Run-time descriptions of element types, laid out as C lays them out.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{LazyLock, Mutex};

use rustc_hash::FxHashMap;

use super::{Scalar, Variant};

impl Scalar {
    pub const fn ty(self) -> Type {
        use Scalar::*;
        const fn of(scalar: Scalar) -> TypeInfo {
            let size = scalar.size();
            TypeInfo {
                kind: Kind::Scalar(scalar),
                size,
                align: size,
                host_size: size,
                scalars: 1 << scalar as u32,
                hash: scalar as u64,
                ..TypeInfo::PLAIN
            }
        }
        const ALL: &[TypeInfo] = &[
            of(Bool),
            of(I8),
            of(I16),
            of(I32),
            of(I64),
            of(U8),
            of(U16),
            of(U32),
            of(U64),
            of(F16),
            of(BF16),
            of(F32),
            of(F64),
        ];
        Type(&ALL[self as usize])
    }
}

/// A field of a tuple or struct.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub name: &'static str,
    pub ty: Type,
    /// Where Rust put the field, which is not part of the type's identity on a device.
    pub host_offset: usize,
}

impl Field {
    /// A field of a type that is encoded, for which Rust's layout does not matter.
    pub const fn encoded(name: &'static str, ty: Type) -> Field {
        Field { name, ty, host_offset: 0 }
    }
}

impl PartialEq for Field {
    fn eq(&self, other: &Field) -> bool {
        self.name == other.name && self.ty == other.ty
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Scalar(Scalar),
    Array(Type, usize),
    /// A struct by its name, or a tuple, whose name is empty.
    Record(&'static str, &'static [Field]),
}

/// What a [`Type`] points to. Built at compile time, so describing a type costs nothing to run.
#[derive(Debug)]
pub struct TypeInfo {
    kind: Kind,
    size: usize,
    align: usize,
    host_size: usize,
    host_matches: bool,
    /// One bit for each kind of scalar that occurs inside.
    scalars: u32,
    hash: u64,
    /// Whether values pass through `Element::encode` and `decode`, since Rust's layout of some part is unknown.
    is_encoded: bool,
    has_enum: bool,
    /// An enum's variants.
    variants: &'static [Variant],
    /// For a struct of Rust's that is an array on a device, its name and then those of its items.
    labels: &'static [&'static str],
}

const fn mix(hash: u64, part: u64) -> u64 {
    (hash.rotate_left(7) ^ part).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

impl TypeInfo {
    const PLAIN: TypeInfo = TypeInfo {
        kind: Kind::Scalar(Scalar::U8),
        size: 0,
        align: 1,
        host_size: 0,
        host_matches: true,
        scalars: 0,
        hash: 99,
        is_encoded: false,
        has_enum: false,
        variants: &[],
        labels: &[],
    };

    pub const fn array(item: Type, len: usize) -> TypeInfo {
        assert!(len > 0, "an array element needs at least one item");
        TypeInfo {
            kind: Kind::Array(item, len),
            size: item.0.size * len,
            host_size: item.0.host_size * len,
            hash: mix(item.0.hash + 1, len as u64),
            variants: &[],
            labels: &[],
            ..*item.0
        }
    }

    pub const fn record(name: &'static str, fields: &'static [Field], host_size: usize) -> TypeInfo {
        let mut info = TypeInfo { kind: Kind::Record(name, fields), host_size, ..TypeInfo::PLAIN };
        let mut k = 0;
        while k < fields.len() {
            let field = fields[k].ty.0;
            info.size = info.size.next_multiple_of(field.align);
            info.host_matches &= field.host_matches && fields[k].host_offset == info.size;
            info.size += field.size;
            if field.align > info.align {
                info.align = field.align;
            }
            info.scalars |= field.scalars;
            info.is_encoded |= field.is_encoded;
            info.has_enum |= field.has_enum;
            info.hash = mix(info.hash, field.hash) >> 1;
            k += 1;
        }
        info.size = info.size.next_multiple_of(info.align);
        info.host_matches &= info.size == host_size;
        info
    }

    /// `fields` are the tag, and a record for each variant that has fields.
    pub const fn enumeration(name: &'static str, fields: &'static [Field], variants: &'static [Variant]) -> TypeInfo {
        TypeInfo { has_enum: true, variants, ..TypeInfo::record(name, fields, 0).encoded() }
    }

    /// A struct with no fields. It takes a byte on a device, as it would in C++.
    pub const fn unit(name: &'static str) -> TypeInfo {
        const BYTE: &[Field] = &[Field::encoded("unused", Scalar::U8.ty())];
        TypeInfo::record(name, BYTE, 0).encoded()
    }

    /// A struct whose fields are all of one type, and which can also be indexed. `labels` are its name and theirs.
    pub const fn labelled(item: Type, labels: &'static [&'static str]) -> TypeInfo {
        TypeInfo { labels, ..TypeInfo::array(item, labels.len() - 1) }
    }

    pub const fn encoded(self) -> TypeInfo {
        TypeInfo { is_encoded: true, host_matches: false, ..self }
    }
}

/// An element type.
#[derive(Clone, Copy)]
pub struct Type(pub &'static TypeInfo);

/// One scalar inside a type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Leaf {
    pub scalar: Scalar,
    pub offset: usize,
    pub host_offset: usize,
}

impl Type {
    pub const BOOL: Type = Scalar::Bool.ty();
    pub const U32: Type = Scalar::U32.ty();
    pub const U64: Type = Scalar::U64.ty();

    /// A tuple that exists only in kernels, with no Rust type behind it.
    pub fn tuple(parts: &[Type]) -> Type {
        static KNOWN: LazyLock<Mutex<FxHashMap<Vec<Type>, Type>>> = LazyLock::new(Mutex::default);
        *crate::lock(&KNOWN).entry(parts.to_vec()).or_insert_with(|| {
            let field = |(k, &ty): (usize, &Type)| Field { name: k.to_string().leak(), ty, host_offset: 0 };
            let fields = parts.iter().enumerate().map(field).collect::<Vec<_>>().leak();
            Type(Box::leak(Box::new(TypeInfo::record("", fields, 0))))
        })
    }

    /// `[item; len]`, with no Rust type behind it.
    pub fn array(item: Type, len: usize) -> Type {
        static KNOWN: LazyLock<Mutex<FxHashMap<(Type, usize), Type>>> = LazyLock::new(Mutex::default);
        let make = || Type(Box::leak(Box::new(TypeInfo::array(item, len))));
        *crate::lock(&KNOWN).entry((item, len)).or_insert_with(make)
    }

    pub fn kind(self) -> Kind {
        self.0.kind
    }

    #[inline]
    pub const fn size(self) -> usize {
        self.0.size
    }

    /// The words that a value takes as an argument.
    #[inline]
    pub const fn words(self) -> usize {
        self.0.size.div_ceil(8)
    }

    /// A number that no other type has. Equal types may have different ones.
    pub(crate) fn id(self) -> usize {
        std::ptr::from_ref(self.0).addr()
    }

    #[inline]
    pub const fn align(self) -> usize {
        self.0.align
    }

    #[inline]
    pub const fn scalar(self) -> Option<Scalar> {
        match self.0.kind {
            Kind::Scalar(scalar) => Some(scalar),
            _ => None,
        }
    }

    /// The type of each part, if this is a `Complex`.
    pub(crate) fn complex_part(self) -> Option<Scalar> {
        let Kind::Record("Complex", [re, im]) = self.0.kind else { return None };
        re.ty.scalar().filter(|part| part.is_float() && (re.name, im.name, re.ty) == ("re", "im", im.ty))
    }

    #[inline]
    pub fn contains(self, scalar: Scalar) -> bool {
        self.0.scalars >> scalar as u32 & 1 == 1
    }

    /// Whether some of its bytes belong to no scalar.
    pub fn has_padding(self) -> bool {
        self.leaves().iter().map(|leaf| leaf.scalar.size()).sum::<usize>() < self.size()
    }

    /// Whether Rust lays the type out as the device does.
    pub fn host_matches(self) -> bool {
        self.0.host_matches
    }

    #[inline]
    pub(crate) const fn is_encoded(self) -> bool {
        self.0.is_encoded
    }

    pub(crate) fn has_enum(self) -> bool {
        self.0.has_enum
    }

    /// Its variants, if it is an enum.
    #[inline]
    pub(crate) const fn variants(self) -> &'static [Variant] {
        self.0.variants
    }

    /// The name of field `k`, unless this is a plain array.
    pub(crate) fn part_name(self, k: usize) -> Option<&'static str> {
        if let Kind::Record(_, fields) = self.0.kind { Some(fields[k].name) } else { self.0.labels.get(k + 1).copied() }
    }

    /// Where Rust puts field or item `k`, if the type is not encoded.
    pub(crate) fn host_offset(self, k: usize) -> usize {
        if let Kind::Record(_, fields) = self.0.kind { fields[k].host_offset } else { k * self.part(0).0.0.host_size }
    }

    /// The number of fields or items.
    pub fn part_count(self) -> usize {
        match self.0.kind {
            Kind::Scalar(_) => 0,
            Kind::Array(_, len) => len,
            Kind::Record(_, fields) => fields.len(),
        }
    }

    /// The type of field or item `k`, and its offset on a device.
    #[inline]
    pub const fn part(self, k: usize) -> (Type, usize) {
        match self.0.kind {
            Kind::Scalar(_) => panic!("a scalar has no parts"),
            Kind::Array(item, _) => (item, k * item.size()),
            Kind::Record(_, fields) => {
                let (mut end, mut before) = (0usize, 0);
                while before < k {
                    end = end.next_multiple_of(fields[before].ty.align()) + fields[before].ty.size();
                    before += 1;
                }
                (fields[k].ty, end.next_multiple_of(fields[k].ty.align()))
            }
        }
    }

    /// How many scalars it holds.
    pub fn scalar_count(self) -> usize {
        if self.scalar().is_some() { 1 } else { self.scalars_before(self.part_count()) }
    }

    /// How many scalars its first `k` fields or items hold.
    pub fn scalars_before(self, k: usize) -> usize {
        match self.kind() {
            Kind::Scalar(_) => 0,
            Kind::Array(item, _) => k * item.scalar_count(),
            Kind::Record(_, fields) => fields[..k].iter().map(|field| field.ty.scalar_count()).sum(),
        }
    }

    /// The scalars inside, in declaration order.
    pub fn leaves(self) -> Vec<Leaf> {
        let mut leaves = Vec::new();
        self.visit(0, 0, &mut |leaf| leaves.push(leaf));
        leaves
    }

    pub(crate) fn visit(self, offset: usize, host_offset: usize, each: &mut impl FnMut(Leaf)) {
        if let Some(scalar) = self.scalar() {
            return each(Leaf { scalar, offset, host_offset });
        }
        for k in 0..self.part_count() {
            let (part, at) = self.part(k);
            part.visit(offset + at, host_offset + self.host_offset(k), each);
        }
    }
}

impl Type {
    fn is_like(self, other: Type) -> bool {
        (self.0.kind, self.0.variants, self.0.labels) == (other.0.kind, other.0.variants, other.0.labels)
    }
}

impl PartialEq for Type {
    #[inline]
    fn eq(&self, other: &Type) -> bool {
        std::ptr::eq(self.0, other.0) || (self.0.hash == other.0.hash && self.is_like(*other))
    }
}

impl Eq for Type {}

impl Hash for Type {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}

impl fmt::Debug for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.kind {
            Kind::Scalar(scalar) => f.write_str(scalar.name()),
            Kind::Array(..) if !self.0.labels.is_empty() => f.write_str(self.0.labels[0]),
            Kind::Record("Option", [_, some]) if self.is_option() => write!(f, "Option<{:?}>", some.ty.part(0).0),
            Kind::Array(item, len) => write!(f, "[{item:?}; {len}]"),
            Kind::Record("", fields) => {
                let mut tuple = f.debug_tuple("");
                for field in fields {
                    tuple.field(&field.ty);
                }
                tuple.finish()
            }
            Kind::Record(name, _) => f.write_str(name),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Element;

    #[test]
    fn a_tuple_is_laid_out_in_declaration_order() {
        let ty = <(u8, f64, u16)>::TYPE;
        let offsets: Vec<_> = ty.leaves().iter().map(|leaf| leaf.offset).collect();
        assert_eq!((offsets, ty.size(), ty.align()), (vec![0, 8, 16], 24, 8));
    }

    #[test]
    fn three_floats_take_twelve_bytes_and_need_no_repacking() {
        assert_eq!(<[f32; 3]>::TYPE.size(), 12);
        assert!(<[f32; 3]>::TYPE.host_matches());
    }

    #[test]
    fn a_tuple_built_at_run_time_equals_the_rust_one() {
        assert_eq!(Type::tuple(&[u8::TYPE, f64::TYPE]), <(u8, f64)>::TYPE);
        assert_ne!(Type::tuple(&[f64::TYPE, u8::TYPE]), <(u8, f64)>::TYPE);
    }
}
