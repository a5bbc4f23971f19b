//! Slices whose indices are on the device, and differences.

use super::prelude::*;

cases! {
    an_index_on_the_device_picks_what_a_number_would;
    writes_go_to_an_index_on_the_device;
    a_pivot_row_is_swapped_without_waiting;
    a_window_starts_at_an_index;
    a_bad_index_is_a_fault;
    alone a_row_is_written_at_the_cost_of_a_row;
    differences_are_of_neighbours;
    arrays_and_vectors_of_expressions_are_evaluated;
}

fn an_index_on_the_device_picks_what_a_number_would(dev: &Device) -> Check {
    let (x, host) = twins::<i32, _, 3>(dev, 1, [4, 5, 6])?;
    let (two, three) = (GpuArray::full(dev, [], 2u8)?, vector(dev, &[1i64, 2])?.sum());
    mirrors(&x.slice(s![&two, .., ..]), host.slice(nd![2, .., ..]))?;
    mirrors(&x.slice(s![1..;-1, &three + 1, ..;2]), host.slice(nd![1..;-1, 4, ..;2]))?;
    mirrors(&(&x ^ 5).slice(s![&three, NewAxis, .., &two]), (&host ^ 5).slice(nd![3, ndarray::NewAxis, .., 2]))?;
    same(x.slice(s![two, -1, three]).get()?, host[[2, 4, 3]])
}

fn writes_go_to_an_index_on_the_device(dev: &Device) -> Check {
    let (mut x, mut host) = twins::<u32, _, 3>(dev, 2, [4, 5, 6])?;
    let (one, before) =
        (GpuArray::full(dev, [], 1usize)?, (x.slice(s![.., 2, ..]), host.slice(nd![.., 2, ..]).to_owned()));
    x.assign_slice(s![&one + 1, .., ..;-1], x.slice(s![2, .., ..]))?;
    let row = host.slice(nd![2, .., ..]).to_owned();
    host.slice_mut(nd![2, .., ..;-1]).assign(&row);
    x.assign_slice(s![1.., &one * 2, &one], 7)?;
    host.slice_mut(nd![1.., 2, 1]).fill(7);
    mirrors(&x, host)?;
    mirrors(&before.0, before.1)
}

fn a_pivot_row_is_swapped_without_waiting(dev: &Device) -> Check {
    let mut a = GpuArray::from_slice(dev, [3, 2], &[1, 2, 9, 4, 5, 6])?;
    let (pivot, first) = (a.slice(s![.., 0]).argmax(), a.slice(s![0, ..]));
    a.assign_slice(s![0, ..], a.slice(s![&pivot, ..]))?;
    a.assign_slice(s![&pivot, ..], first)?;
    holds(&a, [9, 4, 1, 2, 5, 6])?;
    // The index is read before anything is written.
    a.assign_slice(s![a.slice(s![1, 0]), ..], 0)?;
    holds(&a, [9, 4, 0, 0, 5, 6])
}

fn a_window_starts_at_an_index(dev: &Device) -> Check {
    let (x, host) = twins::<u16, _, 2>(dev, 3, [7, 300])?;
    let start = GpuArray::full(dev, [], 4i32)?;
    mirrors(&x.slice_at(0, &start, 3), host.slice(nd![4..7, ..]))?;
    mirrors(&x.slice_at(1, &start * 9, 200), host.slice(nd![.., 36..236]))?;
    mirrors(&x.slice_at(1, 5usize, 2), host.slice(nd![.., 5..7]))?;
    same(x.slice_at(0, &start, 0).try_shape()?, [0, 300])?;
    fails_here(x.slice_at(0, &start, 8).eval(), &["8 places along axis 0", "only 7"])
}

fn a_bad_index_is_a_fault(dev: &Device) -> Check {
    let (mut x, index) = (GpuArray::<f32, 2>::ones(dev, [5, 3])?, GpuArray::full(dev, [], 5i32)?);
    fails_here(x.slice(s![&index, ..]).to_vec(), &["index 5 is out of bounds for length 5 on axis 0"])?;
    fails_here(x.slice(s![.., &index - 6]).to_vec(), &["index -1", "length 3"])?;
    fails_here(x.slice_at(0, &index - 2, 3).to_vec(), &["index 5", "length 5"])?;
    fails_here(x.slice_at(0, &index - 6, 3).to_vec(), &["index -1", "length 5"])?;
    let earlier = x.slice(s![0, ..]);
    fails_here(x.assign_slice(s![&index, ..], 2.0).and_then(|()| x.to_vec()), &["index 5", "length 5"])?;
    holds(&earlier, [1.0; 3])
}

fn a_row_is_written_at_the_cost_of_a_row(dev: &Device) -> Check {
    let (mut x, index) = (GpuArray::<u32, 2>::zeros(dev, [500, 64])?, GpuArray::full(dev, [], 9u32)?);
    let (reader, picked) = (x.slice(s![9, ..3]), x.slice(s![&index, ..3]));
    // A bad index that is not chosen stays harmless.
    let unchosen = index.equal(9).select(7, x.slice(s![&index * 100, 0]));
    launches(dev, 8 << 10, || x.assign_slice(s![&index, ..], x.slice(s![&index - 1, ..]) + 4))?;
    launches(dev, 8 << 10, || x.assign_slice(s![&index + 1, ..], 1))?;
    same(launches(dev, 8 << 10, || Ok((picked.to_vec()?, unchosen.get()?)))?.1, (vec![0; 3], 7))?;
    holds(&reader, [0; 3])?;
    holds(&x.slice(s![8..12, 5]), [0, 4, 1, 0])
}

fn differences_are_of_neighbours(dev: &Device) -> Check {
    let x = GpuArray::from_slice(dev, [2, 3], &[1u8, 4, 2, 8, 8, 9])?;
    holds(&x.diff(0), [7, 4, 7])?;
    holds(&x.diff(1), [3, 254, 0, 1])?;
    same(x.diff(0).diff(0).diff(0).eval()?.shape(), [0, 3])?;
    fails_here(x.diff(2).eval(), &["diff", "axis 2"])
}

fn arrays_and_vectors_of_expressions_are_evaluated(dev: &Device) -> Check {
    let x = vector(dev, &[1, 2, 3])?;
    let [double, triple] = gpuarray::eval([2, 3].map(|factor| &x * factor))?;
    let powers = gpuarray::eval((0..20).map(|k| &x << k).collect::<Vec<_>>())?;
    same(gpuarray::eval(Vec::<Expr<i32, 1>>::new())?.len(), 0)?;
    same(x.device() == dev, true)?;
    holds(&(double + triple + &powers[19]), [1, 2, 3].map(|it| 5 * it + (it << 19)))
}
