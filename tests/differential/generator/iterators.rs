//! Inner closures, and the iterators and functions that take them.

use crate::flow::Exit;
use crate::types::{BOOL, Ty, USIZE};
use crate::writer::{Access, Binding, Writer};

impl Writer {
    /// Writes code that stands in a closure, or is as shut in: it changes no variable from outside, does not use the log
    /// and does not jump out.
    pub fn sealed(&mut self, inner: impl FnOnce(&mut Writer) -> String) -> String {
        let (exits, functions) = (std::mem::take(&mut self.exits), std::mem::take(&mut self.functions));
        let was_sealed = std::mem::replace(&mut self.is_sealed, true);
        let text = self.scoped(|this| {
            this.borrows.extend((0..this.variables.len()).map(|k| (k, Access::Read)));
            inner(this)
        });
        (self.exits, self.functions, self.is_sealed) = (exits, functions, was_sealed);
        text
    }

    /// A `move` closure, which borrows nothing and so may live beside any other code.
    fn closure_taking(&mut self, params: &[&Ty], prefix: &str, result: &Ty) -> String {
        self.sealed(|this| {
            // It would move a `&mut`, and the captures that are not `Copy`.
            let unique = (0..this.variables.len()).filter(|&k| this.variables[k].binding == Binding::Unique);
            this.borrows.extend(unique.map(|k| (k, Access::None)).collect::<Vec<_>>());
            let captures = std::mem::take(&mut this.captures);
            let names: Vec<_> = params.iter().map(|_| this.fresh("p")).collect();
            names.iter().zip(params).for_each(|(name, ty)| this.declare(name, ty, Binding::Value));
            let list: Vec<_> =
                names.iter().zip(params).map(|(name, ty)| format!("{prefix}{name}: {prefix}{ty}")).collect();
            let body = this.value(result);
            this.captures = captures;
            format!("move |{}| {body}", list.join(", "))
        })
    }

    pub fn closure(&mut self, params: &[&Ty], result: &Ty) -> String {
        self.closure_taking(params, "", result)
    }

    pub fn predicate(&mut self, item: &Ty, prefix: &str) -> String {
        self.closure_taking(&[item], prefix, &BOOL)
    }

    /// An iterator of a few items.
    fn iterator(&mut self, item: &Ty) -> String {
        self.fuel -= 1;
        let (other, count) = (self.scalar_type(), self.below(4));
        match if self.fuel > 0 { self.below(12) } else { self.below(3) } {
            0 | 1 if item.is_integer() => self.range(item),
            3 | 4 => format!("{}.map({})", self.iterator(&other), self.closure(&[&other], item)),
            5 => format!("{}.{}({})", self.iterator(item), self.word("filter take_while"), self.predicate(item, "&")),
            6 | 7 => format!("{}.{}({count})", self.iterator(item), self.word("skip take")),
            8 => {
                let pair = Ty::Tuple(vec![USIZE, other.clone()]);
                format!("{}.enumerate().map({})", self.iterator(&other), self.closure(&[&pair], item))
            }
            9 => {
                let (pair, right) =
                    (Ty::Tuple(vec![other.clone(), item.clone()]), Ty::Array(Box::new(item.clone()), 3));
                format!("{}.zip({}).map({})", self.iterator(&other), self.value(&right), self.closure(&[&pair], item))
            }
            _ => {
                let array = self.value(&Ty::Array(Box::new(item.clone()), count + 1));
                format!("({{ {array} }}).into_iter(){}", self.pick(&["", "", ".rev()", ".step_by(2)"]))
            }
        }
    }

    /// An `Option` from an iterator.
    pub fn search(&mut self, ty: &Ty) -> String {
        let items = self.iterator(ty);
        match self.below(4) {
            0 if ty.is_integer() => format!("{items}.{}()", self.word("min max")),
            1 => format!("{items}.find({})", self.predicate(ty, "&")),
            2 => format!("{items}.reduce({})", self.closure(&[ty, ty], ty)),
            _ => {
                let key = self.integer_type();
                format!("{items}.{}_by_key({})", self.word("min max"), self.closure_taking(&[ty], "&", &key))
            }
        }
    }

    /// A value that comes from calls of a closure.
    pub fn through_a_closure(&mut self, ty: &Ty) -> String {
        let item = self.scalar_type();
        match (self.below(9), ty) {
            (0..=3, Ty::Array(part, len)) => match self.one_in(2) {
                true => format!("std::array::from_fn::<{part}, {len}, _>({})", self.closure(&[&USIZE], part)),
                false => format!(
                    "({{ {} }}).map({})",
                    self.value(&Ty::Array(Box::new(item.clone()), *len)),
                    self.closure(&[&item], part)
                ),
            },
            (0..=2, _) if *ty == BOOL => {
                format!("{}.{}({})", self.iterator(&item), self.word("any all"), self.predicate(&item, ""))
            }
            (0 | 1, _) if ty.is_integer() => format!("{}.{}::<{ty}>()", self.iterator(ty), self.word("sum product")),
            (2, _) if ty.is_integer() => format!("({}.count() as {ty})", self.iterator(&item)),
            (3, _) if ty.is_integer() => {
                format!("({}.position({}).unwrap_or(9) as {ty})", self.iterator(&item), self.predicate(&item, ""))
            }
            (4, _) => format!("({})({})", self.closure(&[&item], ty), self.value(&item)),
            (5, _) => format!("twice({}, {})", self.value(ty), self.closure(&[ty], ty)),
            _ => format!("{}.fold({}, {})", self.iterator(&item), self.value(ty), self.closure(&[ty, &item], ty)),
        }
    }

    /// A `for` over an iterator.
    pub fn for_each_item(&mut self, label: String) -> String {
        let item = self.any_type();
        let items = self.iterator(&item);
        self.inside(Exit::Loop(label.clone(), None), |this| {
            let (first, pattern) = (this.variables.len(), this.binding(&item, Binding::Value));
            format!("{label}: for {pattern} in {items} {{\n{}{}}}", this.notes_from(first), this.loop_body())
        })
    }
}
