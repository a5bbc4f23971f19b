//! A failed check, or kernels that cannot be built, give a status and a message, and spoil nothing.

use gpuarray::program::*;

use crate::compiled::{Compiled, FAULT, Folder, cpu};

gpuarray_tests::trials! {
    the_first_fault_names_its_line_and_leaves_the_outputs_and_the_state_as_they_were;
    a_fault_that_a_compiler_can_foresee_is_still_reported_at_run_time;
    too_much_memory_or_too_many_rounds_is_a_status_of_opencl;
    kernels_that_are_missing_or_broken_leave_nothing_to_release;
    kernels_that_use_f64_do_not_build_on_a_device_that_lacks_it;
}

const MISBEHAVE_LINE: u32 = line!();
#[program]
fn misbehave(which: u32, n: i32, y: &mut [i32], runs: &mut u32) -> i32 {
    let (mut a, mut b) = (temporary::<i32>(4), temporary::<i32>(4 + (which == 9) as usize));
    *runs += 1;
    par_for(0..4, |i| y[i] += 1);
    par_for(0..4, |i| {
        a[if which == 1 && i == 2 { 70 } else { i }] = 1;
        y[i] += 8 / if which == 2 { 0 } else { n };
        assert!(which != 3, "three in a kernel");
        y[i] += [0, 0, 0][if which == 4 { 3 } else { 0 }];
    });
    par_for(0..4, |i| while a[i] == 0 {});
    y[if which == 5 || which == 1 { 4 } else { 0 }] += 100;
    let left = (if which == 6 { i32::MIN } else { 9 }) % if which == 7 { 0 } else { n };
    assert!(which != 8, "eight on the host");
    std::mem::swap(&mut a, &mut b);
    left
}

const FAULTS: [(u32, &str, u32); 9] = [
    (1, "index 70 is out of bounds for length 4", 7),
    (2, "attempt to divide by zero", 8),
    (3, "three in a kernel", 9),
    (4, "index 3 is out of bounds for length 3", 10),
    (5, "index 4 is out of bounds for length 4", 13),
    (6, "attempt to calculate the remainder with overflow", 14),
    (7, "attempt to calculate the remainder with a divisor of zero", 14),
    (8, "eight on the host", 15),
    (9, "`swap` needs two arrays of one length", 16),
];

fn the_first_fault_names_its_line_and_leaves_the_outputs_and_the_state_as_they_were() {
    let compiled = Compiled::new(misbehave::export());
    for (which, text, line) in FAULTS {
        let expected = format!("{text} ({}:{})", file!(), MISBEHAVE_LINE + line);
        let (mut y, mut runs, mut left) = ([10; 4], 0u32, 77i32);
        let message = misbehave(&cpu(), which, -1, &mut y, &mut runs).unwrap_err().to_string();
        assert!(message.contains(&expected), "{message}");

        let outcome = run!(compiled, which, -1i32, y.as_mut_ptr(), 4usize, &raw mut runs, &raw mut left);
        assert_eq!((outcome, y, runs, left), (Err((FAULT, expected)), [10; 4], 0, 77));
        let outcome = run!(compiled, 0u32, 2i32, y.as_mut_ptr(), 4usize, &raw mut runs, &raw mut left);
        assert_eq!((outcome, y, runs, left), (Ok(()), [115, 15, 15, 15], 1, 1));
    }
}

#[program]
fn certain(which: u8, x: &[u32]) -> u32 {
    let (zero, table) = (3 - 3, [1, 2, x[0]]);
    match which {
        0 => x[0] / zero,
        1 => x[0] % (1 - 1),
        2 => table[which as usize / 2 + 4],
        3 => table[(zero + 7) as usize],
        4 => unreachable!("four"),
        _ => x[(which as i8 - 6) as usize],
    }
}

fn a_fault_that_a_compiler_can_foresee_is_still_reported_at_run_time() {
    let compiled = Compiled::new(certain::export());
    let texts = ["by zero", "divisor of zero", "index 5 is", "index 7 is", "four", "index 18446744073709551615 is"];
    for (which, text) in (0u8..).zip(texts) {
        let (x, mut result) = ([5u32], 0u32);
        let (status, message) = run!(compiled, which, x.as_ptr(), 1usize, &raw mut result).unwrap_err();
        assert!(status == FAULT && message.contains(text), "{status}: {message}");
    }
}

#[program]
fn oversized(len: usize, rounds: usize) {
    let mut cells = temporary::<u64>(len);
    par_for(0..rounds, |_| cells[0] = 1);
}

fn too_much_memory_or_too_many_rounds_is_a_status_of_opencl() {
    let compiled = Compiled::new(oversized::export());
    let too_large = [(1usize << 50, 1usize, "clCreateBuffer"), (1 << 61, 1, "clCreateBuffer")];
    for (len, rounds, call) in too_large.into_iter().chain([(1, usize::MAX, "clEnqueueNDRangeKernel")]) {
        let (status, message) = run!(compiled, len, rounds).unwrap_err();
        assert!(status < 0 && message.starts_with(call), "{status}: {message}");
    }
    run!(compiled, 1usize, 1usize).unwrap();
}

fn kernels_that_are_missing_or_broken_leave_nothing_to_release() {
    let folder = Folder::of(&[&oversized::export().unwrap()]);
    let main = r#"
        #include <stdio.h>
        #include <string.h>
        #include "oversized.h"

        static oversized_state state;

        static void expect(int status, int expected, const char *text) {
            const bool holds = state.context || state.queue || state.program || state.fault || state.kernels[0];
            if (status != expected || !strstr(state.error, text) || holds) printf("%d: %s\n", status, state.error);
            if (oversized_release(&state) != 0) puts("release failed");
            memset(&state, 0x5a, sizeof state);
        }

        int main(void) {
            memset(&state, 0x5a, sizeof state);
            expect(oversized_init(&state, NULL, "absent.cl"), oversized_UNREADABLE, "absent.cl");
            expect(oversized_init(&state, NULL, "."), oversized_UNREADABLE, "cannot read");
            expect(oversized_init_from_text(&state, NULL, "no_such_type x;"), CL_BUILD_PROGRAM_FAILURE, "no_such_type");
            const char *other = "kernel void other() {}";
            expect(oversized_init_from_text(&state, NULL, other), CL_INVALID_KERNEL_NAME, "clCreateKernel");
            return 0;
        }
    "#;
    assert_eq!(folder.run_main(main, &["oversized.c"]), "");
}

fn kernels_that_use_f64_do_not_build_on_a_device_that_lacks_it() {
    #[program]
    fn halve(x: &mut [f64]) {
        par_for(0..x.len(), |i| x[i] /= x[i] + x[i]);
    }

    let mut export = halve::export().unwrap();
    export.kernels.insert_str(0, "#undef cl_khr_fp64\n");
    let folder = Folder::of(&[&export]);
    let main = r#"
        #include <stdio.h>
        #include "halve.h"

        int main(void) {
            halve_state state;
            if (halve_init(&state, NULL, "halve.cl") == CL_BUILD_PROGRAM_FAILURE) puts(state.error);
            return halve_release(&state);
        }
    "#;
    let message = folder.run_main(main, &["halve.c"]);
    assert!(message.contains("these kernels use f64, which this device lacks"), "{message}");
}
