//! What carries a dependence, what cuts it, and how gradients nest.

use gpuarray::{Result, grad, iterate, iterate_while, jvp, vjp};

use crate::groups::prelude::*;

cases! {
    inputs_of_every_form;
    results_outlive_the_call_as_plain_expressions;
    remembered_and_evaluated_values_keep_it;
    detach_cuts_it;
    other_cuts_are_errors;
    an_input_is_reached_only_by_its_parameter;
    what_has_no_derivative_fails_only_where_it_matters;
    bad_arguments_are_refused;
    nested_gradients_keep_their_parameters_apart;
    other_threads_may_use_parameters_and_inputs;
    descent_runs_inside_a_loop;
    alone a_gradient_fuses;
    alone memory_is_linear_in_the_program;
}

type Vector = Expr<f32, 1>;

fn inputs_of_every_form(dev: &Device) -> Check {
    let (w, b, empty) = (vector(dev, &[1.0f32, 2.0])?, vector(dev, &[3.0f64])?, vector::<f32>(dev, &[])?);
    let (value, (dw, db, unused)) =
        grad((&w, b.sum(), &empty), |(w, b, empty)| Ok(w.sum().cast::<f64>() * b + empty.sum().cast::<f64>()))?;
    same((value.get()?, dw.to_vec()?, db.get()?, unused.to_vec()?), (9.0, vec![3.0; 2], 3.0, vec![]))?;
    let (_, all) = grad(vec![&w, &w, &w], |all| Ok((&all[0] * 2.0 + &all[1] * &all[1]).sum()))?;
    holds(&gpuarray::concatenate(0, all), [2.0, 2.0, 2.0, 4.0, 0.0, 0.0])?;
    holds(&vjp(&w, 2.0, |w| Ok(w.clone()))?.1, [2.0; 2])?;
    holds(&jvp((&w, &w), (&w, &w * 2.0), |(a, b)| Ok(a * b))?.1, [3.0, 12.0])
}

fn results_outlive_the_call_as_plain_expressions(dev: &Device) -> Check {
    let (mut w, mut escaped) = (vector(dev, &[1.0f32, 2.0])?, None);
    let (value, slope) = grad(&w, |w| Ok(escaped.insert(w * w).sum()))?;
    w.assign(&w - &slope * 0.25)?;
    same((value.get()?, slope.to_vec()?, w.to_vec()?), (5.0, vec![2.0, 4.0], vec![0.5, 1.0]))?;
    let earlier = escaped.expect("the function ran");
    holds(&grad(&w, |w| Ok((w * &earlier).sum()))?.1, earlier.to_vec()?)
}

fn remembered_and_evaluated_values_keep_it(dev: &Device) -> Check {
    let w = vector(dev, &[1.0f32, 2.0])?;
    let (_, slope) = grad(&w, |w| {
        let total = w.sum();
        let (scaled, again) = gpuarray::eval((w * &total, &total))?;
        assert_eq!((total.detach().get()?, w.argmax().get()?), (3.0, 1));
        Ok(scaled.sum() + again.to_device(dev)? + total)
    })?;
    holds(&slope, [8.0; 2])
}

fn detach_cuts_it(dev: &Device) -> Check {
    let w = vector(dev, &[1.0f32, 2.0])?;
    let earlier = (&w * 2.0).detach();
    holds(&grad(&w, |p| Ok((p * p.detach() + p * w.detach() + p * &earlier + p.sin().detach()).sum()))?.1, [4.0, 8.0])
}

#[gpuarray::kernel]
fn copy_first(to: &mut GpuArray<f32, 1>, from: &GpuArray<f32, 1>) {
    to[0] = from[0];
}

fn other_cuts_are_errors(dev: &Device) -> Check {
    const CUT: &[&str] = &["would cut", "`detach`"];
    let (w, one) = (vector(dev, &[1.0f32, 2.0])?, gpuarray::kernel::Launch::new([1]));
    let after = |cut: &dyn Fn(&Vector) -> Result<()>| grad(&w, |w| cut(w).map(|()| w.sum()));
    fails_here(after(&|w| w.to_vec().map(drop)), CUT)?;
    fails_here(after(&|w| w.sum().get().map(drop)), CUT)?;
    fails_here(after(&|w| w.sin().eval()?.read_async().map(drop)), CUT)?;
    fails_here(after(&|w| w.reinterpret::<u32>().eval().map(drop)), CUT)?;
    fails_here(after(&|w| w.eval().map(|it| _ = it.buffer())), CUT)?;
    fails_here(after(&|w| w.eval()?.buffer_mut().map(drop)), CUT)?;
    fails_here(after(&|w| mapidx!([2], |[i], out| out[i] = 0.0, &mut w.eval()?)), CUT)?;
    fails_here(after(&|w| mapidx!([2], |[i], out| out[i] = w[i], &mut w.zeros_like()?)), CUT)?;
    fails_here(after(&|w| copy_first(one, &mut w.zeros_like()?, &w.eval()?)), CUT)?;
    let once = |x: &mut GpuArray<f32, 1>, w: &Vector| x.assign(w).map(|()| x.sum().less(0.0));
    fails_here(after(&|w| iterate_while(2, &mut w.eval()?, |_, x| Ok(x.sum().less(0.0))).map(drop)), CUT)?;
    fails_here(after(&|w| iterate_while(2, &mut w.zeros_like()?, |_, x| once(x, w)).map(drop)), CUT)
}

fn an_input_is_reached_only_by_its_parameter(dev: &Device) -> Check {
    const STRAY: &[&str] = &["another way than its parameter"];
    let w = vector(dev, &[1.0f32, 2.0])?;
    let (clone, earlier) = (w.clone(), (&w * 2.0).sum());
    fails_here(grad(&w, |p| Ok((p * &w).sum())), STRAY)?;
    fails_here(grad(&w, |p| Ok(p.sum() * &earlier)), STRAY)?;
    fails_here(grad(&w, |p| Ok(p.map(func!(|x| x * clone[0])).sum())), STRAY)?;
    fails_here(grad(&w, |p| Ok((p * w.sin().eval()?).sum())), STRAY)?;
    fails_here(grad(&w, |p| Ok(p.sum() * w.to_vec()?[0])), STRAY)?;
    fails_here(grad(&w, |p| Ok(grad(&w, |q| Ok((p * q).sum()))?.1.sum())), STRAY)
}

fn what_has_no_derivative_fails_only_where_it_matters(dev: &Device) -> Check {
    let (w, eye) = (vector(dev, &[1.0f32, 2.0])?, GpuArray::<f32, 2>::eye(dev, 2)?);
    fails_here(grad(&w, |w| Ok((&eye * w).eigvalsh().sum())), &["cannot differentiate"])?;
    fails_here(grad(&w, |w| Ok(w.map(func!(|x| f32::from_bits(x.to_bits()))).sum())), &["bits of a float"])?;
    let bits = |w: &Vector| w.map(func!(|x| x.to_bits()));
    fails_here(grad(&w, |w| Ok(bits(w).eval()?.map(func!(|it| f32::from_bits(it))).sum())), &["cannot differentiate"])?;
    let (_, slope) = grad(&w, |w| Ok((&eye * w).eigvalsh().greater(1.5).select(w, w.floor()).sum()))?;
    holds(&slope, [0.0, 1.0])
}

fn bad_arguments_are_refused(dev: &Device) -> Check {
    let (w, counts) = (vector(dev, &[1.0f32, 2.0])?, vector(dev, &[1, 2, 3])?);
    fails_here(grad(&counts, |it| Ok(it.cast::<f32>().sum())), &["array of `i32`"])?;
    fails_here(grad(Vec::<Vector>::new(), |_| Ok(w.sum())), &["no arrays"])?;
    fails_here(vjp(&w, counts.cast::<f32>(), |w| Ok(w.sin())), &["[3] for a value of [2]"])?;
    fails_here(jvp(&w, counts.cast::<f32>(), |w| Ok(w.sin())), &["[[3]] for inputs of [[2]]"])?;
    fails_here(grad(&w, |w| Ok(w.take(0, &counts).sum()))?.1.to_vec(), &["out of bounds"])
}

fn nested_gradients_keep_their_parameters_apart(dev: &Device) -> Check {
    let x = vector(dev, &[3.0f32])?.sum();
    // The inner derivative of `x * y` by `y` is `x`, even where `y` starts as `x`.
    holds(&grad(&x, |x| Ok(x * grad(x, |y| Ok(x * y))?.1))?.1, [6.0])?;
    holds(&grad(&x, |x| Ok(x * jvp(x, x, |y| Ok((x + y).eval()?.into()))?.1))?.1, [6.0])?;
    let slope = |x: &Expr<f32, 0>| Ok(grad(x, |x| Ok(x.powi(4)))?.1);
    holds(&jvp(&x, x.ones_like()?, |x| Ok(grad(x, slope)?.1))?.1, [72.0])
}

fn other_threads_may_use_parameters_and_inputs(dev: &Device) -> Check {
    let w = vector(dev, &[1.0f32, 2.0])?;
    let (_, slope) = grad(&w, |p| {
        let work = || w.to_vec().map(|_| (p.to_vec().is_err(), (p * p).eval()));
        let (is_refused, squares) = std::thread::scope(|scope| scope.spawn(work).join().expect("it does not panic"))?;
        assert!(is_refused);
        Ok(squares?.sum())
    })?;
    holds(&slope, [2.0, 4.0])
}

fn descent_runs_inside_a_loop(dev: &Device) -> Check {
    let (x, index) = (vector(dev, &uniform::<f32>(1, 200, 0.0, 1.0))?, vector(dev, &[5u32, 0, 5])?);
    let descend = |w: &mut GpuArray<f32, 1>| {
        let (_, slope) = grad(&*w, |w| {
            let mut smooth = (w - &x).eval()?;
            iterate(2, &mut smooth, |_, it| it.assign((&*it + it.roll(0, 1)) * 0.5))?;
            Ok(from_fn!(dev, [200], |[i]| smooth[i * i % 200].powi(2)).sum() + w.take(0, &index).sum())
        })?;
        w.assign(&*w - slope * 0.01)
    };
    let (mut plain, mut recorded) = (x.zeros_like()?, x.zeros_like()?);
    (0..9).try_for_each(|_| descend(&mut plain))?;
    iterate(9, &mut recorded, |_, w| descend(w))?;
    equal(&recorded.to_vec()?, &plain.to_vec()?)
}

fn a_gradient_fuses(dev: &Device) -> Check {
    let x = vector(dev, &uniform::<f32>(1, 1000, 0.0, 1.0))?;
    let (_, slope) = grad(&x, |x| Ok(((x.slice(s![1..]) - x.slice(s![..-1]).powi(2)).powi(2) * 100.0).sum()))?;
    same(launches(dev, 4 * 1024, || (&x - slope * 0.1).eval())?.0, 1)
}

fn memory_is_linear_in_the_program(dev: &Device) -> Check {
    needs_full_sizes()?;
    let x = GpuArray::<f32, 1>::ones(dev, [1 << 12])?;
    for steps in [20, 200] {
        let simulate = |x: &Vector| {
            let mut u = x.eval()?;
            iterate(steps, &mut u, |_, u| u.assign_slice(s![1..], u.slice(s![1..]) - u.diff(0).sin() * 0.5))?;
            Ok(u.powi(2).sum())
        };
        // One state for each step, and a few more.
        let (_, slope) = launches(dev, (steps + 12) * 4 * x.len(), || grad(&x, simulate)?.1.eval())?;
        close(slope.sum().get()?.into(), 2.0 * x.len() as f64, 1e-4)?;
    }
    Ok(())
}
