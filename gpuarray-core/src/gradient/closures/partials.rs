//! The derivative of each operation, which both modes share.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LN_10, PI};

use super::copy::Copier;
use super::terms::{Leaves, Term, add_to, fixed_range, is_zero, part_range, zeros};
use crate::ir::{Binary, Compare, Math, Op, Stmt, Unary, Value};
use crate::trace::Sym;
use crate::trace::methods::{self, DIFFERENTIATED, Method};
use crate::trace::op::{arithmetic, array_arithmetic};

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    /// From an operand's tangent to the result's.
    Forward,
    /// From the result's cotangent to an operand's.
    Reverse,
}

impl Copier<'_> {
    /// Takes a derivative across operand `k` of a statement that has been copied, and that reads only values.
    pub fn carry(&self, stmt: &Stmt, k: usize, given: &[Option<Term>], way: Way) -> Leaves {
        let (Stmt::Let(value, op), operands) = (stmt, stmt.operands()) else {
            unreachable!("only a value has a derivative")
        };
        let [own, whole] = [operands[k], *value].map(|it| self.source.ty(it));
        let (target, mut found) = if way == Way::Forward { (whole, zeros(whole)) } else { (own, zeros(own)) };
        let syms = || Vec::from_iter(operands.iter().map(|&it| self.sym(it)));
        match (op, self.activity.rule(*value)) {
            (_, Some((number, arguments))) if (1..=arguments.len()).contains(&k) => {
                let given = if way == Way::Forward { given } else { &given[part_range(whole, 0)] };
                let (syms, method) = (syms(), DIFFERENTIATED[number]);
                let carried = match method {
                    Method::cast => given.to_vec(),
                    _ => times_slope(given, || slope(method, k - 1, &syms[1..=arguments.len()], syms[0]), way),
                };
                found.iter_mut().zip(carried).for_each(|(leaf, term)| *leaf = term);
            }
            (_, Some(_)) => {}
            (Op::Make(_), _) if way == Way::Forward => found[part_range(whole, k)].copy_from_slice(given),
            (Op::Make(_), _) => found.copy_from_slice(&given[part_range(whole, k)]),
            (Op::Repeat(_), _) if way == Way::Forward => found = given.repeat(whole.part_count()),
            (Op::Repeat(_), _) => given.chunks(own.scalar_count()).for_each(|item| add_to(&mut found, item)),
            (Op::Load(place), _) => match fixed_range(self.source, place).expect("the modes take other loads") {
                range if way == Way::Forward => found.copy_from_slice(&given[range]),
                range => found[range].copy_from_slice(given),
            },
            (&Op::Select(cond, a, b), _) => {
                let (is_taken, tie) =
                    (if k == 1 { self.sym(cond) } else { !self.sym(cond) }, self.is_extreme(cond, [a, b]));
                let taken = |term: Term| {
                    if tie { shared(term, self.sym(a).eq(self.sym(b)), is_taken) } else { term.only_if(is_taken) }
                };
                found = given.iter().map(|term| term.map(taken)).collect();
            }
            (Op::Cast(_), _) => found[0] = given[0].map(|term| term.map(|it| it.cast(target.leaves()[0].scalar))),
            _ => found[0] = given[0].and_then(|term| of_scalars(op, k, &syms(), self.sym(*value), term)),
        }
        found
    }

    /// Whether a choice between two values is that of `maximum` or `minimum`, which also pass NaN on.
    fn is_extreme(&self, cond: Value, sides: [Value; 2]) -> bool {
        let definition = |value| self.activity.definition(value);
        let is = |compared, side| compared == side || definition(compared) == Some(&Op::Cast(side));
        let Some(&Op::Binary(Binary::Or, order, _)) = definition(cond) else { return false };
        let Some(&Op::Compare(Compare::Le, low, high)) = definition(order) else { return false };
        is(low, sides[0]) && is(high, sides[1]) || is(low, sides[1]) && is(high, sides[0])
    }
}

/// Half of a term at a tie, and otherwise all or nothing.
fn shared(term: Term, is_tie: Sym, is_taken: Sym) -> Term {
    term.map(|it| is_tie.select(it * 0.5, it)).only_if(is_tie | is_taken)
}

/// `factor * other`, in which a factor of zero wins over an infinity.
fn vanishing(factor: Sym, other: Sym) -> Sym {
    Term { value: factor, is_masked: true }.through(|factor| factor * other).value
}

/// A term times the derivative of `y` by operand `k` of `x`.
fn of_scalars(op: &Op, k: usize, x: &[Sym], y: Sym, term: Term) -> Option<Term> {
    let sign = |of: Sym| y.like(1.0).binary(Binary::CopySign, of);
    let (a, b) = (x[0], x[x.len() - 1]);
    Some(match (op, k) {
        (Op::Binary(Binary::Add, ..), _) | (Op::Binary(Binary::Sub | Binary::Rem, ..), 0) | (Op::Fma(..), 2) => term,
        (Op::Unary(Unary::Neg, _) | Op::Binary(Binary::Sub, ..), _) => term.map(|it| -it),
        (Op::Binary(Binary::Mul, ..) | Op::Fma(..), _) => term.through(|it| it * x[1 - k]),
        (Op::Binary(Binary::Div, ..), 0) => term.through(|it| it / b),
        (Op::Binary(Binary::Div, ..), _) => term.through(|it| -(it / b) * y),
        (Op::Binary(Binary::Rem, ..), _) => term.through(|it| it * ((y - a) / b).math(Math::Round)),
        (Op::Binary(Binary::Min | Binary::Max | Binary::Minimum | Binary::Maximum, ..), _) => {
            shared(term, a.eq(b), x[1 - k].ne(y))
        }
        (Op::Binary(Binary::Pow, ..), 0) => term.through(|it| it * vanishing(b, a.binary(Binary::Pow, b - 1))),
        (Op::Binary(Binary::Pow, ..), _) => term.through(|it| it * vanishing(y, a.math(Math::Ln))),
        (Op::Binary(Binary::Atan2, ..), _) => {
            let length = a.binary(Binary::Hypot, b);
            term.through(|it| it * (if k == 0 { b } else { -a } / length / length))
        }
        (Op::Binary(Binary::Hypot, ..), _) => term.through(|it| it * (x[k] / y)).only_if(y.ne(0)),
        (Op::Binary(Binary::CopySign, ..), 0) => term.map(|it| it * (sign(a) * sign(b))),
        (Op::Unary(Unary::Math(Math::Abs), _), _) => term.map(|it| it * sign(a)).only_if(a.ne(0)),
        (&Op::Unary(Unary::Math(function), _), _) => term.through(|it| it * derivative(function, a, y)),
        _ => return None,
    })
}

/// Of `y`, which is `function` of `x`.
fn derivative(function: Math, x: Sym, y: Sym) -> Sym {
    let one = x.like(1.0);
    let bell = || (-(x * x)).math(Math::Exp) * FRAC_2_SQRT_PI;
    match function {
        Math::Abs | Math::Floor | Math::Ceil | Math::Trunc | Math::Round | Math::RoundEven => {
            unreachable!("these are linear in pieces")
        }
        Math::Sqrt => x.like(0.5) / y,
        Math::Rsqrt => y * y * y * -0.5,
        Math::Cbrt => one / (y * y * 3),
        Math::Exp | Math::ExpOfHalf => y,
        Math::Exp2 => y * LN_2,
        Math::ExpM1 => x.math(Math::Exp),
        Math::Ln => one / x,
        Math::Log2 => one / (x * LN_2),
        Math::Log10 => one / (x * LN_10),
        Math::Ln1p => one / (x + 1),
        Math::Sin => x.math(Math::Cos),
        Math::Cos => -x.math(Math::Sin),
        Math::Tan => y.fma(y, one),
        Math::Asin => ((one - x) * (one + x)).math(Math::Rsqrt),
        Math::Acos => -((one - x) * (one + x)).math(Math::Rsqrt),
        Math::Atan => one / x.fma(x, one),
        Math::Sinh => x.math(Math::Cosh),
        Math::Cosh => x.math(Math::Sinh),
        Math::Tanh => (one - y) * (one + y),
        Math::Asinh => one / x.binary(Binary::Hypot, one),
        Math::Acosh => (x - 1).math(Math::Rsqrt) * (x + 1).math(Math::Rsqrt),
        Math::Atanh => one / ((one - x) * (one + x)),
        Math::Erf => bell(),
        Math::Erfc => -bell(),
        Math::Gamma => y * digamma(x),
        Math::LnGamma => digamma(x),
    }
}

/// By reflection to the right of zero, a recurrence to beyond ten, and there the asymptotic series.
fn digamma(x: Sym) -> Sym {
    /// The Bernoulli numbers B(2k) over 2k.
    const SERIES: [f64; 7] =
        [1.0 / 12.0, -1.0 / 120.0, 1.0 / 252.0, -1.0 / 240.0, 1.0 / 132.0, -691.0 / 32760.0, 1.0 / 12.0];
    let one = x.like(1.0);
    let right = x.lt(0).select(one - x, x);
    let (far, steps) = (right + 10, (0..10u64).rfold(x.like(0.0), |sum, k| sum + one / (right + k)));
    let small = one / (far * far);
    let series = SERIES.iter().rfold(x.like(0.0), |later, &coefficient| (later + coefficient) * small);
    let value = far.math(Math::Ln) - x.like(0.5) / far - series - steps;
    x.lt(0).select(value - x.like(PI) / ((x - x.math(Math::Round)) * PI).math(Math::Tan), value)
}

/// The complex derivative of `y`, which is `method` of `x`, by operand `k`.
fn slope(method: Method, k: usize, x: &[Sym], y: Sym) -> Sym {
    use Binary::{Add, Div, Mul, Sub};
    let (z, one) = (x[0], y.part(0).like(1.0));
    let of = |method, arguments: &[Sym]| methods::apply(method, arguments, y.ty());
    let negated = |it: Sym| Sym::make(y.ty(), it.parts::<2>().map(|part| -part));
    let turned = Sym::make(y.ty(), [-z.part(1), z.part(0)]);
    // `1 - z` and `1 + z`, which keep the sign of a zero that picks a side of a branch cut.
    let either_side = |z: Sym| [negated(z), z].map(|it| arithmetic(Add, it, one));
    let over_product = |[a, b]: [Sym; 2]| array_arithmetic(Div, one, arithmetic(Mul, a, b));
    let over_roots = |pair: [Sym; 2]| over_product(pair.map(|it| of(Method::sqrt, &[it])));
    match method {
        Method::powf | Method::powc if k == 0 => arithmetic(Mul, x[1], of(method, &[z, arithmetic(Sub, x[1], one)])),
        Method::powf | Method::powc => arithmetic(Mul, y, of(Method::ln, &[z])),
        Method::exp => y,
        Method::ln => array_arithmetic(Div, one, z),
        Method::sqrt => array_arithmetic(Div, one.like(0.5), y),
        Method::sinh => of(Method::cosh, x),
        Method::cosh => of(Method::sinh, x),
        Method::tanh => arithmetic(Sub, one, arithmetic(Mul, y, y)),
        Method::sin => of(Method::cos, x),
        Method::cos => negated(of(Method::sin, x)),
        Method::tan => arithmetic(Add, one, arithmetic(Mul, y, y)),
        Method::asin => over_roots(either_side(z)),
        Method::acos => negated(over_roots(either_side(z))),
        Method::atan => over_product(either_side(turned)),
        Method::asinh => over_roots(either_side(turned)),
        Method::acosh => over_roots([Sub, Add].map(|op| arithmetic(op, z, one))),
        Method::atanh => over_product(either_side(z)),
        _ => unreachable!("it is not a function of complex numbers"),
    }
}

/// A real or complex derivative times a complex slope, or in reverse, times its conjugate.
fn times_slope(given: &[Option<Term>], slope: impl FnOnce() -> Sym, way: Way) -> Leaves {
    let mut found = vec![None; 2];
    if !is_zero(given) {
        let [re, im] = slope().parts();
        let im = if way == Way::Forward { im } else { -im };
        for (term, factors) in given.iter().zip([[re, im], [-im, re]]) {
            add_to(&mut found, &factors.map(|factor| term.map(|term| term.through(|it| it * factor))));
        }
    }
    found
}
