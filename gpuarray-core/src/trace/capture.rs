//! Values that come from outside a closure: captured variables, constants, and the results of host calls.

use std::any::{Any, TypeId};
use std::cell::{LazyCell, Ref, RefMut};
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::{Arc, LazyLock, MutexGuard, RwLockReadGuard, RwLockWriteGuard};

use half::{bf16, f16};
use num_complex::Complex;
use num_traits::{Bounded, One, Zero};
use rustc_hash::FxHashSet;

use super::resolution::{ByMut, ByPointer, ByRef, ByValue, Form, Never, function_id};
use super::tracer::with;
use super::{Sym, Val};
use crate::element::{Element, Float, Scalar, Type, pack};

/// Something outside a closure that the closure may mention. `Via` keeps the impls from overlapping.
///
/// Only the standard library's pointers are looked through. Any other type with a `Deref` may have methods and
/// operators of its own, which would be passed over.
#[diagnostic::on_unimplemented(
    message = "a device closure cannot capture `{Self}`",
    note = "capture numbers, `#[derive(Element)]` types, arrays and `Func`s; compute anything else before the closure",
    note = "to index a `Vec` or slice, upload it with `GpuArray::from_slice` and capture that",
    note = "to capture what a wrapper derefs to, write `*wrapper`"
)]
pub trait Capture<Via> {
    type Captured: 'static;
    type Form: Form;

    fn capture(&self) -> Val<Self::Captured>;
}

pub struct Directly;
pub struct Behind<Via>(PhantomData<Via>);

/// A variable, which may be the closure's own: `macro_rules!` hygiene can hide from the macro which it is.
pub fn capture<Via, T: Capture<Via> + ?Sized>(variable: &T) -> Val<T::Captured> {
    variable.capture()
}

/// Captures a constant or a static that the closure itself declares or imports, and which is the same on every call.
pub fn capture_item<T>(capture: fn() -> Val<T>) -> Val<T> {
    let (before, value) = (with(|tracer| tracer.reads_host), capture());
    with(|tracer| tracer.reads_host = before);
    value
}

/// Whether a captured variable is a pointer, and which.
pub fn form_of<Via, T: Capture<Via> + ?Sized>(_variable: &T) -> PhantomData<(T::Form, T::Captured)> {
    PhantomData
}

impl<T> Val<T> {
    /// The form of the variable that this was captured from. Tying the two tells the type of a second `None`.
    pub fn written_as<F>(self, _form: PhantomData<(F, T)>) -> PhantomData<F> {
        PhantomData
    }
}

#[diagnostic::do_not_recommend]
impl<T: Element> Capture<Directly> for T {
    type Captured = T;
    type Form = ByValue;

    fn capture(&self) -> Val<T> {
        host_value(self, Some(std::ptr::from_ref(self).addr()))
    }
}

#[diagnostic::do_not_recommend]
impl<T: 'static> Capture<Directly> for Val<T> {
    type Captured = T;
    type Form = ByValue;

    fn capture(&self) -> Val<T> {
        *self
    }
}

#[diagnostic::do_not_recommend]
impl<T: Never + 'static> Capture<()> for T {
    type Captured = T;
    type Form = ByValue;

    fn capture(&self) -> Val<T> {
        unreachable!("nothing implements the bound")
    }
}

macro_rules! pointers {
    ($([$($generics:tt)*] $pointer:ty => $form:ty;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<Via, T: Capture<Via>, $($generics)*> Capture<Behind<Via>> for $pointer {
            type Captured = T::Captured;
            type Form = $form;

            fn capture(&self) -> Val<T::Captured> {
                T::capture(self)
            }
        }
    )*};
}

pointers! {
    [] &T => ByRef;
    [] &mut T => ByMut;
    [] Box<T> => ByPointer<Self>;
    [] Rc<T> => ByPointer<Self>;
    [] Arc<T> => ByPointer<Self>;
    [] Ref<'_, T> => ByPointer<Ref<'static, T::Captured>>;
    [] RefMut<'_, T> => ByPointer<RefMut<'static, T::Captured>>;
    [] MutexGuard<'_, T> => ByPointer<MutexGuard<'static, T::Captured>>;
    [] RwLockReadGuard<'_, T> => ByPointer<RwLockReadGuard<'static, T::Captured>>;
    [] RwLockWriteGuard<'_, T> => ByPointer<RwLockWriteGuard<'static, T::Captured>>;
    [F: FnOnce() -> T] LazyCell<T, F> => ByPointer<Self>;
    [F: FnOnce() -> T] LazyLock<T, F> => ByPointer<Self>;
}

/// A value that may differ from call to call. A program has no captures, and is traced anew for each call.
fn host_value<T: Element>(value: &T, address: Option<usize>) -> Val<T> {
    Val::new(host_value_erased(T::TYPE, &|out| pack::write(value, out), address))
}

/// Writes a value's bytes in the device's layout.
type Write<'a> = &'a dyn Fn(&mut [u8]);

fn host_value_erased(ty: Type, write: Write, address: Option<usize>) -> Sym {
    let is_program = with(|tracer| {
        tracer.reads_host = true;
        tracer.draft.is_some()
    });
    if is_program { constant_erased(ty, write, 0) } else { argument(ty, write, address) }
}

fn argument(ty: Type, write: Write, address: Option<usize>) -> Sym {
    Sym(with(|tracer| {
        let k = tracer.add_written(ty, write, address);
        tracer.read_capture(k)
    }))
}

/// Runs a function such as `T::default` on the host, now.
pub fn host_call<T: Element>(function: impl FnOnce() -> T + Any) -> Val<T> {
    static CONSTANT: LazyLock<FxHashSet<TypeId>> = LazyLock::new(constant_functions);
    if CONSTANT.contains(&function_id(&function)) { constant(&function()) } else { host_value(&function(), None) }
}

/// The functions of the built-in types that are known to give the same value every time.
fn constant_functions() -> FxHashSet<TypeId> {
    macro_rules! ids {
        ($($function:expr),*) => { [$(function_id(&$function)),*] };
    }
    fn of_number<T: Zero + One + Default + Bounded + 'static>() -> [TypeId; 5] {
        ids![T::zero, T::one, T::default, T::min_value, T::max_value]
    }
    #[rustfmt::skip]
    fn of_float<T: Float>() -> [TypeId; 31] {
        ids![
            Complex::<T>::zero, Complex::<T>::one, Complex::<T>::i, Complex::<T>::default,
            T::nan, T::infinity, T::neg_infinity, T::neg_zero, T::epsilon, T::min_value, T::max_value, T::min_positive_value,
            T::E, T::PI, T::TAU, T::SQRT_2, T::LN_2, T::LN_10, T::LOG2_E, T::LOG10_E, T::LOG2_10, T::LOG10_2,
            T::FRAC_1_PI, T::FRAC_2_PI, T::FRAC_1_SQRT_2, T::FRAC_2_SQRT_PI,
            T::FRAC_PI_2, T::FRAC_PI_3, T::FRAC_PI_4, T::FRAC_PI_6, T::FRAC_PI_8
        ]
    }
    macro_rules! each {
        ($of:ident: $($ty:ty),*) => { [$($of::<$ty>()),*].into_iter().flatten() };
    }
    let numbers = each!(of_number: i8, i16, i32, i64, isize, u8, u16, u32, u64, usize, f16, bf16, f32, f64);
    numbers.chain(each!(of_float: f16, bf16, f32, f64)).collect()
}

/// A value that is the same on every call, and so can be written into the kernel.
pub fn constant<T: Element>(value: &T) -> Val<T> {
    Val::new(constant_erased(T::TYPE, &|out| pack::write(value, out), std::ptr::from_ref(value).addr()))
}

fn constant_erased(ty: Type, write: Write, address: usize) -> Sym {
    /// Tables are indexed faster as arguments, which every thread shares, than as a local of each.
    const MAX_BAKED_BYTES: usize = 64;

    fn bake(ty: Type, bytes: &[u8]) -> Sym {
        match ty.scalar() {
            Some(scalar) => Sym::bits(scalar, scalar.read(bytes)),
            None => Sym::make(ty, (0..ty.part_count()).map(|k| ty.part(k)).map(|(ty, at)| bake(ty, &bytes[at..]))),
        }
    }

    if ty.size() > MAX_BAKED_BYTES && !ty.is_enum() && with(|tracer| tracer.draft.is_none()) {
        return argument(ty, write, Some(address));
    }
    let mut bytes = vec![0; ty.size()];
    write(&mut bytes);
    bake(ty, &bytes)
}

impl Sym {
    /// `value` as a kernel argument of the type of `like`, which is `f32` or `f64`.
    pub(crate) fn argument(value: f64, like: Sym) -> Sym {
        if like.scalar() == Scalar::F64 { Sym::capture(&value, None) } else { Sym::capture(&(value as f32), None) }
    }

    /// `value`, written into the kernel.
    pub(crate) fn constant<T: Element>(value: T) -> Sym {
        constant(&value).0.sym()
    }

    /// `value`, as a kernel argument.
    pub(crate) fn capture<T: Element>(value: &T, address: Option<usize>) -> Sym {
        argument(T::TYPE, &|out| pack::write(value, out), address)
    }
}
