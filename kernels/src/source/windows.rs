//! The function through which `stencil.cu` loads the inputs that are in windows.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{Unit, emit};
use crate::algorithms::Strategy;
use crate::algorithms::stencil::Tap;
use crate::variant::Route;

/// Elements of one row of a window that have been loaded.
struct Run {
    row: i32,
    columns: Range<i32>,
    /// The column of its first lane.
    start: i32,
}

impl Unit<'_> {
    pub(super) fn windows(&mut self, out: &mut String) {
        if self.variant.strategy != Strategy::Stencil {
            return;
        }
        let mut windows = BTreeMap::<u16, BTreeMap<i16, Vec<(usize, Tap)>>>::new();
        for (k, access) in self.variant.access.iter().enumerate() {
            if let Route::Window(tap) = access.route {
                windows.entry(tap.anchor).or_default().entry(tap.row).or_default().push((k, tap));
            }
        }
        emit!(*out, "DEVICE void load_windows(SCOPE, Inputs *in, const At *at, index_t rows) {{");
        for (anchor, lines) in windows {
            let mut runs = Vec::<Run>::new();
            for (band_row, taps) in
                (0..self.variant.tiling.unroll as i32).flat_map(|k| lines.values().map(move |taps| (k, taps)))
            {
                let columns = taps.iter().map(|(_, tap)| i32::from(tap.column));
                let (least, most) = (columns.clone().fold(i32::MAX, i32::min), columns.fold(i32::MIN, i32::max));
                let (row, columns) =
                    (band_row + i32::from(taps[0].1.row), least..most + self.variant.tiling.width as i32);
                let covers =
                    |run: &Run| run.row == row && run.columns.start <= columns.start && columns.end <= run.columns.end;
                let number = runs.iter().position(covers).unwrap_or_else(|| {
                    let start =
                        self.load_run(out, &format!("run{anchor}_{}", runs.len()), taps[0].1, band_row, &columns);
                    runs.push(Run { row, columns, start });
                    runs.len() - 1
                });
                for (k, tap) in taps {
                    let first = i32::from(tap.column) - runs[number].start;
                    // Written out lane by lane, these make a seven-point stencil 8% slower.
                    emit!(
                        *out,
                        "    EACH(lane, WIDTH) in[{band_row}].m{k}.lane[lane] = run{anchor}_{number}.lane[{first} + lane];"
                    );
                }
            }
        }
        emit!(*out, "}}\n");
    }

    /// Declares and loads the `columns` of a tap's row, for one row of the band. Gives the column of the run's first lane.
    fn load_run(&mut self, out: &mut String, name: &str, tap: Tap, band_row: i32, columns: &Range<i32>) -> i32 {
        let (k, ty) = (usize::from(tap.anchor), self.inputs[usize::from(tap.anchor)].ty());
        let shifts = tap.skew.is_none() && self.chunk_bytes(ty) >= 4.max(2 * ty.size());
        let chunk_bytes = if tap.skew.is_some() || shifts { self.chunk_bytes(ty) } else { ty.size() };
        let (chunk, each) = (self.of_bytes(chunk_bytes, ty), (chunk_bytes / ty.size()) as i32);
        let start = columns.start - tap.skew.map_or(0, |skew| (i32::from(skew) + columns.start).rem_euclid(each));
        let chunks = (columns.end - start + if shifts { each - 1 } else { 0 } + each - 1) / each;

        // A row that is past the end of the plane loads what the first does.
        let row = match band_row {
            0 => format!("(index_t){}", tap.row),
            _ => format!("(index_t)({band_row} < rows ? {} : {})", band_row + i32::from(tap.row), tap.row),
        };
        let down = if self.variant.rank > 1 {
            format!(" + {row} * p->stride[{}][RANK - 2]", self.stride_set(k))
        } else {
            String::new()
        };
        let from = format!("input{k} + (at->of[{k}]{down} + (index_t){start})");
        emit!(*out, "    DECLARE_RUN({name}, {}, {chunk}, {chunks});", self.code.types.name(ty));
        match shifts {
            true => emit!(*out, "    LOAD_SHIFTED_RUN({name}, {chunk}, {from}, {});", columns.len()),
            false => emit!(*out, "    EACH(c, {chunks}) {name}.chunk[c] = ((GLOBAL const {chunk} *)({from}))[c];"),
        }
        start
    }
}
