//! The handles that a rewritten closure computes with.

use std::marker::PhantomData;
use std::panic::Location;

use half::{bf16, f16};

use super::methods::Half;
use super::object::Object;
use super::resolution::{Form, any};
use super::tracer::with;
use super::variants::make;
use super::{Handle, Indexable, Sym};
use crate::element::{Element, Type, pack};
use crate::ir::{Op, Value};
use crate::{Error, Result};

/// What an expression in a closure can give: an element, or `()`.
#[diagnostic::on_unimplemented(
    message = "a device closure cannot compute with `{Self}`",
    note = "use numbers, `bool`, and tuples, arrays, `Option`s and `#[derive(Element)]` types of them"
)]
pub trait Traceable: Sized {
    const TRACED: Option<Type>;

    /// The value that has these bytes on a device.
    fn from_bytes(bytes: &[u8]) -> Result<Self>;
}

impl<T: Element> Traceable for T {
    const TRACED: Option<Type> = Some(T::TYPE);

    fn from_bytes(bytes: &[u8]) -> Result<T> {
        pack::unpack(bytes)
    }
}

impl Traceable for () {
    const TRACED: Option<Type> = None;

    fn from_bytes(_: &[u8]) -> Result<()> {
        Ok(())
    }
}

/// What a built-in method or an inner closure can give, which may also be an iterator or an array.
#[diagnostic::on_unimplemented(message = "a device closure cannot compute with `{Self}`")]
pub trait Outcome {
    const ELEMENT: Option<Type>;
}

#[diagnostic::do_not_recommend]
impl<T: Traceable> Outcome for T {
    const ELEMENT: Option<Type> = T::TRACED;
}

/// What `let mut` can hold: an element, a closure, or an array that the code has made for itself.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be held in a variable on a device",
    note = "variables hold numbers, `bool`, and tuples, arrays, `Option`s and `#[derive(Element)]` types of them"
)]
pub trait Bindable {}

impl<T: Element> Bindable for T {}

/// A type whose methods a closure may call.
pub trait Receiver {
    /// Any value of the type, on which rustc can look up the traced twin of a method.
    fn any() -> Self;
}

impl<T: Element> Receiver for T {
    fn any() -> T {
        pack::zeroed()
    }
}

/// `T` or `&T`.
#[diagnostic::on_unimplemented(message = "expected `{Self}`, found `&{T}`")]
pub trait ValueOrRef<T> {}

impl<T> ValueOrRef<T> for T {}
impl<T> ValueOrRef<T> for &T {}

/// Stands for a `T` while a closure is traced.
pub struct Val<T>(pub Handle, PhantomData<fn() -> T>);

impl<T> Clone for Val<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Val<T> {}

impl<T> Val<T> {
    pub(crate) fn new(handle: impl Into<Handle>) -> Val<T> {
        Val(handle.into(), PhantomData)
    }

    /// Holds the place of an operand that is yet to be traced.
    pub fn pending() -> Val<T> {
        Val::new(Handle::Unit)
    }

    /// Stands for the result of a body that has been recalled, and so is not traced.
    pub fn recalled() -> Val<T> {
        Val::new(Handle::Value(Value(0)))
    }

    /// The value that this stands for, in a witness.
    pub fn host(self) -> T {
        unreachable!("a witness never runs")
    }

    /// Like [`Val::host`], for a variable that a witness must not borrow mutably.
    pub fn host_ref<'a>(self) -> &'a T {
        unreachable!("a witness never runs")
    }

    /// For a `&T`: the reference, or the value if a parameter asks for that, as `min`'s does once `self` is erased.
    pub fn host_or_ref<R: ValueOrRef<T>>(self) -> R {
        unreachable!("a witness never runs")
    }

    /// For a captured variable: the value behind the pointer that the variable is, if it is one.
    pub fn host_as<F: Form>(self, _form: PhantomData<F>) -> F::Of<T>
    where
        T: 'static,
    {
        unreachable!("a witness never runs")
    }

    pub fn host_mut<'a>(self) -> &'a mut T {
        unreachable!("a witness never runs")
    }

    /// A value of the type, whose numbers are zero.
    pub fn sample(self) -> T
    where
        T: Element,
    {
        pack::zeroed()
    }

    /// Whether the struct has a field of this name, private or not.
    pub fn has_field(self, name: &str) -> bool {
        find_field(self.0.ty(), name).is_some()
    }

    /// The same. As an argument, this call is what rustc blames, and it has the span of the user's operator.
    pub fn operand(self) -> Val<T> {
        self
    }

    /// Reads a place.
    pub fn load(self) -> Val<T> {
        Val::new(self.0.load())
    }

    /// `let x = self`.
    pub fn value(self) -> Val<T> {
        Val::new(self.0.value())
    }

    /// `let mut x = self`.
    pub fn local(self) -> Val<T>
    where
        T: Bindable,
    {
        Val::new(self.0.local())
    }

    /// `let x = &mut self`.
    pub fn alias(self) -> Val<T> {
        Val::new(self.0.alias())
    }

    /// `self = value`.
    pub fn set(self, value: Val<T>)
    where
        T: Element,
    {
        self.0.store(value.0.sym());
    }

    /// `self[index]`.
    pub fn index<I>(self, index: Val<I>) -> Val<T::Item>
    where
        T: Indexable<I>,
    {
        Val::new(T::index(self.0, index.0))
    }
}

/// Gives a value on which rustc can look up the twin of a method.
pub trait AsReceiver<T> {
    fn receiver(self) -> T
    where
        T: Receiver;

    /// The receiver of a witness, for a method that some types have a stand-in for.
    fn restated(self) -> T
    where
        Self: Sized,
    {
        any()
    }
}

impl<T> AsReceiver<T> for Val<T> {
    fn receiver(self) -> T
    where
        T: Receiver,
    {
        T::any()
    }
}

macro_rules! half_receivers {
    ($($half:ty),*) => {$(
        impl Val<$half> {
            /// Takes precedence over [`AsReceiver`] where the type is known not to be generic.
            pub fn receiver(self) -> Half<$half> {
                Half(<$half>::ZERO)
            }
        }
    )*};
}

half_receivers!(f16, bf16);

impl<T: Element, const K: usize> Val<[T; K]> {
    /// `[a, b, ..]`.
    pub fn array(items: [Val<T>; K]) -> Self {
        Val::new(make(<[T; K]>::TYPE, &items.map(|item| item.0)))
    }

    /// `[item; K]`.
    pub fn repeat(item: Val<T>) -> Self {
        Val::new(repeat(<[T; K]>::TYPE, item.0))
    }
}

fn repeat(ty: Type, item: Handle) -> Sym {
    with(|tracer| tracer.reserve(ty, false));
    Sym::define(ty, Op::Repeat(item.sym().0))
}

fn find_field(ty: Type, name: &str) -> Option<usize> {
    (0..ty.part_count()).find(|&k| ty.part_name(k) == Some(name))
}

#[track_caller]
fn refuse_deref(whole: Type, name: &str) {
    let at = Location::caller();
    let message = format!("`.{name}` goes through the `Deref` of `{whole:?}`, which a device cannot run");
    with(|tracer| {
        tracer.here = at;
        tracer.fail(Error::unsupported, &format!("{message}; name the field that it leads to"));
    });
}

#[track_caller]
fn field(whole: Handle, name: &str, ty: Type) -> Handle {
    match find_field(whole.ty(), name).filter(|&k| whole.ty().part(k).0 == ty) {
        Some(k) => whole.position(k, false),
        None => {
            refuse_deref(whole.ty(), name);
            Handle::variable(Sym::zero(ty))
        }
    }
}

/// The type of a witness, which turns an erased result back into a [`Val`].
pub struct Of<T>(PhantomData<fn() -> T>);

impl<T> Of<T> {
    pub fn witness() -> Of<T> {
        Of(PhantomData)
    }

    pub fn is(&self, _witness: T) {}

    pub fn host(&self) -> T {
        unreachable!("a witness never runs")
    }

    pub fn same(&self, value: Val<T>) -> Val<T> {
        value
    }

    pub fn val(&self, handle: Handle) -> Val<T> {
        Val::new(handle)
    }

    /// Refuses a field that rustc found through `Deref`, because the struct's own of that name is private.
    #[track_caller]
    pub fn check_own_field<W: Element>(&self, whole: &W, found: *const T, name: &str) {
        let offset = found.addr().wrapping_sub(std::ptr::from_ref(whole).addr());
        if find_field(W::TYPE, name).is_some_and(|k| W::TYPE.host_offset(k) != offset) {
            refuse_deref(W::TYPE, name);
        }
    }

    /// Part `k` of a tuple or array pattern, counted from the end if it follows a `..`.
    pub fn position(&self, of: Handle, k: usize, from_end: bool) -> Val<T> {
        Val::new(of.position(k, from_end))
    }
}

impl<T: Element> Of<T> {
    #[track_caller]
    pub fn field(&self, of: Handle, name: &str) -> Val<T> {
        Val::new(field(of, name, T::TYPE))
    }

    /// A tuple or tuple struct.
    pub fn make(&self, parts: &[Handle]) -> Val<T> {
        Val::new(make(T::TYPE, parts))
    }

    /// `value as T`.
    pub fn cast(&self, value: Handle) -> Val<T> {
        Val::new(value.sym().cast_to::<T>())
    }
}

impl Sym {
    /// `self as T`.
    pub(crate) fn cast_to<T: Element>(self) -> Sym {
        let number = if self.ty().is_enum() { self.part(0) } else { self };
        number.cast(T::TYPE.scalar().expect("only scalars are cast"))
    }
}

/// The text that `expect` is given.
pub fn message(text: &'static str) -> Val<&'static str> {
    Val::new(Object::Message(text))
}

/// `()`.
pub fn unit() -> Val<()> {
    Val::new(Handle::Unit)
}

/// The value of an expression that does not finish, such as `return`.
pub fn never<T: Traceable>() -> Val<T> {
    Val::new(T::TRACED.map_or(Handle::Unit, |ty| Sym::zero(ty).into()))
}
