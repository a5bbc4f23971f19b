//! `reinterpret`: the same little-endian bytes as another type.

use super::prelude::*;

cases! {
    elements_split_and_merge;
    structs_and_arrays_are_their_fields;
    a_view_gives_the_bytes_of_its_copy;
    sizes_need_not_divide_each_other;
    a_write_sees_the_old_bytes;
    a_mark_survives_a_change_of_type;
    refusals_name_the_types_and_the_line;
    alone whole_rows_are_not_copied;
}

fn words(bytes: &[u8]) -> Vec<u32> {
    bytes.chunks(4).map(|word| u32::from_le_bytes([word[0], word[1], word[2], word[3]])).collect()
}

fn elements_split_and_merge(dev: &Device) -> Check {
    let bytes = noise::<u8>(70, 3 * 24_004);
    let (narrow, wide) =
        (GpuArray::from_slice(dev, [3, 24_004], &bytes)?, GpuArray::from_slice(dev, [3, 6001], &words(&bytes))?);
    same((narrow.reinterpret::<u32>().try_shape()?, wide.reinterpret::<u8>().try_shape()?), ([3, 6001], [3, 24_004]))?;
    equal(&narrow.reinterpret::<u32>().to_vec()?, &words(&bytes))?;
    equal(&wide.reinterpret::<u8>().to_vec()?, &bytes)?;
    let flipped: Vec<u8> = bytes.iter().map(|byte| !byte).collect();
    equal(&(!&narrow).reinterpret::<u32>().to_vec()?, &words(&flipped))?;
    equal(&(!&wide).reinterpret::<u8>().to_vec()?, &flipped)?;
    let x = vector(dev, &[1.0f32, -0.0])?;
    holds(&(-&x).reinterpret::<u32>(), [0xbf80_0000, 0])?;
    same(x.max().reinterpret::<i32>().get()?, 0x3f80_0000)?;
    holds(&x.greater(0.5).reinterpret::<u8>(), [1, 0])?;
    same(GpuArray::<u8, 2>::zeros(dev, [0, 8])?.reinterpret::<u32>().eval()?.shape(), [0, 2])
}

fn structs_and_arrays_are_their_fields(dev: &Device) -> Check {
    let floats = GpuArray::<f32, 1>::arange(dev, 6)?;
    let colours = [Rgb { r: 0.0, g: 1.0, b: 2.0 }, Rgb { r: 3.0, g: 4.0, b: 5.0 }];
    holds(&floats.reinterpret::<Rgb>(), colours)?;
    holds(&floats.reinterpret::<Complex<f32>>(), [0.0, 2.0, 4.0].map(|re| Complex::new(re, re + 1.0)))?;
    holds(&(&floats + 0.0).reinterpret::<Rgb>(), colours)?;
    let pixels = vector(dev, &colours)?;
    holds(&pixels.reinterpret::<[f32; 3]>(), [[0.0, 1.0, 2.0], [3.0, 4.0, 5.0]])?;
    holds(&pixels.reinterpret::<f32>().reshape([2, 3]).slice(s![.., 1]), [1.0, 4.0])?;
    // Rust may reorder these fields, and the device keeps them as declared.
    let mixed = vector(dev, &[(1u8, 2u8, 0x0403u16, 0x0807_0605u32)])?;
    holds(&mixed.reinterpret::<u8>(), 1..=8)?;
    holds(&broadcast!(|t| (t.1, t.0, t.2, t.3), &mixed).reinterpret::<u64>(), [0x0807_0605_0403_0102])
}

fn a_view_gives_the_bytes_of_its_copy(dev: &Device) -> Check {
    let (x, host) = twins::<u8, _, 2>(dev, 71, [8, 20])?;
    let views = [
        (x.slice(s![..;-2, 4..12]), host.slice(nd![..;-2, 4..12])),
        (x.slice(s![1.., 1..9]), host.slice(nd![1.., 1..9])),
        (x.slice(s![.., ..;-1]), host.slice(nd![.., ..;-1])),
        (x.t(), host.t()),
    ];
    for (view, expected) in views {
        equal(&view.reinterpret::<u32>().to_vec()?, &words(&row_major(&expected)))?;
    }
    let wide = vector(dev, &[0x0201u16, 0x0403, 0x0605])?;
    holds(&wide.slice(s![..;-2]).reinterpret::<u8>(), [5, 6, 1, 2])?;
    holds(&wide.slice(s![1..2]).broadcast_to([2]).reinterpret::<u8>(), [3, 4, 3, 4])?;
    let odd = wide.slice(s![1..]).reinterpret::<u8>().slice(s![1..3]).reinterpret::<u16>();
    holds(&from_fn!(dev, [1], |[k]| odd[k]), [0x0504])
}

fn sizes_need_not_divide_each_other(dev: &Device) -> Check {
    let bytes = noise::<u8>(72, 3 * 4 * 13);
    let x = vector(dev, &bytes)?;
    let triples = x.reinterpret::<[u8; 3]>();
    equal(&triples.reinterpret::<u32>().to_vec()?, &words(&bytes))?;
    equal(&triples.slice(s![1..5]).reinterpret::<u32>().to_vec()?, &words(&bytes[3..15]))?;
    let computed = vector(dev, &words(&bytes))? + 0;
    equal(computed.reinterpret::<[u8; 3]>().to_vec()?.as_flattened(), &bytes)?;
    equal(computed.reinterpret::<[u8; 13]>().to_vec()?.as_flattened(), &bytes)
}

fn a_write_sees_the_old_bytes(dev: &Device) -> Check {
    let bytes = noise::<u8>(73, 40_000);
    let mut y = vector(dev, &words(&bytes))?;
    let shifted = y.reinterpret::<u8>().slice(s![1..-3]).reinterpret::<u32>();
    y.assign_slice(s![1..], shifted)?;
    equal(&y.to_vec()?, &words(&[&bytes[..4], &bytes[1..39_997]].concat()))
}

fn a_mark_survives_a_change_of_type(dev: &Device) -> Check {
    let marked = (1u32 / vector(dev, &[1u32, 0])?).eval()?;
    fails(marked.reinterpret::<u8>().eval()?.to_vec(), &["divide by zero"])
}

fn refusals_name_the_types_and_the_line(dev: &Device) -> Check {
    let (x, padded) = (GpuArray::<f32, 2>::zeros(dev, [6, 7])?, vector(dev, &[(1u8, 2u32)])?);
    fails_here(x.reinterpret::<[f32; 3]>().eval(), &["[6, 7]", "`f32`", "28 bytes", "multiple of 12"])?;
    fails_here(x.t().reinterpret::<(u8, u32)>().eval(), &["(u8, u32)", "padding"])?;
    fails_here(padded.reinterpret::<u64>().eval(), &["(u8, u32)", "padding"])?;
    fails_here(x.reinterpret::<bool>().eval(), &["`bool`"])?;
    fails_here(x.reinterpret::<[(u8, bool); 2]>().eval(), &["`bool`"])?;
    fails_here(x.sum().reinterpret::<u8>().eval(), &["rank 0"])
}

fn whole_rows_are_not_copied(dev: &Device) -> Check {
    let x = GpuArray::<f32, 2>::ones(dev, [100, 300])?;
    let red = broadcast!(|p| p.r as u32, x.reinterpret::<Rgb>()).sum();
    same(launches(dev, 4096, || red.get())?.1, 10_000)?;
    let part = x.slice(s![..;-50, 3..9]).reinterpret::<Rgb>();
    let (count, green) = launches(dev, 4096, || from_fn!(dev, [2], |[k]| part[[k, k]].g).eval())?;
    same((count, green.to_vec()?), (1, vec![1.0; 2]))
}
