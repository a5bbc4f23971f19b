//! No name or text from Rust means something else in C, C++ or OpenCL C.

#![allow(non_snake_case, non_camel_case_types)]

use gpuarray::prelude::*;
use gpuarray::program::*;

use crate::compiled::{Compiled, FAULT, Folder, STRICT, cpu, finds_opencl};
use gpuarray_tests::optional::need;

gpuarray_tests::trials! {
    a_variable_may_be_named_as_a_keyword_or_a_builtin;
    a_variable_may_be_named_as_something_that_the_export_defines;
    parameters_and_fields_keep_apart_from_the_names_that_are_made_for_them;
    the_header_is_cpp_whatever_the_parameters_are_called;
    comments_and_messages_are_kept_as_text;
    a_name_that_c_cannot_take_is_refused;
    writing_makes_the_folder_or_says_which_path_is_in_the_way;
}

/// Binds each name in turn to one more than the last, and reads them all at the end, among calls of C's functions.
macro_rules! names_agree {
    ($($name:ident)*) => {
        agrees!(|a, b, c| -> [u64; 2] {
            let mut count = a % 1000;
            $(count += 1; let $name = count;)*
            let root = (b as f32).sqrt().floor().max(2.0).to_bits();
            let called = root + (c.count_ones() + c.leading_zeros()) / (a as u32 | 1);
            $(count = count.rotate_left(3) ^ $name;)*
            [count, called as u64 ^ b.saturating_mul(c)]
        })
    };
}

fn a_variable_may_be_named_as_a_keyword_or_a_builtin() {
    names_agree!(
        int long signed register restrict inline auto switch goto default sizeof asm r#typeof r#struct r#const r#do
        kernel global local private constant half uint ulong float4 uchar16 image2d_t size_t read_only pipe generic
        sqrt sqrtf floorf fmax popcount clz mul_hi as_uint get_global_id min step select printf main memcpy isnan
        errno stdin linux unix NULL NAN EOF I M_PI INT_MAX CL_SUCCESS cl_mem cl_khr_fp64 clReleaseMemObject _Bool
        __global __LINE__ u64 f32 boolean größe grüße 長さ int_ _1 __
    );
}

fn a_variable_may_be_named_as_something_that_the_export_defines() {
    names_agree!(
        status state done rounds fault result launch begin allocate download noted report sites arguments released
        swapped first_fault write_element read_element read_ write_ f32_to_bits count_ones_u64 mul_high_u64 TRY REQUIRE
        CHECK_INDEX Fault Site both both_state both_run both_par_for_1 both_u64x2 both_FAULT value var index k
        inputs_len on_host_buffer end_1 next_1 value_2
    );
}

#[derive(Clone, Copy, Debug, PartialEq, Element)]
#[repr(C)]
struct state {
    class: u32,
    global: u32,
    errno: u32,
    größe: u32,
}

#[program]
fn x(x_len: u32, x: &mut [u32], x_buffer: &[u32], state: state, result: &mut u32, new: u32, this: u32) -> u32 {
    let mut status = temporary::<u32>(x.len());
    let (rounds, fault) = (x_len + new, state.class + state.global);
    par_for(0..x.len(), |kernel| status[kernel] = x[kernel] * rounds + x_buffer[kernel] * fault + state.größe);
    par_for(0..x.len(), |x_len| {
        let x_len = x_len as u32;
        let fault = fault + x_len;
        x[x_len as usize] = status[x_len as usize] + fault;
    });
    *result += this;
    state.errno
}

fn parameters_and_fields_keep_apart_from_the_names_that_are_made_for_them() {
    let (given, expected) = (state { class: 1, global: 2, errno: 3, größe: 1000 }, ([1043, 1084], 12, 3));
    let (mut values, mut updated) = ([1, 2], 5);
    let result = x(&cpu(), 4, &mut values, &[10, 20], given, &mut updated, 6, 7).unwrap();
    assert_eq!((values, updated, result), expected);

    let compiled = Compiled::new(x::export());
    let (mut values, buffer, mut updated, mut result) = ([1u32, 2], [10u32, 20], 5u32, 0u32);
    let (to, from) = (values.as_mut_ptr(), buffer.as_ptr());
    run!(compiled, 4u32, to, 2usize, from, 2usize, given, &raw mut updated, 6u32, 7u32, &raw mut result).unwrap();
    assert_eq!((values, updated, result), expected);
}

fn the_header_is_cpp_whatever_the_parameters_are_called() {
    let folder = Folder::of(&[&x::export().unwrap(), &awkward::export().unwrap()]);
    need("c", finds_opencl("g++", "c++"));
    folder.write("user.cpp", "#include <cerrno>\n#include \"x.h\"\n#include \"awkward.h\"\n");
    folder.command("g++", &[&STRICT, &["-fsyntax-only", "user.cpp"]]);
}

#[doc = " Ends */ early /* or late ??/"]
#[doc = " costs $5 @DOC @SIGNATURE @TYPES \"quoted\" \\"]
#[doc = " #error \u{202e} \r \0 é *\\\n/"]
#[program]
fn awkward(on_host: bool, in_kernel: bool) {
    assert!(on_host, "*/ ??/ %s%n $ @DOC \\ \"é\"\n1");
    par_for(0..1, |_| assert!(in_kernel, "// %d \\n '\t' ??="));
}

fn comments_and_messages_are_kept_as_text() {
    let export = awkward::export().unwrap();
    assert!(export.header.contains("costs $5 @DOC @SIGNATURE @TYPES \"quoted\""), "{}", export.header);
    let compiled = Compiled::new(Ok(export));
    for (on_host, text) in [(false, "*/ ??/ %s%n $ @DOC \\ \"é\"\n1 ("), (true, "// %d \\n '\t' ??= (")] {
        let (status, message) = run!(compiled, on_host, false).unwrap_err();
        assert!(status == FAULT && message.starts_with(text), "{status}: {message}");
    }
}

fn a_name_that_c_cannot_take_is_refused() {
    #[program]
    fn größe() {}

    let refusals = ["", "1st", "_x", "a-b", "a b", "../a", "a.c", "é", "a\0", "$"].map(awkward::export_as);
    for refusal in refusals.into_iter().chain([größe::export()]) {
        let message = refusal.unwrap_err().to_string();
        assert!(message.contains("give `export_as` a name of ASCII letters"), "{message}");
    }
    assert_eq!(größe::export_as("Size_2").unwrap().name, "Size_2");
}

fn writing_makes_the_folder_or_says_which_path_is_in_the_way() {
    let (root, export) = (tempfile::tempdir().unwrap(), x::export().unwrap());
    let folder = root.path().join("a/b");
    export.write_to(&folder).unwrap();
    let read = ["x.h", "x.c", "x.cl"].map(|name| std::fs::read_to_string(folder.join(name)).unwrap());
    assert_eq!(read.each_ref(), [&export.header, &export.source, &export.kernels]);

    let under_a_file = folder.join("x.h/inner");
    let message = export.write_to(&under_a_file).unwrap_err().to_string();
    assert!(message.contains(&format!("cannot write `{}`", under_a_file.display())), "{message}");
}
