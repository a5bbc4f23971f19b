//! Run-time descriptions of element types, laid out as C lays them out.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{LazyLock, Mutex};

use rustc_hash::FxHashMap;

use super::Scalar;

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
                host_matches: true,
                scalars: 1 << scalar as u32,
                hash: scalar as u64,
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
}

const fn mix(hash: u64, part: u64) -> u64 {
    (hash.rotate_left(7) ^ part).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

impl TypeInfo {
    pub const fn array(item: Type, len: usize) -> TypeInfo {
        assert!(len > 0, "an array element needs at least one item");
        TypeInfo {
            kind: Kind::Array(item, len),
            size: item.0.size * len,
            host_size: item.0.host_size * len,
            hash: mix(item.0.hash + 1, len as u64),
            ..*item.0
        }
    }

    pub const fn record(name: &'static str, fields: &'static [Field], host_size: usize) -> TypeInfo {
        let mut info = TypeInfo {
            kind: Kind::Record(name, fields),
            size: 0,
            align: 1,
            host_size,
            host_matches: true,
            scalars: 0,
            hash: 99,
        };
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
            info.hash = mix(info.hash, field.hash) >> 1;
            k += 1;
        }
        info.size = info.size.next_multiple_of(info.align);
        info.host_matches &= info.size == host_size;
        info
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
    pub fn align(self) -> usize {
        self.0.align
    }

    #[inline]
    pub fn scalar(self) -> Option<Scalar> {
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

    /// The number of fields or items.
    pub fn part_count(self) -> usize {
        match self.0.kind {
            Kind::Scalar(_) => 0,
            Kind::Array(_, len) => len,
            Kind::Record(_, fields) => fields.len(),
        }
    }

    /// The type of field or item `k`, and its offset on a device.
    pub fn part(self, k: usize) -> (Type, usize) {
        match self.0.kind {
            Kind::Scalar(_) => unreachable!("a scalar has no parts"),
            Kind::Array(item, _) => (item, k * item.size()),
            Kind::Record(_, fields) => {
                let end = fields[..k].iter().fold(0usize, |end, f| end.next_multiple_of(f.ty.align()) + f.ty.size());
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
            let host_at = match self.0.kind {
                Kind::Record(_, fields) => fields[k].host_offset,
                _ => k * part.0.host_size,
            };
            part.visit(offset + at, host_offset + host_at, each);
        }
    }
}

impl PartialEq for Type {
    #[inline]
    fn eq(&self, other: &Type) -> bool {
        std::ptr::eq(self.0, other.0) || (self.0.hash == other.0.hash && self.0.kind == other.0.kind)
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
