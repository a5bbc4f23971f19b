//! Variables and their parts, to read, write or borrow.

use crate::types::{Ty, U64, USIZE};
use crate::writer::{Access, Binding, Writer};

pub struct Place {
    pub text: String,
    pub ty: Ty,
    /// The variable that it lies in.
    pub root: usize,
}

#[derive(Clone)]
enum Step {
    Field(String),
    /// Into an array of this length.
    Index(usize),
}

/// The way to `ty` itself and to each thing inside it.
fn paths(ty: &Ty) -> Vec<(Vec<Step>, Ty)> {
    let steps = match ty {
        Ty::Array(item, len) => vec![(Step::Index(*len), (**item).clone())],
        _ => ty.parts().into_iter().map(|(name, part)| (Step::Field(name), part)).collect(),
    };
    let mut all = vec![(Vec::new(), ty.clone())];
    for (step, part) in steps {
        all.extend(paths(&part).into_iter().map(|(rest, ty)| ([vec![step.clone()], rest].concat(), ty)));
    }
    all
}

impl Writer {
    pub fn place(&mut self, access: Access, fits: impl Fn(&Ty) -> bool) -> Option<Place> {
        let usable = (0..self.variables.len()).filter(|&k| self.access(k) >= access);
        let all = usable.flat_map(|k| paths(&self.variables[k].ty).into_iter().map(move |(path, ty)| (k, path, ty)));
        let choices: Vec<_> = all.filter(|(_, _, ty)| fits(ty)).collect();
        if choices.is_empty() {
            return None;
        }
        // The later of two, since inner variables have less time to be used.
        let (root, path, ty) = choices[self.below(choices.len()).max(self.below(choices.len()))].clone();
        let mut text = self.variables[root].name.clone();
        if matches!(self.variables[root].binding, Binding::Shared | Binding::Unique)
            && (path.is_empty() || self.one_in(4))
        {
            text = format!("(*{text})");
        }
        Some(Place { text: text + &self.follow(&path), ty, root })
    }

    /// A place of type `ty`, or else a temporary. `left` is what its borrow allows until the scope ends.
    pub fn borrowed(&mut self, ty: &Ty, access: Access, left: Access) -> String {
        let wants_place = !self.one_in(8);
        match wants_place.then(|| self.place(access, |found| found == ty)).flatten() {
            Some(place) => {
                self.borrows.push((place.root, left));
                place.text
            }
            None => format!("({{ {} }})", self.value(ty)),
        }
    }

    /// A part of type `ty` of some value that is in no variable.
    pub fn part_of_temporary(&mut self, ty: &Ty) -> String {
        let whole = match self.below(2) {
            0 => Ty::Array(Box::new(ty.clone()), 1 + self.below(3)),
            _ => Ty::Tuple(vec![self.scalar_type(), ty.clone()]),
        };
        let ways: Vec<_> = paths(&whole).into_iter().filter(|(_, found)| found == ty).collect();
        let (path, _) = self.pick(&ways);
        format!("({{ {} }}){}", self.value(&whole), self.follow(&path))
    }

    /// An element, or the length, of one of the captured arrays.
    pub fn captured_element(&mut self, ty: &Ty) -> String {
        match self.below(9) {
            5 | 6 => format!(
                "({}.call({}, {}) as {ty})",
                self.func.clone(),
                self.value(&U64),
                self.value(&Ty::Scalar("i16"))
            ),
            7 => format!("(product_of(&line, {}, {}) as {ty})", self.index(6), self.index(6)),
            8 => format!("(corner_of(&grid, {}).b as {ty})", self.index(2)),
            0 => format!("({}.len() as {ty})", self.word("line grid")),
            1 | 2 => format!("(line[{}] as {ty})", self.index(6)),
            _ => format!("(grid[[{}, {}]].{} as {ty})", self.index(2), self.index(3), self.word("a b")),
        }
    }

    fn follow(&mut self, path: &[Step]) -> String {
        let text = |step: &Step| match step {
            Step::Field(name) => format!(".{name}"),
            Step::Index(len) => format!("[{}]", self.index(*len)),
        };
        path.iter().map(text).collect()
    }

    fn index(&mut self, len: usize) -> String {
        if self.fuel < -4 || self.one_in(4) {
            return self.below(len).to_string();
        }
        self.fuel -= 1;
        let (ty, last) = (self.integer_type(), len - 1 + usize::from(self.dares()));
        let value = self.value(&ty);
        match self.below(5) {
            0 => format!("({value} as usize).min({last})"),
            1 => format!("{value}.clamp(0, {last}) as usize"),
            2 => format!("({value} & {last}) as usize"),
            3 => format!("{value}.rem_euclid({}) as usize", last + 1),
            _ if ty == USIZE => format!("{value} % {}", last + 1),
            _ => format!("{value} as usize % {}", last + 1),
        }
    }
}
