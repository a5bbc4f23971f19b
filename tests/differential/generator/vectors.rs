//! glam's vectors and masks, with the operations whose results are exact.

use crate::types::{BOOL, Ty};
use crate::writer::Writer;

const FAMILIES: [(&str, &str); 6] =
    [("f32", "Vec"), ("f64", "DVec"), ("i32", "IVec"), ("u32", "UVec"), ("i64", "I64Vec"), ("u8", "U8Vec")];

/// A scalar type, the name of its vectors, and how many lanes they have.
#[derive(Clone, Copy)]
struct Kind(&'static str, &'static str, usize);

impl Writer {
    /// A number or a `bool` that has been taken from a vector.
    pub fn through_a_vector(&mut self, ty: &Ty) -> String {
        let (scalar, family) = self.pick(&FAMILIES);
        // `Vec4` has a mask type of its own.
        let kind = Kind(scalar, family, 2 + self.below(if scalar == "f32" { 2 } else { 3 }));
        if *ty == BOOL {
            return match self.one_in(3) {
                true => format!("({} {} {})", self.vector(kind), self.word("== !="), self.vector(kind)),
                false => format!("{}.{}()", self.mask(kind), self.word("any all")),
            };
        }
        let lane = self.below(kind.2);
        let part = match self.below(4) {
            0 if Ty::Scalar(scalar).is_integer() => format!(".{}_element()", self.word("min max")),
            1 => format!(".to_array()[{lane}]"),
            2 => format!("[{lane}]"),
            _ => format!(".{}", ["x", "y", "z", "w"][lane]),
        };
        format!("({}{part} as {ty})", self.vector(kind))
    }

    fn mask(&mut self, kind: Kind) -> String {
        let mask = format!("{}.cmp{}({})", self.vector(kind), self.word("eq ne lt le gt ge"), self.vector(kind));
        if self.one_in(4) { format!("(!{mask})") } else { mask }
    }

    fn vector(&mut self, kind @ Kind(scalar, family, lanes): Kind) -> String {
        self.fuel -= 1;
        let (ty, name) = (Ty::Scalar(scalar), format!("glam::{family}{lanes}"));
        // glam is built with overflow checks, so integers do no arithmetic here.
        let operators = if ty.is_float() { "+ - * /" } else { "& | ^" };
        match if self.fuel > 0 { self.below(9) } else { self.below(2) } {
            0 => format!("{name}::splat({})", self.value(&ty)),
            2 | 3 => format!("({} {} {})", self.vector(kind), self.word(operators), self.vector(kind)),
            4 => format!("({} {} {})", self.vector(kind), self.word(operators), self.value(&ty)),
            5 => format!("{name}::select({}, {}, {})", self.mask(kind), self.vector(kind), self.vector(kind)),
            6 if ty.is_integer() => format!("{}.{}({})", self.vector(kind), self.word("min max"), self.vector(kind)),
            6 => format!("{}.{}()", self.vector(kind), self.word("abs floor ceil trunc")),
            7 if lanes > 2 => format!("{}.extend({})", self.vector(Kind(scalar, family, lanes - 1)), self.value(&ty)),
            8 => format!("{}.map({})", self.vector(kind), self.closure(&[&ty], &ty)),
            _ => format!("{name}::new({})", Vec::from_iter((0..lanes).map(|_| self.value(&ty))).join(", ")),
        }
    }
}
