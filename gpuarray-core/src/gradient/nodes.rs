//! The operations that derivatives are built from, on elements of any type. They pass over the parts that are not floats.

use std::any::TypeId;
use std::sync::Arc;

use crate::element::Type;
use crate::error::Caller;
use crate::expr::mapping;
use crate::expr::recipes::{accumulator, converted};
use crate::graph::{Node, Reduction, line};
use crate::ir::has_floats;
use crate::layout::Shape;
use crate::step::ReduceKind;
use crate::trace::{Closure, Sym};
use crate::{Device, Result};

/// The longest last axis that is summed as one element, and the fewest terms for which that is worth a step.
const MAX_PACKED: usize = 4;
const LEAST_PACKED: usize = 1 << 12;

/// Where a derivative is built: the device, and the line of the operation that it is of.
#[derive(Clone, Copy)]
pub struct Deriving<'a> {
    pub device: &'a Device,
    pub at: Caller,
}

fn sum_of(a: Sym, b: Sym) -> Sym {
    match a.ty() {
        ty if !has_floats(ty) => a,
        ty if ty.scalar().is_some() => a + b,
        ty => Sym::make(ty, (0..ty.part_count()).map(|k| sum_of(a.part(k), b.part(k)))),
    }
}

/// The type that numbers are summed in. Other elements are summed as they are.
fn widened(ty: Type) -> Type {
    if ty.scalar().or(ty.complex_part()).is_some() { accumulator(ty) } else { ty }
}

impl Deriving<'_> {
    fn adder(self, ty: Type) -> Result<Closure> {
        let key = (TypeId::of::<Deriving>(), ty.id(), 0);
        Closure::builtin_erased(key, &[ty; 2], self.at, &mut |args| Some(sum_of(args[0], args[1])))
    }

    pub fn add(self, a: Arc<Node>, b: Arc<Node>) -> Result<Arc<Node>> {
        Node::map(self.adder(a.ty)?, [a, b], self.at)
    }

    fn summing(self, ty: Type, axis: Option<usize>) -> Result<Reduction<Closure>> {
        Ok(Reduction { axis, combine: self.adder(ty)?, kind: ReduceKind::Commutes, init: None, finish: None })
    }

    /// The sums of a node that is not empty, to a shape that broadcasts to its own.
    pub fn sum_to(self, node: &Arc<Node>, shape: Shape) -> Result<Arc<Node>> {
        if node.shape.count() == shape.count() {
            return self.reshaped(node, shape);
        }
        let (mut sums, added) = (converted(node, widened(node.ty), self.at)?, node.shape.len() - shape.len());
        let ty = sums.ty;
        if let Some(&(2..=MAX_PACKED)) =
            shape.last().filter(|_| ty.scalar().is_some() && node.shape.count() >= LEAST_PACKED)
        {
            sums = self.packed_sums(&sums, shape)?;
        } else if shape.count() == 1 {
            sums = Node::reduce(sums, self.summing(ty, None)?, (Shape::default(), ty), self.at);
        } else {
            // The longest axis goes first, which leaves the least to store.
            let mut axes =
                Vec::from_iter((0..node.shape.len()).filter(|&axis| axis < added || shape[axis - added] == 1));
            axes.sort_by_key(|&axis| node.shape[axis]);
            for &axis in axes.iter().rev().filter(|&&axis| node.shape[axis] > 1) {
                let results = (sums.shape.with(axis, 1), ty);
                sums = Node::reduce(sums, self.summing(ty, Some(axis))?, results, self.at);
            }
        }
        self.reshaped(&converted(&sums, node.ty, self.at)?, shape)
    }

    /// The same, with a short last axis as one element. Its places, such as the three of a force, often share most of their work.
    fn packed_sums(self, node: &Arc<Node>, shape: Shape) -> Result<Arc<Node>> {
        let (last, len) = (node.shape.len() - 1, shape[shape.len() - 1]);
        let pack = Closure::trace(&vec![node.ty; len], self.at, |args| {
            Sym::make(Type::array(node.ty, len), args.iter().copied())
        })?;
        let packed = Node::map(pack, (0..len).map(|k| Node::stretch(node, last, k, 1, 1)), self.at)?;
        let sums = Node::stored(&self.sum_to(&packed, shape.with(shape.len() - 1, 1))?);
        mapping([&sums, &places(1, 0, len)], self.at, |[all, k]| {
            (1..len).fold(all.part(0), |earlier, own| k.eq(own as u64).select(all.part(own), earlier))
        })
    }

    pub fn running_sums(self, node: Arc<Node>, axis: usize) -> Result<Arc<Node>> {
        let ty = node.ty;
        Ok(Node::scan(node, self.summing(ty, Some(axis))?, ty, self.at))
    }

    pub fn reshaped(self, node: &Arc<Node>, shape: Shape) -> Result<Arc<Node>> {
        if node.shape == shape { Ok(node.clone()) } else { Node::reshape(node, shape, self.at) }
    }

    pub fn filled(self, node: &Arc<Node>, shape: Shape) -> Result<Arc<Node>> {
        if node.shape == shape { Ok(node.clone()) } else { Node::broadcast_to(node, shape, self.at) }
    }

    /// The elements where `mask` equals `side`, and zeros elsewhere.
    pub fn masked(self, node: &Arc<Node>, mask: &Arc<Node>, side: bool) -> Result<Arc<Node>> {
        let (node, zero) = (node.clone(), Node::zeros(Shape::default(), node.ty));
        Node::select(if side { [mask.clone(), node, zero] } else { [mask.clone(), zero, node] }, self.at)
    }

    /// A node with so many zeros before it along an axis, and after it up to `len`.
    pub fn padded(self, node: &Arc<Node>, axis: usize, before: usize, len: usize) -> Result<Arc<Node>> {
        let [first, last] =
            [before, len - before - node.shape[axis]].map(|it| Node::zeros(node.shape.with(axis, it), node.ty));
        Node::concatenate(axis, vec![first, node.clone(), last], self.at)
    }

    /// Applies a linear operation to each float of the elements. Its results have `shape`.
    pub fn by_floats(
        self,
        node: &Arc<Node>,
        shape: Shape,
        each: &dyn Fn(&Arc<Node>) -> Result<Arc<Node>>,
    ) -> Result<Arc<Node>> {
        let ty = node.ty;
        match ty.scalar() {
            _ if !has_floats(ty) => Ok(Node::zeros(shape, ty)),
            Some(_) => each(node),
            None => {
                let part = |k| self.by_floats(&mapping([node], self.at, |[x]| x.part(k))?, shape, each);
                let parts = (0..ty.part_count()).map(part).collect::<Result<Vec<_>>>()?;
                let types = Vec::from_iter(parts.iter().map(|part| part.ty));
                Node::map(Closure::trace(&types, self.at, |args| Sym::make(ty, args.iter().copied()))?, parts, self.at)
            }
        }
    }
}

/// Each of `len` places along an axis, which broadcasts along the others of `rank`.
pub fn places(rank: usize, axis: usize, len: usize) -> Arc<Node> {
    Node::index_along(line(rank, axis, len), axis)
}

/// A shape as four axes: those before `axis`, that, a new one of length 1, and those after it.
pub fn around(shape: &Shape, axis: usize) -> Shape {
    Shape::of(&[shape[..axis].iter().product(), shape[axis], 1, shape[axis + 1..].iter().product()])
}
