//! Copies the statements of one function into the one that is being recorded, as often as need be.

use rustc_hash::FxHashMap;

use crate::ir::{Activity, Function, Label, Op, Opening, Part, Place, Root, Stmt, Value, Var};
use crate::trace::{Sym, build};

pub struct Copier<'a> {
    pub source: &'a Function,
    pub activity: &'a Activity<'a>,
    args: &'a [Sym],
    /// What each value and variable of the source is now. A variable is made when it is first met.
    pub values: Vec<Value>,
    pub vars: Vec<Option<Var>>,
    labels: FxHashMap<Label, Label>,
}

impl<'a> Copier<'a> {
    pub fn new(source: &'a Function, activity: &'a Activity<'a>, args: &'a [Sym]) -> Copier<'a> {
        let (values, vars) = (vec![Value(u32::MAX); source.values.len()], vec![None; source.vars.len()]);
        Copier { source, activity, args, values, vars, labels: FxHashMap::default() }
    }

    pub fn sym(&self, value: Value) -> Sym {
        Sym(self.values[value.0 as usize])
    }

    pub fn varies(&self, value: Value) -> bool {
        self.activity.varies(Root::Value(value))
    }

    pub fn var(&mut self, var: Var) -> Root {
        let ty = self.source.vars[var.0 as usize];
        Root::Var(*self.vars[var.0 as usize].get_or_insert_with(|| build(|builder| builder.var(ty))))
    }

    /// The part of another root that a place of the source names.
    pub fn part_of(&self, root: Root, place: &Place) -> Place {
        let renamed =
            |&part: &Part| if let Part::Indexed(index) = part { Part::Indexed(self.sym(index).0) } else { part };
        Place { root, path: place.path.iter().map(renamed).collect() }
    }

    /// Copies a statement, and has `inner` fill each of its blocks.
    pub fn statement<S: AsMut<Self>>(state: &mut S, stmt: &'a Stmt, mut inner: impl FnMut(&mut S, &'a [Stmt])) {
        let it = state.as_mut();
        let opening = match *stmt {
            Stmt::If { cond, .. } => Opening::Then(it.sym(cond).0),
            Stmt::Loop(label, _) => Opening::Loop(it.new_label(label)),
            Stmt::Scope(label, _) => Opening::Scope(it.new_label(label)),
            _ => return it.flat(stmt),
        };
        build(|builder| builder.open(opening));
        inner(state, stmt.blocks()[0]);
        if matches!(stmt, Stmt::If { .. }) {
            build(|builder| builder.otherwise());
            inner(state, stmt.blocks()[1]);
        }
        build(|builder| builder.close());
    }

    fn new_label(&mut self, label: Label) -> Label {
        *self.labels.entry(label).insert_entry(build(|builder| builder.label())).get()
    }

    fn flat(&mut self, stmt: &Stmt) {
        let mut stmt = stmt.clone();
        stmt.operands_mut(|value| *value = self.sym(*value).0);
        match &mut stmt {
            Stmt::Let(_, Op::Load(place)) | Stmt::Store(place, _) => {
                if let Root::Var(var) = place.root {
                    place.root = self.var(var);
                }
            }
            Stmt::Break(label) | Stmt::Continue(label) => *label = self.labels[label],
            _ => {}
        }
        match stmt {
            Stmt::Let(value, Op::Param(k)) => self.values[value.0 as usize] = self.args[k as usize].0,
            Stmt::Let(value, op) => {
                self.values[value.0 as usize] = Sym::define(self.source.ty(value), op).0;
                if self.activity.rule(value).is_some() {
                    build(|builder| builder.hide(self.sym(value).0));
                }
            }
            other => build(|builder| builder.push(other)),
        }
    }
}

impl<'a> AsMut<Copier<'a>> for Copier<'a> {
    fn as_mut(&mut self) -> &mut Copier<'a> {
        self
    }
}
