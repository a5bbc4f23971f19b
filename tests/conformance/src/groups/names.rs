//! A name in a closure means what rustc resolves it to. `tests/compile_errors/` has the look-alikes that are refused.

#![allow(clippy::explicit_auto_deref, reason = "both ways to reach a field are under test")]

use std::ops::{Add, Deref, Neg};
use std::rc::Rc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use gpuarray::kernel::{Launch, kernel};
use gpuarray::program::{par_for, program};

use super::prelude::*;

cases! {
    code_under_a_false_cfg_is_left_out;
    cfg_applies_in_functions_kernels_and_programs;
    a_function_may_be_named_like_a_constructor;
    a_function_that_hides_a_device_function_is_refused;
    a_name_in_a_pattern_is_a_binding_or_a_constant;
    a_field_behind_deref_is_refused;
    pointers_are_captured_for_what_they_point_to;
    a_structs_own_clone_and_ne_are_run;
    an_operator_on_references_is_its_own;
    a_traits_method_is_called_where_rustc_finds_it;
    an_endless_range_wraps;
    labels_keep_their_hygiene;
    a_host_call_gives_its_latest_value;
}

#[derive(Clone, Copy, Debug, Element)]
struct Options {
    kept: i32,
    #[cfg(any())]
    dropped: i32,
}

#[allow(clippy::non_minimal_cfg, unused_mut)]
fn code_under_a_false_cfg_is_left_out(dev: &Device) -> Check {
    agrees!(dev, [1, 2, 3], |x: i32| {
        let mut y = x;
        #[cfg(any())]
        {
            y += 100;
        }
        #[cfg(all())]
        {
            y *= 2;
        }
        #[cfg(target_pointer_width = "16")]
        assert!(y < 0);
        #[cfg_attr(all(), cfg(any()))]
        let y = 0;
        #[cfg_attr(any(), cfg(any()))]
        let y = y + 1;
        let arm = match x {
            #[cfg(any())]
            1 => 50,
            _ => 60,
        };
        let items = [
            #[cfg(any())]
            7,
            y,
            #[cfg(all())]
            9,
        ];
        let Options {
            kept,
            #[cfg(any())]
            dropped,
        } = Options {
            kept: y.max(
                #[cfg(any())]
                99,
                4,
            ),
            #[cfg(any())]
            dropped: 1,
        };
        assert!({
            #[cfg(any())]
            let kept = 0;
            kept > 0
        });
        let tail = {
            #[cfg(all())]
            {
                1
            }
            #[cfg(any())]
            {
                2
            }
        };
        (
            arm,
            items,
            (
                #[cfg(any())]
                0,
                kept,
                tail,
            ),
            cfg!(any()),
            cfg!(target_pointer_width = "64"),
        )
    })
}

fn cfg_applies_in_functions_kernels_and_programs(dev: &Device) -> Check {
    #[device]
    fn offset(#[cfg(any())] unused: f32, x: i32) -> i32 {
        #[cfg(any())]
        return 0;
        x + 1
    }

    #[derive(Clone, Copy, Element)]
    struct Count(i32);

    #[device]
    impl Neg for Count {
        type Output = i32;

        #[cfg(any())]
        fn neg(self) -> i32 {
            0
        }

        #[cfg(not(any()))]
        fn neg(self) -> i32 {
            -self.0
        }
    }

    #[kernel]
    fn fill(y: &mut GpuArray<i32, 1>) {
        y[0] = -Count(offset(4));
        #[cfg(any())]
        {
            y[0] = 0;
        }
    }

    #[program]
    fn double(y: &mut [i32]) {
        par_for(0..y.len(), |i| {
            y[i] *= 2;
            #[cfg(any())]
            panic!();
        });
    }

    let (mut y, mut z) = (vector(dev, &[0])?, [3]);
    fill(Launch::new([1]), &mut y)?;
    double(dev, &mut z)?;
    same((y.to_vec()?[0], z), (-5, [6]))
}

#[allow(non_snake_case, non_camel_case_types)]
fn a_function_may_be_named_like_a_constructor(dev: &Device) -> Check {
    #[derive(Clone, Copy, Debug, Element)]
    struct Metres(f32);
    #[derive(Clone, Copy, Debug, Element)]
    struct pair<T>(T, T);

    #[device]
    fn N(d: f32) -> f32 {
        0.5 + 0.5 * d
    }

    #[device]
    fn Feet(length: f32) -> Metres {
        Metres(length * 0.25)
    }

    agrees!(dev, [3.0f32, -1.0], |x| (N(x) * 2.0, Feet(x), Metres(x), pair(x, 1.0), pair::<u8>(1, x as u8)))?;
    holds(&broadcast!(Feet, vector(dev, &[8.0f32])?), [Metres(2.0)])?;
    holds(&broadcast!(Metres, vector(dev, &[8.0f32])?), [Metres(8.0)])
}

fn a_function_that_hides_a_device_function_is_refused(dev: &Device) -> Check {
    mod library {
        #[gpuarray::device]
        pub fn scale(x: f32) -> f32 {
            x * 2.0
        }
    }
    #[allow(unused_imports)]
    use {gpuarray::math::*, library::*};

    fn scale(x: f32) -> f32 {
        x * 3.0
    }

    fn erf(x: f32) -> f32 {
        x
    }

    let x = vector(dev, &[1.0f32])?;
    fails_here(broadcast!(|x| scale(x), &x).to_vec(), &["not `#[device]`"])?;
    fails_here(broadcast!(scale, &x).to_vec(), &["not `#[device]`"])?;
    fails_here(broadcast!(|x| erf(x), &x).to_vec(), &["not `#[device]`"])?;
    holds(&broadcast!(|x| library::scale(x), &x), [2.0])
}

#[allow(non_snake_case, unused_variables)]
fn a_name_in_a_pattern_is_a_binding_or_a_constant(dev: &Device) -> Check {
    const LIMIT: i32 = 9;
    let N = 2;
    agrees!(dev, [1, 2, 9, 20], |x: i32| match x {
        LIMIT => 0,
        N @ 1..=5 => N * 10,
        _ => N,
    })
}

mod wrapped {
    use super::*;

    #[derive(Clone, Copy, Debug, Element)]
    pub struct Inner {
        pub x: f32,
        pub y: f32,
    }

    #[derive(Clone, Copy, Debug, Element)]
    pub struct Outer {
        x: f32,
        pub inner: Inner,
    }

    pub const OUTER: Outer = Outer { x: 1.0, inner: Inner { x: 2.0, y: 3.0 } };

    impl Deref for Outer {
        type Target = Inner;

        fn deref(&self) -> &Inner {
            &self.inner
        }
    }

    #[device]
    impl Outer {
        pub fn own_x(&self) -> f32 {
            self.x + (*self).x
        }
    }
}

fn a_field_behind_deref_is_refused(dev: &Device) -> Check {
    let (outer, all) = (wrapped::OUTER, vector(dev, &[wrapped::OUTER])?);
    fails_here(broadcast!(|p| p.y, &all).to_vec(), &["`.y`", "`Deref` of `Outer`"])?;
    // The struct's own `x` is private, so rustc goes on to the inner one.
    fails_here(broadcast!(|p| p.x, &all).to_vec(), &["`.x`", "`Deref` of `Outer`"])?;
    // What is captured is read on the host, through any `Deref`.
    agrees!(dev, [outer], |p| (p.inner.x, p.own_x(), outer.x, outer.y, (*outer).x))
}

#[allow(clippy::borrowed_box)]
fn pointers_are_captured_for_what_they_point_to(dev: &Device) -> Check {
    struct Degrees(f32);
    impl Deref for Degrees {
        type Target = f32;

        fn deref(&self) -> &f32 {
            &self.0
        }
    }
    let (boxed, counted, mutex, angle) = (&Box::new(-4i32), Rc::new([1, 2, 3]), Mutex::new(5), Degrees(90.0));
    let (guard, limit) = (mutex.lock().expect("nothing has panicked"), &2);
    agrees!(dev, [0usize, 2], |k| (boxed.abs(), counted[k], counted.len(), *guard + limit, *angle))?;
    let shared = Arc::new(vector(dev, &[7, 8])?);
    holds(&from_fn!(dev, [2], |[i]| shared[shared.len() - 1 - i]), [8, 7])?;
    // Rust would want `*limit` here, but no other operator can be meant.
    holds(&broadcast!(|x| x < limit, vector(dev, &[1, 3])?), [true, false])
}

#[allow(clippy::non_canonical_clone_impl, clippy::clone_on_copy, clippy::partialeq_ne_impl, clippy::op_ref)]
fn a_structs_own_clone_and_ne_are_run(dev: &Device) -> Check {
    #[derive(Copy, Debug, Element)]
    struct Generation(u32);

    #[device]
    impl Clone for Generation {
        fn clone(&self) -> Generation {
            Generation(self.0 + 1)
        }
    }

    #[device]
    impl PartialEq for Generation {
        fn ne(&self, other: &Generation) -> bool {
            self.0 > other.0
        }

        fn eq(&self, other: &Generation) -> bool {
            self.0 == other.0
        }
    }

    let (inputs, second) = ([1, 2, 3].map(Generation), Generation(2));
    agrees!(dev, inputs, |g| (g.clone(), g.0.clone(), g == second, g != second, &g != &second))?;
    holds(&vector(dev, &inputs)?.not_equal(second), [false, false, true])
}

#[allow(clippy::op_ref, clippy::suspicious_arithmetic_impl)]
fn an_operator_on_references_is_its_own(dev: &Device) -> Check {
    #[derive(Clone, Copy, Debug, Element)]
    struct Tally(i32);

    macro_rules! add {
        ($($left:ty, $right:ty => $extra:literal;)*) => {$(
            #[device]
            impl Add<$right> for $left {
                type Output = Tally;

                fn add(self, other: $right) -> Tally {
                    Tally(self.0 + other.0 + $extra)
                }
            }
        )*};
    }
    add!(Tally, Tally => 0; Tally, &Tally => 100; &Tally, &Tally => 200;);

    #[device]
    fn both(a: &Tally, b: &Tally) -> (Tally, Tally) {
        (a + b, *a + *b)
    }

    let captured = &Tally(10);
    agrees!(dev, [Tally(1)], |t| (t + t, t + &t, &t + &t, t + captured, t + *captured, both(&t, captured)))
}

fn a_traits_method_is_called_where_rustc_finds_it(dev: &Device) -> Check {
    #[derive(Clone, Copy, Debug, Element)]
    struct Square<T>(T);

    trait Shape<T> {
        fn area(&self) -> T;
        fn sqrt(self) -> T;
        fn grow(&mut self, by: &Self);
        fn convert<U: Number>(self) -> U;
    }

    #[device]
    impl<T: Float> Shape<T> for Square<T> {
        fn area(&self) -> T {
            self.0 * self.0
        }

        fn sqrt(self) -> T {
            self.0
        }

        fn grow(&mut self, by: &Self) {
            self.0 += by.area();
        }

        fn convert<U: Number>(self) -> U {
            self.0.cast()
        }
    }

    // A look-alike that takes `&self` loses to the built-in method, which takes `self`.
    #[allow(dead_code)]
    trait Magnitude {
        fn abs(&self) -> f32 {
            0.0
        }
    }
    impl Magnitude for f32 {}

    agrees!(dev, [Square(-3.0f32)], |mut s| {
        s.grow(&Square(2.0));
        (s.area(), Square::area(&s), s.sqrt(), s.convert::<u8>(), (-s.0).abs())
    })
}

fn an_endless_range_wraps(dev: &Device) -> Check {
    let found = broadcast!(
        |start: u8| {
            let (mut seen, mut stepped, mut k) = ([0; 10], [0; 4], 0);
            for i in start.. {
                seen[k] = i;
                k += 1;
                if k == 10 {
                    break;
                }
            }
            for i in (start as i8..).step_by(100).step_by(3) {
                stepped[k - 10] = i;
                k += 1;
                if k == 14 {
                    break;
                }
            }
            (seen, stepped)
        },
        vector(dev, &[250u8])?
    );
    holds(&found, [([250, 251, 252, 253, 254, 255, 0, 1, 2, 3], [-6, 38, 82, 126])])
}

fn labels_keep_their_hygiene(dev: &Device) -> Check {
    macro_rules! nested {
        ($outer:tt) => {
            agrees!(dev, [0, 5], |mut n: i32| {
                $outer: for _ in 0..3 {
                    #[allow(unused_labels, clippy::never_loop)]
                    'search: for _ in 0..3 {
                        n += 1;
                        break $outer;
                    }
                }
                n
            })
        };
    }
    nested!('search)
}

fn a_host_call_gives_its_latest_value(dev: &Device) -> Check {
    static SETTING: AtomicU32 = AtomicU32::new(0);
    static VIEW: View = View;

    #[derive(Clone, Copy, Debug, Element)]
    struct Setting(u32);
    struct View;

    impl Default for Setting {
        fn default() -> Setting {
            Setting(SETTING.load(Relaxed))
        }
    }

    impl Deref for View {
        type Target = Setting;

        fn deref(&self) -> &Setting {
            &[Setting(10), Setting(11), Setting(12)][SETTING.load(Relaxed) as usize]
        }
    }

    #[kernel]
    fn by_default<T: Element + Default>(y: &mut GpuArray<T, 1>) {
        y[0] = T::default();
    }

    #[kernel]
    fn by_static(y: &mut GpuArray<Setting, 1>) {
        y[1] = Setting(VIEW.0);
    }

    #[device]
    impl Neg for Setting {
        type Output = u32;

        fn neg(self) -> u32 {
            Setting::default().0
        }
    }

    #[program]
    fn in_a_program() -> u32 {
        Setting::default().0 + VIEW.0
    }

    let mut y = vector(dev, &[Setting(99); 2])?;
    for value in 0..3 {
        SETTING.store(value, Relaxed);
        by_default(Launch::new([1]), &mut y)?;
        by_static(Launch::new([1]), &mut y)?;
        holds(&y, [Setting(value), Setting(10 + value)])?;
        holds(&-&y, [value; 2])?;
        same(in_a_program(dev)?, 10 + 2 * value)?;
    }
    Ok(())
}
