//! Element types as C structs. Each is checked against the layout that the host assumes.

use gpuarray_core::__backend::{Kind, Scalar, Type};

use super::emit;

#[derive(Default)]
pub struct Types {
    named: Vec<(Type, String)>,
    pub definitions: String,
}

pub fn scalar_name(scalar: Scalar) -> &'static str {
    if scalar == Scalar::Bool { "boolean" } else { scalar.name() }
}

impl Types {
    /// The C name of a type, which is defined on first use.
    pub fn name(&mut self, ty: Type) -> String {
        if let Some((_, name)) = self.named.iter().find(|(known, _)| *known == ty) {
            return name.clone();
        }
        let (stem, members) = match ty.kind() {
            Kind::Scalar(scalar) => return scalar_name(scalar).to_owned(),
            Kind::Array(item, len) => ("Array", format!(" {} item[{len}];", self.name(item))),
            Kind::Record(name, fields) => {
                let members = fields.iter().enumerate().map(|(k, field)| format!(" {} m{k};", self.name(field.ty)));
                (if name.is_empty() { "Tuple" } else { name }, members.collect())
            }
        };
        // Of a user's name, only what cannot upset a C compiler is kept, as a hint to the reader.
        let name = format!("T{}_{}", self.named.len(), stem.replace(|c: char| !c.is_ascii_alphanumeric(), ""));
        emit!(self.definitions, "typedef struct {{{members} }} {name};");
        emit!(self.definitions, "CHECK_LAYOUT({name}, {}, {});", ty.size(), ty.align());
        self.named.push((ty, name.clone()));
        name
    }
}
