//! The built-in methods and functions of the closure language. The macros ask here how to rewrite a call, and the tracer's
//! `Method` and `Builtin` impls are generated from the same rows.
//!
//! A row gives some types, how rustc finds the original on them, the function that traces it, and the names. It lists only
//! types for which the original is sure to exist, so a user's method of the same name is never taken for it: `to_f32` is for the
//! halves alone, and `sqrt` needs `T: Float` and not just `T: Number`. The rows for glam are wider, and tracing refuses the excess.

use std::collections::BTreeSet;

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::Ident;
use syn::ext::IdentExt;

/// What the macros must know of a call, which they see before its types are known.
#[derive(Clone, Copy, PartialEq)]
pub enum Property {
    /// It takes nothing, and is run on the host.
    OnHost,
    /// It is a free function.
    Free,
    /// Its turbofish is the original's alone. The witness has applied it, and the twin takes none.
    Generic,
    /// It gives `Self`, which lets `Complex::new(..)` leave its type parameter out.
    MakesSelf,
    /// It converts between two of the library's types.
    Converts,
    /// Its last argument is a function.
    Calls,
    /// That function is given references.
    Inspects,
    /// It is an adaptor whose items are its receiver's.
    KeepsItems,
    /// Its argument is something to iterate over.
    Iterates,
    /// Its argument is a reference.
    Borrows,
    /// Its argument is a message.
    Message,
    /// The original gives references, which tracing erases, so a witness calls a stand-in.
    Restated,
}

use Property::*;

type Names = &'static [(&'static str, &'static [Property])];

struct Row {
    /// The condition under which the core has it.
    cfg: &'static str,
    /// All that comes before the names, if it has types.
    header: &'static str,
    names: Names,
}

macro_rules! names {
    ($($name:ident $(($($property:ident),+))?)*) => { &[$((stringify!($name), &[$($($property),+)?])),*] };
}

macro_rules! rows {
    ($($(#[$cfg:meta])? $row:ident $generics:tt $ty:ty => $takes:ty $(| $of_half:ty)?, $trace:path { $($names:tt)* })*) => {
        &[$(Row {
            cfg: stringify!($(#[$cfg])?),
            header: stringify!($row $generics $ty => $takes $(| $of_half)?, $trace),
            names: names!($($names)*),
        }),*]
    };
}

const ROWS: &[Row] = rows! {
    OfNumber [T: Number] T => TraitTakesValue, numbers::trace { cast(Generic) from_f64 }
    OfZero [T: Number] T => TraitTakesRef, numbers::trace { is_zero }
    OfConversion [T: Comparable] T => TakesAny, conversions::trace { from(MakesSelf, Converts) into(Converts) }
    OfClone [T: Comparable] T => TakesRef, conversions::trace { clone }

    OfFloat [T: Float] T => TakesValue | TraitTakesValue, numbers::trace {
        min max clamp abs signum copysign floor ceil round trunc fract mul_add recip sqrt cbrt hypot powf powi
        exp exp2 exp_m1 ln log log2 log10 ln_1p to_degrees to_radians
        sin cos tan sin_cos asin acos atan atan2 sinh cosh tanh asinh acosh atanh
        is_nan is_finite is_infinite is_normal is_subnormal is_sign_positive is_sign_negative
    }
    OfStdFloat [T: StdFloat] T => T::Takes, numbers::trace {
        round_ties_even div_euclid rem_euclid midpoint next_up next_down to_bits from_bits
        to_le_bytes to_be_bytes to_ne_bytes from_le_bytes from_be_bytes from_ne_bytes
    }
    OfHalfFloat [T: HalfFloat] T => T::Takes, numbers::trace {
        to_f32 to_f64 from_f32 to_bits from_bits
        to_le_bytes to_be_bytes to_ne_bytes from_le_bytes from_be_bytes from_ne_bytes
    }

    OfOrd [T: Integer] T => TakesAny, numbers::trace { min max clamp }
    OfBool [] bool => TakesAny, numbers::trace { min max clamp }
    OfSigned [T: Integer + Signed] T => TakesAny, numbers::trace { abs signum is_positive is_negative }
    OfInteger [T: Integer] T => TakesValue, numbers::trace {
        pow saturating_add saturating_sub count_ones count_zeros leading_zeros leading_ones trailing_zeros trailing_ones
        rotate_left rotate_right reverse_bits swap_bytes to_be to_le from_be from_le
    }
    OfAnyInt [T: AnyInt] T => T::Takes, numbers::trace {
        div_euclid rem_euclid midpoint abs_diff isqrt ilog ilog2 ilog10 saturating_mul
        wrapping_add wrapping_sub wrapping_mul wrapping_div wrapping_rem wrapping_neg wrapping_pow wrapping_shl wrapping_shr
        overflowing_add overflowing_sub overflowing_mul overflowing_neg
        to_le_bytes to_be_bytes to_ne_bytes from_le_bytes from_be_bytes from_ne_bytes
    }
    OfSignedInt [T: SignedInt] T => T::Takes, numbers::trace {
        unsigned_abs cast_unsigned wrapping_abs wrapping_add_unsigned wrapping_sub_unsigned saturating_neg saturating_abs
    }
    OfUnsignedInt [T: UnsignedInt] T => T::Takes, numbers::trace {
        div_ceil next_multiple_of is_multiple_of is_power_of_two next_power_of_two cast_signed
        wrapping_add_signed wrapping_sub_signed saturating_add_signed
    }
    OfChecked [T: AnyInt] T => T::Takes, checked::trace {
        checked_add checked_sub checked_mul checked_div checked_rem checked_div_euclid checked_rem_euclid checked_neg
        checked_pow checked_shl checked_shr checked_isqrt checked_ilog2 checked_ilog10
    }
    OfCheckedSigned [T: SignedInt] T => T::Takes, checked::trace { checked_abs checked_add_unsigned checked_sub_unsigned }
    OfCheckedUnsigned [T: UnsignedInt] T => T::Takes, checked::trace {
        checked_add_signed checked_next_power_of_two checked_next_multiple_of
    }

    OfComplex [T: Float] Complex<T> => TakesValue, numbers::trace {
        new(MakesSelf) from_polar(MakesSelf) cis(MakesSelf) to_polar norm arg sqrt exp ln powf powc
        sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh
    }
    OfComplexRef [T: Float] Complex<T> => TakesRef, numbers::trace { conj norm_sqr scale unscale inv powu powi }
    OfComplexZero [T: Float] Complex<T> => TraitTakesRef, numbers::trace { is_zero }
    OfComplexSigned [T: Float + Signed] Complex<T> => TakesRef, numbers::trace { l1_norm }
    OfComplexCore [T: Float + FloatCore] Complex<T> => TakesValue, numbers::trace { is_nan is_finite is_infinite }

    OfOrdered [T: Comparable + Ord] T => TakesRef, ordering::trace { cmp(Borrows) }
    OfPartlyOrdered [T: Comparable + PartialOrd] T => TakesRef, ordering::trace { partial_cmp(Borrows) }
    OfTotalOrder [T: StdFloat] T => TakesRef, ordering::trace { total_cmp(Borrows) }
    OfOrdering [] Ordering => TakesValue, ordering::trace { is_eq is_ne is_lt is_le is_gt is_ge reverse then then_with(Calls) }

    OfCondition [] bool => TakesValue, option::trace { then(Calls) then_some }
    OfOption [T: Element] Option<T> => TakesValue, option::trace {
        Some(MakesSelf) is_some_and(Calls) is_none_or(Calls) unwrap expect(Message) unwrap_or unwrap_or_else(Calls)
        map(Calls) map_or(Calls) map_or_else(Calls) filter(Calls, Inspects) and and_then(Calls) or or_else(Calls) xor
        zip flatten copied(Restated) cloned(Restated)
    }
    OfOptionRef [T: Element] Option<T> => TakesRef, option::trace { is_some is_none as_ref(Restated) }
    OfOptionMut [T: Element] Option<T> => TakesMut, option::trace { take replace }
    OfOptionalNumber [T: Number] Option<T> => TakesValue, option::trace { unwrap_or_default }

    OfIterator [T] Iter<T> => TakesAny, iterators::trace {
        into_iter(KeepsItems) copied cloned rev(KeepsItems) step_by(KeepsItems) skip(KeepsItems) take(KeepsItems)
        enumerate zip(Iterates) map(Calls) filter(Calls, Inspects, KeepsItems) filter_map(Calls)
        take_while(Calls, Inspects, KeepsItems) fold(Calls) reduce(Calls) for_each(Calls) sum(Generic) product(Generic)
        count last min max min_by(Calls, Inspects) max_by(Calls, Inspects) min_by_key(Calls, Inspects)
        max_by_key(Calls, Inspects) any(Calls) all(Calls) position(Calls) find(Calls, Inspects)
    }

    OfLocalArray [T: Element, const K: usize] [T; K] => TakesValue, local_arrays::trace { map(Calls) into_iter(Restated) }
    OfSlice [T: Element, const K: usize] [T; K] => TakesSlice, local_arrays::trace {
        len is_empty iter(Restated) iter_mut(Restated) swap reverse
    }
    OfPlainSlice [T: Comparable, const K: usize] [T; K] => TakesSlice, local_arrays::trace { contains fill }

    OfArrayRef [T, const N: usize] ArrayRef<T, N> => TakesRef, arrays::trace { len is_empty shape clone iter }
    OfArrayMut [T, const N: usize] ArrayMut<T, N> => TakesRef, arrays::trace {
        len is_empty shape clone atomic_add atomic_min atomic_max
    }
    OfShared [T] Shared<T> => TakesRef, arrays::trace { len is_empty atomic_add atomic_min atomic_max }
    OfTemporary [T] Temporary<T> => TakesRef, arrays::trace { len is_empty atomic_add atomic_min atomic_max }
    OfFunc [A, R] Func<A, R> => TakesRef, functions::trace { call }

    #[cfg(feature = "glam")]
    OfVector [T: glam::Vector] T => TakesValue, glam::vectors::trace {
        new splat from_array select extend truncate with_x with_y with_z with_w dot cross min max clamp
        min_element max_element element_sum element_product cmpeq cmpne cmplt cmple cmpgt cmpge length_squared map(Calls)
        abs signum distance_squared div_euclid rem_euclid perp perp_dot rotate
    }
    #[cfg(feature = "glam")]
    OfFloatVector [T: glam::FloatVector] T => TakesValue, glam::vectors::trace {
        length length_recip distance normalize try_normalize normalize_or normalize_or_zero is_normalized is_finite is_nan
        copysign round floor ceil trunc fract fract_gl exp powf recip mul_add lerp midpoint abs_diff_eq
        clamp_length clamp_length_min clamp_length_max project_onto reject_from reflect refract angle_between
        from_angle to_angle
    }
    #[cfg(feature = "glam")]
    OfVectorCast [T: glam::Vector] T => TakesAny, glam::vectors::trace {
        to_array as_vec2 as_vec3 as_vec3a as_vec4 as_dvec2 as_dvec3 as_dvec4 as_ivec2 as_ivec3 as_ivec4
        as_uvec2 as_uvec3 as_uvec4 as_i64vec2 as_i64vec3 as_i64vec4 as_u64vec2 as_u64vec3 as_u64vec4
        as_u8vec2 as_u8vec3 as_u8vec4 as_usizevec2 as_usizevec3 as_usizevec4
    }
    #[cfg(feature = "glam")]
    OfMask [T: glam::Mask] T => TakesValue, glam::vectors::trace { new splat any all }
    #[cfg(feature = "glam")]
    OfMatrix [T: glam::Matrix] T => TakesRef, glam::matrices::trace {
        from_cols from_cols_array from_cols_array_2d from_diagonal from_quat from_axis_angle from_angle
        from_rotation_x from_rotation_y from_rotation_z from_translation from_scale to_cols_array to_cols_array_2d
        col row transpose determinant inverse mul_vec2 mul_vec3 mul_vec4 mul_mat2 mul_mat3 mul_mat4 is_finite is_nan
        transform_point2 transform_vector2 transform_point3 transform_vector3 project_point3
    }
    #[cfg(feature = "glam")]
    OfQuaternion [T: glam::Quaternion] T => TakesValue, glam::quaternions::trace {
        from_xyzw from_array from_vec4 from_axis_angle from_scaled_axis from_rotation_x from_rotation_y from_rotation_z
        xyz conjugate inverse dot length length_squared normalize is_finite is_nan lerp slerp mul_vec3 mul_quat
    }
    #[cfg(feature = "glam")]
    OfQuaternionCast [T: glam::Quaternion] T => TakesRef, glam::quaternions::trace { to_array }
};

/// The functions that belong to no row's types.
const FUNCTIONS: Names = names! {
    zero(OnHost) one(OnHost) i(OnHost) default(OnHost) nan(OnHost) infinity(OnHost) neg_infinity(OnHost) neg_zero(OnHost)
    epsilon(OnHost) min_value(OnHost) max_value(OnHost) min_positive_value(OnHost)
    rsqrt erf erfc gamma ln_gamma
    swap(Free) replace(Free) min(Free) max(Free) from_fn(Free, Calls)
    vec2(Free) vec3(Free) vec3a(Free) vec4(Free) dvec2(Free) dvec3(Free) dvec4(Free)
    ivec2(Free) ivec3(Free) ivec4(Free) uvec2(Free) uvec3(Free) uvec4(Free) quat(Free) dquat(Free)
};

fn entries() -> impl Iterator<Item = &'static (&'static str, &'static [Property])> {
    ROWS.iter().flat_map(|row| row.names).chain(FUNCTIONS)
}

/// What the table says of a name, for any type.
#[derive(Clone, Copy, Default)]
pub struct Entry {
    is_known: bool,
    properties: u16,
}

impl Entry {
    pub fn of(name: &Ident) -> Entry {
        let name = name.unraw().to_string();
        entries().filter(|entry| entry.0 == name).fold(Entry::default(), |all, (_, properties)| Entry {
            is_known: true,
            properties: properties.iter().fold(all.properties, |bits, &property| bits | 1 << property as u16),
        })
    }

    pub fn has(self, property: Property) -> bool {
        self.properties >> property as u16 & 1 == 1
    }
}

/// The tracer's `Method` for a name.
pub fn method(name: &Ident) -> TokenStream {
    let variant = if Entry::of(name).is_known { format_ident!("{}", name.unraw()) } else { format_ident!("unknown") };
    quote!(::gpuarray::__macros::methods::Method::#variant)
}

/// Calls of the core's macros `methods!` and `row!`.
pub fn expand() -> TokenStream {
    let tokens = |text: &str| text.parse::<TokenStream>().expect("it was written as tokens");
    let all = BTreeSet::from_iter(entries().map(|entry| entry.0)).into_iter().map(tokens);
    let rows = ROWS.iter().map(|row| {
        let (cfg, header, names) = (tokens(row.cfg), tokens(row.header), row.names.iter().map(|entry| tokens(entry.0)));
        quote!(#cfg row!(#header { #(#names)* });)
    });
    quote!(methods!(#(#all)* unknown); #(#rows)*)
}
