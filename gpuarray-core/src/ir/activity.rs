//! Finds the values that have derivatives.

use super::{Binary, Function, Math, Op, Place, Root, Stmt, Unary, Value, for_each_statement, has_floats};
use crate::element::Scalar;

/// A tuple that ends in this constant plus a rule's number gives its first part, and is differentiated by that rule as a
/// function of the parts in between. It marks a formula whose special cases or bit tricks would have the wrong derivative.
pub(crate) const DERIVATIVE_RULE: u64 = 0x6465_7269_7661_7400;

const VARIES: u8 = 1;
/// It was made from the bits of a float that varies.
const FROM_BITS: u8 = 2;

pub(crate) struct Activity<'a> {
    function: &'a Function,
    definitions: Vec<Option<&'a Op>>,
    values: Vec<u8>,
    vars: Vec<u8>,
    /// Whether each parameter varies, and then each array.
    operands: &'a [bool],
}

impl<'a> Activity<'a> {
    pub fn new(function: &'a Function, operands: &'a [bool]) -> Activity<'a> {
        let (values, vars) = (vec![0; function.values.len()], vec![0; function.vars.len()]);
        let mut it = Activity { function, definitions: function.definitions(), values, vars, operands };
        loop {
            let before = it.vars.clone();
            for_each_statement(&function.body, &mut |stmt| match stmt {
                Stmt::Let(value, op) => it.values[value.0 as usize] = it.of_operation(*value, op, stmt),
                Stmt::Store(Place { root: Root::Var(var), .. }, value) => {
                    it.vars[var.0 as usize] |= it.values[value.0 as usize];
                }
                _ => {}
            });
            if it.vars == before {
                return it;
            }
        }
    }

    fn of_root(&self, root: Root) -> u8 {
        match root {
            Root::Value(value) => self.values[value.0 as usize],
            Root::Var(var) => self.vars[var.0 as usize],
            Root::Element { array, .. } => u8::from(self.operands[self.function.params.len() + array as usize]),
        }
    }

    fn of_operation(&self, value: Value, op: &Op, stmt: &Stmt) -> u8 {
        use Math::{Ceil, Floor, Round, RoundEven, Trunc};
        let of_all = |values: &[Value]| values.iter().fold(0, |all, value| all | self.values[value.0 as usize]);
        let state = match *op {
            Op::Param(k) => u8::from(self.operands[k as usize]),
            Op::Load(ref place) => self.of_root(place.root),
            Op::Compare(..) | Op::Unary(Unary::Math(Floor | Ceil | Trunc | Round | RoundEven), _) => 0,
            Op::Bitcast(a) if of_all(&[a]) != 0 => FROM_BITS,
            // An exponent is constant between powers of two.
            Op::Binary(Binary::Shr, _, by) if self.constant(by) >= Some(fraction_bits(self.function.scalar(by))) => 0,
            _ => self.rule(value).map_or_else(|| of_all(&stmt.operands()), |(_, arguments)| of_all(arguments)),
        };
        if has_floats(self.function.ty(value)) { state } else { state & FROM_BITS }
    }

    pub fn definition(&self, value: Value) -> Option<&'a Op> {
        self.definitions[value.0 as usize]
    }

    fn constant(&self, value: Value) -> Option<u64> {
        if let Op::Const(bits) = self.definition(value)? { Some(*bits) } else { None }
    }

    /// The number of a value's [`DERIVATIVE_RULE`] and its arguments, if it has one.
    pub fn rule(&self, value: Value) -> Option<(usize, &'a [Value])> {
        let Op::Make(parts) = self.definition(value)? else { return None };
        let [_, arguments @ .., last] = &parts[..] else { return None };
        u8::try_from(self.constant(*last)? ^ DERIVATIVE_RULE).ok().map(|number| (number.into(), arguments))
    }

    pub fn varies(&self, root: Root) -> bool {
        self.of_root(root) & VARIES != 0
    }

    /// Whether a result was made from the bits of a float that varies.
    pub fn gives_bits(&self) -> bool {
        self.function.results.iter().any(|result| self.values[result.0 as usize] & FROM_BITS != 0)
    }
}

/// The bits under the exponent, in the float of an integer's size.
fn fraction_bits(scalar: Scalar) -> u64 {
    match scalar.size() {
        8 => 52,
        4 => 23,
        _ => 10,
    }
}

impl Function {
    /// The operation that defines each value.
    pub(crate) fn definitions(&self) -> Vec<Option<&Op>> {
        let mut definitions = vec![None; self.values.len()];
        for_each_statement(&self.body, &mut |stmt| {
            if let Stmt::Let(value, op) = stmt {
                definitions[value.0 as usize] = Some(op);
            }
        });
        definitions
    }

    /// Whether its result may hold the bits of a float that it is given.
    pub(crate) fn gives_bits(&self) -> bool {
        Activity::new(self, &vec![true; self.params.len() + self.arrays.len()]).gives_bits()
    }
}
