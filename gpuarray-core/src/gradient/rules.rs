//! The derivative of each kind of node, in both directions.

use std::sync::Arc;

use super::maps::Mapping;
use super::nodes::Deriving;
use crate::error::place;
use crate::graph::tape::{Note, Operation};
use crate::graph::{Node, NodeKind};
use crate::ir::has_floats;
use crate::layout::Shape;
use crate::{Error, Result};

/// A tangent or a cotangent, with the shape and the type of its node.
#[derive(Clone)]
pub struct Flow {
    pub node: Arc<Node>,
    /// Whether an element may be zero because nothing took it. It must then stay zero when it meets an infinity or a NaN.
    pub is_masked: bool,
}

impl Flow {
    pub fn plus(self, other: Option<Flow>, site: Deriving) -> Result<Flow> {
        let Some(other) = other else { return Ok(self) };
        Ok(Flow { node: site.add(other.node, self.node)?, is_masked: self.is_masked && other.is_masked })
    }
}

/// One for each input of a rule, or `None` for zeros.
pub type Flows = Vec<Option<Flow>>;
type Forward<'a> = dyn Fn(&[Option<Flow>]) -> Result<Option<Flow>> + 'a;
type Reverse<'a> = dyn Fn(&Flow, &[bool]) -> Result<Flows> + 'a;

pub struct Rule<'a> {
    pub inputs: Vec<Arc<Node>>,
    /// From the inputs' tangents, of which there is at least one.
    pub forward: Box<Forward<'a>>,
    /// To the cotangents of the inputs that are wanted.
    pub reverse: Box<Reverse<'a>>,
}

impl<'a> Rule<'a> {
    /// A rule whose `forward` is linear in all the inputs' tangents. `reverse` is its transpose for one of them.
    pub fn linear(
        inputs: Vec<Arc<Node>>,
        forward: impl Fn(&[Option<Arc<Node>>]) -> Result<Arc<Node>> + 'a,
        reverse: impl Fn(&Arc<Node>, usize) -> Result<Arc<Node>> + 'a,
    ) -> Rule<'a> {
        let forward = move |tangents: &[Option<Flow>]| {
            let is_masked = tangents.iter().flatten().any(|flow| flow.is_masked);
            let nodes = Vec::from_iter(tangents.iter().map(|flow| flow.as_ref().map(|flow| flow.node.clone())));
            Ok(Some(Flow { node: forward(&nodes)?, is_masked }))
        };
        let reverse = move |flow: &Flow, wanted: &[bool]| {
            let one = |k| reverse(&flow.node, k).map(|node| Flow { node, is_masked: flow.is_masked });
            (0..wanted.len()).map(|k| wanted[k].then(|| one(k)).transpose()).collect()
        };
        Rule { inputs, forward: Box::new(forward), reverse: Box::new(reverse) }
    }

    /// The same for a `forward` that gives one input's term of a sum.
    pub fn termwise(
        inputs: Vec<Arc<Node>>,
        site: Deriving<'a>,
        forward: impl Fn(&Arc<Node>, usize) -> Result<Arc<Node>> + 'a,
        reverse: impl Fn(&Arc<Node>, usize) -> Result<Arc<Node>> + 'a,
    ) -> Rule<'a> {
        let sum = move |tangents: &[Option<Arc<Node>>]| {
            let terms = tangents.iter().enumerate().filter_map(|(k, tangent)| Some(forward(tangent.as_ref()?, k)));
            terms.reduce(|a, b| site.add(a?, b?)).expect("there is a tangent")
        };
        Rule::linear(inputs, sum, reverse)
    }

    pub fn unary(
        input: &Arc<Node>,
        forward: impl Fn(&Arc<Node>) -> Result<Arc<Node>> + 'a,
        reverse: impl Fn(&Arc<Node>) -> Result<Arc<Node>> + 'a,
    ) -> Rule<'a> {
        let forward = move |tangents: &[Option<Arc<Node>>]| forward(tangents[0].as_ref().expect("there is a tangent"));
        Rule::linear(vec![input.clone()], forward, move |cotangent, _| reverse(cotangent))
    }

    /// The rule of a node that equals `other`.
    pub fn same(other: &Arc<Node>) -> Rule<'a> {
        Rule::unary(other, |tangent| Ok(tangent.clone()), |cotangent| Ok(cotangent.clone()))
    }

    /// The same rule, for an operation that may leave elements out.
    pub fn masking(self) -> Rule<'a> {
        let (Rule { inputs, forward, reverse }, mask) = (self, |flow: Flow| Flow { is_masked: true, ..flow });
        Rule {
            inputs,
            forward: Box::new(move |tangents| Ok(forward(tangents)?.map(mask))),
            reverse: Box::new(move |flow, wanted| {
                Ok(reverse(flow, wanted)?.into_iter().map(|it| it.map(mask)).collect())
            }),
        }
    }

    /// A rule that fails, but only if a derivative comes to it.
    fn failing(inputs: Vec<Arc<Node>>, error: Error) -> Rule<'a> {
        let again = error.clone();
        Rule::linear(inputs, move |_| Err(error.clone()), move |_, _| Err(again.clone()))
    }

    /// The rule of a tracked node that is no parameter.
    pub fn of(node: &Arc<Node>, site: Deriving<'a>) -> Rule<'a> {
        let note = node.its_note();
        let inputs = note.as_ref().map_or_else(|| node.operands.to_vec(), |note| note.inputs.clone());
        let own_line = note.as_ref().map(|note| note.at).or(node.at).or_else(|| node.operands.first()?.at);
        let site = Deriving { at: own_line.unwrap_or(site.at), ..site };
        let rule = match note {
            // A tracked integer holds the bits of a float.
            _ if inputs.iter().any(|input| !has_floats(input.ty) && input.is_tracked()) => Err(site.refusal()),
            Some(note) => site.of_note(node, note),
            None => site.of_kind(node),
        };
        rule.unwrap_or_else(|error| Rule::failing(inputs, error))
    }
}

impl<'a> Deriving<'a> {
    pub fn refusal(self) -> Error {
        let what = format!("cannot differentiate this operation ({})", place(self.at));
        Error::unsupported(format!(
            "{what}: it has no derivative here; `detach` its input if that is to count as a constant"
        ))
    }

    fn of_kind(self, node: &Arc<Node>) -> Result<Rule<'a>> {
        let (operands, shape) = (&node.operands, node.shape);
        Ok(match &node.kind {
            NodeKind::Map(call) => Mapping::of(call, operands, shape).rule(self),
            NodeKind::Copy => Rule::same(&operands[0]),
            NodeKind::Select => self.select(operands, shape),
            NodeKind::Reshape => {
                let from = operands[0].shape;
                Rule::unary(&operands[0], move |it| self.reshaped(it, shape), move |it| self.reshaped(it, from))
            }
            NodeKind::View(walks) => self.view(&operands[0], shape, **walks),
            NodeKind::Strided(layout) | NodeKind::Stored(layout) => self.laid_out(node, layout)?,
            &NodeKind::Roll { axis, ahead } => {
                let by = move |by| move |it: &Arc<Node>| Node::roll(it, axis, by, self.at);
                Rule::unary(&operands[0], by(-(ahead as isize)), by(ahead as isize))
            }
            &NodeKind::Concatenate(axis) => self.concatenation(operands, axis),
            &NodeKind::Gather(axis) => self.gather(&operands[0], axis, operands[1].clone()),
            &NodeKind::Sort { indices: false, descending } => self.sort(&operands[0], descending)?,
            NodeKind::Reduce(reduction) => self.reduction(node, reduction)?,
            NodeKind::Scan(reduction) => self.scan(node, reduction)?,
            _ => return Err(self.refusal()),
        })
    }

    fn of_note(self, node: &Arc<Node>, Note { operation, inputs, .. }: Note) -> Result<Rule<'a>> {
        Ok(match operation {
            Operation::Same => Rule::same(&inputs[0]),
            Operation::Write(part) => self.write(inputs, part)?,
            Operation::Scatter { axis, index, adds } => self.scatter(&inputs, axis, &index, adds)?,
            Operation::Matmul => self.matmul(inputs),
            Operation::Transform { axis, direction, length } => {
                self.transform(node, &inputs[0], (axis, direction, length))
            }
            Operation::Correlation => self.correlation(inputs),
            Operation::Bins(bins) => self.bins(node, &inputs[0], bins),
            Operation::Segments { table, sizes, fold: None } => self.segment_sums(node, &inputs[0], table, sizes)?,
            Operation::Segments { table, sizes, fold: Some(fold) } => {
                self.segment_folds(&inputs, &table, sizes, &fold)?
            }
            Operation::Indexed { call, operand } => self.indexed(&call, inputs, operand),
            #[cfg(feature = "linalg")]
            Operation::Solve(triangle) => self.solve(node, inputs, triangle),
            #[cfg(feature = "linalg")]
            Operation::Cholesky => self.cholesky(node, &inputs[0]),
        })
    }

    fn select(self, operands: &[Arc<Node>], shape: Shape) -> Rule<'a> {
        let (sides, [mask, again]) =
            ([&operands[1], &operands[2]].map(|side| side.shape), [(); 2].map(|()| operands[0].clone()));
        let forward = move |it: &Arc<Node>, k| self.filled(&self.masked(it, &mask, k == 0)?, shape);
        let reverse = move |it: &Arc<Node>, k| self.sum_to(&self.masked(it, &again, k == 0)?, sides[k]);
        Rule::termwise(operands[1..].to_vec(), self, forward, reverse).masking()
    }

    fn concatenation(self, parts: &[Arc<Node>], axis: usize) -> Rule<'a> {
        let (ty, shapes) = (parts[0].ty, Vec::from_iter(parts.iter().map(|part| part.shape)));
        let spans = Vec::from_iter(
            shapes.iter().scan(0, |end, shape| Some((std::mem::replace(end, *end + shape[axis]), shape[axis]))),
        );
        let forward = move |tangents: &[Option<Arc<Node>>]| {
            let each =
                tangents.iter().zip(&shapes).map(|(it, &shape)| it.clone().unwrap_or_else(|| Node::zeros(shape, ty)));
            Node::concatenate(axis, each.collect(), self.at)
        };
        let rule =
            Rule::linear(parts.to_vec(), forward, move |it, k| Ok(Node::stretch(it, axis, spans[k].0, 1, spans[k].1)));
        // A part with no tangent becomes zeros.
        let Rule { inputs, forward, reverse } = rule;
        let masked = move |tangents: &[Option<Flow>]| {
            let has_gaps = tangents.iter().any(Option::is_none);
            Ok(forward(tangents)?.map(|flow| Flow { is_masked: flow.is_masked || has_gaps, ..flow }))
        };
        Rule { inputs, forward: Box::new(masked), reverse }
    }
}
