//! The steps that a loop adds to its body: they count the rounds, and fill in the fault record.

use super::assembly::Assembly;
use super::shared_launch::{SmallMaps, threads_for};
use super::{Body, slots};
use crate::device::Record;
use crate::element::{Element, Scalar, Type};
use crate::ir::{Binary, Builder, Compare, FAULT, Op, Unary, Value};
use crate::layout::Shape;
use crate::step::{Action, Callee, Input, Kernel, Pass, RECORD, TAG};

/// What the counter holds once the loop has ended, if the control shares a launch.
const ENDED: u64 = u64::MAX;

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
        let zero = assembly.builder.constant(Scalar::U64, 0);
        let round = assembly.load(counter, Type::U64, zero);
        assembly.test_round(condition, round);
        let increment = assembly.number(Scalar::U64, increment);
        let next = assembly.binary(Binary::Add, round, increment);
        assembly.store(counter, zero, next);
        Action::step(assembly.finish(Shape::of(&[1])), self.at)
    }

    /// Ends the round with some small maps and the control, in one launch if they can share it.
    pub(super) fn end_round(&mut self, maps: SmallMaps) {
        let SmallMaps { mut passes, at } = maps;
        // The control must come after whatever can fail, and after the copies that `allow_overrun` adds.
        let unskipped = slots::written_regardless(&self.actions, self.buffers.len());
        let is_plain = |pass: &Pass| !pass.kernel.summary().may_fault && !pass.kernel.summary().has_loops;
        if passes.is_empty() || !passes.iter().all(is_plain) || self.state.iter().any(|it| unskipped[it.end]) {
            self.share_launch(SmallMaps { passes, at });
            let control = self.control(self.condition, 1);
            return self.actions.push(control);
        }
        // The first thread computes the condition, if any does, and goes on to test it. It may write the record while others
        // have yet to start, so they learn from the counter whether an earlier round has ended the loop.
        passes.sort_by_key(|pass| !pass.outputs.iter().any(|it| Some(it.buffer) == self.condition));
        let (counter, next_counter) = (self.counter, self.add_like(self.counter));
        self.state.last_mut().expect("the counter is carried").end = next_counter;
        let mut assembly = Assembly::new(&mut self.arguments);
        let thread = assembly.thread();
        let [zero, one, ended] = [0, 1, ENDED].map(|it| assembly.builder.constant(Scalar::U64, it));
        let round = assembly.load(counter, Type::U64, zero);
        let goes_on = assembly.compare(Compare::Ne, round, ended);
        assembly.when(goes_on, |assembly| assembly.map_all(&passes, thread));
        let first = assembly.builder.constant(Scalar::U32, 0);
        let is_first = assembly.compare(Compare::Eq, thread, first);
        assembly.when(is_first, |assembly| {
            let (has_ended, next) =
                (assembly.test_round(self.condition, round), assembly.binary(Binary::Add, round, one));
            let next = assembly.builder.define(Type::U64, Op::Select(has_ended, ended, next));
            assembly.store(next_counter, zero, next);
        });
        self.actions.push(Action::step(assembly.finish(threads_for(&passes)), at));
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
    /// Notes the round in the record, if it is the first to fail or to leave the condition false. Gives whether any has.
    fn test_round(&mut self, condition: Option<usize>, round: Value) -> Value {
        let (zero, tag) = (self.builder.constant(Scalar::U64, 0), self.capture(Type::U32, TAG));
        let record = self.load(RECORD, Record::TYPE, zero);
        let [own_tag, site, index, len, _, stamp] = [0, 1, 2, 3, 4, 5].map(|k| self.builder.part(record, k));
        let has_failed = self.compare(Compare::Eq, own_tag, tag);
        let has_ended = condition.map_or(has_failed, |condition| {
            let goes_on = self.load(condition, Type::BOOL, zero);
            let stops = self.builder.define(Type::BOOL, Op::Unary(Unary::Not, goes_on));
            self.binary(Binary::Or, has_failed, stops)
        });
        let (is_open, no_site) = (self.compare(Compare::Ne, stamp, tag), self.builder.constant(Scalar::U32, 0));
        let ends_now = self.binary(Binary::And, is_open, has_ended);
        let site = self.builder.define(Type::U32, Op::Select(has_failed, site, no_site));
        self.when(ends_now, |assembly| assembly.fill_record(tag, [site, index, len], round));
        has_ended
    }

    fn fill_record(&mut self, tag: Value, [site, index, len]: [Value; 3], round: Value) {
        let record = self.builder.define(Record::TYPE, Op::Make([tag, site, index, len, round, tag][..].into()));
        let zero = self.builder.constant(Scalar::U64, 0);
        self.store(RECORD, zero, record);
    }
}
