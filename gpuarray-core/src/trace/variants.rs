//! Makes the values of structs and enums, and takes those of enums apart.

use std::any::TypeId;

use super::tracer::with;
use super::{Args, Handle, Of, Sym, Val};
use crate::element::{Element, Type, pack};

impl Sym {
    /// A value of an enum's variant. `fields` is their struct, if it has any.
    pub(super) fn variant(ty: Type, variant: usize, fields: Option<Sym>) -> Sym {
        let own = ty.variants()[variant];
        let part = |k| match fields.filter(|_| own.field == Some(k)) {
            None if k == 0 => Sym::bits(ty.tag(), own.tag as u64),
            fields => fields.unwrap_or_else(|| Sym::zero(ty.part(k).0)),
        };
        Sym::make(ty, (0..ty.part_count()).map(part))
    }

    pub(super) fn is_variant(self, variant: usize) -> Sym {
        self.part(0).eq(self.ty().variants()[variant].tag as u64)
    }

    /// The `Option` of type `ty` that holds `value` if `self` is true.
    pub(super) fn then_some(self, ty: Type, value: Sym) -> Sym {
        Sym::make(ty, [self.cast(ty.tag()), Sym::make(ty.part(1).0, [value])])
    }

    pub(super) fn some(ty: Type, value: Sym) -> Sym {
        Sym::boolean(true).then_some(ty, value)
    }

    /// Whether an `Option` has a value, and the value, which otherwise means nothing.
    pub(super) fn split_option(self) -> [Sym; 2] {
        [self.part(0).ne(0), self.part(1).part(0)]
    }
}

impl Type {
    /// The type of an `Option`'s value.
    pub(super) fn held(self) -> Type {
        self.part(1).0.part(0).0
    }
}

/// A struct, a tuple or an array from all its parts.
pub(super) fn make(ty: Type, parts: &[Handle]) -> Sym {
    with(|tracer| tracer.reserve(ty, false));
    Sym::make(ty, parts.iter().map(|part| part.sym()))
}

/// A struct or a variant, given `fields` for the type of its struct of fields.
fn with_fields(ty: Type, variant: usize, fields: impl FnOnce(Type) -> Option<Sym>) -> Handle {
    match ty.variants().get(variant) {
        Some(own) => Sym::variant(ty, variant, own.field.and_then(|k| fields(ty.part(k).0))),
        None => fields(ty).unwrap_or_else(|| Sym::zero(ty)),
    }
    .into()
}

/// What a call of a name with a capital reaches: a tuple struct, an enum, or the twin of a function.
#[diagnostic::on_unimplemented(
    message = "a device closure cannot make a `{Self}`",
    note = "derive `Element` for a type of your own; for a `Result`, use an `Option`"
)]
pub trait Constructor<A, R> {
    fn construct(args: Args<A>) -> Val<R>;
}

impl<T> Of<T> {
    pub fn construct<A, R>(&self, args: Args<A>) -> Val<R>
    where
        T: Constructor<A, R>,
    {
        T::construct(args)
    }
}

#[diagnostic::do_not_recommend]
impl<A, T: Element> Constructor<A, Self> for Option<T> {
    fn construct(args: Args<A>) -> Val<Self> {
        construct(args, &[(super::resolution::function_id(&Self::Some), 1)])
    }
}

/// Calls the one of a type's `constructors` that rustc resolved. Each comes with the number of its variant.
pub fn construct<A, T: Element>(args: Args<A>, constructors: &[(TypeId, usize)]) -> Val<T> {
    let (id, variant) = *constructors.iter().find(|known| Some(known.0) == args.callee()).unwrap_or(&constructors[0]);
    args.check(id);
    let fits = |ty: Type| args.callee() == Some(id) && ty.part_count() == args.handles().len();
    Val::new(with_fields(T::TYPE, variant, |ty| fits(ty).then(|| make(ty, args.handles()))))
}

/// `Path { name: value, ..base }`, of which `sample` makes one on the host.
pub fn record<T: Element>(sample: impl FnOnce() -> T, given: &[(&str, Handle)], base: Option<Val<T>>) -> Val<T> {
    let variant = T::TYPE.is_enum().then(|| T::TYPE.variant_in(pack::as_bytes(&pack::bytes(&sample())))).flatten();
    Val::new(record_erased(T::TYPE, variant.unwrap_or(0), given, base.map(|base| base.0)))
}

fn record_erased(ty: Type, variant: usize, given: &[(&str, Handle)], base: Option<Handle>) -> Handle {
    with_fields(ty, variant, |ty| {
        let field = |k| match given.iter().find(|(name, _)| Some(*name) == ty.part_name(k)) {
            Some((_, value)) => Some(*value),
            None => base.map(|base| base.value().position(k, false)),
        };
        (0..ty.part_count()).map(field).collect::<Option<Vec<_>>>().map(|parts| make(ty, &parts))
    })
}

impl<T: Element> Val<T> {
    /// What holds the fields of the struct or the variant that a pattern names, and whether this value is of it.
    /// `is_named` tries that pattern on the host.
    pub fn variant(self, is_named: fn(T) -> bool) -> (Val<()>, Val<bool>) {
        let is_of = |&k: &usize| pack::unpack(&T::TYPE.zero_bytes(Some(k))).is_ok_and(is_named);
        let (fields, fits) = variant_erased(self.0, T::TYPE, (0..T::TYPE.variants().len()).find(is_of));
        (Val::new(fields), Val::new(fits))
    }
}

fn variant_erased(whole: Handle, ty: Type, variant: Option<usize>) -> (Handle, Sym) {
    let Some(variant) = variant.map(|k| ty.variants()[k]) else { return (whole, Sym::boolean(true)) };
    let fields = variant.field.map_or(Handle::Unit, |k| whole.position(k, false));
    (fields, whole.position(0, false).sym().eq(variant.tag as u64))
}
