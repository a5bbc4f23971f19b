//! NumPy's types, as the `descr` of a header spells them.

use std::fmt::{self, Display};

use super::literal::{quoted, tuple};

pub enum DType {
    Plain(Plain),
    /// Only ever the type of a field.
    Array(usize, Box<DType>),
    Record(Vec<Field>),
}

pub struct Field {
    pub name: String,
    pub dtype: DType,
}

/// A type with a code such as `<f4`: a byte order, a letter for the kind, and a size.
pub struct Plain {
    pub code: String,
    pub kind: char,
    pub bytes: usize,
}

impl Plain {
    /// NumPy takes `=f4`, `|f4` and `f4` to be in the machine's own byte order.
    pub fn parse(code: &str) -> Option<Plain> {
        let mut letters = code.strip_prefix(['<', '>', '=', '|']).unwrap_or(code).chars();
        let (kind, size) = (letters.next()?, letters.as_str());
        let bytes = match (kind, size) {
            ('b', "1") | ('i' | 'u', "1" | "2" | "4" | "8") | ('S' | 'a' | 'V', _) => size.parse().ok()?,
            ('f', "2" | "4" | "8" | "16") | ('c', "8" | "16" | "32") => size.parse().ok()?,
            ('U', _) => size.parse::<usize>().ok()?.checked_mul(4)?,
            // Times have a unit, as in `M8[ns]`.
            ('m' | 'M', _) if size == "8" || size.starts_with("8[") && size.ends_with(']') => 8,
            // Objects are pickled, and take no room. Old versions gave them the size of a pointer.
            ('O', "" | "4" | "8") => 0,
            _ => return None,
        };
        Some(Plain { code: code.to_owned(), kind, bytes })
    }

    pub fn is_big_endian(&self) -> bool {
        self.code.starts_with('>')
    }
}

impl DType {
    /// `None` if the size overflows.
    pub fn bytes(&self) -> Option<usize> {
        match self {
            DType::Plain(plain) => Some(plain.bytes),
            DType::Array(len, item) => item.bytes()?.checked_mul(*len),
            DType::Record(fields) => fields.iter().try_fold(0, |sum, field| field.dtype.bytes()?.checked_add(sum)),
        }
    }

    pub fn is_pickled(&self) -> bool {
        match self {
            DType::Plain(plain) => plain.kind == 'O',
            DType::Array(_, item) => item.is_pickled(),
            DType::Record(fields) => fields.iter().any(|field| field.dtype.is_pickled()),
        }
    }
}

impl Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            DType::Plain(plain) => f.write_str(&quoted(&plain.code)),
            DType::Array(..) => {
                let (mut item, mut axes) = (self, Vec::new());
                while let DType::Array(len, inner) = item {
                    axes.push(*len);
                    item = inner;
                }
                write!(f, "{item}, {}", tuple(&axes))
            }
            DType::Record(fields) => {
                let fields = fields.iter().map(|field| format!("({}, {})", quoted(&field.name), field.dtype));
                write!(f, "[{}]", fields.collect::<Vec<_>>().join(", "))
            }
        }
    }
}
