//! Arrays over buffers, what each usage allows, and arrays made like others.

use gpuarray::{Error, Result, Usage};

use super::prelude::*;

cases! {
    a_new_buffer_is_zeros_whatever_was_there;
    a_kernel_reads_an_input_and_writes_an_output;
    no_kernel_writes_an_input;
    no_kernel_reads_an_output;
    the_host_reads_any_run_of_an_output;
    a_usage_outlasts_copies_on_write;
    a_buffer_must_match_its_array;
    alone an_array_over_a_buffer_shares_it_as_a_value;
    replacing_the_buffer_of_an_array_disturbs_no_other;
    a_signature_gives_names_types_and_offsets;
    arrays_are_made_like_others;
}

fn over<const N: usize>(dev: &Device, shape: [usize; N], usage: Usage) -> Result<GpuArray<u32, N>> {
    GpuArray::from_buffer(dev, shape, dev.create_buffer::<u32>(shape.iter().product(), usage)?)
}

#[track_caller]
fn refused<T>(outcome: Result<T>, usage: &str) -> Check {
    ensure(matches!(outcome, Err(Error::Usage { .. })), || format!("it was not refused for being `{usage}`"))?;
    fails(outcome, &[&format!("`{usage}` buffer"), "Usage::InputOutput"])
}

fn a_new_buffer_is_zeros_whatever_was_there(dev: &Device) -> Check {
    for usage in [Usage::Input, Usage::Output, Usage::InputOutput] {
        for len in [0, 1, 3, 1024, 1025].repeat(2) {
            let buffer = dev.create_buffer::<[u8; 3]>(len, usage)?;
            same((buffer.usage(), buffer.size_in_bytes()), (usage, 3 * len))?;
            let mut array = GpuArray::<[u8; 3], 1>::from_buffer(dev, [len], buffer)?;
            equal(&array.to_vec()?, &vec![[0; 3]; len])?;
            array.copy_from(&vec![[255; 3]; len])?;
        }
    }
    Ok(())
}

fn a_kernel_reads_an_input_and_writes_an_output(dev: &Device) -> Check {
    let (mut x, mut y) = (over(dev, [4], Usage::Input)?, over(dev, [4], Usage::Output)?);
    x.copy_from(&[1, 2, 3, 4])?;
    y.assign(&x + &x)?;
    holds(&y, [2, 4, 6, 8])?;
    y.assign_slice(s![..2], x.slice(s![2..]))?;
    mapidx!([1], |[k], y| y[k + 3] = x[k], &mut y)?;
    holds(&y, [3, 4, 6, 1])
}

fn no_kernel_writes_an_input(dev: &Device) -> Check {
    let (mut x, mut other) = (over(dev, [2], Usage::Input)?, vector(dev, &[5u32, 6])?);
    x.copy_from(&[1, 2])?;
    for _shared in [None, Some(x.clone())] {
        refused(x.assign(7), "Input")?;
        refused(x.assign_slice(s![..1], 7), "Input")?;
        refused(gpuarray::assign((&mut other, &mut x), (7, 7)), "Input")?;
        refused(mapidx!([2], |[k], x| x[k] = 7, &mut x), "Input")?;
    }
    fails_here(x.assign(7), &["cannot write"])?;
    holds(&x, [1, 2]).and(holds(&other, [5, 6]))
}

fn no_kernel_reads_an_output(dev: &Device) -> Check {
    let (mut y, mut other) = (over(dev, [2], Usage::Output)?, vector(dev, &[5u32, 6])?);
    y.copy_from(&[1, 2])?;
    refused((&y + 1).eval(), "Output")?;
    refused(y.sum().get(), "Output")?;
    refused(y.slice(s![..;-1]).to_vec(), "Output")?;
    refused(y.reinterpret::<f32>().abs().eval(), "Output")?;
    refused(from_fn!(dev, [2], |[k]| y[k]).eval(), "Output")?;
    refused(other.assign(&y), "Output")?;
    refused(y.assign(&y + 1), "Output")?;
    refused(mapidx!([2], |[k], other| other[k] = y[k], &mut other), "Output")?;
    refused(mapidx!([2], |[k], y| y[k] += 1, &mut y), "Output")?;
    refused(mapidx!([2], |[k], y| y.atomic_add([k], 1), &mut y), "Output")?;
    holds(&y, [1, 2]).and(holds(&other, [5, 6]))
}

fn the_host_reads_any_run_of_an_output(dev: &Device) -> Check {
    let mut y = over(dev, [2, 600], Usage::Output)?;
    y.copy_from(&(0..1200).collect::<Vec<_>>())?;
    same((y.slice(s![1, 2..4]).to_vec()?, y.slice(s![1, 5]).get()?), (vec![602, 603], 605))?;
    equal(&y.slice(s![1, ..]).read_async()?.wait()?, &(600..1200).collect::<Vec<_>>())?;
    same(&*y.to_string(), "[[   0    1    2 ...  597  598  599]\n [ 600  601  602 ... 1197 1198 1199]]")
}

fn a_usage_outlasts_copies_on_write(dev: &Device) -> Check {
    type Write = fn(&mut GpuArray<u32, 1>) -> Result<()>;
    let writes: [(Write, _); 5] = [
        (|y| y.assign(1), [1, 1]),
        (|y| y.assign_slice(s![..], 2), [2, 2]),
        (|y| y.assign_slice(s![1..], 3), [2, 3]),
        (|y| y.buffer_mut().map(drop), [2, 3]),
        (|y| y.copy_from(&[4, 5]), [4, 5]),
    ];
    let mut y = over(dev, [2], Usage::Output)?;
    for (write, expected) in writes {
        let (earlier, values) = (y.clone(), y.to_vec()?);
        write(&mut y)?;
        same(y.buffer().usage(), Usage::Output)?;
        holds(&y, expected).and(holds(&earlier, values))?;
    }
    Ok(())
}

fn a_buffer_must_match_its_array(dev: &Device) -> Check {
    let buffer = dev.create_buffer::<f32>(6, Usage::InputOutput)?;
    fails_here(GpuArray::<u32, 1>::from_buffer(dev, [6], buffer.clone()), &["`u32`", "buffer of `f32`"])?;
    fails_here(GpuArray::<f32, 2>::from_buffer(dev, [2, 2], buffer.clone()), &["[2, 2]", "buffer of 6"])?;
    fails(dev.create_buffer::<[u8; 1025]>(1, Usage::Input), &["1 KiB"])?;
    fails(dev.create_buffer::<u64>(usize::MAX / 4, Usage::Input), &["2^63"])?;
    let triples = GpuArray::<f32, 1>::from_buffer(dev, [6], buffer)?.reinterpret::<[f32; 3]>().eval()?;
    same(triples.buffer().signature(), <[f32; 3]>::signature())?;
    holds(&*GpuArray::from_buffer(dev, [2], triples.buffer().clone())?, [[0f32; 3]; 2])
}

fn an_array_over_a_buffer_shares_it_as_a_value(dev: &Device) -> Check {
    let start = dev.stats().bytes_in_use;
    let x = vector(dev, &[1u32, 2, 3, 4])?;
    let buffer = x.buffer().clone();
    let (count, mut y) = launches(dev, 0, || GpuArray::<u32, 2>::from_buffer(dev, [2, 2], buffer.clone()))?;
    y.assign_slice(s![0, ..], 9)?;
    holds(&y, [9, 9, 3, 4]).and(holds(&x, [1, 2, 3, 4]))?;
    drop((x, y));
    let held = dev.stats().bytes_in_use - start;
    drop(buffer);
    same((count, held, dev.stats().bytes_in_use), (0, 256, start))
}

fn replacing_the_buffer_of_an_array_disturbs_no_other(dev: &Device) -> Check {
    let mut x = vector(dev, &[1u32, 2])?;
    *x.buffer_mut()? = dev.create_buffer::<u32>(2, Usage::InputOutput)?;
    let view = x.slice(s![..1]);
    x.copy_from(&[3, 4])?;
    holds(&view, [1]).and(holds(&x, [3, 4]))
}

fn a_signature_gives_names_types_and_offsets(_: &Device) -> Check {
    let signature = <(u8, f64, [Rgb; 2])>::signature();
    let fields: Vec<_> =
        signature.fields.iter().map(|field| (&*field.name, &*field.signature.name, field.offset)).collect();
    same(fields, vec![("0", "u8", 0), ("1", "f64", 8), ("2", "[Rgb; 2]", 16)])?;
    same((signature.size, signature.align, f16::signature().fields.len()), (40, 8, 0))?;
    let rgb = "Rgb { r: f32 at 0, g: f32 at 4, b: f32 at 8 }";
    same(signature.to_string(), format!("(0: u8 at 0, 1: f64 at 8, 2: [{rgb}; 2] at 16)"))
}

fn arrays_are_made_like_others(dev: &Device) -> Check {
    let never_run = over(dev, [2, 3], Usage::Output)? / 0;
    let (zeros, ones, other) = (never_run.zeros_like()?, never_run.ones_like()?, never_run.similar([4])?);
    same((zeros.shape(), ones.shape(), other.buffer().usage()), ([2, 3], [2, 3], Usage::InputOutput))?;
    holds(&zeros, [0; 6]).and(holds(&ones, [1; 6])).and(holds(&other, [0; 4]))?;
    fails(never_run.reshape([5]).similar([1]), &["cannot reshape"])
}
