//! `explain` says what a run would do, and does none of it.

use super::prelude::*;

cases! {
    it_counts_the_bytes_that_move;
    it_returns_a_build_error;
    alone it_launches_compiles_and_allocates_nothing;
    alone it_foretells_the_launches;
}

fn says(text: &str, phrase: &str) -> Check {
    ensure(text.contains(phrase), || format!("no `{phrase}` in: {}", text.split("\n\n").next().unwrap_or(text)))
}

fn it_counts_the_bytes_that_move(dev: &Device) -> Check {
    let (x, row) = (GpuArray::<f32, 2>::zeros(dev, [100, 50])?, GpuArray::<f32, 1>::zeros(dev, [50])?);
    says(&(&x * &x + &row).explain()?, "reads 20200 bytes, writes 20000")?;
    says(&x.slice(s![..;2, ..10]).cast::<u8>().explain()?, "reads 2000 bytes, writes 500")?;
    says(&x.argmax_axis(1).explain()?, "reads 20000 bytes, writes 800")?;
    says(&x.flatten().explain()?, "0 launches")
}

fn it_returns_a_build_error(dev: &Device) -> Check {
    let x = GpuArray::<f32, 2>::zeros(dev, [3, 4])?;
    fails_here((&x + x.t()).sum().explain(), &["cannot broadcast [3, 4] with [4, 3]"])
}

fn it_launches_compiles_and_allocates_nothing(dev: &Device) -> Check {
    let x = GpuArray::<f32, 2>::ones(dev, [300, 400])?;
    let (spread, compiles) = ((x.t().tanh() - x.mean()).std_axis(0, 1.0).max(), kernels(dev));
    let (count, text) = launches(dev, 0, || spread.explain())?;
    same((count, kernels(dev)), (0, compiles))?;
    says(&text, "---- kernel 1 ----")?;
    // Explaining a rank-0 result does not count as computing it.
    same(spread.explain()?, text)
}

fn it_foretells_the_launches(dev: &Device) -> Check {
    let x = GpuArray::<u32, 2>::ones(dev, [70_001, 9])?;
    for expression in [&x + &x, x.max_keep(0), &x - x.max()] {
        let text = expression.explain()?;
        let (count, _) = launches(dev, usize::MAX, || expression.eval())?;
        same(text.split(' ').next(), Some(&*count.to_string()))?;
    }
    Ok(())
}
