//! What is built on sorting: tuples, distinct elements, sets, interpolation and permutations.

use super::prelude::*;

cases! {
    tuples_sort_by_their_parts_in_turn;
    distinct_elements_with_counts_and_places;
    the_last_place_and_membership;
    interpolation_joins_the_points;
    a_permutation_has_each_number_once;
}

fn tuples_sort_by_their_parts_in_turn(dev: &Device) -> Check {
    for len in [0, 1, 700, 9000] {
        let data: Vec<(i8, bool, u32)> =
            random::<(i8, bool, u32)>(1, len).into_iter().map(|(a, b, c)| (a % 3, b, c % 50)).collect();
        let (x, mut order) = (vector(dev, &data)?, Vec::from_iter(0..len));
        order.sort_by_key(|&k| data[k]);
        equal(&x.argsort(0).to_vec()?, &order)?;
        equal(&x.sort(0).to_vec()?, &Vec::from_iter(order.iter().map(|&k| data[k])))?;
    }
    let pairs = GpuArray::from_slice(dev, [2, 2], &[(f32::NAN, 2u8), (0.0, 1), (f32::NAN, 1), (-0.0, 0)])?;
    holds(&pairs.argsort(0), [1, 1, 0, 0])?;
    holds(&*pairs.flatten().repeat(0, 2).unique()?, [(-0.0, 0), (0.0, 1), (f32::NAN, 1), (f32::NAN, 2)])
}

fn distinct_elements_with_counts_and_places(dev: &Device) -> Check {
    let x = GpuArray::from_slice(dev, [2, 3], &[2.0f32, f32::NAN, 0.0, 2.0, -0.0, f32::NAN])?;
    let ((values, counts), (_, places)) = (x.unique_counts()?, x.unique_inverse()?);
    holds(&values, [0.0, 2.0, f32::NAN])?;
    holds(&counts, [2, 2, 2])?;
    same((places.shape(), places.to_vec()?), ([2, 3], vec![1, 2, 0, 1, 0, 2]))?;
    let keys = vector(dev, &noise::<u8>(1, 9000))?;
    holds(&keys.unique_counts()?.1, keys.bincount(256).to_vec()?)?;
    holds(&keys.slice(s![..0]).unique_counts()?.1, [])?;
    holds(&keys.slice(s![..0]).unique_inverse()?.1, [])
}

fn the_last_place_and_membership(dev: &Device) -> Check {
    let (sorted, x) = (vector(dev, &[0.0f32, 1.0, 1.0, f32::NAN])?, vector(dev, &[-1.0, -0.0, 1.0, 2.0, f32::NAN])?);
    holds(&sorted.searchsorted_right(&x), [0, 1, 3, 3, 4])?;
    holds(&x.isin(sorted.flip(0).reshape([2, 2])), [false, true, true, false, false])?;
    holds(&x.isin(2.0), [false, false, false, true, false])?;
    holds(&x.isin(sorted.slice(s![..0])), [false; 5])
}

fn interpolation_joins_the_points(dev: &Device) -> Check {
    let (xs, ys) = (vector(dev, &[0.0f32, 2.0, 2.0, 4.0])?, vector(dev, &[1.0, 5.0, 7.0, 3.0])?);
    let x = vector(dev, &[f32::NEG_INFINITY, 0.0, 0.5, 2.0, 3.0, 4.0, 9.0, f32::NAN])?;
    holds(&x.interp(&xs, &ys), [1.0, 1.0, 2.0, 7.0, 5.0, 3.0, 3.0, f32::NAN])?;
    holds(&x.slice(s![..3]).interp(xs.slice(s![..1]), ys.slice(s![1..2])), [5.0; 3])?;
    fails_here(x.interp(&xs, ys.slice(s![1..])).eval(), &["4 `xs` and 3 `ys`"])
}

fn a_permutation_has_each_number_once(dev: &Device) -> Check {
    let (mut rng, mut twin) = (Philox::new(5), Philox::new(5));
    let order = rng.permutation(dev, 1000).eval()?;
    holds(&order.sort(0), 0..1000)?;
    let draws = twin.integers(dev, [1000], 0..u64::MAX).to_vec()?;
    ensure(order.to_vec()?.iter().map(|&k| draws[k]).is_sorted(), || "it is not the order of its draws".to_owned())?;
    holds(&rng.permutation(dev, 0), [])
}
