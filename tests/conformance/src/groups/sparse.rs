//! Sparse matrices.

use gpuarray::{Csr, iterate};

use super::prelude::*;

cases! {
    entries_at_one_place_add;
    products_of_any_pattern;
    complex_numbers_and_halves;
    matrices_with_nothing_in_them;
    a_product_in_place_and_inside_a_loop;
    bad_parts_are_refused;
}

fn entries_at_one_place_add(dev: &Device) -> Check {
    let (rows, columns) = (vector(dev, &[2u8, 0, 2, 2, 0])?, vector(dev, &[3i64, 1, 0, 3, 1])?);
    let a = Csr::from_coo([3, 4], &rows, &columns, vector(dev, &[1, 2, 3, 4, -2])?)?;
    same(
        (a.offsets().to_vec()?, a.columns().to_vec()?, a.values().to_vec()?),
        (vec![0, 1, 1, 3], vec![1, 0, 3], vec![0, 3, 5]),
    )?;
    let b = Csr::from_parts([2, 4], vector(dev, &[0, 4, 5])?, &columns, &rows + 1)?;
    holds(&*b.to_dense()?, [3, 1, 0, 6, 0, 1, 0, 0])?;
    holds(&*b.transpose()?.to_dense()?, [3, 0, 1, 1, 0, 0, 6, 0])
}

fn products_of_any_pattern(dev: &Device) -> Check {
    let len = if is_fast(dev) { 1_000_003 } else { unless_simulated(dev, 30_000, 3000) };
    for (longest, width, vectors) in [(3, 1000, 1), (50, 7, 3), (20_000, 300, 1), (400, 50, 2)] {
        let ends = [vec![0], super::segments::offsets(len, longest), vec![len]].concat();
        let (columns, values) = (uniform::<usize>(1, len, 0.0, width as f64), uniform::<i32>(2, len, -9.0, 9.0));
        let height = ends.len() - 1;
        let a = Csr::from_parts([height, width], vector(dev, &ends)?, vector(dev, &columns)?, vector(dev, &values)?)?;
        let [right, left] = [width, height].map(|rows| uniform::<i32>(3, rows * vectors, -9.0, 9.0));
        let (mut product, mut of_transpose) = (vec![0; height * vectors], vec![0; width * vectors]);
        for (row, k) in (0..height).flat_map(|row| (ends[row]..ends[row + 1]).map(move |k| (row, k))) {
            for j in 0..vectors {
                product[row * vectors + j] += values[k] * right[columns[k] * vectors + j];
                of_transpose[columns[k] * vectors + j] += values[k] * left[row * vectors + j];
            }
        }
        let (right, left) = (vector(dev, &right)?, vector(dev, &left)?);
        let found = if vectors == 1 { a.matmul(&right) } else { a.matmul(right.reshape([width, vectors])).flatten() };
        equal(&found.to_vec()?, &product)?;
        equal(&a.transpose()?.matmul(left.reshape([height, vectors]) * 1).to_vec()?, &of_transpose)?;
    }
    Ok(())
}

fn complex_numbers_and_halves(dev: &Device) -> Check {
    let (zeros, ones) = (GpuArray::<u8, 1>::zeros(dev, [3000])?, GpuArray::<f16, 1>::ones(dev, [3000])?);
    let row = Csr::from_coo([1, 3000], &zeros, GpuArray::<u16, 1>::arange(dev, 3000)?, &ones)?;
    holds(&row.matmul(&ones), [f16::from_f32(3000.0)])?;
    let z = GpuArray::full(dev, [3000], Complex::new(1.0f32, 2.0))?;
    holds(&Csr::from_coo([1, 1], &zeros, &zeros, &z)?.matmul(z.slice(s![..1])), [Complex::new(-9000.0, 12_000.0)])
}

fn matrices_with_nothing_in_them(dev: &Device) -> Check {
    let none = vector::<i32>(dev, &[])?;
    for shape @ [height, width] in [[0, 0], [0, 3], [3, 0], [2, 3]] {
        let a = Csr::from_coo(shape, &none, &none, &none)?;
        holds(&a.matmul(GpuArray::<i32, 1>::ones(dev, [width])?), vec![0; height])?;
        same(a.matmul(GpuArray::<i32, 2>::ones(dev, [width, 0])?).eval()?.shape(), [height, 0])?;
        holds(&*a.transpose()?.to_dense()?, vec![0; height * width])?;
        same(Csr::from_parts(shape, a.offsets(), a.columns(), a.values())?.nnz(), 0)?;
    }
    Ok(())
}

fn a_product_in_place_and_inside_a_loop(dev: &Device) -> Check {
    let mut x = GpuArray::<i32, 1>::arange(dev, 3000)?;
    let shift = Csr::from_coo([3000; 2], &x, (&x + 1) % 3000, x.ones_like()? * 2)?;
    x.assign(shift.matmul(shift.matmul(&x)))?;
    iterate(5, &mut x, |_, x| x.assign(shift.matmul(&*x)))?;
    holds(&x, (0..3000).map(|k| (k + 7) % 3000 * 128))
}

fn bad_parts_are_refused(dev: &Device) -> Check {
    let values = vector(dev, &[1.0f32, 2.0, 3.0])?;
    let parts = |offsets: &[i32], columns: &[i64]| {
        Ok::<_, Stop>(Csr::from_parts([2, 4], vector(dev, offsets)?, vector(dev, columns)?, &values))
    };
    fails(parts(&[0, 4, 3], &[0, 1, 2])?, &["fall from 4 to 3 in row 1"])?;
    fails(parts(&[0, 1, 2], &[0, 1, 2])?, &["from 0 to 2", "the 3 values"])?;
    fails(parts(&[-1, 1, 3], &[0, 1, 2])?, &["from -1 to 3"])?;
    fails(parts(&[0, 3], &[0, 1, 2])?, &["2 offsets"])?;
    fails(parts(&[0, 1, 3], &[0, 1])?, &["3 values, and 2 columns"])?;
    fails(parts(&[0, 1, 3], &[0, 4, 5])?, &["entry 1 is in column 4"])?;
    fails(parts(&[0, 1, 3], &[0, 1, 1 << 32])?, &["entry 2 is in column 4294967296"])?;
    let places = vector(dev, &[0, 1, 1])?;
    fails_here(Csr::from_coo([2, 2], &places - 1, &places, &values), &["entry 0 is in row -1"])?;
    fails_here(Csr::from_coo([2, 1 << 32], &places, &places, &values), &["2^32 - 1"])?;
    fails_here(parts(&[0, 1, 3], &[0, 1, 2])??.matmul(&values).eval(), &["[2, 4] and [3]", "a vector of 4"])
}
