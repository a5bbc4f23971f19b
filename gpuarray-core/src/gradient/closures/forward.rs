//! Forward mode: the same control flow, with a tangent beside each value and variable that varies.

use super::copy::Copier;
use super::partials::Way;
use super::terms::{Leaves, add_to, assembled, fixed_range, is_zero, load, split, store, zeros};
use crate::ir::{Activity, Function, Op, Place, Root, Stmt, Value, Var};
use crate::trace::{Sym, build};

struct Forward<'a> {
    copier: Copier<'a>,
    params: Vec<Option<Leaves>>,
    /// The array that holds the tangents of each that varies.
    arrays: Vec<u32>,
    values: Vec<Option<Leaves>>,
    vars: Vec<Option<Var>>,
    is_masked: bool,
}

/// Records `source` applied to `args`, and gives its result's tangent. Those of the arrays follow the source's own arrays.
pub fn tangent(
    source: &Function,
    varying: &[bool],
    args: &[Sym],
    params: Vec<Option<Leaves>>,
    is_masked: bool,
) -> Leaves {
    let (activity, of_arrays) = (Activity::new(source, varying), &varying[args.len()..]);
    let number = |array| (of_arrays.len() + of_arrays[..array].iter().filter(|&&varies| varies).count()) as u32;
    let mut forward = Forward {
        copier: Copier::new(source, &activity, args),
        params,
        arrays: (0..of_arrays.len()).map(number).collect(),
        values: vec![None; source.values.len()],
        vars: vec![None; source.vars.len()],
        is_masked,
    };
    forward.block(&source.body);
    forward.of(source.results[0])
}

impl<'a> AsMut<Copier<'a>> for Forward<'a> {
    fn as_mut(&mut self) -> &mut Copier<'a> {
        &mut self.copier
    }
}

impl<'a> Forward<'a> {
    fn of(&self, value: Value) -> Leaves {
        self.values[value.0 as usize].clone().unwrap_or_else(|| zeros(self.copier.source.ty(value)))
    }

    fn block(&mut self, block: &'a [Stmt]) {
        for stmt in block {
            Copier::statement(self, stmt, Forward::block);
            match *stmt {
                Stmt::Let(value, ref op) if self.copier.varies(value) => {
                    self.values[value.0 as usize] = self.operation(value, op, stmt).filter(|it| !is_zero(it));
                }
                Stmt::Store(ref place, value) if self.copier.activity.varies(place.root) => {
                    store(self.place(place), assembled(self.copier.source.ty(value), &self.of(value)));
                }
                _ => {}
            }
        }
    }

    /// Where the tangent of a place is.
    fn place(&mut self, place: &Place) -> Place {
        let ty = self.copier.source.root_type(place.root);
        let root = match place.root {
            Root::Value(whole) => Root::Value(assembled(ty, &self.of(whole)).0),
            Root::Var(var) => {
                Root::Var(*self.vars[var.0 as usize].get_or_insert_with(|| build(|builder| builder.var(ty))))
            }
            Root::Element { array, offset } => {
                Root::Element { array: self.arrays[array as usize], offset: self.copier.sym(offset).0 }
            }
        };
        self.copier.part_of(root, place)
    }

    fn operation(&mut self, value: Value, op: &Op, stmt: &Stmt) -> Option<Leaves> {
        let source = self.copier.source;
        match op {
            Op::Param(k) => self.params[*k as usize].clone(),
            Op::Load(place @ Place { root: Root::Element { .. }, .. }) => {
                Some(split(load(self.place(place)), self.is_masked))
            }
            Op::Load(place) if matches!(place.root, Root::Var(_)) || fixed_range(source, place).is_none() => {
                Some(split(load(self.place(place)), true))
            }
            _ => {
                let mut total = zeros(source.ty(value));
                for (k, operand) in stmt.operands().into_iter().enumerate() {
                    if let Some(tangent) = &self.values[operand.0 as usize] {
                        add_to(&mut total, &self.copier.carry(stmt, k, tangent, Way::Forward));
                    }
                }
                Some(total)
            }
        }
    }
}
