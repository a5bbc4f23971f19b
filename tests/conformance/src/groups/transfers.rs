//! Elements go to a device and back whole, and a kernel sees them as the host does.

use super::prelude::*;

cases! {
    elements_survive_a_round_trip_and_a_kernel<bool, u8, i16, f16, f32, u64, Complex<f64>, Rgb, [u8; 3], (u8, f64, u16), ((bool, u32), [(u8, i16); 3]), [f64; 128]>;
    a_kernel_finds_each_field_of_a_reordered_struct;
    elements_have_the_sizes_that_c_gives_them;
    a_repacked_transfer_spans_several_batches;
    slices_of_the_wrong_length_are_refused_untouched;
    display_shows_values_or_the_error;
}

fn elements_survive_a_round_trip_and_a_kernel<T: Sample>(dev: &Device) -> Check {
    for len in LENGTHS.into_iter().filter(|len| len * size_of::<T>() < 200_000) {
        let data = random::<T>(len as u64, len);
        let array = vector(dev, &data)?;
        holds(&array, data.clone())?;
        let mut copied = random::<T>(99, len);
        broadcast!(|x| x, &array).copy_to(&mut copied)?;
        same(copied, data)?;
    }
    Ok(())
}

fn a_kernel_finds_each_field_of_a_reordered_struct(dev: &Device) -> Check {
    #[derive(Clone, Copy, Debug, Element)]
    struct Mixed<T> {
        flag: bool,
        wide: T,
        r#type: u16,
        inner: (u8, u32, [i8; 3]),
    }
    let mixed = |((flag, wide, r#type), inner)| Mixed::<i64> { flag, wide, r#type, inner };
    let inputs: Vec<_> = random(3, 100).into_iter().map(mixed).collect();
    agrees!(dev, inputs, |m| (
        m.inner.2[2],
        Mixed { flag: !m.flag, wide: m.r#type, r#type: m.wide as u16, inner: m.inner }
    ))
}

fn elements_have_the_sizes_that_c_gives_them(dev: &Device) -> Check {
    fn bytes<T: Element>(dev: &Device) -> Check<usize> {
        Ok(GpuArray::<T, 1>::zeros(dev, [10])?.buffer().size_in_bytes() / 10)
    }
    same(
        [bytes::<bool>(dev)?, bytes::<[f32; 3]>(dev)?, bytes::<(u8, u64, u16)>(dev)?, bytes::<(Rgb, u32)>(dev)?],
        [1, 12, 24, 16],
    )
}

fn a_repacked_transfer_spans_several_batches(dev: &Device) -> Check {
    let data = random::<(u8, u64, bool)>(4, 400_001);
    ensure(vector(dev, &data)?.to_vec()? == data, || "the elements came back changed".into())
}

fn slices_of_the_wrong_length_are_refused_untouched(dev: &Device) -> Check {
    fails(GpuArray::from_slice(dev, [2, 3], &[1u8; 5]), &["[2, 3]", "slice of 5", file!()])?;
    let (mut array, mut out) = (vector(dev, &[1u8, 2, 3])?, [9u8; 4]);
    fails(array.copy_to(&mut out), &["[3]", "slice of 4"])?;
    fails(array.copy_from(&out), &["[3]", "slice of 4"])?;
    same((array.to_vec()?, out), (vec![1, 2, 3], [9; 4]))
}

fn display_shows_values_or_the_error(dev: &Device) -> Check {
    let numbers = GpuArray::<i32, 1>::arange(dev, 12)?;
    same(&*numbers.reshape([2, 2, 3]).to_string(), "[[[ 0  1  2]\n  [ 3  4  5]]\n\n [[ 6  7  8]\n  [ 9 10 11]]]")?;
    same(&*GpuArray::<i32, 1>::arange(dev, 2000)?.to_string(), "[   0    1    2 ... 1997 1998 1999]")?;
    same(&*format!("{:.2}", vector(dev, &[0.5f32, -10.0])?), "[  0.50 -10.00]")?;
    same([numbers.max().to_string(), GpuArray::<i32, 2>::zeros(dev, [0, 3])?.to_string()], ["11".into(), "[]".into()])?;
    let text = (1 / &numbers).to_string();
    ensure(text.contains("divide by zero"), || text)
}
