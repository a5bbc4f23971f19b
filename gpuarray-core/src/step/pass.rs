//! A fused kernel together with the shape that it runs over, and where its operands lie.

use std::ops::Range;
use std::sync::Arc;

use super::kernel::{Input, Kernel, Term};
use crate::Few;
use crate::element::{Type, Word};
use crate::layout::{Layout, Shape};

/// One sweep over a shape: a map, reductions along its last axes, or both together.
#[derive(Clone, Debug, PartialEq)]
pub struct Pass {
    pub kernel: Arc<Kernel>,
    /// It is not empty, and has at least one axis.
    pub shape: Shape,
    /// How many of the last axes the reductions run along. One index of the other axes is a *row*.
    pub folded: usize,
    /// Where each of the kernel's inputs lies.
    pub operands: Vec<Operand>,
    /// The buffer of each array that the kernel indexes.
    pub arrays: Few<usize>,
    /// Where each result goes.
    pub outputs: Few<Output, 1>,
    pub captures: Captures,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Operand {
    /// `None` for a position, whose value is its offset.
    pub buffer: Option<usize>,
    pub layout: Layout,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Output {
    pub buffer: usize,
    /// If a row has one result, it does not move along the folded axes.
    pub layout: Layout,
    /// Whether the buffer has elements that the step leaves as they are.
    pub is_partial: bool,
}

/// Where one word of a kernel's captures comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WordSource {
    /// The arguments that come with each launch.
    Argument(u32),
    /// The pass's own constants, which follow from its sizes.
    Constant(u32),
}

/// The values of a kernel's captures, each of which starts a new word.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Captures {
    pub(crate) sources: Arc<[WordSource]>,
    pub(crate) constants: Few<Word, 2>,
}

impl Captures {
    #[inline]
    pub fn bytes(&self) -> usize {
        self.sources.len() * size_of::<Word>()
    }

    /// Their words, for a launch with these arguments.
    #[inline]
    pub fn words<'a>(&'a self, arguments: &'a [Word]) -> impl Iterator<Item = Word> + 'a {
        self.sources.iter().map(|source| match *source {
            WordSource::Argument(k) => arguments[k as usize],
            WordSource::Constant(k) => self.constants[k as usize],
        })
    }
}

impl Pass {
    /// A map whose one result goes to all of a buffer.
    fn plain(mut kernel: Kernel, result: u32, (buffer, len): (usize, usize)) -> Pass {
        let shape = Shape::of(&[len]);
        let outputs = smallvec::smallvec![Output { buffer, layout: Layout::dense(&shape), is_partial: false }];
        kernel.results.push(result);
        let (operands, arrays, captures) = Default::default();
        Pass { kernel: kernel.finish(), shape, folded: 0, operands, arrays, outputs, captures }
    }

    pub(crate) fn copying(from: usize, to: usize, ty: Type, len: usize) -> Pass {
        let mut kernel = Kernel::default();
        let result = kernel.add_input(Input::Element(ty));
        let pass = Pass::plain(kernel, result, (to, len));
        Pass { operands: vec![Operand { buffer: Some(from), layout: pass.target() }], ..pass }
    }

    /// Fills a buffer with the element whose words are all `word`.
    pub(crate) fn filling(buffer: usize, ty: Type, len: usize, word: Word) -> Pass {
        let mut kernel = Kernel { captures: vec![ty], ..Kernel::default() };
        let (result, sources) =
            (kernel.push(Term::Capture(0)), (0..ty.words()).map(|_| WordSource::Constant(0)).collect());
        Pass {
            captures: Captures { sources, constants: smallvec::smallvec![word] },
            ..Pass::plain(kernel, result, (buffer, len))
        }
    }

    /// Visits the number of each buffer that it names.
    pub(crate) fn renumber(&mut self, each: impl FnMut(&mut usize)) {
        let inputs = self.operands.iter_mut().filter_map(|operand| operand.buffer.as_mut()).chain(&mut self.arrays);
        inputs.chain(self.outputs.iter_mut().map(|output| &mut output.buffer)).for_each(each);
    }

    /// The layout of the first output, which sets the order of the work. With no outputs, it is row-major.
    #[inline]
    pub fn target(&self) -> Layout {
        self.outputs.first().map_or_else(|| Layout::dense(&self.shape), |output| output.layout)
    }

    /// The axes that tell one row from another.
    #[inline]
    pub fn row_axes(&self) -> Range<usize> {
        0..self.shape.len() - self.folded
    }

    pub fn rows(&self) -> usize {
        self.shape[self.row_axes()].iter().product()
    }

    /// The elements that each reduction combines.
    pub fn row_length(&self) -> usize {
        self.shape[self.row_axes().end..].iter().product()
    }

    /// The inputs that are large enough for the order of reading them to matter, with their bytes.
    pub fn streamed(&self) -> impl Iterator<Item = (usize, usize)> {
        let inputs = self.operands.iter().zip(&self.kernel.inputs).enumerate();
        inputs.filter_map(|(k, (operand, input))| {
            let places = operand.layout.places(&self.shape);
            let large = operand.buffer.is_some() && places > 1 && places > self.shape.count() / 16;
            large.then(|| (k, places.saturating_mul(input.ty().size())))
        })
    }

    /// The layout of the largest input, or of the first of them.
    pub fn leading_layout(&self) -> Option<&Layout> {
        self.streamed().min_by_key(|&(_, bytes)| std::cmp::Reverse(bytes)).map(|(k, _)| &self.operands[k].layout)
    }

    /// The buffer, if the one result is just the elements of one in order, from its start.
    pub fn plain_input(&self) -> Option<usize> {
        let ([(Term::Input(_), _)], [operand], [Input::Element(_)]) =
            (&self.kernel.terms[..], &self.operands[..], &self.kernel.inputs[..])
        else {
            return None;
        };
        operand.buffer.filter(|_| operand.layout.is_dense(&self.shape))
    }

    /// Every buffer that it reads: its inputs, then its indexed arrays.
    #[inline]
    pub fn reads(&self) -> impl Iterator<Item = usize> {
        self.operands.iter().filter_map(|operand| operand.buffer).chain(self.arrays.iter().copied())
    }

    /// The buffers that one output depends on.
    pub(super) fn reads_of(&self, output: usize) -> Vec<usize> {
        let (kernel, mut buffers) = (&self.kernel, Vec::new());
        let needed = kernel.reach(&[kernel.results[output]], |_, term| kernel.operands_of(term));
        for ((term, _), _) in kernel.terms.iter().zip(needed).filter(|(_, needed)| *needed) {
            buffers.extend(kernel.arrays_of(term).map(|array| self.arrays[array]));
            if let Term::Input(k) = term {
                buffers.extend(self.operands[*k as usize].buffer);
            }
        }
        buffers
    }

    pub(super) fn guard(&mut self) {
        self.kernel = self.kernel.guarded();
    }

    /// The layouts of its inputs, then of its outputs.
    #[inline]
    pub(crate) fn layouts_mut(&mut self) -> impl Iterator<Item = &mut Layout> {
        let inputs = self.operands.iter_mut().map(|operand| &mut operand.layout);
        inputs.chain(self.outputs.iter_mut().map(|output| &mut output.layout))
    }
}
