//! What a name or an expression of a closure stands for, with its Rust type erased.

use super::Sym;
use super::object::joined;
use super::tracer::with;
use crate::Error;
use crate::element::Type;
use crate::ir::{Part, Place, Root, Stmt, Value};

/// A [`Val`](super::Val) with its Rust type erased.
#[derive(Clone, Copy, PartialEq)]
pub enum Handle {
    Unit,
    Value(Value),
    /// A place of the recording, with what it held when it was last read. Keeping both lets a call
    /// pass one handle whether the callee takes `T` or `&mut T`.
    Place(u32, Option<Value>),
    /// An array in device memory.
    Array(u32),
    /// One of the recording's objects.
    Object(u32),
}

impl From<Sym> for Handle {
    fn from(sym: Sym) -> Handle {
        Handle::Value(sym.0)
    }
}

impl Handle {
    pub(super) fn at(place: Place) -> Handle {
        with(|tracer| {
            tracer.places.push(place);
            Handle::Place(tracer.places.len() as u32 - 1, None)
        })
    }

    pub(super) fn place(self) -> Place {
        match self {
            Handle::Value(value) => Root::Value(value).into(),
            Handle::Place(place, _) => with(|tracer| tracer.places[place as usize].clone()),
            Handle::Object(_) => Root::Value(joined(&self.parts().expect("only elements have places")).0).into(),
            Handle::Unit | Handle::Array(_) => unreachable!("only elements have places"),
        }
    }

    pub(crate) fn sym(self) -> Sym {
        match self {
            Handle::Value(value) | Handle::Place(_, Some(value)) => Sym(value),
            _ => {
                let place = self.place();
                Sym(with(|tracer| match tracer.draft {
                    None => tracer.builder.load(place),
                    Some(_) => tracer.load_in_program(place),
                }))
            }
        }
    }

    pub(super) fn ty(self) -> Type {
        let place = self.place();
        with(|tracer| tracer.builder.function.place_type(&place))
    }

    /// The type of an array's elements.
    pub(crate) fn element_type(self) -> Type {
        let Handle::Array(array) = self else { unreachable!("only an array has elements") };
        with(|tracer| tracer.builder.function.arrays[array as usize])
    }

    pub(super) fn part(self, part: Part) -> Handle {
        let mut place = self.place();
        place.path.push(part);
        Handle::at(place)
    }

    /// A new variable that starts as `value`.
    pub(super) fn variable(value: Sym) -> Handle {
        let ty = value.ty();
        let variable = Handle::at(Root::Var(with(|tracer| tracer.builder.var(ty))).into());
        variable.store(value);
        variable
    }

    pub(crate) fn store(self, value: Sym) {
        let place = self.place();
        with(|tracer| match (&tracer.draft, place.root) {
            (_, Root::Element { array, .. }) if tracer.read_only.contains(&array) => {
                tracer.fail(Error::unsupported, "this array can only be read; pass it as `&mut` to write to it");
            }
            (None, _) => tracer.builder.push(Stmt::Store(place, value.0)),
            (Some(_), _) => tracer.store_in_program(place, value.0),
        });
    }

    /// `self.clone()`. An array that nothing writes can stand for its copy.
    pub(super) fn copy(self) -> Handle {
        with(|tracer| match self {
            Handle::Array(array) if !tracer.read_only.contains(&array) => {
                tracer.fail(
                    Error::unsupported,
                    "an array that is being written cannot be cloned on a device; copy its elements",
                );
            }
            _ => {}
        });
        self.value()
    }

    pub(super) fn load(self) -> Handle {
        match self {
            Handle::Place(place, _) => Handle::Place(place, Some(Handle::Place(place, None).sym().0)),
            other => other,
        }
    }

    pub(super) fn value(self) -> Handle {
        match self {
            Handle::Place(..) => self.sym().into(),
            Handle::Object(_) if self.parts().is_some() => self.sym().into(),
            other => other,
        }
    }

    pub(super) fn local(self) -> Handle {
        if matches!(self, Handle::Array(_) | Handle::Object(_)) && self.parts().is_none() {
            return self;
        }
        let (value, ty) = (self.sym(), self.ty());
        with(|tracer| tracer.reserve(ty, true));
        Handle::variable(value)
    }

    pub(super) fn alias(self) -> Handle {
        match self {
            Handle::Array(_) | Handle::Object(_) | Handle::Unit => self,
            // `&mut` of a temporary.
            _ if matches!(self.place().root, Root::Value(_)) => self.local(),
            // What it held may change through the alias.
            Handle::Place(place, _) => Handle::Place(place, None),
            Handle::Value(_) => self,
        }
    }

    pub(super) fn position(self, k: usize, from_end: bool) -> Handle {
        let k = if from_end { self.ty().part_count() - 1 - k } else { k };
        self.parts().map_or_else(|| self.part(Part::Fixed(k as u32)), |parts| parts[k])
    }

    /// The item of a local array at an index that is in bounds.
    pub(super) fn item(self, index: Sym) -> Handle {
        self.part(index.known().map_or(Part::Indexed(index.0), |k| Part::Fixed(k as u32)))
    }
}
