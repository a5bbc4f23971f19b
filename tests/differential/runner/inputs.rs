//! What programs read: edge values among random ones.

use std::ops::{Deref, Index};

use fastrand::Rng;
use gpuarray::prelude::*;

use crate::library::Pair;

fn integer(rng: &mut Rng, bits: u32) -> u64 {
    match rng.u8(..8) {
        0 => (1u64 << (bits - 1)).wrapping_add_signed(rng.i64(-3..3)),
        1 => rng.u64(..),
        2 => rng.u64(..) >> rng.u32(64 - bits..64),
        3 => (1u64 << rng.u32(..bits)) - rng.u64(..2),
        _ => rng.i64(-4..10) as u64,
    }
}

/// Never a signalling NaN, of which `min` and `max` promise nothing.
fn float(rng: &mut Rng) -> f64 {
    const EDGES: [f64; 12] =
        [0.0, 0.5, 1.0, 2.5, 255.5, 2_147_483_648.0, 1.9e19, 3.4e38, 1e-40, 5e-324, f64::INFINITY, f64::NAN];
    let magnitude = match rng.u8(..4) {
        0 => EDGES[rng.usize(..EDGES.len())],
        1 => rng.f64() * 2f64.powi(rng.i32(-150..130)),
        _ => rng.f64() * 2f64.powi(rng.i32(-2..9)),
    };
    if rng.bool() { magnitude } else { -magnitude }
}

macro_rules! row {
    ($($integer:ident)*) => {
        /// Three values of each scalar type, in a field of that name.
        #[derive(Clone, Copy, Debug, Element)]
        pub struct Row {
            $(pub $integer: [$integer; 3],)*
            pub f32: [f32; 3],
            pub f64: [f64; 3],
            pub bool: [bool; 3],
            /// Evenly spread, to choose among the parts of a program.
            pub turn: u8,
        }

        impl Row {
            pub fn draw(rng: &mut Rng) -> Row {
                Row {
                    $($integer: [(); 3].map(|()| integer(rng, $integer::BITS) as $integer),)*
                    f32: [(); 3].map(|()| float(rng) as f32),
                    f64: [(); 3].map(|()| float(rng)),
                    bool: [(); 3].map(|()| rng.bool()),
                    turn: rng.u8(..),
                }
            }
        }
    };
}
row!(i8 i16 i32 i64 isize u8 u16 u32 u64 usize);

/// Captured, it reaches a row's fields through `Deref`.
pub struct Wrapped(pub Row);

impl Deref for Wrapped {
    type Target = Row;

    fn deref(&self) -> &Row {
        &self.0
    }
}

/// The host's stand-in for an array of 2 x 3.
pub struct Grid([[Pair; 3]; 2]);

impl Grid {
    #[allow(dead_code, reason = "a short run may not ask")]
    pub fn len(&self) -> usize {
        6
    }
}

impl Index<[usize; 2]> for Grid {
    type Output = Pair;

    fn index(&self, [i, j]: [usize; 2]) -> &Pair {
        &self.0[i][j]
    }
}

impl Row {
    /// The arrays that a closure captures as `line` and `grid`.
    pub fn arrays(&self) -> (Vec<i16>, Grid) {
        let pair = |i: usize, j: usize| Pair { a: self.i32[j] ^ i as i32, b: self.u8[(i + j) % 3] };
        ([self.i16, self.u16.map(|v| v as i16)].concat(), Grid([0, 1].map(|i| [0, 1, 2].map(|j| pair(i, j)))))
    }

    /// The same on a device, where `grid` is a transposed view.
    pub fn arrays_on(&self, dev: &Device) -> (GpuArray<i16, 1>, Expr<Pair, 2>) {
        let (line, grid) = self.arrays();
        let columns: [Pair; 6] = std::array::from_fn(|k| grid[[k % 2, k / 2]]);
        let uploaded = GpuArray::from_slice(dev, [6], &line)
            .and_then(|line| Ok((line, GpuArray::from_slice(dev, [3, 2], &columns)?.t())));
        uploaded.expect("there is room for two small arrays")
    }
}
