//! Large expressions work, and input past a stated limit is refused by name.

use super::prelude::*;

cases! {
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
