//! What a handle may stand for that is no element: these exist only while tracing, and leave nothing of their own in a kernel.

use std::rc::Rc;

use super::functions::Callable;
use super::iterator::Source;
use super::tracer::with;
use super::{Handle, Sym};
use crate::Few;
use crate::element::Type;

#[derive(Clone)]
pub(super) enum Object {
    /// A tuple of which some part is a place that may be written.
    Parts(Few<Handle>),
    Function(Callable),
    Iterator(Rc<Source>),
    Message(&'static str),
}

impl From<Object> for Handle {
    fn from(object: Object) -> Handle {
        with(|tracer| {
            tracer.objects.push(object);
            Handle::Object(tracer.objects.len() as u32 - 1)
        })
    }
}

impl Handle {
    pub(super) fn object(self) -> Option<Object> {
        let Handle::Object(number) = self else { return None };
        Some(with(|tracer| tracer.objects[number as usize].clone()))
    }

    pub(super) fn parts(self) -> Option<Few<Handle>> {
        if let Object::Parts(parts) = self.object()? { Some(parts) } else { None }
    }

    /// A tuple, in which a place stays one.
    pub(super) fn pair(parts: [Handle; 2]) -> Handle {
        match parts {
            [Handle::Value(a), Handle::Value(b)] => Sym::tuple([Sym(a), Sym(b)]).into(),
            _ => Object::Parts(parts[..].into()).into(),
        }
    }
}

/// The value of a tuple of handles.
pub(super) fn joined(parts: &[Handle]) -> Sym {
    let parts: Few<Sym> = parts.iter().map(|part| part.sym()).collect();
    Sym::make(Type::tuple(&parts.iter().map(|part| part.ty()).collect::<Few<_>>()), parts)
}
