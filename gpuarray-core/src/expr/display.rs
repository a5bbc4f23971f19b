//! Prints an expression's values in nested brackets, fetching only those that it shows.

use std::fmt::{self, Debug, Write};

use crate::element::pack;
use crate::runtime::Storage;
use crate::{Context, Element, Expr, Result};

/// An array with more elements than this shows only the ends of each axis.
const MOST_IN_FULL: usize = 1000;
const EDGE: usize = 3;

enum Shown {
    Value(String),
    Gap,
    Axis(Vec<Shown>),
}

struct Fetcher<'a> {
    storage: &'a Storage,
    summarise: bool,
    precision: Option<usize>,
    widest: usize,
}

impl Fetcher<'_> {
    fn values<T: Element + Debug>(&mut self, first: usize, count: usize) -> Result<Vec<Shown>> {
        let mut values = vec![pack::zeroed::<T>(); count];
        self.storage.read(first, &mut values)?;
        let show = |value: &T| {
            let text = self.precision.map_or_else(|| format!("{value:?}"), |digits| format!("{value:.digits$?}"));
            self.widest = self.widest.max(text.chars().count());
            Shown::Value(text)
        };
        Ok(values.iter().map(show).collect())
    }

    /// The block of `shape` that starts at element `first`.
    fn block<T: Element + Debug>(&mut self, first: usize, shape: &[usize]) -> Result<Shown> {
        let Some((&len, inner)) = shape.split_first() else { return Ok(self.values::<T>(first, 1)?.remove(0)) };
        let stride: usize = inner.iter().product();
        let shortened = self.summarise && len > 2 * EDGE;
        let mut items = |start: usize, count: usize| match inner {
            [] => self.values::<T>(first + start, count),
            _ => (start..start + count).map(|k| self.block::<T>(first + k * stride, inner)).collect(),
        };
        if !shortened {
            return items(0, len).map(Shown::Axis);
        }
        Ok(Shown::Axis(items(0, EDGE)?.into_iter().chain([Shown::Gap]).chain(items(len - EDGE, EDGE)?).collect()))
    }
}

impl Shown {
    fn write(&self, f: &mut fmt::Formatter<'_>, depth: usize, rank: usize, width: usize) -> fmt::Result {
        let items = match self {
            Shown::Value(text) => return write!(f, "{text:>width$}"),
            Shown::Gap => return f.write_str("..."),
            Shown::Axis(items) => items,
        };
        let breaks = rank - depth - 1;
        let separator = "\n".repeat(breaks) + &" ".repeat(if breaks == 0 { 1 } else { depth + 1 });
        f.write_char('[')?;
        for (k, item) in items.iter().enumerate() {
            f.write_str(if k == 0 { "" } else { &separator })?;
            item.write(f, depth + 1, rank, width)?;
        }
        f.write_char(']')
    }
}

impl<T: Element + Debug, const N: usize, C: Context> fmt::Display for Expr<T, N, C> {
    /// Runs the expression and prints its values, or the error that it met. `{:.2}` sets the precision.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shape, precision) = (self.node.shape, f.precision());
        let fetched = self.stored().and_then(|storage| {
            let mut fetcher =
                Fetcher { storage: &storage, summarise: shape.count() > MOST_IN_FULL, precision, widest: 0 };
            Ok((fetcher.block::<T>(0, if shape.count() == 0 { &[0] } else { &shape })?, fetcher.widest))
        });
        match fetched {
            Ok((shown, width)) => shown.write(f, 0, N, width),
            Err(error) => write!(f, "<error: {error}>"),
        }
    }
}
