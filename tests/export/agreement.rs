//! Runs one piece of Rust as it is, as an export's host code and as its kernel, and compares the bits.

use gpuarray::program::Export;
use gpuarray::{Device, Result};

use crate::compiled::{Compiled, cpu};

/// Three words a row: the edges of each integer and float type, small numbers and random bits.
fn inputs() -> Vec<[u64; 3]> {
    let mut edges = vec![0, 1, 2, 3, u64::MAX, u64::MAX - 1];
    edges.extend([7, 8, 15, 16, 31, 32, 63].into_iter().flat_map(|bit| [1 << bit, (1 << bit) - 1, u64::MAX << bit]));
    for x in [0.5, 1.0, 2.5, 127.5, 256.0, 65520.0, 2147483648.0, 1.9e19, 1e-7, 1e-40, f64::INFINITY, f64::NAN] {
        edges.extend([x, -x].into_iter().flat_map(|x| [x.to_bits(), (x as f32).to_bits().into()]));
    }
    let mut rng = fastrand::Rng::with_seed(7);
    let mut word = || match rng.u8(..4) {
        0 => edges[rng.usize(..edges.len())],
        1 => rng.i64(-9..40) as u64,
        _ => rng.u64(..),
    };
    let mut rows: Vec<_> = (0..400).map(|_| [word(), word(), word()]).collect();
    rows.extend(edges.iter().flat_map(|&x| [[x, x, x], [x, u64::MAX, 1], [1, x, 0]]));
    rows
}

type Rows<const N: usize> = [[u64; N]];
type Program<const N: usize> = fn(&Device, &Rows<3>, &mut Rows<N>, &mut Rows<N>) -> Result<()>;

pub fn compare<const N: usize>(plain: fn([u64; 3]) -> [u64; N], program: Program<N>, export: Result<Export>) {
    let inputs = inputs();
    let check = |route: &str, run: &dyn Fn(&mut Rows<N>, &mut Rows<N>)| {
        let (mut on_host, mut in_kernel) = (vec![[0; N]; inputs.len()], vec![[0; N]; inputs.len()]);
        run(&mut on_host, &mut in_kernel);
        for (part, rows) in [("host code", on_host), ("kernel", in_kernel)] {
            for (&input, row) in inputs.iter().zip(rows) {
                for (k, (found, expected)) in row.into_iter().zip(plain(input)).enumerate() {
                    assert!(
                        found == expected,
                        "{route}'s {part}, item {k} of {input:x?}: {found:#x} for {expected:#x}"
                    );
                }
            }
        }
    };
    check("gpuarray", &|on_host, in_kernel| program(&cpu(), &inputs, on_host, in_kernel).unwrap());
    let (compiled, n) = (Compiled::new(export), inputs.len());
    check("the export", &|on_host, in_kernel| {
        run!(compiled, inputs.as_ptr(), n, on_host.as_mut_ptr(), n, in_kernel.as_mut_ptr(), n).unwrap()
    });
}

/// Checks a block that makes `$n` words of three, written out in a program.
macro_rules! agrees {
    (|$a:ident, $b:ident, $c:ident| -> [u64; $n:literal] $body:block) => {{
        fn plain([$a, $b, $c]: [u64; 3]) -> [u64; $n] $body

        #[gpuarray::program::program]
        fn both(inputs: &[[u64; 3]], on_host: &mut [[u64; $n]], in_kernel: &mut [[u64; $n]]) {
            for row in 0..inputs.len() {
                let [$a, $b, $c] = inputs[row];
                on_host[row] = $body;
            }
            gpuarray::program::par_for(0..inputs.len(), |row| {
                let [$a, $b, $c] = inputs[row];
                in_kernel[row] = $body;
            });
        }
        crate::agreement::compare(plain, both, both::export());
    }};
}

/// Checks it in a `#[device]` function as well. There its values have no names, so C gets them where they are used.
macro_rules! agrees_named_or_not {
    (|$a:ident, $b:ident, $c:ident| -> [u64; $n:literal] $body:block) => {{
        #[gpuarray::device]
        fn unnamed($a: u64, $b: u64, $c: u64) -> [u64; $n] $body

        agrees!(|$a, $b, $c| -> [u64; $n] $body);
        agrees!(|a, b, c| -> [u64; $n] { unnamed(a, b, c) });
    }};
}
