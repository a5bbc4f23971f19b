//! Matrices that fit in one thread's registers. Each algorithm is a map over the batch, with every loop but Jacobi's unrolled.

use std::sync::Arc;

use super::failure::{Failure, Place};
use super::matrices::Matrices;
use super::number::{Num, Reflection, Rotation, epsilon, exponent_of};
use crate::Result;
use crate::element::{Scalar, Type};
use crate::expr::mapping;
use crate::graph::Node;
use crate::ir::{Binary, Math};
use crate::layout::{Layout, Shape, Walk};
use crate::trace::{Closure, Sym, iterate, recalled};

/// The most rows or columns for elimination, and for reflections and rotations, whose code is longer.
pub const MAX_ELIMINATED: usize = 6;
pub const MAX_TURNED: usize = 4;
const MAX_SWEEPS: u64 = 30;

type Rows = Vec<Vec<Num>>;

fn transposed(a: &Rows) -> Rows {
    (0..a[0].len()).map(|j| a.iter().map(|row| row[j]).collect()).collect()
}

fn each(a: &Rows, each: impl Fn(Num) -> Num) -> Rows {
    a.iter().map(|row| row.iter().copied().map(&each).collect()).collect()
}

fn identity(like: Num, [rows, columns]: [usize; 2]) -> Rows {
    (0..rows).map(|i| (0..columns).map(|j| like.like(f64::from(i == j))).collect()).collect()
}

fn packed(a: &Rows) -> Sym {
    Sym::make(Type::array(a[0][0].0.ty(), a.len() * a[0].len()), a.iter().flatten().map(|x| x.0))
}

fn unpacked(all: Sym, columns: usize) -> Rows {
    let elements: Vec<Num> = (0..all.ty().part_count()).map(|k| Num(all.part(k))).collect();
    elements.chunks(columns).map(<[Num]>::to_vec).collect()
}

/// The operands that give a thread its matrix: one element if it lies so in memory, and otherwise a view for each place, which fuses.
fn operands(a: &Matrices) -> Result<Vec<Arc<Node>>> {
    let [count, rows, columns] = a.shape();
    if a.node.in_memory().is_some_and(|(_, layout)| layout.is_dense(&a.node.shape)) {
        let whole = Node::reshape(&a.node, Shape::of(&[count * rows * columns]), a.at)?;
        return Ok(vec![Node::reinterpret(&whole, Type::array(a.ty(), rows * columns), a.at)?]);
    }
    let view = |k| {
        Node::view(&a.node, Shape::of(&[count]), &[Walk::whole(0), Walk::fixed(k / columns), Walk::fixed(k % columns)])
    };
    Ok((0..rows * columns).map(view).collect())
}

/// The matrices that `body` makes from each of the inputs', which have so many `columns`. It may depend only on `variant`.
fn apply<'a, const I: usize, const O: usize>(
    inputs: [&Matrices<'a>; I],
    columns: [usize; O],
    variant: usize,
    body: impl Fn([Rows; I], Place) -> [Rows; O] + Copy + 'static,
) -> Result<[Matrices<'a>; O]> {
    let (first, groups) = (inputs[0], inputs.iter().map(|input| operands(input)).collect::<Result<Vec<_>>>()?);
    let (count, at) = (first.shape()[0], first.at);
    let all = [vec![Node::flat_index(Shape::of(&[count]))], groups.concat()].concat();
    let variant = inputs.iter().fold(2 * variant + usize::from(count > 1), |key, input| 8 * key + input.shape()[2]);
    let closure = Closure::trace(&Vec::from_iter(all.iter().map(|node| node.ty)), at, |args| {
        recalled(body, Some(variant), || {
            let mut rest = args[1..].iter().copied();
            let matrices = std::array::from_fn(|k| {
                let own: Vec<Sym> = rest.by_ref().take(groups[k].len()).collect();
                let whole =
                    if own[0].ty() == first.ty() { Sym::make(Type::array(first.ty(), own.len()), own) } else { own[0] };
                unpacked(whole, inputs[k].shape()[2])
            });
            Sym::tuple(body(matrices, Place((count > 1).then_some(args[0]))).each_ref().map(packed))
        })
    })?;
    let results = Node::map(closure, all, at)?;
    let parts = (0..O).map(|k| mapping([&results], at, |[all]| all.part(k))).collect::<Result<Vec<_>>>()?;
    Ok(std::array::from_fn(|k| {
        let shape = Shape::of(&[count, parts[k].ty.part_count() / columns[k], columns[k]]);
        first.with(Node::stored_as(&parts[k], shape, parts[k].ty.part(0).0, Layout::dense(&shape)))
    }))
}

/// Makes the first columns upper triangular, by partial pivoting. A row that moves down is negated, which keeps the determinant.
fn eliminate(a: &mut Rows) {
    for c in 0..a.len() {
        let (above, below) = a.split_at_mut(c + 1);
        let top = &mut above[c][c..];
        for row in below.iter_mut() {
            let is_larger = row[c].size().gt(top[0].size());
            for (x, y) in top.iter_mut().zip(&mut row[c..]) {
                (*x, *y) = (y.if_else(is_larger, *x), (-*x).if_else(is_larger, *y));
            }
        }
        for row in below {
            let multiplier = -row[c].over_pivot(top[0]);
            row[c..].iter_mut().zip(&*top).skip(1).for_each(|(y, &x)| *y = y.plus_product(multiplier, x));
        }
    }
}

/// Solves with the upper triangle of `a`.
fn substitute(a: &Rows, mut x: Rows, place: Place) -> Rows {
    place.check((0..x.len()).fold(Sym::boolean(true), |all, k| all & !a[k][k].is_zero()), Failure::Singular);
    for (i, j) in (0..x.len()).rev().flat_map(|i| (0..x[0].len()).map(move |j| (i, j))).collect::<Vec<_>>() {
        x[i][j] = (i + 1..x.len()).fold(x[i][j], |rest, k| rest.plus_product(-a[i][k], x[k][j])) / a[i][i];
    }
    x
}

pub fn solve<'a>(a: &Matrices<'a>, b: &Matrices<'a>) -> Result<Matrices<'a>> {
    let [x] = apply([a, b], [b.shape()[2]], 0, |[mut a, b], place| {
        a.iter_mut().zip(b).for_each(|(row, more)| row.extend(more));
        eliminate(&mut a);
        [substitute(&a, a.iter().map(|row| row[a.len()..].to_vec()).collect(), place)]
    })?;
    Ok(x)
}

pub fn pivots<'a>(a: &Matrices<'a>) -> Result<Matrices<'a>> {
    let [pivots] = apply([a], [a.shape()[2]], 0, |[mut a], _| {
        eliminate(&mut a);
        [vec![(0..a.len()).map(|k| a[k][k]).collect()]]
    })?;
    Ok(pivots)
}

pub fn solve_triangular<'a>(a: &Matrices<'a>, b: &Matrices<'a>, is_lower: bool) -> Result<Matrices<'a>> {
    let [x] = apply([a, b], [b.shape()[2]], is_lower.into(), move |[mut a, mut b], place| {
        if !is_lower {
            return [substitute(&a, b, place)];
        }
        a.iter_mut().for_each(|row| row.reverse());
        a.reverse();
        b.reverse();
        [substitute(&a, b, place).into_iter().rev().collect()]
    })?;
    Ok(x)
}

pub fn cholesky<'a>(a: &Matrices<'a>) -> Result<Matrices<'a>> {
    let [lower] = apply([a], [a.shape()[2]], 0, |[a], place| {
        let (mut l, mut is_definite) = (each(&a, |x| x.like(0.0)), Sym::boolean(true));
        for (i, j) in (0..a.len()).flat_map(|i| (0..=i).map(move |j| (i, j))) {
            let rest = (0..j).fold(a[i][j], |rest, k| rest.plus_product(-l[i][k], l[j][k].conj()));
            l[i][j] = if i > j { rest / Num(l[j][j].re()) } else { Num::real(rest.0.ty(), rest.re().math(Math::Sqrt)) };
            is_definite = if i > j { is_definite } else { is_definite & rest.re().gt(0) };
        }
        place.check(is_definite, Failure::Indefinite);
        [l]
    })?;
    Ok(lower)
}

fn bound(elements: impl IntoIterator<Item = Num>) -> Sym {
    elements.into_iter().map(Num::bound).reduce(|a, b| a.binary(Binary::Max, b)).expect("a matrix is not empty")
}

/// The sum of the first times the second's conjugate.
fn dot(p: &[Num], q: &[Num]) -> Num {
    p.iter().zip(q).fold(p[0].like(0.0), |sum, (&x, y)| sum.plus_product(x, y.conj()))
}

/// The columns of Q and of R, from those of a matrix.
fn reflect(columns: &Rows) -> [Rows; 2] {
    let exponents: Vec<Sym> = columns.iter().map(|column| exponent_of(bound(column.iter().copied()))).collect();
    let scaled = |a: &Rows, sign: fn(Sym) -> Sym| -> Rows {
        a.iter().zip(&exponents).map(|(column, &by)| column.iter().map(|x| x.scaled(sign(by))).collect()).collect()
    };
    let (mut r, len, mut reflections) = (scaled(columns, |by| -by), columns[0].len(), Vec::new());
    let turn = |column: &mut [Num], v: &[Num], tau: Num| {
        let amount = -(tau * dot(column, v));
        column.iter_mut().zip(v).for_each(|(x, &v)| *x = x.plus_product(amount, v));
    };
    for c in 0..len.min(r.len()) {
        let (first, rest) = (r[c][c], r[c][c + 1..].to_vec());
        let Reflection { head, tau, factor } =
            Reflection::of(first, rest.iter().fold(first.re().like(0.0), |sum, x| sum + x.abs_squared()));
        let v: Vec<Num> = [first.like(1.0)].into_iter().chain(rest.iter().map(|&x| x * factor)).collect();
        r[c + 1..].iter_mut().for_each(|column| turn(&mut column[c..], &v, tau.conj()));
        r[c][c..].fill(first.like(0.0));
        r[c][c] = head;
        reflections.push((v, tau));
    }
    let mut q = identity(r[0][0], [reflections.len(), len]);
    for (c, (v, tau)) in reflections.iter().enumerate().rev() {
        q[c..].iter_mut().for_each(|column| turn(&mut column[c..], v, *tau));
    }
    r.iter_mut().for_each(|column| column.truncate(q.len()));
    [q, scaled(&r, |by| by)]
}

pub fn qr<'a>(a: &Matrices<'a>) -> Result<[Matrices<'a>; 2]> {
    let [_, m, n] = a.shape();
    apply([a], [m.min(n), n], 0, |[a], _| reflect(&transposed(&a)).each_ref().map(transposed))
}

/// The matrix scaled to about 1, and the exponent that undoes that.
fn normalised(a: &Rows, place: Place) -> (Rows, Sym) {
    let bound = bound(a.iter().flatten().copied());
    place.check(bound.lt(f64::INFINITY), Failure::NotFinite);
    (each(a, |x| x.scaled(-exponent_of(bound))), exponent_of(bound))
}

/// Lets `turn` rotate each pair of rows of `a` beside the identity, until it says of none that it did.
fn sweep(mut a: Rows, place: Place, turn: impl Fn(&mut Rows, [usize; 2]) -> Sym) -> Rows {
    let (n, like) = (a.len(), a[0][0]);
    a.iter_mut().zip(identity(like, [n; 2])).for_each(|(row, more)| row.extend(more));
    let (width, start) = (a[0].len(), [packed(&a), Sym::bits(Scalar::U32, 0), Sym::boolean(true)]);
    let once = |[all, sweeps, _]: [Sym; 3]| {
        let (mut a, pairs) = (unpacked(all, width), (0..n).flat_map(|q| (0..q).map(move |p| [p, q])));
        let has_turned = pairs.fold(Sym::boolean(false), |any, pair| any | turn(&mut a, pair));
        [packed(&a), sweeps + 1, has_turned]
    };
    let [all, _, has_turned] = iterate(start, |[_, sweeps, has_turned]| has_turned & sweeps.lt(MAX_SWEEPS), once);
    place.check(!has_turned, Failure::Unconverged);
    unpacked(all, width)
}

fn rotate_rows(a: &mut Rows, [p, q]: [usize; 2], rotation: Rotation) {
    (0..a[p].len()).for_each(|j| [a[p][j], a[q][j]] = rotation.apply([a[p][j], a[q][j]]));
}

/// Puts rows in the order of their keys, which come first.
fn sort(rows: &mut Rows, precedes: fn(Sym, Sym) -> Sym) {
    for k in (1..rows.len()).rev().flat_map(|end| 0..end) {
        let ([a, b], moves) = ([k, k + 1].map(|k| rows[k].clone()), precedes(rows[k + 1][0].0, rows[k][0].0));
        [rows[k], rows[k + 1]] =
            [(&b, &a), (&a, &b)].map(|(new, old)| new.iter().zip(old).map(|(x, &y)| x.if_else(moves, y)).collect());
    }
}

/// The eigenvalues as a row, and their vectors.
pub fn eigh<'a>(a: &Matrices<'a>) -> Result<[Matrices<'a>; 2]> {
    apply([a], [a.shape()[2]; 2], 0, |[lower], place| {
        let (n, real) = (lower.len(), |x: Num| Num::real(x.0.ty(), x.re()));
        let element = |i: usize, j: usize| {
            if i == j {
                real(lower[i][i])
            } else if i > j {
                lower[i][j]
            } else {
                lower[j][i].conj()
            }
        };
        let (a, exponent) = normalised(&(0..n).map(|i| (0..n).map(|j| element(i, j)).collect()).collect(), place);
        let a = sweep(a, place, |a, [p, q]| {
            let (diagonal, product) = ([p, q].map(|k| a[k][k].re()), a[p][q]);
            let (epsilon, [first, second]) = (epsilon(diagonal[0].scalar()), diagonal.map(|x| x.math(Math::Abs)));
            let is_needed = product.size().gt(first.binary(Binary::Min, second) * epsilon + epsilon.powi(3));
            let rotation = Rotation::of(diagonal, product, is_needed);
            rotate_rows(a, [p, q], rotation);
            a.iter_mut().for_each(|row| [row[p], row[q]] = rotation.conj().apply([row[p], row[q]]));
            [a[p][q], a[q][p], a[p][p], a[q][q]] = [product.like(0.0), product.like(0.0), real(a[p][p]), real(a[q][q])];
            is_needed
        });
        let mut pairs: Rows = (0..n).map(|k| [&[Num(a[k][k].re()).scaled(exponent)], &a[k][n..]].concat()).collect();
        sort(&mut pairs, Sym::lt);
        let columns = transposed(&pairs);
        [columns[..1].to_vec(), each(&columns[1..].to_vec(), Num::conj)]
    })
}

/// U, the singular values as a row, and the adjoint of V, of matrices that are not wide.
pub fn svd<'a>(a: &Matrices<'a>) -> Result<[Matrices<'a>; 3]> {
    apply([a], [a.shape()[2]; 3], 0, |[a], place| {
        let (m, (a, exponent)) = (a.len(), normalised(&a, place));
        let mut rows = sweep(transposed(&a), place, |a, [p, q]| {
            let (squares, product) = ([p, q].map(|k| dot(&a[k][..m], &a[k][..m]).re()), dot(&a[p][..m], &a[q][..m]));
            let is_needed = Rotation::is_needed(squares, product, squares[0].like(4.0 * epsilon(squares[0].scalar())));
            rotate_rows(a, [p, q], Rotation::of(squares, product, is_needed));
            is_needed
        });
        for row in &mut rows {
            let by = exponent_of(bound(row[..m].iter().copied()));
            let scaled: Vec<Num> = row[..m].iter().map(|x| x.scaled(-by)).collect();
            row.insert(0, Num(dot(&scaled, &scaled).re().math(Math::Sqrt)).scaled(by + exponent));
        }
        sort(&mut rows, Sym::gt);
        // The columns are orthogonal already, but some may be zero, and Q has a direction for those too.
        let [q, r] = reflect(&rows.iter().map(|row| row[1..=m].to_vec()).collect());
        let u: Rows = q
            .iter()
            .enumerate()
            .map(|(k, column)| column.iter().map(|&x| (-x).if_else(r[k][k].re().lt(0), x)).collect())
            .collect();
        let vh = rows.iter().map(|row| row[m + 1..].iter().map(|x| x.conj()).collect()).collect();
        [transposed(&u), transposed(&rows)[..1].to_vec(), vh]
    })
}
