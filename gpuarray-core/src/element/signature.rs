//! An element's layout, as users see it.

use std::fmt;

use super::Type;

/// How an element is laid out on a device, which is as C would lay it out. From [`Element::signature`].
///
/// It prints as `Rgb { r: f32 at 0, g: f32 at 4, b: f32 at 8 }`. `usize` and `isize` appear as `u64` and `i64`.
///
/// [`Element::signature`]: crate::Element::signature
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Signature {
    /// The type as Rust writes it, such as `f32`, `[u8; 3]` or `(u8, f64)`; for a struct, its bare name.
    pub name: String,
    /// Its bytes, padding included.
    pub size: usize,
    /// Its alignment in bytes.
    pub align: usize,
    /// Its fields or items, in declaration order. A number or a `bool` has none.
    pub fields: Vec<SignatureField>,
}

/// One field of a struct or a tuple, or one item of an array element.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct SignatureField {
    /// Its name, or its number in a tuple or an array.
    pub name: String,
    /// The bytes before it in the element that holds it.
    pub offset: usize,
    /// Its own type.
    pub signature: Signature,
}

impl Signature {
    pub(crate) fn of(ty: Type) -> Signature {
        let field = |k: usize| {
            let name = ty.part_name(k).map_or_else(|| k.to_string(), str::to_owned);
            let (part, offset) = ty.part(k);
            SignatureField { name, offset, signature: Signature::of(part) }
        };
        let fields = (0..ty.part_count()).map(field).collect();
        Signature { name: format!("{ty:?}"), size: ty.size(), align: ty.align(), fields }
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.fields.first() {
            None => f.write_str(&self.name),
            Some(item) if self.name.starts_with('[') => write!(f, "[{}; {}]", item.signature, self.fields.len()),
            Some(_) => {
                let fields =
                    self.fields.iter().map(|field| format!("{}: {} at {}", field.name, field.signature, field.offset));
                let fields = fields.collect::<Vec<_>>().join(", ");
                if self.name.starts_with('(') {
                    write!(f, "({fields})")
                } else {
                    write!(f, "{} {{ {fields} }}", self.name)
                }
            }
        }
    }
}
