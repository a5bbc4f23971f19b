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

enum Member {
    Field(usize),
    Padding(usize),
}

/// A record's members. Its padding is spelled out, or compilers would copy it a byte at a time.
fn members(record: Type) -> Vec<Member> {
    let (mut members, mut end) = (Vec::new(), 0usize);
    for k in 0..=record.part_count() {
        let field = (k < record.part_count()).then(|| record.part(k));
        while end < field.map_or(record.size(), |(_, offset)| offset) {
            members.push(Member::Padding(1 << end.trailing_zeros()));
            end += 1 << end.trailing_zeros();
        }
        members.extend(field.map(|_| Member::Field(k)));
        end += field.map_or(0, |(ty, _)| ty.size());
    }
    members
}

/// The initialiser of a record or array, from the expressions of its parts.
pub fn initialiser(ty: Type, parts: &[&str]) -> String {
    if let Kind::Array(..) = ty.kind() {
        return format!("{{{{{}}}}}", parts.join(", "));
    }
    let all = members(ty).into_iter().map(|member| if let Member::Field(k) = member { parts[k] } else { "0" });
    format!("{{{}}}", all.collect::<Vec<_>>().join(", "))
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
                let all = members(ty).into_iter().enumerate().map(|(number, member)| match member {
                    Member::Field(k) => format!(" {} m{k};", self.name(fields[k].ty)),
                    Member::Padding(bytes) => format!(" u{} padding{number};", 8 * bytes),
                });
                (if name.is_empty() { "Tuple" } else { name }, all.collect())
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
