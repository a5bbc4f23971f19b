//! Walks a graph once, and parts it into its outline, its dimensions, its captured values and its memory.
//!
//! Every run of a statement does this, and usually no other planning, so it allocates nothing once it is warm.

use std::cmp::Reverse;
use std::sync::{Arc, Weak};

use super::numbering::Numbering;
use super::outline::{Call, Dimensions, Entry, Goal, Op, Operator, Outline, Root, SourceLine, Strides, ViewAxis};
use crate::Few;
use crate::device::Storage;
use crate::element::Word;
use crate::graph::{self, Contents, Node, NodeKind, Reduction};
use crate::layout::{Layout, Shape, Walk};

/// Nodes up to this deep are visited by recursion.
const SHALLOW: u32 = 48;
/// Lengths up to this are exact in an outline, and so are the starts of views. Stencils shift by less.
const EXACT: usize = 16;
/// How many of the latest views of arrays a new one is compared with.
const COMPARED_VIEWS: usize = 32;

/// One run of a statement.
#[derive(Default)]
pub(crate) struct Statement {
    pub outline: Outline,
    pub dimensions: Dimensions,
    pub arguments: Vec<Word>,
    /// The memory of each buffer. It has the inputs', and grows as the plan runs.
    pub buffers: Vec<Option<Arc<Storage>>>,
    /// The node of each of the outline's remembered entries.
    pub remembered: Vec<Weak<Node>>,
    /// Arrays that have been written since they were taken, and must be restored before this can run.
    pub overwritten: Vec<Arc<Node>>,
    /// Why it may not run while a gradient is being taken.
    pub cut: Option<graph::tape::Cut>,
    tables: Tables,
}

/// What is needed only during the walk.
#[derive(Default)]
struct Tables {
    /// The addresses of the nodes that may be met again.
    nodes: Numbering<usize>,
    /// The entry of each of those, and how many times it has been met.
    met: Vec<(usize, usize)>,
    /// Which of those each remembered node is.
    remembered: Vec<usize>,
    /// Nodes that stand in for others, and must keep their addresses.
    substitutes: Vec<Arc<Node>>,
    /// The address of each buffer's storage.
    storages: Numbering<usize>,
    views: Vec<usize>,
    /// The long lengths, and the one that stands for each.
    lengths: Numbering<usize>,
    likes: Vec<usize>,
    /// The bounds that they have been rounded up to, and how many to each.
    bounds: Numbering<usize>,
    rounded: Vec<usize>,
}

fn address<T>(shared: &Arc<T>) -> usize {
    Arc::as_ptr(shared).addr()
}

impl Statement {
    /// Empties it, and keeps its allocations.
    pub fn clear(&mut self) {
        let Statement { outline, dimensions, arguments, buffers, remembered, overwritten, tables, cut } = self;
        macro_rules! clear {
            ($($list:expr),*) => { $($list.clear();)* };
        }
        clear!(outline.entries, outline.edges, outline.shapes, outline.walks, outline.operators, outline.remembered);
        clear!(outline.roots, dimensions.shapes, dimensions.layouts, dimensions.numbers, dimensions.steps);
        clear!(arguments, buffers, remembered, overwritten, tables.remembered, tables.storages, tables.views);
        clear!(
            tables.nodes,
            tables.met,
            tables.substitutes,
            tables.lengths,
            tables.likes,
            tables.bounds,
            tables.rounded
        );
        (outline.goal, *cut) = (Goal::Store, None);
    }

    /// Adds a node, which has not failed, as a root.
    #[inline]
    pub fn add_root(&mut self, root: &Arc<Node>, destination: Option<&Arc<Storage>>) {
        self.cut = self.cut.or_else(|| root.cut());
        if root.depth > SHALLOW {
            self.visit_deep_nodes(root);
        }
        let mut entry = self.visit(root, true);
        // Of what needs no computing, only a whole array is in the form of a result already.
        let is_result = || root.is_whole_array() || matches!(root.kind, NodeKind::Remembered(_));
        if matches!(self.outline.entries[entry].op, Op::Input { .. } | Op::Stored(_)) && !is_result() {
            entry = self.push(Op::Copy, root, &[entry]);
        }
        let destination = destination.map(|storage| self.buffer(storage));
        self.outline.roots.push(Root { entry, destination });
    }

    /// Ends the walk, after which the graph may be dropped.
    #[inline]
    pub fn finish(&mut self) {
        let (tables, outline) = (&mut self.tables, &mut self.outline);
        let known = outline.remembered.len();
        for (node, &number) in self.remembered[known..].iter().zip(&tables.remembered[known..]) {
            let (entry, references) = tables.met[number];
            outline.remembered.push((entry, node.strong_count() > references));
        }
        outline.inputs = self.buffers.len();
        tables.nodes.clear();
        tables.met.clear();
        tables.substitutes.clear();
    }

    /// Forgets the nodes that do not depend on the loop being recorded. They may outlive it, and must not hold its stand-ins.
    pub fn remember_only_recorded(&mut self) {
        let (outline, mut is_recorded) = (&self.outline, Vec::new());
        for (k, entry) in outline.entries.iter().enumerate() {
            is_recorded.push(match entry.op {
                Op::Input { buffer, .. } => self.buffers[buffer].as_ref().is_some_and(|it| it.is_recorded_here()),
                _ => outline.operands(k).iter().any(|&operand| is_recorded[operand]),
            });
        }
        let nodes = self.remembered.iter_mut().zip(&outline.remembered);
        nodes.filter(|(_, (entry, _))| !is_recorded[*entry]).for_each(|(node, _)| *node = Weak::new());
    }

    /// A node that stands for the first root, in a graph that is then given to `add_root`.
    pub fn first_root(&mut self) -> Arc<Node> {
        let entry = self.outline.roots[0].entry;
        let Entry { ty, shape, .. } = self.outline.entries[entry];
        let node = Node::copy(&Node::zeros(self.dimensions.shapes[shape], ty));
        self.note(&node, entry, 0);
        self.tables.substitutes.push(node.clone());
        node
    }

    #[inline]
    pub fn buffer(&mut self, storage: &Arc<Storage>) -> usize {
        self.tables.storages.find(&address(storage)).unwrap_or_else(|| {
            self.buffers.push(Some(storage.clone()));
            self.tables.storages.push(address(storage))
        })
    }

    #[inline]
    pub fn strides(&mut self, shape: &Shape, layout: &Layout) -> Strides {
        let (mut moving, mut fastest, mut least) = (0, 0, usize::MAX);
        for (axis, (&len, &stride)) in shape.iter().zip(layout.strides.iter()).enumerate() {
            if len > 1 && stride != 0 {
                moving |= 1 << axis;
                if stride.unsigned_abs() <= least {
                    (fastest, least) = (1 << axis, stride.unsigned_abs());
                }
            }
        }
        self.dimensions.layouts.push(*layout);
        Strides {
            layout: self.dimensions.layouts.len() - 1,
            moving,
            fastest,
            is_contiguous: layout.is_contiguous(shape),
        }
    }

    /// Visits the deep nodes from the bottom up, so that a chain may be any length.
    fn visit_deep_nodes(&mut self, root: &Arc<Node>) {
        let mut stack = vec![(root.clone(), false)];
        while let Some((node, is_ready)) = stack.pop() {
            if self.tables.nodes.find(&address(&node)).is_some() {
                continue;
            }
            if is_ready {
                self.enter(&node, true, 0);
                continue;
            }
            let inner = node.remembered();
            self.tables.substitutes.extend(inner.clone());
            let mut deep: Few<_> =
                node.operands.iter().chain(&inner).filter(|it| it.depth > SHALLOW).cloned().collect();
            deep.reverse();
            deep.sort_by_key(|operand| operand.depth);
            stack.push((node, true));
            stack.extend(deep.into_iter().map(|operand| (operand, false)));
        }
    }

    #[inline]
    fn visit(&mut self, node: &Arc<Node>, may_recur: bool) -> usize {
        let is_noted = may_recur || node.depth > SHALLOW || Arc::strong_count(node) > 1;
        if is_noted && let Some(number) = self.tables.nodes.find(&address(node)) {
            self.tables.met[number].1 += 1;
            return self.tables.met[number].0;
        }
        self.enter(node, is_noted, 1)
    }

    fn note(&mut self, node: &Arc<Node>, entry: usize, references: usize) -> usize {
        self.tables.met.push((entry, references));
        self.tables.nodes.push(address(node))
    }

    fn enter(&mut self, node: &Arc<Node>, is_noted: bool, references: usize) -> usize {
        let entry = match &node.kind {
            NodeKind::Array(_) => self.input(node, node, &Layout::dense(&node.shape)),
            NodeKind::Strided(layout) => self.input(node, &node.operands[0], layout),
            NodeKind::Remembered(_) => return self.remembered(node, references),
            NodeKind::Uniform(words) => {
                let word = self.words(words);
                self.push(Op::Uniform { word }, node, &[])
            }
            // Most nodes are operators, which take the shortest way.
            NodeKind::Map(call) if node.operands.len() == 2 && call.function.params.len() == 2 => {
                let later = usize::from(node.operands[0].depth >= node.operands[1].depth);
                let mut operands = [self.visit(&node.operands[1 - later], false); 2];
                operands[later] = self.visit(&node.operands[later], false);
                let op = Op::Map(self.call(call));
                self.push(op, node, &operands)
            }
            _ => {
                let operands = self.visit_operands(node);
                let op = self.op(&node.kind, &node.shape);
                self.push(op, node, &operands)
            }
        };
        if is_noted {
            self.note(node, entry, references);
        }
        entry
    }

    /// The deepest operand comes first, so that few results wait while a long chain is computed.
    #[inline(never)]
    fn visit_operands(&mut self, node: &Node) -> Few<usize> {
        let in_memory_from = match &node.kind {
            NodeKind::Map(call) => call.function.params.len(),
            NodeKind::Reduce(_) | NodeKind::Scan(_) => 1,
            NodeKind::Step(_) => 0,
            _ => node.operands.len(),
        };
        for operand in &node.operands[in_memory_from..] {
            if let Some((array, _)) = operand.in_memory() {
                self.hold_in_memory(array);
            }
        }
        let mut turns: Few<usize> = (0..node.operands.len()).collect();
        turns.sort_by_key(|&k| Reverse(node.operands[k].depth));
        let mut entries = turns.clone();
        turns.into_iter().for_each(|k| entries[k] = self.visit(&node.operands[k], false));
        entries
    }

    /// Takes hold of an array's memory, so that no other thread writes it in place while it is being read.
    #[inline]
    fn hold(&mut self, array: &Node) -> Option<usize> {
        match &*array.contents() {
            Contents::Stored { storage, .. } => Some(self.buffer(storage)),
            Contents::Overwritten(_) => None,
        }
    }

    fn hold_in_memory(&mut self, array: &Arc<Node>) -> usize {
        self.hold(array).unwrap_or_else(|| {
            self.overwritten.push(array.clone());
            0
        })
    }

    #[inline(never)]
    fn input(&mut self, node: &Arc<Node>, array: &Arc<Node>, layout: &Layout) -> usize {
        let buffer = match self.hold(array) {
            Some(buffer) => buffer,
            None => match Node::as_it_was(node) {
                Some(earlier) => return self.substitute(earlier),
                None => self.hold_in_memory(array),
            },
        };
        let (shape, Statement { outline, dimensions, tables, .. }) = (self.shape(&node.shape), &*self);
        let is_same = |&&known: &&usize| {
            let entry = &outline.entries[known];
            let Op::Input { buffer: its_buffer, strides } = entry.op else { return false };
            its_buffer == buffer
                && entry.shape == shape
                && dimensions.layouts[strides.layout] == *layout
                && entry.ty == node.ty
        };
        if let Some(&known) = tables.views.iter().rev().take(COMPARED_VIEWS).find(is_same) {
            return known;
        }
        let (op, end) = (Op::Input { buffer, strides: self.strides(&node.shape, layout) }, self.outline.edges.len());
        self.tables.views.push(self.outline.entries.len());
        self.outline.entries.push(Entry { op, ty: node.ty, shape, end, at: SourceLine(None) });
        self.outline.entries.len() - 1
    }

    fn substitute(&mut self, node: Arc<Node>) -> usize {
        let entry = self.visit(&node, false);
        self.tables.substitutes.push(node);
        entry
    }

    fn remembered(&mut self, node: &Arc<Node>, references: usize) -> usize {
        let inner = node.remembered().expect("the node remembers");
        let (is_known, is_view) = (
            matches!(inner.kind, NodeKind::Array(_) | NodeKind::Uniform(_)),
            matches!(inner.kind, NodeKind::Strided(_)),
        );
        let mut entry = self.substitute(inner);
        if is_view {
            // A closure that indexes it expects it at the start of its memory.
            entry = self.push(Op::Copy, node, &[entry]);
        }
        let number = self.note(node, entry, references);
        if !is_known && node.shape.is_empty() {
            self.remembered.push(Arc::downgrade(node));
            self.tables.remembered.push(number);
        }
        entry
    }

    #[inline(always)]
    fn push(&mut self, op: Op, node: &Node, operands: &[usize]) -> usize {
        let shape = self.shape(&node.shape);
        self.outline.edges.extend(operands.iter().copied());
        self.outline.entries.push(Entry {
            op,
            ty: node.ty,
            shape,
            end: self.outline.edges.len(),
            at: SourceLine(node.at),
        });
        self.outline.entries.len() - 1
    }

    /// Adds a shape to the dimensions, and gives its number.
    #[inline]
    pub fn shape(&mut self, shape: &Shape) -> usize {
        self.dimensions.shapes.find(shape).unwrap_or_else(|| self.add_shape(shape))
    }

    #[inline(never)]
    fn add_shape(&mut self, shape: &Shape) -> usize {
        let like = shape.iter().map(|&len| self.tables.like(len)).collect();
        self.outline.shapes.push(like);
        self.dimensions.shapes.push(*shape)
    }

    #[inline]
    fn words(&mut self, words: &[Word]) -> usize {
        self.arguments.extend(words.iter().copied());
        self.arguments.len() - words.len()
    }

    #[inline]
    fn call(&mut self, call: &graph::Call) -> Call {
        Call { function: call.function, word: self.words(&call.captures) }
    }

    fn operator(&mut self, reduction: &Reduction) -> usize {
        let operator = Operator {
            axis: reduction.axis,
            combine: self.call(&reduction.combine),
            kind: reduction.kind,
            init: reduction.init.as_ref().map(|init| self.words(init)),
            finish: reduction.finish.as_ref().map(|finish| self.call(finish)),
        };
        self.outline.operators.push(operator);
        self.outline.operators.len() - 1
    }

    #[inline(never)]
    fn op(&mut self, kind: &NodeKind, shape: &Shape) -> Op {
        match kind {
            NodeKind::Map(call) => Op::Map(self.call(call)),
            NodeKind::Position(layout) => Op::Position(self.strides(shape, layout)),
            NodeKind::Select => Op::Select,
            NodeKind::Copy | NodeKind::Detached => Op::Copy,
            NodeKind::Reshape => Op::Reshape,
            NodeKind::View(walks) => {
                let first_walk = self.outline.walks.len();
                for &walk in walks.iter() {
                    let far = (walk.start >= EXACT).then(|| self.dimensions.numbers.number(&walk.start));
                    let start = if far.is_some() { 0 } else { walk.start };
                    self.outline.walks.push(ViewAxis { walk: Walk { start, ..walk }, far });
                }
                Op::View { first_walk }
            }
            NodeKind::Stored(layout) => Op::Stored(self.strides(shape, layout)),
            &NodeKind::Gather(axis) => Op::Gather { axis },
            &NodeKind::Roll { axis, ahead } => Op::Roll { axis, number: self.dimensions.numbers.number(&ahead) },
            &NodeKind::Concatenate(axis) => Op::Concatenate { axis },
            NodeKind::Reduce(reduction) => Op::Reduce { operator: self.operator(reduction) },
            NodeKind::Scan(reduction) => Op::Scan { operator: self.operator(reduction) },
            NodeKind::Segments(reduction, ends) => {
                Op::Segments { operator: self.operator(reduction), ends: self.dimensions.numbers.number(ends) }
            }
            NodeKind::Compact => Op::Compact,
            NodeKind::Count => Op::Count,
            &NodeKind::Sort { indices, descending } => Op::Sort { indices, descending },
            NodeKind::Step(step) => {
                self.dimensions.steps.push((**step).clone());
                Op::Step(self.dimensions.steps.len() - 1)
            }
            NodeKind::Array(_)
            | NodeKind::Strided(_)
            | NodeKind::Uniform(_)
            | NodeKind::Remembered(_)
            | NodeKind::Failed(_) => {
                unreachable!("`enter` takes these, and a failed operand fails whatever is built on it")
            }
        }
    }
}

impl Tables {
    /// The length that stands for `len` in the outline. Lengths that round up to the same bound count down from it.
    fn like(&mut self, len: usize) -> usize {
        if len <= EXACT {
            return len;
        }
        let number = self.lengths.number(&len);
        if number == self.likes.len() {
            let bound = len.next_multiple_of(1 << ((len - 1).ilog2() - 3));
            let place = self.bounds.number(&bound);
            self.rounded.resize(self.bounds.len(), 0);
            self.likes.push(bound - self.rounded[place]);
            self.rounded[place] += 1;
        }
        self.likes[number]
    }
}
