//! What reversing a loop needs to know of its variables.

use rustc_hash::FxHashMap;

use crate::ir::{
    Activity, Binary, Function, Label, Op, Place, Root, Stmt, Value, Var, any_statement, for_each_statement,
};

#[derive(Default)]
pub struct Loop {
    /// The variables that it uses and that are also used outside it, and those of them that it writes.
    pub shared: Vec<Var>,
    pub carried: Vec<Var>,
    /// Those that live only in a round, and not in an inner loop alone.
    pub own: Vec<Var>,
    /// Whether it only adds to the carried variables that vary. Every round then sees the same cotangents, so the rounds may
    /// be reversed in any order.
    pub only_adds: bool,
}

/// Each loop by its label. The function itself counts as the loop `None`.
pub type Loops = FxHashMap<Option<Label>, Loop>;

/// The variable that a statement reads or writes.
fn var_of(stmt: &Stmt) -> Option<Var> {
    match stmt {
        Stmt::Let(_, Op::Load(Place { root: Root::Var(var), .. }))
        | Stmt::Store(Place { root: Root::Var(var), .. }, _) => Some(*var),
        _ => None,
    }
}

/// Narrows each variable's list of the loops that hold all its uses.
fn find_homes(block: &[Stmt], around: &mut Vec<Label>, homes: &mut [Option<Vec<Label>>]) {
    for stmt in block {
        if let Some(var) = var_of(stmt) {
            let home = homes[var.0 as usize].get_or_insert_with(|| around.clone());
            home.truncate(home.iter().zip(&*around).take_while(|(a, b)| a == b).count());
        }
        let depth = around.len();
        around.extend(if let Stmt::Loop(label, _) = stmt { Some(*label) } else { None });
        stmt.blocks().into_iter().for_each(|inner| find_homes(inner, around, homes));
        around.truncate(depth);
    }
}

pub fn loops(function: &Function, activity: &Activity) -> Loops {
    let (mut homes, mut uses) = (vec![None; function.vars.len()], vec![0; function.values.len()]);
    find_homes(&function.body, &mut Vec::new(), &mut homes);
    for_each_statement(&function.body, &mut |stmt| stmt.operands().iter().for_each(|it| uses[it.0 as usize] += 1));
    let mut loops = Loops::from_iter([(None, Loop::default())]);
    for_each_statement(&function.body, &mut |stmt| {
        let Stmt::Loop(label, body) = stmt else { return };
        let it = loops.entry(Some(*label)).or_default();
        for_each_statement(body, &mut |stmt| {
            let var = var_of(stmt).filter(|var| !homes[var.0 as usize].iter().flatten().any(|home| home == label));
            it.shared.extend(var.filter(|var| !it.shared.contains(var)));
            it.carried.extend(var.filter(|var| matches!(stmt, Stmt::Store(..)) && !it.carried.contains(var)));
        });
        let mut varying = it.carried.iter().filter(|&&var| activity.varies(Root::Var(var)));
        it.only_adds = varying.all(|&var| Sum { var, activity, uses: &uses }.is_all_of(body));
    });
    for (var, home) in (0..).map(Var).zip(&homes) {
        home.iter().for_each(|home| loops.entry(home.last().copied()).or_default().own.push(var));
    }
    loops
}

/// A variable that may be a running total.
struct Sum<'a> {
    var: Var,
    activity: &'a Activity<'a>,
    /// How often each value is read.
    uses: &'a [usize],
}

impl Sum<'_> {
    /// Whether a block does nothing with the variable but load a part, add to that, and store it back.
    fn is_all_of(&self, block: &[Stmt]) -> bool {
        let mut loaded: Option<(Value, &Place)> = None;
        let is_allowed = block.iter().all(|stmt| match stmt {
            Stmt::Let(value, Op::Load(place)) if var_of(stmt) == Some(self.var) => {
                loaded.replace((*value, place)).is_none()
            }
            Stmt::Store(place, sum) if var_of(stmt) == Some(self.var) => {
                loaded.take().is_some_and(|(old, from)| from == place && self.adds_to(*sum, old))
            }
            _ if loaded.is_some() => !any_statement(std::slice::from_ref(stmt), &|it| var_of(it) == Some(self.var)),
            _ => stmt.blocks().into_iter().all(|inner| self.is_all_of(inner)),
        });
        is_allowed && loaded.is_none()
    }

    /// Whether `sum` is `old` plus something else, and nothing else reads either.
    fn adds_to(&self, sum: Value, old: Value) -> bool {
        self.uses[sum.0 as usize] == 1
            && (sum == old
                || match self.activity.definition(sum) {
                    Some(&Op::Binary(Binary::Add, a, b)) => self.adds_to(a, old) || self.adds_to(b, old),
                    Some(&(Op::Binary(Binary::Sub, a, _) | Op::Fma(_, _, a))) => self.adds_to(a, old),
                    _ => false,
                })
    }
}
