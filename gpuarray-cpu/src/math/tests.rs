//! Each function beside the scalar library's, over its whole range.

use std::f64::consts::FRAC_PI_2;

use gpuarray_core::__backend::Scalar;
use gpuarray_core::__backend::ir::{Binary, Math};

use super::Routine;
use crate::instructions::Instruction;
use crate::machine::{Machine, RESERVED};
use crate::program::Program;
use crate::registers::Register;

/// The function, the library's, and the most floats that may lie between their results in `f64`. In `f32` that is 1.
type UnaryCase = (Math, fn(f64) -> f64, u64);
type BinaryCase = (Binary, fn(f64, f64) -> f64, u64);

const UNARY: [UnaryCase; 22] = [
    (Math::Exp, f64::exp, 1),
    (Math::Exp2, f64::exp2, 1),
    (Math::ExpM1, f64::exp_m1, 2),
    (Math::Sinh, f64::sinh, 3),
    (Math::Cosh, f64::cosh, 2),
    (Math::Tanh, f64::tanh, 3),
    (Math::Ln, f64::ln, 1),
    (Math::Log2, f64::log2, 1),
    (Math::Log10, f64::log10, 2),
    (Math::Ln1p, f64::ln_1p, 1),
    (Math::Asinh, libm::asinh, 2),
    (Math::Acosh, |x| if x < 1.0 { f64::NAN } else { libm::acosh(x) }, 2),
    (Math::Atanh, libm::atanh, 2),
    (Math::Cbrt, f64::cbrt, 0),
    (Math::Sin, f64::sin, 1),
    (Math::Cos, f64::cos, 1),
    (Math::Tan, f64::tan, 3),
    (Math::Asin, f64::asin, 2),
    (Math::Acos, f64::acos, 2),
    (Math::Atan, f64::atan, 2),
    (Math::Erf, libm::erf, 2),
    (Math::Erfc, libm::erfc, 6),
];

const BINARY: [BinaryCase; 3] =
    [(Binary::Pow, f64::powf, 0), (Binary::Atan2, f64::atan2, 2), (Binary::Hypot, f64::hypot, 1)];

/// Floats of every size, many where the functions bend, and those around each place where a formula changes or cancels.
fn arguments(seed: u64) -> Vec<f64> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut all = vec![0.0, f64::NAN, f64::INFINITY, f64::MAX, f64::MIN_POSITIVE, 5e-324];
    for _ in 0..4000 {
        all.extend([f64::from_bits(rng.u64(..)), f32::from_bits(rng.u32(..)).into()]);
        all.extend([1.0, 2.0, 8.0, 30.0, 110.0, 760.0, 1100.0, 2e6].map(|most| most * rng.f64()));
        all.extend([f64::from(rng.u32(..640_000)) * FRAC_PI_2, 1.0 + (rng.f64() - 0.5) * 0.5f64.powi(rng.i32(0..52))]);
    }
    for edge in
        [0.3, 0.72, 0.75, 1.0, 4.0, 20.0, 28.0, 60.0, 700.0, 709.782_712_893_384, 745.133_219_101_941_1, 1e6, 1e150]
    {
        all.extend([f64::next_down(edge), edge, f64::next_up(edge)]);
    }
    let mut all: Vec<f64> = all.into_iter().flat_map(|x| [x, -x]).collect();
    rng.shuffle(&mut all);
    all
}

/// The bits that an instruction gives for pairs of operands.
fn results(scalar: Scalar, make: impl Fn(Register, [Register; 2]) -> Instruction, operands: &[[f64; 2]]) -> Vec<u64> {
    let [to, a, b] = [0, 8, 16].map(|at| Register { at: RESERVED + at, size: scalar.size() });
    let program = Program { lane_bytes: RESERVED + 24, ..Program::default() };
    let mut machine = Machine::with_capacity(&program, &[], &[], operands.len().next_multiple_of(8));
    for (lane, pair) in operands.iter().enumerate() {
        [a, b].into_iter().zip(pair).for_each(|(register, &x)| machine.set_bits(register, lane, bits(scalar, x)));
    }
    make(to, [a, b])(&mut machine);
    (0..operands.len()).map(|lane| machine.bits(to, lane)).collect()
}

fn bits(scalar: Scalar, x: f64) -> u64 {
    if scalar == Scalar::F32 { (x as f32).to_bits().into() } else { x.to_bits() }
}

fn value(scalar: Scalar, bits: u64) -> f64 {
    if scalar == Scalar::F32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) }
}

/// A result of the other sign is very far away, even if it is a zero.
fn assert_near(
    name: impl std::fmt::Debug,
    make: impl Fn(Scalar, Register, [Register; 2]) -> Instruction,
    (library, bound): (impl Fn(f64, f64) -> f64, u64),
    operands: &[[f64; 2]],
) {
    for (scalar, bound) in [(Scalar::F32, 1), (Scalar::F64, bound)] {
        for (pair, found) in operands.iter().zip(results(scalar, |to, from| make(scalar, to, from), operands)) {
            let [a, b] = pair.map(|x| value(scalar, bits(scalar, x)));
            let (expected, given) = (library(a, b), value(scalar, found));
            let is_near =
                if expected.is_nan() { given.is_nan() } else { found.abs_diff(bits(scalar, expected)) <= bound };
            assert!(is_near, "{name:?} of {a:e} (and {b:e}) in {scalar:?} gave {given:e}, and is {expected:e}");
        }
    }
}

#[test]
fn functions_of_one_argument_are_near_the_library() {
    let operands: Vec<_> = arguments(1).into_iter().map(|x| [x, 0.0]).collect();
    for (function, library, bound) in UNARY {
        let make = |scalar, to, [a, _]: [_; 2]| super::unary(function, scalar, to, a);
        assert_near(function, make, (|x, _| library(x), bound), &operands);
    }
}

#[test]
fn functions_of_two_arguments_are_near_the_library() {
    let edges = [0.0, -0.0, 1.0, -1.0, 2.0, -3.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN, 1e-310, f64::MAX];
    let drawn = arguments(2).into_iter().zip(arguments(3)).map(<[f64; 2]>::from);
    let operands: Vec<_> = drawn.chain(edges.iter().flat_map(|&a| edges.map(|b| [a, b]))).collect();
    for (op, library, bound) in BINARY {
        assert_near(op, |scalar, to, from| super::binary(op, scalar, to, from), (library, bound), &operands);
    }
}

#[test]
fn whole_results_are_exact() {
    let gives = |scalar, function, cases: Vec<(f64, f64)>| {
        let operands: Vec<_> = cases.iter().map(|&(x, _)| [x, 0.0]).collect();
        let found = results(scalar, |to, [a, _]| super::unary(function, scalar, to, a), &operands);
        cases
            .iter()
            .zip(found)
            .for_each(|(&(x, y), found)| assert_eq!(value(scalar, found), y, "{function:?} of {x:e}"));
    };
    for (scalar, most) in [(Scalar::F32, 38), (Scalar::F64, 307)] {
        let powers = |base: f64| {
            (-most + 1..=most).map(move |k| {
                (if base == 2.0 { base.powi(k) } else { format!("1e{k}").parse().unwrap() }, f64::from(k))
            })
        };
        gives(scalar, Math::Log10, powers(10.0).collect());
        gives(scalar, Math::Log2, powers(2.0).collect());
        gives(scalar, Math::Exp2, powers(2.0).map(|(power, k)| (k, power)).collect());
        [Math::Exp, Math::Cos, Math::Cosh, Math::Erfc]
            .into_iter()
            .for_each(|function| gives(scalar, function, vec![(0.0, 1.0)]));
        [Math::Ln, Math::Acos, Math::Acosh].into_iter().for_each(|function| gives(scalar, function, vec![(1.0, 0.0)]));
    }
    gives(Scalar::F32, Math::Cbrt, (-255..256).map(|k| (f64::from(k * k * k), f64::from(k))).collect());
}

#[test]
fn native_code_gets_the_bits_that_the_interpreter_does() {
    let operands: Vec<_> = arguments(4).into_iter().zip(arguments(5)).map(<[f64; 2]>::from).take(4000).collect();
    for scalar in [Scalar::F32, Scalar::F64] {
        let unary = UNARY.map(|case| (format!("{:?}", case.0), Routine::unary(case.0, scalar)));
        for (name, routine) in
            unary.into_iter().chain(BINARY.map(|case| (format!("{:?}", case.0), Routine::binary(case.0, scalar))))
        {
            for (four, expected) in operands.chunks(4).zip(results(scalar, routine.instruction, &operands).chunks(4)) {
                let column = |side: usize| {
                    let bytes = four
                        .iter()
                        .flat_map(|pair| bits(scalar, pair[side]).to_le_bytes().into_iter().take(scalar.size()));
                    let mut words = [0u64; 4];
                    bytemuck::bytes_of_mut(&mut words).iter_mut().zip(bytes).for_each(|(to, byte)| *to = byte);
                    words
                };
                let [mut a, mut b] = [0, 1].map(column);
                (routine.of_four)(a.as_mut_ptr().expose_provenance() as u64, b.as_mut_ptr().expose_provenance() as u64);
                for (lane, (pair, &expected)) in four.iter().zip(expected).enumerate() {
                    let singly = (routine.of_one)(bits(scalar, pair[0]), bits(scalar, pair[1]));
                    for found in [singly, scalar.read(&bytemuck::bytes_of(&a)[lane * scalar.size()..])] {
                        let are_nan = [found, expected].iter().all(|&bits| value(scalar, bits).is_nan());
                        assert!(found == expected || are_nan, "{name} of {pair:?} in {scalar:?}");
                    }
                }
            }
        }
    }
}
