//! Builds one function out of the maps of a loop, and makes a step of it that reads and writes its buffers as arrays.

use crate::Few;
use crate::element::{Scalar, Type, Word};
use crate::ir::{Binary, Builder, Compare, Function, Op, Opening, Place, Root, Stmt, Value, Var, each_statement};
use crate::layout::{Layout, Shape};
use crate::step::{Callee, Captures, Input, Kernel, Operand, Pass, Step, WordSource};

pub(super) struct Assembly<'a> {
    pub builder: Builder,
    arguments: &'a mut Vec<Word>,
    /// The words of each capture, and the buffer of each array.
    captures: Vec<Few<WordSource>>,
    arrays: Few<usize>,
    written: Few<usize>,
    inputs: Vec<(Input, Operand)>,
}

impl<'a> Assembly<'a> {
    pub fn new(arguments: &'a mut Vec<Word>) -> Assembly<'a> {
        let (builder, captures, arrays, written, inputs) = Default::default();
        Assembly { builder, arguments, captures, arrays, written, inputs }
    }

    fn capture_number(&mut self, ty: Type, words: &[WordSource]) -> u32 {
        let types = &mut self.builder.function.captures;
        let known = types.iter().zip(&self.captures).position(|known| (*known.0, &known.1[..]) == (ty, words));
        known.unwrap_or_else(|| {
            types.push(ty);
            self.captures.push(words.into());
            types.len() - 1
        }) as u32
    }

    pub fn capture(&mut self, ty: Type, word: WordSource) -> Value {
        let number = self.capture_number(ty, &[word]);
        self.builder.define(ty, Op::Capture(number))
    }

    /// An integer that is an argument, so that the kernel serves any sizes.
    pub fn number(&mut self, scalar: Scalar, value: usize) -> Value {
        self.arguments.push((value as u64 & u64::MAX >> (64 - 8 * scalar.size())).to_le_bytes());
        self.capture(scalar.ty(), WordSource::Argument(self.arguments.len() as u32 - 1))
    }

    /// A value that differs from thread to thread. It must be asked for outside any block.
    pub fn input(&mut self, input: Input, operand: Operand) -> Value {
        self.inputs.push((input, operand));
        self.builder.param(input.ty())
    }

    pub fn position(&mut self, layout: Layout) -> Value {
        self.input(Input::Position, Operand { buffer: None, layout })
    }

    pub fn binary(&mut self, op: Binary, a: Value, b: Value) -> Value {
        self.builder.define(self.builder.function.ty(a), Op::Binary(op, a, b))
    }

    pub fn compare(&mut self, op: Compare, a: Value, b: Value) -> Value {
        self.builder.define(Type::BOOL, Op::Compare(op, a, b))
    }

    pub fn cast(&mut self, value: Value, to: Scalar) -> Value {
        self.builder.define(to.ty(), Op::Cast(value))
    }

    pub fn when(&mut self, condition: Value, then: impl FnOnce(&mut Self)) {
        self.builder.open(Opening::Then(condition));
        then(self);
        self.builder.close();
    }

    /// The array through which a buffer is seen as elements of `ty`.
    pub fn array(&mut self, buffer: usize, ty: Type) -> u32 {
        let types = &mut self.builder.function.arrays;
        self.arrays.iter().zip(&*types).position(|known| known == (&buffer, &ty)).unwrap_or_else(|| {
            types.push(ty);
            self.arrays.push(buffer);
            types.len() - 1
        }) as u32
    }

    /// The same for a buffer that the step writes.
    pub fn written_array(&mut self, buffer: usize, ty: Type) -> u32 {
        self.written.extend((!self.written.contains(&buffer)).then_some(buffer));
        self.array(buffer, ty)
    }

    pub fn load(&mut self, buffer: usize, ty: Type, offset: Value) -> Value {
        let array = self.array(buffer, ty);
        self.builder.load(Root::Element { array, offset }.into())
    }

    pub fn store(&mut self, buffer: usize, offset: Value, value: Value) {
        let array = self.written_array(buffer, self.builder.function.ty(value));
        self.builder.push(Stmt::Store(Root::Element { array, offset }.into(), value));
    }

    pub fn get(&mut self, var: Var) -> Value {
        self.builder.load(Root::Var(var).into())
    }

    pub fn set(&mut self, var: Var, value: Value) {
        self.builder.push(Stmt::Store(Root::Var(var).into(), value));
    }

    /// Computes a pass's results from one element of each input. A buffer of one element that it indexes may be held in the
    /// variable that `held` gives.
    pub fn inline(&mut self, pass: &Pass, inputs: &[Value], held: impl Fn(usize) -> Option<Var>) -> Vec<Value> {
        let (mut function, start) = (pass.kernel.fuse(false).map, self.builder.function.body.len());
        let (types, mut word) = (&pass.kernel.captures, 0);
        let words: Vec<_> = types.iter().map(|ty| (word, word += ty.words()).0).collect();
        each_statement(&mut function.body, &mut |stmt| {
            if let Stmt::Let(_, Op::Capture(k)) = stmt {
                let ty = types[*k as usize];
                *k = self.capture_number(ty, &pass.captures.sources[words[*k as usize]..][..ty.words()]);
            }
        });
        let results = self.builder.inline(&function, inputs, 0, 0);
        let mut body = self.builder.function.body.split_off(start);
        each_statement(&mut body, &mut |stmt| {
            let is_written = matches!(stmt, Stmt::Store(..));
            if let Stmt::Let(_, Op::Load(Place { root, .. })) | Stmt::Store(Place { root, .. }, _) = stmt
                && let Root::Element { array, offset } = *root
            {
                let (buffer, ty) = (pass.arrays[array as usize], pass.kernel.arrays[array as usize]);
                *root = held(buffer).map(Root::Var).unwrap_or_else(|| Root::Element {
                    array: if is_written { self.written_array(buffer, ty) } else { self.array(buffer, ty) },
                    offset,
                });
            }
        });
        self.builder.function.body.append(&mut body);
        results
    }

    /// The step that runs the function for each element of a shape.
    pub fn finish(self, shape: Shape) -> Step {
        let function: Function = self.builder.finish(Vec::new());
        let mut kernel = Kernel::default();
        (kernel.captures, kernel.arrays) = (function.captures.clone(), function.arrays.clone());
        let inputs: Vec<u32> = self.inputs.iter().map(|&(input, _)| kernel.add_input(input)).collect();
        kernel.call(Callee { function: function.intern(), capture: 0, array: 0 }, &inputs);
        let mut pass = Pass {
            kernel: kernel.finish(),
            shape,
            folded: 0,
            operands: self.inputs.into_iter().map(|(_, operand)| operand).collect(),
            arrays: self.arrays,
            outputs: Few::new(),
            captures: Captures { sources: self.captures.into_iter().flatten().collect(), constants: Few::new() },
        };
        pass.merge_axes(0);
        Step::Update { pass, written: self.written }
    }
}
