//! Bindings, patterns, compound values and captures in closures.

use super::prelude::*;

cases! {
    a_copy_keeps_what_a_field_held_then;
    literals_take_their_types_as_in_rust;
    bindings_shadow_and_copy;
    patterns_take_values_apart;
    structs_are_built_and_updated;
    local_arrays_take_run_time_indices;
    compound_values_compare_part_by_part;
    references_borrow;
    variables_fields_and_constants_are_captured;
    a_capture_keeps_the_value_that_it_had;
    captured_arrays_and_expressions_are_indexed;
    large_captures_reach_the_kernel;
    closures_work_inside_macro_rules;
    alone new_values_and_sizes_compile_nothing;
}

#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Metres(f32, u8);

#[allow(clippy::unnecessary_cast)]
fn literals_take_their_types_as_in_rust(dev: &Device) -> Check {
    agrees!(dev, uniform::<f32>(14, 40, 0.0, 9.0), |x| {
        let (third, mut count) = (0.3, 0);
        count += x as u8;
        let wide: u64 = 1 << 40;
        (third * x, count, wide + 3_000_000_000 as u64, -1.0 as u8, -7 % 3, (2.0 * x).floor(), 1.0f32.max(x))
    })?;
    holds(&broadcast!(|a| a + 100, vector(dev, &[200u8])?), [44])
}

#[allow(clippy::needless_late_init)]
fn bindings_shadow_and_copy(dev: &Device) -> Check {
    agrees!(dev, uniform::<i32>(15, 40, -99.0, 99.0), |mut x| {
        let before = x;
        x += 1;
        let x = x * 2;
        let late;
        if x > 0 {
            late = x
        } else {
            late = -x
        }
        let (mut a, mut b) = (x, before);
        (a, b) = (b, a + b);
        [a, _] = [a - b, 0];
        let sum = a + {
            a = 1000;
            a
        };
        b *= 3;
        b -= 1;
        b /= 2;
        b %= 50;
        b <<= 2;
        b >>= 1;
        b |= 1;
        b &= 0xff;
        b ^= 6;
        (before, late, a, b, sum)
    })
}

fn patterns_take_values_apart(dev: &Device) -> Check {
    agrees!(dev, random::<(Rgb, [u8; 5], (i16, bool, u64))>(16, 40), |(
        Rgb { r, b: blue, .. },
        all @ [first, .., last],
        tuple,
    )| {
        let (.., end) = tuple;
        let Metres(length, tag) = Metres(r, last);
        (length, blue, first, tag, all[2], end, tuple.1)
    })
}

fn structs_are_built_and_updated(dev: &Device) -> Check {
    agrees!(dev, random::<Rgb>(17, 40), |p| {
        let g = p.r;
        let mut pair = (Rgb { b: 1.0, g, ..p }, [Metres(p.b, 7); 2]);
        let before = pair;
        pair.0.r += p.g;
        pair.1[1].1 = 9;
        (before, pair)
    })
}

fn local_arrays_take_run_time_indices(dev: &Device) -> Check {
    const BINS: usize = 5;
    agrees!(dev, random::<[u8; 12]>(18, 70), |mut bytes| {
        let mut table = [[(0u16, 0.5f32); 2]; BINS];
        for k in 0..bytes.len() {
            let cell = &mut table[bytes[k] as usize % BINS][k % 2];
            cell.0 += 1;
            cell.1 *= [1.0, 2.0, 3.0][k % 3];
            let mut at = k;
            while at > 0 && bytes[at - 1] > bytes[at] {
                (bytes[at - 1], bytes[at]) = (bytes[at], bytes[at - 1]);
                at -= 1;
            }
        }
        (bytes, table, table[bytes[0] as usize % BINS])
    })
}

fn compound_values_compare_part_by_part(dev: &Device) -> Check {
    let parts = [(0.0f32, 1u8), (0.0, 2), (1.0, 0), (f32::NAN, 1)];
    let inputs: Vec<_> = parts.iter().flat_map(|&a| parts.map(|b| (a, b))).collect();
    agrees!(dev, inputs, |(a, b)| [
        a == b,
        a != b,
        a < b,
        a <= b,
        a > b,
        a >= b,
        [a.1, 1] < [b.1, b.1],
        (a.1 > 0) & !b.0.is_nan() ^ true
    ])
}

fn references_borrow(dev: &Device) -> Check {
    agrees!(dev, random::<Rgb>(19, 40), |mut p| {
        let green = &mut p.g;
        *green *= 2.0;
        let view = &p;
        let &Rgb { b, .. } = view;
        (view.g + b, *view)
    })
}

fn variables_fields_and_constants_are_captured(dev: &Device) -> Check {
    const OFFSET: f32 = 0.25;
    static SCALE: f32 = 4.0;
    struct Model {
        name: String,
        tint: Rgb,
        weights: GpuArray<f32, 1>,
    }
    impl Model {
        fn apply(&self, x: &Expr<f32, 1>, gain: &f32) -> Expr<f32, 1> {
            const LOCAL: usize = 1;
            let (order, flip) = ([2usize, 0, 1], self.name.is_empty());
            broadcast!(
                |x| if flip { -x } else { (x * self.tint.g + self.weights[order[LOCAL]] + OFFSET) * SCALE * *gain },
                x
            )
        }
    }
    let model =
        Model { name: "warm".into(), tint: Rgb { r: 0.0, g: 3.0, b: 0.0 }, weights: vector(dev, &[10.0, 20.0, 30.0])? };
    holds(&model.apply(&*vector(dev, &[1.0, 2.0])?, &0.5), [26.5, 32.5])
}

fn a_capture_keeps_the_value_that_it_had(dev: &Device) -> Check {
    let (x, mut step) = (vector(dev, &[1, 2])?, 10);
    let add = func!(|v: i32| v + step);
    step += 1;
    holds(&x.map(add.clone()).map(add).map(func!(|v| v * step)), [231, 242])
}

fn captured_arrays_and_expressions_are_indexed(dev: &Device) -> Check {
    let (h, w) = (7, 33);
    let data = uniform::<i32>(20, h * w, -99.0, 99.0);
    let a = GpuArray::from_slice(dev, [h, w], &data)?;
    let (doubled, total) = (&a * 2, a.max().reshape([1]));
    let found = from_fn!(dev, [w, h], |[j, i]| {
        let [rows, columns] = a.shape();
        a[[i, j]] - doubled[[(i + 1) % rows, columns - 1 - j]] + total[0] + doubled.len() as i32
    });
    let most = data.iter().max().expect("there are elements");
    let expected =
        |(j, i): (usize, usize)| data[i * w + j] - 2 * data[(i + 1) % h * w + w - 1 - j] + most + (h * w) as i32;
    holds(&found, (0..w * h).map(|k| expected((k / h, k % h))))?;
    let colours = random::<(Rgb, [bool; 3])>(21, 9);
    let palette = vector(dev, &colours)?;
    let picked = broadcast!(|k| (palette[k].0.b, palette[k].1[k % 3]), vector(dev, &[8usize, 0, 4])?);
    holds(&picked, [8, 0, 4].map(|k| (colours[k].0.b, colours[k].1[k % 3])))
}

fn large_captures_reach_the_kernel(dev: &Device) -> Check {
    // Past the 1 KiB of arguments that OpenCL promises, and then past CUDA's 4 KiB.
    let (small, large) = (random::<[u32; 300]>(22, 1)[0], random::<[u64; 600]>(23, 1)[0]);
    agrees!(dev, (0..300).collect::<Vec<usize>>(), |k| small[k] ^ small[299 - k])?;
    let keys = GpuArray::<usize, 1>::arange(dev, 60_000)?;
    let found = mapreduce!(|k| large[k % 600], |a, b| a.wrapping_add(b) ^ (large[0] & 0), 0, &keys).get()?;
    same(found, large.iter().fold(0u64, |sum, x| sum.wrapping_add(x.wrapping_mul(100))))
}

fn closures_work_inside_macro_rules(dev: &Device) -> Check {
    macro_rules! shifted {
        ($array:expr, $by:expr) => {
            broadcast!(|x| x * $by, $array)
        };
    }
    let x = 3;
    holds(&shifted!(vector(dev, &[1, 2])?, x + 1), [4, 8])
}

fn new_values_and_sizes_compile_nothing(dev: &Device) -> Check {
    let before = kernels(dev);
    for k in 1..=1000usize {
        let x = GpuArray::full(dev, [k * 3], k as i64)?;
        same((broadcast!(|x| x * k as i64, &x) + k as i64).sum().get()?, (3 * k * (k * k + k)) as i64)?;
    }
    let compiles = kernels(dev) - before;
    ensure(compiles <= 3, || format!("{compiles} kernels were compiled"))
}

#[allow(clippy::needless_range_loop)]
fn a_copy_keeps_what_a_field_held_then(dev: &Device) -> Check {
    agrees!(dev, pairs::<u32, u32>(), |(a, b)| {
        let mut point = (a, b);
        point.0 = a ^ b;
        let first = point;
        point.0 = !b;
        let mut trail = [point; 4];
        for k in 0..4 {
            trail[k] = (a >> k, point.0 << k);
        }
        (first, point, trail)
    })
}
