//! The view of the same bytes as another type of element.

use std::sync::Arc;

use super::Node;
use crate::element::{Kind, Scalar, Type, check_element};
use crate::error::{Caller, place};
use crate::layout::{Axes, Layout, MAX_RANK, Shape};
use crate::trace::{Closure, Sym};
use crate::{Error, Result};

/// The most elements, of either type, that a kernel regroups at once.
const MAX_REGROUPED: usize = 12;

impl Node {
    pub(crate) fn reinterpret(source: &Arc<Node>, ty: Type, at: Caller) -> Result<Arc<Node>> {
        source.check()?;
        check_element(ty, at)?;
        let refuse = |why: String| {
            format!("cannot reinterpret {:?} of `{:?}` as `{ty:?}` ({}): {why}", source.shape, source.ty, place(at))
        };
        if let Some(padded) = [source.ty, ty].into_iter().find(|ty| ty.has_padding()) {
            return Err(Error::unsupported(refuse(format!("`{padded:?}` has padding, whose bytes hold nothing"))));
        }
        if ty.has_enum() || source.ty.has_enum() {
            return Err(Error::unsupported(refuse("not every byte of an enum is data; use `as` or `match`".into())));
        }
        if ty.contains(Scalar::Bool) {
            return Err(Error::unsupported(refuse("not every byte is a `bool`; compare with 0 instead".into())));
        }
        let (from, to, mut shape) = (source.ty.size(), ty.size(), source.shape);
        let bytes = shape.last().map_or(1, |&len| len as u128) * from as u128;
        match shape.last_mut() {
            None if from != to => return Err(Error::shape(refuse("rank 0 has no axis to rescale".into()))),
            Some(_) if !bytes.is_multiple_of(to as u128) => {
                let why = format!("the last axis takes {bytes} bytes, which is not a multiple of {to}");
                return Err(Error::shape(refuse(why)));
            }
            Some(len) => *len = (bytes / to as u128).try_into().unwrap_or(usize::MAX),
            None => {}
        }
        let shape = Shape::new(&shape, at)?;
        if shape.count() == 0 {
            return Ok(Node::zeros(shape, ty));
        }
        if source.in_memory().is_some_and(|(array, _)| !array.history().storage.is_aligned_for(ty)) {
            return regrouped(&Node::copy(source), shape, ty, at);
        }
        if let Some((array, layout)) = source.in_memory()
            && let Some(layout) = rescaled(&layout, &source.shape, from, to)
        {
            return Ok(Node::laid_out(ty, array, shape, layout));
        }
        regrouped(source, shape, ty, at)
    }
}

/// The same bytes, counted in elements of `to` bytes, if they lie so that strides can express that.
fn rescaled(layout: &Layout, shape: &Shape, from: usize, to: usize) -> Option<Layout> {
    if from == to {
        return Some(*layout);
    }
    let last = shape.len() - 1;
    let scale =
        |count: isize| (count * from as isize % to as isize == 0).then_some(count * from as isize / to as isize);
    let stride = |axis: usize| match (axis == last, shape[axis], layout.strides[axis]) {
        (true, 1, _) | (true, _, 1) => Some(1),
        (true, ..) => None,
        (false, 1, _) => Some(0),
        (false, _, stride) => scale(stride),
    };
    let strides = (0..shape.len()).map(stride).collect::<Option<Axes<isize>>>()?;
    Some(Layout { offset: scale(layout.offset as isize)? as usize, strides })
}

/// Takes the fewest neighbours whose bytes make whole new elements, and moves the bits in registers.
fn regrouped(source: &Arc<Node>, shape: Shape, ty: Type, at: Caller) -> Result<Arc<Node>> {
    let (from, to, rank) = (source.ty.size(), ty.size(), shape.len());
    let taken = (1..=to).find(|taken| taken * from % to == 0).expect("`to` of them make `from`");
    let given = taken * from / to;
    if taken.max(given) > MAX_REGROUPED || (given > 1 && rank == MAX_RANK) {
        return Ok(Node::stored_as(source, shape, ty, Layout::dense(&shape)));
    }
    let (mut operands, mut grouped) = (vec![source.clone()], shape);
    if from != to {
        let groups = shape[rank - 1] / given;
        operands = (0..taken).map(|k| Node::stretch(source, rank - 1, k, taken as isize, groups)).collect();
        grouped[rank - 1] = groups;
    }
    if given > 1 {
        grouped.push(1);
        operands = operands.iter().map(|operand| Node::reshape(operand, grouped, at)).collect::<Result<_>>()?;
        operands.push(Node::index_along(Shape::of(&[given]), 0));
    }
    let params: Vec<Type> = operands.iter().map(|operand| operand.ty).collect();
    let closure = Closure::trace(&params, at, |args| {
        let mut pieces = Vec::new();
        (0..taken).for_each(|k| split(args[k], k * from, &mut pieces));
        let choose = |other, k: usize| args[taken].eq(k as u64).select(assemble(ty, k * to, &pieces), other);
        (1..given).fold(assemble(ty, 0, &pieces), choose)
    })?;
    Node::reshape(&Node::map(closure, operands, at)?, shape, at)
}

/// Lists the scalars of a value as unsigned integers, each with the byte at which it starts.
fn split(value: Sym, start: usize, pieces: &mut Vec<(usize, Sym)>) {
    match value.ty().scalar() {
        Some(Scalar::Bool) => pieces.push((start, value.cast(Scalar::U8))),
        Some(_) => pieces.push((start, value.unsigned())),
        None => (0..value.ty().part_count()).for_each(|k| split(value.part(k), start + value.ty().part(k).1, pieces)),
    }
}

/// The value of type `ty` that lies at byte `start` of `pieces`.
fn assemble(ty: Type, start: usize, pieces: &[(usize, Sym)]) -> Sym {
    let Kind::Scalar(scalar) = ty.kind() else {
        return Sym::make(ty, (0..ty.part_count()).map(|k| assemble(ty.part(k).0, start + ty.part(k).1, pieces)));
    };
    let overlapping = pieces.iter().filter(|(at, piece)| *at < start + ty.size() && start < at + piece.ty().size());
    let in_place = |&(at, piece): &(usize, Sym)| match at.checked_sub(start) {
        Some(bytes) => piece.cast(scalar.unsigned()) << (8 * bytes as u64),
        None => (piece >> (8 * (start - at) as u64)).cast(scalar.unsigned()),
    };
    overlapping.map(in_place).reduce(|a, b| a | b).expect("neither type has padding").bitcast(scalar)
}
