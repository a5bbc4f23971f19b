//! Prints an expression's values as NumPy does, computing and fetching only those that it shows.

mod numbers;

use std::fmt::{self, Debug};
use std::panic::Location;

use crate::device::Storage;
use crate::element::pack;
use crate::graph::Node;
use crate::{Context, Element, Expr, Result};

/// An array with more elements than this shows only the ends of each axis.
const MOST_IN_FULL: usize = 1000;
const EDGE: usize = 3;
const LINE: usize = 75;

/// An axis, and whether its middle is left out.
type Axis = (usize, bool);

/// Appends what is shown of the block that starts at element `first`. It needs no kernel.
fn fetch<T: Element>(storage: &Storage, first: usize, axes: &[Axis], values: &mut Vec<T>) -> Result<()> {
    let count = |axes: &[Axis]| axes.iter().map(|(len, _)| len).product::<usize>();
    let Some((&(len, is_cut), inner)) = axes.split_first().filter(|_| axes.iter().any(|&(_, is_cut)| is_cut)) else {
        values.extend(storage.read_vec::<T>(first, count(axes))?);
        return Ok(());
    };
    let (starts, run) = if is_cut { (vec![0, len - EDGE], EDGE) } else { ((0..len).collect(), 1) };
    let part = if run == 1 { inner.to_vec() } else { [&[(run, false)], inner].concat() };
    starts.into_iter().try_for_each(|start| fetch(storage, first + start * count(inner), &part, values))
}

impl<T: Element, const N: usize, C: Context> Expr<T, N, C> {
    fn shown(&self, axes: &[Axis; N]) -> Result<Vec<T>> {
        self.node.check()?;
        if let Some((storage, first)) = self.node.in_one_piece() {
            let mut values = Vec::new();
            return fetch(&storage, first, axes, &mut values).map(|()| values);
        }
        let mut cut = (0..N).filter(|&axis| axes[axis].1);
        let ends = cut.try_fold(self.node.clone(), |node, axis| Node::ends(&node, axis, EDGE, Location::caller()));
        self.derive::<T, N>(ends).to_vec()
    }

    /// `own` writes a compound element, which is otherwise written as a tuple of its parts.
    pub(crate) fn to_text(&self, precision: Option<usize>, own: Option<&dyn Fn(&T) -> String>) -> String {
        let (shape, mut text) = (self.try_shape().unwrap_or([0; N]), String::new());
        let axes = shape.map(|len| (len, len > 2 * EDGE && self.node.shape.count() > MOST_IN_FULL));
        let values = match self.shown(&axes) {
            Ok(values) if values.is_empty() => return "[]".to_owned(),
            Ok(values) => values,
            Err(error) => return format!("<error: {error}>"),
        };
        let words = match own.filter(|_| T::TYPE.scalar().or(T::TYPE.complex_part()).is_none()) {
            Some(own) => numbers::right_aligned(values.iter().map(own).collect()),
            None => {
                let elements: Vec<Vec<u8>> = values.iter().map(pack::bytes).collect();
                numbers::Column { elements: &elements, alone: N == 0, precision }.words(T::TYPE, 0)
            }
        };
        write(&mut text, &axes, 0, &mut words.into_iter());
        text
    }
}

/// Writes the block of `axes` that `words` go on with, which lies inside `depth` brackets.
fn write(out: &mut String, axes: &[Axis], depth: usize, words: &mut impl Iterator<Item = String>) {
    let Some((&(len, is_cut), inner)) = axes.split_first() else { return out.extend(words.next()) };
    let (indent, mut column) = (" ".repeat(depth + 1), depth + 1);
    out.push('[');
    for k in 0..if is_cut { 2 * EDGE + 1 } else { len } {
        let word =
            if is_cut && k == EDGE { Some("...".to_owned()) } else { inner.is_empty().then(|| words.next()).flatten() };
        let width = word.as_ref().map_or(0, |word| word.chars().count());
        // A line leaves room for all the brackets that may close after it.
        let breaks = if inner.is_empty() { usize::from(column + 1 + width > LINE - 1 - depth) } else { inner.len() };
        if k > 0 && breaks > 0 {
            out.truncate(out.trim_end().len());
            out.extend(["\n".repeat(breaks), indent.clone()]);
            column = indent.len();
        } else if k > 0 {
            out.push(' ');
            column += 1;
        }
        column += width;
        match word {
            Some(word) => out.push_str(&word),
            None => write(out, inner, depth + 1, words),
        }
    }
    out.push(']');
}

impl<T: Element + Debug, const N: usize, C: Context> fmt::Display for Expr<T, N, C> {
    /// Prints the values as NumPy's `print` does, or the error that running the expression met. Of more than
    /// 1,000 elements, only three at each end of an axis are computed and fetched.
    ///
    /// `{:.2}` gives every float two decimals. A tuple, array or struct is shown by its own `Debug`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let own = |value: &T| f.precision().map_or_else(|| format!("{value:?}"), |digits| format!("{value:.digits$?}"));
        let text = self.to_text(f.precision(), Some(&own));
        f.write_str(&text)
    }
}
