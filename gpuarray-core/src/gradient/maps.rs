//! The derivatives of maps, which are maps of the derivatives of their functions.

use std::sync::Arc;

use super::closures::{Derivative, Mode, Request, is_identity};
use super::nodes::Deriving;
use super::rules::{Flow, Flows, Rule};
use crate::Result;
use crate::element::Type;
use crate::expr::mapping;
use crate::graph::{Call, Node, NodeKind};
use crate::ir::{Op, Part, Place, Root};
use crate::layout::Shape;
use crate::trace::Sym;

/// An indexed array of up to this many bytes has its cotangent summed in each thread, and then by a reduction.
const MAX_LOCAL_BYTES: usize = 512;
/// A function with more operations than this finds several cotangents at once, as an element of up to so many bytes.
const MAX_REPEATED: usize = 12;
const MAX_JOINT_BYTES: usize = 1024;

/// A function applied over a shape.
#[derive(Clone)]
pub struct Mapping {
    pub call: Call,
    /// Its parameters, and then all the memory of each array that it indexes.
    pub operands: Vec<Arc<Node>>,
    pub shape: Shape,
}

impl Mapping {
    pub fn of(call: &Call, operands: &[Arc<Node>], shape: Shape) -> Mapping {
        let (params, arrays) = operands.split_at(call.function.params.len());
        let memory = arrays.iter().map(|array| array.in_memory().map_or(array, |(whole, _)| whole));
        Mapping { call: call.clone(), operands: params.iter().chain(memory).cloned().collect(), shape }
    }

    pub fn node(self, site: Deriving) -> Result<Arc<Node>> {
        if is_identity(&self.call.function) {
            return site.filled(&self.operands[0], self.shape);
        }
        let ty = self.call.function.result_type().unwrap_or(Type::BOOL);
        Ok(Node::new(self.shape, ty, NodeKind::Map(self.call), self.operands.into(), Some(site.at)))
    }

    pub fn rule(self, site: Deriving<'_>) -> Rule<'_> {
        let again = self.clone();
        Rule {
            inputs: self.operands.clone(),
            forward: Box::new(move |tangents| {
                let Some((it, is_masked)) = self.tangent(tangents, site)?.map(|it| (it.mapping, it.is_masked)) else {
                    return Ok(None);
                };
                Ok(Some(Flow { node: it.node(site)?, is_masked }))
            }),
            reverse: Box::new(move |cotangent, wanted| again.cotangents(cotangent, wanted, site)),
        }
    }

    pub fn params(&self) -> usize {
        self.call.function.params.len()
    }

    /// The mapping of a derivative, which also has these parameters and arrays.
    pub fn with(&self, derivative: &Derivative, params: &[Arc<Node>], arrays: &[Arc<Node>]) -> Mapping {
        let (own_params, own_arrays) = self.operands.split_at(self.params());
        let all = [own_params, params, own_arrays, arrays].concat();
        let call = Call { function: derivative.function, captures: self.call.captures.clone() };
        Mapping { call, operands: derivative.kept.iter().map(|&k| all[k].clone()).collect(), shape: self.shape }
    }

    /// The mapping that gives the tangent, unless that is zero.
    pub fn tangent(&self, tangents: &[Option<Flow>], site: Deriving) -> Result<Option<Tangent>> {
        let (varying, is_masked) =
            (tangents.iter().map(Option::is_some).collect(), tangents.iter().flatten().any(|it| it.is_masked));
        let derivative =
            Request { function: self.call.function, mode: Mode::Forward, varying, is_masked }.derivative(site.at)?;
        let (params, arrays) = tangents.split_at(self.params());
        let params = Vec::from_iter(params.iter().flatten().map(|it| it.node.clone()));
        let arrays = Vec::from_iter(arrays.iter().flatten().map(|it| dense(&it.node)));
        let original = |&k: &usize| match k.checked_sub(self.params()) {
            None => Some(k),
            Some(later) => {
                later.checked_sub(params.len()).map(|array| self.params() + array).filter(|&k| k < self.operands.len())
            }
        };
        let originals = derivative.kept.iter().map(original).collect();
        Ok(derivative.results[0].map(|is_masked| Tangent {
            mapping: self.with(&derivative, &params, &arrays),
            originals,
            is_masked,
        }))
    }

    pub fn cotangents(&self, cotangent: &Flow, wanted: &[bool], site: Deriving) -> Result<Flows> {
        let bytes =
            |k: usize| self.operands[k].ty.size() * if k < self.params() { 1 } else { self.operands[k].shape.count() };
        let (local, large): (Vec<usize>, Vec<usize>) =
            (0..wanted.len()).filter(|&k| wanted[k]).partition(|&k| k < self.params() || bytes(k) <= MAX_LOCAL_BYTES);
        let mut found = vec![None; wanted.len()];
        for k in large {
            found[k] = Some(Flow { node: site.array_cotangent(self, k, cotangent)?, is_masked: true });
        }
        let is_joint = self.call.function.summary.operations > MAX_REPEATED
            && local.iter().map(|&k| bytes(k).next_multiple_of(8)).sum::<usize>() <= MAX_JOINT_BYTES;
        for group in local.chunks(if is_joint { wanted.len() } else { 1 }) {
            let length = |k| if group.contains(&k) { self.operands[k].shape.count() } else { 0 };
            let mode = Mode::Reverse((self.params()..wanted.len()).map(length).collect());
            let varying = (0..wanted.len()).map(|k| group.contains(&k)).collect();
            let derivative = Request { function: self.call.function, mode, varying, is_masked: cotangent.is_masked }
                .derivative(site.at)?;
            let all = self.with(&derivative, std::slice::from_ref(&cotangent.node), &[]).node(site)?;
            for (part, (&k, &result)) in group.iter().zip(&derivative.results).enumerate() {
                let Some(is_masked) = result else { continue };
                let each =
                    if group.len() == 1 { all.clone() } else { mapping([&all], site.at, |[all]| all.part(part))? };
                found[k] = Some(Flow { node: self.total(&each, k, site)?, is_masked });
            }
        }
        Ok(found)
    }

    /// The cotangent of an operand, from what each element adds to it.
    fn total(&self, each: &Arc<Node>, k: usize, site: Deriving) -> Result<Arc<Node>> {
        let Node { shape, ty, .. } = *self.operands[k];
        if k < self.params() {
            return site.sum_to(each, shape);
        }
        mapping([&site.sum_to(each, Shape::default())?, &Node::flat_index(shape)], site.at, |[all, k]| {
            Sym::define(ty, Op::Load(Place { root: Root::Value(all.0), path: smallvec::smallvec![Part::Indexed(k.0)] }))
        })
    }
}

pub struct Tangent {
    pub mapping: Mapping,
    /// For each of its operands that the original has too, its place there.
    pub originals: Vec<Option<usize>>,
    pub is_masked: bool,
}

/// A node whose own memory is dense, for a function to index.
fn dense(node: &Arc<Node>) -> Arc<Node> {
    let is_view = matches!(node.kind, NodeKind::Strided(_) | NodeKind::Stored(_));
    if is_view { Node::copy(node) } else { node.clone() }
}
