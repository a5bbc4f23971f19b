//! What a caller in C or C++ sees: the header's types, and programs of each shape.

use gpuarray::prelude::*;
use gpuarray::program::*;
use gpuarray::{bf16, f16};

use crate::compiled::{Compiled, Folder, STRICT, cpu, finds_opencl};
use gpuarray_tests::optional::need;

gpuarray_tests::trials! {
    structs_tuples_arrays_and_halves_cross_the_interface;
    the_header_serves_a_caller_in_cpp;
    two_exports_of_a_generic_program_link_into_one_binary;
    a_program_needs_no_par_for_and_may_ignore_its_parameters;
    a_program_needs_no_parameters_and_its_temporaries_start_as_zeros_in_each_run;
    a_program_may_do_nothing;
}

#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Body {
    alive: bool,
    mass: f64,
    spin: f16,
    at: [f32; 3],
    tint: (u8, bf16),
}

/// Moves the bodies that are alive.
#[program]
fn advance(bodies: &mut [Body], by: [f32; 3], like: &Body, (flip, gain): (bool, f16), moved: &mut u16) -> (f64, bool) {
    par_for(0..bodies.len(), |i| {
        if bodies[i].alive != flip {
            for axis in 0..3 {
                bodies[i].at[axis] += by[axis];
            }
            bodies[i].spin *= gain * like.spin.exp();
            bodies[i].tint = like.tint;
        }
    });
    let mut mass = like.mass * like.spin.exp().to_f64();
    for i in 0..bodies.len() {
        mass += bodies[i].mass;
        *moved += (bodies[i].alive != flip) as u16;
    }
    bodies[0].alive = like.alive;
    (mass, bodies[1].alive)
}

const ADVANCE: &str = r#"
#include <stdio.h>
#include "advance.h"
#include "advance.h"

int main(void) {
    advance_Body bodies[2] = {{false, 0.25, 0x3c00, {{1, 2, 3}}, {1, 0x3f80}}, {true, 4, 0x4000, {{4, 5, 6}}, {2, 0}}};
    const advance_Body like = {true, 100, 0, {{0, 0, 0}}, {9, 0xc000}};
    const advance_f32x3 by = {{10, 20, 30}};
    const advance_Tuple_2 how = {false, 0x3800};
    advance_Tuple_3 result;
    uint16_t moved = 40;
    advance_state state;
    if (advance_init(&state, NULL, "advance.cl") || advance_run(&state, bodies, 2, by, like, how, &moved, &result)) {
        puts(state.error);
        return 1;
    }
    for (int k = 0; k < 2; k++) {
        const advance_Body b = bodies[k];
        printf("%d %g %x %g %g %d %x, ", b.alive, b.mass, b.spin, b.at.item[0], b.at.item[2], b.tint.v0, b.tint.v1);
    }
    printf("%d %g %d", moved, result.v0, result.v1);
    return advance_release(&state);
}
"#;

const ADVANCED: &str = "1 0.25 3c00 1 3 1 3f80, 1 4 3c00 14 36 9 c000, 41 104.25 1";

fn structs_tuples_arrays_and_halves_cross_the_interface() {
    let body = |alive, mass, spin, at, (shade, glow)| Body {
        alive,
        mass,
        spin: f16::from_f32(spin),
        at,
        tint: (shade, bf16::from_f32(glow)),
    };
    let mut bodies =
        [body(false, 0.25, 1.0, [1.0, 2.0, 3.0], (1, 1.0)), body(true, 4.0, 2.0, [4.0, 5.0, 6.0], (2, 0.0))];
    let expected = [Body { alive: true, ..bodies[0] }, body(true, 4.0, 1.0, [14.0, 25.0, 36.0], (9, -2.0))];
    let (like, mut moved) = (body(true, 100.0, 0.0, [0.0; 3], (9, -2.0)), 40);
    let result = advance(&cpu(), &mut bodies, [10.0, 20.0, 30.0], &like, (false, f16::from_f32(0.5)), &mut moved);
    assert_eq!((bodies, moved, result), (expected, 41, Ok((104.25, true))));

    let folder = Folder::of(&[&advance::export().unwrap()]);
    assert_eq!(folder.run_main(ADVANCE, &["advance.c"]), ADVANCED);
}

fn the_header_serves_a_caller_in_cpp() {
    let folder = Folder::of(&[&advance::export().unwrap()]);
    need("c", finds_opencl("g++", "c++"));
    folder.write("main.cpp", ADVANCE);
    folder.gcc(&["-c", "advance.c"]);
    folder.command("g++", &[&STRICT, &["-o", "main", "main.cpp", "advance.o", "-lOpenCL"]]);
    assert_eq!(folder.command(folder.path().join("main"), &[]), ADVANCED);
}

#[program]
fn scale<T: Number, const K: usize>(x: &mut [[T; K]], by: T) {
    par_for([x.len(), K], |[i, k]| x[i][k] = x[i][k] * by);
}

fn two_exports_of_a_generic_program_link_into_one_binary() {
    let exports = [scale::export_as::<u8, 3>("bytes").unwrap(), scale::export_as::<f64, 2>("doubles").unwrap()];
    let folder = Folder::of(&[&exports[0], &exports[1]]);
    let main = r#"
        #include <stdio.h>
        #include "bytes.h"
        #include "doubles.h"

        int main(void) {
            bytes_u8x3 b[2] = {{{1, 2, 3}}, {{4, 5, 100}}};
            doubles_f64x2 d[1] = {{{0.5, -3}}};
            bytes_state first;
            doubles_state second;
            if (bytes_init(&first, NULL, "bytes.cl") || doubles_init(&second, NULL, "doubles.cl")) return 1;
            if (bytes_run(&first, b, 2, 3) || doubles_run(&second, d, 1, 1.5)) return 2;
            if (bytes_run(&first, NULL, 0, 3)) return 3;
            printf("%d %d %g %g", b[0].item[1], b[1].item[2], d[0].item[0], d[0].item[1]);
            return bytes_release(&first) || doubles_release(&second);
        }
    "#;
    assert_eq!(folder.run_main(main, &["bytes.c", "doubles.c"]), "6 44 0.75 -4.5");
}

#[program]
fn gcd(mut a: u64, mut b: u64, _unused: f32, _unread: &[u8], _unwritten: &mut i8) -> u64 {
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a
}

fn a_program_needs_no_par_for_and_may_ignore_its_parameters() {
    assert_eq!(gcd(&cpu(), 1071, 462, 0.0, &[], &mut 0), Ok(21));
    let compiled = Compiled::new(gcd::export());
    let (mut unwritten, mut result) = (-7i8, 0u64);
    run!(compiled, 1071u64, 462u64, 0f32, std::ptr::null::<u8>(), 0usize, &raw mut unwritten, &raw mut result).unwrap();
    assert_eq!((unwritten, result), (-7, 21));
}

#[program]
fn count_zeros() -> u32 {
    let zeros = temporary::<u32>(1);
    for len in 0..20 {
        let mut own = temporary::<bool>(len);
        par_for(0..len, |i| {
            zeros.atomic_add(0, !own[i] as u32);
            own[i] = true;
        });
    }
    zeros[0]
}

fn a_program_needs_no_parameters_and_its_temporaries_start_as_zeros_in_each_run() {
    assert_eq!(count_zeros(&cpu()), Ok(190));
    let (compiled, mut result) = (Compiled::new(count_zeros::export()), 0u32);
    for _ in 0..2 {
        run!(compiled, &raw mut result).unwrap();
        assert_eq!(result, 190);
    }
}

fn a_program_may_do_nothing() {
    #[program]
    fn nothing() {}

    assert_eq!(nothing(&cpu()), Ok(()));
    let compiled = Compiled::new(nothing::export());
    run!(compiled).unwrap();
}
