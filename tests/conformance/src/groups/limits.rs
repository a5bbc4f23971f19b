//! Large expressions work, and input past a stated limit is refused by name.

use super::prelude::*;

cases! {
    a_group_of_many_locals_fits_on_the_stack;
    long_chains_and_shared_nodes;
    two_hundred_distinct_arrays;
    each_limit_is_refused_by_name;
}

fn long_chains_and_shared_nodes(dev: &Device) -> Check {
    let (a, b) = (vector(dev, &[3u32, 5])?, vector(dev, &[1u32, 7])?);
    let chain = (0..5000).fold(Expr::from(&a), |e, _| e * &a + &b);
    holds(&chain, [(3u32, 1), (5, 7)].map(|(a, b)| (0..5000).fold(a, |e, _| e.wrapping_mul(a).wrapping_add(b))))?;
    holds(&(0..100).fold(a.cast::<f32>(), |e, _| &e + &e), [3.0, 5.0].map(|a: f32| a * 2f32.powi(100)))
}

fn two_hundred_distinct_arrays(dev: &Device) -> Check {
    let arrays = (0..200).map(|k| vector(dev, &[k, 1]).map(Expr::from)).collect::<Check<Vec<_>>>()?;
    holds(&arrays.into_iter().reduce(|sum, array| sum + array).expect("there are arrays"), [19_900, 200])
}

#[device]
fn fibonacci(n: u32) -> u32 {
    if n < 2 { n } else { fibonacci(n - 1) + fibonacci(n - 2) }
}

macro_rules! tenfold {
    ($($outer:ident $inner:ident;)*) => {$(
        #[device]
        fn $outer(x: u32) -> u32 {
            $inner($inner($inner($inner($inner($inner($inner($inner($inner($inner(x))))))))))
        }
    )*};
}

#[device]
fn step_1(x: u32) -> u32 {
    x ^ (x >> 1)
}

tenfold! { step_10 step_1; step_100 step_10; step_1k step_100; step_10k step_1k; step_100k step_10k; }

fn each_limit_is_refused_by_name(dev: &Device) -> Check {
    let x = vector(dev, &[3u32])?;
    fails(GpuArray::<u8, 9>::zeros(dev, [1; 9]), &["rank 9", "limit of 8"])?;
    fails(GpuArray::<[u8; 1025], 1>::zeros(dev, [1]), &["1025 bytes", "1 KiB"])?;
    fails(broadcast!(|x| [x; 257], &x).eval(), &["1028 bytes", "1 KiB"])?;
    fails(x.sum().equal(0).select([0u8; 1025], [1; 1025]).get(), &["1025 bytes", "1 KiB"])?;
    fails(broadcast!(|x| [x; 1025][x as usize], &x).eval(), &["locals", "4 KiB"])?;
    fails(x.map(func!(fibonacci)).eval(), &["nested over 64 deep"])?;
    fails(x.map(func!(step_100k)).eval(), &["over 100,000 operations"])?;
    agrees!(dev, [0xdead_beefu32], step_100)
}

/// A CPU's OpenCL keeps the locals of all a group's threads on one stack.
fn a_group_of_many_locals_fits_on_the_stack(dev: &Device) -> Check {
    let mut x: Expr<f32, 1> = GpuArray::ones(dev, [256])?.into();
    let mut total = x.mean();
    for _ in 0..3 {
        x = (x.roll(0, 1) + x.roll(0, -1)) * 0.5;
        total = total + x.mean();
    }
    same(total.get()?, 4.0)?;
    let len = unless_simulated(dev, 5000, 50);
    let large = broadcast!(
        |k| {
            let mut table = [k; 400];
            table[k as usize % 400] = 7;
            let copy = table;
            table[k as usize % 399] = 9;
            copy[k as usize % 400] + table[k as usize % 399]
        },
        GpuArray::<u32, 1>::arange(dev, len)?
    );
    holds(&large, vec![16; len])?;
    same(large.sum().get()?, 16 * len as u64)
}
