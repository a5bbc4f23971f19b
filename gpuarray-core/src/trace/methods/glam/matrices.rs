//! The methods of glam's matrices. A method that glam lacks for the size is some trait's, and is refused.

use super::super::conversions::{from_scalars, scalars};
use super::super::{Invocation, Method as M};
use super::vectors::classify;
use super::{items, quaternions};
use crate::element::Type;
use crate::ir::Math;
use crate::trace::arrays::item_of_local;
use crate::trace::{Handle, Sym};

/// The entries of a matrix, by column and then by row.
type Columns = Vec<Vec<Sym>>;

fn columns(matrix: Sym) -> Columns {
    items(matrix).into_iter().map(items).collect()
}

/// The matrix of type `ty` that has `entry(column, row)`.
fn tabulate(ty: Type, entry: impl Fn(usize, usize) -> Sym) -> Sym {
    let size = ty.part_count();
    from_scalars(ty, &mut (0..size * size).map(|k| entry(k / size, k % size)))
}

/// The identity, with `block` in its first rows and columns.
fn embed(ty: Type, block: &[Vec<Sym>]) -> Sym {
    let unit = |column, row| block[0][0].like(if column == row { 1.0 } else { 0.0 });
    tabulate(ty, |column, row| {
        block.get(column).and_then(|it| it.get(row)).copied().unwrap_or_else(|| unit(column, row))
    })
}

/// The first columns times as many numbers.
fn apply(columns: &[Vec<Sym>], vector: &[Sym]) -> Vec<Sym> {
    let row = |row: usize| columns.iter().zip(vector).map(|(column, &x)| column[row] * x).reduce(|a, b| a + b);
    (0..columns.len()).filter_map(row).collect()
}

/// A matrix times a vector or a matrix.
pub(super) fn product(a: Sym, b: Sym) -> Sym {
    match b.ty().part(0).0.scalar() {
        Some(_) => Sym::make(b.ty(), apply(&columns(a), &items(b))),
        None => Sym::make(b.ty(), Vec::from_iter(items(b).into_iter().map(|column| product(a, column)))),
    }
}

/// The signed determinant of what is left without one column and one row.
fn cofactor(columns: &[Vec<Sym>], column: usize, row: usize) -> Sym {
    let without = |(_, entries): (usize, &Vec<Sym>)| [&entries[..row], &entries[row + 1..]].concat();
    let minor = determinant(&Vec::from_iter(columns.iter().enumerate().filter(|(k, _)| *k != column).map(without)));
    if (column + row).is_multiple_of(2) { minor } else { -minor }
}

fn determinant(columns: &[Vec<Sym>]) -> Sym {
    let terms = (0..columns.len()).filter(|_| columns.len() > 1).map(|row| columns[0][row] * cofactor(columns, 0, row));
    terms.reduce(|a, b| a + b).unwrap_or(columns[0][0])
}

/// A turn in the plane from axis `from` towards the next, which wraps round among three.
fn turn(ty: Type, from: usize, angle: Sym) -> Sym {
    let (to, sin, cos) = ((from + 1) % 3, angle.math(Math::Sin), angle.math(Math::Cos));
    tabulate(ty, |column, row| match (column, row) {
        _ if (column, row) == (from, to) => sin,
        _ if (column, row) == (to, from) => -sin,
        _ if column == row && (row == from || row == to) => cos,
        _ => angle.like(if column == row { 1.0 } else { 0.0 }),
    })
}

fn constructor(method: M, args: &[Sym], ty: Type) -> Option<Sym> {
    let (x, size) = (args[0], ty.part_count());
    let diagonal = |entries: Vec<Sym>| {
        let column =
            |k: usize| (0..entries.len()).map(|row| if row == k { entries[k] } else { entries[k].like(0.0) }).collect();
        embed(ty, &Vec::from_iter((0..entries.len()).map(column)))
    };
    Some(match method {
        M::from_cols | M::from_cols_array | M::from_cols_array_2d => {
            from_scalars(ty, &mut args.iter().copied().flat_map(scalars))
        }
        M::from_diagonal => diagonal(items(x)),
        M::from_angle if size < 4 => turn(ty, 0, x),
        _ if size < 3 => return None,
        M::from_scale => diagonal(items(x)),
        M::from_rotation_x => turn(ty, 1, x),
        M::from_rotation_y => turn(ty, 2, x),
        M::from_rotation_z => turn(ty, 0, x),
        M::from_quat => embed(ty, &quaternions::rotation(x.parts())),
        M::from_axis_angle => embed(ty, &quaternions::rotation(quaternions::about(x.parts(), args[1]))),
        M::from_translation => tabulate(ty, |column, row| match (column + 1 == size, row + 1 == size) {
            (true, false) => x.part(row),
            _ => x.part(0).like(if column == row { 1.0 } else { 0.0 }),
        }),
        _ => return None,
    })
}

pub fn trace(call: Invocation) -> Option<Handle> {
    let (args, result, name) = (call.syms(), call.result(), call.method.name());
    if name.starts_with("from_") {
        return constructor(call.method, &args, result).map(Handle::from);
    }
    let (x, y, all) = (args[0], args[args.len() - 1], columns(args[0]));
    let (size, transposed) = (all.len(), || tabulate(x.ty(), |column, row| all[row][column]));
    let has_size = |less: usize| name.ends_with(char::from(b'0' + (size - less) as u8));
    // A point has a last coordinate of 1, and a direction has none.
    let homogeneous = |is_point: bool| {
        let linear = apply(&all, &items(y));
        Vec::from_iter((0..size).map(|row| if is_point { linear[row] + all[size - 1][row] } else { linear[row] }))
    };
    let value = match call.method {
        M::to_cols_array | M::to_cols_array_2d => from_scalars(result, &mut scalars(x).into_iter()),
        M::col => item_of_local(x.into(), y).sym(),
        M::row => item_of_local(transposed().into(), y).sym(),
        M::transpose => transposed(),
        M::determinant => determinant(&all),
        M::inverse => {
            let scale = all[0][0].like(1.0) / determinant(&all);
            tabulate(result, |column, row| cofactor(&all, row, column) * scale)
        }
        M::is_finite | M::is_nan => classify(call.method, scalars(x))?,
        M::mul_vec2 | M::mul_vec3 | M::mul_vec4 | M::mul_mat2 | M::mul_mat3 | M::mul_mat4 if has_size(0) => {
            product(x, y)
        }
        M::transform_point2 | M::transform_point3 if has_size(1) => {
            from_scalars(result, &mut homogeneous(true).into_iter())
        }
        M::transform_vector2 | M::transform_vector3 if has_size(1) => {
            from_scalars(result, &mut homogeneous(false).into_iter())
        }
        M::project_point3 if has_size(1) => {
            let point = homogeneous(true);
            from_scalars(result, &mut point.iter().map(|&it| it / point[3]))
        }
        _ => return None,
    };
    Some(value.into())
}
