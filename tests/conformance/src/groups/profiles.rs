//! `Device::profile`.

use super::prelude::*;

cases! {
    alone a_profile_counts_work_by_line;
    a_profile_counts_the_rounds_of_a_loop;
    profiles_nest_and_follow_streams;
}

/// The cells of the row for one of this file's lines, or for the total.
fn row(profile: &gpuarray::Profile, line: Option<u32>) -> Check<Vec<String>> {
    let (table, label) = (profile.to_string(), line.map_or("total".to_owned(), |line| format!("{}:{line}", file!())));
    let mut rows = table
        .lines()
        .map(|row| row.split("  ").map(str::trim).filter(|it| !it.is_empty()).map(str::to_owned).collect::<Vec<_>>());
    let row = rows.find(|row| row[0] == label);
    ensure(row.is_some(), || format!("no row for {label} in\n{table}"))?;
    Ok(row.unwrap_or_default())
}

fn a_profile_counts_work_by_line(dev: &Device) -> Check {
    let (first, before) = (line!(), dev.stats().launches);
    let (values, profile) = dev.profile(|| {
        let mut x = GpuArray::from_slice(dev, [1000], &[1.0f32; 1000])?;
        (0..3).try_for_each(|_| x.assign(broadcast!(|x| x * 2.0 + 0.0 * x.atan2(17.0), &x)))?;
        let (kept, sorted) = (x.clone(), x.sort(0));
        x.assign_slice(s![0], 5.0)?;
        (kept + sorted + x).slice(s![..2]).to_vec()
    });
    same(values?, vec![21.0, 24.0])?;
    let [upload, map, sort, write, read] = [2, 3, 4, 5, 6].map(|k| row(&profile, Some(first + k)));
    let (upload, map, write) = (upload?, map?, write?);
    same([&*upload[1], &upload[6], &upload[7]], ["0", "1", "4.0 kB"])?;
    same([&*map[1], &map[3], &map[6]], ["3", "24.0 kB", "0"])?;
    same([&*write[1], &write[6], &write[7]], ["1", "1", "4.0 kB"])?;
    same((&*read?[7], sort?[1] != "0", map[2] != "-", map[5] != "-"), ("8 B", true, true, true))?;
    same(row(&profile, None)?[1].clone(), (dev.stats().launches - before).to_string())
}

fn a_profile_counts_the_rounds_of_a_loop(dev: &Device) -> Check {
    let (mut x, rounds) = (GpuArray::<u32, 1>::zeros(dev, [10])?, unless_simulated(dev, 2500, 5));
    let (outcome, profile) = dev.profile(|| gpuarray::iterate(rounds, &mut x, |_, x| x.assign(x.roll(0, 1) + 1)));
    same(row(&profile, Some(line!() - 1))?[1].clone(), rounds.to_string())?;
    same(outcome?, ())?;
    holds(&x, [rounds as u32; 10])
}

fn profiles_nest_and_follow_streams(dev: &Device) -> Check {
    let (mut x, stream) = (GpuArray::<u32, 1>::zeros(dev, [10])?, dev.new_stream()?);
    let ((outcome, inner), outer) = dev.profile(|| {
        let first = x.assign(&x + 1);
        dev.profile(|| first.and_then(|()| stream.scope(|| x.assign(&x * 3))))
    });
    outcome.and_then(|()| x.assign(&x + 1))?;
    same([&*row(&inner, None)?[1], &row(&outer, None)?[1]], ["1", "2"])?;
    holds(&x, [4; 10])
}
