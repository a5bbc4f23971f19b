//! What each reduction computes. Each is a map to accumulators, an associative way to combine two, and a
//! last step, so that backends need only one kind of reduction.

use std::any::TypeId;
use std::sync::Arc;

use num_complex::Complex;

use super::{mapping, products};
use crate::element::{Scalar, Type, pack};
use crate::error::{Caller, place};
use crate::graph::{Node, Reduction};
use crate::ir::Binary;
use crate::layout::{Axes, Layout, Shape};
use crate::step::ReduceKind;
use crate::trace::op::arithmetic;
use crate::trace::{Closure, Sym, recalled};
use crate::{Element, Error, Few, Result};

/// Converts a number, or both parts of a complex one, to the type `to`, which is complex if it is.
pub(crate) fn convert(x: Sym, to: Type) -> Sym {
    match to.scalar() {
        Some(scalar) => x.cast(scalar),
        None if x.ty().scalar().is_some() => Sym::make(to, [convert(x, to.part(0).0), Sym::zero(to.part(0).0)]),
        None => Sym::make(to, x.parts::<2>().map(|part| convert(part, to.part(0).0))),
    }
}

/// The same for the elements of a node.
pub(crate) fn converted(node: &Arc<Node>, to: Type, at: Caller) -> Result<Arc<Node>> {
    match node.ty == to {
        true => Ok(node.clone()),
        false => {
            let conversion = |args: &[Sym]| recalled(|| {}, Some(to.id()), || convert(args[0], to));
            Node::map(Closure::trace(&[node.ty], at, conversion)?, [node.clone()], at)
        }
    }
}

/// The conjugates of complex numbers, and real ones as they are.
pub(crate) fn conjugated(node: &Arc<Node>, at: Caller) -> Result<Arc<Node>> {
    match node.ty.scalar() {
        Some(_) => Ok(node.clone()),
        None => mapping([node], at, |[z]| Sym::make(node.ty, [z.part(0), -z.part(1)])),
    }
}

/// What values of type `ty` are accumulated in: halves in `f32`, and anything else as it is.
pub(crate) fn accumulator(ty: Type) -> Type {
    let of_halves = ty.contains(Scalar::F16) || ty.contains(Scalar::BF16);
    match ty.scalar() {
        _ if !of_halves => ty,
        Some(_) => f32::TYPE,
        None => Complex::<f32>::TYPE,
    }
}

/// A number in at least 32 bits, which a GPU compares without first masking it.
fn in_a_word(x: Sym) -> Sym {
    match x.scalar() {
        scalar if scalar.is_float() || scalar.size() >= 4 => x.widen(),
        _ => x.cast(Scalar::I32),
    }
}

/// Variance: merges partial results of (count, pivot, mean minus pivot, sum of squared deviations). Keeping the
/// mean as an offset from one of the values is what stops a large mean from swamping a small spread.
pub(super) fn merge_moments(a: Sym, b: Sym) -> Sym {
    let ([count_a, pivot, offset_a, squares_a], [count_b, pivot_b, offset_b, squares_b]) = (a.parts(), b.parts());
    let count = count_a + count_b;
    let gap = (pivot_b - pivot) + (offset_b - offset_a);
    let shift = gap * (count_b / count);
    Sym::tuple([count, pivot, offset_a + shift, (gap * count_a).fma(shift, squares_a + squares_b)])
}

/// The parts of a built-in reduction or scan.
pub(crate) struct Recipe<'a> {
    /// From one element of each operand to an accumulator.
    pub lift: &'a dyn Fn(&[Sym]) -> Sym,
    pub combine: &'a dyn Fn(Sym, Sym) -> Sym,
    pub kind: ReduceKind,
    pub finish: &'a dyn Fn(Sym) -> Sym,
}

impl Recipe<'_> {
    /// The accumulators of `operands`, their reduction, and its result's type. The closures are traced once for each
    /// name and `key`.
    pub fn trace(
        &self,
        (name, key): (&'static str, TypeId),
        operands: &[&Arc<Node>],
        at: Caller,
    ) -> Result<(Arc<Node>, Reduction<Closure>, Type)> {
        // No name is as long as these numbers.
        let part = |number: usize, params: &[Type], body: &dyn Fn(&[Sym]) -> Sym| {
            let key = (key, name.as_ptr().addr(), name.len() | number << 32);
            Closure::builtin_erased(key, params, at, &mut |args| Some(body(args)))
        };
        let params: Few<Type> = operands.iter().map(|operand| operand.ty).collect();
        let input = Node::map(part(1, &params, self.lift)?, operands.iter().copied().cloned(), at)?;
        let combine = part(2, &[input.ty; 2], &|ab| (self.combine)(ab[0], ab[1]))?;
        let finish = part(3, &[input.ty], &|args| (self.finish)(args[0]))?;
        let ty = finish.result_type();
        Ok((input, Reduction { axis: None, combine, kind: self.kind, init: None, finish: Some(finish) }, ty))
    }
}

/// What a reduction runs along.
#[derive(Clone, Copy)]
pub(crate) enum Along {
    All,
    /// An axis, which the result drops.
    Axis(usize),
    /// An axis, which the result keeps at length 1.
    Kept(usize),
    /// Several, which the result drops.
    Axes(Axes<usize>),
}

/// A reduction in the making, whose input has not failed and whose axes exist.
pub(crate) struct Reducing<'a> {
    pub input: &'a Arc<Node>,
    name: &'static str,
    /// Those that it runs along, in order.
    pub axes: Axes<usize>,
    pub shape: Shape,
    /// The elements that go into each result.
    pub len: usize,
    pub at: Caller,
}

impl<'a> Reducing<'a> {
    pub fn new(input: &'a Arc<Node>, name: &'static str, along: Along, at: Caller) -> Result<Self> {
        input.check()?;
        let mut axes = match along {
            Along::All => (0..input.shape.len()).collect(),
            Along::Axis(axis) | Along::Kept(axis) => Axes::of(&[axis]),
            Along::Axes(axes) if axes.is_empty() => {
                return Err(Error::shape(format!("cannot take `{name}` along no axes ({}): name one", place(at))));
            }
            Along::Axes(axes) => axes,
        };
        input.shape.check_axes(&axes, name, at)?;
        axes.sort_unstable();
        let shape = match along {
            Along::Kept(axis) => input.shape.with(axis, 1),
            _ => axes.iter().rfold(input.shape, |shape, &axis| shape.without(axis)),
        };
        Ok(Reducing { input, name, axes, shape, len: input.shape.picked(&axes).count(), at })
    }

    /// The same reduction of another input of that shape.
    pub fn of_other<'b>(&self, input: &'b Arc<Node>) -> Reducing<'b> {
        Reducing { input, name: self.name, axes: self.axes, shape: self.shape, len: self.len, at: self.at }
    }

    /// The node that reduces accumulators as `how` says. Several axes are taken in turn from the last, which keeps the order.
    fn reduce(&self, mut input: Arc<Node>, how: Reduction<Closure>, ty: Type) -> Arc<Node> {
        let axes = if self.shape.is_empty() { &[] } else { &self.axes[..] };
        for &axis in axes.iter().skip(1).rev() {
            let (combine, results) = (how.combine.clone(), (input.shape.without(axis), input.ty));
            let partly = Reduction { axis: Some(axis), combine, kind: how.kind, init: None, finish: None };
            input = Node::reduce(input, partly, results, self.at);
        }
        Node::reduce(input, Reduction { axis: axes.first().copied(), ..how }, (self.shape, ty), self.at)
    }

    /// The reduction that `build` makes, or `empty` everywhere if there is nothing to reduce.
    pub fn unless_empty<U: Element>(
        &self,
        empty: Option<U>,
        build: impl FnOnce() -> Result<Arc<Node>>,
    ) -> Result<Arc<Node>> {
        if self.len > 0 {
            return build();
        }
        empty.map(|value| Node::uniform(self.shape, &value)).ok_or_else(|| self.refuse_empty())
    }

    fn refuse_empty(&self) -> Error {
        let (along, it) = match self.axes[..] {
            _ if self.shape.is_empty() => (String::new(), "it"),
            [axis] => (format!("along axis {axis} "), "that axis"),
            _ => (format!("along axes {:?} ", self.axes), "one of those"),
        };
        let what = format!("`{}` {along}of shape {:?} ({})", self.name, self.input.shape, place(self.at));
        Error::shape(format!("cannot take {what}: {it} has no elements"))
    }

    pub fn follow<K: 'static>(&self, recipe: &Recipe, other: Option<&Arc<Node>>) -> Result<Arc<Node>> {
        self.follow_erased(TypeId::of::<K>(), recipe, other)
    }

    fn follow_erased(&self, key: TypeId, recipe: &Recipe, other: Option<&Arc<Node>>) -> Result<Arc<Node>> {
        let operands: Few<_> = [self.input].into_iter().chain(other).collect();
        let (input, reduction, ty) = recipe.trace((self.name, key), &operands, self.at)?;
        Ok(self.reduce(input, reduction, ty))
    }

    /// Folds any `init` and the elements with the user's own operator.
    pub fn custom<T: Element>(&self, init: Option<T>, combine: Closure) -> Result<Arc<Node>> {
        self.unless_empty(init, || {
            let init = init.as_ref().map(pack::words);
            let reduction = Reduction { axis: None, combine, kind: ReduceKind::Unknown, init, finish: None };
            Ok(self.reduce(self.input.clone(), reduction, T::TYPE))
        })
    }

    /// Folds the elements, converted from `T` to `U`, with an operator.
    pub fn total<T: Element, U: Element>(&self, op: Binary, empty: U) -> Result<Arc<Node>> {
        // A sum of small integers that cannot overflow 32 bits takes half the registers and instructions.
        let narrow = self.small_integer::<T>().filter(|_| op == Binary::Add);
        let ty = narrow.map_or(accumulator(U::TYPE), |scalar| if scalar.is_signed() { i32::TYPE } else { u32::TYPE });
        let recipe = Recipe {
            lift: &|args| convert(args[0], ty),
            combine: &|a, b| arithmetic(op, a, b),
            kind: ReduceKind::Commutes,
            finish: &|total| convert(total, U::TYPE),
        };
        self.unless_empty(Some(empty), || match narrow {
            Some(_) => self.follow::<(T, u32)>(&recipe, None),
            None => self.follow::<T>(&recipe, None),
        })
    }

    /// The product of the elements, converted from `T` to `U`.
    pub fn product<T: Element, U: Element>(&self, one: U) -> Result<Arc<Node>> {
        let Some(exponent) = products::exponent_type(accumulator(U::TYPE), self.len) else {
            return self.total::<T, U>(Binary::Mul, one);
        };
        let recipe = Recipe {
            lift: &|args| products::factor(convert(args[0], accumulator(U::TYPE)), exponent),
            combine: &products::multiply,
            kind: ReduceKind::Commutes,
            finish: &|product| convert(products::value(product), U::TYPE),
        };
        self.unless_empty(Some(one), || match exponent {
            Scalar::I32 => self.follow::<(T, i32)>(&recipe, None),
            _ => self.follow::<(T, i64)>(&recipe, None),
        })
    }

    pub fn average<T: Element>(&self, empty: T) -> Result<Arc<Node>> {
        let count =
            |sum: Sym| Sym::argument(self.len as f64, if sum.ty().scalar().is_some() { sum } else { sum.part(0) });
        let recipe = Recipe {
            lift: &|args| convert(args[0], accumulator(T::TYPE)),
            combine: &|a, b| arithmetic(Binary::Add, a, b),
            kind: ReduceKind::Commutes,
            finish: &|sum| {
                let count = count(sum);
                recalled(|| {}, Some(T::TYPE.id()), || convert(arithmetic(Binary::Div, sum, count), T::TYPE))
            },
        };
        self.unless_empty(Some(empty), || self.follow::<T>(&recipe, None))
    }

    pub fn inner_product<T: Element>(&self, other: &Arc<Node>) -> Result<Arc<Node>> {
        other.check()?;
        if other.shape != self.input.shape {
            let shapes = format!("{:?} and {:?} ({})", self.input.shape, other.shape, place(self.at));
            return Err(Error::shape(format!("cannot take the dot product of {shapes}: the lengths must be equal")));
        }
        let wide = |x| convert(x, accumulator(T::TYPE));
        let recipe = Recipe {
            lift: &|args| arithmetic(Binary::Mul, wide(args[0]), wide(args[1])),
            combine: &|a, b| arithmetic(Binary::Add, a, b),
            kind: ReduceKind::Commutes,
            finish: &|sum| convert(sum, T::TYPE),
        };
        self.unless_empty(Some(pack::zeroed::<T>()), || self.follow::<T>(&recipe, Some(other)))
    }

    /// The element that `pick`, which is `Min` or `Max`, prefers.
    pub fn extreme<T: Element>(&self, pick: Binary) -> Result<Arc<Node>> {
        let op = match pick {
            _ if !T::TYPE.scalar().is_some_and(Scalar::is_float) => pick,
            Binary::Max => Binary::Maximum,
            _ => Binary::Minimum,
        };
        let recipe = Recipe {
            lift: &|args| in_a_word(args[0]),
            combine: &|a, b| a.binary(op, b),
            kind: ReduceKind::Commutes,
            finish: &|best| convert(best, T::TYPE),
        };
        self.unless_empty(None::<T>, || self.follow::<T>(&recipe, None))
    }

    /// The position of the element that `pick`, which is `Min` or `Max`, prefers.
    pub fn position_of<T: Element>(&self, pick: Binary) -> Result<Arc<Node>> {
        let shape = self.input.shape;
        let within = Layout::dense(&shape.picked(&self.axes)).strides;
        let stride = |axis| self.axes.iter().position(|&own| own == axis).map_or(0, |k| within[k]);
        let index = &Node::position(shape, Layout { offset: 0, strides: (0..shape.len()).map(stride).collect() });
        self.unless_empty(None::<usize>, || match self.small_integer::<T>() {
            Some(scalar) => self.position_by_key::<T>(pick, scalar, index),
            None => self.position_by_pair::<T>(pick, index),
        })
    }

    /// The type `T`, if it is an integer whose bits and those of an element's position together fit in 32.
    fn small_integer<T: Element>(&self) -> Option<Scalar> {
        T::TYPE
            .scalar()
            .filter(|scalar| !scalar.is_float() && scalar.size() <= 2 && self.len <= 1 << (32 - scalar.bits()))
    }

    /// Puts the value above the position in one word, so that a plain `pick` finds both, in any order.
    fn position_by_key<T: Element>(&self, pick: Binary, scalar: Scalar, index: &Arc<Node>) -> Result<Arc<Node>> {
        let (word, low_bits) =
            (if scalar.is_signed() { Scalar::I32 } else { Scalar::U32 }, u64::from(32 - scalar.bits()));
        let mask = (1 << low_bits) - 1;
        let earlier_wins = |index: Sym| if pick == Binary::Max { Sym::bits(word, mask) - index } else { index };
        let recipe = Recipe {
            lift: &|args| (args[0].cast(word) << low_bits) + earlier_wins(args[1].cast(word)),
            combine: &|a, b| a.binary(pick, b),
            kind: ReduceKind::Commutes,
            finish: &|best| earlier_wins(best & mask).cast(Scalar::U64),
        };
        self.follow::<(T, u8)>(&recipe, Some(index))
    }

    fn position_by_pair<T: Element>(&self, pick: Binary, index: &Arc<Node>) -> Result<Arc<Node>> {
        let as_good = |a: Sym, b: Sym| if pick == Binary::Max { a.ge(b) } else { a.le(b) };
        // A 32-bit position saves a register and a shuffle at every stage.
        let narrow = u32::try_from(self.len).is_ok();
        let recipe = Recipe {
            lift: &|args| {
                Sym::tuple([in_a_word(args[0]), args[1].cast(if narrow { Scalar::U32 } else { Scalar::U64 })])
            },
            combine: &|a, b| (as_good(a.part(0), b.part(0)) | a.part(0).is_nan()).select(a, b),
            kind: ReduceKind::Picks { greatest: pick == Binary::Max },
            finish: &|best| best.part(1).cast(Scalar::U64),
        };
        match narrow {
            true => self.follow::<(T, u32)>(&recipe, Some(index)),
            false => self.follow::<(T, u64)>(&recipe, Some(index)),
        }
    }

    /// `last` of the variance.
    pub fn spread<T: Element>(
        &self,
        ddof: f64,
        empty: T,
        last: impl Fn(Sym) -> Sym + Copy + 'static,
    ) -> Result<Arc<Node>> {
        let freedom = (self.len as f64 - ddof).clamp(0.0, f64::INFINITY);
        let recipe = Recipe {
            lift: &|args| {
                let x = args[0].widen();
                Sym::tuple([x.like(1.0), x, x.like(0.0), x.like(0.0)])
            },
            combine: &merge_moments,
            kind: ReduceKind::Moments,
            finish: &|moments| {
                let [_, pivot, offset, squares] = moments.parts();
                let freedom = Sym::argument(freedom, squares);
                recalled(last, Some(T::TYPE.id()), || {
                    // An infinite or NaN element shows in the mean, even where it is the only one.
                    let spoiled = (pivot + offset) * pivot.like(0.0);
                    convert(last((squares + spoiled) / freedom), T::TYPE)
                })
            },
        };
        self.unless_empty(Some(empty), || self.follow::<T>(&recipe, None))
    }
}
