//! `assign_slice`: it reads its right side first, and takes no more memory than that needs.

use super::prelude::*;

cases! {
    the_right_side_broadcasts_to_the_slice;
    overlapping_views_are_read_first;
    reductions_of_the_destination_are_read_first;
    no_fault_comes_of_what_a_reduction_has_just_written;
    gathers_of_the_destination_are_read_first;
    a_failed_call_leaves_its_destination;
    a_mark_goes_only_with_a_whole_write;
    alone the_same_or_disjoint_elements_are_written_in_place;
    alone an_overlap_takes_a_temporary_no_larger_than_the_slice;
    alone only_a_live_clone_causes_a_copy;
}

fn the_right_side_broadcasts_to_the_slice(dev: &Device) -> Check {
    let mut y = GpuArray::<i32, 2>::zeros(dev, [3, 4])?;
    y.assign_slice(s![0, ..], 1)?;
    y.assign_slice(s![1.., ..;-2], vector(dev, &[2, 3])?)?;
    y.assign_slice(s![-1, NewAxis, 0], y.max() + 1)?;
    y.assign_slice(s![1, 2], 5)?;
    y.assign_slice(s![2..2, ..], 9)?;
    holds(&y, [1, 1, 1, 1, 0, 3, 5, 2, 4, 3, 0, 2])
}

fn overlapping_views_are_read_first(dev: &Device) -> Check {
    let (mut a, mut host) = twins::<u32, _, 2>(dev, 100, [300, 300])?;
    macro_rules! each {
        ($([$($to:tt)*] = [$($from:tt)*] $(.$turn:ident())?;)*) => {$(
            let source = a.slice(s![$($from)*])$(.$turn())?;
            a.assign_slice(s![$($to)*], source)?;
            let source = host.slice(nd![$($from)*])$(.$turn())?.to_owned();
            host.slice_mut(nd![$($to)*]).assign(&source);
            within(mirrors(&a, host.view()), || stringify!([$($to)*] = [$($from)*]).into())?;
        )*};
    }
    each! {
        [1.., ..] = [..-1, ..];
        [..-1, ..] = [1.., ..];
        [.., 1..] = [.., ..-1];
        [..;-1, ..;-1] = [.., ..];
        [..200, ..200] = [..200, ..200].t();
        [.., 7] = [150, ..];
        [.., 149..299] = [.., ..;2];
        [.., ..] = [299, ..;-1];
    }
    let (mut a, host) = twins::<u32, _, 2>(dev, 101, [300, 300])?;
    let symmetric = &a ^ a.t();
    a.assign(symmetric)?;
    mirrors(&a, &host ^ &host.t())
}

fn reductions_of_the_destination_are_read_first(dev: &Device) -> Check {
    // Threads past the end of a row load its last elements again, and discard them.
    needs_to_race()?;
    let (mut y, mut host) = twins::<u32, _, 2>(dev, 102, [40, 1000])?;
    let centred = y.slice(s![1.., ..]) ^ y.slice(s![1.., ..]).max_keep(1);
    y.assign_slice(s![1.., ..], centred)?;
    for mut row in host.rows_mut().into_iter().skip(1) {
        let top = row.fold(0, |a, b| a.max(*b));
        row ^= top;
    }
    let tops = y.max_axis(0);
    y.assign_slice(s![0, ..;-1], tops)?;
    let tops = host.fold_axis(ndarray::Axis(0), 0, |a, b| *a.max(b));
    host.slice_mut(nd![0, ..;-1]).assign(&tops);
    mirrors(&y, host.view())
}

fn no_fault_comes_of_what_a_reduction_has_just_written(dev: &Device) -> Check {
    for [rows, columns] in [[3, 5], [5, 40], [3, 1000]] {
        for axis in 0..2 {
            let mut y = GpuArray::full(dev, [rows, columns], 7i32)?;
            let zeros = &y - (49 / &y).max_keep(axis);
            y.assign(zeros)?;
            holds(&y, vec![0; rows * columns])?;
        }
    }
    Ok(())
}

fn gathers_of_the_destination_are_read_first(dev: &Device) -> Check {
    let (mut y, mut expected) = (GpuArray::<u32, 1>::arange(dev, 50_000)?, (0..50_000).collect::<Vec<u32>>());
    let rolled = y.slice(s![1..]).roll(0, 1000);
    y.assign_slice(s![1..], rolled)?;
    expected[1..].rotate_right(1000);
    y.assign_slice(s![..-1], from_fn!(dev, [49_999], |[k]| y[49_998 - k]))?;
    expected[..49_999].reverse();
    equal(&y.to_vec()?, &expected)
}

fn a_failed_call_leaves_its_destination(dev: &Device) -> Check {
    let (mut y, x) = (vector(dev, &[1, 2, 3])?, vector(dev, &[7, 8, 9])?);
    fails_here(y.assign_slice(s![1..], &x), &["[3] to a slice of shape [2]"])?;
    fails_here(y.assign_slice(s![..0], &x), &["[3] to a slice of shape [0]"])?;
    fails_here(y.assign_slice(s![..4], 0), &["index 4", "length 3"])?;
    fails_here(y.assign_slice(s![..;0], 0), &["step is 0"])?;
    fails_here(y.assign_slice(s![..0], x.slice(s![5])), &["index 5"])?;
    holds(&y, [1, 2, 3])
}

fn a_mark_goes_only_with_a_whole_write(dev: &Device) -> Check {
    let (x, mut y) = (vector(dev, &[1, 0])?, vector(dev, &[1, 2, 3, 4])?);
    let before = y.clone();
    y.assign_slice(s![..2], 6 / &x)?;
    fails(y.to_vec(), &["divide by zero"])?;
    holds(&before, [1, 2, 3, 4])?;
    y.assign_slice(s![2..], 5)?;
    fails(y.to_vec(), &["divide by zero"])?;
    let mut copy = y.clone();
    copy.assign_slice(s![1..], 5)?;
    fails(copy.to_vec(), &["divide by zero"])?;
    y.assign_slice(s![..2], copy.slice(s![2..]))?;
    y.assign_slice(s![..;-1], &before)?;
    holds(&y, [4, 3, 2, 1])?;
    y.assign_slice(s![..2], copy.slice(s![2..]))?;
    fails(y.to_vec(), &["divide by zero"])
}

fn the_same_or_disjoint_elements_are_written_in_place(dev: &Device) -> Check {
    let (mut y, mut host) = twins::<u32, _, 2>(dev, 103, [40, 60])?;
    macro_rules! each {
        ($([$($to:tt)*] ^= [$($from:tt)*];)*) => {$(
            let source = y.slice(s![$($to)*]) ^ !y.slice(s![$($from)*]);
            let outcome = launches(dev, 0, || y.assign_slice(s![$($to)*], source)).and_then(|(count, ())| same(count, 1));
            within(outcome, || stringify!([$($to)*] ^= [$($from)*]).into())?;
            let source = &host.slice(nd![$($to)*]) ^ !&host.slice(nd![$($from)*]);
            host.slice_mut(nd![$($to)*]).assign(&source);
        )*};
    }
    each! {
        [1..3, 1..-1] ^= [1..3, 1..-1];
        [..20, ..] ^= [20..;-1, ..];
        [.., 30..] ^= [.., ..30];
        [.., ..;2] ^= [.., 1..;2];
        [1..;2, ..] ^= [..;2, ..];
        [.., 0] ^= [.., -1];
        [1.., ..] ^= [0, ..];
    }
    mirrors(&y, host)
}

fn an_overlap_takes_a_temporary_no_larger_than_the_slice(dev: &Device) -> Check {
    let (mut y, copies) = (GpuArray::<u32, 1>::arange(dev, 100_000)?, dev.stats().copies_on_write);
    let shift = |y: &mut GpuArray<u32, 1>| {
        let source = y.slice(s![..4096]);
        y.assign_slice(s![1..4097], source)
    };
    fails(launches(dev, 0, || Ok(shift(&mut y)))?.1, &["set_memory_limit"])?;
    launches(dev, 4096 * size_of::<u32>(), || shift(&mut y))?;
    same(dev.stats().copies_on_write, copies)?;
    equal(&y.to_vec()?, &[0].into_iter().chain(0..4096).chain(4097..100_000).collect::<Vec<_>>())
}

fn only_a_live_clone_causes_a_copy(dev: &Device) -> Check {
    let (mut y, before) = (vector(dev, &[1, 2, 3, 4])?, dev.stats().copies_on_write);
    let copies = || dev.stats().copies_on_write - before;
    drop((y.clone(), y.slice(s![1..]) + 1));
    y.assign_slice(s![1..], y.slice(s![..-1]))?;
    same((copies(), y.to_vec()?), (0, vec![1, 1, 2, 3]))?;
    let clone = y.clone();
    y.assign_slice(s![0], 5)?;
    y.assign_slice(s![1], 6)?;
    same((copies(), clone.to_vec()?), (1, vec![1, 1, 2, 3]))?;
    let view = y.slice(s![2..]);
    y.assign_slice(s![..2], &view)?;
    y.assign_slice(s![2..], 0)?;
    same((copies(), view.to_vec()?, y.to_vec()?), (1, vec![2, 3], vec![2, 3, 0, 0]))?;
    // Nothing of the old contents is kept, so nothing is copied.
    let clone = y.clone();
    y.assign_slice(s![..;-1], &clone)?;
    same((copies(), clone.to_vec()?, y.to_vec()?), (1, vec![2, 3, 0, 0], vec![0, 0, 3, 2]))?;
    // An array that cannot be copied is left as it was.
    let clone = y.clone();
    fails(launches(dev, 0, || Ok(y.assign_slice(s![0], 9)))?.1, &["set_memory_limit"])?;
    same(y.to_vec()?, clone.to_vec()?)
}
