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

enum Slot {
    Field(usize),
    Padding(usize),
}

/// A record's members. Its padding is spelled out, or compilers would copy it a byte at a time.
fn slots(record: Type) -> Vec<Slot> {
    let (mut slots, mut end) = (Vec::new(), 0usize);
    for k in 0..=record.part_count() {
        let field = (k < record.part_count()).then(|| record.part(k));
        while end < field.map_or(record.size(), |(_, offset)| offset) {
            slots.push(Slot::Padding(1 << end.trailing_zeros()));
            end += 1 << end.trailing_zeros();
        }
        slots.extend(field.map(|_| Slot::Field(k)));
        end += field.map_or(0, |(ty, _)| ty.size());
    }
    slots
}

/// The initialiser of a record or array, from the expressions of its parts.
pub fn initialiser(ty: Type, parts: &[&str]) -> String {
    if let Kind::Array(..) = ty.kind() {
        return format!("{{{{{}}}}}", parts.join(", "));
    }
    let members = slots(ty).into_iter().map(|slot| if let Slot::Field(k) = slot { parts[k] } else { "0" });
    format!("{{{}}}", members.collect::<Vec<_>>().join(", "))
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
                let members = slots(ty).into_iter().enumerate().map(|(number, slot)| match slot {
                    Slot::Field(k) => format!(" {} m{k};", self.name(fields[k].ty)),
                    Slot::Padding(bytes) => format!(" u{} padding{number};", 8 * bytes),
                });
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
