//! Writes values as C expressions. One that the user did not name goes where it is used, if that reads well and
//! nothing that it depends on is written first.

use gpuarray_core::__backend::ir::{Action, Binary, Compare, Op, Part, Place, Root, Stmt, Unary, Value, any_statement};
use gpuarray_core::__backend::{Kind, Scalar, Type};

use super::statements::Writer;
use crate::source::scalar;

/// The longest expression that is written in the place of its one use, and in each of several.
const LONGEST_MOVED: usize = 72;
const LONGEST_REPEATED: usize = 24;

/// What an expression can read that a statement can change.
#[derive(Clone, Copy, PartialEq)]
pub enum Changing {
    Var(u32),
    /// Any of them, since the difference rarely shows.
    Array,
}

#[derive(Clone, Default)]
pub struct Text {
    pub text: String,
    reads: Vec<Changing>,
    /// How many uses have yet to be written.
    pub uses: usize,
    /// The depth of the block in which it is waiting for them, unless it has a name.
    waits_at: Option<usize>,
    /// A whole number without its type, for where C supplies that.
    bare: Option<String>,
}

fn changing(root: Root) -> Option<Changing> {
    match root {
        Root::Var(var) => Some(Changing::Var(var.0)),
        Root::Element { .. } => Some(Changing::Array),
        Root::Value(_) => None,
    }
}

fn changes(stmt: &Stmt, what: Changing) -> bool {
    any_statement(std::slice::from_ref(stmt), &|stmt| match stmt {
        Stmt::Store(place, _) => changing(place.root) == Some(what),
        Stmt::Let(_, Op::Atomic { .. }) => what == Changing::Array,
        _ => false,
    })
}

/// Whether an expression binds as tightly as a cast does.
fn is_tight(text: &str) -> bool {
    let mut depth = 0;
    let is_outer_space = |c: char| {
        depth += i32::from("([{".contains(c)) - i32::from(")]}".contains(c));
        c == ' ' && depth == 0
    };
    !text.starts_with(['-', '!']) && !text.chars().any(is_outer_space)
}

fn constant_text(scalar: Scalar, bits: u64) -> String {
    let text = scalar::constant(scalar, bits);
    match (!scalar.is_float()).then(|| scalar.integer(bits)) {
        Some(negative @ -0x8000..0) if scalar == Scalar::I32 => negative.to_string(),
        Some(negative @ -0x8000..0) => format!("({}){negative}", scalar.name()),
        _ => text.strip_prefix('(').and_then(|text| text.strip_suffix(')')).unwrap_or(&text).to_owned(),
    }
}

impl Writer<'_> {
    /// A value, where it is a whole operand of a statement.
    pub fn whole(&mut self, value: Value) -> String {
        let known = &mut self.texts[value.0 as usize];
        known.uses = known.uses.saturating_sub(1);
        self.reading.extend(&known.reads);
        known.bare.as_ref().unwrap_or(&known.text).clone()
    }

    /// A value, as an operand of an operator.
    pub fn operand(&mut self, value: Value) -> String {
        self.whole(value);
        let text = &self.texts[value.0 as usize].text;
        if is_tight(text) { text.clone() } else { format!("({text})") }
    }

    /// Two operands, of which a constant takes its type from the other.
    fn pair(&mut self, a: Value, b: Value) -> [String; 2] {
        let is_bare = [a, b].map(|value| self.texts[value.0 as usize].bare.is_some());
        [(a, is_bare == [true, false]), (b, is_bare == [false, true])]
            .map(|(value, bare)| if bare { self.whole(value) } else { self.operand(value) })
    }

    pub fn set_name(&mut self, value: Value, name: String) {
        let known = &mut self.texts[value.0 as usize];
        *known = Text { text: name, uses: known.uses, ..Text::default() };
    }

    /// An identifier for a value or a variable.
    pub fn declare(&mut self, root: Root) -> String {
        self.scope.declare(self.names.get(&root).copied().unwrap_or(if let Root::Var(_) = root {
            "var"
        } else {
            "value"
        }))
    }

    /// Gives a value a name of its own, here.
    fn name_here(&mut self, value: Value) {
        let (ty, known) = (self.types.name(self.function.ty(value)), &self.texts[value.0 as usize]);
        let text = known.bare.as_ref().unwrap_or(&known.text);
        let text = text
            .strip_prefix(&format!("({ty})"))
            .filter(|list| list.starts_with('{') && list.ends_with('}'))
            .unwrap_or(text)
            .to_owned();
        let name = self.declare(Root::Value(value));
        self.line(&format!("const {ty} {name} = {text};"));
        self.set_name(value, name);
    }

    /// Names the waiting values that `stmt` would change, or that it would work out again in each round.
    pub fn settle_before(&mut self, stmt: &Stmt) {
        self.waiting
            .retain(|value| self.texts[value.0 as usize].uses > 0 && self.texts[value.0 as usize].waits_at.is_some());
        for value in self.waiting.clone() {
            let known = &self.texts[value.0 as usize];
            let repeats = || any_statement(std::slice::from_ref(stmt), &|stmt| matches!(stmt, Stmt::Loop(..)));
            let is_costly = known.waits_at == Some(self.depth)
                && known.text.contains(['(', '['])
                && known.text.len() > LONGEST_REPEATED;
            if known.reads.iter().any(|&what| changes(stmt, what)) || is_costly && repeats() {
                self.name_here(value);
            }
        }
    }

    pub fn place(&mut self, place: &Place) -> String {
        self.reading.extend(changing(place.root));
        let mut text = match place.root {
            Root::Value(value) => {
                // Its commas would split the arguments of a macro.
                if self.texts[value.0 as usize].text.ends_with('}') {
                    self.name_here(value);
                }
                self.operand(value)
            }
            Root::Var(var) => self.vars[var.0 as usize].clone(),
            Root::Element { array, offset } => {
                format!("{}[{}]", self.arrays[array as usize].clone(), self.whole(offset))
            }
        };
        let mut ty = self.function.root_type(place.root);
        for part in &place.path {
            let (access, k) = match (part, ty.kind()) {
                (Part::Fixed(k), Kind::Record(..)) => (self.types.field(ty, *k as usize), *k as usize),
                (Part::Fixed(k), _) => (format!("item[{k}]"), 0),
                (Part::Indexed(index), _) => (format!("item[{}]", self.whole(*index)), 0),
            };
            (text, ty) = (format!("{text}.{access}"), ty.part(k).0);
        }
        text
    }

    pub fn define(&mut self, stmt: &Stmt, value: Value, op: &Op) {
        let ty = self.function.ty(value);
        self.reading.clear();
        let text = match *op {
            Op::Param(_) | Op::Capture(_) => return,
            Op::Host(Action::Read(array), ref offset) if self.inputs[array as usize].is_some() => {
                format!("{}[{}]", self.inputs[array as usize].clone().unwrap_or_default(), self.whole(offset[0]))
            }
            Op::Host(action, ref operands) => return self.act(value, action, operands),
            Op::Repeat(item) => {
                let (item, declared, name) = (self.whole(item), self.types.name(ty), self.declare(Root::Value(value)));
                let (mark, k) = (self.scope.mark(), self.scope.declare("k"));
                self.scope.forget(mark);
                self.line(&format!("{declared} {name};"));
                self.line(&format!("for (int {k} = 0; {k} < {}; {k}++) {name}.item[{k}] = {item};", ty.part_count()));
                return self.set_name(value, name);
            }
            _ => self.expression(value, op),
        };
        let (reads, known) = (std::mem::take(&mut self.reading), &mut self.texts[value.0 as usize]);
        let is_small = |bits: u64| {
            bits < 1 << 15 && ty.scalar().is_some_and(|scalar| !scalar.is_float() && scalar.integer(bits) >= 0)
        };
        let bare = if let Op::Const(bits) = *op { is_small(bits).then(|| bits.to_string()) } else { None };
        let longest = match known.uses {
            1 => LONGEST_MOVED,
            // `place` may name a struct where it is used, and that name would not reach the other uses.
            _ if text.contains('{') => 0,
            _ => LONGEST_REPEATED,
        };
        let can_wait = text.len() <= longest || matches!(op, Op::Const(_));
        *known = Text { text, reads, bare, uses: known.uses, waits_at: Some(self.depth) };
        if op.has_effect() {
            self.settle_before(stmt);
            if self.texts[value.0 as usize].uses == 0 {
                return self.line(&format!("{};", self.texts[value.0 as usize].text));
            }
        }
        match can_wait && !op.has_effect() && !self.names.contains_key(&Root::Value(value)) {
            true => self.waiting.push(value),
            false => self.name_here(value),
        }
    }

    /// The opposite of a condition, if it is written as `!condition`.
    pub fn negated(&self, cond: Value) -> Option<String> {
        let inner = self.texts[cond.0 as usize].text.strip_prefix('!').filter(|inner| is_tight(inner))?;
        let unwrapped = inner.strip_prefix('(').and_then(|inner| inner.strip_suffix(')'));
        // In `(a)(b)`, the outer brackets are not a pair.
        let is_balanced = |text: &&str| {
            text.chars()
                .try_fold(0u32, |depth, c| (depth + u32::from(c == '(')).checked_sub((c == ')').into()))
                .is_some()
        };
        Some(unwrapped.filter(is_balanced).unwrap_or(inner).to_owned())
    }

    fn expression(&mut self, value: Value, op: &Op) -> String {
        let (function, dialect, ty) = (self.function, self.code.dialect, self.function.ty(value));
        let constant = |this: &Self, value: Value| this.texts[value.0 as usize].bare.clone();
        match *op {
            Op::Const(bits) => {
                let scalar = function.scalar(value);
                scalar::guarded_constant(dialect, scalar, bits, constant_text(scalar, bits))
            }
            // Memory from outside may hold any non-zero byte for `true`.
            Op::Load(ref place)
                if ty == Type::BOOL && !(matches!(place.root, Root::Var(_)) && place.path.is_empty()) =>
            {
                self.place(place) + " != 0"
            }
            Op::Load(ref place) => self.place(place),
            Op::Unary(op @ Unary::Math(_), a) => scalar::unary(dialect, op, function.scalar(a), &self.whole(a)),
            Op::Unary(op, a) => scalar::unary(dialect, op, function.scalar(a), &self.operand(a)),
            Op::Binary(op @ (Binary::And | Binary::Or), a, b) if ty == Type::BOOL => {
                self.pair(a, b).join(if op == Binary::And { " && " } else { " || " })
            }
            Op::Binary(op, a, b) => {
                let [a, b] = match op {
                    Binary::Shl | Binary::Shr if constant(self, b).is_some() => [self.operand(a), self.whole(b)],
                    Binary::Shl | Binary::Shr | Binary::Min | Binary::Max | Binary::MulHigh => {
                        [self.operand(a), self.operand(b)]
                    }
                    _ => self.pair(a, b),
                };
                scalar::binary(dialect, op, function.scalar(value), &a, &b)
            }
            Op::Compare(op, a, b) => {
                let is_constant = constant(self, a).is_some();
                match (op, self.pair(a, b)) {
                    (Compare::Lt, [a, b]) if is_constant => format!("{b} > {a}"),
                    (Compare::Le, [a, b]) if is_constant => format!("{b} >= {a}"),
                    (_, [a, b]) => scalar::compare(op, &a, &b),
                }
            }
            Op::Fma(a, b, c) => {
                let [a, b, c] = [a, b, c].map(|operand| self.whole(operand));
                scalar::math(dialect, function.scalar(value), "fma", &[&a, &b, &c])
            }
            Op::Select(cond, a, b) => {
                let (known, cond) =
                    ([a, b].map(|side| constant(self, side).filter(|_| ty == Type::BOOL)), self.operand(cond));
                match (known[0].as_deref(), known[1].as_deref(), self.pair(a, b)) {
                    (_, Some("0"), [a, _]) => format!("{cond} && {a}"),
                    (Some("1"), _, [_, b]) => format!("{cond} || {b}"),
                    (_, _, [a, b]) => scalar::select(dialect, ty.scalar(), [&cond, &a, &b]),
                }
            }
            Op::Cast(a) => scalar::cast(dialect, function.scalar(a), function.scalar(value), &self.operand(a)),
            Op::Bitcast(a) => {
                // OpenCL's `as_double` needs an operand of its own size.
                let text = if constant(self, a).is_some() { self.operand(a) } else { self.whole(a) };
                format!("{}({text})", scalar::bitcast(function.scalar(a), function.scalar(value)))
            }
            Op::Make(ref parts) => {
                let parts = parts.iter().map(|&part| self.whole(part)).collect::<Vec<_>>().join(", ");
                let parts = if let Kind::Array(..) = ty.kind() { format!("{{{parts}}}") } else { parts };
                format!("({}){{{parts}}}", self.types.name(ty))
            }
            Op::Atomic { op, array, offset, value } => {
                let (call, array_name) =
                    (self.code.atomic(op, function.scalar(value), array), self.arrays[array as usize].clone());
                format!("{call}(&{array_name}[{}], {})", self.whole(offset), self.operand(value))
            }
            _ => unreachable!("a program has no groups, and catches no faults"),
        }
    }
}
