//! A small write costs what it writes while expressions refer to the array, and they keep the values that they had.

use ndarray::Array2;

use super::prelude::*;

cases! {
    alone a_column_is_written_under_a_temporary;
    alone rows_are_swapped_at_the_cost_of_rows;
    alone a_scatter_saves_only_what_it_replaces;
    alone what_is_saved_for_a_reader_is_bounded;
    readers_keep_their_values_through_random_writes;
    a_fault_in_a_write_does_not_reach_earlier_readers;
    readers_on_other_threads_see_no_write;
}

fn a_column_is_written_under_a_temporary(dev: &Device) -> Check {
    let (rows, copies) = (2000, dev.stats().copies_on_write);
    let mut p = from_fn!(dev, [rows, 8], |[i, j]| (i * i * (j / 2)) as f32).eval()?;
    let (count, ()) = launches(dev, 6 * rows, || p.assign_slice(s![.., 3], p.slice(s![.., 2]).sqrt()))?;
    same(count, 1)?;
    let total = p.slice(s![.., 3]).sum();
    launches(dev, 6 * rows, || p.assign_slice(s![.., 3], 0.0))?;
    same((total.get()?, dev.stats().copies_on_write), (1_999_000.0, copies))?;
    holds(&p.slice(s![3, ..]), [0.0, 0.0, 9.0, 0.0, 18.0, 18.0, 27.0, 27.0])
}

fn rows_are_swapped_at_the_cost_of_rows(dev: &Device) -> Check {
    let (mut a, mut host) = twins::<u32, _, 2>(dev, 1, [100, 200])?;
    for (i, j) in [(0, 7), (7, 50), (99, 3)] {
        let swap = || {
            let (row, column) = (a.slice(s![i, ..]), a.slice(s![.., 5]));
            a.assign_slice(s![i, ..], a.slice(s![j, ..]))?;
            a.assign_slice(s![j, ..], &row)?;
            column.to_vec()
        };
        same(launches(dev, 8 << 10, swap)?.1, host.column(5).to_vec())?;
        (0..200).for_each(|k| host.swap([i, k], [j, k]));
    }
    mirrors(&a, host)
}

fn a_scatter_saves_only_what_it_replaces(dev: &Device) -> Check {
    let (mut x, index) = (GpuArray::<u64, 1>::arange(dev, 20_000)?, vector(dev, &[5u32, 9, 5])?);
    let before = x.slice(s![4..10]);
    launches(dev, 8 << 10, || x.scatter_add(0, &index, x.slice(s![1..4]).max()))?;
    holds(&x.slice(s![4..10]), [4, 11, 6, 7, 8, 12])?;
    holds(&before, 4..10)
}

fn what_is_saved_for_a_reader_is_bounded(dev: &Device) -> Check {
    let mut x = GpuArray::<u32, 2>::zeros(dev, [16, 1024])?;
    let reader = &x + 1;
    launches(dev, 5 << 15, || {
        (0..unless_simulated(dev, 300, 40)).try_for_each(|k| x.assign_slice(s![k as usize % 16, ..], k))
    })?;
    same(reader.max().get()?, 1)
}

fn readers_keep_their_values_through_random_writes(dev: &Device) -> Check {
    let (mut random, [rows, columns]) = (fastrand::Rng::with_seed(17), [40, 600]);
    let (mut x, mut host) = twins::<u32, _, 2>(dev, 2, [rows, columns])?;
    let mut readers = Vec::<(Expr<u32, 2>, Array2<u32>)>::new();
    for round in 0..affordable(dev, unless_simulated(dev, 25, 4), 600) {
        // The size of the part, and then where it is read, kept and written.
        let most = if random.usize(..4) == 0 { [rows, columns] } else { [6, 90] };
        let [tall, wide] = most.map(|most| random.usize(1..=most));
        let [from, kept, to] = [(); 3].map(|()| {
            let step = if 2 * wide <= columns { [1, 1, -1, 2][random.usize(..4)] } else { 1isize };
            let span = (wide - 1) * step.unsigned_abs() + 1;
            let (top, left) = (random.usize(..=(rows - tall).min(5)), random.usize(..=(columns - span).min(70)));
            (s![top..top + tall, left..left + span;step], nd![top..top + tall, left..left + span;step])
        });
        if random.bool() {
            readers.push((x.slice(kept.0), host.slice(kept.1).to_owned()));
        }
        x.assign_slice(to.0, x.slice(from.0) ^ round)?;
        let value = &host.slice(from.1) ^ round;
        host.slice_mut(to.1).assign(&value);
        while !readers.is_empty() && random.usize(..3) == 0 {
            let (reader, expected) = readers.swap_remove(random.usize(..readers.len()));
            within(mirrors(&reader, expected), || format!("a reader after round {round}"))?;
        }
    }
    readers.into_iter().try_for_each(|(reader, expected)| mirrors(&reader, expected))?;
    mirrors(&x, host)
}

fn a_fault_in_a_write_does_not_reach_earlier_readers(dev: &Device) -> Check {
    let mut x = GpuArray::<i32, 1>::arange(dev, 100)?;
    let (part, rest) = (x.slice(s![..3]), x.slice(s![50..53]));
    x.assign_slice(s![..3], 6 / &part)?;
    fails(x.to_vec(), &["divide by zero"])?;
    holds(&part, [0, 1, 2])?;
    holds(&rest, [50, 51, 52])
}

fn readers_on_other_threads_see_no_write(dev: &Device) -> Check {
    needs_to_race()?;
    let mut x = GpuArray::<u64, 1>::zeros(dev, [100_000])?;
    std::thread::scope(|scope| {
        let mut checks = Vec::new();
        for round in 0..40 {
            let (all, part) = (x.sum(), x.slice(s![..50]).sum());
            checks.push(scope.spawn(move || same((part.get()?, all.get()?), (round, round))));
            x.assign_slice(s![round as usize], 1)?;
        }
        checks.into_iter().try_for_each(|check| check.join().expect("a reader does not panic"))
    })
}
