//! glam's vectors, matrices and quaternions as elements, and their operators.
//!
//! On a device each is an array with names for its items, and a matrix is an array of columns. The code here goes by those
//! run-time types, so it is written once for every size and scalar.

pub mod matrices;
pub mod quaternions;
pub mod vectors;

use glam::*;

use crate::element::{Element, Number, Type, TypeInfo, pack};
use crate::ir::Binary;
use crate::trace::arrays::item_of_local;
use crate::trace::equality::structural;
use crate::trace::op::{self, Arithmetic, Comparable, DeviceOp};
use crate::trace::resolution::{DeviceDeref, HasOperator};
use crate::trace::witnesses::Total;
use crate::trace::{Handle, Indexable, Sym, Val};

pub trait Vector: Element {}
pub trait FloatVector: Vector {}
pub trait Mask: Element {}
pub trait Matrix: Element {}
pub trait Quaternion: Element {}

macro_rules! labels {
    ($ty:ident 2) => {
        &[stringify!($ty), "x", "y"]
    };
    ($ty:ident 3) => {
        &[stringify!($ty), "x", "y", "z"]
    };
    ($ty:ident 4) => {
        &[stringify!($ty), "x", "y", "z", "w"]
    };
    ($ty:ident columns 2) => {
        &[stringify!($ty), "x_axis", "y_axis"]
    };
    ($ty:ident columns 3) => {
        &[stringify!($ty), "x_axis", "y_axis", "z_axis"]
    };
    ($ty:ident columns 4) => {
        &[stringify!($ty), "x_axis", "y_axis", "z_axis", "w_axis"]
    };
}

/// Implements `Element`. A type that is not just its items side by side comes with the ways to and from an array of them.
macro_rules! element {
    ($ty:ident: $item:ty, $labels:expr) => {
        // SAFETY: glam lays it out as C would an array of its items, which the size confirms.
        unsafe impl Element for $ty {
            const TYPE: Type = Type(&TypeInfo::labelled(<$item>::TYPE, $labels));
        }

        const _: () = assert!(size_of::<$ty>() == <$ty>::TYPE.size());
    };
    ($ty:ident: $item:ty, $labels:expr, $array:ty, $to:expr, $from:expr) => {
        // SAFETY: it is encoded, so nothing is assumed of its layout.
        unsafe impl Element for $ty {
            const TYPE: Type = Type(&TypeInfo::labelled(<$item>::TYPE, $labels).encoded());

            fn encode(&self, out: &mut [u8]) {
                pack::write::<$array>(&$to(*self), out);
            }

            fn decode(bytes: &pack::Bytes) -> Option<Self> {
                pack::read::<$array>(bytes).map($from)
            }
        }
    };
}

/// The operators that glam has for a type, with it on either side.
macro_rules! operators {
    ($ty:ident) => {
        structural!([] $ty;);
        impl Comparable for $ty {}
        impl DeviceDeref for $ty {}

        #[diagnostic::do_not_recommend]
        impl<O: Arithmetic, R: Comparable, F> DeviceOp<O, R, F> for $ty
        where
            Self: HasOperator<O, R>,
        {
            type Gives = <Self as HasOperator<O, R>>::Gives;

            fn trace(left: Val<Self>, right: Val<R>) -> Val<Self::Gives> {
                Val::new(O::apply(left.0, right.0))
            }
        }

        #[diagnostic::do_not_recommend]
        impl<O: Arithmetic, L: Number + HasOperator<O, $ty>, F> DeviceOp<O, $ty, F> for L {
            type Gives = $ty;

            fn trace(left: Val<L>, right: Val<$ty>) -> Val<$ty> {
                Val::new(O::apply(left.0, right.0))
            }
        }

        operators!(@unary $ty, Neg, |x| -x);
        operators!(@unary $ty, Not, |x| !x);
    };
    (@unary $ty:ident, $operator:ident, $each:expr) => {
        #[diagnostic::do_not_recommend]
        impl<F> DeviceOp<op::$operator, (), F> for $ty
        where
            Self: HasOperator<op::$operator, F>,
        {
            type Gives = Self;

            fn trace(operand: Val<Self>, _: Val<()>) -> Val<Self> {
                Val::new(each(operand.0.sym(), &|x: Sym| ($each as fn(Sym) -> Sym)(x)))
            }
        }
    };
}

macro_rules! vector {
    ($ty:ident: $item:ty) => {
        operators!($ty);
        impl Vector for $ty {}
        #[diagnostic::do_not_recommend]
        impl Total<$ty> for $ty {}

        #[diagnostic::do_not_recommend]
        impl Indexable<usize> for $ty {
            type Item = $item;

            fn index(vector: Handle, index: Handle) -> Handle {
                item_of_local(vector, index.sym())
            }
        }
    };
}

macro_rules! vectors {
    ($($item:ty: $two:ident $three:ident $four:ident $(as $family:ident)?;)*) => {$(
        element!($two: $item, labels!($two 2));
        element!($three: $item, labels!($three 3));
        element!($four: $item, labels!($four 4));
        vector!($two: $item);
        vector!($three: $item);
        vector!($four: $item);
        $(impl $family for $two {} impl $family for $three {} impl $family for $four {})?
    )*};
}

vectors! {
    f32: Vec2 Vec3 Vec4 as FloatVector;
    f64: DVec2 DVec3 DVec4 as FloatVector;
    i8: I8Vec2 I8Vec3 I8Vec4;
    u8: U8Vec2 U8Vec3 U8Vec4;
    i16: I16Vec2 I16Vec3 I16Vec4;
    u16: U16Vec2 U16Vec3 U16Vec4;
    i32: IVec2 IVec3 IVec4;
    u32: UVec2 UVec3 UVec4;
    i64: I64Vec2 I64Vec3 I64Vec4;
    u64: U64Vec2 U64Vec3 U64Vec4;
    usize: USizeVec2 USizeVec3 USizeVec4;
}

element!(Vec3A: f32, labels!(Vec3A 3), [f32; 3], <[f32; 3]>::from, Vec3A::from);
vector!(Vec3A: f32);
impl FloatVector for Vec3A {}

macro_rules! masks {
    ($($ty:ident $len:tt),*) => {$(
        element!($ty: bool, labels!($ty $len), [bool; $len], <[bool; $len]>::from, $ty::from);
        operators!($ty);
        impl Mask for $ty {}
    )*};
}

masks!(BVec2 2, BVec3 3, BVec4 4, BVec3A 3, BVec4A 4);

macro_rules! others {
    ($family:ident: $($ty:ident of $item:ty, $labels:expr;)*) => {$(
        element!($ty: $item, $labels);
        operators!($ty);
        impl $family for $ty {}
    )*};
}

others! {
    Matrix:
    Mat2 of Vec2, labels!(Mat2 columns 2);
    Mat3 of Vec3, labels!(Mat3 columns 3);
    Mat4 of Vec4, labels!(Mat4 columns 4);
    DMat2 of DVec2, labels!(DMat2 columns 2);
    DMat3 of DVec3, labels!(DMat3 columns 3);
    DMat4 of DVec4, labels!(DMat4 columns 4);
}

others! {
    Quaternion:
    Quat of f32, labels!(Quat 4);
    DQuat of f64, labels!(DQuat 4);
}

element!(Mat3A: Vec3A, labels!(Mat3A columns 3), [[f32; 3]; 3], |it: Mat3A| it.to_cols_array_2d(), |it| Mat3A::from_cols_array_2d(&it));
operators!(Mat3A);
impl Matrix for Mat3A {}

/// The items of a vector, or the columns of a matrix.
fn items(value: Sym) -> Vec<Sym> {
    (0..value.ty().part_count()).map(|k| value.part(k)).collect()
}

/// Applies a function to each scalar.
fn each(value: Sym, function: &dyn Fn(Sym) -> Sym) -> Sym {
    match value.ty().scalar() {
        Some(_) => function(value),
        None => Sym::make(value.ty(), Vec::from_iter(items(value).into_iter().map(|item| each(item, function)))),
    }
}

/// The same for the scalars of two values, of which either may be a number.
fn pairwise(a: Sym, b: Sym, function: &dyn Fn(Sym, Sym) -> Sym) -> Sym {
    match (a.ty().scalar(), b.ty().scalar()) {
        (Some(_), _) => each(b, &|b| function(a, b)),
        (_, Some(_)) => each(a, &|a| function(a, b)),
        _ => {
            Sym::make(a.ty(), Vec::from_iter(items(a).into_iter().zip(items(b)).map(|(a, b)| pairwise(a, b, function))))
        }
    }
}

/// A binary operator, of which an operand is one of glam's types.
pub fn arithmetic(op: Binary, a: Sym, b: Sym) -> Sym {
    let is_matrix = |value: Sym| value.ty().part_name(0) == Some("x_axis");
    let is_quaternion = |value: Sym| [Quat::TYPE, DQuat::TYPE].contains(&value.ty());
    match op {
        Binary::Mul if b.ty().scalar().is_none() && is_matrix(a) => matrices::product(a, b),
        Binary::Mul if b.ty().scalar().is_none() && is_quaternion(a) => quaternions::product(a, b),
        _ => pairwise(a, b, &|a, b| op::arithmetic(op, a, b)),
    }
}
