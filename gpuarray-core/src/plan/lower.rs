//! Turns a fusion group into a kernel.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::context::Value;
use super::group::{Group, GroupOutput, Purpose, Row};
use super::outline::{Call, Op, Operator};
use super::places::Places;
use crate::Few;
use crate::element::{Type, Word};
use crate::ir::with_fault;
use crate::layout::Layout;
use crate::step::{Callee, Captures, Input, Kernel, Operand, ReduceKind, Reducer, Term, WordSource};

/// A kernel, and where its arguments come from.
#[derive(Clone)]
pub(super) struct Template {
    pub kernel: Arc<Kernel>,
    /// The value and the buffer of each input.
    pub inputs: Vec<(Value, Option<usize>)>,
    pub arrays: Few<usize>,
    pub captures: Captures,
}

pub(super) struct Lowered {
    pub template: Template,
    pub operands: Vec<Operand>,
    /// Whether the kernel computes offsets, and so is right for these dimensions alone.
    pub computes_offsets: bool,
    /// How many loads it makes at such offsets.
    pub gathers: usize,
}

pub(super) struct Lowering<'a> {
    pub places: &'a Places<'a>,
    pub group: &'a Group,
    /// A point of the domain, if the kernel is only for the box around it that has no seam.
    pub point: Option<&'a [usize]>,
    pub kernel: Kernel,
    pub terms: FxHashMap<Value, u32>,
    /// The term of each computed index, by the context of its link.
    pub indices: FxHashMap<usize, u32>,
    pub operands: Vec<Operand>,
    pub input_terms: Vec<u32>,
    pub inputs: Vec<(Value, Option<usize>)>,
    pub arrays: Few<usize>,
    pub constants: Few<Word, 2>,
    pub computes_offsets: bool,
    pub gathers: usize,
    /// The array through which each buffer is read at computed offsets, as a type.
    pub gathered: Vec<((usize, Type), u32)>,
    pub sources: Vec<WordSource>,
    /// The callee of each call that has been bound, by its entry and its place there.
    callees: FxHashMap<(usize, usize), Callee>,
}

pub(super) fn lower(places: &Places, group: &Group, point: Option<&[usize]>) -> Lowered {
    let mut lowering = Lowering {
        places,
        group,
        point,
        kernel: Kernel::default(),
        terms: FxHashMap::default(),
        indices: FxHashMap::default(),
        operands: Vec::new(),
        input_terms: Vec::new(),
        inputs: Vec::new(),
        arrays: Few::new(),
        constants: Few::new(),
        computes_offsets: false,
        gathers: 0,
        gathered: Vec::new(),
        sources: Vec::new(),
        callees: FxHashMap::default(),
    };
    if let Purpose::Update(value) = group.purpose {
        lowering.term(value);
    }
    let results = group.outputs.iter().map(|output| lowering.result(output)).collect();
    let Lowering { mut kernel, operands, inputs, arrays, constants, sources, computes_offsets, gathers, .. } = lowering;
    (kernel.results, kernel.per_row) = (results, matches!(group.row, Row::Added | Row::Whole(_)));
    let template =
        Template { kernel: kernel.finish(), inputs, arrays, captures: Captures { sources: sources.into(), constants } };
    Lowered { template, operands, computes_offsets, gathers }
}

impl Lowering<'_> {
    fn operator(&self, entry: usize) -> Option<Operator> {
        match self.places.outline.entries[entry].op {
            Op::Reduce { operator } | Op::Scan { operator } | Op::Segments { operator, .. } => {
                Some(self.places.outline.operators[operator])
            }
            _ => None,
        }
    }

    fn result(&mut self, output: &GroupOutput) -> u32 {
        let value = output.value;
        if output.is_caught
            && let Some(&[input]) = self.group.computed.get(&value).map(|operands| &operands[..])
            && self.runs_along_row(value)
        {
            let input = self.term(input);
            let caught = self.kernel.push(Term::Caught(input));
            return self.reduced(value.entry, caught, true);
        }
        let term = self.term(value);
        match self.group.purpose {
            Purpose::Alone(entry) if self.operator(entry).is_some() => self.reduced(entry, term, false),
            _ if output.is_caught => self.kernel.push(Term::Caught(term)),
            _ => term,
        }
    }

    /// Whether a value that the group computes is a reduction that is not unrolled.
    fn runs_along_row(&self, value: Value) -> bool {
        let length = |axis: usize| self.places.shape(self.places.outline.operands(value.entry)[0])[axis];
        self.operator(value.entry).is_some_and(|it| it.axis.map(length) != Some(self.group.computed[&value].len()))
    }

    /// Lowers a value and all that it needs. It keeps its own stack, so a chain may be any length.
    fn term(&mut self, root: Value) -> u32 {
        let (group, mut stack) = (self.group, vec![(root, false)]);
        while let Some((value, is_ready)) = stack.pop() {
            if self.terms.contains_key(&value) {
                continue;
            }
            let term = match group.computed.get(&value).map(|operands| self.needed(value, operands)) {
                None => self.read(value),
                Some(operands) if is_ready => self.compute(value, operands),
                Some(operands) => {
                    stack.push((value, true));
                    stack.extend(operands.iter().rev().map(|&operand| (operand, false)));
                    continue;
                }
            };
            self.terms.insert(value, term);
        }
        self.terms[&root]
    }

    /// In a box with no seam, only one part of a concatenation is needed.
    fn needed<'o>(&self, value: Value, operands: &'o [Value]) -> &'o [Value] {
        let is_joined = matches!(self.places.outline.entries[value.entry].op, Op::Concatenate { .. });
        let stretch = self.point.filter(|_| is_joined).and_then(|point| self.places.stretch_at(value, point));
        stretch.map_or(operands, |(_, stretch)| &operands[stretch.part..=stretch.part])
    }

    /// The term of a leaf, or of an entry that an earlier step stores.
    fn read(&mut self, value: Value) -> u32 {
        let (&Places { outline, schedule, .. }, layout) = (self.places, self.places.layout(value.entry));
        let ty = outline.entries[value.entry].ty;
        match outline.entries[value.entry].op {
            Op::Uniform { word } => {
                let capture = self.capture(&[ty], word);
                self.kernel.push(Term::Capture(capture))
            }
            Op::Position(_) => self.leaf(value, (Input::Position, None), layout),
            _ => {
                let is_caught = schedule.homes[value.entry].as_ref().is_some_and(|home| home.is_caught);
                let input = Input::Element(if is_caught { with_fault(ty) } else { ty });
                let term = self.leaf(value, (input, Some(schedule.buffer_of(outline, value.entry))), layout);
                if is_caught { self.kernel.push(Term::Raised(term)) } else { term }
            }
        }
    }

    fn compute(&mut self, value: Value, operands: &[Value]) -> u32 {
        let (entry, args): (_, Few<u32>) = (value.entry, operands.iter().map(|operand| self.terms[operand]).collect());
        match self.places.outline.entries[entry].op {
            Op::Map(call) => {
                let callee = self.bind(entry, 0, call);
                self.kernel.call(callee, &args)
            }
            Op::Select => self.kernel.push(Term::Select([args[0], args[1], args[2]])),
            Op::Gather { .. } => {
                // The pair keeps the index checked, even if the source is the same all along the axis.
                let pair =
                    self.kernel.make(Type::tuple(&[self.kernel.term_type(args[1]), Type::U64]), &[args[1], args[0]]);
                self.kernel.push(Term::Part(pair, 0))
            }
            Op::Concatenate { .. } if args.len() > 1 => self.choose_part(value, &args),
            Op::Reduce { .. } if self.runs_along_row(value) => self.reduced(entry, args[0], false),
            Op::Reduce { .. } => self.unrolled(entry, &args),
            _ => args[0],
        }
    }

    /// Adds captures that take the arguments from `word` on, and gives the number of the first.
    fn capture(&mut self, types: &[Type], word: usize) -> u32 {
        let words = word..word + types.iter().map(|ty| ty.words()).sum::<usize>();
        self.sources.extend(words.map(|word| WordSource::Argument(word as u32)));
        self.kernel.captures.extend(types);
        (self.kernel.captures.len() - types.len()) as u32
    }

    /// Gives the kernel the captures and arrays of an entry's call, once. Those of its earlier calls take `skipped` arrays.
    fn bind(&mut self, entry: usize, skipped: usize, call: Call) -> Callee {
        let (&Places { outline, schedule, .. }, key) = (self.places, (entry, call.word + skipped));
        if let Some(known) = self.callees.get(&key).filter(|known| known.function == call.function) {
            return *known;
        }
        let arrays = &outline.split_operands(entry).1[skipped..][..call.function.arrays.len()];
        let (capture, array) = (self.capture(&call.function.captures, call.word), self.arrays.len() as u32);
        self.arrays.extend(arrays.iter().map(|&array| schedule.buffer_of(outline, array)));
        self.kernel.arrays.extend(&call.function.arrays);
        // Calls that take nothing from outside are then equal wherever they stand.
        let [capture, array] = [(capture, call.function.captures.len()), (array, arrays.len())]
            .map(|(first, count)| if count == 0 { 0 } else { first });
        *self.callees.entry(key).insert_entry(Callee { function: call.function, capture, array }).get()
    }

    /// The reducer of an entry. If it is `caught`, its input and its result are paired with their faults.
    fn reducer(&mut self, entry: usize, input: u32, is_caught: bool) -> Reducer {
        let operator = self.operator(entry).expect("the entry reduces");
        let catching =
            |callee: Callee| if is_caught { Callee { function: callee.function.catching(), ..callee } } else { callee };
        let (accumulator, arrays) = (operator.combine.function.params[0], operator.combine.function.arrays.len());
        let combine = catching(self.bind(entry, 0, operator.combine));
        let init = operator.init.map(|word| self.capture(&[accumulator], word));
        if let Some(init) = init.filter(|_| is_caught) {
            // The fault follows the value at a new word, and zeros say that there is none.
            self.kernel.captures[init as usize] = with_fault(accumulator);
            let zero = self.constant_word(0);
            self.sources.extend((accumulator.words()..with_fault(accumulator).words()).map(|_| zero));
        }
        let kind = match operator.kind {
            kind if !is_caught => kind,
            kind if kind.commutes() => ReduceKind::Commutes,
            _ => ReduceKind::Unknown,
        };
        Reducer {
            input,
            combine,
            kind,
            init,
            finish: operator.finish.map(|call| catching(self.bind(entry, arrays, call))),
        }
    }

    fn reduced(&mut self, entry: usize, input: u32, is_caught: bool) -> u32 {
        let reducer = self.reducer(entry, input, is_caught);
        self.kernel.add_reducer(reducer)
    }

    fn unrolled(&mut self, entry: usize, terms: &[u32]) -> u32 {
        let Reducer { combine, init, finish, .. } = self.reducer(entry, 0, false);
        let mut total = self.tree(combine, terms);
        if let Some(init) = init {
            let init = self.kernel.push(Term::Capture(init));
            total = self.kernel.call(combine, &[init, total]);
        }
        finish.map_or(total, |finish| self.kernel.call(finish, &[total]))
    }

    fn tree(&mut self, combine: Callee, terms: &[u32]) -> u32 {
        if let [only] = terms {
            return *only;
        }
        let (left, right) = terms.split_at(terms.len().div_ceil(2));
        let args = [self.tree(combine, left), self.tree(combine, right)];
        self.kernel.call(combine, &args)
    }

    pub fn constant_word(&mut self, value: u64) -> WordSource {
        self.constants.push(value.to_le_bytes());
        WordSource::Constant(self.constants.len() as u32 - 1)
    }

    /// The term of an input that has a layout over the domain.
    pub fn input(&mut self, value: Value, (input, buffer): (Input, Option<usize>), layout: Layout) -> u32 {
        let operand = Operand { buffer, layout };
        // Layouts that merely happen to be equal may be shared only by a kernel that will not be used again.
        let mut known =
            self.operands.iter().zip(&self.kernel.inputs).zip(&self.input_terms).filter(|_| self.computes_offsets);
        if let Some((_, &term)) = known.find(|(known, _)| *known == (&operand, &input)) {
            return term;
        }
        self.operands.push(operand);
        self.inputs.push((value, buffer));
        self.input_terms.push(self.kernel.add_input(input));
        self.input_terms[self.input_terms.len() - 1]
    }
}
