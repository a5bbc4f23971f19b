//! Splits variables into their scalars, and removes those that nothing needs.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Builder, Function, Op, Part, Place, Root, Stmt, Value, Var, each_statement, for_each_statement};
use crate::element::Type;

/// The most scalars that a variable is split into.
const MOST_SCALARS: usize = 256;

impl Function {
    /// The variables and values that are indexed by something other than a constant.
    pub fn indexed_roots(&self) -> FxHashSet<Root> {
        let mut roots = FxHashSet::default();
        for_each_statement(&self.body, &mut |stmt| {
            if let Stmt::Let(_, Op::Load(place)) | Stmt::Store(place, _) = stmt
                && !matches!(place.root, Root::Element { .. })
                && place.path.iter().any(|part| matches!(part, Part::Indexed(_)))
            {
                roots.insert(place.root);
            }
        });
        roots
    }

    /// The function without the variables, parameters and arrays that nothing needs, and which of the last two are left.
    pub(crate) fn trimmed(&self) -> (Function, Vec<usize>) {
        let (mut function, params) = (self.clone(), self.params.len());
        drop_unread(&mut function, &self.results);
        super::prune::prune(&mut function);
        let mut kept = Vec::new();
        each_operand(&mut function.body, params, &mut |number, first| kept.push(first + *number as usize));
        kept.sort_unstable();
        kept.dedup();
        let before = |operand: usize| kept.partition_point(|&it| it < operand);
        let renumber =
            &mut |number: &mut u32, first| *number = (before(first + *number as usize) - before(first)) as u32;
        each_operand(&mut function.body, params, renumber);
        function.params = kept[..before(params)].iter().map(|&k| self.params[k]).collect();
        function.arrays = kept[before(params)..].iter().map(|&k| self.arrays[k - params]).collect();
        (function, kept)
    }
}

/// Visits the number of each parameter and array that is used, with the place of the first of its kind among the operands.
fn each_operand(block: &mut [Stmt], params: usize, each: &mut impl FnMut(&mut u32, usize)) {
    each_statement(block, &mut |stmt| match stmt {
        Stmt::Let(_, Op::Param(number)) => each(number, 0),
        Stmt::Let(_, Op::Load(Place { root: Root::Element { array, .. }, .. }) | Op::Atomic { array, .. }) => {
            each(array, params)
        }
        _ => {}
    });
}

/// The function with a variable for each scalar of its small structs and arrays, if it has any that are never indexed.
pub(super) fn split(function: &Function) -> Option<Function> {
    let (indexed, mut builder) = (function.indexed_roots(), Builder::like(function));
    let mut first_scalars = FxHashMap::default();
    for (var, &ty) in (0..).map(Var).zip(&function.vars) {
        if ty.scalar().is_none() && ty.scalar_count() <= MOST_SCALARS && !indexed.contains(&Root::Var(var)) {
            first_scalars.insert(var, builder.function.vars.len());
            builder.function.vars.extend(ty.leaves().iter().map(|leaf| leaf.scalar.ty()));
        }
    }
    if first_scalars.is_empty() {
        return None;
    }
    let mut split = Function { vars: builder.function.vars, ..function.clone() };
    let body = Splitter { source: function, first_scalars, types: &mut split.values }.block(&function.body);
    Some(Function { body, ..split })
}

struct Splitter<'a> {
    source: &'a Function,
    /// The number of the first new variable for each that is split.
    first_scalars: FxHashMap<Var, usize>,
    types: &'a mut Vec<Type>,
}

impl Splitter<'_> {
    fn block(&mut self, block: &[Stmt]) -> Vec<Stmt> {
        let mut out = Vec::with_capacity(block.len());
        for stmt in block {
            match stmt {
                Stmt::Let(value, Op::Load(place)) if self.start(place).is_some() => {
                    self.load(&mut out, *value, self.start(place).expect("it is split"))
                }
                Stmt::Store(place, value) if self.start(place).is_some() => {
                    self.store(&mut out, *value, self.start(place).expect("it is split"))
                }
                Stmt::If { cond, then, otherwise } => {
                    out.push(Stmt::If { cond: *cond, then: self.block(then), otherwise: self.block(otherwise) })
                }
                Stmt::Loop(label, body) => out.push(Stmt::Loop(*label, self.block(body))),
                Stmt::Scope(label, body) => out.push(Stmt::Scope(*label, self.block(body))),
                _ => out.push(stmt.clone()),
            }
        }
        out
    }

    /// The number of the new variable at which a place starts.
    fn start(&self, place: &Place) -> Option<usize> {
        let Root::Var(var) = place.root else { return None };
        Some(self.first_scalars.get(&var)? + self.source.scalars_before(place))
    }

    /// A new value for each part of one, with the number of its first variable.
    fn parts(&mut self, whole: Value, first: usize) -> Vec<(Value, usize)> {
        let ty = self.types[whole.0 as usize];
        let part = |k| {
            self.types.push(ty.part(k).0);
            (Value(self.types.len() as u32 - 1), first + ty.scalars_before(k))
        };
        (0..ty.part_count()).map(part).collect()
    }

    fn load(&mut self, out: &mut Vec<Stmt>, value: Value, first: usize) {
        if self.types[value.0 as usize].scalar().is_some() {
            return out.push(Stmt::Let(value, Op::Load(Root::Var(Var(first as u32)).into())));
        }
        let parts = self.parts(value, first);
        parts.iter().for_each(|&(part, first)| self.load(out, part, first));
        out.push(Stmt::Let(value, Op::Make(parts.iter().map(|part| part.0).collect())));
    }

    fn store(&mut self, out: &mut Vec<Stmt>, value: Value, first: usize) {
        if self.types[value.0 as usize].scalar().is_some() {
            return out.push(Stmt::Store(Root::Var(Var(first as u32)).into(), value));
        }
        for (k, (part, first)) in (0..).zip(self.parts(value, first)) {
            let place = Place { root: Root::Value(value), path: smallvec::smallvec![Part::Fixed(k)] };
            out.push(Stmt::Let(part, Op::Load(place)));
            self.store(out, part, first);
        }
    }
}

/// Removes the stores to each variable that no result and no effect depends on, even if it is read to be stored again.
pub(super) fn drop_unread(function: &mut Function, results: &[Value]) {
    let mut sources = FxHashMap::<Root, Vec<Root>>::default();
    let mut waiting: Vec<Root> = results.iter().copied().map(Root::Value).collect();
    for_each_statement(&function.body, &mut |stmt| {
        let reader = match stmt {
            Stmt::Let(value, op) if !op.has_effect() => sources.entry(Root::Value(*value)).or_default(),
            Stmt::Store(Place { root: var @ Root::Var(_), .. }, _) => sources.entry(*var).or_default(),
            _ => &mut waiting,
        };
        reader.extend(stmt.operands().into_iter().map(Root::Value));
        if let Stmt::Let(_, Op::Load(Place { root: var @ Root::Var(_), .. })) = stmt {
            reader.push(*var);
        }
    });
    while let Some(needed) = waiting.pop() {
        waiting.extend(sources.remove(&needed).unwrap_or_default());
    }
    drop_stores(&mut function.body, &|root| matches!(root, Root::Var(_)) && sources.contains_key(root));
}

fn drop_stores(block: &mut Vec<Stmt>, is_unread: &impl Fn(&Root) -> bool) {
    block.retain_mut(|stmt| {
        stmt.blocks_mut().into_iter().flatten().for_each(|inner| drop_stores(inner, is_unread));
        !matches!(stmt, Stmt::Store(place, _) if is_unread(&place.root))
    });
}
