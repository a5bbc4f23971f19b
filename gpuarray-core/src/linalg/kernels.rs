//! The factorisations that one group of threads does by itself.

use super::group::{Deal, Group, Launch, Matrix, constant, fits};
use super::matrices::Matrices;
use super::number::{Num, Reflection, Rotation, epsilon};
use crate::Result;
use crate::element::Scalar;
use crate::ir::{Binary, Math};
use crate::trace::{Sym, iterate};

/// The rows of the largest triangle that `substitute` takes, and the columns that a group solves for.
pub const MAX_TRIANGLE: usize = 32;

/// The threads of a group and of a team, for elimination.
fn threads_for(rows: usize) -> [usize; 2] {
    match rows {
        ..=32 => [32, rows.next_power_of_two().max(8)],
        _ => [256, 32],
    }
}

impl Group {
    /// LU factorisation with partial pivoting of the first `pivots` columns, which also eliminates in those up to `width`.
    /// Rows change places up to `total`, and one that moves down is negated, which keeps the determinant.
    fn eliminate(&self, a: Matrix, [rows, pivots, width, total]: [Sym; 4]) {
        // As integers, sizes have an order even with NaN among them.
        let better =
            |a: Sym, b: Sym| (a.part(0).gt(b.part(0)) | a.part(0).eq(b.part(0)) & a.part(1).lt(b.part(1))).select(a, b);
        Deal::all().each([constant(0), pivots], |c| {
            let candidate = |i: Sym| Sym::tuple([a.get(i, c).size().unsigned(), i]);
            let own = self.threads.fold([c, rows], candidate(c), |best, i| better(best, candidate(i)));
            let row = self.across_group(own, better).part(1);
            self.sync();
            self.threads.each([constant(0), row.ne(c).select(total, 0)], |j| {
                let (top, chosen) = (a.get(c, j), a.get(row, j));
                a.set(c, j, chosen);
                a.set(row, j, -top);
            });
            self.sync();
            let pivot = a.get(c, c);
            self.threads.update([c + 1, rows], |i| a.get(i, c), |i, x| a.set(i, c, x.over_pivot(pivot)));
            self.sync();
            self.lanes.each([c + 1, width], |j| {
                let top = -a.get(c, j);
                self.teams.update([c + 1, rows], |i| a.get(i, j).plus_product(a.get(i, c), top), |i, x| a.set(i, j, x));
            });
            self.sync();
        });
    }

    /// Replaces `x` by the solution with a triangle of `a`, whose diagonal may be taken as ones.
    fn substitute(&self, a: Matrix, x: Matrix, [n, sides]: [Sym; 2], [is_lower, is_unit]: [bool; 2]) {
        Deal::all().each([constant(0), n], |done| {
            let (k, first) = if is_lower { (done, done + 1) } else { (n - 1 - done, constant(0)) };
            if !is_unit {
                self.threads.each([constant(0), sides], |j| x.set(k, j, x.get(k, j) / a.get(k, k)));
                self.sync();
            }
            self.threads.each([constant(0), (n - 1 - done) * sides], |place| {
                let (i, j) = (first + place / sides, place % sides);
                x.set(i, j, x.get(i, j).plus_product(-a.get(i, k), x.get(k, j)));
            });
            self.sync();
        });
    }
}

/// The solutions, with the pivots as one more column. `a` beside `b` must fit in local memory.
pub fn solve<'a>(a: &Matrices<'a>, b: &Matrices<'a>) -> Result<Matrices<'a>> {
    let [groups, n, sides] = b.shape();
    let launch = Launch { name: "solve", groups, threads: threads_for(n), result: [n, sides + 1], flags: [false; 2] };
    launch.of(&[a, b], [n, sides], |group, arrays, [n, sides]| {
        let [output, a, b] =
            [(0, sides + 1), (1, n), (2, sides)].map(|(k, columns)| Matrix::of(arrays[k], group.number, [n, columns]));
        let both = Matrix::local(a.ty(), [n, n + sides]);
        group.copy(a, both, [n, n]);
        group
            .threads
            .each([constant(0), n * sides], |k| both.set(k / sides, n + k % sides, b.get(k / sides, k % sides)));
        group.sync();
        group.eliminate(both, [n, n, n + sides, n + sides]);
        group.substitute(both, both.past_columns(n), [n, sides], [false; 2]);
        group.threads.each([constant(0), n * (sides + 1)], |k| {
            let (i, j) = (k / (sides + 1), k % (sides + 1));
            output.set(i, j, both.get(i, j.lt(sides).select(n + j, i)));
        });
    })
}

/// L and U in one, of matrices that are not wide. One more column has each row's first place, counted from 1, with its sign.
pub fn lu<'a>(a: &Matrices<'a>) -> Result<Matrices<'a>> {
    let [groups, m, n] = a.shape();
    let is_staged = fits(a, [m, n + 1]);
    let launch = Launch { name: "lu", groups, threads: threads_for(m), result: [m, n + 1], flags: [is_staged, false] };
    launch.of(&[a], [m, n], move |group, arrays, [m, n]| {
        group.filling(Matrix::of(arrays[0], group.number, [m, n + 1]), [m, n + 1], is_staged, |a| {
            group.copy(Matrix::of(arrays[1], group.number, [m, n]), a, [m, n]);
            let scalar = Num(Sym::zero(a.ty())).re().scalar();
            group.threads.each([constant(0), m], |i| a.set(i, n, Num::real(a.ty(), (i + 1).cast(scalar))));
            group.sync();
            group.eliminate(a, [m, n, n, n + 1]);
        })
    })
}

/// The solutions with a triangle of up to `MAX_TRIANGLE` rows. The flags say whether it is lower, and has ones on its diagonal.
pub fn substitute<'a>(a: &Matrices<'a>, b: &Matrices<'a>, flags: [bool; 2]) -> Result<Matrices<'a>> {
    let [count, n, sides] = b.shape();
    let (tiles, threads) = (sides.div_ceil(MAX_TRIANGLE), if n * sides <= 256 { [32, 8] } else { [256, 32] });
    let launch = Launch { name: "substitute", groups: count * tiles, threads, result: [n, sides], flags };
    launch.of(&[a, b], [n, sides, tiles, sides.min(MAX_TRIANGLE)], move |group, arrays, [n, sides, tiles, widest]| {
        let (number, left) = (group.number / tiles, group.number % tiles * MAX_TRIANGLE as u64);
        let [output, b] = [0, 2].map(|k| Matrix::of(arrays[k], number, [n, sides]).past_columns(left));
        let (x, size) = (Matrix::local(b.ty(), [n, widest]), [n, widest.binary(Binary::Min, sides - left)]);
        group.copy(b, x, size);
        group.sync();
        group.substitute(Matrix::of(arrays[1], number, [n, n]), x, size, flags);
        group.copy(x, output, size);
    })
}

/// L in place of the lower triangle. If a matrix is not positive definite, then nor is some element of L's diagonal.
pub fn cholesky<'a>(a: &Matrices<'a>) -> Result<Matrices<'a>> {
    let [groups, n, _] = a.shape();
    let is_staged = fits(a, [n, n]);
    let launch =
        Launch { name: "cholesky", groups, threads: threads_for(n), result: [n, n], flags: [is_staged, false] };
    launch.of(&[a], [n], move |group, arrays, [n]| {
        let [output, input] = [0, 1].map(|k| Matrix::of(arrays[k], group.number, [n, n]));
        group.filling(output, [n, n], is_staged, |a| {
            group.copy(input, a, [n, n]);
            group.sync();
            Deal::all().each([constant(0), n], |c| {
                let root = a.get(c, c).re().math(Math::Sqrt);
                group.sync();
                group
                    .threads
                    .each([c, n], |i| a.set(i, c, Num::real(a.ty(), root).if_else(i.eq(c), a.get(i, c) / Num(root))));
                group.sync();
                group.lanes.each([c + 1, n], |j| {
                    let top = -a.get(j, c).conj();
                    group.teams.update(
                        [c + 1, n],
                        |i| a.get(i, j).plus_product(a.get(i, c), top),
                        |i, x| a.set(i, j, x),
                    );
                });
                group.sync();
            });
        })
    })
}

/// Householder QR of matrices that are not wide, whose columns are the rows of `columns` and are scaled to about 1. Each row of
/// the result has a column of R, the rest of its reflection's vector, and then its `tau`.
pub fn reflect<'a>(columns: &Matrices<'a>) -> Result<Matrices<'a>> {
    let [groups, n, m] = columns.shape();
    let (is_staged, threads) = (fits(columns, [n, m + 1]), if m <= 64 { [32, 4] } else { [256, 32] });
    let launch = Launch { name: "reflect", groups, threads, result: [n, m + 1], flags: [is_staged, false] };
    launch.of(&[columns], [n, m], move |group, arrays, [n, m]| {
        group.filling(Matrix::of(arrays[0], group.number, [n, m + 1]), [n, m + 1], is_staged, |a| {
            group.copy(Matrix::of(arrays[1], group.number, [n, m]), a, [n, m]);
            group.sync();
            Deal::all().each([constant(0), n], |c| {
                let first = a.get(c, c);
                let squares =
                    group.threads.fold([c + 1, m], first.re().like(0.0), |sum, j| sum + a.get(c, j).abs_squared());
                let Reflection { head, tau, factor } = Reflection::of(first, group.across_group(squares, |a, b| a + b));
                group.sync();
                group.threads.update([c + 1, m], |j| a.get(c, j) * factor, |j, x| a.set(c, j, x));
                group.threads.first.eq(0).when(|| {
                    a.set(c, c, head);
                    a.set(c, m, tau);
                });
                group.sync();
                let v = |j: Sym| first.like(1.0).if_else(j.eq(c), a.get(c, j));
                group.teams.in_turns([c + 1, n], |i, is_inside| {
                    let range = [c, is_inside.select(m, 0)];
                    let own = group
                        .lanes
                        .fold(range, first.like(0.0).0, |sum, j| Num(sum).plus_product(v(j).conj(), a.get(i, j)).0);
                    let amount = -(tau.conj() * Num(group.across_team(own, |a, b| (Num(a) + Num(b)).0)));
                    group.lanes.update(range, |j| a.get(i, j).plus_product(amount, v(j)), |j, x| a.set(i, j, x));
                });
                group.sync();
            });
        })
    })
}

/// Pair `k`, lesser first, of a round in which an even `count` of players all meet another. After `count - 1` rounds each has met
/// all. A pair's sum rises by one each round, as it does when pairs are taken row by row.
fn round_robin(round: Sym, k: Sym, count: Sym) -> [Sym; 2] {
    let (last, middle) = (count - 1, round * (count >> 1) % (count - 1));
    let (p, q) = ((middle + k) % last, k.eq(0).select(last, (middle + last - k) % last));
    [Binary::Min, Binary::Max].map(|op| p.binary(op, q))
}

/// A step of one-sided Jacobi, whose rows are cut into an even number of blocks.
#[derive(Clone, Copy)]
pub struct Round {
    pub blocks: usize,
    pub block_rows: usize,
    /// Which pairs of blocks meet.
    pub number: usize,
    /// The most times that each pair of their rows is rotated.
    pub sweeps: usize,
}

/// Rotates pairs of rows, to make their first `len` columns orthogonal.
///
/// The last column is each row's age: the sweeps that it has been through since it was last rotated. Two blocks in which no
/// row has changed since they last met are only copied. So once every age is `blocks - 1`, all the rows are orthogonal.
pub fn rotate<'a>(a: &Matrices<'a>, len: usize, round: Round) -> Result<Matrices<'a>> {
    let ([count, n, width], Round { blocks, block_rows, .. }) = (a.shape(), round);
    let is_staged = blocks == 2 && fits(a, [n, width]);
    let threads = if !is_staged {
        [256, 32]
    } else if n <= 16 {
        [32, 4]
    } else {
        [128, 8]
    };
    let launch =
        Launch { name: "rotate", groups: count * blocks / 2, threads, result: [n, width], flags: [is_staged, false] };
    let sizes = [n, width, len, blocks, block_rows, round.number, round.sweeps];
    launch.of(&[a], sizes, move |group, arrays, [n, width, len, blocks, block_rows, round, sweeps]| {
        let (zero, age, pairs, rows) = (constant(0), width - 1, blocks >> 1, block_rows * 2);
        let [output, input] = [0, 1].map(|k| Matrix::of(arrays[k], group.number / pairs, [n, width]));
        let [first, second] = round_robin(round, group.number % pairs, blocks).map(|block| block * block_rows);
        let row = |k: Sym| k.lt(block_rows).select(first + k, second + k - block_rows);
        let (nothing, scalar) = (Num(Sym::zero(input.ty())), Num(Sym::zero(input.ty())).re().scalar());
        // What is left under the tolerance is the result's error, so that is only a few times the rounding of a lane's sum.
        let rounding = len.cast(scalar).math(Math::Sqrt) / (4 * group.lanes.step) as u64;
        let tolerance = rounding.binary(Binary::Max, 3.0) * epsilon(scalar);
        group.filling(output, [n, width], is_staged, |a| {
            group.teams.each([zero, rows], |k| {
                let (i, end) = (row(k), row(k).lt(n).select(width, 0));
                group.lanes.update([zero, end], |j| input.get(i, j), |j, x| a.set(i, j, x));
            });
            let is_unsettled = || {
                group.sync();
                group.threads.each([zero, rows], |k| {
                    row(k).lt(n).when(|| a.set(row(k), age, a.get(row(k), age) + nothing.like(1.0)))
                });
                group.sync();
                let is_young = |k: Sym| {
                    row(k).lt(n).replace(Sym::boolean(false), || a.get(row(k), age).re().lt(blocks.cast(scalar)))
                };
                let any = Deal::all().fold([zero, rows], Sym::boolean(false), |any, k| any | is_young(k));
                group.sync();
                any
            };
            let rotate_pair = |[p, q]: [Sym; 2]| {
                let is_there = p.lt(n) & q.lt(n);
                let add = |sums: Sym, j: Sym| {
                    let [x, y] = [p, q].map(|i| a.get(i, j));
                    Sym::tuple([
                        sums.part(0) + x.abs_squared(),
                        sums.part(1) + y.abs_squared(),
                        Num(sums.part(2)).plus_product(x, y.conj()).0,
                    ])
                };
                let own = group.lanes.fold(
                    [zero, is_there.select(len, 0)],
                    Sym::tuple([nothing.re(), nothing.re(), nothing.0]),
                    add,
                );
                let sums =
                    group.across_team(own, |a, b| Sym::tuple([0, 1, 2].map(|k| (Num(a.part(k)) + Num(b.part(k))).0)));
                let (squares, product) = (sums.parts(), Num(sums.part(2)));
                Rotation::is_needed(squares, product, tolerance).when(|| {
                    let rotation = Rotation::of(squares, product, Sym::boolean(true));
                    // With the longer rows first, clusters of equal values take a third fewer sweeps.
                    let places = [[q, p], [p, q]].map(|[a, b]| squares[1].gt(squares[0]).select(a, b));
                    let store = |j: Sym, pair: [Num; 2]| places.into_iter().zip(pair).for_each(|(i, x)| a.set(i, j, x));
                    group.lanes.update([zero, age], |j| rotation.apply([a.get(p, j), a.get(q, j)]), store);
                    group.lanes.first.eq(0).when(|| store(age, [nothing; 2]));
                });
            };
            let sweep = |[done]: [Sym; 1]| {
                Deal::all().each([zero, rows - 1], |step| {
                    group.teams.in_turns([zero, block_rows], |k, is_inside| {
                        rotate_pair(round_robin(step, k, rows).map(|k| is_inside.select(row(k), n)))
                    });
                    group.sync();
                });
                [done + 1]
            };
            iterate(
                [Sym::bits(Scalar::U32, 0)],
                |[done]| done.lt(sweeps).replace(Sym::boolean(false), is_unsettled),
                sweep,
            );
        })
    })
}
