//! Calls of the functions and methods written so far.

use crate::types::Ty;
use crate::writer::{Access, Binding, Writer};

#[derive(Clone)]
pub struct Signature {
    pub name: String,
    /// Whether the first parameter is `self`.
    pub is_method: bool,
    /// All but the log, which comes last so that an argument may use it too.
    pub params: Vec<(Ty, Binding)>,
    pub result: Option<Ty>,
}

impl Writer {
    pub fn call_giving(&mut self, ty: &Ty) -> Option<String> {
        let converts = |result: &Ty| result == ty || result.is_integer() && (ty.is_integer() || ty.is_float());
        let function = self.function(|function| function.result.as_ref().is_some_and(converts))?;
        let call = self.call(&function);
        Some(if function.result.as_ref() == Some(ty) { call } else { format!("({call} as {ty})") })
    }

    pub fn call_for_effect(&mut self) -> Option<String> {
        let function = self.function(|_| true)?;
        Some(self.call_and_keep(&function))
    }

    pub fn call_and_keep(&mut self, function: &Signature) -> String {
        let call = self.call(function);
        match &function.result {
            Some(ty) => format!("let {} = {call};", self.binding(ty, Binding::Value)),
            None => format!("{call};"),
        }
    }

    fn function(&mut self, fits: impl Fn(&Signature) -> bool) -> Option<Signature> {
        let choices: Vec<_> = self.functions.iter().filter(|function| fits(function)).cloned().collect();
        (!choices.is_empty()).then(|| self.pick(&choices))
    }

    fn call(&mut self, Signature { name, is_method, params, .. }: &Signature) -> String {
        // Calls are inlined, so each costs more than it shows.
        self.fuel -= 2;
        self.scoped(|this| {
            let (first, binding) = &params[0];
            let (callee, rest) = match binding {
                _ if !is_method => (name.clone(), &params[..]),
                _ if this.one_in(4) => (format!("{first}::{name}"), &params[..]),
                // The arguments may still read a receiver that is `&mut self`, but not keep it borrowed.
                Binding::Unique => {
                    let lends = params.iter().any(|(_, binding)| *binding == Binding::Shared);
                    let left = if lends { Access::None } else { Access::Read };
                    (format!("{}.{name}", this.borrowed(first, Access::Write, left)), &params[1..])
                }
                Binding::Shared => {
                    (format!("{}.{name}", this.borrowed(first, Access::Read, Access::Read)), &params[1..])
                }
                _ => (format!("{}.{name}", this.value(first)), &params[1..]),
            };
            let arguments: String = rest.iter().map(|(ty, binding)| this.argument(ty, *binding) + ", ").collect();
            format!("{callee}({arguments}{}log)", this.left_out("0"))
        })
    }

    fn argument(&mut self, ty: &Ty, binding: Binding) -> String {
        let (prefix, place) = match binding {
            Binding::Unique => ("&mut ", self.borrowed(ty, Access::Write, Access::None)),
            Binding::Shared => ("&", self.borrowed(ty, Access::Read, Access::Read)),
            _ => return self.inferred(ty),
        };
        let name = place.strip_prefix("(*").and_then(|rest| rest.strip_suffix(')'));
        match name.filter(|_| self.one_in(2)) {
            Some(reference) => reference.to_owned(),
            None if binding == Binding::Shared => self.either_reference(format!("&{place}"), ty),
            None => format!("{prefix}{place}"),
        }
    }

    /// `reference`, or a choice between it and another.
    pub fn either_reference(&mut self, reference: String, ty: &Ty) -> String {
        let Some(other) = self.one_in(4).then(|| self.place(Access::Read, |found| found == ty)).flatten() else {
            return reference;
        };
        self.borrows.push((other.root, Access::Read));
        // A temporary would not outlive its branch.
        match reference.starts_with("&({") {
            true => format!("&{}", other.text),
            false => format!("if {} {{ {reference} }} else {{ &{} }}", self.condition(), other.text),
        }
    }
}
