//! Views cost nothing, because they are pushed down to the leaves of an expression as strides.
//!
//! A kernel runs over a *domain* of indices. A *context* says which element of a node is wanted at each of them. It is the
//! chain of views between that node and the domain. A node that is wanted in two contexts is computed twice, or stored.

use super::numbering::Numbering;
use super::outline::ViewAxis;
use crate::layout::{Axes, Shape, Walk};

/// The end of every chain.
pub(super) const DOMAIN: usize = 0;
/// The first element, everywhere.
pub(super) const FIRST: usize = 1;

/// An entry in a context: one value of a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Value {
    pub entry: usize,
    pub context: usize,
}

/// How a node's index follows from that of the next node outwards.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[allow(clippy::large_enum_variant, reason = "most links are strided")]
pub(super) enum Link {
    Domain,
    /// A walk for each axis, through an outer node of this rank. A far start is the number of a [`Start`].
    Strided(Axes<ViewAxis>, usize),
    /// Between two of the outline's shapes.
    Reshape {
        from: usize,
        to: usize,
    },
    /// The index along `axis` of a node with the shape `source` is a value.
    Gather {
        source: usize,
        axis: usize,
        index: Value,
    },
    /// To the source of a roll, or to one part of a concatenation.
    Seam {
        entry: usize,
        part: usize,
    },
}

/// A start that depends on the dimensions: one of its numbers, plus a multiple of an earlier such start.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Start {
    pub number: Option<usize>,
    pub earlier: Option<(isize, usize)>,
}

/// All the contexts of a schedule. Equal ones have the same number.
pub(super) struct Contexts {
    /// Each one's innermost link, and the context of the node beyond that.
    links: Numbering<(Link, usize)>,
    pub starts: Numbering<Start>,
}

impl Default for Contexts {
    fn default() -> Contexts {
        let mut links = Numbering::default();
        links.push((Link::Domain, DOMAIN));
        links.push((Link::Strided(Axes::default(), 0), DOMAIN));
        Contexts { links, starts: Numbering::default() }
    }
}

pub(super) fn plain(walk: Walk) -> ViewAxis {
    ViewAxis { walk, far: None }
}

impl Contexts {
    pub fn link(&self, context: usize) -> &(Link, usize) {
        &self.links[context]
    }

    pub fn chain(&self, context: usize) -> impl Iterator<Item = &Link> {
        let outwards = |&&(_, outer): &&(Link, usize)| (outer != DOMAIN).then(|| self.link(outer));
        std::iter::successors(Some(self.link(context)), outwards).map(|(link, _)| link)
    }

    /// Whether the index along each axis follows one axis of the domain, in straight stretches.
    pub fn is_piecewise(&self, context: usize) -> bool {
        self.chain(context).all(|link| matches!(link, Link::Strided(..) | Link::Seam { .. }))
    }

    /// The walks, if a context is a strided view of the domain. An axis that has none is at its first place.
    pub fn walks(&self, context: usize) -> Option<&Axes<ViewAxis>> {
        match self.link(context) {
            (Link::Strided(walks, _), DOMAIN) => Some(walks),
            _ => None,
        }
    }

    /// The axes of the domain that a node's `axes` run along, as masks.
    pub fn domain_axes(&self, context: usize, axes: u8) -> Option<u8> {
        let walks =
            self.walks(context)?.iter().enumerate().filter(|(axis, it)| axes >> axis & 1 == 1 && it.walk.step != 0);
        Some(walks.fold(0, |mask, (_, it)| mask | 1 << it.walk.with))
    }

    pub fn add(&mut self, link: Link, outer: usize) -> usize {
        self.links.number(&(link, outer))
    }

    /// A context from walks whose far starts are already [`Start`]s.
    pub fn of_walks(&mut self, mut walks: Axes<ViewAxis>, (outer, rank): (usize, usize)) -> usize {
        walks.iter_mut().filter(|it| it.walk.step == 0).for_each(|it| it.walk.with = 0);
        while walks.last() == Some(&ViewAxis::default()) {
            walks.truncate(walks.len() - 1);
        }
        match walks.iter().any(|it| it.walk.step != 0) && outer != DOMAIN {
            true => self.add(Link::Strided(walks, rank), outer),
            false => self.add(Link::Strided(walks, 0), DOMAIN),
        }
    }

    /// The context of the operand of a view, which has `rank` axes and is in `context`.
    pub fn through_view(&mut self, view: impl Iterator<Item = ViewAxis>, context: usize, rank: usize) -> usize {
        let (outer_walks, outer) = match *self.link(context) {
            (Link::Strided(walks, its_rank), outer) => (walks, (outer, its_rank)),
            _ => ((0..rank).map(|axis| plain(Walk::whole(axis))).collect(), (context, rank)),
        };
        let mut compose = |ViewAxis { walk, far: number }: ViewAxis| {
            let along = outer_walks.get(walk.with).filter(|_| walk.step != 0).copied().unwrap_or_default();
            let far = match (number, along.far) {
                (None, None) => None,
                (None, earlier) if walk.step == 1 => earlier,
                (number, earlier) => {
                    Some(self.starts.number(&Start { number, earlier: earlier.map(|it| (walk.step, it)) }))
                }
            };
            ViewAxis { walk: Walk { with: 0, ..walk }.through(&[along.walk]), far }
        };
        let walks = view.map(&mut compose).collect();
        self.of_walks(walks, outer)
    }

    /// The context of an operand of shape `from` that is broadcast to a node of shape `to`.
    pub fn through_broadcast(&mut self, from: &Shape, to: &Shape, context: usize) -> usize {
        if from.iter().all(|&len| len == 1) {
            return FIRST;
        }
        if from == to {
            return context;
        }
        let walk = |(axis, &len)| if len == 1 { Walk::fixed(0) } else { Walk::whole(to.len() - from.len() + axis) };
        self.through_view(from.iter().enumerate().map(walk).map(plain), context, to.len())
    }

    /// The context of an operand that is reshaped. Of several reshapes in a row only the ends count.
    pub fn through_reshape(&mut self, from: usize, to: usize, context: usize) -> usize {
        let (to, outer) = match *self.link(context) {
            (Link::Reshape { to, .. }, outer) => (to, outer),
            _ => (to, context),
        };
        if from == to { outer } else { self.add(Link::Reshape { from, to }, outer) }
    }
}
