//! The views that strides express: what each means, what it refuses, and that none copies.

use ndarray::{Array, Axis, Ix3};

use super::prelude::*;

cases! {
    slices_mean_what_ndarrays_do;
    every_range_of_a_short_axis_matches_ndarray;
    slice_axis_leaves_the_other_axes;
    axes_are_reordered_added_and_repeated;
    reshape_keeps_row_major_order;
    views_of_eight_axes_work;
    a_view_is_fetched_and_printed_as_its_copy;
    a_bad_slice_names_the_axis_and_the_line;
    a_bad_arrangement_names_the_shapes_and_the_line;
    the_first_error_passes_through_later_views;
    a_closure_checks_an_index_against_the_view;
    alone views_launch_and_allocate_nothing;
    alone views_of_an_expression_join_its_kernel;
    alone a_closure_indexes_a_view_where_it_lies;
}

/// Runs `check` on an array, and on an expression that is never stored.
fn stored_and_not(dev: &Device, check: fn(&Expr<i32, 3>, &Array<i32, Ix3>) -> Check) -> Check {
    let (x, host) = twins::<i32, _, 3>(dev, 50, [4, 5, 6])?;
    within(check(&x, &host), || "an array".into())?;
    within(check(&!&x, &!host), || "an expression".into())
}

fn slices_mean_what_ndarrays_do(dev: &Device) -> Check {
    stored_and_not(dev, |x, host| {
        macro_rules! each {
            ($([$($entries:tt)*])*) => {$(
                let outcome = mirrors(&x.slice(s![$($entries)*]), host.slice(nd![$($entries)*]));
                within(outcome, || stringify!($($entries)*).into())?;
            )*};
        }
        let (unsigned, signed) = (2usize, -3isize);
        each! {
            [.., .., ..]
            [1..-1, ..;-2, 3]
            [1..=2, ..=-2, -4..=-1;2]
            [-3.., ..-1;3, 1..5;-3]
            [unsigned.., signed, ..;unsigned]
            [..;signed, ..unsigned, signed..,]
            [-1, 0, -6]
            [NewAxis, 2, .., NewAxis, ..;-1, NewAxis]
            [..;100, ..;-100, ..]
            [3..1, .., ..]
            [4.., 5..5;-1, ..0]
        }
        let (outer, inner) = (s![..;-1, 1.., ..;2], s![1..;2, ..;-3, -1]);
        mirrors(&x.slice(outer).slice(inner), host.slice(nd![..;-1, 1.., ..;2]).slice(nd![1..;2, ..;-3, -1]))
    })
}

fn every_range_of_a_short_axis_matches_ndarray(dev: &Device) -> Check {
    let (x, host) = twins::<i32, _, 1>(dev, 51, [4])?;
    for (start, end) in (-4..=4).flat_map(|start| (-4..=4).map(move |end| (start, end))) {
        for step in [-5, -3, -2, -1, 1, 2, 3, 5] {
            let outcome = mirrors(&x.slice(s![start..end;step]), host.slice(nd![start..end;step]));
            within(outcome, || format!("{start}..{end};{step}"))?;
            if end < 4 {
                let outcome = mirrors(&x.slice(s![start..=end;step]), host.slice(nd![start..=end;step]));
                within(outcome, || format!("{start}..={end};{step}"))?;
            }
        }
    }
    mirrors(&x.slice(s![..;isize::MIN]), host.slice(nd![3..]))?;
    mirrors(&x.slice(s![1..;usize::MAX]), host.slice(nd![1..2]))
}

fn slice_axis_leaves_the_other_axes(dev: &Device) -> Check {
    stored_and_not(dev, |x, host| {
        mirrors(&x.slice_axis(0, 1..), host.slice(nd![1.., .., ..]))?;
        mirrors(&x.slice_axis(1, ..-1), host.slice(nd![.., ..-1, ..]))?;
        mirrors(&x.slice_axis(2, -4..=3), host.slice(nd![.., .., -4..=3]))?;
        mirrors(&x.slice_axis(1, 5usize..), host.slice(nd![.., 5.., ..]))?;
        mirrors(&x.slice_axis(2, ..), host.view())
    })
}

fn axes_are_reordered_added_and_repeated(dev: &Device) -> Check {
    stored_and_not(dev, |x, host| {
        mirrors(&x.t(), host.t())?;
        for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1]] {
            mirrors(&x.permute(order), host.view().permuted_axes(order))?;
        }
        for axis in 0..=3 {
            mirrors(&x.insert_axis(axis), host.view().insert_axis(Axis(axis)))?;
        }
        let (part, host_part) = (x.slice(s![.., 2..3, ..]), host.slice(nd![.., 2..3, ..]));
        for shape in [[2, 4, 3, 6], [1, 4, 1, 6], [2, 4, 0, 6]] {
            mirrors(&part.broadcast_to(shape), host_part.broadcast(shape).expect("it broadcasts"))?;
        }
        holds(&x.slice(s![1, 2, 3]).t().insert_axis(0).broadcast_to([3]), [host[[1, 2, 3]]; 3])
    })
}

fn reshape_keeps_row_major_order(dev: &Device) -> Check {
    stored_and_not(dev, |x, host| {
        mirrors(&x.reshape([10, 12]), host.to_shape([10, 12]).expect("the counts agree"))?;
        // Strides can express the first of these, and none of the others.
        let stepped = host.slice(nd![.., .., ..;2]);
        mirrors(&x.slice(s![.., .., ..;2]).reshape([6, 10]), stepped.to_shape([6, 10]).expect("the counts agree"))?;
        mirrors(&x.t().flatten(), host.t().flatten())?;
        let (cut, host_cut) = (x.slice(s![.., 1.., ..;-1]).reshape([8, 12]), host.slice(nd![.., 1.., ..;-1]));
        let host_cut = host_cut.to_shape([8, 12]).expect("the counts agree");
        mirrors(&cut.t().slice(s![..;5, 1..]), host_cut.t().slice(nd![..;5, 1..]))?;
        let row = row_major(&host.slice(nd![0, 0, ..]));
        holds(&x.slice(s![0, 0, ..]).broadcast_to([3, 6]).flatten(), row.repeat(3))?;
        same(x.slice(s![..0, .., ..]).reshape([7, 0]).try_shape()?, [7, 0])
    })
}

fn views_of_eight_axes_work(dev: &Device) -> Check {
    let (shape, order) = ([2, 3, 2, 3, 2, 3, 5, 7], [6, 0, 4, 2, 7, 1, 5, 3]);
    let (x, host) = twins::<i32, _, 1>(dev, 52, [shape.iter().product()])?;
    let host = host.into_shape_with_order(&shape[..]).expect("the counts agree").permuted_axes(&order[..]);
    let x = x.reshape(shape).permute(order);
    mirrors(&x, host.view())?;
    mirrors(&x.max_axis(4), host.fold_axis(Axis(4), i32::MIN, |a, b| *a.max(b)))
}

fn a_view_is_fetched_and_printed_as_its_copy(dev: &Device) -> Check {
    let (x, host) = twins::<i32, _, 2>(dev, 53, [50, 60])?;
    for (view, expected) in [(x.t(), host.t()), (x.slice(s![3..5, ..]), host.slice(nd![3..5, ..]))] {
        let mut out = vec![0; expected.len()];
        view.copy_to(&mut out)?;
        equal(&out, &row_major(&expected))?;
        same(view.to_string(), GpuArray::from_slice(dev, view.try_shape()?, &out)?.to_string())?;
    }
    same(x.slice(s![-1, 7]).get()?, host[[49, 7]])
}

fn a_bad_slice_names_the_axis_and_the_line(dev: &Device) -> Check {
    let array = GpuArray::<i32, 2>::zeros(dev, [3, 4])?;
    for x in [Expr::from(&array), &array + 1] {
        fails_here(x.slice(s![.., ..;0]).eval(), &["axis 1", "[3, 4]", "step is 0"])?;
        fails_here(x.slice(s![3, ..]).eval(), &["axis 0", "index 3", "length 3"])?;
        fails_here(x.slice(s![NewAxis, 0, -5]).eval(), &["axis 1", "index -5", "length 4"])?;
        fails_here(x.slice(s![..4, ..]).eval(), &["axis 0", "index 4"])?;
        fails_here(x.slice(s![..=3, ..]).eval(), &["axis 0", "index 3"])?;
        fails_here(x.slice(s![.., 5..]).eval(), &["axis 1", "index 5"])?;
        fails_here(x.slice(s![-4.., ..]).eval(), &["axis 0", "index -4"])?;
        fails_here(x.slice(s![usize::MAX, ..]).eval(), &["index 18446744073709551615"])?;
        fails_here(x.slice(s![..0, ..]).slice(s![0, ..]).eval(), &["index 0", "length 0"])?;
        fails_here(x.slice_axis(1, 2..9).eval(), &["axis 1", "index 9"])?;
        fails_here(x.slice_axis(2, ..).eval(), &["slice_axis", "axis 2", "2 axes"])?;
    }
    Ok(())
}

fn a_bad_arrangement_names_the_shapes_and_the_line(dev: &Device) -> Check {
    let x = GpuArray::<i32, 2>::zeros(dev, [3, 4])?;
    fails_here(x.permute([1, 1]).eval(), &["[3, 4]", "[1, 1]", "once"])?;
    fails_here(x.permute([0, 2]).eval(), &["[0, 2]"])?;
    fails_here(x.t().reshape([5, 2]).eval(), &["[4, 3]", "[5, 2]", "12 and 10"])?;
    fails_here(x.insert_axis(3).eval(), &["axis 3", "[3, 4]", "0 to 2"])?;
    fails_here(x.broadcast_to([3, 8]).eval(), &["[3, 4]", "[3, 8]"])?;
    fails_here(x.broadcast_to([1, 4]).eval(), &["[3, 4]", "[1, 4]"])?;
    fails_here(x.broadcast_to([4]).eval(), &["[3, 4]", "[4]"])?;
    fails_here(x.broadcast_to([1 << 62, 3, 4]).eval(), &["too large"])?;
    fails_here(x.broadcast_to([1, 1, 1, 1, 1, 1, 1, 3, 4]).eval(), &["rank 9"])
}

fn the_first_error_passes_through_later_views(dev: &Device) -> Check {
    let (x, index) = (GpuArray::<i32, 2>::zeros(dev, [3, 4])?, vector(dev, &[0u8])?);
    let (bad, line) = (x.slice(s![7.., ..]), format!(":{})", line!()));
    let later = bad.t().slice(s![1.., ..]).slice_axis(0, 1..).roll(1, 1).take(0, &index).reinterpret::<u32>();
    let later = gpuarray::concatenate(0, [&later, &later]).insert_axis(0).broadcast_to([2, 2, 2]).max_axis(1);
    fails(later.flatten().sum().get(), &["index 7", &line])?;
    fails(from_fn!(dev, [1], |[k]| bad[[k, k]]).eval(), &["index 7", &line])
}

fn a_closure_checks_an_index_against_the_view(dev: &Device) -> Check {
    let x = GpuArray::<i32, 1>::arange(dev, 10)?;
    let middle = x.slice(s![2..7;-1]);
    let first = |len: usize| from_fn!(dev, [len], |[k]| middle[k] + middle.shape()[0] as i32 * 100);
    holds(&first(5), [506, 505, 504, 503, 502])?;
    fails(first(6).to_vec(), &["index 5 is out of bounds for length 5"])
}

fn views_launch_and_allocate_nothing(dev: &Device) -> Check {
    let (x, host) = twins::<i32, _, 2>(dev, 54, [200, 300])?;
    let (count, round_trip) = launches(dev, 0, || {
        let there = x.slice(s![..;-1, NewAxis, ..]).t().broadcast_to([300, 5, 200]).insert_axis(0);
        there.slice(s![0, .., 3, ..;-1]).permute([1, 0]).slice_axis(0, ..).flatten().eval()
    })?;
    same(count, 0)?;
    mirrors(&round_trip, host.flatten())?;
    let (count, part) = launches(dev, 4096, || x.t().slice(s![..;30, 5..;-20]).flatten().eval())?;
    same(count, 1)?;
    mirrors(&part, host.t().slice(nd![..;30, 5..;-20]).flatten())
}

fn views_of_an_expression_join_its_kernel(dev: &Device) -> Check {
    let (x, host) = twins::<i32, _, 1>(dev, 55, [1000])?;
    let (table, expected) = (x.insert_axis(1) ^ &x, host.slice(nd![..;-1]).mapv(|value| value ^ host[3]));
    let (count, line) = launches(dev, 8192, || table.t().flatten().slice(s![3000..4000;-1]).eval())?;
    same(count, 1)?;
    mirrors(&line, expected)
}

fn a_closure_indexes_a_view_where_it_lies(dev: &Device) -> Check {
    let (x, host) = twins::<i32, _, 2>(dev, 56, [200, 300])?;
    let (turned, repeated) = (x.slice(s![1..;-1, ..;2]).t(), x.slice(s![7, ..]).broadcast_to([1 << 40, 300]));
    let picked = from_fn!(dev, [150], |[k]| turned[[k, k + 9]] ^ repeated[[k << 30, k]]);
    let (count, picked) = launches(dev, 4096, || picked.eval())?;
    same(count, 1)?;
    holds(&picked, (0..150).map(|k| host[[190 - k, 2 * k]] ^ host[[7, k]]))?;
    // What is more than a view is stored first, and only the part that is named.
    let computed = (!&x).slice(s![..;-1, 4]);
    let (count, picked) = launches(dev, 8192, || from_fn!(dev, [100], |[k]| computed[2 * k]).eval())?;
    same(count, 2)?;
    holds(&picked, (0..100).map(|k| !host[[199 - 2 * k, 4]]))
}
