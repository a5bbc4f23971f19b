//! The printing that NumPy has no counterpart for. `numpy.rs` holds the rest to NumPy.

use gpuarray::prelude::*;

#[derive(Clone, Copy, Debug, Element)]
struct Particle {
    id: u8,
    größe: (i16, bool),
}

fn array<T: Element, const N: usize>(shape: [usize; N], values: &[T]) -> GpuArray<T, N> {
    GpuArray::from_slice(&Device::new(gpuarray_cpu::Cpu::default()), shape, values).unwrap()
}

#[test]
fn a_precision_gives_every_float_that_many_decimals() {
    assert_eq!(
        format!("{:.2}", array([4], &[1e-9f32, -12.345, 1e4, f32::NAN])),
        "[    0.00   -12.35 10000.00      nan]"
    );
    assert_eq!(format!("{:.1}", array([2], &[Complex::new(1.0f32, -2.0), Complex::ZERO])), "[1.0-2.0j 0.0+0.0j]");
    assert_eq!(format!("{:.2}", array([], &[0.5f64])), "0.50");
    assert_eq!(format!("{:.0}", array([], &[Complex::new(0.25f32, 2.0)])), "(0+2j)");
    assert_eq!(format!("{:.2}", array([2], &[100u8, 2])), "[100   2]");
}

#[test]
fn bfloats_print_their_fewest_digits() {
    assert_eq!(array([3], &[0.1, 1.5, 3.3].map(bf16::from_f32)).to_string(), "[0.1 1.5 3.3]");
}

#[test]
fn compound_elements_print_by_their_own_debug() {
    let pairs = array([2], &[(1u8, 0.5f32), (20, 2.0)]);
    assert_eq!(pairs.to_string(), "[ (1, 0.5) (20, 2.0)]");
    assert_eq!(format!("{pairs:.2}"), "[ (1, 0.50) (20, 2.00)]");
    let particle = Particle { id: 1, größe: (-300, true) };
    assert_eq!(array([], &[particle]).to_string(), format!("{particle:?}"));
}

#[test]
fn alternate_debug_adds_the_values() {
    let pairs = array([2], &[(1u8, [0.5f32, 1.0]), (20, [2.25, 3.0])]);
    assert_eq!(format!("{pairs:?}"), "GpuArray((u8, [f32; 2]), [2], cpu)");
    assert_eq!(format!("{pairs:#?}"), format!("{pairs:?}\n[( 1, [0.5 , 1.]) (20, [2.25, 3.])]"));
}

#[test]
fn a_failed_expression_prints_its_error() {
    let x = array([2], &[1i32, 0]);
    for failed in [&x / &x, (&x / &x).eval().unwrap().into(), x.reshape([3]), x.reshape([0])] {
        assert_eq!(failed.to_string(), format!("<error: {}>", failed.to_vec().unwrap_err()));
    }
}

#[test]
fn only_what_is_shown_is_computed() {
    let huge = array([], &[2u8]).broadcast_to([1 << 40]) + 1;
    assert_eq!(huge.to_string(), "[3 3 3 ... 3 3 3]");
}
