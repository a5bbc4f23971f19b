//! The steps that a loop adds to its body: they count the rounds, and fill in the fault record.

use super::Body;
use super::assembly::Assembly;
use crate::device::Record;
use crate::element::{Element, Scalar, Type};
use crate::ir::{Binary, Builder, Compare, FAULT, Op, Unary, Value};
use crate::layout::Shape;
use crate::step::{Action, Callee, Input, Kernel, Pass, RECORD, TAG};

/// Where the threads of a kernel that runs many rounds leave their faults.
#[derive(Clone, Copy)]
pub(super) struct FaultTable {
    /// A `u32`: the first of the kernel's rounds in which a thread has failed, or the greatest number.
    pub first: usize,
    /// For each round, a fault that it had.
    pub faults: usize,
}

impl Body {
    /// Ends the round with a map that adds 1 to the counter, which can share a launch with others.
    pub(super) fn add_increment(&mut self) {
        let mut builder = Builder::default();
        let (count, one) = (builder.param(Type::U64), builder.constant(Scalar::U64, 1));
        let sum = builder.define(Type::U64, Op::Binary(Binary::Add, count, one));
        let mut kernel = Kernel::default();
        let input = kernel.add_input(Input::Element(Type::U64));
        let result =
            kernel.call(Callee { function: builder.finish(vec![sum]).intern(), capture: 0, array: 0 }, &[input]);
        kernel.results.push(result);
        let increment =
            self.action(Pass { kernel: kernel.finish(), ..Pass::copying(self.counter, self.counter, Type::U64, 1) });
        self.actions.push(increment);
    }

    /// The step that notes the round in the record, if that has just gained a fault or the condition is false. It then adds
    /// `increment` to the counter.
    pub(super) fn control(&mut self, condition: Option<usize>, increment: usize) -> Action {
        let (mut assembly, counter) = (Assembly::new(&mut self.arguments), self.counter);
        let (zero, tag) = (assembly.builder.constant(Scalar::U64, 0), assembly.capture(Type::U32, TAG));
        let (record, round) = (assembly.load(RECORD, Record::TYPE, zero), assembly.load(counter, Type::U64, zero));
        let [own_tag, site, index, len, _, stamp] = [0, 1, 2, 3, 4, 5].map(|k| assembly.builder.part(record, k));
        let has_failed = assembly.compare(Compare::Eq, own_tag, tag);
        let has_ended = condition.map_or(has_failed, |condition| {
            let goes_on = assembly.load(condition, Type::BOOL, zero);
            let stops = assembly.builder.define(Type::BOOL, Op::Unary(Unary::Not, goes_on));
            assembly.binary(Binary::Or, has_failed, stops)
        });
        let (is_open, no_site) = (assembly.compare(Compare::Ne, stamp, tag), assembly.builder.constant(Scalar::U32, 0));
        let (ends_now, site) = (
            assembly.binary(Binary::And, is_open, has_ended),
            assembly.builder.define(Type::U32, Op::Select(has_failed, site, no_site)),
        );
        assembly.when(ends_now, |assembly| assembly.fill_record(tag, [site, index, len], round));
        let increment = assembly.number(Scalar::U64, increment);
        let next = assembly.binary(Binary::Add, round, increment);
        assembly.store(counter, zero, next);
        Action::step(assembly.finish(Shape::of(&[1])), self.at)
    }

    /// The step that moves the first fault of a table to the record. The counter has the table's first round.
    pub(super) fn report(&mut self, table: FaultTable) -> Action {
        let (mut assembly, counter) = (Assembly::new(&mut self.arguments), self.counter);
        let (zero, tag) = (assembly.builder.constant(Scalar::U64, 0), assembly.capture(Type::U32, TAG));
        let (record, first) = (assembly.load(RECORD, Record::TYPE, zero), assembly.load(table.first, Type::U32, zero));
        let (own_tag, never) =
            (assembly.builder.part(record, 0), assembly.builder.constant(Scalar::U32, u32::MAX.into()));
        let (is_open, has_failed) =
            (assembly.compare(Compare::Ne, own_tag, tag), assembly.compare(Compare::Ne, first, never));
        let fails_now = assembly.binary(Binary::And, is_open, has_failed);
        assembly.when(fails_now, |assembly| {
            let first = assembly.cast(first, Scalar::U64);
            let (fault, earlier) = (assembly.load(table.faults, FAULT, first), assembly.load(counter, Type::U64, zero));
            let (fault, round) =
                ([0, 1, 2].map(|k| assembly.builder.part(fault, k)), assembly.binary(Binary::Add, earlier, first));
            assembly.fill_record(tag, fault, round);
        });
        Action::step(assembly.finish(Shape::of(&[1])), self.at)
    }
}

impl Assembly<'_> {
    fn fill_record(&mut self, tag: Value, [site, index, len]: [Value; 3], round: Value) {
        let record = self.builder.define(Record::TYPE, Op::Make([tag, site, index, len, round, tag][..].into()));
        let zero = self.builder.constant(Scalar::U64, 0);
        self.store(RECORD, zero, record);
    }
}
