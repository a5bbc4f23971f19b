//! Turns a function's prints into writes to a log in device memory.

use super::for_each_statement;
use super::{Action, Atomic, Builder, Compare, Function, Interned, Op, Opening, Part, Place, Print, Root, Stmt, Value};
use crate::element::{Scalar, Type};

/// The most lines that one call of a closure or kernel shows.
pub(crate) const MAX_LINES: u32 = 1000;

/// The arrays of a log, which come before a function's own: the count of lines, and the lines.
pub(crate) const LOG_ARRAYS: usize = 2;

/// A function that writes a log.
pub(crate) struct Logging {
    pub function: Interned,
    pub prints: Vec<Print>,
    /// A position among `prints`, and then the arguments of each. Only those at that position mean anything.
    pub line: Type,
}

fn as_print(stmt: &Stmt) -> Option<(Print, Value)> {
    match stmt {
        Stmt::Let(_, Op::Host(Action::Print(print), operands)) => Some((*print, operands[0])),
        _ => None,
    }
}

impl Builder {
    fn replace_prints(&mut self, block: Vec<Stmt>, replace: &dyn Fn(&mut Builder, Print, Value)) -> Vec<Stmt> {
        let outer = std::mem::take(&mut self.function.body);
        for mut stmt in block {
            if let Some((print, arguments)) = as_print(&stmt) {
                replace(self, print, arguments);
                continue;
            }
            for inner in stmt.blocks_mut().into_iter().flatten() {
                *inner = self.replace_prints(std::mem::take(inner), replace);
            }
            self.push(stmt);
        }
        std::mem::replace(&mut self.function.body, outer)
    }

    /// Adds a line if there is room. The count stops just past the limit, so that it cannot wrap.
    fn log(&mut self, position: u32, arguments: Value) {
        let offset = self.constant(Scalar::U64, 0);
        let [one, most, past, which] =
            [1, MAX_LINES, MAX_LINES + 1, position].map(|n| self.constant(Scalar::U32, n.into()));
        let slot = self.define(Type::U32, Op::Atomic { op: Atomic::Add, array: 0, offset, value: one });
        let has_room = self.define(Type::BOOL, Op::Compare(Compare::Lt, slot, most));
        self.open(Opening::Then(has_room));
        let root = Root::Element { array: 1, offset: self.define(Type::U64, Op::Cast(slot)) };
        for (part, value) in [(0, which), (position + 1, arguments)] {
            self.push(Stmt::Store(Place { root, path: smallvec::smallvec![Part::Fixed(part)] }, value));
        }
        self.otherwise();
        self.define(Type::U32, Op::Atomic { op: Atomic::Min, array: 0, offset, value: past });
        self.close();
    }
}

impl Function {
    /// A copy that has `first_arrays` before its own, and whatever `replace` builds for each print.
    fn printing_by(
        &self,
        first_arrays: &[Type],
        replace: &dyn Fn(&mut Builder, Print, Value),
    ) -> (Builder, Vec<Value>) {
        let mut builder = Builder::default();
        builder.function.captures.clone_from(&self.captures);
        builder.function.arrays = [first_arrays, &self.arrays].concat();
        let params: Vec<_> = self.params.iter().map(|&ty| builder.param(ty)).collect();
        let results = builder.inline(self, &params, 0, first_arrays.len() as u32);
        let body = std::mem::take(&mut builder.function.body);
        builder.function.body = builder.replace_prints(body, replace);
        (builder, results)
    }

    /// The same function without its prints.
    pub(crate) fn silent(&self) -> Interned {
        let (builder, results) = self.printing_by(&[], &|_, _, _| {});
        builder.finish(results).intern()
    }

    /// The same function without its results, which prints to a log.
    pub(crate) fn logging(&self) -> Logging {
        let (mut prints, mut parts) = (Vec::new(), vec![Type::U32]);
        for_each_statement(&self.body, &mut |stmt| {
            if let Some((print, arguments)) = as_print(stmt).filter(|(print, _)| !prints.contains(print)) {
                prints.push(print);
                parts.push(self.ty(arguments));
            }
        });
        let line = Type::tuple(&parts);
        let (builder, _) = self.printing_by(&[Type::U32, line], &|builder, print, arguments| {
            builder.log(prints.iter().position(|&known| known == print).expect("it was listed") as u32, arguments);
        });
        Logging { function: builder.finish(Vec::new()).intern(), prints, line }
    }
}
