//! Random graphs with shared nodes and several results, against `ndarray`.

use std::num::Wrapping;

use fastrand::Rng;
use ndarray::{Array2, Axis, Zip};

use super::prelude::*;

cases! {
    random_graphs_with_shared_nodes;
}

type Host = Array2<Wrapping<u32>>;
type Twins = (Expr<u32, 2>, Host);

fn fitted((x, host): &Twins, [rows, columns]: [usize; 2], random: &mut Rng) -> Twins {
    let (mut x, mut host) = (x.clone(), host.clone());
    for (axis, len) in [rows, columns].into_iter().enumerate() {
        // What is too short is broadcast from one line.
        let own = host.len_of(Axis(axis));
        let kept = if own < len { 1 } else { len };
        let start = random.usize(..=own - kept);
        x = x.slice_axis(axis, start..start + kept);
        host.slice_axis_inplace(Axis(axis), (start..start + kept).into());
    }
    (x.broadcast_to([rows, columns]), host.broadcast([rows, columns]).expect("the lengths fit").to_owned())
}

/// One more node, from those so far. Most take the latest, so that chains grow long.
fn grow(nodes: &[Twins], random: &mut Rng) -> Twins {
    let mut pick = || &nodes[nodes.len() - 1 - random.usize(..nodes.len()).min(random.usize(..nodes.len().min(6)))];
    let (this @ (x, host), other) = (pick(), &nodes[random.usize(..nodes.len())]);
    let (axis, (rows, columns)) = (random.usize(..2), host.dim());
    let (len, (y, second)) = (host.len_of(Axis(axis)), fitted(other, [rows, columns], random));
    let sums = |host: &Host| host.fold_axis(Axis(axis), Wrapping(0), |sum, x| sum + x).insert_axis(Axis(axis));
    match random.usize(..16) {
        0 => (x.t(), host.t().to_owned()),
        1 if len > 2 => {
            let (a, b) = (host.slice_axis(Axis(axis), (1..).into()), host.slice_axis(Axis(axis), (..len - 1).into()));
            (x.slice_axis(axis, 1..) - x.slice_axis(axis, ..len - 1) * 3, &a - &b.mapv(|b| b * Wrapping(3)))
        }
        2 => {
            let by = [1, len - 1, random.usize(..len)][random.usize(..3)];
            (
                x.roll(axis, by as isize),
                host.select(Axis(axis), &Vec::from_iter((0..len).map(|k| (k + len - by) % len))),
            )
        }
        3 if len < 300 => {
            let joined = ndarray::concatenate(Axis(axis), &[host.view(), second.view()]).expect("the shapes are equal");
            (gpuarray::concatenate(axis, [x, &y]), joined)
        }
        4 => (x - y.sum_keep(axis).cast::<u32>(), host - &sums(&second)),
        5 => (x.sum_keep(axis).cast::<u32>() ^ 9, sums(host).mapv(|sum| sum ^ Wrapping(9))),
        6 => {
            let largest = second.iter().max().expect("it is not empty");
            (x ^ y.max(), host.mapv(|x| x ^ largest))
        }
        7 => {
            let mut running = host.clone();
            running.accumulate_axis_inplace(Axis(axis), |before, x| *x += before);
            (x.cumsum(axis).cast(), running)
        }
        8 => {
            let quotient =
                Zip::from(host).and(&second).map_collect(|x, y| x.0.checked_div(y.0 & 3).map_or(*y, Wrapping));
            ((&y & 3).equal(0).select(&y, x / (&y & 3)), quotient)
        }
        9 => (
            x.reshape([columns, rows]),
            Host::from_shape_vec([columns, rows], row_major(host)).expect("the counts are equal"),
        ),
        10 => {
            let places: Vec<usize> = (0..len).map(|_| random.usize(..len)).collect();
            let index = GpuArray::from_slice(x.context(), [len], &places).expect("there is room");
            (x.take(axis, index), host.select(Axis(axis), &places))
        }
        11 => fitted(this, [rows.max(other.1.nrows()), columns.max(other.1.ncols())], random),
        _ => (x * 5 + &y, host.mapv(|x| x * Wrapping(5)) + &second),
    }
}

fn random_graphs_with_shared_nodes(dev: &Device) -> Check {
    let graphs = affordable(dev, if is_fast(dev) { 20 } else { 3 }, 400) * rounds()?;
    for seed in 0..graphs {
        let mut random = Rng::with_seed(seed);
        let most = if can_afford(dev, 100_000) && seed % 3 == 0 { 260 } else { 24 };
        let input = |_| {
            let shape = [(); 2].map(|()| [1, 3, most, most - 7, most][random.usize(..5)]);
            twins::<u32, _, 2>(dev, random.u64(..), shape).map(|(x, host)| (x.into(), host.mapv(Wrapping)))
        };
        let mut nodes = (0..3).map(input).collect::<Check<Vec<Twins>>>()?;
        for _ in 0..random.usize(2..affordable(dev, 12, 60)) {
            nodes.push(grow(&nodes, &mut random));
        }
        let [a, b, c] = [nodes.len() - 1, nodes.len() - 2, random.usize(..nodes.len())].map(|k| &nodes[k]);
        let found = gpuarray::eval((&a.0, &b.0, &c.0))?;
        for (found, (_, expected)) in [(found.0, a), (found.1, b), (found.2, c)] {
            within(mirrors(&found, expected.mapv(|x| x.0)), || format!("seed {seed}"))?;
        }
    }
    Ok(())
}
