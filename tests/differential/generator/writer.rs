//! The state of a program being written: enough of rustc's scopes and borrows that it always compiles.

use fastrand::Rng;

use crate::calls::Signature;
use crate::flow::Exit;
use crate::types::{BOOL, FLOATS, INTEGERS, STRUCTS, Ty};

#[derive(Clone, Copy, PartialEq)]
pub enum Binding {
    Value,
    Mutable,
    /// A `&T`.
    Shared,
    /// A `&mut T`.
    Unique,
}

impl Binding {
    /// What stands before its type.
    pub fn prefix(self) -> &'static str {
        match self {
            Binding::Shared => "&",
            Binding::Unique => "&mut ",
            _ => "",
        }
    }
}

/// What may be done to a variable, given the borrows that are live.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
pub enum Access {
    None,
    Read,
    Write,
}

pub struct Variable {
    pub name: String,
    pub ty: Ty,
    pub binding: Binding,
}

pub struct Writer {
    pub rng: Rng,
    /// The few scalar types that this program favours, so that its values meet each other.
    scalars: Vec<Ty>,
    /// Of a hundred operations that could panic, how many are left unguarded.
    risk: u32,
    pub variables: Vec<Variable>,
    /// The borrowed variables, with what each borrow still allows.
    pub borrows: Vec<(usize, Access)>,
    pub exits: Vec<Exit>,
    pub functions: Vec<Signature>,
    /// What `return` takes.
    pub result: Option<Ty>,
    pub is_entry: bool,
    /// Whether this is the closure itself, which sees the captures.
    pub captures: bool,
    /// The name of the `Func` among those.
    pub func: String,
    /// Whether this is an inner closure, which holds only expressions that do not jump or use the log.
    pub is_sealed: bool,
    /// How many more operations the current statement may have.
    pub fuel: i32,
    names: usize,
}

impl Writer {
    pub fn new(seed: u64) -> Writer {
        let mut rng = Rng::with_seed(seed);
        let mut scalars: Vec<Ty> = (0..2).map(|_| Ty::Scalar(INTEGERS[rng.usize(..INTEGERS.len())])).collect();
        if rng.u8(..3) == 0 {
            scalars.push(Ty::Scalar(FLOATS[rng.usize(..FLOATS.len())]));
        }
        Writer {
            risk: [0, 4, 15][rng.usize(..3)],
            rng,
            scalars,
            variables: Vec::new(),
            borrows: Vec::new(),
            exits: Vec::new(),
            functions: Vec::new(),
            result: None,
            is_entry: false,
            captures: false,
            func: format!("func{seed}"),
            is_sealed: false,
            fuel: 0,
            names: 0,
        }
    }

    pub fn below(&mut self, count: usize) -> usize {
        self.rng.usize(..count)
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// One of the words of `list`.
    pub fn word(&mut self, list: &'static str) -> &'static str {
        self.pick(&list.split_whitespace().collect::<Vec<_>>())
    }

    pub fn dares(&mut self) -> bool {
        self.rng.u32(..100) < self.risk
    }

    pub fn fresh(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    pub fn declare(&mut self, name: &str, ty: &Ty, binding: Binding) {
        self.variables.push(Variable { name: name.to_owned(), ty: ty.clone(), binding });
    }

    /// Ends the names and borrows that `inner` begins.
    pub fn scoped<T>(&mut self, inner: impl FnOnce(&mut Writer) -> T) -> T {
        let (variables, borrows) = (self.variables.len(), self.borrows.len());
        let result = inner(self);
        self.variables.truncate(variables);
        self.borrows.truncate(borrows);
        result
    }

    pub fn access(&self, k: usize) -> Access {
        let Variable { name, binding, .. } = &self.variables[k];
        if self.variables[k + 1..].iter().any(|later| later.name == *name) {
            return Access::None;
        }
        let own = if matches!(binding, Binding::Mutable | Binding::Unique) { Access::Write } else { Access::Read };
        self.borrows.iter().filter(|(borrowed, _)| *borrowed == k).map(|(_, left)| *left).fold(own, Access::min)
    }

    pub fn scalar_type(&mut self) -> Ty {
        match self.below(16) {
            0 => BOOL,
            1 => Ty::Scalar(self.pick(&INTEGERS)),
            2 => Ty::Scalar(self.pick(&[FLOATS[0], FLOATS[1], "i32", "u8"])),
            _ => self.pick(&self.scalars.clone()),
        }
    }

    pub fn integer_type(&mut self) -> Ty {
        std::iter::repeat_with(|| self.scalar_type()).find(Ty::is_integer).expect("it is endless")
    }

    pub fn any_type(&mut self) -> Ty {
        self.nested_type(2)
    }

    fn nested_type(&mut self, depth: u32) -> Ty {
        match self.below(10) {
            0 if depth > 0 => Ty::Tuple((0..2 + self.below(2)).map(|_| self.nested_type(depth - 1)).collect()),
            1 | 2 if depth > 0 => Ty::Array(Box::new(self.nested_type(depth - 1)), 1 + self.below(2 * depth as usize)),
            3 => Ty::Struct(self.pick(&[STRUCTS[0], STRUCTS[0], STRUCTS[1], STRUCTS[2]])),
            _ => self.scalar_type(),
        }
    }
}
