//! The cotangent of a large array that a closure indexes, to which any element may add any number of terms.
//!
//! Atomic additions come in no set order, which matters to floats and not to integers. So a first pass finds the greatest
//! exponent among the terms of each float, and a second adds them as integers on that scale. Where some term is not finite,
//! the second pass counts the positive and the negative infinities instead, and a NaN counts as both.

use std::sync::Arc;

use super::closures::{Mode, Request};
use super::maps::Mapping;
use super::nodes::Deriving;
use super::rules::{Flow, Rule};
use crate::Result;
use crate::device::Storage;
use crate::element::{Scalar, Type};
use crate::exec;
use crate::expr::mapping;
use crate::graph::tape::Operation;
use crate::graph::{Call, Node};
use crate::ir::{Atomic, Function, Math, Op, Root};
use crate::layout::Shape;
use crate::trace::methods::exponent::{format, scale};
use crate::trace::{Sym, element};

/// The bits of a term that one integer takes, which leaves room for 2^32 terms. An `f64` takes two integers.
const BITS: i32 = 31;

/// The power of two that takes a float with this stored exponent to under `2^BITS`.
fn scaling(exponent: Sym, scalar: Scalar) -> Sym {
    Sym::number(Scalar::I32, f64::from(BITS - 1 + format(scalar).1)) - exponent.cast(Scalar::I32)
}

/// In the derivative of `source`, adds a term to float number `place` of the array.
pub fn add_exactly(source: &Function, place: Sym, term: Sym) {
    let (term, [exponents, sums]) = (term.widen(), [0, 1].map(|k| source.arrays.len() as u32 + k));
    let update = |op, array, offset: Sym, value: Sym| {
        Sym::define(value.ty(), Op::Atomic { op, array, offset: offset.0, value: value.0 });
    };
    let (is_second, (fraction, bias)) =
        (Sym::define(Type::BOOL, Op::Param(source.params.len() as u32 + 1)), format(term.scalar()));
    let own = (term.unsigned() >> fraction & (2 * bias as u64 + 1)).cast(Scalar::U32);
    let is_nonzero = term.ne(0);
    (is_nonzero & !is_second).when(|| update(Atomic::Max, exponents, place, own));
    (is_nonzero & is_second).when(|| {
        let greatest = Sym::define(Type::U32, Op::Load(Root::Element { array: exponents, offset: place.0 }.into()));
        greatest.le(2 * bias as u64).when(|| {
            let scaled = scale(term, scaling(greatest, term.scalar()));
            let high = scaled.math(Math::RoundEven);
            update(Atomic::Add, sums, place * 2, high.cast(Scalar::I64));
            if term.scalar() == Scalar::F64 {
                let low = ((scaled - high) * 2f64.powi(BITS)).math(Math::RoundEven);
                update(Atomic::Add, sums, place * 2 + 1, low.cast(Scalar::I64));
            }
        });
        own.gt(2 * bias as u64).when(|| {
            update(Atomic::Add, sums, place * 2, (!term.lt(0)).cast(Scalar::I64));
            update(Atomic::Add, sums, place * 2 + 1, (!term.gt(0)).cast(Scalar::I64));
        });
    });
}

/// The element of type `ty` whose first float is number `first`.
fn total(ty: Type, first: Sym, read: &impl Fn(usize, Sym) -> Sym) -> Sym {
    match ty.scalar() {
        None => {
            Sym::make(ty, (0..ty.part_count()).map(|k| total(ty.part(k).0, first + ty.scalars_before(k) as u64, read)))
        }
        Some(own) if own.is_float() => {
            let (scalar, greatest) = (if own == Scalar::F64 { own } else { Scalar::F32 }, read(0, first));
            let [high, low] = [0u64, 1].map(|k| read(1, first * 2 + k).cast(scalar));
            let sum = scale(high + low * 2f64.powi(-BITS), -scaling(greatest, scalar));
            let infinity = sum.like(f64::INFINITY);
            let special = high.ne(0).select(low.ne(0).select(sum.like(f64::NAN), infinity), -infinity);
            greatest.le(2 * format(scalar).1 as u64).select(sum, special).cast(own)
        }
        Some(_) => Sym::zero(ty),
    }
}

impl<'a> Deriving<'a> {
    /// The cotangent of the array that is an `operand` of a mapping. The passes run at once.
    pub fn array_cotangent(self, of: &Mapping, operand: usize, cotangent: &Flow) -> Result<Arc<Node>> {
        let (Node { shape, ty, .. }, varying) =
            (&*of.operands[operand], (0..of.operands.len()).map(|k| k == operand).collect());
        let request =
            Request { function: of.call.function, mode: Mode::Indexed, varying, is_masked: cotangent.is_masked };
        let (derivative, floats) = (request.derivative(self.at)?, shape.count() * ty.scalar_count());
        let table = |ty: Type, len| {
            let storage = Arc::new(Storage::new(self.device, ty, len)?);
            storage.clear().map(|()| (Node::vector(ty, &storage), storage))
        };
        let [(exponents, first), (sums, second)] = [table(Type::U32, floats)?, table(Scalar::I64.ty(), 2 * floats)?];
        let tables = [exponents, sums];
        for is_second in [false, true] {
            let pass =
                of.with(&derivative, &[cotangent.node.clone(), Node::uniform(Shape::default(), &is_second)], &tables);
            exec::update(self.device, &pass.node(self)?, &[&first, &second], self.at)?;
        }
        let totals = mapping([&Node::flat_index(*shape)], self.at, |[k]| {
            let tables = tables.each_ref().map(|table| table.capture(self.device));
            total(*ty, k * ty.scalar_count() as u64, &|table, place| element(tables[table], place.into()).sym())
        })?;
        // The tables are several times the size of the result.
        let result = exec::stored_node(self.device, &totals, self.at)?;
        let inputs = Vec::from_iter(of.operands.iter().chain([&cotangent.node]));
        result.note(&inputs, self.at, || Operation::Indexed { call: of.call.clone(), operand });
        Ok(result)
    }

    /// The rule of such a cotangent.
    pub fn indexed(self, call: &Call, inputs: Vec<Arc<Node>>, operand: usize) -> Rule<'a> {
        let (count, last) = (inputs.len() - 1, inputs[inputs.len() - 1].clone());
        let given = (Mapping::of(call, &inputs[..count], last.shape), Flow { node: last, is_masked: true });
        let (of, cotangent) = given.clone();
        let forward = move |tangents: &[Option<Flow>]| {
            let mut terms =
                Vec::from_iter(tangents[count].iter().map(|tangent| self.array_cotangent(&of, operand, tangent)));
            if let Some(it) = of.tangent(&tangents[..count], self)?
                && let Some(k) = it.originals.iter().position(|&original| original == Some(operand))
            {
                terms.push(self.array_cotangent(&it.mapping, k, &cotangent));
            }
            let sum = terms.into_iter().reduce(|a, b| self.add(a?, b?)).transpose()?;
            Ok(sum.map(|node| Flow { node, is_masked: true }))
        };
        // Weighted by `flow`, it sums to what the mapping's tangent along `flow` does, weighted by the cotangent.
        let (of, cotangent) = given;
        let reverse = move |flow: &Flow, wanted: &[bool]| {
            let (mut found, along) =
                (vec![None; count + 1], Vec::from_iter((0..count).map(|k| (k == operand).then(|| flow.clone()))));
            let Some(it) = of.tangent(&along, self)? else { return Ok(found) };
            let its_wanted = Vec::from_iter(it.originals.iter().map(|original| original.is_some_and(|k| wanted[k])));
            for (original, flow) in it.originals.iter().zip(it.mapping.cotangents(&cotangent, &its_wanted, self)?) {
                original.iter().for_each(|&k| found[k] = flow.clone());
            }
            found[count] = Some(Flow { node: it.mapping.node(self)?, is_masked: true });
            Ok(found)
        };
        Rule { inputs, forward: Box::new(forward), reverse: Box::new(reverse) }
    }
}
